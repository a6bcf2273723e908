// Products of thin float32 matrices, which BLAS spends longer packing than multiplying.
#pragma once

#include <algorithm>
#include <array>

#include "depstat/support/simd.hpp"

namespace depstat::floats {

inline constexpr Index lanes = 2 * simd::lanes;
using Pack = float __attribute__((vector_size(lanes * sizeof(float))));

inline Pack load(const float* from) {
  Pack pack;
  std::memcpy(&pack, from, sizeof pack);
  return pack;
}

inline void store(float* to, Pack pack) { std::memcpy(to, &pack, sizeof pack); }

/// Rows that lie `step` apart.
template <class T>
struct Rows {
  T* data;
  Index step;

  T* operator[](Index row) const { return data + (row * step); }
};

namespace detail {

template <Index Packs>
void multiply_strip(Rows<const float> a, Index a_step, Rows<const float> b, Index height,
                    Index depth, Rows<float> out) {
  for (Index i = 0; i < height; i += 4) {
    std::array<Pack, 4 * Packs> sums{};
    for (Index k = 0; k < depth; ++k) {
      simd::unroll<4 * Packs>([&](auto t) {
        sums[t] += a[i + (t / Packs)][k * a_step] * load(b[k] + (t % Packs * lanes));
      });
    }
    simd::unroll<4 * Packs>(
        [&](auto t) { store(out[i + (t / Packs)] + (t % Packs * lanes), sums[t]); });
  }
}

}  // namespace detail

/// out = A B, where A(i, k) is a[i][k * a_step]. `height` is a multiple of 4, and `width` of
/// `lanes`.
[[gnu::noinline]] inline void multiply(Rows<const float> a, Index a_step, Rows<const float> b,
                                       Index height, Index depth, Index width, Rows<float> out) {
  constexpr std::array strips{detail::multiply_strip<1>, detail::multiply_strip<2>,
                              detail::multiply_strip<3>};
  for (Index j = 0; j < width;) {
    const Index left = (width - j) / lanes;
    const Index packs = left == 4 ? 2 : std::min<Index>(left, 3);
    strips[packs - 1](a, a_step, {b.data + j, b.step}, height, depth, {out.data + j, out.step});
    j += packs * lanes;
  }
}

/// The inner products of `r` rows of `a` with `s` rows of `b`, each of `size` values. Sums of a few
/// hundred terms are taken in float32, and their total in float64.
[[gnu::noinline]] inline void inner_products(Rows<const float> a, Index r, Rows<const float> b,
                                             Index s, Index size, Rows<double> out) {
  constexpr Index side = 3;
  constexpr Index run = 1024;
  const bool is_symmetric = a.data == b.data && a.step == b.step && r == s;
  std::fill_n(out.data, r * out.step, 0.0);
  for (Index begin = 0; begin < size; begin += run) {
    const Index end = std::min(size, begin + run);
    for (Index i = 0; i < r; i += side) {
      for (Index j = is_symmetric ? i : 0; j < s; j += side) {
        std::array<const float*, side> x{};
        std::array<const float*, side> y{};
        for (Index t = 0; t < side; ++t) {
          x[t] = a[std::min(i + t, r - 1)];
          y[t] = b[std::min(j + t, s - 1)];
        }
        std::array<Pack, side * side> sums{};
        Index k = begin;
        for (; k + lanes <= end; k += lanes) {
          simd::unroll<side * side>(
              [&](auto t) { sums[t] += load(x[t / side] + k) * load(y[t % side] + k); });
        }
        simd::unroll<side * side>([&](auto t) {
          if (i + (t / side) >= r || j + (t % side) >= s) return;
          float sum = 0;
          for (Index lane = 0; lane < lanes; ++lane) sum += sums[t][lane];
          for (Index rest = k; rest < end; ++rest) sum += x[t / side][rest] * y[t % side][rest];
          out[i + (t / side)][j + (t % side)] += sum;
        });
      }
    }
  }
  for (Index i = 0; is_symmetric && i < r; ++i) {
    for (Index j = 0; j < i; ++j) out[i][j] = out[j][i];
  }
}

}  // namespace depstat::floats
