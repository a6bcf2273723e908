#pragma once

#include "depstat/geometry/norm_pairs.hpp"
#include "depstat/support/row_codes.hpp"

namespace depstat {

/// A norm of whole numbers as 0, 1, or `beyond` for anything larger.
struct StepProfile {
  double beyond = 1;
  simd::Pack operator()(simd::Pack norm, bool /*alternate*/) const {
    return norm > 1.0 ? simd::broadcast(beyond) : norm;
  }
};

/// 0 between equal rows, and 1 between others.
class Discrete final : public Geometry {
 public:
  [[nodiscard]] Structure structure(const DataView& /*data*/) const override {
    return {.kind = Structure::Kind::labels};
  }

  [[nodiscard]] std::unique_ptr<PairSource> pairs(const DataView& data, Form /*form*/,
                                                  Execution& execution) const override {
    const RowCodes rows = code_rows(data, execution);
    const Columns codes(DataView(rows.codes.data(), data.rows(), 1, 1, 0), execution);
    return norm_pairs<AbsoluteNorm>(codes, StepProfile{}, 0, true, execution);
  }
};

}  // namespace depstat
