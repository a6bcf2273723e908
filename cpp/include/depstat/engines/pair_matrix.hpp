// Storing a part of a source's matrix.
#pragma once

#include "depstat/geometry/geometry.hpp"
#include "depstat/support/padded_matrix.hpp"

namespace depstat {

/// No matrix with more rows is stored. A test holds at most four, of 64 MiB each.
inline constexpr Index stored_rows = 2896;

/// Copies the entries of the first out.rows() rows, from column `left` on, in the source's units.
/// With `upper`, those below the diagonal may be left unset.
inline void store_pairs(const PairSource& source, Index left, Eigen::Ref<RowMatrix> out,
                        Execution& execution, bool upper = false) {
  const Index first = left / block_unit * block_unit;
  const Index right = left + out.cols();
  const Index across = ceil_div(right - first, tile_size);
  execution.run_workers(across * ceil_div(out.rows(), tile_size), !source.is_foreign(), [&] {
    return [&, tile = Buffer<double>(tile_size * tile_size)](Index task) mutable {
      const Index top = task / across * tile_size;
      const Index start = first + (task % across * tile_size);
      const Index rows = std::min(tile_size, out.rows() - top);
      const Index cols = std::min(tile_size, right - start);
      if (upper && start + cols <= top) return;
      source.fill({top, start, round_up(rows, block_unit), round_up(cols, block_unit), upper},
                  tile.data());
      const Index skipped = std::max<Index>(0, left - start);
      out.block(top, start + skipped - left, rows, cols - skipped) =
          RowMatrix::Map(tile.data(), tile_size, tile_size).block(0, skipped, rows, cols - skipped);
    };
  });
}

/// A copy of a source whose entries cost more to make than to read.
class StoredPairs final : public PairSource {
 public:
  StoredPairs(const PairSource& source, Execution& execution)
      : PairSource(source.size(), source.log2_unit()),
        matrix_(RowMatrix::Zero(round_up(size(), block_unit), round_up(size(), block_unit))) {
    store_pairs(source, 0, matrix_.topLeftCorner(size(), size()), execution);
  }

  void fill(const Block& block, double* out) const override {
    for (Index r = 0; r < block.rows; ++r)
      std::copy_n(&matrix_(block.top + r, block.left), block.cols, out + (r * tile_size));
  }

 private:
  RowMatrix matrix_;
};

}  // namespace depstat
