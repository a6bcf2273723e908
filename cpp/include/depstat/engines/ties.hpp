// Ties, which nearest-neighbour estimators cannot bear. They have two sources.
//
// Rounded values and counts stand for cells. Spreading them evenly over their cells changes
// neither mutual information nor KL divergence, and gives back the entropy before rounding.
// Copies of whole rows carry no new information, and would pass for dependence; they are dropped.
//
// Every choice here depends only on the ranks and relative gaps of the values, so not on units,
// offsets or the order of rows or columns.
#pragma once

#include <numeric>
#include <tuple>
#include <vector>

#include "depstat/engines/axis.hpp"
#include "depstat/support/random.hpp"
#include "depstat/support/row_codes.hpp"

namespace depstat {

/// An atom is a value far commoner than those around it, such as the zero of zero-inflated data.
/// Its neighbours would count all of it as their own density. Giving it a wide cell cures that,
/// and changes the entropy but neither mutual information nor KL divergence.
enum class Atoms : std::uint8_t { keep, widen };

/// The distinct values of an axis.
struct Cells {
  RowCodes rows;
  std::vector<double> values;
  std::vector<Index> starts;  ///< Of each cell among the sorted rows, and then their number.

  [[nodiscard]] double gap(Index cell) const { return values[cell + 1] - values[cell]; }

  /// The distance to the nearer neighbour.
  [[nodiscard]] double width(Index cell) const {
    return std::min(gap(std::max<Index>(cell - 1, 0)), gap(std::min(cell, rows.distinct - 2)));
  }

  [[nodiscard]] bool is_atom(Index cell) const {
    const Index first = std::max<Index>(cell - 8, 0);
    const Index last = std::min(cell + 9, rows.distinct);
    const Index own = starts[cell + 1] - starts[cell];
    return own >= 16 && own * (last - first - 1) > 8 * (starts[last] - starts[first] - own);
  }

  /// The interval over which each cell's rows are spread.
  [[nodiscard]] Buffer<Range> intervals(Atoms atoms, Execution& execution) const {
    const Index margin = rows.distinct / 8;
    const double room = values[rows.distinct - 1 - margin] - values[margin];
    Buffer<Range> result(rows.distinct);
    double added = 0;
    execution.scan(rows.distinct, [&](Index cell) {
      result[cell].low = values[cell] - (width(cell) / 2) + added;
      if (atoms == Atoms::widen && is_atom(cell)) added += room;
      result[cell].high = values[cell] + (width(cell) / 2) + added;
    });
    return result;
  }

