// The sum of k_x * k_y over all pairs of rows of two lines, in O(n log n) time.
//
// Walking a side of x inwards, each point j adds depth_x(j) * Σ min(depth_y(i), depth_y(j)) over
// the earlier points i in its side of y. The points are split, stably, into 16 buckets by position
// in y. Across buckets the minimum is known, so two running vectors give those terms; within a
// bucket the split repeats, until brute force is cheaper. Threads share the split of a large
// bucket, and take the smaller ones whole.
#pragma once

#include <array>
#include <bit>
#include <vector>

#include "depstat/engines/summaries/line.hpp"

namespace depstat {
namespace detail {

inline constexpr Index fan_out = 16;
using PerBucket = std::array<double, fan_out>;

/// Row b marks the buckets of the same side that lie inside, or outside, bucket b.
struct alignas(64) BucketMasks {
  std::array<PerBucket, fan_out> inner{};
  std::array<PerBucket, fan_out> outer{};
  std::array<PerBucket, fan_out> same{};

  constexpr explicit BucketMasks(Index per_side) {
    for (Index b = 0; b < fan_out; ++b) {
      same[b][b] = 1;
      for (Index other = 0; other < fan_out; ++other) {
        if (other / per_side != b / per_side || other == b) continue;
        (other > b ? inner : outer)[b][other] = 1;
      }
    }
  }
};

inline constexpr BucketMasks one_side(fan_out);
inline constexpr BucketMasks two_sides(fan_out / 2);

template <class Weight>
class LineCrossing {
 public:
  LineCrossing(const Line& y, Weight weight, Execution& execution)
      : y_(&y),
        depth_(y.depth.data()),
        weight_(weight),
        execution_(&execution),
        task_points_(std::max(2 * chunk_rows, y.depth.size() / 14)) {}

  /// The sum over the pairs i < j, given the position in y of each position in x.
  [[nodiscard]] double sum(const Line& x, const Row* positions) const {
    std::vector<Bucket> tasks;
    std::vector<Moved> moved;
    for (const Segment side : x.sides)
      tasks.push_back({{x.depth.data() + side.begin, positions + side.begin, side.size()}});
    double total = 0;
    for (std::size_t t = 0; t < tasks.size(); ++t) {
      if (tasks[t].points.size <= task_points_) continue;
      const Bucket large = std::exchange(tasks[t], {});
      total += split(large, chunk_rows, moved.emplace_back(),
                     [&](const Bucket& part) { tasks.push_back(part); });
    }
    std::vector<double> parts(tasks.size());
    execution_->for_each(std::ssize(tasks), x.sides[1].end >= threaded_points,
                         [&](Index t) { parts[t] = sum(tasks[t]); });
    return std::accumulate(parts.begin(), parts.end(), total);
  }

 private:
  // Set by the 1-D and screening rows of benchmarks/peers.py.
  static constexpr Index brute_force_limit = 16 * simd::lanes;
  static constexpr Index bucket_goal = 6 * simd::lanes;
  static constexpr Index threaded_points = 1500;
  static constexpr Index packs = fan_out / simd::lanes;

  /// Points in the order of a side of x: their depth in x and their position in y.
  struct Points {
    const double* depth = nullptr;
    const Row* position = nullptr;
    Index size = 0;
  };

  /// Points among `width` positions of one side of y; or, with no width, anywhere in y.
  struct Bucket {
    Points points;
    Index first = 0;
    Index width = 0;
  };

  /// Holds the points of the buckets that a split makes.
  struct Moved {
    Buffer<double> depths;
    Buffer<Row> positions;
  };

  /// What a run of points holds in each bucket.
  struct Tally {
    std::array<Row, fan_out> count{};
    PerBucket weight{};
    PerBucket moment{};
  };

