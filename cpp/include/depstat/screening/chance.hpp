// Scores that can be ranked although their pairs differ in rows or in levels.
//
// Few rows and many levels raise both the mean and the spread of a score under independence. Both
// are cut down to those of two complete columns of numbers, whose own scores stay as they are.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "depstat/inference/tests/information_test.hpp"
#include "depstat/screening/feature.hpp"
#include "depstat/support/random.hpp"

namespace depstat {

/// Labels with so few levels are no more biased than a column of numbers.
inline constexpr Index few_levels = 3;

/// Chance can give a score of up to `reach`, and that part of it counts only by `share`.
inline double discounted(double score, double reach, double share) {
  return score - ((1 - share) * std::clamp(score, -reach, reach));
}

/// Of a squared correlation. Under independence, `rows` times it is at worst about a chi-square
/// with one degree of freedom, which passes 25 less than once in a million.
inline double correlation_reach(Index rows) { return 25 / static_cast<double>(rows); }

/// Of mutual information: five times its spread between independent columns of numbers.
inline double information_reach(Index rows, Index neighbours) {
  return 7 / std::sqrt(static_cast<double>(rows * neighbours));
}

/// The V form, with no more bias than the 3 / n of two normal columns.
inline double with_usual_bias(double biased, double unbiased, Index rows) {
  return std::max(0.0, std::min(biased, unbiased + (3 / static_cast<double>(rows))));
}

namespace detail {

/// The sizes of a feature's classes, ascending; none for numbers.
inline std::vector<Index> class_sizes(Feature& feature, Execution& execution) {
  if (!feature.column().categorical) return {};
  std::vector<Index> sizes = feature.margin(execution).classes(execution).counts;
  std::ranges::sort(sizes);
  return sizes;
}

inline std::vector<Row> codes_with_sizes(const std::vector<Index>& sizes) {
  std::vector<Row> codes;
  for (std::size_t code = 0; code < sizes.size(); ++code)
    codes.insert(codes.end(), sizes[code], static_cast<Row>(code));
  return codes;
}

inline Column in_ascending_order(const Column& column, Execution& execution) {
  const Partition groups(code_rows(column.data, execution), nullptr, execution);
  std::vector<Row> order;
  for (Index g = 0; g < groups.size(); ++g)
    order.insert(order.end(), groups[g].begin(), groups[g].end());
  return rows_of(column, order, execution);
}

}  // namespace detail

/// Mutual information, less what many levels add to it. That is measured on shuffles of the two
/// margins, so it depends on neither the order of the rows nor that of the features.
inline double without_level_bias(double information, Feature& x, Feature& y, Index neighbours,
                                 Execution& execution) {
  std::vector<Index> own = detail::class_sizes(x, execution);
  std::vector<Index> other = detail::class_sizes(y, execution);
  if (own < other) own.swap(other);
  const Index rows = x.size();
  // The plug-in bias, cells / 2n, is then within the spread between columns of numbers.
  const bool few_cells =
      static_cast<double>(own.size() * std::max<std::size_t>(other.size(), 1)) <= std::sqrt(rows);
  if (information <= 0 || few_cells || std::max(std::ssize(own), std::ssize(other)) <= few_levels)
    return information;

  std::vector<Row> labels = detail::codes_with_sizes(own);
  const std::vector<Row> other_labels = detail::codes_with_sizes(other);
  const Column partner =
      other.empty()
          ? detail::in_ascending_order((x.column().categorical ? y : x).column(), execution)
          : Column{.data = {other_labels.data(), rows, 1, 1, 0}, .categorical = true};
  Random random(0, 0);
  const ChanceLevel chance([&](Index /*shuffle*/) {
    fisher_yates(std::span(labels), random);
    return mutual_information(
        {.data = {std::as_const(labels).data(), rows, 1, 1, 0}, .categorical = true},
        {.data = partner.data, .categorical = partner.categorical}, {}, neighbours, execution,
        Copies::accepted);
  });
  // Few shuffles give a rough spread, and estimates that stop at 0 too small a one. So the reach
  // is long, and the share errs on the low side.
  const double reach = 8 * chance.spread;
  const double usual = information_reach(rows, neighbours);
  return discounted(std::max(0.0, information - chance.mean), reach,
                    usual / std::max(reach, usual) / 2);
}

}  // namespace depstat
