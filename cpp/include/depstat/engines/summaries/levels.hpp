// A column with at most 16 distinct values, such as genotypes or scores. It needs no sort, and
// crosses with a sorted line, or with another such column, in O(n) time. That makes a screen of
// genotypes 2.7x as fast.
#pragma once

#include <numeric>
#include <optional>

#include "depstat/engines/summaries/line.hpp"

namespace depstat {

using PerLevel = Eigen::Matrix<double, max_levels, 1>;
using LevelTable = Eigen::Matrix<double, max_levels, max_levels>;

struct Levels {
  Index rows = 0;
  Index count = 0;
  Buffer<std::uint8_t> codes;            ///< Levels are numbered as they first appear.
  PerLevel values = PerLevel::Zero();    ///< The value of each level.
  PerLevel mass = PerLevel::Zero();      ///< The weight of its rows.
  PerLevel row_sums = PerLevel::Zero();  ///< The row sum of each of its rows.
  LevelTable kernel;                     ///< Set in the first `count` columns.
  OwnSums own;
};

namespace detail {

/// False if that takes over `most` levels.
inline bool add_codes(std::span<const double> values, Index begin, Index end, Index most,
                      Levels& levels) {
  constexpr Index stretch = 4 * simd::lanes;
  std::array<double, stretch> codes{};
  for (Index i = begin; i < end; i += stretch) {
    const Index size = std::min(stretch, end - i);
    std::array<simd::Pack, 4> packs;
    std::array<simd::Pack, 4> found;
    simd::unroll<4>([&](auto v) {
      const Index at = std::min<Index>(size, v * simd::lanes);
      packs[v] = simd::load_first(values.data() + i + at, size - at, values[i]);
      found[v] = simd::broadcast(-1);
    });
    for (Index level = 0;; ++level) {
      if (level == levels.count) {
        const simd::Pack least =
            simd::min(simd::min(found[0], found[1]), simd::min(found[2], found[3]));
        simd::unroll<4>([&](auto v) { simd::store(&codes[v * simd::lanes], found[v]); });
        if (simd::less_bits(least, simd::Pack{}) == 0) break;
        if (level == most) return false;
        const double value = values[i + (std::ranges::find(codes, -1.0) - codes.begin())];
        if (!std::isfinite(value)) throw NonFiniteError();
        levels.values[levels.count++] = value;
      }
      const simd::Pack code = simd::broadcast(static_cast<double>(level));
      simd::unroll<4>(
          [&](auto v) { found[v] = packs[v] == levels.values[level] ? code : found[v]; });
    }
    std::array<std::uint8_t, stretch> bytes{};
    for (Index j = 0; j < stretch; ++j) bytes[j] = static_cast<std::uint8_t>(codes[j]);
    std::memcpy(&levels.codes[i], bytes.data(), stretch);
  }
  return true;
}

/// Adds up the weights of the rows by slot(row), which is below Size.
template <int Size, class Slot>
auto tabulate(Index rows, Weights weights, const Slot& slot, Execution& execution) {
  return with_weights(weights, [&](auto weight) {
    return execution.sum_chunks(rows, [&](Index begin, Index end) {
      // Four tables, so that a run of equal slots does not wait on one memory cell.
      using Count = std::conditional_t<is_weighted<decltype(weight)>, double, std::int32_t>;
      std::array<std::array<Count, Size>, 4> tables{};
      Index i = begin;
      for (; i + 4 <= end; i += 4) {
        simd::unroll<4>([&](auto k) { tables[k][slot(i + k)] += Count(weight[i + k]); });
      }
      for (; i < end; ++i) tables[0][slot(i)] += Count(weight[i]);
      Eigen::Matrix<double, Size, 1> sums;
      for (Index s = 0; s < Size; ++s)
        sums[s] = (tables[0][s] + tables[1][s]) + (tables[2][s] + tables[3][s]);
      return sums;
    });
  });
}

}  // namespace detail

/// Codes the column, or gives up as soon as it meets too many values. The kernel is left unset.
inline std::optional<Levels> find_levels(std::span<const double> values, Weights weights,
                                         Execution& execution) {
  const Index size = std::ssize(values);
  Levels levels;
  levels.rows = size;
  levels.codes = Buffer<std::uint8_t>(round_up(size, 4 * simd::lanes));
  // A chunk with new levels is coded alone; threads then code the rest, up to the next such chunk.
  for (Index next = 0; next < size;) {
    const Index done = std::min(size, next + chunk_rows);
    if (!detail::add_codes(values, next, done, max_levels, levels)) return {};
    std::atomic<Index> first_new = size;
    execution.for_chunks(size - done, [&](Index begin, Index end) {
      if (done + begin < first_new &&
          !detail::add_codes(values, done + begin, done + end, levels.count, levels))
        lower_to(first_new, done + begin);
    });
    next = first_new;
  }
  const std::uint8_t* codes = levels.codes.data();
  levels.mass =
      detail::tabulate<max_levels>(size, weights, [=](Index i) { return codes[i]; }, execution);
  return levels;
}

/// Fills in the table and the sums that follow from it.
template <class Kernel>
void set_kernel(Levels& levels, const Kernel& kernel, const Terms& terms) {
  std::fill_n(levels.kernel.data(), max_levels * levels.count, 0.0);
  for (Index l = 0; l < levels.count; ++l) {
    double squares = 0;
    for (Index m = 0; m < levels.count; ++m) {
      const double value = levels.kernel(m, l) = kernel(l, m);
      const double partners = levels.mass[m] - (l == m && !terms.has_diagonal() ? 1 : 0);
      levels.row_sums[l] += partners * value;
      squares += partners * value * value;
    }
    levels.own.squares.entries += levels.mass[l] * squares;
    levels.own.squares.rows += levels.mass[l] * levels.row_sums[l] * levels.row_sums[l];
    levels.own.total += levels.mass[l] * levels.row_sums[l];
  }
}

/// Gives the levels the kernel of a line (see line.hpp).
inline void set_line_kernel(Levels& levels, const Terms& terms, Execution& execution) {
  std::array<Index, max_levels> order{};
  const auto used = std::span(order).first(levels.count);
  std::iota(used.begin(), used.end(), 0);
  std::ranges::sort(used, {}, [&](Index level) { return levels.values[level]; });
  const Index below = median_position(levels.count, levels.mass.sum(),
                                      [&](Index p) { return levels.mass[order[p]]; });
  const double median = levels.values[order[below]];
  std::reverse(used.begin() + below, used.end());

  const std::array sides{Segment{.begin = 0, .end = below},
                         Segment{.begin = below, .end = levels.count - 1}};
  const auto lone = [&](Index p) { return !terms.has_diagonal() && levels.mass[order[p]] == 1; };
  std::array<double, max_levels> depth{};
  std::array<Index, max_levels> position{};
  for (Index p = 0; p < levels.count; ++p) {
    if (p < sides[1].end) depth[p] = levels.values[order[p]];
    position[order[p]] = p;
  }
  levels.own.log2_unit =
      1 + to_depths(depth.data(), sides, median, {lone(0), lone(below)}, execution);
  const auto kernel = [&](Index l, Index m) {
    const bool same_side = (position[l] < below) == (position[m] < below);
    return same_side ? std::min(depth[position[l]], depth[position[m]]) : 0;
  };
  set_kernel(levels, kernel, terms);
}

/// Gives allele counts the kernel, about the commonest count, of the metric with d(0, 2) = b.
inline void set_genotype_kernel(Levels& levels, double b, const Terms& terms) {
  Index anchor = 0;
  levels.mass.maxCoeff(&anchor);
  const auto distance = [&](Index l, Index m) {
    const double steps = std::abs(levels.values[l] - levels.values[m]);
    return steps == 2 ? b : steps;
  };
  const auto kernel = [&](Index l, Index m) {
    return distance(l, anchor) + distance(anchor, m) - distance(l, m);
  };
  set_kernel(levels, kernel, terms);
}

namespace detail {

/// The sums over a run of a side, which join with those of the next run.
struct LevelRun {
  CrossSums sums;
  PerLevel mass = PerLevel::Zero();
  PerLevel pull = PerLevel::Zero();  ///< What the run adds for each unit of earlier mass.

