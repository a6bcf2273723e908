// A borrowed table of numbers, of any element type and stride. Rows are observations.
#pragma once

#include <Eigen/Core>
#include <cstdint>
#include <limits>
#include <stdexcept>
#include <type_traits>
#include <variant>

#include "depstat/support/simd.hpp"

namespace depstat {

inline constexpr Index max_rows = std::numeric_limits<std::int32_t>::max();

/// The data holds NaN or an infinity.
class NonFiniteError : public std::invalid_argument {
 public:
  NonFiniteError() : std::invalid_argument("the data holds NaN or an infinity") {}
};

class DataView {
 public:
  using Pointer = std::variant<const double*, const float*, const long double*, const std::int8_t*,
                               const std::uint8_t*, const std::int16_t*, const std::uint16_t*,
                               const std::int32_t*, const std::uint32_t*, const std::int64_t*,
                               const std::uint64_t*>;

  DataView() = default;

  /// Strides count elements, and may be zero or negative.
  DataView(Pointer first, Index rows, Index cols, Index row_stride, Index col_stride)
      : first_(first), rows_(rows), cols_(cols), row_stride_(row_stride), col_stride_(col_stride) {
    if (rows > max_rows) throw std::length_error("more than 2,147,483,647 rows");
  }

  template <class Derived>
  DataView(const Eigen::DenseBase<Derived>& table)  // NOLINT(*-explicit-*): a view, like std::span
      : DataView(table.derived().data(), table.rows(), table.cols(), table.derived().rowStride(),
                 table.derived().colStride()) {}

  [[nodiscard]] Index rows() const { return rows_; }
  [[nodiscard]] Index cols() const { return cols_; }
  [[nodiscard]] Index row_stride() const { return row_stride_; }
  [[nodiscard]] Index col_stride() const { return col_stride_; }

  /// Calls `reader` with a pointer of the element type to the first element.
  /// It compiles faster than std::visit.
  template <std::size_t Type = 0, class Reader>
  decltype(auto) visit(const Reader& reader) const {
    if constexpr (Type + 1 < std::variant_size_v<Pointer>) {
      if (first_.index() != Type) return visit<Type + 1>(reader);
    }
    return reader(std::get<Type>(first_));
  }

  [[nodiscard]] DataView columns(Index begin, Index count) const {
    const Pointer first = visit([&](auto* data) { return Pointer(data + (begin * col_stride_)); });
    return {first, rows_, count, row_stride_, col_stride_};
  }

  [[nodiscard]] DataView transposed() const {
    return {first_, cols_, rows_, col_stride_, row_stride_};
  }

  /// Rows 0, `step`, 2 `step` and so on.
  [[nodiscard]] DataView every(Index step) const {
    return {first_, ceil_div(rows_, step), cols_, step * row_stride_, col_stride_};
  }

  [[nodiscard]] DataView top_rows(Index count) const {
    return {first_, count, cols_, row_stride_, col_stride_};
  }

  [[nodiscard]] DataView middle_rows(Index begin, Index count) const {
    const Pointer first = visit([&](auto* data) { return Pointer(data + (begin * row_stride_)); });
    return {first, count, cols_, row_stride_, col_stride_};
  }

  /// The first element if its type is T, otherwise null.
  template <class T>
  [[nodiscard]] const T* as() const {
    return std::holds_alternative<const T*>(first_) ? std::get<const T*>(first_) : nullptr;
  }

  /// The data itself if it is one contiguous column of doubles, otherwise null.
  [[nodiscard]] const double* plain_column() const {
    return cols_ == 1 && row_stride_ == 1 ? as<double>() : nullptr;
  }

 private:
  Pointer first_;
  Index rows_ = 0;
  Index cols_ = 0;
  Index row_stride_ = 0;
  Index col_stride_ = 0;
};

}  // namespace depstat
