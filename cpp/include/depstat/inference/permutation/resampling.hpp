// From a statistic under permutations to a p-value: by all of them, by a fixed number, or until
// the answer is clear.
#pragma once

#include <functional>
#include <span>

#include "depstat/inference/designs/enumeration.hpp"
#include "depstat/inference/designs/grid.hpp"
#include "depstat/inference/routes.hpp"

namespace depstat {

/// A way to compute a statistic under permutations.
struct Evaluator {
  std::string_view name;
  double cost = 0;  ///< For each permutation, as in routes.hpp.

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
Evaluator one_at_a_time(std::string_view name, double cost, bool active_only, bool thread_safe,
                        MakeWorker make_worker) {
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
  return {.name = name, .cost = cost, .run = run};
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
  return {.name = evaluator.name, .cost = evaluator.cost, .run = run};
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
  Evaluator sum{.name = "weighted sum", .run = {}};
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
  p.evaluator = evaluator.name;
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

  [[nodiscard]] PValue enumerate(const Enumeration& all) {
    values_.clear();
    extend(all.arrangements(), static_cast<Index>(all.count()));
    const Index hits =
        std::ranges::count_if(values_, [&](double value) { return value >= threshold_; });
    return with_sample(ratio_of_counts(hits, std::ssize(values_), Route::exact));
  }

  /// Evaluates in batches, each about as long as the hits so far say is needed.
  [[nodiscard]] PValue sequential(const Arrangements& shuffles, SequentialStop& stop) {
    while (!stop.is_reached()) {
      const auto [enough, most, hits, done] = stop;
      if (done == std::ssize(values_)) {
        const Index expected = (enough - hits) * (done + 2) / (hits + 1);
        extend(shuffles, std::min(most, done + std::clamp(expected, enough / 2,
                                                          std::max(3 * done, 2 * enough))));
      }
      stop.add(values_[done] >= threshold_);
    }
    values_.resize(stop.draws);
    return with_sample(stop.p_value());
  }

 private:
  void extend(const Arrangements& arrangements, Index count) {
    values_.reserve(count);
    while (std::ssize(values_) < count) {
      const Index done = std::ssize(values_);
      values_.resize(std::min(count, done + (Index{1} << 20)));
      evaluator_.run(arrangements, done, std::span(values_).subspan(done), *execution_);
    }
  }

  [[nodiscard]] PValue with_sample(PValue p) const {
    p.resamples = std::ssize(values_);
    p.null = values_;
    p.evaluator = evaluator_.name;
    return p;
  }

  Evaluator evaluator_;
  Execution* execution_;
  double threshold_ = 0;
  std::vector<double> values_;
};

/// Method::permutation, and Method::automatic for a statistic that has no other route.
inline PValue permutations_alone(const Evaluator& evaluator, double tolerance, const Design& design,
                                 const Enumeration& all, const TestOptions& options,
                                 Execution& execution) {
  const Procedure procedure = plain_procedure(all.count(), all.cost() + evaluator.cost, options);
  if (procedure == Procedure::grid)
    return grid_p_value(evaluator, Grid(design, options.seed, options.cells()), tolerance,
                        execution);
  Resampler resampler(evaluator, design.size(), tolerance, execution);
  if (procedure == Procedure::listing) return resampler.enumerate(all);
  const Budget budget(plain_budget, evaluator.cost, options);
  const bool can_list = all.count() <= static_cast<double>(budget.permutations);
  SequentialStop stop{.enough = budget.enough_hits,
                      .most = can_list ? static_cast<Index>(all.count()) : budget.permutations};
  const PValue p = resampler.sequential(design.shuffles(options.seed), stop);
  return can_list && stop.hits < stop.enough ? resampler.enumerate(all) : p;
}

/// As above, where `copies` variables move, each on its own. `classes` are theirs, or null.
inline PValue permutation_p_value(const Evaluator& evaluator, Index size, double tolerance,
                                  const Classes* classes, Index copies, const TestOptions& options,
                                  Execution& execution) {
  if (options.method == Method::spectral)
    throw std::invalid_argument("this test has no spectral method");
  const Design design(options.strata, size, nullptr, execution);
  return permutations_alone(evaluator, tolerance, design,
                            Enumeration(design, classes, false, copies), options, execution);
}

}  // namespace depstat
