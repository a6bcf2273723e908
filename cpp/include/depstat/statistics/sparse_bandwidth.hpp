#pragma once

#include "depstat/geometry/sparse_pairs.hpp"
#include "depstat/statistics/bandwidth.hpp"

namespace depstat {

/// The bandwidth that the dense rows would get. Their codes stand in for them in `spaced_rows`.
template <class Norm>
double median_distance(const SparseRows& rows, Execution& execution) {
  const auto all = Eigen::VectorX<Row>::Map(rows.codes().data(), rows.codes().size());
  const Eigen::VectorX<Row> chosen =
      all.size() <= bandwidth_rows
          ? all.eval()
          : all(detail::spaced_rows(Columns(all, execution), {}, execution)).eval();
  SparseTable table = rows.table(chosen, execution);
  table.normalise(execution, typical_value<AbsoluteNorm>(table, IdentityProfile{}, Form::biased));
  const int log2_unit = table.log2_unit();
  RowMatrix norms(table.rows(), table.rows());
  store_pairs(*norm_pairs<Norm>(table, IdentityProfile{}, 0, false, execution), 0, norms,
              execution);
  Eigen::Array2d middle(detail::middle_entries(norms, {}, execution).data());
  if constexpr (std::same_as<Norm, SquaredNorm>)
    middle = {std::sqrt(middle[0]), std::sqrt(middle[1])};
  if (middle[0] == 0) return 1;
  return std::min(std::ldexp(middle.mean(), log2_unit), std::numeric_limits<double>::max());
}

}  // namespace depstat
