// The sums of any number of matrices, and of their entrywise product.
#pragma once

#include "depstat/engines/pairs/pair_sums.hpp"

namespace depstat {

/// A reduction for `reduce_pairs`.
class ProductSums {
 public:
  ProductSums(Index count, Index size, Weights weights)
      : count_(count), parts_(count + 1, size, weights) {}

  class Worker : public SeparateSums::Worker {
   public:
    explicit Worker(ProductSums& totals)
        : SeparateSums::Worker(totals.parts_), count_(totals.count_) {}

    void add(const Strips& strips) {
      for (Index s = 0; s < count_; ++s) {
        SeparateSums::Worker::add(s, strips, s);
        for (Index r = 0; s > 0 && r < strips.block.rows; ++r) {
          Eigen::ArrayXd::Map(strips.of(0) + (r * tile_size), strips.block.cols) *=
              Eigen::ArrayXd::Map(strips.of(s) + (r * tile_size), strips.block.cols);
        }
      }
      SeparateSums::Worker::add(count_, strips, 0);
    }

   private:
    Index count_;
  };

  Worker worker() { return Worker(*this); }

  void finish(const Eigen::MatrixXd& diagonals, const Terms& terms) {
    Eigen::VectorXd product = Eigen::VectorXd::Ones(diagonals.rows());
    for (Index s = 0; s < count_; ++s) {
      parts_[s].finish(diagonals.col(s), terms);
      product = product.cwiseProduct(diagonals.col(s));
    }
    parts_[count_].finish(product, terms);
  }

  [[nodiscard]] const PairSums<1>& factor(Index s) { return parts_[s]; }
  [[nodiscard]] const PairSums<1>& product() { return parts_[count_]; }

 private:
  Index count_;
  SeparateSums parts_;
};

}  // namespace depstat
