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

#include "depstat/engines/cells.hpp"
#include "depstat/support/random.hpp"
#include "depstat/support/row_codes.hpp"

namespace depstat {

/// The rows of some axes and labels, grouped by equality.
class EqualRows {
 public:
  EqualRows(std::span<Axis* const> axes, std::span<RowCodes* const> labels, Execution& execution)
      : cells_(axes.size()), size_(axes[0]->size()) {
    execution.for_each(std::ssize(axes), size_ >= chunk_rows,
                       [&](Index k) { cells_[k] = Cells(*axes[k], execution); });
    for (const Cells& cells : cells_)
      columns_.push_back({&cells.rows(), &cells, 0, 0, columns_.size()});
    for (const RowCodes* label : labels)
      columns_.push_back({label, nullptr, 0, 0, columns_.size()});
    order_columns(execution);

    groups_ = {.codes = zeros<Row>(size_, execution), .distinct = 1};
    for (const Column& column : columns_) {
      prefixes_ = std::move(groups_);
      groups_ = code_pairs(prefixes_, *column.rows, execution);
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
    double squares = 0;
    execution.scan(groups_.distinct,
                   [&](Index g) { squares += static_cast<double>(counts_[g]) * counts_[g]; });
    // Their variance is at most twice their mean, as if rows had been dealt out at random.
    const double mean = static_cast<double>(size_) / static_cast<double>(groups_.distinct);
    alike_ = groups_.distinct >= 12 && squares / static_cast<double>(size_) <= mean + 2;
  }

  [[nodiscard]] const RowCodes& groups() const { return groups_; }
  [[nodiscard]] Index count(Index row) const { return counts_[groups_.codes[row]]; }

  [[nodiscard]] bool has_copies(Execution& execution) const { return explained(1, execution) < 1; }

  /// The rows that are no copies. If all counts share a factor, the whole sample was repeated.
  /// Beyond that a small group keeps what rounding explains of it, and a large one its share.
  [[nodiscard]] std::vector<Row> without_copies(Execution& execution) const {
    Row factor = 0;
    execution.scan(groups_.distinct, [&](Index g) { factor = std::gcd(factor, counts_[g]); });
    // Equal counts on a full grid are a balanced design.
    const bool balanced = factor * groups_.distinct == size_ && !has_copies(execution);
    if (balanced || !is_small(factor)) factor = 1;
    const double part = explained(factor, execution);
    const auto originals = [&](Index count) {
      const Index once = count / factor;
      return 1 + std::round(part * static_cast<double>(once - 1));
    };
    double before = 0;
    double after = 0;
    execution.scan(groups_.distinct, [&](Index g) {
      before += is_small(counts_[g] / factor) ? counts_[g] : 0;
      after += is_small(counts_[g] / factor) ? originals(counts_[g]) : 0;
    });
    const double share = before > 0 ? after / before : 1.0 / factor;
    std::vector<Row> kept;
    kept.reserve(size_);
    execution.scan(size_, [&](Index i) {
      const double keep = is_small(count(i) / factor)
                              ? originals(count(i))
                              : std::round(static_cast<double>(count(i)) * share);
      if (ordinal_[i] == 0 || ordinal_[i] < keep) kept.push_back(static_cast<Row>(i));
    });
    return kept;
  }

  /// Moves tied values to independent, uniform and reproducible places in their cells.
  void spread(std::span<Axis* const> axes, Layout layout, Execution& execution) const {
    execution.for_each(std::ssize(axes), size_ >= chunk_rows, [&](Index k) {
      Axis& axis = *axes[k];
      if (!axis.has_ties) return;
      const Cells& cells = cells_[k];
      const Buffer<Range> intervals = cells.intervals(layout, execution);
      const auto stream = static_cast<std::uint64_t>(
          std::ranges::find(columns_, &cells.rows(), &Column::rows) - columns_.begin());
      execution.for_chunks(size_, [&](Index begin, Index end) {
        for (Index i = begin; i < end; ++i) {
          const auto [low, high] = intervals[cells.rows().codes[i]];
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
    const Cells* cells;  ///< Null for labels.
    Index steps;
    std::uint64_t fingerprint;
    std::size_t given;  ///< Its place among the arguments.
  };

  /// Whether so many equal rows could be copies. Many can only if the groups are alike in size.
  [[nodiscard]] bool is_small(Index count) const {
    return 10 * count <= groups_.distinct || alike_;
  }

  /// The share of the equal pairs of rows that rounding explains, within small groups and with
  /// counts divided by `factor`. On a grid, two rows are as likely to lie one step apart in the
  /// finest column as to be equal.
  [[nodiscard]] double explained(Row factor, Execution& execution) const {
    const Column& finest = columns_.back();
    const Buffer<Row>& cell_of = finest.rows->codes;
    // Where that column all but determines the others, they change with each step.
    const bool alone = 10 * groups_.distinct <= 11 * finest.rows->distinct;
    auto by_cell = zeros<Row>(alone ? finest.rows->distinct + 1 : 0, execution);
    execution.scan(alone ? groups_.distinct : 0,
                   [&](Index g) { by_cell[cell_of[example_[g]]] += counts_[g] / factor; });
    double equal = 0;
    double adjacent = 0;
    Index small = 0;
    execution.scan(groups_.distinct, [&](Index g) {
      const Row count = counts_[g] / factor;
      if (!is_small(count)) return;
      ++small;
      equal += count * (count - 1.0);
      const Index cell = cell_of[example_[g]];
      for (const Index side : {-1, 1}) {
        if (cell + side < 0 || cell + side >= finest.rows->distinct ||
            !finest.cells->is_step(std::min(cell, cell + side)))
          continue;
        const Index other = std::clamp<Index>(g + side, 0, groups_.distinct - 1);
        const bool beside = cell_of[example_[other]] == cell + side &&
                            prefixes_.codes[example_[other]] == prefixes_.codes[example_[g]];
        const Row in_group = beside ? counts_[other] / factor : 0;
        adjacent += 0.5 * count * (alone ? by_cell[cell + side] : in_group);
      }
    });
    if (2 * small <= groups_.distinct || adjacent >= 0.7 * equal) return 1;
    return adjacent < 0.25 * equal ? 0 : adjacent / equal;
  }

  /// The finest continuous column last, and the rest in an order that the data alone decides.
  void order_columns(Execution& execution) {
    auto row_prints = zeros<std::uint64_t>(size_, execution);
    for (const Column& column : columns_) {
      execution.for_chunks(size_, [&](Index begin, Index end) {
        for (Index i = begin; i < end; ++i) row_prints[i] += scramble(column.rows->codes[i]);
      });
    }
    for (Column& column : columns_) {
      execution.scan(column.cells == nullptr ? 0 : column.rows->distinct - 1,
                     [&](Index cell) { column.steps += column.cells->is_step(cell) ? 1 : 0; });
      column.fingerprint = execution.sum_chunks(size_, [&](Index begin, Index end) {
        std::uint64_t print = 0;
        for (Index i = begin; i < end; ++i)
          print += scramble(row_prints[i] + column.rows->codes[i]);
        return print;
      });
    }
    std::ranges::sort(columns_, {}, [](const Column& column) {
      return std::tuple(column.cells != nullptr, column.rows->distinct, -column.steps,
                        column.fingerprint, column.given);
    });
  }

  std::vector<Cells> cells_;
  Index size_;
  std::vector<Column> columns_;
  RowCodes prefixes_;  ///< Of all columns but the last.
  RowCodes groups_;
  Buffer<Row> counts_;
  Buffer<Row> example_;
  bool alike_ = false;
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
                         Layout layout, Execution& execution) {
  if (!any_ties(axes)) return;
  const EqualRows equal(axes, labels, execution);
  const std::vector<Row> kept = equal.without_copies(execution);
  if (std::ssize(kept) == axes[0]->size()) {
    equal.spread(axes, layout, execution);
    return;
  }
  keep_rows(kept, axes, labels, execution);
  if (any_ties(axes)) EqualRows(axes, labels, execution).spread(axes, layout, execution);
}

}  // namespace depstat
