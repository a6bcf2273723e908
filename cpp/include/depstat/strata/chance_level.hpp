// What a statistic that pools the strata owes to their remaining differences, and to chance.
#pragma once

#include <algorithm>

#include "depstat/inference/arrangements.hpp"
#include "depstat/inference/p_value.hpp"
#include "depstat/strata/stratification.hpp"

namespace depstat {

/// The mean of statistic(draw, k) over 16 shuffles within the strata, which adds 3% to the noise of
/// the statistic that loses it. The shuffles are the same for every seed.
template <class Statistic>
double chance_level(const Stratification& strata, const Statistic& statistic,
                    Execution& execution) {
  constexpr Index shuffles = 16;
  const Strata rows(&strata.codes(), strata.size(), nullptr, execution);
  Draw draw = rows.shuffles(0)(false);
  double sum = 0;
  for (Index k = 0; k < shuffles; ++k) sum += statistic(draw, k);
  return sum / shuffles;
}

/// `chance` is in the unit of the result.
inline TestResult less_chance(TestResult result, double chance) {
  result.statistic.value -= chance;
  for (double& value : result.p.null) value -= chance;
  return result;
}

}  // namespace depstat
