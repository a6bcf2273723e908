// A variable's centred and weighted blocks as a variable of their own. Its plain V-statistic with
// another is the stratified one, so every way to permute an unstratified test applies.
#pragma once

#include <memory>
#include <optional>

#include "depstat/statistics/centring.hpp"
#include "depstat/strata/stratified_variable.hpp"

namespace depstat {

class CentredBlocks {
 public:
  /// Whether the matrix can be stored, or has a formula.
  static bool applies(StratifiedVariable& variable, bool by_features, Execution& execution) {
    if (variable.strata().size() <= stored_rows) return true;
    const RowFeatures* features = variable.features(execution);
    return features != nullptr &&
           (features->is_exact || (by_features && variable.margin().is(Structure::Kind::line)));
  }

  /// Borrows the variable. The blocks between strata get the given weight.
  CentredBlocks(StratifiedVariable& variable, bool by_features, double weight, Execution& execution)
      : strata_(&variable.strata()), weight_(weight) {
    const Index size = strata_->size();
    const bool is_stored = size <= stored_rows;
    if (by_features || !is_stored) features_ = variable.features(execution);
    EntryFunction entries;
    if (is_stored) {
      PaddedMatrix& stored = stored_.emplace(size, size);
      store(variable.variable(), stored, execution);
      entries = entries_of(std::as_const(stored).matrix());
    } else {
      prepare_formula(variable.variable(), execution);
      entries = [this](std::span<const Row> rows, std::span<const Row> cols, double* out) {
        for (const Row i : rows) {
          std::ranges::transform(cols, out, [&](Row j) { return -kernel(i, j); });
          out += tile_size;
        }
      };
    }
    geometry_ = std::make_unique<detail::GivenRows>(
        GivenValues{.entries = entries, .log2_unit = log2_unit_}, row_range(0, size, execution));
    margin_ = std::make_unique<Margin>(Variable{
        .data = {strata_->positions().data(), size, 1, 1, 0}, .geometry = geometry_.get()});
    if (!is_stored)
      margin_->set_formula([this](Row i, Row j) { return kernel(i, j); }, log2_unit_, execution);
  }

  CentredBlocks(const CentredBlocks&) = delete;
  CentredBlocks& operator=(const CentredBlocks&) = delete;
  ~CentredBlocks() = default;

  Margin& margin() { return *margin_; }

 private:
  void store(const Variable& variable, PaddedMatrix& stored, Execution& execution) {
    const Stratification& strata = *strata_;
    const auto source = variable.every_pair(Form::unbiased, execution);
    log2_unit_ = source->log2_unit();
    auto matrix = stored.matrix();
    store_pairs(*source, 0, matrix, execution);
    execution.for_each(strata.count(), strata.count() >= 8, [&](Index s) {
      auto rows = strata.part(matrix, s);
      auto own = rows.middleCols(strata.begin(s), strata.size(s));
      RowMatrix within = own;
      within.diagonal().setZero();
      own.setZero();
      if (features_ == nullptr) {
        Eigen::VectorXd means = Eigen::VectorXd::Zero(matrix.cols());
        for (Index i = 0; i < rows.rows(); ++i) add_to(means.data(), &rows(i, 0), means.size());
        means /= static_cast<double>(rows.rows());
        for (Index i = 0; i < rows.rows(); ++i) {
          Eigen::VectorXd::Map(&rows(i, 0), means.size()) -= means;
          for (Index t = 0; t < strata.count(); ++t) {
            auto row = Eigen::ArrayXd::Map(&rows(i, strata.begin(t)), strata.size(t));
            row = weight_ * (row - row.mean());
          }
        }
      } else {
        const Eigen::MatrixXd own_features = strata.part(features_->values, s).transpose();
        rows = -weight_ * std::exp2(features_->log2_unit - log2_unit_) *
               product(features_->values, own_features).transpose();
        own.setZero();
      }
      if (strata.size(s) >= 4) centre_matrix(within, Form::unbiased, own, execution);
    });
  }

  void prepare_formula(const Variable& variable, Execution& execution) {
    log2_unit_ = features_->log2_unit;
    by_row_ = features_->values;
    shifts_.resize(by_row_.rows());
    for (Index i = 0; i < shifts_.size(); ++i) shifts_[i] = -by_row_.row(i).dot(by_row_.row(i));
    if (!features_->is_exact)
      line_ =
          Eigen::VectorXd::Map(variable.data.as<double>(), shifts_.size()) * std::exp2(-log2_unit_);
    execution.for_each(strata_->count(), false, [&](Index s) {
      auto sums = strata_->part(shifts_, s);
      if (line_.size() > 0) {
        const RowSums distances =
            sum_rows_by_summary({strata_->part(line_, s), variable.geometry}, {}, execution);
        sums = distances.rows * -std::exp2(distances.log2_unit);
      }
      if (sums.size() >= 4) sums = centring_shifts(sums, sums.sum(), sums.size(), Form::unbiased);
    });
  }

  [[nodiscard]] double kernel(Row i, Row j) const {
    const Buffer<Row>& codes = strata_->codes().codes;
    if (codes[i] != codes[j]) return weight_ * by_row_.row(i).dot(by_row_.row(j));
    if (i == j || strata_->size(codes[i]) < 4) return 0;
    const double raw =
        line_.size() > 0 ? -std::abs(line_[i] - line_[j]) : by_row_.row(i).dot(by_row_.row(j));
    return raw - shifts_[i] - shifts_[j];
  }

  const Stratification* strata_;
  double weight_;
  const RowFeatures* features_ = nullptr;
  double log2_unit_ = 0;
  std::optional<PaddedMatrix> stored_;
  // For the formula: the features, the values of a line, and the shifts that U-centre.
  RowMatrix by_row_;
  Eigen::VectorXd line_;
  Eigen::VectorXd shifts_;
  std::unique_ptr<Geometry> geometry_;
  std::unique_ptr<Margin> margin_;
};

}  // namespace depstat
