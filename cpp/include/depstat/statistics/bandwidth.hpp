// The default bandwidth: the median of the non-zero distances between rows.
#pragma once

#include <algorithm>
#include <vector>

#include "depstat/engines/pairs/pair_matrix.hpp"
#include "depstat/engines/summaries/labels.hpp"
#include "depstat/engines/summaries/middle_values.hpp"
#include "depstat/geometry/exponential.hpp"
#include "depstat/geometry/selection.hpp"

namespace depstat {

inline constexpr Index bandwidth_rows = 1024;

namespace detail {

/// Rows evenly spaced in lexicographic order, ends included. The lightest row counts once, and
/// the others as if repeated in proportion.
inline std::vector<Row> spaced_rows(const DataView& table, Weights weights, Execution& execution) {
  const double unit = weights.empty() ? 1 : finite_range(weights, execution).low;
  const double step = (static_cast<double>(table.rows()) - unit) / (bandwidth_rows - 1);
  const auto target = [=](Index k) { return (unit / 2) + (static_cast<double>(k) * step); };
  std::vector<Row> chosen;
  chosen.reserve(bandwidth_rows);
  if (table.cols() == 1 && weights.empty()) {
    // The general way has passes that cannot be threaded.
    const Sorted sorted = sort_column(table, execution);
    for (Index k = 0; k < bandwidth_rows; ++k)
      chosen.push_back(sorted.order[static_cast<Index>(target(k))]);
    return chosen;
  }
  const RowCodes rows = code_rows(table, execution);
  const Buffer<double> mass = masses(rows, weights, execution);
  const Buffer<Row> example = rows.examples(execution);
  double reached = mass[0];
  for (Index k = 0, code = 0; k < bandwidth_rows; ++k) {
    while (reached <= target(k) && code + 1 < rows.distinct) reached += mass[++code];
    chosen.push_back(example[code]);
    execution.checkpoint();
  }
  chosen.back() = example[rows.distinct - 1];
  return chosen;
}

/// The mean of the two middle distances, given in units of 2^log2_unit; 1 if there are none.
inline double middle_distance(std::array<double, 2> middle, int log2_unit) {
  if (middle[0] == 0) return 1;
  return std::min(std::ldexp((middle[0] + middle[1]) / 2, log2_unit),
                  std::numeric_limits<double>::max());
}

template <class Norm>
double median_of_norms(const Eigen::Ref<const RowMatrix>& norms, int log2_unit, Weights weights,
                       Execution& execution) {
  std::array middle = middle_entries(norms, weights, execution);
  if (std::same_as<Norm, SquaredNorm>) middle = {std::sqrt(middle[0]), std::sqrt(middle[1])};
  return middle_distance(middle, log2_unit);
}

/// Of all the rows of a dense or sparse table.
template <class Norm, class Rows>
double median_of(Rows& table, Weights weights, Execution& execution) {
  // In units of a typical distance, an outlier cannot make the others' squares underflow.
  table.normalise(execution, typical_value<AbsoluteNorm>(table, IdentityProfile{}, Form::biased));
  const int log2_unit = table.log2_unit();
  if constexpr (std::same_as<Rows, Columns>) {
    if (table.cols() == 1 && weights.empty())
      return middle_distance(middle_gaps(sort(table.column(0), execution).values.span()),
                             log2_unit);
  }
  Buffer<double> norms(table.rows() * table.rows());
  auto matrix = RowMatrix::Map(norms.data(), table.rows(), table.rows());
  store_pairs(*norm_pairs<Norm>(table, IdentityProfile{}, 0, false, execution), 0, matrix,
              execution, {.upper = true});
  return median_of_norms<Norm>(matrix, log2_unit, weights, execution);
}

/// The bandwidth of the data whose norms these are.
inline double median_in(const NormMatrix& norms, const DataView& data, Execution& execution) {
  const auto all = norms.stored().matrix();
  if (data.rows() <= bandwidth_rows) return median_of_norms<SquaredNorm>(all, 0, {}, execution);
  std::vector<Row> rows = spaced_rows(data, {}, execution);
  std::ranges::sort(rows);
  PaddedMatrix chosen(bandwidth_rows, bandwidth_rows);
  const auto some_rows = [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      for (Index j = i; j < bandwidth_rows; ++j) chosen.row(i)[j] = all(rows[i], rows[j]);
    }
  };
  execution.for_chunks(bandwidth_rows, some_rows, 64);
  return median_of_norms<SquaredNorm>(chosen.matrix(), 0, {}, execution);
}

}  // namespace detail

/// Exact up to 1,024 rows, and past that over `spaced_rows`. It is 1 for constant data.
template <class Norm>
double median_distance(const DataView& data, Weights weights, Execution& execution) {
  if (data.rows() > bandwidth_rows) {
    const Buffer<double> chosen =
        gather_rows(data, detail::spaced_rows(data, weights, execution), execution);
    return median_distance<Norm>({chosen.data(), bandwidth_rows, data.cols(), 1, bandwidth_rows},
                                 {}, execution);
  }
  if constexpr (std::same_as<Norm, SquaredNorm>) {
    if (const auto norms = NormMatrix::of(data, Form::biased, execution))
      return detail::median_of_norms<Norm>(norms->stored().matrix(), 0, weights, execution);
  }
  Columns table(data, execution);
  return detail::median_of<Norm>(table, weights, execution);
}

/// An exponential kernel that takes the default bandwidth, without weights, of each variable that
/// it meets.
template <class Norm, int Power>
class MedianKernel final : public Geometry {
 public:
  [[nodiscard]] std::unique_ptr<Geometry> fitted(const DataView& data,
                                                 Execution& execution) const override {
    return std::make_unique<ExponentialKernel<Norm, Power>>(
        median_distance<Norm>(data, {}, execution));
  }

  [[nodiscard]] Structure structure(const DataView& data) const override {
    return ExponentialKernel<Norm, Power>(1).structure(data);
  }

  [[nodiscard]] bool reads_coordinates() const override { return true; }

  /// Its callers pass parts of a variable too, each of which would get a bandwidth of its own.
  [[nodiscard]] std::unique_ptr<PairSource> pairs(const DataView& /*data*/, Form /*form*/,
                                                  Execution& /*execution*/) const override {
    throw std::logic_error("the kernel has not been fitted");
  }

  /// Wide rows pay for their norms once, and not for the median and again for the kernel.
  [[nodiscard]] std::unique_ptr<PairSource> every_pair(const DataView& data, Form form,
                                                       Execution& execution) const override {
    using Kernel = ExponentialKernel<Norm, Power>;
    if constexpr (std::same_as<Norm, SquaredNorm>) {
      // That nearly halves the time from 128 columns. Beyond twice its rows, a separate pass for
      // the median adds at most a quarter.
      constexpr Index wide_cols = 128;
      const Index rows_anyway = data.cols() < wide_cols ? 0 : 2 * bandwidth_rows;
      if (auto norms = NormMatrix::of(data, Form::biased, execution, rows_anyway))
        return Kernel(detail::median_in(*norms, data, execution)).pairs_of(*norms, form, execution);
    }
    if (data.rows() > bandwidth_rows) return fitted(data, execution)->pairs(data, form, execution);
    Columns table(data, execution);
    return Kernel(detail::median_of<Norm>(table, {}, execution)).pairs(data, form, execution);
  }
};

}  // namespace depstat
