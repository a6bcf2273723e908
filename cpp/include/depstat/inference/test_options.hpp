// What the caller asks of a test.
#pragma once

#include <cstdint>

#include "depstat/support/row_codes.hpp"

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
};

}  // namespace depstat
