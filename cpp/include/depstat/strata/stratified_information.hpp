// Mutual information within strata: conditional on them, with the small ones aligned and taken as
// one, since their rows have too few neighbours of their own.
#pragma once

#include <array>

#include "depstat/inference/tests.hpp"
#include "depstat/strata/alignment.hpp"
#include "depstat/strata/chance_level.hpp"

namespace depstat {

class StratifiedInformation {
 public:
  /// Borrows the strata.
  StratifiedInformation(const Measurement& x, const Measurement& y, const Stratification& strata,
                        Index k, Execution& execution)
      : strata_(&strata), k_(k), sides_{x, y}, levels_(strata.size()) {
    const auto is_small = [&](Index s) { return strata.size(s) <= 5 * k; };
    execution.scan(strata.count(), [&](Index s) {
      has_small_ = has_small_ || is_small(s);
      std::fill_n(&levels_[strata.begin(s)], strata.size(s), is_small(s) ? 0 : s + 1);
    });
    for (std::size_t v = 0; v < 2; ++v) {
      DataView& data = sides_[v].data;
      values_[v] = gather_rows(data, strata.rows(), execution);
      data = {values_[v].span().data(), strata.size(), data.cols(), 1, strata.size()};
      if (sides_[v].categorical || !has_small_) continue;
      const Buffer<double> aligned = aligned_coordinates(data, strata, execution);
      execution.scan(aligned.size(), [&](Index i) {
        if (levels_[i % strata.size()] == 0) values_[v][i] = aligned[i];
      });
    }
  }

  /// `options` is null for the statistic alone.
  TestResult test(const TestOptions* options, Execution& execution) const {
    const Index size = strata_->size();
    const Measurement given{.data = {levels_.span().data(), size, 1, 1, 0}, .categorical = true};
    TestResult result;
    if (options == nullptr) {
      result.statistic.value = mutual_information(sides_[0], sides_[1], given, k_, execution);
    } else {
      TestOptions by_position = *options;
      by_position.strata = &strata_->codes();
      result = information_test(sides_[0], sides_[1], given, k_, by_position, execution);
    }
    if (!has_small_) return result;
    const auto shuffled = [&](Draw& draw, Index index) {
      Measurement y = sides_[1];
      const Buffer<double> values = gather_rows(y.data, std::span(draw(index, 0), size), execution);
      y.data = {values.data(), size, y.data.cols(), 1, size};
      return mutual_information(sides_[0], y, given, k_, execution);
    };
    return less_chance(std::move(result), chance_level(*strata_, shuffled, execution));
  }

 private:
  const Stratification* strata_;
  Index k_;
  std::array<Measurement, 2> sides_;
  std::array<Buffer<double>, 2> values_;
  Buffer<Row> levels_;
  bool has_small_ = false;
};

}  // namespace depstat
