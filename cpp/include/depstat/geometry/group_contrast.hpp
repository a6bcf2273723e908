#pragma once

#include <span>

#include "depstat/geometry/precomputed.hpp"

namespace depstat {

/// The kernel on group numbers whose covariance with a variable, times n², is the k-sample energy
/// statistic: the sum of n_g n_h / (n_g + n_h) times the energy distance, over pairs of groups.
class GroupContrast final : public Geometry {
 public:
  explicit GroupContrast(std::span<const Index> sizes) : kernel_(sizes.size(), sizes.size()) {
    for (Index g = 0; g < kernel_.rows(); ++g) {
      double own = 0;
      for (Index h = 0; h < kernel_.rows(); ++h) {
        kernel_(g, h) = -1 / static_cast<double>(sizes[g] + sizes[h]);
        if (h != g)
          own -= kernel_(g, h) * static_cast<double>(sizes[h]) / static_cast<double>(sizes[g]);
      }
      kernel_(g, g) = own;
    }
  }

  [[nodiscard]] Structure structure(const DataView& /*data*/) const override {
    if (kernel_.rows() > 16) return {};
    return {.kind = Structure::Kind::table, .table = &kernel_};
  }

  [[nodiscard]] std::unique_ptr<PairSource> pairs(const DataView& data, Form /*form*/,
                                                  Execution& execution) const override {
    const Buffer<double> groups = to_doubles(data, execution);
    const auto look_up = [this](std::span<const Row> rows, std::span<const Row> cols, double* out) {
      for (const Row g : rows) {
        std::ranges::transform(cols, out, [&](Row h) { return kernel_(h, g); });
        out += tile_size;
      }
    };
    return std::make_unique<detail::GivenPairs>(
        GivenValues{.entries = look_up, .magnitude = kernel_.maxCoeff(), .sense = Sense::kernel},
        generate<Row>(data.rows(), execution, [&](Index i) { return groups[i]; }));
  }

 private:
  Eigen::MatrixXd kernel_;
};

}  // namespace depstat
