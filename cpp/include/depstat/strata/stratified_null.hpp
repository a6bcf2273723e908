// The p-value of a stratified covariance, by the routes of an unstratified one.
#pragma once

#include <array>
#include <optional>

#include "depstat/inference/tests/covariance_test.hpp"
#include "depstat/strata/centred_blocks.hpp"
#include "depstat/strata/stratified_spectrum.hpp"

namespace depstat {

/// It builds only what the chosen route needs, and borrows the covariance.
class StratifiedNull {
 public:
  StratifiedNull(const StratifiedCovariance& covariance, Execution& execution)
      : covariance_(&covariance),
        sums_(covariance.sums(execution)),
        observed_(sums_.over_pairs(covariance.strata().size())),
        execution_(&execution) {}

  [[nodiscard]] const StratifiedSums& sums() const { return sums_; }

  /// The null sample is in its unit.
  [[nodiscard]] const Dependence& observed() const { return observed_; }

  PValue p_value(const TestOptions& options) {
    if (sums_.blocks.variance == 0) return ratio_of_counts(1, 1, Route::exact);
    std::optional<StratifiedSpectrum> spectrum;
    return best_p_value(
        observed_.covariance(), covariance_->strata().size(), options,
        [&]() -> PermutationNull& { return permutations(options); },
        [&] { return spectrum.emplace(*covariance_, sums_, *execution_).null(); },
        [&](double allowance) { return may_list(allowance); });
  }

  PermutationNull& permutations(TestOptions options) {
    if (permutations_) return *permutations_;
    options.strata = &covariance_->strata().codes();
    const std::array sides{&covariance_->x(), &covariance_->y()};
    std::array margins{&sides[0]->margin(), &sides[1]->margin()};
    const std::array<bool, 2> centred = sides_to_centre();
    const double weight = covariance_->strata().between_weight();
    for (std::size_t v = 0; v < 2; ++v) {
      if (!centred[v]) continue;
      margins[v] = &blocks_[v]
                        .emplace(*sides[v], covariance_->by_features(),
                                 centred[1 - v] ? std::sqrt(weight) : weight, *execution_)
                        .margin();
    }
    permutations_.emplace(*margins[0], *margins[1], observed_, options, *execution_);
    permutations_->offer(covariance_->evaluator(observed_.log2_unit), !centred[0] && !centred[1]);
    return *permutations_;
  }

 private:
  /// One centred matrix is enough, unless the other is interpolated or mostly diagonal. That other
  /// keeps its equal rows, which make permutations cheap. None is chosen if one is too large.
  [[nodiscard]] std::array<bool, 2> sides_to_centre() const {
    const std::array sides{&covariance_->x(), &covariance_->y()};
    const bool by_features = covariance_->by_features();
    std::array<bool, 2> needed{};
    std::array<bool, 2> possible{};
    std::array<Index, 2> active{};
    for (std::size_t v = 0; v < 2; ++v) {
      needed[v] = (by_features && !sides[v]->features(*execution_)->is_exact) ||
                  sides[v]->margin().has_dominant_diagonal(*execution_);
      possible[v] = CentredBlocks::applies(*sides[v], by_features, *execution_);
      active[v] = possible[v] ? sides[v]->margin().classes(*execution_).active() : -1;
    }
    if (!needed[0] && !needed[1]) needed[active[1] > active[0] ? 1 : 0] = true;
    if ((needed[0] && !possible[0]) || (needed[1] && !possible[1])) return {};
    return needed;
  }

  /// A guess, which spares the centred matrix: each row outside a variable's commonest class about
  /// doubles its arrangements, and each costs a microsecond.
  [[nodiscard]] bool may_list(double allowance) const {
    const auto active = [&](StratifiedVariable& side) {
      return static_cast<double>(side.margin().class_counts(*execution_).least_active);
    };
    return std::min(active(covariance_->x()), active(covariance_->y())) <
           std::log2(allowance / 1e3) + 2;
  }

  const StratifiedCovariance* covariance_;
  StratifiedSums sums_;
  Dependence observed_;
  Execution* execution_;
  std::array<std::optional<CentredBlocks>, 2> blocks_;
  std::optional<PermutationNull> permutations_;
};

}  // namespace depstat
