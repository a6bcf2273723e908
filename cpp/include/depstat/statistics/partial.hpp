// Partial distance covariance and correlation (Székely and Rizzo 2014): the U-centred matrices of
// x and y, each less its projection on that of z.
#pragma once

#include "depstat/statistics/dependence.hpp"

namespace depstat {

/// `sums` are the U sums of x, y and z.
inline Dependence partial_dependence(const JointSums<3>& sums) {
  Dependence result = sums.between(0, 1);
  const double xz = sums.between(0, 2).correlation();
  const double yz = sums.between(1, 2).correlation();
  // A remainder this small is the rounding of a variable that z determines.
  const auto remainder = [](double r) { return 1 - (r * r) > 1e-11 ? 1 - (r * r) : 0; };
  result.xy -= xz * yz * std::sqrt(result.xx) * std::sqrt(result.yy);
  result.xx *= remainder(xz);
  result.yy *= remainder(yz);
  return result;
}

}  // namespace depstat
