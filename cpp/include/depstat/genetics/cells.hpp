// A trait's distribution under the null: groups of samples that may be permuted, each cut into
// cells of nearly equal features. It tells where a score's normal limit fails, and gives the tail
// there.
#pragma once

#include "depstat/genetics/features.hpp"
#include "depstat/genetics/saddlepoint.hpp"

namespace depstat::genetics {

/// The error in the log of a p-value that is left uncorrected, at a normal deviate: 6% at 0.05 and
/// 24% at 1e-5. Far below that only the order of magnitude matters.
inline double tolerance(double z) {
  const double log = 1 + (z * z / 2);
  return 0.02 * log * std::max(1.0, log / 25);
}

/// Consecutive features that are tested together, and how far they are from normal.
struct FeatureSet {
  Index begin = 0;
  Index end = 0;
  /// Whether each counts in proportion to its variance, and not equally.
  bool is_scaled = false;
  /// Whether it is one variable with a normal shape.
  bool is_normal = false;
  /// The squared skewness and the excess kurtosis; for several features, Móri's and Mardia's.
  double third = 0;
  double fourth = 0;
  /// The farthest value in standard deviations, if no normal sample would reach it.
  double outlier = 0;

  [[nodiscard]] Index size() const { return end - begin; }
};

/// A sum of scores, with a coefficient for each feature of a set and each side of the genotype.
struct Contrast {
  const FeatureSet* set = nullptr;
  std::vector<Pair> coefficients{};
  Index leading = 0;  ///< The feature that adds most.
  double deviation = 0;
  double z = 0;
  /// Whether the missing calls took so much of the features that the rest may be correlated.
  bool is_distorted = false;
};

class Cells {
 public:
  struct Inputs {
    std::vector<Row> of_position;
    /// The group of each cell, in ascending order.
    std::vector<Row> groups;
    /// The samples in each, or those expected.
    Eigen::ArrayXd sizes;
    /// A row for each feature, with its mean in each cell.
    Table means;
    /// For a trait with many ties, each feature's change from the commonest value to the nearest.
    Eigen::ArrayXd steps;
    /// Whether the features' correlations differ between groups, so that only the table knows the
    /// variance of a sum of several.
    bool is_uneven = false;
    bool has_cases = false;
  };

  /// One variant's called samples in each cell, and genotypes in each group.
  struct Counts {
    bool is_known = false;
    Eigen::ArrayXd sizes;
    std::vector<ByGenotype> genotypes;
    Eigen::ArrayXd one;
    Eigen::ArrayXd two;
    Saddlepoint saddlepoint;
  };

  Cells(Inputs inputs, const Design& design, Columns& columns) : own_(std::move(inputs)) {
    std::vector<Row> groups;
    for (const Row cell : own_.of_position) {
      groups.push_back(own_.groups[cell]);
      cases_ += cell % 2;
    }
    // Cases need the counts for every variant, and other traits for few.
    if (own_.groups.back() >= design.strata.size())
      groups_.emplace(design.samples, std::move(groups), Eigen::ArrayXd(),
                      own_.has_cases ? &columns : nullptr);
    for (Row group = 0; group <= own_.groups.back() + 1; ++group)
      starts_.push_back(std::ranges::lower_bound(own_.groups, group) - own_.groups.begin());
  }

  [[nodiscard]] FeatureSet set(Index begin, Index end, bool is_scaled,
                               bool is_normal = false) const {
    FeatureSet set{.begin = begin, .end = end, .is_scaled = is_scaled, .is_normal = is_normal};
    if (begin == end) return set;
    const double count = own_.sizes.sum();
    Table values = own_.means.middleRows(begin, set.size());
    Eigen::ArrayXd variances(set.size());
    Eigen::ArrayXd squares = Eigen::ArrayXd::Zero(values.cols());
    const auto mean = [&](const Eigen::ArrayXd& of) { return (of * own_.sizes).sum() / count; };
    for (Index k = 0; k < set.size(); ++k) variances[k] = mean(values.row(k).square()) + 1e-300;
    const double largest = variances.maxCoeff();
    for (Index k = 0; k < set.size(); ++k) {
      const double unit = is_scaled ? largest : variances[k];
      values.row(k) /= std::sqrt(unit);
      variances[k] /= unit;
      squares += values.row(k).transpose().square();
    }
    for (Index k = 0; k < set.size(); ++k)
      set.third += std::pow(mean(squares * values.row(k).transpose()), 2);
    set.fourth =
        mean(squares.square()) - std::pow(variances.sum(), 2) - (2 * variances.square().sum());
    const double farthest = std::sqrt(squares.maxCoeff());
    if (farthest > std::sqrt(2 * std::log(count)) + 1) set.outlier = farthest;
    return set;
  }

