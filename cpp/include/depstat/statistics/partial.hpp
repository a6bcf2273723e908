// Partial distance covariance and correlation (Székely and Rizzo 2014): the U-centred matrices of
// x and y, each less its projection on that of z.
#pragma once

#include "depstat/statistics/dependence.hpp"

namespace depstat {
namespace detail {

/// a - slope * b, in the units of a.
class RemainderPairs final : public PairSource {
 public:
  RemainderPairs(const PairSource& a, const PairSource& b, double slope)
      : PairSource(a.size(), a.log2_unit(), std::max(a.filling(), b.filling())),
        a_(&a),
        b_(&b),
        slope_(slope) {}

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
  const PairSource* a_;
  const PairSource* b_;
  double slope_;
};

}  // namespace detail

/// The projection of variable v on z, as a multiple of z's matrix, each in its own unit.
inline double slope_on_z(const JointSums<3>& sums, std::size_t v) {
  const Dependence with_z = sums.between(v, 2);
  return with_z.yy == 0 ? 0 : with_z.xy / with_z.yy;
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
  if (1 - std::max(xz * xz, yz * yz) < 1e-5 &&
      (sums.rows <= 50'000 || !use_summaries(variables, Algorithm::automatic))) {
    const auto z = variables[2].every_pair(sums.form, execution);
    std::array<std::unique_ptr<PairSource>, 2> plain;
    std::array<std::unique_ptr<PairSource>, 2> remainders;
    std::array<double, 2> to_own_unit{};
    for (std::size_t v = 0; v < 2; ++v) {
      plain[v] = variables[v].every_pair(sums.form, execution);
      to_own_unit[v] = std::exp2(plain[v]->log2_unit() - sums.own[v].log2_unit);
      const double slope =
          slope_on_z(sums, v) * std::exp2(z->log2_unit() - sums.own[2].log2_unit) / to_own_unit[v];
      remainders[v] = std::make_unique<detail::RemainderPairs>(*plain[v], *z, slope);
    }
    const std::array<const PairSource*, 2> sources{remainders[0].get(), remainders[1].get()};
    const Dependence direct =
        sums_by_pairs(sources, {.form = sums.form, .weights = {}}, execution).between(0, 1);
    result.xy = direct.xy * to_own_unit[0] * to_own_unit[1];
    result.xx = direct.xx * to_own_unit[0] * to_own_unit[0];
    result.yy = direct.yy * to_own_unit[1] * to_own_unit[1];
    rounding = 1e-22;
  }
  if (result.xx <= rounding * whole.xx) result.xx = 0;
  if (result.yy <= rounding * whole.yy) result.yy = 0;
  return result;
}

}  // namespace depstat
