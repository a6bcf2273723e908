// Tiny permutation p-values by adaptive multilevel splitting (Cérou and Guyader 2007).
//
// A population of permutations is uniform above a level. Its upper half is copied over the lower,
// which halves the probability, and swaps that stay above the new level make it uniform again.
// This repeats until the level reaches the observed statistic.
#pragma once

#include <algorithm>
#include <numbers>
#include <numeric>

#include "depstat/inference/p_value.hpp"
#include "depstat/inference/permutation/swap_proposals.hpp"

namespace depstat {

class Splitting {
 public:
  /// Nanoseconds to refresh one particle, if most swaps are accepted.
  static double refresh_cost(Index slots, double entry_cost) {
    return 1.5 * moves_for(slots) * swap_cost(slots, entry_cost);
  }

  Splitting(const ActivePairs& pairs, const Design& design, double entry_cost, double tolerance,
            std::uint64_t seed, Execution& execution)
      : pairs_(&pairs),
        design_(&design),
        proposals_(pairs, design),
        entry_cost_(entry_cost),
        tolerance_(tolerance),
        seed_(seed),
        execution_(&execution) {}

  /// Starts from the `count` highest of `values`, which are those of the first shuffles. Past
  /// `budget`, or past `deep_budget` once below `deep`, it stops with an upper bound.
  PValue run(const std::vector<double>& values, Index count, double budget, double deep_budget,
             double deep) {
    const Index size = design_->size();
    const double target =
        ActivePairs::State(*pairs_).evaluate(unmoved(size)(true)(0, 0)) - tolerance_;
    seed_population(values, count);
    const auto share = static_cast<double>(count);
    double log_p = std::log(share / static_cast<double>(values.size()));
    double variance = 1 / share;
    double spent = 0;
    double rate = 0.5;
    Index survivors = count;
    bool reached = false;
    for (std::uint64_t round = 1;; ++round) {
      const Index above = std::ranges::count_if(
          particles_, [&](const Particle& p) { return p.rank.value >= target; });
      reached = 2 * above >= count;
      const double attempts = moves_for(pairs_->slots()) / rate;
      spent += share * attempts * swap_cost(pairs_->slots(), entry_cost_);
      // Where almost every swap is refused, the population is no longer to be trusted.
      if (reached || spent > (log_p < deep ? deep_budget : budget) || rate < 1e-3) {
        survivors = std::min(count, reached ? above : above + 1);
        break;
      }
      halve();
      log_p -= std::numbers::ln2;
      variance += variance_per_level / share;
      rate = refresh(static_cast<Index>(attempts), round);
    }
    const double last = static_cast<double>(survivors) / share;
    variance += (1 - last) / static_cast<double>(survivors);
    // An unbiased estimate would reject exp(variance) times too often; a bound adds three errors.
    const double margin = variance + (reached ? 0 : 3 * std::sqrt(variance));
    return {.log = std::min(0.0, log_p + std::log(last) + margin),
            .route = Route::splitting,
            .relative_error = std::sqrt(std::expm1(variance)),
            .is_upper_bound = !reached,
            .resamples = std::ssize(values)};
  }

 private:
  /// 1 for independent particles; set from the spread of repeated runs on exact cases.
  static constexpr double variance_per_level = 1.3;

  static double moves_for(Index slots) { return 16 + (0.75 * static_cast<double>(slots)); }
  static double swap_cost(Index slots, double entry_cost) {
    return 50 + (entry_cost * static_cast<double>(slots));
  }

  /// A random number breaks ties, without which a discrete statistic would stall.
  struct Rank {
    double value = 0;
    double tie_break = 0;
  };

  struct Particle {
    Rank rank;
    std::vector<Row> partners;
    Index draw = 0;
  };

  [[nodiscard]] bool ties(double a, double b) const { return std::abs(a - b) <= tolerance_; }

  /// Leaves the `count` highest particles, and sets the level to the next one.
  void keep_highest(Index count) {
    std::ranges::sort(particles_, std::greater{},
                      [](const Particle& p) { return std::pair(p.rank.value, p.rank.tie_break); });
    const double value = particles_[count].rank.value;
    const auto tied = [&](const Particle& p) { return ties(p.rank.value, value); };
    const auto first = std::ranges::find_if(particles_, tied);
    std::ranges::sort(first, std::find_if_not(first, particles_.end(), tied), std::greater{},
                      [](const Particle& p) { return p.rank.tie_break; });
    level_ = {.value = value, .tie_break = particles_[count].rank.tie_break};
    particles_.resize(count);
  }

