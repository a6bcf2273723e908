// The permutation p-value of the V-statistic of two variables, by whichever route suits the data.
// Tests of independence and of equal distributions all come here.
#pragma once

#include <optional>

#include "depstat/inference/permutation/permutation_null.hpp"
#include "depstat/inference/spectral/spectral.hpp"

namespace depstat {

/// False where listing all arrangements or all tables is sure to cost more than `allowance`.
inline bool may_list(Margin& x, Margin& y, double allowance, Execution& execution) {
  const ClassCounts& a = x.class_counts(execution);
  const ClassCounts& b = y.class_counts(execution);
  if (!a.counts.empty() && !b.counts.empty() && table_cost(a.counts, b.counts) <= allowance)
    return true;
  const Index size = x.size();
  double cost = 4 * static_cast<double>(size);
  for (Index k = 0; k < std::min({a.least_active, b.least_active, size / 2}) && cost <= allowance;
       ++k)
    cost *= static_cast<double>(size - k) / static_cast<double>(k + 1);
  return cost <= allowance;
}

/// Takes the first route that applies. permutations() gives the PermutationNull and spectral() the
/// SpectralNull, and each is called only if needed. may_list(allowance) is as above.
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

  const double trifle = Budget::trifle(options);
  const bool has_spectrum = size >= least_spectral_rows;
  if (!has_spectrum || may_list(trifle)) {
    if (auto exact = permutations().exact(trifle)) return *exact;
  }
  if (!has_spectrum) return permutations().adaptive(0);

  const SpectralNull approximation = spectral();
  const double z = approximation.standardise(observed);
  if (approximation.holds(z)) return approximation.p_value(observed);
  const double log_bound = approximation.log_bound(z);
  const bool is_settled = log_bound < log_negligible && !may_list(5 * trifle);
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
      [&](double allowance) { return may_list(x, y, allowance, execution); });
}

inline PValue u_form_p_value(const Variable& x, const Variable& y, const Dependence& observed,
                             TestOptions options, Execution& execution) {
  constexpr Form form = Form::unbiased;
  if (observed.ceiling() == 0) return ratio_of_counts(1, 1, Route::exact);
  if (options.method == Method::spectral) options.method = Method::automatic;
  const Index size = x.data.rows();
  const Evaluator evaluator =
      size > stored_rows
          ? by_recomputing(x, y, form, observed.log2_unit)
          : by_stored(std::make_shared<StoredMatrix>(x, form, execution),
                      std::make_shared<StoredMatrix>(y, form, execution), form, observed.log2_unit);
  const Strata all_rows(nullptr, size, nullptr, execution);
  return permutations_alone(evaluator, tie_tolerance * observed.ceiling(), all_rows,
                            Enumeration(all_rows, nullptr, false, 1), options, execution);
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
