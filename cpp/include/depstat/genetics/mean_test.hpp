// The generalised distance-covariance test of a genotype's effect on the mean (Edelmann,
// Castro-Prado and Goeman, arXiv 2501.02403).
#pragma once

#include <Eigen/Core>
#include <numbers>

#include "depstat/genetics/calls.hpp"
#include "depstat/support/vector_math.hpp"

namespace depstat::genetics {

/// From the indicators x >= 1 and x >= 2 to the features of the genotype distance with d(0, 2) = b.
inline Eigen::Matrix2d genotype_features(double b) {
  const double additive = std::sqrt(b / 2);
  const double heterozygous = std::sqrt((4 - b) / 2);
  return Eigen::Matrix2d{{additive, additive}, {heterozygous, -heterozygous}};
}

/// The log of (2/π) ∫ max(0, 1 - share / (cos² a + ratio sin² a))^(degrees / 2) da over [0, π/2],
/// which is exact for Gaussian errors. With tan a = width sinh v the integrand is even and
/// smooth, so the trapezoid rule converges geometrically.
inline double log_gaussian_tail(double share, double ratio, double degrees) {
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

/// How far a trait's residuals are from Gaussian.
class Cumulants {
 public:
  Cumulants() = default;

  explicit Cumulants(const Eigen::VectorXd& residuals) {
    const auto n = static_cast<double>(residuals.size());
    const Eigen::ArrayXd standard = residuals * (std::sqrt(n) / residuals.norm());
    third_ = standard.cube().mean();
    fourth_ = std::abs(standard.square().square().mean() - 3);
    const double largest = standard.abs().maxCoeff();
    outlier_ = largest > std::sqrt(2 * std::log(n)) + 1 ? largest : 0;
  }

  /// The error in the log of the Gaussian tail at a squared deviate, from the first terms of
  /// Edgeworth's series and the jump of one outlier.
  [[nodiscard]] double log_error(const Calls& calls, const Eigen::Matrix2d& features,
                                 double deviate) const {
    const double leading = eigenvalues(features * calls.scatter() * features.transpose())[0];
    Eigen::Vector2d third = Eigen::Vector2d::Zero();
    double fourth = 0;
    double longest = 0;
    for (std::size_t copies = 0; copies < 3; ++copies) {
      const Eigen::Vector2d point = features * calls.centred(copies) / std::sqrt(leading);
      third += calls.of[copies] * point.squaredNorm() * point;
      fourth += calls.of[copies] * std::pow(point.squaredNorm(), 2);
      if (calls.of[copies] > 0) longest = std::max(longest, point.norm());
    }
    const double jump = std::sqrt(deviate) * longest * outlier_;
    return (third_ * third_ * third.squaredNorm() * std::pow(deviate, 3) / 72) +
           (fourth_ * fourth * deviate * deviate * std::cosh(jump / 2) / 24);
  }

 private:
  double third_ = 0;
  double fourth_ = 0;
  double outlier_ = 0;
};

}  // namespace depstat::genetics
