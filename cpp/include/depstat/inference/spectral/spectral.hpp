// The spectral approximation to the permutation distribution, and how far it can be trusted.
//
// T = Σ A_ij B_π(i)π(j) is a constant, plus a linear statistic of the two diagonals, plus the same
// sum over the U-centred matrices. The last tends to Σ λ_a μ_b (χ²₁ - 1) / n. The approximation
// takes that shape, with T's exact mean and variance.
//
// It treats the projections of a permutation on the eigenvectors as Gaussian. `log_error` sums the
// magnitudes of the terms that this drops from the cumulant generating function, at the tilt that
// makes the observed value typical. They are large when a few rows carry the statistic.
#pragma once

#include <limits>
#include <numbers>

#include "depstat/inference/routes.hpp"
#include "depstat/inference/spectral/chi_square_sum.hpp"
#include "depstat/inference/spectral/spectrum.hpp"

namespace depstat {

class SpectralNull {
 public:
  /// Borrows the spectra.
  SpectralNull(const Spectrum& x, const Spectrum& y, Index size)
      : x_(x),
        y_(y),
        n_(static_cast<double>(size)),
        weight_scale_(1 / std::sqrt(2 * x.squares) / std::sqrt(y.squares)),
        shape_(make_shape()),
        mean_(x.trace * y.trace / (n_ - 1)),
        deviation_(std::sqrt(
            (2 * x.squares * y.squares / (n_ * (n_ - 3))) +
            (std::pow(n_ * n_ / (n_ - 2) * x.diagonal_deviation * y.diagonal_deviation, 2) /
             (n_ - 1)))),
        log2_unit_(x.log2_unit + y.log2_unit - (2 * std::log2(n_))) {}

  /// For a statistic with mean 0 whose shape, of variance 1, was found otherwise. The spectra, as
  /// if of `size` rows, serve only to estimate the error.
  SpectralNull(const Spectrum& x, const Spectrum& y, double size, ChiSquareSum shape,
               const Scaled& deviation)
      : x_(x),
        y_(y),
        n_(size),
        weight_scale_(shape.weights().maxCoeff() / x.values[0] / y.values[0]),
        shape_(std::move(shape)),
        mean_(0),
        deviation_(deviation.value),
        log2_unit_(deviation.log2_unit) {}

  [[nodiscard]] NullCurve curve(double log2_unit) const {
    const double unit = std::exp2(log2_unit_ - log2_unit);
    return {.mean = mean_ * unit,
            .weights = shape_.weights() * (deviation_ * unit),
            .degrees = shape_.degrees()};
  }

  [[nodiscard]] PValue p_value(const Scaled& covariance) const {
    return {.log = covariance.value == 0 ? 0 : log_tail(standardise(covariance)),
            .route = Route::spectral,
            .deviate = standardise(covariance),
            .curve = curve(covariance.log2_unit)};
  }

  /// How many standard deviations a V-statistic lies above its mean under permutations.
  [[nodiscard]] double standardise(const Scaled& covariance) const {
    const double total = covariance.value * std::exp2(covariance.log2_unit - log2_unit_);
    // If no permutation moves the statistic, all tie with it.
    return deviation_ > 1e-9 * std::abs(mean_) ? (total - mean_) / deviation_
                                               : -std::numeric_limits<double>::infinity();
  }

  [[nodiscard]] double log_tail(double z) const { return shape_.log_tail(z); }

  /// Whether `log_tail` holds at z, and in the usual range of significance levels too.
  [[nodiscard]] bool holds(double z) const {
    return log_error(ordinary) <= most_ordinary_error &&
           (z <= ordinary || log_error(z) <= most_tail_error);
  }

