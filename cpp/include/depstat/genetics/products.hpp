// The products of each variant's allele count and heterozygote indicator with columns of numbers.
//
// A column is cut into planes of signed bytes, its digits in base 254. The sums are then exact
// integers, the same on any processor and any number of threads.
#pragma once

#include <Eigen/Core>

#include "depstat/genetics/dosages.hpp"
#include "depstat/genetics/kernels.hpp"

namespace depstat::genetics {

/// Of the allele count, and of the heterozygote indicator.
using Pair = Eigen::Vector2d;

class Columns {
 public:
  /// One thread's sums for some consecutive variants. They count the allele that looks rarer, so
  /// that a column's rounding errors meet few calls.
  struct Tile {
    std::array<bool, tile_width> counts_second{};
    /// For each column and side, a sum for each variant.
    std::vector<double> sums;
    std::vector<detail::Ints> counts;
    std::vector<detail::Ints> totals;
    std::vector<double> planes;

    [[nodiscard]] Pair pair(Index column, Index lane) const {
      const double* own = &sums[(2 * column * tile_width) + lane];
      return {own[0], own[tile_width]};
    }
  };

  explicit Columns(Index samples) : words_(ceil_div(samples, 16)) {}

  /// Adds a column that is 0 outside `samples`, and returns its number. The values are rounded in
  /// place, with a standard deviation of at most `error`. With one side, the heterozygotes' sum is
  /// 0.
  Index add(std::span<const Row> samples, Eigen::ArrayXd& values, double error, Index sides,
            int most_planes = 24) {
    rest_ = values;
    last_unit_ = std::max(values.abs().maxCoeff(), 1e-100) * 2;
    for (int count = 0; count < most_planes; ++count) {
      const double unit = last_unit_ /= 254;
      Plane& plane =
          planes_[sides - 1].emplace_back(size_, unit, Buffer<std::int8_t>(16 * words_, 0));
      const auto digits = (rest_ * (1 / unit)).rint().min(127.0).max(-127.0);
      digits_ = digits.cast<int>();
      rest_ -= unit * digits;
      std::int8_t* to = plane.digits.data();
      const int* from = digits_.data();
      // The four samples at one place of four bytes go together.
      for (const Row i : samples)
        to[(i & ~15U) | ((i & 3U) << 2U) | ((i >> 2U) & 3U)] = static_cast<std::int8_t>(*from++);
      if (rest_.square().mean() <= error * error) break;
    }
    values -= rest_;
    return size_++;
  }

  /// The values of the last column are multiples of this.
  [[nodiscard]] double last_unit() const { return last_unit_; }

  /// Lays the planes out in groups whose sums fill the registers. Call it after the last `add`.
  void finish() {
    for (const Index sides : {1, 2}) {
      std::vector<Plane>& planes = planes_[sides - 1];
      const Index most = detail::group_planes[sides - 1];
      for (Index first = 0; first < std::ssize(planes);) {
        const Index left = std::ssize(planes) - first;
        const Index width = round_up(ceil_div(left, ceil_div(left, most)), 2);
        Group& group =
            groups_.emplace_back(sides == 1 ? detail::kernels<1>(width) : detail::kernels<2>(width),
                                 width, sides, Buffer<std::int32_t>(4 * words_ * width, 0));
        const Index count = std::min(width, left);
        for (Index four = 0; four < 4 * words_; ++four) {
          for (Index k = 0; k < count; ++k)
            std::memcpy(&group.digits[(four * width) + k], &planes[first + k].digits[4 * four], 4);
        }
        for (Index k = 0; k < count; ++k, ++first) {
          planes[first].digits = {};
          for (Index side = 0; side < sides; ++side)
            terms_.emplace_back(sum_count_ + (side * width) + k, (2 * planes[first].column) + side,
                                planes[first].unit);
        }
        sum_count_ += sides * width;
      }
    }
  }

  /// For the variants from `first` on. Lanes past the last variant repeat it.
  void multiply(const PackedGenotypes& genotypes, Index first, Tile& tile) const {
    const Lanes variants = start(genotypes, first, tile);
    multiply_counts(tile, [&](Index word, detail::Ints* counts) {
      const auto load = [&](Index lane) __attribute__((always_inline)) {
        const auto calls = genotypes.load<simd::Bits>(variants[lane], 4 * word);
        const simd::Bits two = marks(calls, call_codes[tile.counts_second[lane] ? 0 : 2]);
        return marks(calls, call_codes[1]) | (two << 1U);
      };
      detail::transpose_words(load, counts);
    });
  }

  /// fill(word, counts) writes `tile_width` words of allele counts, from that one on.
  template <class Fill>
  void multiply_counts(Tile& tile, const Fill& fill) const {
    tile.counts.resize(chunk_words);
    sum(tile, std::array{1.0}, chunk_words, [&](Index begin, Index words) {
      for (Index word = 0; word < words; word += tile_width) fill(begin + word, &tile.counts[word]);
      detail::Ints* totals = tile.totals.data();
      for (const Group& group : groups_) {
        group.kernels.calls(tile.counts.data(), words, group.from(begin), totals);
        totals += group.sides * group.width;
      }
    });
  }

