// The sums between each of some matrices and each of some others, from one pass over the pairs.
#pragma once

#include <vector>

#include "depstat/engines/pairs/pair_sums.hpp"
#include "depstat/support/linear_algebra.hpp"

namespace depstat {

/// A reduction for `reduce_pairs`, whose sources are the first matrices and then the second ones.
class CrossProducts {
 public:
  CrossProducts(Index first, Index second, Index size)
      : first_(first),
        second_(second),
        own_(first + second, size, {}),
        by_band_(ceil_div(size, tile_size), Eigen::MatrixXd::Zero(first, second)) {}

  class Worker {
   public:
    explicit Worker(CrossProducts& totals) : totals_(&totals), own_(totals.own_) {}

    void start(const Block& tile) {
      own_.start(tile);
      sums_.setZero(round_up(totals_->first_, down), round_up(totals_->second_, across));
    }

    void add(const Strips& strips) {
      for (Index s = 0; s < totals_->first_ + totals_->second_; ++s) own_.add(s, strips, s);
      for (Index a = 0; a < totals_->first_; a += down) {
        for (Index b = 0; b < totals_->second_; b += across) add_block(strips, a, b);
      }
    }

    void commit(const Block& tile) {
      own_.commit(tile);
      totals_->by_band_[tile.top / tile_size] +=
          sums_.topLeftCorner(totals_->first_, totals_->second_);
    }

   private:
    static constexpr Index down = simd::lanes == 8 ? 4 : 3;
    static constexpr Index across = simd::lanes == 8 ? 6 : 3;

    void add_block(const Strips& strips, Index a, Index b) {
      using simd::Pack;
      using simd::unroll;
      std::array<const double*, down> left{};
      std::array<const double*, across> right{};
      unroll<down>([&](auto i) { left[i] = strips.of(std::min(a + i, totals_->first_ - 1)); });
      unroll<across>([&](auto j) {
        right[j] = strips.of(totals_->first_ + std::min(b + j, totals_->second_ - 1));
      });
      std::array<Pack, down * across> sums;
      unroll<down * across>([&](auto k) { sums[k] = Pack{}; });
      const Block block = strips.block;
      for (Index row = 0; row < block.rows * tile_size; row += tile_size) {
        for (Index at = row; at < row + block.cols; at += simd::lanes) {
          std::array<Pack, down> own;
          unroll<down>([&](auto i) { own[i] = simd::load(left[i] + at); });
          unroll<across>([&](auto j) __attribute__((always_inline)) {
            const Pack other = simd::load(right[j] + at);
            unroll<down>([&](auto i) {
              sums[(j * down) + i] = simd::mul_add(own[i], other, sums[(j * down) + i]);
            });
          });
        }
      }
      unroll<down * across>(
          [&](auto k) { sums_(a + (k % down), b + (k / down)) += simd::sum(sums[k]); });
    }

    CrossProducts* totals_;
    SeparateSums::Worker own_;
    Eigen::MatrixXd sums_;
  };

  Worker worker() { return Worker(*this); }

  void finish(const Eigen::MatrixXd& diagonals, const Terms& terms) {
    Eigen::MatrixXd row_sums(diagonals.rows(), diagonals.cols());
    for (Index s = 0; s < diagonals.cols(); ++s) {
      own_[s].finish(diagonals.col(s), terms);
      row_sums.col(s) = own_[s].row_sums();
    }
    const auto between = [&](const Eigen::MatrixXd& columns) -> Eigen::MatrixXd {
      return cross_product(columns.leftCols(first_), columns.rightCols(second_));
    };
    rows_ = between(row_sums);
    entries_.setZero(first_, second_);
    for (const Eigen::MatrixXd& band : by_band_) entries_ += 2 * band;
    if (terms.has_diagonal()) entries_ += between(diagonals);
  }

  [[nodiscard]] CrossSums cross(Index a, Index b) const {
    return {.entries = entries_(a, b), .rows = rows_(a, b)};
  }
  [[nodiscard]] double total(Index source) { return own_[source].total(0); }

 private:
  Index first_;
  Index second_;
  SeparateSums own_;
  std::vector<Eigen::MatrixXd> by_band_;
  Eigen::MatrixXd entries_;
  Eigen::MatrixXd rows_;
};

}  // namespace depstat
