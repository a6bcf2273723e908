// A variant's own permutation distribution, as random tables of genotype by bin and stratum.
//
// The statistic is that of the binned trait, for the observed table too, so the test is a true
// permutation test on the called samples. Small p-values come by importance sampling: tables are
// drawn around the likeliest ways to reach the statistic, and weighted by their true chance.
#pragma once

#include <optional>

#include "depstat/genetics/bins.hpp"
#include "depstat/genetics/random_tables.hpp"
#include "depstat/inference/p_value.hpp"

namespace depstat::genetics {

class TableNull {
 public:
  /// With the `features` of a genotype, the statistic is the mean test's.
  TableNull(Table observed, const Bins& bins, const Chances& chances,
            const Eigen::Matrix2d* features)
      : features_(features),
        bins_(&bins),
        tables_(std::move(observed), bins.size(), chances),
        walk_(bins.size(), 2),
        target_(statistic(tables_.table()) * (1 - 1e-9)) {}

  /// Tests a statistic of at most `ratio` times its mean. Returns the ratio that is tested.
  double limit_ratio(double ratio) {
    const double scale = mean() + tiny;
    target_ = std::min(target_, ratio * scale);
    return target_ / scale;
  }

  /// Besag and Clifford's sequential p-value, unless it is below 0.02.
  std::optional<double> log_by_permutations(Random& random, Execution& execution) {
    constexpr Index enough = 32;
    SequentialStop stop{.enough = enough, .most = 50 * enough};
    while (!stop.is_reached()) {
      if (stop.draws % 64 == 63) execution.checkpoint();
      tables_.draw(nullptr, random);
      stop.add(statistic(tables_.table()) >= target_);
    }
    return stop.hits == enough ? std::optional(stop.p_value().log) : std::nullopt;
  }

  /// To 10% of the p-value, and less closely far below 1e-8; or nothing if no table reached the
  /// statistic.
  std::optional<double> log_by_importance(Random& random, Execution& execution) {
    const Table& table = tables_.table();
    const std::vector<Tilt> tilts = find_tilts(mean(), random);
    LogSum sum;
    LogSum squares;
    double variance = 1;
    int rounds = 0;
    int hits = 0;
    const auto precision = [&] { return 0.01 * std::max(1.0, -sum.log() / 10); };
    while (rounds < 4096 && (rounds < 64 || hits < 64 || variance > precision())) {
      execution.checkpoint();
      ++rounds;
      for (const Tilt& tilt : tilts) {
        const double log_weight = tables_.draw(&tilt, random);
        if (statistic(table) < target_) continue;
        // The tilts share each table by how well they explain it, so none is counted twice.
        LogSum all;
        for (const Tilt& other : tilts) all.add((table * other.log_ratios).sum());
        const double term = log_weight + (table * tilt.log_ratios).sum() - all.log();
        sum.add(term);
        squares.add(2 * term);
        variance = std::exp(squares.log() - (2 * sum.log()));
        ++hits;
      }
    }
    if (hits == 0) return std::nullopt;
    // An unbiased estimate would reject exp(variance) times too often.
    return std::min(0.0, sum.log() - std::log(rounds) + variance);
  }

 private:
  static constexpr double tiny = RandomTables::tiny;

  /// The statistic's mean under permutations.
  [[nodiscard]] double mean() const {
    const Table& totals = tables_.totals();
    double total = 0;
    for (Index s = 0; s < totals.rows(); ++s) {
      const Calls calls{.of = {totals(s, 0), totals(s, 1), totals(s, 2)}};
      const double n = calls.total();
      double spread = 0;
      double earlier = 0;
      for (Index b = 0; b < bins_->gaps.size(); ++b) {
        const double below = tables_.up_to(s, b);
        const double gap = bins_->gaps[b];
        spread +=
            gap * (n - below) * (features_ == nullptr ? below : (2 * earlier) + (gap * below));
        earlier += gap * below;
      }
      const Eigen::Matrix2d features =
          features_ == nullptr ? Eigen::Matrix2d::Identity() : *features_;
      total += (features * calls.scatter() * features.transpose()).trace() * spread /
               std::max(n * (n - 1), 1.0);
    }
    return total;
  }

  /// Leaves in `walk_` the statistic's gradient by the table's walk, over the gaps.
  double statistic(const Table& table) {
    const Table& even = tables_.even();
    double carriers = 0;
    double homozygotes = 0;
    double total = 0;
    for (Index b = 0; b + 1 < bins_->size(); ++b) {
      for (Index row = b; row < table.rows(); row += bins_->size()) {
        const double excess = table(row, 2) - even(row, 2);
        homozygotes += excess;
        carriers += excess + table(row, 1) - even(row, 1);
      }
      walk_(b, 0) = carriers;
      walk_(b, 1) = homozygotes;
      total += bins_->gaps[b] * ((carriers * carriers) + (homozygotes * homozygotes));
    }
    if (features_ == nullptr) return total;
    auto walk = walk_.topRows(bins_->gaps.size());
    const Eigen::Vector2d products =
        *features_ * (walk.colwise() * bins_->gaps).colwise().sum().matrix().transpose();
    walk.rowwise() = (features_->transpose() * products).transpose().array().eval();
    return products.squaredNorm();
  }

