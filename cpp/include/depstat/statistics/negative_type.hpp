#pragma once

#include "depstat/statistics/centring.hpp"
#include "depstat/support/linear_algebra.hpp"
#include "depstat/support/symmetry.hpp"

namespace depstat {

/// Whether no eigenvalue of -HDH lies below -tolerance * n * max|D|, which is so exactly when
/// that matrix plus this margin has a Cholesky factor. O(n³) time and one copy of the matrix.
inline bool is_negative_type(const DataView& distances, double tolerance, Execution& execution) {
  const double magnitude = check_symmetric(distances, "distances", execution);
  if (magnitude == 0) return true;
  const Index size = distances.rows();
  Eigen::MatrixXd gram(size, size);
  centre_matrix(distances, Form::biased, RowMatrix::Map(gram.data(), size, size), execution);
  const auto rescale = [&](Index begin, Index end) {
    gram.middleCols(begin, end - begin) /= -magnitude;
  };
  execution.for_chunks(size, rescale, 64);
  gram.diagonal().array() += tolerance * static_cast<double>(size);

  // By blocks, so that it runs in threads and can be interrupted. Eigen's LLT can do neither.
  constexpr Index side = 64;
  for (Index k = 0; k < size; k += side) {
    auto panel = gram.block(k, k, size - k, std::min(side, size - k));
    if (!factorise_panel(panel)) return false;
    const auto update = [&](Index begin, Index end) {
      const Eigen::MatrixXd across = panel.middleRows(side + begin, end - begin).transpose();
      const Index below = panel.rows() - side - begin;
      gram.block(size - below, size - below, below, end - begin) -=
          product(panel.bottomRows(below), across);
    };
    execution.for_chunks(panel.rows() - panel.cols(), update, side);
  }
  return true;
}

}  // namespace depstat
