// Normal scores of mid-ranks: coordinates that no monotone map or outlier can distort.
#pragma once

#include <array>
#include <cmath>
#include <optional>

#include "depstat/engines/neighbours/ties.hpp"
#include "depstat/support/vector_math.hpp"

namespace depstat {

/// The normal quantile of 1/2 + q, for |q| < 1/2, by Acklam's rational functions. It is exactly
/// odd, and within 2e-9 of its size.
inline simd::Pack centred_normal_quantile(simd::Pack q) {
  constexpr std::array middle_above{2.506628277459239,  -30.66479806614716, 138.3577518672690,
                                    -275.9285104469687, 220.9460984245205,  -39.69683028665376};
  constexpr std::array middle_below{1.0,
                                    -13.28068155288572,
                                    66.80131188771972,
                                    -155.6989798598866,
                                    161.5858368580409,
                                    -54.47609879822406};
  constexpr std::array tail_above{2.938163982698783,  4.374664141464968,   -2.549732539343734,
                                  -2.400758277161838, -0.3223964580411365, -0.007784894002430293};
  constexpr std::array tail_below{1.0, 3.754408661907416, 2.445134137142996, 0.3224671290700398,
                                  0.007784695709041462};
  const simd::Pack middle =
      q * simd::horner(q * q, middle_above) / simd::horner(q * q, middle_below);
  const simd::Pack p = 0.5 - simd::abs(q);
  const simd::Pack tail_start = simd::broadcast(0.02425);
  if (simd::less_bits(p, tail_start) == 0) return middle;
  const simd::Pack t = simd::sqrt(simd::log2(p) * (-2 * std::numbers::ln2));
  const simd::Pack lower = simd::horner(t, tail_above) / simd::horner(t, tail_below);
  return p < tail_start ? (q < 0.0 ? lower : -lower) : middle;
}

/// The normal scores of `count` ranks among `size`, where rank(j) is as in Runs::centred_rank.
template <class Rank>
Buffer<double> normal_scores(Index count, Index size, Execution& execution, const Rank& rank) {
  Buffer<double> scores(count);
  const double step = 0.5 / static_cast<double>(size + 1);
  execution.for_chunks(count, [&](Index begin, Index end) {
    for (Index j = begin; j < end; ++j) scores[j] = static_cast<double>(rank(j)) * step;
    for (Index j = begin; j < end; j += simd::lanes) {
      simd::store_first(&scores[j], end - j,
                        centred_normal_quantile(simd::load_first(&scores[j], end - j, 0.0)));
    }
  });
  return scores;
}

/// Among `size` rows, the jittered scores of equal values lie closer than this, and no others do.
inline double tie_radius(Index size) { return 1 / static_cast<double>(size); }

/// Replaces the values of each axis by their normal scores, with a vanishing jitter where the axis
/// has ties. Of `sorted`, only the order stays in step. Returns how often each row occurs, or
/// nothing if some axis tells all rows apart.
inline Buffer<Row> to_normal_scores(const Space& space, Execution& execution) {
  const Index size = space.size;
  std::optional<Ties> ties;
  if (space.has_ties()) ties.emplace(space, execution);
  const bool all_tied = std::ranges::all_of(space.axes, &Axis::has_ties);
  const Buffer<double> untied = normal_scores(all_tied ? 0 : size, size, execution,
                                              [=](Index p) { return (2 * p) + 1 - size; });
  execution.for_each(std::ssize(space.axes), size >= chunk_rows, [&](Index k) {
    Axis& axis = *space.axes[k];
    if (!ties || !axis.has_ties()) {
      execution.scan(size, [&](Index p) { axis.values[axis.sorted.order[p]] = untied[p]; });
      return;
    }
    const Runs& runs = ties->runs(k);
    const Buffer<double> scores = normal_scores(runs.size(), size, execution,
                                                [&](Index run) { return runs.centred_rank(run); });
    const double width = tie_radius(size) / 256;
    execution.for_chunks(size, [&](Index begin, Index end) {
      for (Index i = begin; i < end; ++i)
        axis.values[i] = scores[runs.of_row[i]] + (width * ties->jitter(k, i));
    });
    axis.sorted = sort(axis.values.span(), execution);
  });
  if (!ties || !all_tied) return {};
  return std::move(*ties).occurrences();
}

}  // namespace depstat
