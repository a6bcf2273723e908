#pragma once

#include <Eigen/Eigenvalues>
#include <limits>

#include "depstat/support/linear_algebra.hpp"

namespace depstat {

/// Of a symmetric matrix, from its lower triangle, in O(n³) time. Householder reflections make it
/// tridiagonal (Golub and Van Loan, 8.3.1), and Eigen solves that. Eigen's own reduction takes 5 s
/// and 200 MB to compile.
struct Eigensystem {
  Eigen::VectorXd values;   ///< Ascending.
  Eigen::MatrixXd vectors;  ///< Empty with Eigen::EigenvaluesOnly.

  [[gnu::noinline]] explicit Eigensystem(Eigen::MatrixXd matrix,
                                         int options = Eigen::ComputeEigenvectors) {
    const Index size = matrix.rows();
    double scale = std::numeric_limits<double>::min();
    for (Index j = 0; j < size; ++j) {
      for (Index i = j; i < size; ++i)
        scale = std::max(scale, std::abs(matrix(j, i) = matrix(i, j)));
    }
    matrix /= scale;
    Eigen::VectorXd diagonal(size);
    Eigen::VectorXd beside(size - 1);
    Eigen::VectorXd pulls(size);
    // Reflection k is I - v v', and its v replaces column k below the diagonal.
    const auto below = [&](double* column, Index k) {
      return Eigen::VectorXd::Map(column + k + 1, size - k - 1);
    };
    for (Index k = 0; k < size; ++k) {
      diagonal[k] = matrix(k, k);
      if (k + 1 == size) break;
      auto v = below(&matrix(0, k), k);
      const double length = std::sqrt(v.dot(v));
      beside[k] = -std::copysign(length, v[0]);
      v[0] -= beside[k];
      v *= length > 0x1p-400 ? 1 / std::sqrt(length * std::abs(v[0])) : 0;
      auto w = below(pulls.data(), k);
      for (Index j = k + 1; j < size; ++j) pulls[j] = below(&matrix(0, j), k).dot(v);
      w -= (v.dot(w) / 2) * v;
      for (Index j = k + 1; j < size; ++j)
        below(&matrix(0, j), k) -= (pulls[j] * v) + (matrix(j, k) * w);
    }
    Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> solver;
    solver.computeFromTridiagonal(diagonal, beside, options);
    values = scale * solver.eigenvalues();
    if (options == Eigen::EigenvaluesOnly) return;
    vectors = solver.eigenvectors();
    for (Index k = size - 2; k >= 0; --k) {
      const auto v = below(&matrix(0, k), k);
      for (Index j = 0; j < size; ++j)
        below(&vectors(0, j), k) -= below(&vectors(0, j), k).dot(v) * v;
    }
  }
};

}  // namespace depstat
