#pragma once

#include <algorithm>
#include <vector>

#include "depstat/geometry/norm_geometry.hpp"

namespace depstat {

/// The sum of |x_k - x'_k| over the columns.
class Manhattan final : public NormGeometryOf<Manhattan, AbsoluteNorm> {
 public:
  [[nodiscard]] Structure structure(const DataView& data) const override {
    return {.kind = data.cols() == 1 ? Structure::Kind::line : Structure::Kind::none};
  }

  [[nodiscard]] double length_power() const override { return 1; }

  template <class Table>
  static std::unique_ptr<PairSource> pairs_of(Table& table, Form form, Execution& execution) {
    if (form == Form::unbiased) pull_in_extremes(table, execution);
    table.normalise(execution);
    const IdentityProfile profile{typical_value<AbsoluteNorm>(table, IdentityProfile{}, form)};
    return norm_pairs<AbsoluteNorm>(table, profile, table.log2_unit(), true, execution);
  }

 private:
  /// Moving a column's extremes to their neighbours changes no U-centred entry, and saves the
  /// digits that an outlier would cancel.
  struct Extremes {
    Range outer;
    Range inner;
    Index count = 0;

    void add(double value) {
      inner += Range{.low = std::max(value, outer.low), .high = std::min(value, outer.high)};
      outer += Range{.low = value, .high = value};
      ++count;
    }

    double operator()(double value) const { return std::clamp(value, inner.low, inner.high); }
  };

  static void pull_in_extremes(Columns& table, Execution& execution) {
    table.for_each_column(execution, [&](Index k) {
      Extremes column;
      for (const double value : table.column(k)) column.add(value);
      table.transform(k, execution, column);
    });
  }

  static void pull_in_extremes(SparseTable& table, Execution& execution) {
    std::vector<Extremes> columns(table.cols());
    execution.scan(table.start(table.rows()),
                   [&](Index p) { columns[table.column(p)].add(table.value(p)); });
    for (Extremes& column : columns) {
      for (Index zero = 0; zero < 2 && column.count < table.rows(); ++zero) column.add(0);
    }
    table.transform(execution, [&](Index k, double value) { return columns[k](value); });
  }
};

}  // namespace depstat
