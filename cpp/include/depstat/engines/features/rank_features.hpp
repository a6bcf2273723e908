// Functions of a column's ranks, from a table.
#pragma once

#include "depstat/engines/features/float_products.hpp"
#include "depstat/support/sort.hpp"

namespace depstat {

/// Each of the `count` rows of `table` holds a function at evenly spaced ranks, and the same row of
/// `out` gets its value for each of the finite `values`. Ties share their middle rank. Returns the
/// values in ascending order. O(n log n) time.
inline Buffer<double> rank_features(std::span<const double> values, floats::Rows<const float> table,
                                    Index count, floats::Rows<float> out, Execution& execution) {
  const Index size = std::ssize(values);
  Sorted sorted = sort(values, execution);
  const auto place = [&](Index rank) {
    return static_cast<Row>(static_cast<double>(((2 * rank) + 1) * table.step) /
                            static_cast<double>(2 * size));
  };
  Buffer<Row> places(size);
  for (Index begin = 0, end = 1; begin < size; begin = end++) {
    while (end < size && sorted.values[end] == sorted.values[begin]) ++end;
    const Row middle = end == begin + 1 ? place(begin) : (place(begin) + place(end - 1)) / 2;
    for (Index k = begin; k < end; ++k) places[sorted.order[k]] = middle;
  }
  for (Index k = 0; k < count; ++k) {
    for (Index i = 0; i < size; ++i) out[k][i] = table[k][places[i]];
  }
  return std::move(sorted.values);
}

}  // namespace depstat
