// What a variant's calls say before any trait is seen, and the filters on that.
#pragma once

#include <optional>

#include "depstat/genetics/hardy_weinberg.hpp"
#include "depstat/genetics/variant.hpp"

namespace depstat::genetics {

/// Why a variant is not tested, after the ways in which a p-value is found.
enum class Outcome : std::uint8_t {
  spectral,
  gaussian,
  saddlepoint,
  no_calls,
  too_many_missing,
  constant_genotype,
  low_frequency,
  low_count,
  low_info,
  out_of_equilibrium,
  constant_trait,
  collinear,
  too_few_calls,
};

inline constexpr std::array method_names{"spectral", "gaussian", "saddlepoint"};
inline constexpr std::array reason_names{"no calls",
                                         "too many missing calls",
                                         "constant genotype",
                                         "low frequency",
                                         "low count",
                                         "low INFO",
                                         "out of Hardy-Weinberg equilibrium",
                                         "constant trait",
                                         "collinear with covariates",
                                         "too few calls"};
static_assert(method_names.size() == static_cast<std::size_t>(Outcome::no_calls));
static_assert(method_names.size() + reason_names.size() ==
              static_cast<std::size_t>(Outcome::too_few_calls) + 1);

/// Of the called samples, without weights.
struct Quality {
  Quality() = default;

  /// The samples of a `haploid` stratum have one allele, coded as two. `moments` are the sums of
  /// squares and products of the sides.
  Quality(const Variant& variant, std::span<const ByGenotype> strata,
          const std::vector<bool>& haploid, const Eigen::Matrix2d& moments)
      : scatter(moments) {
    double copies = 0;
    // What the squares would add up to if the genotypes were known; and their variance, over pq.
    double squares = 0;
    double variance = 0;
    double called = 0;
    double sum = 0;
    for (std::size_t s = 0; s < strata.size(); ++s) {
      const ByGenotype& counts = strata[s];
      const double size = total(counts);
      if (size == 0) continue;
      const Pair sums = sides_of(counts);
      alleles += size * (haploid[s] ? 1 : 2);
      copies += sums[0] / (haploid[s] ? 2 : 1);
      scatter -= sums * sums.transpose() / size;
      squares += counts[1] + (4 * counts[2]);
      variance += size * (haploid[s] ? 4 : 2);
      called += size;
      sum += sums[0];
      for (Index k = 0; k < 3 && !haploid[s] && variant.has_chances(); ++k) diploid[k] += counts[k];
    }
    frequency = copies / alleles;
    minor = std::min(copies, alleles - copies);
    varies = scatter(0, 0) > 1e-10 * moments(0, 0);
    if (!variant.is_imputed() || minor == 0) return;
    variance *= frequency * (1 - frequency);
    info = std::clamp(variant.has_chances() ? 1 - ((squares - moments(0, 0)) / variance)
                                            : (moments(0, 0) - (sum * sum / called)) / variance,
                      0.0, 1.0);
  }

  double alleles = 0;
  double frequency = 0;
  /// The copies of the rarer allele.
  double minor = 0;
  /// IMPUTE's score; or for a dosage alone, MaCH's r².
  double info = 1;
  /// The genotypes of the diploid samples. A dosage alone does not tell them.
  ByGenotype diploid{};
  /// Within the strata.
  Eigen::Matrix2d scatter = Eigen::Matrix2d::Zero();
  bool varies = false;
};

struct Filters {
  double min_frequency = 0;
  double min_count = 0;
  double max_missing = 1;
  double min_info = 0;
  /// The least p-value of Hardy-Weinberg proportions.
  double hwe = 0;

  /// `missing` is the share of samples without a call.
  [[nodiscard]] std::optional<Outcome> reason(const Quality& quality, double missing) const {
    if (quality.alleles == 0) return Outcome::no_calls;
    if (missing > max_missing) return Outcome::too_many_missing;
    if (!quality.varies) return Outcome::constant_genotype;
    if (quality.minor / quality.alleles < min_frequency) return Outcome::low_frequency;
    if (quality.minor < min_count) return Outcome::low_count;
    if (quality.info < min_info) return Outcome::low_info;
    if (hwe > 0 && hardy_weinberg(rounded(quality.diploid)) < hwe)
      return Outcome::out_of_equilibrium;
    return std::nullopt;
  }
};

}  // namespace depstat::genetics
