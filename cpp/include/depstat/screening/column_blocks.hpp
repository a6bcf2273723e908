// Visiting the columns of a table of any layout, without a copy of the whole.
#pragma once

#include "depstat/support/buffer.hpp"
#include "depstat/support/data_view.hpp"
#include "depstat/support/execution.hpp"

namespace depstat {

/// Calls body(k, column) for every column, in threads, with the column contiguous. A row-major
/// table is transposed a few cache lines' width at a time, in its own element type.
template <class Body>
void for_each_column(const DataView& table, Execution& execution, const Body& body) {
  const Index rows = table.rows();
  const Index item_size = table.visit([](auto* first) { return Index{sizeof *first}; });
  const Index balanced = ceil_div(table.cols(), 8 * Index{execution.threads()});
  const Index bytes = std::clamp<Index>((Index{256} << 10) / rows, 64, 512);
  const Index width = std::clamp<Index>(balanced, 1, bytes / item_size);
  // With fewer columns than threads, the threads are better spent within a long column.
  const bool threaded = rows * table.cols() >= 4096 &&
                        (table.cols() >= execution.threads() || rows < 32 * chunk_rows);
  // An odd number of cache lines from column to column spreads them over the cache's sets.
  const Index stride = (ceil_div(rows * item_size, 64) | 1) * 64 / item_size;

  execution.run_workers(ceil_div(table.cols(), width), threaded, [&] {
    return [&, staging = Buffer<std::byte>(
                   table.row_stride() == 1 ? 0 : width * stride * item_size)](Index task) mutable {
      const Index left = task * width;
      DataView block = table.columns(left, std::min(width, table.cols() - left));
      const auto transpose = [&]<class T>(const T* first) {
        T* staged = reinterpret_cast<T*>(staging.data());
        execution.for_chunks(rows, [&, from = block](Index begin, Index end) {
          constexpr Index band = 32;
          for (Index top = begin; top < end; top += band) {
            const Index count = std::min(band, end - top);
            for (Index k = 0; k < from.cols(); ++k) {
              const Index step = from.row_stride();
              const T* source = first + (top * step) + (k * from.col_stride());
              T* target = staged + (k * stride) + top;
              for (Index i = 0; i < count; ++i) target[i] = source[i * step];
            }
          }
        });
        return DataView(static_cast<const T*>(staged), rows, block.cols(), 1, stride);
      };
      if (table.row_stride() != 1) block = block.visit(transpose);
      for (Index k = 0; k < block.cols(); ++k) {
        if (k > 0 && rows > chunk_rows) execution.checkpoint();
        body(left + k, block.columns(k, 1));
      }
    };
  });
}

}  // namespace depstat
