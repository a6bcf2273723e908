// From a statistic under permutations to a p-value: by all of them, by a fixed number, or until
// the answer is clear.
#pragma once

#include <functional>
#include <span>

#include "depstat/inference/designs/grid.hpp"
#include "depstat/inference/p_value.hpp"
#include "depstat/inference/test_options.hpp"

namespace depstat {

/// A way to compute a statistic under permutations.
struct Evaluator {
  /// A rough count of nanoseconds on one core for each. It is a formula, never a timing, so that
  /// the choices that rest on it can be reproduced.
  double cost = 0;

  /// Fills `out` with the values for the permutations from `first` on.
  std::function<void(const Arrangements&, Index first, std::span<double> out, Execution&)> run;

  /// If set, a faster way to fill `out` with the values for all the cells.
  std::function<void(const Grid&, std::span<double> out, Execution&)> run_grid{};

  void fill(const Grid& grid, std::span<double> out, Execution& execution) const {
    return run_grid ? run_grid(grid, out, execution) : run(grid.arrangements(), 0, out, execution);
  }
};

/// `make_worker(execution)` gives a thread its function of (draw, k).
template <class MakeWorker>
Evaluator one_at_a_time(double cost, bool active_only, bool thread_safe, MakeWorker make_worker) {
  const auto run = [=](const Arrangements& arrangements, Index first, std::span<double> out,
                       Execution& execution) {
    const Index size = std::ssize(out);
    const Index step = 1 + static_cast<Index>(2e4 / cost);
    // A very costly value is threaded within, which needs less memory.
    const bool threaded = thread_safe && cost < 2e7 && cost * static_cast<double>(size) > 4e4;
    execution.run_workers(ceil_div(size, step), threaded, [&] {
      return [&, draw = arrangements(active_only),
              value = make_worker(execution)](Index task) mutable {
        for (Index k = task * step; k < std::min(size, (task + 1) * step); ++k)
          out[k] = value(draw, first + k);
      };
    });
  };
  return {.cost = cost, .run = run};
}

/// For permutations that give each row of the second variable a partner in the first.
inline Evaluator with_inverses(Evaluator evaluator, Index size) {
  const auto run = [run = std::move(evaluator.run), size](const Arrangements& arrangements,
                                                          Index first, std::span<double> out,
                                                          Execution& execution) {
    const Arrangements inverses = [&](bool /*active_only*/) -> Draw {
      return
          [draw = arrangements(false), rows = std::vector<Row>(size)](Index k, Index copy) mutable {
            const Row* partners = draw(k, copy);
            for (Index i = 0; i < std::ssize(rows); ++i) rows[partners[i]] = static_cast<Row>(i);
            return static_cast<const Row*>(rows.data());
          };
    };
    run(inverses, first, out, execution);
  };
  return {.cost = evaluator.cost, .run = run};
}

inline Evaluator weighted_sum(const std::vector<Evaluator>& terms,
                              const std::vector<double>& weights) {
  const auto combine = [terms, weights](std::span<double> out, const auto& evaluate) {
    std::ranges::fill(out, 0);
    std::vector<double> values(out.size());
    for (std::size_t t = 0; t < terms.size(); ++t) {
      if (weights[t] == 0) continue;
      evaluate(terms[t], values);
      for (std::size_t k = 0; k < out.size(); ++k) out[k] += weights[t] * values[k];
    }
  };
  Evaluator sum;
  for (const Evaluator& term : terms) sum.cost += term.cost;
  sum.run = [combine](const Arrangements& arrangements, Index first, std::span<double> out,
                      Execution& execution) {
    combine(out, [&](const Evaluator& term, std::span<double> values) {
      term.run(arrangements, first, values, execution);
    });
  };
  sum.run_grid = [combine](const Grid& grid, std::span<double> out, Execution& execution) {
    combine(out, [&](const Evaluator& term, std::span<double> values) {
      term.fill(grid, values, execution);
    });
  };
  return sum;
}

/// The observed arrangement counts as one more draw (Phipson and Smyth 2010).
inline PValue grid_p_value(const Evaluator& evaluator, const Grid& grid, double tolerance,
                           Execution& execution) {
  std::vector<double> values(grid.cells());
  evaluator.fill(grid, values, execution);
  const double threshold = values[grid.observed()] - tolerance;
  const Index hits =
      std::ranges::count_if(values, [&](double value) { return value >= threshold; });
  PValue p = ratio_of_counts(hits, grid.cells(), Route::permutation);
  values.erase(values.begin() + grid.observed());
  p.resamples = std::ssize(values);
  p.null = std::move(values);
  return p;
}

class Resampler {
 public:
  /// Values within `tolerance` of the observed one tie with it.
  Resampler(Evaluator evaluator, Index size, double tolerance, Execution& execution)
      : evaluator_(std::move(evaluator)), execution_(&execution) {
    // The observed value takes the same path as the others, and so the same rounding.
    evaluator_.run(unmoved(size), 0, {&threshold_, 1}, execution);
    threshold_ -= tolerance;
  }

