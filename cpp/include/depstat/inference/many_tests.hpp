// Many tests on one budget, which goes to the p-values that are small enough to matter.
#pragma once

#include <algorithm>
#include <limits>
#include <vector>

#include "depstat/inference/routes.hpp"

namespace depstat {

/// A log is NaN where there was no test.
struct PValues {
  std::vector<double> logs;
  std::vector<std::uint8_t> routes;
  std::vector<std::uint8_t> are_bounds;
  std::vector<double> deviates;
};

/// The tests run in rounds. Each shares a budget among those that are still unsettled, and allows
/// them enough permutations to reach a false discovery rate of 0.01 together. A test goes on only
/// if its p-value is below all that would have ended it, so it stays valid.
class ManyTests {
 public:
  /// The budget of `options`, if it has one, is that of a round.
  ManyTests(Index count, const TestOptions& options)
      : p_{.logs = std::vector(count, std::numeric_limits<double>::quiet_NaN()),
           .routes = std::vector<std::uint8_t>(count),
           .are_bounds = std::vector<std::uint8_t>(count),
           .deviates = std::vector<double>(count)},
        unsettled_(count),
        options_(options),
        running_(count) {}

  /// For test k in the current round. Its seed is its own, and the same in every round.
  [[nodiscard]] TestOptions options(Index k) const {
    TestOptions result = options_;
    result.seed += scramble(static_cast<std::uint64_t>(k));
    result.budget =
        (options_.budget == 0 ? plain_budget : options_.budget) / static_cast<double>(running_);
    // 599 let a test stop at 30 hits (see Budget).
    result.least_resamples =
        std::clamp<Index>(100 * std::ssize(unsettled_) / running_, 599, 999'999);
    return result;
  }

  /// Threads may record different tests at once.
  void record(Index k, const PValue& p) {
    p_.logs[k] = p.log;
    p_.deviates[k] = p.deviate;
    p_.routes[k] = static_cast<std::uint8_t>(p.route);
    p_.are_bounds[k] = p.is_upper_bound ? 1 : 0;
    const bool is_rough = p.route == Route::permutation && p.relative_error > rough_error;
    unsettled_[k] = (p.is_upper_bound && p.log > log_negligible) || is_rough ? 1 : 0;
  }

  /// After the first round is recorded, runs the others. test(k, options) returns a PValue.
  template <class Test>
  PValues finish(bool thread_safe, Execution& execution, const Test& test) && {
    // Another round pays only if each test's share of the budget grows by half.
    for (auto next = unsettled(); !next.empty() && 3 * std::ssize(next) <= 2 * running_;
         next = unsettled())
      run_round(next, thread_safe, execution, test);
    return std::move(p_);
  }

  /// All the rounds.
  template <class Test>
  PValues run(bool thread_safe, Execution& execution, const Test& test) && {
    std::ranges::fill(unsettled_, 1);
    run_round(unsettled(), thread_safe, execution, test);
    return std::move(*this).finish(thread_safe, execution, test);
  }

 private:
  /// A p-value with a larger relative error rests on under 16 hits, and gets another round.
  static constexpr double rough_error = 0.25;

  [[nodiscard]] std::vector<Index> unsettled() const {
    std::vector<Index> tests;
    for (Index k = 0; k < std::ssize(unsettled_); ++k) {
      if (unsettled_[k] != 0) tests.push_back(k);
    }
    return tests;
  }

  template <class Test>
  void run_round(const std::vector<Index>& tests, bool thread_safe, Execution& execution,
                 const Test& test) {
    running_ = std::ssize(tests);
    execution.progress().stage(running_, 0.6);
    execution.for_each(running_, thread_safe && running_ >= execution.threads(), [&](Index i) {
      record(tests[i], test(tests[i], options(tests[i])));
      execution.progress().step();
    });
  }

  PValues p_;
  std::vector<std::uint8_t> unsettled_;
  TestOptions options_;
  Index running_;
};

}  // namespace depstat
