// The test of zero partial distance covariance.
#pragma once

#include <deque>

#include "depstat/inference/tests/covariance_test.hpp"
#include "depstat/statistics/partial.hpp"

namespace depstat {
namespace detail {

/// `partial` is their partial dependence, and is not 0 throughout.
inline PValue partial_p_value(const std::array<Variable, 3>& variables, const JointSums<3>& sums,
                              const Dependence& partial, const TestOptions& options,
                              Execution& execution) {
  const Index cells = options.method == Method::permutation ? options.cells() : 0;
  const Dependence whole = sums.between(0, 1);
  double tolerance = tie_tolerance * whole.ceiling();
  // Against such small remainders, that tolerance would make ties of real differences.
  constexpr double small_remainder = 1e-6;
  if (partial.ceiling() < small_remainder * whole.ceiling()) {
    // Each remainder carries the rounding of its whole matrix.
    const double rounding = (std::sqrt(whole.xx) * std::sqrt(partial.yy)) +
                            (std::sqrt(partial.xx) * std::sqrt(whole.yy));
    if (sums.rows <= stored_rows || !use_summaries(variables, Algorithm::automatic)) {
      const Buffer<Row> numbers = row_range(0, sums.rows, execution);
      const Remainder x(variables[0], variables[2], slope_on_z(sums, 0), execution);
      const Remainder y(variables[1], variables[2], slope_on_z(sums, 1), execution);
      return cancelling_p_value({x.of(numbers.span())}, {y.of(numbers.span())}, whole.log2_unit,
                                (tie_tolerance * partial.ceiling()) + (1e-15 * rounding), cells,
                                options, execution);
    }
    tolerance /= 100;
  }

  // The product of the two remainders expands into four plain covariances.
  std::array<EvaluatorInput, 3> inputs{{{variables[0]}, {variables[1]}, {variables[2]}}};
  const auto plain = [&](std::size_t a, std::size_t b) {
    Workload work = workload_of(variables[a], variables[b], Form::unbiased);
    work.cells = cells;
    return make_evaluator(work, inputs[a], inputs[b], sums.own[a].log2_unit + sums.own[b].log2_unit,
                          execution);
  };
  const double x_slope = slope_on_z(sums, 0).value;
  const double y_slope = slope_on_z(sums, 1).value;
  const Evaluator combined = weighted_sum({plain(0, 1), plain(2, 1), plain(0, 2), plain(2, 2)},
                                          {1.0, -x_slope, -y_slope, x_slope * y_slope});
  return permutation_p_value(combined, sums.rows, tolerance, nullptr, 1, options, execution);
}

/// The statistic, and its p-value unless `options` is null.
inline TestResult partial_test_as_given(const std::array<Variable, 3>& given,
                                        const TestOptions* options, Execution& execution) {
  constexpr Form form = Form::unbiased;
  const StoredVariable x(given[0], form, execution);
  const StoredVariable y(given[1], form, execution);
  const StoredVariable z(given[2], form, execution);
  const std::array variables{x.variable(), y.variable(), z.variable()};
  const JointSums<3> sums =
      joint_sums(variables, {.terms = {.form = form, .weights = {}}}, execution);
  const Dependence partial = partial_dependence(variables, sums, execution);
  return {.statistic = partial.covariance(),
          .p = options == nullptr || partial.ceiling() == 0
                   ? ratio_of_counts(1, 1, Route::exact)
                   : partial_p_value(variables, sums, partial, *options, execution)};
}

}  // namespace detail

/// Of zero partial dCov. It permutes what z leaves of x's matrix against what it leaves of y's
/// (Székely and Rizzo 2014), which is approximate. Outliers are pulled in first (see
/// dominant_terms.hpp).
inline TestResult plain_partial_test(const std::array<Variable, 3>& given,
                                     const TestOptions& options, Execution& execution) {
  check_rows(given, {.form = Form::unbiased, .weights = {}});
  std::deque<Margin> margins;
  std::array<Variable, 3> pulled_in;
  bool has_outliers = false;
  for (std::size_t v = 0; v < given.size(); ++v) {
    const Margin& pulled = margins.emplace_back(given[v]).without_outliers(execution);
    has_outliers = has_outliers || &pulled != &margins.back();
    pulled_in[v] = pulled.variable();
  }
  TestResult tested = detail::partial_test_as_given(pulled_in, &options, execution);
  if (!has_outliers) return tested;
  const Scaled observed = detail::partial_test_as_given(given, nullptr, execution).statistic;
  return {.statistic = observed, .p = detail::shifted_to(observed, tested.statistic, tested.p)};
}

}  // namespace depstat
