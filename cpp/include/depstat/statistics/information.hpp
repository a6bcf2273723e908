// Mutual information and entropy in nats: plug-in estimates for categorical data, and
// nearest-neighbour estimates otherwise.
#pragma once

#include <cmath>
#include <numbers>
#include <optional>
#include <stdexcept>

#include "depstat/engines/neighbours.hpp"
#include "depstat/engines/ties.hpp"

namespace depstat {

struct Measurement {
  DataView data;
  bool categorical = false;
};

/// Too few rows remain for a nearest-neighbour estimate.
class NoNeighboursError : public std::invalid_argument {
 public:
  using std::invalid_argument::invalid_argument;
};

/// The digamma function at a positive integer, within 1e-14.
inline double digamma(Index count) {
  static constexpr auto small = [] {
    std::array<double, 2048> table{};
    long double value = -std::numbers::egamma_v<long double>;
    for (std::size_t k = 1; k < table.size(); ++k) {
      table[k] = static_cast<double>(value);
      value += 1 / static_cast<long double>(k);
    }
    return table;
  }();
  if (count < std::ssize(small)) return small[count];
  const double inverse = 1 / static_cast<double>(count);
  return -std::log(inverse) - (inverse * (0.5 + (inverse / 12)));
}

/// A measurement as labels, or as its columns that are not constant.
class Encoded {
 public:
  Encoded() = default;

  Encoded(const Measurement& measurement, Execution& execution) : size_(measurement.data.rows()) {
    if (size_ < 1 || measurement.data.cols() < 1) throw std::invalid_argument("the data is empty");
    if (measurement.categorical) {
      labels_ = code_rows(measurement.data, execution);
      return;
    }
    axes_.resize(measurement.data.cols());
    execution.for_each(std::ssize(axes_), size_ >= 1024 && size_ < 32 * chunk_rows, [&](Index k) {
      axes_[k] = make_axis(measurement.data.columns(k, 1), execution);
    });
    std::erase_if(axes_, [](const Axis& axis) { return axis.is_constant(); });
  }

  [[nodiscard]] Space space() {
    Space result{.size = size_, .axes = {}, .labels = {}};
    for (Axis& axis : axes_) result.axes.push_back(&axis);
    if (labels_.distinct > 1) result.labels.push_back(&labels_);
    return result;
  }

