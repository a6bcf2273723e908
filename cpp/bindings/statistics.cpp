#include "bindings.hpp"
#include "depstat/statistics/energy.hpp"
#include "depstat/statistics/joint_hsic.hpp"
#include "depstat/statistics/partial.hpp"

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
    const JointHsic one_pass =
        joint_hsic(KernelSources(variables, execution).sources(), w, execution);
    return refine_joint_hsic(one_pass, variables, w, execution).to_double();
  });
}

}  // namespace

void register_statistics(py::module_& module) {
  module.def("dependence", dependence_of);
  module.def("partial_dependence", partial_of);
  module.def("energy_distance", energy_of);
  module.def("joint_hsic", joint_hsic_of);
}

}  // namespace depstat::bindings
