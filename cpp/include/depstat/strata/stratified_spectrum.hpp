// The spectral approximation to the null distribution of a stratified covariance.
//
// Stratum s contributes the products of the two variables' features, summed over its rows. Under
// permutations these are nearly Gaussian, with a covariance K_s that is a Kronecker product. The
// statistic is a quadratic form in them, whose block (s, t) is w_st K_s^½ K_t^½. Its leading
// eigenvalues weigh the chi-squares, and the exact variance tells how much remains.
#pragma once

#include <numeric>
#include <vector>

#include "depstat/inference/spectral/spectral.hpp"
#include "depstat/strata/stratified_covariance.hpp"

namespace depstat {

namespace detail {

/// At most `block_width` columns F with F F' near `gram`: a pivoted Cholesky factor, improved by
/// one step of subspace iteration.
inline Eigen::MatrixXd leading_factor(const Eigen::MatrixXd& gram, Execution& execution) {
  Eigen::MatrixXd basis(gram.rows(), block_width);
  Eigen::VectorXd left = gram.diagonal();
  Index rank = 0;
  for (Index pivot = 0; rank < block_width && left.maxCoeff(&pivot) > 1e-6 * gram.trace(); ++rank) {
    basis.col(rank) = gram.col(pivot);
    for (Index k = 0; k < rank; ++k) basis.col(rank) -= basis(pivot, k) * basis.col(k);
    basis.col(rank) /= std::sqrt(left[pivot]);
    left -= basis.col(rank).cwiseAbs2();
  }
  basis.conservativeResize(Eigen::NoChange, rank);
  Random random(0, 0);
  for (Index k = 0; k < rank; ++k) orthonormalise(basis, k, random, execution);
  Eigen::MatrixXd panel(rank + gram.rows(), rank);
  panel.bottomRows(gram.rows()) = product(gram, basis);
  panel.topRows(rank) = cross_product(basis, panel.bottomRows(gram.rows()));
  factorise_panel(panel);
  return panel.bottomRows(gram.rows());
}

}  // namespace detail

class StratifiedSpectrum {
 public:
  /// Borrows the covariance.
  StratifiedSpectrum(const StratifiedCovariance& covariance, const StratifiedSums& sums,
                     Execution& execution)
      : strata_(&covariance.strata()),
        sides_{&covariance.x(), &covariance.y()},
        features_{&sides_[0]->leading(execution), &sides_[1]->leading(execution)},
        deviation_{.value = std::sqrt(sums.blocks.variance),
                   .log2_unit = sums.over_pairs(strata_->size()).log2_unit},
        unit_(std::exp2(features_[0]->log2_unit + features_[1]->log2_unit - sums.log2_units[0] -
                        sums.log2_units[1]) /
              deviation_.value),
        traces_(strata_->count(), 2),
        loads_(strata_->count()),
        own_norms_(strata_->count()),
        own_weights_(strata_->count()) {
    Eigen::ArrayXd sizes(strata_->count());
    execution.for_each(strata_->count(), false, [&](Index s) {
      const std::array grams{gram(0, s), gram(1, s)};
      for (Index side = 0; side < 2; ++side) traces_(s, side) = grams[side].trace();
      loads_[s] = traces_(s, 0) * traces_(s, 1) * scale(s);
      own_norms_[s] = std::sqrt(sums.within_variances[s] / 2) / deviation_.value;
      // U-centring removes what single rows carry, and all of a stratum below four rows.
      const double by_features = grams[0].norm() * grams[1].norm() * scale(s);
      own_weights_[s] = by_features > 0 ? own_norms_[s] / by_features : 0;
      sizes[s] = std::max(by_features, own_norms_[s]);
    });
    if (!(loads_.sum() > 0) || !std::isfinite(loads_.sum())) return;
    std::vector<Index> heaviest(strata_->count());
    std::iota(heaviest.begin(), heaviest.end(), 0);
    std::erase_if(heaviest,
                  [&, least = 1e-30 * loads_.maxCoeff()](Index s) { return loads_[s] <= least; });
    std::ranges::sort(heaviest, {}, [&](Index s) { return std::pair(-sizes[s], s); });
    find_shape(heaviest, weigh_own_blocks(heaviest, execution), execution);
    describe_rows(execution);
  }

