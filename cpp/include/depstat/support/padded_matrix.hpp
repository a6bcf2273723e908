#pragma once

#include <Eigen/Core>

#include "depstat/support/buffer.hpp"

namespace depstat {

using RowMatrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

/// A matrix whose rows start on cache lines, and which is padded to multiples of 8.
struct PaddedMatrix {
  Index rows;
  Index cols;
  Index stride;  ///< An odd number of cache lines, which spreads the rows over the cache's sets.
  Buffer<double> values;

  PaddedMatrix(Index height, Index width)
      : rows(height),
        cols(width),
        stride((ceil_div(width, 8) | 1) * 8),
        values(round_up(height, 8) * stride) {}

  [[nodiscard]] double* row(Index i) { return &values[i * stride]; }
  [[nodiscard]] const double* row(Index i) const { return &values[i * stride]; }

  [[nodiscard]] auto matrix() { return RowMatrix::Map(row(0), rows, stride).leftCols(cols); }
  [[nodiscard]] auto matrix() const { return RowMatrix::Map(row(0), rows, stride).leftCols(cols); }
};

}  // namespace depstat
