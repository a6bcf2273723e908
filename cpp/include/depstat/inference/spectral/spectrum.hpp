// What the spectral tail, and its diagnostic, need to know about one variable.
#pragma once

#include <numeric>
#include <optional>

#include "depstat/engines/pairs/block_products.hpp"
#include "depstat/statistics/covariance.hpp"
#include "depstat/support/eigensystem.hpp"
#include "depstat/support/random.hpp"
#include "depstat/support/sort.hpp"

namespace depstat {

/// The shape of the distribution of the U-centred entries, in their standard deviations.
struct EntryShape {
  double third = 0;
  double fourth = 0;
  double largest = 0;
  std::optional<double> cubes{};  ///< An estimate of tr(Ã³) / |Ã|³.
};

/// How far the leading eigenvector's values fall into a few tight clusters.
struct Lattice {
  double step = 0;  ///< The widest gap between them.
  double blur = 0;  ///< Their variance within the clusters that gaps of half that set apart.
};

inline constexpr Index moment_orders = 12;
using Moments = Eigen::Array<double, moment_orders + 1, 1>;
/// A number for each leading eigenvector, padded with zeros.
using Leading = Eigen::Matrix<double, block_width, 1>;
using LeadingPairs = Eigen::Matrix<double, block_width, block_width>;

inline Moments moments(const Eigen::ArrayXd& values, const Eigen::ArrayXd& shares) {
  std::array<simd::Pack, moment_orders + 1> sums{};
  for (Index i = 0; i < values.size(); i += simd::lanes) {
    const simd::Pack value = simd::load_first(&values[i], values.size() - i, 0);
    simd::Pack power = simd::load_first(&shares[i], values.size() - i, 0);
    for (simd::Pack& sum : sums) sum += std::exchange(power, power * value);
  }
  return Moments::NullaryExpr([&](Index k) { return simd::sum(sums[k]); });
}

/// Makes column k orthonormal to the earlier ones, by Gram-Schmidt done twice. If it adds nothing,
/// a random one replaces it.
inline void orthonormalise(Eigen::MatrixXd& basis, Index k, Random& random, Execution& execution) {
  auto column = basis.col(k);
  for (double before = column.norm();; before = column.norm()) {
    for (Index pass = 0; pass < 2; ++pass) {
      for (Index j = 0; j < k; ++j) {
        if (column.size() > chunk_rows) execution.checkpoint();
        column -= basis.col(j).dot(column) * basis.col(j);
      }
    }
    if (const double after = column.norm(); after > 1e-10 * before) {
      column *= 1 / after;
      return;
    }
    for (double& entry : column) entry = random.uniform() - 0.5;
  }
}

inline Lattice find_lattice(const Eigen::VectorXd& vector, const Eigen::ArrayXd& shares,
                            Execution& execution) {
  const Index size = shares.size();
  const Sorted sorted = sort({vector.data(), static_cast<std::size_t>(size)}, execution);
  const auto gap = [&](Index p) {
    return p + 1 < size ? sorted.values[p + 1] - sorted.values[p] : 0;
  };
  Lattice lattice{.blur = 1};
  execution.scan(size, [&](Index p) { lattice.step = std::max(lattice.step, gap(p)); });
  double share = 0;
  double moment = 0;
  execution.scan(size, [&](Index p) {
    share += shares[sorted.order[p]];
    moment += shares[sorted.order[p]] * sorted.values[p];
    if (p + 1 < size && 2 * gap(p) < lattice.step) return;
    lattice.blur -= moment * moment / share;
    share = moment = 0;
  });
  return lattice;
}

/// A is the double-centred kernel matrix and Ã the U-centred one. Vectors run over atoms, which
/// are groups of rows that are equal or nearly so.
struct Spectrum {
  double log2_unit = 0;
  double trace = 0;               ///< Of A.
  double diagonal_deviation = 0;  ///< The standard deviation of A's diagonal.
  Moments diagonal_moments =
      Moments::Zero();    ///< Absolute ones about its mean, in those deviations.
  double squares = 0;     ///< Σ Ã²
  double unresolved = 0;  ///< What that sum might be, if it was lost in rounding.

  Eigen::ArrayXd shares;             ///< Of the rows in each atom.
  Leading values = Leading::Zero();  ///< The largest magnitudes among Ã's eigenvalues.
  Eigen::MatrixXd vectors;           ///< Their eigenvectors, with mean square 1 over the rows.
  std::vector<LeadingPairs> skews;   ///< The mean products of three of them.
  Leading diagonal_shares = Leading::Zero();  ///< Of the variance of A's diagonal, along each.
  /// The first `separate` eigenvalues stand for themselves, and the others count as `rest_count`
  /// equal ones with the same sums of squares and cubes.
  Index separate = 0;
  double rest_count = 0;
  double rest_value = 0;
  EntryShape entries;
  Lattice lattice;

