// The permutation p-value of the V-statistic of two variables, by whichever route suits the data.
// Tests of independence and of equal distributions all come here.
#pragma once

#include <optional>

#include "depstat/inference/permutation/permutation_null.hpp"
#include "depstat/inference/spectral/spectral.hpp"

namespace depstat {

/// Takes the first route that applies. permutations() gives the PermutationNull and spectral() the
/// SpectralNull, and each is called only if needed. may_list(allowance) is as in routes.hpp.
template <class Permutations, class Spectral, class MayList>
PValue best_p_value(const Scaled& observed, Index size, const TestOptions& options,
                    const Permutations& permutations, const Spectral& spectral,
                    const MayList& may_list) {
  if (options.method == Method::spectral) {
    if (size < 4) throw std::invalid_argument("method=\"spectral\" needs at least 4 rows");
    return spectral().p_value(observed);
  }
  if (observed.value == 0 && permutations().is_constant())
    return ratio_of_counts(1, 1, Route::exact);
  if (options.method == Method::permutation) return permutations().by_permutations();

  const double allowance = negligible_cost(options);
  const bool has_spectrum = size >= least_spectral_rows;
  if (!has_spectrum || may_list(allowance)) {
    if (auto exact = permutations().exact(allowance)) return *exact;
  }
  if (!has_spectrum) return permutations().adaptive(0);

  const SpectralNull approximation = spectral();
  const double z = approximation.standardise(observed);
  if (approximation.holds(z)) return approximation.p_value(observed);
  const double log_bound = approximation.log_bound(z);
  const bool is_settled = log_bound < log_negligible && !may_list(cost_to_replace_bound(options));
  PValue p = is_settled ? upper_bound(log_bound) : permutations().adaptive(log_bound);
  p.deviate = z;
  // The curve is right where there is any density to see.
  if (approximation.holds(0)) p.curve = approximation.curve(observed.log2_unit);
  return p;
}

namespace detail {

inline PValue v_form_p_value(Margin& x, Margin& y, const Observed& observed,
                             const TestOptions& options, Execution& execution) {
  // Grouping the rows would cost more than the whole spectral route.
  std::optional<PermutationNull> null;
  return best_p_value(
      observed.covariance, x.size(), options,
      [&]() -> PermutationNull& {
        return null ? *null : null.emplace(x, y, observed, options, execution);
      },
      [&] { return SpectralNull(x.spectrum(execution), y.spectrum(execution), x.size()); },
      [&](double allowance) {
        return may_list(x.class_counts(execution), y.class_counts(execution), x.size(), allowance);
      });
}

/// For a U-statistic whose centring cancels most of the entries. `cells` is as in Workload.
inline PValue cancelling_p_value(EvaluatorInput x, EvaluatorInput y, double log2_unit,
                                 double tolerance, Index cells, const TestOptions& options,
                                 Execution& execution) {
  Workload work = workload_of(x.variable, y.variable, Form::unbiased);
  work.cancels = true;
  work.cells = cells;
  return permutation_p_value(make_evaluator(work, x, y, log2_unit, execution), work.size, tolerance,
                             nullptr, 1, options, execution);
}

inline PValue u_form_p_value(const Variable& x, const Variable& y, const Dependence& observed,
                             TestOptions options, Execution& execution) {
  if (observed.ceiling() == 0) return ratio_of_counts(1, 1, Route::exact);
  if (options.method == Method::spectral) options.method = Method::automatic;
  return cancelling_p_value({x}, {y}, observed.log2_unit, tie_tolerance * observed.ceiling(), 0,
                            options, execution);
}

/// Shifts the null distribution of the statistic that was tested, so that the observed one has the
/// same place in it.
inline PValue shifted_to(const Scaled& observed, const Scaled& tested, PValue p) {
  const double factor = std::exp2(tested.log2_unit - observed.log2_unit);
  const auto shift = [&](double value) {
    return observed.value + ((value - tested.value) * factor);
  };
  std::ranges::transform(p.null, p.null.begin(), shift);
  p.curve.mean = shift(p.curve.mean);
  p.curve.weights *= factor;
  return p;
}

}  // namespace detail

/// The null sample comes in the unit of `observed`. Where a part of the statistic that holds no
/// evidence dominates the rest, the test goes without that part (see dominant_terms.hpp).
inline PValue covariance_p_value(Margin& x, Margin& y, const Observed& observed,
                                 const TestOptions& options, Execution& execution) {
  if (options.strata != nullptr)
    throw std::invalid_argument("strata need the tests of depstat/strata/tests.hpp");
  Margin& a = x.without_outliers(execution);
  Margin& b = y.without_outliers(execution);
  if (a.has_dominant_diagonal(execution) || b.has_dominant_diagonal(execution)) {
    const Dependence tested = dependence(
        a.original(), b.original(), {.terms = {.form = Form::unbiased, .weights = {}}}, execution);
    return detail::shifted_to(
        observed.covariance, tested.covariance(),
        detail::u_form_p_value(a.original(), b.original(), tested, options, execution));
  }
  if (&a == &x && &b == &y) return detail::v_form_p_value(x, y, observed, options, execution);
  const Dependence tested = b.with(a, Form::biased, execution);
  return detail::shifted_to(observed.covariance, tested.covariance(),
                            detail::v_form_p_value(a, b, tested, options, execution));
}

}  // namespace depstat
