// The logs of the tail probabilities that a scan needs for every variant, each in a fixed time.
#pragma once

#include <Eigen/Core>
#include <numbers>
#include <span>

#include "depstat/support/vector_math.hpp"

namespace depstat::genetics {

/// log P(|Z| >= z) for a standard normal Z and z >= 0.
inline double log_normal_tails(double z) {
  if (z < 36) return std::log(std::erfc(z / std::numbers::sqrt2));
  const double inverse = 1 / (z * z);
  return (-z * z / 2) + std::log(std::sqrt(2 / std::numbers::pi) / z *
                                 (1 - (inverse * (1 - (3 * inverse * (1 - (5 * inverse)))))));
}

/// The inverse of that, by Newton's method from above.
inline double normal_deviate(double log_p) {
  double z = std::sqrt(-2 * log_p);
  for (double step = z; step > 1e-4;) {
    const double now = log_normal_tails(z);
    step = (log_p - now) * std::exp(now + (z * z / 2)) * std::sqrt(std::numbers::pi / 2);
    z -= step;
  }
  return z;
}

/// About the normal deviate with the tails of Student's t, for a squared correlation.
inline double correlation_deviate(double r2, double degrees) {
  return std::sqrt(-(degrees - 0.5) * std::log1p(-std::min(r2, 1 - 0x1p-52)));
}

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
  while (a < 96) {
    factor *= a / (a + 0.5);
    a += 1;
  }
  return factor * std::sqrt(a) * std::exp(((1 / (24 * a * a)) - 1) / (8 * a));
}

}  // namespace detail

/// The log of the two-sided p-value of Student's t for a squared correlation.
inline double log_correlation_tails(double r2, double degrees) {
  if (degrees >= 200 && r2 < 0.25) {
    // Hill's normalising series (1970), good to 1e-9 here.
    const double z = correlation_deviate(r2, degrees);
    const double y = z * z;
    const double b = 48 * (degrees - 0.5) * (degrees - 0.5);
    const double rest = ((((((0.4 * y) + 3.3) * y) + 24) * y) + 85.5) / ((0.8 * y * y) + 100 + b);
    return log_normal_tails(z * (1 + ((y + 3 - rest) / b)));
  }
  r2 = std::min(r2, 1 - 0x1p-52);
  const double a = degrees / 2;
  const double front = std::sqrt(r2 / std::numbers::pi) * detail::gamma_ratio(a);
  const double power = a * std::log1p(-r2);
  // The complement converges sooner, and up to t = 3 it loses only three digits.
  if (r2 * degrees < 9 && r2 < 0.5)
    return std::log1p(-2 * front * std::exp(power) * detail::beta_fraction(0.5, a, r2));
  return power + std::log(front / a * detail::beta_fraction(a, 0.5, 1 - r2));
}

/// Terms weight × χ² with so many degrees of freedom, and a constant.
struct ChiSquares {
  static constexpr Index size = 8;
  using Terms = Eigen::Array<double, size, 1>;
  Terms weights = Terms::Zero();
  Terms degrees = Terms::Zero();
  double shift = 0;

  /// log P(sum >= x) by the saddlepoint with its second-order terms (Daniels 1987), within 3% of P.
  /// ChiSquareSum is exact, but takes a hundred times as long.
  [[nodiscard]] double log_tail(double x) const {
    const double largest = weights.maxCoeff();
    const Terms ratios = weights / largest;
    const Terms means = degrees * ratios;
    const double mean = means.sum();
    x = (x - shift) / largest;
    if (!(x > 1e-9 * mean)) return 0;
    // At the mean the formula is 0 / 0.
    if (std::abs(x - mean) < 5e-3 * mean) x = 1.005 * mean;
    // With v = 1 - 2s, the slope's inverse is concave and nearly straight.
    double v = (ratios == 1).select(degrees, 0).sum() / x;
    Terms rates;
    double step = v;
    while (step > 1e-3 * v) {
      rates = ratios / (1 - ratios + (v * ratios));
      const double slope = (degrees * rates).sum();
      step = slope * (slope - x) / (x * (degrees * rates.square()).sum());
      v += step;
    }
    const Terms scales = 1 - ratios + (v * ratios);
    rates = ratios / scales;
    Terms logs;
    for (Index k = 0; k < size; k += simd::lanes)
      simd::store(&logs[k], simd::log2(simd::load(&scales[k])));
    const double squared =
        ((1 - v) * (degrees * rates).sum()) + (std::numbers::ln2 * (degrees * logs).sum());
    const double w = std::copysign(std::sqrt(squared), 1 - v);
    const Terms second = 2 * degrees * rates.square();
    const double inverse = 1 / second.sum();
    const double third = 4 * (second * rates).sum() * inverse;
    const double kurtosis = 24 * (second * rates.square()).sum() * inverse * inverse;
    const double a = 2 * std::sqrt(inverse) / (1 - v);
    const double series = a * (1 + (kurtosis / 8) - (5 * third * third * inverse / 24) -
                               (third * inverse / (1 - v)) - (a * a));
    // The next term's size, which makes the far tail of a single χ² exact.
    const double next = 0.03 * kurtosis * kurtosis / 144;
    const double root = std::sqrt(2 * std::numbers::pi);
    if (w > 30) return (-squared / 2) + std::log((1 + next) * series / root);
    const double rest = std::exp(-squared / 2) / root * (series + ((1 - squared) / (w * squared)));
    const double p = std::min(1.0, (std::erfc(w / std::numbers::sqrt2) / 2) + rest);
    return std::log(p * (1 + (next * (1 - p) * (1 - p))));
  }
};

