// The values of a feature, and copies of some of their rows.
#pragma once

#include <cmath>
#include <memory>
#include <optional>
#include <vector>

#include "depstat/geometry/geometry.hpp"
#include "depstat/support/arrays.hpp"

namespace depstat {

/// Values, and how to compare them.
struct Column {
  DataView data;
  const Geometry* geometry = nullptr;  ///< It may still need to be fitted.
  bool categorical = false;
  std::optional<std::span<const Row>> nonzero{};  ///< See Prepared.
  std::shared_ptr<const void> owner{};            ///< Of any copy that these point into.
};

/// Room for contiguous columns of the same element type as `like`.
class ColumnCopy {
 public:
  ColumnCopy(const DataView& like, Index rows, Index cols) {
    like.visit([&]<class T>(const T* /*first*/) {
      // An odd number of cache lines from column to column spreads them over the cache's sets.
      const Index stride = (ceil_div(rows * Index{sizeof(T)}, 64) | 1) * 64 / Index{sizeof(T)};
      storage_ = std::make_shared<Buffer<std::byte>>(cols * stride * Index{sizeof(T)});
      view_ = {reinterpret_cast<const T*>(storage_->data()), rows, cols, 1, stride};
    });
  }

  /// Copies the columns of `from` to those from `left` on: the given rows, or all if null.
  void fill(Index left, const DataView& from, const Row* rows, Execution& execution) {
    const Index stride = view_.col_stride();
    const auto copy = [&](Index begin, Index end) {
      from.visit([&, step = from.row_stride()]<class T>(const T* first) {
        // A band of a row-major table stays in the cache across its columns.
        constexpr Index band = 32;
        for (Index top = begin; top < end; top += band) {
          const Index bottom = std::min(top + band, end);
          for (Index k = 0; k < from.cols(); ++k) {
            const T* source = first + (k * from.col_stride());
            T* target = reinterpret_cast<T*>(storage_->data()) + ((left + k) * stride);
            if (rows == nullptr) {
              for (Index i = top; i < bottom; ++i) target[i] = source[i * step];
            } else {
              for (Index i = top; i < bottom; ++i) target[i] = source[rows[i] * step];
            }
          }
        }
      });
    };
    execution.for_chunks(view_.rows(), copy);
  }

  /// Some of the columns, compared as `like` is.
  [[nodiscard]] Column columns(Index left, Index count, const Column& like) const {
    return {.data = view_.columns(left, count),
            .geometry = like.geometry,
            .categorical = like.categorical,
            .owner = storage_};
  }

 private:
  std::shared_ptr<Buffer<std::byte>> storage_;
  DataView view_;
};

inline Column rows_of(const Column& column, std::span<const Row> rows, Execution& execution) {
  ColumnCopy copy(column.data, std::ssize(rows), column.data.cols());
  copy.fill(0, column.data, rows.data(), execution);
  return copy.columns(0, column.data.cols(), column);
}

/// The rows without NaN, unless that is all of them.
inline std::optional<std::vector<Row>> present_rows(const Column& column) {
  const DataView& data = column.data;
  return data.visit([&]<class T>(const T* first) -> std::optional<std::vector<Row>> {
    if constexpr (std::is_floating_point_v<T>) {
      const auto lacks = [&](Index i) {
        bool any = false;
        for (Index k = 0; k < data.cols(); ++k)
          any |= std::isnan(first[(i * data.row_stride()) + (k * data.col_stride())]);
        return any;
      };
      if (column.nonzero && std::ranges::none_of(*column.nonzero, lacks)) return {};
      std::vector<Row> rows(data.rows());
      Index count = 0;
      for (Index i = 0; i < data.rows(); ++i) {
        rows[count] = static_cast<Row>(i);
        count += lacks(i) ? 0 : 1;
      }
      rows.resize(count);
      if (count < data.rows()) return rows;
    }
    return {};
  });
}

}  // namespace depstat
