// Regressing covariates out of a genotype, from sums of a table's rows over the samples of each
// genotype. The commonest genotype costs nothing, so a rare variant is almost free.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "depstat/genetics/walk.hpp"

namespace depstat::genetics {

/// A row of numbers for each sample, which is 0 if the sample is left out.
class SampleRows {
 public:
  SampleRows(Index samples, Index width, Execution& execution)
      : width_(round_up(width, panel)),
        values_(zeros<double>(samples * width_, execution)),
        totals_(Eigen::VectorXd::Zero(width_)) {}

  void set(Index column, std::span<const Row> samples, const Eigen::VectorXd& values) {
    for (Index i = 0; i < values.size(); ++i) values_[(samples[i] * width_) + column] = values[i];
    totals_[column] = values.sum();
  }

  [[nodiscard]] const double* row(Index sample) const { return &values_[sample * width_]; }

  /// For each variant of a tile: a column of sums for 0, 1 and 2 copies, and for missing calls.
  using Sums = std::vector<Eigen::MatrixXd>;

  void sum(const PackedGenotypes& genotypes, Index first, const Walk& walk, Sums& sums) const {
    const Index count = std::min(Tile::width, genotypes.variants - first);
    sums.resize(Tile::width);
    std::array<Index, Tile::width> commonest{};
    for (Index k = 0; k < count; ++k) {
      const Calls all = pooled(walk.calls(k));
      commonest[k] = std::ranges::max_element(all.of) - all.of.begin();
      sums[k].setZero(width_, 4);
    }
    // The rows of a stretch of samples stay in the second-level cache for all the variants.
    const Index stretch = round_up(32'768 / width_, 64);
    std::vector<Row> listed(stretch);
    for (Index begin = 0; begin < genotypes.samples; begin += stretch) {
      for (Index k = 0; k < count; ++k) {
        for (Index copies = 0; copies < 4; ++copies) {
          if (copies == commonest[k]) continue;
          Row* next = listed.data();
          genotypes.for_code(first + k, copies < 3 ? call_codes[copies] : missing_code, begin,
                             begin + stretch,
                             [&](Index sample) { *next++ = static_cast<Row>(sample); });
          add({listed.data(), next}, sums[k].col(copies).data());
        }
      }
    }
    for (Index k = 0; k < count; ++k)
      sums[k].col(commonest[k]) = (totals_ - sums[k].rowwise().sum()).eval();
  }

 private:
  static constexpr Index packs = simd::lanes == 8 ? 3 : 6;
  static constexpr Index panel = packs * simd::lanes;

  void add(std::span<const Row> samples, double* sums) const {
    Index column = 0;
    for (; column + (2 * panel) <= width_; column += 2 * panel)
      add<2 * packs>(samples, column, sums);
    if (column < width_) add<packs>(samples, column, sums);
  }

  template <Index Packs>
  void add(std::span<const Row> samples, Index column, double* sums) const {
    std::array<simd::Pack, Packs> total;
    simd::unroll<Packs>([&](auto p) { total[p] = simd::load(sums + column + (p * simd::lanes)); });
    for (const Row sample : samples) {
      const double* values = row(sample) + column;
      simd::unroll<Packs>([&](auto p) { total[p] += simd::load(values + (p * simd::lanes)); });
    }
    simd::unroll<Packs>([&](auto p) { simd::store(sums + column + (p * simd::lanes), total[p]); });
  }

  Index width_;
  Buffer<double> values_;
  Eigen::VectorXd totals_;
};

/// What the covariates leave, on the called samples, of the indicators x >= 1 and x >= 2 and of
/// some features of the trait.
struct Remainder {
  Eigen::Matrix2d genotype;  ///< Weighted sums of squares and products.
  Eigen::MatrixXd cross;     ///< A row for each feature, and a column for each indicator.
  Eigen::MatrixXd trait;     ///< Sums of squares and products.
  double degrees = 0;        ///< The sum of the weights, less what the fit takes.
};

/// A weighted least-squares fit. It takes these columns of a SampleRows: the weight, the weighted
/// covariates, and the features, which are orthogonal to the covariates over all samples.
class Projection {
 public:
  Projection() = default;

