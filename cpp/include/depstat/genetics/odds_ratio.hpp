// The log odds ratio of a variant for cases and controls.
#pragma once

#include "depstat/genetics/cells.hpp"

namespace depstat::genetics {

/// Logistic regression on the table of groups by genotypes, from each group's risk under the null.
/// Group g has its controls in cell 2g and its cases in the next.
///
/// A normal prior with a deviation of 3 keeps the slope finite under separation, near Firth's.
/// Unlike Firth's it has the sign of the score, so that it can agree with the score's p-value. The
/// score's `variance` exceeds or falls short of the table's by what the covariates explain within
/// groups.
inline double log_odds_ratio(const Cells::Counts& counts, double score, double variance) {
  constexpr double precision = 1.0 / 9;
  struct Point {
    Pair gradient;
    Eigen::Matrix2d curvature;
  };
  const auto evaluate = [&](const Pair& fit) {
    Point point{{0, score - (precision * fit[1])}, Pair(1e-9, precision).asDiagonal()};
    const double ratio = std::exp(fit[1]);
    for (Index g = 0; g < std::ssize(counts.genotypes); ++g) {
      const ByGenotype& sizes = counts.genotypes[g];
      const double controls = counts.sizes[2 * g];
      const double cases = counts.sizes[(2 * g) + 1];
      if (controls * cases * Design::total(sizes) == 0) continue;
      double copies = -(sizes[1] + (2 * sizes[2])) / Design::total(sizes);
      double odds = cases / controls * std::exp(fit[0] + (fit[1] * copies));
      for (const double size : sizes) {
        const double risk = odds / (1 + odds);
        const Pair terms(1, copies++);
        point.gradient += size * ((cases / (cases + controls)) - risk) * terms;
        point.curvature += size * risk * (1 - risk) * terms * terms.transpose();
        odds *= ratio;
      }
    }
    return point;
  };
  Pair fit = Pair::Zero();
  Point point = evaluate(fit);
  const double scale = point.curvature(1, 1) / (variance + precision);
  // Steps that shrink in the end cannot cycle.
  for (int round = 0; round < 100; ++round) {
    const Eigen::Matrix2d& h = point.curvature;
    const Pair step = Eigen::Matrix2d{{h(1, 1), -h(0, 1)}, {-h(0, 1), h(0, 0)}} * point.gradient /
                      ((h(0, 0) * h(1, 1)) - (h(0, 1) * h(0, 1)));
    const double length = step.cwiseAbs().maxCoeff();
    fit += step * std::min(1.0, 10.0 / (10 + round) / length);
    if (length < 1e-3) break;
    point = evaluate(fit);
  }
  return scale * fit[1];
}

}  // namespace depstat::genetics
