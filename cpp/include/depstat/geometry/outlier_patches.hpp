// U-statistics of Euclidean distances when one or two rows lie far from all others.
//
// U-centring removes a far row's distance R from the bulk, but not the rounding error of size
// R * epsilon in each of its distances. So those rows get d(o, x)^a - d(o, centre)^a instead, from
// a formula that does not cancel. With more far rows, the distances among them outweigh the error.
#pragma once

#include <cmath>
#include <memory>
#include <stdexcept>
#include <vector>

#include "depstat/geometry/geometry.hpp"
#include "depstat/geometry/sparse_table.hpp"

namespace depstat {
namespace detail {

/// A source with some whole rows, and the matching columns, replaced.
class PatchedPairs final : public PairSource {
 public:
  struct Patch {
    Index row;
    Eigen::VectorXd values;
  };

  PatchedPairs(std::unique_ptr<PairSource> base, std::vector<Patch> patches)
      : PairSource(base->size(), base->log2_unit(), base->filling()),
        base_(std::move(base)),
        patches_(std::move(patches)) {}

  void fill(const Block& block, double* out) const override {
    base_->fill(block, out);
    const auto [top, left, rows, cols, upper] = block.within(size());
    for (const auto& [row, values] : patches_) {
      if (const Index r = row - top; r >= 0 && r < rows) {
        for (Index c = 0; c < cols; ++c) out[(r * tile_size) + c] = values[left + c];
      }
      if (const Index c = row - left; c >= 0 && c < cols) {
        for (Index r = 0; r < rows; ++r) out[(r * tile_size) + c] = values[top + r];
      }
    }
  }

 private:
  std::unique_ptr<PairSource> base_;
  std::vector<Patch> patches_;
};

/// |a - b|^exponent - |a|^exponent, given |a|², |b|² and a·b, for b much shorter than a.
inline double excess(double a_squared, double b_squared, double product, double exponent) {
  const double ratio = std::max(-1.0, (b_squared - (2 * product)) / a_squared);
  return std::pow(a_squared, exponent / 2) * std::expm1(exponent / 2 * std::log1p(ratio));
}

/// |a - b|^exponent - |a|^exponent - |b|^exponent for |a| >= |b| > 0.
inline double mutual_excess(const Eigen::RowVectorXd& a, const Eigen::RowVectorXd& b,
                            double exponent) {
  if (exponent == 2) return -2 * a.dot(b);
  const double gap = (a - b).norm();
  if (exponent == 1) {
    // Opposite rows give 0, so this case needs a form with no subtraction at all.
    const double bend = (a.normalized() + b.normalized()).squaredNorm();
    // Anything less is the rounding of the two directions.
    return bend < 0x1p-100 ? 0 : -a.norm() * b.norm() * bend / (gap + a.norm() + b.norm());
  }
  const double first = 4 * b.norm() < a.norm()
                           ? excess(a.squaredNorm(), b.squaredNorm(), a.dot(b), exponent)
                           : std::pow(gap, exponent) - std::pow(a.norm(), exponent);
  return first - std::pow(b.norm(), exponent);
}

inline auto row_of(const Columns& table, Index i) { return table.matrix().row(i); }
inline Eigen::RowVectorXd row_of(const SparseTable& table, Index i) { return table.dense_row(i); }

}  // namespace detail

using Patches = std::vector<detail::PatchedPairs::Patch>;

/// An outlier's squared distance from the centre is over this many times the third largest.
inline constexpr double outlier_ratio = 0x1p16;

/// The rows with the three largest squares, in descending order.
inline std::array<Index, 3> outermost_rows(const Eigen::Ref<const Eigen::VectorXd>& squares) {
  std::array<Index, 3> rows{0, 1, 2};
  const auto square = [&](Index i) { return squares[i]; };
  std::ranges::sort(rows, std::greater{}, square);
  for (Index i = 3; i < squares.size(); ++i) {
    if (squares[i] <= squares[rows[2]]) continue;
    rows[2] = i;
    std::ranges::sort(rows, std::greater{}, square);
  }
  return rows;
}

/// What the outliers of `table`, if it has any, should have in place of d^exponent - offset.
template <class Table>
Patches outlier_patches(const Table& table, double exponent, double offset, Execution& execution) {
  if (table.rows() < 4) return {};
  const Eigen::RowVectorXd centre = table.rough_centre(execution);
  const Eigen::VectorXd squares = table.squared_distances(centre, execution);
  const auto centred = [&](Index i) { return (detail::row_of(table, i) - centre).eval(); };
  const std::array rows = outermost_rows(squares);
  const double bulk = squares[rows[2]];
  if (bulk < 0x1p-800) {
    for (Index i = 0; i < table.rows(); ++i) {
      if (squares[i] >= 0x1p-800 || centred(i).isZero(0)) continue;
      throw std::domain_error(
          "one row lies over 1e120 times farther out than the others, which "
          "is more than the unbiased statistic can resolve");
    }
  }

  Patches patches;
  for (Index k = 0; k < 2 && squares[rows[k]] > outlier_ratio * bulk; ++k) {
    const Eigen::RowVectorXd outlier = centred(rows[k]);
    Eigen::VectorXd values(table.rows());
    const auto some_rows = [&](Index begin, Index end) {
      for (Index i = begin; i < end; ++i) {
        const double product = outlier.dot(detail::row_of(table, i) - centre);
        values[i] = detail::excess(squares[rows[k]], squares[i], product, exponent) - offset;
      }
    };
    execution.for_chunks(table.rows(), some_rows, ceil_div(16 * chunk_rows, table.cols()));
    patches.push_back({.row = rows[k], .values = std::move(values)});
  }
  if (patches.size() == 2) {
    patches[0].values[rows[1]] = patches[1].values[rows[0]] =
        detail::mutual_excess(centred(rows[0]), centred(rows[1]), exponent) - offset;
  }
  return patches;
}

inline std::unique_ptr<PairSource> patched(std::unique_ptr<PairSource> source, Patches patches) {
  if (patches.empty()) return source;
  return std::make_unique<detail::PatchedPairs>(std::move(source), std::move(patches));
}

}  // namespace depstat
