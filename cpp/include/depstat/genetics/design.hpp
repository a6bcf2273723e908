// Strata, covariates and weights that some traits share, and a genotype's least-squares fit on
// them.
//
// The fit is over the called samples. It needs the genotype's products with the covariates, and a
// pass over the missing calls.
#pragma once

#include <optional>

#include "depstat/genetics/filters.hpp"
#include "depstat/genetics/partition.hpp"

namespace depstat::genetics {

using Table = Eigen::Array<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

/// Adds `factor` times one run of numbers to another.
inline void add_scaled(double* to, const double* from, double factor, Index count) {
  for (Index k = 0; k < count; k += simd::lanes)
    simd::store(to + k, simd::load(to + k) + (factor * simd::load(from + k)));
}

/// Its arrays have an entry for each sample that is used, at the sample's position.
class Design {
 public:
  struct Inputs {
    std::vector<Row> samples;
    /// Numbered from 0. The samples of a `haploid` stratum have one allele, coded as two.
    std::vector<Row> strata;
    std::vector<bool> haploid;
    /// Of mean 1; or none, for ordinary least squares.
    Eigen::ArrayXd weights;
    /// A row for each, of unit variance.
    Table covariates;
    /// A row for each trait that ordinary least squares fits, scaled so that its usual size is 1.
    Table responses;
  };

  /// A variant's fit, and the space to find it in.
  struct Fit {
    /// Nothing if the variant can be tested.
    std::optional<Outcome> reason;
    ByGenotype counts{};
    ByGenotype weights{};
    Quality quality;
    /// The weighted sums of squares and products of what the fit leaves.
    Eigen::Matrix2d scatter;
    /// Whether it leaves more of the heterozygotes than the allele count explains.
    bool has_dominance = false;
    /// The called samples less the fitted terms, and their weight likewise.
    double degrees = 0;
    double free_weight = 0;
    /// For each response, the sum of squares of its residual, and its product with the genotype's.
    std::vector<double> squares;
    std::vector<Pair> products;
    /// The fit is an intercept for each stratum, and a slope for each covariate.
    std::vector<Pair> intercepts;
    std::vector<Pair> slopes;
    /// The positions without a call, and their fitted genotypes.
    std::vector<Row> missing;
    std::vector<Pair> imputed;
    std::vector<ByGenotype> stratum_counts;
    std::vector<ByGenotype> stratum_weights;
    /// Each stratum's weighted sums of the covariates and responses.
    Table sums;
    /// The covariates' rows of the weighted Gram matrix, and then of its Cholesky factor.
    Table factor;
    std::vector<Pair> whitened;

    [[nodiscard]] double called() const { return total(counts); }
    [[nodiscard]] double weight() const { return total(weights); }
  };

  /// The responses meet `response_sides` sides of the genotype.
  Design(Inputs inputs, Index sample_count, Index response_sides, Columns& columns)
      : samples(std::move(inputs.samples), sample_count),
        strata(samples, inputs.strata, {}, columns),
        covariates(inputs.covariates.rows()),
        responses_(inputs.responses.rows()),
        haploid_(std::move(inputs.haploid)),
        width_(round_up(covariates + responses_, simd::lanes)),
        stride_(width_ > simd::lanes ? width_ : covariates + responses_),
        rows_((size() * stride_) + simd::lanes, 0) {
    if (inputs.weights.size() > 0)
      weighted_.emplace(samples, inputs.strata, inputs.weights, columns);
    masks_.resize(round_up(sample_count, dosage_lanes));
    sample_weights_.resize(weighted_ ? masks_.size() : 0);
    for (Row p = 0; p < size(); ++p) {
      masks_[samples.numbers[p]] = 0xFFFF;
      if (weighted_) sample_weights_[samples.numbers[p]] = static_cast<float>(weight(p));
    }
    const auto add = [&](Eigen::ArrayXd values, double error, Index sides) {
      columns_.push_back(columns.add(samples.numbers, values, error, sides));
    };
    // A covariate's rounding moves the slope by far less, and the less the more samples there are.
    const double error = std::min(6e-5, 1e-9 * static_cast<double>(size()));
    for (Index j = 0; j < covariates; ++j) {
      Eigen::ArrayXd column = inputs.covariates.row(j);
      if (weighted_) column *= inputs.weights;
      add(std::move(column), error, 2);
    }
    for (Index t = 0; t < responses_; ++t) add(inputs.responses.row(t), 1e-11, response_sides);
    for (Row p = 0; p < size(); ++p) {
      for (Index j = 0; j < covariates; ++j) rows_[(p * stride_) + j] = inputs.covariates(j, p);
      for (Index t = 0; t < responses_; ++t)
        rows_[(p * stride_) + covariates + t] = inputs.responses(t, p);
    }
    sum_anew([](Row /*position*/) { return true; }, whole_);
  }