  /// log2 of the width of the buckets that cover `reach` positions, as few as `size` points need.
  static int shift_for(Index reach, Index most, Index size) {
    const Index buckets = std::clamp<Index>(ceil_div(size, bucket_goal), 1, most);
    return static_cast<int>(std::bit_width(static_cast<std::size_t>((reach - 1) / buckets)));
  }

  [[nodiscard]] double sum(const Bucket& bucket) const {
    if (bucket.points.size < 2) return 0;
    if (bucket.width > 0 && bucket.points.size <= brute_force_limit)
      return brute_force(bucket.points);
    if (bucket.points.size >= chunk_rows) execution_->checkpoint();
    Moved moved;
    double within = 0;
    // Chunks cost a pass, and here serve only to let an interrupt through.
    const double across =
        split(bucket, 32 * chunk_rows, moved, [&](const Bucket& part) { within += sum(part); });
    return across + within;
  }

  /// Calls `visit` on each part of the bucket, and returns the sum over pairs in different parts.
  double split(const Bucket& bucket, Index step, Moved& moved,
               const std::function<void(const Bucket&)>& visit) const {
    const Points& points = bucket.points;
    const bool whole = bucket.width == 0;
    const Index boundary = y_->sides[1].begin;
    const int shift = whole ? shift_for(std::max(boundary, y_->depth.size() - boundary),
                                        fan_out / 2, points.size / 2)
                            : shift_for(bucket.width, fan_out, points.size);
    const Index origin = whole ? boundary - ((fan_out / 2) << shift) : bucket.first;
    const auto bucket_of = [=](Row position) { return (position - origin) >> shift; };
    const auto tally_chunk = [&](Index begin, Index end) {
      Tally tally;
      for (Index j = begin; j < end; ++j) ++tally.count[bucket_of(points.position[j])];
      for (Index j = begin; end < points.size && j < end; ++j) {
        const Row position = points.position[j];
        tally.weight[bucket_of(position)] += weight_[position];
        tally.moment[bucket_of(position)] += weight_[position] * depth_[position];
      }
      return tally;
    };
    std::vector<Tally> tallies = execution_->map_chunks(points.size, tally_chunk, step);

    // Each tally now becomes that of all earlier chunks, with counts as places in the output.
    std::array<Index, fan_out + 1> starts{};
    for (Index b = 0; b < fan_out; ++b) {
      auto place = static_cast<Row>(starts[b]);
      double weight = 0;
      double moment = 0;
      for (Tally& tally : tallies) {
        place += std::exchange(tally.count[b], place);
        weight += std::exchange(tally.weight[b], weight);
        moment += std::exchange(tally.moment[b], moment);
      }
      starts[b + 1] = place;
    }

    moved = {Buffer<double>(points.size), Buffer<Row>(points.size)};
    const auto sweep_chunk = [&](Index begin, Index end) {
      const Points chunk{points.depth + begin, points.position + begin, end - begin};
      return sweep(chunk, bucket_of, whole ? two_sides : one_side, tallies[begin / step], begin > 0,
                   moved.depths.data(), moved.positions.data());
    };
    const double total = execution_->sum_chunks(points.size, sweep_chunk, step);
    for (Index b = 0; b < fan_out; ++b) {
      const Points part{moved.depths.data() + starts[b], moved.positions.data() + starts[b],
                        starts[b + 1] - starts[b]};
      const Index first = origin + (b << shift);
      if (part.size > 1 && first < y_->sides[1].end) visit({part, first, Index{1} << shift});
    }
    return total;
  }

