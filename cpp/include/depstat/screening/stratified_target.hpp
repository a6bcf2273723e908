// The score, and the p-value, of features against one variable within strata.
#pragma once

#include <optional>

#include "depstat/screening/measure.hpp"
#include "depstat/strata/tests.hpp"

namespace depstat {

/// Any number of threads may use it at once. It borrows its arguments, and `y` lacks no values.
class StratifiedTarget {
 public:
  StratifiedTarget(Feature& y, const RowCodes& labels, const Measure& measure, Execution& execution)
      : y_(&y), labels_(&labels), measure_(&measure), strata_(labels, execution) {
    if (!measure.is_information() && strata_.count() > 0)
      aligned_.emplace(variable_of(y), strata_, execution);
  }

  [[nodiscard]] const Stratification& strata() const { return strata_; }

  /// As the function of that name.
  Assessment assess(Feature& x, const TestOptions* test, Execution& execution) {
    const Index table_rows = x.column().data.rows();
    const auto& rows = x.present();
    if (!rows) return assess_whole(x, table_rows, test, execution);
    if (x.size() < 2)
      return {.rows = x.size(), .status = x.size() == 0 ? Status::empty : Status::too_few_rows};
    const RowCodes labels = codes_of_rows(*labels_, *rows, execution);
    return StratifiedTarget(*y_->on_rows(*rows, execution), labels, *measure_, execution)
        .assess_whole(*x.on_rows(*rows, execution), table_rows, test, execution);
  }

 private:
  static Variable variable_of(const Feature& feature) {
    return {.data = feature.column().data, .geometry = feature.column().geometry};
  }

  Assessment assess_whole(Feature& x, Index table_rows, const TestOptions* test,
                          Execution& execution) {
    Assessment result{.rows = x.size(), .status = measure_->status(x, *y_, execution)};
    if (result.status == Status::tested &&
        !can_shuffle(std::array{x.column().data, y_->column().data}, strata_))
      result.status = Status::constant_within_strata;
    if (result.status != Status::tested) return detail::untested(result);
    if (aligned_) {
      StratifiedVariable own(variable_of(x), strata_, execution);
      const StratifiedCovariance covariance(own, *aligned_, execution);
      StratifiedNull null(covariance, execution);
      result.score = null.observed().correlation();
      if (measure_->form == Form::biased) result.score = std::max(result.score, 0.0);
      if (test != nullptr) result.p = null.p_value(*test);
    } else {
      const bool has_score = detail::record_information(result, test != nullptr, [&] {
        return StratifiedInformation(x.measurement(), y_->measurement(), strata_,
                                     measure_->neighbours, execution)
            .test(test, execution);
      });
      if (!has_score) return result;
    }
    if (measure_->adjusted) result.score = measure_->discount(result.score, x.size(), table_rows);
    result.score = measure_->present(result.score, x, *y_, execution);
    return result;
  }

  Feature* y_;
  const RowCodes* labels_;
  const Measure* measure_;
  Stratification strata_;
  std::optional<StratifiedVariable> aligned_;  ///< Empty for mutual information.
};

}  // namespace depstat
