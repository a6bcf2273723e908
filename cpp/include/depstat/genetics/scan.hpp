// A genome scan of several traits in one pass. A variant's row depends only on its calls and the
// trait: not on its neighbours, the other traits, the blocks or the threads.
#pragma once

#include "depstat/genetics/association.hpp"

namespace depstat::genetics {

/// What a scan finds for each variant. The last two are an Effect and an Outcome.
inline constexpr std::array field_names{"A1_FREQ", "N_0",      "N_1",    "N_2",    "N_CASES",
                                        "DCOR",    "BETA",     "SE",     "P",      "P_ADD",
                                        "P_DOM",   "P_SPREAD", "P_DCOV", "EFFECT", "OUTCOME"};

/// Add designs and traits, finish the columns, and then run it from any number of threads.
struct Scan {
  Scan(Index sample_count, const Settings& own)
      : samples(sample_count), settings(own), columns(sample_count) {}

  /// Writes, for each trait and field, a number for each variant. P-values are logs.
  void run(const PackedGenotypes& genotypes, double* table, Execution& execution) const {
    execution.run_workers(ceil_div(genotypes.variants, tile_width), true, [&] {
      return [&, tile = Columns::Tile(), variant = Variant(), tester = Tester(settings),
              fits = std::vector<Design::Fit>(designs.size())](Index number) mutable {
        const Index first = number * tile_width;
        columns.multiply(genotypes, first, tile);
        for (Index v = first; v < std::min(first + tile_width, genotypes.variants); ++v) {
          variant.move_to(genotypes, tile, v);
          for (std::size_t d = 0; d < designs.size(); ++d)
            designs[d].fit(variant, settings.filters, fits[d]);
          double* out = table + v;
          for (const Trait& trait : traits) {
            const Design::Fit& fit = fits[trait.design];
            for (const double field : fields(variant, fit, trait.cells.cases(fit),
                                             tester.run(trait, variant, designs, fits))) {
              *out = field;
              out += genotypes.variants;
            }
          }
        }
      };
    });
  }

  Index samples;
  Settings settings;
  Columns columns;
  std::vector<Design> designs;
  std::vector<Trait> traits;

 private:
  /// For A1, whichever allele was counted.
  static std::array<double, field_names.size()> fields(const Variant& variant,
                                                       const Design::Fit& fit, double cases,
                                                       const Association& row) {
    const bool flips = variant.counts_second();
    return {flips ? 1 - fit.frequency : fit.frequency,
            fit.counts[flips ? 2 : 0],
            fit.counts[1],
            fit.counts[flips ? 0 : 2],
            cases,
            row.dcor,
            flips ? -row.slope : row.slope,
            row.error,
            row.log_p,
            row.log_additive,
            row.log_dominance,
            row.log_spread,
            row.log_dcov,
            static_cast<double>(row.effect),
            static_cast<double>(row.outcome)};
  }
};

}  // namespace depstat::genetics
