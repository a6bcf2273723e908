// Checking a user's matrix.
#pragma once

#include <optional>
#include <stdexcept>
#include <string>

#include "depstat/support/data_view.hpp"
#include "depstat/support/execution.hpp"

namespace depstat {
namespace detail {

/// The largest magnitude in whole packs of rows from `top` to `bottom` and a pack of columns from
/// `left`, if they are finite and mirrored to ten digits, which is far closer than any check asks.
/// The columns from `ahead` are prefetched. It makes dCor of two given matrices 4x as fast.
inline std::optional<double> magnitude_if_mirrored(const double* matrix, Index stride, Index top,
                                                   Index bottom, Index left, Index ahead) {
  simd::Pack largest{};
  simd::Pack errors{};
  for (Index i = top; i < bottom; i += simd::lanes) {
    std::array<simd::Pack, simd::lanes> mirror;
    simd::unroll<simd::lanes>([&](auto k) {
      mirror[k] = simd::load(matrix + ((left + k) * stride) + i);
      __builtin_prefetch(matrix + ((ahead + k) * stride) + i);
      __builtin_prefetch(matrix + ((i + k) * stride) + ahead);
    });
    simd::transpose(mirror);
    simd::unroll<simd::lanes>([&](auto k) {
      const simd::Pack entries = simd::load(matrix + ((i + k) * stride) + left);
      largest = simd::max(largest, simd::abs(entries));
      errors += simd::abs(entries - mirror[k]);
    });
  }
  const double magnitude = simd::largest(largest);
  return simd::sum(errors) <= 1e-10 * magnitude && std::isfinite(magnitude)
             ? std::optional(magnitude)
             : std::nullopt;
}

}  // namespace detail

/// Throws unless the matrix is square, finite and symmetric to within single-precision rounding.
/// Returns its largest magnitude.
inline double check_symmetric(const DataView& matrix, const std::string& name,
                              Execution& execution) {
  const Index size = matrix.rows();
  if (matrix.cols() != size) throw std::invalid_argument(name + " is not square");
  static constexpr Index band = 64;
  struct Extremes {
    double magnitude = 0;
    double asymmetry = 0;
    Index row = 0;
    Index col = 0;

    Extremes& operator+=(const Extremes& other) {
      const double larger = std::max(magnitude, other.magnitude);
      if (other.asymmetry > asymmetry) *this = other;
      magnitude = larger;
      return *this;
    }
  };
  const Extremes worst = matrix.visit([&](auto* first) {
    const auto at = [&](Index i, Index j) {
      return static_cast<double>(first[(i * matrix.row_stride()) + (j * matrix.col_stride())]);
    };
    const auto check_rows = [&](Index begin, Index end) {
      Extremes found;
      const bool is_plain =
          matrix.as<double>() != nullptr && std::min(matrix.row_stride(), matrix.col_stride()) == 1;
      for (Index j = begin; j < size; j += simd::lanes) {
        Index checked = begin;
        if (is_plain && j + simd::lanes <= size) {
          const Index stride = std::max(matrix.row_stride(), matrix.col_stride());
          const Index bottom = end / simd::lanes * simd::lanes;
          if (auto magnitude =
                  detail::magnitude_if_mirrored(matrix.as<double>(), stride, begin, bottom, j,
                                                std::min(j + 16, size - simd::lanes))) {
            found.magnitude = std::max(found.magnitude, *magnitude);
            checked = bottom;
          }
        }
        for (Index col = j; col < std::min(size, j + simd::lanes); ++col) {
          for (Index i = checked; i < end; ++i) {
            if (!std::isfinite(at(i, col)) || !std::isfinite(at(col, i))) throw NonFiniteError();
            found += {std::abs(at(i, col)), std::abs(at(i, col) - at(col, i)), i, col};
          }
        }
      }
      return found;
    };
    return execution.sum_chunks(size, check_rows, band);
  });
  if (worst.asymmetry > 1e-6 * worst.magnitude) {
    const std::string i = std::to_string(worst.row);
    const std::string j = std::to_string(worst.col);
    throw std::invalid_argument(name + " is not symmetric: entries (" + i + ", " + j + ") and (" +
                                j + ", " + i + ") differ");
  }
  return worst.magnitude;
}

}  // namespace depstat
