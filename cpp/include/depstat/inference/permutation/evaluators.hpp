// Ways to compute the covariance of two variables under permutations, in units of 2^log2_unit.
// Each gain below is over the next best way, for a whole test on one thread.
#pragma once

#include <memory>

#include "depstat/engines/pairs/block_products.hpp"
#include "depstat/engines/pairs/cross_products.hpp"
#include "depstat/engines/summaries/row_sums.hpp"
#include "depstat/inference/permutation/active_pairs.hpp"
#include "depstat/inference/permutation/stored.hpp"
#include "depstat/support/eigensystem.hpp"

namespace depstat {

/// Computes it afresh on reordered rows. This works for everything, in O(n) memory.
inline Evaluator by_recomputing(const Workload& work, const Variable& x, const Variable& y,
                                double log2_unit) {
  const bool thread_safe = !work.x.is_foreign && !work.y.is_foreign;
  const double cost = work.cost(Evaluation::recomputing);
  return one_at_a_time("recomputing", cost, false, thread_safe, [=](Execution& execution) {
    return [=, &execution](Draw& draw, Index k) {
      const Selection moved(y, {draw(k, 0), static_cast<std::size_t>(work.size)}, execution);
      const Dependence result =
          dependence(x, moved.variable(), {.terms = {.form = work.form, .weights = {}}}, execution);
      return result.xy * std::exp2(result.log2_unit - log2_unit);
    };
  });
}

/// As `by_recomputing`, but a grid's cells come a square at a time from one pass over the pairs.
/// It gains 6x on 1,000 rows of 5 columns.
inline Evaluator by_grid(const Workload& work, const Variable& x, const Variable& y,
                         double log2_unit) {
  const Index size = work.size;
  const Form form = work.form;
  const Index most = work.grid_square();
  Evaluator evaluator = by_recomputing(work, x, y, log2_unit);
  evaluator.name = "grid";
  evaluator.cost = work.cost(Evaluation::grid);
  evaluator.run_grid = [=](const Grid& grid, std::span<double> out, Execution& execution) {
    const std::array draws{grid.side(false, false), grid.side(true, false)};
    std::vector<std::unique_ptr<PairSource>> owners;
    const auto add_source = [&](bool second, Index k) {
      Buffer<Row> rows = copy_of(draws[second ? 1 : 0](k, 0), size, execution);
      if (!second) rows = invert(rows, execution);
      owners.push_back(
          Selection(second ? y : x, rows.span(), execution).variable().pairs(form, execution));
    };
    const Index width = ceil_div(grid.cells(), grid.height());
    for (Index top = 0; top < grid.height(); top += most) {
      const Index first = std::min(most, grid.height() - top);
      owners.clear();
      for (Index a = 0; a < first; ++a) add_source(false, top + a);
      for (Index left = 0; left < width; left += most) {
        const Index second = std::min(most, width - left);
        owners.resize(first);
        for (Index b = 0; b < second; ++b) add_source(true, left + b);
        std::vector<const PairSource*> sources(owners.size());
        std::ranges::transform(owners, sources.begin(),
                               [](const auto& owner) { return owner.get(); });
        CrossProducts sums(first, second, size);
        sums.finish(reduce_pairs(sources, sums, execution), {.form = form, .weights = {}});
        for (Index b = 0; b < second; ++b) {
          for (Index a = 0, k = ((left + b) * grid.height()) + top; a < first && k < grid.cells();
               ++a, ++k) {
            out[k] =
                centred_product(sums.cross(a, b), sums.total(a), sums.total(first + b), size,
                                form) *
                std::exp2(sources[a]->log2_unit() + sources[first + b]->log2_unit() - log2_unit);
          }
        }
      }
    }
  };
  return evaluator;
}

/// Sorts once; a permutation only renames the rows of the first summary. It gains 1.7x on two
/// lines of 5,000 rows.
inline Evaluator by_summaries(const Workload& work, const Variable& x, const Variable& y,
                              double log2_unit, Execution& outer) {
  const Terms terms{.form = work.form, .weights = {}};
  const auto first = std::make_shared<Summary>(summarise(x, terms, Algorithm::automatic, outer));
  const auto second = std::make_shared<Summary>(summarise(y, terms, Algorithm::automatic, outer));
  index_rows(*second, outer);
  const double cost = work.cost(Evaluation::summaries);
  return one_at_a_time("summaries", cost, false, true, [=](Execution& execution) {
    return [=, &execution, moved = summarise(x, terms, Algorithm::automatic, execution)](
               Draw& draw, Index k) mutable {
      rename_rows(*first, draw(k, 0), moved, execution);
      const Dependence result =
          dependence_from_sums(cross_summaries(moved, *second, terms, execution), own_sums(moved),
                               own_sums(*second), work.size, work.form);
      return result.xy * std::exp2(result.log2_unit - log2_unit);
    };
  });
}

/// It gains 5x on a line of 2,000 rows of which 2% are not 0.
inline Evaluator by_active_pairs(const Workload& work, const ActivePairs& pairs) {
  return one_at_a_time("active pairs", work.cost(Evaluation::active_pairs), true, true,
                       [&pairs](Execution& /*execution*/) {
                         return [state = ActivePairs::State(pairs)](Draw& draw, Index k) mutable {
                           return state.evaluate(draw(k, 0));
                         };
                       });
}

/// For a first variable with two classes. The statistic needs only the pairs among the partners of
/// the smaller class, and their sums over all rows. It gains 24x on 30 + 5,000 rows.
inline Evaluator by_small_class(const Workload& work, const Classes& classes,
                                const Entries& entries, const Variable& other, const RowSums& sums,
                                double log2_unit, Execution& outer) {
  std::vector<Row> active;
  outer.scan(other.data.rows(), [&](Index i) {
    if (classes.is_active(i)) active.push_back(static_cast<Row>(i));
  });
  const auto size = static_cast<double>(other.data.rows());
  const double share = static_cast<double>(active.size()) / size;
  const double constant = share * share * sums.rows.sum();
  const double factor = -entries.separation(classes.examples[0], classes.examples[1]) *
                        std::exp2(entries.log2_unit() + sums.log2_unit - log2_unit) / (size * size);
  const auto lookup = std::make_shared<RowLookup>(other, outer);
  const auto make_worker = [=, &sums](Execution& execution) {
    return [&, rows = active](Draw& draw, Index k) mutable {
      const Row* partners = draw(k, 0);
      std::ranges::transform(active, rows.begin(), [=](Row row) { return partners[row]; });
      const RowSums within = sum_rows(lookup->of(rows), execution);
      return factor * ((within.rows.sum() * std::exp2(within.log2_unit - sums.log2_unit)) -
                       (2 * share * sums.rows(rows).sum()) + constant);
    };
  };
  return one_at_a_time("small class", work.cost(Evaluation::small_class), true, !work.y.is_foreign,
                       make_worker);
}

/// For a variable with few classes, whose centred matrix is a sum of a few terms f f'. Then all the
/// permutations together are one product of the other variable's tiles with a matrix of the f.
/// It gains 2.1x on 1,000 + 1,000 rows of 5 columns.
inline Evaluator by_quadratic_forms(const Workload& work, const Classes& classes,
                                    const Entries& entries, bool classes_are_first,
                                    const Variable& other, double log2_unit, Execution& outer) {
  const Index size = other.data.rows();
  const Eigensystem solver(entries.between(classes));
  // Centring leaves one eigenvalue at 0.
  Index dropped = 0;
  for (Index k = 1; k < classes.size(); ++k) {
    if (std::abs(solver.values[k]) < std::abs(solver.values[dropped])) dropped = k;
  }
  const Index rank = classes.size() - 1;
  Eigen::VectorXd scales = solver.values;
  Eigen::MatrixXd features = solver.vectors;
  scales[dropped] = scales[rank];
  features.col(dropped) = features.col(rank);
  const std::shared_ptr<PairSource> source = other.every_pair(Form::biased, outer);
  scales *= -std::exp2(entries.log2_unit() + source->log2_unit() - log2_unit) /
            static_cast<double>(size * size);

  const auto run = [=, &classes](const Arrangements& arrangements, Index first,
                                 std::span<double> out, Execution& execution) {
    constexpr Index panel = QuadraticForms::panel;
    // A tile's share of the vectors should stay in the second-level cache, and all within 64 MiB.
    const Index vectors = std::clamp<Index>((Index{8} << 20) / size, 24, 336);
    const Index batch = std::max<Index>(vectors / rank, 1);
    for (Index done = 0; done < std::ssize(out); done += batch) {
      const Index count = std::min(batch, std::ssize(out) - done);
      QuadraticForms forms(size, count * rank, execution);
      execution.run_workers(ceil_div(count, panel), size >= 256, [&] {
        return [&, draw = arrangements(false)](Index task) mutable {
          for (Index k = task * panel; k < std::min(count, (task + 1) * panel); ++k) {
            const Row* partners = draw(first + done + k, 0);
            for (Index r = 0; r < rank; ++r) {
              double* vector = forms.vector((k * rank) + r);
              execution.scan(size, [&](Index i) {
                const Index at = classes_are_first ? partners[i] : i;
                vector[at * panel] =
                    features(classes.rows.codes[classes_are_first ? i : partners[i]], r);
              });
            }
          }
        };
      });
      const Eigen::VectorXd values = forms.evaluate(*source, execution);
      for (Index k = 0; k < count; ++k)
        out[done + k] = values.segment(k * rank, rank).dot(scales.head(rank));
    }
  };
  return {.name = "quadratic forms", .cost = work.cost(Evaluation::quadratic_forms), .run = run};
}

/// A variable, and its stored matrix once an evaluator has needed it, which others then share.
struct EvaluatorInput {
  Variable variable;
  std::shared_ptr<StoredMatrix> stored{};
};

/// The one that `choose_evaluator` picks, of those that need nothing but the variables.
inline Evaluator make_evaluator(const Workload& work, EvaluatorInput& x, EvaluatorInput& y,
                                double log2_unit, Execution& execution) {
  switch (choose_evaluator(work)) {
    case Evaluation::summaries:
      return by_summaries(work, x.variable, y.variable, log2_unit, execution);
    case Evaluation::grid:
      return by_grid(work, x.variable, y.variable, log2_unit);
    case Evaluation::stored:
      for (EvaluatorInput* each : {&x, &y}) {
        if (!each->stored)
          each->stored = std::make_shared<StoredMatrix>(each->variable, work.form, execution);
      }
      return by_stored(work, x.stored, y.stored, log2_unit);
    default:
      return by_recomputing(work, x.variable, y.variable, log2_unit);
  }
}

inline Workload workload_of(const Variable& x, const Variable& y, Form form) {
  return {
      .size = x.data.rows(), .x = VariableTraits::of(x), .y = VariableTraits::of(y), .form = form};
}

}  // namespace depstat
