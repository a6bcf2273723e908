// The permutation p-value of the V-statistic of two variables, by whichever route suits the data.
// Tests of independence and of equal distributions all come here.
#pragma once

#include <optional>

#include "depstat/inference/permutation_null.hpp"
#include "depstat/inference/spectral.hpp"

namespace depstat {

/// False where listing all arrangements or all tables is sure to cost more than `allowance`.
inline bool may_list(Margin& x, Margin& y, double allowance, Execution& execution) {
  const Variety& a = x.variety(execution);
  const Variety& b = y.variety(execution);
  if (!a.counts.empty() && !b.counts.empty() && table_cost(a.counts, b.counts) <= allowance)
    return true;
  const Index size = x.size();
  double cost = 4 * static_cast<double>(size);
  for (Index k = 0; k < std::min({a.least_active, b.least_active, size / 2}) && cost <= allowance;
       ++k)
    cost *= static_cast<double>(size - k) / static_cast<double>(k + 1);
  return cost <= allowance;
}

/// The null sample comes in the unit of `observed`.
inline PValue covariance_p_value(Margin& x, Margin& y, const Observed& observed,
                                 const TestOptions& options, Execution& execution) {
  const auto spectral_null = [&] {
    return SpectralNull(x.spectrum(execution), y.spectrum(execution), x.size());
  };
  if (options.method == Method::spectral) {
    if (options.strata != nullptr)
      throw std::invalid_argument("method=\"spectral\" takes no strata");
    if (x.size() < 4) throw std::invalid_argument("method=\"spectral\" needs at least 4 rows");
    return spectral_null().p_value(observed.covariance);
  }
  // Grouping the rows would cost more than the whole spectral route.
  std::optional<PermutationNull> permutations;
  const auto null = [&]() -> PermutationNull& {
    return permutations ? *permutations : permutations.emplace(x, y, observed, options, execution);
  };
  if (observed.covariance.value == 0 && null().is_constant())
    return ratio_of_counts(1, 1, Route::exact);
  if (options.method == Method::permutation) return null().by_permutations();
  const double trifle = Budget::trifle(options);
  const bool has_spectrum = options.strata == nullptr && x.size() >= 16;
  if (!has_spectrum || may_list(x, y, trifle, execution)) {
    if (auto exact = null().exact(trifle)) return *exact;
  }
  if (!has_spectrum) return null().adaptive(0);
  const SpectralNull spectral = spectral_null();
  const double z = spectral.standardise(observed.covariance);
  if (spectral.holds(z)) return spectral.p_value(observed.covariance);
  const double log_bound = spectral.log_bound(z);
  const bool is_settled = log_bound < log_negligible && !may_list(x, y, 5 * trifle, execution);
  PValue p = is_settled ? upper_bound(log_bound) : null().adaptive(log_bound);
  p.deviate = z;
  // The curve is right where there is any density to see.
  if (spectral.holds(0)) p.curve = spectral.curve(observed.covariance.log2_unit);
  return p;
}

}  // namespace depstat
