// A genome scan. A variant's result depends only on its calls, the trait and the seed: not on its
// neighbours, on the order of the blocks, or on which allele is counted.
#pragma once

#include <mutex>

#include "depstat/genetics/variant_resampler.hpp"

namespace depstat::genetics {

struct Filters {
  double min_frequency = 0;
  double min_count = 0;
  double max_missing = 1;
};

class Scan {
 public:
  /// The samples of a `haploid` stratum have one allele, coded as two.
  Scan(Trait trait, std::vector<bool> haploid, const Filters& filters, std::uint64_t seed)
      : trait_(std::move(trait)),
        haploid_(std::move(haploid)),
        filters_(filters),
        fine_(trait_, 128),
        limit_(trait_, fine_),
        chances_(trait_.size()),
        resampler_(trait_, fine_, chances_, seed) {}

  /// With covariates, or for the mean test with the genotype distance `b`. There are `size`
  /// samples.
  Scan(const TraitModel& model, Index size, const std::vector<bool>& haploid,
       std::optional<double> b, const Filters& filters, std::uint64_t seed, Execution& execution)
      : Scan(std::apply([&](const auto& values,
                            const auto& strata) { return Trait(values, strata, execution); },
                        model.spread_over(size)),
             {}, filters, seed) {
    for (const std::int32_t parent : model.groups.parents) haploid_.push_back(haploid[parent]);
    is_split_ = model.groups.size() > model.basis.strata();
    if (trait_.distinct > 1)
      adjustment_.emplace(model, trait_, fine_, limit_.scores(), b, execution);
  }

  [[nodiscard]] Index samples() const { return std::ssize(trait_.samples); }

  /// Writes a result for each variant. Concurrent calls take turns.
  void run(const PackedGenotypes& genotypes, Association* results, Execution& execution) {
    const std::scoped_lock turn(running_);
    std::vector<std::vector<Pending>> by_tile(ceil_div(genotypes.variants, Tile::width));
    execution.run_workers(std::ssize(by_tile), true, [&] {
      return [&, walk = Walk(trait_), scratch = Scratch()](Index tile) mutable {
        const Index first = tile * Tile::width;
        walk.run(genotypes, first, has_covariates() && tests_mean());
        if (adjustment_) adjustment_->rows().sum(genotypes, first, walk, scratch.sums);
        for (Index v = first; v < std::min(first + Tile::width, genotypes.variants); ++v) {
          const auto calls = walk.calls(v - first);
          results[v] = {};
          if (!passes(calls, results[v])) continue;
          sum_called(genotypes, v, static_cast<Index>(results[v].n), scratch);
          if (auto rest = measure(genotypes, v, calls, walk.sums(v - first), scratch, results[v]))
            by_tile[tile].push_back(*rest);
        }
      };
    });
    std::vector<Pending> pending;
    for (const auto& some : by_tile) pending.insert(pending.end(), some.begin(), some.end());
    resampler_.run(genotypes, pending, adjustment_ ? &*adjustment_ : nullptr, results, execution);
  }

 private:
  struct Scratch {
    std::vector<TraitSums> called;
    std::vector<TraitSums> missing;
    std::vector<Eigen::Matrix2d> parts;
    SampleRows::Sums sums;
    std::vector<Row> uncalled;
  };

  [[nodiscard]] bool has_covariates() const { return adjustment_ && adjustment_->has_covariates(); }
  [[nodiscard]] bool tests_mean() const {
    return adjustment_ && adjustment_->mean_features() != nullptr;
  }

  /// Counts the calls into `result`, and gives it a reason if the variant is not to be tested.
  bool passes(std::span<const Calls> calls, Association& result) const {
    double alleles = 0;
    double copies = 0;
    bool varies = false;
    for (std::size_t s = 0; s < calls.size(); ++s) {
      result.n += calls[s].total();
      alleles += calls[s].total() * (haploid_[s] ? 1 : 2);
      copies += calls[s].copies() / (haploid_[s] ? 2 : 1);
      varies = varies || std::ranges::max(calls[s].of) < calls[s].total();
    }
    if (result.n == 0) return false;
    // The strata that covariates make are not the user's concern.
    if (has_covariates()) varies = std::ranges::max(pooled(calls).of) < result.n;
    result.frequency = copies / alleles;
    const auto size = static_cast<double>(trait_.size());
    const double minor = std::min(copies, alleles - copies);
    for (const auto& [fails, reason] :
         {std::pair((size - result.n) / size > filters_.max_missing, Outcome::too_many_missing),
          std::pair(!varies, Outcome::constant_genotype),
          std::pair(minor / alleles < filters_.min_frequency, Outcome::low_frequency),
          std::pair(minor < filters_.min_count, Outcome::low_count)}) {
      result.outcome = reason;
      if (fails) return false;
    }
    return true;
  }

  /// Sums the trait over the called samples, in time proportional to the missing calls unless they
  /// take nearly all of the variance.
  void sum_called(const PackedGenotypes& genotypes, Index v, Index n, Scratch& scratch) const {
    scratch.called = trait_.sums;
    if (n == trait_.size()) return;
    scratch.missing.assign(trait_.strata() + 1, {});
    genotypes.for_missing(
        v, [&](Index i) { scratch.missing[trait_.samples[i].stratum + 1].add(trait_.samples[i]); });
    for (Index s = 0; s < trait_.strata(); ++s) {
      TraitSums& sums = scratch.called[s];
      sums -= scratch.missing[s + 1];
      if (sums.deviations() >= 1e-4 * trait_.sums[s].squares) continue;
      sums = {};
      double origin = 0;
      for (const Row row : trait_.members[s]) {
        if (genotypes.code(v, row) == missing_code) continue;
        Sample sample = trait_.samples[row];
        if (sums.count == 0) origin = sample.value;
        sample.value -= origin;
        sums.add(sample);
      }
    }
  }

