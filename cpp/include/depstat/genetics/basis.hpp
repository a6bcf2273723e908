// Functions of the covariates, as orthonormal columns, and fits on them.
#pragma once

#include <Eigen/Cholesky>
#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "depstat/support/execution.hpp"

namespace depstat::genetics {

/// The columns come in blocks, less any that the earlier ones determine. A block enters whole or
/// not at all, so the order of the covariates changes no span.
/// - a mean for each stratum, up to `strata()`;
/// - the covariates, up to `linear()`;
/// - the levels of those with few values, and the squares of the others, up to `near()`;
/// - as far as the samples and memory allow: hinges on the trait's linear prediction, hinges at
///   the covariates' quintiles, and their products.
class Basis {
 public:
  Basis() = default;

  /// The covariates are centred, and of moderate size.
  Basis(const Eigen::MatrixXd& covariates, std::span<const std::int32_t> strata,
        const Eigen::VectorXd& trait, Execution& execution)
      : execution_(&execution) {
    const Index size = std::ssize(strata);
    const Index count = covariates.cols();
    strata_ = std::ranges::max(strata) + 1;
    std::vector<std::pair<Index, double>> levels;
    std::vector<std::pair<Index, std::vector<double>>> smooth;
    for (Index k = 0; k < count; ++k) {
      const std::vector<double> own = few_values(covariates.col(k));
      for (std::size_t l = 2; l < own.size(); ++l) levels.emplace_back(k, own[l]);
      if (own.empty()) smooth.emplace_back(k, quantiles(covariates.col(k), {0.4, 0.6, 0.2, 0.8}));
    }
    const Index second = std::ssize(levels) + std::ssize(smooth);
    const Index needed = strata_ + count + (2 * (strata_ + count + second) <= size ? second : 0);
    const Index spare =
        std::min(size / 30, std::clamp<Index>((most_cells / size) - needed, 8, 128));
    columns_.resize(size, needed + (count > 0 ? spare : 0));
    const auto fits = [&](Index more) { return size_ + more <= columns_.cols(); };

    const auto labels = Eigen::ArrayX<std::int32_t>::Map(strata.data(), size);
    for (std::int32_t s = 0; s < strata_; ++s)
      columns_.col(size_++) = (labels == s).cast<double>().matrix().normalized();
    for (Index k = 0; k < count; ++k) add(covariates.col(k));
    linear_ = size_;
    if (needed > strata_ + count) {
      for (const auto& [k, level] : levels)
        add((covariates.col(k).array() == level).cast<double>().matrix());
      for (const auto& each : smooth) add(covariates.col(each.first).cwiseAbs2());
    }
    near_ = size_;

    // A rare outcome's risk bends sharply, far out on its prediction.
    const Eigen::VectorXd index = part(trait, strata_, linear_);
    if (fits(8)) {
      for (const double knot :
           quantiles(index, {0.01, 0.1, 0.3, 0.7, 0.9, 0.97, 0.99,
                             1 - std::max(0.002, 20.0 / static_cast<double>(size))}))
        add_hinge(index, knot);
    }
    for (std::size_t knot = 0; knot < 4 && fits(std::ssize(smooth)); ++knot) {
      for (const auto& [k, knots] : smooth) add_hinge(covariates.col(k), knots[knot]);
    }
    if (!fits(count * (count - 1) / 2)) return;
    for (Index k = 0; k < count; ++k) {
      for (Index l = 0; l < k; ++l) add(covariates.col(k).cwiseProduct(covariates.col(l)));
    }
  }

  /// The distinct values in ascending order, or none if there are over ten.
  static std::vector<double> few_values(const Eigen::Ref<const Eigen::VectorXd>& column) {
    std::vector<double> values;
    for (const double value : column) {
      if (std::ranges::find(values, value) == values.end()) values.push_back(value);
      if (values.size() > 10) return {};
    }
    std::ranges::sort(values);
    return values;
  }

  static std::vector<double> quantiles(Eigen::VectorXd values, std::vector<double> shares) {
    for (double& share : shares) {
      double* place = values.data() + std::lround(share * static_cast<double>(values.size() - 1));
      std::nth_element(values.data(), place, values.data() + values.size());
      share = *place;
    }
    return shares;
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
  /// They take 256 MB.
  static constexpr Index most_cells = 32'000'000;

  void add(const Eigen::VectorXd& column) {
    const Eigen::VectorXd rest = residual(column, size_);
    if (rest.norm() > 1e-9 * column.norm()) columns_.col(size_++) = rest.normalized();
  }

  void add_hinge(const Eigen::VectorXd& values, double knot) {
    const Eigen::VectorXd hinge = (values.array() - knot).max(0.0);
    // Equal values that were computed differ by rounding.
    if (hinge.norm() > 1e-9 * values.norm()) add(hinge);
  }

  Execution* execution_ = nullptr;
  Eigen::MatrixXd columns_;
  Index size_ = 0;
  Index strata_ = 0;
  Index linear_ = 0;
  Index near_ = 0;
};

}  // namespace depstat::genetics
