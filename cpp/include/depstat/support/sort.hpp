// Sorting doubles together with their positions: a sample sort down to cache-sized buckets, and a
// sorting network within them. O(n log n) time, 2 bytes a value beyond the result.
#pragma once

#include <bit>
#include <cstdint>
#include <limits>
#include <numeric>
#include <span>
#include <vector>

#include "depstat/support/buffer.hpp"
#include "depstat/support/execution.hpp"
#include "depstat/support/sampling.hpp"
#include "depstat/support/sorting_network.hpp"

namespace depstat {

/// A row number. Its width sets the limit on rows.
using Row = std::uint32_t;

struct Sorted {
  Buffer<double> values;  ///< Ascending.
  Buffer<Row> order;      ///< Where each value stood.
};

namespace detail {

/// Up to here the network alone beats distributing first (benchmarks/peers.py, 1-D rows).
inline constexpr Index network_limit = 32768;

/// An integer that ascends with the value.
inline std::uint64_t ordinal(double value) {
  const auto bits = std::bit_cast<std::int64_t>(value);
  return static_cast<std::uint64_t>(bits ^
                                    ((bits >> 63) | std::numeric_limits<std::int64_t>::min()));
}

/// Sorts one key a value: its leading bits within the range of the data, then its position.
/// Null `rows` stand for 0, 1, 2 and so on.
inline void sort_in_cache(const double* values, const Row* rows, Index size, double* sorted,
                          Row* order) {
  std::uint64_t lowest = ordinal(values[0]);
  std::uint64_t highest = lowest;
  for (Index i = 0; i < size; ++i) {
    lowest = std::min(lowest, ordinal(values[i]));
    highest = std::max(highest, ordinal(values[i]));
  }
  // With bit 61 as their top bit, the keys read as ordinary positive doubles.
  constexpr int key_bits = 61;
  const int position_bits = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(size - 1)));
  const int dropped_bits =
      std::max(0, static_cast<int>(std::bit_width(highest - lowest)) + position_bits - key_bits);
  Buffer<double> keys(round_up(size, network_block));
  for (Index i = 0; i < size; ++i) {
    const std::uint64_t leading = (ordinal(values[i]) - lowest) >> dropped_bits;
    keys[i] = std::bit_cast<double>((std::uint64_t{1} << key_bits) | (leading << position_bits) |
                                    static_cast<std::uint64_t>(i));
  }
  std::fill(keys.data() + size, keys.data() + keys.size(), std::numeric_limits<double>::max());
  network_sort(keys.data(), keys.size());

  const auto key = [&](Index i) { return std::bit_cast<std::uint64_t>(keys[i]); };
  const std::uint64_t position_mask = (std::uint64_t{1} << position_bits) - 1;
  for (Index i = 0; i < size; ++i) {
    const std::uint64_t position = key(i) & position_mask;
    sorted[i] = values[position];
    order[i] = rows == nullptr ? static_cast<Row>(position) : rows[position];
  }
  if (dropped_bits == 0) return;
  Index descents = 0;
  for (Index i = 1; i < size; ++i) descents += sorted[i] < sorted[i - 1] ? 1 : 0;
  // Values that share their leading bits span so small a range that a second round drops none.
  for (Index begin = 0, end = 0; descents > 0 && begin < size; begin = end) {
    while (end < size && (key(end) ^ key(begin)) <= position_mask) ++end;
    if (std::is_sorted(sorted + begin, sorted + end)) continue;
    const auto run_values = Buffer<double>::copy_of(sorted + begin, sorted + end);
    const auto run_rows = Buffer<Row>::copy_of(order + begin, order + end);
    sort_in_cache(run_values.data(), run_rows.data(), end - begin, sorted + begin, order + begin);
  }
}

/// Sampled quantiles as a search tree. Bucket 2k lies between two of them, and bucket 2k + 1
/// holds the values equal to the k-th, so that heavy ties need no sorting.
class Splitters {
 public:
  Splitters(const double* values, Index size)
      : depth_(
            std::min(8, static_cast<int>(std::bit_width(static_cast<std::size_t>(size / 4096))))) {
    constexpr Index oversampling = network_block / 2;
    const Index leaves = Index{1} << depth_;
    Buffer<double> sample(leaves * oversampling);
    for (Index k = 0; k < sample.size(); ++k) sample[k] = values[scattered_position(k, size)];
    network_sort(sample.data(), sample.size());
    for (Index k = 1; k <= leaves; ++k) ascending_[k - 1] = sample[(k * oversampling) - 1];
    ascending_[leaves - 1] = std::numeric_limits<double>::infinity();
    for (int level = 0; level < depth_; ++level) {
      const Index width = Index{1} << level;
      for (Index k = 0; k < width; ++k) {
        tree_[width + k] = ascending_[(((2 * k) + 1) * leaves / (2 * width)) - 1];
      }
    }
  }

