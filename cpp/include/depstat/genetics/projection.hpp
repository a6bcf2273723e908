// Regressing covariates out of a genotype, from sums over the samples of each genotype.
#pragma once

#include <optional>

#include "depstat/genetics/sample_rows.hpp"

namespace depstat::genetics {

/// What the covariates leave, on the called samples, of the indicators x >= 1 and x >= 2 and of
/// some features of the trait.
struct Remainder {
  Eigen::Matrix2d genotype;  ///< Weighted sums of squares and products.
  Eigen::MatrixXd cross;     ///< A row for each feature, and a column for each indicator.
  Eigen::MatrixXd trait;     ///< Sums of squares and products.
  double degrees = 0;        ///< The sum of the weights, less what the fit takes.
};

/// A weighted least-squares fit. It takes these columns of a SampleRows: the weight, the weighted
/// covariates, and the features.
class Projection {
 public:
  Projection() = default;

  /// `cross` holds the features' products with the covariates. `lost` is the sum of the weights
  /// times the leverages, or nothing if they are all 1.
  Projection(Index offset, const Eigen::MatrixXd& gram, const Eigen::MatrixXd& features,
             const Eigen::MatrixXd& cross, std::optional<double> lost)
      : offset_(offset),
        covariates_(gram.rows()),
        features_(features.cols()),
        lost_(lost),
        gram_(Eigen::MatrixXd::Zero(covariates_ + features_, covariates_ + features_)) {
    gram_.topLeftCorner(covariates_, covariates_) = gram;
    gram_.bottomRightCorner(features_, features_) = features.transpose() * features;
    gram_.bottomLeftCorner(features_, covariates_) = cross;
    whole_ = factorise(gram_);
  }

  /// `missing` lists the samples that are used but lack a call.
  [[nodiscard]] Remainder remainder(const SampleRows& rows,
                                    const Eigen::Map<const Eigen::MatrixXd>& sums,
                                    std::span<const Row> missing) const {
    std::optional<Factor> own;
    if (!missing.empty()) own = factorise(gram_ - gram_of(rows, missing));
    // The missing calls took nearly all of the trait's variance, and the subtraction its digits.
    if (own && own->trait(features_ - 1, features_ - 1) <
                   1e-6 * gram_(gram_.rows() - 1, gram_.rows() - 1)) {
      std::vector<Row> uncalled(missing.begin(), missing.end());
      std::ranges::sort(uncalled);
      std::vector<Row> called;
      std::ranges::set_difference(rows.used(), uncalled, std::back_inserter(called));
      own = factorise(gram_of(rows, called));
    }
    const Factor& factor = own ? *own : whole_;
    Eigen::MatrixXd both(1 + covariates_ + features_, 2);
    both.col(1) = sums.col(2).segment(offset_, both.rows());
    both.col(0) = sums.col(1).segment(offset_, both.rows()) + both.col(1);
    Remainder result{
        .genotype = Eigen::Matrix2d{{both(0, 0), both(0, 1)}, {both(0, 1), both(0, 1)}},
        .cross = {},
        .trait = factor.trait,
        .degrees = sums(offset_, 0) + both(0, 0) - lost_.value_or(factor.rank)};
    for (Index k = 0; k < covariates_; ++k) {
      const Eigen::RowVector2d part = both.row(1 + k) * factor.lower(k, k);
      const Index later = both.rows() - k - 2;
      for (Index c = 0; c < 2; ++c)
        both.col(c).tail(later) -= part[c] * factor.lower.col(k).tail(later);
      result.genotype -= part.transpose() * part;
    }
    result.cross = both.bottomRows(features_);
    return result;
  }

 private:
  /// Cholesky's factor in the covariates' columns, with the inverses of the pivots' roots on its
  /// diagonal. A covariate that the missing calls make redundant gets a column of zeros.
  struct Factor {
    Eigen::MatrixXd lower;
    Eigen::MatrixXd trait;
    double rank = 0;
  };

  [[nodiscard]] Factor factorise(Eigen::MatrixXd gram) const {
    Factor factor;
    factor.trait = gram.bottomRightCorner(features_, features_);
    for (Index k = 0; k < covariates_; ++k) {
      auto column = gram.col(k).tail(gram.rows() - k);
      for (Index j = 0; j < k; ++j) column -= gram(k, j) * gram.col(j).tail(column.size());
      const double inverse = column[0] > 1e-10 * gram_(k, k) ? 1 / std::sqrt(column[0]) : 0;
      column *= inverse;
      column[0] = inverse;
      factor.rank += inverse > 0 ? 1 : 0;
      // Under weights the features' own fit is left in, which errs towards larger p-values.
      if (!lost_) factor.trait -= column.tail(features_) * column.tail(features_).transpose();
    }
    // What the fit leaves of a feature that it determines is rounding.
    for (Index k = 0; k < features_; ++k) {
      if (factor.trait(k, k) <= 1e-13 * gram(covariates_ + k, covariates_ + k))
        factor.trait(k, k) = 0;
    }
    factor.lower = std::move(gram);
    return factor;
  }

  /// The part above the diagonal is right only among the features.
  [[nodiscard]] Eigen::MatrixXd gram_of(const SampleRows& rows,
                                        std::span<const Row> samples) const {
    constexpr Index step = 256;
    Eigen::MatrixXd gram = Eigen::MatrixXd::Zero(gram_.rows(), gram_.cols());
    for (Index begin = 0; begin < std::ssize(samples); begin += step) {
      Eigen::MatrixXd weighted(gram.rows(), std::min(step, std::ssize(samples) - begin));
      Eigen::MatrixXd plain(weighted.rows(), weighted.cols());
      for (Index k = 0; k < weighted.cols(); ++k) {
        const double* row = rows.row(samples[begin + k]) + offset_;
        plain.col(k) = weighted.col(k) = Eigen::VectorXd::Map(row + 1, gram.rows());
        plain.col(k).head(covariates_) *= 1 / row[0];
      }
      gram.noalias() += weighted * plain.transpose();
    }
    return gram;
  }

  Index offset_ = 0;
  Index covariates_ = 0;
  Index features_ = 0;
  std::optional<double> lost_;
  Eigen::MatrixXd gram_;
  Factor whole_;
};

}  // namespace depstat::genetics
