// Making arrays in threads, without keeping an interrupt waiting.
#pragma once

#include <cstdint>
#include <span>

#include "depstat/support/buffer.hpp"
#include "depstat/support/execution.hpp"

namespace depstat {

/// A row number. Its width sets the limit on rows.
using Row = std::uint32_t;

/// The array of value(i).
template <class T, class Value>
Buffer<T> generate(Index size, Execution& execution, const Value& value) {
  Buffer<T> values(size);
  execution.for_chunks(size, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) values[i] = static_cast<T>(value(i));
  });
  return values;
}

template <class T>
Buffer<T> zeros(Index size, Execution& execution) {
  return generate<T>(size, execution, [](Index /*i*/) { return 0; });
}

template <class T>
Buffer<T> copy_of(const T* values, Index size, Execution& execution) {
  return generate<T>(size, execution, [=](Index i) { return values[i]; });
}

inline Buffer<Row> row_range(Index begin, Index end, Execution& execution) {
  return generate<Row>(end - begin, execution, [=](Index i) { return begin + i; });
}

/// The values of the given rows.
template <class T>
Buffer<T> gather(const T* values, std::span<const Row> rows, Execution& execution) {
  return generate<T>(std::ssize(rows), execution, [=](Index p) { return values[rows[p]]; });
}

/// Call it before writing all over a large new array. Otherwise the first task takes all of the
/// page faults, alone and deaf to interrupts.
template <class T>
void touch_pages(T* array, Index size, Execution& execution) {
  constexpr Index page = 4096 / sizeof(T);
  if (size < 512 * chunk_rows) return;
  const auto touch = [=](Index begin, Index end) {
    for (Index i = begin; i < end; i += page) array[i] = T{};
  };
  execution.for_chunks(size, touch, 1024 * page);
}

/// The position of each row in `order`.
inline Buffer<Row> invert(const Buffer<Row>& order, Execution& execution) {
  Buffer<Row> position(order.size());
  touch_pages(position.data(), position.size(), execution);
  execution.for_chunks(order.size(), [&](Index begin, Index end) {
    for (Index p = begin; p < end; ++p) position[order[p]] = static_cast<Row>(p);
  });
  return position;
}

}  // namespace depstat
