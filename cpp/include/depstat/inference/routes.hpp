// Which route a test takes to its p-value, and which evaluator computes its permuted statistics.
// The routes are tried in turn: exact where that is cheap, spectral where that holds, a bound where
// that settles the test, and otherwise permutations.
//
// These are pure functions. A cost is a rough count of nanoseconds on one core. It is a formula,
// never a timing, so that a seed reproduces every choice.
#pragma once

#include <algorithm>
#include <span>

#include "depstat/engines/pairs/pair_matrix.hpp"
#include "depstat/inference/p_value.hpp"
#include "depstat/inference/test_options.hpp"
#include "depstat/statistics/dependence.hpp"

namespace depstat {

/// The cost of what does not apply.
inline constexpr double unaffordable = std::numeric_limits<double>::infinity();

/// Fewer rows are never near their spectral limit.
inline constexpr Index least_spectral_rows = 16;

/// Default budgets, of as many seconds as a user will wait. Only splitting makes good use of more.
inline constexpr double plain_budget = 2e9;
inline constexpr double adaptive_budget = 8e9;

/// 20 ms, which nobody notices, or a hundredth of a smaller budget.
inline double negligible_cost(const TestOptions& options) {
  return options.budget == 0 ? 2e7 : std::min(2e7, options.budget / 100);
}

/// An exact p-value is worth more where the alternative is only a bound.
inline double cost_to_replace_bound(const TestOptions& options) {
  return 5 * negligible_cost(options);
}

/// How much Method::automatic may spend, on permutations of the given cost.
struct Budget {
  double total;
  Index permutations;  ///< As many as `total` buys, but under a million: their values are kept.
  Index enough_hits;   ///< 100 give a standard error of 10%. Fewer let a small budget stop at 0.05.

