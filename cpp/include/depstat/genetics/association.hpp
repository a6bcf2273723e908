// A variant's row in the results of a scan.
#pragma once

#include <array>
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

/// What results call each Outcome: first the methods, and then the reasons for no test.
inline constexpr std::array method_names{"exact",      "spectral", "permutation",
                                         "importance", "bound",    "gaussian"};
inline constexpr std::array reason_names{
    "no calls",  "too many missing calls", "constant genotype",        "low frequency",
    "low count", "constant trait",         "collinear with covariates"};
static_assert(method_names.size() == static_cast<std::size_t>(Outcome::no_calls));
static_assert(method_names.size() + reason_names.size() ==
              static_cast<std::size_t>(Outcome::collinear) + 1);

struct Association {
  double n = 0;
  double frequency = std::numeric_limits<double>::quiet_NaN();
  double dcor = frequency;
  double log_p = frequency;
  Regression additive{};
  Outcome outcome = Outcome::no_calls;
};

}  // namespace depstat::genetics
