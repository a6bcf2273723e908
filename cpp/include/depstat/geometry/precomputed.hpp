// Geometries whose values come from the user: a stored matrix, or a function.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "depstat/geometry/geometry.hpp"
#include "depstat/support/columns.hpp"
#include "depstat/support/symmetry.hpp"

namespace depstat {

/// Whether given values fall with likeness, as distances do, or rise with it, as kernels do.
enum class Sense : std::int8_t { distance = 1, kernel = -1 };

/// Writes the entry of the r-th of `rows` and the c-th of `cols` to out[r * tile_size + c].
using EntryFunction =
    std::function<void(std::span<const Row> rows, std::span<const Row> cols, double* out)>;

/// Reads a symmetric matrix in place.
inline EntryFunction entries_of(const DataView& matrix) {
  // It can be read along whichever way is contiguous.
  const bool by_rows = std::abs(matrix.col_stride()) <= std::abs(matrix.row_stride());
  return [data = by_rows ? matrix : matrix.transposed()](std::span<const Row> rows,
                                                         std::span<const Row> cols, double* out) {
    const Index count = std::ssize(cols);
    const Index step = data.col_stride();
    Row gaps = step == 1 && count > 0 ? 0 : 1;
    for (Index c = 0; c < count; ++c) gaps |= cols[c] - cols[0] - static_cast<Row>(c);
    data.visit([&](auto* first) {
      for (const Row i : rows) {
        const auto* row = first + (i * data.row_stride());
        if (gaps == 0) {
          // The rows of a tile are too short for the processor to see the next ones coming.
          const auto* next =
              first + (std::min(i + block_unit, data.rows() - 1) * data.row_stride());
          for (Index c = 0; c < count; c += 8) __builtin_prefetch(next + cols[0] + c);
          for (Index c = 0; c < count; ++c) out[c] = static_cast<double>(row[cols[0] + c]);
        } else {
          for (Index c = 0; c < count; ++c) out[c] = static_cast<double>(row[cols[c] * step]);
        }
        out += tile_size;
      }
    });
  };
}

struct GivenValues {
  EntryFunction entries;
  double magnitude = 1;
  Sense sense = Sense::distance;
  bool foreign = false;
  double log2_unit = 0;  ///< Of the entries.
};

namespace detail {

class GivenPairs final : public PairSource {
 public:
  GivenPairs(GivenValues values, Buffer<Row> rows)
      : PairSource(rows.size(), values.log2_unit + binary_scale(values.magnitude),
                   values.foreign ? Filling::foreign : Filling::strips),
        values_(std::move(values)),
        rows_(std::move(rows)),
        factor_(std::ldexp(static_cast<int>(values_.sense), -binary_scale(values_.magnitude))) {}

  void fill(const Block& block, double* out) const override {
    const auto [top, left, rows, cols, upper] = block.within(size());
    values_.entries(rows_.span().subspan(top, rows), rows_.span().subspan(left, cols), out);
    const double factor = factor_;
    for (Index r = 0; factor != 1 && r < rows; ++r) {
      for (Index c = 0; c < cols; ++c) out[(r * tile_size) + c] *= factor;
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

  [[nodiscard]] double length_power() const override { return sense_ == Sense::distance ? 1 : 0; }

 private:
  [[nodiscard]] GivenValues checked(const DataView& data, Execution& execution) const override {
    return {.entries = entries_of(data),
            .magnitude = check_symmetric(data, name_, execution),
            .sense = sense_};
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

  [[nodiscard]] bool reads_values(const DataView& /*data*/) const override { return true; }
  [[nodiscard]] bool is_foreign() const override { return true; }
  [[nodiscard]] double length_power() const override { return sense_ == Sense::distance ? 1 : 0; }

 private:
  /// The first tile sets the scale, and shows whether the function is symmetric. It is kept.
  [[nodiscard]] GivenValues checked(const DataView& data, Execution& execution) const override {
    const Buffer<Row> rows = row_range(0, std::min(data.rows(), tile_size), execution);
    const auto corner = std::make_shared<Buffer<double>>(rows.size() * tile_size);
    entries_(rows.span(), rows.span(), corner->data());
    const DataView matrix(corner->span().data(), rows.size(), rows.size(), tile_size, 1);
    const auto entries = [function = entries_, corner, kept = entries_of(matrix)](
                             std::span<const Row> down, std::span<const Row> across, double* out) {
      const auto is_known = [&](Row i) { return i * tile_size < corner->size(); };
      const bool in_corner =
          std::ranges::all_of(down, is_known) && std::ranges::all_of(across, is_known);
      (in_corner ? kept : function)(down, across, out);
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
