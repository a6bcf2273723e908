// The Kullback-Leibler divergence of one sample from another, in nats.
#pragma once

#include <numeric>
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

/// The rows from `begin` to `end`, less any that look copied.
inline std::vector<Row> originals_among(const Space& pooled, Index begin, Index end, Index k,
                                        Execution& execution) {
  std::vector<Axis> axes;
  axes.reserve(pooled.axes.size());
  Space sample{.size = end - begin, .axes = {}, .labels = {}};
  for (const Axis* axis : pooled.axes) {
    axes.emplace_back(copy_of(&axis->values[begin], sample.size, execution), 0, execution);
    if (!axes.back().is_constant()) sample.axes.push_back(&axes.back());
    if (!axes.back().has_ties()) break;
  }
  std::vector<Row> rows = original_rows(sample, k, execution);
  if (rows.empty()) {
    rows.resize(sample.size);
    std::iota(rows.begin(), rows.end(), 0);
  }
  for (Row& row : rows) row += static_cast<Row>(begin);
  return rows;
}

/// So many rows of a are an atom, and so many due in b cannot all be missing by accident.
inline Index common_in_a(Index size_a) { return std::min<Index>(size_a, 10); }
inline Index common_in_b(Index size_b) { return std::min<Index>(size_b, 16); }

/// Whether so many rows of a are an atom that b was large enough to show.
inline bool is_due_in_b(Index count, Index size_a, Index size_b) {
  return count >= common_in_a(size_a) && count * size_b >= std::min<Index>(size_b, 10) * size_a;
}

/// Whether a column of a has an atom that b cannot have: b lacks it, and b's own atoms, if it has
/// any, do not thin out towards it.
inline bool has_foreign_atom(const Axis& axis, const Runs& runs, Index size_a,
                             Execution& execution) {
  const Index size_b = runs.of_row.size() - size_a;
  const Index least = least_atom(axis, runs, execution);
  auto in_b = zeros<Row>(runs.size(), execution);
  execution.scan(size_b, [&](Index i) { ++in_b[runs.of_row[size_a + i]]; });
  Index chance_ties = 0;
  execution.scan(runs.size(), [&](Index run) {
    chance_ties += runs.count(run) < least && in_b[run] > 1 ? 1 : 0;
  });
  // If b is visibly rounded, its lone values are atoms too.
  const Index least_in_b = 100 * chance_ties > size_b + 200 ? 1 : least;
  std::vector<Index> atoms;
  execution.scan(runs.size(), [&](Index run) {
    if (in_b[run] > 0 && runs.count(run) >= least_in_b) atoms.push_back(run);
  });
  // Whether few rows of b are due past its atom j, if they go on falling as they do from `inner`.
  const auto thins_out = [&](Index j, Index inner) {
    const auto count = [&](Index at) -> Index {
      return at < 0 || at >= std::ssize(atoms) ? 0 : in_b[atoms[at]];
    };
    return count(j) * count(j) < common_in_b(size_b) * std::max(count(j), count(inner)) &&
           count(j) > 0;
  };
  bool found = false;
  execution.scan(runs.size(), [&](Index run) {
    if (in_b[run] > 0 || runs.count(run) < least || !is_due_in_b(runs.count(run), size_a, size_b))
      return;
    const Index above = std::ranges::lower_bound(atoms, run) - atoms.begin();
    found = found || !(thins_out(above - 1, above - 2) || thins_out(above, above + 1));
  });
  return found;
}

/// Whether a has a common row that b lacks, although b has no rare rows.
inline bool has_foreign_row(const Buffer<Row>& in_a, const Buffer<Row>& in_b, Index size_a,
                            Index size_b, Execution& execution) {
  bool lacks = false;
  bool has_rare = false;
  execution.scan(in_a.size(), [&](Index cell) {
    lacks = lacks || (in_b[cell] == 0 && is_due_in_b(in_a[cell], size_a, size_b));
    has_rare = has_rare || (in_b[cell] > 0 && in_b[cell] < common_in_b(size_b));
  });
  return lacks && !has_rare;
}

/// For each row of a, whether b holds that very row, as when a is a part of b. Empty unless rows
/// pair up across the samples far more than they do within them.
inline std::vector<bool> shared_rows(const RowCodes& cells, const Buffer<Row>& in_a,
                                     const Buffer<Row>& in_b, Index size_a, Execution& execution) {
  double across = 0;
  double within_a = 0;
  double within_b = 0;
  execution.scan(cells.distinct, [&](Index cell) {
    if (in_a[cell] + in_b[cell] != 2) return;
    ++(in_a[cell] == 1 ? across : in_a[cell] == 2 ? within_a : within_b);
  });
  // By chance, `across` is at most twice the root.
  if (across <= 4 * std::sqrt((within_a + 1) * (within_b + 1))) return {};
  std::vector<bool> shared(size_a);
  execution.scan(size_a,
                 [&](Index i) { shared[i] = in_b[cells.codes[i]] >= in_a[cells.codes[i]]; });
  return shared;
}

