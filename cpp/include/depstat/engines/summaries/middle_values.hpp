// The middle of the distances between all pairs, without sorting them all.
#pragma once

#include <algorithm>
#include <cstring>
#include <vector>

#include "depstat/engines/summaries/line.hpp"
#include "depstat/support/padded_matrix.hpp"

namespace depstat::detail {

struct Tally {
  Index below = 0;
  Index inside = 0;
  Index above = 0;
};

/// Counts the positive entries above the diagonal by their side of (low, high], and lists those
/// within it, and their weights if there are any. The lists have room for all the entries.
inline Tally split_entries(const Eigen::Ref<const RowMatrix>& matrix, Range bracket,
                           Weights weights, Buffer<double>& values, Buffer<double>& masses,
                           Execution& execution) {
  constexpr Index step = 64;
  const Index size = matrix.rows();
  const auto start_of = [=](Index row) { return row * ((2 * size) - row - 1) / 2; };
  std::vector<Tally> parts(ceil_div(size, step));
  const auto some_rows = [&](Index begin, Index end) {
    Tally part;
    Index next = start_of(begin);
    for (Index i = begin; i < end; ++i) {
      const double* row = matrix.row(i).data();
      for (Index j = i + 1; j < size; j += simd::lanes) {
        const simd::Pack pack = simd::load_first(row + j, size - j, 0);
        const unsigned past_low = simd::less_bits(simd::broadcast(bracket.low), pack);
        const unsigned past_high = simd::less_bits(simd::broadcast(bracket.high), pack);
        part.below += std::popcount(simd::less_bits(simd::Pack{}, pack) & ~past_low);
        part.above += std::popcount(past_high);
        const unsigned hits = past_low & ~past_high;
        if (!weights.empty())
          simd::store_chosen(masses.data() + next, hits,
                             simd::load_first(&weights[j], size - j, 0) * weights[i]);
        next += simd::store_chosen(values.data() + next, hits, pack);
      }
    }
    part.inside = next - start_of(begin);
    parts[begin / step] = part;
  };
  execution.for_chunks(size, some_rows, step);
  Tally all;
  for (Index k = 0; k < std::ssize(parts); ++k) {
    for (Buffer<double>* list : {&values, &masses}) {
      if (list->size() > 0)
        std::memmove(list->data() + all.inside, list->data() + start_of(k * step),
                     parts[k].inside * sizeof(double));
    }
    all = {all.below + parts[k].below, all.inside + parts[k].inside, all.above + parts[k].above};
  }
  return all;
}

/// The two middle values of the positive entries above the diagonal, with weights w_i w_j, or
/// zeros if there are none. A sample brackets them, so only a few percent need sorting, which
/// makes HSIC of 900 rows 7x as fast.
inline std::array<double, 2> middle_entries(const Eigen::Ref<const RowMatrix>& matrix,
                                            Weights weights, Execution& execution) {
  const Index size = matrix.rows();
  Range bracket{.low = 0, .high = std::numeric_limits<double>::infinity()};
  constexpr Index least_sampled_rows = 40;  // With fewer, the sample is a fifth of the entries.
  if (weights.empty() && size >= least_sampled_rows) {
    std::vector<double> sample;
    for (Index k = 0; k < 4 * size; ++k) {
      const Index i = k % size;
      const Index j = scattered_position(k * k, size);
      const double entry = matrix(std::min(i, j), std::max(i, j));
      if (entry > 0) sample.push_back(entry);
    }
    const Sorted sorted = sort(sample, execution);
    const Index middle = std::ssize(sample) / 2;
    const auto margin = static_cast<Index>(2 * std::sqrt(static_cast<double>(sample.size()))) + 1;
    if (margin < middle) bracket = {sorted.values[middle - margin], sorted.values[middle + margin]};
  }
  Buffer<double> inside(size * (size - 1) / 2);
  Buffer<double> inside_weights(weights.empty() ? 0 : inside.size());
  while (true) {
    const auto [below, count, above] =
        split_entries(matrix, bracket, weights, inside, inside_weights, execution);
    if (below + count + above == 0) return {};
    if (std::abs(above - below) >= count) {
      // The bracket missed; the side that holds the middle opens up.
      if (below >= above) bracket.low = 0;
      if (above >= below) bracket.high = std::numeric_limits<double>::infinity();
      continue;
    }
    const Sorted sorted = sort(inside.span().first(count), execution);
    const auto mass = [&](Index p) {
      return weights.empty() ? 1 : inside_weights[sorted.order[p]];
    };
    auto total = static_cast<double>(above - below);
    for (Index p = 0; p < count; ++p) total += mass(p);
    // The margin lets whole-number weights split as evenly as repeated rows would.
    return {sorted.values[median_position(count, total * (1 - 1e-10), mass)],
            sorted.values[median_position(count, total * (1 + 1e-10), mass)]};
  }
}

/// The same for the gaps between sorted values without weights, by a search of O(n) a step.
inline std::array<double, 2> middle_gaps(std::span<const double> values) {
  const Index size = std::ssize(values);
  struct Split {
    Index count = 0;  ///< Of the gaps up to the limit.
    double below = 0;
    double above = std::numeric_limits<double>::infinity();
  };
  const auto split_at = [&](double limit) {
    Split split;
    for (Index i = 0, j = 0; j < size; ++j) {
      while (values[j] - values[i] > limit) ++i;
      split.count += j - i;
      split.below = std::max(split.below, values[j] - values[i]);
      if (i > 0) split.above = std::min(split.above, values[j] - values[i - 1]);
    }
    return split;
  };
  const Split ties = split_at(0);
  const Index positive = (size * (size - 1) / 2) - ties.count;
  if (positive == 0) return {};
  double low = ties.above;
  double high = values.back() - values.front();
  const Index wanted = ties.count + ((positive - 1) / 2);
  // Counts grow smoothly with the limit, so the secant method needs few steps. Bisection takes over
  // where it does not.
  constexpr Index secant_steps = 12;
  double guess = 0.7 * (values[3 * size / 4] - values[size / 4]);
  double limit = 0;
  Index count = ties.count;
  for (Index step = 0; low < high; ++step) {
    if (step >= secant_steps || !(low <= guess && guess <= high)) guess = (low + high) / 2;
    guess = std::min(guess, std::nextafter(high, 0.0));
    const Split split = split_at(guess);
    const bool is_past = split.count > wanted;
    (is_past ? high : low) = is_past ? split.below : split.above;
    const double slope = (guess - limit) / static_cast<double>(split.count - count);
    limit = guess;
    count = split.count;
    guess = std::clamp(limit + (slope * (static_cast<double>(wanted - count) + 0.5)), low,
                       std::max(low, high));
  }
  const Split last = split_at(low);
  return {low, last.count > ties.count + (positive / 2) ? low : last.above};
}

}  // namespace depstat::detail
