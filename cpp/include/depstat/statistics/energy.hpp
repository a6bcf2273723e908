// Energy distance, and so MMD²: 2 E d(A, B) - E d(A, A') - E d(B, B').
#pragma once

#include "depstat/engines/pairs/group_sums.hpp"
#include "depstat/geometry/discrete.hpp"
#include "depstat/geometry/euclidean.hpp"
#include "depstat/statistics/dependence.hpp"

namespace depstat {

/// The energy distance between every two groups of consecutive rows, in the source's units.
inline Eigen::MatrixXd group_energies(const PairSource& source, std::span<const Index> bounds,
                                      const Terms& terms, Execution& execution) {
  GroupSums sums(bounds, terms.weights);
  const Eigen::VectorXd diagonal = reduce_pairs(std::array{&source}, sums, execution);
  const Eigen::VectorXd weight = weight_vector(terms.weights, source.size());
  Eigen::MatrixXd means = sums.off_diagonal();
  Eigen::VectorXd mass(means.rows());
  for (Index g = 0; g < mass.size(); ++g) {
    const Index count = bounds[g + 1] - bounds[g];
    const auto w = weight.segment(bounds[g], count);
    mass[g] = w.sum();
    if (terms.has_diagonal()) {
      means(g, g) += w.cwiseAbs2().dot(diagonal.segment(bounds[g], count));
    } else {
      means(g, g) *= mass[g] / (mass[g] - 1);
    }
  }
  for (Index g = 0; g < mass.size(); ++g) means.col(g).array() /= mass.array() * mass[g];
  const double magnitude = diagonal.cwiseAbs().mean();
  return Eigen::MatrixXd::NullaryExpr(means.rows(), means.cols(), [&](Index g, Index h) {
    const double energy = (means(g, h) - means(g, g)) + (means(g, h) - means(h, h));
    return terms.has_diagonal() ? snap_to_zero(energy, magnitude + std::abs(means(g, h))) : energy;
  });
}

/// The sum of n_g n_h / (n_g + n_h) times the energy distance, over pairs of consecutive groups.
inline Scaled k_sample_energy(const Variable& pooled, std::span<const Index> sizes,
                              Execution& execution) {
  std::vector<Index> bounds(sizes.size() + 1);
  std::partial_sum(sizes.begin(), sizes.end(), bounds.begin() + 1);
  Buffer<Row> groups(pooled.data.rows());
  for (std::size_t g = 0; g < sizes.size(); ++g)
    std::fill_n(&groups[bounds[g]], sizes[g], static_cast<Row>(g));
  const Discrete labels;
  // Merged rows are in the order of the first variable, so the groups stay consecutive.
  const auto merged = MergedRows::of(
      std::array{Variable{{groups.span().data(), groups.size(), 1, 1, 0}, &labels}, pooled}, {},
      execution);
  for (Index g = 0; merged && g < std::ssize(sizes); ++g) {
    const auto is_within = [&](Row example) { return groups[example] <= g; };
    bounds[g + 1] =
        std::ranges::partition_point(merged->examples(), is_within) - merged->examples().begin();
  }
  const auto source = (merged ? merged->variable(1) : pooled).every_pair(Form::biased, execution);
  const Eigen::MatrixXd energies = group_energies(
      *source, bounds, {.weights = merged ? merged->masses() : Weights()}, execution);
  double total = 0;
  for (Index h = 0; h < energies.cols(); ++h) {
    for (Index g = 0; g < h; ++g) {
      total += energies(g, h) * static_cast<double>(sizes[g] * sizes[h]) /
               static_cast<double>(sizes[g] + sizes[h]);
    }
  }
  return {.value = total, .log2_unit = source->log2_unit()};
}

/// On labels 0 and 1 two metrics agree, and each is the faster partner for some summaries.
inline const Geometry& two_group_metric(const Variable& pooled) {
  static const Euclidean numeric;
  static const Discrete categorical;
  if (pooled.structure().kind == Structure::Kind::line) return numeric;
  return categorical;
}

/// The first `size_a` rows of `pooled` are one sample, and the rest the other.
///
/// In both forms the statistic is proportional to the covariance with the sample's label, and the
/// label's own energy distance of 2 fixes the factor. That serves wherever no pass over all the
/// pairs is needed.
inline Scaled energy_distance(const Variable& pooled, Index size_a, const Options& options,
                              Execution& execution) {
  const Index size = pooled.data.rows();
  if (std::min(size_a, size - size_a) < (options.terms.has_diagonal() ? 1 : 2)) {
    throw std::invalid_argument("too few rows");
  }
  Buffer<std::uint8_t> in_b(size, 1);
  std::fill_n(in_b.data(), size_a, 0);
  const std::array variables{
      pooled, Variable{{in_b.span().data(), size, 1, 1, 0}, &two_group_metric(pooled)}};
  check_rows(variables, options.terms);

  const auto sums = use_summaries(variables, options.algorithm)
                        ? joint_sums(variables, options, execution)
                        : sums_by_merging(variables, options, execution);
  if (sums) {
    const Dependence labelled = sums->between(0, 1);
    return {.value = 2 * labelled.covariance().value / labelled.yy,
            .log2_unit = sums->own[0].log2_unit - sums->own[1].log2_unit};
  }
  const auto source = pooled.every_pair(options.terms.form, execution);
  const std::array<Index, 3> bounds{0, size_a, size};
  return {.value = group_energies(*source, bounds, options.terms, execution)(0, 1),
          .log2_unit = source->log2_unit()};
}

}  // namespace depstat
