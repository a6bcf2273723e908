// The d-variable HSIC (Pfister, Bühlmann, Schölkopf and Peters 2018): the squared MMD between
// the joint distribution and the product of all the marginals, under the product kernel.
#pragma once

#include "depstat/engines/product_sums.hpp"
#include "depstat/statistics/dependence.hpp"

namespace depstat {

/// Past two variables, centring no longer hides the u in -k_ij = a_ij - u_i - u_j.
struct ShiftedVariable {
  Variable variable;
  std::span<const double> shifts;  ///< Empty for none.
};

/// Owns the negated kernels of some variables.
class KernelSources {
 public:
  KernelSources(std::span<const ShiftedVariable> variables, Execution& execution) {
    for (const auto& [variable, shifts] : variables) {
      check_rows(std::array{variables[0].variable, variable}, {});
      owners_.push_back(variable.every_pair(Form::literal, execution));
      if (!shifts.empty()) {
        const PairSource& base = *owners_.back();
        const Eigen::VectorXd scaled =
            Eigen::VectorXd::Map(shifts.data(), base.size()) * std::exp2(-base.log2_unit());
        owners_.push_back(std::make_unique<ShiftedPairs>(base, scaled));
      }
      sources_.push_back(owners_.back().get());
    }
  }

  [[nodiscard]] Sources sources() const { return sources_; }

 private:
  std::vector<std::unique_ptr<PairSource>> owners_;
  std::vector<const PairSource*> sources_;
};

struct JointHsic {
  Scaled statistic;
  double magnitude = 0;  ///< Of the terms that cancel in it.
};

/// The sources hold the kernels negated, in Form::literal. O(n²) time and O(n) memory.
inline JointHsic joint_hsic(Sources sources, Weights weights, Execution& execution) {
  const Index size = sources[0]->size();
  const auto n = static_cast<double>(size);
  ProductSums sums(std::ssize(sources), size, weights);
  sums.finish(reduce_pairs(sources, sums, execution), {.form = Form::literal, .weights = weights});
  double marginal = 1;
  Eigen::ArrayXd mixed = weight_vector(weights, size);
  double log2_unit = 0;
  for (Index s = 0; s < std::ssize(sources); ++s) {
    marginal *= sums.factor(s).total(0) / n / n;
    mixed *= sums.factor(s).row_sums().col(0).array() / n;
    log2_unit += sources[s]->log2_unit();
  }
  const double joint = sums.product().total(0) / n / n;
  const double value = (joint + marginal - (2 * mixed.mean())) * (sources.size() % 2 == 0 ? 1 : -1);
  const double magnitude = std::abs(joint) + std::abs(marginal);
  return {.statistic = {.value = snap_to_zero(value, magnitude), .log2_unit = log2_unit},
          .magnitude = magnitude};
}

}  // namespace depstat
