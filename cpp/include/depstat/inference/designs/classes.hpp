// The rows of a variable, grouped by equality.
#pragma once

#include <algorithm>
#include <vector>

#include "depstat/geometry/selection.hpp"
#include "depstat/support/row_codes.hpp"

namespace depstat {

/// Classes of equal rows, numbered as they first appear, so that the numbers depend only on which
/// rows are equal.
struct Classes {
  RowCodes rows;
  std::vector<Row> examples;
  std::vector<Index> counts;
  Index commonest = 0;

  [[nodiscard]] Index size() const { return rows.distinct; }

  [[nodiscard]] Eigen::VectorXd masses() const {
    Eigen::VectorXd values(size());
    std::ranges::copy(counts, values.data());
    return values;
  }

  /// The rows outside the commonest class. The statistic depends only on their partners.
  [[nodiscard]] Index active() const { return rows.codes.size() - counts[commonest]; }
  [[nodiscard]] bool is_active(Index row) const { return rows.codes[row] != commonest; }
};

inline Classes find_classes(const DataView& data, Execution& execution) {
  Classes classes{.rows = code_rows(data, execution), .examples = {}, .counts = {}};
  classes.examples.reserve(classes.size());
  classes.counts.reserve(classes.size());
  auto number_of = zeros<Row>(classes.size(), execution);
  execution.scan(data.rows(), [&](Index i) {
    Row& number = number_of[classes.rows.codes[i]];
    if (number == 0) {
      classes.examples.push_back(static_cast<Row>(i));
      classes.counts.push_back(0);
      number = static_cast<Row>(classes.counts.size());
    }
    classes.rows.codes[i] = number - 1;
    ++classes.counts[number - 1];
  });
  classes.commonest = std::ranges::max_element(classes.counts) - classes.counts.begin();
  return classes;
}

}  // namespace depstat
