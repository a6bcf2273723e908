// One numeric column, sorted once, with its row sums: O(n log n) time and O(n) memory.
//
// About the median m, |x - x'| = |x - m| + |x' - m| - 2 k(x, x'). The kernel k is the smaller of
// the two distances from m for points on the same side of it, and 0 otherwise. Centring removes
// the first two terms, so the engine sums k. No term is negative, so no sum cancels.
#pragma once

#include <algorithm>
#include <array>
#include <numeric>

#include "depstat/engines/sums.hpp"
#include "depstat/support/columns.hpp"
#include "depstat/support/sort.hpp"

namespace depstat {

/// A run of positions on one side of the median, from the outermost point inwards.
struct Segment {
  Index begin = 0;
  Index end = 0;

  [[nodiscard]] Index size() const { return end - begin; }
};

/// Positions hold the lower side, then the upper side, then the points at the median.
struct Line {
  std::array<Segment, 2> sides;
  Buffer<Row> order;        ///< The row at each position.
  Buffer<Row> position;     ///< The inverse of `order`; empty until `index_rows`.
  Buffer<double> depth;     ///< The distance from the median.
  Buffer<double> weights;   ///< Empty for equal weights.
  Buffer<double> row_sums;  ///< Of k.
  OwnSums own;

  /// Lets other lines be crossed with this one.
  void index_rows(Execution& execution) { position = invert(order, execution); }
};

/// Turns values into their distances from a median, scaled by the power of two that it returns.
/// The values of each side come outermost first.
///
/// Without the diagonal, the outermost point of a side enters k only through the next one. With
/// `clip` it is moved there, so that even the farthest outlier does not set the scale.
inline int to_depths(double* values, const std::array<Segment, 2>& sides, double median,
                     std::array<bool, 2> clip, Execution& execution) {
  Range range{.low = median, .high = median};
  for (std::size_t s = 0; s < 2; ++s) {
    const Segment side = sides[s];
    if (side.size() == 0) continue;
    if (clip[s]) values[side.begin] = side.size() > 1 ? values[side.begin + 1] : median;
    range += Range{.low = values[side.begin], .high = values[side.begin]};
  }
  const int exponent = binary_scale(range.spread());
  const double factor = std::ldexp(1.0, -exponent);
  const double origin = median * factor;
  execution.for_chunks(sides[1].end, [=](Index begin, Index end) {
    for (Index p = begin; p < end; ++p) values[p] = std::abs((values[p] * factor) - origin);
  });
  return exponent;
}

/// The first of `size` positions at which the running mass reaches half of `total`.
template <class Mass>
Index median_position(Index size, double total, const Mass& mass) {
  Index p = 0;
  for (double reached = mass(p); 2 * reached < total && p + 1 < size;) reached += mass(++p);
  return p;
}

namespace detail {

/// Row sum p is depth_p times the weight outside p, plus the weighted depths inside p.
template <class Weight>
OwnSums sum_side(Line& line, Segment side, Weight weight, bool has_diagonal, Execution& execution) {
  const double* depth = line.depth.data() + side.begin;
  double* row_sums = line.row_sums.data() + side.begin;
  using simd::Pack;
  const auto weights_from = [&](Index p, Index end) {
    if constexpr (is_weighted<Weight>) return simd::load_first(weight + side.begin + p, end - p, 0);
    return simd::lane_numbers() < static_cast<double>(end - p) ? simd::broadcast(1) : Pack{};
  };
  struct Carry {
    double outside = 0;
    double inside = 0;
  };
  const Index chunks = ceil_div(side.size(), chunk_rows);
  std::vector<Carry> carries;
  if (chunks > 1) {
    carries = execution.map_chunks(side.size(), [&](Index begin, Index end) {
      Pack outside{};
      Pack inside{};
      for (Index p = begin; p < end; p += simd::lanes) {
        outside += weights_from(p, end);
        inside += weights_from(p, end) * simd::load_first(depth + p, end - p, 0);
      }
      return Carry{.outside = simd::sum(outside), .inside = simd::sum(inside)};
    });
    Carry running;
    for (Index c = 0; c < chunks; ++c) {
      running.outside += std::exchange(carries[c].outside, running.outside);
      running.inside += std::exchange(carries[chunks - 1 - c].inside, running.inside);
    }
  }
  const double own_share = has_diagonal ? 1 : 0;
  return execution.sum_chunks(side.size(), [&](Index begin, Index end) {
    const Carry carry = chunks > 1 ? carries[begin / chunk_rows] : Carry{};
    if constexpr (is_weighted<Weight>) {
      std::exclusive_scan(weight + side.begin + begin, weight + side.begin + end, row_sums + begin,
                          0.0);
    }
    double inside = 0;
    Pack entries{};
    Pack rows{};
    Pack total{};
    for (Index p = round_up(end, simd::lanes) - simd::lanes; p >= begin; p -= simd::lanes) {
      const Pack w = weights_from(p, end);
      const Pack d = simd::load_first(depth + p, end - p, 0);
      const Pack outside =
          carry.outside +
          (is_weighted<Weight> ? simd::load_first(row_sums + p, end - p, 0)
                               : simd::lane_numbers() + static_cast<double>(p - begin));
      const Pack later = simd::sums_after(w * d);
      const Pack row_sum = (carry.inside + inside) + later + (d * (outside + (own_share * w)));
      inside += (later + (w * d))[0];
      entries += w * d * d * ((2 * outside) + (own_share * w));
      rows += w * row_sum * row_sum;
      total += w * row_sum;
      simd::store_first(row_sums + p, end - p, row_sum);
    }
    return OwnSums{.squares = {.entries = simd::sum(entries), .rows = simd::sum(rows)},
                   .total = simd::sum(total)};
  });
}

}  // namespace detail

/// The weights in the given order of rows.
inline Buffer<double> reorder(Weights weights, const Buffer<Row>& order, Execution& execution) {
  return weights.empty() ? Buffer<double>() : gather(weights.data(), order.span(), execution);
}

namespace detail {

inline Line line_about(Sorted sorted, double median, const Terms& terms, Execution& execution) {
  const Index size = sorted.values.size();
  Line line;
  line.order = std::move(sorted.order);
  line.depth = std::move(sorted.values);
  double* depth = line.depth.data();
  const auto ties = std::equal_range(depth, depth + size, median);
  const Index below = ties.first - depth;
  line.sides = {Segment{.begin = 0, .end = below},
                Segment{.begin = below, .end = below + (depth + size - ties.second)}};
  execution.for_chunks((size - below) / 2, [&](Index begin, Index end) {
    const auto mirror = [&](auto* array) {
      std::swap_ranges(array + below + begin, array + below + end,
                       std::reverse_iterator(array + size - begin));
    };
    mirror(depth);
    mirror(line.order.data());
  });
  const bool clip = !terms.has_diagonal();
  line.own.log2_unit = 1 + to_depths(depth, line.sides, median, {clip, clip}, execution);

  line.weights = reorder(terms.weights, line.order, execution);
  line.row_sums = Buffer<double>(size);
  execution.for_chunks(size - line.sides[1].end, [&](Index begin, Index end) {
    std::fill_n(depth + line.sides[1].end + begin, end - begin, 0.0);
    std::fill_n(line.row_sums.data() + line.sides[1].end + begin, end - begin, 0.0);
  });
  for (const Segment side : line.sides) {
    line.own += with_weights(line.weights.span(), [&](auto weight) {
      return sum_side(line, side, weight, terms.has_diagonal(), execution);
    });
  }
  return line;
}

}  // namespace detail

inline Line make_line(std::span<const double> values, const Terms& terms, Execution& execution) {
  const Index size = std::ssize(values);
  Sorted sorted = sort(values, execution);
  Index middle = size / 2;
  if (!terms.weights.empty()) {
    const auto weight_at = [&](Index p) { return terms.weights[sorted.order[p]]; };
    const auto chunks = execution.map_chunks(size, [&](Index begin, Index end) {
      double mass = 0;
      for (Index p = begin; p < end; ++p) mass += weight_at(p);
      return mass;
    });
    auto rest = static_cast<double>(size);
    Index chunk = 0;
    while (chunk + 1 < std::ssize(chunks) && 2 * chunks[chunk] < rest) rest -= 2 * chunks[chunk++];
    const Index first = chunk * chunk_rows;
    middle =
        first + median_position(size - first, rest, [&](Index p) { return weight_at(first + p); });
  }
  const double median = sorted.values[middle];
  return detail::line_about(std::move(sorted), median, terms, execution);
}

/// A column that is 0 in most rows, from the other rows alone. Those at the median add nothing to
/// any sum, so they get no positions, and the line cannot be indexed.
inline Line make_sparse_line(const double* values, std::span<const Row> nonzero, const Terms& terms,
                             Execution& execution) {
  const Buffer<double> others = gather(values, nonzero, execution);
  if (!nonzero.empty()) finite_range(others.span(), execution);
  Sorted sorted = sort(others.span(), execution);
  sorted.order = gather(nonzero.data(), sorted.order.span(), execution);
  return detail::line_about(std::move(sorted), 0, terms, execution);
}

}  // namespace depstat
