// Products of a source's matrix with many vectors, as reductions for `reduce_pairs`.
#pragma once

#include <array>
#include <vector>

#include "depstat/engines/pairs/tiles.hpp"
#include "depstat/support/arrays.hpp"

namespace depstat {

inline constexpr Index block_width = 8;
using VectorBlock = Eigen::Matrix<double, Eigen::Dynamic, block_width, Eigen::RowMajor>;

/// The matrix without its diagonal times a block of vectors. On the way it sums w_i w_j a_ij²
/// over i ≠ j, with the first vector as w.
class BlockProduct {
 public:
  explicit BlockProduct(const VectorBlock& vectors)
      : size_(vectors.rows()),
        vectors_(VectorBlock::Zero(round_up(size_, block_unit), block_width)),
        product_(vectors_),
        band_squares_(Eigen::VectorXd::Zero(ceil_div(size_, tile_size))) {
    vectors_.topRows(size_) = vectors;
    weights_ = vectors_.col(0);
  }

  class Worker {
   public:
    explicit Worker(BlockProduct& totals) : totals_(&totals) {}

    void start(const Block& tile) {
      tile_ = tile;
      std::fill_n(down_.data(), tile.cols * block_width, 0.0);
      squares_ = 0;
    }

    void add(const Strips& strips) {
      for (Index r = 0; r < strips.block.rows; r += block_unit) {
        const double* values = strips.values + (r * tile_size);
        add_squares(values, strips.block.top + r, strips.block);
        for (Index lane = 0; lane < block_width; lane += simd::lanes) {
          add_products(values, strips.block.top + r, strips.block, lane);
        }
      }
    }

    void commit(const Block& tile) {
      add_to(&totals_->product_(tile.top, 0), across_.data(), tile.rows * block_width);
      add_to(&totals_->product_(tile.left, 0), down_.data(), tile.cols * block_width);
      totals_->band_squares_[tile.top / tile_size] += squares_;
    }

   private:
    void add_squares(const double* values, Index top, Block block) {
      const double* weights = totals_->weights_.data();
      std::array<simd::Pack, block_unit> sums{};
      for (Index c = 0; c < block.cols; c += simd::lanes) {
        const simd::Pack weight = simd::load(weights + block.left + c);
        simd::unroll<block_unit>([&](auto r) {
          const simd::Pack entry = simd::load(values + (r * tile_size) + c);
          sums[r] += entry * entry * weight;
        });
      }
      simd::Pack total{};
      simd::unroll<block_unit>([&](auto r) { total += sums[r] * weights[top + r]; });
      squares_ += simd::sum(total);
    }

    void add_products(const double* values, Index top, Block block, Index lane) {
      using simd::Pack;
      const double* others = &totals_->vectors_(block.left, lane);
      double* down = &down_[((block.left - tile_.left) * block_width) + lane];
      std::array<Pack, block_unit> own;
      std::array<Pack, block_unit> across{};
      simd::unroll<block_unit>(
          [&](auto r) { own[r] = simd::load(&totals_->vectors_(top + r, lane)); });
      for (Index c = 0; c < block.cols; ++c) {
        const Pack other = simd::load(others + (c * block_width));
        Pack sum = simd::load(down + (c * block_width));
        simd::unroll<block_unit>([&](auto r) {
          const Pack entry = simd::broadcast(values[(r * tile_size) + c]);
          across[r] = simd::mul_add(entry, other, across[r]);
          sum = simd::mul_add(entry, own[r], sum);
        });
        simd::store(down + (c * block_width), sum);
      }
      simd::unroll<block_unit>([&](auto r) {
        simd::store(&across_[((top + r - tile_.top) * block_width) + lane], across[r]);
      });
    }

    alignas(simd::Pack) std::array<double, tile_size * block_width> across_;
    alignas(simd::Pack) std::array<double, tile_size * block_width> down_;
    BlockProduct* totals_;
    Block tile_{};
    double squares_ = 0;
  };

  Worker worker() { return Worker(*this); }

