// One column of a table, or one group of columns, with whatever values it lacks.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "depstat/inference/margins/margin.hpp"
#include "depstat/screening/column.hpp"
#include "depstat/statistics/information.hpp"

namespace depstat {

/// Any number of threads may use it at once.
class Feature {
 public:
  /// Unless `may_lack` is set, NaN is an error.
  Feature(Column column, bool may_lack, Algorithm algorithm)
      : column_(std::move(column)),
        algorithm_(algorithm),
        present_(may_lack ? present_rows(column_) : std::nullopt) {}

  [[nodiscard]] const Column& column() const { return column_; }
  [[nodiscard]] const std::optional<std::vector<Row>>& present() const { return present_; }
  [[nodiscard]] Index size() const {
    return present_ ? std::ssize(*present_) : column_.data.rows();
  }

  [[nodiscard]] std::unique_ptr<Feature> on_rows(std::span<const Row> rows,
                                                 Execution& execution) const {
    Column part = rows_of(column_, rows, execution);
    std::unique_ptr<Geometry> geometry = column_.geometry->of_rows(column_.data, rows, execution);
    if (geometry) part.geometry = geometry.get();
    auto result = std::make_unique<Feature>(std::move(part), false, algorithm_);
    result->given_ = std::move(geometry);
    return result;
  }

  // The rest is only for a feature that lacks nothing.

  bool is_constant(Execution& execution) {
    return constant_.get([&] {
      if (column_.nonzero && std::ssize(*column_.nonzero) < size()) return column_.nonzero->empty();
      if (first_non_finite(column_.data.top_rows(1), false, execution)) throw NonFiniteError();
      return !varies_among(column_.data, {});
    });
  }

  /// Whether it is a column of labels that all differ, such as IDs.
  bool names_each_row(Execution& execution) {
    return column_.categorical && size() > 2 && distinct_.get([&] {
      // Most columns of labels repeat one within their first rows.
      const auto all_differ = [&](Index rows) {
        return code_rows(column_.data.top_rows(rows), execution).distinct == rows;
      };
      return all_differ(std::min<Index>(size(), 32)) && all_differ(size());
    });
  }

  /// The effective number of rows that carry one column's variation.
  double carriers(Execution& execution) {
    if (column_.categorical)
      return static_cast<double>(margin(execution).classes(execution).active());
    const Line line = make_line(to_doubles(column_.data, execution).span(), {}, execution);
    const auto depths = Eigen::VectorXd::Map(line.depth.data(), line.depth.size());
    return std::pow(depths.sum(), 2) / depths.squaredNorm();
  }

  Margin& margin(Execution& execution) {
    return *margin_.get([&] {
      fitted_ = column_.geometry->fitted(column_.data, execution);
      return std::make_unique<Margin>(
          Variable{.data = column_.data, .geometry = fitted_ ? fitted_.get() : column_.geometry},
          algorithm_, column_.nonzero);
    });
  }

  [[nodiscard]] Measurement measurement() const {
    return {.data = column_.data, .categorical = column_.categorical};
  }

  /// One column less its mean, in an arbitrary unit.
  const Eigen::VectorXd& deviations(Execution& execution) {
    return deviations_.get([&]() -> Eigen::VectorXd {
      Columns table(column_.data, execution);
      table.normalise(execution);
      return table.matrix().col(0).array() - table.matrix().col(0).mean();
    });
  }

 private:
  Column column_;
  Algorithm algorithm_;
  std::optional<std::vector<Row>> present_;
  std::unique_ptr<Geometry> given_;
  std::unique_ptr<Geometry> fitted_;
  Lazy<bool> constant_;
  Lazy<bool> distinct_;
  Lazy<std::unique_ptr<Margin>> margin_;
  Lazy<Eigen::VectorXd> deviations_;
};

using FeatureList = std::vector<std::unique_ptr<Feature>>;

}  // namespace depstat
