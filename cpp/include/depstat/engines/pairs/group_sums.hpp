// The sums of one matrix over the blocks that consecutive groups of rows cut it into.
#pragma once

#include <algorithm>
#include <vector>

#include "depstat/engines/pairs/tiles.hpp"
#include "depstat/engines/sums.hpp"

namespace depstat {

/// Sums over the pairs i < j by the groups of i and j, as a reduction for `reduce_pairs`.
class GroupSums {
 public:
  /// Group g holds the rows from bounds[g] up to bounds[g + 1], and is not empty.
  GroupSums(std::span<const Index> bounds, Weights weights) : bounds_(bounds), weights_(weights) {
    for (Index top = 0; top < size(); top += tile_size) {
      const Index last = std::min(top + tile_size, size()) - 1;
      by_band_.emplace_back(Eigen::MatrixXd::Zero(group_of(last) - group_of(top) + 1, groups()));
    }
  }

  class Worker {
   public:
    explicit Worker(GroupSums& totals) : totals_(&totals) {}

    void start(const Block& tile) {
      tile_ = tile.within(totals_->size());
      first_group_ = group_ = totals_->group_of(tile.top);
      col_sums_.setZero(tile_size, totals_->by_band_[tile.top / tile_size].rows());
    }

    void add(const Strips& strips) {
      const Block block = strips.block;
      const Index rows = block.within(totals_->size()).rows;
      for (Index r = 0; r < rows;) {
        if (block.top + r == totals_->bounds_[group_ + 1]) ++group_;
        double* sums = &col_sums_(block.left - tile_.left, group_ - first_group_);
        if (r + block_unit <= std::min(rows, totals_->bounds_[group_ + 1] - block.top)) {
          add_rows<block_unit>(strips, r, sums);
          r += block_unit;
        } else {
          add_rows<1>(strips, r++, sums);
        }
      }
    }

    void commit(const Block& tile) {
      Eigen::MatrixXd& band = totals_->by_band_[tile.top / tile_size];
      const Index end = tile_.left + tile_.cols;
      for (Index g = totals_->group_of(tile_.left), j = tile_.left; j < end; ++g) {
        const Index count = std::min(end, totals_->bounds_[g + 1]) - j;
        for (Index k = 0; k < band.rows(); ++k) {
          const auto sums = Eigen::VectorXd::Map(&col_sums_(j - tile_.left, k), count);
          band(k, g) += totals_->weights_.empty()
                            ? sums.sum()
                            : sums.dot(Eigen::VectorXd::Map(&totals_->weights_[j], count));
        }
        j += count;
      }
    }

   private:
    template <Index Rows>
    void add_rows(const Strips& strips, Index first, double* sums) {
      const double* values = strips.values + (first * tile_size);
      with_weights(totals_->weights_, [&, block = strips.block](auto weight) {
        for (Index c = 0; c < block.cols; c += simd::lanes) {
          simd::Pack sum = simd::load(sums + c);
          simd::unroll<Rows>([&](auto r) {
            sum += simd::load(values + (r * tile_size) + c) * weight[block.top + first + r];
          });
          simd::store(sums + c, sum);
        }
      });
    }

    GroupSums* totals_;
    Block tile_{};
    Index first_group_ = 0;
    Index group_ = 0;
    Eigen::MatrixXd col_sums_;  ///< A column for each group among the tile's rows.
  };

  Worker worker() { return Worker(*this); }

  /// Σ w_i w_j a_ij over i ≠ j, with i in the row's group and j in the column's.
  [[nodiscard]] Eigen::MatrixXd off_diagonal() const {
    Eigen::MatrixXd upper = Eigen::MatrixXd::Zero(groups(), groups());
    for (Index band = 0; band < std::ssize(by_band_); ++band) {
      upper.middleRows(group_of(band * tile_size), by_band_[band].rows()) += by_band_[band];
    }
    return upper + upper.transpose();
  }

 private:
  [[nodiscard]] Index size() const { return bounds_.back(); }
  [[nodiscard]] Index groups() const { return std::ssize(bounds_) - 1; }

  [[nodiscard]] Index group_of(Index row) const {
    return std::ranges::upper_bound(bounds_, row) - bounds_.begin() - 1;
  }

  std::span<const Index> bounds_;
  Weights weights_;
  std::vector<Eigen::MatrixXd> by_band_;
};

}  // namespace depstat
