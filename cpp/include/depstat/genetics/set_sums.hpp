// The sums over carriers that the tests of a set of variants need.
#pragma once

#include <Eigen/Core>
#include <cstdint>
#include <numeric>
#include <span>
#include <vector>

#include "depstat/support/execution.hpp"

namespace depstat::genetics {

/// A sparse matrix X with a row for each variant and a column for each sample.
struct SetGenotypes {
  std::span<const std::int64_t> starts;
  std::span<const std::int32_t> places;
  std::span<const double> values;

  [[nodiscard]] Index variants() const { return std::ssize(starts) - 1; }

  /// Calls visit(variant, entry) in the order of the variants.
  template <class Visit>
  void each(const Visit& visit) const {
    for (Index j = 0; j < variants(); ++j) {
      for (Index entry = starts[j]; entry < starts[j + 1]; ++entry) visit(j, entry);
    }
  }
};

/// Adds X T to `out`, with or without squaring T's entries. Both tables have rows of `width`.
inline void add_products(const SetGenotypes& set, const double* table, Index width, bool squared,
                         double* out) {
  set.each([&](Index j, Index entry) {
    const double* row = table + (set.places[entry] * width);
    for (Index k = 0; k < width; ++k)
      out[(j * width) + k] += set.values[entry] * row[k] * (squared ? row[k] : 1);
  });
}

/// Adds X W X' to the square `out`, where W is diagonal. A row of X may list a column many times,
/// and then has their sum. The time is that of the pairs of variants that share a carrier.
inline void add_gram(const SetGenotypes& set, std::span<const double> weights, double* out,
                     Execution& execution) {
  struct Entry {
    Index variant = 0;
    double value = 0;
  };
  std::vector<Index> begins(weights.size() + 1);
  for (const std::int32_t place : set.places) ++begins[place + 1];
  std::partial_sum(begins.begin(), begins.end(), begins.begin());
  std::vector<Index> ends = begins;
  std::vector<Entry> columns(set.places.size());
  set.each([&](Index j, Index entry) {
    const std::int32_t place = set.places[entry];
    if (ends[place] == begins[place] || columns[ends[place] - 1].variant != j)
      columns[ends[place]++].variant = j;
    columns[ends[place] - 1].value += set.values[entry];
  });
  const Index size = set.variants();
  const auto add_rows = [&](Index first, Index last) {
    std::vector<double> row;
    for (Index j = first; j < last; ++j) {
      row.assign(j + 1, 0);
      for (Index entry = set.starts[j]; entry < set.starts[j + 1]; ++entry) {
        const std::int32_t place = set.places[entry];
        const double own = set.values[entry] * weights[place];
        for (Index k = begins[place]; k < ends[place] && columns[k].variant <= j; ++k)
          row[columns[k].variant] += own * columns[k].value;
      }
      for (Index l = 0; l <= j; ++l) out[(l * size) + j] = out[(j * size) + l] += row[l];
    }
  };
  execution.for_chunks(size, add_rows, 16);
}

}  // namespace depstat::genetics
