// Mutual information and entropy in nats: plug-in estimates for categorical data, and
// nearest-neighbour estimates otherwise.
#pragma once

#include <cmath>
#include <numbers>
#include <optional>
#include <stdexcept>

#include "depstat/engines/neighbours/atoms.hpp"
#include "depstat/engines/neighbours/copies.hpp"
#include "depstat/engines/neighbours/neighbours.hpp"
#include "depstat/engines/neighbours/normal_scores.hpp"
#include "depstat/geometry/selection.hpp"

namespace depstat {

struct Measurement {
  DataView data;
  bool categorical = false;
};

/// Too few rows have a neighbour for an estimate.
class NoNeighboursError : public std::invalid_argument {
 public:
  using std::invalid_argument::invalid_argument;
};

/// Some rows of a measurement, which it owns.
class Subsample {
 public:
  Subsample(const Measurement& whole, std::span<const Row> rows, Execution& execution)
      : values_(gather_rows(whole.data, rows, execution)),
        part_{.data = {values_.span().data(), std::ssize(rows), whole.data.cols(), 1,
                       std::ssize(rows)},
              .categorical = whole.categorical} {}

  [[nodiscard]] const Measurement& operator*() const { return part_; }

 private:
  Buffer<double> values_;
  Measurement part_;
};

/// What to do about rows that look copied. A shuffle that happens to look so is still one of the
/// arrangements, and needs the value of all its rows.
enum class Copies : std::uint8_t { merged, accepted };

/// Adds to `merged`, unless that is null, the number of rows that `kept` leaves out of `size`.
inline void count_merged(Index* merged, Index size, std::span<const Row> kept) {
  if (merged != nullptr) *merged += size - std::ssize(kept);
}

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
    execution.for_jobs(std::ssize(axes_), size_, [&](Index k) {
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

/// The rows of two measurements that count, where only rows of one stratum can be copies.
class OriginalPairs {
 public:
  /// `strata` may be null.
  OriginalPairs(const Measurement& x, const Measurement& y, const RowCodes* strata, Index k,
                Execution& execution) {
    const Index size = x.data.rows();
    if (y.data.rows() != size || (strata != nullptr && strata->codes.size() != size))
      throw std::invalid_argument("the numbers of rows differ");
    if (x.categorical && y.categorical) return;
    Encoded first(x, execution);
    Encoded second(y, execution);
    Space all = first.space() + second.space();
    if (strata != nullptr) {
      strata_ = {.codes = copy_of(strata->codes.data(), size, execution),
                 .distinct = strata->distinct};
      all.labels.push_back(&strata_);
    }
    rows_ = original_rows(all, k, execution);
    if (strata != nullptr)
      strata_.codes = gather(strata->codes.data(), std::span<const Row>(rows_), execution);
  }

  [[nodiscard]] bool has_copies() const { return !rows_.empty(); }
  [[nodiscard]] std::span<const Row> rows() const { return rows_; }
  [[nodiscard]] const RowCodes& strata() const { return strata_; }

  [[nodiscard]] Subsample of(const Measurement& whole, Execution& execution) const {
    return {whole, rows_, execution};
  }

 private:
  std::vector<Row> rows_;
  RowCodes strata_;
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

inline void check_neighbours(Index k, Index rows) {
  if (k < 1) throw std::invalid_argument("k must be at least 1");
  if (k >= rows) {
    throw NoNeighboursError("k = " + std::to_string(k) + " needs more than " +
                            std::to_string(rows) + " rows");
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

/// A label that occurs once tells the other label of its row, whatever their dependence. Up to 20
/// such rows pass, for small worked examples.
inline void check_labels_repeat(const RowCodes& labels, Execution& execution) {
  const Index most = std::max<Index>(labels.codes.size() / 2, 20);
  if (labels.distinct <= most) return;
  const Partition groups(labels, nullptr, execution);
  Index once = 0;
  execution.scan(groups.size(), [&](Index g) { once += groups[g].size() == 1 ? 1 : 0; });
  if (once > most) {
    throw NoNeighboursError(
        "most rows are like IDs: among them no label occurs twice, so they are no evidence");
  }
}

/// The first estimator of Kraskov, Stögbauer and Grassberger (2004), in the conditional form of
/// Frenzel and Pompe (2007); with labels it is that of Ross (2014). It runs on normal scores.
/// A row whose labels occur once has no neighbour, so no evidence, and adds 0 to the mean.
inline double neighbour_information(const Space& x, const Space& y, const Space& z, Index k,
                                    Execution& execution) {
  const Space all = x + y + z;
  const Buffer<Row> occurrences = to_normal_scores(all, execution);
  Neighbours joint = find_neighbours(all, k, occurrences, execution);
  // Where a row has k equals, counting them all gives the mean over every jitter.
  execution.scan(occurrences.size(), [&](Index i) {
    if (occurrences[i] <= k) return;
    joint.radii[i] = tie_radius(x.size);
    joint.ranks[i] = occurrences[i];
  });
  if (std::ranges::none_of(joint.ranks.span(), [](Row rank) { return rank > 0; }))
    throw NoNeighboursError("no label occurs twice, so no row has a neighbour");
  const auto mean_of = [&](const auto& term) {
    return mean_over_rows(x.size, execution,
                          [&](Index i) { return joint.ranks[i] == 0 ? 0 : term(i); });
  };
  const auto within = [&](const Space& space) {
    if (space.is_constant()) return mean_of([all = digamma(x.size)](Index /*i*/) { return all; });
    const Buffer<Row> counts = count_neighbours(space, joint.radii.data(), execution);
    return mean_of([&](Index i) { return digamma(std::max<Row>(counts[i], 1)); });
  };
  return mean_of([&](Index i) { return digamma(joint.ranks[i]); }) + within(z) -
         (within(x + z) + within(y + z));
}

/// I(x; y | given), never below 0. O(n log n) in a few dimensions, and O(n²) in many.
inline double mutual_information(const Measurement& first, const Measurement& second,
                                 const std::optional<Measurement>& given, Index k,
                                 Execution& execution, Copies copies = Copies::merged,
                                 Index* merged = nullptr) {
  const Index size = first.data.rows();
  if (second.data.rows() != size || (given && given->data.rows() != size)) {
    throw std::invalid_argument("the numbers of rows differ");
  }
  std::array<Encoded, 3> encoded;
  std::vector measurements{&first, &second};
  if (given) measurements.push_back(&*given);
  execution.for_jobs(std::ssize(measurements), size,
                     [&](Index v) { encoded[v] = Encoded(*measurements[v], execution); });
  const Space x = encoded[0].space();
  const Space y = encoded[1].space();
  Space z = encoded[2].space();
  if (x.is_constant() || y.is_constant()) return 0;
  z.size = size;
  const Space all = x + y + z;
  if (all.axes.empty()) {
    for (const RowCodes* labels : (x + y).labels) check_labels_repeat(*labels, execution);
    return std::max(0.0, label_entropy(x + z, execution) + label_entropy(y + z, execution) -
                             label_entropy(all, execution) - label_entropy(z, execution));
  }
  check_neighbours(k, size);
  const auto kept =
      copies == Copies::merged ? original_rows(all, k, execution) : std::vector<Row>();
  if (kept.empty()) return std::max(0.0, neighbour_information(x, y, z, k, execution));
  count_merged(merged, size, kept);
  std::optional<Subsample> condition;
  if (given) condition.emplace(*given, kept, execution);
  return mutual_information(*Subsample(first, kept, execution), *Subsample(second, kept, execution),
                            condition ? std::optional(**condition) : std::nullopt, k, execution,
                            Copies::accepted);
}

/// Balls about the first rows of a cloud, in the maximum norm.
class Balls {
 public:
  Balls(const Space& space, Index count, const Ties* ties, Execution& execution)
      : ties_(ties),
        cloud_(space, ties, execution),
        centres_(cloud_.centres(), row_range(0, count, execution).span(), execution) {}

  [[nodiscard]] double log_unit() const { return cloud_.log_unit(); }

  /// The mean log of the volume that holds k of the rows from `begin` to `end`, other than the row
  /// itself. Where `twinned` is set, its nearest is its copy, and is passed over too.
  [[nodiscard]] double mean_log_volume(Index begin, Index end, Index k,
                                       const std::vector<bool>& twinned,
                                       Execution& execution) const {
    const bool own = begin == 0;
    const auto is_there = [&](Index i) { return own || (!twinned.empty() && twinned[i]); };
    std::optional<KdTree> tree;
    if (!own || ties_ != nullptr)
      tree.emplace(cloud_.places(), row_range(begin, end, execution).span(), execution);
    Buffer<double> radii = zeros<double>(centres_.size(), execution);
    const Index reach = own || !twinned.empty() ? k + 1 : k;
    (tree ? *tree : centres_).nearest(centres_, reach, execution, [&](Row i, const auto& nearest) {
      const bool passes =
          own && ties_ != nullptr ? cloud_.displacement(i) <= nearest(k - 1) : is_there(i);
      radii[i] = nearest(passes ? k : k - 1);
    });
    limit_outlier(radii, execution);
    const Buffer<Row> in_cell =
        ties_ == nullptr ? Buffer<Row>() : ties_->cell_counts(begin, end, execution);
    const auto dims = static_cast<double>(cloud_.centres().size());
    return mean_over_rows(centres_.size(), execution, [&](Index i) {
      if (ties_ != nullptr) {
        // A ball within the cell has a known mean, which is free of the jitter's noise.
        const Index equals = Index{in_cell[ties_->cells().codes[i]]} - (is_there(i) ? 1 : 0);
        if (equals >= k) return cloud_.log_cell(i) + digamma(k) - digamma(equals + 1);
      }
      // A distance of 0 remains only where a cell is narrower than the rounding of its values.
      return dims * std::log(radii[i] > 0 ? 2 * radii[i] : 0x1p-52);
    });
  }

 private:
  /// Caps the largest radius at 16 times the next, so that one outlier cannot decide the mean.
  static void limit_outlier(Buffer<double>& radii, Execution& execution) {
    Index largest = 0;
    double next = 0;
    execution.scan(radii.size(), [&](Index i) {
      if (i == 0 || radii[i] <= next) return;
      next = std::min(radii[i], radii[largest]);
      if (radii[i] > next) largest = i;
    });
    radii[largest] = std::min(radii[largest], 16 * next);
  }

  const Ties* ties_;
  Cloud cloud_;
  KdTree centres_;
};

/// The estimator of Kozachenko and Leonenko (1987), against counting measure on atoms plus Lebesgue
/// measure; or the plug-in entropy of labels.
inline double entropy(const Measurement& sample, Index k, Execution& execution,
                      Index* merged = nullptr) {
  Encoded encoded(sample, execution);
  if (const auto kept = original_rows(encoded.space(), k, execution); !kept.empty()) {
    count_merged(merged, sample.data.rows(), kept);
    encoded = Encoded(*Subsample(sample, kept, execution), execution);
  }
  const Space space = encoded.space();
  if (space.axes.empty()) return label_entropy(space, execution);
  check_neighbours(k, space.size);
  std::optional<Ties> ties;
  if (space.has_ties()) ties.emplace(space, execution);
  const Balls balls(space, space.size, ties ? &*ties : nullptr, execution);
  return digamma(space.size) - digamma(k) + balls.log_unit() +
         balls.mean_log_volume(0, space.size, k, {}, execution);
}

}  // namespace depstat
