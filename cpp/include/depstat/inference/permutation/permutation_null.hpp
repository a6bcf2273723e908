// The p-value of a V-statistic from the permutations themselves: listed, drawn or split.
#pragma once

#include <memory>
#include <numbers>
#include <optional>

#include "depstat/inference/margins/margin.hpp"
#include "depstat/inference/permutation/evaluators.hpp"
#include "depstat/inference/permutation/splitting.hpp"
#include "depstat/inference/permutation/stored.hpp"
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
        strata_(options.strata, a.size(), x_classes_, execution),
        all_(std::min(
            Enumeration(strata_, x_classes_, true, 1), Enumeration(strata_, y_classes_, false, 1),
            [](const Enumeration& p, const Enumeration& q) { return p.count() < q.count(); })),
        log2_unit_(observed.covariance.log2_unit),
        ceiling_(observed.ceiling),
        options_(options),
        execution_(&execution) {}

  PermutationNull(const PermutationNull&) = delete;
  PermutationNull& operator=(const PermutationNull&) = delete;
  ~PermutationNull() = default;

  /// Adds a way to compute the statistic as the rows of b move. With `alone`, the margins do not
  /// give the statistic, and only tell which rows are equal.
  void offer(Evaluator evaluator, bool alone) {
    if (swapped_) evaluator = with_inverses(std::move(evaluator), x_->size());
    if (alone || evaluator.cost < cheapest().first)
      cheapest_.emplace(evaluator.cost, [evaluator] { return Evaluator(evaluator); });
    is_alone_ = alone;
  }

  [[nodiscard]] bool is_constant() const { return x_classes_->active() == 0; }

  /// The row of b that the k-th permutation of Method::permutation gives to each row of a.
  [[nodiscard]] Buffer<Row> shuffle(Index k) const {
    const Grid grid(strata_, options_.seed, options_.cells());
    const Index cell = k < grid.observed() ? k : k + 1;
    Buffer<Row> partners = copy_of(grid.arrangements()(false)(cell, 0), x_->size(), *execution_);
    return swapped_ ? invert(partners, *execution_) : std::move(partners);
  }

  PValue by_permutations() {
    const Evaluator grid = grid_evaluator(options_.cells());
    const bool use_grid = options_.draws_grid(all_) && grid.cost < cheapest().first;
    return permutations_alone(use_grid ? grid : cheapest().second(), tolerance(), strata_, all_,
                              options_, *execution_);
  }

  /// The exact p-value, if it costs no more than `allowance`.
  std::optional<PValue> exact(double allowance) {
    const double tables = options_.strata == nullptr && !is_alone_
                              ? table_cost(x_classes_->counts, y_classes_->counts)
                              : infinity;
    const double listing = all_.count() * (all_.cost() + cheapest().first);
    if (listing <= std::min(allowance, 1e5 + (100 * tables))) return resampler().enumerate(all_);
    if (tables > allowance) return std::nullopt;
    return covariance_table_p_value(*x_classes_, *y_classes_, entries(0), entries(1), *execution_);
  }

  /// Permutations until the p-value is clear; and if it is tiny, an exact or a splitting estimate.
  /// `log_bound` is a known upper bound, which stands where nothing affordable would beat it.
  PValue adaptive(double log_bound) {
    const double cost = cheapest().first;
    const Budget budget(default_budget, cost, options_);
    const Evaluator grid = grid_evaluator(1000);
    const bool use_grid = 5 * grid.cost < cost && cost > 1e6;
    const Index most =
        use_grid ? Budget(default_budget, grid.cost, options_).permutations : budget.permutations;
    const PValue bound = upper_bound(log_bound);
    const double refresh =
        has_entries() ? Splitting::refresh_cost(x_classes_->active(), entry_cost()) : infinity;
    const double scale = options_.budget == 0 ? default_budget : budget.total;
    const Index particles = 2 * static_cast<Index>(std::clamp(scale / 4000 / refresh, 64.0, 512.0));
    const auto first_draws = static_cast<Index>(
        std::clamp(scale / 400 / cost, 16.0 * static_cast<double>(particles), 1e5));
    const double levels = budget.total / (refresh * static_cast<double>(particles));
    const double plain_reach = -std::log(static_cast<double>(most + 1));
    const double splitting_reach =
        first_draws > budget.permutations
            ? 0
            : std::log(static_cast<double>(particles) / static_cast<double>(first_draws)) -
                  (std::numbers::ln2 * levels);
    if (log_bound < std::max(log_negligible, std::min(plain_reach, splitting_reach)))
      return exact(5 * Budget::trifle(options_)).value_or(bound);

    const bool splits = splitting_reach < plain_reach;
    if (use_grid && !splits) return in_stages(grid, most, bound);
    PValue p = resampler().sequential(strata_.shuffles(options_.seed), budget.enough_hits,
                                      splits ? first_draws : budget.permutations);
    if (resampler().hits() >= std::min<Index>(budget.enough_hits, 32)) return p;
    if (auto listed = exact(budget.total / 16)) return *listed;
    if (splits) {
      p = Splitting(active_pairs(), strata_, entry_cost(), tolerance(), options_.seed, *execution_)
              .run(resampler().values(), particles, budget.total, budget.total / 16,
                   log_negligible);
    }
    return p.is_upper_bound && log_bound < p.log ? bound : p;
  }

 private:
  /// The cost of an evaluator, and how to build it.
  using Choice = std::pair<double, std::function<Evaluator()>>;

  static constexpr double infinity = std::numeric_limits<double>::infinity();
  static constexpr double default_budget = 8e9;

  [[nodiscard]] bool has_entries() const {
    return !is_alone_ && x_->has_entries(*execution_) && y_->has_entries(*execution_);
  }
  [[nodiscard]] double entry_cost() const { return x_->entry_cost() + y_->entry_cost(); }
  const Entries& entries(std::size_t side) { return (side == 0 ? x_ : y_)->entries(*execution_); }

  const ActivePairs& active_pairs() {
    if (!active_pairs_) {
      std::vector<Row> rows;
      std::ranges::copy_if(strata_.rows(), std::back_inserter(rows),
                           [&](Row row) { return x_classes_->is_active(row); });
      active_pairs_ = std::make_unique<ActivePairs>(entries(0), entries(1), std::move(rows),
                                                    x_classes_->examples[x_classes_->commonest],
                                                    x_->size(), log2_unit_);
    }
    return *active_pairs_;
  }

  const Choice& cheapest() {
    if (cheapest_) return *cheapest_;
    const Variable& x = x_->variable();
    const Variable& y = y_->variable();
    const Index size = x_->size();
    Execution& execution = *execution_;
    const bool few_first = x_classes_->size() <= y_classes_->size();
    const Classes& few = few_first ? *x_classes_ : *y_classes_;
    const auto stored = [&](const Variable& v) {
      return std::make_shared<StoredMatrix>(v, Form::biased, execution);
    };
    const Evaluator afresh = by_recomputing(x, y, Form::biased, log2_unit_);
    const std::array<Choice, 6> choices{{
        {afresh.cost, [afresh] { return Evaluator(afresh); }},
        {summaries_cost(x, y),
         [&, this] { return by_summaries(x, y, Form::biased, log2_unit_, execution); }},
        {stored_cost(size),
         [&, stored, this] { return by_stored(stored(x), stored(y), Form::biased, log2_unit_); }},
        {few.size() > 64 ? infinity : forms_cost(size, few.size()),
         [&, few_first, this] {
           return by_forms(few, entries(few_first ? 0 : 1), few_first, few_first ? y : x,
                           log2_unit_, execution);
         }},
        {has_entries() ? active_pairs_cost(x_classes_->active(), entry_cost()) : infinity,
         [this] { return by_active_pairs(active_pairs(), entry_cost()); }},
        {x_classes_->size() == 2 ? small_class_cost(x_classes_->active(), y) : infinity,
         [&, this] {
           return by_small_class(*x_classes_, entries(0), y, y_->row_sums(execution), log2_unit_,
                                 execution);
         }},
    }};
    return cheapest_.emplace(std::ranges::min(choices, {}, &Choice::first));
  }

  [[nodiscard]] Evaluator grid_evaluator(Index cells) const {
    if (is_alone_) return {.cost = infinity, .run = {}};
    return by_grid(x_->variable(), y_->variable(), Form::biased, log2_unit_, cells);
  }

  /// A few single permutations, and then ever larger grids, until enough reach the statistic.
  /// Capping each stage's p-value below those that would have ended the last keeps them valid
  /// together.
  PValue in_stages(const Evaluator& evaluator, Index most, const PValue& bound) {
    constexpr Index pilot = 25;
    PValue p = resampler().sequential(strata_.shuffles(options_.seed), 10, pilot - 1);
    if (resampler().hits() == 10) return p;
    constexpr double enough = 30;
    double cap = 10.0 / pilot;
    for (Index cells = 256;; cells *= 9) {
      if (3 * cells > most) cells = most + 1;
      p = grid_p_value(evaluator,
                       Grid(strata_, options_.seed + static_cast<std::uint64_t>(cells), cells),
                       tolerance(), *execution_);
      const double hits = std::round(p.fraction * static_cast<double>(cells));
      p.is_upper_bound = hits == 1;
      p.fraction = std::min(p.fraction, cap);
      p.log = std::log(p.fraction);
      if (hits >= enough || cells > most) return p.is_upper_bound && bound.log < p.log ? bound : p;
      cap = enough / static_cast<double>(cells);
    }
  }

  /// Infinite if a metric sees no difference between the rows, so that everything ties.
  double tolerance() {
    if (!ceiling_) {
      const Dependence sums = dependence(x_->variable(), y_->variable(), {}, *execution_);
      ceiling_ = sums.ceiling() * std::exp2(sums.log2_unit - log2_unit_);
    }
    return *ceiling_ == 0 ? infinity : tie_tolerance * *ceiling_;
  }

  Resampler& resampler() {
    if (!resampler_)
      resampler_ =
          std::make_unique<Resampler>(cheapest().second(), x_->size(), tolerance(), *execution_);
    return *resampler_;
  }

  bool swapped_;
  bool is_alone_ = false;
  Margin* x_;
  Margin* y_;
  const Classes* x_classes_;
  const Classes* y_classes_;
  Strata strata_;
  Enumeration all_;
  double log2_unit_;
  std::optional<double> ceiling_;
  TestOptions options_;
  Execution* execution_;
  std::optional<Choice> cheapest_;
  std::unique_ptr<ActivePairs> active_pairs_;
  std::unique_ptr<Resampler> resampler_;
};

}  // namespace depstat
