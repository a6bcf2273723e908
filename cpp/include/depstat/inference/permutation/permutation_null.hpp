// The p-value of a V-statistic from the permutations themselves: listed, drawn or split.
#pragma once

#include <memory>
#include <optional>

#include "depstat/inference/margins/margin.hpp"
#include "depstat/inference/permutation/evaluators.hpp"
#include "depstat/inference/permutation/splitting.hpp"
#include "depstat/inference/permutation/tables.hpp"

namespace depstat {

/// A V-statistic, and if known the largest that it could be, in the same unit.
struct Observed {
  Scaled covariance;
  std::optional<double> ceiling;

  explicit Observed(const Scaled& value) : covariance(value) {}
  Observed(const Dependence& sums)  // NOLINT(*-explicit-*): the usual source of both
      : covariance(sums.covariance()), ceiling(sums.ceiling()) {}
};

/// It builds only what the chosen route needs.
class PermutationNull {
 public:
  /// The statistic is symmetric, so the variable with fewer active rows goes first.
  PermutationNull(Margin& a, Margin& b, const Observed& observed, const TestOptions& options,
                  Execution& execution)
      : swapped_(b.classes(execution).active() < a.classes(execution).active()),
        x_(swapped_ ? &b : &a),
        y_(swapped_ ? &a : &b),
        x_classes_(&x_->classes(execution)),
        y_classes_(&y_->classes(execution)),
        design_(options.strata, a.size(), x_classes_, execution),
        all_(std::min(
            Enumeration(design_, x_classes_, true, 1), Enumeration(design_, y_classes_, false, 1),
            [](const Enumeration& p, const Enumeration& q) { return p.count() < q.count(); })),
        work_(workload_of(x_->variable(), y_->variable(), Form::biased)),
        log2_unit_(observed.covariance.log2_unit),
        ceiling_(observed.ceiling),
        options_(options),
        execution_(&execution) {
    work_.x.classes = x_classes_->size();
    work_.y.classes = y_classes_->size();
    work_.active = x_classes_->active();
    if (a.has_entries(execution) && b.has_entries(execution))
      work_.entry_cost = a.entry_cost() + b.entry_cost();
  }

  PermutationNull(const PermutationNull&) = delete;
  PermutationNull& operator=(const PermutationNull&) = delete;
  ~PermutationNull() = default;

  /// Adds a way to compute the statistic as the rows of b move. With `alone`, the margins do not
  /// give the statistic, and only tell which rows are equal.
  void offer(Evaluator evaluator, bool alone) {
    offered_ = swapped_ ? with_inverses(std::move(evaluator), x_->size()) : std::move(evaluator);
    is_alone_ = alone;
  }

  [[nodiscard]] bool is_constant() const { return x_classes_->active() == 0; }

  /// The row of b that the k-th permutation of Method::permutation gives to each row of a.
  [[nodiscard]] Buffer<Row> shuffle(Index k) const {
    const Grid grid(design_, options_.seed, options_.cells());
    const Index cell = k < grid.observed() ? k : k + 1;
    Buffer<Row> partners = copy_of(grid.arrangements()(false)(cell, 0), x_->size(), *execution_);
    return swapped_ ? invert(partners, *execution_) : std::move(partners);
  }

  PValue by_permutations() {
    const bool draws_grid = plain_procedure(all_.count(), cost(), options_) == Procedure::grid;
    return permutations_alone(evaluator(in_grid(draws_grid ? options_.cells() : 0)), tolerance(),
                              design_, all_, options_, *execution_);
  }

  /// The exact p-value, if it costs no more than `allowance`.
  std::optional<PValue> exact(double allowance) {
    const double tables = options_.strata == nullptr && !is_alone_
                              ? table_cost(x_classes_->counts, y_classes_->counts)
                              : unaffordable;
    const Procedure procedure =
        exact_procedure(all_.count() * (all_.cost() + cost()), tables, allowance);
    if (procedure == Procedure::none) return std::nullopt;
    if (procedure == Procedure::listing) return resampler().enumerate(all_);
    return covariance_table_p_value(*x_classes_, *y_classes_, entries(0), entries(1), *execution_);
  }

  /// Permutations until the p-value is clear; and if it is tiny, an exact or a splitting estimate.
  /// `log_bound` is a known upper bound, which stands where nothing affordable would beat it.
  PValue adaptive(double log_bound) {
    const AdaptivePlan plan = plan_adaptive(costs(), log_bound, options_);
    const PValue bound = upper_bound(log_bound);
    if (plan.procedure == Procedure::bound)
      return exact(cost_to_replace_bound(options_)).value_or(bound);
    const PValue p =
        plan.procedure == Procedure::staged_grids ? in_stages(plan.draws) : in_sequence(plan);
    return p.is_upper_bound && log_bound < p.log ? bound : p;
  }

 private:
  /// So many hits give a standard error under a fifth, which needs no more work.
  static constexpr Index clear_hits = 32;
  static constexpr Index clear_stage_hits = 30;

  /// Draws until the p-value is clear. If it stays unclear it is small, and is listed or split.
  PValue in_sequence(const AdaptivePlan& plan) {
    const Budget& budget = plan.budget;
    SequentialStop stop{.enough = budget.enough_hits, .most = plan.draws};
    PValue p = resampler().sequential(design_.shuffles(options_.seed), stop);
    if (stop.hits >= std::min(stop.enough, clear_hits)) return p;
    if (auto listed = exact(budget.spare())) return *listed;
    if (plan.procedure != Procedure::splitting) return p;
    return Splitting(active_pairs(), design_, work_.entry_cost, tolerance(), options_.seed,
                     *execution_)
        .run(resampler().values(), plan.particles, budget.total, budget.spare(), log_negligible);
  }

