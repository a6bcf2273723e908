#pragma once

#include "depstat/geometry/geometry.hpp"
#include "depstat/support/buffer.hpp"

namespace depstat {

/// a_ij - u_i - u_j. This centres a matrix, or turns a metric into a kernel about a point.
class ShiftedPairs final : public PairSource {
 public:
  /// Borrows `base`. The shifts are in its units.
  ShiftedPairs(const PairSource& base, const Eigen::VectorXd& shifts)
      : PairSource(base.size(), base.log2_unit(), base.filling()),
        base_(&base),
        shifts_(round_up(size(), block_unit), 0) {
    std::ranges::copy(shifts, shifts_.data());
  }

  void fill(const Block& block, double* out) const override {
    base_->fill(block, out);
    for (Index r = 0; r < block.rows; ++r) {
      const double shift = shifts_[block.top + r];
      for (Index c = 0; c < block.cols; ++c) {
        out[(r * tile_size) + c] -= shift + shifts_[block.left + c];
      }
    }
  }

 private:
  const PairSource* base_;
  Buffer<double> shifts_;
};

}  // namespace depstat
