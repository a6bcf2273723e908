// Two samples that are spread unevenly over strata.
//
// The pooled statistic is f'Kf, with f each row's label less the mean label. If the samples have
// different mixes of strata, it holds the product of the effect with the offset between those
// mixes, which can hide the effect altogether. Here f is the label less the mean of its stratum.
// Permutations within the strata leave those means as they are, so the test stays exact.
#pragma once

#include "depstat/geometry/within_strata.hpp"
#include "depstat/inference/tests.hpp"

namespace depstat {
namespace detail {

/// The variance under permutations of f'Af, for a centred block A without trace, and labels of
/// which `share` are 1. It has the same two parts as in SpectralNull.
inline double block_variance(double n, double share, double squares, double diagonal_squares) {
  if (n < 3) return 0;
  const double length = n * share * (1 - share);
  const double lift = n / (n - 2);
  const double label_diagonal = lift * length * std::pow(1 - (2 * share), 2);
  const double linear = lift * diagonal_squares * label_diagonal / (n - 1);
  if (n < 4) return linear;
  const double label_squares = (length * length * (n - 2) / (n - 1)) - label_diagonal;
  return linear + (2 * (squares - (lift * diagonal_squares)) * label_squares / (n * (n - 3)));
}

/// Rows were scaled by the roots of `weights`, whose mean is 1, to give the right eigenvalues. For
/// the diagnostic a row keeps its own size, and is drawn in proportion to its weight.
inline void unscale(Spectrum& spectrum, const Eigen::ArrayXd& weights,
                    const Eigen::ArrayXd& diagonal) {
  spectrum.shares *= weights;
  spectrum.vectors.array().colwise() *= weights.rsqrt();
  const Eigen::MatrixXd& vectors = spectrum.vectors;
  for (Index a = 0; a < vectors.cols(); ++a) {
    const Eigen::MatrixXd weighted =
        (spectrum.shares * vectors.col(a).array()).matrix().asDiagonal() * vectors;
    spectrum.skews[a].topLeftCorner(vectors.cols(), vectors.cols()) =
        vectors.transpose() * weighted;
  }
  const double deviation = std::sqrt((spectrum.shares * diagonal.square()).sum());
  spectrum.diagonal_deviation = deviation;
  spectrum.diagonal_moments =
      moments(diagonal.abs() * (deviation > 0 ? 1 / deviation : 0), spectrum.shares);
}

/// Centring shifts each stratum's clusters apart, but not the steps between them.
inline Grain grain_within(const Spectrum& spectrum, const RowCodes& strata, Index stratum,
                          Execution& execution) {
  std::vector<double> values;
  for (Index i = 0; i < strata.codes.size(); ++i) {
    if (strata.codes[i] == stratum) values.push_back(spectrum.vectors(i, 0));
  }
  const Eigen::VectorXd vector = Eigen::VectorXd::Map(values.data(), std::ssize(values));
  const auto count = static_cast<double>(vector.size());
  Grain grain = find_grain(vector, Eigen::ArrayXd::Constant(vector.size(), 1 / count), execution);
  grain.blur += (vector.squaredNorm() / count) - 1;
  return grain;
}

}  // namespace detail

/// The first `size_a` rows are one sample. Every stratum of `options` has rows of both.
class StratifiedTest {
 public:
  StratifiedTest(const Variable& pooled, Index size_a, const TestOptions& options,
                 Execution& execution)
      : pooled_(pooled),
        size_(pooled.data.rows()),
        size_a_(size_a),
        options_(options),
        strata_(options.strata),
        execution_(&execution),
        rows_(row_range(0, size_, execution)) {
    Eigen::MatrixXd labels = Eigen::MatrixXd::Ones(2, size_);
    labels.row(1).tail(size_ - size_a).setZero();
    const Eigen::MatrixXd counts = merge_columns(labels, *strata_);
    sizes_ = counts.row(0);
    shares_ = counts.row(1).array().transpose() / sizes_;
    variances_ = shares_ * (1 - shares_) * sizes_ / (sizes_ - 1);
  }

