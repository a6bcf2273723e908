// Many groups of rows against one reference, by energy distance or MMD².
#pragma once

#include <span>
#include <vector>

#include "depstat/inference/borrowed_spectrum.hpp"
#include "depstat/inference/many_tests.hpp"
#include "depstat/inference/stratified_test.hpp"
#include "depstat/screening/groups.hpp"

namespace depstat {

/// Any number of threads may compare groups with it at once. It borrows its arguments.
class Reference {
 public:
  Reference(const RowPicker& picker, std::span<const Row> rows, Form form, Execution& execution)
      : picker_(&picker), rows_(rows), form_(form), margin_(picker.lookup().of(rows)) {
    if (!picker.has_summary()) sums_ = sum_rows(margin_.variable(), execution);
  }

  /// Call it outside of threads before tests without strata, so that all can share the work.
  void prepare_tests(const Groups& groups, Execution& execution) {
    for (Index g = 0; g < groups.size(); ++g) {
      if (dwarfs(groups[g])) margin_.spectrum(execution);
    }
  }

  /// A group's rows followed by the reference's.
  struct Pair {
    Index size_a;
    std::vector<Row> rows;
    RowSums sums{};  ///< Empty if a summary serves.
    Scaled biased{};
    double statistic = 0;
  };

  [[nodiscard]] Pair pool(std::span<const Row> group, Execution& execution) const {
    Pair pair{.size_a = std::ssize(group), .rows = joined(group, rows_)};
    const auto directly = [&] { return picker_->energy(pair.rows, pair.size_a, form_, execution); };
    if (picker_->has_summary()) {
      pair.statistic = directly();
      return pair;
    }
    pair.sums = sum_rows(picker_->lookup().of(pair.rows), execution, pair.size_a);
    const auto m = static_cast<double>(pair.size_a);
    const auto n = static_cast<double>(rows_.size());
    const double across = pair.sums.rows.tail(std::ssize(rows_)).sum();
    const double within = pair.sums.rows.head(pair.size_a).sum() - across;
    const double own = sums_.rows.sum() * std::exp2(sums_.log2_unit - pair.sums.log2_unit);
    pair.sums.add_last(sums_);
    const double mean = across / (m * n);
    const auto energy = [&](double lost) {
      return (mean - (within / (m * (m - lost)))) + (mean - (own / (n * (n - lost))));
    };
    pair.biased = {.value = snap_to_zero(energy(0), std::abs(mean)),
                   .log2_unit = pair.sums.log2_unit};
    const double value = form_ == Form::biased ? pair.biased.value : energy(1);
    // A far outlier cancels in the U form, and takes the digits of the others with it.
    const bool cancels = form_ == Form::unbiased && std::abs(value) < 0x1p-26 * std::abs(mean);
    pair.statistic = cancels ? directly() : Scaled{value, pair.sums.log2_unit}.to_double();
    return pair;
  }

  /// The strata of `options`, if any, are those of all the rows. The group must share one.
  PValue test(Pair pair, const TestOptions& options, Execution& execution) {
    const auto group = std::span<const Row>(pair.rows).first(pair.size_a);
    if (options.strata != nullptr) return test_matched(group, options, execution);
    if (!dwarfs(group)) return test_plainly(pair.rows, pair.size_a, options, execution);

    Margin rows(picker_->lookup().of(pair.rows));
    const std::array sizes{pair.size_a, std::ssize(rows_)};
    const GroupLabels labels(rows.variable(), sizes);
    Margin groups(labels.variable());
    Observed observed(
        Scaled{pair.biased.value, pair.biased.log2_unit - std::log2(labels.factor())});
    // The labels' own energy distance is 2.
    observed.ceiling =
        std::sqrt(2 * labels.factor() * variance(pair.sums.own(), rows.size(), Form::biased));
    rows.set_spectrum(borrow_spectrum(margin_.spectrum(execution), std::ssize(rows_), pair.sums));
    rows.set_row_sums(std::move(pair.sums));
    PValue p = covariance_p_value(rows, groups, observed, options, execution);
    if (!p.is_upper_bound || p.log < log_negligible) return p;
    // A part of the reference has a spectrum of its own and allows splitting, so its test can reach
    // further. Half of the level goes to it; a bound has used at most the other half.
    const double second = test_matched(group, options, execution).log + std::numbers::ln2;
    if (second >= p.log) return p;
    PValue bound = upper_bound(second);
    bound.deviate = p.deviate;
    return bound;
  }

