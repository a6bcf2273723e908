// Storing a part of a source's matrix.
#pragma once

#include "depstat/geometry/geometry.hpp"
#include "depstat/support/padded_matrix.hpp"

namespace depstat {

/// No matrix with more rows is stored, and a test holds no more than so many of that size: 64 MiB
/// each.
inline constexpr Index stored_rows = 2896;
inline constexpr Index stored_matrices = 6;

struct Storing {
  bool upper = false;  ///< Whether entries below the diagonal may be left unset.
  double factor = 1;
};

/// Copies the entries of the first out.rows() rows, from column `left` on, in the source's units.
inline void store_pairs(const PairSource& source, Index left, Eigen::Ref<RowMatrix> out,
                        Execution& execution, Storing how = {}) {
  const Index first = left / block_unit * block_unit;
  const Index right = left + out.cols();
  const Index across = ceil_div(right - first, tile_size);
  execution.run_workers(across * ceil_div(out.rows(), tile_size), !source.is_foreign(), [&] {
    return [&, tile = Buffer<double>(tile_size * tile_size)](Index task) mutable {
      const Index top = task / across * tile_size;
      const Index start = first + (task % across * tile_size);
      const Index rows = std::min(tile_size, out.rows() - top);
      const Index cols = std::min(tile_size, right - start);
      if (how.upper && start + cols <= top) return;
      source.fill({top, start, round_up(rows, block_unit), round_up(cols, block_unit), how.upper},
                  tile.data());
      const Index skipped = std::max<Index>(0, left - start);
      out.block(top, start + skipped - left, rows, cols - skipped) =
          how.factor *
          RowMatrix::Map(tile.data(), tile_size, tile_size).block(0, skipped, rows, cols - skipped);
    };
  });
}

/// The whole matrix, from one visit to each pair.
inline void store_symmetric(const PairSource& source, Eigen::Ref<RowMatrix> out, double factor,
                            Execution& execution) {
  store_pairs(source, 0, out, execution, {.upper = true, .factor = factor});
  constexpr Index band = 32;  // So many rows stay in the cache while their columns are written.
  execution.for_each(ceil_div(out.rows(), band), out.rows() > 4 * tile_size, [&](Index task) {
    const Index top = task * band;
    const Index bottom = std::min(top + band, out.rows());
    for (Index j = top + 1; j < out.rows(); ++j) {
      for (Index i = top; i < std::min(bottom, j); ++i) out(j, i) = out(i, j);
    }
  });
}

/// Fills `out` with up to `block_unit` whole rows from `top` on, which is a multiple of that.
inline void copy_band(const PairSource& source, Index top, Eigen::Ref<RowMatrix> out) {
  Buffer<double> strip(block_unit * tile_size);
  for (Index left = 0; left < source.size(); left += tile_size) {
    const Index cols = std::min(tile_size, source.size() - left);
    source.fill({top, left, block_unit, round_up(cols, block_unit)}, strip.data());
    out.middleCols(left, cols) = RowMatrix::Map(strip.data(), out.rows(), tile_size).leftCols(cols);
  }
}

}  // namespace depstat
