// Gower's distance, between rows of labels and numbers.
#pragma once

#include "depstat/geometry/mismatch.hpp"

namespace depstat {

/// The mismatch to the power `exponent`, where the last `numbers` columns add their absolute
/// differences. That is Gower's distance times the number of columns, once the caller has divided
/// the numbers by their ranges.
class Gower final : public Geometry {
 public:
  explicit Gower(Index numbers, double exponent = 1) : numbers_(numbers), exponent_(exponent) {
    if (std::isnan(exponent) || exponent <= 0 || exponent > 1)
      throw std::invalid_argument("the exponent must lie in (0, 1]");
  }

  [[nodiscard]] double length_power() const override { return exponent_; }

  [[nodiscard]] std::unique_ptr<PairSource> pairs(const DataView& data, Form /*form*/,
                                                  Execution& execution) const override {
    const auto make = [&]<class Profile>(Profile profile) -> std::unique_ptr<PairSource> {
      return std::make_unique<MismatchPairs<Profile>>(data, numbers_, Steps::absolute, profile,
                                                      execution);
    };
    if (exponent_ == 1) return make(IdentityProfile{});
    return exponent_ == 0.5 ? make(RootProfile{}) : make(PowerProfile{.exponent = exponent_});
  }

 private:
  Index numbers_;
  double exponent_;
};

}  // namespace depstat
