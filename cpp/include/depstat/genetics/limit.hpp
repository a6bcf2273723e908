// The limit of the permutation distribution where many samples share the statistic, in O(strata²)
// a variant, and how far it can be trusted.
//
// The walk is then Gaussian, so T is a sum of chi-squares weighted by the products of the
// genotype's two eigenvalues and the trait's. Its shape depends only on the ratio of the two, and
// is tabulated.
#pragma once

#include <Eigen/Eigenvalues>
#include <atomic>
#include <optional>

#include "depstat/genetics/bins.hpp"
#include "depstat/genetics/calls.hpp"
#include "depstat/inference/spectral/chi_square_sum.hpp"

namespace depstat::genetics {

class Limit {
 public:
  Limit(const Trait& trait, const Bins& bins)
      : strata_(trait.strata()), largest_weight_(trait.largest_weight), table_(ratios * points) {
    for (auto& entry : table_) entry = 1;
    const Index size = bins.gaps.size();
    if (size == 0) return;
    const Eigen::ArrayXd roots = bins.gaps.sqrt();
    Eigen::MatrixXd covariances(size * size, trait.strata());
    Eigen::MatrixXd pooled = Eigen::MatrixXd::Zero(size, size);
    for (Index s = 0; s < trait.strata(); ++s) {
      Eigen::ArrayXd below(size + 1);
      std::partial_sum(bins.counts.col(s).begin(), bins.counts.col(s).end(), below.begin());
      below /= trait.sums[s].count;
      const Eigen::MatrixXd own = Eigen::MatrixXd::NullaryExpr(size, size, [&](Index k, Index l) {
        return roots[k] * roots[l] * below[std::min(k, l)] * (1 - below[std::max(k, l)]);
      });
      pooled += trait.sums[s].count * own;
      covariances.col(s) = own.reshaped() / std::max(own.trace(), tiny);
    }
    overlaps_ = covariances.transpose() * covariances;
    const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> solver(pooled /
                                                                std::max(pooled.trace(), tiny));
    keep_spectrum(solver.eigenvalues().reverse().cwiseMax(tiny));

    scores_.setZero(size + 1, std::min(separate, size));
    const auto leading = solver.eigenvectors().rightCols(scores_.cols()).rowwise().reverse();
    for (Index b = 0; b < size; ++b)
      scores_.row(b + 1) = scores_.row(b) + (roots[b] * leading.row(b));
    const Eigen::ArrayXd scores = scores_.col(0);
    for (Index s = 0; s < trait.strata(); ++s) {
      const Eigen::ArrayXd shares = bins.counts.col(s) / trait.sums[s].count;
      const Eigen::ArrayXd centred = scores - (shares * scores).sum();
      strata_[s].third = (shares * centred.cube()).sum();
      for (const Row row : trait.members[s])
        strata_[s].fourth += std::pow(trait.samples[row].weight, 2) / trait.sums[s].count;
    }
  }

  /// Both come from benchmarks/gwas_calibration.py. The bulk ends at a p-value near 0.003.
  static constexpr double tolerance = 0.2;
  static constexpr double bulk = 10;

  /// A row for each bin, with its scores on the leading eigenvectors of the trait's kernel.
  [[nodiscard]] const Eigen::MatrixXd& scores() const { return scores_; }

  /// What covariates make of a statistic: its squared deviate along the leading eigenvector, and
  /// the share of the genotype's variance that still bears it.
  struct Adjusted {
    double deviate;
    double share;
  };

  struct Fit {
    double mean = 0;
    /// The share by which missing calls change the trait.
    double distortion = 0;
    bool holds_in_bulk = false;
    bool holds = false;   ///< At the statistic too.
    double log_tail = 0;  ///< Set if it holds, unless the statistic is adjusted.
  };

