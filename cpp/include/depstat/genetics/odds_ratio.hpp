// Logistic regression of cases and controls on the table of groups by genotypes.
#pragma once

#include "depstat/genetics/cells.hpp"

namespace depstat::genetics {

/// It starts from each group's risk under the null. Group g has its controls in cell 2g, and its
/// cases in the next.
///
/// A normal prior with a deviation of 3 keeps the slope finite under separation, near Firth's.
/// Unlike Firth's it has the sign of the score, so that it can agree with the score's p-value.
class LogisticFit {
 public:
  /// The score's `variance` differs from the table's by what the covariates explain within groups.
  LogisticFit(std::span<const Law> laws, const Eigen::ArrayXd& cells, double score,
              double variance) {
    Pair fit = Pair::Zero();
    evaluate(laws, cells, fit);
    const double scale = information_(1, 1) / (variance + precision);
    heterozygotes_on_count_ = information_(1, 2) / (information_(1, 1) - precision);
    // Steps that shrink in the end cannot cycle.
    for (int round = 0; round < 100; ++round) {
      const Pair step = solve({-shifts_[0], score - shifts_[1] - (precision * fit[1])});
      const double length = step.cwiseAbs().maxCoeff();
      fit += step * std::min(1.0, 10.0 / (10 + round) / length);
      if (length < 1e-3) break;
      evaluate(laws, cells, fit);
    }
    slope = scale * fit[1];
  }

  /// The deviate at this fit, from the score of dominance under the null.
  [[nodiscard]] double dominance(double score) const {
    const Pair cross(information_(0, 2), information_(1, 2));
    const double variance = information_(2, 2) - cross.dot(solve(cross));
    const double expected = shifts_[2] - (heterozygotes_on_count_ * shifts_[1]);
    return variance > 0 ? std::abs(score - expected) / std::sqrt(variance) : 0;
  }

  double slope = 0;

 private:
  static constexpr double precision = 1.0 / 9;

  /// For the intercept, the allele count and the heterozygotes, of which the first two are fitted.
  void evaluate(std::span<const Law> laws, const Eigen::ArrayXd& cells, const Pair& fit) {
    shifts_.setZero();
    information_ = Eigen::Vector3d(1e-9, precision, 0).asDiagonal();
    for (Index g = 0; g < std::ssize(laws); ++g) {
      const ByGenotype& sizes = laws[g].counts;
      const double controls = cells[2 * g];
      const double cases = cells[(2 * g) + 1];
      for (int copies = 0; copies < 3 && controls * cases * total(sizes) > 0; ++copies) {
        const Pair centred = laws[g].points[copies] - laws[g].mean();
        const Eigen::Vector3d terms(1, centred[0], centred[1]);
        const double risk = cases / (cases + (controls * std::exp(-fit[0] - (fit[1] * terms[1]))));
        shifts_ += sizes[copies] * (risk - (cases / (cases + controls))) * terms;
        information_ += sizes[copies] * risk * (1 - risk) * terms * terms.transpose();
      }
    }
  }

  [[nodiscard]] Pair solve(const Pair& right) const {
    const Eigen::Matrix3d& h = information_;
    return Eigen::Matrix2d{{h(1, 1), -h(0, 1)}, {-h(0, 1), h(0, 0)}} * right /
           ((h(0, 0) * h(1, 1)) - (h(0, 1) * h(0, 1)));
  }

  /// The scores' means at the fit.
  Eigen::Vector3d shifts_;
  Eigen::Matrix3d information_;
  double heterozygotes_on_count_ = 0;
};

}  // namespace depstat::genetics
