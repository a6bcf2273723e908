// The trait rounded to a few values, which stand in for it under permutations.
#pragma once

#include <Eigen/Core>
#include <limits>
#include <vector>

#include "depstat/genetics/trait.hpp"

namespace depstat::genetics {

struct Bins {
  /// Bins hold equal sums of the roots of the gaps, which minimises the rounding error: they are
  /// narrow in rank where the trait is sparse, and outliers get their own.
  Bins(const Trait& trait, Index most) : of_sample(trait.samples.size()) {
    double quota = trait.distinct <= most ? 0 : std::numeric_limits<double>::infinity();
    while (quota > 0) {
      const double previous = quota;
      double total = 0;
      for (const auto& step : trait.steps) total += std::min(std::sqrt(step.gap), previous);
      quota = total / static_cast<double>(most - 1);
      if (quota > 0.99 * previous) break;
    }
    std::vector<double> between;
    double filled = 0;
    double count = 0;
    double height = 0;
    double heights = 0;
    double rest = 0;
    for (const auto& step : trait.steps) {
      of_sample[step.sample] = static_cast<std::uint16_t>(between.size());
      count += 1;
      heights += height;
      height += step.gap;
      filled += std::sqrt(step.gap);
      if (filled <= quota && &step != &trait.steps.back()) continue;
      // From the last bin's mean to this one's.
      between.push_back(rest + (heights / count));
      rest = height - (heights / count);
      filled = count = height = heights = 0;
    }
    gaps = Eigen::ArrayXd::Map(between.data(), std::ssize(between)).tail(std::ssize(between) - 1);
    counts = Eigen::ArrayXXd::Zero(size(), trait.strata());
    for (const auto& step : trait.steps) ++counts(of_sample[step.sample], step.stratum);
  }

  [[nodiscard]] Index size() const { return gaps.size() + 1; }

  /// With no gap wider than `ratio` times their median.
  [[nodiscard]] Bins narrowed(double ratio) && {
    std::vector<double> sorted(gaps.begin(), gaps.end());
    std::ranges::sort(sorted);
    if (!sorted.empty()) gaps = gaps.min(ratio * sorted[(sorted.size() - 1) / 2]);
    return std::move(*this);
  }

  std::vector<std::uint16_t> of_sample;
  Eigen::ArrayXd gaps;
  Eigen::ArrayXXd counts;  ///< A column for each stratum.
};

}  // namespace depstat::genetics
