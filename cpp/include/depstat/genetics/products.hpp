// The products of each variant's allele count and heterozygote indicator with columns of numbers.
//
// A column is cut into planes of signed bytes, its digits in base 254. The sums are then exact
// integers, the same on any processor and any number of threads. Each lane of a vector holds a
// variant, so one multiplication takes four samples of a whole tile of variants.
#pragma once

#include <Eigen/Core>

#include "depstat/genetics/packed.hpp"

namespace depstat::genetics {

/// The variants in a tile.
inline constexpr Index tile_width = 2 * simd::lanes;

namespace detail {

using Ints = std::int32_t __attribute__((vector_size(sizeof(simd::Pack))));
using Shorts = std::int16_t __attribute__((vector_size(sizeof(simd::Pack))));

/// Sums of products of unsigned and signed bytes, in 16 bits.
struct ShortSums {
  /// A word of 16 samples adds at most 4 × 2 × 2 × 127.
  static constexpr Index most_words = 16;
  Shorts sums{};

  void add(Ints calls, Ints digits) {
#ifdef __AVX512BW__
    sums += Shorts(_mm512_maddubs_epi16(__m512i(calls), __m512i(digits)));
#elif defined(__AVX2__)
    sums += Shorts(_mm256_maddubs_epi16(__m256i(calls), __m256i(digits)));
#else
    sums += ((Shorts(calls) & 255) * ((Shorts(digits) << 8) >> 8)) +
            ((Shorts(calls) >> 8) * (Shorts(digits) >> 8));
#endif
  }

  [[nodiscard]] Ints total() const { return ((Ints(sums) << 16) >> 16) + (Ints(sums) >> 16); }
};

#ifdef __AVX512F__
/// The same in one instruction, which not every processor with AVX-512 has. In assembly it needs no
/// compiler flag that would let it into other code.
struct VnniSums {
  static constexpr Index most_words = 1 << 20;
  Ints sums{};

  void add(Ints calls, Ints digits) {
    Ints next = sums;
    asm("vpdpbusd %2, %1, %0" : "+v"(next) : "v"(calls), "v"(digits));
    sums = next;
  }

