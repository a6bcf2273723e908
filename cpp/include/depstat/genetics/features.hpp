// A trait as a few features, and their scores: products with what the design leaves of a genotype.
#pragma once

#include "depstat/genetics/design.hpp"

namespace depstat::genetics {

/// One variant's scores, and the variance of each feature in a called sample of weight 1.
struct Scores {
  std::vector<Pair> products;
  std::vector<double> variances;
};

class Features {
 public:
  /// `values` has a row for each feature. Each is rounded to within its error, and meets so many
  /// sides of the genotype.
  Features(const Eigen::Ref<const Table>& values, std::span<const double> errors,
           std::span<const Index> sides, const Design& design, Columns& columns)
      : size_(values.rows()),
        width_(round_up(size_, step)),
        rows_(design.size() * width_),
        stratum_sums_(Table::Zero(design.stratum_count(), width_)),
        covariate_sums_(Table::Zero(design.covariates, width_)),
        squares_(Eigen::ArrayXd::Zero(width_)) {
    Table rounded(size_, design.size());
    for (Index k = 0; k < size_; ++k) {
      Eigen::ArrayXd column = values.row(k);
      first_column_ = columns.add(design.samples, column, errors[k], sides[k]) - k;
      rounded.row(k) = column;
    }
    Eigen::ArrayXd row = Eigen::ArrayXd::Zero(width_);
    for (Row p = 0; size_ > 0 && p < design.size(); ++p) {
      for (Index k = 0; k < size_; ++k)
        row[k] = rows_[(p * width_) + k] = static_cast<float>(rounded(k, p));
      squares_ += row.square();
      add_scaled(&stratum_sums_(design.strata[p], 0), row.data(), 1, width_);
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
    for (Index first = 0; first < size_; first += step) {
      // The products with the two fitted sides, the sums and the sums of squares.
      std::array<std::array<Pack, 2>, 4> called{};
      const auto add = [&](const auto* row, const Pair& fitted, double count, double squares) {
        simd::unroll<2>([&](auto half) {
          const Pack values = simd::load(row + first + (half * simd::lanes));
          called[0][half] += fitted[0] * values;
          called[1][half] += fitted[1] * values;
          called[2][half] += count * values;
          called[3][half] += squares * values * values;
        });
      };
      for (Index s = 0; s < stratum_sums_.rows(); ++s)
        add(&stratum_sums_(s, 0), fit.intercepts[s], 1, 0);
      for (Index j = 0; j < covariate_sums_.rows(); ++j)
        add(&covariate_sums_(j, 0), fit.slopes[j], 0, 0);
      for (std::size_t m = 0; m < fit.missing.size(); ++m)
        add(&rows_[fit.missing[m] * width_], -fit.imputed[m], -1, -1);
      const auto sums = std::bit_cast<std::array<std::array<double, step>, 4>>(called);
      const double per_weight = 1 / fit.weight();
      const double per_free_weight = 1 / fit.free_weight;
      for (Index j = 0, k = first; j < step && k < size_; ++j, ++k) {
        scores.products[k] = variant.sums(first_column_ + k) - Pair(sums[0][j], sums[1][j]);
        const double squares = squares_[k] + sums[3][j] - (sums[2][j] * sums[2][j] * per_weight);
        const bool varies = squares > 1e-6 * squares_[k];
        scores.variances[k] = varies ? squares * per_free_weight : 0;
        if (!varies) scores.products[k].setZero();
      }
    }
  }

 private:
  static constexpr Index step = 2 * simd::lanes;

  Index size_;
  Index width_;
  Index first_column_ = 0;
  std::vector<float> rows_;
  Table stratum_sums_;
  Table covariate_sums_;
  Eigen::ArrayXd squares_;
};

}  // namespace depstat::genetics
