// The widest vector of doubles that the translation unit is compiled for.
#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

#ifdef __SSE2__
#include <immintrin.h>
#endif

namespace depstat {

using Index = std::ptrdiff_t;

constexpr Index ceil_div(Index count, Index step) { return (count + step - 1) / step; }
constexpr Index round_up(Index count, Index step) { return ceil_div(count, step) * step; }

namespace simd {

#ifdef __AVX512F__
inline constexpr Index lanes = 8;
#define DEPSTAT_X86(operation) _mm512_##operation##_pd
#elif defined(__AVX__)
inline constexpr Index lanes = 4;
#define DEPSTAT_X86(operation) _mm256_##operation##_pd
#elif defined(__SSE2__)
inline constexpr Index lanes = 2;
#define DEPSTAT_X86(operation) _mm_##operation##_pd
#else
inline constexpr Index lanes = 2;
#endif

using Pack = double __attribute__((vector_size(lanes * sizeof(double))));
using Mask = decltype(Pack{} < Pack{});
using Bits = std::uint64_t __attribute__((vector_size(lanes * sizeof(double))));

/// Calls `body` with each compile-time index below Count, so arrays of packs stay in registers.
template <Index Count, class Body>
[[gnu::always_inline]] inline void unroll(const Body& body) {
  [&]<Index... I>(std::integer_sequence<Index, I...>) __attribute__((always_inline)) {
    (body(std::integral_constant<Index, I>{}), ...);
  }(std::make_integer_sequence<Index, Count>{});
}

inline Pack load(const double* from) {
  Pack pack;
  std::memcpy(&pack, from, sizeof pack);
  return pack;
}

inline Pack load(const float* from) {
#ifdef __AVX512F__
  return _mm512_cvtps_pd(_mm256_loadu_ps(from));
#elif defined(__AVX__)
  return _mm256_cvtps_pd(_mm_loadu_ps(from));
#else
  return Pack{from[0], from[1]};
#endif
}

inline void store(double* to, Pack pack) { std::memcpy(to, &pack, sizeof pack); }
inline Pack broadcast(double value) { return value - Pack{}; }
inline Bits to_bits(Pack pack) { return reinterpret_cast<Bits>(pack); }
inline Pack from_bits(Bits bits) { return reinterpret_cast<Pack>(bits); }
inline Pack abs(Pack pack) { return from_bits(to_bits(pack) & (~std::uint64_t{0} >> 1U)); }

inline std::uint8_t first_lanes(Index count) {
  return static_cast<std::uint8_t>((1U << static_cast<unsigned>(count)) - 1);
}

/// The first `count` values at `from`, and `filler` in the remaining lanes.
inline Pack load_first(const double* from, Index count, double filler) {
  if (count >= lanes) return load(from);
  Pack pack = broadcast(filler);
#ifdef __AVX512F__
  pack = _mm512_mask_loadu_pd(pack, first_lanes(count), from);
#else
  for (Index lane = 0; lane < count; ++lane) pack[lane] = from[lane];
#endif
  return pack;
}

/// The first `count` values at steps of `stride`, and 0 in the remaining lanes.
template <class T>
[[gnu::always_inline]] inline Pack load_every(const T* from, Index stride, Index count) {
  if (stride == 1 && count >= lanes) return load(from);
  return [&]<Index... I>(std::integer_sequence<Index, I...>) __attribute__((always_inline)) {
    return Pack{(I < count ? static_cast<double>(from[I * stride]) : 0)...};
  }(std::make_integer_sequence<Index, lanes>{});
}

inline void store_first(double* to, Index count, Pack pack) {
  if (count >= lanes) {
    store(to, pack);
    return;
  }
#ifdef __AVX512F__
  _mm512_mask_storeu_pd(to, first_lanes(count), pack);
#else
  for (Index lane = 0; lane < count; ++lane) to[lane] = pack[lane];
#endif
}

/// Stores the lanes whose bits are set, one after another, and returns their number.
inline Index store_chosen(double* to, unsigned bits, Pack pack) {
  const Index count = std::popcount(bits);
#ifdef __AVX512F__
  _mm512_mask_storeu_pd(to, first_lanes(count), _mm512_maskz_compress_pd(bits, pack));
#else
  for (; bits != 0; bits &= bits - 1) *to++ = pack[std::countr_zero(bits)];
#endif
  return count;
}

/// 0, 1, 2 and so on.
inline Pack lane_numbers() {
  Pack numbers{};
  unroll<lanes>([&](auto lane) { numbers[Index{lane}] = lane; });
  return numbers;
}

#ifdef DEPSTAT_X86
inline Pack min(Pack a, Pack b) { return DEPSTAT_X86(min)(a, b); }
inline Pack max(Pack a, Pack b) { return DEPSTAT_X86(max)(a, b); }
inline Pack sqrt(Pack pack) { return DEPSTAT_X86(sqrt)(pack); }
#else
inline Pack min(Pack a, Pack b) { return a < b ? a : b; }
inline Pack max(Pack a, Pack b) { return a > b ? a : b; }
inline Pack sqrt(Pack pack) { return Pack{std::sqrt(pack[0]), std::sqrt(pack[1])}; }
#endif

/// a * b + c, fused where the processor can.
inline Pack mul_add(Pack a, Pack b, Pack c) {
#ifdef __FMA__
  return DEPSTAT_X86(fmadd)(a, b, c);
#else
  return a * b + c;
#endif
}

#undef DEPSTAT_X86

/// The pack whose lane i is lane pick(i) of a followed by b.
template <class Pick>
[[gnu::always_inline]] inline Pack shuffle(Pack a, Pack b, Pick /*pick*/) {
  return [&]<Index... I>(std::integer_sequence<Index, I...>) __attribute__((always_inline)) {
#ifdef __clang__
    return __builtin_shufflevector(a, b, Pick{}(I)...);
#else
    return __builtin_shuffle(a, b, Mask{Pick{}(I)...});
#endif
  }(std::make_integer_sequence<Index, lanes>{});
}

/// Transposes a square of packs, by swapping ever larger blocks across the diagonal.
template <Index Width = 1>
[[gnu::always_inline]] inline void transpose(std::array<Pack, lanes>& square) {
  if constexpr (Width < lanes) {
    unroll<lanes>([&](auto i) __attribute__((always_inline)) {
      if constexpr ((i & Width) == 0) {
        const Pack a = square[i];
        const Pack b = square[i + Width];
        square[i] = shuffle(a, b, [](Index k) { return (k & Width) == 0 ? k : lanes + k - Width; });
        square[i + Width] =
            shuffle(a, b, [](Index k) { return (k & Width) == 0 ? k + Width : lanes + k; });
      }
    });
    transpose<2 * Width>(square);
  }
}

/// Combines all lanes in a fixed tree.
template <Index Stride = lanes / 2, class Combine>
[[gnu::always_inline]] inline double fold(Pack pack, const Combine& combine) {
  if constexpr (Stride == 0) {
    return pack[0];
  } else {
    const Pack partner = shuffle(pack, pack, [](Index lane) { return lane ^ Stride; });
    return fold<Stride / 2>(combine(pack, partner), combine);
  }
}

inline double sum(Pack pack) {
  return fold(pack, [](Pack a, Pack b) { return a + b; });
}
inline double smallest(Pack pack) {
  return fold(pack, [](Pack a, Pack b) { return min(a, b); });
}
inline double largest(Pack pack) {
  return fold(pack, [](Pack a, Pack b) { return max(a, b); });
}

/// Lane i holds the sum of the lanes after i.
inline Pack sums_after(Pack pack) {
  pack = shuffle(pack, Pack{}, [](Index lane) { return lane + 1; });
  if constexpr (lanes > 2) {
    pack += shuffle(pack, Pack{}, [](Index lane) { return lane + 1; });
    pack += shuffle(pack, Pack{}, [](Index lane) { return lane + 2; });
  }
  if constexpr (lanes > 4) pack += shuffle(pack, Pack{}, [](Index lane) { return lane + 4; });
  return pack;
}

/// Bit i is set where a[i] < b[i].
inline unsigned less_bits(Pack a, Pack b) {
#ifdef __AVX512F__
  return _mm512_cmp_pd_mask(a, b, _CMP_LT_OQ);
#elif defined(__AVX__)
  return static_cast<unsigned>(_mm256_movemask_pd(_mm256_cmp_pd(a, b, _CMP_LT_OQ)));
#elif defined(__SSE2__)
  return static_cast<unsigned>(_mm_movemask_pd(_mm_cmplt_pd(a, b)));
#else
  return (a[0] < b[0] ? 1U : 0U) | (a[1] < b[1] ? 2U : 0U);
#endif
}

}  // namespace simd
}  // namespace depstat
