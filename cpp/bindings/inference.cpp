#include "bindings.hpp"
#include "depstat/strata/tests.hpp"

namespace depstat::bindings {
namespace {

/// The method, the number of resamples, the seed, the strata and the number of threads.
using Plan = std::tuple<std::string, Index, std::uint64_t, std::optional<py::array>, int>;

/// Calls work(options, execution) with the GIL released.
template <class Work>
auto with_plan(const Plan& plan, const Work& work) {
  const auto& [method, resamples, seed, labels, threads] = plan;
  TestOptions chosen{.resamples = resamples, .seed = seed};
  if (method == "permutation") chosen.method = Method::permutation;
  if (method == "spectral") chosen.method = Method::spectral;
  const auto table = labels ? std::optional(view(*labels)) : std::nullopt;
  return without_gil(threads, [&](Execution& execution) {
    const RowCodes strata = table ? find_classes(*table, execution).rows : RowCodes{};
    if (table && strata.distinct == table->rows()) {
      throw std::invalid_argument(
          "strata puts every row in a group of its own, so nothing can be permuted");
    }
    if (strata.distinct > 1) chosen.strata = &strata;
    return work(chosen, execution);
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

/// Runs the plain test, or the stratified one if the plan has strata.
template <class Plain, class Stratified, class... Arguments>
py::tuple run_test(const Plan& plan, const Plain& plain, const Stratified& stratified,
                   const Arguments&... arguments) {
  return outcome(with_plan(plan, [&](const TestOptions& chosen, Execution& execution) {
    return chosen.strata == nullptr ? plain(arguments..., chosen, execution)
                                    : stratified(arguments..., chosen, execution);
  }));
}

/// The permutations behind chosen entries of a null sample, for the calibration study.
std::vector<py::array_t<Row>> shuffles(const BoundVariable& x, const BoundVariable& y,
                                       const std::vector<Index>& numbers, const Plan& plan) {
  const std::array both{variable(x), variable(y)};
  const auto drawn = with_plan(plan, [&](const TestOptions& chosen, Execution& execution) {
    std::vector<Buffer<Row>> all(numbers.size());
    if (chosen.strata == nullptr) {
      Margin first(both[0]);
      Margin second(both[1]);
      const PermutationNull null(first, second, Observed(Scaled{}), chosen, execution);
      std::ranges::transform(numbers, all.begin(), [&](Index k) { return null.shuffle(k); });
      return all;
    }
    const Stratification strata(*chosen.strata, execution);
    StratifiedVariable first(both[0], strata, execution);
    StratifiedVariable second(both[1], strata, execution);
    const StratifiedCovariance covariance(first, second, execution);
    StratifiedNull null(covariance, execution);
    std::ranges::transform(numbers, all.begin(), [&](Index k) {
      const Buffer<Row> by_position = null.permutations(chosen).shuffle(k);
      Buffer<Row> partners = row_range(0, both[0].data.rows(), execution);
      for (Index p = 0; p < strata.size(); ++p)
        partners[strata.rows()[p]] = strata.rows()[by_position[p]];
      return partners;
    });
    return all;
  });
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
               return run_test(plan, independence_test, stratified_independence_test, variable(x),
                               variable(y));
             });
  module.def("homogeneity_test", [](const BoundVariable& pooled, const std::vector<Index>& sizes,
                                    const Plan& plan) {
    return run_test(plan, homogeneity_test, stratified_homogeneity_test, variable(pooled), sizes);
  });
  module.def("partial_test", [](const BoundVariable& x, const BoundVariable& y,
                                const BoundVariable& z, const Plan& plan) {
    return run_test(plan, partial_test, stratified_partial_test,
                    std::array{variable(x), variable(y), variable(z)});
  });
  module.def("joint_test", [](const std::vector<BoundVariable>& bound,
                              const std::vector<BoundShifts>& shifts, const Plan& plan) {
    return run_test(plan, joint_test, stratified_joint_test, shifted_variables(bound, shifts));
  });
  module.def("information_test",
             [](const BoundMeasurement& x, const BoundMeasurement& y,
                const std::optional<BoundMeasurement>& given, Index k, const Plan& plan) {
               const auto plain = [](auto&&... all) { return information_test(all...); };
               return run_test(plan, plain, stratified_information_test, measurement(x),
                               measurement(y), measurement(given), k);
             });
  module.def("shuffles", shuffles);
  module.def("evaluator_used", [](const BoundVariable& x, const BoundVariable& y,
                                  const Plan& plan) {
    const std::array both{variable(x), variable(y)};
    return with_plan(plan, [&](const TestOptions& chosen, Execution& execution) {
      const auto test = chosen.strata == nullptr ? independence_test : stratified_independence_test;
      return test(both[0], both[1], chosen, execution).p.evaluator;
    });
  });
  module.def("chi_square_log_tail", [](const Doubles& weights, const Doubles& degrees, double x) {
    return ChiSquareSum(Eigen::ArrayXd::Map(weights.data(), weights.size()),
                        Eigen::ArrayXd::Map(degrees.data(), weights.size()))
        .log_tail(x);
  });
}

}  // namespace depstat::bindings
