// The genotypes of a mixed model, and their products with columns over samples or over variants.
// A product with the kinship matrix is one of each, so that matrix is never formed.
#pragma once

#include <numeric>

#include "depstat/genetics/variant.hpp"

namespace depstat::genetics {

/// It takes two bits a genotype. Variants are added by one thread.
class Panel {
 public:
  /// It holds the `samples`, in ascending order, of so many that are genotyped.
  Panel(std::span<const Row> samples, Index genotyped)
      : samples_(std::ssize(samples)),
        stripes_(ceil_div(samples_, stripe_samples)),
        masks_(ceil_div(genotyped, 32)),
        row_((stripes_ * stripe_samples / 32) + 1) {
    for (const Row sample : samples) masks_[sample / 32] |= std::uint64_t{3} << (2 * (sample % 32));
  }

  [[nodiscard]] Index samples() const { return samples_; }
  [[nodiscard]] Index variants() const { return variants_; }

  /// Adds a variant if it has so many copies of either allele and so few missing calls. Those
  /// become the genotype nearest to the mean. Returns its counts of the genotypes, or zeros.
  ByGenotype add(const PackedGenotypes& genotypes, Index variant, double min_count,
                 double most_missing) {
    std::array<Index, 4> found{};
    for (Index word = 0; word < std::ssize(masks_); ++word) {
      const auto calls = genotypes.load<std::uint64_t>(variant, 8 * word);
      for (unsigned code = 0; code < 3; ++code)
        found[code] += std::popcount(marks(calls, code) & masks_[word]);
    }
    const auto missing = static_cast<double>(found[missing_code]);
    const double called = static_cast<double>(samples_) - missing;
    ByGenotype counts{0, static_cast<double>(found[call_codes[1]]),
                      static_cast<double>(found[call_codes[2]])};
    counts[0] = called - counts[1] - counts[2];
    // Counting the rarer allele keeps the sums' rounding errors small.
    const bool flips = counts[2] > counts[0];
    if (flips) std::swap(counts[0], counts[2]);
    const double copies = sides_of(counts)[0];
    if (missing > most_missing || copies < min_count || counts[1] == called) return {};
    const bool is_even = copies > called / 2;
    counts[is_even ? 1 : 0] += missing;

    std::ranges::fill(row_, 0);
    for (Index word = 0, bit = 0; word < std::ssize(masks_); ++word) {
      const auto calls = genotypes.load<std::uint64_t>(variant, 8 * word);
      const std::uint64_t own =
          extracted(marks(calls, call_codes[1]) | (is_even ? marks(calls, missing_code) : 0) |
                        (marks(calls, call_codes[flips ? 0 : 2]) << 1U),
                    masks_[word]);
      row_[bit / 64] |= own << (bit % 64);
      if (bit % 64 != 0) row_[(bit / 64) + 1] |= own >> (64 - (bit % 64));
      bit += std::popcount(masks_[word]);
    }
    if (variants_ % 16 == 0) bands_.emplace_back(16 * stripes_);
    for (Index stripe = 0; stripe < stripes_; ++stripe)
      std::memcpy(&bands_.back()[(16 * stripe) + (variants_ % 16)], &row_[stripe * simd::lanes],
                  sizeof(detail::Words));
    ++variants_;
    return counts;
  }

  /// Each of the `count` rows of `values` has an entry for each sample. Writes, for each and for so
  /// many sides, a row with its product with each variant.
  void sum_over_samples(const double* values, Index count, Index sides, double* out,
                        Execution& execution) const {
    const Columns columns = columns_of(values, count, samples_, sides);
    execution.run_workers(ceil_div(variants_, tile_width), true, [&] {
      return [&, tile = Columns::Tile()](Index number) mutable {
        const Index first = number * tile_width;
        const detail::Words* band = &bands_[first / 16][first % 16];
        columns.multiply_counts(tile, [&](Index word, detail::Ints* counts) {
          prefetch((first / 16) + 1, word / tile_width);
          const detail::Words* rows = band + (16 * (word / tile_width));
          detail::transpose_words([=](Index lane) { return rows[lane]; }, counts);
        });
        for (Index side = 0; side < sides; ++side) {
          for (Index k = 0; k < count; ++k) {
            for (Index lane = 0; lane < std::min(tile_width, variants_ - first); ++lane)
              out[(((side * count) + k) * variants_) + first + lane] = tile.pair(k, lane)[side];
          }
        }
      };
    });
  }

