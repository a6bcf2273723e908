// Centring a stored square matrix.
#pragma once

#include <stdexcept>

#include "depstat/engines/pair_matrix.hpp"
#include "depstat/statistics/dependence.hpp"

namespace depstat {

/// Double-centres (Form::biased) or U-centres (Form::unbiased) `matrix` into `out`. The matrix
/// need not be symmetric. U-centring ignores its diagonal, and leaves zeros there.
inline void centre_matrix(const DataView& matrix, Form form, Eigen::Ref<RowMatrix> out,
                          Execution& execution) {
  const Index size = matrix.rows();
  const bool unbiased = form == Form::unbiased;
  if (matrix.cols() != size || size < (unbiased ? 3 : 1)) {
    throw std::invalid_argument("the matrix is not square, or too small");
  }
  const Index step = ceil_div(chunk_rows, size);
  // Centring ignores a constant, and the sums round less without it.
  matrix.visit([&](auto* first) {
    const auto at = [&](Index i, Index j) {
      return first[(i * matrix.row_stride()) + (j * matrix.col_stride())];
    };
    const auto origin = rough_median(size, [&](Index i) {
      if (!std::isfinite(static_cast<double>(at(i, (i + 1) % size)))) throw NonFiniteError();
      return at(i, (i + 1) % size);
    });
    const auto copy_rows = [&](Index begin, Index end) {
      for (Index i = begin; i < end; ++i) {
        for (Index j = 0; j < size; ++j) {
          out(i, j) = detail::difference(at(i, j), origin) - detail::difference(origin, origin);
        }
        finite_range({&out(i, 0), static_cast<std::size_t>(size)}, execution);
        if (unbiased) out(i, i) = 0;
      }
    };
    execution.for_chunks(size, copy_rows, step);
  });

  // Scaled like means, the sums cannot overflow.
  const double share = std::ldexp(1.0, -binary_scale(static_cast<double>(size * size)) - 4);
  Eigen::VectorXd across(size);
  const auto sum_rows = [&](Index begin, Index end) {
    Eigen::VectorXd down = Eigen::VectorXd::Zero(size);
    for (Index i = begin; i < end; ++i) {
      across[i] = (out.row(i) * share).sum();
      down += out.row(i) * share;
    }
    return down;
  };
  const Eigen::VectorXd down = execution.sum_chunks(size, sum_rows, 128);
  const Eigen::VectorXd row_shifts =
      centring_shifts(across, across.sum(), across.size(), form) / share;
  const Eigen::RowVectorXd col_shifts =
      centring_shifts(down, across.sum(), across.size(), form) / share;
  const auto shift_rows = [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      out.row(i).array() -= col_shifts.array() + row_shifts[i];
      if (unbiased) out(i, i) = 0;
    }
  };
  execution.for_chunks(size, shift_rows, step);
}

}  // namespace depstat
