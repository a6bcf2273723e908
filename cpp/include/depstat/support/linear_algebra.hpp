// The products and decompositions of Eigen's matrices. Eigen compiles each anew for every type of
// operand, at a second or two apiece, so all callers share these.
#pragma once

#include <Eigen/Core>
#include <cmath>

#include "depstat/support/simd.hpp"

namespace depstat {

using MatrixRef = Eigen::Ref<const Eigen::MatrixXd>;

/// A B
[[gnu::noinline]] inline Eigen::MatrixXd product(const MatrixRef& a, const MatrixRef& b) {
  return a * b;
}

/// A'B
[[gnu::noinline]] inline Eigen::MatrixXd cross_product(const MatrixRef& a, const MatrixRef& b) {
  return a.transpose() * b;
}

/// Turns a square A above any B into L above B L'⁻¹, where A = L L' (Cholesky). It reads and sets
/// only the lower triangle of A, and is false unless A is positive definite.
inline bool factorise_panel(Eigen::Ref<Eigen::MatrixXd> panel) {
  for (Index k = 0; k < panel.cols(); ++k) {
    const auto lower = [&](Index j) {
      return Eigen::VectorXd::Map(&panel(k, j), panel.rows() - k);
    };
    for (Index j = 0; j < k; ++j) lower(k) -= panel(k, j) * lower(j);
    if (!(panel(k, k) > 0)) return false;
    lower(k) /= std::sqrt(panel(k, k));
  }
  return true;
}

}  // namespace depstat
