#pragma once

#include "depstat/geometry/sparse_pairs.hpp"
#include "depstat/statistics/bandwidth.hpp"

namespace depstat {

/// The bandwidth that the dense rows would get. Their codes stand in for them in `spaced_rows`.
template <class Norm>
double median_distance(const SparseRows& rows, Execution& execution) {
  const auto all = Eigen::VectorX<Row>::Map(rows.codes().data(), rows.codes().size());
  const Eigen::VectorX<Row> chosen = all.size() <= bandwidth_rows
                                         ? all.eval()
                                         : all(detail::spaced_rows(all, {}, execution)).eval();
  SparseTable table = rows.table(chosen, execution);
  return detail::median_of<Norm>(table, {}, execution);
}

}  // namespace depstat
