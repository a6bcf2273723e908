#include "bindings.hpp"
#include "depstat/strata/tests.hpp"

namespace depstat::bindings {
namespace {

/// The method, the number of resamples, the seed, the strata and the number of threads.
using Plan = std::tuple<std::string, Index, std::uint64_t, std::optional<py::array>, int>;

/// Calls work(arguments..., options, execution) with the GIL released.
template <class Work, class... Arguments>
auto with_plan(const Plan& plan, const Work& work, const Arguments&... arguments) {
  const auto& [method, resamples, seed, labels, threads] = plan;
  TestOptions chosen{.resamples = resamples, .seed = seed};
  if (method == "permutation") chosen.method = Method::permutation;
  if (method == "spectral") chosen.method = Method::spectral;
  BoundStrata strata(labels);
  return without_gil(threads, [&](Execution& execution) {
    chosen.strata = strata.find(execution);
    if (chosen.strata != nullptr && chosen.strata->distinct == chosen.strata->codes.size()) {
      throw std::invalid_argument(
          "strata puts every row in a group of its own, so nothing can be permuted");
    }
    return work(arguments..., chosen, execution);
  });
}

py::tuple outcome(const TestResult& result) {
  const PValue& p = result.p;
  Doubles null(std::ssize(p.null));
  // In two steps, since the unit itself may lie beyond a double.
  const double root_unit = std::exp2(result.statistic.log2_unit / 2);
  std::ranges::transform(p.null, null.mutable_data(),
                         [=](double value) { return value * root_unit * root_unit; });
  const auto listed = [](const Eigen::ArrayXd& values) {
    return Doubles(values.size(), values.data());
  };
  const py::tuple curve =
      py::make_tuple(p.curve.mean * root_unit * root_unit,
                     listed(p.curve.weights * root_unit * root_unit), listed(p.curve.degrees));
  return py::make_tuple(result.statistic.to_double(), p.fraction > 0 ? p.fraction : std::exp(p.log),
                        p.log, static_cast<int>(p.route), p.relative_error, p.is_upper_bound,
                        p.resamples, null, curve);
}

/// The permutations behind chosen entries of a null sample, for the calibration study.
std::vector<py::array_t<Row>> shuffles(const BoundVariable& x, const BoundVariable& y,
                                       const std::vector<Index>& numbers, const Plan& plan) {
  const auto drawn = with_plan(plan, shuffles_behind, variable(x), variable(y), numbers);
  std::vector<py::array_t<Row>> arrays;
  arrays.reserve(drawn.size());
  for (const Buffer<Row>& partners : drawn) arrays.emplace_back(partners.size(), partners.data());
  return arrays;
}

}  // namespace

py::tuple to_arrays(const PValues& p) {
  const Index size = std::ssize(p.logs);
  using Codes = py::array_t<std::uint8_t>;
  return py::make_tuple(Doubles(size, p.logs.data()), Codes(size, p.routes.data()),
                        Codes(size, p.are_bounds.data()), Doubles(size, p.deviates.data()));
}

void register_inference(py::module_& module) {
  module.attr("route_names") = route_names;
  module.def("independence_test",
             [](const BoundVariable& x, const BoundVariable& y, const Plan& plan) {
               return outcome(with_plan(plan, independence_test, variable(x), variable(y)));
             });
  module.def("homogeneity_test",
             [](const BoundVariable& pooled, const std::vector<Index>& sizes, const Plan& plan) {
               return outcome(with_plan(plan, homogeneity_test, variable(pooled), sizes));
             });
  module.def("partial_test", [](const BoundVariable& x, const BoundVariable& y,
                                const BoundVariable& z, const Plan& plan) {
    return outcome(
        with_plan(plan, partial_test, std::array{variable(x), variable(y), variable(z)}));
  });
  module.def("joint_test", [](const std::vector<BoundVariable>& bound,
                              const std::vector<BoundShifts>& shifts, const Plan& plan) {
    return outcome(with_plan(plan, joint_test, shifted_variables(bound, shifts)));
  });
  module.def("information_test", [](const BoundMeasurement& x, const BoundMeasurement& y,
                                    const std::optional<BoundMeasurement>& given, Index k,
                                    const Plan& plan) {
    const TestResult result =
        with_plan(plan, information_test, measurement(x), measurement(y), measurement(given), k);
    return py::make_tuple(outcome(result), result.merged);
  });
  module.def("shuffles", shuffles);
  module.def("evaluator_used",
             [](const BoundVariable& x, const BoundVariable& y, const Plan& plan) {
               return with_plan(plan, independence_test, variable(x), variable(y)).p.evaluator;
             });
  module.def("chi_square_log_tail", [](const Doubles& weights, const Doubles& degrees, double x) {
    return ChiSquareSum(Eigen::ArrayXd::Map(weights.data(), weights.size()),
                        Eigen::ArrayXd::Map(degrees.data(), weights.size()))
        .log_tail(x);
  });
}

}  // namespace depstat::bindings
