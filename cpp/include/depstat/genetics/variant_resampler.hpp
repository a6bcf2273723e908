// The second pass of a scan: p-values by resampling, for the variants that no formula settled.
#pragma once

#include <limits>
#include <optional>
#include <span>
#include <tuple>

#include "depstat/genetics/adjustment.hpp"
#include "depstat/genetics/association.hpp"
#include "depstat/genetics/pool.hpp"
#include "depstat/genetics/table_null.hpp"

namespace depstat::genetics {

/// A variant whose p-value needs resampling.
struct Pending {
  Index variant = 0;
  bool flipped = false;           ///< Whether A1 is the major allele.
  bool is_small = false;          ///< Whether the p-value is known to lie beyond the bulk.
  double ratio = 0;               ///< Of the statistic to its mean.
  std::optional<Calls> pooled{};  ///< The calls of the minor allele, if the pool may serve.
  /// The test is of at most this ratio, which covariates set.
  double highest_ratio = std::numeric_limits<double>::max();
};

class VariantResampler {
 public:
  /// Borrows the trait and the chances.
  VariantResampler(const Trait& trait, const Bins& fine, const Chances& chances, std::uint64_t seed)
      : trait_(&trait),
        chances_(&chances),
        seed_(seed),
        // Wild outliers break the tail into lumps, of which importance sampling can miss some.
        coarse_(Bins(trait, 48).narrowed(100)),
        pool_(trait, fine, ~seed) {}

  /// Sets the p-value and the outcome of each pending variant. `adjustment` may be null.
  void run(const PackedGenotypes& genotypes, std::span<const Pending> pending,
           const Adjustment* adjustment, Association* results, Execution& execution) {
    double carriers = 0;
    for (const Pending& p : pending) {
      if (p.pooled) carriers = std::max(carriers, p.pooled->of[1] + p.pooled->of[2]);
    }
    if (carriers > 0) pool_.extend(carriers, execution);
    execution.for_each(std::ssize(pending), true, [&](Index k) {
      Association& result = results[pending[k].variant];
      std::tie(result.log_p, result.outcome) =
          resample(genotypes, pending[k], adjustment, execution);
    });
  }

 private:
  [[nodiscard]] std::pair<double, Outcome> resample(const PackedGenotypes& genotypes,
                                                    const Pending& pending,
                                                    const Adjustment* adjustment,
                                                    Execution& execution) const {
    if (pending.pooled) {
      if (auto log_p = pool_.log_tail(*pending.pooled, pending.ratio))
        return {*log_p, Outcome::permutation};
    }
    Table table = Table::Zero(coarse_.size() * trait_->strata(), 3);
    const Index two = pending.flipped ? 0 : 2;
    const std::array<Index, 4> columns{two, 0, 1, 2 - two};
    for (Index s = 0; s < trait_->strata(); ++s) {
      for (const Row row : trait_->members[s]) {
        const unsigned code = genotypes.code(pending.variant, row);
        if (code != missing_code)
          ++table((s * coarse_.size()) + coarse_.of_sample[row], columns[code]);
      }
    }
    std::uint64_t stream = 0;
    for (const double count : table.reshaped())
      stream = scramble(stream + static_cast<std::uint64_t>(count));
    Random random(seed_, stream);
    TableNull null(std::move(table), coarse_, *chances_,
                   adjustment == nullptr ? nullptr : adjustment->mean_features());
    const double ratio = null.limit_ratio(pending.highest_ratio);
    const bool is_small =
        (pending.is_small || pending.pooled) && (adjustment == nullptr || ratio > 3);
    if (!is_small) {
      if (auto log_p = null.log_by_permutations(random, execution))
        return {*log_p, Outcome::permutation};
    }
    if (auto log_p = null.log_by_importance(random, execution))
      return {*log_p, Outcome::importance};
    // Markov's inequality.
    return {std::min(0.0, -std::log(ratio)), Outcome::bound};
  }

  const Trait* trait_;
  const Chances* chances_;
  std::uint64_t seed_;
  Bins coarse_;
  Pool pool_;
};

}  // namespace depstat::genetics
