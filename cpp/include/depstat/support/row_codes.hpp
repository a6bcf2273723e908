// Numbering the distinct rows of a table.
#pragma once

#include <bit>
#include <numeric>
#include <optional>

#include "depstat/support/columns.hpp"
#include "depstat/support/finite.hpp"
#include "depstat/support/sort.hpp"

namespace depstat {

/// Equal rows share a code. Codes run from 0 to `distinct` - 1 in lexicographic order of the rows.
struct RowCodes {
  Buffer<Row> codes;
  Index distinct = 0;

  /// For each code, the last row that has it.
  [[nodiscard]] Buffer<Row> examples(Execution& execution) const {
    Buffer<Row> rows(distinct);
    touch_pages(rows.data(), distinct, execution);
    execution.scan(codes.size(), [&](Index i) { rows[codes[i]] = static_cast<Row>(i); });
    return rows;
  }
};

namespace detail {

/// Whole numbers in a short range need a table and no sort, which makes dCor of labels 4x as fast.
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
  execution.for_chunks(size, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      // Reading first lets the threads share the cache line. Not every library has atomic_ref.
      Row* seen = &code_of[result.codes[i]];
      if (__atomic_load_n(seen, __ATOMIC_RELAXED) == 0) __atomic_store_n(seen, 1, __ATOMIC_RELAXED);
    }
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
  const auto rises = [&](Index p) { return p > 0 && sorted.values[p] != sorted.values[p - 1]; };
  auto earlier = execution.map_chunks(std::ssize(values), [&](Index begin, Index end) {
    Index count = 0;
    for (Index p = begin; p < end; ++p) count += rises(p) ? 1 : 0;
    return count;
  });
  for (Index& count : earlier) result.distinct += std::exchange(count, result.distinct);
  ++result.distinct;
  execution.for_chunks(std::ssize(values), [&](Index begin, Index end) {
    auto code = static_cast<Row>(earlier[begin / chunk_rows]);
    for (Index p = begin; p < end; ++p) result.codes[sorted.order[p]] = code += rises(p) ? 1 : 0;
  });
  return result;
}

/// Throws NonFiniteError.
inline Sorted sort_column(const DataView& column, Execution& execution) {
  Buffer<double> values = to_doubles(column, execution);
  finite_range(values.span(), execution);
  return sort_in_place(std::move(values), execution);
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

/// Whether two of the given rows differ; or of all the rows, if none is given.
inline bool varies_among(const DataView& data, std::span<const Row> rows) {
  const Index count = rows.empty() ? data.rows() : std::ssize(rows);
  return data.visit([&](auto* first) {
    for (Index k = 0; k < data.cols(); ++k) {
      const auto at = [&](Index p) {
        return first[((rows.empty() ? p : rows[p]) * data.row_stride()) + (k * data.col_stride())];
      };
      for (Index p = 1; p < count; ++p) {
        if (at(p) != at(0)) return true;
      }
    }
    return false;
  });
}

namespace detail {

inline bool equal_within_codes(const DataView& table, const RowCodes& rows, Execution& execution) {
  const Buffer<Row> example = rows.examples(execution);
  return table.visit([&](auto* first) {
    // In squares, which suit either layout and keep no interrupt waiting.
    constexpr Index side = 256;
    for (Index left = 0; left < table.cols(); left += side) {
      const Index right = std::min(table.cols(), left + side);
      for (Index i = 0; i < table.rows(); ++i) {
        if (i % side == 0) execution.checkpoint();
        const auto* own = first + (i * table.row_stride());
        const auto* other = first + (example[rows.codes[i]] * table.row_stride());
        for (Index k = left; own != other && k < right; ++k) {
          if (own[k * table.col_stride()] != other[k * table.col_stride()]) return false;
        }
      }
    }
    return true;
  });
}

}  // namespace detail

/// It sorts about as many columns as it takes to tell the rows apart. Throws NonFiniteError.
inline RowCodes code_rows(const DataView& table, Execution& execution) {
  const auto code_column = [&](Index k) {
    return code_values(to_doubles(table.columns(k, 1), execution).span(), execution);
  };
  RowCodes result = code_column(0);
  for (Index k = 1; k < table.cols(); ++k) {
    const DataView rest = table.columns(k, table.cols() - k);
    const bool looks_ahead = k > 1 && std::has_single_bit(static_cast<std::size_t>(k));
    if (result.distinct == table.rows() ||
        (looks_ahead && detail::equal_within_codes(rest, result, execution))) {
      if (first_non_finite(rest, false, execution)) throw NonFiniteError();
      break;
    }
    execution.checkpoint();
    result = code_pairs(result, code_column(k), execution);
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

  /// By the pairs of codes, as from `code_pairs` but with no array of them.
  Partition(const RowCodes& first, const RowCodes& second, Execution& execution)
      : Partition(first, nullptr, execution) {
    const auto parts = execution.map_chunks(
        size(),
        [&](Index begin, Index end) {
          std::vector<Row> starts;
          for (Index g = begin; g < end; ++g) split(g, second, starts, execution);
          return starts;
        },
        ceil_div(size(), ceil_div(rows(), chunk_rows)));
    Index count = 0;
    for (const auto& part : parts) count += std::ssize(part);
    starts_ = Buffer<Row>(count + 2, static_cast<Row>(rows()));
    Row* next = starts_.data();
    for (const auto& part : parts) next = std::ranges::copy(part, next).out;
  }

  [[nodiscard]] Index rows() const { return rows_.size(); }
  [[nodiscard]] Index size() const { return starts_.size() - 2; }

  std::span<const Row> operator[](Index group) const {
    return rows_.span().subspan(starts_[group], starts_[group + 1] - starts_[group]);
  }

 private:
  /// Orders a group's rows by their codes, and appends where each code begins.
  void split(Index group, const RowCodes& by, std::vector<Row>& starts, Execution& execution) {
    const Row first = starts_[group];
    const Index count = starts_[group + 1] - first;
    Row* own = rows_.data() + first;
    if (16 * count < by.distinct) {
      execution.checkpoint();
      std::ranges::sort(own, own + count, {},
                        [&](Row row) { return std::pair(by.codes[row], row); });
      for (Row p = 0; p < count; ++p) {
        if (p == 0 || by.codes[own[p]] != by.codes[own[p - 1]]) starts.push_back(first + p);
      }
      return;
    }
    // Not Buffers, whose cache would keep a block of each size.
    const std::vector<Row> before(own, own + count);
    std::vector<Row> next(by.distinct);
    execution.scan(count, [&](Index p) { ++next[by.codes[before[p]]]; });
    Row reached = 0;
    for (Row& place : next) {
      if (place > 0) starts.push_back(first + reached);
      reached += std::exchange(place, reached);
    }
    execution.scan(count, [&](Index p) { own[next[by.codes[before[p]]]++] = before[p]; });
  }

  Buffer<Row> rows_;
  Buffer<Row> starts_;
};

}  // namespace depstat
