// The additive test: least squares of the trait on the allele count, with a mean for each stratum.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

namespace depstat::genetics {

namespace detail {

/// The continued fraction of the incomplete beta function (DLMF 8.17.22), by its forward
/// recurrence. It converges quickly for x < (a + 1) / (a + b + 2).
inline double beta_fraction(double a, double b, double x) {
  double value = 1;
  double upper = 0;
  double lower = 1;
  for (int step = 0; step < 10'000; ++step) {
    const double m = step;
    const double odd = -(a + m) * (a + b + m) * x / ((a + (2 * m)) * (a + (2 * m) + 1));
    const double even = (m + 1) * (b - m - 1) * x / ((a + (2 * m) + 1) * (a + (2 * m) + 2));
    upper = value + (odd * upper);
    lower = 1 + (odd * lower);
    const double scale = 1 / (lower + even);
    const double next = (upper + (even * value)) * scale;
    if (std::abs(next - value) <= 1e-12 * next) return next;
    value = next;
    upper *= scale;
    lower *= scale;
  }
  return value;
}

/// Γ(a + ½) / Γ(a). std::lgamma is not safe in threads.
inline double gamma_ratio(double a) {
  double factor = 1;
  while (a < 32) {
    factor *= a / (a + 0.5);
    a += 1;
  }
  return factor * std::sqrt(a) * std::exp(((1 / (24 * a * a)) - 1) / (8 * a));
}

}  // namespace detail

/// The two-sided p-value of Student's t for a squared correlation.
inline double correlation_p_value(double r2, double degrees) {
  if (r2 >= 1) return 0;
  const double a = degrees / 2;
  const double front =
      std::exp(a * std::log1p(-r2)) * std::sqrt(r2 / std::numbers::pi) * detail::gamma_ratio(a);
  // The complement converges sooner, and up to t = 3 it loses only three digits.
  if (r2 * degrees < 9 && r2 < 0.5) return 1 - (2 * front * detail::beta_fraction(0.5, a, r2));
  return front / a * detail::beta_fraction(a, 0.5, 1 - r2);
}

struct Regression {
  double slope = std::numeric_limits<double>::quiet_NaN();
  double error = slope;
  double p = slope;
};

/// From the centred sums of squares and products, with the trait in multiples of `unit`.
inline Regression regress(double xx, double xy, double yy, double degrees, double unit) {
  if (degrees < 1) return {.slope = xy / xx * unit};
  const double r2 = std::min(1.0, xy * xy / (xx * yy));
  return {.slope = xy / xx * unit,
          .error = std::sqrt(yy * (1 - r2) / (degrees * xx)) * unit,
          .p = std::max(correlation_p_value(r2, degrees), std::numeric_limits<double>::min())};
}

}  // namespace depstat::genetics
