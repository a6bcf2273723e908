// From one variant's scores with one trait to its row of results.
#pragma once

#include "depstat/genetics/odds_ratio.hpp"
#include "depstat/genetics/score_test.hpp"
#include "depstat/genetics/trait.hpp"

namespace depstat::genetics {

enum class Test : std::uint8_t { omnibus, dcov, mean, additive };
inline constexpr std::array test_names{"omnibus", "dcov", "mean", "additive"};

enum class Effect : std::uint8_t { additive, dominance, spread, shape, unknown };
inline constexpr std::array effect_names{"additive", "dominance", "spread", "shape"};

struct Settings {
  Test test = Test::omnibus;
  /// The mean test's distance between the homozygotes.
  double b = 3;
  Filters filters{};
};

/// Slopes are for the counted allele.
struct Association {
  static constexpr double none = std::numeric_limits<double>::quiet_NaN();
  double dcor = none;
  double slope = none;
  double error = none;
  double log_p = none;
  double log_additive = none;
  double log_dominance = none;
  double log_spread = none;
  double log_dcov = none;
  Effect effect = Effect::unknown;
  Outcome outcome = Outcome::spectral;
};

/// One thread's tests.
class Tester {
 public:
  explicit Tester(const Settings& settings) : settings_(settings) {}

  /// There is a fit for each design.
  Association run(const Trait& trait, Variant& variant, std::span<const Design> designs,
                  std::span<const Design::Fit> fits) {
    const Design::Fit& fit = fits[trait.design];
    ordinary_ = trait.response ? &fits[trait.response->design] : &fit;
    if (const auto reason = ordinary_->reason ? ordinary_->reason : fit.reason)
      return {.outcome = *reason};
    trait_ = &trait;
    variant_ = &variant;
    design_ = &designs[trait.design];
    fit_ = &fit;
    counts_.is_known = false;
    row_ = {};
    unit_ = trait.unit;
    logistic_.reset();
    if (trait.values.is_constant(variant, fit)) return {.outcome = Outcome::constant_trait};
    trait.features.score(variant, fit, scores_);
    for (Index k = 0; k < trait.features.size(); ++k) calibrate(k, fit);
    if (trait.response) {
      const auto& [design, row, variances] = *trait.response;
      if (!(ordinary_->squares[row] > 1e-12)) return {.outcome = Outcome::constant_trait};
      scores_.products.back() = ordinary_->products[row];
      calibrate(trait.features.size(), *ordinary_);
      scores_.variances.back() = ordinary_->squares[row] / ordinary_->degrees;
      sandwich_ = variances ? designs[*variances].sandwich(*ordinary_, fits[*variances])
                            : ordinary_->scatter;
      least_squares();
    } else {
      if (trait.cells.has_cases() && scores_.variances[0] == 0)
        return {.outcome = Outcome::constant_trait};
      const ScoreTest additive = test(trait.location, along({1, 0}));
      row_.log_additive = additive.log_p(fit.degrees);
      row_.outcome = method_of(additive);
      if (trait.cells.has_cases()) logistic(additive.deviate());
    }
    row_.log_p = row_.log_additive;
    if (settings_.test != Test::additive) components();
    return row_;
  }

 private:
  static Outcome method_of(const ScoreTest& test) {
    return test.is_corrected() ? Outcome::saddlepoint : Outcome::spectral;
  }

  /// Gives a mixed model's score the variance that it would have among unrelated samples.
  void calibrate(Index feature, const Design::Fit& fit) {
    if (trait_->ratios.empty()) return;
    const auto lost = static_cast<double>(fit.missing.size());
    const Pair& ratios = trait_->ratios[feature];
    const auto factor = [&](Index side) {
      return 1 / std::sqrt(ratio_among_called(ratios[side], lost / (lost + fit.called())));
    };
    const Pair factors(factor(0), factor(1));
    // The last feature gives the slope, which missing calls must not shrink.
    unit_ = trait_->unit / (factors[0] * std::sqrt(ratios[0]));
    Pair& score = scores_.products[feature];
    const double slope = fit.scatter(0, 1) / fit.scatter(0, 0);
    const double dominance = factors[1] * (score[1] - (slope * score[0]));
    score[0] *= factors[0];
    score[1] = dominance + (slope * score[0]);
  }

  ScoreTest test(const FeatureSet& set, const Eigen::Matrix2d& metric) {
    ScoreTest result(set, scores_, metric, fit_->scatter, contrast_);
    if (result.is_in_tail())
      result.saddlepoint =
          trait_->cells.deviate(contrast_, *variant_, *design_, *ordinary_, counts_);
    return result;
  }

