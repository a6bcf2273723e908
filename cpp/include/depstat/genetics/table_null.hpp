// A variant's own permutation distribution, as random tables of genotype by bin and stratum.
//
// The statistic is that of the binned trait, for the observed table too, so the test is a true
// permutation test on the called samples. Small p-values come by importance sampling: tables are
// drawn around the likeliest ways to reach the statistic, and weighted by their true chance.
#pragma once

#include <Eigen/LU>
#include <optional>

#include "depstat/genetics/hypergeometric.hpp"
#include "depstat/genetics/walk.hpp"
#include "depstat/support/random.hpp"

namespace depstat::genetics {

/// A column for each genotype, and a row for each bin of each stratum in turn.
using Table = Eigen::Array<double, Eigen::Dynamic, 3>;

class TableNull {
 public:
  /// With the `features` of a genotype, the statistic is the mean test's.
  TableNull(Table observed, const Bins& bins, const Chances& chances,
            const Eigen::Matrix2d* features)
      : features_(features),
        bins_(&bins),
        chances_(&chances),
        table_(std::move(observed)),
        sizes_(table_.rowwise().sum()),
        before_(sizes_.size() + 1),
        totals_(table_.rows() / bins.size(), 3),
        even_(table_.rows(), 3),
        walk_(bins.size(), 2) {
    before_[0] = 0;
    std::partial_sum(sizes_.begin(), sizes_.end(), before_.begin() + 1);
    for (Index s = 0; s < totals_.rows(); ++s) {
      totals_.row(s) = stratum(table_, s).colwise().sum();
      const Eigen::Array3d shares = totals_.row(s) / std::max(1.0, totals_.row(s).sum());
      for (Index row = s * bins.size(); row < (s + 1) * bins.size(); ++row)
        even_.row(row) = sizes_[row] * shares;
    }
    target_ = statistic(table_) * (1 - 1e-9);
  }