  /// It borrows this object.
  [[nodiscard]] SpectralNull null() const {
    return {spectra_[0], spectra_[1], effective_rows_, ChiSquareSum(weights_, degrees_),
            deviation_};
  }

 private:
  /// So many strata, the heaviest, have eigenvectors of their own. The others share theirs.
  static constexpr Index separate_strata = 4;

  [[nodiscard]] Eigen::MatrixXd gram(std::size_t side, Index s) const {
    const auto rows = strata_->part(features_[side]->values, s);
    return cross_product(rows, rows);
  }

  /// K_s is the Kronecker product of the two Gram matrices times this, for a statistic of
  /// variance 1.
  [[nodiscard]] double scale(Index s) const {
    return unit_ / static_cast<double>(strata_->size(s) - 1);
  }

  /// Some strata with one set of eigenvectors.
  struct Cluster {
    Eigen::MatrixXd factor;
    double own_weight;
  };

  [[nodiscard]] Cluster merge(std::span<const Index> members, Execution& execution) const {
    const Index q = features_[1]->values.cols();
    const Index side = features_[0]->values.cols() * q;
    const double shared = strata_->between_weight();
    Eigen::MatrixXd total = Eigen::MatrixXd::Zero(side, side);
    double excess = 0;
    execution.for_each(std::ssize(members), false, [&](Index k) {
      const Eigen::MatrixXd a = gram(0, members[k]) * scale(members[k]);
      const Eigen::MatrixXd b = gram(1, members[k]);
      for (Index j = 0; j < a.cols(); ++j) {
        for (Index i = j; i < a.rows(); ++i) total.block(i * q, j * q, q, q) += a(i, j) * b;
      }
      excess += (own_weights_[members[k]] - shared) * a.squaredNorm() * b.squaredNorm();
    });
    for (Index j = 0; j < side; ++j) {
      for (Index i = 0; i < j; ++i) total(i, j) = total(j, i);
    }
    return {.factor = detail::leading_factor(total, execution),
            .own_weight = shared + (excess / total.squaredNorm())};
  }

  /// The quadratic form on the clusters' leading eigenvectors.
  [[nodiscard]] Eigen::MatrixXd reduced_form(std::span<const Index> heaviest,
                                             Execution& execution) const {
    std::vector<Cluster> clusters;
    Eigen::MatrixXd factors(features_[0]->values.cols() * features_[1]->values.cols(), 0);
    for (Index k = 0; k < std::min(separate_strata + 1, std::ssize(heaviest)); ++k) {
      clusters.push_back(
          merge(k < separate_strata ? heaviest.subspan(k, 1) : heaviest.subspan(k), execution));
      const Eigen::MatrixXd& factor = clusters.back().factor;
      factors.conservativeResize(Eigen::NoChange, factors.cols() + factor.cols());
      factors.rightCols(factor.cols()) = factor;
    }
    Eigen::MatrixXd form = strata_->between_weight() * cross_product(factors, factors);
    for (Index at = 0; const auto& [factor, own_weight] : clusters) {
      form.block(at, at, factor.cols(), factor.cols()) *= own_weight / strata_->between_weight();
      at += factor.cols();
    }
    return form;
  }

  /// The first eigenvalue, and the typical one, over the root of the sum of their squares.
  static Eigen::Array2d shares_of(const Spectrum& spectrum) {
    if (spectrum.squares == 0) return Eigen::Array2d::Zero();
    const double cubes = spectrum.values.head(spectrum.separate).array().cube().sum() +
                         (spectrum.rest_count * std::pow(spectrum.rest_value, 3));
    return Eigen::Array2d(spectrum.values[0], cubes / spectrum.squares) /
           std::sqrt(spectrum.squares);
  }

