// The rows of a stratified test, in the order of their strata.
#pragma once

#include <cmath>
#include <numeric>
#include <span>
#include <vector>

#include "depstat/support/row_codes.hpp"

namespace depstat {

/// A row's position is its place in `rows()`. A stratum of one row cannot be shuffled, and is left
/// out.
class Stratification {
 public:
  /// Of the others, it keeps those whose rows satisfy `keep`.
  template <class Keep>
  Stratification(const RowCodes& labels, const Keep& keep, Execution& execution) {
    const Partition groups(labels, nullptr, execution);
    execution.scan(groups.size(), [&](Index g) {
      if (groups[g].size() < 2 || !keep(groups[g])) return;
      rows_.insert(rows_.end(), groups[g].begin(), groups[g].end());
      bounds_.push_back(std::ssize(rows_));
    });
    positions_ = row_range(0, size(), execution);
    codes_ = {.codes = Buffer<Row>(size()), .distinct = count()};
    execution.scan(count(), [&](Index s) {
      std::fill_n(&codes_.codes[begin(s)], size(s), static_cast<Row>(s));
      const auto n = static_cast<double>(size(s));
      free_ += n - 1;
      free_squares_ += (n - 1) * (n - 1);
      within_terms_ += n * std::max(n - 3, 0.0);
    });
  }

  Stratification(const RowCodes& labels, Execution& execution)
      : Stratification(labels, [](std::span<const Row> /*rows*/) { return true; }, execution) {}

  [[nodiscard]] Index size() const { return std::ssize(rows_); }
  [[nodiscard]] Index count() const { return std::ssize(bounds_) - 1; }
  [[nodiscard]] Index begin(Index s) const { return bounds_[s]; }
  [[nodiscard]] Index size(Index s) const { return bounds_[s + 1] - bounds_[s]; }
  [[nodiscard]] std::span<const Index> bounds() const { return bounds_; }
  [[nodiscard]] std::span<const Row> rows() const { return rows_; }
  /// 0, 1, 2 and so on.
  [[nodiscard]] std::span<const Row> positions() const { return positions_.span(); }
  /// The stratum at each position.
  [[nodiscard]] const RowCodes& codes() const { return codes_; }

  /// Stratum s of a matrix with a row for each position.
  template <class Matrix>
  [[nodiscard]] auto part(Matrix& matrix, Index s) const {
    return matrix.middleRows(begin(s), size(s));
  }

  /// The weight of a pair of rows from two strata, beside 1 for a pair from the same. With it, an
  /// effect that all the strata share and one that differs among them hold like parts of the
  /// statistic's variance, for any number of strata. Unequal strata count as fewer.
  [[nodiscard]] double between_weight() const {
    return 1 / (2 + (free_ / std::sqrt(free_squares_)));
  }

  /// What divides the weighted sum over the pairs to make it a mean.
  [[nodiscard]] double total_weight() const {
    return within_terms_ + (between_weight() * ((free_ * free_) - free_squares_));
  }

 private:
  std::vector<Row> rows_;
  std::vector<Index> bounds_{0};
  Buffer<Row> positions_;
  RowCodes codes_;
  double free_ = 0;
  double free_squares_ = 0;
  double within_terms_ = 0;
};

}  // namespace depstat
