// Rows that look copied, as by a bootstrap or a join. A row's copies would pass for its nearest
// neighbours, and so for dependence or for a peak of the density.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "depstat/engines/neighbours/axis.hpp"

namespace depstat {
namespace detail {

/// Commoner values are levels or atoms, whatever made them.
inline bool is_rare(Index count, Index size) { return 2 * count * count <= size; }

/// In a lone column, a fifth of the rows repeat rare values that lie on no grid.
inline bool repeats_off_grid(const Axis& axis, const Runs& runs, Execution& execution) {
  const Buffer<double> values = distinct_values(axis, runs, execution);
  std::vector<double> repeated;
  Index repeats = 0;
  execution.scan(runs.size(), [&](Index run) {
    if (runs.count(run) > 1) repeated.push_back(values[run]);
    if (is_rare(runs.count(run), axis.size())) repeats += runs.count(run) - 1;
  });
  // Heaps among continuous values are evenly spaced.
  return repeated.size() > 24 && 5 * repeats > axis.size() &&
         !looks_rounded(values.span(), execution) && uneven_share(repeated, 3, execution) > 0.3;
}

/// A sign test, at four standard errors, of whether rows that share a rare value agree in the
/// `rest` more often than rows at neighbouring values do. Rounding would make the two alike.
inline bool agree_beyond_chance(const Axis& finest, const Runs& runs, const RowCodes& rest,
                                const std::vector<RowCodes>& ranks, Execution& execution) {
  auto seen = zeros<Row>(rest.distinct, execution);
  const auto equal_pairs = [&](std::span<const Row> rows) {
    Index pairs = 0;
    for (const Row row : rows) pairs += seen[rest.codes[row]]++;
    for (const Row row : rows) seen[rest.codes[row]] = 0;
    return pairs;
  };
  Index lead = 0;
  Index votes = 0;
  execution.scan(runs.size() - 1, [&](Index run) {
    const Index a = runs.count(run);
    const Index b = runs.count(run + 1);
    if (!is_rare(std::max(a, b), finest.size())) return;
    const std::span<const Row> rows = finest.sorted.order.span().subspan(runs.starts[run], a + b);
    const Index within = equal_pairs(rows.first(a)) + equal_pairs(rows.last(b));
    const Index excess =
        (2 * within * a * b) - ((equal_pairs(rows) - within) * ((a * (a - 1)) + (b * (b - 1))));
    // Where the other columns follow the finest closely, each step of it parts the rows anyway.
    const auto follows = [&](const RowCodes& other) {
      const auto [low, high] = std::ranges::minmax(rows, {}, [&](Row i) { return other.codes[i]; });
      return other.codes[high] - other.codes[low] + 1 <= std::sqrt(other.distinct);
    };
    if (excess == 0 || (!ranks.empty() && std::ranges::all_of(ranks, follows))) return;
    lead += excess > 0 ? 1 : -1;
    ++votes;
  });
  return lead > 0 && lead * lead > 16 * votes;
}

/// One row for each rare cell, and for the other cells as many as keep their share.
inline std::vector<Row> without_copies(const RowCodes& cells, Execution& execution) {
  const Index size = cells.codes.size();
  const Partition groups(cells, nullptr, execution);
  Index rare_cells = 0;
  Index rare_rows = 0;
  execution.scan(groups.size(), [&](Index g) {
    if (!is_rare(std::ssize(groups[g]), size)) return;
    ++rare_cells;
    rare_rows += std::ssize(groups[g]);
  });
  std::vector<Row> kept;
  execution.scan(groups.size(), [&](Index g) {
    const Index count = std::ssize(groups[g]);
    const Index share = is_rare(count, size) ? 1 : (count * rare_cells) / rare_rows;
    kept.insert(kept.end(), groups[g].begin(), groups[g].begin() + share);
  });
  return kept;
}

/// `original_rows`, as the ties of one axis show them.
inline std::vector<Row> originals_along(const Axis& finest, const Space& space, Index k,
                                        Execution& execution) {
  RowCodes rest = space.joint_labels(execution);
  std::vector<RowCodes> ranks;
  for (const Axis* axis : space.axes) {
    if (axis == &finest) continue;
    ranks.push_back({.codes = Runs(*axis, execution).of_row, .distinct = axis->distinct});
    rest = code_pairs(rest, ranks.back(), execution);
  }
  Runs runs(finest, execution);
  if (!(rest.distinct == 1 ? repeats_off_grid(finest, runs, execution)
                           : agree_beyond_chance(finest, runs, rest, ranks, execution)))
    return {};
  const RowCodes cells =
      code_pairs(rest, {.codes = std::move(runs.of_row), .distinct = finest.distinct}, execution);
  // A function of a full grid is no copy: values that were rounded would meet other rows on it.
  if (cells.distinct == finest.distinct &&
      uneven_share(distinct_values(finest, runs, execution).span(), 1.5, execution) < 0.4)
    return {};
  return cells.distinct > k ? without_copies(cells, execution) : std::vector<Row>();
}

}  // namespace detail

/// If the rows look copied, those that count, provided they are more than k; and otherwise none.
/// O(n log n), and O(1) unless every axis has ties.
inline std::vector<Row> original_rows(const Space& space, Index k, Execution& execution) {
  Index most = 0;
  for (const Axis* axis : space.axes) most = std::max(most, axis->distinct);
  // The sign test needs more than 16 values.
  if (most == space.size || most <= 16) return {};
  // Each of the finest axes has a say, so that the order of the columns changes nothing.
  for (const Axis* axis : space.axes) {
    if (axis->distinct < most) continue;
    std::vector<Row> kept = detail::originals_along(*axis, space, k, execution);
    if (!kept.empty()) return kept;
  }
  return {};
}

}  // namespace depstat