  /// The log of an upper bound on the p-value. Cantelli's inequality always gives one. The tail at
  /// any lower z, widened by twice its error, gives a better one.
  [[nodiscard]] double log_bound(double z) const {
    if (z <= 0) return 0;
    const double lost =
        2 *
        ((x_.squares + x_.unresolved) * (y_.squares + y_.unresolved) - (x_.squares * y_.squares)) /
        (n_ * (n_ - 3));
    double bound =
        std::min(0.0, 0.1 - std::log1p(z * z / (1 + (lost / (deviation_ * deviation_)))));
    if (!holds(0)) return bound;
    for (double lower = ordinary, previous = 0; lower < z;) {
      lower = std::min(z, 2 * lower);
      const double widened = log_tail(lower) + std::numbers::ln2 + (2 * log_error(lower));
      if (widened >= previous) break;
      bound = std::min(bound, previous = widened);
    }
    return bound;
  }

 private:
  /// A z whose tail is between 0.02 and 0.03, whatever the weights.
  static constexpr double ordinary = 2.5;
  /// The limits on `log_error` there and beyond, from benchmarks/calibration.py.
  static constexpr double most_ordinary_error = 0.2;
  static constexpr double most_tail_error = 0.45;

  [[nodiscard]] bool is_degenerate() const { return x_.squares == 0 || y_.squares == 0; }

  /// An estimate of |log(true tail / approximate tail)| at z > 0.
  [[nodiscard]] double log_error(double z) const {
    if (is_degenerate()) return std::numeric_limits<double>::infinity();
    const double tilt = shape_.tilt(z);
    return eigenvector_error(tilt) + diagonal_error(tilt / deviation_) + entry_error(tilt) +
           length_error(tilt) + lattice_error(tilt);
  }

  [[nodiscard]] ChiSquareSum make_shape() const {
    if (is_degenerate())
      return {Eigen::ArrayXd::Constant(1, std::sqrt(0.5)), Eigen::ArrayXd::Ones(1)};
    const auto terms = [](const Spectrum& s) { return s.separate + (s.rest_count > 0 ? 1 : 0); };
    const auto value = [](const Spectrum& s, Index k) {
      return k < s.separate ? s.values[k] : s.rest_value;
    };
    const auto count = [](const Spectrum& s, Index k) { return k < s.separate ? 1 : s.rest_count; };
    Eigen::ArrayXd weights(terms(x_) * terms(y_));
    Eigen::ArrayXd degrees(weights.size());
    for (Index a = 0, k = 0; a < terms(x_); ++a) {
      for (Index b = 0; b < terms(y_); ++b, ++k) {
        weights[k] = value(x_, a) * value(y_, b);
        degrees[k] = count(x_, a) * count(y_, b);
      }
    }
    weights *= weight_scale_;
    return {std::move(weights), std::move(degrees)};
  }

  /// How unevenly the rows bear the eigenvectors that are in play, each by its part.
  struct Leverage {
    Moments moments;  ///< Of each row's weighted sum of squares, whose mean is 1.
    double paired_skew = 0;
    double chained_skew = 0;
  };

  static Leverage leverage(const Spectrum& spectrum, const Leading& parts) {
    Eigen::ArrayXd leverages = Eigen::ArrayXd::Zero(spectrum.shares.size());
    Leverage result;
    for (Index a = 0; a < spectrum.vectors.cols(); ++a) {
      leverages += parts[a] * spectrum.vectors.col(a).array().square();
      const LeadingPairs& skews = spectrum.skews[a];
      for (Index b = 0; b < block_width; ++b)
        result.paired_skew += parts[a] * parts[b] * parts.dot(skews.col(b).cwiseAbs2());
      result.chained_skew += parts[a] * std::pow(parts.dot(skews.diagonal()), 2);
    }
    result.moments = moments(leverages, spectrum.shares);
    return result;
  }