  [[nodiscard]] Index size() const { return samples.size(); }
  [[nodiscard]] const double* covariates_of(Row position) const {
    return rows_.data() + (position * stride_);
  }

  void fit(Variant& variant, const Filters& filters, Fit& fit) const {
    samples.locate(variant.missing(), fit.missing);
    for (const Row p : fit.missing) {
      for (Index k = 0; k < stride_; k += 8) __builtin_prefetch(covariates_of(p) + k);
    }
    count(variant, fit);
    fit.reason = filters.reason(
        fit.quality, static_cast<double>(fit.missing.size()) / static_cast<double>(size()));
    if (fit.reason) return;
    fit.sums = whole_.sums;
    fit.factor = whole_.factor;
    fit.squares = whole_.squares;
    accumulate(fit.missing, -1, fit);
    // The subtraction loses digits if the missing calls took nearly all of a sum of squares.
    bool is_lost = false;
    for (Index t = 0; t < responses_; ++t)
      is_lost = is_lost || fit.squares[t] < 1e-4 * whole_.squares[t];
    if (is_lost) sum_anew([&](Row p) { return variant.is_called(samples.numbers[p]); }, fit);
    project(variant, fit);
  }

  /// The scatter of the `plain` fit's residuals under this design's weights, scaled to a mean of 1:
  /// the variance of an ordinary score if the weights are the samples' variances.
  [[nodiscard]] Eigen::Matrix2d sandwich(const Fit& plain, const Fit& own) const {
    Eigen::Matrix2d scatter = own.scatter;
    const auto gap_along = [&](const double* row, Index from) {
      Pair gap = Pair::Zero();
      for (Index j = from; j < covariates; ++j) gap += row[j] * (plain.slopes[j] - own.slopes[j]);
      return gap;
    };
    for (Index j = 0; j < covariates; ++j) {
      const Pair gap = gap_along(&own.factor(j, 0), j);
      scatter += gap * gap.transpose();
    }
    for (Index s = 0; s < strata.size(); ++s) {
      const double own_weight = total(own.stratum_weights[s]);
      if (total(own.stratum_counts[s]) == 0) continue;
      const Pair gap = plain.intercepts[s] - own.intercepts[s] +
                       (gap_along(own.sums.row(s).data(), 0) / own_weight);
      scatter += own_weight * gap * gap.transpose();
    }
    return scatter * (own.called() / own.weight());
  }

  Samples samples;
  Partition strata;
  Index covariates;

 private:
  [[nodiscard]] double weight(Row position) const {
    return weighted_ ? weighted_->weight(position) : 1;
  }

