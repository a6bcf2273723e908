#include "bindings.hpp"
#include "depstat/screening/compare.hpp"

namespace depstat::bindings {
namespace {

py::tuple compare_with(const BoundVariable& data, const Contiguous<Row>& rows,
                       const Contiguous<Index>& bounds, const Contiguous<Row>& reference,
                       bool unbiased, std::optional<std::uint64_t> seed,
                       const std::optional<py::array>& strata, const Report& report, int threads) {
  const Variable whole = variable(data);
  const Groups groups{.rows = span_of(rows), .bounds = span_of(bounds)};
  BoundStrata labels(strata);
  Doubles statistic(groups.size());
  const PValues p = without_gil(
      threads, report,
      [&, base = span_of(reference), out = statistic.mutable_data()](Execution& execution) {
        const TestOptions chosen{.seed = seed.value_or(0)};
        return compare_groups(whole, groups, base, unbiased ? Form::unbiased : Form::biased,
                              labels.find(execution), seed ? &chosen : nullptr, out, execution);
      });
  return py::make_tuple(statistic, to_arrays(p));
}

Doubles compare_all(const BoundVariable& data, const Contiguous<Row>& rows,
                    const Contiguous<Index>& bounds, bool unbiased, const Report& report,
                    int threads) {
  const Variable whole = variable(data);
  const Groups groups{.rows = span_of(rows), .bounds = span_of(bounds)};
  Doubles matrix({groups.size(), groups.size()});
  auto out = Eigen::MatrixXd::Map(matrix.mutable_data(), groups.size(), groups.size());
  without_gil(threads, report, [&](Execution& execution) {
    group_matrix(whole, groups, unbiased ? Form::unbiased : Form::biased, out, execution);
  });
  return matrix;
}

}  // namespace

void register_comparison(py::module_& module) {
  module.def("compare_groups", compare_with);
  module.def("group_matrix", compare_all);
}

}  // namespace depstat::bindings
