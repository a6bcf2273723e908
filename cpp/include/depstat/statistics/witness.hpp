// The witness function of the energy distance or MMD, at each row of the two samples.
#pragma once

#include "depstat/engines/summaries/row_sums.hpp"
#include "depstat/statistics/dependence.hpp"

namespace depstat {
namespace detail {

inline RowSums weighted_row_sums(const Variable& variable, Weights weights, Execution& execution) {
  const auto source = variable.every_pair(Form::literal, execution);
  const auto sums =
      sum_pairs(std::array<const PairSource*, 1>{source.get()}, {.weights = weights}, execution);
  return {.rows = sums.row_sums(), .log2_unit = source->log2_unit()};
}

}  // namespace detail

/// Each row's mean dissimilarity to the rows from `size_a` on, less that to the rows before.
inline RowSums witness(const Variable& pooled, Index size_a, Execution& execution) {
  const Index size = pooled.data.rows();
  const auto n = static_cast<double>(size);
  const auto weights_of = [&](double in_a, double in_b) {
    const double each_a = in_a * n / static_cast<double>(size_a);
    const double each_b = in_b * n / static_cast<double>(size - size_a);
    return generate<double>(size, execution, [=](Index i) { return i < size_a ? each_a : each_b; });
  };
  RowSums sums;
  if (pooled.structure().kind != Structure::Kind::none) {
    const RowSums to_a = sum_rows_by_summary(pooled, weights_of(1, 0).span(), execution);
    sums = sum_rows_by_summary(pooled, weights_of(0, 1).span(), execution);
    sums.rows -= std::exp2(to_a.log2_unit - sums.log2_unit) * to_a.rows;
  } else {
    const Buffer<double> weights = weights_of(-1, 1);
    if (const auto merged = MergedRows::of(std::array{pooled}, weights.span(), execution)) {
      const RowSums few =
          detail::weighted_row_sums(merged->variable(0), merged->masses(), execution);
      sums = {.rows = Eigen::VectorXd(size), .log2_unit = few.log2_unit};
      execution.scan(size, [&](Index i) { sums.rows[i] = few.rows[merged->rows().codes[i]]; });
    } else {
      sums = detail::weighted_row_sums(pooled, weights.span(), execution);
    }
  }
  sums.rows /= n;
  return sums;
}

}  // namespace depstat