  /// The low and the high bytes of the dosages are multiplied apart.
  void multiply(const Dosages& dosages, Index first, Tile& tile) const {
    const Lanes variants = start(dosages, first, tile);
    tile.counts.resize(4 * byte_run);
    detail::Ints flips{};
    for (Index lane = 0; lane < tile_width; ++lane) flips[lane] = tile.counts_second[lane] ? -1 : 0;
    const std::array units{1.0 / dosage_unit, 256.0 / dosage_unit};
    sum(tile, units, byte_run / 4, [&](Index begin, Index words) {
      for (Index word = 0; word < words; word += split_words)
        split(dosages, variants, 16 * (begin + word), flips, &tile.counts[4 * word]);
      detail::Ints* totals = tile.totals.data();
      for (const Group& group : groups_) {
        for (Index side = 0; side < group.sides; ++side, totals += group.width) {
          for (Index byte = 0; byte < 2; ++byte)
            group.kernels.bytes(&tile.counts[((2 * side) + byte) * byte_run], words,
                                group.from(begin), totals + (byte * sum_count_));
        }
      }
    });
  }

 private:
  /// The transposed calls, or the four runs of the dosages' bytes, stay in the first level of
  /// cache.
  static constexpr Index chunk_words = 256;
  static constexpr Index byte_run = 128;
  /// Their sums fit in 32 bits.
  static constexpr Index exact_words = 1 << 12;
  /// Dosages are split so many words at a time.
  static constexpr Index split_words = ceil_div(dosage_lanes, 16);

  using Lanes = std::array<Index, tile_width>;

  struct Plane {
    Index column;
    double unit;
    Buffer<std::int8_t> digits;
  };

  struct Group {
    detail::Kernels kernels;
    Index width;
    Index sides;
    Buffer<std::int32_t> digits;

    [[nodiscard]] const std::int32_t* from(Index word) const { return &digits[4 * word * width]; }
  };

  /// A plane's part in a column's sum.
  struct Term {
    Index from;
    Index to;
    double unit;
  };

  template <class Genotypes>
  static Lanes start(const Genotypes& genotypes, Index first, Tile& tile) {
    Lanes variants{};
    for (Index lane = 0; lane < tile_width; ++lane) {
      variants[lane] = std::min(first + lane, genotypes.variants - 1);
      tile.counts_second[lane] = genotypes.is_mostly_first(variants[lane]);
    }
    return variants;
  }

  /// add(begin, words) adds to the tile's totals, which have a set for each of the `units`.
  void sum(Tile& tile, std::span<const double> units, Index step,
           FunctionRef<void(Index, Index)> add) const {
    tile.planes.assign(sum_count_ * tile_width, 0);
    for (Index first = 0; first < words_; first += exact_words) {
      tile.totals.assign(units.size() * sum_count_, detail::Ints{});
      for (Index begin = first; begin < std::min(words_, first + exact_words); begin += step)
        add(begin, std::min(step, words_ - begin));
      const detail::Ints* totals = tile.totals.data();
      for (const double unit : units) {
        for (Index k = 0; k < sum_count_; ++k, ++totals) {
          for (Index lane = 0; lane < tile_width; ++lane)
            tile.planes[(k * tile_width) + lane] += unit * (*totals)[lane];
        }
      }
    }
    tile.sums.assign(2 * size_ * tile_width, 0);
    for (const auto& [from, to, unit] : terms_) {
      for (Index lane = 0; lane < tile_width; ++lane)
        tile.sums[(to * tile_width) + lane] += unit * tile.planes[(from * tile_width) + lane];
    }
  }

  /// Writes each side's low and high bytes to their runs, with the samples in the digits' order.
  static void split(const Dosages dosages, const Lanes& variants, Index sample, detail::Ints flips,
                    detail::Ints* bytes) {
    // A word takes eight vectors, with two samples in each lane.
    std::array<std::array<detail::Ints, 8 * split_words>, 2> pairs;
    for (Index side = 0; side < dosages.sides; ++side) {
      for (Index done = 0; done < 16 * split_words; done += dosage_lanes) {
        const auto load = [&](Index lane) __attribute__((always_inline)) {
          __builtin_prefetch(dosages.row(variants[lane], side) +
                             std::min(sample + 256, dosages.samples));
          return dosages.load(variants[lane], side, sample + done);
        };
        detail::transpose_words(load, &pairs[side][done / 2]);
      }
    }
    for (Index k = 0; k < 8 * split_words; ++k) {
      const auto both = Dosages::sides_of(Dosage(pairs[0][k]), Dosage(pairs[dosages.sides - 1][k]),
                                          Dosage(flips));
      pairs[0][k] = detail::Ints(both[0]);
      pairs[1][k] = detail::Ints(both[1]);
    }
    for (Index side = 0; side < 2; ++side) {
      for (Index half = 0; half < 2 * split_words; ++half) {
        const detail::Ints* own = &pairs[side][(8 * (half / 2)) + (half % 2)];
        std::array square{detail::Words(own[0]), detail::Words(own[2]), detail::Words(own[4]),
                          detail::Words(own[6])};
        detail::transpose_fields(square);
        for (Index k = 0; k < 4; ++k)
          bytes[(((2 * side) + (k % 2)) * byte_run) + (2 * half) + (k / 2)] =
              detail::Ints(square[k]);
      }
    }
  }

  Index words_;
  Index size_ = 0;
  Index sum_count_ = 0;
  std::array<std::vector<Plane>, 2> planes_;
  std::vector<Group> groups_;
  std::vector<Term> terms_;
  double last_unit_ = 0;
  Eigen::ArrayXd rest_;
  Eigen::ArrayXi digits_;
};

}  // namespace depstat::genetics
