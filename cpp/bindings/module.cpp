// Compiled once for each instruction set, under the name DEPSTAT_MODULE.
#include "bindings.hpp"

PYBIND11_MODULE(DEPSTAT_MODULE, module) {
  using namespace depstat::bindings;
  register_runtime(module);
  register_geometry(module);
  register_matrices(module);
  register_statistics(module);
  register_blocks(module);
  register_information(module);
  register_inference(module);
  register_features(module);
  register_genetics(module);
  register_pgen(module);
  register_panel(module);
  register_sets(module);
  register_fields(module);
  register_screening(module);
  register_comparison(module);
  register_text(module);
}
