// Random access to a variable's centred kernel matrix, for routes that touch a few entries at a
// time.
#pragma once

#include <bit>
#include <functional>

#include "depstat/engines/pairs/pair_matrix.hpp"
#include "depstat/inference/designs/classes.hpp"
#include "depstat/statistics/dependence.hpp"

namespace depstat {

/// The kernel between two rows, by their numbers.
using EntryFormula = std::function<double(Row, Row)>;

/// The kernel g comes from the values of a line, a table over the classes, or a formula.
/// The centred matrix is g_ab - shift_a - shift_b.
class Entries {
 public:
  Entries(const DataView& line, Execution& execution) : keys_(line.rows()), shifts_(line.rows()) {
    from_line(line, execution);
  }

  /// There are at most `stored_rows` classes.
  Entries(const Variable& variable, const Classes& classes, Execution& execution)
      : keys_(variable.data.rows()), shifts_(variable.data.rows()) {
    from_classes(variable, classes, execution);
  }

  /// The formula's matrix is centred already.
  Entries(EntryFormula formula, Index size, double log2_unit, Execution& execution)
      : keys_(generate<double>(size, execution, [](Index i) { return std::bit_cast<double>(i); })),
        shifts_(zeros<double>(size, execution)),
        formula_(std::move(formula)),
        log2_unit_(log2_unit) {}

  [[nodiscard]] double log2_unit() const { return log2_unit_; }
  [[nodiscard]] double shift(Row a) const { return shifts_[a]; }

  /// What `difference` needs to know of a row. Equal rows have equal bits.
  [[nodiscard]] double key(Row a) const { return keys_[a]; }

  [[nodiscard]] double raw(Row a, Row b) const {
    if (formula_) return formula_(a, b);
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
    if (formula_) {
      for (Index k = 0; k < count; ++k) {
        const auto other = static_cast<Row>(class_of(keys[k]));
        out[k] = formula_(a, other) - (share == 0 ? 0 : share * formula_(b, other)) - offset;
      }
      return;
    }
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
      keys_[line.order[p]] = p < line.sides[0].end ? -line.depth[p] : line.depth[p];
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
    const Eigen::VectorXd means =
        cross_product(Eigen::MatrixXd::Map(table_.data(), table_.cols(), table_.rows()), shares);
    const double half_mean = means.dot(shares) / 2;
    execution.scan(keys_.size(), [&](Index i) {
      keys_[i] = std::bit_cast<double>(Index{classes.rows.codes[i]});
      shifts_[i] = means[classes.rows.codes[i]] - half_mean;
    });
  }

  Buffer<double> keys_;
  Buffer<double> shifts_;
  RowMatrix table_;
  EntryFormula formula_;
  double log2_unit_ = 0;
};

}  // namespace depstat
