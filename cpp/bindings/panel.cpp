#include "depstat/genetics/panel.hpp"

#include "bindings.hpp"

namespace depstat::bindings {

/// _gwas/mixed/kinship.py makes the arrays fit together.
void register_panel(py::module_& module) {
  using genetics::Panel;
  py::class_<Panel>(module, "Panel", py::module_local())
      .def(py::init([](const Contiguous<Row>& samples, Index genotyped) {
        return Panel(span_of(samples), genotyped);
      }))
      .def("add",
           [](Panel& panel, const Contiguous<std::uint8_t>& calls, double min_count,
              double most_missing) {
             const genetics::PackedGenotypes packed{
                 .data = calls.data(), .variants = calls.shape(0), .samples = 4 * calls.shape(1)};
             Doubles counts({packed.variants, Index{3}});
             for (Index v = 0; v < packed.variants; ++v)
               std::ranges::copy(panel.add(packed, v, min_count, most_missing),
                                 counts.mutable_data(v));
             return counts;
           })
      .def("sum_over_samples",
           [](const Panel& panel, const Doubles& rows, Index sides, int threads) {
             Doubles sums({sides, rows.shape(0), panel.variants()});
             without_gil(threads, [&, out = sums.mutable_data()](Execution& execution) {
               panel.sum_over_samples(rows.data(), rows.shape(0), sides, out, execution);
             });
             return sums;
           })
      .def("sum_over_variants",
           [](const Panel& panel, const Doubles& rows, Index additive, int threads) {
             Doubles sums({rows.shape(0), panel.samples()});
             without_gil(threads, [&, out = sums.mutable_data()](Execution& execution) {
               panel.sum_over_variants(rows.data(), rows.shape(0), additive, out, execution);
             });
             return sums;
           });
}

}  // namespace depstat::bindings
