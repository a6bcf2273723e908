// The rows of a reference that a group is tested against.
#pragma once

#include <algorithm>
#include <cmath>
#include <map>
#include <vector>

#include "depstat/support/random.hpp"
#include "depstat/support/row_codes.hpp"

namespace depstat {

/// Those in the group's strata, and only a random part of them where they are far more than the
/// group's. The choice ignores the values, so the rows stay exchangeable. It is the same for every
/// seed, since a statistic rests on it.
class Matching {
 public:
  /// So many rows of the reference cost too little to save on.
  static constexpr Index modest_rows = 1024;

  /// `strata` is null for one stratum, and is borrowed. Rows that are `sorted` cost less.
  Matching(std::span<const Row> reference, const RowCodes* strata, bool sorted,
           Execution& execution)
      : strata_(strata),
        modest_(sorted ? 4 * modest_rows : modest_rows),
        ample_(sorted ? 64 : 8),
        by_stratum_(strata == nullptr ? 1 : strata->distinct) {
    Random random(0, 0);
    execution.scan(std::ssize(reference), [&](Index p) {
      std::vector<Row>& rows = by_stratum_[stratum(reference[p])];
      rows.push_back(reference[p]);
      fisher_yates_step(std::span(rows), random);
    });
  }

  struct Rows {
    std::vector<Row> rows;  ///< Those of the group, then those of the reference.
    Index size_a = 0;
  };

  /// In time that depends on the group alone.
  [[nodiscard]] Rows match(std::span<const Row> group) const {
    Rows result;
    std::map<Row, Index> counts;
    Index available = 0;
    for (const Row row : group) {
      const Index partners = std::ssize(by_stratum_[stratum(row)]);
      if (partners == 0) continue;
      if (counts[stratum(row)]++ == 0) available += partners;
      result.rows.push_back(row);
    }
    result.size_a = std::ssize(result.rows);
    for (const auto& [code, count] : counts) {
      const std::vector<Row>& rows = by_stratum_[code];
      const Index wanted = available <= modest_
                               ? available
                               : std::max(ample_ * count, ceil_div(modest_ * count, result.size_a));
      result.rows.insert(result.rows.end(), rows.begin(),
                         rows.begin() + std::min(wanted, std::ssize(rows)));
    }
    std::sort(result.rows.begin() + result.size_a, result.rows.end());
    return result;
  }

 private:
  [[nodiscard]] Row stratum(Row row) const { return strata_ == nullptr ? 0 : strata_->codes[row]; }

  const RowCodes* strata_;
  Index modest_;
  /// Rows of the reference for each of the group's. All the others could add only one part in
  /// `ample_` + 1 to the information.
  Index ample_;
  std::vector<std::vector<Row>> by_stratum_;  ///< In random order.
};

}  // namespace depstat