  [[nodiscard]] const std::vector<double>& values() const { return values_; }
  [[nodiscard]] Index hits() const { return hits_; }

  [[nodiscard]] PValue enumerate(const Enumeration& all) {
    values_.clear();
    hits_ = 0;
    extend(all.arrangements(), static_cast<Index>(all.count()));
    return with_sample(ratio_of_counts(hits_, std::ssize(values_), Route::exact));
  }

  /// Stops at the draw that brings the `enough`-th hit, or after `most` draws. Either way the
  /// p-value is exactly valid (Besag and Clifford 1991).
  [[nodiscard]] PValue sequential(const Arrangements& shuffles, Index enough, Index most) {
    while (hits_ < enough && std::ssize(values_) < most) {
      const Index done = std::ssize(values_);
      const Index expected = (enough - hits_) * (done + 2) / (hits_ + 1);
      extend(shuffles, std::min(most, done + std::clamp(expected, enough / 2,
                                                        std::max(3 * done, 2 * enough))));
    }
    if (hits_ < enough) {
      PValue p = with_sample(ratio_of_counts(hits_ + 1, most + 1, Route::permutation));
      p.is_upper_bound = hits_ == 0;
      return p;
    }
    while (hits_ > enough || values_.back() < threshold_) {
      hits_ -= values_.back() >= threshold_ ? 1 : 0;
      values_.pop_back();
    }
    return with_sample(ratio_of_counts(enough, std::ssize(values_), Route::permutation));
  }

 private:
  void extend(const Arrangements& arrangements, Index count) {
    values_.reserve(count);
    while (std::ssize(values_) < count) {
      const Index done = std::ssize(values_);
      values_.resize(std::min(count, done + (Index{1} << 20)));
      const std::span fresh = std::span(values_).subspan(done);
      evaluator_.run(arrangements, done, fresh, *execution_);
      hits_ += std::ranges::count_if(fresh, [&](double value) { return value >= threshold_; });
    }
  }

  [[nodiscard]] PValue with_sample(PValue p) const {
    p.resamples = std::ssize(values_);
    p.null = values_;
    return p;
  }

  Evaluator evaluator_;
  Execution* execution_;
  double threshold_ = 0;
  std::vector<double> values_;
  Index hits_ = 0;
};

/// Method::permutation, and Method::automatic for a statistic that has no other route.
inline PValue permutations_alone(const Evaluator& evaluator, double tolerance, const Strata& strata,
                                 const Enumeration& all, const TestOptions& options,
                                 Execution& execution) {
  if (options.draws_grid(all))
    return grid_p_value(evaluator, Grid(strata, options.seed, options.cells()), tolerance,
                        execution);
  Resampler resampler(evaluator, std::ssize(strata.rows()), tolerance, execution);
  const double listing = all.count() * (all.cost() + evaluator.cost);
  if (options.method == Method::permutation || listing <= Budget::trifle(options) ||
      all.count() <= 200)
    return resampler.enumerate(all);
  const Budget budget(2e9, evaluator.cost, options);
  const auto most =
      static_cast<Index>(std::min(all.count(), static_cast<double>(budget.permutations)));
  const PValue p = resampler.sequential(strata.shuffles(options.seed), budget.enough_hits, most);
  const bool unsettled = resampler.hits() < budget.enough_hits;
  return unsettled && all.count() <= static_cast<double>(budget.permutations)
             ? resampler.enumerate(all)
             : p;
}

}  // namespace depstat
