// Computing a variable's pairs once, where they cost more to make than to read.
#pragma once

#include <memory>
#include <utility>

#include "depstat/engines/pairs/pair_matrix.hpp"
#include "depstat/geometry/precomputed.hpp"

namespace depstat {

/// It borrows the variable, and serves only for the form that it was given.
class StoredVariable {
 public:
  /// From so many columns a test gains by storing (benchmarks/scaling.py): 2.6x at 500.
  static constexpr Index costly_cols = 80;

  static bool pays(const Variable& variable, Index least_cols = costly_cols) {
    return variable.data.rows() <= stored_rows &&
           (variable.geometry->is_foreign() ||
            (variable.geometry->stored_cols(variable.data) >= least_cols &&
             variable.structure().kind == Structure::Kind::none));
  }

  /// Where storing does not pay, the variable stays as it is.
  StoredVariable(const Variable& variable, Form form, Execution& execution,
                 Index least_cols = costly_cols)
      : variable_(variable) {
    if (!pays(variable, least_cols)) return;
    const Index size = variable.data.rows();
    const auto source = variable.every_pair(form, execution);
    const auto stored = std::make_shared<PaddedMatrix>(size, size);
    store_pairs(*source, 0, stored->matrix(), execution);
    // The sources that come from the geometry may outlive it.
    const auto entries = [stored, read = entries_of(std::as_const(*stored).matrix())](
                             std::span<const Row> rows, std::span<const Row> cols, double* out) {
      read(rows, cols, out);
    };
    geometry_ = std::make_unique<detail::GivenRows>(
        GivenValues{.entries = entries, .log2_unit = source->log2_unit()},
        row_range(0, size, execution));
    variable_.geometry = geometry_.get();
  }

  [[nodiscard]] const Variable& variable() const { return variable_; }

 private:
  std::unique_ptr<Geometry> geometry_;
  Variable variable_;
};

}  // namespace depstat
