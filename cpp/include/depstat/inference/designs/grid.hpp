// A fixed number of permutations, as a grid: cell (a, b) pairs the a-th shuffle of the first
// variable with the b-th shuffle of the second.
//
// All shuffles are independent and uniform, but for those of one cell, chosen at random, which
// leave the data as it is. Under the null hypothesis nothing tells that cell from the others, so
// the rank of its statistic is uniform and the p-value exactly valid. Any two other cells are
// independent, so the p-value's variance is that of independent permutations. The gain is that
// B permutations need only 2√B reordered matrices, and one product between them.
#pragma once

#include <cmath>
#include <utility>

#include "depstat/inference/designs/design.hpp"

namespace depstat {

class Grid {
 public:
  /// `cells` counts the observed one too.
  Grid(const Design& design, std::uint64_t seed, Index cells)
      : design_(&design),
        seed_(scramble(~seed)),
        cells_(cells),
        height_(static_cast<Index>(std::ceil(std::sqrt(static_cast<double>(cells))))),
        observed_(Random(seed_, 0).below(cells)) {}

  [[nodiscard]] Index cells() const { return cells_; }
  [[nodiscard]] Index observed() const { return observed_; }

  /// Cell k is (k % height, k / height).
  [[nodiscard]] Index height() const { return height_; }

  /// Draws the first variable's shuffles, which take its rows to places, or the second's, which
  /// take places to its rows. It keeps the last one.
  [[nodiscard]] Draw side(bool second, bool active_only) const {
    const Index unmoved_at = second ? observed_ / height_ : observed_ % height_;
    return [=, draw = design_->shuffles(seed_)(active_only), stay = unmoved(design_->size())(false),
            last = std::pair<Index, Index>(-1, -1),
            rows = static_cast<const Row*>(nullptr)](Index k, Index copy) mutable {
      if (k == unmoved_at) return stay(0, 0);
      if (std::exchange(last, {k, copy}) != std::pair(k, copy))
        rows = draw(k, 1 + (2 * copy) + (second ? 1 : 0));
      return rows;
    };
  }

  /// The cells as ordinary permutations.
  [[nodiscard]] Arrangements arrangements() const {
    return [this](bool active_only) -> Draw {
      return [=, this, first = side(false, active_only), second = side(true, false),
              partners = design_->rows()](Index k, Index copy) mutable {
        const Row* places = first(k % height_, copy);
        const Row* rows = second(k / height_, copy);
        for (const auto [begin, active_end, end] : design_->blocks()) {
          for (Index p = begin; p < (active_only ? active_end : end); ++p) {
            const Row row = design_->rows()[p];
            partners[row] = rows[places[row]];
          }
        }
        return static_cast<const Row*>(partners.data());
      };
    };
  }

 private:
  const Design* design_;
  std::uint64_t seed_;
  Index cells_;
  Index height_;
  Index observed_;
};

}  // namespace depstat