  Budget(double by_default, double cost, const TestOptions& options) {
    const auto least = static_cast<double>(options.least_resamples);
    total = options.budget == 0 ? by_default : std::max(options.budget, cost * least);
    permutations = static_cast<Index>(std::min(std::max(total / cost, least), 999'999.0));
    if (options.resamples != 0) {
      permutations = options.resamples;
      total = cost * static_cast<double>(permutations);
    }
    enough_hits = std::clamp<Index>((permutations + 1) / 20, 10, 100);
  }

  /// For a p-value that is already known to be small, whose digits matter less.
  [[nodiscard]] double spare() const { return total / 16; }
};

/// The work behind a Route.
enum class Procedure : std::uint8_t {
  none,
  listing,
  tables,
  bound,
  grid,
  sequential,
  staged_grids,
  splitting
};

/// What tells, without a pass over the rows, whether a variable's arrangements might be few.
struct ClassCounts {
  std::vector<Index> counts;  ///< Empty if there are more than `max_levels`.
  Index least_active = 0;
};

/// Nanoseconds for `table_p_value`, at most, from the sizes of the classes. The commonest classes
/// take up the slack. A 2-by-2 table takes O(n), as reading the data does, so it counts as free.
inline double table_cost(std::span<const Index> x, std::span<const Index> y) {
  if (std::max(x.size(), y.size()) > max_levels) return unaffordable;
  if (x.size() == 2 && y.size() == 2) return 0;
  const auto tables = [](std::span<const Index> rows, std::span<const Index> cols) {
    const Index* commonest_row = &*std::ranges::max_element(rows);
    const Index* commonest_col = &*std::ranges::max_element(cols);
    double all = 1;
    for (const Index& row : rows) {
      if (&row == commonest_row) continue;
      double by_cells = 1;
      double by_splits = 1;
      for (Index parts = 0; const Index& col : cols) {
        if (&col == commonest_col) continue;
        by_cells *= static_cast<double>(std::min(row, col) + 1);
        ++parts;
        by_splits *= static_cast<double>(row + parts) / static_cast<double>(parts);
      }
      all *= std::min(by_cells, by_splits);
    }
    return all;
  };
  return std::min(tables(x, y), tables(y, x)) * static_cast<double>(30 + (4 * x.size() * y.size()));
}

/// False where listing all arrangements or all tables is sure to cost more than `allowance`.
inline bool may_list(const ClassCounts& x, const ClassCounts& y, Index size, double allowance) {
  if (!x.counts.empty() && !y.counts.empty() && table_cost(x.counts, y.counts) <= allowance)
    return true;
  const Index active = std::min({x.least_active, y.least_active, size / 2});
  double cost = 4 * static_cast<double>(size);
  for (Index k = 0; k < active && cost <= allowance; ++k)
    cost *= static_cast<double>(size - k) / static_cast<double>(k + 1);
  return cost <= allowance;
}

/// From the costs of the two. Only listing gives a null sample, so it may cost far more.
inline Procedure exact_procedure(double listing, double tables, double allowance) {
  if (listing <= std::min(allowance, 1e5 + (100 * tables))) return Procedure::listing;
  return tables <= allowance ? Procedure::tables : Procedure::none;
}

/// For Method::permutation, and for a statistic that has nothing but permutations. `count` is the
/// number of arrangements, and `cost` that of each.
inline Procedure plain_procedure(double count, double cost, const TestOptions& options) {
  if (options.method == Method::permutation)
    return count > static_cast<double>(options.cells()) ? Procedure::grid : Procedure::listing;
  constexpr double always_listed = 200;  // Any budget allows as many draws.
  return count <= always_listed || count * cost <= negligible_cost(options) ? Procedure::listing
                                                                            : Procedure::sequential;
}

struct PermutationCosts {
  double single;   ///< Of a permutation on its own.
  double cell;     ///< Of one in a grid of `typical_cells`.
  double refresh;  ///< Of moving one particle at one level of splitting.

  static constexpr Index typical_cells = 1000;
};

struct AdaptivePlan {
  Procedure procedure;
  Budget budget;
  Index draws = 0;  ///< The most permutations, or cells of a grid.
  Index particles = 0;
};

/// Takes whichever can reach the smallest p-value, unless `log_bound` is beyond that or negligible.
inline AdaptivePlan plan_adaptive(const PermutationCosts& costs, double log_bound,
                                  const TestOptions& options) {
  const Budget budget(adaptive_budget, costs.single, options);
  // Stages overshoot and discard their draws, so they pay only for a large saving on slow ones.
  const bool grids_pay = 5 * costs.cell < costs.single && costs.single > 1e6;
  const Index draws =
      grids_pay ? Budget(adaptive_budget, costs.cell, options).permutations : budget.permutations;
  const double plain_reach = -std::log(static_cast<double>(draws + 1));

  // Few particles are noisy and many are slow; between those, the budget should last 2,000 levels.
  const double scale = options.budget == 0 ? adaptive_budget : budget.total;
  const Index particles =
      2 * static_cast<Index>(std::clamp(scale / 4000 / costs.refresh, 64.0, 512.0));
  const auto population = static_cast<double>(particles);
  // The particles start as the highest sixteenth or less of plain draws, which saves four levels.
  const auto first_draws =
      static_cast<Index>(std::clamp(scale / 400 / costs.single, 16 * population, 1e5));
  const double levels = budget.total / (costs.refresh * population);
  const double splitting_reach =
      first_draws > budget.permutations
          ? 0
          : std::log(population / static_cast<double>(first_draws)) - (std::numbers::ln2 * levels);

  if (log_bound < std::max(log_negligible, std::min(plain_reach, splitting_reach)))
    return {Procedure::bound, budget};
  if (splitting_reach < plain_reach) return {Procedure::splitting, budget, first_draws, particles};
  return {grids_pay ? Procedure::staged_grids : Procedure::sequential, budget, draws};
}

/// What an evaluator's cost depends on, of one variable.
struct VariableTraits {
  Structure structure{};
  Index cols = 1;
  Index stored_cols = 1;  ///< 0 for rows of a stored matrix.
  bool is_foreign = false;
  Index classes = 0;  ///< 0 if they are not known.

  static VariableTraits of(const Variable& v) {
    return {v.structure(), v.data.cols(), v.geometry->stored_cols(v.data),
            v.geometry->is_foreign()};
  }

  /// For each pair of rows. Reordered rows of a stored matrix are scattered over memory.
  [[nodiscard]] double pair_cost() const {
    if (is_foreign) return 10;
    return stored_cols == 0 ? 3 : 0.2 + (0.02 * static_cast<double>(stored_cols));
  }
};

inline double pair_cost(const Variable& v) { return VariableTraits::of(v).pair_cost(); }
inline double pair_count(Index size) { return static_cast<double>(size * (size + 1)) / 2; }

/// The evaluators of a covariance, each described in permutation/evaluators.hpp.
enum class Evaluation : std::uint8_t {
  recomputing,
  summaries,
  stored,
  quadratic_forms,
  active_pairs,
  small_class,
  grid
};

/// A covariance that is to be computed under many permutations.
struct Workload {
  Index size = 0;
  VariableTraits x{};
  VariableTraits y{};
  Form form = Form::biased;
  Index cells = 0;                   ///< Of the grid, or 0 if the permutations come singly.
  bool cancels = false;              ///< Whether centring removes almost all of the entries.
  Index active = 0;                  ///< The rows outside x's commonest class.
  double entry_cost = unaffordable;  ///< Of reading one entry of both matrices.

  /// The side of the squares in which a grid is computed. Their strips should fit the second-level
  /// cache, and their copies of the data 256 MiB.
  [[nodiscard]] Index grid_square() const {
    return std::clamp<Index>((Index{32} << 20) / size / (8 + x.stored_cols + y.stored_cols), 1, 36);
  }

  /// For each permutation.
  [[nodiscard]] double cost(Evaluation evaluation) const {
    using enum Structure::Kind;
    const auto n = static_cast<double>(size);
    const auto m = static_cast<double>(active);
    const double per_pair = x.pair_cost() + y.pair_cost();
    const bool has_bell = x.structure.kind == bell || y.structure.kind == bell;
    switch (evaluation) {
      case Evaluation::recomputing: {
        const auto width = static_cast<double>(x.cols + y.cols);
        const double per_row = has_bell ? 200 : 20 + (0.1 * width * width);
        return 3000 +
               (can_cross(x.structure, y.structure) ? n * per_row : pair_count(size) * per_pair);
      }
      case Evaluation::summaries:
        if (!can_cross(x.structure, y.structure) || x.structure.kind == squared || cancels) break;
        if (has_bell) return 1e5 + (30 * n);
        return 300 + ((y.structure.kind == squared ? 4.0 * static_cast<double>(y.cols) : 8) * n);
      case Evaluation::stored: {
        if (size > stored_rows) break;
        // From about 1,200 rows the two matrices leave the last-level cache.
        const double per_entry = 0.13 + (0.2 * std::clamp((n - 1200) / 800, 0.0, 1.0));
        return 50 + (n * (4 + (per_entry * n)));
      }
      case Evaluation::quadratic_forms: {
        constexpr Index most_classes = 64;  // Each adds a vector of n numbers to each permutation.
        const Index classes = std::min(x.classes, y.classes);
        if (classes == 0 || classes > most_classes) break;
        return static_cast<double>(classes - 1) * ((0.025 * pair_count(size)) + (4 * n));
      }
      case Evaluation::active_pairs:
        if (entry_cost == unaffordable) break;
        return 60 + (m * 25) + (pair_count(active) * entry_cost);
      case Evaluation::small_class:
        // With a summary, the row sums would cost more than they save.
        if (x.classes != 2 || (y.structure.kind != none && !has_bell)) break;
        return 1e4 + (m * 250 * y.pair_cost()) + (pair_count(active) * (0.1 + y.pair_cost()));
      case Evaluation::grid: {
        if (cells == 0) break;
        const double side =
            std::min(static_cast<double>(grid_square()), std::sqrt(static_cast<double>(cells)));
        return (pair_count(size) * (0.04 + (per_pair / side))) + (2e4 / side);
      }
    }
    return unaffordable;
  }
};

/// The cheapest, with two exceptions. Stored matrices are centred before they are multiplied, which
/// keeps the digits where centring cancels. And the U form is recomputed only as a last resort,
/// since the terms of a partial test share what they store.
inline Evaluation choose_evaluator(const Workload& work) {
  using enum Evaluation;
  if (work.cancels && work.size <= stored_rows) return stored;
  const Evaluation best =
      std::ranges::min({summaries, stored, quadratic_forms, active_pairs, small_class, grid}, {},
                       [&](Evaluation each) { return work.cost(each); });
  const double afresh = work.form == Form::biased ? work.cost(recomputing) : unaffordable;
  return work.cost(best) < afresh ? best : recomputing;
}

}  // namespace depstat
