#pragma once

#include <stdexcept>

#include "depstat/geometry/norm_geometry.hpp"

namespace depstat {

/// |x - x'|^exponent, for an exponent in (0, 2].
class Euclidean final : public NormGeometryOf<Euclidean, SquaredNorm> {
 public:
  explicit Euclidean(double exponent = 1) : exponent_(exponent) {
    if (std::isnan(exponent) || exponent <= 0 || exponent > 2) {
      throw std::invalid_argument("the exponent must lie in (0, 2]");
    }
  }

  [[nodiscard]] Structure structure(const DataView& data) const override {
    if (exponent_ == 1 && data.cols() == 1) return {.kind = Structure::Kind::line};
    // O(n d²) beats O(n² d) only for tall tables.
    if (exponent_ == 2 && 2 * data.cols() <= data.rows()) return {.kind = Structure::Kind::squared};
    return {};
  }

  [[nodiscard]] double length_power() const override { return exponent_; }

  template <class Table>
  std::unique_ptr<PairSource> pairs_of(Table& table, Form form, Execution& execution) const {
    table.normalise(execution);
    const auto make = [&]<class Norm>(Norm /*norm*/, auto profile) {
      profile.offset = typical_value<Norm>(table, profile, form);
      Patches patches;
      if (form == Form::unbiased)
        patches = outlier_patches(table, exponent_, profile.offset, execution);
      return patched(
          norm_pairs<Norm>(table, profile, exponent_ * table.log2_unit(), exponent_ < 1, execution),
          std::move(patches));
    };
    if (exponent_ == 2) return make(SquaredNorm{}, IdentityProfile{});
    if (table.cols() == 1) {
      return exponent_ == 1 ? make(AbsoluteNorm{}, IdentityProfile{})
                            : make(AbsoluteNorm{}, PowerProfile{.exponent = exponent_});
    }
    return exponent_ == 1 ? make(SquaredNorm{}, RootProfile{})
                          : make(SquaredNorm{}, PowerProfile{.exponent = exponent_ / 2});
  }

 private:
  double exponent_;
};

}  // namespace depstat
