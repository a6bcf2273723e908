// A trait's distribution under the null: groups of samples that may be permuted, each cut into
// cells of nearly equal features. It tells where a score's normal limit fails, and gives the tail
// there.
#pragma once

#include "depstat/genetics/feature_set.hpp"
#include "depstat/genetics/features.hpp"
#include "depstat/genetics/saddlepoint.hpp"

namespace depstat::genetics {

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
    std::vector<Law> laws;
    /// For dosages, the laws of one combination of the sides.
    Pair matched_side;
    std::vector<Law> matched;
    std::vector<double> one;
    std::vector<double> two;
    Saddlepoint saddlepoint;
  };

  Cells(Inputs inputs, const Design& design, Columns& columns) : own_(std::move(inputs)) {
    std::vector<Row> groups;
    for (const Row cell : own_.of_position) {
      groups.push_back(own_.groups[cell]);
      cases_ += cell % 2;
    }
    if (own_.groups.back() >= design.strata.size())
      groups_.emplace(design.samples, std::move(groups), Eigen::ArrayXd(), columns);
    for (Row group = 0; group <= own_.groups.back() + 1; ++group)
      starts_.push_back(std::ranges::lower_bound(own_.groups, group) - own_.groups.begin());
  }

  [[nodiscard]] FeatureSet set(Index begin, Index end, bool is_scaled,
                               bool is_normal = false) const {
    FeatureSet set{.begin = begin, .end = end, .is_scaled = is_scaled, .is_normal = is_normal};
    set.measure(own_.means.middleRows(begin, set.size()), own_.sizes, starts_);
    return set;
  }

  /// The contrast's normal deviate by the saddlepoint; or nothing if the limit's error is at most
  /// `slack` tolerances. `ordinary` is the fit without weights, if there is one.
  std::optional<double> deviate(const Contrast& contrast, Variant& variant, const Design& design,
                                const Design::Fit& ordinary, Counts& counts,
                                double slack = 1) const {
    const FeatureSet& set = *contrast.set;
    const double z = contrast.z;
    const Pair& side = contrast.coefficients[contrast.leading];
    const bool is_uneven = set.size() > 1 && (own_.is_uneven || contrast.is_distorted);
    count(variant, design, ordinary, counts);
    // A variant may lie in groups whose variance is above the model's, if only by chance. The
    // groups' scatter counts as far as the covariates leave it. Cases' cells are the model's own.
    const bool has_own_variance = is_uneven || (counts.laws.size() > 1 && !own_.has_cases);
    double left = 1;
    double step = 0;
    const auto limit_holds = [&](std::span<const Law> laws, const Law& typical) {
      step = lattice_step(contrast, typical);
      if (is_uneven) return false;
      const Departure departure(contrast, laws);
      left = std::min(1.0, side.dot(ordinary.scatter * side) /
                               (departure.squares * contrast.length * contrast.length));
      const double excess =
          has_own_variance ? std::max(0.0, 1 - (1 / (left * departure.variance))) : 0;
      return departure.error + (excess * z * z / 2) + (z * step / 8) <= slack * tolerance(z);
    };
    // Dosages have lighter tails than the genotypes that they are the means of.
    if (limit_holds(counts.laws, {.counts = ordinary.counts})) return std::nullopt;
    const std::span<const Law> laws = laws_along(side, variant, design, counts);
    if (variant.is_imputed() && limit_holds(laws, widest(laws, side))) return std::nullopt;

    count_cells(ordinary, counts);
    counts.saddlepoint.clear();
    for (std::size_t g = 0; g < laws.size(); ++g) {
      const Index first = starts_[g];
      const Index cells = starts_[g + 1] - first;
      counts.one.assign(cells, 0);
      counts.two.assign(cells, 0);
      for (Index k = 0; k < set.size(); ++k) {
        const Eigen::Array3d values = laws[g].values(contrast.coefficients[k]);
        const double* means = &own_.means(set.begin + k, first);
        for (Index c = 0; c < cells; ++c) {
          counts.one[c] += (values[1] - values[0]) * means[c];
          counts.two[c] += (values[2] - values[0]) * means[c];
        }
      }
      counts.saddlepoint.add_group(laws[g].counts, cells, &counts.sizes[first], counts.one.data(),
                                   counts.two.data());
    }
    const double deviation = counts.saddlepoint.deviation() * std::sqrt(left);
    const double share = has_own_variance ? std::min(1.0, contrast.deviation / deviation) : 1;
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
    counts.genotypes = fit.stratum_counts;
    if (groups_) groups_->sum(variant, design.samples, fit.missing, counts.genotypes);
    counts.laws.resize(counts.genotypes.size());
    for (std::size_t g = 0; g < counts.laws.size(); ++g)
      counts.laws[g].counts = counts.genotypes[g];
    counts.matched_side.setZero();
  }

  /// Each group's law, for one combination of the sides. Call `count` first.
  std::span<const Law> laws_along(const Pair& side, Variant& variant, const Design& design,
                                  Counts& counts) const {
    if (!variant.is_imputed()) return counts.laws;
    if (std::abs(counts.matched_side.dot(side.normalized())) < 1 - 1e-12) {
      counts.matched_side = side.normalized();
      match_dosages(variant, counts.matched_side, design.samples,
                    groups_ ? *groups_ : design.strata, counts.laws, counts.matched);
    }
    return counts.matched;
  }

  void count_cells(const Design::Fit& fit, Counts& counts) const {
    counts.sizes = own_.sizes;
    for (const Row p : fit.missing) counts.sizes[own_.of_position[p]] -= 1;
    counts.sizes = counts.sizes.max(0.0);
  }

 private:
  /// The law that adds most to a score's variance.
  static const Law& widest(std::span<const Law> laws, const Pair& side) {
    return *std::ranges::max_element(laws, {}, [&](const Law& law) {
      if (total(law.counts) == 0) return 0.0;
      return ((law.values(side) - side.dot(law.mean())).square() *
              Eigen::Array3d(law.counts.data()))
          .sum();
    });
  }

  /// In standard deviations: the least change when one sample takes the trait's next value, among
  /// the genotypes that add much to the variance.
  [[nodiscard]] double lattice_step(const Contrast& contrast, const Law& law) const {
    if (own_.steps.size() == 0) return 0;
    Pair sides = Pair::Zero();
    for (Index k = 0; k < contrast.set->size(); ++k)
      sides += contrast.coefficients[k] * own_.steps[contrast.set->begin + k];
    const Eigen::Array3d values = law.values(sides);
    const Eigen::Array3d gaps =
        (values - values[std::ranges::max_element(law.counts) - law.counts.begin()]).abs();
    const Eigen::Array3d shares = gaps.square() * Eigen::Array3d(law.counts.data());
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