  /// Those of a stratum's own block. A small one borrows them from all the rows.
  [[nodiscard]] Eigen::Array2d own_shares(Index s, Execution& execution) const {
    Eigen::Array2d shares = Eigen::Array2d::Ones();
    for (StratifiedVariable* side : sides_) {
      if (strata_->size(s) < least_spectral_rows) {
        shares *= shares_of(side->margin().spectrum(execution));
        continue;
      }
      const Selection own =
          side->pick(strata_->positions().subspan(strata_->begin(s), strata_->size(s)), execution);
      shares *= shares_of(Margin(own.variable()).spectrum(execution));
    }
    return shares;
  }

  /// Features of all the rows miss part of a stratum that is wider than the others, or unlike them.
  /// So each of the heaviest gets the weight that makes its first eigenvalue right, and the last of
  /// those limits the others'. Returns a typical eigenvalue of the others.
  double weigh_own_blocks(std::span<const Index> heaviest, Execution& execution) {
    // A stratum of few rows is less skewed than its chi-squares. From benchmarks/calibration.py.
    const auto skew_kept = [&](Index s) {
      const auto rows = static_cast<double>(strata_->size(s));
      return std::max(1 - (8 / (rows * rows)), 0.0);
    };
    const auto first = [&](std::size_t side, Index s) {
      return Eigensystem(gram(side, s), Eigen::EigenvaluesOnly).values.maxCoeff();
    };
    double limit = 1;
    double typical = 0;
    for (Index k = 0; k < std::ssize(heaviest); ++k) {
      const Index s = heaviest[k];
      if (k <= separate_strata) {
        const Eigen::Array2d own = own_norms_[s] * own_shares(s, execution);
        limit = own[0] / (first(0, s) * first(1, s) * scale(s));
        if (strata_->size(s) >= least_spectral_rows) own_weights_[s] = limit;
        if (k == separate_strata) typical = own[1] * skew_kept(s);
      }
      own_weights_[s] = std::min(own_weights_[s], std::max(limit, 1.0)) * skew_kept(s);
    }
    return std::ssize(heaviest) > separate_strata + 1 ? typical : 0;
  }

  void find_shape(std::span<const Index> heaviest, double merged_value, Execution& execution) {
    const Eigen::ArrayXd values =
        Eigensystem(reduced_form(heaviest, execution), Eigen::EigenvaluesOnly).values;
    const double largest = values.maxCoeff();
    if (!(largest > 0)) return;
    // The eigenvalues that remain count as equal ones: as large as those that either variable or
    // the merged strata leave out, or a twentieth of the first.
    double rest_value = std::max(largest / 20, merged_value);
    for (StratifiedVariable* side : sides_) {
      if (!side->has_rest(execution)) continue;
      const Spectrum& spectrum = side->margin().spectrum(execution);
      rest_value = std::max(rest_value, largest * spectrum.rest_value / spectrum.values[0]);
    }
    const Index kept = (values >= largest / 20).count();
    const double squares = values.tail(kept).square().sum();
    const double rest = std::max(0.5 - squares, 0.0);
    rest_value = std::clamp(std::sqrt(rest), 1e-6 * largest, rest_value);
    weights_ = Eigen::ArrayXd::Constant(kept + 1, rest_value);
    weights_.head(kept) = values.tail(kept) * std::min(1.0, std::sqrt(0.5 / squares));
    degrees_ = Eigen::ArrayXd::Ones(kept + 1);
    degrees_[kept] = rest / (rest_value * rest_value);
  }

