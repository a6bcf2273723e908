// One variable of a stratified test. Many tests, in any threads, can share it.
#pragma once

#include <memory>
#include <optional>

#include "depstat/strata/alignment.hpp"
#include "depstat/strata/row_features.hpp"

namespace depstat {

/// Its rows stand by position, with the strata aligned. It borrows its arguments.
class StratifiedVariable {
 public:
  /// A default bandwidth is fitted to the aligned rows.
  StratifiedVariable(const Variable& whole, const Stratification& strata, Execution& execution)
      : strata_(&strata), chosen_(whole, strata.rows(), execution) {
    Variable variable = chosen_.variable();
    if (whole.geometry->is_foreign())
      variable = stored_.emplace(variable, Form::literal, execution).variable();
    if (whole.geometry->reads_coordinates()) {
      values_ = aligned_coordinates(variable.data, strata, execution);
      variable.data = {values_.span().data(), strata.size(), whole.data.cols(), 1, strata.size()};
      geometry_ = whole.geometry->fitted(variable.data, execution);
      if (geometry_) variable.geometry = geometry_.get();
    } else if (whole.geometry->length_power() == 1 && AlignedDistances::fits(strata)) {
      auto aligned = std::make_unique<AlignedDistances>(variable, strata, execution);
      variable = aligned->of(strata.positions());
      geometry_ = std::move(aligned);
    }
    margin_ = std::make_unique<Margin>(variable);
    picker_ = std::make_unique<RowPicker>(variable, execution);
  }

  [[nodiscard]] const Stratification& strata() const { return *strata_; }
  [[nodiscard]] const Variable& variable() const { return margin_->variable(); }
  Margin& margin() { return *margin_; }

  [[nodiscard]] Selection pick(std::span<const Row> positions, Execution& execution) const {
    return picker_->pick(positions, execution);
  }

  /// Null if it has none.
  const RowFeatures* features(Execution& execution) {
    const auto& found = features_.get([&] { return row_features(*margin_, *strata_, execution); });
    return found ? &*found : nullptr;
  }

  /// Whether `leading` leaves out eigenvectors, which the margin's spectrum then describes.
  bool has_rest(Execution& execution) {
    return features(execution) == nullptr || features(execution)->values.cols() > block_width;
  }

  /// At most `block_width` features, which hold the leading part of the kernel.
  const RowFeatures& leading(Execution& execution) {
    if (!has_rest(execution)) return *features(execution);
    return leading_.get([&] { return leading_features(*margin_, *strata_, execution); });
  }

 private:
  const Stratification* strata_;
  Selection chosen_;
  std::optional<StoredVariable> stored_;
  Buffer<double> values_;
  std::unique_ptr<Geometry> geometry_;
  std::unique_ptr<Margin> margin_;
  std::unique_ptr<RowPicker> picker_;
  Lazy<std::optional<RowFeatures>> features_;
  Lazy<RowFeatures> leading_;
};

/// The geometry with the default bandwidth of the aligned rows, or null if it has none to fit.
inline std::unique_ptr<Geometry> fitted_within(const Variable& variable, const RowCodes& labels,
                                               Execution& execution) {
  if (!variable.geometry->fitted(variable.data.top_rows(1), execution)) return nullptr;
  const Stratification strata(labels, execution);
  const Buffer<double> values = aligned_coordinates(
      Selection(variable, strata.rows(), execution).variable().data, strata, execution);
  return variable.geometry->fitted(
      {values.data(), strata.size(), variable.data.cols(), 1, strata.size()}, execution);
}

}  // namespace depstat
