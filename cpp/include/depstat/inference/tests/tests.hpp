// The hypothesis tests.
#pragma once

#include <deque>

#include "depstat/inference/margins/group_labels.hpp"
#include "depstat/inference/margins/levelled_kernel.hpp"
#include "depstat/inference/tests/covariance_test.hpp"
#include "depstat/statistics/energy.hpp"
#include "depstat/statistics/information.hpp"
#include "depstat/statistics/joint_hsic.hpp"
#include "depstat/statistics/partial.hpp"

namespace depstat {

/// Of independence, by dCov² or HSIC.
inline TestResult independence_test(const Variable& x, const Variable& y,
                                    const TestOptions& options, Execution& execution) {
  check_rows(std::array{x, y}, {});
  const StoredVariable a(x, Form::biased, execution);
  const StoredVariable b(y, Form::biased, execution);
  Margin first(a, x);
  Margin second(b, y);
  const Dependence observed = second.with(first, Form::biased, execution);
  return {.statistic = observed.covariance(),
          .p = covariance_p_value(first, second, observed, options, execution)};
}

/// Of equal distributions, by energy distance or MMD². The groups are consecutive rows.
inline TestResult homogeneity_test(const Variable& samples, std::span<const Index> sizes,
                                   const TestOptions& options, Execution& execution) {
  if (sizes.size() < 2 || std::ranges::min(sizes) < 1 ||
      std::reduce(sizes.begin(), sizes.end()) != samples.data.rows()) {
    throw std::invalid_argument("the groups must be two or more, not empty, and hold all the rows");
  }
  const StoredVariable stored(samples, Form::biased, execution);
  const Variable& pooled = stored.variable();
  const GroupLabels labels(pooled, sizes);
  TestResult result;
  if (sizes.size() == 2) {
    result.statistic = energy_distance(pooled, sizes[0], {}, execution);
  } else if (can_cross(pooled.structure(), labels.variable().structure()) ||
             std::ssize(sizes) * std::ssize(sizes) > 64 * pooled.data.rows()) {
    // A matrix of so many groups would outgrow the data.
    result.statistic = dependence(pooled, labels.variable(), {}, execution).covariance();
    result.statistic.value *= labels.factor();
  } else {
    result.statistic = k_sample_energy(pooled, sizes, execution);
  }
  // The factor goes into the unit, so that the null sample needs no rescaling.
  const Scaled covariance{.value = result.statistic.value,
                          .log2_unit = result.statistic.log2_unit - std::log2(labels.factor())};
  Margin rows(stored, samples);
  Margin groups(labels.variable());
  result.p = covariance_p_value(rows, groups, Observed(covariance), options, execution);
  return result;
}

namespace detail {

inline PValue permutation_p_value(const Evaluator& evaluator, Index size, double tolerance,
                                  const Classes* classes, Index copies, const TestOptions& options,
                                  Execution& execution) {
  if (options.method == Method::spectral)
    throw std::invalid_argument("this test has no spectral method");
  const Strata strata(options.strata, size, nullptr, execution);
  return permutations_alone(evaluator, tolerance, strata,
                            Enumeration(strata, classes, false, copies), options, execution);
}

/// From the two remainders themselves.
inline PValue remainder_p_value(const std::array<Variable, 3>& variables, const JointSums<3>& sums,
                                double tolerance, const TestOptions& options,
                                Execution& execution) {
  const Buffer<Row> numbers = row_range(0, sums.rows, execution);
  const Remainder first(variables[0], variables[2], slope_on_z(sums, 0), execution);
  const Remainder second(variables[1], variables[2], slope_on_z(sums, 1), execution);
  const Variable x = first.of(numbers.span());
  const Variable y = second.of(numbers.span());
  const double unit = sums.between(0, 1).log2_unit;
  const Evaluator evaluator =
      sums.rows > stored_rows
          ? by_grid(x, y, sums.form, unit, options.cells())
          : by_stored(std::make_shared<StoredMatrix>(x, sums.form, execution),
                      std::make_shared<StoredMatrix>(y, sums.form, execution), sums.form, unit);
  return permutation_p_value(evaluator, sums.rows, tolerance, nullptr, 1, options, execution);
}

/// `partial` is their partial dependence, and is not 0 throughout.
inline PValue partial_p_value(const std::array<Variable, 3>& variables, const JointSums<3>& sums,
                              const Dependence& partial, const TestOptions& options,
                              Execution& execution) {
  constexpr Form form = Form::unbiased;
  const Dependence whole = sums.between(0, 1);
  double tolerance = tie_tolerance * whole.ceiling();
  // Against such small remainders, that tolerance would make ties of real differences.
  if (partial.ceiling() < 1e-6 * whole.ceiling()) {
    // Each remainder carries the rounding of its whole matrix.
    const double rounding = (std::sqrt(whole.xx) * std::sqrt(partial.yy)) +
                            (std::sqrt(partial.xx) * std::sqrt(whole.yy));
    if (sums.rows <= stored_rows || !use_summaries(variables, Algorithm::automatic)) {
      return remainder_p_value(variables, sums,
                               (tie_tolerance * partial.ceiling()) + (1e-15 * rounding), options,
                               execution);
    }
    tolerance /= 100;
  }

  // The product of the two remainders expands into four plain covariances.
  std::array<std::shared_ptr<StoredMatrix>, 3> stored;
  const auto plain = [&](std::size_t a, std::size_t b) {
    const double unit = sums.own[a].log2_unit + sums.own[b].log2_unit;
    const Evaluator grid = by_grid(variables[a], variables[b], form, unit, options.cells());
    const double pairs_cost =
        options.method == Method::permutation ? grid.cost : stored_cost(sums.rows);
    if (summaries_cost(variables[a], variables[b]) < pairs_cost) {
      return by_summaries(variables[a], variables[b], form, unit, execution);
    }
    if (options.method == Method::permutation) return Evaluator(grid);
    if (sums.rows > stored_rows) return by_recomputing(variables[a], variables[b], form, unit);
    for (const std::size_t v : {a, b}) {
      if (!stored[v]) stored[v] = std::make_shared<StoredMatrix>(variables[v], form, execution);
    }
    return by_stored(stored[a], stored[b], form, unit);
  };
  const double x_slope = slope_on_z(sums, 0).value;
  const double y_slope = slope_on_z(sums, 1).value;
  const Evaluator combined = weighted_sum({plain(0, 1), plain(2, 1), plain(0, 2), plain(2, 2)},
                                          {1.0, -x_slope, -y_slope, x_slope * y_slope});
  return permutation_p_value(combined, sums.rows, tolerance, nullptr, 1, options, execution);
}

/// The statistic, and its p-value unless `options` is null.
inline TestResult partial_test_as_given(const std::array<Variable, 3>& given,
                                        const TestOptions* options, Execution& execution) {
  constexpr Form form = Form::unbiased;
  const StoredVariable x(given[0], form, execution);
  const StoredVariable y(given[1], form, execution);
  const StoredVariable z(given[2], form, execution);
  const std::array variables{x.variable(), y.variable(), z.variable()};
  const JointSums<3> sums =
      joint_sums(variables, {.terms = {.form = form, .weights = {}}}, execution);
  const Dependence partial = partial_dependence(variables, sums, execution);
  return {.statistic = partial.covariance(),
          .p = options == nullptr || partial.ceiling() == 0
                   ? ratio_of_counts(1, 1, Route::exact)
                   : partial_p_value(variables, sums, partial, *options, execution)};
}

}  // namespace detail

/// Of zero partial dCov. It permutes what z leaves of x's matrix against what it leaves of y's
/// (Székely and Rizzo 2014), which is approximate. Outliers are pulled in first (see swamping.hpp).
inline TestResult partial_test(const std::array<Variable, 3>& given, const TestOptions& options,
                               Execution& execution) {
  check_rows(given, {.form = Form::unbiased, .weights = {}});
  std::deque<Margin> margins;
  std::array<Variable, 3> tame;
  bool has_outliers = false;
  for (std::size_t v = 0; v < given.size(); ++v) {
    const Margin& pulled = margins.emplace_back(given[v]).without_outliers(execution);
    has_outliers = has_outliers || &pulled != &margins.back();
    tame[v] = pulled.variable();
  }
  TestResult tested = detail::partial_test_as_given(tame, &options, execution);
  if (!has_outliers) return tested;
  const Scaled observed = detail::partial_test_as_given(given, nullptr, execution).statistic;
  return {.statistic = observed, .p = detail::shifted_to(observed, tested.statistic, tested.p)};
}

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
    const auto find_stand_in = [&](Index s, const PairSums<1>& sums, const auto& diagonal) {
      stand_ins_.push_back(levelled(margins_.emplace_back(given[s].variable),
                                    {.squares = sums.cross(0, 0), .total = sums.total(0)},
                                    diagonal.squaredNorm(), execution));
    };
    as_given_ =
        joint_hsic(KernelSources(variables_, execution).sources(), {}, execution, find_stand_in);
    for (std::size_t s = 0; s < variables_.size(); ++s) {
      if (stand_ins_[s]) variables_[s] = {.variable = stand_ins_[s]->variable(), .shifts = {}};
      // A stand-in's centring takes a pass of its own.
      cost_ += (stand_ins_[s] ? 2 : 1) *
               (3000 + (pair_count(size_) * (0.3 + pair_cost(variables_[s].variable))));
      thread_safe_ = thread_safe_ && !variables_[s].variable.geometry->is_foreign();
    }
  }

  /// The joint HSIC of the kernels before any stand-in took their place.
  [[nodiscard]] const JointHsic& as_given() const { return as_given_; }

  /// Every variable but the first is permuted on its own. `statistic` costs `passes` over the
  /// pairs.
  TestResult test(const std::function<JointHsic(Sources, Execution&)>& statistic, double passes,
                  const TestOptions& options, Execution& execution) const {
    const JointHsic tested = statistic(KernelSources(variables_, execution).sources(), execution);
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
        const Scaled value = statistic(KernelSources(moved, inner).sources(), inner).statistic;
        return value.value * std::exp2(value.log2_unit - tested.statistic.log2_unit);
      };
    };
    return {.statistic = tested.statistic,
            .p = detail::permutation_p_value(
                one_at_a_time(passes * cost_, false, thread_safe_, worker), size_,
                1e-13 * tested.magnitude, nullptr, std::ssize(variables_) - 1, options, execution)};
  }

 private:
  Index size_;
  std::vector<ShiftedVariable> variables_;
  std::vector<StoredVariable> stored_;
  std::deque<Margin> margins_;
  std::vector<std::unique_ptr<LevelledKernel>> stand_ins_;
  JointHsic as_given_;
  double cost_ = 0;
  bool thread_safe_ = true;
};

