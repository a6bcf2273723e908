// A variant's row in the results of a scan.
#pragma once

#include <cstdint>
#include <limits>

#include "depstat/genetics/regression.hpp"

namespace depstat::genetics {

/// How a variant's p-value was found, or why it has none.
enum class Outcome : std::uint8_t {
  exact,
  spectral,
  permutation,
  importance,
  bound,
  gaussian,
  no_calls,
  too_many_missing,
  constant_genotype,
  low_frequency,
  low_count,
  constant_trait,
  collinear,
};

struct Association {
  double n = 0;
  double frequency = std::numeric_limits<double>::quiet_NaN();
  double dcor = frequency;
  double log_p = frequency;
  Regression additive{};
  Outcome outcome = Outcome::no_calls;
};

}  // namespace depstat::genetics
