// A substitute for a kernel that would hide the evidence of a joint test.
//
// The d-variable HSIC multiplies the kernels as they are. One that is almost constant, as under an
// offset or a wide bandwidth, leaves its variable no weight. One that is almost diagonal, as under
// a narrow bandwidth or an outlier, even lowers the statistic when the other variables depend on
// each other. The test takes 1 + A / rms(A) in their place, where A is the centred matrix. That
// choice looks at one variable alone, so the test stays exact.
#pragma once

#include <memory>

#include "depstat/inference/margins/margin.hpp"

namespace depstat {
namespace detail {

/// The negated 1 + A / rms(A), in units of rms(A). The U form has no diagonal, and gets 1 there.
class StandardisedPairs final : public PairSource {
 public:
  StandardisedPairs(std::unique_ptr<PairSource> base, Form form, double log2_rms,
                    Execution& execution)
      : PairSource(base->size(), log2_rms, base->filling()),
        base_(std::move(base)),
        centred_(*base_, shifts(*base_, form, execution)),
        factor_(std::exp2(base_->log2_unit() - log2_rms)),
        form_(form) {}

  void fill(const Block& block, double* out) const override {
    centred_.fill(block, out);
    for (Index r = 0; r < block.rows; ++r) {
      double* row = out + (r * tile_size);
      const Index own = block.top + r - block.left;
      if (form_ == Form::unbiased && own >= 0 && own < block.cols) row[own] = 0;
      for (Index c = 0; c < block.cols; ++c) row[c] = (row[c] * factor_) - 1;
    }
  }

 private:
  static Eigen::VectorXd shifts(const PairSource& base, Form form, Execution& execution) {
    const auto sums = sum_pairs(std::array{&base}, {.form = form, .weights = {}}, execution);
    return centring_shifts(sums.row_sums(), sums.total(0), base.size(), form);
  }

  std::unique_ptr<PairSource> base_;
  ShiftedPairs centred_;
  double factor_;
  Form form_;
};

}  // namespace detail

/// It borrows the variable, whose centred matrix must not be 0. Its data is any order of all the
/// row numbers.
class StandardisedKernel final : public RowLookup {
 public:
  StandardisedKernel(const Variable& whole, Form form, const Scaled& mean_square,
                     Execution& execution)
      : RowLookup(whole, execution),
        numbers_(row_range(0, whole.data.rows(), execution)),
        form_(form),
        log2_rms_((std::log2(mean_square.value) + mean_square.log2_unit) / 2) {}

  [[nodiscard]] Variable variable() const { return of(numbers_.span()); }

  [[nodiscard]] std::unique_ptr<PairSource> pairs(const DataView& data, Form /*form*/,
                                                  Execution& execution) const override {
    std::unique_ptr<PairSource> base = RowLookup::pairs(data, form_, execution);
    // A large constant would round the centring shifts, differently in each order of the rows.
    if (form_ == Form::biased) base = std::make_unique<Semimetric>(std::move(base), execution);
    return std::make_unique<detail::StandardisedPairs>(std::move(base), form_, log2_rms_,
                                                       execution);
  }

 private:
  Buffer<Row> numbers_;
  Form form_;
  double log2_rms_;
};

/// Null for a constant. Without `has_pairs`, the diagonal is known to outweigh the other entries.
/// The result borrows from the margin.
inline std::unique_ptr<StandardisedKernel> centred_kernel(Margin& margin, bool has_pairs,
                                                          Execution& execution) {
  Margin& pulled = margin.without_outliers(execution);
  const Variable& variable = pulled.original();
  const bool keeps_diagonal =
      margin.size() < 4 || (has_pairs && !pulled.has_dominant_diagonal(execution));
  // Where the U-centred matrix is 0, the diagonal is all there is.
  for (const Form form : {Form::unbiased, Form::biased}) {
    if (form == Form::unbiased && keeps_diagonal) continue;
    const Scaled mean_square = centred_mean_square(variable, form, execution);
    if (mean_square.value > 0)
      return std::make_unique<StandardisedKernel>(variable, form, mean_square, execution);
  }
  return nullptr;
}

/// Null if the kernel serves as it is. `sums` and `diagonal_squares` are those of its literal
/// matrix.
inline std::unique_ptr<StandardisedKernel> standardised_if_needed(Margin& margin,
                                                                  const OwnSums& sums,
                                                                  double diagonal_squares,
                                                                  Execution& execution) {
  // As with an offset of 32 deviations, or a bandwidth of as many. An overflow fails this too.
  const bool varies = variance(sums, margin.size(), Form::biased, 0x1p-20) > 0;
  // As with a bandwidth so narrow that few rows have a neighbour within it.
  const bool has_pairs = sums.squares.entries - diagonal_squares > diagonal_squares / 16;
  if (varies && has_pairs && &margin.without_outliers(execution) == &margin) return nullptr;
  return centred_kernel(margin, has_pairs, execution);
}

}  // namespace depstat
