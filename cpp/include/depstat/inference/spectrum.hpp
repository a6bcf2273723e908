// What the spectral tail, and its diagnostic, need to know about one variable.
#pragma once

#include <Eigen/Eigenvalues>
#include <numeric>
#include <optional>

#include "depstat/inference/weighted_kernel.hpp"
#include "depstat/statistics/centring.hpp"

namespace depstat {

/// The shape of the distribution of the U-centred entries, in their standard deviations.
struct EntryShape {
  double third = 0;
  double fourth = 0;
  double largest = 0;
  std::optional<double> cubes{};  ///< An estimate of tr(Ã³) / |Ã|³.
};

/// How far the leading eigenvector's values fall into a few tight clusters.
struct Grain {
  double step = 0;  ///< The widest gap between them.
  double blur = 0;  ///< Their variance within the clusters that gaps of half that set apart.
};

/// A is the double-centred kernel matrix and Ã the U-centred one. Vectors run over the atoms.
struct Spectrum {
  double log2_unit = 0;
  Eigen::ArrayXd shares;    ///< Of the rows in each atom.
  double trace = 0;         ///< Of A.
  Eigen::ArrayXd diagonal;  ///< Of A, less its mean.
  double squares = 0;       ///< Σ Ã²
  double unresolved = 0;    ///< What that sum might be, if it was lost in rounding.
  Eigen::ArrayXd values;    ///< The largest magnitudes among Ã's eigenvalues.
  Eigen::MatrixXd vectors;  ///< Their eigenvectors, with mean square 1 over the rows.
  /// The first `separate` eigenvalues stand for themselves, and the others count as `rest_count`
  /// equal ones with the same sums of squares and cubes.
  Index separate = 0;
  double rest_count = 0;
  double rest_value = 0;
  EntryShape entries;
  Grain grain;
};

namespace detail {

/// Ã on the vectors that are constant within atoms, scaled by the roots of the counts.
class CentredOperator {
 public:
  /// Takes the product whose first vector was the counts.
  CentredOperator(const WeightedKernel& kernel, const KernelProduct& first)
      : kernel_(&kernel), roots_(kernel.counts.cwiseSqrt()) {
    const double size = kernel.counts.sum();
    const Eigen::VectorXd row_sums = first.product.col(0) - first.diagonal;
    shifts_ = (row_sums.array() - (kernel.counts.dot(row_sums) / (2 * (size - 1)))) / (size - 2);
    own_ = first.diagonal - (2 * shifts_);
  }

  [[nodiscard]] const Eigen::VectorXd& roots() const { return roots_; }

  /// Within an atom of several rows, Ã also has minus this as an eigenvalue.
  [[nodiscard]] const Eigen::VectorXd& own() const { return own_; }

  [[nodiscard]] Eigen::MatrixXd finish(const Eigen::MatrixXd& vectors,
                                       const VectorBlock& product) const {
    Eigen::MatrixXd result = product.leftCols(vectors.cols());
    for (Index k = 0; k < vectors.cols(); ++k) {
      const Eigen::VectorXd spread = roots_.cwiseProduct(vectors.col(k));
      result.col(k).array() -= (shifts_.array() * spread.sum()) + shifts_.dot(spread);
      result.col(k) = roots_.cwiseProduct(result.col(k)) - own_.cwiseProduct(vectors.col(k));
    }
    return result;
  }

  [[nodiscard]] Eigen::MatrixXd operator()(const Eigen::MatrixXd& vectors) const {
    Eigen::MatrixXd result(vectors.rows(), vectors.cols());
    for (Index k = 0; k < vectors.cols(); k += block_width) {
      const Index count = std::min(block_width, vectors.cols() - k);
      VectorBlock block = VectorBlock::Zero(vectors.rows(), block_width);
      block.leftCols(count) = roots_.asDiagonal() * vectors.middleCols(k, count);
      result.middleCols(k, count) =
          finish(vectors.middleCols(k, count), kernel_->multiply(block).product);
    }
    return result;
  }

