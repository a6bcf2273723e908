// The variable that turns a test of equal distributions into one of independence.
#pragma once

#include <span>

#include "depstat/geometry/group_contrast.hpp"
#include "depstat/statistics/energy.hpp"

namespace depstat {

/// The group of each row, as the variable whose covariance with the pooled rows is their test
/// statistic over `factor`: the energy distance for two groups, and the k-sample statistic for
/// more.
class GroupLabels {
 public:
  GroupLabels(const Variable& pooled, std::span<const Index> sizes)
      : codes_(pooled.data.rows()), contrast_(sizes) {
    Row* next = codes_.data();
    for (std::size_t g = 0; g < sizes.size(); ++g)
      next = std::fill_n(next, sizes[g], static_cast<Row>(g));
    const auto n = static_cast<double>(codes_.size());
    const auto first = static_cast<double>(sizes[0]);
    variable_ = {.data = {codes_.span().data(), codes_.size(), 1, 1, 0},
                 .geometry = &two_group_metric(pooled)};
    if (sizes.size() == 2) {
      factor_ = 0.5 * std::pow(n * n / (first * (n - first)), 2);
    } else if (std::ranges::count(sizes, sizes[0]) == std::ssize(sizes)) {
      // Then the contrast is a multiple of the discrete metric, which has more engines.
      static const Discrete discrete;
      variable_.geometry = &discrete;
      factor_ = n * n * static_cast<double>(sizes.size()) / (2 * first);
    } else {
      variable_.geometry = &contrast_;
      factor_ = n * n;
    }
  }

  [[nodiscard]] const Variable& variable() const { return variable_; }
  [[nodiscard]] double factor() const { return factor_; }

 private:
  Buffer<Row> codes_;
  GroupContrast contrast_;
  Variable variable_;
  double factor_ = 1;
};

}  // namespace depstat
