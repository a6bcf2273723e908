// A trait with what the covariates say of it taken out, so that permutations apply.
//
// A continuous trait loses its fitted mean and is divided by its fitted spread. That would tear
// ties apart, so a trait with many keeps its values. Whatever still depends on the covariates
// splits the strata further, into groups of samples with like predictions.
#pragma once

#include <numeric>
#include <stdexcept>

#include "depstat/genetics/grouping.hpp"
#include "depstat/genetics/trait.hpp"

namespace depstat::genetics {

/// The arrays but `samples` run over the samples that have a value.
class TraitModel {
 public:
  /// Samples whose value is NaN are left out. `covariates` has a row for every sample.
  TraitModel(std::span<const double> values, std::span<const std::int32_t> labels,
             const Eigen::Ref<const Eigen::MatrixXd>& covariates, Execution& execution)
      : samples(valued_rows(values)),
        raw(Eigen::VectorXd::Map(values.data(), std::ssize(values))(samples)),
        unit(std::exp2(std::logb(std::max(raw.cwiseAbs().maxCoeff(), 1e-300)))) {
    raw /= unit;
    for (const Row row : samples) groups.strata.push_back(labels[row]);
    Eigen::MatrixXd standard = covariates(samples, Eigen::seqN(0, covariates.cols()));
    for (auto column : standard.colwise()) {
      column /= std::max(column.cwiseAbs().maxCoeff(), 1e-300);
      column.array() -= column.mean();
      column /= std::max(std::sqrt(column.array().square().mean()), 1e-14);
    }
    tame = tamed(raw);
    adjusted = standard.cols() > 0 ? tame : raw;
    basis = Basis(standard, groups.strata, adjusted, execution);
    groups.parents.resize(basis.strata());
    std::iota(groups.parents.begin(), groups.parents.end(), 0);
    if (basis.rows() < basis.size() + 3)
      throw std::invalid_argument("there are too few samples for so many covariates and strata");
    const Eigen::VectorXd rest = basis.residual(raw, basis.linear());
    if (rest.norm() <= 1e-9 * basis.residual(raw, basis.strata()).norm())
      throw std::invalid_argument("the covariates and strata leave nothing of the trait");
    const auto stands_out = [&](const Eigen::VectorXd& v, Index begin, Index end) {
      return basis.signal(v, begin, end).deviate > 2.6;
    };
    const Eigen::VectorXd squares = rest.array().square() - rest.array().square().mean();
    is_plain = !stands_out(rest, basis.linear(), basis.near()) &&
               !stands_out(rest, basis.near(), basis.size()) &&
               !stands_out(squares, 0, basis.linear()) &&
               !stands_out(squares, basis.linear(), basis.near());
    if (basis.size() == basis.strata()) return;
    const bool is_tied = ranks(raw, execution).second > 0.2;
    if (!is_tied) {
      const Eigen::VectorXd residuals = basis.residual(adjusted, basis.linear());
      standardise(residuals - basis.smooth(residuals, basis.linear()));
    }
    split_strata(standard, is_tied, execution);
  }

  /// `adjusted` and the groups with an entry for each of `size` samples, as Trait takes them.
  [[nodiscard]] std::pair<std::vector<double>, std::vector<std::int32_t>> spread_over(
      Index size) const {
    std::pair all{std::vector(size, std::numeric_limits<double>::quiet_NaN()),
                  std::vector<std::int32_t>(size)};
    for (Index i = 0; i < basis.rows(); ++i) {
      all.first[samples[i]] = adjusted[i];
      all.second[samples[i]] = groups.strata[i];
    }
    return all;
  }

  std::vector<Row> samples;
  Eigen::VectorXd raw;  ///< In `unit`.
  double unit;
  Eigen::VectorXd tame;  ///< The same, with wild values pulled in.
  Basis basis;
  Eigen::VectorXd adjusted;
  Grouping groups;
  /// Whether the mean looks linear in the covariates, and the spread constant.
  bool is_plain = true;

 private:
  /// Least squares would spread a wild value over all the residuals, so those are pulled in.
  static Eigen::VectorXd tamed(const Eigen::VectorXd& values) {
    const double tail = std::min(0.1, 0.002 + (2 / static_cast<double>(values.size())));
    const std::vector<double> ends = Basis::quantiles(values, {tail, 1 - tail});
    const double span = ends[1] - ends[0];
    if (span == 0) return values;
    return values.cwiseMax(ends[0] - (2 * span)).cwiseMin(ends[1] + (2 * span));
  }

