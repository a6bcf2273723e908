// The distinct values of a continuous column, as the cells that rounding or counting made of it.
#pragma once

#include <algorithm>
#include <cmath>
#include <tuple>
#include <vector>

#include "depstat/engines/axis.hpp"
#include "depstat/support/row_codes.hpp"

namespace depstat {

/// Whether cells may be moved apart. That changes the entropy, but neither mutual information nor
/// KL divergence, and it keeps cells from overlapping.
enum class Layout : std::uint8_t { in_place, stretched };

class Cells {
 public:
  Cells() = default;

  Cells(const Axis& axis, Execution& execution) : rows_{.codes = Buffer<Row>(axis.size())} {
    const Buffer<double>& sorted = axis.sorted.values;
    const Index rows = axis.size();
    values_.reserve(rows);
    starts_.reserve(rows + 1);
    execution.scan(rows, [&](Index p) {
      if (p > 0 && sorted[p] == sorted[p - 1]) return;
      values_.push_back(sorted[p]);
      starts_.push_back(p);
    });
    starts_.push_back(rows);
    if (axis.has_ties) {
      join_near_equals(0x1p-14 * (sorted[rows - 1 - (rows / 8)] - sorted[rows / 8]), execution);
      round_strays(execution);
    }
    rows_.distinct = size();
    touch_pages(rows_.codes.data(), rows, execution);
    Row cell = 0;
    execution.scan(rows, [&](Index p) {
      cell += p == starts_[cell + 1] ? 1 : 0;
      rows_.codes[axis.sorted.order[p]] = cell;
    });
  }

  [[nodiscard]] const RowCodes& rows() const { return rows_; }

  /// Whether the gap to the next cell looks like a step of a grid, even or smoothly stretched as
  /// the logs of counts are. By chance 3% of gaps do.
  [[nodiscard]] bool is_step(Index cell) const {
    if (size() < 4) return true;
    const double before = gap(cell > 0 ? cell - 1 : cell + 1) / gap(cell);
    const double after = gap(cell + 2 < size() ? cell + 1 : cell - 1) / gap(cell);
    return std::abs(before - 1) < 0.01 || std::abs(after - 1) < 0.01 ||
           std::abs((before * after) - 1) < 0.05;
  }

  /// The interval over which each cell's rows are spread. There are at least two cells.
  [[nodiscard]] Buffer<Range> intervals(Layout layout, Execution& execution) const {
    const double usual = rough_median(starts_.back(), [&](Index p) {
      const Range sides = reach(cell_at(p));
      return (sides.low + sides.high) / 2;
    });
    const double room = values_[size() - 1 - (size() / 8)] - values_[size() / 8];
    Buffer<Range> result(size());
    double added = 0;
    execution.scan(size(), [&](Index cell) {
      // The usual width decides where the two sides differ: at a cluster's edge, or by a stray
      // value.
      const Range sides = reach(cell);
      double width = std::clamp(usual, sides.low, sides.high);
      // A lone value stands for a cell only where most values do.
      if (count(cell) == 1) width = 2 * size() < starts_.back() ? sides.low : 0;
      double low = values_[cell] - (width / 2) + added;
      if (layout == Layout::stretched) {
        const double overlap = cell == 0 ? 0 : std::max(0.0, result[cell - 1].high - low);
        const double extra = is_atom(cell) ? room : 0;
        low += overlap;
        width += extra;
        added += overlap + extra;
      }
      result[cell] = {.low = low, .high = low + width};
    });
    return result;
  }

 private:
  [[nodiscard]] Index size() const { return std::ssize(values_); }
  [[nodiscard]] Index count(Index cell) const { return starts_[cell + 1] - starts_[cell]; }
  [[nodiscard]] double gap(Index cell) const { return values_[cell + 1] - values_[cell]; }

  /// Keeps the cell at the head of each run. `run(first)` gives the end of a run, and the row at
  /// which the next cell is to start.
  template <class Run>
  void merge(Execution& execution, const Run& run) {
    std::vector<double> values;
    std::vector<Index> starts{0};
    values.reserve(size());
    starts.reserve(size() + 1);
    Index next = 0;
    execution.scan(size(), [&](Index cell) {
      if (cell < next) return;
      values.push_back(values_[cell]);
      std::tie(next, starts.emplace_back()) = run(cell);
    });
    values_ = std::move(values);
    starts_ = std::move(starts);
  }

  /// Joins values that differ only as 0.1 in single precision does from 0.1: by less than
  /// `tolerance`, and by far less than from any other value.
  void join_near_equals(double tolerance, Execution& execution) {
    merge(execution, [&](Index first) {
      Index end = first + 1;
      while (end < std::min(size(), first + 64) && values_[end] - values_[first] <= tolerance)
        ++end;
      const double apart = 1024 * (values_[end - 1] - values_[first]);
      if ((first > 0 && gap(first - 1) < apart) || (end < size() && gap(end - 1) < apart))
        end = first + 1;
      return std::pair(end, starts_[end]);
    });
  }

  /// Rounds a few lone values between two full cells to the nearer of them.
  void round_strays(Execution& execution) {
    merge(execution, [&](Index first) {
      Index end = first + 1;
      while (end < size() && count(end) == 1 && 2 * (end - first) < count(first)) ++end;
      if (end == size() || count(end) <= 2 * (end - first - 1))
        return std::pair(first + 1, starts_[first + 1]);
      const double middle = (values_[first] + values_[end]) / 2;
      return std::pair(
          end, starts_[std::upper_bound(&values_[first], &values_[end], middle) - values_.data()]);
    });
  }

  [[nodiscard]] Index cell_at(Index position) const {
    return std::ranges::upper_bound(starts_, position) - starts_.begin() - 1;
  }

  /// The shorter and the longer of the distances to the cells on either side. A few values off the
  /// grid are passed over.
  [[nodiscard]] Range reach(Index cell) const {
    const Index strays = std::min(count(cell), starts_.back() - count(cell)) / 16;
    const Index below =
        strays == 0 ? cell - 1 : cell_at(std::max<Index>(starts_[cell] - 1 - strays, 0));
    const Index above =
        strays == 0 ? cell + 1 : cell_at(std::min(starts_[cell + 1] + strays, starts_.back() - 1));
    Range sides;
    for (const Index other : {below, above}) {
      if (other < 0 || other == cell || other == size()) continue;
      const double distance = std::abs(values_[other] - values_[cell]);
      sides += Range{.low = distance, .high = distance};
    }
    return sides;
  }

  /// An atom is far commoner than the values around it, as the zero of zero-inflated data is. In
  /// a narrow cell, its neighbours would count all of it as their own density.
  [[nodiscard]] bool is_atom(Index cell) const {
    const Index first = std::max<Index>(cell - 8, 0);
    const Index last = std::min(cell + 9, size());
    return count(cell) >= 16 &&
           count(cell) * (last - first - 1) > 8 * (starts_[last] - starts_[first] - count(cell));
  }

  RowCodes rows_;
  std::vector<double> values_;
  std::vector<Index> starts_;  ///< Of each cell among the sorted rows, and then their number.
};

}  // namespace depstat
