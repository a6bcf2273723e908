// Sorting doubles together with their positions: a sample sort down to cache-sized buckets, and a
// sorting network within them. O(n log n) time, and as much memory again as the result.
#pragma once

#include <bit>
#include <cstdint>
#include <limits>
#include <numeric>
#include <span>
#include <vector>

#include "depstat/support/arrays.hpp"
#include "depstat/support/sampling.hpp"
#include "depstat/support/sorting_network.hpp"

namespace depstat {

struct Sorted {
  Buffer<double> values;  ///< Ascending.
  Buffer<Row> order;      ///< Where each value stood.
};

namespace detail {

/// Up to here the network alone beats distributing first (benchmarks/peers.py, 1-D rows). At a
/// million rows distributing gains only 1.2x on one thread, but it alone can use more.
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
    const std::vector run_values(sorted + begin, sorted + end);
    const std::vector run_rows(order + begin, order + end);
    sort_in_cache(run_values.data(), run_rows.data(), end - begin, sorted + begin, order + begin);
  }
}

/// Sampled quantiles. Bucket 2k lies between two of them, and bucket 2k + 1 holds the values equal
/// to the k-th, so that heavy ties need no sorting.
class Splitters {
 public:
  Splitters(const double* values, Index size) : count_(std::min(size / 2048, fan_out * fan_out)) {
    constexpr Index oversampling = 16;
    Buffer<double> sample(round_up(count_ * oversampling, network_block));
    for (Index k = 0; k < sample.size(); ++k) sample[k] = values[scattered_position(k, size)];
    network_sort(sample.data(), sample.size());
    fine_.fill(std::numeric_limits<double>::infinity());
    for (Index k = 1; k < count_; ++k) fine_[k - 1] = sample[k * sample.size() / count_];
    for (Index k = 0; k < fan_out; ++k) coarse_[k] = fine_[((k + 1) * fan_out) - 1];
  }

  [[nodiscard]] Index buckets() const { return 2 * count_; }

  [[nodiscard]] Index bucket_of(double value) const {
    const Index first = fan_out * count_below(coarse_.data(), value);
    const Index k = first + count_below(&fine_[first], value);
    return (2 * k) + static_cast<Index>(value >= fine_[k]);
  }

 private:
  static constexpr Index fan_out = 16;

  static Index count_below(const double* ascending, double value) {
    unsigned below = 0;
    simd::unroll<fan_out / simd::lanes>([&](auto v) {
      below |= simd::less_bits(simd::load(ascending + (v * simd::lanes)), simd::broadcast(value))
               << (v * simd::lanes);
    });
    return std::countr_one(below);
  }

  alignas(64) std::array<double, fan_out * fan_out> fine_{};
  std::array<double, fan_out> coarse_{};
  Index count_;
};

inline void sort_into(const double* values, const Row* rows, Index size, double* sorted, Row* order,
                      Execution& execution) {
  if (size <= network_limit) {
    if (size > 0) sort_in_cache(values, rows, size, sorted, order);
    return;
  }
  const Splitters splitters(values, size);
  const Index buckets = splitters.buckets();
  // Each chunk is distributed on its own, within the cache; a bucket then collects its runs.
  const Index step = std::max(2 * chunk_rows, size / 1024);
  const Index chunks = ceil_div(size, step);
  Buffer<double> run_values(size);
  Buffer<Row> run_rows(size);
  Buffer<Row> bounds(chunks * (buckets + 1));
  const auto distribute = [&](Index begin, Index end) {
    Buffer<std::uint16_t> bucket_of(end - begin);
    for (Index i = begin; i < end; ++i) {
      bucket_of[i - begin] = static_cast<std::uint16_t>(splitters.bucket_of(values[i]));
    }
    Row* bound = &bounds[begin / step * (buckets + 1)];
    std::fill_n(bound, buckets + 1, 0);
    for (const std::uint16_t bucket : bucket_of.span()) ++bound[bucket + 1];
    bound[0] = static_cast<Row>(begin);
    std::exclusive_scan(bound + 1, bound + buckets + 1, bound + 1, bound[0]);
    // Writing in order first lets the processor fetch the lines ahead.
    std::fill(&run_values[begin], run_values.data() + end, 0.0);
    std::fill(&run_rows[begin], run_rows.data() + end, 0);
    for (Index i = begin; i < end; ++i) {
      const Row to = bound[bucket_of[i - begin] + 1]++;
      run_values[to] = values[i];
      run_rows[to] = rows == nullptr ? static_cast<Row>(i) : rows[i];
    }
  };
  execution.for_chunks(size, distribute, step);

  const auto run = [&](Index chunk, Index bucket) {
    return &bounds[(chunk * (buckets + 1)) + bucket];
  };
  std::vector<Index> starts(buckets + 1);
  for (Index chunk = 0; chunk < chunks; ++chunk) {
    for (Index b = 0; b <= buckets; ++b) starts[b] += *run(chunk, b) - (chunk * step);
  }
  const auto collect = [&](Index bucket, double* to_values, Row* to_rows) {
    for (Index chunk = 0; chunk < chunks; ++chunk) {
      const Row* ends = run(chunk, bucket);
      if (ends[1] - ends[0] > 1024) execution.checkpoint();
      to_values = std::copy(run_values.data() + ends[0], run_values.data() + ends[1], to_values);
      to_rows = std::copy(run_rows.data() + ends[0], run_rows.data() + ends[1], to_rows);
    }
  };
  execution.for_each(buckets / 2, true, [&](Index leaf) {
    const Index begin = starts[2 * leaf];
    const Index end = starts[(2 * leaf) + 1];
    Buffer<double> bucket_values(end - begin);
    Buffer<Row> bucket_rows(end - begin);
    collect(2 * leaf, bucket_values.data(), bucket_rows.data());
    sort_into(bucket_values.data(), bucket_rows.data(), end - begin, sorted + begin, order + begin,
              execution);
    collect((2 * leaf) + 1, sorted + end, order + end);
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

/// The same. A long array is distributed before any result is written, so it can hold the result.
inline Sorted sort_in_place(Buffer<double> values, Execution& execution) {
  if (values.size() <= detail::network_limit) return sort(values.span(), execution);
  Buffer<Row> order(values.size());
  detail::sort_into(values.data(), nullptr, values.size(), values.data(), order.data(), execution);
  return {.values = std::move(values), .order = std::move(order)};
}

}  // namespace depstat
