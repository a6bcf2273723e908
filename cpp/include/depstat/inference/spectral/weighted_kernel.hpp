// A variable's kernel matrix as an operator on a few weighted rows, its atoms.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "depstat/engines/pairs/block_products.hpp"
#include "depstat/inference/designs/classes.hpp"
#include "depstat/statistics/dependence.hpp"

namespace depstat {

struct KernelProduct {
  VectorBlock product;
  Eigen::VectorXd diagonal;
  double squares = 0;  ///< Σ w_i w_j g_ij², if the first vector w holds the counts.
};

struct WeightedKernel {
  Eigen::VectorXd counts;
  std::function<KernelProduct(const VectorBlock&)> multiply;
  double log2_unit = 0;
  /// Of the centred matrix, where the atoms only approximate the rows. The statistic's mean rests
  /// on it, and can be thousands of standard deviations from 0.
  std::optional<double> exact_trace{};
};

namespace detail {

inline WeightedKernel from_source(const Variable& atoms, Eigen::VectorXd counts,
                                  Execution& execution) {
  const std::shared_ptr<PairSource> source = atoms.every_pair(Form::biased, execution);
  const auto multiply = [source, &execution](const VectorBlock& vectors) {
    BlockProduct pass(vectors);
    const Eigen::VectorXd diagonal =
        -reduce_pairs(std::array<const PairSource*, 1>{source.get()}, pass, execution);
    KernelProduct result{
        .product = pass.product(), .diagonal = diagonal, .squares = pass.squares()};
    for (Index a = 0; a < vectors.rows(); ++a) {
      for (Index k = 0; k < block_width; ++k)
        result.product(a, k) = (diagonal[a] * vectors(a, k)) - result.product(a, k);
      result.squares += std::pow(diagonal[a] * vectors(a, 0), 2);
    }
    return result;
  };
  return {.counts = std::move(counts), .multiply = multiply, .log2_unit = source->log2_unit()};
}

/// One column under the Laplace kernel, as the means of about 200 runs of its sorted values. They
/// are single values in the tails, and far narrower than the bandwidth. The leading eigenvalues
/// move by under 0.1%.
inline WeightedKernel from_bins(const Variable& variable, Execution& execution) {
  const double widest = variable.structure().parameter / 16;
  const Index size = variable.data.rows();
  const Sorted sorted = sort(to_doubles(variable.data, execution).span(), execution);
  const double* values = sorted.values.data();
  const Index tail = size / 64;
  const double central = std::min(widest, (values[size - 1 - tail] / 64) - (values[tail] / 64));
  std::vector<double> means;
  std::vector<double> counts;
  for (Index begin = 0, end = 0; begin < size; begin = end) {
    const Index from_end = std::min(begin, size - begin);
    end = begin + std::clamp<Index>(from_end / 6, 1, ceil_div(size, 64));
    const double width = from_end < tail ? widest : central;
    end = std::upper_bound(values + begin, values + end, values[begin] + width) - values;
    const auto count = static_cast<double>(end - begin);
    means.push_back(values[begin] + ((Eigen::ArrayXd::Map(values + begin, end - begin) / count) -
                                     (values[begin] / count))
                                        .sum());
    counts.push_back(count);
    execution.checkpoint();
  }
  const Index bins = std::ssize(means);
  const auto points = Eigen::VectorXd::Map(static_cast<const double*>(means.data()), bins);
  WeightedKernel kernel = from_source({points, variable.geometry},
                                      Eigen::VectorXd::Map(counts.data(), bins), execution);

  const Summary summary = summarise(variable, {}, Algorithm::sorted, execution);
  const auto n = static_cast<double>(size);
  const double diagonal = n * (1 - std::get<Decay>(summary).offset);
  const OwnSums& own = own_sums(summary);
  kernel.exact_trace = (diagonal - (own.total / n)) * std::exp2(own.log2_unit - kernel.log2_unit);
  return kernel;
}

inline WeightedKernel from_features(const DataView& data, Execution& execution) {
  const auto features = std::make_shared<Features>(make_features(data, {}, execution));
  const auto multiply = [features, &execution](const VectorBlock& vectors) {
    const auto table = features->table.matrix();
    const auto project = [&](Index begin, Index end) -> Eigen::MatrixXd {
      return cross_product(table.middleRows(begin, end - begin),
                           Eigen::MatrixXd(vectors.middleRows(begin, end - begin)));
    };
    const Eigen::MatrixXd projected = execution.sum_chunks(table.rows(), project, 2048);
    VectorBlock result(table.rows(), block_width);
    execution.for_chunks(table.rows(), [&](Index begin, Index end) {
      result.middleRows(begin, end - begin) =
          product(table.middleRows(begin, end - begin), projected);
    });
    return KernelProduct{
        .product = result, .diagonal = features->squares, .squares = features->own.squares.entries};
  };
  return {.counts = Eigen::VectorXd::Ones(data.rows()),
          .multiply = multiply,
          .log2_unit = features->own.log2_unit};
}

}  // namespace detail

/// No product costs more than the statistic does, in order of growth. Only some kernels need the
/// classes.
inline WeightedKernel weighted_kernel(const Variable& variable,
                                      const std::function<const Classes&()>& get_classes,
                                      Execution& execution) {
  using enum Structure::Kind;
  const Structure::Kind kind = variable.structure().kind;
  if (kind == squared) return detail::from_features(variable.data, execution);
  if (kind == decay) return detail::from_bins(variable, execution);
  const Classes& classes = get_classes();
  const Eigen::VectorXd counts = classes.masses();
  if (kind == labels) {
    const auto multiply = [counts](const VectorBlock& vectors) {
      return KernelProduct{.product = vectors,
                           .diagonal = Eigen::VectorXd::Ones(counts.size()),
                           .squares = counts.squaredNorm()};
    };
    return {.counts = counts, .multiply = multiply};
  }
  return detail::from_source(Selection(variable, classes.examples, execution).variable(), counts,
                             execution);
}

}  // namespace depstat
