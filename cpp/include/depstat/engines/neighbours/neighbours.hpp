// Neighbour distances and counts in the maximum norm. Rows with different labels are infinitely
// far apart.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "depstat/engines/neighbours/axis.hpp"
#include "depstat/engines/neighbours/kd_tree.hpp"

namespace depstat {

namespace detail {

template <class Body>
void for_each_group(const Partition& groups, Execution& execution, const Body& body) {
  // A few large groups are threaded within.
  const bool threaded =
      groups.size() >= 8 && groups.rows() >= 1024 && groups.rows() < 512 * groups.size();
  execution.for_each(groups.size(), threaded, [&](Index g) { body(groups[g]); });
}

/// The number of sorted values within radius of each of them, by bisection on the distance itself:
/// searching for value ± radius would miscount through rounding.
inline void count_on_line(const double* values, std::span<const Row> rows, const double* radii,
                          Row* counts, Execution& execution) {
  const Index size = std::ssize(rows);
  const auto count_some = [&](Index begin, Index end) {
    // Several searches at once hide each other's latency.
    constexpr Index batch = 6;
    for (Index first = begin; first < end; first += batch) {
      std::array<double, batch> centre{};
      std::array<double, batch> radius{};
      std::array<Index, batch> low{};
      std::array<Index, batch> high{};
      for (Index b = 0; b < batch; ++b) {
        const Index p = std::min(first + b, end - 1);
        centre[b] = values[p];
        radius[b] = radii[rows[p]];
        const Row ahead = rows[std::min(p + (4 * batch), end - 1)];
        __builtin_prefetch(&radii[ahead]);
        __builtin_prefetch(&counts[ahead], 1);
      }
      // `low` ends on the last value too far below, if any, and `high` on the last one within.
      for (Index length = size; length > 1; length -= length / 2) {
        simd::unroll<batch>([&, half = length / 2](auto b) {
          low[b] += half & -static_cast<Index>(centre[b] - values[low[b] + half] >= radius[b]);
          high[b] += half & -static_cast<Index>(values[high[b] + half] - centre[b] < radius[b]);
        });
      }
      for (Index b = 0; b < std::min(batch, end - first); ++b) {
        const Index first_within = low[b] + (centre[b] - values[low[b]] >= radius[b] ? 1 : 0);
        counts[rows[first + b]] = static_cast<Row>(std::max<Index>(high[b] + 1 - first_within, 0));
      }
    }
  };
  execution.for_chunks(size, count_some, 1020);
}

}  // namespace detail

struct Neighbours {
  Buffer<double> radii;  ///< The distance to the k-th nearest other row.
  Buffer<Row> ranks;     ///< That k: less than asked for in a small group, and 0 for a lone row.
};

/// The space has an axis. Rows that have more than k `occurrences`, if given, may be passed over.
inline Neighbours find_neighbours(const Space& space, Index k, const Buffer<Row>& occurrences,
                                  Execution& execution) {
  Neighbours result{.radii = zeros<double>(space.size, execution),
                    .ranks = zeros<Row>(space.size, execution)};
  const Coordinates coordinates = space.coordinates();
  detail::for_each_group(space.partition(execution), execution, [&](std::span<const Row> rows) {
    std::vector<Row> rare;
    execution.scan(occurrences.size() == 0 ? 0 : std::ssize(rows), [&](Index p) {
      if (occurrences[rows[p]] <= k) rare.push_back(rows[p]);
    });
    const bool few = occurrences.size() > 0 && 2 * rare.size() < rows.size();
    if (rows.size() == 1 || (few && rare.empty())) return;
    const KdTree tree(coordinates, rows, execution);
    std::optional<KdTree> queries;
    if (few) queries.emplace(coordinates, rare, execution);
    const Index rank = std::min(k, tree.size() - 1);
    tree.nearest(queries ? *queries : tree, rank + 1, execution, [&](Row row, const auto& nearest) {
      result.radii[row] = nearest(rank);
      result.ranks[row] = static_cast<Row>(rank);
    });
  });
  return result;
}

/// The number of rows closer to each row than its radius, itself included.
inline Buffer<Row> count_neighbours(const Space& space, const double* radii, Execution& execution) {
  auto counts = zeros<Row>(space.size, execution);
  const Coordinates coordinates = space.coordinates();
  detail::for_each_group(space.partition(execution), execution, [&](std::span<const Row> rows) {
    if (coordinates.empty()) {
      execution.scan(std::ssize(rows),
                     [&](Index p) { counts[rows[p]] = static_cast<Row>(rows.size()); });
    } else if (coordinates.size() == 1) {
      const Buffer<double> values = gather(coordinates[0], rows, execution);
      detail::count_on_line(values.data(), rows, radii, counts.data(), execution);
    } else {
      KdTree(coordinates, rows, execution).count_within(radii, counts.data(), execution);
    }
  });
  return counts;
}

}  // namespace depstat
