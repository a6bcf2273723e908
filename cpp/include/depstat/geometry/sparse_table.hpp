// Rows that are mostly zeros, and their norms.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "depstat/support/row_codes.hpp"

namespace depstat {

/// A borrowed matrix of finite numbers in compressed rows. Within a row the columns ascend.
struct SparseView {
  std::span<const std::int64_t> starts;
  const std::int32_t* columns = nullptr;
  DataView values;
  Index cols = 0;

  [[nodiscard]] Index rows() const { return std::ssize(starts) - 1; }
};

namespace detail {

/// Calls body(a, b) on the values of two rows in each column that either has, until it is true.
template <class Value, class Body>
void merge_rows(const std::int64_t* starts, const std::int32_t* columns, const Value* values,
                Index i, Index j, const Body& body) {
  Index p = starts[i];
  Index q = starts[j];
  for (bool done = false; !done && (p < starts[i + 1] || q < starts[j + 1]);) {
    const Index first = p < starts[i + 1] ? columns[p] : max_rows;
    const Index second = q < starts[j + 1] ? columns[q] : max_rows;
    done = body(first <= second ? values[p++] : Value{}, second <= first ? values[q++] : Value{});
  }
}

}  // namespace detail

/// The codes that the dense rows would get.
inline RowCodes code_rows(const SparseView& matrix, Execution& execution) {
  RowCodes result{.codes = Buffer<Row>(matrix.rows())};
  Index comparisons = 0;
  const auto precedes = [&](Row i, Row j) {
    if (++comparisons % 1024 == 0) execution.checkpoint();
    bool less = false;
    matrix.values.visit([&](auto* values) {
      detail::merge_rows(matrix.starts.data(), matrix.columns, values, i, j, [&](auto a, auto b) {
        less = a < b;
        return a != b;
      });
    });
    return less;
  };
  Buffer<Row> order = row_range(0, matrix.rows(), execution);
  std::sort(order.data(), order.data() + order.size(), precedes);
  for (Index p = 0; p < order.size(); ++p) {
    result.distinct += p == 0 || precedes(order[p - 1], order[p]) ? 1 : 0;
    result.codes[order[p]] = static_cast<Row>(result.distinct - 1);
  }
  return result;
}

/// A copy of some rows as doubles: the sparse counterpart of Columns.
class SparseTable {
 public:
  SparseTable(const SparseView& matrix, std::span<const Row> rows, Execution& execution)
      : cols_(matrix.cols), starts_(rows.size() + 1) {
    for (std::size_t i = 0; i < rows.size(); ++i)
      starts_[i + 1] = starts_[i] + matrix.starts[rows[i] + 1] - matrix.starts[rows[i]];
    columns_ = Buffer<std::int32_t>(starts_.back());
    values_ = Buffer<double>(starts_.back());
    const auto copy_rows = [&](Index begin, Index end) {
      for (Index i = begin; i < end; ++i) {
        const Index from = matrix.starts[rows[i]];
        const Index count = starts_[i + 1] - starts_[i];
        std::copy_n(matrix.columns + from, count, columns_.data() + starts_[i]);
        matrix.values.visit([&](auto* values) {
          std::transform(values + from, values + from + count, values_.data() + starts_[i],
                         [](auto value) { return static_cast<double>(value); });
        });
      }
    };
    execution.for_chunks(std::ssize(rows), copy_rows, 256);
    find_range(execution);
  }

  [[nodiscard]] Index rows() const { return std::ssize(starts_) - 1; }
  [[nodiscard]] Index cols() const { return cols_; }
  [[nodiscard]] int log2_unit() const { return log2_unit_; }
  [[nodiscard]] double spread() const { return range_.spread(); }

  /// Row i has the entries from start(i) up to start(i + 1). Rows of padding are empty.
  [[nodiscard]] Index start(Index i) const { return starts_[std::min(i, rows())]; }
  [[nodiscard]] Index column(Index entry) const { return columns_[entry]; }
  [[nodiscard]] const double& value(Index entry) const { return values_[entry]; }

  [[nodiscard]] Eigen::RowVectorXd dense_row(Index i) const {
    Eigen::RowVectorXd row = Eigen::RowVectorXd::Zero(cols_);
    for (Index p = start(i); p < start(i + 1); ++p) row[column(p)] = value(p);
    return row;
  }

  [[nodiscard]] Eigen::RowVectorXd rough_centre(Execution& /*execution*/) const {
    return Eigen::RowVectorXd::Zero(cols_);
  }

  /// From `rough_centre`, which is the only origin that keeps the rows sparse.
  [[nodiscard]] Eigen::VectorXd squared_distances(const Eigen::RowVectorXd& /*origin*/,
                                                  Execution& execution) const {
    Eigen::VectorXd squares(rows());
    execution.scan(rows(), [&](Index i) {
      squares[i] =
          Eigen::VectorXd::Map(values_.data() + start(i), start(i + 1) - start(i)).squaredNorm();
    });
    return squares;
  }

  /// Replaces each stored value v of column k by change(k, v).
  template <class Change>
  void transform(Execution& execution, const Change& change) {
    execution.for_chunks(values_.size(), [&](Index begin, Index end) {
      for (Index p = begin; p < end; ++p) values_[p] = change(column(p), values_[p]);
    });
    find_range(execution);
  }

  /// As Columns::normalise, but zeros stay zeros.
  void normalise(Execution& execution, double detail = 0) {
    const int exponent = unit_exponent(spread(), detail);
    log2_unit_ += exponent;
    const double factor = std::ldexp(1.0, -exponent);
    transform(execution, [=](Index /*column*/, double value) { return value * factor; });
  }

  /// Of the difference of two rows, coordinate by coordinate.
  template <class Norm>
  friend double norm_between(const SparseTable& table, Index i, Index j, Norm norm) {
    simd::Pack sum{};
    detail::merge_rows(table.starts_.data(), table.columns_.data(), table.values_.data(), i, j,
                       [&](double a, double b) {
                         sum = norm(sum, simd::broadcast(a), simd::broadcast(b));
                         return false;
                       });
    return sum[0];
  }

 private:
  void find_range(Execution& execution) {
    range_ = {.low = 0, .high = 0};
    if (values_.size() > 0) range_ += finite_range(values_.span(), execution);
  }

  Index cols_;
  std::vector<std::int64_t> starts_;
  Buffer<std::int32_t> columns_;
  Buffer<double> values_;
  Range range_;
  int log2_unit_ = 0;
};

}  // namespace depstat
