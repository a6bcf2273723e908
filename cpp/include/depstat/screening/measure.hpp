// The score, and the p-value, of two features on the rows where both have values.
#pragma once

#include <algorithm>
#include <limits>

#include "depstat/inference/tests.hpp"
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
  copied_rows
};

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
  Algorithm algorithm = Algorithm::automatic;
  Index least_rows = 0;  ///< If a pair is to need more than the measure itself does.

  [[nodiscard]] bool is_information() const { return neighbours > 0; }

  [[nodiscard]] Status status(Feature& x, Feature& y, Execution& execution) const {
    const bool all_labels = x.column().categorical && y.column().categorical;
    const Index least = is_information() && !all_labels ? neighbours + 1
                        : form == Form::biased          ? 2
                                                        : 4;
    if (x.size() < std::max(least, least_rows)) return Status::too_few_rows;
    if (x.is_constant()) return Status::constant;
    if (x.names_each_row(execution) || y.names_each_row(execution)) return Status::all_distinct;
    return y.is_constant() ? Status::partner_constant : Status::tested;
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

inline Assessment assess_whole(Feature& x, Feature& y, const Measure& measure,
                               const TestOptions* test, Execution& execution) {
  Assessment result{.rows = x.size(), .status = measure.status(x, y, execution)};
  if (result.status == Status::too_few_rows || result.status == Status::all_distinct) return result;
  if (result.status != Status::tested) {
    result.score = result.p.log = 0;
    return result;
  }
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
    try {
      if (test == nullptr) {
        result.score =
            mutual_information(x.measurement(), y.measurement(), {}, measure.neighbours, execution);
      } else {
        TestResult outcome = information_test(x.measurement(), y.measurement(), {},
                                              measure.neighbours, *test, execution);
        result.score = outcome.statistic.value;
        result.p = std::move(outcome.p);
      }
    } catch (const NoNeighboursError&) {
      return {.rows = x.size(), .status = Status::no_neighbours};
    } catch (const CopiedRowsError&) {
      return {.rows = x.size(), .status = Status::copied_rows};
    }
  }
  result.score = measure.present(result.score, x, y, execution);
  return result;
}

}  // namespace detail

/// `test` is null for the score alone. A constant scores 0, with a p-value of 1.
inline Assessment assess(Feature& x, Feature& y, const Measure& measure, const TestOptions* test,
                         Execution& execution) {
  if (!x.present() && !y.present()) return detail::assess_whole(x, y, measure, test, execution);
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
  return detail::assess_whole(*x.on_rows(rows, execution), *y.on_rows(rows, execution), measure,
                              test, execution);
}

}  // namespace depstat
