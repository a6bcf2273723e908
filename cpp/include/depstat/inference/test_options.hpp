// What the caller asks of a test, and the work that this allows.
#pragma once

#include <algorithm>
#include <cstdint>

#include "depstat/inference/designs/design.hpp"

namespace depstat {

enum class Method : std::uint8_t { automatic, permutation, spectral };

struct TestOptions {
  Method method = Method::automatic;
  /// For Method::permutation, their number. For Method::automatic, the work of this many
  /// replaces the default budget. 0 takes the default.
  Index resamples = 0;
  std::uint64_t seed = 0;
  const RowCodes* strata = nullptr;
  /// Nanoseconds of work that replace the default budget, unless 0; and a number of permutations
  /// that is allowed whatever they cost.
  double budget = 0;
  Index least_resamples = 199;

  [[nodiscard]] TestOptions without_strata() const {
    TestOptions result = *this;
    result.strata = nullptr;
    return result;
  }

  [[nodiscard]] Index cells() const { return 1 + (resamples == 0 ? 999 : resamples); }

  /// Whether Method::permutation draws, because a full list would be longer.
  [[nodiscard]] bool draws_grid(const Enumeration& all) const {
    return method == Method::permutation && all.count() > static_cast<double>(cells());
  }
};

/// How much Method::automatic may spend, in the nanoseconds of Evaluator::cost.
struct Budget {
  double total;
  Index permutations;  ///< As many as `total` buys.
  Index enough_hits;   ///< 100 give a standard error of 10%.

  Budget(double by_default, double cost, const TestOptions& options)
      : total(options.resamples != 0 ? cost * static_cast<double>(options.resamples)
              : options.budget == 0
                  ? by_default
                  : std::max(options.budget, cost * static_cast<double>(options.least_resamples))),
        permutations(options.resamples != 0
                         ? options.resamples
                         : static_cast<Index>(std::min(
                               std::max(total / cost, static_cast<double>(options.least_resamples)),
                               999'999.0))),
        enough_hits(std::clamp<Index>((permutations + 1) / 20, 10, 100)) {}

  /// Work that nobody notices.
  static double trifle(const TestOptions& options) {
    return options.budget == 0 ? 2e7 : std::min(2e7, options.budget / 100);
  }
};

}  // namespace depstat
