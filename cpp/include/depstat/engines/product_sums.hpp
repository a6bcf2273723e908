// The sums of any number of matrices, and of their entrywise product.
#pragma once

#include <vector>

#include "depstat/engines/pair_sums.hpp"

namespace depstat {

/// A reduction for `reduce_pairs`. Its last part is the product.
class ProductSums {
 public:
  ProductSums(Index count, Index size, Weights weights) {
    for (Index s = 0; s <= count; ++s) parts_.emplace_back(size, weights);
  }

  class Worker {
   public:
    explicit Worker(ProductSums& totals) {
      for (auto& part : totals.parts_) workers_.push_back(part.worker());
    }

    void start(const Block& tile) {
      for (auto& worker : workers_) worker.start(tile);
    }

    void add(const Strips& strips) {
      for (Index s = 0; s + 1 < std::ssize(workers_); ++s) {
        workers_[s].add({.block = strips.block, .values = strips.of(s), .source_stride = 0});
        for (Index r = 0; s > 0 && r < strips.block.rows; ++r) {
          Eigen::ArrayXd::Map(strips.of(0) + (r * tile_size), strips.block.cols) *=
              Eigen::ArrayXd::Map(strips.of(s) + (r * tile_size), strips.block.cols);
        }
      }
      workers_.back().add(strips);
    }

    void commit(const Block& tile) {
      for (auto& worker : workers_) worker.commit(tile);
    }

   private:
    std::vector<PairSums<1>::Worker> workers_;
  };

  Worker worker() { return Worker(*this); }

  void finish(const Eigen::MatrixXd& diagonals, const Terms& terms) {
    for (Index s = 0; s < diagonals.cols(); ++s) parts_[s].finish(diagonals.col(s), terms);
    parts_.back().finish(diagonals.rowwise().prod(), terms);
  }

  [[nodiscard]] const PairSums<1>& factor(Index s) const { return parts_[s]; }
  [[nodiscard]] const PairSums<1>& product() const { return parts_.back(); }

 private:
  std::vector<PairSums<1>> parts_;
};

}  // namespace depstat
