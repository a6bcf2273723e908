// Random tables of genotype by bin and stratum, with the margins of an observed one: as
// permutations give them, or tilted towards a chosen table.
#pragma once

#include <Eigen/LU>
#include <numeric>
#include <utility>
#include <vector>

#include "depstat/genetics/hypergeometric.hpp"
#include "depstat/support/random.hpp"

namespace depstat::genetics {

/// A column for each genotype, and a row for each bin of each stratum in turn.
using Table = Eigen::Array<double, Eigen::Dynamic, 3>;

/// Permutations weighted towards an expected table.
struct Tilt {
  Table log_ratios;  ///< Of that table to the even one.
  Table odds;        ///< In row r, of each genotype to the lower ones, across the split before r.
  double cost = 0;   ///< Its divergence from the even table.
  int hits = 0;      ///< How many of a few draws reached the statistic.
};

class RandomTables {
 public:
  /// Keeps empty cells out of logs and divisions.
  static constexpr double tiny = 1e-100;

  /// Each stratum has `bins` rows.
  RandomTables(Table observed, Index bins, const Chances& chances)
      : bins_(bins),
        chances_(&chances),
        table_(std::move(observed)),
        sizes_(table_.rowwise().sum()),
        before_(sizes_.size() + 1),
        totals_(table_.rows() / bins, 3),
        even_(table_.rows(), 3) {
    before_[0] = 0;
    std::partial_sum(sizes_.begin(), sizes_.end(), before_.begin() + 1);
    for (Index s = 0; s < totals_.rows(); ++s) {
      totals_.row(s) = table_.middleRows(s * bins, bins).colwise().sum();
      const Eigen::Array3d shares = totals_.row(s) / std::max(1.0, totals_.row(s).sum());
      for (Index row = s * bins; row < (s + 1) * bins; ++row) even_.row(row) = sizes_[row] * shares;
    }
  }

  /// The last one drawn, and before that the observed one.
  [[nodiscard]] const Table& table() const { return table_; }
  /// The expected table without a tilt.
  [[nodiscard]] const Table& even() const { return even_; }
  /// The sums of the rows.
  [[nodiscard]] const Eigen::ArrayXd& sizes() const { return sizes_; }
  /// The sums of the columns, with a row for each stratum.
  [[nodiscard]] const Table& totals() const { return totals_; }

  /// The samples of stratum s in the bins up to and including b.
  [[nodiscard]] double up_to(Index s, Index b) const {
    return before_[(s * bins_) + b + 1] - before_[s * bins_];
  }

  /// The expected table if each cell's odds are multiplied by exp(scores). `levels` has the log
  /// odds that keep each stratum's totals, found by Newton's method from their last values.
  [[nodiscard]] Table expect(const Table& scores, Table& levels) const {
    Table table(even_.rows(), 3);
    Table shares(bins_, 3);
    for (Index s = 0; s < totals_.rows(); ++s) {
      const auto sizes = sizes_.segment(s * bins_, bins_);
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
        auto part = table.middleRows(s * bins_, bins_);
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

  [[nodiscard]] Tilt tilt_towards(Table expected) const {
    Tilt tilt;
    // No table may be out of a tilt's reach.
    expected += (1e-4 * even_.min(1.0)) + tiny;
    tilt.log_ratios = (expected / (even_ + tiny)).log();
    tilt.cost = (expected * tilt.log_ratios).sum();
    tilt.odds.resize(expected.rows(), 3);
    for (Index row = 0; row < expected.rows(); row += bins_)
      find_odds(expected, row, row + bins_, tilt.odds);
    return tilt;
  }

  /// Draws the next table. Returns the log of its true chance over its chance under the tilt, which
  /// may be null.
  double draw(const Tilt* tilt, Random& random) {
    table_.col(0) = sizes_;
    table_.rightCols<2>().setZero();
    double log_weight = 0;
    for (Index s = 0; s < totals_.rows(); ++s) {
      deal(s * bins_, (s + 1) * bins_, totals_(s, 1), totals_(s, 2), tilt, random, log_weight);
    }
    return log_weight;
  }

 private:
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

  Index bins_;
  const Chances* chances_;
  Table table_;
  Eigen::ArrayXd sizes_;
  Eigen::ArrayXd before_;
  Table totals_;
  Table even_;
  std::vector<double> terms_;
};

}  // namespace depstat::genetics
