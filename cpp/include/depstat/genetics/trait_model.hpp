// A trait with what the covariates say of it taken out, so that permutations apply.
//
// A continuous trait loses its fitted mean and is divided by its fitted spread. That would tear
// ties apart, so a trait with many keeps its values. Whatever still depends on the covariates
// splits the strata further, into groups of samples with like predictions.
#pragma once

#include <map>
#include <numeric>
#include <stdexcept>

#include "depstat/genetics/basis.hpp"

namespace depstat::genetics {

/// The arrays but `samples` run over the samples that have a value.
class TraitModel {
 public:
  /// Samples whose value is NaN are left out. `covariates` has a row for every sample.
  TraitModel(std::span<const double> values, std::span<const std::int32_t> labels,
             const Eigen::Ref<const Eigen::MatrixXd>& covariates, Execution& execution)
      : samples(valued(values)),
        strata(gather(labels.data(), samples, execution)),
        basis(covariates(samples, Eigen::seqN(0, covariates.cols())), strata.span(), execution),
        raw(Eigen::VectorXd::Map(values.data(), std::ssize(values))(samples)),
        parents(basis.strata()) {
    std::iota(parents.begin(), parents.end(), 0);
    unit = std::exp2(std::logb(std::max(raw.cwiseAbs().maxCoeff(), 1e-300)));
    raw /= unit;
    const Eigen::VectorXd within = basis.residual(raw, basis.strata());
    const Eigen::VectorXd rest = basis.residual(raw, basis.linear());
    if (basis.rows() < basis.size() + 3)
      throw std::invalid_argument("there are too few samples for so many covariates and strata");
    if (rest.norm() <= 1e-9 * within.norm())
      throw std::invalid_argument("the covariates and strata leave nothing of the trait");
    const auto stands_out = [&](const Eigen::VectorXd& v, Index begin, Index end) {
      return basis.signal(v, begin, end).deviate > 2.6;
    };
    const Eigen::VectorXd squares = rest.array().square() - rest.array().square().mean();
    is_plain = !stands_out(rest, basis.linear(), basis.near()) &&
               !stands_out(rest, basis.near(), basis.size()) &&
               !stands_out(squares, 0, basis.linear()) &&
               !stands_out(squares, basis.linear(), basis.near());
    adjusted = raw;
    if (basis.size() == basis.strata()) return;
    const bool is_tied = ranks(raw, execution).second > 0.2;
    if (!is_tied) standardise(rest - basis.smooth(rest, basis.linear()));
    split_strata(predictions(is_tied, execution), execution);
  }

  /// `adjusted` and `strata` with an entry for each of `size` samples, as Trait takes them.
  [[nodiscard]] std::pair<std::vector<double>, std::vector<std::int32_t>> spread_over(
      Index size) const {
    std::pair all{std::vector(size, std::numeric_limits<double>::quiet_NaN()),
                  std::vector<std::int32_t>(size)};
    for (Index i = 0; i < basis.rows(); ++i) {
      all.first[samples[i]] = adjusted[i];
      all.second[samples[i]] = strata[i];
    }
    return all;
  }

  std::vector<Row> samples;
  Buffer<std::int32_t> strata;  ///< After the split.
  Basis basis;
  Eigen::VectorXd raw;  ///< In `unit`.
  double unit = 1;
  Eigen::VectorXd adjusted;
  std::vector<std::int32_t> parents;  ///< The stratum that each was split from.
  /// Whether the mean looks linear in the covariates, and the spread constant.
  bool is_plain = true;

 private:
  static std::vector<Row> valued(std::span<const double> values) {
    std::vector<Row> rows;
    for (Row i = 0; i < values.size(); ++i) {
      if (!std::isnan(values[i])) rows.push_back(i);
    }
    return rows;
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
    return found;
  }

  /// By k-means, so that samples with equal predictions stay together.
  void split_strata(const Eigen::MatrixXd& points, Execution& execution) {
    if (points.cols() == 0) return;
    const Index most = std::clamp<Index>(48 / basis.strata(), 3, 12);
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
    std::map<std::pair<std::int32_t, int>, std::int32_t> numbers;
    parents.clear();
    for (Index i = 0; i < points.rows(); ++i) {
      const auto [entry, is_new] = numbers.try_emplace({strata[i], nearest[i]}, parents.size());
      if (is_new) parents.push_back(strata[i]);
      strata[i] = entry->second;
    }
  }
};

}  // namespace depstat::genetics