  [[nodiscard]] Ints total() const { return sums; }
};

inline constexpr Index registers_for_sums = 24;
#else
inline constexpr Index registers_for_sums = 12;
#endif

/// Adds to `totals` the products of `words` of allele counts with a group of planes: first those of
/// the counts, and then, with two Sides, those of the heterozygotes.
template <class Sums, Index Sides, Index Planes>
void multiply(const Ints* counts, Index words, const std::int32_t* digits, Ints* totals) {
  for (Index begin = 0; begin < words; begin += Sums::most_words) {
    std::array<Sums, Sides * Planes> sums{};
    for (Index word = begin; word < std::min(words, begin + Sums::most_words); ++word) {
      Ints rest = counts[word];
#pragma GCC unroll 1
      for (int place = 0; place < 4; ++place, rest >>= 2, digits += Planes) {
        const Ints count = rest & 0x03030303;
        const Ints heterozygous = rest & 0x01010101;
        simd::unroll<Planes>([&](auto plane) __attribute__((always_inline)) {
          const Ints four = digits[plane] - Ints{};
          sums[plane].add(count, four);
          if constexpr (Sides == 2) sums[Planes + plane].add(heterozygous, four);
        });
      }
    }
    simd::unroll<Sides * Planes>(
        [&](auto k) __attribute__((always_inline)) { totals[k] += sums[k].total(); });
  }
}

using Multiply = void (*)(const Ints*, Index, const std::int32_t*, Ints*);

/// The kernel for an even number of planes.
template <Index Sides>
Multiply kernel(Index planes) {
  Multiply found = nullptr;
  simd::unroll<registers_for_sums / Sides / 2>([&](auto k) {
    if (planes != 2 * (k + 1)) return;
    found = multiply<ShortSums, Sides, 2 * (k + 1)>;
#ifdef __AVX512F__
    if (__builtin_cpu_supports("avx512vnni")) found = multiply<VnniSums, Sides, 2 * (k + 1)>;
#endif
  });
  return found;
}

}  // namespace detail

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
      const Index most = detail::registers_for_sums / sides;
      for (Index first = 0; first < std::ssize(planes);) {
        const Index left = std::ssize(planes) - first;
        const Index width = round_up(ceil_div(left, ceil_div(left, most)), 2);
        Group& group =
            groups_.emplace_back(sides == 1 ? detail::kernel<1>(width) : detail::kernel<2>(width),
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
    std::array<Index, tile_width> variants{};
    for (Index lane = 0; lane < tile_width; ++lane) {
      variants[lane] = std::min(first + lane, genotypes.variants - 1);
      tile.counts_second[lane] = genotypes.is_mostly_first(variants[lane]);
    }
    tile.counts.resize(chunk_words);
    tile.planes.assign(sum_count_ * tile_width, 0);
    for (Index begin = 0; begin < words_; begin += chunk_words) {
      const Index words = std::min(chunk_words, words_ - begin);
      for (Index word = 0; word < words; word += tile_width)
        transpose(genotypes, variants, begin + word, tile, &tile.counts[word]);
      if (begin % exact_words == 0) tile.totals.assign(sum_count_, detail::Ints{});
      detail::Ints* totals = tile.totals.data();
      for (const Group& group : groups_) {
        group.multiply(tile.counts.data(), words, &group.digits[4 * begin * group.width], totals);
        totals += group.sides * group.width;
      }
      if (begin + words < words_ && (begin + words) % exact_words != 0) continue;
      for (Index k = 0; k < sum_count_; ++k) {
        for (Index lane = 0; lane < tile_width; ++lane)
          tile.planes[(k * tile_width) + lane] += tile.totals[k][lane];
      }
    }
    tile.sums.assign(2 * size_ * tile_width, 0);
    for (const auto& [from, to, unit] : terms_) {
      for (Index lane = 0; lane < tile_width; ++lane)
        tile.sums[(to * tile_width) + lane] += unit * tile.planes[(from * tile_width) + lane];
    }
  }

 private:
  /// The transposed calls stay in the first level of cache.
  static constexpr Index chunk_words = 256;
  /// Their sums fit in 32 bits.
  static constexpr Index exact_words = 1 << 18;

  struct Plane {
    Index column;
    double unit;
    Buffer<std::int8_t> digits;
  };

  struct Group {
    detail::Multiply multiply;
    Index width;
    Index sides;
    Buffer<std::int32_t> digits;
  };

  /// A plane's part in a column's sum.
  struct Term {
    Index from;
    Index to;
    double unit;
  };

  /// Turns `tile_width` words of each variant into allele counts, with a lane for each variant.
  static void transpose(const PackedGenotypes& genotypes,
                        const std::array<Index, tile_width>& variants, Index word, const Tile& tile,
                        detail::Ints* counts) {
    std::array<std::array<simd::Pack, simd::lanes>, 2> squares;
    simd::unroll<tile_width>([&](auto lane) __attribute__((always_inline)) {
      const auto calls = genotypes.load<simd::Bits>(variants[lane], 4 * word);
      const simd::Bits two = marks(calls, call_codes[tile.counts_second[lane] ? 0 : 2]);
      squares[lane % 2][lane / 2] = simd::from_bits(marks(calls, call_codes[1]) | (two << 1U));
    });
    simd::transpose(squares[0]);
    simd::transpose(squares[1]);
    constexpr std::uint64_t low = 0xFFFFFFFFU;
    for (Index k = 0; k < simd::lanes; ++k) {
      const simd::Bits even = simd::to_bits(squares[0][k]);
      const simd::Bits odd = simd::to_bits(squares[1][k]);
      counts[2 * k] = detail::Ints((even & low) | (odd << 32U));
      counts[(2 * k) + 1] = detail::Ints((even >> 32U) | (odd & ~low));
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
