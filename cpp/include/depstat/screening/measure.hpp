// The score, and the p-value, of two features on the rows where both have values.
#pragma once

#include <algorithm>
#include <array>
#include <limits>

#include "depstat/inference/tests/covariance_test.hpp"
#include "depstat/inference/tests/information_test.hpp"
#include "depstat/screening/chance.hpp"
#include "depstat/screening/feature.hpp"

namespace depstat {

/// Why a pair was not tested, if it was not.
enum class Status : std::uint8_t {
  tested,
  constant,
  partner_constant,
  empty,
  too_few_rows,
  no_neighbours,
  all_distinct,
  constant_within_strata
};

/// The reason that results give for each Status.
inline constexpr std::array status_reasons{"",
                                           "constant",
                                           "y is constant",
                                           "no values",
                                           "too few rows",
                                           "most labels occur once",
                                           "every label differs",
                                           "constant within strata"};
static_assert(status_reasons.size() ==
              static_cast<std::size_t>(Status::constant_within_strata) + 1);

struct Assessment {
  double score = std::numeric_limits<double>::quiet_NaN();
  Index rows = 0;
  Status status = Status::tested;
  PValue p{.log = std::numeric_limits<double>::quiet_NaN()};
};

/// The squared distance correlation (or CKA), or mutual information.
struct Measure {
  Index neighbours = 0;  ///< Positive for mutual information.
  Form form = Form::biased;
  bool rooted = false;
  bool signed_by_pearson = false;
  /// Scales scores to a spread under independence that does not depend on the number of rows.
  bool standardised = false;
  /// Takes out what missing rows and many levels add by chance.
  bool adjusted = false;
  Algorithm algorithm = Algorithm::automatic;
  Index least_rows = 0;  ///< If a pair is to need more than the measure itself does.

  [[nodiscard]] bool is_information() const { return neighbours > 0; }

  /// Whether any two rows of the feature are either equal or all the same distance apart.
  [[nodiscard]] bool sees_labels(const Feature& feature) const {
    const Column& column = feature.column();
    return column.categorical &&
           (is_information() ||
            column.geometry->structure(column.data).kind == Structure::Kind::labels);
  }

  /// Whether the feature's levels alone call for adjusting a correlation.
  [[nodiscard]] bool adjusts_levels(Feature& feature, Execution& execution) const {
    return adjusted && form == Form::biased && sees_labels(feature) &&
           feature.margin(execution).classes(execution).size() > few_levels;
  }

  [[nodiscard]] Status status(Feature& x, Feature& y, Execution& execution) const {
    const bool all_labels = x.column().categorical && y.column().categorical;
    const Index least = is_information() && !all_labels ? neighbours + 1
                        : form == Form::biased          ? 2
                                                        : 4;
    if (x.size() < std::max(least, least_rows)) return Status::too_few_rows;
    if (x.is_constant(execution)) return Status::constant;
    for (Feature* feature : {&x, &y}) {
      if (sees_labels(*feature) && feature->names_each_row(execution)) return Status::all_distinct;
    }
    return y.is_constant(execution) ? Status::partner_constant : Status::tested;
  }

  /// A squared correlation or mutual information, of features that had `table_rows` rows before
  /// those with missing values were dropped.
  [[nodiscard]] double adjust(double value, Feature& x, Feature& y, Index table_rows,
                              Execution& execution) const {
    const Index rows = x.size();
    if (is_information()) {
      value = without_level_bias(value, x, y, neighbours, execution);
    } else if (rows >= 4 && (adjusts_levels(x, execution) || adjusts_levels(y, execution))) {
      const Dependence sums =
          y.margin(execution).with(x.margin(execution), Form::unbiased, execution);
      value = with_usual_bias(value, sums.correlation(), rows);
    }
    return standardised ? value : discount(value, rows, table_rows);
  }

  /// For the chance that fewer rows than the table's give to noise.
  [[nodiscard]] double discount(double value, Index rows, Index table_rows) const {
    return discounted(
        value, is_information() ? information_reach(rows, neighbours) : correlation_reach(rows),
        static_cast<double>(rows) / static_cast<double>(table_rows));
  }

  /// From a squared correlation, or from mutual information.
  [[nodiscard]] double present(double value, Feature& x, Feature& y, Execution& execution) const {
    if (rooted) value = root({.value = value}).value;
    if (standardised) {
      const auto n = static_cast<double>(x.size());
      value *= std::sqrt(is_information() ? n : n * (n - 3));
    }
    const bool falls =
        signed_by_pearson && x.deviations(execution).dot(y.deviations(execution)) < 0;
    return falls ? 0 - value : value;
  }
};

namespace detail {

/// A constant scores 0, with a p-value of 1.
inline Assessment untested(Assessment result) {
  if (result.status != Status::too_few_rows && result.status != Status::all_distinct)
    result.score = result.p.log = 0;
  return result;
}

/// Sets the score, and the p-value if there is one, from estimate(); or else the status.
template <class Estimate>
bool record_information(Assessment& result, bool has_p, const Estimate& estimate) {
  try {
    TestResult outcome = estimate();
    result.score = outcome.statistic.value;
    if (has_p) result.p = std::move(outcome.p);
  } catch (const NoNeighboursError&) {
    result.status = Status::no_neighbours;
  }
  return result.status == Status::tested;
}

inline Assessment assess_whole(Feature& x, Feature& y, Index table_rows, const Measure& measure,
                               const TestOptions* test, Execution& execution) {
  Assessment result{.rows = x.size(), .status = measure.status(x, y, execution)};
  if (result.status != Status::tested) return untested(result);
  if (!measure.is_information()) {
    Margin& a = x.margin(execution);
    Margin& b = y.margin(execution);
    const Dependence sums = b.with(a, measure.form, execution);
    result.score = sums.correlation();
    if (test != nullptr) {
      const Dependence biased =
          measure.form == Form::biased ? sums : b.with(a, Form::biased, execution);
      result.p = covariance_p_value(a, b, biased, *test, execution);
    }
  } else {
    const bool has_score = record_information(result, test != nullptr, [&]() -> TestResult {
      if (test != nullptr) {
        return plain_information_test(x.measurement(), y.measurement(), {}, measure.neighbours,
                                      *test, execution);
      }
      return {.statistic = {mutual_information(x.measurement(), y.measurement(), {},
                                               measure.neighbours, execution)},
              .p = {}};
    });
    if (!has_score) return result;
  }
  if (measure.adjusted) result.score = measure.adjust(result.score, x, y, table_rows, execution);
  result.score = measure.present(result.score, x, y, execution);
  return result;
}

}  // namespace detail

/// `test` is null for the score alone.
inline Assessment assess(Feature& x, Feature& y, const Measure& measure, const TestOptions* test,
                         Execution& execution) {
  const Index table_rows = x.column().data.rows();
  if (!x.present() && !y.present())
    return detail::assess_whole(x, y, table_rows, measure, test, execution);
  if (x.size() == 0) return {.status = Status::empty};
  std::vector<Row> rows;
  const auto& first = x.present();
  const auto& second = y.present();
  if (first && second) {
    rows.reserve(x.size());
    std::ranges::set_intersection(*first, *second, std::back_inserter(rows));
  } else if (const auto& only = first ? first : second) {
    rows = *only;
  }
  if (rows.size() < 2) return {.rows = std::ssize(rows), .status = Status::too_few_rows};
  return detail::assess_whole(*x.on_rows(rows, execution), *y.on_rows(rows, execution), table_rows,
                              measure, test, execution);
}

}  // namespace depstat
