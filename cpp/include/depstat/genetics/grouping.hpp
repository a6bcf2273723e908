// Groups of samples that are alike in their covariates, within which a trait can be permuted.
#pragma once

#include <map>

#include "depstat/genetics/basis.hpp"

namespace depstat::genetics {

/// Strata, and the given one that each was split from.
struct Grouping {
  std::vector<std::int32_t> strata;
  std::vector<std::int32_t> parents;

  [[nodiscard]] Index size() const { return std::ssize(parents); }

  /// Parts the samples that differ in their label.
  void split(const Eigen::VectorXd& labels) {
    std::map<std::pair<std::int32_t, double>, std::int32_t> numbers;
    std::vector<std::int32_t> origins;
    for (Index i = 0; i < labels.size(); ++i) {
      const auto [entry, is_new] = numbers.try_emplace({strata[i], labels[i]}, origins.size());
      if (is_new) origins.push_back(parents[strata[i]]);
      strata[i] = entry->second;
    }
    parents = std::move(origins);
  }
};

/// A label for each side of a standardised covariate that has far more samples beyond 3 than a
/// normal one would, as a rare category or a small ancestry has; and 0 for the other samples.
inline Eigen::VectorXd minorities(const Eigen::MatrixXd& covariates) {
  const double least = 12 + (0.003 * static_cast<double>(covariates.rows()));
  Eigen::VectorXd labels = Eigen::VectorXd::Zero(covariates.rows());
  Eigen::ArrayXd farthest = Eigen::ArrayXd::Constant(covariates.rows(), 3);
  for (Index side = 0; side < 2 * covariates.cols(); ++side) {
    const Eigen::ArrayXd reach = covariates.col(side / 2) * (side % 2 == 0 ? 1 : -1);
    if (static_cast<double>((reach > 3).count()) < least) continue;
    labels = (reach > farthest).select(static_cast<double>(side + 1), labels);
    farthest = farthest.max(reach);
  }
  return labels;
}

/// Labels by k-means, so that equal points stay together.
inline Eigen::VectorXd clusters(const Eigen::MatrixXd& points, Index most, Execution& execution) {
  Eigen::MatrixXd centres = Eigen::MatrixXd::Zero(most, points.cols());
  Eigen::VectorXd distances(points.rows());
  Eigen::VectorXi nearest(points.rows());
  const auto assign = [&](Index count) {
    execution.for_chunks(points.rows(), [&](Index begin, Index end) {
      for (Index i = begin; i < end; ++i)
        distances[i] = (centres.topRows(count).rowwise() - points.row(i))
                           .rowwise()
                           .squaredNorm()
                           .minCoeff(&nearest[i]);
    });
  };
  for (Index count = 1; count <= most; ++count) {
    for (int round = 0; round < 6; ++round) {
      assign(count);
      Eigen::ArrayXd sizes = Eigen::ArrayXd::Zero(most);
      centres.setZero();
      for (Index i = 0; i < points.rows(); ++i) {
        centres.row(nearest[i]) += points.row(i);
        sizes[nearest[i]] += 1;
      }
      centres.array().colwise() /= sizes.max(1.0);
    }
    assign(count);
    if (count == most || distances.sum() <= 1e-3 * points.squaredNorm()) break;
    // The next centre lies towards the farthest point of the group with the largest error.
    Eigen::VectorXd errors = Eigen::VectorXd::Zero(most);
    for (Index i = 0; i < points.rows(); ++i) errors[nearest[i]] += distances[i];
    int worst = 0;
    Index farthest = 0;
    errors.maxCoeff(&worst);
    (nearest.array() == worst).select(distances, -1).maxCoeff(&farthest);
    centres.row(count) = (centres.row(worst) + points.row(farthest)) / 2;
  }
  return nearest.cast<double>();
}

}  // namespace depstat::genetics
