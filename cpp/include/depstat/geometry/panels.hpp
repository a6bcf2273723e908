// Rows packed for vector loads, and the register kernels that compare them.
#pragma once

#include <array>

#include "depstat/geometry/geometry.hpp"
#include "depstat/support/columns.hpp"

namespace depstat {

/// Groups of `lanes` rows, each stored column by column, with zero rows as padding.
class Panels {
 public:
  /// Stores each row less `origin`.
  Panels(const Columns& table, const Eigen::RowVectorXd& origin, Execution& execution)
      : cols_(table.cols()), values_(round_up(table.rows(), block_unit) * cols_) {
    const auto pack_rows = [&](Index begin, Index end) {
      for (Index k = 0; k < cols_; ++k) {
        const double* column = table.column(k).data();
        for (Index i = begin; i < end; i += simd::lanes) {
          const Index at = std::min(i, table.rows());
          const simd::Pack pack = simd::load_first(column + at, table.rows() - at, origin[k]);
          simd::store(&values_[(i * cols_) + (k * simd::lanes)], pack - origin[k]);
        }
      }
    };
    execution.for_chunks(values_.size() / cols_, pack_rows,
                         round_up(ceil_div(chunk_rows, cols_), 4 * block_unit));
  }

  template <Index Packs>
  using Sums = std::array<std::array<simd::Pack, Packs>, block_unit>;

  /// Folds step(sum, row value, column values) over the coordinates, for `block_unit` rows from
  /// `top` against Packs packs of rows from `left`.
  template <Index Packs, class Step>
  [[nodiscard, gnu::always_inline]] Sums<Packs> compare(Index top, Index left, Step step) const {
    return compare<Packs>(&values_[top * cols_], &values_[left * cols_], cols_, cols_, step);
  }

  /// The same on any panels that have room for `room` coordinates, over the first `count`.
  template <Index Packs, class Step>
  [[nodiscard, gnu::always_inline]] static Sums<Packs> compare(const double* rows,
                                                               const double* others, Index room,
                                                               Index count, Step step) {
    using simd::lanes;
    const Index panel = room * lanes;
    Sums<Packs> sums;
    simd::unroll<block_unit * Packs>([&](auto i) { sums[i / Packs][i % Packs] = simd::Pack{}; });
    Index k = 0;
    do {
      std::array<simd::Pack, Packs> other;
      simd::unroll<Packs>([&](auto c) { other[c] = simd::load(others + (c * panel) + k); });
      simd::unroll<block_unit>([&](auto r) __attribute__((always_inline)) {
        const simd::Pack value = simd::broadcast(rows[(r / lanes * panel) + k + (r % lanes)]);
        simd::unroll<Packs>([&](auto c) { sums[r][c] = step(sums[r][c], value, other[c]); });
      });
      k += lanes;
    } while (k < count * lanes);
    return sums;
  }

 private:
  Index cols_;
  Buffer<double> values_;
};

/// The sum of products.
struct DotProduct {
  simd::Pack operator()(simd::Pack sum, simd::Pack a, simd::Pack b) const {
    return simd::mul_add(a, b, sum);
  }
};

/// Adds the products of `block_unit` packed rows with `width` others to as many rows of `sums`.
inline void add_products(const double* rows, const double* others, Index width, Index room,
                         Index count, double* sums, Index stride) {
  Index c = 0;
  const auto add =
      [&]<Index Packs>(std::integral_constant<Index, Packs> /*packs*/)
          __attribute__((always_inline)) {
            const auto at = [&](Index k) {
              return sums + (k / Packs * stride) + c + (k % Packs * simd::lanes);
            };
            simd::unroll<block_unit * Packs>([&](auto k) { __builtin_prefetch(at(k), 1); });
            const auto products =
                Panels::compare<Packs>(rows, others + (c * room), room, count, DotProduct{});
            simd::unroll<block_unit * Packs>([&](auto k) __attribute__((always_inline)) {
              simd::store(at(k), simd::load(at(k)) + products[k / Packs][k % Packs]);
            });
            c += Packs * simd::lanes;
          };
  while (c + (3 * simd::lanes) <= width) add(std::integral_constant<Index, 3>{});
  while (c < width) add(std::integral_constant<Index, 1>{});
}

/// The sum of squared differences.
struct SquaredNorm {
  simd::Pack operator()(simd::Pack sum, simd::Pack a, simd::Pack b) const {
    return simd::mul_add(a - b, a - b, sum);
  }
};

/// The sum of absolute differences.
struct AbsoluteNorm {
  simd::Pack operator()(simd::Pack sum, simd::Pack a, simd::Pack b) const {
    return sum + simd::abs(a - b);
  }
};

}  // namespace depstat
