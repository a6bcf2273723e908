// Centring a stored square matrix.
#pragma once

#include <stdexcept>

#include "depstat/engines/pairs/pair_matrix.hpp"
#include "depstat/statistics/dependence.hpp"

namespace depstat {
namespace detail {

template <class T>
Holder<T> typical_entry(const T* first, const DataView& matrix) {
  return rough_median(matrix.rows(), [&](Index i) {
    const Holder<T> entry =
        first[(i * matrix.row_stride()) + ((i + 1) % matrix.rows() * matrix.col_stride())];
    if (!std::isfinite(static_cast<double>(entry))) throw NonFiniteError();
    return entry;
  });
}

inline void copy_less_typical(const DataView& matrix, Eigen::Ref<RowMatrix> out,
                              Execution& execution) {
  matrix.visit([&](auto* first) {
    const auto origin = typical_entry(first, matrix);
    const auto copy_rows = [&](Index begin, Index end) {
      for (Index i = begin; i < end; ++i) {
        const auto* row = first + (i * matrix.row_stride());
        for (Index j = 0; j < matrix.cols(); ++j) {
          const decltype(origin) entry = row[j * matrix.col_stride()];
          out(i, j) = difference(entry, origin) - difference(origin, origin);
        }
      }
    };
    execution.for_chunks(matrix.rows(), copy_rows, 64);
  });
}

}  // namespace detail

/// Double-centres (Form::biased) or U-centres (Form::unbiased) `matrix` into `out`. The matrix
/// need not be symmetric. U-centring ignores its diagonal, and leaves zeros there.
inline void centre_matrix(const DataView& matrix, Form form, Eigen::Ref<RowMatrix> out,
                          Execution& execution) {
  const Index size = matrix.rows();
  const bool unbiased = form == Form::unbiased;
  if (matrix.cols() != size || size < (unbiased ? 3 : 1)) {
    throw std::invalid_argument("the matrix is not square, or too small");
  }
  const bool is_plain = matrix.as<double>() != nullptr && matrix.col_stride() == 1;
  // Centring ignores a constant, and the sums round less without it.
  const double origin = is_plain ? detail::typical_entry(matrix.as<double>(), matrix) : 0;
  if (!is_plain) detail::copy_less_typical(matrix, out, execution);
  const auto row = [&](Index i) {
    return is_plain ? matrix.as<double>() + (i * matrix.row_stride()) : &out(i, 0);
  };

  // Scaled like means, the sums cannot overflow.
  const double share = std::ldexp(1.0, -binary_scale(static_cast<double>(size * size)) - 4);
  Eigen::VectorXd across(size);
  const auto sum_rows = [&](Index begin, Index end) {
    Eigen::VectorXd down = Eigen::VectorXd::Zero(size);
    Eigen::VectorXd scaled(size);
    for (Index i = begin; i < end; ++i) {
      const double* entries = row(i);
      for (Index j = 0; j < size; ++j) scaled[j] = (entries[j] - origin) * share;
      if (unbiased) scaled[i] *= 0;
      across[i] = scaled.sum();
      down += scaled;
    }
    return down;
  };
  const Eigen::VectorXd down = execution.sum_chunks(size, sum_rows, std::max<Index>(64, size / 64));
  if (!std::isfinite(across.sum())) throw NonFiniteError();
  const Eigen::VectorXd row_shifts =
      centring_shifts(across, across.sum(), across.size(), form) / share;
  const Eigen::VectorXd col_shifts =
      centring_shifts(down, across.sum(), across.size(), form) / share;
  const auto shift_rows = [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      const double* entries = row(i);
      for (Index j = 0; j < size; ++j)
        out(i, j) = (entries[j] - origin) - (col_shifts[j] + row_shifts[i]);
      if (unbiased) out(i, i) = 0;
    }
  };
  // A task of several huge pages leaves their faults to one thread.
  execution.for_chunks(size, shift_rows, std::max<Index>(64, size / 32));
}

}  // namespace depstat