  /// Sets up an unstratified test whose approximation errs as much. Each stratum counts by its
  /// share of the leading chi-square, and its rows by their size within it.
  void describe_rows(Execution& execution) {
    const double shared = strata_->between_weight();
    const Eigen::ArrayXd loads = loads_ / loads_.sum();
    Eigen::ArrayXd shares = loads * (shared + ((own_weights_ - shared) * loads)).square();
    if (!(shares.sum() > 0)) return;
    shares /= shares.sum();
    const Eigen::ArrayXd sizes = Eigen::ArrayXd::NullaryExpr(
        strata_->count(), [&](Index s) { return static_cast<double>(strata_->size(s)); });
    const Eigen::ArrayXd by_row = shares / sizes;
    effective_rows_ = std::max(4.0, 1 / std::cbrt((shares * by_row.cube()).sum()));
    Index heaviest = 0;
    shares.maxCoeff(&heaviest);
    const auto codes = strata_->codes().codes.span();
    for (std::size_t side = 0; side < 2; ++side) {
      Spectrum& spectrum = spectra_[side];
      spectrum.shares = by_row(codes);
      Eigen::ArrayXd scales(shares.size());
      for (Index s = 0; s < shares.size(); ++s)
        scales[s] = shares[s] > 0 ? std::sqrt(sizes[s] / traces_(s, side)) : 0;
      Eigen::MatrixXd rows = features_[side]->values;
      Eigen::MatrixXd weighted = rows;
      for (Index k = 0; k < rows.cols(); ++k) {
        for (Index i = 0; i < rows.rows(); ++i)
          weighted(i, k) = (rows(i, k) *= scales[codes[i]]) * spectrum.shares[i];
      }
      Eigen::MatrixXd axes = detail::principal_factor(cross_product(weighted, rows));
      // A line's eigenvalues fall as 1/k², so four stand for all.
      const bool has_rest = sides_[side]->has_rest(execution);
      const Index count =
          std::min<Index>(axes.cols(), has_rest || features_[side]->is_exact ? block_width : 4);
      spectrum.separate = count;
      for (Index k = 0; k < count; ++k) {
        spectrum.values[k] = axes.col(k).squaredNorm();
        axes.col(k) /= spectrum.values[k];
      }
      spectrum.vectors = product(rows, axes.leftCols(count));
      spectrum.squares = spectrum.values.squaredNorm();
      spectrum.set_skews(execution);
      spectrum.lattice =
          lattice_of(Eigen::VectorXd::Map(&spectrum.vectors(strata_->begin(heaviest), 0),
                                          strata_->size(heaviest)),
                     execution);
      if (!has_rest) continue;
      const Spectrum& pooled = sides_[side]->margin().spectrum(execution);
      spectrum.squares *= pooled.squares / pooled.values.squaredNorm();
      spectrum.entries = pooled.entries;
    }
  }

  /// Centring shifts each stratum's clusters apart, but not the steps between them.
  static Lattice lattice_of(const Eigen::VectorXd& vector, Execution& execution) {
    const auto count = static_cast<double>(vector.size());
    Lattice lattice =
        find_lattice(vector, Eigen::ArrayXd::Constant(vector.size(), 1 / count), execution);
    lattice.blur += (vector.squaredNorm() / count) - 1;
    return lattice;
  }

  const Stratification* strata_;
  std::array<StratifiedVariable*, 2> sides_;
  std::array<const RowFeatures*, 2> features_;
  Scaled deviation_;
  double unit_;  ///< Of a product of four features, in standard deviations.
  // By stratum: the traces of its Gram matrices and of K_s, the root of the sum of its own block's
  // squared eigenvalues, and the weight w_ss.
  Eigen::ArrayXXd traces_;
  Eigen::ArrayXd loads_;
  Eigen::ArrayXd own_norms_;
  Eigen::ArrayXd own_weights_;
  // Until these are set they say that the shape is unknown.
  Eigen::ArrayXd weights_ = Eigen::ArrayXd::Constant(1, std::sqrt(0.5));
  Eigen::ArrayXd degrees_ = Eigen::ArrayXd::Ones(1);
  std::array<Spectrum, 2> spectra_;
  double effective_rows_ = 4;
};

}  // namespace depstat