 private:
  Index size_ = 0;
  std::vector<Axis> axes_;
  RowCodes labels_;
};

template <class Term>
double mean_over_rows(Index size, Execution& execution, const Term& term) {
  const auto sum = [&](Index begin, Index end) {
    double part = 0;
    for (Index i = begin; i < end; ++i) part += term(i);
    return part;
  };
  return execution.sum_chunks(size, sum) / static_cast<double>(size);
}

/// Distances of 0 remain only where a cell is narrower than the rounding of its values.
inline double log_distance(double distance) { return std::log(distance > 0 ? distance : 0x1p-53); }

inline void check_neighbours(Index k, Index rows) {
  if (k < 1) throw std::invalid_argument("k must be at least 1");
  if (k >= rows) {
    throw NoNeighboursError("k = " + std::to_string(k) + " needs more than the " +
                            std::to_string(rows) +
                            " rows that remain without copies of rows "
                            "and labels that occur once");
  }
}

/// The plug-in entropy of the combinations of labels.
inline double label_entropy(const Space& space, Execution& execution) {
  const Partition groups = space.partition(execution);
  return mean_over_rows(groups.size(), execution, [&](Index g) {
    const double share = static_cast<double>(groups[g].size()) / static_cast<double>(space.size);
    return share * std::log(1 / share) * static_cast<double>(groups.size());
  });
}

/// Drops the rows whose combination of labels occurs once, since they have no neighbour.
inline void drop_lone_rows(Space& space, Execution& execution) {
  if (space.labels.empty()) return;
  const Partition groups = space.partition(execution);
  std::vector<Row> kept;
  for (Index g = 0; g < groups.size(); ++g) {
    if (groups[g].size() > 1) kept.insert(kept.end(), groups[g].begin(), groups[g].end());
  }
  if (kept.empty()) throw NoNeighboursError("no label occurs twice, so no row has a neighbour");
  if (std::ssize(kept) < space.size) keep_rows(kept, space.axes, space.labels, execution);
  space.size = std::ssize(kept);
}

/// Resolves ties, and scales each axis to unit variance.
inline void prepare_neighbours(Space& space, Layout layout, Execution& execution) {
  resolve_ties(space.axes, space.labels, layout, execution);
  space.size = space.axes[0]->size();
  for (Axis* axis : space.axes) axis->standardise(execution);
}

/// The first estimator of Kraskov, Stögbauer and Grassberger (2004), in the conditional form of
/// Frenzel and Pompe (2007); with labels it is that of Ross (2014). The spaces are prepared.
inline double neighbour_information(const Space& x, const Space& y, const Space& z, Index k,
                                    Execution& execution) {
  Neighbours joint = find_neighbours(x + y + z, k, execution);
  // On a grid, such as ranks, other points lie at just the k-th distance, give or take rounding.
  execution.for_chunks(x.size, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) joint.radii[i] *= 1 - 0x1p-30;
  });
  const auto mean_digamma = [&](const Buffer<Row>& counts) {
    return mean_over_rows(x.size, execution,
                          [&](Index i) { return digamma(std::max<Row>(counts[i], 1)); });
  };
  const auto within = [&](const Space& space) {
    if (space.is_constant()) return digamma(x.size);
    return mean_digamma(count_neighbours(space, joint.radii.data(), execution));
  };
  return mean_digamma(joint.ranks) + within(z) - (within(x + z) + within(y + z));
}

/// I(x; y | given), never below 0. O(n log n) in a few dimensions, and O(n²) in many.
inline double mutual_information(const Measurement& first, const Measurement& second,
                                 const std::optional<Measurement>& given, Index k,
                                 Execution& execution) {
  const Index size = first.data.rows();
  if (second.data.rows() != size || (given && given->data.rows() != size)) {
    throw std::invalid_argument("the numbers of rows differ");
  }
  std::array<Encoded, 3> encoded;
  const std::array<const Measurement*, 3> measurements{&first, &second, given ? &*given : nullptr};
  execution.for_each(given ? 3 : 2, size >= 1024 && size < 32 * chunk_rows,
                     [&](Index v) { encoded[v] = Encoded(*measurements[v], execution); });
  Space x = encoded[0].space();
  Space y = encoded[1].space();
  Space z = encoded[2].space();
  if (x.is_constant() || y.is_constant()) return 0;
  Space all = x + y + z;
  if (all.axes.empty()) {
    z.size = size;
    return std::max(0.0, label_entropy(x + z, execution) + label_entropy(y + z, execution) -
                             label_entropy(all, execution) - label_entropy(z, execution));
  }
  prepare_neighbours(all, Layout::stretched, execution);
  drop_lone_rows(all, execution);
  check_neighbours(k, all.size);
  x.size = y.size = z.size = all.size;
  return std::max(0.0, neighbour_information(x, y, z, k, execution));
}

/// The estimator of Kozachenko and Leonenko (1987) in the maximum norm, or the plug-in entropy.
/// Constant columns are left out.
inline double entropy(const Measurement& sample, Index k, Execution& execution) {
  Encoded encoded(sample, execution);
  Space space = encoded.space();
  if (space.axes.empty()) return label_entropy(space, execution);
  prepare_neighbours(space, Layout::in_place, execution);
  check_neighbours(k, space.size);
  const Neighbours neighbours = find_neighbours(space, k, execution);
  const double log_side = mean_over_rows(
      space.size, execution, [&](Index i) { return log_distance(2 * neighbours.radii[i]); });
  double result = digamma(space.size) - digamma(k);
  for (const Axis* axis : space.axes) result += log_side + axis->log_unit;
  return result;
}

}  // namespace depstat
