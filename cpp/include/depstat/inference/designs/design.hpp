// What a test may shuffle. A permutation gives each row of the first variable a partner among the
// rows of the second.
#pragma once

#include <functional>
#include <numeric>
#include <vector>

#include "depstat/inference/designs/classes.hpp"
#include "depstat/support/random.hpp"

namespace depstat {

/// The partners under permutation k, valid until the next call. A test that moves several
/// variables asks for one `copy` each.
using Draw = std::function<const Row*(Index k, Index copy)>;

/// Makes a thread's own Draw. With `active_only`, only the active rows' partners need be right.
using Arrangements = std::function<Draw(bool active_only)>;

/// Only the identity, which gives the observed statistic.
inline Arrangements unmoved(Index size) {
  return [size](bool /*active_only*/) -> Draw {
    std::vector<Row> rows(size);
    std::iota(rows.begin(), rows.end(), 0);
    return [rows = std::move(rows)](Index /*k*/, Index /*copy*/) { return rows.data(); };
  };
}

/// The permutations that are equally likely under the null hypothesis: of all the rows, or of those
/// within each stratum. Every route gets its permutations from here.
///
/// Sequential permutations need only `shuffles`, and grids also that two shuffles compose to a
/// third. Listing and splitting need `blocks`, within which any two rows may swap. So clusters
/// would supply `shuffles` that move whole clusters, and time order circular shifts.
class Design {
 public:
  /// `strata` is null to shuffle everything. `first` has the first variable's classes, or is null
  /// if all its rows are active.
  Design(const RowCodes* strata, Index size, const Classes* first, Execution& execution) {
    const RowCodes one{.codes = zeros<Row>(strata == nullptr ? size : 0, execution), .distinct = 1};
    const Partition groups(strata == nullptr ? one : *strata, nullptr, execution);
    rows_.reserve(size);
    execution.scan(groups.size(), [&](Index s) {
      const auto append = [&](bool active) {
        execution.scan(std::ssize(groups[s]), [&](Index p) {
          const Row row = groups[s][p];
          if ((first == nullptr || first->is_active(row)) == active) rows_.push_back(row);
        });
        return std::ssize(rows_);
      };
      const Index begin = std::ssize(rows_);
      const Index active_end = append(true);
      blocks_.push_back({begin, active_end, append(false)});
    });
  }

  /// A range of `rows`, with the active ones at its front.
  struct ExchangeableBlock {
    Index begin;
    Index active_end;
    Index end;
  };

  [[nodiscard]] Index size() const { return std::ssize(rows_); }
  [[nodiscard]] const std::vector<Row>& rows() const { return rows_; }
  [[nodiscard]] const std::vector<ExchangeableBlock>& blocks() const { return blocks_; }

  /// Each is a Fisher-Yates shuffle on its own random stream, which can stop after the active rows.
  [[nodiscard]] Arrangements shuffles(std::uint64_t seed) const {
    return [this, seed](bool active_only) -> Draw {
      return [=, this, pool = rows_, partners = rows_](Index k, Index copy) mutable {
        Random random(scramble(seed) + static_cast<std::uint64_t>(copy),
                      static_cast<std::uint64_t>(k));
        for (const auto [begin, active_end, end] : blocks_) {
          const Index stop = active_only ? active_end : end;
          const Random start = random;
          for (Index p = begin; p < stop; ++p) {
            const Index pick = p + random.below(end - p);
            partners[rows_[p]] = std::exchange(pool[pick], pool[p]);
          }
          // Replaying the picks restores the pool in time proportional to the active rows.
          if (4 * (stop - begin) < end - begin) {
            random = start;
            for (Index p = begin; p < stop; ++p) {
              const Index pick = p + random.below(end - p);
              pool[pick] = rows_[pick];
            }
          } else {
            std::copy(rows_.begin() + begin, rows_.begin() + end, pool.begin() + begin);
          }
          random.skip(end - stop);
        }
        return static_cast<const Row*>(partners.data());
      };
    };
  }

 private:
  std::vector<Row> rows_;
  std::vector<ExchangeableBlock> blocks_;
};

}  // namespace depstat
