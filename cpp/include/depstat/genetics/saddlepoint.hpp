// The tails of a linear score when genotypes are permuted within groups of samples.
//
// Each sample takes a genotype at random, and the score is conditioned on each group's counts of
// genotypes: Skovgaard's double saddlepoint (1987). Samples with
// like traits share a cell, so the cost is a few passes over the cells, whatever the p-value.
#pragma once

#include "depstat/genetics/tails.hpp"
#include "depstat/genetics/variant.hpp"
#include "depstat/inference/log_sum.hpp"

namespace depstat::genetics {

class Saddlepoint {
 public:
  void clear() {
    groups_.clear();
    sizes_.clear();
    for (auto& scores : scores_) scores.clear();
  }

  /// A sample of cell c with one copy scores `one`[c], with two `two`[c], and otherwise 0.
  void add_group(const ByGenotype& counts, Index cells, const double* sizes, const double* one,
                 const double* two) {
    // Scores are taken relative to the commonest genotype.
    const Index usual = std::ranges::max_element(counts) - counts.begin();
    const double total = counts[0] + counts[1] + counts[2];
    const auto weights = Eigen::ArrayXd::Map(sizes, cells);
    if (counts[usual] == total || weights.sum() <= 0) return;
    const Index begin = std::ssize(sizes_);
    Group& group = groups_.emplace_back(begin, begin + round_up(cells, simd::lanes));
    sizes_.resize(group.end);
    Eigen::ArrayXd::Map(&sizes_[begin], cells) = weights * (total / weights.sum());
    const auto score = [&](Index copies, Index c) {
      return copies == 0 ? 0 : copies == 1 ? one[c] : two[c];
    };
    for (Index side = 0; side < 2; ++side) {
      const Index copies = (usual + 1 + side) % 3;
      group.counts[side] = counts[copies];
      group.null_odds[side] = counts[copies] > 0 ? std::log(counts[copies] / counts[usual]) : -1e4;
      scores_[side].resize(group.end);
      auto own = Eigen::ArrayXd::Map(&scores_[side][begin], cells);
      // An empty cell may hold an outlier without a call.
      for (Index c = 0; c < cells; ++c)
        own[c] = sizes[c] > 0 && counts[copies] > 0 ? score(copies, c) - score(usual, c) : 0;
      own -= (own * weights).sum() / weights.sum();
    }
  }

  /// The score's standard deviation. Call it once all groups are added.
  double deviation() {
    for (Group& group : groups_) group.odds = group.null_odds;
    null_ = evaluate(0, 0);
    return std::sqrt(null_.curvature);
  }

  /// Then, the log of the chance that the score lies z standard deviations or more from its mean,
  /// where its values lie `step` standard deviations apart. 0 if it cannot vary.
  double log_tails(double z, double step) {
    if (!(null_.curvature > 0)) return 0;
    double target = std::max(z - (step / 2), z / 2) * std::sqrt(null_.curvature);
    // No table has a higher rate than the entropy of the genotypes.
    std::optional<double> own;
    for (int attempt = 0; attempt < 200 && !(own = log_tail(target, null_.value)); ++attempt)
      target *= 0.95;  // Covariates can carry the score just past the table's greatest.
    if (!own) return 0;
    LogSum both;
    both.add(*own);
    // The first value of the lattice that lies as far out on the other side.
    const double opposite =
        step > 1e-9 ? std::max(z / 2, (step * (std::ceil((2 * z / step) - 1e-4) - 0.5)) - z) : z;
    if (const auto other =
            log_tail(-opposite * std::sqrt(null_.curvature), std::min(null_.value, 5 - *own)))
      both.add(*other);
    return std::min(0.0, both.log());
  }

 private:
  struct Group {
    Index begin = 0;
    Index end = 0;
    Pair counts{};
    Pair null_odds{};
    Pair odds{};
    /// Newton's step in the odds is shift + slope × its step in the tilt.
    Pair shift{};
    Pair slope{};
    Pair step{};
  };

  /// The cumulant generating function less its linear terms, and its derivatives in the tilt with
  /// the odds profiled out.
  struct Point {
    double value = 0;
    double gradient = 0;
    double curvature = 0;
    double odds_decrement = 0;
    double log_determinant = 0;
  };