  /// How many values lie midway between their neighbours, as on a grid. By chance 0.5% do.
  [[nodiscard]] Index on_grid(Execution& execution) const {
    Index count = 0;
    execution.scan(rows.distinct - 2, [&](Index cell) {
      count += std::abs(gap(cell + 1) - gap(cell)) < 0.01 * gap(cell) ? 1 : 0;
    });
    return count;
  }
};

/// Among ties, values that differ only as 0.1 + 0.2 does from 0.3 share a cell.
inline Cells find_cells(const Axis& axis, Execution& execution) {
  const Buffer<double>& sorted = axis.sorted.values;
  const Index size = axis.size();
  const double tolerance =
      axis.has_ties ? 0x1p-44 * (sorted[size - 1 - (size / 8)] - sorted[size / 8]) : 0;
  Cells cells{.rows = {.codes = Buffer<Row>(size)}, .values = {}, .starts = {}};
  cells.values.reserve(size);
  cells.starts.reserve(size + 1);
  touch_pages(cells.rows.codes.data(), size, execution);
  execution.scan_chunks(size, [&](Index begin, Index end) {
    for (Index p = begin; p < end; ++p) {
      if (p == 0 || sorted[p] - cells.values.back() > tolerance) {
        cells.values.push_back(sorted[p]);
        cells.starts.push_back(p);
      }
      cells.rows.codes[axis.sorted.order[p]] = static_cast<Row>(cells.values.size() - 1);
    }
  });
  cells.starts.push_back(size);
  cells.rows.distinct = std::ssize(cells.values);
  return cells;
}

/// The rows of some axes and labels, grouped by equality.
class EqualRows {
 public:
  EqualRows(std::span<Axis* const> axes, std::span<RowCodes* const> labels, Execution& execution)
      : cells_(axes.size()), size_(axes[0]->size()) {
    execution.for_each(std::ssize(axes), size_ >= chunk_rows,
                       [&](Index k) { cells_[k] = find_cells(*axes[k], execution); });
    for (const Cells& cells : cells_)
      columns_.push_back({&cells.rows, cells.on_grid(execution), 0, columns_.size()});
    for (const RowCodes* label : labels) columns_.push_back({label, 0, 0, columns_.size()});
    order_columns(execution);

    const RowCodes& finest = *columns_[0].rows;
    groups_ = {copy_of(finest.codes.data(), size_, execution), finest.distinct};
    for (std::size_t k = 1; k < columns_.size(); ++k) {
      prefixes_ = std::move(groups_);
      groups_ = code_pairs(prefixes_, *columns_[k].rows, execution);
    }
    counts_ = zeros<Row>(groups_.distinct, execution);
    example_ = zeros<Row>(groups_.distinct, execution);
    ordinal_ = Buffer<Row>(size_);
    execution.scan_chunks(size_, [&](Index begin, Index end) {
      for (Index i = begin; i < end; ++i) {
        ordinal_[i] = counts_[groups_.codes[i]]++;
        example_[groups_.codes[i]] = static_cast<Row>(i);
      }
    });
  }

  [[nodiscard]] const RowCodes& groups() const { return groups_; }
  [[nodiscard]] Index count(Index row) const { return counts_[groups_.codes[row]]; }

  /// Whether rows repeat more often than rounding explains. On a grid, a cell is about as likely
  /// to have an occupied neighbour as to hold a second row.
  [[nodiscard]] bool has_copies(Row factor, Execution& execution) const {
    Index small = 0;
    Index repeated = 0;
    Index neighboured = columns_[0].on_grid;
    const RowCodes& last = *columns_.back().rows;
    execution.scan(groups_.distinct, [&](Index g) {
      small += is_small(counts_[g] / factor) ? 1 : 0;
      repeated += counts_[g] > factor ? 1 : 0;
      if (g == 0 || columns_.size() == 1) return;
      const Row row = example_[g];
      const Row before = example_[g - 1];
      const bool adjacent = prefixes_.codes[row] == prefixes_.codes[before] &&
                            last.codes[row] == last.codes[before] + 1;
      neighboured += adjacent ? 1 : 0;
    });
    return repeated > 2 * neighboured && 2 * small > groups_.distinct;
  }

  /// The rows that are no copies. If all counts share a factor, the whole sample was repeated. If
  /// copies remain beyond that, a small group keeps one row, and an atom its share of the rows.
  [[nodiscard]] std::vector<Row> without_copies(Execution& execution) const {
    Row factor = 0;
    execution.scan(groups_.distinct, [&](Index g) { factor = std::gcd(factor, counts_[g]); });
    // Equal counts on a full grid are a balanced design.
    const bool balanced = factor * groups_.distinct == size_ && !has_copies(1, execution);
    if (balanced || !is_small(factor)) factor = 1;
    const bool thin = has_copies(factor, execution);
    double small_rows = 0;
    double small_groups = 0;
    execution.scan(groups_.distinct, [&](Index g) {
      small_rows += is_small(counts_[g] / factor) ? counts_[g] : 0;
      small_groups += is_small(counts_[g] / factor) ? 1 : 0;
    });
    std::vector<Row> kept;
    kept.reserve(size_);
    execution.scan(size_, [&](Index i) {
      Index share = count(i) / factor;
      if (thin) {
        share = is_small(share)
                    ? 1
                    : std::lround(static_cast<double>(count(i)) * small_groups / small_rows);
      }
      if (ordinal_[i] < share) kept.push_back(static_cast<Row>(i));
    });
    return kept;
  }

