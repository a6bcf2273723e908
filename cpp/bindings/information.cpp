#include "bindings.hpp"
#include "depstat/statistics/kl_divergence.hpp"

namespace depstat::bindings {

void register_information(py::module_& module) {
  module.def("mutual_information",
             [](const BoundMeasurement& x, const BoundMeasurement& y,
                const std::optional<BoundMeasurement>& given, Index k, int threads) {
               return without_gil(threads, [&, first = measurement(x), second = measurement(y),
                                            third = measurement(given)](Execution& execution) {
                 return mutual_information(first, second, third, k, execution);
               });
             });
  module.def("entropy", [](const BoundMeasurement& sample, Index k, int threads) {
    return without_gil(threads, std::bind_front(entropy, measurement(sample), k));
  });
  module.def(
      "kl_divergence", [](const BoundMeasurement& pooled, Index size_a, Index k, int threads) {
        return without_gil(threads, std::bind_front(kl_divergence, measurement(pooled), size_a, k));
      });
}

}  // namespace depstat::bindings
