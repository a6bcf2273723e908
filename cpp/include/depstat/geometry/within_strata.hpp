// A variable with the differences between strata taken out.
#pragma once

#include <functional>
#include <memory>

#include "depstat/geometry/selection.hpp"
#include "depstat/geometry/semimetric.hpp"
#include "depstat/support/row_codes.hpp"

namespace depstat {

/// Entry (s, i) is the sum of term(a_ij) over the rows j of stratum s.
template <class Term>
Eigen::MatrixXd sums_by_stratum(const PairSource& source, const RowCodes& strata, Term term,
                                Execution& execution) {
  const Index size = source.size();
  const Index step = source.strip_rows();
  Eigen::MatrixXd sums(strata.distinct, size);
  execution.run_workers(ceil_div(size, tile_size), !source.is_foreign(), [&] {
    return [&, strip = Buffer<double>(step * tile_size),
            part = Eigen::MatrixXd()](Index band) mutable {
      const Index left = band * tile_size;
      const Index cols = std::min(tile_size, size - left);
      part.setZero(cols, strata.distinct);
      for (Index top = 0; top < size; top += step) {
        if (top % tile_size == 0) execution.checkpoint();
        const Index rows = std::min(step, size - top);
        source.fill({top, left, round_up(rows, block_unit), round_up(cols, block_unit)},
                    strip.data());
        for (Index r = 0; r < rows; ++r) {
          double* totals = part.col(strata.codes[top + r]).data();
          for (Index c = 0; c < cols; ++c) totals[c] += term(strip[(r * tile_size) + c]);
        }
      }
      sums.middleCols(left, cols) = part.transpose();
    };
  });
  return sums;
}

/// Entry (s, t) is the sum of the columns of stratum t.
inline Eigen::MatrixXd merge_columns(const Eigen::MatrixXd& table, const RowCodes& strata) {
  Eigen::MatrixXd merged = Eigen::MatrixXd::Zero(table.rows(), strata.distinct);
  for (Index i = 0; i < table.cols(); ++i) merged.col(strata.codes[i]) += table.col(i);
  return merged;
}

/// What centres every block of the matrix, between two strata or within one, on its own. Blocks
/// within a stratum also lose their trace, which no permutation within the strata moves.
struct BlockCentring {
  const RowCodes* strata;
  Eigen::VectorXd sizes;
  Eigen::MatrixXd shifts;  ///< Entry (i, j) loses (stratum of j, i) and (stratum of i, j).
  Eigen::VectorXd ridges;  ///< By stratum, what the diagonal loses besides.
  double log2_unit;

  /// Borrows the strata, each of which has two rows at least.
  BlockCentring(const Variable& variable, const RowCodes& labels, Execution& execution)
      : strata(&labels),
        sizes(merge_columns(Eigen::MatrixXd::Ones(1, labels.codes.size()), labels).transpose()) {
    const Semimetric source(variable, execution);
    log2_unit = source.log2_unit();
    shifts = sums_by_stratum(source, labels, std::identity{}, execution);
    shifts.array().colwise() /= sizes.array();
    Eigen::MatrixXd means = merge_columns(shifts, labels);
    means.array().rowwise() /= sizes.array().transpose();
    ridges = -means.diagonal().array() * sizes.array() / (sizes.array() - 1);
    means.diagonal() += ridges.cwiseQuotient(sizes);
    for (Index i = 0; i < shifts.cols(); ++i) shifts.col(i) -= means.col(labels.codes[i]) / 2;
  }
};

/// The centred blocks, with entry (i, j) times the scales of the strata of i and j. Its data is a
/// column of row numbers.
class WithinStrata final : public RowLookup {
 public:
  /// Borrows the variable and its centring.
  WithinStrata(const Variable& variable, const BlockCentring& centring, Eigen::VectorXd scales,
               Execution& execution)
      : RowLookup(variable, execution), centring_(&centring), scales_(std::move(scales)) {}

  [[nodiscard]] std::unique_ptr<PairSource> pairs(const DataView& data, Form /*form*/,
                                                  Execution& execution) const override {
    return std::make_unique<Pairs>(*this, RowLookup::pairs(data, Form::biased, execution),
                                   rows_in(data, execution), execution);
  }

 private:
  class Pairs final : public PairSource {
   public:
    Pairs(const WithinStrata& owner, std::unique_ptr<PairSource> base, Buffer<Row> rows,
          Execution& execution)
        : PairSource(rows.size(), owner.centring_->log2_unit, base->filling()),
          centring_(owner.centring_),
          base_(std::move(base), execution),
          rows_(std::move(rows)),
          codes_(gather(centring_->strata->codes.data(), rows_.span(), execution)),
          scales_(gather(owner.scales_.data(), codes_.span(), execution)) {}

    void fill(const Block& block, double* out) const override {
      base_.fill(block, out);
      const auto [top, left, rows, cols, upper] = block.within(size());
      const double factor = std::exp2(base_.log2_unit() - log2_unit());
      const Eigen::MatrixXd& shifts = centring_->shifts;
      for (Index i = top; i < top + rows; ++i, out += tile_size) {
        const double* own = &shifts(0, rows_[i]);
        const double* others = &shifts(codes_[i], 0);
        for (Index j = left; j < left + cols; ++j) {
          out[j - left] =
              scales_[i] * scales_[j] *
              ((factor * out[j - left]) - (own[codes_[j]] + others[rows_[j] * shifts.rows()]));
        }
        if (i >= left && i < left + cols)
          out[i - left] -= scales_[i] * scales_[i] * centring_->ridges[codes_[i]];
      }
    }

   private:
    const BlockCentring* centring_;
    Semimetric base_;
    Buffer<Row> rows_;
    Buffer<Row> codes_;
    Buffer<double> scales_;
  };

  const BlockCentring* centring_;
  Eigen::VectorXd scales_;
};

}  // namespace depstat