  [[nodiscard]] VectorBlock product() const { return product_.topRows(size_); }
  [[nodiscard]] double squares() const { return 2 * band_squares_.sum(); }

 private:
  Index size_;
  VectorBlock vectors_;
  VectorBlock product_;
  Eigen::VectorXd weights_;
  Eigen::VectorXd band_squares_;
};

/// v'Av for many vectors v, at the speed of a matrix product.
class QuadraticForms {
 public:
  /// Vectors are stored this many side by side.
  static constexpr Index panel = 3 * simd::lanes;

  /// All vectors start as 0.
  QuadraticForms(Index size, Index count, Execution& execution)
      : size_(size),
        padded_(round_up(size, block_unit)),
        count_(round_up(count, panel)),
        vectors_(zeros<double>(padded_ * count_, execution)),
        by_band_(Eigen::MatrixXd::Zero(count_, ceil_div(size, tile_size))) {}

  /// Entry i of the vector is at [i * panel].
  [[nodiscard]] double* vector(Index v) {
    return &vectors_[(v / panel * panel * padded_) + (v % panel)];
  }

  class Worker {
   public:
    explicit Worker(QuadraticForms& totals) : totals_(&totals), sums_(totals.count_) {}

    void start(const Block& /*tile*/) { sums_.setZero(); }

    void add(const Strips& strips) {
      for (Index r = 0; r < strips.block.rows; r += block_unit) {
        for (Index v = 0; v < totals_->count_; v += panel) {
          add_panel(strips.values + (r * tile_size), strips.block.top + r, strips.block, v);
        }
      }
    }

    void commit(const Block& tile) { totals_->by_band_.col(tile.top / tile_size) += sums_; }

   private:
    void add_panel(const double* values, Index top, Block block, Index first) {
      using simd::lanes;
      using simd::Pack;
      const double* vectors = totals_->vector(first);
      std::array<Pack, 3 * block_unit> products;
      simd::unroll<3 * block_unit>([&](auto i) { products[i] = Pack{}; });
      const double* others = vectors + (block.left * panel);
      Index c = 0;
      do {
        std::array<Pack, 3> other;
        simd::unroll<3>([&](auto p) { other[p] = simd::load(others + (c * panel) + (p * lanes)); });
        simd::unroll<block_unit>([&](auto r) __attribute__((always_inline)) {
          const Pack entry = simd::broadcast(values[(r * tile_size) + c]);
          simd::unroll<3>([&](auto p) {
            products[(3 * r) + p] = simd::mul_add(entry, other[p], products[(3 * r) + p]);
          });
        });
      } while (++c < block.cols);
      simd::unroll<3>([&](auto p) __attribute__((always_inline)) {
        Pack sum = simd::load(&sums_[first + (p * lanes)]);
        simd::unroll<block_unit>([&](auto r) {
          sum += products[(3 * r) + p] * simd::load(vectors + ((top + r) * panel) + (p * lanes));
        });
        simd::store(&sums_[first + (p * lanes)], sum);
      });
    }

    QuadraticForms* totals_;
    Eigen::VectorXd sums_;
  };

  Worker worker() { return Worker(*this); }

  [[nodiscard]] Eigen::VectorXd evaluate(const PairSource& source, Execution& execution) {
    const Eigen::VectorXd diagonal = reduce_pairs(std::array{&source}, *this, execution);
    Eigen::VectorXd forms = Eigen::VectorXd::Zero(count_);
    for (Index band = 0; band < by_band_.cols(); ++band) forms += 2 * by_band_.col(band);
    execution.for_each(count_ / panel, size_ >= 1024, [&](Index p) {
      const double* row = vector(p * panel);
      for (Index i = 0; i < size_; ++i, row += panel) {
        for (Index v = 0; v < panel; ++v) forms[(p * panel) + v] += diagonal[i] * row[v] * row[v];
      }
    });
    return forms;
  }

 private:
  Index size_;
  Index padded_;
  Index count_;
  Buffer<double> vectors_;
  Eigen::MatrixXd by_band_;
};

}  // namespace depstat