  [[nodiscard]] PValue p_value() const {
    if (size_ * strata_->distinct > most_shifts) return by_centred_labels();
    const BlockCentring centring(pooled_, *strata_, *execution_);
    const WithinStrata geometry(pooled_, centring, Eigen::VectorXd::Ones(sizes_.size()),
                                *execution_);
    const auto source = geometry.of(rows_.span()).pairs(Form::biased, *execution_);
    const Eigen::ArrayXd diagonal = Semimetric::diagonal(*source, *execution_);
    const double deviation = std::sqrt(variance(*source, diagonal));
    // What is left of rows that differ only between the strata is rounding.
    if (deviation <= 0x1p-44 * centring.shifts.cwiseAbs().mean() * (variances_ * sizes_).sum())
      return ratio_of_counts(1, 1, Route::exact);

    const auto first = geometry.of(rows_.span().first(size_a_)).pairs(Form::biased, *execution_);
    const double z = -sum_pairs<1>({first.get()}, {}, *execution_).total(0) / deviation;
    const std::array sizes{size_a_, size_ - size_a_};
    Margin rows(geometry.of(rows_.span()));
    const GroupLabels labels(rows.variable(), sizes);
    Margin groups(labels.variable());
    PermutationNull null(rows, groups, Observed(Scaled{.log2_unit = centring.log2_unit}), options_,
                         *execution_);
    const auto find = [&]() -> PValue {
      if (auto exact = null.exact(Budget::trifle(options_))) return *exact;
      if (size_ < 16) return null.adaptive(0);
      const auto [x, y] = spectra(centring, diagonal);
      const SpectralNull spectral(x, y, size_);
      if (spectral.holds(z)) return {.log = spectral.log_tail(z), .route = Route::spectral};
      return null.adaptive(spectral.log_bound(z));
    };
    PValue p = find();
    p.deviate = z;
    return p;
  }

 private:
  /// They take 128 MiB.
  static constexpr Index most_shifts = Index{1} << 24;

  /// Of the statistic, exactly. The strata are permuted independently.
  [[nodiscard]] double variance(const PairSource& source, const Eigen::ArrayXd& diagonal) const {
    const auto square = [](double entry) { return entry * entry; };
    Eigen::MatrixXd squares =
        merge_columns(sums_by_stratum(source, *strata_, square, *execution_), *strata_);
    const Eigen::MatrixXd diagonals =
        merge_columns(diagonal.square().matrix().transpose(), *strata_);
    double total = 0;
    for (Index s = 0; s < sizes_.size(); ++s)
      total += detail::block_variance(sizes_[s], shares_[s], std::exchange(squares(s, s), 0),
                                      diagonals(0, s));
    return std::max(0.0, total + (2 * variances_.matrix().dot(squares * variances_.matrix())));
  }

  /// Of an unstratified problem whose statistic has the same shape.
  [[nodiscard]] std::array<Spectrum, 2> spectra(const BlockCentring& centring,
                                                const Eigen::ArrayXd& diagonal) const {
    const auto n = static_cast<double>(size_);
    const Eigen::ArrayXd weights = variances_ * (n / (variances_ * sizes_).sum());
    const WithinStrata scaled(pooled_, centring, weights.sqrt(), *execution_);
    Spectrum x = Margin(scaled.of(rows_.span())).spectrum(*execution_);
    if (x.squares > 0) {
      detail::unscale(x, weights(strata_->codes.span()), diagonal);
      const Index heaviest = std::ranges::max_element(sizes_) - sizes_.begin();
      x.grain = detail::grain_within(x, *strata_, heaviest, *execution_);
    }
    const double mixing = (shares_ * (1 - shares_) * sizes_).sum() / n;
    const Index rare =
        std::max(1L, std::lround(n * (0.5 - std::sqrt(std::max(0.0, 0.25 - mixing)))));
    const std::array sizes{rare, size_ - rare};
    const GroupLabels labels(scaled.of(rows_.span()), sizes);
    return {std::move(x), Margin(labels.variable()).spectrum(*execution_)};
  }

  /// The same statistic in O(n) memory, by permutations alone.
  [[nodiscard]] PValue by_centred_labels() const {
    Eigen::VectorXd labels = -shares_(strata_->codes.span());
    labels.head(size_a_).array() += 1;
    const Euclidean linear(2);
    return independence_test(pooled_, {labels, &linear}, options_, *execution_).p;
  }

  Variable pooled_;
  Index size_;
  Index size_a_;
  TestOptions options_;
  const RowCodes* strata_;
  Execution* execution_;
  Buffer<Row> rows_;
  // By stratum: its rows, the share of them in the first sample, and the labels' variance.
  Eigen::ArrayXd sizes_;
  Eigen::ArrayXd shares_;
  Eigen::ArrayXd variances_;
};

}  // namespace depstat
