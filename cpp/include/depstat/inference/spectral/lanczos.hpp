// The spectrum of any variable, from products with its kernel matrix.
#pragma once

#include "depstat/inference/spectral/spectrum.hpp"
#include "depstat/inference/spectral/weighted_kernel.hpp"
#include "depstat/statistics/centring.hpp"

namespace depstat {
namespace detail {

/// Padded with columns of zeros.
inline VectorBlock scaled_rows(const Eigen::VectorXd& factors, const Eigen::MatrixXd& vectors) {
  VectorBlock block = VectorBlock::Zero(vectors.rows(), block_width);
  for (Index a = 0; a < vectors.rows(); ++a) {
    for (Index k = 0; k < vectors.cols(); ++k) block(a, k) = factors[a] * vectors(a, k);
  }
  return block;
}

/// Ã on the vectors that are constant within atoms, scaled by the roots of the counts.
class CentredOperator {
 public:
  /// Takes the product whose first vector was the counts.
  CentredOperator(const WeightedKernel& kernel, const KernelProduct& first)
      : kernel_(&kernel), roots_(kernel.counts.cwiseSqrt()) {
    const Eigen::VectorXd row_sums = first.product.col(0) - first.diagonal;
    shifts_ = centring_shifts(row_sums, kernel.counts.dot(row_sums),
                              static_cast<Index>(kernel.counts.sum()), Form::unbiased);
    own_ = first.diagonal - (2 * shifts_);
  }

  [[nodiscard]] const Eigen::VectorXd& roots() const { return roots_; }

  [[nodiscard]] const Eigen::VectorXd& own() const { return own_; }

  [[nodiscard]] Eigen::MatrixXd finish(const Eigen::MatrixXd& vectors,
                                       const VectorBlock& product) const {
    Eigen::MatrixXd result = product.leftCols(vectors.cols());
    for (Index k = 0; k < vectors.cols(); ++k) {
      const Eigen::VectorXd spread = roots_.cwiseProduct(vectors.col(k));
      const double total = spread.sum();
      const double shift = shifts_.dot(spread);
      for (Index a = 0; a < vectors.rows(); ++a) {
        result(a, k) = (roots_[a] * (result(a, k) - ((shifts_[a] * total) + shift))) -
                       (own_[a] * vectors(a, k));
      }
    }
    return result;
  }

  [[nodiscard]] Eigen::MatrixXd operator()(const Eigen::MatrixXd& vectors) const {
    Eigen::MatrixXd result(vectors.rows(), vectors.cols());
    for (Index k = 0; k < vectors.cols(); k += block_width) {
      const Index count = std::min(block_width, vectors.cols() - k);
      const Eigen::MatrixXd some = vectors.middleCols(k, count);
      result.middleCols(k, count) =
          finish(some, kernel_->multiply(scaled_rows(roots_, some)).product);
    }
    return result;
  }

