#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "depstat/geometry/precomputed.hpp"

namespace depstat {

/// The kernel on group numbers whose covariance with a variable, times n², is the k-sample energy
/// statistic: the sum of n_g n_h / (n_g + n_h) times the energy distance, over pairs of groups.
///
/// Between two groups it depends only on their sizes. Groups of one size form a tier, and n rows
/// make fewer than √(2n) tiers, so this takes O(n) memory.
class GroupContrast final : public Geometry {
 public:
  explicit GroupContrast(std::span<const Index> sizes) {
    std::vector<Index> distinct(sizes.begin(), sizes.end());
    std::ranges::sort(distinct);
    distinct.erase(std::ranges::unique(distinct).begin(), distinct.end());
    const Index count = std::ssize(distinct);
    Eigen::VectorXd groups = Eigen::VectorXd::Zero(count);
    for (const Index size : sizes) {
      tiers_.push_back(std::ranges::lower_bound(distinct, size) - distinct.begin());
      ++groups[tiers_.back()];
    }
    across_.resize(count, count);
    within_.setZero(count);
    for (Index s = 0; s < count; ++s) {
      for (Index t = 0; t < count; ++t) {
        across_(t, s) = -1 / static_cast<double>(distinct[s] + distinct[t]);
        // Every row of the kernel sums to 0.
        within_[s] -= across_(t, s) * (groups[t] - (s == t ? 1 : 0)) *
                      static_cast<double>(distinct[t]) / static_cast<double>(distinct[s]);
      }
    }
    if (const Index side = std::ssize(sizes); side <= max_levels) {
      table_ =
          Eigen::MatrixXd::NullaryExpr(side, side, [&](Index g, Index h) { return kernel(g, h); });
    }
  }

  [[nodiscard]] Structure structure(const DataView& /*data*/) const override {
    if (table_.size() == 0) return {};
    return {.kind = Structure::Kind::table, .table = &table_};
  }

  [[nodiscard]] std::unique_ptr<PairSource> pairs(const DataView& data, Form /*form*/,
                                                  Execution& execution) const override {
    const Buffer<double> groups = to_doubles(data, execution);
    const auto look_up = [this](std::span<const Row> rows, std::span<const Row> cols, double* out) {
      for (const Row g : rows) {
        std::ranges::transform(cols, out, [&](Row h) { return kernel(g, h); });
        out += tile_size;
      }
    };
    return std::make_unique<detail::GivenPairs>(
        GivenValues{.entries = look_up, .magnitude = within_.maxCoeff(), .sense = Sense::kernel},
        generate<Row>(data.rows(), execution, [&](Index i) { return groups[i]; }));
  }

 private:
  [[nodiscard]] double kernel(Index g, Index h) const {
    return g == h ? within_[tiers_[g]] : across_(tiers_[h], tiers_[g]);
  }

  std::vector<Index> tiers_;  ///< By group.
  Eigen::MatrixXd across_;    ///< By tier.
  Eigen::VectorXd within_;    ///< By tier.
  Eigen::MatrixXd table_;     ///< By group, if they are few.
};

}  // namespace depstat
