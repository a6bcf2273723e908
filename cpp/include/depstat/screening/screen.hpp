// One variable against each column of a table.
#pragma once

#include "depstat/screening/column_blocks.hpp"
#include "depstat/statistics/dependence.hpp"

namespace depstat {

/// Calls report(k, dependence of column k and y) once for each column, from several threads.
/// `y` is prepared once.
template <class Report>
void screen(const Variable& table, const Variable& y, const Options& options, Execution& execution,
            const Report& report) {
  const Terms& terms = options.terms;
  const std::array example{Variable{.data = table.data.columns(0, 1), .geometry = table.geometry},
                           y};
  check_rows(std::array{table, y}, terms);
  if (use_summaries(example, options.algorithm)) {
    Summary target = summarise(y, terms, options.algorithm, execution);
    const auto* labels = std::get_if<Labels>(&target);
    if (labels != nullptr && labels->rows.distinct <= max_levels &&
        can_cross(example[0].structure(), {.kind = Structure::Kind::table})) {
      target = to_levels(*labels, terms, execution);
    }
    index_rows(target, execution);
    for_each_column(table.data, execution, [&](Index k, const DataView& column) {
      const Summary x = summarise({.data = column, .geometry = table.geometry}, terms,
                                  options.algorithm, execution);
      report(k, dependence_from_sums(cross_summaries(x, target, terms, execution), own_sums(x),
                                     own_sums(target), column.rows(), terms.form));
    });
    return;
  }
  const auto target = y.pairs(terms.form, execution);
  for_each_column(table.data, execution, [&](Index k, const DataView& column) {
    const auto x = table.geometry->pairs(column, terms.form, execution);
    const std::array<const PairSource*, 2> sources{x.get(), target.get()};
    report(k, sums_by_pairs(sources, terms, execution).between(0, 1));
  });
}

}  // namespace depstat
