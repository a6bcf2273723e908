// The counts of a variant's genotypes, and their moments.
#pragma once

#include <Eigen/Core>
#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <span>

namespace depstat::genetics {

/// The calls of one variant in one stratum.
struct Calls {
  std::array<double, 3> of{};  ///< How many samples have 0, 1 and 2 copies.

  [[nodiscard]] double total() const { return of[0] + of[1] + of[2]; }
  [[nodiscard]] double copies() const { return of[1] + (2 * of[2]); }

  /// The indicators x >= 1 and x >= 2 of a sample, less their means.
  [[nodiscard]] Eigen::Vector2d centred(std::size_t count) const {
    return {(count > 0 ? 1 : 0) - (1 - (of[0] / total())), (count > 1 ? 1 : 0) - (of[2] / total())};
  }

  /// The sums of squares and products of the two centred indicators.
  [[nodiscard]] Eigen::Matrix2d scatter() const {
    const Eigen::Matrix2d products{{of[0] * (of[1] + of[2]), of[0] * of[2]},
                                   {of[0] * of[2], (of[0] + of[1]) * of[2]}};
    return products / std::max(total(), 1.0);
  }
};

inline Calls pooled(std::span<const Calls> strata) {
  Calls all;
  for (const Calls& calls : strata)
    std::ranges::transform(all.of, calls.of, all.of.begin(), std::plus{});
  return all;
}

/// The larger and the smaller eigenvalue of a positive semidefinite matrix.
inline Eigen::Array2d eigenvalues(const Eigen::Matrix2d& matrix) {
  const double split = std::hypot(matrix(0, 0) - matrix(1, 1), 2 * matrix(0, 1));
  return {(matrix.trace() + split) / 2, std::max(0.0, (matrix.trace() - split) / 2)};
}

}  // namespace depstat::genetics
