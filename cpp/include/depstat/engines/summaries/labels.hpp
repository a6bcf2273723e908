// A categorical variable with any number of labels, under the discrete metric.
#pragma once

#include "depstat/engines/summaries/levels.hpp"
#include "depstat/support/row_codes.hpp"

namespace depstat {

/// The kernel is 1 within a label. If one label holds most of the weight, centring that would
/// cancel; the kernel about that label is used instead: 0 for its rows, and otherwise 2 within a
/// label and 1 across labels.
struct Labels {
  RowCodes rows;
  Buffer<double> row_sums;  ///< By label.
  Index anchor = -1;
  double across = 0;
  OwnSums own;

  /// 1 if the label counts in the sums, and 0 for the anchor.
  [[nodiscard]] double counts(Index label) const { return label == anchor ? 0 : 1; }
  [[nodiscard]] double within(Index label) const { return counts(label) * (1 + across); }
};

namespace detail {

/// Rows in a task that keeps a table by label: enough that the tables cost less than the rows.
inline Index rows_per_table(Index labels) { return std::max(chunk_rows, 2 * labels); }

}  // namespace detail

/// The weight of each code.
inline Buffer<double> masses(const RowCodes& rows, Weights weights, Execution& execution) {
  const auto tabulate = [&](Index begin, Index end) {
    auto mass = zeros<double>(std::max(rows.distinct, max_levels), execution);
    execution.scan(end - begin, [&](Index k) {
      mass[rows.codes[begin + k]] += weights.empty() ? 1 : weights[begin + k];
    });
    return mass;
  };
  auto tables =
      execution.map_chunks(rows.codes.size(), tabulate, detail::rows_per_table(rows.distinct));
  execution.for_chunks(rows.distinct, [&](Index begin, Index end) {
    for (const Buffer<double>& table : std::span(tables).subspan(1)) {
      for (Index l = begin; l < end; ++l) tables[0][l] += table[l];
    }
  });
  return std::move(tables[0]);
}

inline Labels make_labels(RowCodes rows, const Terms& terms, Execution& execution) {
  Labels labels;
  const Buffer<double> mass = masses(rows, terms.weights, execution);
  const Index heaviest = std::ranges::max_element(mass.span()) - mass.span().begin();
  if (2 * mass[heaviest] > static_cast<double>(rows.codes.size())) {
    labels.anchor = heaviest;
    labels.across = 1;
  }
  double counted = 0;
  for (Index l = 0; l < rows.distinct; ++l) counted += labels.counts(l) * mass[l];
  labels.row_sums = Buffer<double>(rows.distinct);
  labels.own = execution.sum_chunks(rows.distinct, [&](Index begin, Index end) {
    OwnSums own;
    for (Index l = begin; l < end; ++l) {
      const double same = labels.within(l) * (mass[l] - (terms.has_diagonal() ? 0 : 1));
      const double others = labels.counts(l) * labels.across * (counted - mass[l]);
      labels.row_sums[l] = same + others;
      own.squares.entries += mass[l] * ((labels.within(l) * same) + others);
      own.squares.rows += mass[l] * (same + others) * (same + others);
      own.total += mass[l] * (same + others);
    }
    return own;
  });
  labels.rows = std::move(rows);
  return labels;
}

/// At most 16 labels, as the levels that cross faster with lines and other levels.
inline Levels to_levels(const Labels& labels, const Terms& terms, Execution& execution) {
  Levels levels;
  levels.rows = labels.rows.codes.size();
  levels.count = labels.rows.distinct;
  levels.codes =
      generate<std::uint8_t>(levels.rows, execution, [&](Index i) { return labels.rows.codes[i]; });
  levels.mass = PerLevel::Map(masses(labels.rows, terms.weights, execution).data());
  const auto kernel = [&](Index l, Index m) {
    return l == m ? labels.within(l) : labels.counts(l) * labels.counts(m) * labels.across;
  };
  set_kernel(levels, kernel, terms);
  return levels;
}

namespace detail {

/// A row adds first_i * second_j for its pair with each later row j.
struct LabelledRow {
  Row label;
  double first;
  double second;
  double rows = 0;  ///< What it adds to CrossSums::rows.
};

/// Sums first_i * second_j * ([the labels are equal] + across): twice over i < j, and once over
/// i = j if the diagonal counts. Each run of rows keeps its sums by label, which give the pairs
/// between runs. O(size + labels) time.
template <class RowAt>
CrossSums sum_by_label(Index size, Index labels, double across, const Terms& terms,
                       Execution& execution, const RowAt& row_at) {
  struct Totals {
    double first;
    double second;
  };
  struct Run {
    CrossSums sums;
    Buffer<Totals> by_label;  ///< And last, of all labels.
  };
  const double own_share = terms.has_diagonal() ? 1 + across : 0;
  const auto sum_run = [&](Index start, Index stop) {
    Run run{{}, generate<Totals>(labels + 1, execution, [](Index /*l*/) { return Totals{}; })};
    execution.scan_chunks(stop - start, [&](Index begin, Index end) {
      CrossSums part;
      Totals all = run.by_label[labels];
      for (Index i = start + begin; i < start + end; ++i) {
        const LabelledRow row = row_at(i);
        Totals& same = run.by_label[row.label];
        const double earlier = same.first + (across * all.first);
        part += {row.second * ((2 * earlier) + (own_share * row.first)), row.rows};
        same = {same.first + row.first, same.second + row.second};
        all = {all.first + row.first, all.second + row.second};
      }
      run.by_label[labels] = all;
      run.sums += part;
    });
    return run;
  };
  auto runs = execution.map_chunks(size, sum_run, rows_per_table(labels));
  CrossSums sums;
  for (const Run& run : runs) sums += run.sums;
  sums.entries += 2 * execution.sum_chunks(labels + 1, [&](Index begin, Index end) {
    double between = 0;
    for (std::size_t r = 1; r < runs.size(); ++r) {
      for (Index l = begin; l < end; ++l) {
        double& earlier = runs[0].by_label[l].first;
        between += (l < labels ? 1 : across) * earlier * runs[r].by_label[l].second;
        earlier += runs[r].by_label[l].first;
      }
    }
    return between;
  });
  return sums;
}

/// The same under the kernel of `x`. Here `rows` is still to be multiplied by the label's row sum.
template <class RowAt>
CrossSums cross_labels(const Labels& x, Index size, const Terms& terms, Execution& execution,
                       const RowAt& row_at) {
  return sum_by_label(size, x.rows.distinct, x.across, terms, execution, [&](Index i) {
    const auto [label, first, second, rows] = row_at(i);
    return LabelledRow{label, x.counts(label) * first, x.counts(label) * second,
                       x.row_sums[label] * rows};
  });
}

}  // namespace detail

inline CrossSums cross_sums(const Labels& x, const Line& y, const Terms& terms,
                            Execution& execution) {
  CrossSums sums;
  for (const Segment side : y.sides) {
    sums += detail::cross_labels(x, side.size(), terms, execution, [&](Index k) {
      const Index p = side.begin + k;
      const double w = y.weights.size() == 0 ? 1 : y.weights[p];
      return detail::LabelledRow{x.rows.codes[y.order[p]], w, w * y.depth[p], w * y.row_sums[p]};
    });
  }
  return sums;
}

inline CrossSums cross_sums(const Labels& x, const Levels& y, const Terms& terms,
                            Execution& execution) {
  CrossSums sums;
  for (Index level = 0; level < y.count; ++level) {
    const PerLevel is_level = PerLevel::Unit(level);
    sums += detail::cross_labels(x, y.rows, terms, execution, [&](Index i) {
      const double w = terms.weight(i);
      const double own = w * is_level[y.codes[i]];
      return detail::LabelledRow{x.rows.codes[i], own, w * y.kernel(level, y.codes[i]),
                                 own * y.row_sums[level]};
    });
  }
  return sums;
}

/// The product of the kernels has four terms: the same cell, label of x, label of y, and any.
inline CrossSums cross_sums(const Labels& x, const Labels& y, const Terms& terms,
                            Execution& execution) {
  const auto within = [&](const RowCodes& groups, double across) {
    return detail::sum_by_label(
        groups.codes.size(), groups.distinct, across, terms, execution, [&](Index i) {
          const Row l = x.rows.codes[i];
          const Row m = y.rows.codes[i];
          const double w = terms.weight(i) * x.counts(l) * y.counts(m);
          return detail::LabelledRow{groups.codes[i], w, w,
                                     terms.weight(i) * x.row_sums[l] * y.row_sums[m]};
        });
  };
  CrossSums sums = within(code_pairs(x.rows, y.rows, execution), x.across * y.across);
  if (x.across > 0) sums.entries += within(y.rows, 0).entries;
  if (y.across > 0) sums.entries += within(x.rows, 0).entries;
  return sums;
}

}  // namespace depstat
