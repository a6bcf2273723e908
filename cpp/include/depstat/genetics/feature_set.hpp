// Features that are tested together, and how far a sum of their scores is from normal.
#pragma once

#include "depstat/genetics/design.hpp"
#include "depstat/genetics/law.hpp"

namespace depstat::genetics {

/// The error in the log of a p-value that is left uncorrected, at a normal deviate: 6% at 0.05 and
/// 24% at 1e-5. Far below that only the order of magnitude matters.
inline double tolerance(double z) {
  const double log = 1 + (z * z / 2);
  return 0.02 * log * std::max(1.0, log / 25);
}

struct FeatureSet {
  /// Within one group of samples, in units of the deviations among all.
  struct Shape {
    /// The sizes of the third and the fourth cumulant; for several features, Móri's and Mardia's.
    double third = 0;
    double fourth = 0;
    /// The farthest value, if no normal sample would reach it.
    double outlier = 0;
  };

  Index begin = 0;
  Index end = 0;
  /// Whether each counts in proportion to its variance, and not equally.
  bool is_scaled = false;
  /// Whether it is one variable with a normal shape.
  bool is_normal = false;
  std::vector<Shape> shapes{};
  /// Each feature's variance in each group, over that among all.
  Table variances{};

  [[nodiscard]] Index size() const { return end - begin; }

  /// `values` has the features' means in cells of so many samples. A group's cells are consecutive.
  void measure(Table values, const Eigen::ArrayXd& sizes, std::span<const Index> starts) {
    const Index groups = std::ssize(starts) - 1;
    const auto mean = [&](Index from, Index to, const auto& term) {
      double sum = 0;
      for (Index c = from; c < to; ++c) sum += sizes[c] * term(c);
      return sum / sizes.segment(from, to - from).sum();
    };
    Eigen::ArrayXd pooled(size());
    for (Index k = 0; k < size(); ++k)
      pooled[k] =
          mean(0, sizes.size(), [&](Index c) { return values(k, c) * values(k, c); }) + 1e-300;
    variances.resize(size(), groups);
    Eigen::ArrayXd squares = Eigen::ArrayXd::Zero(sizes.size());
    const double reach = std::sqrt(2 * std::log(sizes.sum())) + 1;
    for (Index g = 0; g < groups && size() > 0; ++g) {
      const Index from = starts[g];
      const Index to = starts[g + 1];
      double trace = 0;
      Shape& shape = shapes.emplace_back();
      for (Index k = 0; k < size(); ++k) {
        const double centre = mean(from, to, [&](Index c) { return values(k, c); });
        const double unit = is_scaled ? pooled.maxCoeff() : pooled[k];
        for (Index c = from; c < to; ++c)
          squares[c] += std::pow(values(k, c) = (values(k, c) - centre) / std::sqrt(unit), 2);
        const double variance =
            mean(from, to, [&](Index c) { return values(k, c) * values(k, c); });
        variances(k, g) = variance * unit / pooled[k];
        trace += variance;
        shape.fourth -= 2 * variance * variance;
      }
      for (Index k = 0; k < size(); ++k)
        shape.third = std::hypot(
            shape.third, mean(from, to, [&](Index c) { return squares[c] * values(k, c); }));
      shape.fourth = std::max(0.0, shape.fourth + mean(from, to, [&](Index c) {
                                     return squares[c] * squares[c];
                                   }) - (trace * trace));
      const double farthest = std::sqrt(squares.segment(from, to - from).maxCoeff());
      shape.outlier = farthest > reach ? farthest : 0;
    }
  }
};

/// A sum of scores, with a coefficient for each feature of a set and each side of the genotype.
struct Contrast {
  const FeatureSet* set = nullptr;
  std::vector<Pair> coefficients{};
  /// The feature that adds most, and the length of what the design leaves of its genotype.
  Index leading = 0;
  double length = 0;
  double deviation = 0;
  double z = 0;
  /// Whether the missing calls took so much of the features that the rest may be correlated.
  bool is_distorted = false;
};

/// How the leading feature's score departs from its normal limit, given each group's genotypes.
struct Departure {
  /// The genotype's sum of squares within the groups, and the score's variance, over the limit's.
  double squares = 0;
  double variance = 0;
  /// In the log of the p-value, by the first terms of Edgeworth's series and one outlier's jump.
  double error = 0;

  Departure(const Contrast& contrast, std::span<const Law> laws) {
    const double z = contrast.z;
    const Pair side = contrast.coefficients[contrast.leading] / contrast.length;
    double skew = 0;
    for (Index g = 0; g < std::ssize(laws); ++g) {
      const Eigen::Array3d counts(laws[g].counts.data());
      if (counts.maxCoeff() == counts.sum()) continue;
      const Eigen::Array3d values = laws[g].values(side);
      const Eigen::Array3d points =
          (counts > 0).select(values - ((values * counts).sum() / counts.sum()), 0);
      const Eigen::Array3d terms = counts * points.square();
      const FeatureSet::Shape& shape = contrast.set->shapes[g];
      squares += terms.sum();
      variance += terms.sum() * contrast.set->variances(contrast.leading, g);
      skew += shape.third * std::abs((terms * points).sum());
      const double jump = shape.outlier * z * points.abs().maxCoeff() / 2;
      error += shape.fourth * (terms * points.square()).sum() *
               (jump > 0 ? std::cosh(std::min(jump, 50.0)) : 1) / 24;
    }
    error = z * z * z * z * (error + (skew * skew * z * z / 72));
  }
};

}  // namespace depstat::genetics
