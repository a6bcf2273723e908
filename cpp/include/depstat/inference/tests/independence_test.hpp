// The tests of independence and of equal distributions, which share one statistic.
#pragma once

#include "depstat/inference/margins/group_labels.hpp"
#include "depstat/inference/tests/covariance_test.hpp"

namespace depstat {

/// Of independence, by dCov² or HSIC.
inline TestResult plain_independence_test(const Variable& x, const Variable& y,
                                          const TestOptions& options, Execution& execution) {
  check_rows(std::array{x, y}, {});
  const StoredVariable a(x, Form::biased, execution);
  const StoredVariable b(y, Form::biased, execution);
  Margin first(a, x);
  Margin second(b, y);
  const Dependence observed = second.with(first, Form::biased, execution);
  return {.statistic = observed.covariance(),
          .p = covariance_p_value(first, second, observed, options, execution)};
}

/// Of equal distributions, by energy distance or MMD². The groups are consecutive rows.
inline TestResult plain_homogeneity_test(const Variable& samples, std::span<const Index> sizes,
                                         const TestOptions& options, Execution& execution) {
  if (sizes.size() < 2 || std::ranges::min(sizes) < 1 ||
      std::reduce(sizes.begin(), sizes.end()) != samples.data.rows()) {
    throw std::invalid_argument("the groups must be two or more, not empty, and hold all the rows");
  }
  const StoredVariable stored(samples, Form::biased, execution);
  const Variable& pooled = stored.variable();
  const GroupLabels labels(pooled, sizes);
  // A matrix of more pairs of groups would outgrow the data.
  const Index most_group_pairs = 64 * pooled.data.rows();
  TestResult result;
  if (sizes.size() == 2) {
    result.statistic = energy_distance(pooled, sizes[0], {}, execution);
  } else if (can_cross(pooled.structure(), labels.variable().structure()) ||
             std::ssize(sizes) * std::ssize(sizes) > most_group_pairs) {
    result.statistic = dependence(pooled, labels.variable(), {}, execution).covariance();
    result.statistic.value *= labels.factor();
  } else {
    result.statistic = k_sample_energy(pooled, sizes, execution);
  }
  // The factor goes into the unit, so that the null sample needs no rescaling.
  const Scaled covariance{.value = result.statistic.value,
                          .log2_unit = result.statistic.log2_unit - std::log2(labels.factor())};
  Margin rows(stored, samples);
  Margin groups(labels.variable());
  result.p = covariance_p_value(rows, groups, Observed(covariance), options, execution);
  return result;
}

}  // namespace depstat
