#pragma once

#include <vector>

#include "depstat/inference/margins/entries.hpp"

namespace depstat {

/// The statistic as a sum over the pairs of the first variable's m active rows: O(m²) for its
/// value and O(m) for its change under a swap, whatever n is.
///
/// One centred matrix is enough for the V-statistic, so the first variable's kernel can be taken
/// about its commonest row, where it vanishes for all the rows that are not active.
class ActivePairs {
 public:
  ActivePairs(const Entries& x, const Entries& y, std::vector<Row> rows, Row anchor, Index size,
              double log2_unit)
      : x_(&x),
        y_(&y),
        rows_(std::move(rows)),
        anchor_(anchor),
        factor_(std::exp2(x.log2_unit() + y.log2_unit() - log2_unit) /
                static_cast<double>(size * size)),
        keys_(std::ssize(rows_)) {
    for (Index slot = 0; slot < slots(); ++slot) keys_[slot] = x.key(rows_[slot]);
  }

  [[nodiscard]] Index slots() const { return std::ssize(rows_); }
  [[nodiscard]] Row row(Index slot) const { return slot < 0 ? anchor_ : rows_[slot]; }
  [[nodiscard]] const Entries& x() const { return *x_; }
  [[nodiscard]] const Entries& y() const { return *y_; }

  /// One permutation, in one thread.
  class State {
   public:
    explicit State(const ActivePairs& pairs)
        : pairs_(&pairs),
          partners_(pairs.slots()),
          keys_(pairs.slots()),
          across_(pairs.slots()),
          down_(pairs.slots()) {}

    [[nodiscard]] const std::vector<Row>& partners() const { return partners_; }

    void set(Index slot, Row partner) {
      partners_[slot] = partner;
      keys_[slot] = pairs_->y_->key(partner);
    }

    /// Takes the partners by row of the first variable.
    [[nodiscard]] double evaluate(const Row* partners) {
      const Entries& y = *pairs_->y_;
      const Index slots = pairs_->slots();
      Eigen::VectorXd shifts(slots);
      for (Index slot = 0; slot < slots; ++slot) {
        set(slot, partners[pairs_->row(slot)]);
        shifts[slot] = y.shift(partners_[slot]);
      }
      double total = 0;
      for (Index slot = 0; slot < slots; ++slot) {
        kernel_difference(slot, -1, slot + 1);
        y.difference(partners_[slot], 0, 0, shifts[slot], keys_.data(), slot + 1, down_.data());
        across_[slot] /= 2;
        total += across_.head(slot + 1).dot(down_.head(slot + 1) - shifts.head(slot + 1));
      }
      return 2 * total * pairs_->factor_;
    }

    /// The change if `slot` took the partner `other` from `holder`, which is -1 if not active.
    [[nodiscard]] double swap_change(Index slot, Index holder, Row other) {
      const Entries& y = *pairs_->y_;
      const Row own = partners_[slot];
      kernel_difference(slot, holder, pairs_->slots());
      y.difference(other, own, 1, y.shift(other) - y.shift(own), keys_.data(), pairs_->slots(),
                   down_.data());
      const double apart =
          pairs_->x_->separation(pairs_->row(slot), pairs_->row(holder)) * y.separation(own, other);
      return ((2 * across_.dot(down_)) + apart) * pairs_->factor_;
    }

   private:
    void kernel_difference(Index slot, Index other, Index count) {
      const Entries& x = *pairs_->x_;
      const Row a = pairs_->row(slot);
      const Row b = pairs_->row(other);
      const double offset = x.raw(a, pairs_->anchor_) - x.raw(b, pairs_->anchor_);
      x.difference(a, b, 1, offset, pairs_->keys_.data(), count, across_.data());
    }

    const ActivePairs* pairs_;
    std::vector<Row> partners_;
    Eigen::VectorXd keys_;
    Eigen::VectorXd across_;
    Eigen::VectorXd down_;
  };

 private:
  const Entries* x_;
  const Entries* y_;
  std::vector<Row> rows_;
  Row anchor_;
  double factor_;
  Eigen::VectorXd keys_;
};

}  // namespace depstat
