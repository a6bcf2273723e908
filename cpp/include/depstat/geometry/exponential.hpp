// The Gaussian and Laplace kernels.
#pragma once

#include <numbers>
#include <stdexcept>

#include "depstat/geometry/norm_geometry.hpp"

namespace depstat {

/// -2^(-rate * norm).
struct ExponentialProfile {
  double rate = 1;
  double offset = 0;
  [[gnu::always_inline]] simd::Pack operator()(simd::Pack norm, bool /*alternate*/) const {
    return -simd::exp2_minus(norm * -rate, -offset);
  }
};

/// Below 2 to minus this, a product of a few kernel values could underflow.
inline constexpr double faint_bits = 200;

/// Up to here the pairs of a column under the Gaussian kernel cost no more than its summary.
inline constexpr Index most_rows_without_bell = 1024;

namespace detail {

/// -2^(-rate * norm) off the diagonal, in units of its value at the norm `nearest`.
class FaintPairs final : public PairSource {
 public:
  FaintPairs(std::unique_ptr<PairSource> norms, double rate, double nearest)
      // The unit stops far below any double, while sums of units are still precise.
      : PairSource(norms->size(), std::max(-rate * nearest, -0x1p14), norms->filling()),
        norms_(std::move(norms)),
        profile_{.rate = rate},
        nearest_(nearest) {}

  void fill(const Block& block, double* out) const override {
    norms_->fill(block, out);
    for (Index r = 0; r < block.rows; ++r) {
      for (Index at = r * tile_size; at < (r * tile_size) + block.cols; at += simd::lanes) {
        const simd::Pack beyond = simd::max(simd::load(out + at) - nearest_, simd::Pack{});
        simd::store(out + at, profile_(beyond, false));
      }
    }
  }

 private:
  std::unique_ptr<PairSource> norms_;
  ExponentialProfile profile_;
  double nearest_;
};

/// The least entry off the diagonal, or 0 as soon as one is below `near`.
inline double least_entry(const PairSource& source, double near, Execution& execution) {
  double least = std::numeric_limits<double>::max();
  Buffer<double> strip(block_unit * tile_size);
  for (Index top = 0; top < source.size(); top += block_unit) {
    for (Index left = top; left < source.size(); left += tile_size) {
      execution.checkpoint();
      const Block block{top, left, block_unit,
                        round_up(std::min(tile_size, source.size() - left), block_unit)};
      source.fill(block, strip.data());
      const Block real = block.within(source.size());
      for (Index r = 0; r < real.rows; ++r) {
        const Index first = std::max<Index>(0, top + r + 1 - left);
        if (first >= real.cols) continue;
        const auto row = Eigen::ArrayXd::Map(&strip[(r * tile_size) + first], real.cols - first);
        least = std::min(least, row.minCoeff());
      }
      if (least < near) return 0;
    }
  }
  return least;
}

}  // namespace detail

/// exp(-(d / bandwidth)^Power / Power), where d^Power is the Norm.
template <class Norm, int Power>
class ExponentialKernel final : public NormGeometryOf<ExponentialKernel<Norm, Power>, Norm> {
 public:
  explicit ExponentialKernel(double bandwidth) : bandwidth_(bandwidth) {
    if (!std::isfinite(bandwidth) || bandwidth <= 0) {
      throw std::invalid_argument("the bandwidth must be positive and finite");
    }
  }

  [[nodiscard]] Structure structure(const DataView& data) const override {
    if (data.cols() != 1 || (Power == 2 && data.rows() <= most_rows_without_bell)) return {};
    return {.kind = Power == 1 ? Structure::Kind::decay : Structure::Kind::bell,
            .parameter = bandwidth_};
  }

  template <class Table>
  std::unique_ptr<PairSource> pairs_of(Table& table, Form form, Execution& execution) const {
    const bool far_rows = table.spread() > 0x1p16 * bandwidth_;
    table.normalise(execution, bandwidth_);
    // Far beyond the spread the kernel is linear in the norm, and further width is only a factor.
    const int width_bits = std::ilogb(bandwidth_) - table.log2_unit();
    const int surplus = form == Form::literal ? 0 : std::max(0, width_bits - 64);
    const double width = std::ldexp(bandwidth_, -table.log2_unit() - surplus);
    ExponentialProfile profile{
        .rate = std::min(std::numbers::log2e / Power / std::pow(width, Power), 0x1p1020)};
    profile.offset = typical_value<Norm>(table, profile, form);
    if (form == Form::unbiased && -profile.offset < std::exp2(-faint_bits)) {
      auto norms = norm_pairs<Norm>(table, IdentityProfile{}, 0, far_rows, execution);
      const double nearest = detail::least_entry(*norms, faint_bits / profile.rate, execution);
      return std::make_unique<detail::FaintPairs>(std::move(norms), profile.rate, nearest);
    }
    return norm_pairs<Norm>(table, profile, -Power * surplus, far_rows, execution);
  }

 private:
  double bandwidth_;
};

using Gaussian = ExponentialKernel<SquaredNorm, 2>;
using Laplace = ExponentialKernel<AbsoluteNorm, 1>;

}  // namespace depstat
