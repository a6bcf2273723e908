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
  const Index size = std::ssize(rows);
  const Index cols = data.cols();
  return data.visit([&]<class T>(const T* first) {
    // A type with more digits than a double must lose its central value in its own arithmetic.
    Buffer<detail::Holder<T>> chosen(size * cols);
    const auto some_rows = [&](Index begin, Index end) {
      for (Index k = 0; k < cols; ++k) {
        const T* column = first + (k * data.col_stride());
        for (Index p = begin; p < end; ++p)
          chosen[(k * size) + p] = column[rows[p] * data.row_stride()];
      }
    };
    execution.for_chunks(size, some_rows, std::max<Index>(64, chunk_rows / cols));
    if constexpr (detail::wider_than_double<T>) {
      return to_doubles({chosen.span().data(), size, cols, 1, size}, execution);
    } else {
      return chosen;
    }
  });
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

/// Its data is a column of row numbers of another variable, which it borrows. Rows are copied only
/// when their pairs are needed.
class RowLookup : public Geometry {
 public:
  RowLookup(const Variable& whole, Execution& execution)
      : length_power_(whole.geometry->length_power()),
        checked_(whole.geometry->of_rows(
            whole.data, row_range(0, whole.data.rows(), execution).span(), execution)),
        whole_{.data = whole.data, .geometry = checked_ ? checked_.get() : whole.geometry} {}

  /// Whether the other variable's values go by row number, so that a Selection of it cannot tell
  /// which rows are equal.
  [[nodiscard]] bool goes_by_number() const { return checked_ != nullptr; }

  [[nodiscard]] Variable of(std::span<const Row> rows) const {
    return {.data = {rows.data(), std::ssize(rows), 1, 1, 0}, .geometry = this};
  }

  [[nodiscard]] std::unique_ptr<PairSource> pairs(const DataView& data, Form form,
                                                  Execution& execution) const override {
    return Selection(whole_, rows_in(data, execution).span(), execution)
        .variable()
        .pairs(form, execution);
  }

  [[nodiscard]] Index stored_cols(const DataView& /*data*/) const final {
    return whole_.geometry->stored_cols(whole_.data);
  }

  [[nodiscard]] bool is_foreign() const override { return whole_.geometry->is_foreign(); }
  [[nodiscard]] double length_power() const final { return length_power_; }

 protected:
  static Buffer<Row> rows_in(const DataView& data, Execution& execution) {
    const Buffer<double> numbers = to_doubles(data, execution);
    return generate<Row>(data.rows(), execution, [&](Index i) { return numbers[i]; });
  }

 private:
  double length_power_;
  std::unique_ptr<Geometry> checked_;
  Variable whole_;
};

/// Takes many selections from a variable, which it borrows.
class RowPicker {
 public:
  RowPicker(const Variable& whole, Execution& execution)
      : lookup_(whole, execution),
        numbers_(row_range(0, lookup_.goes_by_number() ? whole.data.rows() : 0, execution)),
        whole_(lookup_.goes_by_number() ? lookup_.of(numbers_.span()) : whole) {}

  [[nodiscard]] const RowLookup& lookup() const { return lookup_; }

  [[nodiscard]] bool has_summary() const {
    return whole_.structure().kind != Structure::Kind::none;
  }

  [[nodiscard]] Selection pick(std::span<const Row> rows, Execution& execution) const {
    return {whole_, rows, execution};
  }

 private:
  RowLookup lookup_;
  Buffer<Row> numbers_;
  Variable whole_;
};

}  // namespace depstat
