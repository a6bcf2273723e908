// The joint HSIC of three or more variables within strata.
//
// Each stratum has a difference between its joint distribution and the product of its marginals.
// The statistic is the mean inner product of those differences, weighted as the blocks of
// stratified_covariance.hpp are. No row is paired with itself, so its mean under shuffles is 0.
#pragma once

#include <vector>

#include "depstat/engines/pairs/pair_matrix.hpp"
#include "depstat/statistics/joint_hsic.hpp"
#include "depstat/strata/stratification.hpp"

namespace depstat {

/// The sources hold the kernels negated, by position. O(n²) time and O(n) memory.
inline JointHsic stratified_joint_hsic(Sources sources, const Stratification& strata,
                                       Execution& execution) {
  const Index count = std::ssize(sources);
  const Eigen::ArrayXd sizes = Eigen::ArrayXd::NullaryExpr(
      strata.count(), [&](Index s) { return static_cast<double>(strata.size(s)); });
  const double between = strata.between_weight();
  std::vector<RowMatrix> bands(count, RowMatrix(block_unit, strata.size()));
  Eigen::ArrayXd product(strata.size());
  // For each stratum and kernel: the mean entry in the current row, and in its stratum's rows.
  Eigen::ArrayXXd row_means(strata.count(), count);
  Eigen::ArrayXXd block_means(strata.count(), count);
  JointHsic result;
  for (Index s = 0; s < strata.count(); ++s) {
    Eigen::ArrayXd partners = sizes;
    partners[s] -= 1;
    Eigen::ArrayXd weights = between * partners;
    weights[s] = partners[s];
    block_means.setZero();
    for (Index i = strata.begin(s); i < strata.begin(s + 1); ++i) {
      if (i % block_unit == 0) execution.checkpoint();
      product.setConstant(between);
      strata.part(product, s).setOnes();
      for (Index v = 0; v < count; ++v) {
        if (i % block_unit == 0) copy_band(*sources[v], i, bands[v]);
        auto row = Eigen::ArrayXd::Map(&bands[v](i % block_unit, 0), strata.size());
        row[i] = 0;
        product *= row;
        for (Index t = 0; t < strata.count(); ++t) row_means(t, v) = strata.part(row, t).sum();
      }
      row_means.colwise() /= partners;
      block_means += row_means / sizes[s];
      result.statistic.value += product.sum() - (2 * (weights * row_means.rowwise().prod()).sum());
      result.magnitude += product.abs().sum();
    }
    result.statistic.value += sizes[s] * (weights * block_means.rowwise().prod()).sum();
  }
  result.statistic.value *= count % 2 == 0 ? 1 : -1;
  result.statistic.log2_unit = -std::log2(strata.total_weight());
  for (const PairSource* source : sources) result.statistic.log2_unit += source->log2_unit();
  return result;
}

}  // namespace depstat
