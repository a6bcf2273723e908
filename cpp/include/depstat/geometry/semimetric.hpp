#pragma once

#include <memory>

#include "depstat/geometry/shifted_pairs.hpp"

namespace depstat {

/// a_ij - (a_ii + a_jj) / 2. Whatever a source has added to its values drops out, so the sums from
/// different selections of one variable can be combined.
class Semimetric final : public PairSource {
 public:
  Semimetric(const Variable& variable, Execution& execution)
      : Semimetric(variable.pairs(Form::biased, execution), execution) {}

  Semimetric(std::unique_ptr<PairSource> base, Execution& execution)
      : PairSource(base->size(), base->log2_unit(), base->filling()),
        base_(std::move(base)),
        shifted_(*base_, diagonal(*base_, execution) / 2) {}

  void fill(const Block& block, double* out) const override { shifted_.fill(block, out); }

  static Eigen::VectorXd diagonal(const PairSource& source, Execution& execution) {
    const Index step = source.is_foreign() ? tile_size : block_unit;
    Eigen::VectorXd result(source.size());
    Buffer<double> square(step * tile_size);
    for (Index top = 0; top < source.size(); top += step) {
      if (top % tile_size == 0) execution.checkpoint();
      const Index count = std::min(step, source.size() - top);
      const Index side = round_up(count, block_unit);
      source.fill({.top = top, .left = top, .rows = side, .cols = side}, square.data());
      for (Index r = 0; r < count; ++r) result[top + r] = square[r * (tile_size + 1)];
    }
    return result;
  }

 private:
  std::unique_ptr<PairSource> base_;
  ShiftedPairs shifted_;
};

}  // namespace depstat