  void count(Variant& variant, Fit& fit) const {
    strata.sum(variant, samples, fit.missing, fit.stratum_counts);
    fit.stratum_weights = fit.stratum_counts;
    if (weighted_) weighted_->sum(variant, samples, fit.missing, fit.stratum_weights);
    fit.counts = fit.weights = {};
    for (Index s = 0; s < strata.size(); ++s) {
      for (Index copies = 0; copies < 3; ++copies) {
        if (fit.stratum_counts[s][copies] == 0) fit.stratum_weights[s][copies] = 0;
        fit.counts[copies] += fit.stratum_counts[s][copies];
        fit.weights[copies] += fit.stratum_weights[s][copies];
      }
    }
    const auto moments = [&](const ByGenotype& sums, const auto& weights) {
      if (variant.is_imputed()) return variant.moments(weights);
      return Eigen::Matrix2d{{sums[1] + (4 * sums[2]), sums[1]}, {sums[1], sums[1]}};
    };
    fit.scatter = moments(fit.counts, masks_);
    fit.quality = Quality(variant, fit.stratum_counts, haploid_, fit.scatter);
    if (weighted_) fit.scatter = moments(fit.weights, sample_weights_);
  }

  template <class Predicate>
  void sum_anew(const Predicate& is_wanted, Fit& fit) const {
    fit.sums.setZero(strata.size(), width_);
    fit.factor.setZero(round_up(covariates, block), width_);
    fit.squares.assign(width_, 0);
    std::vector<Row> some;
    for (Row p = 0; p < size(); ++p) {
      if (is_wanted(p)) some.push_back(p);
      if (some.size() < 256 && p + 1 < size()) continue;
      accumulate(some, 1, fit);
      some.clear();
    }
  }

  /// Adds samples to the sums, the Gram matrix and the responses' squares, or takes them out.
  void accumulate(std::span<const Row> some, double sign, Fit& fit) const {
    for (const Row p : strata.size() > 1 ? some : std::span<const Row>())
      add_scaled(fit.sums.row(strata.part(p)).data(), covariates_of(p), sign * weight(p), width_);
    for (Index k = 0; k < width_; k += simd::lanes) {
      simd::Pack sum{};
      simd::Pack squares{};
      for (const Row p : some) {
        const simd::Pack values = simd::load(covariates_of(p) + k);
        sum += weight(p) * values;
        squares += values * values;
      }
      if (strata.size() == 1)
        simd::store(&fit.sums(0, k), simd::load(&fit.sums(0, k)) + (sign * sum));
      for (Index first = 0; first < std::min(covariates, k + simd::lanes); first += block) {
        std::array<simd::Pack, block> sums{};
        for (const Row p : some) {
          const double* row = covariates_of(p);
          const simd::Pack weighted = weight(p) * simd::load(row + k);
          simd::unroll<block>([&](auto j) { sums[j] += row[first + j] * weighted; });
        }
        for (Index j = 0; j < block; ++j) {
          double* to = &fit.factor(first + j, k);
          simd::store(to, simd::load(to) + (sign * sums[j]));
        }
      }
      for (Index j = std::max(k, covariates); j < k + simd::lanes; ++j)
        fit.squares[j - covariates] += sign * squares[j - k];
    }
  }

