// One set of permutations that serves every variant of a trait without strata.
//
// T is F(carriers) + F(homozygotes), where F depends only on a set of samples, and the second set
// lies within the first. So F on the prefixes of a shuffle gives a null value for any two counts.
#pragma once

#include <optional>
#include <utility>

#include "depstat/genetics/bins.hpp"
#include "depstat/genetics/calls.hpp"
#include "depstat/support/random.hpp"

namespace depstat::genetics {

class Pool {
 public:
  Pool(const Trait& trait, const Bins& bins, std::uint64_t seed)
      : gaps_(bins.gaps), shares_(gaps_.size()), seed_(seed) {
    for (const auto& step : trait.steps) deck_.push_back(bins.of_sample[step.sample]);
    std::partial_sum(bins.counts.data(), bins.counts.data() + gaps_.size(), shares_.begin());
    shares_ /= static_cast<double>(trait.size());
    // A count is rounded by up to 6%, which changes the scale of F but hardly its shape. A heavy
    // outlier adds the same to F at any count, and so needs finer steps.
    const Index steps = trait.largest_weight > 0.02 * trait.sums[0].weights ? 32 : 8;
    for (Index size = 1; size < trait.size();
         size += std::max<Index>(1, std::min(size, trait.size() - size) / steps)) {
      sizes_.push_back(size);
    }
  }

  /// Makes ready for up to `carriers`. The values do not depend on when they are made.
  void extend(double carriers, Execution& execution) {
    const Index known = std::ssize(values_);
    if (nearest(carriers) < known) return;
    const Index wanted = nearest(1.5 * carriers) + 1;
    std::vector<std::vector<float>> added(wanted - known, std::vector<float>(shuffles));
    execution.run_workers(shuffles, true, [&] {
      return [&, deck = deck_, counts = Eigen::ArrayXd(gaps_.size() + 1)](Index k) mutable {
        Random random(seed_, static_cast<std::uint64_t>(k));
        Random replay = random;
        const Index size = std::ssize(deck);
        counts.setZero();
        Index dealt = 0;
        for (Index column = 0; column < wanted; ++column) {
          for (; dealt < sizes_[column]; ++dealt)
            ++counts[std::exchange(deck[dealt + random.below(size - dealt)], deck[dealt])];
          if (column >= known) added[column - known][k] = relative_value(counts, dealt);
        }
        for (Index p = 0; p < dealt; ++p) {
          const Index pick = p + replay.below(size - p);
          deck[pick] = deck_[pick];
        }
      };
    });
    std::ranges::move(added, std::back_inserter(values_));
  }

  /// The log of the p-value of T over its mean, unless too few shuffles reach it.
  [[nodiscard]] std::optional<double> log_tail(const Calls& calls, double ratio) const {
    const Eigen::Vector2d spreads = calls.scatter().diagonal();
    const Eigen::Vector2f parts = (spreads / spreads.sum()).cast<float>();
    const float* first = values_[nearest(calls.of[1] + calls.of[2])].data();
    const float* second = values_[nearest(calls.of[2])].data();
    const auto target = static_cast<float>(ratio * (1 - 1e-5));
    int hits = 0;
    Index drawn = 0;
    for (; drawn < shuffles && hits < batch; drawn += batch) {
      for (Index k = drawn; k < drawn + batch; ++k)
        hits += (parts[0] * first[k]) + (parts[1] * second[k]) >= target ? 1 : 0;
    }
    if (hits < 40) return std::nullopt;
    return std::log((hits + 1) / static_cast<double>(drawn + 1));
  }

 private:
  static constexpr Index shuffles = 32'768;
  static constexpr Index batch = 4096;

  [[nodiscard]] Index nearest(double count) const {
    const auto size = static_cast<Index>(count);
    const Index above = std::lower_bound(sizes_.begin(), sizes_.end() - 1, size) - sizes_.begin();
    return above > 0 && size - sizes_[above - 1] < sizes_[above] - size ? above - 1 : above;
  }

  /// F over its mean.
  [[nodiscard]] float relative_value(const Eigen::ArrayXd& counts, Index dealt) const {
    const auto m = static_cast<double>(dealt);
    const auto n = static_cast<double>(deck_.size());
    double below = 0;
    double total = 0;
    for (Index b = 0; b < gaps_.size(); ++b) {
      const double excess = (below += counts[b]) - (m * shares_[b]);
      total += gaps_[b] * excess * excess;
    }
    return static_cast<float>(total * (n - 1) /
                              (m * (n - m) * (gaps_ * shares_ * (1 - shares_)).sum()));
  }

  Eigen::ArrayXd gaps_;
  Eigen::ArrayXd shares_;
  std::uint64_t seed_;
  std::vector<std::uint16_t> deck_;
  std::vector<Index> sizes_;
  std::vector<std::vector<float>> values_;
};

}  // namespace depstat::genetics
