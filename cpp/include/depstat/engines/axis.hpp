// One continuous column, as the nearest-neighbour estimators need it.
#pragma once

#include <cmath>
#include <numbers>
#include <vector>

#include "depstat/support/columns.hpp"
#include "depstat/support/sort.hpp"

namespace depstat {

struct Axis {
  Buffer<double> values;
  Sorted sorted;
  double log_unit = 0;  ///< A difference of 1 stands for exp(log_unit).
  bool has_ties = false;

  Axis() = default;

  Axis(Buffer<double> column, double unit, Execution& execution)
      : values(std::move(column)), sorted(sort(values.span(), execution)), log_unit(unit) {
    has_ties = 0 < execution.sum_chunks(size() - 1, [&](Index begin, Index end) {
      Index ties = 0;
      for (Index p = begin; p < end; ++p) ties += sorted.values[p] == sorted.values[p + 1] ? 1 : 0;
      return ties;
    });
  }

  [[nodiscard]] Index size() const { return values.size(); }
  [[nodiscard]] bool is_constant() const { return sorted.values[0] == sorted.values[size() - 1]; }

  /// Scales to unit variance. The sums run in sorted order, so the order of rows changes nothing.
  void standardise(Execution& execution) {
    const auto mean_of = [&](const auto& term) {
      return execution.sum_chunks(size(), [&](Index begin, Index end) {
        return term(Eigen::ArrayXd::Map(&sorted.values[begin], end - begin)).sum();
      }) / static_cast<double>(size());
    };
    const double mean = mean_of([](const auto& part) { return part; });
    const double deviation =
        std::sqrt(mean_of([&](const auto& part) { return (part - mean).square(); }));
    log_unit += std::log(deviation);
    execution.for_chunks(size(), [&, factor = 1 / deviation](Index begin, Index end) {
      Eigen::ArrayXd::Map(&values[begin], end - begin) *= factor;
      Eigen::ArrayXd::Map(&sorted.values[begin], end - begin) *= factor;
    });
  }
};

inline Axis make_axis(const DataView& column, Execution& execution) {
  Columns table(column, execution);
  table.normalise(execution);
  const double unit = table.log2_unit() * std::numbers::ln2;
  return {std::move(table).release(), unit, execution};
}

}  // namespace depstat