 private:
  const WeightedKernel* kernel_;
  Eigen::VectorXd roots_;
  Eigen::VectorXd shifts_;
  Eigen::VectorXd own_;
};

/// From a few hundred rows. If they miss most of the variance, it lies in rare entries, and the
/// worst is assumed: that those are as large as the diagonal allows.
inline EntryShape entry_shape(const Variable& variable, const Spectrum& spectrum,
                              double largest_diagonal, Execution& execution) {
  const Index size = variable.data.rows();
  const Index count = std::min<Index>(size, 384);
  const auto rows =
      generate<Row>(count, execution, [&](Index k) { return stratified_position(k, count, size); });
  const Selection sample(variable, rows.span(), execution);
  const auto source = sample.variable().every_pair(Form::biased, execution);
  Buffer<double> storage(count * count);
  auto matrix = RowMatrix::Map(storage.data(), count, count);
  store_pairs(*source, 0, matrix, execution);
  centre_matrix({storage.span().data(), count, count, count, 1}, Form::unbiased, matrix, execution);
  const double deviation = std::sqrt(spectrum.squares / static_cast<double>(size * (size - 3)));
  matrix *= -std::exp2(source->log2_unit() - spectrum.log2_unit) / deviation;
  const auto entries = Eigen::ArrayXd::Map(storage.data(), storage.size());
  if (entries.square().mean() >= 0.5) {
    EntryShape shape{.third = std::abs(entries.cube().mean()),
                     .fourth = entries.square().square().mean(),
                     .largest = entries.abs().maxCoeff()};
    if (spectrum.needs_cubes()) {
      const auto triangles = [&](Index begin, Index end) {
        const Eigen::MatrixXd some = matrix.middleRows(begin, end - begin);
        return some.cwiseProduct(product(some, Eigen::MatrixXd::Map(storage.data(), count, count)))
            .sum();
      };
      // Triangles against pairs to the power 3/2, as the sample has them and as all rows do.
      const auto ratio = [](Index m) {
        return static_cast<double>(m - 2) / std::sqrt(static_cast<double>(m * (m - 1)));
      };
      shape.cubes = execution.sum_chunks(count, triangles, 96) /
                    std::pow(entries.square().sum(), 1.5) * ratio(size) / ratio(count);
    }
    return shape;
  }
  const double largest = largest_diagonal / deviation;
  return {.third = largest, .fourth = largest * largest, .largest = largest};
}

}  // namespace detail

/// By block Lanczos: three passes over the pairs of atoms, and one more if those are few.
inline Spectrum find_spectrum(const Variable& variable, const WeightedKernel& kernel,
                              Execution& execution) {
  constexpr Index few_atoms = 2048;
  const Eigen::VectorXd& counts = kernel.counts;
  const Index atoms = counts.size();
  const double n = counts.sum();
  Random random(0, 0);
  Eigen::MatrixXd start(atoms, block_width);
  for (Index k = 0; k < start.size(); ++k) start(k) = random.uniform() - 0.5;
  start.col(0) = counts.cwiseSqrt();
  const KernelProduct first = kernel.multiply(detail::scaled_rows(start.col(0), start));
  const detail::CentredOperator centred(kernel, first);

  Spectrum spectrum;
  spectrum.log2_unit = kernel.log2_unit;
  spectrum.shares = counts / n;
  const Eigen::ArrayXd means = first.product.col(0) / n;
  const double mean = (spectrum.shares * means).sum();
  const Eigen::ArrayXd diagonal = first.diagonal.array() - (2 * means) + mean;
  const CrossSums squares{.entries = first.squares,
                          .rows = n * n * (counts.array() * means.square()).sum()};
  spectrum.set_moments(counts, diagonal, 0, {.squares = squares, .total = n * n * mean});
  const double mean_diagonal = spectrum.trace / n;
  spectrum.trace = kernel.exact_trace.value_or(spectrum.trace);
  if (spectrum.squares == 0) return spectrum;

  Eigen::MatrixXd basis;
  Eigen::MatrixXd image;
  if (atoms <= 4 * block_width) {
    basis = Eigen::MatrixXd::Identity(atoms, atoms);
    image = centred(basis);
  } else {
    Eigen::MatrixXd block = centred.finish(start, first.product);
    block.col(0) = centred.roots().array() * (diagonal - mean_diagonal);
    for (Index pass = 0; pass < (atoms <= few_atoms ? 3 : 2); ++pass) {
      basis.conservativeResize(atoms, basis.cols() + block_width);
      basis.rightCols(block_width) = block;
      for (Index k = pass * block_width; k < basis.cols(); ++k)
        orthonormalise(basis, k, random, execution);
      block = centred(basis.rightCols(block_width));
      image.conservativeResize(atoms, basis.cols());
      image.rightCols(block_width) = block;
    }
  }
  spectrum.set_leading(basis, image, diagonal, block_width, execution);
  spectrum.entries = detail::entry_shape(variable, spectrum, diagonal.abs().maxCoeff(), execution);
  spectrum.set_rest(counts, centred.own());
  return spectrum;
}

}  // namespace depstat
