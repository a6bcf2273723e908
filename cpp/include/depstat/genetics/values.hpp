// Passes over a trait's own values, for the few variants that features do not describe well enough.
#pragma once

#include "depstat/genetics/design.hpp"
#include "depstat/genetics/tails.hpp"

namespace depstat::genetics {

class Values {
 public:
  /// In ascending order, with the position of each. Spread is measured between `low` and `high`.
  Values(std::span<const double> sorted, std::span<const Row> positions, double low, double high,
         const Design& design)
      : low_(low), high_(high) {
    entries_.reserve(sorted.size());
    Index run = 0;
    for (std::size_t k = 0; k < sorted.size(); ++k) {
      entries_.emplace_back(sorted[k], design.samples.numbers[positions[k]],
                            design.strata.part(positions[k]));
      run = k > 0 && sorted[k] == sorted[k - 1] ? run + 1 : 1;
      largest_tie_ = std::max(largest_tie_, run);
    }
  }

  [[nodiscard]] bool is_constant(Variant& variant, const Design::Fit& fit) const {
    if (fit.called() > static_cast<double>(largest_tie_)) return false;
    const auto is_called = [&](const Entry& entry) { return variant.is_called(entry.sample); };
    return std::ranges::find_if(entries_, is_called)->value ==
           std::find_if(entries_.rbegin(), entries_.rend(), is_called)->value;
  }

  /// The exact distance correlation with the genotype, centred within strata, in O(n).
  ///
  /// With D(t) the sum of the centred sides over the values up to t, and F their share,
  /// n² dCov² = 2 ∫ |D|² and dVar² = 8 ∫∫ F(s)² (1 - F(t))² over s < t.
  [[nodiscard]] double dcor(Variant& variant, const Design::Fit& fit) const {
    const std::vector<Pair> means = stratum_means(fit);
    const double share = 1 / fit.called();
    // Beyond the called samples the sums are 0 but for rounding, which a huge gap would magnify.
    auto end = entries_.end() - 1;
    while (!variant.is_called(end->sample)) --end;
    return variant.with_calls([&](const auto& call_of) {
      Pair sums = Pair::Zero();
      Pair integrals = Pair::Zero();
      double below = 0;
      double squares_below = 0;
      double norm = 0;
      for (auto entry = entries_.begin(); entry != end; ++entry) {
        const Call call = call_of(entry->sample);
        const double gap = entry[1].value - entry->value;
        sums += call.sides - call.is_called * means[entry->stratum];
        below += call.is_called * share;
        integrals += gap * sums.cwiseAbs2();
        const double square = below * below * gap;
        norm += (1 - below) * (1 - below) * gap * ((2 * squares_below) + square);
        squares_below += square;
      }
      return std::sqrt(share * integrals.sum() / (fit.quality.scatter.norm() * std::sqrt(norm)));
    });
  }

  /// The test of the distances from the median, once each genotype has lost its mean.
  [[nodiscard]] double log_spread_after_shifts(Variant& variant, const Design::Fit& fit) const {
    const std::vector<Pair> means = stratum_means(fit);
    const auto for_called = [&](const auto& body) {
      variant.with_calls([&](const auto& call_of) {
        for (const Entry& entry : entries_) {
          if (const Call call = call_of(entry.sample); call.is_called > 0)
            body(std::clamp(entry.value, low_, high_), call.sides - means[entry.stratum]);
        }
      });
    };
    // Both combinations of the sides have a sum of squares of 1, and their product is 0.
    const Eigen::Matrix2d& scatter = fit.quality.scatter;
    const Pair additive(1 / std::sqrt(scatter(0, 0)), 0);
    Pair dominance(-scatter(0, 1) / scatter(0, 0), 1);
    dominance *= fit.has_dominance ? 1 / std::sqrt(dominance.dot(scatter * dominance)) : 0;
    const double median = entries_[entries_.size() / 2].value;
    Pair score = Pair::Zero();
    for_called([&](double value, const Pair& centred) { score += (value - median) * centred; });
    const Pair slopes = additive * additive.dot(score) + dominance * dominance.dot(score);
    score.setZero();
    Pair sums = Pair::Zero();
    for_called([&](double value, const Pair& centred) {
      const double distance = std::abs(value - median - slopes.dot(centred));
      score += distance * centred;
      sums += Pair(distance, distance * distance);
    });
    const double variance = (sums[1] - (sums[0] * sums[0] / fit.called())) / fit.called();
    if (!(variance > 0)) return 0;
    const double trend = std::pow(additive.dot(score), 2) / variance;
    const double log_trend = log_normal_tails(std::sqrt(trend));
    if (!fit.has_dominance) return log_trend;
    return log_either(log_trend, -(trend + (std::pow(dominance.dot(score), 2) / variance)) / 2);
  }

 private:
  struct Entry {
    double value;
    Row sample;
    Row stratum;
  };

  static std::vector<Pair> stratum_means(const Design::Fit& fit) {
    std::vector<Pair> means;
    means.reserve(fit.stratum_counts.size());
    for (const ByGenotype& counts : fit.stratum_counts)
      means.emplace_back(sides_of(counts) / std::max(1.0, total(counts)));
    return means;
  }

  std::vector<Entry> entries_;
  double low_;
  double high_;
  Index largest_tie_ = 0;
};

}  // namespace depstat::genetics
