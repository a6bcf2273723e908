#include "bindings.hpp"
#include "depstat/screening/screen.hpp"

namespace depstat::bindings {

void register_screening(py::module_& module) {
  module.def("screen", [](const BoundVariable& columns, const BoundVariable& y, bool unbiased,
                          std::string_view algorithm, int threads) {
    const Options chosen = options(unbiased, {}, algorithm);
    const Variable table = variable(columns);
    Doubles result(table.data.cols());
    without_gil(
        threads, [&, target = variable(y), out = result.mutable_data()](Execution& execution) {
          screen(table, target, chosen, execution,
                 [=](Index k, const Dependence& dependence) { out[k] = dependence.correlation(); });
        });
    return result;
  });
}

}  // namespace depstat::bindings
