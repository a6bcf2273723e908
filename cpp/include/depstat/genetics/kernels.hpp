// Exact sums of products of bytes. Each lane of a vector holds four samples of one variant, so one
// multiplication serves a whole tile of variants.
#pragma once

#include "depstat/support/simd.hpp"

namespace depstat::genetics {

/// The variants in a tile.
inline constexpr Index tile_width = 2 * simd::lanes;

namespace detail {

using Ints = std::int32_t __attribute__((vector_size(sizeof(simd::Pack))));
using Words = std::uint32_t __attribute__((vector_size(sizeof(simd::Pack))));
using Shorts = std::int16_t __attribute__((vector_size(sizeof(simd::Pack))));

/// Sums of products of allele counts and signed bytes, in 16 bits.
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

/// The same of any unsigned bytes, two of whose products would not fit in 16 bits.
struct WideSums {
  Ints sums{};

  void add(Ints bytes, Ints digits) {
    sums += pair_products(Shorts(bytes) & 255, (Shorts(digits) << 8) >> 8) +
            pair_products((Shorts(bytes) >> 8) & 255, Shorts(digits) >> 8);
  }

  static Ints pair_products(Shorts a, Shorts b) {
#ifdef __AVX512BW__
    return Ints(_mm512_madd_epi16(__m512i(a), __m512i(b)));
#elif defined(__AVX2__)
    return Ints(_mm256_madd_epi16(__m256i(a), __m256i(b)));
#else
    const auto low = [](Shorts some) { return Words((Ints(some) << 16) >> 16); };
    return Ints((low(a) * low(b)) + (Words(Ints(a) >> 16) * Words(Ints(b) >> 16)));
#endif
  }
};

#ifdef __AVX512F__
/// Either in one instruction, which not every processor with AVX-512 has. In assembly it needs no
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

/// For one side and for two, the most planes whose sums stay in the registers.
inline constexpr std::array<Index, 2> group_planes{24, 12};
#else
inline constexpr std::array<Index, 2> group_planes{12, 4};
#endif

/// Adds to `totals` the products of `words` of allele counts with a group of planes: first those of
/// the counts, and then, with two Sides, those of the heterozygotes.
template <class Sums, Index Sides, Index Planes>
void multiply_calls(const Ints* counts, Index words, const std::int32_t* digits, Ints* totals) {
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

/// The same of one byte of each dosage, where a word's 16 samples take four vectors.
template <class Sums, Index Planes>
void multiply_bytes(const Ints* bytes, Index words, const std::int32_t* digits, Ints* totals) {
  std::array<Sums, Planes> sums{};
  for (Index four = 0; four < 4 * words; ++four, digits += Planes) {
    simd::unroll<Planes>([&](auto plane) __attribute__((always_inline)) {
      sums[plane].add(bytes[four], digits[plane] - Ints{});
    });
  }
  simd::unroll<Planes>([&](auto k) __attribute__((always_inline)) { totals[k] += sums[k].sums; });
}

using Multiply = void (*)(const Ints*, Index, const std::int32_t*, Ints*);

struct Kernels {
  Multiply calls = nullptr;
  Multiply bytes = nullptr;
};

/// For an even number of planes.
template <Index Sides>
Kernels kernels(Index planes) {
  Kernels found;
  simd::unroll<group_planes[Sides - 1] / 2>([&](auto k) {
    constexpr Index width = 2 * (k + 1);
    if (planes != width) return;
    found = {.calls = multiply_calls<ShortSums, Sides, width>,
             .bytes = multiply_bytes<WideSums, width>};
#ifdef __AVX512F__
    if (__builtin_cpu_supports("avx512vnni")) {
      found = {.calls = multiply_calls<VnniSums, Sides, width>,
               .bytes = multiply_bytes<VnniSums, width>};
    }
#endif
  });
  return found;
}

/// Makes the 32-bit words of `load(lane)` that lane of consecutive vectors.
template <class Load>
[[gnu::always_inline]] inline void transpose_words(const Load& load, Ints* out) {
  std::array<std::array<simd::Pack, simd::lanes>, 2> squares;
  simd::unroll<tile_width>([&](auto lane) __attribute__((always_inline)) {
    squares[lane % 2][lane / 2] = simd::Pack(load(lane));
  });
  simd::transpose(squares[0]);
  simd::transpose(squares[1]);
  constexpr std::uint64_t low = 0xFFFFFFFFU;
  for (Index k = 0; k < simd::lanes; ++k) {
    const simd::Bits even = simd::to_bits(squares[0][k]);
    const simd::Bits odd = simd::to_bits(squares[1][k]);
    out[2 * k] = Ints((even & low) | (odd << 32U));
    out[(2 * k) + 1] = Ints((even >> 32U) | (odd & ~low));
  }
}

/// In each lane, transposes the square whose rows are the words and whose entries are their fields.
template <std::size_t Size, Index Step = 1>
[[gnu::always_inline]] inline void transpose_fields(std::array<Words, Size>& rows) {
  if constexpr (Step < Index{Size}) {
    constexpr unsigned bits = 32 / Size * Step;
    constexpr std::uint32_t low = 0xFFFFFFFFU / ((1U << bits) + 1);
    simd::unroll<Size>([&](auto k) __attribute__((always_inline)) {
      if constexpr ((k & Step) == 0) {
        const Words a = rows[k];
        const Words b = rows[k + Step];
        rows[k] = (a & low) | ((b << bits) & ~low);
        rows[k + Step] = ((a >> bits) & low) | (b & ~low);
      }
    });
    transpose_fields<Size, 2 * Step>(rows);
  }
}

}  // namespace detail
}  // namespace depstat::genetics
