// The Gaussian kernel of one column as a product of sparse features.
//
// exp(-(x - x')² / 2) is an integral over t of exp(-(x - t)²) exp(-(x' - t)²). The trapezoid rule
// with a step of 3/8 has an error of 1e-15, and only the 32 nodes nearest to x count. So a row has
// 32 consecutive features, each a polynomial in its offset from the nearest node, its cell. Rows
// that share a cell need only add up their powers.
#pragma once

#include <numbers>

#include "depstat/engines/sums.hpp"
#include "depstat/support/row_codes.hpp"

namespace depstat::bell_grid {

inline constexpr double step = 0.375;  ///< In bandwidths.
inline constexpr Index reach = 32;     ///< Cells so far apart share no node.
inline constexpr Index degree = 16;    ///< The first term left out is below 2e-16.

/// Weighted sums of the powers of offsets.
using Powers = Eigen::Matrix<double, degree, 1>;
/// Values at the nodes around a cell.
using Window = Eigen::Matrix<double, reach, 1>;

using Windows = std::array<Window, degree>;

/// Σ x_k factors[k stride] over k < `count`, the last term first, and summed in registers. It is
/// added to `out`, or else replaces it.
template <bool Adds, class Vector>
[[gnu::always_inline]] inline void combine(double* out, const std::array<Vector, degree>& x,
                                           const double* factors, Index stride, Index count) {
  constexpr Index packs = Vector::SizeAtCompileTime / simd::lanes;
  std::array<simd::Pack, packs> sums;
  simd::unroll<packs>(
      [&](auto p) { sums[p] = Adds ? simd::load(out + (p * simd::lanes)) : simd::Pack{}; });
  for (Index k = count - 1; k >= 0; --k) {
    const simd::Pack factor = simd::broadcast(factors[k * stride]);
    simd::unroll<packs>(
        [&](auto p) { sums[p] += simd::load(x[k].data() + (p * simd::lanes)) * factor; });
  }
  simd::unroll<packs>([&](auto p) { simd::store(out + (p * simd::lanes), sums[p]); });
}

/// The Taylor coefficients of the features, from Hermite's recurrence.
inline const Windows& coefficients() {
  static const auto table = [] {
    Windows terms;
    const long double scale = std::sqrt(step * std::sqrt(2 * std::numbers::inv_pi_v<long double>));
    for (Index j = 0; j < reach; ++j) {
      const long double node = step * (static_cast<long double>(j) - (reach / 2.0L));
      long double before = 0;
      long double term = scale * std::exp(-node * node);
      for (Index k = 0; k < degree; ++k) {
        terms[k][j] = static_cast<double>(term);
        before = std::exchange(term, 2 * step * ((node * term) - (step * before)) / (k + 1));
      }
    }
    return terms;
  }();
  return table;
}

inline Window features(const Powers& powers) {
  Window sum;
  combine<false>(sum.data(), coefficients(), powers.data(), 1, degree);
  return sum;
}

/// Where a variable's rows lie on the grid.
///
/// If most rows share a cell, centring would cancel. That cell is then the anchor, and the features
/// of its node are taken from every row's: its own rows lose their constant term, and the others
/// get a negative copy at the node.
struct Places {
  const RowCodes* rows;
  std::span<const Index> cells;  ///< By code, ascending.
  const double* offsets;         ///< By row, in steps. Null if all are 0.
  Index anchor;                  ///< A code, or -1.

  [[nodiscard]] bool has_copy(Row row) const { return anchor >= 0 && rows->codes[row] != anchor; }

