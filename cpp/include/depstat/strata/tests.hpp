// The hypothesis tests: within strata if their options have any, and otherwise the plain ones.
#pragma once

#include <algorithm>
#include <stdexcept>
#include <vector>

#include "depstat/inference/tests/independence_test.hpp"
#include "depstat/inference/tests/joint_test.hpp"
#include "depstat/inference/tests/partial_test.hpp"
#include "depstat/strata/stratified_information.hpp"
#include "depstat/strata/stratified_joint.hpp"
#include "depstat/strata/stratified_null.hpp"

namespace depstat {

inline Index count_varying(std::span<const DataView> variables, std::span<const Row> rows) {
  return std::ranges::count_if(variables,
                               [&](const DataView& data) { return varies_among(data, rows); });
}

/// Whether two of the variables vary within one stratum.
inline bool can_shuffle(std::span<const DataView> variables, const Stratification& strata) {
  for (Index s = 0; s < strata.count(); ++s) {
    if (count_varying(variables, strata.rows().subspan(strata.begin(s), strata.size(s))) >= 2)
      return true;
  }
  return false;
}

/// A variable that is constant throughout passes, as it does without strata.
inline void check_can_shuffle(std::span<const DataView> variables, const Stratification& strata) {
  const Index size = variables[0].rows();
  if (std::ranges::any_of(variables, [&](const DataView& data) { return data.rows() != size; }))
    throw std::invalid_argument("the numbers of rows differ");
  if (can_shuffle(variables, strata)) return;
  if (strata.count() > 0 && count_varying(variables, {}) < 2) return;
  throw std::invalid_argument(
      "strata leaves nothing to shuffle: in every stratum a variable is constant");
}

/// The mean of which `sum` is the weighted sum over n².
inline Scaled mean_over_blocks(const Scaled& sum, const Stratification& strata) {
  const auto n = static_cast<double>(strata.size());
  const double weight = std::max(strata.total_weight(), 1.0);
  return {.value = sum.value, .log2_unit = sum.log2_unit + std::log2(n * n / weight)};
}

inline TestResult independence_test(const Variable& x, const Variable& y,
                                    const TestOptions& options, Execution& execution) {
  if (options.strata == nullptr) return plain_independence_test(x, y, options, execution);
  const Stratification strata(*options.strata, execution);
  check_can_shuffle(std::array{x.data, y.data}, strata);
  StratifiedVariable a(x, strata, execution);
  StratifiedVariable b(y, strata, execution);
  if (strata.count() == 1) {
    return plain_independence_test(a.variable(), b.variable(), options.without_strata(), execution);
  }
  const StratifiedCovariance covariance(a, b, execution);
  StratifiedNull null(covariance, execution);
  return {.statistic = mean_over_blocks(null.observed().covariance(), strata),
          .p = null.p_value(options)};
}

/// The row of y that each row of x gets in chosen entries of that test's null sample, under
/// Method::permutation.
inline std::vector<Buffer<Row>> shuffles_behind(const Variable& x, const Variable& y,
                                                std::span<const Index> entries,
                                                const TestOptions& options, Execution& execution) {
  std::vector<Buffer<Row>> all;
  if (options.strata == nullptr) {
    Margin a(x);
    Margin b(y);
    const PermutationNull null(a, b, Observed(Scaled{}), options, execution);
    for (const Index k : entries) all.push_back(null.shuffle(k));
    return all;
  }
  const Stratification strata(*options.strata, execution);
  StratifiedVariable a(x, strata, execution);
  StratifiedVariable b(y, strata, execution);
  const StratifiedCovariance covariance(a, b, execution);
  StratifiedNull null(covariance, execution);
  for (const Index k : entries) {
    const Buffer<Row> by_position = null.permutations(options).shuffle(k);
    Buffer<Row>& partners = all.emplace_back(row_range(0, x.data.rows(), execution));
    for (Index p = 0; p < strata.size(); ++p)
      partners[strata.rows()[p]] = strata.rows()[by_position[p]];
  }
  return all;
}

/// Within strata, the stratified covariance is the inner product.
inline TestResult partial_test(const std::array<Variable, 3>& given, TestOptions options,
                               Execution& execution) {
  if (options.strata == nullptr) return plain_partial_test(given, options, execution);
  const Stratification strata(*options.strata, execution);
  check_can_shuffle(std::array{given[0].data, given[1].data}, strata);
  options.strata = &strata.codes();
  StratifiedVariable x(given[0], strata, execution);
  StratifiedVariable y(given[1], strata, execution);
  StratifiedVariable z(given[2], strata, execution);
  const std::array<std::array<StratifiedVariable*, 2>, 4> pairs{
      {{&x, &y}, {&z, &y}, {&x, &z}, {&z, &z}}};
  const bool by_features = std::ranges::all_of(pairs, [&](const auto& pair) {
    return StratifiedCovariance::takes_features(*pair[0], *pair[1], execution);
  });
  std::array<Dependence, 4> sums;
  std::vector<Evaluator> terms;
  for (std::size_t t = 0; t < pairs.size(); ++t) {
    const StratifiedCovariance covariance(*pairs[t][0], *pairs[t][1], by_features);
    sums[t] = covariance.sums(execution).over_pairs(strata.size());
    // Each term is then a correlation.
    const double ceiling = sums[t].ceiling();
    terms.push_back(covariance.evaluator(sums[t].log2_unit + std::log2(ceiling > 0 ? ceiling : 1)));
  }
  const double yz = sums[1].correlation();
  const double xz = sums[2].correlation();
  // If z leaves less of a variable than this, what is left is rounding.
  constexpr double least_remainder = 1e-11;
  if (sums[0].ceiling() == 0 || 1 - std::max(xz * xz, yz * yz) < least_remainder)
    return {.statistic = {}, .p = ratio_of_counts(1, 1, Route::exact)};
  const Scaled partial{.value = sums[0].correlation() - (xz * yz),
                       .log2_unit = sums[0].log2_unit + std::log2(sums[0].ceiling())};
  return {.statistic = mean_over_blocks(partial, strata),
          .p = permutation_p_value(weighted_sum(terms, {1, -xz, -yz, xz * yz}), strata.size(),
                                   tie_tolerance, nullptr, 1, options, execution)};
}

inline TestResult joint_test(std::span<const ShiftedVariable> given, TestOptions options,
                             Execution& execution) {
  if (options.strata == nullptr) return plain_joint_test(given, options, execution);
  const Stratification strata(*options.strata, execution);
  std::vector<DataView> data;
  for (const ShiftedVariable& each : given) data.push_back(each.variable.data);
  check_can_shuffle(data, strata);
  std::deque<StratifiedVariable> aligned;
  std::vector<std::unique_ptr<StandardisedKernel>> centred;
  std::vector<ShiftedVariable> variables;
  for (const ShiftedVariable& each : given) {
    Margin& margin = aligned.emplace_back(each.variable, strata, execution).margin();
    // Alignment moves the rows, so a kernel about a fixed point is centred instead.
    centred.push_back(each.shifts.empty() ? nullptr : centred_kernel(margin, true, execution));
    variables.push_back(
        {.variable = centred.back() ? centred.back()->variable() : margin.variable(),
         .shifts = {}});
  }
  options.strata = &strata.codes();
  const auto statistic = [&](std::span<const ShiftedVariable> kernels, Execution& inner) {
    return stratified_joint_hsic(KernelSources(kernels, inner).sources(), strata, inner);
  };
  return JointKernels(variables, execution).test(statistic, 4, options, execution);
}

/// A categorical condition divides the strata further.
inline TestResult information_test(const Measurement& x, const Measurement& y,
                                   const std::optional<Measurement>& given, Index k,
                                   const TestOptions& options, Execution& execution) {
  if (options.strata == nullptr) return plain_information_test(x, y, given, k, options, execution);
  const RowCodes levels = given ? levels_of(*given, options.strata, execution) : RowCodes{};
  const Stratification strata(given ? levels : *options.strata, execution);
  check_can_shuffle(std::array{x.data, y.data}, strata);
  return StratifiedInformation(x, y, strata, k, execution).test(&options, execution);
}

/// Samples of consecutive rows, in the strata that hold two or more of them.
class StratifiedSamples {
 public:
  /// Borrows the variable.
  StratifiedSamples(const Variable& pooled, std::span<const Index> sizes, const RowCodes& strata,
                    Execution& execution)
      : pooled_(pooled),
        groups_(pooled, sizes),
        samples_(std::ssize(sizes)),
        strata_(
            strata,
            [&](std::span<const Row> rows) { return varies_among(groups_.variable().data, rows); },
            execution) {
    if (strata_.count() == 0) {
      throw std::invalid_argument(
          "strata leaves nothing to shuffle: no stratum has rows of two samples");
    }
  }

