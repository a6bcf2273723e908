// Geometries whose values come from the user: a stored matrix, or a function.
#pragma once

#include <functional>
#include <stdexcept>
#include <string>

#include "depstat/geometry/geometry.hpp"
#include "depstat/support/columns.hpp"

namespace depstat {

/// Whether given values fall with likeness, as distances do, or rise with it, as kernels do.
enum class Sense : std::int8_t { distance = 1, kernel = -1 };

/// Throws unless the matrix is square, finite and symmetric to within single-precision rounding.
/// Returns its largest magnitude.
inline double check_symmetric(const DataView& matrix, const std::string& name,
                              Execution& execution) {
  const Index size = matrix.rows();
  if (matrix.cols() != size) throw std::invalid_argument(name + " is not square");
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
      for (Index j = begin; j < size; ++j) {
        for (Index i = begin; i < end; ++i) {
          if (!std::isfinite(at(i, j)) || !std::isfinite(at(j, i))) throw NonFiniteError();
          found += {std::abs(at(i, j)), std::abs(at(i, j) - at(j, i)), i, j};
        }
      }
      return found;
    };
    return execution.sum_chunks(size, check_rows, 16);
  });
  if (worst.asymmetry > 1e-6 * worst.magnitude) {
    const std::string i = std::to_string(worst.row);
    const std::string j = std::to_string(worst.col);
    throw std::invalid_argument(name + " is not symmetric: entries (" + i + ", " + j + ") and (" +
                                j + ", " + i + ") differ");
  }
  return worst.magnitude;
}

/// Writes a block that has no padding, as `PairSource::fill` does.
using BlockFunction = std::function<void(const Block&, double*)>;

namespace detail {

class GivenPairs final : public PairSource {
 public:
  GivenPairs(BlockFunction values, Index size, double magnitude, Sense sense, bool foreign)
      : PairSource(size, binary_scale(magnitude)),
        values_(std::move(values)),
        factor_(std::ldexp(static_cast<int>(sense), -binary_scale(magnitude))),
        foreign_(foreign) {}

  void fill(const Block& block, double* out) const override {
    const Block inner = block.within(size());
    values_(inner, out);
    for (Index r = 0; r < inner.rows; ++r) {
      for (Index c = 0; c < inner.cols; ++c) out[(r * tile_size) + c] *= factor_;
    }
  }

  [[nodiscard]] bool is_foreign() const override { return foreign_; }

 private:
  BlockFunction values_;
  double factor_;
  bool foreign_;
};

}  // namespace detail

/// The data is the symmetric matrix itself. It is read in place.
class Precomputed final : public Geometry {
 public:
  /// Errors call the matrix by `name`.
  Precomputed(Sense sense, std::string name) : sense_(sense), name_(std::move(name)) {}

  [[nodiscard]] std::unique_ptr<PairSource> pairs(const DataView& data, Form /*form*/,
                                                  Execution& execution) const override {
    const double magnitude = check_symmetric(data, name_, execution);
    const auto copy = [data](const Block& block, double* out) {
      data.visit([&](auto* first) {
        const Index step = data.col_stride();
        for (Index r = 0; r < block.rows; ++r) {
          const auto* row = first + ((block.top + r) * data.row_stride()) + (block.left * step);
          for (Index c = 0; c < block.cols; ++c) {
            out[(r * tile_size) + c] = static_cast<double>(row[c * step]);
          }
        }
      });
    };
    return std::make_unique<detail::GivenPairs>(copy, data.rows(), magnitude, sense_, false);
  }

 private:
  Sense sense_;
  std::string name_;
};

/// A function gives the values by row number; the data only counts the rows. It is called from
/// one thread, a tile at a time.
class Computed final : public Geometry {
 public:
  Computed(BlockFunction values, Sense sense, std::string name)
      : values_(std::move(values)), sense_(sense), name_(std::move(name)) {}

  [[nodiscard]] std::unique_ptr<PairSource> pairs(const DataView& data, Form /*form*/,
                                                  Execution& execution) const override {
    // The first tile sets the scale, and shows whether the function is symmetric.
    const Index side = std::min(data.rows(), tile_size);
    Buffer<double> corner(side * tile_size);
    values_({.top = 0, .left = 0, .rows = side, .cols = side}, corner.data());
    const double magnitude =
        check_symmetric({corner.span().data(), side, side, tile_size, 1}, name_, execution);
    return std::make_unique<detail::GivenPairs>(values_, data.rows(), magnitude, sense_, true);
  }

 private:
  BlockFunction values_;
  Sense sense_;
  std::string name_;
};

}  // namespace depstat
