// The covariance of two variables within strata.
//
// The strata cut each n-by-n matrix into blocks, and each block is centred on its own: U-centred
// within a stratum, and double-centred between two. The statistic is the weighted mean product of
// the centred entries. The blocks within strata see any effect, whatever its sign in each. Those
// between strata add up an effect that the strata share, and are all that matched pairs have.
// Under permutations within the strata its mean is 0, and the blocks are uncorrelated.
#pragma once

#include <algorithm>
#include <vector>

#include "depstat/inference/permutation/evaluators.hpp"
#include "depstat/strata/between_sums.hpp"
#include "depstat/strata/stratified_variable.hpp"

namespace depstat {

/// Weighted sums over all the blocks.
struct StratifiedSums {
  BlockSums blocks;
  std::vector<double> within_variances;  ///< Each stratum's own part of the variance.
  std::array<double, 2> log2_units{};    ///< Of the entries of x and of y.

  /// As the V-statistic of `size` rows that has this sum.
  [[nodiscard]] Dependence over_pairs(Index size) const {
    return {.xy = blocks.variance > 0 ? blocks.xy : 0,
            .xx = blocks.xx,
            .yy = blocks.yy,
            .log2_unit = log2_units[0] + log2_units[1] - (2 * std::log2(static_cast<double>(size))),
            .form = Form::unbiased};
  }
};

/// It borrows the variables, which have the same strata.
class StratifiedCovariance {
 public:
  /// Up to here the pairs cost no more than the rest of a test, so nothing is interpolated.
  static constexpr Index exact_rows = 256;

  /// Whether the blocks between strata can come from features, in O(n) time.
  static bool takes_features(StratifiedVariable& x, StratifiedVariable& y, Execution& execution) {
    if (x.strata().size() <= exact_rows ||
        !can_cross(x.variable().structure(), y.variable().structure()))
      return false;
    const RowFeatures* a = x.features(execution);
    const RowFeatures* b = y.features(execution);
    return a != nullptr && b != nullptr &&
           a->values.cols() * b->values.cols() <= block_width * most_row_features;
  }

  StratifiedCovariance(StratifiedVariable& x, StratifiedVariable& y, bool by_features)
      : x_(&x), y_(&y), by_features_(by_features) {}

  StratifiedCovariance(StratifiedVariable& x, StratifiedVariable& y, Execution& execution)
      : StratifiedCovariance(x, y, takes_features(x, y, execution)) {}

  [[nodiscard]] StratifiedVariable& x() const { return *x_; }
  [[nodiscard]] StratifiedVariable& y() const { return *y_; }
  [[nodiscard]] const Stratification& strata() const { return x_->strata(); }
  [[nodiscard]] bool by_features() const { return by_features_; }

  [[nodiscard]] StratifiedSums sums(Execution& execution) const {
    return sums(strata().positions(), true, execution);
  }

  /// The sum over n² as the rows of y move, in units of 2^log2_unit.
  [[nodiscard]] Evaluator evaluator(double log2_unit) const {
    const Index size = strata().size();
    const double per_pair = 1 + pair_cost(x_->variable()) + pair_cost(y_->variable());
    const double cost =
        (1500.0 * static_cast<double>(2 + strata().count())) +
        (by_features_ ? 60 * static_cast<double>(size) : per_pair * pair_count(size));
    return one_at_a_time(
        "stratified blocks", cost, false, is_thread_safe(),
        [*this, size, log2_unit](Execution& execution) {
          return [=, *this, &execution](Draw& draw, Index k) {
            const StratifiedSums moved = sums(std::span(draw(k, 0), size), false, execution);
            return moved.blocks.xy * std::exp2(moved.over_pairs(size).log2_unit - log2_unit);
          };
        });
  }

 private:
  /// A block's sums in its own units.
  struct Part {
    BlockSums sums;
    std::array<double, 2> log2_units{};
  };

  [[nodiscard]] bool is_thread_safe() const {
    return !x_->variable().geometry->is_foreign() && !y_->variable().geometry->is_foreign();
  }

  StratifiedSums sums(std::span<const Row> partners, bool whole, Execution& execution) const {
    const Index count = strata().count();
    std::vector<Part> parts(count + 1);
    // A few large strata are threaded within.
    const bool threaded = is_thread_safe() && count >= 8 && strata().size() > 4 * exact_rows;
    const Index step = ceil_div(count, 64);
    execution.for_each(ceil_div(count, step), threaded, [&](Index task) {
      for (Index s = task * step; s < std::min(count, (task + 1) * step); ++s) {
        if (s % 64 == 63) execution.checkpoint();
        if (strata().size(s) >= 4) parts[s] = within(s, partners, execution);
      }
    });
    parts[count] = between(partners, whole, execution);
    StratifiedSums result;
    result.log2_units = {largest_unit(parts, 0, &BlockSums::xx),
                         largest_unit(parts, 1, &BlockSums::yy)};
    for (const Part& part : parts) {
      // A part without entries may have any unit.
      const auto factor = [&](std::size_t v) {
        return std::exp2(std::min(0.0, part.log2_units[v] - result.log2_units[v]));
      };
      const BlockSums scaled = part.sums.times(factor(0), factor(1));
      result.blocks += scaled;
      result.within_variances.push_back(scaled.variance);
    }
    result.within_variances.pop_back();
    return result;
  }

  static double largest_unit(const std::vector<Part>& parts, std::size_t v,
                             double BlockSums::* squares) {
    std::optional<double> unit;
    for (const Part& part : parts) {
      if (part.sums.*squares > 0 || part.sums.xy != 0)
        unit = std::max(unit.value_or(part.log2_units[v]), part.log2_units[v]);
    }
    return unit.value_or(0);
  }

  Part within(Index s, std::span<const Row> partners, Execution& execution) const {
    const Index size = strata().size(s);
    const Selection a = x_->pick(strata().positions().subspan(strata().begin(s), size), execution);
    const Selection b = y_->pick(partners.subspan(strata().begin(s), size), execution);
    const JointSums<2> joint =
        joint_sums(std::array{a.variable(), b.variable()},
                   {.terms = {.form = Form::unbiased, .weights = {}}}, execution);
    const Dependence means = joint.between(0, 1);
    const auto terms = static_cast<double>(size * (size - 3));
    return {.sums = {.xy = terms * means.covariance().value,
                     .xx = terms * means.xx,
                     .yy = terms * means.yy,
                     .variance = 2 * terms * means.xx * means.yy},
            .log2_units = {joint.own[0].log2_unit, joint.own[1].log2_unit}};
  }

  Part between(std::span<const Row> partners, bool whole, Execution& execution) const {
    Part part;
    if (by_features_) {
      const RowFeatures& a = *x_->features(execution);
      const RowFeatures& b = *y_->features(execution);
      part = {.sums = between_sums(a.values, b.values, partners, strata(), whole, execution),
              .log2_units = {a.log2_unit, b.log2_unit}};
    } else {
      const Selection moved = y_->pick(partners, execution);
      const auto a = x_->variable().pairs(Form::unbiased, execution);
      const auto b = moved.variable().pairs(Form::unbiased, execution);
      part = {.sums = between_sums(*a, *b, strata(), execution),
              .log2_units = {a->log2_unit(), b->log2_unit()}};
    }
    // Each block stands on both sides of the diagonal.
    const double root = std::sqrt(2 * strata().between_weight());
    part.sums = part.sums.times(root, root);
    return part;
  }

  StratifiedVariable* x_;
  StratifiedVariable* y_;
  bool by_features_;
};

}  // namespace depstat
