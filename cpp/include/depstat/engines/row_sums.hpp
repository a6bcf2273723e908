// The sums of a variable's semimetric, which can grow by further rows.
#pragma once

#include "depstat/engines/pair_sums.hpp"
#include "depstat/geometry/semimetric.hpp"

namespace depstat {

struct RowSums {
  Eigen::VectorXd rows;
  double squares = 0;  ///< Of all the entries.
  double log2_unit = 0;

  [[nodiscard]] OwnSums own() const {
    return {.squares = {.entries = squares, .rows = rows.squaredNorm()},
            .total = rows.sum(),
            .log2_unit = log2_unit};
  }

  /// Adds the pairs among the last rows, which `sum_rows` had left out.
  void add_last(const RowSums& last) {
    const double factor = std::exp2(last.log2_unit - log2_unit);
    rows.tail(last.rows.size()) += factor * last.rows;
    squares += factor * factor * last.squares;
  }
};

/// Over the pairs that have one of the first `leading` rows.
inline RowSums sum_rows(const Variable& variable, Execution& execution, Index leading = max_rows) {
  const Semimetric source(variable, execution);
  PairSums<1> sums(source.size(), {});
  sums.finish(reduce_pairs(std::array<const PairSource*, 1>{&source}, sums, execution, leading),
              {.form = Form::unbiased, .weights = {}});
  return {.rows = sums.row_sums(),
          .squares = sums.cross(0, 0).entries,
          .log2_unit = source.log2_unit()};
}

}  // namespace depstat
