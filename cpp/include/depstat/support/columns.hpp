// A table as contiguous columns of doubles, in a range where sums of squares are safe.
#pragma once

#include <Eigen/Core>
#include <cmath>
#include <limits>
#include <span>
#include <vector>

#include "depstat/support/buffer.hpp"
#include "depstat/support/data_view.hpp"
#include "depstat/support/execution.hpp"
#include "depstat/support/sampling.hpp"

namespace depstat {

/// The e for which magnitude * 2^-e is near 1, with 2^-e itself a normal double.
inline int binary_scale(double magnitude) {
  return magnitude == 0 ? 0 : std::clamp(std::ilogb(magnitude), -1000, 1000);
}

/// The e for which 2^e should become the unit of a table: its spread, or a smaller positive
/// `detail` as far as sums of squares stay finite.
inline int unit_exponent(double spread, double detail) {
  const int exponent = binary_scale(spread);
  return detail > 0 ? std::clamp(binary_scale(detail), exponent - 480, exponent) : exponent;
}

struct Range {
  double low = std::numeric_limits<double>::infinity();
  double high = -std::numeric_limits<double>::infinity();

  Range& operator+=(const Range& other) {
    low = std::min(low, other.low);
    high = std::max(high, other.high);
    return *this;
  }

  /// Half the length, which cannot overflow; the whole length where halving would underflow.
  [[nodiscard]] double spread() const {
    return std::max((high / 2) - (low / 2), std::min(high - low, 0x1p-1000));
  }
};

/// The least and greatest of one or more values. Throws NonFiniteError.
inline Range finite_range(std::span<const double> values, Execution& execution) {
  return execution.sum_chunks(std::ssize(values), [&](Index begin, Index end) {
    simd::Pack low = simd::broadcast(values[begin]);
    simd::Pack high = low;
    simd::Pack poison{};
    for (Index i = begin; i < end; i += simd::lanes) {
      const simd::Pack pack = simd::load_first(&values[i], end - i, values[begin]);
      low = simd::min(low, pack);
      high = simd::max(high, pack);
      poison += pack * 0.0;
    }
    if (std::isnan(simd::sum(poison))) throw NonFiniteError();
    return Range{.low = simd::smallest(low), .high = simd::largest(high)};
  });
}

namespace detail {

template <class T>
inline constexpr bool wider_than_double =
    std::numeric_limits<T>::digits > std::numeric_limits<double>::digits;

/// A type that holds every T, and is double where it can be.
template <class T>
using Holder = std::conditional_t<wider_than_double<T>, T, double>;

template <class T>
double difference(T value, T origin) {
  if constexpr (!wider_than_double<T>) {
    return static_cast<double>(value);
  } else if constexpr (std::is_integral_v<T>) {
    const auto distance = static_cast<double>(static_cast<std::uint64_t>(std::max(value, origin)) -
                                              static_cast<std::uint64_t>(std::min(value, origin)));
    return value < origin ? -distance : distance;
  } else {
    return static_cast<double>(value - origin);
  }
}

/// Converts to column-major doubles. A type with more digits loses a central value first.
template <class T>
void convert(const T* first, const DataView& view, double* out, Execution& execution) {
  const Index rows = view.rows();
  const Index row_stride = view.row_stride();
  std::vector<Holder<T>> origins(wider_than_double<T> ? view.cols() : 0);
  for (Index k = 0; k < std::ssize(origins); ++k) {
    origins[k] = rough_median(rows, [&](Index i) {
      const Holder<T> value = first[(i * row_stride) + (k * view.col_stride())];
      if (!std::isfinite(static_cast<double>(value))) throw NonFiniteError();
      return value;
    });
    // Small codes, such as genotypes, keep their values.
    if (std::is_integral_v<T> && std::abs(static_cast<double>(origins[k])) < 0x1p32) origins[k] = 0;
  }
  // Blocks keep the cache lines of a row-major table in use across its columns.
  const Index block_cols = std::min<Index>(view.cols(), 64);
  const Index block_rows = round_up(chunk_rows / block_cols, 8);
  const Index col_blocks = ceil_div(view.cols(), block_cols);
  const Index blocks = col_blocks * ceil_div(rows, block_rows);
  execution.for_each(blocks, rows * view.cols() >= 4 * chunk_rows, [&](Index block) {
    const Index top = block / col_blocks * block_rows;
    const Index bottom = std::min(rows, top + block_rows);
    const Index left = block % col_blocks * block_cols;
    const Index right = std::min(view.cols(), left + block_cols);
    for (Index k = left; k < right; ++k) {
      const T* column = first + (k * view.col_stride());
      const Holder<T> origin = wider_than_double<T> ? origins[k] : 0;
      for (Index i = top; i < bottom; ++i) {
        out[(k * rows) + i] = difference<Holder<T>>(column[i * row_stride], origin);
      }
    }
  });
}

}  // namespace detail

/// The columns one after another, each known up to a shift.
inline Buffer<double> to_doubles(const DataView& view, Execution& execution) {
  Buffer<double> values(view.rows() * view.cols());
  view.visit([&](auto* first) { detail::convert(first, view, values.data(), execution); });
  return values;
}

/// A point amid the bulk of a table: the `rough_median` of each column. part(i, k) is the pack of
/// row i from column k.
template <class Part>
Eigen::RowVectorXd rough_centre(Index rows, Index cols, const Part& part, Execution& execution) {
  Eigen::RowVectorXd centre(cols);
  const RoughSample sample(rows);
  const auto some = [&](Index begin, Index end) {
    for (Index k = begin; k < end; k += simd::lanes)
      simd::store_first(&centre[k], end - k, sample.medians([&](Index i) { return part(i, k); }));
  };
  execution.for_chunks(cols, some, 1024);
  return centre;
}

/// Finite data, known up to a shift of each column.
class Columns {
 public:
  Columns(const DataView& view, Execution& execution)
      : rows_(view.rows()), values_(to_doubles(view, execution)), ranges_(view.cols()) {
    for_each_column(execution, [&](Index k) { ranges_[k] = finite_range(column(k), execution); });
  }

