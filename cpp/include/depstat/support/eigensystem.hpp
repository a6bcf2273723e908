#pragma once

#include <Eigen/Eigenvalues>

#include "depstat/support/linear_algebra.hpp"

namespace depstat {

/// Of a symmetric matrix. Eigen's own constructor would be compiled for each type of argument.
class Eigensystem : public Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> {
 public:
  [[gnu::noinline]] explicit Eigensystem(const Eigen::MatrixXd& matrix,
                                         int options = Eigen::ComputeEigenvectors) {
    compute(matrix, options);
  }
};

}  // namespace depstat
