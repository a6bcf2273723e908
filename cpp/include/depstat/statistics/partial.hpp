// Partial distance covariance and correlation (Székely and Rizzo 2014): the U-centred matrices of
// x and y, each less its projection on that of z.
#pragma once

#include "depstat/geometry/selection.hpp"
#include "depstat/statistics/dependence.hpp"

namespace depstat {
namespace detail {

/// a - slope * b, in the units of a. The slope is that between their true values.
class RemainderPairs final : public PairSource {
 public:
  RemainderPairs(std::unique_ptr<PairSource> a, std::shared_ptr<PairSource> b, const Scaled& slope)
      : PairSource(a->size(), a->log2_unit(), std::max(a->filling(), b->filling())),
        a_(std::move(a)),
        b_(std::move(b)),
        slope_(slope.value * std::exp2(slope.log2_unit + b_->log2_unit() - log2_unit())) {}

  void fill(const Block& block, double* out) const override {
    Buffer<double> other(block.rows * tile_size);
    a_->fill(block, out);
    b_->fill(block, other.data());
    for (Index r = 0; r < block.rows; ++r) {
      for (Index c = r * tile_size; c < (r * tile_size) + block.cols; ++c)
        out[c] -= slope_ * other[c];
    }
  }

 private:
  std::unique_ptr<PairSource> a_;
  std::shared_ptr<PairSource> b_;
  double slope_;
};

}  // namespace detail

/// The projection of variable v on z, as a multiple of z's matrix. Its value is that between the
/// units of the two.
inline Scaled slope_on_z(const JointSums<3>& sums, std::size_t v) {
  const Dependence with_z = sums.between(v, 2);
  return {.value = with_z.yy == 0 ? 0 : with_z.xy / with_z.yy,
          .log2_unit = sums.own[v].log2_unit - sums.own[2].log2_unit};
}

/// `sums` are the U sums of the variables x, y and z.
///
/// If z leaves almost nothing of x or y, those sums cancel, and a pass over the remainders
/// themselves follows. Past 50,000 rows of summaries that is too slow, and a remainder below 1e-11
/// counts as nothing.
inline Dependence partial_dependence(const std::array<Variable, 3>& variables,
                                     const JointSums<3>& sums, Execution& execution) {
  const Dependence whole = sums.between(0, 1);
  const double xz = sums.between(0, 2).correlation();
  const double yz = sums.between(1, 2).correlation();
  Dependence result = whole;
  result.xy -= xz * yz * whole.ceiling();
  result.xx *= 1 - (xz * xz);
  result.yy *= 1 - (yz * yz);
  double rounding = 1e-11;
  // Small remainders need a pass over their own pairs, which takes seconds beyond so many rows.
  constexpr double small_remainder = 1e-5;
  constexpr Index most_rows_by_pairs = 50'000;
  if (1 - std::max(xz * xz, yz * yz) < small_remainder &&
      (sums.rows <= most_rows_by_pairs || !use_summaries(variables, Algorithm::automatic))) {
    const std::shared_ptr<PairSource> z = variables[2].every_pair(sums.form, execution);
    const detail::RemainderPairs x(variables[0].every_pair(sums.form, execution), z,
                                   slope_on_z(sums, 0));
    const detail::RemainderPairs y(variables[1].every_pair(sums.form, execution), z,
                                   slope_on_z(sums, 1));
    const Dependence direct = sums_by_pairs(std::array<const PairSource*, 2>{&x, &y},
                                            {.form = sums.form, .weights = {}}, execution)
                                  .between(0, 1);
    const double x_unit = std::exp2(x.log2_unit() - sums.own[0].log2_unit);
    const double y_unit = std::exp2(y.log2_unit() - sums.own[1].log2_unit);
    result.xy = direct.xy * x_unit * y_unit;
    result.xx = direct.xx * x_unit * x_unit;
    result.yy = direct.yy * y_unit * y_unit;
    rounding = 1e-22;
  }
  if (result.xx <= rounding * whole.xx) result.xx = 0;
  if (result.yy <= rounding * whole.yy) result.yy = 0;
  return result;
}

/// What z leaves of a variable's matrix, before U-centring. It borrows both, and its data is a
/// column of row numbers.
class Remainder final : public RowLookup {
 public:
  Remainder(const Variable& whole, const Variable& z, const Scaled& slope, Execution& execution)
      : RowLookup(whole, execution), z_(z, execution), slope_(slope) {}

  [[nodiscard]] std::unique_ptr<PairSource> pairs(const DataView& data, Form form,
                                                  Execution& execution) const override {
    return std::make_unique<detail::RemainderPairs>(RowLookup::pairs(data, form, execution),
                                                    z_.pairs(data, form, execution), slope_);
  }

  [[nodiscard]] bool is_foreign() const override {
    return RowLookup::is_foreign() || z_.is_foreign();
  }

 private:
  RowLookup z_;
  Scaled slope_;
};

}  // namespace depstat
