// Geometries whose values come from the user: a stored matrix, or a function.
#pragma once

#include <functional>
#include <optional>
#include <stdexcept>
#include <string>

#include "depstat/geometry/geometry.hpp"
#include "depstat/support/columns.hpp"

namespace depstat {

/// Whether given values fall with likeness, as distances do, or rise with it, as kernels do.
enum class Sense : std::int8_t { distance = 1, kernel = -1 };

namespace detail {

/// The largest magnitude in Rows rows from `top` and a pack of columns from `left`, if they are
/// finite and mirrored to ten digits, which is far closer than any check asks.
template <Index Rows>
std::optional<double> magnitude_if_mirrored(const double* matrix, Index stride, Index top,
                                            Index left) {
  simd::Pack largest{};
  simd::Pack errors{};
  for (Index i = top; i < top + Rows; i += simd::lanes) {
    std::array<simd::Pack, simd::lanes> mirror;
    simd::unroll<simd::lanes>(
        [&](auto k) { mirror[k] = simd::load(matrix + ((left + k) * stride) + i); });
    simd::transpose(mirror);
    simd::unroll<simd::lanes>([&](auto k) {
      const simd::Pack entries = simd::load(matrix + ((i + k) * stride) + left);
      largest = simd::max(largest, simd::abs(entries));
      errors += simd::abs(entries - mirror[k]);
    });
  }
  const double magnitude = simd::largest(largest);
  return simd::sum(errors) <= 1e-10 * magnitude && std::isfinite(magnitude)
             ? std::optional(magnitude)
             : std::nullopt;
}

}  // namespace detail

/// Throws unless the matrix is square, finite and symmetric to within single-precision rounding.
/// Returns its largest magnitude.
inline double check_symmetric(const DataView& matrix, const std::string& name,
                              Execution& execution) {
  const Index size = matrix.rows();
  if (matrix.cols() != size) throw std::invalid_argument(name + " is not square");
  static constexpr Index band = 16;
  struct Extremes {
    double magnitude = 0;
    double asymmetry = 0;
    Index row = 0;
    Index col = 0;

    Extremes& operator+=(const Extremes& other) {
      const double larger = std::max(magnitude, other.magnitude);
      if (other.asymmetry > asymmetry) *this = other;
      magnitude = larger;
      return *this;
    }
  };
  const Extremes worst = matrix.visit([&](auto* first) {
    const auto at = [&](Index i, Index j) {
      return static_cast<double>(first[(i * matrix.row_stride()) + (j * matrix.col_stride())]);
    };
    const auto check_rows = [&](Index begin, Index end) {
      Extremes found;
      const bool is_plain = std::is_same_v<decltype(first), const double*> &&
                            std::min(matrix.row_stride(), matrix.col_stride()) == 1;
      for (Index j = begin; j < size; j += simd::lanes) {
        if (is_plain && end - begin == band && j + simd::lanes <= size) {
          const Index stride = std::max(matrix.row_stride(), matrix.col_stride());
          if (auto magnitude = detail::magnitude_if_mirrored<band>(
                  reinterpret_cast<const double*>(first), stride, begin, j)) {
            found.magnitude = std::max(found.magnitude, *magnitude);
            continue;
          }
        }
        for (Index col = j; col < std::min(size, j + simd::lanes); ++col) {
          for (Index i = begin; i < end; ++i) {
            if (!std::isfinite(at(i, col)) || !std::isfinite(at(col, i))) throw NonFiniteError();
            found += {std::abs(at(i, col)), std::abs(at(i, col) - at(col, i)), i, col};
          }
        }
      }
      return found;
    };
    return execution.sum_chunks(size, check_rows, band);
  });
  if (worst.asymmetry > 1e-6 * worst.magnitude) {
    const std::string i = std::to_string(worst.row);
    const std::string j = std::to_string(worst.col);
    throw std::invalid_argument(name + " is not symmetric: entries (" + i + ", " + j + ") and (" +
                                j + ", " + i + ") differ");
  }
  return worst.magnitude;
}

/// Writes the entry of the r-th of `rows` and the c-th of `cols` to out[r * tile_size + c].
using EntryFunction =
    std::function<void(std::span<const Row> rows, std::span<const Row> cols, double* out)>;

struct GivenValues {
  EntryFunction entries;
  double magnitude = 1;
  Sense sense = Sense::distance;
  bool foreign = false;
};

namespace detail {

class GivenPairs final : public PairSource {
 public:
  GivenPairs(GivenValues values, Buffer<Row> rows)
      : PairSource(rows.size(), binary_scale(values.magnitude),
                   values.foreign ? Filling::foreign : Filling::strips),
        values_(std::move(values)),
        rows_(std::move(rows)),
        factor_(std::ldexp(static_cast<int>(values_.sense), -binary_scale(values_.magnitude))) {}

  void fill(const Block& block, double* out) const override {
    const auto [top, left, rows, cols, upper] = block.within(size());
    values_.entries(rows_.span().subspan(top, rows), rows_.span().subspan(left, cols), out);
    for (Index r = 0; r < rows; ++r) {
      for (Index c = 0; c < cols; ++c) out[(r * tile_size) + c] *= factor_;
    }
  }

