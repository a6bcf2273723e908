// A trait, prepared once for all variants.
//
// With φ(y) the step function 1{y <= t} of t, the kernel of |y - y'| is ∫ φ(y) φ(y') dt. Each
// sample's `weight` is the squared length of its φ, centred within its stratum.
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <vector>

#include "depstat/support/sort.hpp"

namespace depstat::genetics {

/// The samples whose value is not NaN.
inline std::vector<Row> valued_rows(std::span<const double> values) {
  std::vector<Row> rows;
  for (Row i = 0; i < values.size(); ++i) {
    if (!std::isnan(values[i])) rows.push_back(i);
  }
  return rows;
}

struct Sample {
  double value = 0;  ///< Less the median of its stratum, in the trait's unit.
  double weight = 0;
  float rank = 0;             ///< The share of its stratum below it, less the share above.
  std::int32_t stratum = -1;  ///< Negative if it is left out.
};

/// Sums over the samples of one stratum.
struct TraitSums {
  double count = 0;
  double values = 0;
  double squares = 0;
  double weights = 0;
  double ranks = 0;

  void add(const Sample& sample) {
    count += 1;
    values += sample.value;
    squares += sample.value * sample.value;
    weights += sample.weight;
    ranks += sample.rank;
  }

  void operator-=(const TraitSums& other) {
    count -= other.count;
    values -= other.values;
    squares -= other.squares;
    weights -= other.weights;
    ranks -= other.ranks;
  }

  [[nodiscard]] double deviations() const {
    return count > 0 ? squares - (values * values / count) : 0;
  }
};

struct Trait {
  /// A sample, and the way from its value to the next higher.
  struct Step {
    double gap = 0;
    Row sample = 0;
    Row stratum = 0;
  };

  /// Samples whose value is NaN are left out. The others' strata are numbered from 0, and none
  /// is empty.
  Trait(std::span<const double> values, std::span<const std::int32_t> labels, Execution& execution)
      : samples(values.size()) {
    const std::vector<Row> rows = valued_rows(values);
    for (const Row i : rows) {
      members.resize(std::max<std::size_t>(members.size(), labels[i] + 1));
      members[labels[i]].push_back(i);
    }
    const Sorted sorted = sort(gather(values.data(), rows, execution).span(), execution);
    const Index size = std::ssize(rows);
    const double half_range = (sorted.values[size - 1] / 2) - (sorted.values[0] / 2);
    if (half_range > 0) unit = std::exp2(std::logb(half_range));
    sums.resize(members.size());
    std::vector<double> medians(members.size());
    std::vector<std::size_t> seen(members.size());
    for (Index k = 0; k < size; ++k) {
      const Row row = rows[sorted.order[k]];
      const double value = sorted.values[k] / unit;
      const auto stratum = static_cast<Row>(labels[row]);
      steps.push_back({(sorted.values[std::min(k + 1, size - 1)] / unit) - value, row, stratum});
      if (seen[stratum]++ == members[stratum].size() / 2) medians[stratum] = value;
    }
    for (const Row row : rows)
      samples[row] = {.value = (values[row] / unit) - medians[labels[row]], .stratum = labels[row]};
    find_weights();
    Index run = 0;
    for (const Step& step : steps) {
      largest_tie = std::max(largest_tie, ++run);
      if (step.gap == 0) continue;
      run = 0;
      ++distinct;
    }
  }

  [[nodiscard]] Index size() const { return std::ssize(steps); }
  [[nodiscard]] Index strata() const { return std::ssize(members); }

  std::vector<Step> steps;                ///< In ascending order of the trait.
  std::vector<Sample> samples;            ///< In the genotypes' order.
  std::vector<std::vector<Row>> members;  ///< Of each stratum.
  std::vector<TraitSums> sums;
  double unit = 1;
  double largest_weight = 0;
  Index distinct = 1;
  Index largest_tie = 0;

 private:
  /// A weight is ∫ F² below the sample's value and ∫ (1 - F)² above it, for its stratum's F.
  void find_weights() {
    const auto sweep = [&](const auto& begin, const auto& end, double sign) {
      std::vector<double> beyond(members.size());
      std::vector<double> passed(members.size());
      std::vector<double> last(members.size());
      std::vector<double> integral(members.size());
      for (auto step = begin; step != end; ++step) {
        const Row s = step->stratum;
        Sample& sample = samples[step->sample];
        const double share = passed[s]++ / static_cast<double>(members[s].size());
        integral[s] += share * share * std::abs(sample.value - last[s]);
        if (sample.value != last[s]) beyond[s] = share;
        last[s] = sample.value;
        sample.rank += static_cast<float>(sign * beyond[s]);
        sample.weight += integral[s];
      }
    };
    sweep(steps.begin(), steps.end(), 1);
    sweep(steps.rbegin(), steps.rend(), -1);
    for (const Sample& sample : samples) {
      if (sample.stratum >= 0) sums[sample.stratum].add(sample);
      largest_weight = std::max(largest_weight, sample.weight);
    }
  }
};

}  // namespace depstat::genetics