  /// A few single permutations, and then ever larger grids, until enough reach the statistic.
  /// Capping each stage's p-value below those that would have ended the last keeps them valid
  /// together.
  PValue in_stages(Index most) {
    // A p-value above 0.4 needs no grid.
    SequentialStop pilot{.enough = 10, .most = 24};
    PValue p = resampler().sequential(design_.shuffles(options_.seed), pilot);
    if (pilot.hits == pilot.enough) return p;
    const Evaluator evaluator = by_grid(in_grid(PermutationCosts::typical_cells), x_->variable(),
                                        y_->variable(), log2_unit_);
    double cap = static_cast<double>(pilot.enough) / static_cast<double>(pilot.most + 1);
    // Each grid has three times the side of the last, or else all that the budget allows.
    for (Index cells = 256;; cells *= 9) {
      if (3 * cells > most) cells = most + 1;
      p = grid_p_value(evaluator,
                       Grid(design_, options_.seed + static_cast<std::uint64_t>(cells), cells),
                       tolerance(), *execution_);
      const Index hits = std::lround(p.fraction * static_cast<double>(cells));
      p.is_upper_bound = hits == 1;
      p.fraction = std::min(p.fraction, cap);
      p.log = std::log(p.fraction);
      if (hits >= clear_stage_hits || cells > most) return p;
      cap = clear_stage_hits / static_cast<double>(cells);
    }
  }

  [[nodiscard]] Workload in_grid(Index cells) const {
    Workload work = work_;
    work.cells = cells;
    return work;
  }

  [[nodiscard]] bool takes_offer(const Workload& work) const {
    return is_alone_ || offered_.cost < work.cost(choose_evaluator(work));
  }

  /// Of a single permutation.
  [[nodiscard]] double cost() const {
    return takes_offer(work_) ? offered_.cost : work_.cost(choose_evaluator(work_));
  }

  [[nodiscard]] PermutationCosts costs() const {
    if (is_alone_) return {.single = cost(), .cell = unaffordable, .refresh = unaffordable};
    return {.single = cost(),
            .cell = in_grid(PermutationCosts::typical_cells).cost(Evaluation::grid),
            .refresh = work_.entry_cost == unaffordable
                           ? unaffordable
                           : Splitting::refresh_cost(work_.active, work_.entry_cost)};
  }

  Evaluator evaluator(const Workload& work) {
    if (takes_offer(work)) return offered_;
    EvaluatorInput x{x_->variable()};
    EvaluatorInput y{y_->variable()};
    switch (choose_evaluator(work)) {
      case Evaluation::active_pairs:
        return by_active_pairs(work, active_pairs());
      case Evaluation::small_class:
        return by_small_class(work, *x_classes_, entries(0), y_->variable(),
                              y_->row_sums(*execution_), log2_unit_, *execution_);
      case Evaluation::quadratic_forms: {
        const bool first = work.x.classes <= work.y.classes;
        return by_quadratic_forms(work, first ? *x_classes_ : *y_classes_, entries(first ? 0 : 1),
                                  first, (first ? y_ : x_)->variable(), log2_unit_, *execution_);
      }
      default:
        return make_evaluator(work, x, y, log2_unit_, *execution_);
    }
  }

  const Entries& entries(std::size_t side) { return (side == 0 ? x_ : y_)->entries(*execution_); }

  const ActivePairs& active_pairs() {
    if (!active_pairs_) {
      std::vector<Row> rows;
      std::ranges::copy_if(design_.rows(), std::back_inserter(rows),
                           [&](Row row) { return x_classes_->is_active(row); });
      active_pairs_ = std::make_unique<ActivePairs>(entries(0), entries(1), std::move(rows),
                                                    x_classes_->examples[x_classes_->commonest],
                                                    x_->size(), log2_unit_);
    }
    return *active_pairs_;
  }

  /// Infinite if a metric sees no difference between the rows, so that everything ties.
  double tolerance() {
    if (!ceiling_) {
      const Dependence sums = dependence(x_->variable(), y_->variable(), {}, *execution_);
      ceiling_ = sums.ceiling() * std::exp2(sums.log2_unit - log2_unit_);
    }
    return *ceiling_ == 0 ? std::numeric_limits<double>::infinity() : tie_tolerance * *ceiling_;
  }

  Resampler& resampler() {
    if (!resampler_)
      resampler_ =
          std::make_unique<Resampler>(evaluator(work_), x_->size(), tolerance(), *execution_);
    return *resampler_;
  }

  bool swapped_;
  bool is_alone_ = false;
  Margin* x_;
  Margin* y_;
  const Classes* x_classes_;
  const Classes* y_classes_;
  Design design_;
  Enumeration all_;
  Workload work_;
  double log2_unit_;
  std::optional<double> ceiling_;
  TestOptions options_;
  Execution* execution_;
  Evaluator offered_{.name = {}, .cost = unaffordable, .run = {}};
  std::unique_ptr<ActivePairs> active_pairs_;
  std::unique_ptr<Resampler> resampler_;
};

}  // namespace depstat
