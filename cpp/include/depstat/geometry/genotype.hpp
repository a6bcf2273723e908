#pragma once

#include <stdexcept>
#include <string>

#include "depstat/geometry/discrete.hpp"

namespace depstat {

inline void check_genotypes(std::span<const double> values) {
  for (const double value : values) {
    if (value == 0 || value == 1 || value == 2) continue;
    throw std::invalid_argument("the Genotype metric needs allele counts 0, 1 or 2, but met " +
                                std::to_string(value));
  }
}

/// On allele counts: d(0, 1) = d(1, 2) = 1 and d(0, 2) = b, for b in [0, 4].
class Genotype final : public Geometry {
 public:
  explicit Genotype(double b) : b_(b) {
    if (std::isnan(b) || b < 0 || b > 4) throw std::invalid_argument("b must lie in [0, 4]");
  }

  [[nodiscard]] Structure structure(const DataView& data) const override {
    if (data.cols() != 1) throw std::invalid_argument("the Genotype metric takes one column");
    return {.kind = Structure::Kind::genotype, .parameter = b_};
  }

  [[nodiscard]] std::unique_ptr<PairSource> pairs(const DataView& data, Form /*form*/,
                                                  Execution& execution) const override {
    const StepProfile profile{structure(data).parameter};
    const Columns table(data, execution);
    check_genotypes(table.column(0));
    return norm_pairs<AbsoluteNorm>(table, profile, 0, true, execution);
  }

 private:
  double b_;
};

}  // namespace depstat