  /// The score test of the response, if the exact test for normal errors is too liberal beside it.
  std::optional<ScoreTest> robust_test(const Eigen::Matrix2d& metric) {
    row_.outcome = Outcome::gaussian;
    const bool is_normal = trait_->mean.is_normal;
    if (is_normal && trait_->mean.shapes.size() == 1) return std::nullopt;
    ScoreTest result(trait_->mean, scores_, metric, sandwich_, contrast_);
    if (result.z == 0) return std::nullopt;
    // Among a few samples, cumulants do not show that the t-test fails.
    const double slack = ordinary_->called() < 20 ? 0 : is_normal ? normal_slack : 1;
    if (result.is_in_tail())
      result.saddlepoint =
          trait_->cells.deviate(contrast_, *variant_, *design_, *ordinary_, counts_, slack);
    const Pair& side = contrast_.coefficients[0];
    const double ratio = side.dot(sandwich_ * side) / side.dot(ordinary_->scatter * side);
    const double exact = correlation_deviate(result.z * result.z * ratio / ordinary_->degrees,
                                             ordinary_->degrees - 1);
    const double valid = result.saddlepoint.value_or(exact / std::sqrt(ratio));
    if ((exact * exact) - (valid * valid) <= 2 * tolerance(valid)) return std::nullopt;
    row_.outcome = method_of(result);
    return result;
  }

  void least_squares() {
    const double xx = ordinary_->scatter(0, 0);
    const double xy = scores_.products.back()[0];
    row_.slope = xy / xx * unit_;
    if (const auto robust = robust_test(along({1, 0}))) {
      row_.log_additive = log_normal_tails(robust->deviate());
      row_.error = std::abs(row_.slope) / robust->deviate();
      return;
    }
    const double yy = scores_.variances.back() * ordinary_->degrees;
    const double r2 = std::min(1.0, xy * xy / (xx * yy));
    const double degrees = ordinary_->degrees - 1;
    row_.log_additive = log_correlation_tails(r2, degrees);
    row_.error = std::sqrt(yy * (1 - r2) / (degrees * xx)) * unit_;
  }

  /// Short of clear evidence, the slope is the one that makes slope / error² the score. That is the
  /// log odds ratio to the first order, and leaves a meta-analysis of null cohorts without a bias.
  void logistic(double z) {
    const double score = scores_.products[0][0];
    const double variance = scores_.variances[0] * fit_->scatter(0, 0);
    double slope = z > 0 ? z * z / score : 0;
    if (z > 3) {
      trait_->cells.count(*variant_, *design_, *fit_, counts_);
      trait_->cells.count_cells(*fit_, counts_);
      const auto laws = trait_->cells.laws_along({1, 0}, *variant_, *design_, counts_);
      slope = logistic_.emplace(laws, counts_.sizes, score, variance).slope;
    }
    row_.slope = slope * unit_;
    row_.error = z > 1e-6 ? std::abs(row_.slope) / z : unit_ / std::sqrt(variance);
  }

  double mean_test() {
    const Eigen::Matrix2d metric = Pair(settings_.b, 4 - settings_.b).asDiagonal();
    const Pair sides = eigenvalues(metric * ordinary_->scatter);
    const double degrees = ordinary_->degrees;
    if (!(sides[0] > 1e-8 * ordinary_->scatter.trace())) return 0;
    if (!trait_->response) {
      const ScoreTest result = test(trait_->location, metric);
      row_.outcome = method_of(result);
      return result.log_p(degrees);
    }
    if (const auto robust = robust_test(metric)) return robust->log_p(degrees);
    const Pair& score = scores_.products.back();
    const double share =
        score.dot(metric * score) / (sides[0] * scores_.variances.back() * degrees);
    return log_mean_test_tail(share, sides[1] / sides[0], degrees - 2);
  }

