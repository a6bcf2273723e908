// A categorical variable with any number of labels, under the discrete metric.
#pragma once

#include "depstat/engines/summaries/levels.hpp"
#include "depstat/support/row_codes.hpp"

namespace depstat {

/// The kernel is 1 within a label. If one label holds most of the weight, centring that would
/// cancel; the kernel about that label is used instead: 0 for its rows, and otherwise 2 within a
/// label and 1 across labels.
struct Labels {
  RowCodes rows;
  Buffer<double> row_sums;  ///< By label.
  Index anchor = -1;
  double across = 0;
  OwnSums own;

  /// 1 if the label counts in the sums, and 0 for the anchor.
  [[nodiscard]] double counts(Index label) const { return label == anchor ? 0 : 1; }
  [[nodiscard]] double within(Index label) const { return counts(label) * (1 + across); }
};

/// The weight of each code.
inline Buffer<double> masses(const RowCodes& rows, Weights weights, Execution& execution) {
  auto mass = zeros<double>(std::max(rows.distinct, max_levels), execution);
  if (rows.distinct <= max_levels) {
    const Row* codes = rows.codes.data();
    PerLevel::Map(mass.data()) = detail::tabulate<max_levels>(
        rows.codes.size(), weights, [=](Index i) { return codes[i]; }, execution);
    return mass;
  }
  execution.scan_chunks(rows.codes.size(), [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) mass[rows.codes[i]] += weights.empty() ? 1 : weights[i];
  });
  return mass;
}

inline Labels make_labels(RowCodes rows, const Terms& terms, Execution& execution) {
  Labels labels;
  const Buffer<double> mass = masses(rows, terms.weights, execution);
  const Index heaviest = std::ranges::max_element(mass.span()) - mass.span().begin();
  if (2 * mass[heaviest] > static_cast<double>(rows.codes.size())) {
    labels.anchor = heaviest;
    labels.across = 1;
  }
  double counted = 0;
  for (Index l = 0; l < rows.distinct; ++l) counted += labels.counts(l) * mass[l];
  labels.row_sums = Buffer<double>(rows.distinct);
  labels.own = execution.sum_chunks(rows.distinct, [&](Index begin, Index end) {
    OwnSums own;
    for (Index l = begin; l < end; ++l) {
      const double same = labels.within(l) * (mass[l] - (terms.has_diagonal() ? 0 : 1));
      const double others = labels.counts(l) * labels.across * (counted - mass[l]);
      labels.row_sums[l] = same + others;
      own.squares.entries += mass[l] * ((labels.within(l) * same) + others);
      own.squares.rows += mass[l] * (same + others) * (same + others);
      own.total += mass[l] * (same + others);
    }
    return own;
  });
  labels.rows = std::move(rows);
  return labels;
}

/// At most 16 labels, as the levels that cross faster with lines and other levels.
inline Levels to_levels(const Labels& labels, const Terms& terms, Execution& execution) {
  Levels levels;
  levels.rows = labels.rows.codes.size();
  levels.count = labels.rows.distinct;
  levels.codes =
      generate<std::uint8_t>(levels.rows, execution, [&](Index i) { return labels.rows.codes[i]; });
  levels.mass = PerLevel::Map(masses(labels.rows, terms.weights, execution).data());
  const auto kernel = [&](Index l, Index m) {
    return l == m ? labels.within(l) : labels.counts(l) * labels.counts(m) * labels.across;
  };
  set_kernel(levels, kernel, terms);
  return levels;
}

/// Running sums of a value by label.
class LabelSums {
 public:
  LabelSums(const Labels& labels, const Terms& terms)
      : labels_(&labels),
        by_label_(labels.rows.distinct, 0),
        own_share_(terms.has_diagonal() ? 1 : 0) {}

  /// Adds a row. Returns twice the sum of kernel * value over the earlier rows, plus its own term.
  double add(Index label, double value) {
    value *= labels_->counts(label);
    const double earlier = by_label_[label] + (labels_->across * all_);
    by_label_[label] += value;
    all_ += value;
    return (2 * labels_->counts(label) * earlier) + (own_share_ * labels_->within(label) * value);
  }

 private:
  const Labels* labels_;
  Buffer<double> by_label_;
  double all_ = 0;
  double own_share_;
};

inline CrossSums cross_sums(const Labels& x, const Line& y, const Terms& terms,
                            Execution& execution) {
  std::array<CrossSums, 2> sums;
  const auto cross_arm = [&](Index side, auto weight) {
    const Arm arm = y.arms[side];
    LabelSums outside(x, terms);
    execution.scan_chunks(arm.size(), [&](Index begin, Index end) {
      CrossSums part;
      for (Index p = arm.begin + begin; p < arm.begin + end; ++p) {
        const Row label = x.rows.codes[y.order[p]];
        part.entries += weight[p] * y.depth[p] * outside.add(label, weight[p]);
        part.rows += weight[p] * x.row_sums[label] * y.row_sums[p];
      }
      sums[side] += part;
    });
  };
  execution.for_each(2, y.order.size() >= chunk_rows, [&](Index side) {
    with_weights(y.weights.span(), [&](auto weight) { cross_arm(side, weight); });
  });
  return sums[0] += sums[1];
}

inline CrossSums cross_sums(const Labels& x, const Levels& y, const Terms& terms,
                            Execution& execution) {
  std::vector<LabelSums> by_level;
  by_level.reserve(y.count);
  for (Index level = 0; level < y.count; ++level) by_level.emplace_back(x, terms);
  CrossSums sums;
  execution.scan_chunks(y.rows, [&](Index begin, Index end) {
    CrossSums part;
    for (Index i = begin; i < end; ++i) {
      const Row label = x.rows.codes[i];
      const double w = terms.weights.empty() ? 1 : terms.weights[i];
      for (Index level = 0; level < y.count; ++level) {
        const double added = level == y.codes[i] ? w : 0;
        part.entries += w * y.kernel(level, y.codes[i]) * by_level[level].add(label, added);
      }
      part.rows += w * x.row_sums[label] * y.row_sums[y.codes[i]];
    }
    sums += part;
  });
  return sums;
}

inline CrossSums cross_sums(const Labels& x, const Labels& y, const Terms& terms,
                            Execution& execution) {
  // The product of the kernels has four terms: the same cell, label of x, label of y, and any.
  const RowCodes cells = code_pairs(x.rows, y.rows, execution);
  Buffer<double> by_cell(cells.distinct, 0);
  Buffer<double> by_y(y.rows.distinct, 0);
  LabelSums by_x(x, terms);
  const double own_share = terms.has_diagonal() ? 1 : 0;
  CrossSums sums;
  execution.scan_chunks(cells.codes.size(), [&](Index begin, Index end) {
    CrossSums part;
    for (Index i = begin; i < end; ++i) {
      const Row l = x.rows.codes[i];
      const Row m = y.rows.codes[i];
      const double weight = terms.weights.empty() ? 1 : terms.weights[i];
      const double w = weight * x.counts(l) * y.counts(m);
      const double same_y =
          (2 * (by_cell[cells.codes[i]] + (x.across * by_y[m]))) + (own_share * x.within(l) * w);
      part.entries += w * (same_y + (y.across * by_x.add(l, w)));
      part.rows += weight * x.row_sums[l] * y.row_sums[m];
      by_cell[cells.codes[i]] += w;
      by_y[m] += w;
    }
    sums += part;
  });
  return sums;
}

}  // namespace depstat