 private:
  GivenValues values_;
  Buffer<Row> rows_;
  double factor_;
};

/// Checked values, for some of their rows.
class GivenRows final : public Geometry {
 public:
  GivenRows(GivenValues values, Buffer<Row> rows)
      : values_(std::move(values)), rows_(std::move(rows)) {}

  [[nodiscard]] std::unique_ptr<PairSource> pairs(const DataView& /*data*/, Form /*form*/,
                                                  Execution& execution) const override {
    return std::make_unique<GivenPairs>(values_, copy_of(rows_.data(), rows_.size(), execution));
  }

  [[nodiscard]] std::unique_ptr<Geometry> of_rows(const DataView& /*data*/,
                                                  std::span<const Row> rows,
                                                  Execution& execution) const override {
    return std::make_unique<GivenRows>(values_, gather(rows_.data(), rows, execution));
  }

  [[nodiscard]] Index stored_cols(const DataView& /*data*/) const override { return 0; }
  [[nodiscard]] bool is_foreign() const override { return values_.foreign; }

 private:
  GivenValues values_;
  Buffer<Row> rows_;
};

class Given : public Geometry {
 public:
  [[nodiscard]] Index stored_cols(const DataView& /*data*/) const final { return 0; }

  [[nodiscard]] std::unique_ptr<PairSource> pairs(const DataView& data, Form /*form*/,
                                                  Execution& execution) const final {
    return std::make_unique<GivenPairs>(checked(data, execution),
                                        row_range(0, data.rows(), execution));
  }

  [[nodiscard]] std::unique_ptr<Geometry> of_rows(const DataView& data, std::span<const Row> rows,
                                                  Execution& execution) const final {
    return std::make_unique<GivenRows>(checked(data, execution),
                                       copy_of(rows.data(), std::ssize(rows), execution));
  }

 private:
  [[nodiscard]] virtual GivenValues checked(const DataView& data, Execution& execution) const = 0;
};

}  // namespace detail

/// The data is the symmetric matrix itself. It is read in place.
class Precomputed final : public detail::Given {
 public:
  /// Errors call the matrix by `name`.
  Precomputed(Sense sense, std::string name) : sense_(sense), name_(std::move(name)) {}

 private:
  [[nodiscard]] GivenValues checked(const DataView& data, Execution& execution) const override {
    const auto copy = [data](std::span<const Row> rows, std::span<const Row> cols, double* out) {
      data.visit([&](auto* first) {
        // The matrix is symmetric, so it can be read along whichever way is contiguous.
        const bool by_rows = std::abs(data.col_stride()) <= std::abs(data.row_stride());
        const Index step = by_rows ? data.col_stride() : data.row_stride();
        const bool is_run =
            step == 1 && !cols.empty() &&
            std::ranges::adjacent_find(cols, [](Row a, Row b) { return b != a + 1; }) == cols.end();
        for (const Row i : rows) {
          const auto* row = first + (i * (by_rows ? data.row_stride() : data.col_stride()));
          const auto convert = [](auto value) { return static_cast<double>(value); };
          if (is_run) {
            std::transform(row + cols.front(), row + cols.back() + 1, out, convert);
          } else {
            std::ranges::transform(cols, out, [=](Row j) { return convert(row[j * step]); });
          }
          out += tile_size;
        }
      });
    };
    return {.entries = copy, .magnitude = check_symmetric(data, name_, execution), .sense = sense_};
  }

  Sense sense_;
  std::string name_;
};

/// A function gives the values by row number. It is called from one thread, a tile at a time.
/// The data only tells how many rows there are, and which are equal.
class Computed final : public detail::Given {
 public:
  Computed(EntryFunction entries, Sense sense, std::string name)
      : entries_(std::move(entries)), sense_(sense), name_(std::move(name)) {}

  [[nodiscard]] bool is_foreign() const override { return true; }

 private:
  /// The first tile sets the scale, and shows whether the function is symmetric. It is kept.
  [[nodiscard]] GivenValues checked(const DataView& data, Execution& execution) const override {
    const Buffer<Row> rows = row_range(0, std::min(data.rows(), tile_size), execution);
    const auto corner = std::make_shared<Buffer<double>>(rows.size() * tile_size);
    entries_(rows.span(), rows.span(), corner->data());
    const DataView matrix(corner->span().data(), rows.size(), rows.size(), tile_size, 1);
    const auto entries = [function = entries_, corner](std::span<const Row> down,
                                                       std::span<const Row> across, double* out) {
      const auto is_known = [&](Row i) { return i * tile_size < corner->size(); };
      if (!std::ranges::all_of(down, is_known) || !std::ranges::all_of(across, is_known)) {
        function(down, across, out);
        return;
      }
      for (const Row i : down) {
        std::ranges::transform(across, out, [&](Row j) { return (*corner)[(i * tile_size) + j]; });
        out += tile_size;
      }
    };
    return {.entries = entries,
            .magnitude = check_symmetric(matrix, name_, execution),
            .sense = sense_,
            .foreign = true};
  }

  EntryFunction entries_;
  Sense sense_;
  std::string name_;
};

}  // namespace depstat