  [[gnu::always_inline]] Powers powers(Row row, Index code, double weight) const {
    double factor = offsets == nullptr ? 0 : offsets[row];
    const auto lane = __builtin_convertvector(simd::lane_numbers(), simd::Mask);
    simd::Pack pack = simd::broadcast(weight);
    for (Index bit = 1; bit < simd::lanes; bit *= 2, factor *= factor)
      pack = (lane & bit) != 0 ? pack * factor : pack;
    Powers result;
    simd::store(result.data(), lane == 0 && code == anchor ? simd::Pack{} : pack);
    for (Index k = simd::lanes; k < degree; k += simd::lanes)
      simd::store(&result[k], pack *= factor);
    return result;
  }
};

/// Short enough that even a sum of equal terms keeps 14 digits.
inline constexpr Index run_rows = 512;

/// Of rows that share a cell.
inline Powers sum_powers(const Places& places, std::span<const Row> rows, const Terms& terms,
                         Execution& execution) {
  const Index code = places.rows->codes[rows[0]];
  const auto sum_run = [&](Index begin, Index end) {
    Powers sums = Powers::Zero();
    for (const Row row : rows.subspan(begin, end - begin))
      sums += places.powers(row, code, terms.weight(row));
    return sums;
  };
  return execution.sum_chunks(std::ssize(rows), sum_run, run_rows);
}

/// The squared norm of a band of the table of features, Σ w φ(x) ψ(y)'. Terms come in the order of
/// their cells of y, so it holds only the last `reach` nodes of y.
class Band {
 public:
  static constexpr Index width = 2 * reach;

  /// The first band that a cell's window meets. Band 0 holds all the windows of cells near 0.
  static Index first_of(Index cell) {
    const Index node = cell + (reach / 2);
    return (node >= 0 ? node : node - width + 1) / width;
  }

  static Index last_of(Index cell) { return first_of(cell + reach - 1); }

  void start(Index band, Index y_cell) {
    left_ = (band * width) - (reach / 2) - reach;
    y_cell_ = y_cell;
  }

  /// The outer products of the first `count` windows.
  void add(Index x_cell, const Windows& x, Index y_cell, const Windows& y, Index count) {
    retire(std::min(y_cell - y_cell_, reach));
    y_cell_ = y_cell;
    for (Index j = 0; j < reach; ++j)
      combine<true>(line(j) + (x_cell - left_), x, y[0].data() + j, reach, count);
  }

  double finish() {
    retire(reach);
    return std::exchange(squares_, 0);
  }

 private:
  static constexpr Index padded = width + (2 * reach);

  double* line(Index j) { return &lines_[((y_cell_ + j) & (reach - 1)) * padded]; }

  void retire(Index count) {
    double part = 0;
    for (Index j = 0; j < count; ++j) {
      part += Eigen::Matrix<double, width, 1>::Map(line(j) + reach).squaredNorm();
      std::fill_n(line(j), padded, 0.0);
    }
    squares_ += part;
  }

  Buffer<double> lines_{reach * padded, 0};
  Index left_ = 0;
  Index y_cell_ = 0;
  double squares_ = 0;
};

/// Σ w_i w_j k_ij l_ij over all i and j, in O(n) time. `groups` are the rows by their two cells.
class Table {
 public:
  Table(const Places& x, const Places& y, const Partition& groups, const Terms& terms,
        Execution& execution)
      : x_(x), y_(y), groups_(&groups), terms_(terms), execution_(&execution) {
    execution.scan(groups.size(), [&](Index g) {
      const Row row = groups[g][0];
      items_.push_back({x.cells[x.rows->codes[row]], y.cells[y.rows->codes[row]], g});
    });
    if (x.anchor >= 0 || y.anchor >= 0) add_copies();
  }

  double squared_norm() {
    Band table;
    double sum = 0;
    std::vector<Item> inside;
    Index band = std::numeric_limits<Index>::min();
    for (auto first = items_.begin(); first != items_.end();) {
      band = std::max(band + 1, Band::first_of(first->x));
      const auto starts = [&](const Item& item) { return Band::first_of(item.x) <= band; };
      inside.assign(first, std::partition_point(first, items_.end(), starts));
      std::ranges::sort(inside, {}, [](const Item& item) { return std::pair(item.y, item.index); });
      table.start(band, inside[0].y);
      execution_->checkpoint();
      execution_->scan(std::ssize(inside), [&](Index k) { add(inside[k], table); });
      sum += table.finish();
      while (first != items_.end() && Band::last_of(first->x) <= band) ++first;
    }
    return sum;
  }

