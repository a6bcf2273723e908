#include "bindings.hpp"
#include "depstat/statistics/energy.hpp"
#include "depstat/statistics/joint_hsic.hpp"
#include "depstat/statistics/partial.hpp"
#include "depstat/statistics/witness.hpp"

namespace depstat::bindings {
namespace {

double present(const Dependence& dependence, bool normalised, bool rooted) {
  const Scaled square =
      normalised ? Scaled{.value = dependence.correlation()} : dependence.covariance();
  return (rooted ? root(square) : square).to_double();
}

double dependence_of(const BoundVariable& x, const BoundVariable& y, bool normalised, bool rooted,
                     bool unbiased, const OptionalDoubles& weights, std::string_view algorithm,
                     int threads) {
  const Options chosen = options(unbiased, weights, algorithm);
  return without_gil(threads, [&, a = variable(x), b = variable(y)](Execution& execution) {
    return present(dependence(a, b, chosen, execution), normalised, rooted);
  });
}

double partial_of(const BoundVariable& x, const BoundVariable& y, const BoundVariable& z,
                  bool normalised, std::string_view algorithm, int threads) {
  const Options chosen = options(true, {}, algorithm);
  const std::array variables{variable(x), variable(y), variable(z)};
  return without_gil(threads, [&](Execution& execution) {
    const JointSums<3> sums = joint_sums(variables, chosen, execution);
    return present(partial_dependence(variables, sums, execution), normalised, false);
  });
}

double energy_of(const BoundVariable& pooled, Index size_a, bool unbiased,
                 const OptionalDoubles& weights, std::string_view algorithm, int threads) {
  const Options chosen = options(unbiased, weights, algorithm);
  return without_gil(threads, [&, rows = variable(pooled)](Execution& execution) {
    return energy_distance(rows, size_a, chosen, execution).to_double();
  });
}

double joint_hsic_of(const std::vector<BoundVariable>& bound,
                     const std::vector<BoundShifts>& shifts, const OptionalDoubles& weights,
                     int threads) {
  const std::vector<ShiftedVariable> variables = shifted_variables(bound, shifts);
  return without_gil(threads, [&, w = weights_of(weights)](Execution& execution) {
    const MergedKernels merged(variables, w, execution);
    return refine_joint_hsic(joint_hsic(merged, execution), merged.variables(), merged.weights(),
                             execution)
        .to_double();
  });
}

/// The U forms of x with y, of x and of y, and the units of the two matrices.
py::tuple covariances_of(const BoundVariable& x, const BoundVariable& y, std::string_view algorithm,
                         int threads) {
  const Options chosen = options(true, {}, algorithm);
  const std::array variables{variable(x), variable(y)};
  const JointSums<2> sums = without_gil(
      threads, [&](Execution& execution) { return joint_sums(variables, chosen, execution); });
  const Dependence found = sums.between(0, 1);
  return py::make_tuple(std::array{found.xy, found.xx, found.yy},
                        std::array{sums.own[0].log2_unit, sums.own[1].log2_unit});
}

/// How many rows an exact statistic takes the pairs of.
Index paired_rows(const BoundVariable& x, const BoundVariable& y, int threads) {
  const std::array variables{variable(x), variable(y)};
  if (use_summaries(variables, Algorithm::automatic)) return 0;
  return without_gil(threads, [&](Execution& execution) {
    const auto merged = MergedRows::of(variables, {}, execution);
    return merged ? merged->size() : variables[0].data.rows();
  });
}

Doubles witness_of(const BoundVariable& pooled, Index size_a, int threads) {
  const RowSums sums = without_gil(threads, std::bind_front(witness, variable(pooled), size_a));
  Doubles result(sums.rows.size());
  Eigen::VectorXd::Map(result.mutable_data(), result.size()) =
      sums.rows * Scaled{.value = 1, .log2_unit = sums.log2_unit}.to_double();
  return result;
}

}  // namespace

void register_statistics(py::module_& module) {
  module.def("dependence", dependence_of);
  module.def("partial_dependence", partial_of);
  module.def("energy_distance", energy_of);
  module.def("joint_hsic", joint_hsic_of);
  module.def("covariances", covariances_of);
  module.def("paired_rows", paired_rows);
  module.def("witness", witness_of);
}

}  // namespace depstat::bindings
