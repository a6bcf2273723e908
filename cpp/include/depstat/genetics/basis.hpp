// Functions of the covariates, as orthonormal columns, and fits on them.
#pragma once

#include <Eigen/Cholesky>
#include <algorithm>
#include <vector>

#include "depstat/support/sort.hpp"

namespace depstat::genetics {

/// The columns come in this order, less any that the earlier ones determine:
/// - a mean for each stratum, up to `strata()`;
/// - the covariates, up to `linear()`;
/// - the levels of those with few values, and the squares of the others, up to `near()`;
/// - hinges at their quintiles, and their products, as far as the samples and memory allow.
class Basis {
 public:
  Basis(const Eigen::MatrixXd& covariates, std::span<const std::int32_t> strata,
        Execution& execution)
      : execution_(&execution) {
    const Index size = std::ssize(strata);
    const Index count = covariates.cols();
    const Index groups = std::ranges::max(strata) + 1;
    const Index spare = std::min({size / 30, Index{128}, most_cells / size - groups - count});
    columns_.resize(size, groups + count + std::max<Index>(spare, 0));
    const auto labels = Eigen::ArrayX<std::int32_t>::Map(strata.data(), size);
    for (std::int32_t s = 0; s < groups; ++s) {
      columns_.col(size_) = (labels == s).cast<double>();
      columns_.col(size_++).normalize();
    }
    strata_ = size_;

    Eigen::MatrixXd standard = covariates;
    for (Index k = 0; k < count; ++k) {
      auto column = standard.col(k);
      column /= std::max(column.cwiseAbs().maxCoeff(), 1e-300);
      column.array() -= column.mean();
      add(column);
    }
    linear_ = size_;

    std::vector<std::pair<Index, std::array<double, 4>>> smooth;
    for (Index k = 0; k < count; ++k) {
      const auto column = standard.col(k).array();
      Sorted sorted = sort({column.data(), static_cast<std::size_t>(size)}, execution);
      double* values = sorted.values.data();
      const std::array knots{values[size / 5], values[2 * size / 5], values[3 * size / 5],
                             values[4 * size / 5]};
      const Index levels = std::unique(values, values + size) - values;
      if (levels > few_levels) {
        add(column.square().matrix());
        smooth.emplace_back(k, knots);
      }
      for (Index l = 2; levels <= few_levels && l < levels; ++l)
        add((column == values[l]).cast<double>().matrix());
    }
    near_ = size_;

    for (const std::size_t knot : {1, 2, 0, 3}) {
      for (const auto& [k, knots] : smooth)
        add((standard.col(k).array() - knots[knot]).max(0.0).matrix());
    }
    for (Index k = 0; k < count && size_ < columns_.cols(); ++k) {
      for (Index l = 0; l < k; ++l) add(standard.col(k).cwiseProduct(standard.col(l)));
    }
  }

  [[nodiscard]] Index rows() const { return columns_.rows(); }
  [[nodiscard]] Index strata() const { return strata_; }
  [[nodiscard]] Index linear() const { return linear_; }
  [[nodiscard]] Index near() const { return near_; }
  [[nodiscard]] Index size() const { return size_; }

  [[nodiscard]] auto columns(Index begin, Index end) const {
    return columns_.middleCols(begin, end - begin);
  }

  /// The projection on the columns from `begin` up to `end`.
  [[nodiscard]] Eigen::VectorXd part(const Eigen::VectorXd& values, Index begin, Index end) const {
    execution_->checkpoint();
    return columns(begin, end) * (columns(begin, end).transpose() * values).eval();
  }

  [[nodiscard]] Eigen::VectorXd residual(const Eigen::VectorXd& values, Index end) const {
    // A second pass removes the rounding of a large fit.
    const Eigen::VectorXd once = values - part(values, 0, end);
    return once - part(once, 0, end);
  }

