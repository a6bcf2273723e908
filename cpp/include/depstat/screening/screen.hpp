// One variable against each feature of a table.
#pragma once

#include "depstat/screening/assessments.hpp"
#include "depstat/screening/table.hpp"

namespace depstat {

/// `target` lacks no values, and is prepared once. `test` is null for the scores alone.
inline Assessments screen(const Table& table, const Column& target, const Measure& measure,
                          const TestOptions* test, Execution& execution) {
  if (table.rows() != target.data.rows()) throw std::invalid_argument("the numbers of rows differ");
  const Index count = table.features();
  const bool thread_safe = !target.geometry->is_foreign() ||
                           (table.rows() <= stored_rows && test == nullptr && !table.may_lack);
  TableReader reader(table, measure.algorithm);
  Feature y(target, false, measure.algorithm);
  if (!measure.is_information()) y.margin(execution).store_costly_pairs(measure.form, execution);

  Assessments found(count);
  ManyTests tests(test == nullptr ? 0 : count, test == nullptr ? TestOptions{} : *test);
  execution.progress().stage(count, test == nullptr ? 1 : 0.6);
  reader.for_blocks(0, count, false, thread_safe, execution, [&](Index k, FeatureList& features) {
    for (std::unique_ptr<Feature>& x : features) {
      if (table.rows() > chunk_rows || test != nullptr) execution.checkpoint();
      if (test == nullptr) {
        found.record(k, assess(*x, y, measure, nullptr, execution));
      } else {
        const TestOptions options = tests.options(k);
        tests.record(k, found.record(k, assess(*x, y, measure, &options, execution)));
      }
      x.reset();
      ++k;
    }
    execution.progress().step(std::ssize(features));
  });
  found.p =
      std::move(tests).finish(thread_safe, execution, [&](Index k, const TestOptions& options) {
        return assess(*reader.read(k, 1, false, execution)[0], y, measure, &options, execution).p;
      });
  return found;
}

}  // namespace depstat
