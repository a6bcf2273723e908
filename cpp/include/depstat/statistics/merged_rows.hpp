// Variables with few distinct rows, as those rows and their weights.
#pragma once

#include <optional>
#include <vector>

#include "depstat/engines/summaries/labels.hpp"
#include "depstat/geometry/selection.hpp"

namespace depstat {

/// One row for each set of rows that are equal in all the variables. It borrows their geometries.
class MergedRows {
 public:
  /// Up to here, looking for equal rows would add over 3% to a pass over the pairs.
  static constexpr Index most_rows_left_alone = 1024;

  /// Empty unless merging leaves at most half the rows.
  static std::optional<MergedRows> of(std::span<const Variable> variables, Weights weights,
                                      Execution& execution) {
    const Index size = variables[0].data.rows();
    const auto reads_values = [](const Variable& v) { return v.geometry->reads_values(v.data); };
    if (size <= most_rows_left_alone || !std::ranges::all_of(variables, reads_values)) return {};
    RowCodes rows;
    for (const Variable& variable : variables) {
      // The first column settles most data, and spares wide rows a pass.
      RowCodes own = code_rows(variable.data.columns(0, 1), execution);
      if (variable.data.cols() > 1 && 2 * own.distinct <= size)
        own = code_rows(variable.data, execution);
      if (2 * own.distinct > size) return {};
      rows = rows.distinct == 0 ? std::move(own) : code_pairs(rows, own, execution);
    }
    if (2 * rows.distinct > size) return {};
    return MergedRows(variables, std::move(rows), weights, execution);
  }

  [[nodiscard]] Index size() const { return rows_.distinct; }
  [[nodiscard]] const RowCodes& rows() const { return rows_; }
  [[nodiscard]] std::span<const Row> examples() const { return examples_.span(); }
  [[nodiscard]] const Variable& variable(std::size_t v) const { return selections_[v].variable(); }

  /// They add up to the number of rows before merging.
  [[nodiscard]] Weights masses() const { return masses_.span().first(size()); }

 private:
  MergedRows(std::span<const Variable> variables, RowCodes rows, Weights weights,
             Execution& execution)
      : rows_(std::move(rows)),
        examples_(rows_.examples(execution)),
        masses_(depstat::masses(rows_, weights, execution)) {
    for (const Variable& whole : variables) {
      const Geometry* fitted =
          fitted_.emplace_back(whole.geometry->fitted(whole.data, execution)).get();
      selections_.emplace_back(Variable{whole.data, fitted == nullptr ? whole.geometry : fitted},
                               examples(), execution);
    }
  }

  RowCodes rows_;
  Buffer<Row> examples_;
  Buffer<double> masses_;
  std::vector<std::unique_ptr<Geometry>> fitted_;
  std::vector<Selection> selections_;
};

}  // namespace depstat
