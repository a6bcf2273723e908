// A variant's tests with covariates, where its statistic is close to Gaussian.
//
// The features of the adjusted trait lose their fit on the whole basis, and the genotype its fit on
// the near columns. So their product has mean 0 if either fit is right, and otherwise an error that
// is the product of two. Each sample's weight is the fitted variance of its leading feature, which
// gives the product its true variance when both sides' spreads follow the covariates.
#pragma once

#include "depstat/genetics/limit.hpp"
#include "depstat/genetics/mean_test.hpp"
#include "depstat/genetics/projection.hpp"
#include "depstat/genetics/regression.hpp"
#include "depstat/genetics/trait_model.hpp"

namespace depstat::genetics {

class Adjustment {
 public:
  /// `scores` has the omnibus test's features by bin. With `b`, the test is that of the mean.
  Adjustment(const TraitModel& model, const Trait& trait, const Bins& bins,
             const Eigen::MatrixXd& scores, std::optional<double> b, Execution& execution)
      : trait_(&trait),
        unit_(model.unit),
        has_covariates_(model.basis.size() > model.basis.strata()),
        is_classical_(model.is_plain && b),
        features_(genotype_features(b.value_or(2))),
        tests_mean_(b.has_value()),
        rows_(
            std::ssize(trait.samples), model.samples,
            model.basis.linear() + scores.cols() + 2 + (is_classical_ ? 0 : model.basis.near() + 2),
            execution) {
    const Basis& basis = model.basis;
    Index column = 0;
    const auto add = [&](const Eigen::VectorXd& weights, Index covariates,
                         const Eigen::MatrixXd& features) {
      rows_.set(column++, weights);
      for (Index k = 0; k < covariates; ++k)
        rows_.set(column++, basis.columns(k, k + 1).cwiseProduct(weights));
      for (Index k = 0; k < features.cols(); ++k) rows_.set(column++, features.col(k));
    };
    // The trait itself comes last.
    Eigen::MatrixXd features(basis.rows(), scores.cols() + 1);
    for (Index i = 0; i < basis.rows(); ++i)
      features.row(i) << scores.row(bins.of_sample[model.samples[i]]), model.adjusted[i];
    for (Index k = 0; k < features.cols(); ++k)
      features.col(k) = basis.residual(features.col(k), basis.size());
    Eigen::MatrixXd unweighted = features.rightCols(is_classical_ ? features.cols() : 1);
    // A fit that a wild value had drawn would cost the other samples their digits.
    unweighted.rightCols(1) = basis.residual(model.tame, basis.linear()) + (model.raw - model.tame);
    linear_ = Projection(column, Eigen::MatrixXd::Identity(basis.linear(), basis.linear()),
                         unweighted, unweighted.transpose() * basis.columns(0, basis.linear()), {});
    add(Eigen::VectorXd::Ones(basis.rows()), basis.linear(), unweighted);
    cumulants_ = Cumulants((is_classical_ ? unweighted : features).rightCols(1));
    if (is_classical_) return;

    const Eigen::VectorXd leading = features.col(tests_mean_ ? scores.cols() : 0);
    const Eigen::VectorXd weights = basis.matching_weights(leading.cwiseAbs2());
    const Eigen::MatrixXd gram = basis.weighted_gram(weights);
    weighted_ =
        Projection(column, gram, features, Eigen::MatrixXd::Zero(features.cols(), basis.near()),
                   gram.llt().solve(basis.weighted_gram(weights.cwiseAbs2())).trace());
    add(weights, basis.near(), features);
  }

  [[nodiscard]] const SampleRows& rows() const { return rows_; }
  [[nodiscard]] bool has_covariates() const { return has_covariates_; }
  /// Of the mean test's genotype, if that is the test.
  [[nodiscard]] const Eigen::Matrix2d* mean_features() const {
    return tests_mean_ ? &features_ : nullptr;
  }

  struct Fit {
    Regression additive{};
    bool trait_varies = true;  ///< Beyond the covariates, on the called samples.
    double dcor = 0;
    double log_p = 0;
    double ratio = 0;    ///< Of the statistic to its mean.
    double deviate = 0;  ///< The statistic over its leading weight.
    double left = 0;     ///< Of the genotype's sum of squares, by the covariates.
    double share = 1;    ///< That, over the whole sum.
  };

