// Whether rows look copied, as by a bootstrap or a join. A row's copies would pass for its nearest
// neighbours, and so for dependence or for a peak of the density.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "depstat/engines/axis.hpp"
#include "depstat/support/random.hpp"

namespace depstat {
namespace detail {

/// Whether a run and the next are rare values, and neither is a heap beside the other. Common
/// values are levels, whatever made them.
inline bool both_rare(const Runs& runs, Index run) {
  const Index most = std::max(runs.count(run), runs.count(run + 1));
  const Index least = std::min(runs.count(run), runs.count(run + 1));
  return 2 * most <= runs.size() && most <= (3 * least) + 1;
}

/// In a lone column, rare values repeat although they lie on no grid. Of the neighbouring gaps
/// between continuous values, a tenth differ twentyfold; on a grid fine enough for ties, few do.
inline bool repeats_off_grid(const Axis& axis, Execution& execution) {
  const Runs runs(axis, execution);
  const auto gap = [&](Index run) {
    return axis.sorted.values[runs.starts[run + 1]] - axis.sorted.values[runs.starts[run]];
  };
  Index repeats = 0;
  Index repeated = 0;
  Index uneven = 0;
  execution.scan(runs.size() - 2, [&](Index run) {
    if (runs.count(run + 1) == 1 || !both_rare(runs, run) || !both_rare(runs, run + 1)) return;
    repeats += runs.count(run + 1) - 1;
    ++repeated;
    uneven += gap(run) > 20 * gap(run + 1) || gap(run + 1) > 20 * gap(run) ? 1 : 0;
  });
  return 10 * repeats > axis.size() && 20 * uneven > repeated + 40;
}

/// The number of ordered pairs of equal keys. It sorts them.
inline double equal_pairs(std::span<std::uint64_t> keys) {
  std::ranges::sort(keys);
  double pairs = 0;
  for (std::size_t p = 1, first = 0; p < keys.size(); ++p) {
    if (keys[p] != keys[first]) first = p;
    pairs += 2 * static_cast<double>(p - first);
  }
  return pairs;
}

/// Rows that share a rare value of `finest` agree in all else far more often than rows at
/// neighbouring values do. Rounding would make the two alike.
inline bool agree_beyond_chance(const Space& space, const Axis& finest, Execution& execution) {
  const Runs runs(finest, execution);
  std::vector<Runs> others;
  for (const Axis* axis : space.axes) {
    if (axis != &finest) others.emplace_back(*axis, execution);
  }
  const RowCodes labels = space.joint_labels(execution);
  const Row* order = finest.sorted.order.data();
  // Where the other columns follow the finest closely, each step of it parts the rows anyway.
  const auto follows = [&](Index begin, Index end) {
    const auto spans = [&](const Buffer<Row>& codes) {
      Range range;
      for (Index p = begin; p < end; ++p)
        range += Range{1.0 * codes[order[p]], 1.0 * codes[order[p]]};
      return range.high - range.low;
    };
    return spans(labels.codes) == 0 && std::ranges::all_of(others, [&](const Runs& other) {
             return spans(other.of_row) + 1 <= std::sqrt(other.size());
           });
  };
  double pairs = 0;
  double equal = 0;
  double chance = 0;
  std::vector<std::uint64_t> keys;
  execution.scan(runs.size() - 1, [&](Index run) {
    const Index begin = runs.starts[run];
    const Index end = runs.starts[run + 2];
    if (end - begin == 2 || !both_rare(runs, run) || follows(begin, end)) return;
    if (end - begin > 64) execution.checkpoint();
    keys.clear();
    for (Index p = begin; p < end; ++p) {
      std::uint64_t& key = keys.emplace_back(labels.codes[order[p]]);
      for (const Runs& other : others) key = scramble(key) + other.of_row[order[p]];
    }
    const double within = equal_pairs(std::span(keys).first(runs.count(run))) +
                          equal_pairs(std::span(keys).last(runs.count(run + 1)));
    const auto a = static_cast<double>(runs.count(run));
    const auto b = static_cast<double>(runs.count(run + 1));
    // Each run is met twice.
    const double tied = ((a * (a - 1)) + (b * (b - 1))) / 2;
    pairs += tied;
    equal += within / 2;
    chance += tied * (equal_pairs(keys) - within) / (2 * a * b);
  });
  // Fewer copies than this move an estimate by less than about 0.03.
  const double harmless = 10 + (0.05 * static_cast<double>(space.size));
  const double noise = std::sqrt(3 * std::max(0.0, std::min(chance, pairs - chance)));
  return equal - chance > std::max(harmless + (4 * noise), std::min(chance, pairs - chance) / 2);
}

}  // namespace detail

/// O(n log n), and O(1) unless every axis has ties. The space has an axis.
inline bool looks_copied(const Space& space, Execution& execution) {
  const Axis& finest = **std::ranges::max_element(space.axes, {}, &Axis::distinct);
  // A dozen values are levels.
  if (!finest.has_ties() || finest.distinct <= 12) return false;
  return space.axes.size() + space.labels.size() == 1
             ? detail::repeats_off_grid(finest, execution)
             : detail::agree_beyond_chance(space, finest, execution);
}

}  // namespace depstat
