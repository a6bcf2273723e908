#pragma once

#include <algorithm>

#include "depstat/geometry/norm_pairs.hpp"

namespace depstat {

/// The sum of |x_k - x'_k| over the columns.
class Manhattan final : public Geometry {
 public:
  [[nodiscard]] Structure structure(const DataView& data) const override {
    return {.kind = data.cols() == 1 ? Structure::Kind::line : Structure::Kind::none};
  }

  [[nodiscard]] std::unique_ptr<PairSource> pairs(const DataView& data, Form form,
                                                  Execution& execution) const override {
    Columns table(data, execution);
    if (form == Form::unbiased) {
      table.for_each_column(execution, [&](Index k) { pull_in_extremes(table, k, execution); });
    }
    table.normalise(execution);
    const IdentityProfile profile{typical_value<AbsoluteNorm>(table, IdentityProfile{}, form)};
    return norm_pairs<AbsoluteNorm>(table, profile, table.log2_unit(), true, execution);
  }

 private:
  /// Moving a column's extremes to their neighbours changes no U-centred entry, and saves the
  /// digits that an outlier would cancel.
  static void pull_in_extremes(Columns& table, Index k, Execution& execution) {
    Range outer;
    Range inner;
    for (const double value : table.column(k)) {
      inner += Range{.low = std::max(value, outer.low), .high = std::min(value, outer.high)};
      outer += Range{.low = value, .high = value};
    }
    table.transform(k, execution,
                    [=](double value) { return std::clamp(value, inner.low, inner.high); });
  }
};

}  // namespace depstat