  /// From A's diagonal by atom, its sum of squares within the atoms, and the kernel's V sums.
  void set_moments(const Eigen::VectorXd& counts, const Eigen::ArrayXd& diagonal, double scatter,
                   const OwnSums& own) {
    const double n = counts.sum();
    trace = (counts.array() * diagonal).sum();
    const Eigen::ArrayXd deviations = (diagonal - (trace / n)).abs();
    const double diagonal_squares =
        (counts.array() * deviations.square()).sum() + std::max(scatter, 0.0);
    diagonal_deviation = std::sqrt(diagonal_squares / n);
    diagonal_moments =
        moments(deviations * (diagonal_squares > 0 ? 1 / diagonal_deviation : 0), counts / n);
    // Under permutations A splits into three orthogonal parts: its trace, its diagonal and Ã.
    squares =
        (n * n *
         centred_product(own.squares, own.total, own.total, static_cast<Index>(n), Form::biased)) -
        (trace * trace / (n - 1)) - (n / (n - 2) * diagonal_squares);
    if (squares <= 1e-12 * own.squares.entries) {
      unresolved = 1e-12 * own.squares.entries;
      squares = 0;
    }
  }

  /// From an orthonormal basis and its image under Ã, both scaled by the roots of the counts.
  void set_leading(const Eigen::MatrixXd& basis, const Eigen::MatrixXd& image,
                   const Eigen::ArrayXd& diagonal, Index most, Execution& execution) {
    const Eigensystem solver(cross_product(basis, image));
    const Eigen::VectorXd& ascending = solver.values;
    const Eigen::ArrayXd scales = shares.rsqrt();
    const double mean = (shares * diagonal).sum();
    separate = std::min(most, basis.cols());
    vectors.resize(basis.rows(), separate);
    for (Index k = 0, low = 0, high = basis.cols() - 1; k < separate; ++k) {
      const Index next = -ascending[low] > ascending[high] ? low++ : high--;
      values[k] = std::abs(ascending[next]);
      vectors.col(k) = product(basis, solver.vectors.col(next));
      vectors.col(k).array() *= scales;
      const double covariance = (shares * (diagonal - mean) * vectors.col(k).array()).sum();
      if (diagonal_deviation > 0) diagonal_shares[k] = std::pow(covariance / diagonal_deviation, 2);
    }
    lattice = find_lattice(vectors.col(0), shares, execution);
    set_skews(execution);
  }

  /// From `vectors` and `shares`.
  void set_skews(Execution& execution) {
    skews.assign(separate, LeadingPairs::Zero());
    Eigen::VectorXd both(vectors.rows());
    for (Index a = 0; a < separate; ++a) {
      if (vectors.rows() > chunk_rows) execution.checkpoint();
      for (Index b = 0; b <= a; ++b) {
        both = shares * vectors.col(a).array() * vectors.col(b).array();
        for (Index c = 0; c <= b; ++c) {
          skews[a](b, c) = skews[a](c, b) = skews[b](a, c) = skews[b](c, a) = skews[c](a, b) =
              skews[c](b, a) = both.dot(vectors.col(c));
        }
      }
    }
  }

  /// Whether so much lies beyond the leading eigenvalues that `set_rest` needs `entries.cubes`.
  [[nodiscard]] bool needs_cubes() const { return values.squaredNorm() < 0.9 * squares; }

  /// Within an atom of several rows, Ã also has minus `own` as an eigenvalue.
  void set_rest(const Eigen::VectorXd& counts, const Eigen::VectorXd& own) {
    double rest = squares - values.squaredNorm();
    // A small remainder counts as large as it can be, which errs towards larger p-values.
    double value = counts.size() > separate ? values[separate - 1] : 0;
    for (Index a = 0; a < counts.size(); ++a) {
      if (counts[a] > 1) value = std::max(value, std::abs(own[a]));
    }
    if (entries.cubes) {
      double cubes = (*entries.cubes * std::pow(squares, 1.5)) - values.array().cube().sum();
      // With more dimensions than rows, negative eigenvalues offset even the leading ones.
      while (cubes < 0 && separate > 0 && values[separate - 1] < 0.35 * std::sqrt(squares)) {
        value = values[--separate];
        cubes += std::pow(value, 3);
        rest += value * value;
      }
      value = std::min(value, cubes / rest);
    }
    if (rest > 1e-12 * squares) {
      rest_value = std::clamp(value, 1e-4 * std::sqrt(rest), std::sqrt(rest));
      rest_count = rest / (rest_value * rest_value);
    }
  }
};

}  // namespace depstat
