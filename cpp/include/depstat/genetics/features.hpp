// A trait as a few features, and their scores: products with what the design leaves of a genotype.
#pragma once

#include "depstat/genetics/design.hpp"

namespace depstat::genetics {

/// One variant's scores, and the variance of each feature in a called sample of weight 1.
struct Scores {
  std::vector<Pair> products;
  std::vector<double> variances;
  /// The part of each that the missing calls took beyond their share.
  std::vector<double> losses;
};

class Features {
 public:
  using Values = Eigen::Array<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

  /// `values` has a row for each feature. Each is rounded to within its error or to 16 bits, and
  /// meets so many sides of the genotype.
  Features(const Eigen::Ref<const Values>& values, std::span<const double> errors, Index sides,
           const Design& design, Columns& columns)
      : size_(values.rows()),
        width_(size_ > 32 ? round_up(size_, 32)
                          : std::max<Index>(simd::lanes, std::bit_ceil<std::size_t>(size_))),
        rows_(design.size() * width_, 0),
        units_(size_),
        stratum_sums_(Table::Zero(design.strata.size(), width_)),
        covariate_sums_(Table::Zero(design.covariates, width_)),
        squares_(Eigen::ArrayXd::Zero(width_)) {
    Eigen::ArrayXd column;
    std::vector<Eigen::ArrayX<std::int16_t>> rounded;
    for (Index k = 0; k < size_; ++k) {
      column = values.row(k).cast<double>();
      first_column_ = columns.add(design.samples.numbers, column, errors[k], sides, 2) - k;
      units_[k] = columns.last_unit();
      rounded.emplace_back((column * (1 / units_[k])).rint().cast<std::int16_t>());
    }
    Eigen::ArrayXd row(width_);
    for (Row p = 0; size_ > 0 && p < design.size(); ++p) {
      for (Index k = 0; k < size_; ++k) rows_[(p * width_) + k] = rounded[k][p];
    }
    for (Row p = 0; size_ > 0 && p < design.size(); ++p) {
      for (Index k = 0; k < width_; k += simd::lanes)
        simd::store(&row[k], load(&rows_[(p * width_) + k]));
      squares_ += row.square();
      add_scaled(&stratum_sums_(design.strata.part(p), 0), row.data(), 1, width_);
      for (Index j = 0; j < design.covariates; ++j)
        add_scaled(&covariate_sums_(j, 0), row.data(), design.covariates_of(p)[j], width_);
    }
  }

  [[nodiscard]] Index size() const { return size_; }

  /// A sum over the called samples is one over all, less one over the missing calls. It leaves room
  /// for one more score at the end.
  void score(const Variant& variant, const Design::Fit& fit, Scores& scores) const {
    using simd::Pack;
    scores.products.resize(size_ + 1);
    scores.variances.resize(size_ + 1);
    scores.losses.resize(size_ + 1);
    for (const Row p : fit.missing) __builtin_prefetch(rows_.data() + (p * width_));
    const double per_size = 1 / (fit.called() + static_cast<double>(fit.missing.size()));
    const double per_weight = 1 / fit.weight();
    const double per_free_weight = 1 / fit.free_weight;
    for (Index first = 0; first < size_; first += simd::lanes) {
      // The products with the two fitted sides, the sums and the sums of squares.
      std::array<Pack, 4> sums{};
      const auto add = [&](const auto* row, const Pair& fitted, double count, double squares) {
        const Pack values = load(row + first);
        sums[0] += fitted[0] * values;
        sums[1] += fitted[1] * values;
        sums[2] += count * values;
        sums[3] += squares * values * values;
      };
      for (Index s = 0; s < stratum_sums_.rows(); ++s)
        add(&stratum_sums_(s, 0), fit.intercepts[s], 1, 0);
      for (Index j = 0; j < covariate_sums_.rows(); ++j)
        add(&covariate_sums_(j, 0), fit.slopes[j], 0, 0);
      for (std::size_t m = 0; m < fit.missing.size(); ++m)
        add(&rows_[fit.missing[m] * width_], -fit.imputed[m], -1, -1);
      for (Index j = 0, k = first; j < simd::lanes && k < size_; ++j, ++k) {
        scores.products[k] =
            variant.sums(first_column_ + k) - (units_[k] * Pair(sums[0][j], sums[1][j]));
        const double squares = squares_[k] + sums[3][j] - (sums[2][j] * sums[2][j] * per_weight);
        const bool varies = squares > 1e-6 * squares_[k];
        scores.variances[k] = varies ? squares * per_free_weight * units_[k] * units_[k] : 0;
        scores.losses[k] = (squares_[k] * per_size - squares * per_weight) * units_[k] * units_[k];
        if (!varies) scores.products[k].setZero();
      }
    }
  }

 private:
  static simd::Pack load(const double* from) { return simd::load(from); }
  static simd::Pack load(const std::int16_t* from) {
#ifdef __AVX512F__
    return _mm512_cvtepi32_pd(_mm256_cvtepi16_epi32(_mm_loadu_epi16(from)));
#elif defined(__AVX2__)
    return _mm256_cvtepi32_pd(_mm_cvtepi16_epi32(_mm_loadu_si64(from)));
#else
    return simd::Pack{static_cast<double>(from[0]), static_cast<double>(from[1])};
#endif
  }

  Index size_;
  /// A row crosses no line of cache.
  Index width_;
  Index first_column_ = 0;
  /// Each sample's features as multiples of their units. The sums below are of these.
  Buffer<std::int16_t> rows_;
  Eigen::ArrayXd units_;
  Table stratum_sums_;
  Table covariate_sums_;
  Eigen::ArrayXd squares_;
};

}  // namespace depstat::genetics
