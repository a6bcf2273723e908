// The permutations of a test, by number: random ones, or all of them. A permutation gives each row
// of the first variable a partner among the rows of the second, within its stratum.
#pragma once

#include <cmath>
#include <functional>
#include <limits>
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

/// The rows by stratum, with the first variable's active rows at the front of each.
class Strata {
 public:
  /// `labels` may be null for one stratum, and `first` if all rows are active.
  Strata(const RowCodes* labels, Index size, const Classes* first, Execution& execution) {
    const RowCodes one{.codes = zeros<Row>(labels == nullptr ? size : 0, execution), .distinct = 1};
    const Partition groups(labels == nullptr ? one : *labels, nullptr, execution);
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
      strata_.push_back({begin, active_end, append(false)});
    });
  }

  struct Stratum {
    Index begin;
    Index active_end;
    Index end;
  };

  [[nodiscard]] const std::vector<Row>& rows() const { return rows_; }
  [[nodiscard]] const std::vector<Stratum>& each() const { return strata_; }

  /// Each permutation is a Fisher-Yates shuffle on a random stream of its own.
  [[nodiscard]] Arrangements shuffles(std::uint64_t seed) const {
    return [this, seed](bool active_only) -> Draw {
      return [=, this, pool = rows_, partners = rows_](Index k, Index copy) mutable {
        Random random(scramble(seed) + static_cast<std::uint64_t>(copy),
                      static_cast<std::uint64_t>(k));
        for (const auto [begin, active_end, end] : strata_) {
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
  std::vector<Stratum> strata_;
};

/// All the distinct ways to lay out one variable's classes within the strata. They are equally
/// likely, and far fewer than the permutations if there are ties.
class Enumeration {
 public:
  /// `classes` may be null if no rows are equal. `of_first` says whose classes they are.
  Enumeration(const Strata& strata, const Classes* classes, bool of_first, Index copies)
      : strata_(&strata), of_first_(of_first), copies_(copies) {
    const auto class_of = [&](Row row) {
      return classes == nullptr ? row : classes->rows.codes[row];
    };
    std::vector<Index> group_of(classes == nullptr ? strata.rows().size() : classes->size(), -1);
    for (const auto [begin, active_end, end] : strata.each()) {
      Multiset multiset{.groups = {}, .count = 1};
      for (Index p = begin; p < end && count_ * multiset.count <= most; ++p) {
        const Row row = strata.rows()[p];
        Index& group = group_of[class_of(row)];
        if (group < 0) {
          group = std::ssize(multiset.groups);
          multiset.groups.emplace_back();
        }
        multiset.groups[group].push_back(row);
        multiset.count = multiset.count * static_cast<double>(p - begin + 1) /
                         static_cast<double>(multiset.groups[group].size());
      }
      for (const auto& group : multiset.groups) group_of[class_of(group[0])] = -1;
      widest_ = std::max(widest_, std::ssize(multiset.groups));
      count_ *= multiset.count;
      if (count_ > most) break;
      multisets_.push_back(std::move(multiset));
    }
  }

  /// Infinite if there are too many to list.
  [[nodiscard]] double count() const {
    const double all = std::pow(count_, static_cast<double>(copies_));
    return all > most ? std::numeric_limits<double>::infinity() : all;
  }

  /// Nanoseconds for one.
  [[nodiscard]] double cost() const {
    return static_cast<double>(std::ssize(strata_->rows()) * (4 + widest_));
  }

  [[nodiscard]] Arrangements arrangements() const {
    return [this](bool /*active_only*/) -> Draw {
      return [this, partners = strata_->rows(), left = std::vector<Index>()](Index k,
                                                                             Index copy) mutable {
        for (Index skipped = 0; skipped < copy; ++skipped) k /= static_cast<Index>(count_);
        const Row* place = strata_->rows().data();
        for (const Multiset& multiset : multisets_) {
          auto count = static_cast<Index>(multiset.count);
          Index rank = k % count;
          k /= count;
          left.clear();
          for (const auto& group : multiset.groups) left.push_back(std::ssize(group));
          for (Index places = std::reduce(left.begin(), left.end()); places > 0;
               --places, ++place) {
            // Class g comes next in count * left[g] / places of the orders.
            Index g = 0;
            Index scaled_rank = rank * places;
            while (scaled_rank >= count * left[g]) scaled_rank -= count * left[g++];
            rank = scaled_rank / places;
            count = count * left[g] / places;
            const Row row = multiset.groups[g][--left[g]];
            partners[of_first_ ? row : *place] = of_first_ ? *place : row;
          }
        }
        return static_cast<const Row*>(partners.data());
      };
    };
  }

 private:
  static constexpr double most = 1e9;

  struct Multiset {
    std::vector<std::vector<Row>> groups;
    double count;
  };

  const Strata* strata_;
  bool of_first_;
  Index copies_;
  std::vector<Multiset> multisets_;
  double count_ = 1;
  Index widest_ = 0;
};

}  // namespace depstat