  /// A projection, and how far it stands out from the noise.
  struct Signal {
    Eigen::VectorXd values;
    double deviate = 0;  ///< Standard normal if it is all noise.
    double share = 0;    ///< Of it that is no noise, by James and Stein.
  };

  [[nodiscard]] Signal signal(const Eigen::VectorXd& values, Index begin, Index end) const {
    Signal result{.values = part(values, begin, end)};
    const auto degrees = static_cast<double>(end - begin);
    if (degrees == 0 || result.values.squaredNorm() == 0) return result;
    const double noise =
        residual(values, size_).squaredNorm() / static_cast<double>(rows() - size_);
    const double ratio = result.values.squaredNorm() / degrees / std::max(noise, 1e-300);
    // Wilson and Hilferty's cube root of a chi-square.
    result.deviate = (std::cbrt(ratio) - 1 + (2 / (9 * degrees))) / std::sqrt(2 / (9 * degrees));
    result.share = std::max(0.0, 1 - (1 / ratio));
    return result;
  }

  /// The fit on the columns from `begin` on, less what looks like noise.
  [[nodiscard]] Eigen::VectorXd smooth(const Eigen::VectorXd& values, Index begin) const {
    Eigen::VectorXd fit = Eigen::VectorXd::Zero(rows());
    for (const Index end : {linear_, near_, size_}) {
      if (end <= begin) continue;
      const Signal block = signal(values, std::exchange(begin, end), end);
      if (block.deviate > 2) fit += block.share * block.values;
    }
    return fit;
  }

  /// Positive weights with the same sums as `values` against each of the near columns: a Poisson
  /// regression. Their mean is 1.
  [[nodiscard]] Eigen::VectorXd matching_weights(const Eigen::VectorXd& values) const {
    // The floor keeps a stratum of zeros from sending the fit to minus infinity.
    const Eigen::VectorXd target = (values / values.mean()).array() + 1e-4;
    const auto near = columns(0, near_);
    const auto loss = [&](const Eigen::VectorXd& logs) {
      return logs.array().exp().sum() - target.dot(logs);
    };
    Eigen::VectorXd logs = Eigen::VectorXd::Zero(rows());
    for (int round = 0; round < 30; ++round) {
      const Eigen::VectorXd weights = logs.array().exp();
      const Eigen::VectorXd slope = near.transpose() * (target - weights);
      Eigen::MatrixXd curvature = weighted_gram(weights);
      curvature.diagonal().array() += 1e-9;
      const Eigen::VectorXd change = curvature.llt().solve(slope);
      if (slope.dot(change) < 1e-4) break;
      Eigen::VectorXd step = near * change;
      for (int halving = 0; halving < 40 && !(loss(logs + step) < loss(logs)); ++halving) step /= 2;
      logs += step;
    }
    const Eigen::VectorXd weights = logs.array().exp().max(1e-6);
    return weights / weights.mean();
  }

  /// Of the near columns.
  [[nodiscard]] Eigen::MatrixXd weighted_gram(const Eigen::VectorXd& weights) const {
    const auto some = [&](Index begin, Index end) -> Eigen::MatrixXd {
      const Eigen::MatrixXd block = columns_.block(begin, 0, end - begin, near_);
      return block.transpose() *
             Eigen::MatrixXd(weights.segment(begin, end - begin).asDiagonal() * block);
    };
    return execution_->sum_chunks(rows(), some);
  }

 private:
  static constexpr Index few_levels = 10;
  /// They take 256 MB.
  static constexpr Index most_cells = 32'000'000;

  void add(const Eigen::VectorXd& column) {
    if (size_ == columns_.cols()) return;
    const Eigen::VectorXd rest = residual(column, size_);
    if (rest.norm() > 1e-9 * column.norm()) columns_.col(size_++) = rest.normalized();
  }

  Execution* execution_;
  Eigen::MatrixXd columns_;
  Index size_ = 0;
  Index strata_ = 0;
  Index linear_ = 0;
  Index near_ = 0;
};

}  // namespace depstat::genetics
