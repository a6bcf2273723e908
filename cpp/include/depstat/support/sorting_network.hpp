// A vectorised bitonic sorting network (Batcher 1968) for arrays that fit in cache. It has no
// data-dependent branch, so skewed, tied and presorted input all cost the same.
#pragma once

#include <array>
#include <bit>

#include "depstat/support/simd.hpp"

namespace depstat {
namespace detail::network {

using simd::lanes;
using simd::Pack;
using simd::unroll;

inline constexpr Index block_packs = 8;
using Block = std::array<Pack, block_packs>;

[[gnu::always_inline]] inline void order(Pack& low, Pack& high) {
  const Pack smaller = simd::min(low, high);
  high = simd::max(low, high);
  low = smaller;
}

/// The first step of a merge. `high` stays reversed, which leaves it bitonic all the same.
[[gnu::always_inline]] inline void order_mirrored(Pack& low, Pack& high) {
  high = simd::shuffle(high, high, [](Index lane) { return lanes - 1 - lane; });
  order(low, high);
}

[[gnu::always_inline]] inline void interleave(Pack& a, Pack& b) {
  const Pack front = simd::shuffle(a, b, [](Index i) { return (i / 2) + (i % 2 * lanes); });
  b = simd::shuffle(a, b, [](Index i) { return ((lanes + i) / 2) + (i % 2 * lanes); });
  a = front;
}

/// Sorts bitonic runs of 2 * Stride packs (of one pack for Stride = 0).
template <Index Stride>
[[gnu::always_inline]] inline void sort_bitonic(Block& block) {
  if constexpr (Stride > 0) {
    unroll<block_packs>([&](auto i) {
      if constexpr ((i & Stride) == 0) order(block[i], block[i + Stride]);
    });
    sort_bitonic<Stride / 2>(block);
  } else {
    // Each interleave rotates one bit of the lane number into the pack number.
    unroll<block_packs / 2>([&](auto i) __attribute__((always_inline)) {
      unroll<std::countr_zero(std::size_t{lanes})>([&](auto) {
        interleave(block[2 * i], block[(2 * i) + 1]);
        order(block[2 * i], block[(2 * i) + 1]);
      });
      interleave(block[2 * i], block[(2 * i) + 1]);
    });
  }
}

/// Merges sorted runs of Run packs until the block is one run.
template <Index Run>
[[gnu::always_inline]] inline void merge_runs(Block& block) {
  if constexpr (Run < block_packs) {
    unroll<block_packs>([&](auto i) {
      if constexpr ((i & Run) == 0) order_mirrored(block[i], block[i ^ ((2 * Run) - 1)]);
    });
    sort_bitonic<Run / 2>(block);
    merge_runs<2 * Run>(block);
  }
}

/// Batcher's comparators for eight inputs; the two digits are the two inputs.
inline constexpr std::array odd_even_network{1, 23, 45, 67, 2,  13, 46, 57, 12, 56,
                                             4, 15, 26, 37, 24, 35, 12, 34, 56};

[[gnu::always_inline]] inline void sort_block(Block& block) {
  // Every lane is sorted, and then a transposition turns lanes into runs.
  unroll<odd_even_network.size()>(
      [&](auto k) { order(block[odd_even_network[k] / 10], block[odd_even_network[k] % 10]); });
  unroll<3>([&](auto) __attribute__((always_inline)) {
    Block before = block;
    unroll<block_packs / 2>([&](auto i) {
      interleave(before[i], before[i + 4]);
      block[2 * i] = before[i];
      block[(2 * i) + 1] = before[i + 4];
    });
  });
  merge_runs<block_packs / lanes>(block);
}

template <class Step>
[[gnu::always_inline]] inline void in_registers(Pack* packs, const Step& step) {
  Block block;
  unroll<block_packs>([&](auto i) { block[i] = packs[i]; });
  step(block);
  unroll<block_packs>([&](auto i) { packs[i] = block[i]; });
}

inline Index half_of(Index count) {
  return static_cast<Index>(std::bit_ceil(static_cast<std::size_t>(count)) / 2);
}

// Packs past `count` stand for infinities, which no comparison would move.
inline void sort_bitonic(Pack* packs, Index count) {
  if (count == block_packs) {
    in_registers(packs, [](Block& block) __attribute__((always_inline)) {
      sort_bitonic<block_packs / 2>(block);
    });
    return;
  }
  const Index half = half_of(count);
  if (count == 2 * half && half > block_packs) {
    // Two steps in one pass over memory.
    const Index quarter = half / 2;
    for (Index i = 0; i < quarter; ++i) {
      std::array<Pack, 4> group;
      unroll<4>([&](auto k) { group[k] = packs[i + (k * quarter)]; });
      unroll<2>([&](auto k) { order(group[k], group[k + 2]); });
      unroll<2>([&](auto k) { order(group[2 * k], group[(2 * k) + 1]); });
      unroll<4>([&](auto k) { packs[i + (k * quarter)] = group[k]; });
    }
    for (Index k = 0; k < 4; ++k) sort_bitonic(packs + (k * quarter), quarter);
    return;
  }
  for (Index i = 0; i < count - half; ++i) order(packs[i], packs[half + i]);
  sort_bitonic(packs, half);
  sort_bitonic(packs + half, count - half);
}

inline void sort(Pack* packs, Index count) {
  if (count == block_packs) {
    in_registers(packs, [](Block& block) __attribute__((always_inline)) { sort_block(block); });
    return;
  }
  const Index half = half_of(count);
  sort(packs, half);
  sort(packs + half, count - half);
  for (Index i = 0; i < count - half; ++i) order_mirrored(packs[half - 1 - i], packs[half + i]);
  sort_bitonic(packs, half);
  sort_bitonic(packs + half, count - half);
}

}  // namespace detail::network

inline constexpr Index network_block = detail::network::block_packs * simd::lanes;

/// Sorts `keys`, which start on a cache line, hold no NaN and number a positive multiple of
/// `network_block`. O(n log² n) time, in place.
inline void network_sort(double* keys, Index size) {
  detail::network::sort(reinterpret_cast<simd::Pack*>(keys), size / simd::lanes);
}

}  // namespace depstat