 private:
  /// Past the groups, `index` counts the codes of x and then those of y, for their copies.
  struct Item {
    Index x;
    Index y;
    Index index;
  };

  void add_copies() {
    const Index across = x_.rows->distinct;
    copies_.assign(across + y_.rows->distinct, Powers::Zero());
    for (Index g = 0; g < groups_->size(); ++g) {
      const std::span<const Row> rows = (*groups_)[g];
      const Index a = x_.rows->codes[rows[0]];
      const Index b = y_.rows->codes[rows[0]];
      if (x_.has_copy(rows[0])) copies_[across + b] -= sum_powers(y_, rows, terms_, *execution_);
      if (!y_.has_copy(rows[0])) continue;
      const Powers sums = sum_powers(x_, rows, terms_, *execution_);
      copies_[a] -= sums;
      if (x_.has_copy(rows[0])) copies_[x_.anchor][0] += sums[0];
    }
    for (Index a = 0; y_.anchor >= 0 && a < across; ++a)
      items_.push_back({x_.cells[a], y_.cells[y_.anchor], groups_->size() + a});
    for (Index b = 0; x_.anchor >= 0 && b < y_.rows->distinct; ++b)
      items_.push_back({x_.cells[x_.anchor], y_.cells[b], groups_->size() + across + b});
    std::ranges::sort(items_, {}, [](const Item& item) { return std::pair(item.x, item.index); });
  }

  void add(const Item& item, Band& table) const {
    Windows xs;
    Windows ys;
    const auto term = [&](const Window& x, const Window& y) {
      xs[0] = x;
      ys[0] = y;
      table.add(item.x, xs, item.y, ys, 1);
    };
    if (const Index copy = item.index - groups_->size(); copy >= 0) {
      const Window moved = features(copies_[copy]);
      const Window& node = coefficients()[0];
      return copy < x_.rows->distinct ? term(moved, node) : term(node, moved);
    }
    const std::span<const Row> rows = (*groups_)[item.index];
    const Index a = x_.rows->codes[rows[0]];
    const Index b = y_.rows->codes[rows[0]];
    if (std::ssize(rows) < degree) {
      for (std::size_t k = 0; k < rows.size(); ++k) {
        xs[k] = features(x_.powers(rows[k], a, terms_.weight(rows[k])));
        ys[k] = features(y_.powers(rows[k], b, 1));
      }
      return table.add(item.x, xs, item.y, ys, std::ssize(rows));
    }
    if (y_.offsets == nullptr) {
      return term(features(sum_powers(x_, rows, terms_, *execution_)),
                  features(y_.powers(rows[0], b, 1)));
    }
    using Moments = Eigen::Matrix<double, degree, degree>;
    const auto sum_run = [&](Index begin, Index end) {
      Moments sums = Moments::Zero();
      std::array<Powers, degree> u;
      std::array<Powers, degree> v;
      for (Index top = begin; top < end; top += degree) {
        const Index count = std::min(degree, end - top);
        for (Index k = 0; k < count; ++k) {
          u[k] = x_.powers(rows[top + k], a, terms_.weight(rows[top + k]));
          v[k] = y_.powers(rows[top + k], b, 1);
        }
        for (Index j = 0; j < degree; ++j)
          combine<true>(&sums(0, j), v, u[0].data() + j, degree, count);
      }
      return sums;
    };
    const Moments moments = execution_->sum_chunks(std::ssize(rows), sum_run, run_rows);
    for (Index k = 0; k < degree; ++k) ys[k] = features(moments.col(k));
    table.add(item.x, coefficients(), item.y, ys, degree);
  }

  Places x_;
  Places y_;
  const Partition* groups_;
  Terms terms_;
  Execution* execution_;
  std::vector<Item> items_;
  std::vector<Powers> copies_;
};

}  // namespace depstat::bell_grid
