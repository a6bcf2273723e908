#pragma once

#include <Eigen/Cholesky>

#include "depstat/statistics/centring.hpp"
#include "depstat/support/symmetry.hpp"

namespace depstat {

/// Whether no eigenvalue of -HDH lies below -tolerance * n * max|D|, which is so exactly when
/// that matrix plus this margin has a Cholesky factor. O(n³) time and one copy of the matrix.
inline bool is_negative_type(const DataView& distances, double tolerance, Execution& execution) {
  const double magnitude = check_symmetric(distances, "distances", execution);
  if (magnitude == 0) return true;
  const Index size = distances.rows();
  RowMatrix gram(size, size);
  centre_matrix(distances, Form::biased, gram, execution);
  const auto rescale = [&](Index begin, Index end) {
    gram.middleRows(begin, end - begin) /= -magnitude;
  };
  execution.for_chunks(size, rescale, 64);
  gram.diagonal().array() += tolerance * static_cast<double>(size);

  // By blocks, so that it runs in threads and can be interrupted. Eigen's LLT can do neither.
  constexpr Index side = 128;
  for (Index k = 0; k < size; k += side) {
    const Index width = std::min(side, size - k);
    const Index rest = k + width;
    const Eigen::LLT<Eigen::MatrixXd> pivot(gram.block(k, k, width, width));
    if (pivot.info() != Eigen::Success) return false;
    const auto panel = [&](Index begin, Index end) {
      return gram.block(rest + begin, k, end - begin, width);
    };
    const auto solve = [&](Index begin, Index end) {
      Eigen::MatrixXd columns = panel(begin, end).transpose();
      pivot.matrixL().solveInPlace(columns);
      panel(begin, end) = columns.transpose();
    };
    const auto update = [&](Index begin, Index end) {
      gram.block(rest + begin, rest, end - begin, end).noalias() -=
          panel(begin, end) * panel(0, end).transpose();
    };
    execution.for_chunks(size - rest, solve, side);
    execution.for_chunks(size - rest, update, side);
  }
  return true;
}

}  // namespace depstat
