#include "bindings.hpp"
#include "depstat/statistics/kl_divergence.hpp"

namespace depstat::bindings {
namespace {

/// The value of estimate(execution, merged), and the number of copied rows that it left out.
template <class Estimate>
std::pair<double, Index> with_merged(int threads, const Estimate& estimate) {
  Index merged = 0;
  const double value =
      without_gil(threads, [&](Execution& execution) { return estimate(execution, &merged); });
  return {value, merged};
}

}  // namespace

void register_information(py::module_& module) {
  module.def("mutual_information", [](const BoundMeasurement& x, const BoundMeasurement& y,
                                      const std::optional<BoundMeasurement>& given, Index k,
                                      int threads) {
    return with_merged(threads, [&, first = measurement(x), second = measurement(y),
                                 third = measurement(given)](Execution& execution, Index* merged) {
      return mutual_information(first, second, third, k, execution, Copies::merged, merged);
    });
  });
  module.def("entropy", [](const BoundMeasurement& sample, Index k, int threads) {
    return with_merged(threads, std::bind_front(entropy, measurement(sample), k));
  });
  module.def(
      "kl_divergence", [](const BoundMeasurement& pooled, Index size_a, Index k, int threads) {
        return with_merged(threads, std::bind_front(kl_divergence, measurement(pooled), size_a, k));
      });
}

}  // namespace depstat::bindings