 private:
  const WeightedKernel* kernel_;
  Eigen::VectorXd roots_;
  Eigen::VectorXd shifts_;
  Eigen::VectorXd own_;
};

/// Appends `block` to an orthonormal basis, by Gram-Schmidt done twice. A column that adds nothing
/// is replaced by a random one.
inline void extend_basis(Eigen::MatrixXd& basis, const Eigen::MatrixXd& block, Random& random,
                         Execution& execution) {
  const Index known = basis.cols();
  basis.conservativeResize(block.rows(), known + block.cols());
  for (Index k = known; k < basis.cols(); ++k) {
    Eigen::VectorXd column = block.col(k - known);
    for (double before = column.norm();; before = column.norm()) {
      for (Index j = 0; j < 2 * k; ++j) {
        if (column.size() > chunk_rows) execution.checkpoint();
        column -= basis.col(j % k).dot(column) * basis.col(j % k);
      }
      if (column.norm() > 1e-10 * before) break;
      for (double& entry : column) entry = random.uniform() - 0.5;
    }
    basis.col(k) = column.normalized();
  }
}

inline Grain find_grain(const Spectrum& spectrum, Execution& execution) {
  const Index size = spectrum.shares.size();
  const Sorted sorted = sort({spectrum.vectors.data(), static_cast<std::size_t>(size)}, execution);
  const auto gap = [&](Index p) {
    return p + 1 < size ? sorted.values[p + 1] - sorted.values[p] : 0;
  };
  Grain grain{.blur = 1};
  execution.scan(size, [&](Index p) { grain.step = std::max(grain.step, gap(p)); });
  double share = 0;
  double moment = 0;
  execution.scan(size, [&](Index p) {
    share += spectrum.shares[sorted.order[p]];
    moment += spectrum.shares[sorted.order[p]] * sorted.values[p];
    if (p + 1 < size && 2 * gap(p) < grain.step) return;
    grain.blur -= moment * moment / share;
    share = moment = 0;
  });
  return grain;
}

/// From a few hundred rows. If they miss most of the variance, it lies in rare entries, and the
/// worst is assumed: that those are as large as the diagonal allows.
inline EntryShape entry_shape(const Variable& variable, const Spectrum& spectrum,
                              double largest_diagonal, bool with_cubes, Execution& execution) {
  const Index size = variable.data.rows();
  const Index count = std::min<Index>(size, 384);
  const auto rows =
      generate<Row>(count, execution, [&](Index k) { return stratified_position(k, count, size); });
  const Selection sample(variable, rows.span(), execution);
  const auto source = sample.variable().pairs(Form::biased, execution);
  Buffer<double> storage(count * count);
  auto matrix = RowMatrix::Map(storage.data(), count, count);
  store_pairs(*source, 0, matrix, execution);
  centre_matrix({storage.span().data(), count, count, count, 1}, Form::unbiased, matrix, execution);
  const double deviation = std::sqrt(spectrum.squares / static_cast<double>(size * (size - 3)));
  matrix *= -std::exp2(source->log2_unit() - spectrum.log2_unit) / deviation;
  const auto entries = matrix.array();
  if (entries.square().mean() >= 0.5) {
    EntryShape shape{.third = std::abs(entries.cube().mean()),
                     .fourth = entries.square().square().mean(),
                     .largest = entries.abs().maxCoeff()};
    if (with_cubes) {
      const auto triangles = [&](Index begin, Index end) {
        const Eigen::MatrixXd some = matrix.middleRows(begin, end - begin);
        return some.cwiseProduct(some * Eigen::MatrixXd::Map(storage.data(), count, count)).sum();
      };
      // Triangles against pairs to the power 3/2, as the sample has them and as all rows do.
      const auto ratio = [](Index m) {
        return static_cast<double>(m - 2) / std::sqrt(static_cast<double>(m * (m - 1)));
      };
      shape.cubes = execution.sum_chunks(count, triangles, 96) /
                    std::pow(matrix.squaredNorm(), 1.5) * ratio(size) / ratio(count);
    }
    return shape;
  }
  const double largest = largest_diagonal / deviation;
  return {.third = largest, .fourth = largest * largest, .largest = largest};
}

}  // namespace detail

/// By block Lanczos: three passes over the pairs of atoms, and one more if those are few.
inline Spectrum find_spectrum(Margin& margin, Execution& execution) {
  const WeightedKernel kernel = weighted_kernel(margin, execution);
  const Eigen::VectorXd& counts = kernel.counts;
  const Index atoms = counts.size();
  const double n = counts.sum();
  Random random(0, 0);
  Eigen::MatrixXd start =
      Eigen::MatrixXd::NullaryExpr(atoms, block_width, [&] { return random.uniform() - 0.5; });
  start.col(0) = counts.cwiseSqrt();
  const KernelProduct first = kernel.multiply(counts.cwiseSqrt().asDiagonal() * start);
  const detail::CentredOperator centred(kernel, first);

  Spectrum spectrum;
  spectrum.log2_unit = kernel.log2_unit;
  spectrum.shares = counts / n;
  const Eigen::ArrayXd means = first.product.col(0) / n;
  const double mean = (spectrum.shares * means).sum();
  const Eigen::ArrayXd diagonal = first.diagonal.array() - (2 * means) + mean;
  spectrum.trace = (counts.array() * diagonal).sum();
  spectrum.diagonal = diagonal - (spectrum.trace / n);
  // Under permutations A splits into three orthogonal parts: its trace, its diagonal and Ã.
  spectrum.squares = first.squares - (2 * n * (counts.array() * means.square()).sum()) +
                     (n * n * mean * mean) - (spectrum.trace * spectrum.trace / (n - 1)) -
                     (n / (n - 2) * (counts.array() * spectrum.diagonal.square()).sum());
  spectrum.trace = kernel.exact_trace.value_or(spectrum.trace);
  if (spectrum.squares <= 1e-12 * first.squares) {
    spectrum.unresolved = 1e-12 * first.squares;
    spectrum.squares = 0;
    return spectrum;
  }

  Eigen::MatrixXd basis;
  Eigen::MatrixXd image;
  if (atoms <= 4 * block_width) {
    basis = Eigen::MatrixXd::Identity(atoms, atoms);
    image = centred(basis);
  } else {
    Eigen::MatrixXd block = centred.finish(start, first.product);
    block.col(0) = centred.roots().array() * spectrum.diagonal;
    for (Index pass = 0; pass < (atoms <= 2048 ? 3 : 2); ++pass) {
      detail::extend_basis(basis, block, random, execution);
      block = centred(basis.rightCols(block_width));
      image.conservativeResize(atoms, basis.cols());
      image.rightCols(block_width) = block;
    }
  }
  const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> solver(basis.transpose() * image);
  std::vector<Index> order(basis.cols());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater{},
                    [&](Index k) { return std::abs(solver.eigenvalues()[k]); });
  order.resize(std::min(atoms, block_width));
  spectrum.values = solver.eigenvalues()(order).cwiseAbs();
  const Eigen::MatrixXd mixtures = solver.eigenvectors()(Eigen::seqN(0, basis.cols()), order);
  spectrum.vectors = spectrum.shares.rsqrt().matrix().asDiagonal() * (basis * mixtures);

