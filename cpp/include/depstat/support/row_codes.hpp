// Numbering the distinct rows of a table.
#pragma once

#include <numeric>
#include <optional>

#include "depstat/support/columns.hpp"
#include "depstat/support/sort.hpp"

namespace depstat {

/// Equal rows share a code. Codes run from 0 to `distinct` - 1 in lexicographic order of the rows.
struct RowCodes {
  Buffer<Row> codes;
  Index distinct = 0;
};

namespace detail {

/// Whole numbers in a short range need a table and no sort.
inline std::optional<RowCodes> code_small_integers(std::span<const double> values, Range range,
                                                   Execution& execution) {
  const Index size = std::ssize(values);
  const double length = range.high - range.low;
  if (length > static_cast<double>(std::min(size + 256, max_rows))) return std::nullopt;
  RowCodes result{.codes = Buffer<Row>(size)};
  const Index fractions = execution.sum_chunks(size, [&](Index begin, Index end) {
    Index count = 0;
    for (Index i = begin; i < end; ++i) {
      const auto slot = static_cast<std::int32_t>(values[i] - range.low);
      result.codes[i] = static_cast<Row>(slot);
      count += range.low + slot != values[i] ? 1 : 0;
    }
    return count;
  });
  if (fractions > 0) return std::nullopt;
  auto code_of = zeros<Row>(static_cast<Index>(length) + 1, execution);
  execution.scan_chunks(size, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) code_of[result.codes[i]] = 1;
  });
  for (Index slot = 0; slot < code_of.size(); ++slot) {
    result.distinct += std::exchange(code_of[slot], static_cast<Row>(result.distinct));
  }
  if (result.distinct == code_of.size()) return result;
  execution.for_chunks(size, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) result.codes[i] = code_of[result.codes[i]];
  });
  return result;
}

}  // namespace detail

inline RowCodes code_values(std::span<const double> values, Execution& execution) {
  if (auto small =
          detail::code_small_integers(values, finite_range(values, execution), execution)) {
    return std::move(*small);
  }
  const Sorted sorted = sort(values, execution);
  RowCodes result{.codes = Buffer<Row>(std::ssize(values))};
  touch_pages(result.codes.data(), result.codes.size(), execution);
  execution.scan_chunks(std::ssize(values), [&](Index begin, Index end) {
    for (Index p = begin; p < end; ++p) {
      result.distinct += p == 0 || sorted.values[p] != sorted.values[p - 1] ? 1 : 0;
      result.codes[sorted.order[p]] = static_cast<Row>(result.distinct - 1);
    }
  });
  return result;
}

/// Codes for the pairs (first, second).
inline RowCodes code_pairs(const RowCodes& first, const RowCodes& second, Execution& execution) {
  if (first.distinct * second.distinct > (Index{1} << 53)) {
    throw std::length_error("two columns each hold more than 94,000,000 distinct values");
  }
  const auto keys = generate<double>(first.codes.size(), execution, [&](Index i) {
    return (first.codes[i] * second.distinct) + second.codes[i];
  });
  return code_values(keys.span(), execution);
}

inline RowCodes code_rows(const Columns& table, Execution& execution) {
  RowCodes result = code_values(table.column(0), execution);
  for (Index k = 1; k < table.cols() && result.distinct < table.rows(); ++k) {
    execution.checkpoint();
    result = code_pairs(result, code_values(table.column(k), execution), execution);
  }
  return result;
}

/// The rows grouped by code.
class Partition {
 public:
  /// Within a group the rows follow `order`, or ascend if it is null.
  Partition(const RowCodes& groups, const Row* order, Execution& execution)
      : rows_(groups.codes.size()), starts_(groups.distinct + 2, 0) {
    const auto row_at = [=](Index p) { return order == nullptr ? static_cast<Row>(p) : order[p]; };
    if (groups.distinct == 1) {
      starts_[1] = static_cast<Row>(rows());
      execution.for_chunks(rows(), [&](Index begin, Index end) {
        for (Index p = begin; p < end; ++p) rows_[p] = row_at(p);
      });
      return;
    }
    execution.scan_chunks(rows(), [&](Index begin, Index end) {
      for (Index i = begin; i < end; ++i) ++starts_[groups.codes[i] + 2];
    });
    std::partial_sum(starts_.data(), starts_.data() + starts_.size(), starts_.data());
    execution.scan_chunks(rows(), [&](Index begin, Index end) {
      for (Index p = begin; p < end; ++p) rows_[starts_[groups.codes[row_at(p)] + 1]++] = row_at(p);
    });
  }

  [[nodiscard]] Index rows() const { return rows_.size(); }
  [[nodiscard]] Index size() const { return starts_.size() - 2; }

  std::span<const Row> operator[](Index group) const {
    return rows_.span().subspan(starts_[group], starts_[group + 1] - starts_[group]);
  }

 private:
  Buffer<Row> rows_;
  Buffer<Row> starts_;
};

}  // namespace depstat
