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
    if (Power != 1 || data.cols() != 1) return {};
    return {.kind = Structure::Kind::decay, .parameter = bandwidth_};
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
    return norm_pairs<Norm>(table, profile, -Power * surplus, far_rows, execution);
  }

 private:
  double bandwidth_;
};

using Gaussian = ExponentialKernel<SquaredNorm, 2>;
using Laplace = ExponentialKernel<AbsoluteNorm, 1>;

}  // namespace depstat