  /// Mid-ranks in (-1, 1), and the largest share of equal values.
  static std::pair<Eigen::ArrayXd, double> ranks(const Eigen::VectorXd& values,
                                                 Execution& execution) {
    const Index size = values.size();
    const Sorted sorted = sort({values.data(), static_cast<std::size_t>(size)}, execution);
    Eigen::ArrayXd result(size);
    Index longest = 0;
    for (Index begin = 0, end = 0; begin < size; begin = end) {
      while (end < size && sorted.values[end] == sorted.values[begin]) ++end;
      for (Index p = begin; p < end; ++p)
        result[sorted.order[p]] =
            (static_cast<double>(begin + end) / static_cast<double>(size)) - 1;
      longest = std::max(longest, end - begin);
    }
    return {result, static_cast<double>(longest) / static_cast<double>(size)};
  }

  /// The log of the mean absolute residual is fitted by Fisher scoring.
  void standardise(const Eigen::VectorXd& residuals) {
    const Eigen::ArrayXd sizes = residuals.array().abs();
    Eigen::VectorXd logs = Eigen::VectorXd::Constant(sizes.size(), std::log(sizes.mean()));
    for (int round = 0; round < 6; ++round) {
      const Eigen::VectorXd working = logs.array() + (sizes * (-logs.array()).exp()).min(8.0) - 1;
      logs = basis.part(working, 0, basis.strata()) + basis.smooth(working, basis.strata());
    }
    adjusted = residuals.array() * (-logs.array()).exp();
  }

  /// What the covariates predict of the adjusted trait's shape, as columns.
  [[nodiscard]] Eigen::MatrixXd predictions(bool is_tied, Execution& execution) const {
    const Eigen::ArrayXd rank = ranks(adjusted, execution).first;
    const Eigen::ArrayXd far = rank.square().square().square().square();
    Eigen::MatrixXd shapes(basis.rows(), 0);
    Eigen::MatrixXd found(basis.rows(), 0);
    const auto append = [](Eigen::MatrixXd& matrix, const Eigen::VectorXd& column) {
      matrix.conservativeResize(Eigen::NoChange, matrix.cols() + 1);
      matrix.col(matrix.cols() - 1) = column;
    };
    for (const Eigen::ArrayXd& feature :
         std::array<Eigen::ArrayXd, 4>{rank, rank.square(), rank * far, far}) {
      Eigen::VectorXd shape = basis.residual(feature, basis.strata());
      shape -= shapes * (shapes.transpose() * shape).eval();
      if (shape.norm() <= 1e-6 * feature.matrix().norm()) continue;
      append(shapes, shape /= shape.norm());
      const Basis::Signal linear = basis.signal(shape, basis.strata(), basis.linear());
      // Few cases hide even a large effect of a covariate, so that one always counts.
      if (is_tied && shapes.cols() == 1) {
        append(found, linear.values + basis.smooth(shape, basis.linear()));
      } else if (std::max({linear.deviate,
                           basis.signal(shape, basis.linear(), basis.near()).deviate,
                           basis.signal(shape, basis.near(), basis.size()).deviate}) > 3.3) {
        append(found, basis.smooth(shape, basis.strata()));
      }
    }
    // The strongest prediction must not take all the groups.
    for (auto column : found.colwise()) column /= std::sqrt(column.norm()) + 1e-300;
    return found;
  }

  void split_strata(const Eigen::MatrixXd& covariates, bool is_tied, Execution& execution) {
    // Too few samples may show how a small group's trait differs, yet a variant can be its own.
    groups.split(minorities(covariates));
    Grouping by_levels = groups;
    for (Index k = 0; is_tied && k < covariates.cols(); ++k) {
      if (!Basis::few_values(covariates.col(k)).empty()) by_levels.split(covariates.col(k));
    }
    if (by_levels.size() <= 16) groups = std::move(by_levels);
    const Eigen::MatrixXd points = predictions(is_tied, execution);
    if (points.cols() > 0)
      groups.split(clusters(points, std::clamp<Index>(96 / groups.size(), 3, 12), execution));
  }
};

}  // namespace depstat::genetics