  /// `options` is null for the statistic alone.
  TestResult test(const TestOptions* options, Execution& execution) const {
    StratifiedVariable x(pooled_, strata_, execution);
    if (strata_.count() == 1 && options != nullptr)
      return plain_homogeneity_test(x.variable(), sizes_kept(execution), options->without_strata(),
                                    execution);
    static const Discrete discrete;
    const Variable& labels = groups_.variable();
    StratifiedVariable y({labels.data, samples_ == 2 ? &discrete : labels.geometry}, strata_,
                         execution);
    const StratifiedCovariance covariance(x, y, execution);
    StratifiedNull null(covariance, execution);
    Scaled statistic = mean_over_blocks(null.observed().covariance(), strata_);
    statistic.log2_unit += std::log2(groups_.factor());
    if (samples_ == 2) {
      // The labels' own energy distance is 2.
      const StratifiedSums& sums = null.sums();
      statistic.log2_unit = sums.log2_units[0] - sums.log2_units[1] + std::log2(2 / sums.blocks.yy);
    }
    return {.statistic = statistic, .p = options == nullptr ? PValue{} : null.p_value(*options)};
  }

 private:
  /// Of the samples in a single stratum.
  std::vector<Index> sizes_kept(Execution& execution) const {
    const Buffer<double> labels = gather_rows(groups_.variable().data, strata_.rows(), execution);
    std::vector<Index> sizes;
    for (Index p = 0; p < labels.size(); ++p) {
      if (p == 0 || labels[p] != labels[p - 1]) sizes.push_back(0);
      ++sizes.back();
    }
    return sizes;
  }

  Variable pooled_;
  GroupLabels groups_;
  Index samples_;
  Stratification strata_;
};

inline TestResult homogeneity_test(const Variable& pooled, std::span<const Index> sizes,
                                   const TestOptions& options, Execution& execution) {
  if (options.strata == nullptr) return plain_homogeneity_test(pooled, sizes, options, execution);
  return StratifiedSamples(pooled, sizes, *options.strata, execution).test(&options, execution);
}

}  // namespace depstat
