// Random swaps of partners, which move a permutation and keep all of them equally likely.
#pragma once

#include <cmath>
#include <utility>
#include <vector>

#include "depstat/inference/designs/design.hpp"
#include "depstat/inference/permutation/active_pairs.hpp"

namespace depstat {

/// Half of the picks favour the rows that weigh most in the statistic: otherwise the rare
/// pairing of two outliers, which can carry a whole tail, would never be met.
class SwapProposals {
 public:
  SwapProposals(const ActivePairs& pairs, const Design& design)
      : row_weights_(design.rows().size()) {
    const auto apportion = [](Index count, const auto& leverage, const auto& give) {
      double total = 0;
      for (Index i = 0; i < count; ++i) total += leverage(i);
      for (Index i = 0; i < count; ++i) {
        give(i,
             1 + (total > 0 ? std::lround(leverage(i) / total * static_cast<double>(count)) : 0));
      }
    };
    apportion(
        pairs.slots(),
        [&](Index slot) { return std::abs(pairs.x().centred(pairs.row(slot), pairs.row(slot))); },
        [&](Index slot, Index weight) {
          slot_weights_.push_back(static_cast<double>(weight));
          slot_pool_.insert(slot_pool_.end(), weight, static_cast<Row>(slot));
        });
    for (const auto [begin, active_end, end] : design.blocks()) {
      const Row* rows = design.rows().data() + begin;
      const Index first = std::ssize(row_pool_);
      apportion(
          end - begin, [&](Index p) { return std::abs(pairs.y().centred(rows[p], rows[p])); },
          [&](Index p, Index weight) {
            row_weights_[rows[p]] = static_cast<float>(weight);
            row_pool_.insert(row_pool_.end(), weight, rows[p]);
          });
      pool_of_slot_.insert(pool_of_slot_.end(), active_end - begin,
                           {first, std::ssize(row_pool_) - first});
    }
  }

  /// A slot, and a new partner for it.
  [[nodiscard]] std::pair<Index, Row> pick(Random& random) const {
    const Index slot = slot_pool_[random.below(std::ssize(slot_pool_))];
    const auto [first, count] = pool_of_slot_[slot];
    return {slot, row_pool_[first + random.below(count)]};
  }

  /// The Metropolis-Hastings rule, which keeps all permutations equally likely.
  [[nodiscard]] bool passes(Index slot, Index holder, Row own, Row other, Random& random) const {
    const double mine = slot_weights_[slot];
    const double theirs = holder < 0 ? 0 : slot_weights_[holder];
    const double forth = (mine * row_weights_[other]) + (theirs * row_weights_[own]);
    const double back = (mine * row_weights_[own]) + (theirs * row_weights_[other]);
    return random.uniform() * forth < back;
  }

 private:
  std::vector<double> slot_weights_;
  std::vector<float> row_weights_;
  std::vector<Row> slot_pool_;
  std::vector<Row> row_pool_;
  std::vector<std::pair<Index, Index>> pool_of_slot_;
};

}  // namespace depstat
