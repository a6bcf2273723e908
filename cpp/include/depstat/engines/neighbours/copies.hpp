// Whether rows look copied, as by a bootstrap or a join. A row's copies would pass for its nearest
// neighbours, and so for dependence or for a peak of the density.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "depstat/engines/neighbours/axis.hpp"
#include "depstat/support/random.hpp"

namespace depstat {
namespace detail {

/// So few values are levels, however often they occur.
inline constexpr Index most_levels = 12;

/// The most rows that a rare value has. Commoner values are levels, whatever made them.
inline Index rare_count(const Runs& runs, Execution& execution) {
  Index repeated = 0;
  execution.scan(runs.size(), [&](Index run) { repeated += runs.count(run) > 1 ? 1 : 0; });
  return std::min(runs.size(), repeated + 8) / 2;
}

/// Whether a run and the next are rare values, and neither is a heap beside the other.
inline bool both_rare(const Runs& runs, Index run, Index rare) {
  const Index most = std::max(runs.count(run), runs.count(run + 1));
  const Index least = std::min(runs.count(run), runs.count(run + 1));
  return most <= std::min(rare, (3 * least) + 1);
}

/// In a lone column, many rare values repeat although they lie on no grid.
inline bool repeats_off_grid(const Axis& axis, Execution& execution) {
  const Runs runs(axis, execution);
  const Buffer<double> values = distinct_values(axis, runs, execution);
  std::vector<double> repeated;
  const Index rare = rare_count(runs, execution);
  Index repeats = 0;
  execution.scan(runs.size(), [&](Index run) {
    if (runs.count(run) == 1) return;
    repeated.push_back(values[run]);
    repeats += both_rare(runs, std::min(run, runs.size() - 2), rare) ? runs.count(run) - 1 : 0;
  });
  // Heaps among continuous values are evenly spaced.
  return std::ssize(repeated) > 2 * most_levels && 5 * repeats > axis.size() &&
         !looks_rounded(values.span(), execution) && uneven_share(repeated, 3, execution) > 0.3;
}

/// Whether an axis that fills a grid determines the others. Values that were rounded and then
/// copied would meet other rows on it.
inline bool is_function_of_grid(const Space& space, Index distinct_rows, Execution& execution) {
  return std::ranges::any_of(space.axes, [&](const Axis* axis) {
    if (axis->distinct < distinct_rows) return false;
    const Buffer<double> values = distinct_values(*axis, Runs(*axis, execution), execution);
    return uneven_share(values.span(), 1.5, execution) < 0.4;
  });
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
  const Index rare = rare_count(runs, execution);
  double pairs = 0;
  double equal = 0;
  double chance = 0;
  Index tied_runs = 0;
  Index witnesses = 0;
  std::vector<std::uint64_t> keys;
  execution.scan(runs.size() - 1, [&](Index run) {
    const Index begin = runs.starts[run];
    const Index end = runs.starts[run + 2];
    if (end - begin == 2 || !both_rare(runs, run, rare)) return;
    ++tied_runs;
    if (follows(begin, end)) return;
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
    const double due = tied * (equal_pairs(keys) - within) / (2 * a * b);
    chance += due;
    witnesses += within / 2 > due ? 1 : 0;
  });
  // A few runs are only the steps of a label or of a bin.
  if (witnesses < 8 || 10 * witnesses < tied_runs || 40 * witnesses < runs.size()) return false;
  // Fewer copies than this move an estimate by less than about 0.03.
  const double harmless = 10 + (0.05 * static_cast<double>(space.size));
  const double room = std::max(0.0, std::min(chance, pairs - chance));
  if (equal - chance <= std::max(harmless + (7 * std::sqrt(room)), room / 4)) return false;
  return equal < pairs || !is_function_of_grid(space, finest.distinct, execution);
}

}  // namespace detail

/// O(n log n), and O(1) unless every axis has ties. The space has an axis.
inline bool looks_copied(const Space& space, Execution& execution) {
  const Axis& finest = **std::ranges::max_element(space.axes, {}, &Axis::distinct);
  if (!finest.has_ties() || finest.distinct <= detail::most_levels) return false;
  return space.axes.size() + space.labels.size() == 1
             ? detail::repeats_off_grid(finest, execution)
             : detail::agree_beyond_chance(space, finest, execution);
}

}  // namespace depstat