  /// The contrast's normal deviate by the saddlepoint; or nothing where the first terms of
  /// Edgeworth's series, the jump of one outlier and the steps of a lattice leave the limit valid.
  std::optional<double> deviate(const Contrast& contrast, Variant& variant, const Design& design,
                                const Design::Fit& fit, Counts& counts) const {
    const FeatureSet& set = *contrast.set;
    const Pair& leading = contrast.coefficients[contrast.leading];
    const Eigen::Array3d weights(fit.weights.data());
    Eigen::Array3d points = values_of(leading);
    points = (points - ((points * weights).sum() / weights.sum())) /
             std::sqrt(leading.dot(fit.scatter * leading));
    points *= (Eigen::Array3d(fit.counts.data()) > 0).cast<double>();
    const double z = contrast.z;
    const double step = lattice_step(contrast, fit);
    const double jump =
        set.outlier > 0 ? std::cosh(std::min(50.0, z * points.abs().maxCoeff() * set.outlier / 2))
                        : 1;
    const double skew = (weights * points.cube()).sum() * z * z * z;
    const double kurtosis = (weights * (z * points).square().square()).sum();
    const double error = (set.third * skew * skew / 72) +
                         (std::max(0.0, set.fourth) * kurtosis * jump / 24) + (z * step / 8);
    const bool is_uneven = set.size() > 1 && (own_.is_uneven || contrast.is_distorted);
    if (error <= tolerance(z) && !is_uneven) return std::nullopt;

    count(variant, design, fit, counts);
    counts.one.setZero(own_.sizes.size());
    counts.two.setZero(own_.sizes.size());
    for (Index k = 0; k < set.size(); ++k) {
      const Eigen::Array3d values = values_of(contrast.coefficients[k]);
      counts.one += values[1] * own_.means.row(set.begin + k).transpose();
      counts.two += values[2] * own_.means.row(set.begin + k).transpose();
    }
    counts.saddlepoint.clear();
    for (std::size_t g = 0; g < counts.genotypes.size(); ++g) {
      const Index c = starts_[g];
      counts.saddlepoint.add_group(counts.genotypes[g], starts_[g + 1] - c, &counts.sizes[c],
                                   &counts.one[c], &counts.two[c]);
    }
    const double deviation = counts.saddlepoint.deviation();
    const double share = is_uneven ? std::min(1.0, contrast.deviation / deviation) : 1;
    // A deviate of 0 would make the standard error infinite.
    return std::max(0.1, normal_deviate(counts.saddlepoint.log_tails(share * z, share * step)));
  }

  [[nodiscard]] bool has_cases() const { return own_.has_cases; }

  /// The called cases, where they have the odd cells.
  [[nodiscard]] double cases(const Design::Fit& fit) const {
    if (!own_.has_cases) return 0;
    return cases_ - static_cast<double>(std::ranges::count_if(
                        fit.missing, [&](Row p) { return own_.of_position[p] % 2 == 1; }));
  }

  void count(Variant& variant, const Design& design, const Design::Fit& fit, Counts& counts) const {
    if (std::exchange(counts.is_known, true)) return;
    counts.sizes = own_.sizes;
    for (const Row p : fit.missing) counts.sizes[own_.of_position[p]] -= 1;
    counts.sizes = counts.sizes.max(0.0);
    counts.genotypes = fit.stratum_counts;
    if (groups_) groups_->sum(variant, design.samples, fit.missing, counts.genotypes);
  }

 private:
  /// What coefficients of the two sides give each genotype.
  static Eigen::Array3d values_of(const Pair& sides) { return {0, sides.sum(), 2 * sides[0]}; }

  /// In standard deviations: the least change when one sample takes the trait's next value, among
  /// the genotypes that add much to the variance.
  [[nodiscard]] double lattice_step(const Contrast& contrast, const Design::Fit& fit) const {
    if (own_.steps.size() == 0) return 0;
    Pair sides = Pair::Zero();
    for (Index k = 0; k < contrast.set->size(); ++k)
      sides += contrast.coefficients[k] * own_.steps[contrast.set->begin + k];
    const Eigen::Array3d values = values_of(sides);
    const Eigen::Array3d gaps =
        (values - values[std::ranges::max_element(fit.counts) - fit.counts.begin()]).abs();
    const Eigen::Array3d shares = gaps.square() * Eigen::Array3d(fit.weights.data());
    return (shares >= shares.maxCoeff() / 4).select(gaps, gaps.maxCoeff()).minCoeff() /
           contrast.deviation;
  }

  Inputs own_;
  /// Unless they are the strata.
  std::optional<Partition> groups_;
  std::vector<Index> starts_;
  double cases_ = 0;
};

}  // namespace depstat::genetics
