// From one variant's scores with one trait to its row of results.
#pragma once

#include "depstat/genetics/odds_ratio.hpp"
#include "depstat/genetics/values.hpp"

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

/// A trait as ordinary least squares fits it.
struct Response {
  Index design = 0;
  Index row = 0;
  /// The design whose weights are its variances, if those differ.
  std::optional<Index> variances;
};

struct Trait {
  Index design = 0;
  /// Cases and controls, and categories, have none.
  std::optional<Response> response;
  double unit = 1;
  Features features;
  /// The response follows the features here.
  Cells cells;
  Values values;
  FeatureSet location;
  FeatureSet spread;
  FeatureSet distance;
  FeatureSet mean;
  /// Of the distances' eigenvalues that have no feature: the sum, and the sum of squares.
  double rest = 0;
  double rest_squares = 0;
  /// Whether `values` give the distance correlation, and whether only they do.
  bool has_exact_dcor = false;
  bool needs_exact_dcor = false;
  /// Whether the location's feature is normal, so that Student's t applies to it.
  bool is_normal = false;
  /// Whether the response is, so that the tests for normal errors are exact.
  bool is_gaussian = false;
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
    if (trait.values.is_constant(variant, fit)) return {.outcome = Outcome::constant_trait};
    trait.features.score(variant, fit, scores_);
    if (trait.response) {
      const auto& [design, row, variances] = *trait.response;
      if (!(ordinary_->squares[row] > 1e-12)) return {.outcome = Outcome::constant_trait};
      scores_.products.back() = ordinary_->products[row];
      scores_.variances.back() = ordinary_->squares[row] / ordinary_->degrees;
      sandwich_ = variances ? designs[*variances].sandwich(*ordinary_, fits[*variances])
                            : ordinary_->scatter;
      least_squares();
    } else {
      row_.log_additive = test(trait.location, along({1, 0})).log_p;
      if (trait.cells.has_cases()) logistic();
    }
    row_.log_p = row_.log_additive;
    if (settings_.test != Test::additive) components();
    return row_;
  }

 private:
  struct Result {
    double log_p = 0;
    double statistic = 0;
    bool is_corrected = false;
  };

  static Eigen::Matrix2d along(const Pair& side) { return side * side.transpose(); }

  /// The larger and the smaller eigenvalue of a matrix whose eigenvalues are real and not negative.
  static Pair eigenvalues(const Eigen::Matrix2d& matrix) {
    const double gap = matrix(0, 0) - matrix(1, 1);
    const double larger =
        (matrix.trace() +
         std::sqrt(std::max(0.0, (gap * gap) + (4 * matrix(0, 1) * matrix(1, 0))))) /
        2;
    const double smaller = matrix.trace() - larger;
    return {larger, smaller > 1e-6 * larger ? smaller : 0};
  }

  /// The sum over a set of the scores' squared lengths in `metric`. Where its limit fails, the
  /// statistic shrinks as the saddlepoint shrinks the deviate in the observed direction.
  Result test(const FeatureSet& set, const Eigen::Matrix2d& metric) {
    const bool is_response = &set == &trait_->mean;
    const Eigen::Matrix2d& scatter = is_response ? sandwich_ : fit_->scatter;
    saddlepoint_.reset();
    contrast_.set = &set;
    contrast_.coefficients.resize(set.size());
    // The leading features have a term each, and the others share one with their first three
    // moments.
    constexpr Index terms = ChiSquares::size / 2;
    std::array<std::array<double, 3>, terms> powers{};
    double total = 0;
    double statistic = 0;
    double variance = 0;
    double most = 0;
    double largest = 0;
    double loss = 0;
    for (Index k = 0; k < set.size(); ++k) {
      const double own = scores_.variances[set.begin + k];
      const double weight = set.is_scaled || own == 0 ? 1 : 1 / own;
      const Pair& side = contrast_.coefficients[k] =
          weight * metric * scores_.products[set.begin + k];
      const double part = side.dot(scores_.products[set.begin + k]);
      statistic += part;
      variance += own * side.dot(scatter * side);
      const double value = weight * own;
      auto& [first, second, third] = powers[std::min(k, terms - 1)];
      first += value;
      second += value * value;
      third += value * value * value;
      total += value;
      largest = std::max(largest, value);
      loss = std::max(loss, weight * scores_.losses[set.begin + k]);
      if (part <= most) continue;
      most = part;
      contrast_.leading = k;
    }
    if (!(variance > 0)) return {};
    contrast_.is_distorted = loss > 0.05 * largest;
    contrast_.deviation = std::sqrt(variance);
    contrast_.z = statistic / contrast_.deviation;
    const Pair sides = eigenvalues(metric * scatter);
    Result result{.statistic = statistic};
    // In the bulk, an error decides nothing.
    if (!(is_response && trait_->is_gaussian) && statistic > 1.44 * sides.sum() * total)
      saddlepoint_ = trait_->cells.deviate(contrast_, *variant_, *design_,
                                           is_response ? *ordinary_ : *fit_, counts_);
    if (saddlepoint_ && *saddlepoint_ < contrast_.z) {
      statistic *= std::pow(*saddlepoint_ / contrast_.z, 2);
      result.is_corrected = true;
      row_.outcome = Outcome::saddlepoint;
    }
    if (is_response && sides[1] == 0) return result;
    if (set.size() == 1 && (sides[1] == 0 || sides[1] > (1 - 1e-6) * sides[0])) {
      double squared = statistic / (sides[0] * total);
      if (trait_->is_normal && &set == &trait_->location && !result.is_corrected)
        squared = std::pow(
            correlation_deviate(squared / fit_->degrees, fit_->degrees - (sides[1] == 0 ? 1 : 1.5)),
            2);
      result.log_p = sides[1] == 0 ? log_normal_tails(std::sqrt(squared)) : -squared / 2;
      return result;
    }
    ChiSquares law;
    for (Index k = 0; k < terms; ++k) {
      if (powers[k][2] == 0) continue;
      const double weight = powers[k][2] / powers[k][1];
      const double degrees = powers[k][1] / (weight * weight);
      law.weights.segment<2>(2 * k) = sides * weight;
      law.degrees.segment<2>(2 * k) = degrees;
      law.shift += sides.sum() * (powers[k][0] - (weight * degrees));
    }
    result.log_p = law.log_tail(statistic);
    if (!result.is_corrected) return result;
    // That is too harsh where outliers give a direction of little variance a long tail. The same
    // deviate in the leading direction would reject up to four times too often on its own.
    const double leading =
        std::min(result.statistic, sides[0] * largest * *saddlepoint_ * *saddlepoint_);
    result.log_p = std::min(result.log_p, std::log(8) + law.log_tail(leading));
    return result;
  }

  /// Whether the exact test for normal errors, of deviate z, holds; and else the deviate that does.
  /// It follows `test` of the response. `ratio` is that of the score's true to its ordinary
  /// variance.
  std::optional<double> departure(double z, double ratio) {
    const double valid = saddlepoint_.value_or(z / std::sqrt(ratio));
    row_.outcome = Outcome::gaussian;
    if ((z * z) - (valid * valid) <= 2 * tolerance(valid)) return std::nullopt;
    row_.outcome = saddlepoint_ ? Outcome::saddlepoint : Outcome::spectral;
    return valid;
  }

  void least_squares() {
    const double xx = ordinary_->scatter(0, 0);
    const double xy = scores_.products.back()[0];
    const double yy = scores_.variances.back() * ordinary_->degrees;
    const double r2 = std::min(1.0, xy * xy / (xx * yy));
    const double degrees = ordinary_->degrees - 1;
    row_.slope = xy / xx * trait_->unit;
    test(trait_->mean, along({1, 0}));
    const double ratio = sandwich_(0, 0) / xx;
    if (const auto z = departure(correlation_deviate(r2, degrees), ratio)) {
      row_.log_additive = log_normal_tails(*z);
      row_.error = std::abs(row_.slope) / *z;
    } else {
      row_.log_additive = log_correlation_tails(r2, degrees);
      row_.error = std::sqrt(yy * (1 - r2) / (degrees * xx)) * trait_->unit;
    }
  }

  void logistic() {
    const double score = scores_.products[0][0];
    const double variance = scores_.variances[0] * fit_->scatter(0, 0);
    const double z = row_.outcome == Outcome::saddlepoint ? *saddlepoint_
                                                          : std::abs(score) / std::sqrt(variance);
    trait_->cells.count(*variant_, *design_, *fit_, counts_);
    row_.slope = log_odds_ratio(counts_, score, variance) * trait_->unit;
    row_.error = z > 1e-6 ? std::abs(row_.slope) / z : trait_->unit / std::sqrt(variance);
  }

  double mean_test() {
    const Eigen::Matrix2d& scatter = ordinary_->scatter;
    const double degrees = ordinary_->degrees;
    const Eigen::Matrix2d metric = Pair(settings_.b, 4 - settings_.b).asDiagonal();
    if (!trait_->response) return test(trait_->location, metric).log_p;
    const Pair sides = eigenvalues(metric * scatter);
    if (!(sides[0] > 1e-8 * scatter.trace())) return 0;
    const Result robust = test(trait_->mean, metric);
    if (robust.statistic == 0) return 0;
    const double yy = scores_.variances.back() * ordinary_->degrees;
    const Pair& side = contrast_.coefficients[0];
    const double ordinary = side.dot(scatter * side);
    const double r2 = std::pow(side.dot(scores_.products.back()), 2) / (ordinary * yy);
    const auto z =
        departure(correlation_deviate(r2, degrees - 1), side.dot(sandwich_ * side) / ordinary);
    if (z) return robust.log_p < 0 ? robust.log_p : log_normal_tails(*z);
    return log_mean_test_tail(robust.statistic / (sides[0] * degrees), sides[1] / sides[0],
                              degrees - 2);
  }

  void components() {
    const Eigen::Matrix2d& scatter = fit_->scatter;
    const Outcome of_additive = std::exchange(row_.outcome, Outcome::spectral);
    const Result dcov = test(trait_->distance, Eigen::Matrix2d::Identity());
    const Outcome of_dcov = row_.outcome;
    row_.log_dcov = dcov.log_p;
    if (!trait_->response && of_additive == Outcome::saddlepoint) row_.outcome = of_additive;
    const double additive =
        trait_->response ? test(trait_->location, along({1, 0})).log_p : row_.log_additive;
    double genotypic = additive;
    const Pair dominance(-scatter(0, 1) / scatter(0, 0), 1);
    if (fit_->has_dominance) {
      const Eigen::Matrix2d inverse =
          (along({1, 0}) / scatter(0, 0)) + (along(dominance) / dominance.dot(scatter * dominance));
      genotypic = test(trait_->location, inverse).log_p;
    }
    if (trait_->spread.size() > 0) row_.log_spread = test(trait_->spread, along({1, 0})).log_p;
    const Outcome of_omnibus = row_.outcome;
    if (fit_->has_dominance) row_.log_dominance = test(trait_->location, along(dominance)).log_p;
    row_.outcome = settings_.test == Test::dcov   ? of_dcov
                   : settings_.test == Test::mean ? Outcome::spectral
                                                  : of_omnibus;
    row_.log_p = settings_.test == Test::dcov ? row_.log_dcov
                 : settings_.test == Test::mean
                     ? mean_test()
                     : log_combined(std::array{additive, genotypic, row_.log_spread, row_.log_dcov},
                                    omnibus_weights);
    const double location = std::min(additive, genotypic);
    // A shift moves the distances from the median too, in the second order.
    if (location < std::log(1e-3) && row_.log_spread < std::log(0.2))
      row_.log_spread = std::max(
          row_.log_spread, log_normal_tails(trait_->values.spread_after_shifts(*variant_, *fit_)));
    row_.effect = effect(additive, location);
    row_.dcor = dcor(dcov.statistic);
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
  [[nodiscard]] double dcor(double statistic) const {
    const Eigen::Matrix2d& scatter = fit_->scatter;
    statistic += trait_->rest * scatter.trace();
    const double doubt = std::sqrt(2 * trait_->rest_squares) * scatter.norm();
    const bool is_wanted = trait_->needs_exact_dcor || settings_.test == Test::dcov ||
                           row_.log_p < std::log(1e-4) || 4 * doubt > 0.1 * statistic;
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

  /// Of the additive, genotypic, spread and dCov tests; see benchmarks/gwas_calibration.py.
  static constexpr std::array omnibus_weights{0.55, 0.27, 0.1, 0.08};

  Settings settings_;
  const Trait* trait_ = nullptr;
  Variant* variant_ = nullptr;
  const Design* design_ = nullptr;
  const Design::Fit* fit_ = nullptr;
  const Design::Fit* ordinary_ = nullptr;
  /// The scatter that gives the response's score its true variance.
  Eigen::Matrix2d sandwich_;
  Scores scores_;
  Contrast contrast_;
  /// The deviate that the last test's saddlepoint gave.
  std::optional<double> saddlepoint_;
  Cells::Counts counts_;
  Association row_;
};

}  // namespace depstat::genetics