  /// The statistic's, under permutations.
  [[nodiscard]] double mean() const {
    double total = 0;
    for (Index s = 0; s < totals_.rows(); ++s) {
      const Calls calls{.of = {totals_(s, 0), totals_(s, 1), totals_(s, 2)}};
      const double n = calls.total();
      double spread = 0;
      double earlier = 0;
      for (Index b = 0; b < bins_->gaps.size(); ++b) {
        const double below = before_[(s * bins_->size()) + b + 1] - before_[s * bins_->size()];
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

  /// Tests a statistic of at most `ratio` times its mean. Returns the ratio that is tested.
  double limit_ratio(double ratio) {
    const double scale = mean() + tiny;
    target_ = std::min(target_, ratio * scale);
    return target_ / scale;
  }

  /// Besag and Clifford's sequential p-value, unless it is below 0.02.
  std::optional<double> log_by_permutations(Random& random, Execution& execution) {
    constexpr int enough = 32;
    for (int draws = 1, hits = 0; draws <= 50 * enough; ++draws) {
      if (draws % 64 == 0) execution.checkpoint();
      draw(nullptr, random);
      if (statistic(table_) >= target_ && ++hits == enough) return std::log(1.0 * enough / draws);
    }
    return std::nullopt;
  }

  /// To 10% of the p-value, and less closely far below 1e-8; or nothing if no table reached the
  /// statistic.
  std::optional<double> log_by_importance(Random& random, Execution& execution) {
    const std::vector<Tilt> tilts = find_tilts(mean(), random);
    depstat::detail::LogSum sum;
    depstat::detail::LogSum squares;
    double variance = 1;
    int rounds = 0;
    int hits = 0;
    const auto precision = [&] { return 0.01 * std::max(1.0, -sum.log() / 10); };
    while (rounds < 4096 && (rounds < 64 || hits < 64 || variance > precision())) {
      execution.checkpoint();
      ++rounds;
      for (const Tilt& tilt : tilts) {
        const double log_weight = draw(&tilt, random);
        if (statistic(table_) < target_) continue;
        // The tilts share each table by how well they explain it, so none is counted twice.
        depstat::detail::LogSum all;
        for (const Tilt& other : tilts) all.add((table_ * other.log_ratios).sum());
        const double term = log_weight + (table_ * tilt.log_ratios).sum() - all.log();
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
  /// Permutations weighted towards an expected table.
  struct Tilt {
    Table log_ratios;  ///< Of that table to the even one.
    Table odds;        ///< In row r, of each genotype to the lower ones, across the split before r.
    double cost = 0;   ///< Its divergence from the even table.
    int hits = 0;      ///< Among a few draws.
  };

  [[nodiscard]] Eigen::Block<const Table, Eigen::Dynamic, 3> stratum(const Table& table,
                                                                     Index s) const {
    return table.middleRows(s * bins_->size(), bins_->size());
  }

  /// Leaves in `walk_` the statistic's gradient by the table's walk, over the gaps.
  double statistic(const Table& table) {
    double carriers = 0;
    double homozygotes = 0;
    double total = 0;
    for (Index b = 0; b + 1 < bins_->size(); ++b) {
      for (Index row = b; row < table.rows(); row += bins_->size()) {
        const double excess = table(row, 2) - even_(row, 2);
        homozygotes += excess;
        carriers += excess + table(row, 1) - even_(row, 1);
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

  /// The expected table if each cell's odds are multiplied by exp(scores). `levels` has the log
  /// odds that keep each stratum's totals, found by Newton's method from their last values.
  [[nodiscard]] Table expect(const Table& scores, Table& levels) const {
    Table table(even_.rows(), 3);
    Table shares(bins_->size(), 3);
    for (Index s = 0; s < totals_.rows(); ++s) {
      const auto sizes = sizes_.segment(s * bins_->size(), bins_->size());
      const Eigen::Array3d wanted = totals_.row(s);
      const auto loss = [&](const Eigen::Array3d& level) {
        const Eigen::Array3d lowered = (wanted > 0).select(level, -1e100);
        shares = scores.rowwise() + lowered.transpose();
        const Eigen::ArrayXd peaks = shares.rowwise().maxCoeff();
        shares = (shares.colwise() - peaks).max(-200.0).exp();
        const Eigen::ArrayXd sums = shares.rowwise().sum();
        shares.colwise() /= sums;
        return (sizes * (peaks + sums.log())).sum() - (wanted * level).sum();
      };
      Eigen::Array3d level = levels.row(s);
      double least = loss(level);
      for (int round = 0; round < 50; ++round) {
        auto part = table.middleRows(s * bins_->size(), bins_->size());
        part = shares.colwise() * sizes;
        const Eigen::Array3d sums = part.colwise().sum();
        if ((sums - wanted).abs().maxCoeff() < 0.01) break;
        Eigen::Matrix3d curvature = -part.matrix().transpose().lazyProduct(shares.matrix());
        curvature.diagonal().array() += sums + 1e-3;
        Eigen::Array3d step = curvature.inverse() * (wanted - sums).matrix();
        for (int halving = 0; halving < 30 && loss(level + step) > least; ++halving) step /= 2;
        least = loss(level += step);
      }
      levels.row(s) = level;
    }
    return table;
  }

  /// The likeliest table to reach the statistic is tilted along the statistic's own gradient. This
  /// iterates towards one, from the walk in `walk_`. `noise` is what random tables add to it.
  Tilt climb(double noise, Random& random) {
    // Odds of e^30 across one gap are as good as certainty.
    constexpr double steepest = 30;
    const Index size = bins_->gaps.size();
    const double goal = std::max(target_ - (noise / 2), target_ / 2);
    Table levels = totals_.max(1.0).log();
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
        const double verdict = judge(expect(scores.rowwise() - scores.row(size / 2), levels));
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
      tilt = finish(expected);
      for (int k = 0; k < 16; ++k) {
        draw(&tilt, random);
        tilt.hits += statistic(table_) >= target_ ? 1 : 0;
      }
      return tilt.hits - std::clamp(tilt.hits, 3, 11);
    });
    return tilt;
  }

  [[nodiscard]] Tilt finish(Table expected) const {
    Tilt tilt;
    // No table may be out of a tilt's reach.
    expected += (1e-4 * even_.min(1.0)) + tiny;
    tilt.log_ratios = (expected / (even_ + tiny)).log();
    tilt.cost = (expected * tilt.log_ratios).sum();
    tilt.odds.resize(expected.rows(), 3);
    for (Index row = 0; row < expected.rows(); row += bins_->size())
      find_odds(expected, row, row + bins_->size(), tilt.odds);
    return tilt;
  }

  /// Returns the sums of the rows.
  static Eigen::Array3d find_odds(const Table& expected, Index begin, Index end, Table& odds) {
    if (end - begin == 1) return expected.row(begin);
    const Index middle = (begin + end) / 2;
    const Eigen::Array3d left = find_odds(expected, begin, middle, odds);
    const Eigen::Array3d right = find_odds(expected, middle, end, odds);
    odds(middle, 1) = left[1] / left[0] / (right[1] / right[0]);
    odds(middle, 2) = left[2] / (left[0] + left[1]) / (right[2] / (right[0] + right[1]));
    return left + right;
  }

  /// Carriers or homozygotes alone, towards either end of the trait; and no tilt, for the rest.
  /// Outliers at either end can add to the statistic whichever way the other samples lean.
  std::vector<Tilt> find_tilts(double mean, Random& random) {
    const Index size = bins_->gaps.size();
    const double total = sizes_.sum();
    const double few = std::max(3.0, total / 500);
    Eigen::ArrayXd below = sizes_.reshaped(size + 1, totals_.rows()).rowwise().sum().head(size);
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
      if (has(3) && totals_.col(2).sum() == 0) continue;
      walk_.setZero();
      walk_.col(has(3) ? 1 : 0).head(size) = sign(0) * (inner + sign(1) * lows + sign(2) * highs);
      found.push_back(climb(share > 0 ? mean * share : mean, random));
    }
    std::erase_if(found, [](const Tilt& tilt) { return tilt.hits == 0; });
    if (found.empty()) return found;
    const double cheapest = std::ranges::min(found, {}, &Tilt::cost).cost;
    std::erase_if(found, [&](const Tilt& tilt) { return tilt.cost > (1.1 * cheapest) + 8; });
    if (cheapest < 8) found.push_back(finish(even_));
    return found;
  }

  /// Fills `table_`, and returns the log of its true chance over its chance under the tilt.
  double draw(const Tilt* tilt, Random& random) {
    table_.col(0) = sizes_;
    table_.rightCols<2>().setZero();
    double log_weight = 0;
    for (Index s = 0; s < totals_.rows(); ++s) {
      deal(s * bins_->size(), (s + 1) * bins_->size(), totals_(s, 1), totals_(s, 2), tilt, random,
           log_weight);
    }
    return log_weight;
  }

  /// Deals `ones` and `twos` to the two halves of the rows, and so on down.
  void deal(Index begin, Index end, double ones, double twos, const Tilt* tilt, Random& random,
            double& log_weight) {
    if (ones + twos == 0) return;
    if (end - begin == 1) {
      table_.row(begin) << sizes_[begin] - ones - twos, ones, twos;
      return;
    }
    const Index middle = (begin + end) / 2;
    const auto split = [&](const Hypergeometric& law, Index genotype) {
      if (law.least() == law.most()) return law.least();
      const auto [k, chance] =
          pick(law, tilt == nullptr ? 1 : tilt->odds(middle, genotype), random);
      if (tilt != nullptr) log_weight += chances_->log_chance(law, k) - std::log(chance);
      return k;
    };
    const double left = before_[middle] - before_[begin];
    const double right = before_[end] - before_[middle];
    const double left_twos = split({.left = left, .right = right, .marked = twos}, 2);
    const double left_ones =
        split({.left = left - left_twos, .right = right - (twos - left_twos), .marked = ones}, 1);
    deal(begin, middle, left_ones, left_twos, tilt, random, log_weight);
    deal(middle, end, ones - left_ones, twos - left_twos, tilt, random, log_weight);
  }

  /// A draw from Fisher's noncentral hypergeometric law, and its chance. The terms are listed
  /// outwards from the mode, one on either side in turn.
  std::pair<double, double> pick(const Hypergeometric& law, double odds, Random& random) {
    const double mode = law.mode(odds);
    const double inverse = 1 / odds;
    double upper = 1;
    double lower = 1;
    double total = 1;
    terms_.assign(1, 1);
    for (Index step = 0; upper + lower > 1e-5; ++step) {
      terms_.push_back(upper *= odds * law.up(mode + static_cast<double>(step)));
      terms_.push_back(lower *= inverse * law.down(mode - static_cast<double>(step)));
      total += upper + lower;
    }
    double rest = random.uniform() * total * (1 - 1e-12);
    Index k = 0;
    while ((rest -= terms_[k]) >= 0) ++k;
    const Index offset = k % 2 == 1 ? (k + 1) / 2 : -k / 2;
    return {mode + static_cast<double>(offset), terms_[k] / total};
  }

  static constexpr double tiny = 1e-100;

  const Eigen::Matrix2d* features_;
  const Bins* bins_;
  const Chances* chances_;
  Table table_;
  Eigen::ArrayXd sizes_;
  Eigen::ArrayXd before_;
  Table totals_;  ///< A row for each stratum.
  Table even_;
  Eigen::ArrayXXd walk_;
  std::vector<double> terms_;
  double target_ = 0;
};

}  // namespace depstat::genetics