  spectrum.grain = detail::find_grain(spectrum, execution);
  spectrum.separate = spectrum.values.size();
  double rest = spectrum.squares - spectrum.values.square().sum();
  spectrum.entries = detail::entry_shape(margin.variable(), spectrum, diagonal.abs().maxCoeff(),
                                         rest > 0.1 * spectrum.squares, execution);
  // A small remainder counts as large as it can be, which errs towards larger p-values.
  const double within = (counts.array() > 1).select(centred.own().array().abs(), 0).maxCoeff();
  double rest_value = std::max(within, atoms > block_width ? spectrum.values.minCoeff() : 0);
  if (spectrum.entries.cubes) {
    double cubes =
        (*spectrum.entries.cubes * std::pow(spectrum.squares, 1.5)) - spectrum.values.cube().sum();
    // With more dimensions than rows, negative eigenvalues offset even the leading ones.
    while (cubes < 0 && spectrum.separate > 0 &&
           spectrum.values[spectrum.separate - 1] < 0.35 * std::sqrt(spectrum.squares)) {
      rest_value = spectrum.values[--spectrum.separate];
      cubes += std::pow(rest_value, 3);
      rest += rest_value * rest_value;
    }
    rest_value = std::min(rest_value, cubes / rest);
  }
  if (rest > 1e-12 * spectrum.squares) {
    spectrum.rest_value = std::clamp(rest_value, 1e-4 * std::sqrt(rest), std::sqrt(rest));
    spectrum.rest_count = rest / (spectrum.rest_value * spectrum.rest_value);
  }
  return spectrum;
}

}  // namespace depstat
