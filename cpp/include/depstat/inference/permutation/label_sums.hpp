// Sums over the pairs of a tile, by the labels of its rows and columns.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <utility>

#include "depstat/engines/features/float_products.hpp"
#include "depstat/support/buffer.hpp"

namespace depstat {

/// Adds a[i][j] b[i][j] to out[down[i]][across[j]]. Equal labels come in runs, which makes it
/// quick.
inline void add_run_products(floats::Rows<const double> a, floats::Rows<const double> b,
                             std::span<const Index> down, std::span<const Index> across,
                             floats::Rows<double> out) {
  const Index width = std::ssize(across);
  Buffer<double> sums(width, 0.0);
  for (Index i = 0; i < std::ssize(down); ++i) {
    for (Index j = 0; j < width; ++j) sums[j] += a[i][j] * b[i][j];
    if (i + 1 < std::ssize(down) && down[i + 1] == down[i]) continue;
    for (Index j = 0; j < width; ++j) out[down[i]][across[j]] += std::exchange(sums[j], 0.0);
  }
}

/// Sums over the pairs whose two rows share a label, under many labellings. Each labelling has a
/// lane, so a pair costs one comparison and a masked addition however many labels there are.
class WithinLabels {
 public:
  /// A tile on the diagonal is symmetric, and only its upper triangle counts.
  WithinLabels(floats::Rows<const double> tile, Index height, Index width, bool on_diagonal)
      : height_(height),
        width_(width),
        on_diagonal_(on_diagonal),
        entries_(2 * round_up(height, rows) * width, 0.0F) {
    for (Index i = 0; i < height; ++i) {
      float* row = &entries_[2 * ((i / rows * rows * width) + (i % rows))];
      for (Index j = on_diagonal ? i + 1 : 0; j < width; ++j) {
        const auto value = static_cast<float>(tile[i][j]);
        row[2 * rows * j] = value;
        row[(2 * rows * j) + 1] = value * value;
      }
      if (on_diagonal) row[2 * rows * i] = static_cast<float>(tile[i][i] / 2);
    }
  }

  /// `down` and `across` hold `count` labels for each row and column. Adds to out[0] the entries
  /// times weights[0][label], with half of the diagonal; with two Powers, also adds to out[1] the
  /// squares off the diagonal times weights[1][label]. A row's sum is taken in float32.
  template <Index Powers>
  void add(floats::Rows<const std::int16_t> down, floats::Rows<const std::int16_t> across,
           Index count, floats::Rows<const double> weights, floats::Rows<double> out) const {
    Buffer<float> own(round_up(height_, rows) * step, 0.0F);
    Buffer<float> others(width_ * step, 0.0F);
    for (Index first = 0; first < count; first += step) {
      const Index used = std::min(step, count - first);
      for (Index i = 0; i < height_; ++i) std::copy_n(down[i] + first, used, &own[i * step]);
      for (Index j = 0; j < width_; ++j) std::copy_n(across[j] + first, used, &others[j * step]);
      for (Index top = 0; top < height_; top += rows) {
        const auto sums = row_sums<Powers>(top, &own[top * step], others.data());
        for (Index t = 0; t < Powers * std::min(rows, height_ - top); ++t) {
          const std::int16_t* labels = down[top + (t / Powers)] + first;
          for (Index k = 0; k < used; ++k)
            out[t % Powers][first + k] += weights[t % Powers][labels[k]] * sums[(t * step) + k];
        }
      }
    }
  }

 private:
  /// The sums and labels of so many rows and packs fit in the registers.
  static constexpr Index rows = floats::lanes == 16 ? 4 : 2;
  static constexpr Index packs = 2;
  static constexpr Index step = packs * floats::lanes;

  template <Index Powers>
  std::array<float, rows * Powers * step> row_sums(Index top, const float* own,
                                                   const float* others) const {
    std::array<floats::Pack, rows * Powers * packs> sums{};
    for (Index j = on_diagonal_ ? top : 0; j < width_; ++j) {
      const float* entries = &entries_[2 * ((top * width_) + (j * rows))];
      simd::unroll<rows * packs>([&](auto t) {
        constexpr Index row = t / packs;
        const auto same = floats::load(own + (t * floats::lanes)) ==
                          floats::load(others + (j * step) + (t % packs * floats::lanes));
        simd::unroll<Powers>([&](auto power) {
          floats::Pack& sum = sums[(((row * Powers) + power) * packs) + (t % packs)];
          const floats::Pack entry = entries[(2 * row) + power] - floats::Pack{};
          // Only AVX-512 masks an addition for free.
          if constexpr (floats::lanes == 16) {
            sum = same ? sum + entry : sum;
          } else {
            sum += same ? entry : floats::Pack{};
          }
        });
      });
    }
    std::array<float, rows * Powers * step> found;
    simd::unroll<rows * Powers * packs>(
        [&](auto t) { floats::store(&found[t * floats::lanes], sums[t]); });
    return found;
  }

  Index height_;
  Index width_;
  bool on_diagonal_;
  /// For each strip of rows, column and row: the entry and its square.
  Buffer<float> entries_;
};

}  // namespace depstat
