// From sums to V- and U-statistics: inner products of centred matrices.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>

#include "depstat/engines/sums.hpp"

namespace depstat {

/// value * 2^log2_unit, which may lie outside the range of a double.
struct Scaled {
  double value = 0;
  double log2_unit = 0;

  [[nodiscard]] double to_double() const {
    const double whole = std::floor(log2_unit);
    const double result = std::ldexp(value * std::exp2(log2_unit - whole), static_cast<int>(whole));
    if (!std::isfinite(result)) {
      throw std::overflow_error("the statistic is too large for a float64; rescale the data");
    }
    return result;
  }
};

/// The mean product of two centred matrices of n rows. The U form (Székely and Rizzo 2014) is
/// [Σab - 2 Σ a_i b_i / (n - 2) + a.. b.. / ((n - 1)(n - 2))] / (n (n - 3)); the V form has n for
/// each of the counts.
inline double centred_product(const CrossSums& cross, double total_a, double total_b, Index rows,
                              Form form) {
  const auto less = [&](Index k) {
    return static_cast<double>(rows - (form == Form::unbiased ? k : 0));
  };
  const double sum =
      cross.entries - (2 * cross.rows / less(2)) + (total_a / less(1) * (total_b / less(2)));
  return sum / (less(0) * less(3));
}

/// The mean square of a matrix before centring.
inline double raw_square(const OwnSums& own, Index rows) {
  return own.squares.entries / static_cast<double>(rows) / static_cast<double>(rows);
}

/// The centred mean square, or 0 where it is within `resolution` of the raw one's rounding.
inline double variance(const OwnSums& own, Index rows, Form form, double resolution = 0x1p-46) {
  const double value = centred_product(own.squares, own.total, own.total, rows, form);
  return value > resolution * raw_square(own, rows) ? value : 0;
}

/// A V-statistic is truly negative only under a dissimilarity that is not of negative type. The
/// margin for rounding covers matrices that were computed in single precision.
inline double snap_to_zero(double value, double magnitude) {
  return value <= 0 && value >= -1e-7 * magnitude ? 0 : value;
}

/// The squared distance covariance (or HSIC) of two variables, and of each with itself.
struct Dependence {
  double xy = 0;
  double xx = 0;
  double yy = 0;
  double log2_unit = 0;  ///< Of `xy`.
  Form form = Form::biased;

  /// The largest that `xy` can be.
  [[nodiscard]] double ceiling() const { return std::sqrt(xx) * std::sqrt(yy); }

  /// The squared distance correlation (or CKA); 0 if either variable is constant.
  [[nodiscard]] double correlation() const {
    if (xx == 0 || yy == 0) return 0;
    const double ratio = std::clamp(xy / std::sqrt(xx) / std::sqrt(yy), -1.0, 1.0);
    return form == Form::biased ? snap_to_zero(ratio, 1) : ratio;
  }

  [[nodiscard]] Scaled covariance() const {
    return {.value = correlation() == 0 ? 0 : xy, .log2_unit = log2_unit};
  }
};

inline Dependence dependence_from_sums(const CrossSums& cross, const OwnSums& x, const OwnSums& y,
                                       Index rows, Form form) {
  return {.xy = centred_product(cross, x.total, y.total, rows, form),
          .xx = variance(x, rows, form),
          .yy = variance(y, rows, form),
          .log2_unit = x.log2_unit + y.log2_unit,
          .form = form};
}

/// The root of a V-statistic.
inline Scaled root(const Scaled& square) {
  if (square.value < 0) {
    throw std::domain_error(
        "the squared statistic is negative and has no root, so the metric is "
        "not of negative type; use dcov2 or dcor2");
  }
  return {.value = std::sqrt(square.value), .log2_unit = square.log2_unit / 2};
}

}  // namespace depstat
