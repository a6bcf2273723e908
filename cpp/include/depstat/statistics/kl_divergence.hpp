// The Kullback-Leibler divergence of one sample from another, in nats.
#pragma once

#include <vector>

#include "depstat/statistics/information.hpp"

namespace depstat {
namespace detail {

/// Infinite if the second sample lacks a label of the first.
inline double label_divergence(const Space& pooled, Index size_a, Execution& execution) {
  const Partition groups = pooled.partition(execution);
  const double ratio = static_cast<double>(pooled.size - size_a) / static_cast<double>(size_a);
  const double mean = mean_over_rows(groups.size(), execution, [&](Index g) {
    const auto in_a =
        static_cast<double>(std::ranges::lower_bound(groups[g], size_a) - groups[g].begin());
    const double in_b = static_cast<double>(groups[g].size()) - in_a;
    return in_a == 0 ? 0 : in_a * std::log(in_a / in_b * ratio);
  });
  return std::max(0.0, mean * static_cast<double>(groups.size()) / static_cast<double>(size_a));
}

/// The rows from `begin` to `end`, less the copies among them.
inline std::vector<Row> rows_without_copies(const Space& pooled, Index begin, Index end,
                                            Execution& execution) {
  std::vector<Axis> axes(pooled.axes.size());
  std::vector<Axis*> pointers;
  for (std::size_t k = 0; k < axes.size(); ++k) {
    const double* values = pooled.axes[k]->values.data();
    axes[k] = Axis(copy_of(values + begin, end - begin, execution), 0, execution);
    pointers.push_back(&axes[k]);
  }
  std::vector<Row> kept = EqualRows(pointers, {}, execution).without_copies(execution);
  for (Row& row : kept) row += static_cast<Row>(begin);
  return kept;
}

/// Drops the copies within each sample and spreads the ties. Returns, for each row left in the
/// first sample, whether the second holds a copy of it.
inline std::vector<bool> resolve_pooled_ties(Space& pooled, Index size_a, Execution& execution) {
  std::vector<bool> shared(size_a);
  if (!any_ties(pooled.axes)) return shared;
  std::vector<Row> kept = rows_without_copies(pooled, 0, size_a, execution);
  shared.resize(kept.size());
  const std::vector<Row> kept_b = rows_without_copies(pooled, size_a, pooled.size, execution);
  kept.insert(kept.end(), kept_b.begin(), kept_b.end());
  if (std::ssize(kept) < pooled.size) keep_rows(kept, pooled.axes, {}, execution);
  pooled.size = std::ssize(kept);

  const EqualRows equal(pooled.axes, {}, execution);
  if (equal.has_copies(execution)) {
    std::vector<bool> in_b(equal.groups().distinct);
    for (Index i = std::ssize(shared); i < pooled.size; ++i) in_b[equal.groups().codes[i]] = true;
    for (Index i = 0; i < std::ssize(shared); ++i) {
      shared[i] = equal.count(i) == 2 && in_b[equal.groups().codes[i]];
    }
  }
  equal.spread(pooled.axes, Layout::stretched, execution);
  return shared;
}

}  // namespace detail

/// KL(a ‖ b), where a is the first `size_a` rows of `pooled` and b the rest. For continuous data
/// it is the estimator of Wang, Kulkarni and Verdú (2009) in the maximum norm, on columns scaled
/// to unit pooled variance, and never below 0.
inline double kl_divergence(const Measurement& pooled, Index size_a, Index k,
                            Execution& execution) {
  if (size_a < 1 || size_a >= pooled.data.rows()) throw std::invalid_argument("a sample is empty");
  Encoded encoded(pooled, execution);
  Space space = encoded.space();
  if (space.axes.empty()) return detail::label_divergence(space, size_a, execution);
  const std::vector<bool> shared = detail::resolve_pooled_ties(space, size_a, execution);
  size_a = std::ssize(shared);
  const Index size_b = space.size - size_a;
  check_neighbours(k, std::min(size_a, size_b));
  for (Axis* axis : space.axes) axis->standardise(execution);

  const KdTree a(space.coordinates(), row_range(0, size_a, execution).span(), execution);
  const KdTree b(space.coordinates(), row_range(size_a, space.size, execution).span(), execution);
  auto terms = zeros<double>(size_a, execution);
  const auto dims = static_cast<double>(space.axes.size());
  a.nearest(a, k + 1, execution,
            [&](Row row, const auto& nearest) { terms[row] = -dims * log_distance(nearest(k)); });
  const Index reach = k + (std::ranges::count(shared, true) > 0 ? 1 : 0);
  b.nearest(a, reach, execution, [&](Row row, const auto& nearest) {
    // A row's own copy is no neighbour of it.
    const Index own = shared[row] ? 1 : 0;
    terms[row] += (dims * log_distance(nearest(k - 1 + own))) +
                  std::log(static_cast<double>(size_b - own) / static_cast<double>(size_a - 1));
  });
  return std::max(0.0, mean_over_rows(size_a, execution, [&](Index i) { return terms[i]; }));
}

}  // namespace depstat
