// When a V-statistic hides its evidence under a part that holds none.
//
// An outlier's distances, or the diagonal of a kernel that is almost the identity, can outweigh all
// the other entries by more than a double has digits. The rest then counts as a tie, and p is near
// 1. Tests therefore pull outliers in where they have coordinates, and otherwise permute the
// U-statistic, which has no diagonal. Both choices look at one variable alone, so the test stays
// exact.
#pragma once

#include <algorithm>
#include <vector>

#include "depstat/engines/pairs/pair_matrix.hpp"
#include "depstat/geometry/semimetric.hpp"
#include "depstat/statistics/dependence.hpp"
#include "depstat/statistics/outliers.hpp"

namespace depstat {

/// False where one column, of which this is the summary, surely has no outlier. O(1) time.
inline bool may_have_outliers(const Summary& summary, Index size) {
  double outer = 0;
  double inner = 0;
  if (const auto* line = std::get_if<Line>(&summary)) {
    const Index most = std::min(most_outliers(size), (line->sides[1].end - 1) / 2);
    for (const Segment side : line->sides) {
      if (side.size() > 0) outer = std::max(outer, line->depth[side.begin]);
      if (side.size() > most) inner = std::max(inner, line->depth[side.begin + most]);
    }
  } else {
    // A line's kernel has the distances from the median on its diagonal.
    const Levels& levels = std::get<Levels>(summary);
    for (Index l = 0; l < levels.count; ++l) {
      const double depth = levels.kernel(l, l);
      outer = std::max(outer, depth);
      if (depth > 0 && (inner == 0 || depth < inner)) inner = depth;
    }
  }
  return outer > outlier_gap / 4 * inner;
}

/// Whether the distances from the first row are all but equal, or one dwarfs the typical one. If
/// neither holds, nothing dominates. O(n) time.
inline bool may_be_dominated(const Variable& variable, Execution& execution) {
  const Index size = variable.data.rows();
  if (size < 4) return false;
  const Semimetric source(variable, execution);
  std::vector<double> distances(size);
  auto first_row = RowMatrix::Map(distances.data(), 1, size);
  copy_band(source, 0, first_row);
  std::erase_if(distances, [](double distance) { return distance <= 0; });
  if (distances.empty()) return false;
  const auto [least, most] = std::ranges::minmax(distances);
  const double typical = rough_median(std::ssize(distances), [&](Index j) { return distances[j]; });
  // Under a small exponent, an outlier's distances are less far out than it is.
  const double power = variable.geometry->length_power();
  const double gap = std::pow(outlier_gap / 8, power > 0 ? power : 1);
  return most > gap * typical || most - least < most / outlier_gap;
}

inline Scaled centred_mean_square(const Variable& variable, Form form, Execution& execution) {
  return dependence(variable, variable, {.terms = {.form = form, .weights = {}}}, execution)
      .covariance();
}

/// Whether the U-centred entries hold under a millionth of the double-centred ones' squares.
inline bool diagonal_dominates(const Variable& variable, Execution& execution) {
  const auto log2_squares = [&](Form form) {
    const Scaled squares = centred_mean_square(variable, form, execution);
    return std::log2(squares.value) + squares.log2_unit;
  };
  const double off_diagonal = log2_squares(Form::unbiased);
  return std::isfinite(off_diagonal) && off_diagonal < log2_squares(Form::biased) - 20;
}

}  // namespace depstat