  /// Moves tied values to independent, uniform and reproducible places in their cells.
  void spread(std::span<Axis* const> axes, Atoms atoms, Execution& execution) const {
    execution.for_each(std::ssize(axes), size_ >= chunk_rows, [&](Index k) {
      Axis& axis = *axes[k];
      if (!axis.has_ties) return;
      const Cells& cells = cells_[k];
      const Buffer<Range> intervals = cells.intervals(atoms, execution);
      const auto stream = static_cast<std::uint64_t>(
          std::ranges::find(columns_, &cells.rows, &Column::rows) - columns_.begin());
      execution.for_chunks(size_, [&](Index begin, Index end) {
        for (Index i = begin; i < end; ++i) {
          const auto [low, high] = intervals[cells.rows.codes[i]];
          Random random((std::uint64_t{groups_.codes[i]} << 32U) | ordinal_[i], stream);
          axis.values[i] = low + (random.uniform() * (high - low));
        }
      });
      axis = Axis(std::move(axis.values), axis.log_unit, execution);
    });
  }

 private:
  struct Column {
    const RowCodes* rows;
    Index on_grid;
    std::uint64_t fingerprint;
    std::size_t given;  ///< Its place among the arguments.
  };

  [[nodiscard]] bool is_small(Index count) const { return 10 * count <= groups_.distinct; }

  /// The finest column first, and the rest in an order that the data alone decides.
  void order_columns(Execution& execution) {
    auto row_prints = zeros<std::uint64_t>(size_, execution);
    for (const Column& column : columns_) {
      execution.for_chunks(size_, [&](Index begin, Index end) {
        for (Index i = begin; i < end; ++i) row_prints[i] += scramble(column.rows->codes[i]);
      });
    }
    for (Column& column : columns_) {
      column.fingerprint = execution.sum_chunks(size_, [&](Index begin, Index end) {
        std::uint64_t print = 0;
        for (Index i = begin; i < end; ++i)
          print += scramble(row_prints[i] + column.rows->codes[i]);
        return print;
      });
    }
    std::ranges::sort(columns_, {}, [](const Column& column) {
      return std::tuple(-column.rows->distinct, column.on_grid, column.fingerprint, column.given);
    });
  }

  std::vector<Cells> cells_;
  Index size_;
  std::vector<Column> columns_;
  RowCodes prefixes_;  ///< Of all columns but the last.
  RowCodes groups_;
  Buffer<Row> counts_;
  Buffer<Row> example_;
  Buffer<Row> ordinal_;  ///< Of each row within its group.
};

inline bool any_ties(std::span<Axis* const> axes) {
  return std::ranges::any_of(axes, &Axis::has_ties);
}

inline void keep_rows(std::span<const Row> rows, std::span<Axis* const> axes,
                      std::span<RowCodes* const> labels, Execution& execution) {
  for (Axis* axis : axes) {
    *axis = Axis(gather(axis->values.data(), rows, execution), axis->log_unit, execution);
  }
  for (RowCodes* label : labels) label->codes = gather(label->codes.data(), rows, execution);
}

/// Drops copies of rows and spreads the remaining ties. No axis may be constant.
inline void resolve_ties(std::span<Axis* const> axes, std::span<RowCodes* const> labels,
                         Atoms atoms, Execution& execution) {
  if (!any_ties(axes)) return;
  const EqualRows equal(axes, labels, execution);
  const std::vector<Row> kept = equal.without_copies(execution);
  if (std::ssize(kept) == axes[0]->size()) {
    equal.spread(axes, atoms, execution);
    return;
  }
  keep_rows(kept, axes, labels, execution);
  if (any_ties(axes)) EqualRows(axes, labels, execution).spread(axes, atoms, execution);
}

}  // namespace depstat