  /// Sums over the strata, on the called samples.
  struct Totals {
    Eigen::Matrix2d scatter = Eigen::Matrix2d::Zero();
    double deviations = 0;
    double degrees = -1;
    double balance = 0;  ///< Positive if A1 is the major allele.
    bool informative = false;

    Totals(std::span<const Calls> calls, std::span<const TraitSums> called) {
      for (std::size_t s = 0; s < calls.size(); ++s) {
        const Eigen::Matrix2d own = calls[s].scatter();
        scatter += own;
        deviations += called[s].deviations();
        degrees += std::max(calls[s].total() - 1, 0.0);
        balance += calls[s].of[2] - calls[s].of[0];
        informative = informative || (own.trace() > 0 && called[s].deviations() > 0);
      }
    }
  };

  /// Fills in the statistics, and the p-value unless that needs resampling.
  std::optional<Pending> measure(const PackedGenotypes& genotypes, Index v,
                                 std::span<const Calls> calls, const WalkSums& sums,
                                 Scratch& scratch, Association& result) const {
    const Totals totals(calls, scratch.called);
    result.outcome = Outcome::constant_trait;
    if (!totals.informative && !has_covariates()) return std::nullopt;
    result.dcor =
        std::min(1.0, std::sqrt(sums.statistic / (totals.scatter.norm() * sums.trait_norm)));
    Pending rest{.variant = v,
                 .flipped = totals.balance == 0 ? sums.products < 0 : totals.balance > 0};
    std::optional<Limit::Adjusted> adjusted;
    if (adjustment_) {
      const auto fit = adjustment_->fit(genotypes, v, pooled(calls),
                                        scratch.sums.of(v % Tile::width), scratch.uncalled);
      if (!fit || !fit->trait_varies) {
        result.dcor = std::numeric_limits<double>::quiet_NaN();
        result.outcome = fit ? Outcome::constant_trait : Outcome::collinear;
        return std::nullopt;
      }
      result.additive = fit->additive;
      if (has_covariates()) result.dcor = fit->dcor;
      // No permutation within the strata changes anything.
      if (!totals.informative) return settle(result, 0, Outcome::exact);
      result.log_p = fit->log_p;
      if (totals.balance == 0) rest.flipped = fit->additive.slope < 0;
      adjusted = {.deviate = fit->deviate, .share = fit->share};
      // Permutations ignore how a genotype follows the covariates within a group. Where it does so
      // closely, or the trait does too, they judge the adjusted statistic if that is smaller.
      if (is_split_ || fit->left < 0.95 * totals.scatter.trace()) rest.highest_ratio = fit->ratio;
      if (tests_mean()) {
        rest.is_small = adjustment_->mean_holds(pooled(calls), *fit, Limit::bulk);
        if (rest.is_small && adjustment_->mean_holds(pooled(calls), *fit, fit->deviate))
          return settle(result, fit->log_p, Outcome::gaussian);
        return rest;
      }
    } else {
      result.additive = regress(totals.scatter.sum(), sums.products, totals.deviations,
                                totals.degrees, trait_.unit);
    }

    const Limit::Fit fit =
        limit_.fit(trait_, calls, scratch.called, sums.statistic, scratch.parts, adjusted);
    if (fit.holds) return settle(result, adjusted ? result.log_p : fit.log_tail, Outcome::spectral);
    rest.ratio = std::min(sums.statistic / fit.mean, rest.highest_ratio);
    rest.is_small = fit.holds_in_bulk;
    if (calls.size() > 1) return rest;
    Calls minor = calls[0];
    if (rest.flipped) std::swap(minor.of[0], minor.of[2]);
    if (trait_.distinct == 2) {
      // The two values lie one step apart, so the smaller group follows from the variance.
      const double gap = fine_.gaps[0];
      const double n = result.n;
      const double root =
          std::sqrt(std::max(0.0, (n * n) - (4 * n * totals.deviations / (gap * gap))));
      const double log_p =
          chances_.log_table_tail(minor, std::round((n - root) / 2), sums.statistic / gap);
      return settle(result, log_p, Outcome::exact);
    }
    const bool is_whole = fit.distortion < 0.02 && result.n > 0.85 * trait_.sums[0].count;
    if (!rest.is_small && is_whole && is_smooth(minor)) rest.pooled = minor;
    return rest;
  }

  static std::nullopt_t settle(Association& result, double log_p, Outcome outcome) {
    result.log_p = log_p;
    result.outcome = outcome;
    return std::nullopt;
  }

  /// The pool rescales its values a little, which would carry a lump of them past the statistic.
  /// Lumps come from ties, and from an outlier that outweighs all other samples.
  [[nodiscard]] bool is_smooth(const Calls& minor) const {
    const double tied = static_cast<double>(trait_.largest_tie) / minor.total();
    return trait_.largest_weight < trait_.sums[0].weights / 4 &&
           (tied < 0.05 || (minor.total() - std::ranges::max(minor.of)) * (1 - tied) > 30);
  }

  Trait trait_;
  std::vector<bool> haploid_;
  Filters filters_;
  Bins fine_;
  Limit limit_;
  Chances chances_;
  VariantResampler resampler_;
  std::optional<Adjustment> adjustment_;
  bool is_split_ = false;  ///< Whether covariates have split the strata.
  std::mutex running_;
};

}  // namespace depstat::genetics
