// The joint HSIC of three or more variables within strata.
//
// As in stratified_covariance.hpp, a pair of rows has weight 1 within a stratum and w between two.
// Here that is 1 - w on each stratum's own statistic, and w on that of all the aligned rows.
#pragma once

#include <deque>
#include <vector>

#include "depstat/inference/tests.hpp"
#include "depstat/strata/chance_level.hpp"
#include "depstat/strata/stratified_variable.hpp"

namespace depstat {

class StratifiedJoint {
 public:
  /// Borrows its arguments.
  StratifiedJoint(std::span<const ShiftedVariable> variables, const Stratification& strata,
                  Execution& execution)
      : strata_(&strata) {
    for (const auto& [variable, shifts] : variables) {
      StratifiedVariable& aligned = variables_.emplace_back(variable, strata, execution);
      shifts_.push_back(shifts.empty() ? Buffer<double>()
                                       : about_middle_row(aligned.variable(), execution));
    }
  }

  TestResult test(TestOptions options, Execution& execution) const {
    options.strata = &strata_->codes();
    const Index size = strata_->size();
    Draw in_place = unmoved(size)(false);
    const JointHsic pooled = of_rows(partners(in_place, 0), 0, size, execution);
    const double log2_unit = pooled.statistic.log2_unit;
    const auto statistic = [&](Execution& inner) {
      return [&](Draw& draw, Index k) { return mean(partners(draw, k), log2_unit, inner); };
    };
    double cost = 0;
    for (const StratifiedVariable& each : variables_) {
      cost += (3000.0 * static_cast<double>(1 + std::min(strata_->count(), size / 4))) +
              (1.5 * pair_count(size) * (0.3 + pair_cost(each.variable())));
    }
    const bool thread_safe = std::ranges::none_of(variables_, [](const StratifiedVariable& v) {
      return v.variable().geometry->is_foreign();
    });
    return less_chance(
        {.statistic = {.value = statistic(execution)(in_place, 0), .log2_unit = log2_unit},
         .p = detail::permutation_p_value(one_at_a_time(cost, false, thread_safe, statistic), size,
                                          1e-13 * pooled.magnitude, nullptr,
                                          std::ssize(variables_) - 1, options, execution)},
        chance_level(*strata_, statistic(execution), execution));
  }

 private:
  /// For each variable, its row at each position.
  using Partners = std::vector<std::vector<Row>>;

  /// Alignment moves the rows, so a kernel about a point is taken about the most central of them.
  static Buffer<double> about_middle_row(const Variable& variable, Execution& execution) {
    const Index size = variable.data.rows();
    Index middle = 0;
    sum_rows(variable, execution).rows.minCoeff(&middle);
    const auto source = variable.pairs(Form::literal, execution);
    Buffer<double> shifts(size);
    copy_row(*source, middle, shifts.data());
    Eigen::VectorXd::Map(shifts.data(), size) *= std::exp2(source->log2_unit());
    return shifts;
  }

  [[nodiscard]] Partners partners(Draw& draw, Index k) const {
    Partners all{{strata_->positions().begin(), strata_->positions().end()}};
    for (Index copy = 0; copy + 1 < std::ssize(variables_); ++copy) {
      const Row* rows = draw(k, copy);
      all.emplace_back(rows, rows + strata_->size());
    }
    return all;
  }

  JointHsic of_rows(const Partners& partners, Index begin, Index size, Execution& execution) const {
    std::vector<Selection> selections;
    std::vector<Buffer<double>> shifts;
    std::vector<ShiftedVariable> chosen;
    for (std::size_t v = 0; v < partners.size(); ++v) {
      const auto rows = std::span(partners[v]).subspan(begin, size);
      selections.push_back(variables_[v].pick(rows, execution));
      shifts.push_back(
          gather(shifts_[v].data(), rows.first(shifts_[v].size() == 0 ? 0 : size), execution));
      chosen.push_back({.variable = selections.back().variable(), .shifts = shifts.back().span()});
    }
    return joint_hsic(KernelSources(chosen, execution).sources(), {}, execution);
  }

  double mean(const Partners& partners, double log2_unit, Execution& execution) const {
    double sum = 0;
    double total_weight = 0;
    const auto add = [&](Index begin, Index size, double share) {
      const Scaled own = of_rows(partners, begin, size, execution).statistic;
      const double weight = share * static_cast<double>(size * size);
      if (own.value != 0) sum += weight * own.value * std::exp2(own.log2_unit - log2_unit);
      total_weight += weight;
    };
    const double between = strata_->between_weight();
    add(0, strata_->size(), between);
    for (Index s = 0; s < strata_->count(); ++s) {
      if (strata_->size(s) >= 4) add(strata_->begin(s), strata_->size(s), 1 - between);
    }
    return sum / total_weight;
  }

  const Stratification* strata_;
  std::deque<StratifiedVariable> variables_;
  std::vector<Buffer<double>> shifts_;
};

}  // namespace depstat
