// The row sums of several matrices and the sums of their products, from one pass over the pairs.
#pragma once

#include <array>

#include "depstat/engines/pairs/tiles.hpp"
#include "depstat/engines/sums.hpp"

namespace depstat {

/// Sums over the pairs i < j of Count matrices, as a reduction for `reduce_pairs`.
template <Index Count>
class PairSums {
 public:
  using Square = std::array<double, Count * Count>;

  PairSums(Index size, Weights weights)
      : size_(size),
        weights_(weights.empty() ? 0 : round_up(size, block_unit), 0),
        row_sums_(Eigen::MatrixXd::Zero(round_up(size, block_unit), Count)),
        band_products_(ceil_div(size, tile_size)) {
    std::ranges::copy(weights, weights_.data());
  }

  class Worker {
   public:
    explicit Worker(PairSums& totals) : totals_(&totals) {}

    void start(const Block& tile) {
      tile_ = tile;
      for (Index s = 0; s < Count; ++s) std::fill_n(&col_sums_[s * tile_size], tile.cols, 0.0);
      products_ = {};
    }

    void add(const Strips& strips) {
      for (Index r = 0; r < strips.block.rows; r += group) {
        with_weights(totals_->weights_.span(), [&](auto weight) { add_rows(strips, r, weight); });
      }
    }

    void commit(const Block& tile) {
      for (Index s = 0; s < Count; ++s) {
        add_to(&totals_->row_sums_(tile.top, s), &row_sums_[s * tile_size], tile.rows);
        add_to(&totals_->row_sums_(tile.left, s), &col_sums_[s * tile_size], tile.cols);
      }
      add_to(totals_->band_products_[tile.top / tile_size].data(), products_.data(), Count * Count);
    }

   private:
    /// As many rows as keep their sums in registers.
    static constexpr Index group = Count < 3 ? block_unit : block_unit / 2;

    template <class Weight>
    void add_rows(const Strips& strips, Index first, Weight weight) {
      using simd::Pack;
      using simd::unroll;
      const Block block = strips.block;
      const double* values = strips.values + (first * tile_size);
      const Index source_stride = strips.source_stride;
      double* col_sums = &col_sums_[block.left - tile_.left];
      std::array<Pack, Count * group> across{};
      std::array<Pack, Count * Count> products{};
      for (Index c = 0; c < block.cols; c += simd::lanes) {
        Pack col_weight = simd::broadcast(1);
        if constexpr (is_weighted<Weight>) col_weight = simd::load(weight + block.left + c);
        std::array<Pack, Count> down;
        std::array<Pack, Count * Count> part{};
        unroll<Count>([&](auto s) { down[s] = simd::load(col_sums + (s * tile_size) + c); });
        unroll<group>([&](auto r) __attribute__((always_inline)) {
          std::array<Pack, Count> entry;
          unroll<Count>([&](auto s) __attribute__((always_inline)) {
            entry[s] = simd::load(values + (s * source_stride) + (r * tile_size) + c);
            const Pack weighted = entry[s] * weight[block.top + first + r];
            across[(s * group) + r] += entry[s] * col_weight;
            down[s] += weighted;
            unroll<s + 1>([&](auto t) { part[(s * Count) + t] += weighted * entry[t]; });
          });
        });
        unroll<Count>([&](auto s) __attribute__((always_inline)) {
          simd::store(col_sums + (s * tile_size) + c, down[s]);
          unroll<s + 1>(
              [&](auto t) { products[(s * Count) + t] += part[(s * Count) + t] * col_weight; });
        });
      }
      unroll<Count>([&](auto s) __attribute__((always_inline)) {
        double* row_sums = &row_sums_[(s * tile_size) + block.top + first - tile_.top];
        unroll<group>([&](auto r) { row_sums[r] = simd::sum(across[(s * group) + r]); });
        unroll<s + 1>(
            [&](auto t) { products_[(s * Count) + t] += simd::sum(products[(s * Count) + t]); });
      });
    }

    PairSums* totals_;
    Block tile_{};
    alignas(simd::Pack) std::array<double, tile_size * Count> row_sums_;
    alignas(simd::Pack) std::array<double, tile_size * Count> col_sums_;
    Square products_{};
  };

  Worker worker() { return Worker(*this); }

  /// Completes the sums with the diagonals, where `terms` has them. Call it once.
  void finish(const Eigen::MatrixXd& diagonals, const Terms& terms) {
    row_sums_ = row_sums_.topRows(size_).eval();
    const Eigen::VectorXd weight = weight_vector(terms.weights, size_);
    const bool has_copies = terms.has_diagonal() || !terms.weights.empty();
    Eigen::MatrixXd weighted(size_, Count);
    for (Index a = 0; a < Count; ++a) {
      weighted.col(a) = weight.cwiseProduct(diagonals.col(a));
      Eigen::VectorXd to_copies = weighted.col(a);
      if (!terms.has_diagonal()) to_copies -= diagonals.col(a);
      if (has_copies) row_sums_.col(a) += to_copies;
      const Eigen::VectorXd weighted_rows = weight.cwiseProduct(row_sums_.col(a));
      totals_[a] = weighted_rows.sum();
      for (Index b = 0; b <= a; ++b) {
        CrossSums sums{.rows = weighted_rows.dot(row_sums_.col(b))};
        for (const Square& band : band_products_) sums.entries += 2 * band[(a * Count) + b];
        if (has_copies) sums.entries += to_copies.dot(weighted.col(b));
        cross_[a][b] = cross_[b][a] = sums;
      }
    }
  }

  /// One column for each matrix.
  [[nodiscard]] const Eigen::MatrixXd& row_sums() const { return row_sums_; }
  [[nodiscard]] double total(Index a) const { return totals_[a]; }

  [[nodiscard]] CrossSums cross(Index a, Index b) const { return cross_[a][b]; }

 private:
  Index size_;
  Buffer<double> weights_;
  Eigen::MatrixXd row_sums_;
  std::vector<Square> band_products_;
  std::array<std::array<CrossSums, Count>, Count> cross_;
  std::array<double, Count> totals_{};
};

/// Any number of matrices each on its own, as a part of a larger reduction.
class SeparateSums {
 public:
  SeparateSums(Index count, Index size, Weights weights) {
    for (Index s = 0; s < count; ++s) parts_.emplace_back(size, weights);
  }

  class Worker {
   public:
    explicit Worker(SeparateSums& totals) {
      for (auto& part : totals.parts_) workers_.push_back(part.worker());
    }

    void start(const Block& tile) {
      for (auto& worker : workers_) worker.start(tile);
    }

    void add(Index part, const Strips& strips, Index source) {
      workers_[part].add({.block = strips.block, .values = strips.of(source), .source_stride = 0});
    }

    void commit(const Block& tile) {
      for (auto& worker : workers_) worker.commit(tile);
    }

   private:
    std::vector<PairSums<1>::Worker> workers_;
  };

  PairSums<1>& operator[](Index part) { return parts_[part]; }

 private:
  std::vector<PairSums<1>> parts_;
};

template <std::size_t Count>
PairSums<Count> sum_pairs(const std::array<const PairSource*, Count>& sources, const Terms& terms,
                          Execution& execution) {
  PairSums<Count> sums(sources[0]->size(), terms.weights);
  sums.finish(reduce_pairs(sources, sums, execution), terms);
  return sums;
}

}  // namespace depstat