  /// Takes out each stratum's mean, and then one covariate after another.
  void project(const Variant& variant, Fit& fit) const {
    fit.whitened.resize(covariates);
    fit.products.resize(responses_);
    for (Index j = 0; j < covariates; ++j) fit.whitened[j] = variant.sums(columns_[j]);
    for (Index t = 0; t < responses_; ++t) fit.products[t] = variant.sums(columns_[covariates + t]);
    // Removes the part that follows a unit vector, given its products with genotype and columns.
    const auto remove = [&](const Pair& genotype, const double* row, double scale, Index from) {
      fit.scatter -= scale * genotype * genotype.transpose();
      for (Index j = from; j < covariates; ++j) {
        const Index begin = j - (j % simd::lanes);
        add_scaled(&fit.factor(j, begin), row + begin, -scale * row[j], width_ - begin);
        fit.whitened[j] -= scale * row[j] * genotype;
      }
      for (Index t = 0; t < responses_; ++t) {
        fit.products[t] -= scale * row[covariates + t] * genotype;
        fit.squares[t] -= scale * row[covariates + t] * row[covariates + t];
      }
    };
    fit.degrees = fit.free_weight = 0;
    fit.intercepts.assign(strata.size(), Pair::Zero());
    for (Index s = 0; s < strata.size(); ++s) {
      const ByGenotype& weights = fit.stratum_weights[s];
      const double count = total(fit.stratum_counts[s]);
      if (count == 0) continue;
      const Pair sums = sides_of(weights);
      remove(sums, fit.sums.row(s).data(), 1 / total(weights), 0);
      fit.intercepts[s] = sums / total(weights);
      fit.degrees += count - 1;
      fit.free_weight += total(weights) * (1 - (1 / count));
    }
    const Eigen::Matrix2d within = fit.scatter;
    const double weight_of_one = fit.free_weight / fit.degrees;
    for (Index j = 0; j < covariates; ++j) {
      // The called samples, or the strata, can make a covariate redundant.
      const bool is_new = fit.factor(j, j) > 1e-10 * whole_.factor(j, j);
      const double scale = is_new ? 1 / std::sqrt(fit.factor(j, j)) : 0;
      fit.factor.row(j) *= scale;
      fit.whitened[j] *= scale;
      remove(fit.whitened[j], &fit.factor(j, 0), 1, j + 1);
      fit.degrees -= is_new ? 1 : 0;
    }
    fit.free_weight = weight_of_one * fit.degrees;
    // Below this share, what is left is the rounding of the covariates.
    constexpr double least = 1e-5;
    if (!(fit.scatter(0, 0) > least * within(0, 0))) fit.reason = Outcome::collinear;
    if (fit.degrees < 2) fit.reason = Outcome::too_few_calls;
    const double dominance =
        fit.scatter(1, 1) - (fit.scatter(0, 1) * fit.scatter(0, 1) / fit.scatter(0, 0));
    fit.has_dominance =
        std::ranges::min(fit.counts) >= 0.5 && dominance > least * std::min(within(1, 1), 1e4);
    impute(fit);
  }

  void impute(Fit& fit) const {
    fit.slopes = fit.whitened;
    for (Index j = covariates; j-- > 0;) {
      for (Index k = j + 1; k < covariates; ++k) fit.slopes[j] -= fit.factor(j, k) * fit.slopes[k];
      fit.slopes[j] *= fit.factor(j, j) > 0 ? 1 / fit.factor(j, j) : 0;
    }
    const auto along = [&](const double* row) {
      Pair sum = Pair::Zero();
      for (Index j = 0; j < covariates; ++j) sum += row[j] * fit.slopes[j];
      return sum;
    };
    for (Index s = 0; s < strata.size(); ++s) {
      if (total(fit.stratum_counts[s]) > 0)
        fit.intercepts[s] -= along(fit.sums.row(s).data()) / total(fit.stratum_weights[s]);
    }
    fit.imputed.resize(fit.missing.size());
    for (std::size_t k = 0; k < fit.missing.size(); ++k)
      fit.imputed[k] =
          fit.intercepts[strata.part(fit.missing[k])] + along(covariates_of(fit.missing[k]));
  }

  /// The rows of the Gram matrix that are summed at once.
  static constexpr Index block = simd::lanes;

  Index responses_;
  std::vector<bool> haploid_;
  std::optional<Partition> weighted_;
  /// For each genotyped sample: whether it is used, and its weight.
  std::vector<std::uint16_t> masks_;
  std::vector<float> sample_weights_;
  /// Each sample's covariates and responses. Narrow rows have no padding, to stay in cache; what a
  /// load takes from the next row reaches no result.
  Index width_;
  Index stride_;
  Buffer<double> rows_;
  std::vector<Index> columns_;
  Fit whole_;
};

}  // namespace depstat::genetics
