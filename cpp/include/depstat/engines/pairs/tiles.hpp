// The loop that sums over all pairs of rows without storing them: O(n²) time and O(n) memory.
// Code that stores pairs, searches them, or needs another order calls `PairSource::fill` itself.
//
// It walks the tiles of the upper triangle, and hands each to a reduction in strips that stay in
// the first-level cache. Tiles start in round-robin rounds, within which no two share rows, and
// add to the totals of their rows in the order of the rounds. That fixes the order of every sum
// without a barrier.
#pragma once

#include <atomic>
#include <span>
#include <vector>

#include "depstat/geometry/geometry.hpp"
#include "depstat/support/buffer.hpp"

namespace depstat {

using Sources = std::span<const PairSource* const>;

/// The same block of each source. Entries on or below the diagonal, and padding, are 0.
struct Strips {
  Block block;
  double* values;
  Index source_stride;

  [[nodiscard]] double* of(Index source) const { return values + (source * source_stride); }
};

inline void add_to(double* totals, const double* terms, Index count) {
  for (Index k = 0; k < count; ++k) totals[k] += terms[k];
}

namespace detail {

/// A tile between two bands of rows, and how many tiles come before it in each.
struct Match {
  Index first;
  Index second;
  Index first_turn;
  Index second_turn;
};

/// Round r pairs the bands of rows whose numbers add up to r, modulo their count.
struct RoundRobin {
  Index bands;

  [[nodiscard]] Index matches() const { return bands * (bands + 1) / 2; }

  [[nodiscard]] Match operator[](Index task) const {
    // An even round and the odd one after it hold bands + 1 matches together.
    Index round = task / (bands + 1) * 2;
    Index seat = task % (bands + 1);
    if (seat > bands / 2) {
      seat -= (bands / 2) + 1;
      ++round;
    }
    const Index a = ((round / 2) - seat + bands) % bands;
    const Index b = (((round + 1) / 2) + seat) % bands;
    return {.first = std::min(a, b),
            .second = std::max(a, b),
            .first_turn = round,
            .second_turn = round};
  }
};

/// The tiles of the first `leading` bands, a column of tiles at a time.
struct Border {
  Index leading;
  Index bands;

  [[nodiscard]] Index matches() const { return leading * bands - (leading * (leading - 1) / 2); }

  [[nodiscard]] Match operator[](Index task) const {
    Index second = 0;
    while (second < leading && task > second) task -= ++second;
    if (second == leading) {
      second += task / leading;
      task %= leading;
    }
    return {.first = task, .second = second, .first_turn = second, .second_turn = task};
  }
};

/// Moves the diagonal out of a block, and clears what lies below it or in the padding.
inline void keep_upper_triangle(const Block& block, Index size, double* values, double* diagonal) {
  const Index cols = block.within(size).cols;
  if (block.left >= block.top + block.rows && cols == block.cols) return;
  for (Index r = 0; r < block.rows; ++r) {
    double* row = values + (r * tile_size);
    const Index on_diagonal = block.top + r - block.left;
    if (on_diagonal >= 0) {
      if (on_diagonal < cols) diagonal[block.top + r] = row[on_diagonal];
      std::fill_n(row, on_diagonal + 1, 0.0);
    }
    std::fill(row + cols, row + block.cols, 0.0);
  }
}

}  // namespace detail

/// Feeds every pair i < j of the sources to `reduction`, and returns their diagonals as columns.
///
/// Each thread gets its own `reduction.worker()`, and for each tile calls `start(tile)`, then
/// `add(strips)` from the top down, then `commit(tile)`. No two commits that share a band of rows
/// overlap, and their order is fixed. Only the pairs and diagonals with i < `leading` count.
template <class Reduction>
Eigen::MatrixXd reduce_pairs(Sources sources, Reduction& reduction, Execution& execution,
                             Index leading = max_rows) {
  const Index size = sources[0]->size();
  const Index padded = round_up(size, block_unit);
  const PairSource* neediest = std::ranges::max(sources, {}, &PairSource::filling);
  const Index strip_rows = neediest->strip_rows();
  const detail::RoundRobin schedule{ceil_div(size, tile_size)};
  leading = std::min(leading, size);
  const detail::Border border{.leading = ceil_div(leading, tile_size), .bands = schedule.bands};
  std::vector<std::atomic<Index>> next_round(schedule.bands);
  Eigen::MatrixXd diagonals(size, std::ssize(sources));

  execution.run_workers(border.matches(), !neediest->is_foreign(), [&] {
    return [&, worker = reduction.worker(),
            values =
                Buffer<double>(std::ssize(sources) * strip_rows * tile_size)](Index task) mutable {
      const auto match = leading < size ? border[task] : schedule[task];
      const Index top = match.first * tile_size;
      const Index left = match.second * tile_size;
      const Block tile{.top = top,
                       .left = left,
                       .rows = std::min(tile_size, round_up(leading, block_unit) - top),
                       .cols = std::min(tile_size, padded - left)};
      worker.start(tile);
      for (Index r = 0; r < tile.rows; r += strip_rows) {
        const Index skipped = top == left ? r : 0;
        const Strips strips{.block = {.top = top + r,
                                      .left = left + skipped,
                                      .rows = std::min(strip_rows, tile.rows - r),
                                      .cols = tile.cols - skipped,
                                      .upper = true},
                            .values = values.data(),
                            .source_stride = strip_rows * tile_size};
        for (Index s = 0; s < std::ssize(sources); ++s) {
          sources[s]->fill(strips.block, strips.of(s));
          detail::keep_upper_triangle(strips.block, size, strips.of(s), diagonals.col(s).data());
          for (Index beyond = leading - top - r; beyond < strips.block.rows; ++beyond)
            std::fill_n(strips.of(s) + (beyond * tile_size), strips.block.cols, 0.0);
        }
        worker.add(strips);
        // A tile of very wide rows can outlast an interrupt's patience.
        if (r % 64 == 0) execution.checkpoint();
      }
      execution.wait_until([&] {
        return next_round[match.first] == match.first_turn &&
               next_round[match.second] == match.second_turn;
      });
      worker.commit(tile);
      next_round[match.first] = match.first_turn + 1;
      if (match.second != match.first) next_round[match.second] = match.second_turn + 1;
    };
  });
  return diagonals;
}

}  // namespace depstat
