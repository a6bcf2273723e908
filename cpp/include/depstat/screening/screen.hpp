// Scores and p-values for a table's features: against one variable, alone, or in chosen pairs.
#pragma once

#include "depstat/screening/assessments.hpp"
#include "depstat/screening/stratified_target.hpp"
#include "depstat/screening/table.hpp"

namespace depstat {

/// `target` lacks no values, and is prepared once. `strata` may be null, and `test` is null for the
/// scores alone.
inline Assessments screen(const Table& table, const Column& target, const Measure& measure,
                          const RowCodes* strata, const TestOptions* test, Execution& execution) {
  if (table.rows() != target.data.rows()) throw std::invalid_argument("the numbers of rows differ");
  const Index count = table.features();
  const bool thread_safe = !target.geometry->is_foreign() ||
                           (table.rows() <= stored_rows && test == nullptr && !table.may_lack);
  TableReader reader(table, measure.algorithm);
  Feature y(target, false, measure.algorithm);
  std::optional<StratifiedTarget> within;
  if (strata != nullptr) {
    within.emplace(y, *strata, measure, execution);
    check_can_shuffle(std::array{target.data, target.data}, within->strata());
  } else if (!measure.is_information()) {
    y.margin(execution).store_costly_pairs(measure.form, execution);
  }
  const auto against_y = [&](Feature& x, const TestOptions* options) {
    return within ? within->assess(x, options, execution)
                  : assess(x, y, measure, options, execution);
  };

  Assessments found(count);
  ManyTests tests(test == nullptr ? 0 : count, test == nullptr ? TestOptions{} : *test);
  execution.progress().stage(count, test == nullptr ? 1 : 0.6);
  reader.for_blocks(0, count, false, thread_safe, execution, [&](Index k, FeatureList& features) {
    for (std::unique_ptr<Feature>& x : features) {
      if (table.rows() > chunk_rows || test != nullptr) execution.checkpoint();
      if (test == nullptr) {
        found.record(k, against_y(*x, nullptr));
      } else {
        const TestOptions options = tests.options(k);
        tests.record(k, found.record(k, against_y(*x, &options)));
      }
      x.reset();
      ++k;
    }
    execution.progress().step(std::ssize(features));
  });
  found.p =
      std::move(tests).finish(thread_safe, execution, [&](Index k, const TestOptions& options) {
        return against_y(*reader.read(k, 1, false, execution)[0], &options).p;
      });
  return found;
}

/// Each feature on its own: whether it can be tested, and if so its `carriers` as the score.
inline Assessments describe_features(const Table& table, const Measure& measure,
                                     Execution& execution) {
  Assessments found(table.features());
  TableReader(table, measure.algorithm)
      .for_blocks(0, table.features(), false, true, execution, [&](Index k, FeatureList& features) {
        for (std::unique_ptr<Feature>& feature : features) {
          Assessment own{.rows = feature->size(), .status = Status::empty};
          if (own.rows > 0) {
            if (const auto& rows = feature->present()) feature = feature->on_rows(*rows, execution);
            own.status = measure.status(*feature, *feature, execution);
          }
          if (own.status == Status::tested) own.score = feature->carriers(execution);
          found.record(k++, own);
        }
      });
  return found;
}

/// Chosen pairs of features. `test` is null for the scores alone.
inline Assessments assess_pairs(const Table& table, std::span<const Row> sources,
                                std::span<const Row> targets, const Measure& measure,
                                const TestOptions* test, Execution& execution) {
  TableReader reader(table, measure.algorithm);
  Assessments found(std::ssize(sources));
  const bool holds = std::ssize(sources) > table.features() &&
                     table.features() * (table.rows() + 400) <= 4 * TableReader::held_values;
  const FeatureList held = reader.read_all(0, holds ? table.features() : 0, execution);
  const auto one = [&](Index k, const TestOptions* options) {
    if (holds)
      return found.record(
          k, assess(*held[sources[k]], *held[targets[k]], measure, options, execution));
    return found.record(
        k, assess(*reader.read(sources[k], 1, false, execution)[0],
                  *reader.read(targets[k], 1, true, execution)[0], measure, options, execution));
  };
  if (test != nullptr) {
    found.p = ManyTests(std::ssize(sources), *test)
                  .run(true, execution,
                       [&](Index k, const TestOptions& options) { return one(k, &options); });
    return found;
  }
  execution.progress().stage(std::ssize(sources));
  const auto some = [&](Index begin, Index end) {
    for (Index k = begin; k < end; ++k) one(k, nullptr);
    execution.progress().step(end - begin);
  };
  execution.for_chunks(std::ssize(sources), some, ceil_div(2048, table.rows()));
  return found;
}

}  // namespace depstat
