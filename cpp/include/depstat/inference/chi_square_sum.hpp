// The tail of a weighted sum of chi-squares, in logs.
#pragma once

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>

namespace depstat {

/// X = Σ w_k (χ² with h_k degrees of freedom - h_k), with w_k >= 0 and real h_k >= 0.
class ChiSquareSum {
 public:
  ChiSquareSum(Eigen::ArrayXd weights, Eigen::ArrayXd degrees)
      : weights_(std::move(weights)),
        degrees_(std::move(degrees)),
        pole_(0.5 / weights_.maxCoeff()) {}

  /// The tilt under which X has mean x > 0.
  [[nodiscard]] double tilt(double x) const {
    return solve(0, pole_, [&](double s) { return slope(s) - x; });
  }

  /// log P(X >= x), with P good to 1e-7 of itself. It inverts the moment generating function along
  /// a hyperbola through the saddlepoint, where the trapezoid rule converges geometrically.
  [[nodiscard]] double log_tail(double x) const {
    const double reach = x + (weights_ * degrees_).sum();
    if (reach <= 0) return 0;
    // Below the mean the contour passes left of 0, and gives the other tail.
    const auto stationary = [&](double s) { return slope(s) - x - (1 / s); };
    const double saddle = x >= 0 ? solve(0, pole_, stationary)
                                 : solve(-(1 + (degrees_.sum() / 2)) / reach, 0, stationary);
    const Eigen::ArrayXd rates = 2 * weights_ / (1 - (2 * saddle * weights_));
    const double width =
        1 / std::sqrt(((degrees_ * rates.square()).sum() / 2) + (1 / (saddle * saddle)));
    constexpr double step = 0.125;
    constexpr double bend = std::numbers::sqrt2 - 1;
    double integral = 0.5;
    for (int node = 1; node < 400; ++node) {
      const double u = step * node;
      const std::complex<double> move(width * bend * (std::cosh(u) - 1), width * std::sinh(u));
      std::complex<double> exponent = -move * reach;
      for (Eigen::Index k = 0; k < rates.size(); ++k)
        exponent -= degrees_[k] / 2 * log1p(-move * rates[k]);
      const std::complex<double> term = std::exp(exponent) / (1.0 + (move / saddle)) *
                                        std::complex(std::cosh(u), -bend * std::sinh(u));
      integral += term.real();
      if (std::abs(term) < 1e-10) break;
    }
    const double peak =
        -(saddle * reach) - ((degrees_ * (-2 * saddle * weights_).log1p()).sum() / 2);
    const double log_side =
        peak + std::log(integral * step * width / (std::numbers::pi * std::abs(saddle)));
    return x >= 0 ? log_side : std::log1p(-std::exp(log_side));
  }

 private:
  static std::complex<double> log1p(std::complex<double> z) {
    return {std::log1p((2 * z.real()) + std::norm(z)) / 2, std::atan2(z.imag(), 1 + z.real())};
  }

  /// The derivative of the cumulant generating function.
  [[nodiscard]] double slope(double s) const {
    return (degrees_ * weights_.square() * (2 * s) / (1 - (2 * s * weights_))).sum();
  }

  /// The root of an increasing function, which need not be defined at the ends.
  template <class Function>
  static double solve(double low, double high, const Function& function) {
    const double gap = 1e-13 * std::max(-low, high);
    while (high - low > gap) {
      const double middle = (low + high) / 2;
      (function(middle) < 0 ? low : high) = middle;
    }
    return (low + high) / 2;
  }

  Eigen::ArrayXd weights_;
  Eigen::ArrayXd degrees_;
  double pole_;
};

}  // namespace depstat