  /// `lost` is the sum of the weights times the leverages, or nothing if they are all 1.
  Projection(Index offset, const Eigen::MatrixXd& gram, const Eigen::MatrixXd& features,
             std::optional<double> lost)
      : offset_(offset),
        covariates_(gram.rows()),
        features_(features.cols()),
        lost_(lost),
        gram_(Eigen::MatrixXd::Zero(covariates_ + features_, covariates_ + features_)) {
    gram_.topLeftCorner(covariates_, covariates_) = gram;
    gram_.bottomRightCorner(features_, features_) = features.transpose() * features;
    whole_ = factorise(gram_);
  }

  /// Of the first feature, over all samples.
  [[nodiscard]] double squares() const { return whole_.trait(0, 0); }

  /// `missing` lists the samples that are used but lack a call.
  [[nodiscard]] Remainder remainder(const SampleRows& rows, const Eigen::MatrixXd& sums,
                                    std::span<const Row> missing) const {
    std::optional<Factor> own;
    if (!missing.empty()) own = factorise(gram_ - gram_of(rows, missing));
    const Factor& factor = own ? *own : whole_;
    Eigen::MatrixXd both(1 + covariates_ + features_, 2);
    both.col(1) = sums.col(2).segment(offset_, both.rows());
    both.col(0) = sums.col(1).segment(offset_, both.rows()) + both.col(1);
    Remainder result{
        .genotype = Eigen::Matrix2d{{both(0, 0), both(0, 1)}, {both(0, 1), both(0, 1)}},
        .cross = {},
        .trait = factor.trait,
        .degrees = sums(offset_, 0) + both(0, 0) - lost_.value_or(factor.rank)};
    for (Index k = 0; k < covariates_; ++k) {
      const Eigen::RowVector2d part = both.row(1 + k) * factor.lower(k, k);
      const Index later = both.rows() - k - 2;
      for (Index c = 0; c < 2; ++c)
        both.col(c).tail(later) -= part[c] * factor.lower.col(k).tail(later);
      result.genotype -= part.transpose() * part;
    }
    result.cross = both.bottomRows(features_);
    return result;
  }

 private:
  /// Cholesky's factor in the covariates' columns, with the inverses of the pivots' roots on its
  /// diagonal. A covariate that the missing calls make redundant gets a column of zeros.
  struct Factor {
    Eigen::MatrixXd lower;
    Eigen::MatrixXd trait;
    double rank = 0;
  };

  [[nodiscard]] Factor factorise(Eigen::MatrixXd gram) const {
    Factor factor;
    factor.trait = gram.bottomRightCorner(features_, features_);
    for (Index k = 0; k < covariates_; ++k) {
      auto column = gram.col(k).tail(gram.rows() - k);
      for (Index j = 0; j < k; ++j) column -= gram(k, j) * gram.col(j).tail(column.size());
      const double inverse = column[0] > 1e-10 * gram_(k, k) ? 1 / std::sqrt(column[0]) : 0;
      column *= inverse;
      column[0] = inverse;
      factor.rank += inverse > 0 ? 1 : 0;
      // Under weights the features' own fit is left in, which errs towards larger p-values.
      if (!lost_) factor.trait -= column.tail(features_) * column.tail(features_).transpose();
    }
    factor.lower = std::move(gram);
    return factor;
  }

  /// The part above the diagonal is right only among the features.
  [[nodiscard]] Eigen::MatrixXd gram_of(const SampleRows& rows,
                                        std::span<const Row> samples) const {
    constexpr Index step = 256;
    Eigen::MatrixXd gram = Eigen::MatrixXd::Zero(gram_.rows(), gram_.cols());
    for (Index begin = 0; begin < std::ssize(samples); begin += step) {
      Eigen::MatrixXd weighted(gram.rows(), std::min(step, std::ssize(samples) - begin));
      Eigen::MatrixXd plain(weighted.rows(), weighted.cols());
      for (Index k = 0; k < weighted.cols(); ++k) {
        const double* row = rows.row(samples[begin + k]) + offset_;
        plain.col(k) = weighted.col(k) = Eigen::VectorXd::Map(row + 1, gram.rows());
        plain.col(k).head(covariates_) *= 1 / row[0];
      }
      gram.noalias() += weighted * plain.transpose();
    }
    return gram;
  }

  Index offset_ = 0;
  Index covariates_ = 0;
  Index features_ = 0;
  std::optional<double> lost_;
  Eigen::MatrixXd gram_;
  Factor whole_;
};

}  // namespace depstat::genetics