  void components() {
    const Eigen::Matrix2d& scatter = fit_->scatter;
    bool is_corrected = !trait_->response && row_.outcome == Outcome::saddlepoint;
    const auto log_p = [&](const ScoreTest& result) {
      is_corrected = is_corrected || result.is_corrected();
      return result.log_p(fit_->degrees);
    };
    const ScoreTest dcov = test(trait_->distance, Eigen::Matrix2d::Identity());
    row_.log_dcov = log_p(dcov);
    const bool has_spread = trait_->spread.size() > 0;
    if (has_spread) row_.log_spread = log_p(test(trait_->spread, along({1, 0})));
    const double additive =
        trait_->response ? log_p(test(trait_->location, along({1, 0}))) : row_.log_additive;
    double genotypic = additive;
    if (fit_->has_dominance) {
      const Pair side(-scatter(0, 1) / scatter(0, 0), 1);
      const Eigen::Matrix2d dominance = along(side) / side.dot(scatter * side);
      const Eigen::Matrix2d both = (along({1, 0}) / scatter(0, 0)) + dominance;
      genotypic = log_p(test(trait_->location, both));
      if (has_spread)
        row_.log_spread = log_either(row_.log_spread, log_p(test(trait_->spread, both)));
      row_.log_dominance = test(trait_->location, dominance).log_p(fit_->degrees);
      // An effect that is additive in the log odds is not so in the risk.
      if (logistic_)
        row_.log_dominance =
            std::max(row_.log_dominance,
                     log_normal_tails(logistic_->dominance(side.dot(scores_.products[0]))));
    }
    if (settings_.test == Test::mean) {
      row_.log_p = mean_test();
    } else if (settings_.test == Test::dcov) {
      row_.log_p = row_.log_dcov;
      row_.outcome = method_of(dcov);
    } else {
      // As measured on null traits of many shapes.
      const double base = has_spread && fit_->has_dominance ? 0.035 : 0;
      const double lift = (1 - trait_->overlap) * (base + (0.26 * trait_->overlap));
      row_.log_p = log_combined(std::array{additive, genotypic, row_.log_spread, row_.log_dcov},
                                omnibus_weights, lift);
      row_.outcome = is_corrected ? Outcome::saddlepoint : Outcome::spectral;
    }
    const double location = std::min(additive, genotypic);
    // A shift moves the distances from the median too, in the second order.
    if (trait_->response && location < std::log(1e-3) && row_.log_spread < std::log(0.2))
      row_.log_spread =
          std::max(row_.log_spread, trait_->values.log_spread_after_shifts(*variant_, *fit_));
    row_.effect = effect(additive, location);
    row_.dcor = dcor(dcov.statistic, dcov.is_distorted);
  }

  /// The kind with the most evidence, where the simpler ones have a start. A large shift of a
  /// skewed trait is not quite additive in its ranks.
  [[nodiscard]] Effect effect(double additive, double location) const {
    if (row_.log_dcov < 2 * std::fmin(location, row_.log_spread)) return Effect::shape;
    if (row_.log_spread < location) return Effect::spread;
    return row_.log_dominance < std::min(std::log(0.05), 0.04 * additive) ? Effect::dominance
                                                                          : Effect::additive;
  }

  /// The eigenvalues that have no feature add their mean, unless their spread could be felt.
  [[nodiscard]] double dcor(double statistic, bool was_distorted) const {
    const Eigen::Matrix2d& scatter = fit_->scatter;
    statistic += trait_->rest * scatter.trace();
    const double doubt = std::sqrt(2 * trait_->rest_squares) * scatter.norm();
    // The features are those of all the samples, and the called ones may have others.
    const bool is_distorted =
        static_cast<double>(fit_->missing.size()) > 0.05 * fit_->called() || was_distorted;
    const bool is_wanted = trait_->needs_exact_dcor || settings_.test == Test::dcov ||
                           row_.log_p < std::log(1e-4) || 4 * doubt > 0.1 * statistic ||
                           is_distorted;
    if (trait_->has_exact_dcor && is_wanted)
      return std::min(1.0, trait_->values.dcor(*variant_, *fit_));
    double squares = trait_->rest_squares;
    for (Index k = trait_->distance.begin; k < trait_->distance.end; ++k)
      squares += scores_.variances[k] * scores_.variances[k];
    return squares > 0
               ? std::sqrt(std::min(
                     1.0, statistic / (scatter.norm() * std::sqrt(squares) * fit_->free_weight)))
               : 0;
  }

  /// A normal trait keeps the t-test unless a group departs by more than chance would make it.
  static constexpr double normal_slack = 4;
  /// Of the additive, genotypic, spread and dCov tests; see benchmarks/gwas_calibration.py.
  static constexpr std::array omnibus_weights{0.53, 0.26, 0.15, 0.06};

  Settings settings_;
  const Trait* trait_ = nullptr;
  Variant* variant_ = nullptr;
  const Design* design_ = nullptr;
  /// The fits that the features and the response use.
  const Design::Fit* fit_ = nullptr;
  const Design::Fit* ordinary_ = nullptr;
  /// The scatter that gives the response's score its true variance.
  Eigen::Matrix2d sandwich_;
  double unit_ = 1;
  Scores scores_;
  Contrast contrast_;
  std::optional<LogisticFit> logistic_;
  Cells::Counts counts_;
  Association row_;
};

}  // namespace depstat::genetics
