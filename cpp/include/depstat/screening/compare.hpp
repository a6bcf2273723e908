// Many groups of rows against one reference, by energy distance or MMD².
#pragma once

#include <span>
#include <vector>

#include "depstat/inference/many_tests.hpp"
#include "depstat/inference/spectral/borrowed_spectrum.hpp"
#include "depstat/screening/groups.hpp"
#include "depstat/screening/matching.hpp"
#include "depstat/strata/tests.hpp"

namespace depstat {

/// Any number of threads may compare groups with it at once. It borrows its arguments.
class Reference {
 public:
  Reference(const Variable& variable, std::span<const Row> rows, Form form, Execution& execution)
      : picker_(variable, execution),
        rows_(rows),
        form_(form),
        margin_(picker_.lookup().of(rows)),
        matching_(rows, nullptr, picker_.has_summary(), execution) {
    if (!picker_.has_summary()) {
      sums_ = sum_rows(margin_.variable(), execution);
      return;
    }
    const auto size = static_cast<double>(variable.data.rows());
    const double weight = size / static_cast<double>(rows.size());
    Buffer<double> weights = zeros<double>(variable.data.rows(), execution);
    for (const Row row : rows) weights[row] = weight;
    sums_ = sum_rows_by_summary(variable, weights.span(), execution);
    sums_.rows /= weight;
    own_total_ = sums_.rows(rows).sum();
  }

  /// Call it outside of threads before any test, so that all can share the work.
  void prepare_tests(const Groups& groups, Execution& execution) {
    for (Index g = 0; g < groups.size(); ++g) {
      if (dwarfs(groups[g])) margin_.spectrum(execution);
    }
  }

  /// The p-value is left unset if `options` is null.
  TestResult compare(std::span<const Row> group, const TestOptions* options, Execution& execution) {
    if (picker_.has_summary()) {
      const Selection own = picker_.pick(group, execution);
      const RowSums within = own.variable().structure().kind == Structure::Kind::none
                                 ? sum_rows(own.variable(), execution)
                                 : sum_rows_by_summary(own.variable(), {}, execution);
      const Totals totals{
          .across = sums_.rows(group).sum(),
          .group = within.rows.sum() * std::exp2(within.log2_unit - sums_.log2_unit),
          .reference = own_total_,
          .log2_unit = sums_.log2_unit};
      return {.statistic = energy(group, totals, form_, execution),
              .p = options == nullptr ? PValue{} : test_matched(group, *options, execution)};
    }
    const std::vector<Row> rows = joined(group, rows_);
    RowSums pooled = sum_rows(picker_.lookup().of(rows), execution, std::ssize(group));
    const double across = pooled.rows.tail(std::ssize(rows_)).sum();
    const Totals totals{
        .across = across,
        .group = pooled.rows.head(std::ssize(group)).sum() - across,
        .reference = sums_.rows.sum() * std::exp2(sums_.log2_unit - pooled.log2_unit),
        .log2_unit = pooled.log2_unit};
    TestResult result{.statistic = energy(group, totals, form_, execution), .p = {}};
    if (options == nullptr) return result;
    pooled.add_last(sums_);
    result.p = dwarfs(group) ? test_against_many(rows, std::ssize(group), std::move(pooled),
                                                 energy(group, totals, Form::biased, execution),
                                                 *options, execution)
                             : test_plainly(rows, std::ssize(group), *options, execution);
    return result;
  }

 private:
  /// Sums of the semimetric over ordered pairs: from the group to the reference, and within each.
  struct Totals {
    double across;
    double group;
    double reference;
    double log2_unit;
  };

  Scaled energy(std::span<const Row> group, const Totals& totals, Form form,
                Execution& execution) const {
    const auto m = static_cast<double>(group.size());
    const auto n = static_cast<double>(rows_.size());
    const double lost = form == Form::unbiased ? 1 : 0;
    const double mean = totals.across / (m * n);
    const double value =
        (mean - (totals.group / (m * (m - lost)))) + (mean - (totals.reference / (n * (n - lost))));
    if (form == Form::biased) return {snap_to_zero(value, std::abs(mean)), totals.log2_unit};
    // A far outlier cancels in the U form, and takes the digits of the others with it.
    if (std::abs(value) >= 0x1p-26 * std::abs(mean)) return {value, totals.log2_unit};
    return {energy_of_rows(picker_, joined(group, rows_), std::ssize(group), form, execution)};
  }

  [[nodiscard]] bool dwarfs(std::span<const Row> group) const {
    return !picker_.has_summary() &&
           std::ssize(rows_) > std::max(Matching::modest_rows, 4 * std::ssize(group));
  }

  PValue test_plainly(std::span<const Row> rows, Index size_a, const TestOptions& options,
                      Execution& execution) const {
    const std::array sizes{size_a, std::ssize(rows) - size_a};
    return plain_homogeneity_test(picker_.pick(rows, execution).variable(), sizes, options,
                                  execution)
        .p;
  }

  PValue test_matched(std::span<const Row> group, const TestOptions& options,
                      Execution& execution) const {
    const Matching::Rows matched = matching_.match(group);
    return test_plainly(matched.rows, matched.size_a, options, execution);
  }