  Point evaluate(double tilt, double target) {
    using simd::Pack;
    Point point{.value = -tilt * target, .gradient = -target};
    for (Group& group : groups_) {
      std::array<Pack, 10> sums{};
      for (Index c = group.begin; c < group.end; c += simd::lanes) {
        const Pack size = simd::load(&sizes_[c]);
        const Pack x = simd::load(&scores_[0][c]);
        const Pack y = simd::load(&scores_[1][c]);
        const Pack a = (group.odds[0] + (tilt * x)) * std::numbers::log2e;
        const Pack b = (group.odds[1] + (tilt * y)) * std::numbers::log2e;
        const Pack top = simd::max(simd::max(a, b), Pack{});
        Pack p = simd::exp2_minus(a - top, 0);
        Pack q = simd::exp2_minus(b - top, 0);
        const Pack total = simd::exp2_minus(-top, 0) + p + q;
        p /= total;
        q /= total;
        const Pack mean = (p * x) + (q * y);
        const std::array terms{top + simd::log2(total),
                               mean,
                               p,
                               q,
                               p * (1.0 - p),
                               -p * q,
                               q * (1.0 - q),
                               p * (x - mean),
                               q * (y - mean),
                               (p * x * (x - mean)) + (q * y * (y - mean))};
        simd::unroll<terms.size()>([&](auto k) { sums[k] += size * terms[k]; });
      }
      std::array<double, sums.size()> totals{};
      std::ranges::transform(sums, totals.begin(), simd::sum);
      const auto [logs, mean, p, q, pp, pq, qq, px, qy, squares] = totals;
      // An absent genotype has no odds to fit.
      const double absent = group.counts[0] > 0 ? 1e-12 : 1;
      const Eigen::Matrix2d hessian{{pp + absent, pq},
                                    {pq, qq + (group.counts[1] > 0 ? 1e-12 : 1)}};
      const double determinant = (hessian(0, 0) * hessian(1, 1)) - (pq * pq);
      const Eigen::Matrix2d inverse =
          Eigen::Matrix2d{{hessian(1, 1), -pq}, {-pq, hessian(0, 0)}} / determinant;
      const Pair excess = Pair(p, q) - group.counts;
      group.shift = -inverse * excess;
      group.slope = -inverse * Pair(px, qy);
      point.value += (std::numbers::ln2 * logs) - group.odds.dot(group.counts);
      point.gradient += mean + group.slope.dot(excess);
      point.curvature += squares + group.slope.dot(Pair(px, qy));
      point.odds_decrement -= group.shift.dot(excess);
      point.log_determinant += std::log(determinant);
    }
    return point;
  }

  /// One tail, by Barndorff-Nielsen's r*. Nothing if its exponential rate is above `most_rate`.
  std::optional<double> log_tail(double target, double most_rate) {
    for (Group& group : groups_) {
      group.odds = group.null_odds;
      group.shift = group.slope = Pair::Zero();
    }
    Point point = null_;
    point.gradient = -target;
    double tilt = 0;
    for (int round = 0; round < 60; ++round) {
      const double step = -point.gradient / point.curvature;
      const double rate = null_.value - point.value;
      if (rate > most_rate || !(point.curvature > 0)) break;
      if (round > 0 && point.odds_decrement - (step * point.gradient) < 1e-4)
        return log_tail_at(point, std::abs(tilt), rate);
      for (Group& group : groups_) group.step = group.shift + (step * group.slope);
      // No odds need change by more than a few doublings more than they have already.
      double share =
          std::min(1.0, (4 + (reach(target) * std::abs(tilt))) / (reach(target) * std::abs(step)));
      const double before = point.value;
      double taken = 0;
      for (int attempt = 0; attempt < 15; ++attempt) {
        for (Group& group : groups_) group.odds += (share - taken) * group.step;
        tilt += (share - taken) * step;
        if (point = evaluate(tilt, target); point.value < before) break;
        taken = std::exchange(share, share / 4);
      }
    }
    return std::nullopt;
  }

  /// The farthest score in the target's direction.
  [[nodiscard]] double reach(double target) const {
    double farthest = 0;
    for (const auto& scores : scores_)
      farthest = std::max(
          farthest, (target * Eigen::ArrayXd::Map(scores.data(), std::ssize(scores))).maxCoeff());
    return farthest / std::abs(target);
  }

  [[nodiscard]] double log_tail_at(const Point& point, double tilt, double rate) const {
    const double r = std::sqrt(2 * rate);
    const double log_u =
        std::log(tilt) +
        ((std::log(point.curvature) + point.log_determinant - null_.log_determinant) / 2);
    const double z = r + ((log_u - std::log(r)) / r);
    // Chernoff's bound over the chance of the counts takes over where the tail has but few tables.
    double bound = null_.log_determinant / 2 - rate;
    for (const Group& group : groups_)
      bound += static_cast<double>((group.counts.array() > 0).count()) *
               std::log(2.4 * std::numbers::pi) / 2;
    return std::min(bound, log_normal_tails(std::max(z, 0.0)) - std::numbers::ln2);
  }

  std::vector<Group> groups_;
  std::vector<double> sizes_;
  std::array<std::vector<double>, 2> scores_;
  Point null_;
};

}  // namespace depstat::genetics