/// At t scale lengths past b's last rows, a ball credits b with a density of 1 / 2t, where an
/// exponential tail has exp(-t). This is the mean over a of the log of their ratio, up to log m a
/// row so that outliers count little.
inline double tail_term(const Space& pooled, Index size_a, Execution& execution) {
  const Index size_b = pooled.size - size_a;
  // The tail is read between these of b's outermost rows; the very last may be outliers.
  constexpr Index outer = 4;
  constexpr Index inner = 32;
  if (size_b < 2 * inner) return 0;
  const double most = std::log(static_cast<double>(size_b));
  const double due = static_cast<double>(outer * size_a) / static_cast<double>(size_b);
  auto terms = zeros<double>(size_a, execution);
  for (const Axis* axis : pooled.axes) {
    for (const bool upper : {false, true}) {
      const auto at = [&](Index p) { return upper ? pooled.size - 1 - p : p; };
      const auto value = [&](Index p) { return axis->sorted.values[at(p)]; };
      const auto row = [&](Index p) { return axis->sorted.order[at(p)]; };
      std::vector<Index> last;
      for (Index p = 0; std::ssize(last) < inner; ++p) {
        if (row(p) >= size_a) last.push_back(p);
      }
      const double edge = value(last[outer - 1]);
      double scale = 0;
      for (Index j = 0; j < inner; ++j)
        scale += std::abs(value(last[std::max(j, outer - 1)]) - value(last.back()));
      scale /= inner - outer;
      if (scale == 0) continue;
      Index past = 0;
      Index of_a = 0;
      for (; value(past) != edge; ++past) of_a += row(past) < size_a ? 1 : 0;
      // As many rows as equal tails might put there say nothing.
      const double weight = 1 - (((3 * due) + 3) / static_cast<double>(std::max<Index>(of_a, 1)));
      execution.scan(weight > 0 ? past : 0, [&](Index p) {
        const double t = std::clamp(std::abs(value(p) - edge) / scale, 1.0, 100.0);
        if (row(p) < size_a)
          terms[row(p)] = std::max(terms[row(p)], weight * std::min(t - std::log(2 * t), most));
      });
    }
  }
  return mean_over_rows(size_a, execution, [&](Index i) { return terms[i]; });
}

}  // namespace detail

/// KL(a ‖ b), where a is the first `size_a` rows of `pooled` and b the rest. For numbers it is the
/// estimator of Wang, Kulkarni and Verdú (2009) in the maximum norm, plus `tail_term`, and never
/// below 0.
inline double kl_divergence(const Measurement& pooled, Index size_a, Index k, Execution& execution,
                            Index* merged = nullptr) {
  if (size_a < 1 || size_a >= pooled.data.rows()) throw std::invalid_argument("a sample is empty");
  Encoded encoded(pooled, execution);
  Space space = encoded.space();
  if (space.axes.empty()) return detail::label_divergence(space, size_a, execution);
  check_neighbours(k, std::min(size_a, space.size - size_a));
  if (space.has_ties()) {
    std::vector<Row> kept = detail::originals_among(space, 0, size_a, k, execution);
    const std::vector<Row> of_b = detail::originals_among(space, size_a, space.size, k, execution);
    size_a = std::ssize(kept);
    kept.insert(kept.end(), of_b.begin(), of_b.end());
    count_merged(merged, space.size, kept);
    if (std::ssize(kept) < space.size) {
      encoded = Encoded(*Subsample(pooled, kept, execution), execution);
      space = encoded.space();
    }
  }
  const Index size = space.size;
  const Index size_b = size - size_a;

  std::optional<Ties> ties;
  std::vector<bool> shared;
  if (space.has_ties()) {
    RowCodes sample{.codes = generate<Row>(size, execution, [=](Index i) { return i >= size_a; }),
                    .distinct = 2};
    ties.emplace(Space{.size = size, .axes = space.axes, .labels = {&sample}}, execution);
    const Buffer<Row> in_a = ties->cell_counts(0, size_a, execution);
    const Buffer<Row> in_b = ties->cell_counts(size_a, size, execution);
    bool foreign =
        space.axes.size() > 1 && detail::has_foreign_row(in_a, in_b, size_a, size_b, execution);
    for (Index axis = 0; !foreign && axis < std::ssize(space.axes); ++axis)
      foreign = detail::has_foreign_atom(*space.axes[axis], ties->runs(axis), size_a, execution);
    if (foreign) return std::numeric_limits<double>::infinity();
    shared = detail::shared_rows(ties->cells(), in_a, in_b, size_a, execution);
  }
  const Balls balls(space, size_a, ties ? &*ties : nullptr, execution);
  return std::max(0.0, balls.mean_log_volume(size_a, size, k, shared, execution) -
                           balls.mean_log_volume(0, size_a, k, {}, execution) +
                           std::log(static_cast<double>(size_b) / static_cast<double>(size_a - 1)) +
                           detail::tail_term(space, size_a, execution));
}

}  // namespace depstat