  LevelRun& operator+=(const LevelRun& next) {
    sums += next.sums;
    sums.entries += 2 * mass.dot(next.pull);
    mass += next.mass;
    return *this;
  }
};

template <Index Packs, class Weight>
LevelRun cross_run(const Levels& x, const Line& y, Index begin, Index end, Weight weight,
                   bool has_diagonal) {
  using simd::Pack;
  static const LevelTable identity = LevelTable::Identity();
  std::array<Pack, Packs> mass{};
  std::array<Pack, Packs> pull{};
  std::array<Pack, Packs> entries{};
  const double own_share = has_diagonal ? 0.5 : 0;
  double rows = 0;
  for (Index p = begin; p < end; ++p) {
    const Index level = x.codes[y.order[p]];
    const double w = weight[p];
    rows += w * x.row_sums[level] * y.row_sums[p];
    simd::unroll<Packs>([&](auto v) __attribute__((always_inline)) {
      const Index at = (level * max_levels) + (v * simd::lanes);
      const Pack own = simd::load(identity.data() + at) * w;
      const Pack term = simd::load(x.kernel.data() + at) * (w * y.depth[p]);
      entries[v] += term * (mass[v] + (own * own_share));
      pull[v] += term;
      mass[v] += own;
    });
  }
  LevelRun run;
  run.sums.rows = rows;
  simd::unroll<Packs>([&](auto v) {
    run.sums.entries += 2 * simd::sum(entries[v]);
    simd::store(&run.mass[v * simd::lanes], mass[v]);
    simd::store(&run.pull[v * simd::lanes], pull[v]);
  });
  return run;
}

}  // namespace detail

inline CrossSums cross_sums(const Levels& x, const Line& y, const Terms& terms,
                            Execution& execution) {
  // Few levels fit one pack, which is 2.6 times as fast as four under AVX2.
  constexpr Index few = std::max<Index>(4, simd::lanes);
  CrossSums sums;
  for (const Segment side : y.sides) {
    const auto run = [&](Index begin, Index end) {
      return with_weights(y.weights.span(), [&](auto weight) {
        const auto cross = x.count <= few
                               ? detail::cross_run<few / simd::lanes, decltype(weight)>
                               : detail::cross_run<max_levels / simd::lanes, decltype(weight)>;
        return cross(x, y, side.begin + begin, side.begin + end, weight, terms.has_diagonal());
      });
    };
    sums += execution.sum_chunks(side.size(), run).sums;
  }
  return sums;
}

/// From the contingency table N, the sum over all entries is <K_x N, N K_y>.
inline CrossSums cross_sums(const Levels& x, const Levels& y, const Terms& terms,
                            Execution& execution) {
  const auto cell = [&](Index i) { return x.codes[i] + (x.count * y.codes[i]); };
  const auto counts =
      detail::tabulate<max_levels * max_levels>(x.rows, terms.weights, cell, execution);
  const auto cells = [&](Index l, Index m) { return counts[l + (x.count * m)]; };
  CrossSums sums;
  for (Index m = 0; m < y.count; ++m) {
    std::array<double, max_levels> pulled{};
    for (Index k = 0; k < y.count; ++k) {
      for (Index l = 0; l < x.count; ++l) pulled[l] += cells(l, k) * y.kernel(k, m);
    }
    for (Index l = 0; l < x.count; ++l) {
      const double all =
          std::inner_product(pulled.data(), pulled.data() + x.count, &x.kernel(0, l), 0.0);
      const double own = terms.has_diagonal() ? 0 : x.kernel(l, l) * y.kernel(m, m);
      sums.entries += cells(l, m) * (all - own);
      sums.rows += cells(l, m) * x.row_sums[l] * y.row_sums[m];
    }
  }
  return sums;
}

}  // namespace depstat
