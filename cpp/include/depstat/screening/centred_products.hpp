// The correlations between many variables as one matrix product. Each is an inner product of two
// centred triangles, which are made a chunk at a time and never stored: O(n²) time for a pair.
#pragma once

#include <memory>
#include <vector>

#include "depstat/engines/pairs/pair_matrix.hpp"
#include "depstat/geometry/panels.hpp"
#include "depstat/statistics/dependence.hpp"

namespace depstat {

class CentredTriangles {
 public:
  /// Ranges of variables start at multiples of this.
  static constexpr Index unit = 3 * block_unit;

  /// All the variables are 0 until they are set.
  CentredTriangles(Index count, Index size, Form form, Execution& execution)
      : size_(size),
        padded_(round_up(size, block_unit)),
        form_(form),
        sources_(round_up(count, unit)),
        scales_(sources_.size()),
        shifts_(zeros<double>(std::ssize(sources_) * padded_, execution)) {}

  /// Borrows the source. Threads may set different variables at once.
  void set(Index k, const PairSource& source, Execution& execution) {
    const Terms terms{.form = form_, .weights = {}};
    const auto first = sum_pairs(std::array{&source}, terms, execution);
    const OwnSums raw{.squares = first.cross(0, 0), .total = first.total(0)};
    const Eigen::VectorXd shifts =
        centring_shifts(first.row_sums().col(0), raw.total, size_, form_);
    double square = variance(raw, size_, form_, 0x1p-13);
    if (square == 0)
      square = sums_by_pairs(std::array{&source, &source}, terms, execution).between(0, 1).xx;
    if (square == 0) return;
    sources_[k] = &source;
    scales_[k] =
        1 / std::sqrt(square *
                      static_cast<double>(size_ * (form_ == Form::biased ? size_ : size_ - 3)) / 2);
    for (Index i = 0; i < size_; ++i) shifts_[shift_at(k, i) + (k % simd::lanes)] = shifts[i];
  }

  /// The sum over the triangles, times both scales, is the squared correlation.
  [[nodiscard]] double scale(Index k) const { return scales_[k]; }

  /// Adds one of `parts` shares of the products to `sums`, whose rows are the variables from `top`
  /// on and whose columns are those of `other` from `left` on. Its sizes are multiples of `unit`.
  /// Against the same variables, only the upper triangle is sure to be filled.
  void multiply(Index top, const CentredTriangles& other, Index left, Index part, Index parts,
                RowMatrix& sums, Execution& execution) const {
    constexpr Index width = 3 * simd::lanes;
    const bool mirrored = this == &other && top == left;
    Buffer<double> own(sums.rows() * depth);
    Buffer<double> others(width * depth);
    Buffer<double> strips(block_unit * tile_size);
    const Index across = ceil_div(padded_, chunk_cols);
    for (Index chunk = 0, seen = 0; chunk < padded_ / block_unit * across; ++chunk) {
      Block block{.top = chunk / across * block_unit, .left = 0, .rows = block_unit, .cols = 0};
      block.left = block.top + (chunk % across * chunk_cols);
      if (block.left >= size_ || seen++ % parts != part) continue;
      block.cols = std::min(chunk_cols, padded_ - block.left);
      execution.checkpoint();
      const Index entries = pack(top, sums.rows(), block, strips.data(), own.data());
      for (Index c = 0; entries > 0 && c < sums.cols(); c += width) {
        if (!mirrored) other.pack(left + c, width, block, strips.data(), others.data());
        const double* right = mirrored ? &own[c * depth] : others.data();
        for (Index r = 0; r < (mirrored ? c + width : sums.rows()); r += block_unit)
          add_products(&own[r * depth], right, width, depth, entries, &sums(r, c), sums.cols());
      }
    }
  }

 private:
  /// Three panels of a chunk stay in the first-level cache (benchmarks/peers.py, pairwise rows).
  static constexpr Index chunk_cols = 128 / block_unit;
  /// The room of a variable in a panel. The odd cache line spreads the panels over the cache's
  /// sets.
  static constexpr Index depth = (block_unit * chunk_cols) + (8 / simd::lanes);
  static_assert(simd::lanes * chunk_cols <= tile_size);

  [[nodiscard]] Index shift_at(Index k, Index row) const {
    return ((k / simd::lanes * padded_) + row) * simd::lanes;
  }

  /// Writes the block's entries of `count` variables as panels, and returns their number.
  Index pack(Index first, Index count, const Block& block, double* strips, double* panels) const {
    using simd::lanes;
    const Block real = block.within(size_);
    const bool is_inner = block.left > block.top && real.cols == block.cols;
    Index entries = 0;
    for (Index k = first; k < first + count; k += lanes) {
      // The variables of a panel lie side by side in one strip.
      for (Index lane = 0; lane < lanes; ++lane) {
        double* out = strips + (lane * chunk_cols);
        if (sources_[k + lane] != nullptr) {
          sources_[k + lane]->fill(block, out);
        } else {
          for (Index r = 0; r < block.rows; ++r)
            std::fill_n(out + (r * tile_size), chunk_cols, 0.0);
        }
      }
      double* const panel = panels + ((k - first) * depth);
      const double* const shifts = &shifts_[shift_at(k, 0)];
      double* next = panel;
      for (Index r = 0; r < real.rows; ++r) {
        const Index i = block.top + r;
        const simd::Pack row_shift = simd::load(shifts + (i * lanes));
        for (Index c = 0; c < real.cols; c += lanes) {
          std::array<simd::Pack, lanes> square;
          simd::unroll<lanes>([&](auto lane) {
            square[lane] = simd::load(strips + (r * tile_size) + (lane * chunk_cols) + c);
          });
          simd::transpose(square);
          simd::unroll<lanes>([&](auto step) __attribute__((always_inline)) {
            const Index j = block.left + c + step;
            simd::Pack entry = square[step] - (row_shift + simd::load(shifts + (j * lanes)));
            if (!is_inner) {
              if (j >= size_ || j < i || (j == i && form_ != Form::biased)) return;
              // The diagonal stands in the matrix half as often as the other entries.
              if (j == i) entry *= std::numbers::sqrt2 / 2;
            }
            simd::store(next, entry);
            next += lanes;
          });
        }
      }
      entries = (next - panel) / lanes;
    }
    return entries;
  }

  Index size_;
  Index padded_;
  Form form_;
  std::vector<const PairSource*> sources_;
  std::vector<double> scales_;
  Buffer<double> shifts_;
};

}  // namespace depstat
