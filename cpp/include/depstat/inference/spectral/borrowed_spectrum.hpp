// The spectrum of a small sample pooled with a large one, without a pass over the large one's
// pairs.
#pragma once

#include "depstat/engines/summaries/row_sums.hpp"
#include "depstat/inference/spectral/spectrum.hpp"

namespace depstat {

/// The statistic's mean and variance are exact. Its shape is that of the `large` sample of `rows`
/// rows, if the other has barely changed the entries' mean square; otherwise the shape is unknown.
inline Spectrum borrow_spectrum(const Spectrum& large, Index rows, const RowSums& pooled) {
  const auto n = static_cast<double>(pooled.rows.size());
  const OwnSums own = pooled.own();
  Spectrum result = large;
  result.log2_unit = pooled.log2_unit;
  result.unresolved = 0;
  result.set_moments(Eigen::VectorXd::Ones(pooled.rows.size()),
                     (2 * pooled.rows.array() - (own.total / n)) / n, 0, own);
  const double growth = std::sqrt(result.squares / large.squares);
  const double change =
      growth * static_cast<double>(rows) / n * std::exp2(pooled.log2_unit - large.log2_unit);
  if (std::abs(change - 1) <= 0.025) {
    result.values *= growth;
    result.rest_value *= growth;
  } else {
    result.unresolved += std::exchange(result.squares, 0);
  }
  return result;
}

}  // namespace depstat