  [[nodiscard]] double eigenvector_error(double tilt) const {
    double total = 0;
    double spread = 0;
    double along_diagonals = 0;
    Leading x_parts = Leading::Zero();
    Leading y_parts = Leading::Zero();
    for (Index a = 0; a < block_width; ++a) {
      for (Index b = 0; b < block_width; ++b) {
        const double pull = 2 * tilt * weight_scale_ * x_.values[a] * y_.values[b];
        if (pull >= 1) return std::numeric_limits<double>::infinity();
        // The mean square that the tilt adds to each projection.
        const double excess = pull / (1 - pull);
        total += excess;
        spread += excess * excess;
        x_parts[a] += excess;
        y_parts[b] += excess;
        along_diagonals += x_.diagonal_shares[a] * excess * y_.diagonal_shares[b];
      }
    }
    spread /= total * total;
    x_parts /= total;
    y_parts /= total;
    const Leverage x = leverage(x_, x_parts);
    const Leverage y = leverage(y_, y_parts);
    const double x_variance = x.moments[2] - 1;
    const double y_variance = y.moments[2] - 1;

    const double without_replacement =
        std::max(x_parts.squaredNorm(), y_parts.squaredNorm()) * (1 + x_variance + y_variance) / 12;
    double error = total * total / n_ *
                   ((x_variance * y_variance / (8 * (1 + (2 * spread)))) + without_replacement);
    error += std::pow(total, 3) / n_ *
             ((x.paired_skew * y.paired_skew / 12) + (x.chained_skew * y.chained_skew / 8)) /
             ((1 + (2 * spread)) * (1 + (4 * spread)));
    // Where both diagonals follow eigenvectors, that chi-square is not central. This error is no
    // overestimate, so it counts threefold.
    const double shift = tilt / deviation_ * x_.diagonal_deviation * y_.diagonal_deviation;
    error += 1.5 * n_ * shift * shift * along_diagonals;
    double term = total / 2;
    for (Index k = 2; k <= moment_orders; ++k) {
      term *=
          total / n_ / static_cast<double>(2 * k) / (1 + (2 * static_cast<double>(k - 1) * spread));
      if (k > 2) error += term * x.moments[k] * y.moments[k];
    }
    return error;
  }

  [[nodiscard]] double diagonal_error(double tilt) const {
    const double unit = tilt * x_.diagonal_deviation * y_.diagonal_deviation;
    double error = 0;
    double term = n_ * unit;
    for (Index k = 2; k <= moment_orders; ++k)
      error +=
          (term *= unit / static_cast<double>(k)) * x_.diagonal_moments[k] * y_.diagonal_moments[k];
    return error;
  }

  /// If both leading eigenvectors take a few values, the statistic moves in steps, and the tail is
  /// off by half a step unless something blurs them. This error is no overestimate, as the others
  /// are by about three times, so it counts threefold.
  [[nodiscard]] double lattice_error(double tilt) const {
    const double weight = x_.values[0] * y_.values[0] * weight_scale_;
    const double projection = 1 / std::sqrt(1 - std::min(2 * tilt * weight, 0.999));
    const double step = x_.lattice.step * y_.lattice.step / std::sqrt(n_);
    const double others = (1 - (2 * weight * weight)) / std::pow(2 * weight * projection, 2);
    const double blur = std::max(0.0, x_.lattice.blur + y_.lattice.blur + others);
    return 1.5 * projection * step * std::exp(-2 * std::pow(std::numbers::pi / step, 2) * blur);
  }

  /// A permuted vector keeps its length, so its projections on many others are not independent.
  [[nodiscard]] double length_error(double tilt) const {
    const auto dominance = [](const Spectrum& s) {
      return (s.values.array().square() / s.squares).square().sum();
    };
    return std::pow(tilt, 4) * std::max(dominance(x_), dominance(y_)) / n_;
  }

  /// If both matrices are sparse, the statistic counts a few coincidences and is Poisson.
  [[nodiscard]] double entry_error(double tilt) const {
    const double unit = std::numbers::sqrt2 * tilt / n_;
    const EntryShape& a = x_.entries;
    const EntryShape& b = y_.entries;
    const double higher = unit * a.fourth * b.fourth * std::exp(unit * a.largest * b.largest) / 24;
    return tilt * tilt * unit * ((a.third * b.third / 6) + higher);
  }

  const Spectrum& x_;
  const Spectrum& y_;
  double n_;
  /// What turns the product of two eigenvalues into a weight of a sum with variance 1.
  double weight_scale_;
  ChiSquareSum shape_;
  double mean_;
  double deviation_;
  double log2_unit_;  ///< Of those two.
};

}  // namespace depstat
