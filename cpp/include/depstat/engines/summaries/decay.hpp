// One column under the Laplace kernel: a sort and a recurrence, O(n log n).
//
// From one sorted point to the next, the kernel to every earlier point shrinks by the same factor.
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

  std::array<Buffer<double>, 2> sides{Buffer<double>(size), Buffer<double>(size)};
  std::array<double, 2> squares{};
  execution.for_each(2, size >= chunk_rows, [&](Index side) {
    detail::DecayChain carried;
    execution.scan_chunks(size, [&](Index begin, Index end) {
      detail::DecayChain chain = carried;
      double part = 0;
      for (Index k = begin; k < end; ++k) {
        const Index p = side == 0 ? k : size - 1 - k;
        chain.advance(steps[p + side], offset);
        sides[side][p] = chain.values;
        part += decay.weight(p) * chain.squares;
        chain.add(decay.weight(p), offset);
      }
      carried = chain;
      squares[side] += part;
    });
  });
  decay.row_sums = std::move(sides[0]);
  const double diagonal = terms.has_diagonal() ? 1 - offset : 0;
  decay.own = execution.sum_chunks(size, [&](Index begin, Index end) {
    OwnSums own;
    for (Index p = begin; p < end; ++p) {
      const double w = decay.weight(p);
      const double row_sum = decay.row_sums[p] += sides[1][p] + (w * diagonal);
      own += {.squares = {.entries = w * w * diagonal, .rows = w * row_sum * row_sum},
              .total = w * row_sum};
    }
    return own;
  });
  decay.own.squares.entries += squares[0] + squares[1];
  return decay;
}

/// One chain runs through each label, and one through all the labels that count.
inline CrossSums cross_sums(const Labels& x, const Decay& y, const Terms& terms,
                            Execution& execution) {
  const Index all = x.rows.distinct;
  std::vector<detail::DecayChain> chains(all + 1);
  Buffer<double> last(all + 1, y.points.values[0]);
  Buffer<Row> labels(chunk_rows);
  Buffer<double> steps(2 * chunk_rows);
  const double diagonal = terms.has_diagonal() ? 1 - y.offset : 0;
  CrossSums sums;
  execution.scan_chunks(y.row_sums.size(), [&](Index begin, Index end) {
    for (Index p = begin; p < end; ++p) labels[p - begin] = x.rows.codes[y.points.order[p]];
    for (Index k = 0; k < end - begin; ++k) {
      const double value = y.points.values[begin + k];
      steps[2 * k] = value - std::exchange(last[labels[k]], value);
      steps[(2 * k) + 1] = value - std::exchange(last[all], value);
    }
    y.evaluate(steps.data(), 2 * (end - begin));
    CrossSums part;
    detail::DecayChain shared = chains[all];
    for (Index k = 0; k < end - begin; ++k) {
      const Row label = labels[k];
      const double w = y.weight(begin + k) * x.counts(label);
      chains[label].advance(steps[2 * k], y.offset);
      shared.advance(steps[(2 * k) + 1], y.offset);
      part.entries += w * ((2 * (chains[label].values + (x.across * shared.values))) +
                           (w * x.within(label) * diagonal));
      part.rows += w * x.row_sums[label] * y.row_sums[begin + k];
      chains[label].add(w, y.offset);
      shared.add(w, y.offset);
    }
    chains[all] = shared;
    sums += part;
  });
  return sums;
}

}  // namespace depstat