  [[nodiscard]] Index buckets() const { return Index{2} << depth_; }

  /// Several searches at once hide each other's latency.
  template <Index Count>
  void classify(const double* values, std::uint16_t* buckets) const {
    std::array<std::size_t, Count> node{};
    node.fill(1);
    for (int level = 0; level < depth_; ++level) {
      simd::unroll<Count>([&](auto i) {
        node[i] = (2 * node[i]) + static_cast<std::size_t>(values[i] > tree_[node[i]]);
      });
    }
    simd::unroll<Count>([&](auto i) {
      const std::size_t leaf = node[i] - (std::size_t{1} << depth_);
      const auto tied = static_cast<std::size_t>(values[i] >= ascending_[leaf]);
      buckets[i] = static_cast<std::uint16_t>((2 * leaf) + tied);
    });
  }

 private:
  int depth_;
  std::array<double, 256> tree_{};
  std::array<double, 256> ascending_{};
};

inline void sort_into(const double* values, const Row* rows, Index size, double* sorted, Row* order,
                      Execution& execution) {
  if (size <= network_limit) {
    if (size > 0) sort_in_cache(values, rows, size, sorted, order);
    return;
  }
  const Splitters splitters(values, size);
  const Index buckets = splitters.buckets();
  const Index step = std::max(chunk_rows, size / 1024);
  const Index chunks = ceil_div(size, step);
  Buffer<std::uint16_t> bucket_of(size);
  Buffer<Row> cursors(chunks * buckets, 0);
  const auto count_chunk = [&](Index begin, Index end) {
    Index i = begin;
    for (; i + 8 <= end; i += 8) splitters.classify<8>(values + i, &bucket_of[i]);
    for (; i < end; ++i) splitters.classify<1>(values + i, &bucket_of[i]);
    Row* counts = &cursors[begin / step * buckets];
    for (i = begin; i < end; ++i) ++counts[bucket_of[i]];
  };
  execution.for_chunks(size, count_chunk, step);

  std::vector<Index> starts(buckets + 1, size);
  Row filled = 0;
  for (Index bucket = 0; bucket < buckets; ++bucket) {
    starts[bucket] = filled;
    for (Index chunk = 0; chunk < chunks; ++chunk) {
      filled += std::exchange(cursors[(chunk * buckets) + bucket], filled);
    }
  }
  // Neighbouring chunks write to the same cache lines, so a task takes several.
  const Index stretch = step * std::clamp<Index>(chunks / (2 * Index{execution.threads()}), 1, 16);
  const auto scatter = [&](Index begin, Index end) {
    Row* cursor = &cursors[begin / step * buckets];
    for (Index i = begin; i < end; ++i) {
      const Row to = cursor[bucket_of[i]]++;
      sorted[to] = values[i];
      order[to] = rows == nullptr ? static_cast<Row>(i) : rows[i];
    }
  };
  execution.for_chunks(size, scatter, stretch);

  execution.for_each(buckets / 2, true, [&](Index leaf) {
    const Index begin = starts[2 * leaf];
    const Index end = starts[(2 * leaf) + 1];
    const auto bucket_values = Buffer<double>::copy_of(sorted + begin, sorted + end);
    const auto bucket_rows = Buffer<Row>::copy_of(order + begin, order + end);
    sort_into(bucket_values.data(), bucket_rows.data(), end - begin, sorted + begin, order + begin,
              execution);
  });
}

}  // namespace detail

/// Sorts finite values. The order of ties does not depend on the thread count.
inline Sorted sort(std::span<const double> values, Execution& execution) {
  const Index size = std::ssize(values);
  Sorted result{.values = Buffer<double>(size), .order = Buffer<Row>(size)};
  detail::sort_into(values.data(), nullptr, size, result.values.data(), result.order.data(),
                    execution);
  return result;
}

/// The values of the given rows.
template <class T>
Buffer<T> gather(const T* values, std::span<const Row> rows, Execution& execution) {
  Buffer<T> gathered(std::ssize(rows));
  execution.for_chunks(gathered.size(), [&](Index begin, Index end) {
    for (Index p = begin; p < end; ++p) gathered[p] = values[rows[p]];
  });
  return gathered;
}

/// The position of each row in `order`.
inline Buffer<Row> invert(const Buffer<Row>& order, Execution& execution) {
  Buffer<Row> position(order.size());
  execution.for_chunks(order.size(), [&](Index begin, Index end) {
    for (Index p = begin; p < end; ++p) position[order[p]] = static_cast<Row>(p);
  });
  return position;
}

}  // namespace depstat
