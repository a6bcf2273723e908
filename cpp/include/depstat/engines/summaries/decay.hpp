// One column under the Laplace kernel: a sort and a recurrence, O(n log n).
//
// From one sorted point to the next, the kernel to every earlier point shrinks by the same factor.
// So a run of points passes on a few sums to the next, and the runs can go to different threads.
#pragma once

#include <numbers>

#include "depstat/engines/summaries/labels.hpp"
#include "depstat/support/vector_math.hpp"

namespace depstat {

/// The sums are of k - offset. The offset is 1 if most points lie within a bandwidth of each
/// other, where k itself would round the differences away, and 0 otherwise.
struct Decay {
  Sorted points;
  Buffer<double> weights;   ///< By position.
  Buffer<double> row_sums;  ///< By position.
  double bandwidth = 1;
  double offset = 0;
  OwnSums own;

  [[nodiscard]] double weight(Index p) const { return weights.size() == 0 ? 1 : weights[p]; }

  /// Replaces gaps by k - offset.
  void evaluate(double* gaps, Index size) const {
    for (Index p = 0; p < size; p += simd::lanes) {
      const simd::Pack widths = simd::load_first(gaps + p, size - p, 0) / bandwidth;
      simd::store_first(gaps + p, size - p,
                        simd::exp2_minus(widths * -std::numbers::log2e, offset));
    }
  }

  /// k - offset between two positions, which stop at the ends of the column.
  [[nodiscard]] double between(Index low, Index high) const {
    double gap = value(high) - value(low);
    evaluate(&gap, 1);
    return gap;
  }

  [[nodiscard]] double value(Index p) const {
    return points.values[std::clamp<Index>(p, 0, points.values.size() - 1)];
  }
};

namespace detail {

/// Weighted sums of k - offset and of its square, from the current point to those passed.
struct DecayChain {
  double mass = 0;
  double values = 0;
  double squares = 0;

  /// Moves on by a gap whose k - offset is `step`.
  void advance(double step, double offset) {
    const double factor = step + offset;
    const double shift = offset * step;
    squares = (factor * factor * squares) + (shift * ((2 * factor * values) + (shift * mass)));
    values = (factor * values) + (shift * mass);
  }

  void add(double weight, double offset) {
    mass += weight;
    values += weight * (1 - offset);
    squares += weight * (1 - offset);
  }

