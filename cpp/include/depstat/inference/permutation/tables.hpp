// The exact p-value for two variables with few classes, by listing their contingency tables.
#pragma once

#include <cmath>
#include <functional>
#include <numeric>

#include "depstat/inference/log_sum.hpp"
#include "depstat/inference/margins/entries.hpp"
#include "depstat/inference/p_value.hpp"

namespace depstat {

/// A statistic of the counts, with a row for each class of x and a column for each class of y.
using TableStatistic = std::function<double(const Eigen::MatrixXd&)>;

namespace detail {

class TableWalk {
 public:
  TableWalk(const Classes& x, const Classes& y, TableStatistic statistic, double tolerance,
            Execution& execution)
      : statistic_(std::move(statistic)),
        cells_(Eigen::MatrixXd::Zero(x.size(), y.size())),
        rows_left_(x.counts),
        cols_left_(y.counts),
        log_factorial_(log_factorials(x.rows.codes.size(), &execution)),
        execution_(&execution) {
    execution.scan(x.rows.codes.size(),
                   [&](Index i) { ++cells_(x.rows.codes[i], y.rows.codes[i]); });
    threshold_ = statistic_(cells_) - tolerance;
  }

  PValue p_value() {
    fill(0, 0, std::reduce(cols_left_.begin(), cols_left_.end()), 0);
    return {.log = std::min(0.0, hits_.log() - all_.log())};
  }

 private:
  /// `room` is what the columns from m on still lack. A table's probability goes as 1 / Π cell!.
  void fill(Index l, Index m, Index room, double log_weight) {
    if (m == cells_.cols()) {
      if (l + 1 < cells_.rows()) {
        fill(l + 1, 0, std::reduce(cols_left_.begin(), cols_left_.end()), log_weight);
        return;
      }
      all_.add(log_weight);
      if (statistic_(cells_) >= threshold_) hits_.add(log_weight);
      if (++visited_ % 4096 == 0) execution_->checkpoint();
      return;
    }
    room -= cols_left_[m];
    const Index most = std::min(rows_left_[l], cols_left_[m]);
    for (Index count = std::max<Index>(0, rows_left_[l] - room); count <= most; ++count) {
      cells_(l, m) = static_cast<double>(count);
      rows_left_[l] -= count;
      cols_left_[m] -= count;
      fill(l, m + 1, room, log_weight - log_factorial_[count]);
      rows_left_[l] += count;
      cols_left_[m] += count;
    }
  }

  TableStatistic statistic_;
  Eigen::MatrixXd cells_;
  std::vector<Index> rows_left_;
  std::vector<Index> cols_left_;
  std::vector<double> log_factorial_;
  Execution* execution_;
  double threshold_ = 0;
  LogSum all_;
  LogSum hits_;
  Index visited_ = 0;
};

}  // namespace detail

inline PValue table_p_value(const Classes& x, const Classes& y, TableStatistic statistic,
                            double tolerance, Execution& execution) {
  return detail::TableWalk(x, y, std::move(statistic), tolerance, execution).p_value();
}

inline PValue covariance_table_p_value(const Classes& x, const Classes& y, const Entries& x_entries,
                                       const Entries& y_entries, Execution& execution) {
  const Eigen::MatrixXd a = x_entries.between(x);
  const Eigen::MatrixXd b = y_entries.between(y);
  const auto norm = [](const Eigen::MatrixXd& matrix, const Classes& classes) {
    return std::sqrt(
        cross_product(classes.masses(), product(matrix.cwiseAbs2(), classes.masses()))(0));
  };
  const auto covariance = [&](const Eigen::MatrixXd& cells) {
    return a.lazyProduct(cells).cwiseProduct(cells.lazyProduct(b)).sum();
  };
  return table_p_value(x, y, covariance, tie_tolerance * norm(a, x) * norm(b, y), execution);
}

}  // namespace depstat
