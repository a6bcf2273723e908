// Finding NaN and infinities, to name them.
#pragma once

#include <atomic>
#include <cmath>
#include <optional>
#include <utility>

#include "depstat/support/data_view.hpp"
#include "depstat/support/execution.hpp"

namespace depstat {

/// The row and column of the first value, in memory order, that is NaN (unless allowed) or beyond
/// the range of a double.
inline std::optional<std::pair<Index, Index>> first_non_finite(const DataView& table,
                                                               bool allow_nan,
                                                               Execution& execution) {
  const bool by_rows =
      table.cols() > 1 && std::abs(table.col_stride()) < std::abs(table.row_stride());
  const Index inner = by_rows ? table.cols() : table.rows();
  const Index inner_stride = by_rows ? table.col_stride() : table.row_stride();
  const Index outer_stride = by_rows ? table.row_stride() : table.col_stride();
  const Index size = table.rows() * table.cols();
  const Index run = outer_stride == inner * inner_stride ? size : inner;
  std::atomic<Index> first_bad = size;
  table.visit([&]<class T>(const T* first) {
    if constexpr (std::is_floating_point_v<T>) {
      const auto is_bad = [=](T value) {
        const double magnitude = std::abs(static_cast<double>(value));
        constexpr double largest = std::numeric_limits<double>::max();
        return allow_nan ? magnitude > largest : !(magnitude <= largest);
      };
      const auto check = [&](Index begin, Index end) {
        for (Index at = begin, count = 0; at < end && at < first_bad; at += count) {
          count = std::min(end - at, run - (at % run));
          const T* values = first + (at / run * outer_stride) + (at % run * inner_stride);
          Index bad = 0;
          for (Index k = 0; k < count; ++k) bad += is_bad(values[k * inner_stride]) ? 1 : 0;
          if (bad == 0) continue;
          Index k = 0;
          while (!is_bad(values[k * inner_stride])) ++k;
          lower_to(first_bad, at + k);
        }
      };
      execution.for_chunks(size, check, 8 * chunk_rows);
    }
  });
  const Index at = first_bad;
  if (at == size) return std::nullopt;
  return by_rows ? std::pair(at / inner, at % inner) : std::pair(at % inner, at / inner);
}

}  // namespace depstat