/// Of mutual independence.
inline TestResult joint_test(std::span<const ShiftedVariable> given, const TestOptions& options,
                             Execution& execution) {
  const JointKernels kernels(given, execution);
  const Scaled observed = refine_joint_hsic(kernels.as_given(), given, {}, execution);
  const auto statistic = [](Sources sources, Execution& inner) {
    return joint_hsic(sources, {}, inner);
  };
  const TestResult tested = kernels.test(statistic, 1, options, execution);
  return {.statistic = observed, .p = detail::shifted_to(observed, tested.statistic, tested.p)};
}

/// The levels of a condition, within `strata` unless that is null.
inline RowCodes levels_of(const Measurement& given, const RowCodes* strata, Execution& execution) {
  if (!given.categorical) throw std::invalid_argument("the condition must be categorical");
  RowCodes levels = code_rows(given.data, execution);
  return strata == nullptr ? std::move(levels) : code_pairs(levels, *strata, execution);
}

/// Of independence, or of independence within each level of a categorical condition.
inline TestResult information_test(const Measurement& x, const Measurement& y,
                                   const std::optional<Measurement>& given, Index k,
                                   TestOptions options, Execution& execution,
                                   Copies copies = Copies::merged) {
  const Index size = x.data.rows();
  RowCodes levels;
  if (given) {
    levels = levels_of(*given, options.strata, execution);
    options.strata = &levels;
  }
  if (copies == Copies::merged) {
    const OriginalPairs kept(x, y, options.strata, k, execution);
    if (kept.has_copies()) {
      if (options.strata != nullptr) options.strata = &kept.strata();
      const auto condition = given ? std::optional(kept.of(*given, execution)) : std::nullopt;
      return information_test(*kept.of(x, execution), *kept.of(y, execution),
                              condition ? std::optional(**condition) : std::nullopt, k, options,
                              execution, Copies::accepted);
    }
  }
  const double observed = mutual_information(x, y, given, k, execution, Copies::accepted);
  // Moving the variable with fewer classes leaves fewer distinct arrangements.
  const std::array classes{find_classes(x.data, execution), find_classes(y.data, execution)};
  if (options.method == Method::automatic && x.categorical && y.categorical &&
      options.strata == nullptr &&
      table_cost(classes[0].counts, classes[1].counts) <= Budget::trifle(options)) {
    // With the margins fixed, only the joint entropy changes.
    const auto joint = [](const Eigen::MatrixXd& cells) {
      return (cells.array() * cells.array().max(1.0).log()).sum();
    };
    return {.statistic = {.value = observed},
            .p = table_p_value(classes[0], classes[1], joint, 1e-14 * static_cast<double>(size),
                               execution)};
  }
  const std::size_t moved = classes[0].size() < classes[1].size() ? 0 : 1;
  const auto width = static_cast<double>(x.data.cols() + y.data.cols());
  const double per_row =
      x.categorical && y.categorical
          ? 30
          : 45 * std::min(width * width, 1 + (width * static_cast<double>(size) / 400));
  const Evaluator evaluator = one_at_a_time(
      5000 + (per_row * static_cast<double>(size)), false, true, [&](Execution& inner) {
        return [&](Draw& draw, Index index) {
          std::array both{x, y};
          const Buffer<double> values =
              gather_rows(both[moved].data, std::span(draw(index, 0), size), inner);
          both[moved].data = {values.span().data(), size, both[moved].data.cols(), 1, size};
          return mutual_information(both[0], both[1], given, k, inner, Copies::accepted);
        };
      });
  return {.statistic = {.value = observed},
          .p = detail::permutation_p_value(evaluator, size, tie_tolerance, &classes[moved], 1,
                                           options, execution)};
}

}  // namespace depstat
