// The result of a test: a p-value, and how it was found.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>
#include <string_view>
#include <vector>

#include "depstat/statistics/covariance.hpp"

namespace depstat {

/// Statistics that differ by less than this share of their largest possible value are tied.
inline constexpr double tie_tolerance = 1e-12;

/// Below 1e-12 the digits of a p-value decide nothing, so they get little time.
inline constexpr double log_negligible = -12 * std::numbers::ln10;

/// How a p-value was found.
enum class Route : std::uint8_t { exact, permutation, spectral, splitting, bound };

/// What results call each Route.
inline constexpr std::array route_names{"exact", "permutation", "spectral", "splitting", "bound"};
static_assert(route_names.size() == static_cast<std::size_t>(Route::bound) + 1);

/// The distribution of mean + Σ weight (χ² with so many degrees of freedom - degrees).
struct NullCurve {
  double mean = 0;
  Eigen::ArrayXd weights;
  Eigen::ArrayXd degrees;
};

struct PValue {
  double log = 0;
  Route route = Route::exact;
  double relative_error = 0;  ///< The Monte Carlo standard error over the p-value.
  bool is_upper_bound = false;
  Index resamples = 0;
  std::vector<double> null{};  ///< Equally likely values of the statistic, if any were drawn.
  double fraction = 0;         ///< The p-value to the last bit, where it is a ratio of counts.
  /// How many standard deviations the statistic lies above its mean, where that was found.
  double deviate = std::numeric_limits<double>::quiet_NaN();
  NullCurve curve{};             ///< Set where the spectral shape was found, and holds.
  std::string_view evaluator{};  ///< The name of the one that computed `null`.
};

inline PValue ratio_of_counts(Index hits, Index total, Route route) {
  const double p = static_cast<double>(hits) / static_cast<double>(total);
  const double error = route == Route::exact ? 0 : std::sqrt((1 - p) / static_cast<double>(hits));
  return {.log = std::log(p), .route = route, .relative_error = error, .fraction = p};
}

inline PValue upper_bound(double log_p) {
  return {.log = log_p, .route = Route::bound, .is_upper_bound = true};
}

/// Draws end with the `enough`-th that reaches the statistic, or with the `most`-th. Either way the
/// p-value is exactly valid (Besag and Clifford 1991).
struct SequentialStop {
  Index enough;
  Index most;
  Index hits = 0;
  Index draws = 0;

  [[nodiscard]] bool is_reached() const { return hits >= enough || draws >= most; }

  void add(bool is_hit) {
    ++draws;
    hits += is_hit ? 1 : 0;
  }

  [[nodiscard]] PValue p_value() const {
    const Index observed = hits < enough ? 1 : 0;
    PValue p = ratio_of_counts(hits + observed, draws + observed, Route::permutation);
    p.is_upper_bound = hits == 0;
    return p;
  }
};

struct TestResult {
  Scaled statistic;  ///< The null sample is in the same unit.
  PValue p;
  Index merged = 0;  ///< Rows that were left out as copies.
};

}  // namespace depstat
