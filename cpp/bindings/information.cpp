#include "bindings.hpp"
#include "depstat/statistics/kl_divergence.hpp"

namespace depstat::bindings {

void register_information(py::module_& module) {
  module.def("mutual_information", [](const BoundMeasurement& x, const BoundMeasurement& y,
                                      const std::optional<BoundMeasurement>& given, Index k,
                                      int threads) {
    const auto z = measurement(given);
    return without_gil(threads, [&, a = measurement(x), b = measurement(y)](Execution& execution) {
      return mutual_information(a, b, z, k, execution);
    });
  });
  module.def("entropy", [](const BoundMeasurement& sample, Index k, int threads) {
    return without_gil(threads, [&, rows = measurement(sample)](Execution& execution) {
      return entropy(rows, k, execution);
    });
  });
  module.def("kl_divergence",
             [](const BoundMeasurement& pooled, Index size_a, Index k, int threads) {
               return without_gil(threads, [&, rows = measurement(pooled)](Execution& execution) {
                 return kl_divergence(rows, size_a, k, execution);
               });
             });
}

}  // namespace depstat::bindings
