// The tail of a weighted sum of chi-squares, in logs.
#pragma once

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <numbers>

#include "depstat/support/vector_math.hpp"

namespace depstat {

/// X = Σ w_k (χ² with h_k degrees of freedom - h_k), with w_k >= 0 and real h_k >= 0.
class ChiSquareSum {
 public:
  ChiSquareSum(Eigen::ArrayXd weights, Eigen::ArrayXd degrees)
      : weights_(std::move(weights)),
        degrees_(std::move(degrees)),
        pole_(0.5 / weights_.maxCoeff()) {}

  [[nodiscard]] const Eigen::ArrayXd& weights() const { return weights_; }
  [[nodiscard]] const Eigen::ArrayXd& degrees() const { return degrees_; }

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
    const double peak =
        -(saddle * reach) - ((degrees_ * (-2 * saddle * weights_).log1p()).sum() / 2);
    const double log_side = peak + std::log(integral(rates * width, reach * width, width / saddle) *
                                            width / (std::numbers::pi * std::abs(saddle)));
    return x >= 0 ? log_side : std::log1p(-std::exp(log_side));
  }

 private:
  /// Of the integrand over its value at the saddlepoint, with the arguments in units of its width.
  [[nodiscard]] double integral(const Eigen::ArrayXd& rates, double reach, double nearness) const {
    using simd::Pack;
    constexpr double step = 0.125;
    constexpr double bend = std::numbers::sqrt2 - 1;
    double sum = 0.5;
    for (Index first = 1; first < 400; first += simd::lanes) {
      const Pack u = (simd::lane_numbers() + static_cast<double>(first)) * step;
      const Pack growth = simd::exp2_minus(u * std::numbers::log2e, 0);
      const Pack sinh = (growth - (1.0 / growth)) / 2.0;
      const Pack cosh = growth - sinh;
      const Pack ahead = bend * (cosh - 1.0);
      Pack log_size = -reach * ahead;
      Pack phase = -reach * sinh;
      for (Index k = 0; k < rates.size(); ++k) {
        const Pack x = ahead * rates[k];
        const Pack y = sinh * rates[k];
        log_size -= degrees_[k] / 4 * simd::log1p((x * (x - 2.0)) + (y * y));
        phase += degrees_[k] / 2 * simd::angle(1.0 - x, y);
      }
      // The contour's direction, over the pole at 0.
      const Pack across = 1.0 + (nearness * ahead);
      const Pack up = nearness * sinh;
      const Pack size =
          simd::exp2_minus(log_size * std::numbers::log2e, 0) / ((across * across) + (up * up));
      const Pack real = size * ((cosh * across) - (bend * sinh * up));
      const Pack imaginary = -size * ((cosh * up) + (bend * sinh * across));
      for (Index lane = 0; lane < simd::lanes; ++lane) {
        sum += (real[lane] * std::cos(phase[lane])) - (imaginary[lane] * std::sin(phase[lane]));
        if (std::abs(real[lane]) + std::abs(imaginary[lane]) < 1e-10) return sum * step;
      }
    }
    return sum * step;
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
