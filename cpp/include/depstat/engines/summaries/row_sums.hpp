// The sums of a variable's semimetric, which can grow by further rows.
#pragma once

#include "depstat/engines/pairs/pair_sums.hpp"
#include "depstat/engines/summaries/summary.hpp"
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

/// For each row i, the sum over j of w_j times the semimetric, from the variable's summary. Weights
/// may be 0. It leaves `squares` unset.
inline RowSums sum_rows_by_summary(const Variable& variable, Weights weights,
                                   Execution& execution) {
  const Index size = variable.data.rows();
  const Summary summary =
      summarise(variable, {.weights = weights}, Algorithm::automatic, execution);
  Eigen::VectorXd diagonal(size);
  Eigen::VectorXd kernel_sums(size);
  const auto set = [&](Index row, double own, double sum) {
    diagonal[row] = own;
    kernel_sums[row] = sum;
  };
  execution.scan(size, [&](Index i) {
    if (const auto* line = std::get_if<Line>(&summary)) {
      set(line->order[i], line->depth[i], line->row_sums[i]);
    } else if (const auto* decay = std::get_if<Decay>(&summary)) {
      set(decay->points.order[i], 1 - decay->offset, decay->row_sums[i]);
    } else if (const auto* bell = std::get_if<Bell>(&summary)) {
      set(i, bell->diagonal(i), bell->row_sums[i]);
    } else if (const auto* levels = std::get_if<Levels>(&summary)) {
      const Index level = levels->codes[i];
      set(i, levels->kernel(level, level), levels->row_sums[level]);
    } else if (const auto* labels = std::get_if<Labels>(&summary)) {
      set(i, labels->within(labels->rows.codes[i]), labels->row_sums[labels->rows.codes[i]]);
    } else {
      set(i, std::get<Features>(summary).squares[i], std::get<Features>(summary).row_sums[i]);
    }
  });
  const Eigen::VectorXd weight = weight_vector(weights, size);
  return {.rows = (((diagonal.array() * weight.sum()) + weight.dot(diagonal)) / 2) -
                  kernel_sums.array(),
          .log2_unit = own_sums(summary).log2_unit};
}

}  // namespace depstat
