// Random numbers that part tied values, which nearest-neighbour estimators cannot bear.
//
// They are hashed from the ranks in each row, so they follow the row: units, signs and offsets,
// the names of labels, and the order of rows and of columns change nothing.
#pragma once

#include <vector>

#include "depstat/engines/neighbours/axis.hpp"
#include "depstat/support/random.hpp"

namespace depstat {

class Ties {
 public:
  Ties(const Space& space, Execution& execution)
      : columns_(space.axes.size()), hashes_(zeros<std::uint64_t>(space.size, execution)) {
    execution.for_each(std::ssize(columns_), space.size >= chunk_rows,
                       [&](Index k) { columns_[k].runs = Runs(*space.axes[k], execution); });
    identify_columns(execution);
    for (const Column& column : columns_) {
      execution.for_chunks(space.size, [&](Index begin, Index end) {
        for (Index i = begin; i < end; ++i)
          hashes_[i] += scramble(column.stream + (column.sign * column.rank(i)));
      });
    }
    const auto keys =
        generate<double>(space.size, execution, [&](Index i) { return hashes_[i] >> 11U; });
    cells_ = code_values(keys.span(), execution);
    number_equal_rows(space, execution);
  }

  [[nodiscard]] const Runs& runs(Index axis) const { return columns_[axis].runs; }

  /// Rows that are equal in every axis share a cell.
  [[nodiscard]] const RowCodes& cells() const { return cells_; }

  /// How many of the rows from `begin` to `end` each cell holds.
  [[nodiscard]] Buffer<Row> cell_counts(Index begin, Index end, Execution& execution) const {
    auto counts = zeros<Row>(cells_.distinct, execution);
    execution.scan(end - begin, [&](Index i) { ++counts[cells_.codes[begin + i]]; });
    return counts;
  }

  /// For each row, the number of rows with its cell and its labels.
  [[nodiscard]] Buffer<Row> occurrences() && { return std::move(occurrences_); }

  /// 1 or -1. It flips when the axis is negated.
  [[nodiscard]] double sign(Index axis) const { return static_cast<double>(columns_[axis].sign); }

  /// Uniform within ±1/2, and independent across rows and axes. It flips with the axis.
  [[nodiscard]] double jitter(Index axis, Index row) const {
    const auto bits = static_cast<std::int64_t>(scramble(hashes_[row] + columns_[axis].stream));
    return sign(axis) * static_cast<double>(bits) * 0x1p-64;
  }

 private:
  struct Column {
    Runs runs;
    Index sign = 1;
    std::uint64_t stream = 0;

    [[nodiscard]] Index rank(Index row) const { return runs.centred_rank(runs.of_row[row]); }
  };

  /// A sum of ranks, with weights that no negation changes, names a column and its direction.
  void identify_columns(Execution& execution) {
    const auto weights = generate<std::uint64_t>(hashes_.size(), execution, [&](Index i) {
      std::uint64_t sum = 0;
      for (const Column& column : columns_) sum += scramble(std::abs(column.rank(i)));
      return scramble(sum);
    });
    for (auto column = columns_.begin(); column != columns_.end(); ++column) {
      const std::uint64_t sum = execution.sum_chunks(weights.size(), [&](Index begin, Index end) {
        std::uint64_t part = 0;
        for (Index i = begin; i < end; ++i) part += weights[i] * column->rank(i);
        return part;
      });
      column->sign = static_cast<std::int64_t>(sum) < 0 ? -1 : 1;
      column->stream = scramble(column->sign * sum);
      // Equal columns need jitter of their own.
      while (std::ranges::find(columns_.begin(), column, column->stream, &Column::stream) != column)
        column->stream = scramble(column->stream);
    }
  }

  /// Tells the rows of a cell apart by counting them, in an order of labels that their rows decide.
  void number_equal_rows(const Space& space, Execution& execution) {
    const Partition groups(space.joint_labels(execution), nullptr, execution);
    const auto prints = generate<double>(groups.size(), execution, [&](Index g) {
      std::uint64_t sum = 0;
      for (const Row row : groups[g]) sum += scramble(hashes_[row]);
      return sum >> 11U;
    });
    const Sorted labels = sort(prints.span(), execution);
    auto seen = zeros<Row>(cells_.distinct, execution);
    auto in_group = zeros<Row>(cells_.distinct, execution);
    occurrences_ = zeros<Row>(space.size, execution);
    execution.scan(groups.size(), [&](Index g) {
      const std::span<const Row> rows = groups[labels.order[g]];
      const auto each_row = [&](const auto& body) {
        execution.scan(std::ssize(rows), [&](Index p) { body(rows[p], cells_.codes[rows[p]]); });
      };
      each_row([&](Row row, Row cell) {
        hashes_[row] = scramble(hashes_[row] + seen[cell]++);
        ++in_group[cell];
      });
      each_row([&](Row row, Row cell) { occurrences_[row] = in_group[cell]; });
      each_row([&](Row /*row*/, Row cell) { in_group[cell] = 0; });
    });
  }

  std::vector<Column> columns_;
  Buffer<std::uint64_t> hashes_;
  RowCodes cells_;
  Buffer<Row> occurrences_;
};

}  // namespace depstat