  /// Moves the points to their buckets, and returns the sum over pairs in different buckets.
  template <class BucketOf>
  double sweep(Points points, BucketOf bucket_of, const BucketMasks& masks, Tally before,
               bool resumes, double* depths, Row* positions) const {
    using simd::Pack;
    const double* const y_depth = depth_;
    const Weight weight = weight_;
    // For each bucket: the weight of the earlier points outside it, and the moment of those inside.
    std::array<Pack, packs> outside{};
    std::array<Pack, packs> inside{};
    std::array<Pack, packs> sums{};
    const auto record = [&](Index b, double mass, double moment) __attribute__((always_inline)) {
      simd::unroll<packs>([&](auto v) {
        outside[v] += simd::load(&masks.inner[b][v * simd::lanes]) * mass;
        inside[v] += simd::load(&masks.outer[b][v * simd::lanes]) * moment;
      });
    };
    for (Index b = 0; resumes && b < fan_out; ++b) record(b, before.weight[b], before.moment[b]);
    for (Index j = 0; j < points.size; ++j) {
      const Row position = points.position[j];
      const Index b = bucket_of(position);
      const double x = points.depth[j];
      const double y = y_depth[position];
      const double w = weight[position];
      simd::unroll<packs>([&](auto v) {
        const Pack own = simd::load(&masks.same[b][v * simd::lanes]) * (w * x);
        sums[v] += own * (inside[v] + (outside[v] * y));
      });
      record(b, w, w * y);
      const Row place = before.count[b]++;
      depths[place] = x;
      positions[place] = position;
    }
    for (Index v = 1; v < packs; ++v) sums[0] += sums[v];
    return simd::sum(sums[0]);
  }

  [[nodiscard]] double brute_force(const Points& points) const {
    using simd::lanes;
    using simd::Pack;
    alignas(64) std::array<double, brute_force_limit + lanes> x;
    alignas(64) std::array<double, brute_force_limit + lanes> y;
    std::array<double, brute_force_limit + lanes> weights;
    for (Index j = 0; j < points.size; ++j) {
      x[j] = points.depth[j] * weight_[points.position[j]];
      y[j] = depth_[points.position[j]];
      if constexpr (is_weighted<Weight>) weights[j] = weight_[points.position[j]];
    }
    simd::store(&x[points.size], Pack{});
    simd::store(&y[points.size], Pack{});
    simd::store(&weights[points.size], Pack{});
    const auto term = [&](Index i, Pack later) __attribute__((always_inline)) {
      const Pack least = simd::min(later, simd::broadcast(y[i]));
      return is_weighted<Weight> ? least * weights[i] : least;
    };
    Pack total{};
    for (Index j = 0; j < points.size; j += lanes) {
      const Pack later = simd::load(&y[j]);
      std::array<Pack, 2> sums{};
      simd::unroll<lanes - 1>([&](auto i) __attribute__((always_inline)) {
        sums[i % 2] += term(j + i, later) * simd::load(one_side.inner[i].data());
      });
      for (Index earlier = 0; earlier < j; earlier += lanes) {
        simd::unroll<lanes>([&](auto i) { sums[i % 2] += term(earlier + i, later); });
      }
      total += (sums[0] + sums[1]) * simd::load(&x[j]);
    }
    return simd::sum(total);
  }

  const Line* y_;
  const double* depth_;
  Weight weight_;
  Execution* execution_;
  Index task_points_;  ///< The most in a task: a little over a sixteenth, as an even split gives.
};

}  // namespace detail

/// `y` must have had `index_rows` called.
inline CrossSums cross_sums(const Line& x, const Line& y, const Terms& terms,
                            Execution& execution) {
  return with_weights(y.weights.span(), [&](auto weight) {
    Buffer<Row> positions(x.sides[1].end);
    const auto match_rows = [&](Index begin, Index end) {
      CrossSums part;
      for (Index j = begin; j < end; ++j) {
        const Row position = positions[j] = y.position[x.order[j]];
        const double w = weight[position];
        part += {.entries = w * w * x.depth[j] * y.depth[position],
                 .rows = w * x.row_sums[j] * y.row_sums[position]};
      }
      return part;
    };
    CrossSums sums = execution.sum_chunks(positions.size(), match_rows, chunk_rows / 4);
    if (!terms.has_diagonal()) sums.entries = 0;
    sums.entries += 2 * detail::LineCrossing(y, weight, execution).sum(x, positions.data());
    return sums;
  });
}

}  // namespace depstat
