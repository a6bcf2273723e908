// Every arrangement that a design allows, for exact p-values.
#pragma once

#include <cmath>
#include <limits>

#include "depstat/inference/designs/design.hpp"

namespace depstat {

/// All the distinct ways to lay out one variable's classes within a design's blocks. They are
/// equally likely, and far fewer than the permutations if there are ties.
class Enumeration {
 public:
  /// `classes` may be null if no rows are equal. `of_first` says whose classes they are.
  Enumeration(const Design& design, const Classes* classes, bool of_first, Index copies)
      : design_(&design), of_first_(of_first), copies_(copies) {
    const auto class_of = [&](Row row) {
      return classes == nullptr ? row : classes->rows.codes[row];
    };
    std::vector<Index> group_of(classes == nullptr ? design.rows().size() : classes->size(), -1);
    for (const auto [begin, active_end, end] : design.blocks()) {
      Multiset multiset{.groups = {}, .count = 1};
      for (Index p = begin; p < end && count_ * multiset.count <= most; ++p) {
        const Row row = design.rows()[p];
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
  [[nodiscard]] double cost() const { return static_cast<double>(design_->size() * (4 + widest_)); }

  [[nodiscard]] Arrangements arrangements() const {
    return [this](bool /*active_only*/) -> Draw {
      return [this, partners = design_->rows(), left = std::vector<Index>()](Index k,
                                                                             Index copy) mutable {
        for (Index skipped = 0; skipped < copy; ++skipped) k /= static_cast<Index>(count_);
        const Row* place = design_->rows().data();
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

  const Design* design_;
  bool of_first_;
  Index copies_;
  std::vector<Multiset> multisets_;
  double count_ = 1;
  Index widest_ = 0;
};

}  // namespace depstat