  /// The likeliest table to reach the statistic is tilted along the statistic's own gradient. This
  /// iterates towards one, from the walk in `walk_`. `noise` is what random tables add to it.
  Tilt climb(double noise, Random& random) {
    // Odds of e^30 across one gap are as good as certainty.
    constexpr double steepest = 30;
    const Index size = bins_->gaps.size();
    const double goal = std::max(target_ - (noise / 2), target_ / 2);
    Table levels = tables_.totals().max(1.0).log();
    Table scores = Table::Zero(size + 1, 3);
    Eigen::ArrayXXd slopes;
    double strength = 0.3;
    // Bisects until judge(expected table) is 0. It is negative if the tilt is too weak.
    const auto tune = [&](const auto& judge) {
      const double gentlest = std::max(slopes.abs().rowwise().maxCoeff().minCoeff(), 1e-12);
      double low = 0;
      double high = 0;
      for (int step = 0; step < 30; ++step) {
        const Eigen::ArrayXXd rises = (strength * slopes).max(-steepest).min(steepest);
        for (Index b = size; b-- > 0;) {
          scores(b, 1) = scores(b + 1, 1) + rises(b, 0);
          scores(b, 2) = scores(b + 1, 2) + rises(b, 0) + rises(b, 1);
        }
        const double verdict =
            judge(tables_.expect(scores.rowwise() - scores.row(size / 2), levels));
        if (verdict == 0 || (verdict < 0 && strength * gentlest >= steepest / 3)) return;
        (verdict < 0 ? low : high) = strength;
        strength = high == 0 ? 3 * low : (low + high) / 2;
      }
    };
    for (int round = 0; round < 4; ++round) {
      slopes = walk_.topRows(size).colwise() * bins_->gaps;
      slopes /= slopes.abs().maxCoeff() + tiny;
      tune([&](const Table& expected) {
        return std::trunc((statistic(expected) - goal) / (0.3 * (target_ - goal)));
      });
    }
    // An expected table misleads if an outlier is a carrier or not, so random ones have the last
    // word. Too strong a tilt would miss the tables that only just reach the statistic.
    Tilt tilt;
    tune([&](const Table& expected) {
      tilt = tables_.tilt_towards(expected);
      for (int k = 0; k < 16; ++k) {
        tables_.draw(&tilt, random);
        tilt.hits += statistic(tables_.table()) >= target_ ? 1 : 0;
      }
      return tilt.hits - std::clamp(tilt.hits, 3, 11);
    });
    return tilt;
  }

  /// Carriers or homozygotes alone, towards either end of the trait; and no tilt, for the rest.
  /// Outliers at either end can add to the statistic whichever way the other samples lean.
  std::vector<Tilt> find_tilts(double mean, Random& random) {
    const Index size = bins_->gaps.size();
    const double total = tables_.sizes().sum();
    const double few = std::max(3.0, total / 500);
    Eigen::ArrayXd below =
        tables_.sizes().reshaped(size + 1, tables_.totals().rows()).rowwise().sum().head(size);
    std::partial_sum(below.begin(), below.end(), below.begin());
    const auto outlying = [&](const Eigen::ArrayXd& beyond) -> Eigen::ArrayXd {
      const Eigen::ArrayXd far = (beyond <= few).cast<double>();
      return far * ((far * bins_->gaps).sum() > 0.1 * target_ ? 1 : 0);
    };
    const Eigen::ArrayXd lows = outlying(below);
    const Eigen::ArrayXd highs = outlying(total - below) * (1 - lows);
    const Eigen::ArrayXd inner = 1 - lows - highs;
    const Eigen::ArrayXd parts = bins_->gaps * below * (total - below);
    const double share = (inner * parts).sum() / parts.sum();

    std::vector<Tilt> found;
    for (unsigned start = 0; start < 16; ++start) {
      const auto has = [&](unsigned bit) { return (start >> bit & 1U) != 0; };
      const auto sign = [&](unsigned bit) { return has(bit) ? -1.0 : 1.0; };
      if ((has(1) && lows.sum() == 0) || (has(2) && highs.sum() == 0)) continue;
      if (has(3) && tables_.totals().col(2).sum() == 0) continue;
      walk_.setZero();
      walk_.col(has(3) ? 1 : 0).head(size) = sign(0) * (inner + sign(1) * lows + sign(2) * highs);
      found.push_back(climb(share > 0 ? mean * share : mean, random));
    }
    std::erase_if(found, [](const Tilt& tilt) { return tilt.hits == 0; });
    if (found.empty()) return found;
    const double cheapest = std::ranges::min(found, {}, &Tilt::cost).cost;
    std::erase_if(found, [&](const Tilt& tilt) { return tilt.cost > (1.1 * cheapest) + 8; });
    if (cheapest < 8) found.push_back(tables_.tilt_towards(tables_.even()));
    return found;
  }

  const Eigen::Matrix2d* features_;
  const Bins* bins_;
  RandomTables tables_;
  Eigen::ArrayXXd walk_;
  double target_;
};

}  // namespace depstat::genetics
