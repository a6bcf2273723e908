// One numeric column, as the nearest-neighbour estimators need it.
#pragma once

#include <cmath>
#include <numbers>
#include <vector>

#include "depstat/support/columns.hpp"
#include "depstat/support/row_codes.hpp"
#include "depstat/support/sort.hpp"

namespace depstat {

struct Axis {
  Buffer<double> values;
  Sorted sorted;
  double log_unit = 0;  ///< A difference of 1 stands for exp(log_unit).
  Index distinct = 0;

  Axis() = default;

  Axis(Buffer<double> column, double unit, Execution& execution)
      : values(std::move(column)), sorted(sort(values.span(), execution)), log_unit(unit) {
    distinct = 1 + execution.sum_chunks(size() - 1, [&](Index begin, Index end) {
      Index steps = 0;
      for (Index p = begin; p < end; ++p) steps += sorted.values[p] < sorted.values[p + 1] ? 1 : 0;
      return steps;
    });
  }

  [[nodiscard]] Index size() const { return values.size(); }
  [[nodiscard]] bool is_constant() const { return distinct == 1; }
  [[nodiscard]] bool has_ties() const { return distinct < size(); }

  /// Makes values equal that differ only as 0.1 + 0.2 does from 0.3, and lie apart from all others.
  void join_near_equals(Execution& execution) {
    Buffer<double>& line = sorted.values;
    const double typical = std::max(-line[size() / 8], line[size() - 1 - (size() / 8)]);
    const auto near = [&](Index p, Index q) {
      return line[q] - line[p] <= 0x1p-42 * std::max({typical, -line[p], line[q]});
    };
    Index first = 0;
    execution.scan(size(), [&](Index last) {
      if (last + 1 < size() && near(last, last + 1)) return;
      if (line[first] < line[last] && near(first, last)) {
        for (Index p = first; p < last; ++p) distinct -= line[p] < line[p + 1] ? 1 : 0;
        const double middle = (line[first] + line[last]) / 2;
        for (Index p = first; p <= last; ++p) values[sorted.order[p]] = line[p] = middle;
      }
      first = last + 1;
    });
  }
};

inline Axis make_axis(const DataView& column, Execution& execution) {
  Columns table(column, execution);
  table.normalise(execution);
  const double unit = table.log2_unit() * std::numbers::ln2;
  Axis axis(std::move(table).release(), unit, execution);
  if (axis.has_ties()) axis.join_near_equals(execution);
  return axis;
}

/// The runs of equal values in a sorted axis.
struct Runs {
  Buffer<Row> of_row;
  Buffer<Row> starts;  ///< Of each run among the sorted rows, and then their number.

  Runs() = default;

  Runs(const Axis& axis, Execution& execution) : of_row(axis.size()), starts(axis.distinct + 1) {
    touch_pages(of_row.data(), of_row.size(), execution);
    Index run = -1;
    execution.scan(axis.size(), [&](Index p) {
      if (p == 0 || axis.sorted.values[p - 1] < axis.sorted.values[p])
        starts[++run] = static_cast<Row>(p);
      of_row[axis.sorted.order[p]] = static_cast<Row>(run);
    });
    starts[size()] = static_cast<Row>(axis.size());
  }

  [[nodiscard]] Index size() const { return starts.size() - 1; }
  [[nodiscard]] Index count(Index run) const { return starts[run + 1] - starts[run]; }

  /// Twice the distance of the run's mid-rank from the middle of all ranks.
  [[nodiscard]] Index centred_rank(Index run) const {
    return Index{starts[run]} + starts[run + 1] - of_row.size();
  }
};

/// The share of the gaps between ascending values that are over `factor` times as long, or as
/// short, as the next gap. For continuous values it is 2 / (factor + 1), and on a grid less.
inline double uneven_share(std::span<const double> values, double factor, Execution& execution) {
  return execution.sum_chunks(std::ssize(values) - 2, [&](Index begin, Index end) {
    double uneven = 0;
    for (Index j = begin; j < end; ++j) {
      const double before = values[j + 1] - values[j];
      const double after = values[j + 2] - values[j + 1];
      uneven += before > factor * after || after > factor * before ? 1 : 0;
    }
    return uneven;
  }) / static_cast<double>(values.size() - 2);
}

inline Buffer<double> distinct_values(const Axis& axis, const Runs& runs, Execution& execution) {
  return gather(axis.sorted.values.data(), runs.starts.span().first(runs.size()), execution);
}

/// Whether three or more ascending values lack the tiny gaps that continuous ones have.
inline bool looks_rounded(std::span<const double> values, Execution& execution) {
  return uneven_share(values, 15, execution) <= 0.05;
}

/// Some numeric columns and some labels of the same rows.
struct Space {
  Index size = 0;
  std::vector<Axis*> axes;
  std::vector<RowCodes*> labels;

  friend Space operator+(Space a, const Space& b) {
    a.axes.insert(a.axes.end(), b.axes.begin(), b.axes.end());
    a.labels.insert(a.labels.end(), b.labels.begin(), b.labels.end());
    return a;
  }

  [[nodiscard]] bool is_constant() const { return axes.empty() && labels.empty(); }
  [[nodiscard]] bool has_ties() const { return std::ranges::any_of(axes, &Axis::has_ties); }

  [[nodiscard]] std::vector<const double*> coordinates() const {
    std::vector<const double*> result;
    result.reserve(axes.size());
    for (const Axis* axis : axes) result.push_back(axis->values.data());
    return result;
  }

  [[nodiscard]] RowCodes joint_labels(Execution& execution) const {
    RowCodes joint{.codes = zeros<Row>(size, execution), .distinct = 1};
    for (const RowCodes* label : labels) joint = code_pairs(joint, *label, execution);
    return joint;
  }

  /// The rows by their combination of labels, each group in the order of the first axis.
  [[nodiscard]] Partition partition(Execution& execution) const {
    return {joint_labels(execution), axes.empty() ? nullptr : axes[0]->sorted.order.data(),
            execution};
  }
};

}  // namespace depstat
