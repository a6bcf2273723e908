// A genome scan of several traits in one pass. A variant's row depends only on its calls and the
// trait: not on its neighbours, the other traits, the blocks or the threads.
#pragma once

#include "depstat/genetics/association.hpp"

namespace depstat::genetics {

/// What a scan finds for each variant. The last two are an Effect and an Outcome.
inline constexpr std::array field_names{
    "A1_FREQ", "N_0",   "N_1",   "N_2",      "N_CASES", "DCOR", "BETA",   "SE",
    "P",       "P_ADD", "P_DOM", "P_SPREAD", "P_DCOV",  "INFO", "EFFECT", "OUTCOME"};

/// Add designs and traits, finish the columns, and then run it from any number of threads.
struct Scan {
  Scan(Index sample_count, const Settings& own)
      : samples(sample_count), settings(own), columns(sample_count) {}

  /// Writes, for each trait and field, a number for each variant. P-values are logs.
  void run(const PackedGenotypes& genotypes, double* table, Execution& execution) const {
    run_tiles(genotypes, table, genotypes.variants, [](Index v) { return v; }, execution);
  }

  /// Variants without any doubt are scanned as hard calls, so that every format gives the same
  /// rows.
  void run(const Dosages& dosages, double* table, Execution& execution) const {
    PackedGenotypes whole{.samples = samples};
    Buffer<std::uint8_t> rows(dosages.variants * whole.row_bytes());
    std::vector<Index> numbers;
    std::vector<Index> places(dosages.variants, nowhere);
    for (Index v = 0; v < dosages.variants; ++v) {
      if (dosages.pack(v, &rows[std::ssize(numbers) * whole.row_bytes()]))
        numbers.push_back(v);
      else
        places[v] = v;
    }
    whole.data = rows.data();
    whole.variants = std::ssize(numbers);
    run_tiles(whole, table, dosages.variants, [&](Index v) { return numbers[v]; }, execution);
    run_tiles(dosages, table, dosages.variants, [&](Index v) { return places[v]; }, execution);
  }

  Index samples;
  Settings settings;
  Columns columns;
  std::vector<Design> designs;
  std::vector<Trait> traits;

 private:
  static constexpr Index nowhere = -1;

  /// `place` gives a variant's place in the table's rows, which are `length` long.
  template <class Genotypes>
  void run_tiles(const Genotypes& genotypes, double* table, Index length,
                 FunctionRef<Index(Index)> place, Execution& execution) const {
    execution.run_workers(ceil_div(genotypes.variants, tile_width), true, [&] {
      return [&, tile = Columns::Tile(), variant = Variant(), tester = Tester(settings),
              fits = std::vector<Design::Fit>(designs.size())](Index number) mutable {
        const Index first = number * tile_width;
        bool is_multiplied = false;
        for (Index v = first; v < std::min(first + tile_width, genotypes.variants); ++v) {
          if (place(v) == nowhere) continue;
          if (!std::exchange(is_multiplied, true)) columns.multiply(genotypes, first, tile);
          variant.move_to(genotypes, tile, v);
          test(variant, tester, fits, table + place(v), length);
        }
      };
    });
  }

  [[gnu::noinline]] void test(Variant& variant, Tester& tester, std::span<Design::Fit> fits,
                              double* out, Index length) const {
    for (std::size_t d = 0; d < designs.size(); ++d)
      designs[d].fit(variant, settings.filters, fits[d]);
    for (const Trait& trait : traits) {
      const Design::Fit& fit = fits[trait.design];
      for (const double field : fields(variant, fit, trait.cells.cases(fit),
                                       tester.run(trait, variant, designs, fits))) {
        *out = field;
        out += length;
      }
    }
  }

  /// For A1, whichever allele was counted.
  static std::array<double, field_names.size()> fields(const Variant& variant,
                                                       const Design::Fit& fit, double cases,
                                                       const Association& row) {
    const bool flips = variant.counts_second();
    const ByGenotype counts = rounded(fit.counts);
    return {flips ? 1 - fit.quality.frequency : fit.quality.frequency,
            counts[flips ? 2 : 0],
            counts[1],
            counts[flips ? 0 : 2],
            cases,
            row.dcor,
            flips ? -row.slope : row.slope,
            row.error,
            row.log_p,
            row.log_additive,
            row.log_dominance,
            row.log_spread,
            row.log_dcov,
            fit.quality.info,
            static_cast<double>(row.effect),
            static_cast<double>(row.outcome)};
  }
};

}  // namespace depstat::genetics
