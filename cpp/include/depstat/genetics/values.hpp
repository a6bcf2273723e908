// Passes over a trait's own values, for the few variants that features do not describe well enough.
#pragma once

#include "depstat/genetics/design.hpp"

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

  /// The deviate of the trend in the distance from the median, once each genotype has lost its
  /// mean.
  [[nodiscard]] double spread_after_shifts(Variant& variant, const Design::Fit& fit) const {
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
    std::vector<double> means;
    means.reserve(fit.stratum_counts.size());
    for (const ByGenotype& counts : fit.stratum_counts)
      means.push_back((counts[1] + (2 * counts[2])) / Design::total(counts));
    Eigen::Array4d sums = Eigen::Array4d::Zero();
    for_called([&](double value, Index copies, Row stratum) {
      const double distance = std::abs(value - centres[copies]);
      const double centred = static_cast<double>(copies) - means[stratum];
      sums += Eigen::Array4d(distance * centred, centred * centred, distance, distance * distance);
    });
    const double variance = (sums[3] - (sums[2] * sums[2] / fit.called())) / fit.called();
    return variance > 0 ? std::abs(sums[0]) / std::sqrt(sums[1] * variance) : 0;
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
