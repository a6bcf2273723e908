// The test of mutual independence, by the joint HSIC.
#pragma once

#include <deque>

#include "depstat/inference/margins/standardised_kernel.hpp"
#include "depstat/inference/tests/covariance_test.hpp"
#include "depstat/statistics/joint_hsic.hpp"

namespace depstat {

/// The kernels that a joint test permutes. It borrows the variables.
class JointKernels {
 public:
  JointKernels(std::span<const ShiftedVariable> given, Execution& execution)
      : size_(given[0].variable.data.rows()), variables_(given.begin(), given.end()) {
    for (ShiftedVariable& each : variables_) {
      const bool has_room =
          (std::ssize(stored_) + 1) * size_ * size_ <= stored_matrices * stored_rows * stored_rows;
      if (has_room && StoredVariable::pays(each.variable))
        each.variable = stored_.emplace_back(each.variable, Form::literal, execution).variable();
    }
    const MergedKernels merged(variables_, {}, execution);
    const double repeats = merged.repeats();
    const auto find_substitute = [&](Index s, const PairSums<1>& sums, const auto& diagonal) {
      const auto [entries, rows] = sums.cross(0, 0);
      const double pairs = repeats * repeats;
      substitutes_.push_back(standardised_if_needed(
          margins_.emplace_back(given[s].variable),
          {.squares = {pairs * entries, pairs * repeats * rows}, .total = pairs * sums.total(0)},
          repeats * diagonal.cwiseAbs2().dot(weight_vector(merged.weights(), diagonal.size())),
          execution));
    };
    as_given_ = joint_hsic(KernelSources(merged.variables(), execution).sources(), merged.weights(),
                           execution, find_substitute);
    for (std::size_t s = 0; s < variables_.size(); ++s) {
      const bool merges = repeats > 1 && !substitutes_[s];
      cells_ = std::min(size_, cells_ * (merges ? margins_[s].classes(execution).size() : size_));
    }
    for (std::size_t s = 0; s < variables_.size(); ++s) {
      if (substitutes_[s]) variables_[s] = {.variable = substitutes_[s]->variable(), .shifts = {}};
      // A substitute's centring takes a pass of its own.
      cost_ += (substitutes_[s] ? 2 : 1) *
               (3000 + (pair_count(size_) * (0.3 + pair_cost(variables_[s].variable))));
      thread_safe_ = thread_safe_ && !variables_[s].variable.geometry->is_foreign();
    }
  }

  /// The joint HSIC of the kernels before any substitute took their place.
  [[nodiscard]] const JointHsic& as_given() const { return as_given_; }

  /// What a permutation costs if its equal rows are merged, in passes over all the pairs.
  [[nodiscard]] double merged_passes() const {
    constexpr double row_cost = 12;
    const auto values = static_cast<double>(size_ * std::ssize(variables_));
    if (2 * cells_ > size_) return 1;
    return (row_cost * values / cost_) + (pair_count(cells_) / pair_count(size_));
  }

  using Statistic = std::function<JointHsic(std::span<const ShiftedVariable>, Execution&)>;

  /// Every variable but the first is permuted on its own. `statistic` costs `passes` over the
  /// pairs.
  TestResult test(const Statistic& statistic, double passes, const TestOptions& options,
                  Execution& execution) const {
    const JointHsic tested = statistic(variables_, execution);
    const auto worker = [&](Execution& inner) {
      return [&](Draw& draw, Index k) {
        std::vector<Selection> selections;
        std::vector<Buffer<double>> shifts;
        std::vector<ShiftedVariable> moved{variables_[0]};
        for (const auto& [variable, own_shifts, fine_shifts] : std::span(variables_).subspan(1)) {
          const std::span rows(draw(k, std::ssize(selections)), size_);
          selections.emplace_back(variable, rows, inner);
          shifts.push_back(gather(own_shifts.data(), rows.first(own_shifts.size()), inner));
          moved.push_back(
              {.variable = selections.back().variable(), .shifts = shifts.back().span()});
        }
        const Scaled value = statistic(moved, inner).statistic;
        return value.value * std::exp2(value.log2_unit - tested.statistic.log2_unit);
      };
    };
    return {.statistic = tested.statistic,
            .p = permutation_p_value(
                one_at_a_time("recomputing", passes * cost_, false, thread_safe_, worker), size_,
                1e-13 * tested.magnitude, nullptr, std::ssize(variables_) - 1, options, execution)};
  }

 private:
  Index size_;
  Index cells_ = 1;  ///< The most distinct rows that a permutation can make.
  std::vector<ShiftedVariable> variables_;
  std::vector<StoredVariable> stored_;
  std::deque<Margin> margins_;
  std::vector<std::unique_ptr<StandardisedKernel>> substitutes_;
  JointHsic as_given_;
  double cost_ = 0;
  bool thread_safe_ = true;
};

/// Of mutual independence.
inline TestResult plain_joint_test(std::span<const ShiftedVariable> given,
                                   const TestOptions& options, Execution& execution) {
  const JointKernels kernels(given, execution);
  const MergedKernels merged(given, {}, execution);
  const Scaled observed =
      refine_joint_hsic(kernels.as_given(), merged.variables(), merged.weights(), execution);
  const auto statistic = [](std::span<const ShiftedVariable> variables, Execution& inner) {
    return joint_hsic(MergedKernels(variables, {}, inner), inner);
  };
  const TestResult tested = kernels.test(statistic, kernels.merged_passes(), options, execution);
  return {.statistic = observed, .p = detail::shifted_to(observed, tested.statistic, tested.p)};
}

}  // namespace depstat
