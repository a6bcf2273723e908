// Rows so far from the others that they alone would decide a test of distances.
#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <span>
#include <vector>

#include "depstat/support/columns.hpp"

namespace depstat {

/// An outlier lies over this many times as far from the median as the next row inwards. Of samples
/// from a Cauchy distribution, about one in a thousand has one.
inline constexpr double outlier_gap = 1024;

/// More far rows than this, such as codes for a missing value, are a cluster and are left alone.
inline Index most_outliers(Index size) { return std::max<Index>(2, size / 3); }

namespace detail {

inline double median_of(std::vector<double>& values) {
  const auto middle = values.begin() + (std::ssize(values) / 2);
  std::ranges::nth_element(values, middle);
  if (values.size() % 2 == 1) return *middle;
  return (*std::max_element(values.begin(), middle) / 2) + (*middle / 2);
}

/// The largest distance that is no outlier's.
inline double edge_of_bulk(std::vector<double> distances) {
  const Index size = std::ssize(distances);
  std::erase(distances, 0);
  const Index most = std::min(most_outliers(size), (std::ssize(distances) - 1) / 2);
  if (distances.empty()) return 0;
  const auto inner = distances.begin() + most;
  std::ranges::nth_element(distances, inner, std::greater{});
  if (const double outer = *std::max_element(distances.begin(), inner + 1);
      outer <= outlier_gap * *inner)
    return outer;
  std::sort(distances.begin(), inner, std::greater{});
  Index count = most;
  while (count > 0 && distances[count - 1] <= outlier_gap * distances[count]) --count;
  return distances[count];
}

}  // namespace detail

/// Moves each outlier towards the median of its group, to twice the distance of the farthest other
/// row. Group g has the rows from bounds[g] up to bounds[g + 1]. Returns whether any row moved.
inline bool pull_in_outliers(Eigen::Ref<Eigen::MatrixXd> table, std::span<const Index> bounds,
                             Execution& execution) {
  const Index groups = std::ssize(bounds) - 1;
  Eigen::MatrixXd medians(groups, table.cols());
  execution.run_workers(table.cols(), table.size() > 4 * chunk_rows, [&] {
    return [&, values = std::vector<double>()](Index k) mutable {
      execution.scan(groups, [&](Index g) {
        values.assign(table.col(k).data() + bounds[g], table.col(k).data() + bounds[g + 1]);
        medians(g, k) = detail::median_of(values);
      });
    };
  });
  // Halves, which cannot overflow.
  const auto deviation = [&](Index i, Index g, Index k) {
    return (table(i, k) / 2) - (medians(g, k) / 2);
  };
  std::vector<double> distances(table.rows());
  for (Index k = 0; k < table.cols(); ++k) {
    execution.scan(groups, [&](Index g) {
      for (Index i = bounds[g]; i < bounds[g + 1]; ++i)
        distances[i] = std::max(distances[i], std::abs(deviation(i, g, k)));
    });
  }
  const double edge = detail::edge_of_bulk(distances);
  if (std::ranges::max(distances) == edge) return false;
  execution.scan(groups, [&](Index g) {
    for (Index i = bounds[g]; i < bounds[g + 1]; ++i) {
      for (Index k = 0; distances[i] > edge && k < table.cols(); ++k)
        table(i, k) = medians(g, k) + (deviation(i, g, k) / distances[i] * 4 * edge);
    }
  });
  return true;
}

/// Empty if there are none.
inline Eigen::MatrixXd with_outliers_pulled_in(const DataView& data, Execution& execution) {
  Eigen::MatrixXd table =
      Eigen::MatrixXd::Map(to_doubles(data, execution).data(), data.rows(), data.cols());
  if (!pull_in_outliers(table, std::array{Index{0}, data.rows()}, execution)) return {};
  return table;
}

}  // namespace depstat
