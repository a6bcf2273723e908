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
    const auto is_called = [&](const Entry& entry) {
      return variant.copies()[entry.sample] != Variant::no_call;
    };
    return std::ranges::find_if(entries_, is_called)->value ==
           std::find_if(entries_.rbegin(), entries_.rend(), is_called)->value;
  }

  /// The exact distance correlation with the genotype, centred within strata, in O(n).
  ///
  /// With D(t) the sum of the centred indicators x >= 1 and x >= 2 over the values up to t, and F
  /// their share, n² dCov² = 4 ∫ |D|² and dVar² = 8 ∫∫ F(s)² (1 - F(t))² over s < t.
  [[nodiscard]] double dcor(Variant& variant, const Design::Fit& fit) const {
    std::vector<std::array<Eigen::Vector4d, 4>> steps(fit.intercepts.size());
    const double share = 1 / fit.called();
    Eigen::Matrix2d scatter = Eigen::Matrix2d::Zero();
    for (std::size_t s = 0; s < steps.size(); ++s) {
      const ByGenotype& counts = fit.stratum_counts[s];
      const Pair mean =
          Pair(counts[1] + counts[2], counts[2]) / std::max(1.0, Design::total(counts));
      for (Index copies = 0; copies < 3; ++copies) {
        const Pair centred = Pair(copies > 0, copies > 1) - mean;
        steps[s][copies] = {centred[0], centred[1], share, 0};
        scatter += counts[copies] * centred * centred.transpose();
      }
      steps[s][Variant::no_call].setZero();
    }
    // Beyond the called samples the sums are 0 but for rounding, which a huge gap would magnify.
    const std::uint8_t* calls = variant.copies();
    auto end = entries_.end() - 1;
    while (calls[end->sample] == Variant::no_call) --end;
    Pair indicators = Pair::Zero();
    Pair integrals = Pair::Zero();
    double below = 0;
    double squares_below = 0;
    double norm = 0;
    for (auto entry = entries_.begin(); entry != end; ++entry) {
      const Eigen::Vector4d& step = steps[entry->stratum][calls[entry->sample]];
      const double gap = entry[1].value - entry->value;
      indicators += step.head<2>();
      below += step[2];
      integrals += gap * indicators.cwiseAbs2();
      const double square = below * below * gap;
      norm += (1 - below) * (1 - below) * gap * ((2 * squares_below) + square);
      squares_below += square;
    }
    return std::sqrt(share * integrals.sum() / (scatter.norm() * std::sqrt(norm)));
  }

  /// The test of the distances from the median, once each genotype has lost its mean.
  [[nodiscard]] double log_spread_after_shifts(Variant& variant, const Design::Fit& fit) const {
    const auto for_called = [&](const auto& body) {
      const std::uint8_t* calls = variant.copies();
      for (const Entry& entry : entries_) {
        if (const Index copies = calls[entry.sample]; copies != Variant::no_call)
          body(std::clamp(entry.value, low_, high_), copies, entry.stratum);
      }
    };
    ByGenotype centres{};
    for_called([&](double value, Index copies, Row /*stratum*/) { centres[copies] += value; });
    const double offset =
        entries_[entries_.size() / 2].value - (Design::total(centres) / fit.called());
    for (Index copies = 0; copies < 3; ++copies)
      centres[copies] = (centres[copies] / fit.counts[copies]) + offset;
    std::vector<Pair> means(fit.stratum_counts.size());
    std::ranges::transform(fit.stratum_counts, means.begin(), [](const ByGenotype& counts) -> Pair {
      return Pair(counts[1] + (2 * counts[2]), counts[1]) / Design::total(counts);
    });
    Pair score = Pair::Zero();
    Pair sums = Pair::Zero();
    Eigen::Matrix2d scatter = Eigen::Matrix2d::Zero();
    for_called([&](double value, Index copies, Row stratum) {
      const double distance = std::abs(value - centres[copies]);
      const Pair centred = Pair(copies, copies % 2) - means[stratum];
      score += distance * centred;
      sums += Pair(distance, distance * distance);
      scatter += centred * centred.transpose();
    });
    const double variance = (sums[1] - (sums[0] * sums[0] / fit.called())) / fit.called();
    if (!(variance > 0)) return 0;
    const double trend = score[0] * score[0] / (scatter(0, 0) * variance);
    const double log_trend = log_normal_tails(std::sqrt(trend));
    if (!fit.has_dominance) return log_trend;
    const Pair side(-scatter(0, 1) / scatter(0, 0), 1);
    return log_either(
        log_trend,
        -(trend + (std::pow(side.dot(score), 2) / (side.dot(scatter * side) * variance))) / 2);
  }

 private:
  struct Entry {
    double value;
    Row sample;
    Row stratum;
  };

  std::vector<Entry> entries_;
  double low_;
  double high_;
  Index largest_tie_ = 0;
};

}  // namespace depstat::genetics
