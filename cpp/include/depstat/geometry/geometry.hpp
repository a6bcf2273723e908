// What every metric and kernel offers to the engines.
//
// Centring turns a kernel into a distance with its sign flipped, so a kernel k presents itself as
// the dissimilarity -k, and the engines never tell the two apart.
#pragma once

#include <cstdint>
#include <memory>

#include "depstat/support/arrays.hpp"
#include "depstat/support/data_view.hpp"

namespace depstat {

/// The most values of a column whose kernel is kept as a table.
inline constexpr Index max_levels = 16;

/// What the values are for, and so what may be added to them to avoid cancellation.
enum class Form : std::uint8_t {
  biased,    ///< A V-statistic: the diagonal counts, and u_i + u_j may be added to entry (i, j).
  unbiased,  ///< A U-statistic: the same, but the diagonal is left out.
  literal,   ///< The values themselves.
};

/// Blocks start at, and are padded to, multiples of this many rows and columns.
inline constexpr Index block_unit = simd::lanes < 4 ? 4 : simd::lanes;

/// The side of a tile, and the distance between rows of a block in memory.
inline constexpr Index tile_size = 192;

/// A part of the n-by-n matrix, at most one tile. Its sizes include padding past row or column n.
struct Block {
  Index top;
  Index left;
  Index rows;
  Index cols;
  bool upper = false;  ///< Whether entries below the matrix's diagonal may be left unset.

  /// The same block without its padding.
  [[nodiscard]] Block within(Index size) const {
    return {.top = top,
            .left = left,
            .rows = std::min(rows, size - top),
            .cols = std::min(cols, size - left),
            .upper = upper};
  }
};

/// How a source wants to be asked for its entries. The second way suits any source.
enum class Filling : std::uint8_t {
  strips,   ///< A few rows at a time, which then stay in the first-level cache.
  foreign,  ///< Whole tiles and from one thread, since it runs the user's code.
};

/// The symmetric matrix of dissimilarities between a sample's rows, made block by block.
class PairSource {
 public:
  PairSource(Index size, double log2_unit, Filling filling = Filling::strips)
      : size_(size), log2_unit_(log2_unit), filling_(filling) {}
  PairSource(const PairSource&) = delete;
  PairSource& operator=(const PairSource&) = delete;
  virtual ~PairSource() = default;

  /// Writes entry (top + r, left + c) to out[r * tile_size + c]. Padding may hold anything.
  virtual void fill(const Block& block, double* out) const = 0;

  [[nodiscard]] Filling filling() const { return filling_; }
  [[nodiscard]] bool is_foreign() const { return filling_ == Filling::foreign; }
  [[nodiscard]] Index strip_rows() const {
    return filling_ == Filling::strips ? block_unit : tile_size;
  }

  [[nodiscard]] Index size() const { return size_; }

  /// An entry of 1 stands for 2^log2_unit.
  [[nodiscard]] double log2_unit() const { return log2_unit_; }

 private:
  Index size_;
  double log2_unit_;
  Filling filling_;
};

/// A property of a geometry that lets an engine skip the pairs.
struct Structure {
  enum class Kind : std::uint8_t {
    none,
    line,      ///< |x - x'| on one column.
    labels,    ///< 0 for equal rows and 1 for others.
    genotype,  ///< 1 between neighbours in 0, 1, 2, and `parameter` between 0 and 2.
    table,     ///< Minus the entry of `table`, on one column of at most 16 codes.
    decay,     ///< -exp(-|x - x'| / parameter) on one column.
    bell,      ///< -exp(-(x - x')² / 2 parameter²) on one column.
    squared,   ///< The squared Euclidean distance.
  };
  Kind kind = Kind::none;
  double parameter = 0;
  const Eigen::MatrixXd* table = nullptr;
};

class Geometry {
 public:
  Geometry() = default;
  Geometry(const Geometry&) = delete;
  Geometry& operator=(const Geometry&) = delete;
  virtual ~Geometry() = default;

  [[nodiscard]] virtual std::unique_ptr<PairSource> pairs(const DataView& data, Form form,
                                                          Execution& execution) const = 0;

  /// As `pairs`, for a caller that reads them all and holds few sources. They may be computed at
  /// once and stored.
  [[nodiscard]] virtual std::unique_ptr<PairSource> every_pair(const DataView& data, Form form,
                                                               Execution& execution) const {
    return pairs(data, form, execution);
  }

  [[nodiscard]] virtual Structure structure(const DataView& /*data*/) const { return {}; }

  /// How many numbers its pairs keep for each row.
  [[nodiscard]] virtual Index stored_cols(const DataView& data) const { return data.cols(); }

  /// Whether equal rows of the data are sure to have equal entries.
  [[nodiscard]] virtual bool reads_values(const DataView& data) const {
    return stored_cols(data) > 0;
  }

  /// Whether the data are coordinates, of which only the differences between rows count.
  [[nodiscard]] virtual bool reads_coordinates() const { return false; }

  /// The power of a length that its values are, or 0 for a kernel or for labels.
  [[nodiscard]] virtual double length_power() const { return 0; }

  /// Whether its pairs run the user's code.
  [[nodiscard]] virtual bool is_foreign() const { return false; }

  /// A geometry with a parameter that the data is to set returns its like with that set. Unfitted,
  /// it serves only the statistics of whole variables, and no test. Others return null.
  [[nodiscard]] virtual std::unique_ptr<Geometry> fitted(const DataView& /*data*/,
                                                         Execution& /*execution*/) const {
    return nullptr;
  }

  /// A geometry that finds its values by row number returns its like for the given rows. Others
  /// return null, and need only be given those rows of the data.
  [[nodiscard]] virtual std::unique_ptr<Geometry> of_rows(const DataView& /*data*/,
                                                          std::span<const Row> /*rows*/,
                                                          Execution& /*execution*/) const {
    return nullptr;
  }
};

/// A sample and the way to compare its rows. It borrows both.
struct Variable {
  DataView data;
  const Geometry* geometry = nullptr;

  [[nodiscard]] Structure structure() const { return geometry->structure(data); }

  [[nodiscard]] std::unique_ptr<PairSource> pairs(Form form, Execution& execution) const {
    return geometry->pairs(data, form, execution);
  }

  [[nodiscard]] std::unique_ptr<PairSource> every_pair(Form form, Execution& execution) const {
    return geometry->every_pair(data, form, execution);
  }
};

}  // namespace depstat
