#pragma once

#include <memory>
#include <span>

#include "depstat/geometry/geometry.hpp"
#include "depstat/support/columns.hpp"

namespace depstat {

/// The given rows of a table, one column after another.
inline Buffer<double> gather_rows(const DataView& data, std::span<const Row> rows,
                                  Execution& execution) {
  if (const double* plain = data.plain_column()) return gather(plain, rows, execution);
  const Buffer<double> all = to_doubles(data, execution);
  const Index size = std::ssize(rows);
  Buffer<double> chosen(size * data.cols());
  const auto some_columns = [&](Index begin, Index end) {
    for (Index k = begin; k < end; ++k) {
      const double* column = &all[k * data.rows()];
      execution.scan(size, [&](Index p) { chosen[(k * size) + p] = column[rows[p]]; });
    }
  };
  execution.for_chunks(data.cols(), some_columns, ceil_div(chunk_rows, size));
  return chosen;
}

/// Some rows of a variable, in any order, as a variable of their own.
class Selection {
 public:
  Selection(const Variable& whole, std::span<const Row> rows, Execution& execution)
      : geometry_(whole.geometry->of_rows(whole.data, rows, execution)) {
    const Index size = std::ssize(rows);
    if (geometry_) {
      variable_ = {.data = whole.data.top_rows(size), .geometry = geometry_.get()};
      return;
    }
    values_ = gather_rows(whole.data, rows, execution);
    variable_ = {.data = {values_.span().data(), size, whole.data.cols(), 1, size},
                 .geometry = whole.geometry};
  }

  [[nodiscard]] const Variable& variable() const { return variable_; }

 private:
  std::unique_ptr<Geometry> geometry_;
  Buffer<double> values_;
  Variable variable_;
};

}  // namespace depstat
