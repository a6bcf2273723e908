// Mutual information within strata, which is conditional on them.
//
// The rows of a small stratum have too few neighbours of their own. So small strata that hold the
// same labels count as one, with each one's numbers centred.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <vector>

#include "depstat/inference/tests/information_test.hpp"
#include "depstat/strata/row_features.hpp"

namespace depstat {

class StratifiedInformation {
 public:
  /// Borrows the strata.
  StratifiedInformation(const Measurement& x, const Measurement& y, const Stratification& strata,
                        Index k, Execution& execution)
      : strata_(&strata), k_(k) {
    arrange({x, y}, execution);
    // Centring makes ties of its own, so only the rows as given can tell of copies.
    const OriginalPairs kept(sides_[0], sides_[1], &strata.codes(), k, execution);
    if (kept.has_copies()) {
      merged_ = strata.size() - std::ssize(kept.rows());
      strata_ = &without_copies_.emplace(kept.strata(), execution);
      arrange({*kept.of(sides_[0], execution), *kept.of(sides_[1], execution)}, execution);
    }
    levels_ = Buffer<Row>(strata_->size());
    find_levels(execution);
    for (std::size_t v = 0; v < 2 && has_small_; ++v) {
      if (sides_[v].categorical) continue;
      auto table = Eigen::MatrixXd::Map(values_[v].data(), strata_->size(), sides_[v].data.cols());
      Eigen::MatrixXd centred = table;
      detail::centre_within(centred, *strata_, execution);
      execution.scan(strata_->count(), [&](Index s) {
        if (is_small(s)) strata_->part(table, s) = strata_->part(centred, s);
      });
    }
  }

  /// `options` is null for the statistic alone.
  TestResult test(const TestOptions* options, Execution& execution) const {
    const Index size = strata_->size();
    const Measurement given{.data = {levels_.span().data(), size, 1, 1, 0}, .categorical = true};
    TestResult result;
    if (options == nullptr) {
      result.statistic.value =
          mutual_information(sides_[0], sides_[1], given, k_, execution, Copies::accepted);
    } else {
      TestOptions by_position = *options;
      by_position.strata = &strata_->codes();
      result = plain_information_test(sides_[0], sides_[1], given, k_, by_position, execution,
                                      Copies::accepted);
    }
    result.merged = merged_;
    // Labels alone have a plug-in estimate, which is too high in each stratum.
    if (!has_small_ && !(sides_[0].categorical && sides_[1].categorical)) return result;
    const double chance = chance_level(given, execution);
    result.statistic.value -= chance;
    for (double& value : result.p.null) value -= chance;
    return result;
  }

 private:
  /// Copies the sides' rows in the order of the strata.
  void arrange(const std::array<Measurement, 2>& sides, Execution& execution) {
    const Index size = strata_->size();
    for (std::size_t v = 0; v < 2; ++v) {
      values_[v] = gather_rows(sides[v].data, strata_->rows(), execution);
      sides_[v] = {.data = {values_[v].span().data(), size, sides[v].data.cols(), 1, size},
                   .categorical = sides[v].categorical};
    }
  }

  /// Below this size a row's k neighbours span much of its stratum, and say little of the density.
  [[nodiscard]] bool is_small(Index s) const { return strata_->size(s) <= 5 * k_; }

  /// What pooled strata show when shuffled, from their spreads and the estimate's bias.
  /// The shuffles are the same for every seed.
  double chance_level(const Measurement& given, Execution& execution) const {
    const Design design(&strata_->codes(), strata_->size(), nullptr, execution);
    const Draw draw = design.shuffles(0)(false);
    const auto shuffled = [&](Index k) {
      return permuted_information(sides_, 1, draw(k, 0), given, k_, execution);
    };
    return ChanceLevel(shuffled).mean;
  }

  void find_levels(Execution& execution) {
    std::vector<RowCodes> labels;
    for (const Measurement& side : sides_) {
      if (side.categorical) labels.push_back(code_rows(side.data, execution));
    }
    std::map<std::vector<Row>, Index> first_with;
    execution.scan(strata_->count(), [&](Index s) {
      Index level = s;
      if (is_small(s)) {
        std::vector<Row> held;
        for (const RowCodes& side : labels) {
          const auto own = side.codes.span().subspan(strata_->begin(s), strata_->size(s));
          const auto start = held.insert(held.end(), own.begin(), own.end());
          std::sort(start, held.end());
        }
        level = first_with.try_emplace(std::move(held), s).first->second;
        has_small_ = true;
      }
      std::fill_n(&levels_[strata_->begin(s)], strata_->size(s), static_cast<Row>(level));
    });
  }

  const Stratification* strata_;
  std::optional<Stratification> without_copies_;
  Index k_;
  Index merged_ = 0;
  std::array<Measurement, 2> sides_;
  std::array<Buffer<double>, 2> values_;
  Buffer<Row> levels_;
  bool has_small_ = false;
};

}  // namespace depstat
