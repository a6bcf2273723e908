// The test of a set of features: the sum of their scores' squared lengths in some metric.
//
// Its limit is a weighted sum of chi-squares. Where that fails, the saddlepoint gives the deviate
// in the observed direction, and the statistic shrinks as that deviate does.
#pragma once

#include "depstat/genetics/cells.hpp"

namespace depstat::genetics {

/// The metric that sees only one combination of the two sides.
inline Eigen::Matrix2d along(const Pair& side) { return side * side.transpose(); }

/// The larger and the smaller eigenvalue of a matrix whose eigenvalues are real and not negative.
inline Pair eigenvalues(const Eigen::Matrix2d& matrix) {
  const double gap = matrix(0, 0) - matrix(1, 1);
  const double split = std::sqrt(std::max(0.0, (gap * gap) + (4 * matrix(0, 1) * matrix(1, 0))));
  const double larger = (matrix.trace() + split) / 2;
  return {larger, larger - split > 1e-6 * larger ? larger - split : 0};
}

/// The features' variances. The first three have a term each, and the rest share one that has
/// their first three moments.
class FeatureSpectrum {
 public:
  void add(Index k, double value) {
    auto& [first, second, third] = powers_[std::min<Index>(k, powers_.size() - 1)];
    first += value;
    second += value * value;
    third += value * value * value;
    total += value;
    largest = std::max(largest, value);
  }

  /// Of the limit, where the genotype has the eigenvalues `sides`.
  [[nodiscard]] double log_tail(const Pair& sides, double statistic) const {
    ChiSquares law;
    for (Index k = 0; k < std::ssize(powers_); ++k) {
      const auto& [first, second, third] = powers_[k];
      if (third == 0) continue;
      const double weight = third / second;
      law.weights.segment<2>(2 * k) = sides * weight;
      law.degrees.segment<2>(2 * k) = second / (weight * weight);
      law.shift += sides.sum() * (first - (second / weight));
    }
    return law.log_tail(statistic);
  }

  double total = 0;
  double largest = 0;

 private:
  std::array<std::array<double, 3>, ChiSquares::size / 2> powers_{};
};

struct ScoreTest {
  double statistic = 0;
  /// The deviate in the observed direction, and the same by the saddlepoint if that was needed.
  double z = 0;
  std::optional<double> saddlepoint;
  bool is_distorted = false;
  Pair sides = Pair::Zero();
  FeatureSpectrum spectrum;

  /// Sets `contrast` to the observed direction. `scatter` is the genotype's.
  ScoreTest(const FeatureSet& set, const Scores& scores, const Eigen::Matrix2d& metric,
            const Eigen::Matrix2d& scatter, Contrast& contrast)
      : set_(&set) {
    contrast.set = &set;
    contrast.coefficients.resize(set.size());
    double variance = 0;
    double most = 0;
    double loss = 0;
    for (Index k = 0; k < set.size(); ++k) {
      const double own = scores.variances[set.begin + k];
      const double weight = set.is_scaled || own == 0 ? 1 : 1 / own;
      const Pair& side = contrast.coefficients[k] =
          weight * metric * scores.products[set.begin + k];
      const double part = side.dot(scores.products[set.begin + k]);
      statistic += part;
      variance += own * side.dot(scatter * side);
      spectrum.add(k, weight * own);
      loss = std::max(loss, weight * scores.losses[set.begin + k]);
      contrast.leading = part > most ? k : contrast.leading;
      most = std::max(most, part);
    }
    if (!(variance > 0)) return;
    const Pair& side = contrast.coefficients[contrast.leading];
    contrast.length = std::sqrt(side.dot(scatter * side));
    contrast.is_distorted = is_distorted = loss > 0.05 * spectrum.largest;
    contrast.deviation = std::sqrt(variance);
    contrast.z = z = statistic / contrast.deviation;
    sides = eigenvalues(metric * scatter);
  }

  /// Within 1.2 deviations, an error in the limit decides nothing. A sum of many is narrower.
  [[nodiscard]] bool is_in_tail() const {
    const double mean = sides.sum() * spectrum.total;
    const double excess = std::min(0.44 * mean, 2 * std::sqrt(mean * sides[0] * spectrum.largest));
    return z > 0 && statistic > mean + excess;
  }
  [[nodiscard]] bool is_corrected() const { return saddlepoint && *saddlepoint < z; }
  [[nodiscard]] double deviate() const { return std::min(z, saddlepoint.value_or(z)); }

  /// `degrees` are those of the features' residuals.
  [[nodiscard]] double log_p(double degrees) const {
    if (z == 0) return 0;
    if (set_->size() == 1 && (sides[1] == 0 || sides[1] > (1 - 1e-6) * sides[0])) {
      double squared = deviate() * deviate();
      // The first term by which Student's t and Fisher's F have lighter tails.
      if (set_->is_normal && !is_corrected())
        squared *= 1 + (((squared / 2) - (sides[1] == 0 ? 1.5 : 2)) / std::max(degrees, 10.0));
      return sides[1] == 0 ? log_normal_tails(std::sqrt(squared)) : -squared / 2;
    }
    if (!is_corrected()) return spectrum.log_tail(sides, statistic);
    // Shrinking is too harsh where outliers give a direction of little variance a long tail. The
    // same deviate in the leading direction would, on its own, reject up to four times too often.
    const double squared = deviate() * deviate();
    const double leading = std::min(statistic, sides[0] * spectrum.largest * squared);
    return std::min(spectrum.log_tail(sides, statistic * squared / (z * z)),
                    std::log(8) + spectrum.log_tail(sides, leading));
  }

 private:
  const FeatureSet* set_;
};

}  // namespace depstat::genetics