  /// Without a pass over the reference's own pairs.
  PValue test_against_many(std::span<const Row> rows, Index size_a, RowSums sums,
                           const Scaled& energy, const TestOptions& options, Execution& execution) {
    Margin pooled(picker_.lookup().of(rows));
    const std::array sizes{size_a, std::ssize(rows_)};
    const GroupLabels labels(pooled.variable(), sizes);
    Margin groups(labels.variable());
    Observed observed(Scaled{energy.value, energy.log2_unit - std::log2(labels.factor())});
    // The labels' own energy distance is 2.
    observed.ceiling =
        std::sqrt(2 * labels.factor() * variance(sums.own(), pooled.size(), Form::biased));
    if (pooled.has_dominant_diagonal(execution))
      return test_matched(rows.first(size_a), options, execution);
    pooled.set_spectrum(borrow_spectrum(margin_.spectrum(execution), std::ssize(rows_), sums));
    pooled.set_row_sums(std::move(sums));
    PValue p = covariance_p_value(pooled, groups, observed, options, execution);
    if (!p.is_upper_bound || p.log < log_negligible) return p;
    // A part of the reference has a spectrum of its own and allows splitting, so its test can reach
    // further. Half of the level goes to it; a bound has used at most the other half.
    const double second =
        test_matched(rows.first(size_a), options, execution).log + std::numbers::ln2;
    if (second >= p.log) return p;
    PValue bound = upper_bound(second);
    bound.deviate = p.deviate;
    return bound;
  }

  RowPicker picker_;
  std::span<const Row> rows_;
  Form form_;
  Margin margin_;
  Matching matching_;
  /// Over the reference's rows: for each of them, or with a summary for every row of the table.
  RowSums sums_;
  double own_total_ = 0;
};

/// As Reference, within strata. Each group must share one with it.
class StratifiedReference {
 public:
  StratifiedReference(const Variable& variable, std::span<const Row> rows, const RowCodes& strata,
                      Execution& execution)
      : strata_(&strata),
        fitted_(fitted_within(variable, strata, execution)),
        picker_({variable.data, fitted_ ? fitted_.get() : variable.geometry}, execution),
        matching_(rows, &strata, picker_.has_summary(), execution) {}

  TestResult compare(std::span<const Row> group, const TestOptions* options,
                     Execution& execution) const {
    const auto [rows, size_a] = matching_.match(group);
    const RowCodes strata = codes_of_rows(*strata_, rows, execution);
    const Selection pooled = picker_.pick(rows, execution);
    const std::array sizes{size_a, std::ssize(rows) - size_a};
    const StratifiedSamples samples(pooled.variable(), sizes, strata, execution);
    TestResult result = samples.test(options, execution);
    // The test of a single stratum reports the V form.
    if (strata.distinct == 1 && options != nullptr)
      result.statistic = samples.test(nullptr, execution).statistic;
    return result;
  }

 private:
  const RowCodes* strata_;
  std::unique_ptr<Geometry> fitted_;
  RowPicker picker_;
  Matching matching_;
};

namespace detail {

template <class AnyReference>
PValues compare_each(AnyReference& reference, const Groups& groups, bool thread_safe,
                     const TestOptions* options, double* out, Execution& execution) {
  const auto compare = [&](Index g, const TestOptions* own) {
    TestResult result = reference.compare(groups[g], own, execution);
    out[g] = result.statistic.to_double();
    return std::move(result.p);
  };
  if (options != nullptr) {
    return ManyTests(groups.size(), *options)
        .run(thread_safe, execution,
             [&](Index g, const TestOptions& own) { return compare(g, &own); });
  }
  execution.progress().stage(groups.size());
  execution.for_each(groups.size(), thread_safe && groups.size() >= execution.threads(),
                     [&](Index g) {
                       compare(g, nullptr);
                       execution.progress().step();
                     });
  return {};
}

}  // namespace detail

/// Writes each group's statistic to `out`, and tests it unless `options` is null. With `strata` the
/// statistic is always the U form.
inline PValues compare_groups(const Variable& variable, const Groups& groups,
                              std::span<const Row> reference_rows, Form form,
                              const RowCodes* strata, const TestOptions* options, double* out,
                              Execution& execution) {
  const bool thread_safe = !variable.geometry->is_foreign();
  if (strata != nullptr) {
    const StratifiedReference reference(variable, reference_rows, *strata, execution);
    return detail::compare_each(reference, groups, thread_safe, options, out, execution);
  }
  const auto run = [&](const Variable& rows, const TestOptions* test, double* statistics) {
    Reference reference(rows, reference_rows, form, execution);
    if (test != nullptr) reference.prepare_tests(groups, execution);
    return detail::compare_each(reference, groups, thread_safe, test, statistics, execution);
  };
  if (options == nullptr) return run(variable, nullptr, out);
  // Pulling the outliers in once lets the tests share the reference's sums.
  Margin whole(variable);
  const Variable& tested = whole.without_outliers(execution).variable();
  if (&tested == &whole.variable()) return run(variable, options, out);
  PValues p = run(tested, options, out);
  run(variable, nullptr, out);
  return p;
}

}  // namespace depstat