/// The tail of the generalised distance-covariance test of the mean (Edelmann, Castro-Prado and
/// Goeman, arXiv 2501.02403), which is exact for Gaussian errors.
///
/// It is the log of (2/π) ∫ max(0, 1 - share / (cos² a + ratio sin² a))^(degrees / 2) da over [0,
/// π/2]. With tan a = width sinh v the integrand is even and smooth, so the trapezoid rule
/// converges geometrically.
inline double log_mean_test_tail(double share, double ratio, double degrees) {
  using simd::Pack;
  if (share <= 0) return 0;
  share = std::min(share, 1 - 0x1p-50);
  const double step = degrees < 40 ? 0.01 : 0.25;
  const double width = 1 / std::sqrt(1 + (degrees * share * (1 - ratio) / (1 - share)));
  double sum = -0.5;
  for (Index first = 0;; first += simd::lanes) {
    const Pack growth = simd::exp2_minus(
        (simd::lane_numbers() + static_cast<double>(first)) * (step * std::numbers::log2e), 0);
    const Pack tangent = width * (growth - (1.0 / growth)) / 2.0;
    const Pack square = tangent * tangent;
    const Pack drop = share * (1 - ratio) / (1 - share) * square / (1.0 + (ratio * square));
    const Pack height =
        simd::exp2_minus(simd::log1p(-simd::min(drop, simd::broadcast(1 - 0x1p-50))) *
                             (degrees / 2 * std::numbers::log2e),
                         0);
    const Pack terms = height * (growth + (1.0 / growth)) / 2.0 / (1.0 + square);
    sum += simd::sum(terms);
    if (!(terms[simd::lanes - 1] > 1e-10 * sum)) break;
  }
  return std::min(0.0, (degrees / 2 * std::log1p(-share)) +
                           std::log(2 / std::numbers::pi * sum * step * width));
}

/// cot(πp) for 0 < p < 1, by a convergent of Lambert's continued fraction, within 1e-6.
inline double cotangent(double p) {
  const double x = std::numbers::pi * (p < 0.5 ? p : p - 1);
  const double y = x * x;
  return (135135 - (y * (62370 - (y * (3150 - (28 * y)))))) /
         (x * (135135 - (y * (17325 - (y * (378 - y))))));
}

/// Cauchy's combination of dependent p-values (Liu and Xie 2020). A NaN takes no part.
///
/// It is exact for independent and for identical tests. In between, the sum's median lies below 0,
/// by about `lift`, which is added near there and so changes no small p-value.
inline double log_combined(std::span<const double> logs, std::span<const double> weights,
                           double lift) {
  double least = 0;
  for (const double log : logs) least = std::fmin(least, log);
  // There the cotangent is the inverse, and could overflow.
  const bool is_tiny = least < -30;
  double sum = 0;
  double total = 0;
  for (std::size_t k = 0; k < logs.size(); ++k) {
    if (std::isnan(logs[k])) continue;
    total += weights[k];
    // A discrete test's p-value of 1 would cancel all other evidence.
    sum += is_tiny ? weights[k] * std::exp(least - logs[k])
                   : weights[k] * cotangent(std::min(std::exp(logs[k]), 0.999));
  }
  sum /= total;
  if (is_tiny) return least - std::log(sum);
  sum += lift / ((1 + (sum * sum)) * (1 + (sum * sum)));
  return std::log(sum > 1 ? std::atan(1 / sum) / std::numbers::pi
                          : 0.5 - (std::atan(sum) / std::numbers::pi));
}

/// Of a trend, and the test of two degrees that includes it.
inline double log_either(double first, double second) {
  return log_combined(std::array{first, second}, std::array{0.5, 0.5}, 0.02);
}

}  // namespace depstat::genetics