 private:
  /// Rows of the reference for each of the group's, beyond which all the others could add only a
  /// ninth to the information.
  static constexpr double ample = 8;
  /// So many rows of the reference cost too little to save on.
  static constexpr Index modest = 1024;

  [[nodiscard]] bool dwarfs(std::span<const Row> group) const {
    return !picker_->has_summary() && std::ssize(rows_) > std::max(modest, 4 * std::ssize(group));
  }

  PValue test_plainly(std::span<const Row> rows, Index size_a, const TestOptions& options,
                      Execution& execution) const {
    const std::array sizes{size_a, std::ssize(rows) - size_a};
    return homogeneity_test(picker_->pick(rows, execution).variable(), sizes, options, execution).p;
  }

  /// On the strata that both have, and a random part of the reference where it has more than ample
  /// rows. The choice ignores the values, so the rows stay exchangeable.
  PValue test_matched(std::span<const Row> group, TestOptions options, Execution& execution) const {
    const RowCodes* all = options.strata;
    const auto stratum = [all](Row row) { return all == nullptr ? 0 : all->codes[row]; };
    Eigen::ArrayXd wanted = Eigen::ArrayXd::Zero(all == nullptr ? 1 : all->distinct);
    Eigen::ArrayXd left = wanted;
    for (const Row row : rows_) ++left[stratum(row)];
    std::vector<Row> rows;
    for (const Row row : group) {
      if (left[stratum(row)] == 0) continue;
      ++wanted[stratum(row)];
      rows.push_back(row);
    }
    const Index size_a = std::ssize(rows);
    const bool thins = (wanted > 0).select(left, 0).sum() > modest;
    wanted = (wanted * (thins ? std::max(ample, modest / wanted.sum()) : modest)).ceil();
    Random random(~options.seed, 1);
    for (const Row row : rows_) {
      if (random.uniform() * left[stratum(row)]-- >= wanted[stratum(row)]) continue;
      --wanted[stratum(row)];
      rows.push_back(row);
    }
    const auto codes =
        generate<double>(std::ssize(rows), execution, [&](Index i) { return stratum(rows[i]); });
    const RowCodes strata = code_values(codes.span(), execution);
    options.strata = strata.distinct > 1 ? &strata : nullptr;
    if (strata.distinct == 1) return test_plainly(rows, size_a, options, execution);
    return StratifiedTest(picker_->lookup().of(rows), size_a, options, execution).p_value();
  }

  const RowPicker* picker_;
  std::span<const Row> rows_;
  Form form_;
  Margin margin_;
  RowSums sums_;
};

/// Writes each group's statistic to `out`, and tests it unless `options` is null.
inline PValues compare_groups(const Variable& variable, const Groups& groups,
                              std::span<const Row> reference_rows, Form form,
                              const TestOptions* options, double* out, Execution& execution) {
  const RowPicker picker(variable, execution);
  Reference reference(picker, reference_rows, form, execution);
  const bool thread_safe = !variable.geometry->is_foreign();
  if (options == nullptr) {
    execution.progress().stage(groups.size());
    execution.for_each(groups.size(), thread_safe && groups.size() >= execution.threads(),
                       [&](Index g) {
                         out[g] = reference.pool(groups[g], execution).statistic;
                         execution.progress().step();
                       });
    return {};
  }
  if (options->strata == nullptr) reference.prepare_tests(groups, execution);
  return ManyTests(groups.size(), *options)
      .run(thread_safe, execution, [&](Index g, const TestOptions& own) {
        Reference::Pair pair = reference.pool(groups[g], execution);
        out[g] = pair.statistic;
        return reference.test(std::move(pair), own, execution);
      });
}

}  // namespace depstat