  void seed_population(const std::vector<double>& values, Index count) {
    Random random(~seed_, 0);
    for (Index k = 0; k < std::ssize(values); ++k)
      particles_.push_back({{values[k], random.uniform()}, {}, k});
    keep_highest(count);
    const Arrangements shuffles = design_->shuffles(seed_);
    execution_->run_workers(count, true, [&] {
      return [&, draw = shuffles(true), state = ActivePairs::State(*pairs_)](Index k) mutable {
        particles_[k].rank.value = state.evaluate(draw(particles_[k].draw, 0));
        particles_[k].partners = state.partners();
      };
    });
  }

  void halve() {
    const Index half = std::ssize(particles_) / 2;
    keep_highest(half);
    for (Index k = 0; k < half; ++k) particles_.push_back(particles_[k]);
  }

  /// Swaps of equal rows are made, but say nothing about how freely the particles move.
  struct Tally {
    Index proposed = 0;
    Index real = 0;
    Index accepted = 0;
  };

  /// Returns the share of the attempts that count as moves.
  double refresh(Index attempts, std::uint64_t round) {
    std::vector<Tally> tallies(particles_.size());
    execution_->run_workers(std::ssize(particles_), true, [&] {
      return [&, state = ActivePairs::State(*pairs_),
              holders = std::vector<std::int32_t>(design_->rows().size(), -1)](Index k) mutable {
        Particle& particle = particles_[k];
        for (Index slot = 0; slot < pairs_->slots(); ++slot) {
          state.set(slot, particle.partners[slot]);
          holders[particle.partners[slot]] = static_cast<std::int32_t>(slot);
        }
        Random random(~seed_, (round << 32U) + static_cast<std::uint64_t>(k));
        tallies[k] = walk(particle.rank, state, holders, attempts, random);
        particle.partners = state.partners();
        for (const Row partner : particle.partners) holders[partner] = -1;
      };
    });
    const auto total = [&](Index Tally::* count) {
      return std::accumulate(
          tallies.begin(), tallies.end(), 1.0,
          [=](double sum, const Tally& tally) { return sum + static_cast<double>(tally.*count); });
    };
    return total(&Tally::accepted) / total(&Tally::real) * total(&Tally::proposed) /
           static_cast<double>(attempts * std::ssize(particles_));
  }

  Tally walk(Rank& rank, ActivePairs::State& state, std::vector<std::int32_t>& holders,
             Index attempts, Random& random) const {
    const auto draw_tie_break = [&] {
      const double least = ties(rank.value, level_.value) ? level_.tie_break : 0;
      rank.tie_break = least + ((1 - least) * random.uniform());
    };
    const auto same = [](double a, double b) {
      return std::bit_cast<Index>(a) == std::bit_cast<Index>(b);
    };
    Tally tally;
    for (Index attempt = 0; attempt < attempts; ++attempt) {
      if (attempt % 1024 == 1023) execution_->checkpoint();
      draw_tie_break();
      const auto [slot, other] = proposals_.pick(random);
      const Index holder = holders[other];
      const Row own = state.partners()[slot];
      if (!proposals_.passes(slot, holder, own, other, random)) continue;
      ++tally.proposed;
      if (!same(pairs_->y().key(own), pairs_->y().key(other)) &&
          !same(pairs_->x().key(pairs_->row(slot)), pairs_->x().key(pairs_->row(holder)))) {
        ++tally.real;
        const double value = rank.value + state.swap_change(slot, holder, other);
        if (ties(value, level_.value) ? rank.tie_break <= level_.tie_break : value < level_.value)
          continue;
        rank.value = value;
        ++tally.accepted;
      }
      if (holder >= 0) state.set(holder, own);
      state.set(slot, other);
      holders[own] = static_cast<std::int32_t>(holder);
      holders[other] = static_cast<std::int32_t>(slot);
    }
    draw_tie_break();
    return tally;
  }

  const ActivePairs* pairs_;
  const Design* design_;
  SwapProposals proposals_;
  double entry_cost_;
  double tolerance_;
  std::uint64_t seed_;
  Execution* execution_;
  std::vector<Particle> particles_;
  Rank level_;
};

}  // namespace depstat