  /// Each row of `values` has an entry for each variant. Writes a row for each, with its product
  /// with each sample's allele counts; or, after the first `additive` rows, with its heterozygotes.
  void sum_over_variants(const double* values, Index count, Index additive, double* out,
                         Execution& execution) const {
    const std::array<Index, 3> bounds{0, additive, count};
    const std::array sides{
        columns_of(values, additive, variants_, 1),
        columns_of(values + (additive * variants_), count - additive, variants_, 1)};
    const Index words = round_up(std::ssize(bands_), tile_width);
    execution.run_workers(stripes_, true, [&] {
      // Lane l of run j holds the stripe's sample 16 l + j.
      return [&, tile = Columns::Tile(),
              runs = std::vector<detail::Words>(16 * words)](Index stripe) mutable {
        for (Index word = 0; word < std::ssize(bands_); ++word) {
          prefetch(word + 4, stripe);
          std::array<detail::Words, 16> square;
          std::copy_n(&bands_[word][16 * stripe], 16, square.begin());
          detail::transpose_fields(square);
          for (Index j = 0; j < 16; ++j) runs[(j * words) + word] = square[j];
        }
        for (Index side = 0; side < (additive < count ? 2 : 1); ++side) {
          // A count's low bit marks a heterozygote.
          const std::uint32_t bits = side == 0 ? ~0U : 0x55555555U;
          for (Index j = 0; j < 16; ++j) {
            sides[side].multiply_counts(tile, [&](Index word, detail::Ints* counts) {
              for (Index k = 0; k < tile_width; ++k)
                counts[k] = detail::Ints(runs[(j * words) + word + k] & bits);
            });
            for (Index lane = 0; lane < tile_width; ++lane) {
              const Index sample = (stripe * stripe_samples) + (16 * lane) + j;
              for (Index k = bounds[side]; k < bounds[side + 1] && sample < samples_; ++k)
                out[(k * samples_) + sample] = tile.pair(k - bounds[side], lane)[0];
            }
          }
        }
      };
    });
  }

 private:
  /// The samples in one vector.
  static constexpr Index stripe_samples = 16 * tile_width;

  /// Into the second level of cache, since each band lies apart from the last.
  void prefetch(Index band, Index stripe) const {
    if (band >= std::ssize(bands_)) return;
    for (Index k = 0; k < 16; ++k) __builtin_prefetch(&bands_[band][(16 * stripe) + k], 0, 2);
  }

  /// The bits under the mask, moved together.
  static std::uint64_t extracted(std::uint64_t bits, std::uint64_t mask) {
    if (~mask == 0) return bits;
#ifdef __BMI2__
    return _pext_u64(bits, mask);
#else
    std::uint64_t kept = 0;
    for (std::uint64_t to = 1; mask != 0; mask &= mask - 1, to <<= 1U)
      kept |= (bits & mask & -mask) != 0 ? to : 0;
    return kept;
#endif
  }

  /// Rounded to about 16 bits, which is far below what an iterative solution needs.
  static Columns columns_of(const double* values, Index count, Index size, Index sides) {
    Columns columns(size);
    std::vector<Row> all(size);
    std::iota(all.begin(), all.end(), 0);
    Eigen::ArrayXd column;
    for (Index k = 0; k < count; ++k) {
      column = Eigen::ArrayXd::Map(values + (k * size), size);
      columns.add(all, column, 5e-4 * std::sqrt(column.square().mean()), sides, 3);
    }
    columns.finish();
    return columns;
  }

  Index samples_;
  Index variants_ = 0;
  Index stripes_;
  std::vector<std::uint64_t> masks_;
  std::vector<std::uint64_t> row_;
  /// A band has 16 variants: for each stripe of samples, a vector of each one's allele counts.
  std::vector<std::vector<detail::Words>> bands_;
};

}  // namespace depstat::genetics