  /// `called` sums the trait over the called samples of each stratum. `parts` is scratch space.
  [[nodiscard]] Fit fit(const Trait& trait, std::span<const Calls> calls,
                        std::span<const TraitSums> called, double statistic,
                        std::vector<Eigen::Matrix2d>& parts,
                        std::optional<Adjusted> adjusted = {}) const {
    Fit fit;
    Eigen::Matrix2d all = Eigen::Matrix2d::Zero();
    double squares = 0;
    double third = 0;
    double fourth = 0;
    double longest = 0;
    parts.resize(calls.size());
    for (Index s = 0; s < std::ssize(calls); ++s) {
      const double n = calls[s].total();
      const Eigen::Matrix2d scatter = calls[s].scatter() / std::max(n - 1, 1.0);
      parts[s] = scatter * called[s].weights;
      all += parts[s];
      for (Index t = 0; t <= s; ++t)
        squares += (t == s ? 1 : 2) * overlaps_(s, t) * parts[s].cwiseProduct(parts[t]).sum();
      if (scatter.trace() == 0) continue;
      const TraitSums& whole = trait.sums[s];
      // Missing calls also move the trait's centre, if they are one-sided. Ranks have variance ⅓.
      fit.distortion +=
          scatter.trace() * (std::abs(called[s].weights - (whole.weights * n / whole.count)) +
                             (called[s].weights * 3 * std::pow(called[s].ranks / n, 2)));
      for (std::size_t copies = 0; copies < 3; ++copies) {
        const double count = calls[s].of[copies];
        const Eigen::Vector2d point = calls[s].centred(copies);
        const double length = point.squaredNorm();
        third += count * strata_[s].third * length * point.sum();
        fourth += count * strata_[s].fourth * length * length;
        if (count > 0) longest = std::max(longest, length);
      }
    }
    fit.mean = all.trace();
    fit.distortion /= fit.mean;
    const Eigen::Array2d own = eigenvalues(all);
    const double ratio = own[1] / own[0];
    const double leading = own[0] * values_[0];
    // How much wider the tabulated shape is than this variant's, in variance.
    const double excess = all.squaredNorm() * (degrees_ * values_.square()).sum() / squares;

    // The error in the log of the tail, at a squared deviate along the leading eigenvector: the
    // first terms of Edgeworth's series, the jump of one outlier, and the mismatch of shapes.
    const auto holds = [&](double deviate) {
      const double jump = std::sqrt(deviate * longest * largest_weight_ / leading);
      const double edgeworth =
          (std::pow(third, 2) * std::pow(deviate / leading, 3) / 72) +
          (fourth * std::pow(deviate / fit.mean, 2) * std::cosh(jump / 2) / 24);
      // An adjusted statistic has its own weights, from the called samples.
      if (adjusted)
        return edgeworth + (deviate * fit.distortion / 4) <= tolerance * adjusted->share;
      return edgeworth + (deviate * ((std::abs(std::log(excess)) / 10) + (fit.distortion / 4))) <=
             tolerance;
    };
    const double deviate = adjusted ? adjusted->deviate : 1 + ((statistic - fit.mean) / leading);
    fit.holds_in_bulk = holds(bulk);
    fit.holds = fit.holds_in_bulk && (deviate <= bulk || holds(deviate));
    if (fit.holds && !adjusted)
      fit.log_tail = log_tail(ratio, 1 + (((statistic / fit.mean) - 1) * std::sqrt(excess)));
    return fit;
  }

 private:
  static constexpr Index separate = 6;
  static constexpr double tiny = 1e-100;
  static constexpr Index ratios = 17;
  static constexpr Index points = 129;
  static constexpr double points_per_unit = 32;

  /// Moments of the trait in a stratum: of the leading score, and of the root of the weight.
  struct Moments {
    double third = 0;
    double fourth = 0;
  };

  /// The eigenvalues past the sixth count as equal ones with the same sum and sum of squares.
  void keep_spectrum(const Eigen::ArrayXd& values) {
    const Index kept = std::min(separate, values.size() - 1);
    const Eigen::ArrayXd rest = values.tail(values.size() - kept);
    values_ = values.head(kept + 1);
    values_[kept] = rest.square().sum() / rest.sum();
    degrees_ = Eigen::ArrayXd::Ones(kept + 1);
    degrees_[kept] = rest.sum() / values_[kept];
  }

  [[nodiscard]] double exact_log_tail(double ratio, double x) const {
    Eigen::ArrayXd weights(2 * values_.size());
    weights << values_, ratio * values_;
    return x <= 0 ? 0
                  : ChiSquareSum(weights / (1 + ratio), degrees_.replicate(2, 1)).log_tail(x - 1);
  }

  /// At x times the mean. The table is over the ratio and the root of x, and fills as it is used.
  [[nodiscard]] double log_tail(double ratio, double x) const {
    const double across = ratio * (ratios - 1);
    const double along = std::sqrt(std::max(x, 0.0)) * points_per_unit;
    if (along >= points - 1) return exact_log_tail(ratio, x);
    const double row = std::min<double>(std::floor(across), ratios - 2);
    const double column = std::floor(along);
    const auto entry = [&](double i, double j) {
      std::atomic<double>& stored = table_[static_cast<std::size_t>((i * points) + j)];
      if (stored > 0)
        stored = std::min(0.0, exact_log_tail(i / (ratios - 1), std::pow(j / points_per_unit, 2)));
      return stored.load();
    };
    const auto in_row = [&](double i) {
      return std::lerp(entry(i, column), entry(i, column + 1), along - column);
    };
    return std::lerp(in_row(row), in_row(row + 1), across - row);
  }

  Eigen::MatrixXd scores_;
  std::vector<Moments> strata_;
  Eigen::MatrixXd overlaps_;  ///< Inner products of the strata's covariances, each of trace 1.
  Eigen::ArrayXd values_;
  Eigen::ArrayXd degrees_;
  double largest_weight_;
  mutable std::vector<std::atomic<double>> table_;
};

}  // namespace depstat::genetics
