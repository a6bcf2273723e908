// Random access to a variable's centred kernel matrix, for routes that touch a few entries at a
// time.
#pragma once

#include <bit>

#include "depstat/engines/pair_matrix.hpp"
#include "depstat/inference/classes.hpp"
#include "depstat/statistics/dependence.hpp"

namespace depstat {

/// The kernel g comes from a formula for a line, and otherwise from a table over the classes.
/// The centred matrix is g_ab - shift_a - shift_b.
class Entries {
 public:
  /// Nanoseconds for one entry of `difference`.
  static double cost(const Variable& variable) {
    return variable.structure().kind == Structure::Kind::line ? 0.15 : 0.6;
  }

  Entries(const DataView& line, Execution& execution) : keys_(line.rows()), shifts_(line.rows()) {
    from_line(line, execution);
  }

  /// There are at most `stored_rows` classes.
  Entries(const Variable& variable, const Classes& classes, Execution& execution)
      : keys_(variable.data.rows()), shifts_(variable.data.rows()) {
    from_classes(variable, classes, execution);
  }

  [[nodiscard]] double log2_unit() const { return log2_unit_; }
  [[nodiscard]] double shift(Row a) const { return shifts_[a]; }

  /// What `difference` needs to know of a row. Equal rows have equal bits.
  [[nodiscard]] double key(Row a) const { return keys_[a]; }

  [[nodiscard]] double raw(Row a, Row b) const {
    return table_.size() == 0 ? -std::abs(keys_[a] - keys_[b])
                              : table_(class_of(keys_[a]), class_of(keys_[b]));
  }

  [[nodiscard]] double centred(Row a, Row b) const { return raw(a, b) - shifts_[a] - shifts_[b]; }

  /// The squared distance between two rows in the kernel's feature space.
  [[nodiscard]] double separation(Row a, Row b) const {
    return raw(a, a) + raw(b, b) - (2 * raw(a, b));
  }

  /// out[k] = g(a, k) - share * g(b, k) - offset, for the rows with the given keys.
  void difference(Row a, Row b, double share, double offset, const double* __restrict keys,
                  Index count, double* __restrict out) const {
    const double u = keys_[a];
    const double v = keys_[b];
    if (table_.size() == 0) {
      for (Index k = 0; k < count; ++k)
        out[k] = (share * std::abs(keys[k] - v)) - std::abs(keys[k] - u) - offset;
      return;
    }
    const double* first = table_.row(class_of(u)).data();
    const double* second = table_.row(class_of(v)).data();
    for (Index k = 0; k < count; ++k) {
      out[k] = first[class_of(keys[k])] - (share * second[class_of(keys[k])]) - offset;
    }
  }

  /// The centred entries between the classes.
  [[nodiscard]] Eigen::MatrixXd between(const Classes& classes) const {
    return Eigen::MatrixXd::NullaryExpr(classes.size(), classes.size(), [&](Index l, Index m) {
      return centred(classes.examples[l], classes.examples[m]);
    });
  }

 private:
  static Index class_of(double key) { return std::bit_cast<Index>(key); }

  void from_line(const DataView& data, Execution& execution) {
    const Line line = make_line(to_doubles(data, execution).span(), {}, execution);
    const Eigen::VectorXd shifts =
        centring_shifts(Eigen::VectorXd::Map(line.row_sums.data(), data.rows()), line.own.total,
                        data.rows(), Form::biased);
    // The line's kernel is (|u| + |v| - |u - v|) / 2.
    log2_unit_ = line.own.log2_unit - 1;
    execution.scan(data.rows(), [&](Index p) {
      keys_[line.order[p]] = p < line.arms[0].end ? -line.depth[p] : line.depth[p];
      shifts_[line.order[p]] = (2 * shifts[p]) - line.depth[p];
    });
  }

  void from_classes(const Variable& variable, const Classes& classes, Execution& execution) {
    const Selection examples(variable, classes.examples, execution);
    const auto source = examples.variable().every_pair(Form::biased, execution);
    log2_unit_ = source->log2_unit();
    table_.resize(classes.size(), classes.size());
    store_pairs(*source, 0, table_, execution);
    table_ *= -1;
    const auto size = static_cast<double>(keys_.size());
    const Eigen::VectorXd shares = classes.masses() / size;
    const Eigen::VectorXd means = table_ * shares;
    const double half_mean = means.dot(shares) / 2;
    execution.scan(keys_.size(), [&](Index i) {
      keys_[i] = std::bit_cast<double>(Index{classes.rows.codes[i]});
      shifts_[i] = means[classes.rows.codes[i]] - half_mean;
    });
  }

  Buffer<double> keys_;
  Buffer<double> shifts_;
  RowMatrix table_;
  double log2_unit_ = 0;
};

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
