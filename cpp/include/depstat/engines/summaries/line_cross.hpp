// The sum of k_x * k_y over all pairs of rows of two lines, in O(n log n) time.
//
// Walking an arm of x inwards, each point j adds depth_x(j) * Σ min(depth_y(i), depth_y(j)) over
// the earlier points i in its arm of y. The points are split, stably, into 16 buckets by position
// in y. Across buckets the minimum is known, so two running vectors give those terms; within a
// bucket the split repeats, until brute force is cheaper.
#pragma once

#include <array>
#include <bit>

#include "depstat/engines/summaries/line.hpp"

namespace depstat {
namespace detail {

inline constexpr Index fan_out = 16;
using PerBucket = std::array<double, fan_out>;

/// Row b marks the buckets of the same arm that lie inside, or outside, bucket b.
struct alignas(64) BucketMasks {
  std::array<PerBucket, fan_out> inner{};
  std::array<PerBucket, fan_out> outer{};
  std::array<PerBucket, fan_out> same{};

  constexpr explicit BucketMasks(Index per_arm) {
    for (Index b = 0; b < fan_out; ++b) {
      same[b][b] = 1;
      for (Index other = 0; other < fan_out; ++other) {
        if (other / per_arm != b / per_arm || other == b) continue;
        (other > b ? inner : outer)[b][other] = 1;
      }
    }
  }
};

inline constexpr BucketMasks one_arm(fan_out);
inline constexpr BucketMasks two_arms(fan_out / 2);

template <class Weight>
class LineCrossing {
 public:
  LineCrossing(const Line& y, Weight weight, Execution& execution)
      : y_(&y), depth_(y.depth.data()), weight_(weight), execution_(&execution) {}

  /// Points in the order of an arm of x: their depth in x and their position in y.
  struct Points {
    const double* depth;
    const Row* position;
    Index size;
  };

  /// The sum over the pairs i < j.
  [[nodiscard]] double sum(const Points& points) const {
    if (points.size < 2) return 0;
    const Index boundary = y_->arms[1].begin;
    const Index reach = std::max(boundary, y_->depth.size() - boundary);
    const int shift = shift_for(reach, fan_out / 2, points.size / 2);
    return split(points, boundary - ((fan_out / 2) << shift), shift, two_arms);
  }

 private:
  // Set by the 1-D and screening rows of benchmarks/peers.py.
  static constexpr Index brute_force_limit = 16 * simd::lanes;
  static constexpr Index bucket_goal = 6 * simd::lanes;
  static constexpr Index chunk_points = 4 * chunk_rows;
  static constexpr Index packs = fan_out / simd::lanes;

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

  [[nodiscard]] double split(const Points& points, Index origin, int shift,
                             const BucketMasks& masks) const {
    const Index chunks = ceil_div(points.size, chunk_points);
    const auto bucket_of = [=](Row position) { return (position - origin) >> shift; };
    std::vector<Tally> tallies(chunks);
    const auto tally_chunk = [&](Index begin, Index end) {
      Tally tally;
      for (Index j = begin; j < end; ++j) ++tally.count[bucket_of(points.position[j])];
      for (Index j = begin; end < points.size && j < end; ++j) {
        const Row position = points.position[j];
        tally.weight[bucket_of(position)] += weight_[position];
        tally.moment[bucket_of(position)] += weight_[position] * depth_[position];
      }
      tallies[begin / chunk_points] = tally;
    };
    execution_->for_chunks(points.size, tally_chunk, chunk_points);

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

    Buffer<double> depths(points.size);
    Buffer<Row> positions(points.size);
    const auto sweep_chunk = [&](Index begin, Index end) {
      const Points chunk{points.depth + begin, points.position + begin, end - begin};
      return sweep(chunk, bucket_of, masks, tallies[begin / chunk_points], begin > 0, depths.data(),
                   positions.data());
    };
    double total = execution_->sum_chunks(points.size, sweep_chunk, chunk_points);

    PerBucket within{};
    const auto descend = [&](Index b) {
      const Points bucket{depths.data() + starts[b], positions.data() + starts[b],
                          starts[b + 1] - starts[b]};
      const Index first = origin + (b << shift);
      if (bucket.size < 2 || first >= y_->arms[1].end) return;
      within[b] =
          bucket.size <= brute_force_limit
              ? brute_force(bucket)
              : split(bucket, first, shift_for(Index{1} << shift, fan_out, bucket.size), one_arm);
    };
    if (points.size < chunk_rows) {
      for (Index b = 0; b < fan_out; ++b) descend(b);
    } else {
      execution_->for_each(fan_out, true, descend);
    }
    for (const double part : within) total += part;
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
        sums[i % 2] += term(j + i, later) * simd::load(one_arm.inner[i].data());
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
};

}  // namespace detail

/// Whether two jobs on `size` rows should take a thread each, or all threads one after the other.
/// A thread each shares no cache lines, but wastes threads beyond two, or if one job is short.
/// The sizes come from the 1-D rows of benchmarks/peers.py.
template <class Balanced>
bool thread_each(Index size, const Execution& execution, const Balanced& balanced) {
  if (size < 8 * chunk_rows) return size >= 1500;
  return size < 256 * chunk_rows && execution.threads() == 2 && balanced();
}

/// `y` must have had `index_rows` called.
inline CrossSums cross_sums(const Line& x, const Line& y, const Terms& terms,
                            Execution& execution) {
  std::array<CrossSums, 2> sums;
  const auto cross_arm = [&](Index side, auto weight) {
    const Arm arm = x.arms[side];
    const double* depth = x.depth.data() + arm.begin;
    Buffer<Row> positions(arm.size());
    sums[side] = execution.sum_chunks(arm.size(), [&](Index begin, Index end) {
      for (Index j = begin; j < end; ++j) positions[j] = y.position[x.order[arm.begin + j]];
      // Four sums, so that each addition need not wait for the last.
      std::array<CrossSums, 4> parts;
      const auto add = [&](Index j, CrossSums& part) {
        const Row position = positions[j];
        const double w = weight[position];
        part.rows += w * x.row_sums[arm.begin + j] * y.row_sums[position];
        part.entries += w * w * depth[j] * y.depth[position];
      };
      Index j = begin;
      for (; j + 4 <= end; j += 4) simd::unroll<4>([&](auto k) { add(j + k, parts[k]); });
      for (; j < end; ++j) add(j, parts[0]);
      return (parts[0] += parts[1]) += (parts[2] += parts[3]);
    });
    if (!terms.has_diagonal()) sums[side].entries = 0;
    const detail::LineCrossing crossing(y, weight, execution);
    sums[side].entries += 2 * crossing.sum({depth, positions.data(), arm.size()});
  };
  const Index size = x.depth.size();
  const auto balanced = [&] { return 3 * std::min(x.arms[0].size(), x.arms[1].size()) > size; };
  execution.for_each(2, thread_each(size, execution, balanced), [&](Index side) {
    with_weights(y.weights.span(), [&](auto weight) { cross_arm(side, weight); });
  });
  return sums[0] += sums[1];
}

}  // namespace depstat