  [[nodiscard]] Index rows() const { return rows_; }
  [[nodiscard]] Index cols() const { return std::ssize(ranges_); }
  [[nodiscard]] double operator()(Index i, Index k) const { return values_[(k * rows_) + i]; }
  [[nodiscard]] const Range& range(Index k) const { return ranges_[k]; }

  [[nodiscard]] std::span<const double> column(Index k) const {
    return values_.span().subspan(k * rows_, rows_);
  }

  [[nodiscard]] Eigen::Map<const Eigen::MatrixXd> matrix() const {
    return {values_.data(), rows(), cols()};
  }

  /// Gives up the columns, one after another.
  [[nodiscard]] Buffer<double> release() && { return std::move(values_); }

  /// A stored difference of 1 stands for 2^log2_unit.
  [[nodiscard]] int log2_unit() const { return log2_unit_; }

  [[nodiscard]] Eigen::RowVectorXd rough_centre(Execution& execution) const {
    const auto part = [&](Index i, Index k) {
      return simd::load_every(&values_[(k * rows_) + i], rows_, cols() - k);
    };
    return depstat::rough_centre(rows_, cols(), part, execution);
  }

  /// Replaces each value v of column k by change(v), which must not reverse any order.
  template <class Change>
  void transform(Index k, Execution& execution, const Change& change) {
    double* values = &values_[k * rows_];
    execution.for_chunks(rows_, [&](Index begin, Index end) {
      for (Index i = begin; i < end; ++i) values[i] = change(values[i]);
    });
    ranges_[k] = {.low = change(ranges_[k].low), .high = change(ranges_[k].high)};
  }

  template <class Body>
  void for_each_column(Execution& execution, const Body& body) const {
    const auto some = [&](Index begin, Index end) {
      for (Index k = begin; k < end; ++k) body(k);
    };
    execution.for_chunks(cols(), some, ceil_div(chunk_rows, rows_));
  }

  /// Half the widest range of any column.
  [[nodiscard]] double spread() const {
    return std::ranges::max(ranges_, {}, &Range::spread).spread();
  }

  /// Scales the table to the unit of `unit_exponent`, and rounds no difference.
  void normalise(Execution& execution, double detail = 0) { rescale(execution, detail, nullptr); }

  /// Normalises, and subtracts `rough_centre`. Products of rows need this; it may round tiny
  /// differences away.
  void centre(Execution& execution) { rescale(execution, 0, rough_centre(execution).data()); }

  /// The squared distance of each row from `origin`.
  [[nodiscard]] Eigen::VectorXd squared_distances(const Eigen::RowVectorXd& origin,
                                                  Execution& execution) const {
    Eigen::VectorXd squares(rows_);
    const auto some = [&](Index begin, Index end) {
      auto part = squares.segment(begin, end - begin).array();
      part = 0;
      for (Index k = 0; k < cols(); ++k) {
        part += (matrix().col(k).segment(begin, end - begin).array() - origin[k]).square();
      }
    };
    execution.for_chunks(rows_, some, 1024);
    return squares;
  }

 private:
  void rescale(Execution& execution, double detail, const double* centre) {
    const int exponent = unit_exponent(spread(), detail);
    log2_unit_ += exponent;
    const double factor = std::ldexp(1.0, -exponent);
    for_each_column(execution, [&](Index k) {
      // Numbers within a factor 2 of each other subtract exactly (Sterbenz's lemma).
      const auto [low, high] = ranges_[k];
      const double origin = high <= 2 * low || 2 * high <= low ? low : 0;
      const double shift = centre == nullptr ? 0 : (centre[k] - origin) * factor;
      transform(k, execution, [=](double value) { return ((value - origin) * factor) - shift; });
    });
  }

  Index rows_;
  Buffer<double> values_;
  std::vector<Range> ranges_;
  int log2_unit_ = 0;
};

}  // namespace depstat