  /// Moves on by a whole run, whose own points make the chain `run`.
  void pass(const DecayChain& run, double step, double offset) {
    advance(step, offset);
    *this = {mass + run.mass, values + run.values, squares + run.squares};
  }
};

}  // namespace detail

inline Decay make_decay(std::span<const double> values, double bandwidth, const Terms& terms,
                        Execution& execution) {
  const Index size = std::ssize(values);
  Decay decay;
  decay.points = sort(values, execution);
  decay.weights = reorder(terms.weights, decay.points.order, execution);
  decay.bandwidth = bandwidth;
  const Buffer<double>& sorted = decay.points.values;
  const double offset = decay.offset = sorted[3 * size / 4] - sorted[size / 4] < bandwidth ? 1 : 0;
  Buffer<double> steps(size + 1);
  steps[size] = 0;
  execution.for_chunks(size, [&](Index begin, Index end) {
    for (Index p = begin; p < end; ++p) steps[p] = sorted[p] - sorted[std::max<Index>(p, 1) - 1];
    decay.evaluate(&steps[begin], end - begin);
  });

  struct Chains {
    detail::DecayChain up;
    detail::DecayChain down;
    double squares = 0;
  };
  const double diagonal = terms.has_diagonal() ? 1 - offset : 0;
  decay.row_sums = Buffer<double>(size);
  // Both ways at once, so that each recurrence runs while the other waits for its last step.
  const auto sweep = [&](Index begin, Index end, Chains chains) {
    for (Index p = begin; p < end; ++p) decay.row_sums[p] = decay.weight(p) * diagonal;
    for (Index p = begin, q = end - 1; p < end; ++p, --q) {
      chains.up.advance(steps[p], offset);
      chains.down.advance(steps[q + 1], offset);
      decay.row_sums[p] += chains.up.values;
      decay.row_sums[q] += chains.down.values;
      chains.squares += decay.weight(p) * chains.up.squares;
      chains.up.add(decay.weight(p), offset);
      chains.down.add(decay.weight(q), offset);
    }
    return chains;
  };
  std::vector<Chains> entering(ceil_div(size, chunk_rows));
  if (const Index last = std::ssize(entering) - 1; last > 0) {
    const auto runs =
        execution.map_chunks(size, [&](Index begin, Index end) { return sweep(begin, end, {}); });
    for (Index c = 0, d = last; c < last; ++c, --d) {
      const double up = decay.between((c * chunk_rows) - 1, ((c + 1) * chunk_rows) - 1);
      const double down = decay.between(d * chunk_rows, (d + 1) * chunk_rows);
      (entering[c + 1].up = entering[c].up).pass(runs[c].up, up, offset);
      (entering[d - 1].down = entering[d].down).pass(runs[d].down, down, offset);
    }
  }
  decay.own = execution.sum_chunks(size, [&](Index begin, Index end) {
    OwnSums own{
        .squares = {.entries = 2 * sweep(begin, end, entering[begin / chunk_rows]).squares}};
    for (Index p = begin; p < end; ++p) {
      const double w = decay.weight(p);
      const double row_sum = decay.row_sums[p];
      own += {.squares = {.entries = w * w * diagonal, .rows = w * row_sum * row_sum},
              .total = w * row_sum};
    }
    return own;
  });
  return decay;
}

/// One chain runs through each label, and one through all the labels that count.
inline CrossSums cross_sums(const Labels& x, const Decay& y, const Terms& terms,
                            Execution& execution) {
  const Index all = x.rows.distinct;
  const Index step = detail::rows_per_table(all);
  const double diagonal = terms.has_diagonal() ? 1 - y.offset : 0;
  struct Run {
    CrossSums sums;
    std::vector<detail::DecayChain> chains;  ///< At the first point of the next run.
    Buffer<double> from_first;               ///< Weighted sums of k - offset from its own first.
  };
  const auto sum_run = [&](Index start, Index stop) {
    Run run{{}, std::vector<detail::DecayChain>(all + 1), zeros<double>(all + 1, execution)};
    Buffer<double> last(all + 1, y.value(start));
    execution.scan_chunks(stop - start, [&](Index begin, Index end) {
      const Index first = start + begin;
      const Index count = end - begin;
      const auto labels =
          gather(x.rows.codes.data(), y.points.order.span().subspan(first, count), execution);
      Buffer<double> steps(3 * count);
      for (Index k = 0; k < count; ++k) {
        const double value = y.points.values[first + k];
        steps[3 * k] = value - std::exchange(last[labels[k]], value);
        steps[(3 * k) + 1] = value - std::exchange(last[all], value);
        steps[(3 * k) + 2] = value - y.points.values[start];
      }
      y.evaluate(steps.data(), steps.size());
      CrossSums part;
      detail::DecayChain shared = run.chains[all];
      for (Index k = 0; k < count; ++k) {
        const Row label = labels[k];
        const double w = y.weight(first + k) * x.counts(label);
        detail::DecayChain& same = run.chains[label];
        same.advance(steps[3 * k], y.offset);
        shared.advance(steps[(3 * k) + 1], y.offset);
        part.entries += w * ((2 * (same.values + (x.across * shared.values))) +
                             (w * x.within(label) * diagonal));
        part.rows += w * x.row_sums[label] * y.row_sums[first + k];
        same.add(w, y.offset);
        shared.add(w, y.offset);
        run.from_first[label] += w * steps[(3 * k) + 2];
        run.from_first[all] += w * steps[(3 * k) + 2];
      }
      run.chains[all] = shared;
      run.sums += part;
    });
    for (Index l = 0; l <= all; ++l) last[l] = y.value(stop) - last[l];
    y.evaluate(last.data(), all + 1);
    for (Index l = 0; l <= all; ++l) run.chains[l].advance(last[l], y.offset);
    return run;
  };
  auto runs = execution.map_chunks(y.row_sums.size(), sum_run, step);
  CrossSums sums;
  for (const Run& run : runs) sums += run.sums;
  sums.entries += 2 * execution.sum_chunks(all + 1, [&](Index begin, Index end) {
    double between = 0;
    for (Index r = 1; r < std::ssize(runs); ++r) {
      const double width = y.between(r * step, (r + 1) * step);
      for (Index l = begin; l < end; ++l) {
        detail::DecayChain& earlier = runs[0].chains[l];
        // With f = k - offset, f(a + b) = (f(a) + offset) f(b) + offset f(a).
        between += (l < all ? 1 : x.across) *
                   (((earlier.values + (y.offset * earlier.mass)) * runs[r].from_first[l]) +
                    (y.offset * earlier.values * runs[r].chains[l].mass));
        earlier.pass(runs[r].chains[l], width, y.offset);
      }
    }
    return between;
  });
  return sums;
}

}  // namespace depstat