  /// Nothing if the covariates determine the genotype. `missing` is scratch space.
  [[nodiscard]] std::optional<Fit> fit(const PackedGenotypes& genotypes, Index v,
                                       const Calls& calls,
                                       const Eigen::Map<const Eigen::MatrixXd>& sums,
                                       std::vector<Row>& missing) const {
    missing.clear();
    if (calls.total() < static_cast<double>(trait_->size())) {
      genotypes.for_missing(v, [&](Index i) {
        if (trait_->samples[i].stratum >= 0) missing.push_back(static_cast<Row>(i));
      });
    }
    const Remainder linear = linear_.remainder(rows_, sums, missing);
    const Eigen::Matrix2d scatter = calls.scatter();
    if (linear.genotype.sum() <= 1e-8 * scatter.sum() || linear.degrees < 3) return std::nullopt;
    Fit fit{.left = linear.genotype.trace(), .share = linear.genotype.trace() / scatter.trace()};
    const Index last = linear.trait.rows() - 1;
    fit.trait_varies = linear.trait(last, last) > 0;
    if (!fit.trait_varies) return fit;
    fit.additive = regress(linear.genotype.sum(), linear.cross.row(last).sum(),
                           linear.trait(last, last), linear.degrees - 1, unit_);
    if (is_classical_) {
      measure(linear, fit);
    } else if (const Remainder rest = weighted_.remainder(rows_, sums, missing);
               rest.genotype.trace() > 1e-8 * scatter.trace() && rest.degrees >= 3) {
      measure(rest, fit);
    }
    return fit;
  }

  /// Whether the mean test's Gaussian tail holds at a squared deviate.
  [[nodiscard]] bool mean_holds(const Calls& calls, const Fit& fit, double deviate) const {
    // Far below 1e-12 only the order of magnitude matters.
    return cumulants_.log_error(calls, features_, deviate) <=
           Limit::tolerance * fit.share * std::max(1.0, std::pow(deviate / 50, 2));
  }

 private:
  void measure(const Remainder& rest, Fit& fit) const {
    const Index count = rest.trait.rows() - 1;
    const double statistic = rest.cross.topRows(count).squaredNorm();
    const auto trait = rest.trait.topLeftCorner(count, count);
    fit.dcor = std::min(1.0, std::sqrt(statistic / (rest.genotype.norm() * trait.norm())));
    return tests_mean_ ? mean(rest, fit)
                       : omnibus(statistic, rest.genotype, trait / rest.degrees, fit);
  }

  static void omnibus(double statistic, const Eigen::Matrix2d& genotype,
                      const Eigen::MatrixXd& trait, Fit& fit) {
    const Eigen::ArrayXd values =
        Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd>(trait, Eigen::EigenvaluesOnly)
            .eigenvalues()
            .cwiseMax(0.0);
    const Eigen::Array2d own = eigenvalues(genotype);
    Eigen::ArrayXd weights(2 * values.size());
    weights << own[0] * values, own[1] * values;
    const double mean = weights.sum();
    if (!(mean > 0)) return;
    fit.ratio = statistic / mean;
    fit.deviate = statistic / weights.maxCoeff();
    fit.log_p = std::min(
        0.0,
        ChiSquareSum(weights / mean, Eigen::ArrayXd::Ones(weights.size())).log_tail(fit.ratio - 1));
  }

  void mean(const Remainder& rest, Fit& fit) const {
    const Eigen::Array2d values = eigenvalues(features_ * rest.genotype * features_.transpose());
    const Index last = rest.trait.rows() - 1;
    if (values[0] <= 1e-8 * rest.genotype.trace() || !(rest.trait(last, last) > 0)) return;
    const double share = (features_ * rest.cross.row(last).transpose()).squaredNorm() /
                         rest.trait(last, last) / values[0];
    fit.deviate = share * rest.degrees;
    fit.ratio = fit.deviate * values[0] / values.sum();
    fit.log_p = log_gaussian_tail(share, values[1] / values[0], rest.degrees - 2);
  }

  const Trait* trait_;
  double unit_;
  bool has_covariates_;
  bool is_classical_;  ///< The mean test by ordinary least squares, which needs no weights.
  Eigen::Matrix2d features_;
  bool tests_mean_;
  SampleRows rows_;
  Projection linear_;
  Projection weighted_;
  Cumulants cumulants_;
};

}  // namespace depstat::genetics
