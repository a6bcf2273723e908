// The default bandwidth: the median of the non-zero distances between rows.
#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "depstat/engines/labels.hpp"
#include "depstat/engines/pair_matrix.hpp"
#include "depstat/geometry/exponential.hpp"
#include "depstat/geometry/selection.hpp"

namespace depstat {

inline constexpr Index bandwidth_rows = 1024;

namespace detail {

/// Rows evenly spaced in lexicographic order, ends included. The lightest row counts once, and
/// the others as if repeated in proportion.
inline std::vector<Row> spaced_rows(const DataView& table, Weights weights, Execution& execution) {
  const RowCodes rows = code_rows(table, execution);
  const Buffer<double> mass = masses(rows, weights, execution);
  auto example = zeros<Row>(rows.distinct, execution);
  execution.scan_chunks(table.rows(), [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) example[rows.codes[i]] = static_cast<Row>(i);
  });
  const double unit = weights.empty() ? 1 : finite_range(weights, execution).low;
  const double step = (static_cast<double>(table.rows()) - unit) / (bandwidth_rows - 1);
  std::vector<Row> chosen;
  double reached = mass[0];
  for (Index k = 0, code = 0; k < bandwidth_rows; ++k) {
    const double target = (unit / 2) + (static_cast<double>(k) * step);
    while (reached <= target && code + 1 < rows.distinct) reached += mass[++code];
    chosen.push_back(example[code]);
    execution.checkpoint();
  }
  chosen.back() = example[rows.distinct - 1];
  return chosen;
}

/// The two middle values of the positive entries above the diagonal, with weights w_i w_j, or
/// zeros if there are none. A sample brackets them, so only a few percent need sorting.
inline std::array<double, 2> middle_entries(const Eigen::Ref<const RowMatrix>& matrix,
                                            Weights weights, Execution& execution) {
  const Index size = matrix.rows();
  Range bracket{.low = 0, .high = std::numeric_limits<double>::infinity()};
  if (weights.empty() && size >= 64) {
    std::vector<double> sample;
    for (Index k = 0; k < 4 * size; ++k) {
      const Index i = k % size;
      const Index j = scattered_position(k * k, size);
      const double entry = matrix(std::min(i, j), std::max(i, j));
      if (entry > 0) sample.push_back(entry);
    }
    const Sorted sorted = sort(sample, execution);
    const Index middle = std::ssize(sample) / 2;
    const auto margin = static_cast<Index>(2 * std::sqrt(static_cast<double>(sample.size()))) + 1;
    if (margin < middle) bracket = {sorted.values[middle - margin], sorted.values[middle + margin]};
  }
  Buffer<double> inside((size * size / 2) + 1);
  Buffer<double> inside_weights(weights.empty() ? 0 : inside.size());
  while (true) {
    Index count = 0;
    Index below = 0;
    Index above = 0;
    for (Index i = 0; i < size; ++i) {
      const double* row = matrix.row(i).data();
      for (Index j = i + 1; j < size; ++j) {
        below += static_cast<Index>(row[j] > 0) & static_cast<Index>(row[j] <= bracket.low);
        above += static_cast<Index>(row[j] > bracket.high);
      }
      for (Index j = i + 1; j < size; j += simd::lanes) {
        const simd::Pack pack = simd::load_first(row + j, size - j, 0);
        unsigned hits = simd::less_bits(simd::broadcast(bracket.low), pack) &
                        ~simd::less_bits(simd::broadcast(bracket.high), pack);
        for (; hits != 0; hits &= hits - 1) {
          const Index at = j + std::countr_zero(hits);
          if (!weights.empty()) inside_weights[count] = weights[i] * weights[at];
          inside[count++] = row[at];
        }
      }
    }
    if (below + count + above == 0) return {};
    if (std::abs(above - below) >= count) {
      // The bracket missed; the side that holds the middle opens up.
      if (below >= above) bracket.low = 0;
      if (above >= below) bracket.high = std::numeric_limits<double>::infinity();
      continue;
    }
    const Sorted sorted = sort(inside.span().first(count), execution);
    const auto mass = [&](Index p) {
      return weights.empty() ? 1 : inside_weights[sorted.order[p]];
    };
    auto total = static_cast<double>(above - below);
    for (Index p = 0; p < count; ++p) total += mass(p);
    // The margin lets whole-number weights split as evenly as repeated rows would.
    return {sorted.values[median_position(count, total * (1 - 1e-10), mass)],
            sorted.values[median_position(count, total * (1 + 1e-10), mass)]};
  }
}

/// The same for the gaps between sorted values without weights, by bisection: O(n) a step.
inline std::array<double, 2> middle_gaps(std::span<const double> values) {
  const Index size = std::ssize(values);
  struct Split {
    Index count = 0;  ///< Of the gaps up to the limit.
    double below = 0;
    double above = std::numeric_limits<double>::infinity();
  };
  const auto split_at = [&](double limit) {
    Split split;
    for (Index i = 0, j = 0; j < size; ++j) {
      while (values[j] - values[i] > limit) ++i;
      split.count += j - i;
      split.below = std::max(split.below, values[j] - values[i]);
      if (i > 0) split.above = std::min(split.above, values[j] - values[i - 1]);
    }
    return split;
  };
  const Split ties = split_at(0);
  const Index positive = (size * (size - 1) / 2) - ties.count;
  if (positive == 0) return {};
  double low = ties.above;
  double high = values.back() - values.front();
  while (low < high) {
    const Split split = split_at(std::min((low + high) / 2, std::nextafter(high, 0.0)));
    if (split.count > ties.count + ((positive - 1) / 2)) {
      high = split.below;
    } else {
      low = split.above;
    }
  }
  const Split last = split_at(low);
  return {low, last.count > ties.count + (positive / 2) ? low : last.above};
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
              execution, true);
  return median_of_norms<Norm>(matrix, log2_unit, weights, execution);
}

/// The matrix of all norms, if the median is over all rows and one product gives it.
template <class Norm>
std::optional<NormMatrix> norms_for_median(const DataView& data, Execution& execution) {
  if (!std::same_as<Norm, SquaredNorm> || data.rows() > bandwidth_rows) return {};
  return NormMatrix::of(data, execution);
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
  if (const auto norms = detail::norms_for_median<Norm>(data, execution))
    return detail::median_of_norms<Norm>(norms->stored().matrix(), 0, weights, execution);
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

  [[nodiscard]] std::unique_ptr<PairSource> pairs(const DataView& /*data*/, Form /*form*/,
                                                  Execution& /*execution*/) const override {
    throw std::logic_error("the kernel has not been fitted");
  }

  /// Wide rows pay for their norms once, and not for the median and again for the kernel.
  [[nodiscard]] std::unique_ptr<PairSource> every_pair(const DataView& data, Form form,
                                                       Execution& execution) const override {
    auto norms = detail::norms_for_median<Norm>(data, execution);
    if (!norms) return fitted(data, execution)->every_pair(data, form, execution);
    const double median = detail::median_of_norms<Norm>(norms->stored().matrix(), 0, {}, execution);
    return ExponentialKernel<Norm, Power>(median).pairs_of(*norms, form, execution);
  }
};

}  // namespace depstat
