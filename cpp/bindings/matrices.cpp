#include "bindings.hpp"
#include "depstat/statistics/negative_type.hpp"
#include "depstat/support/finite.hpp"

namespace depstat::bindings {

void register_matrices(py::module_& module) {
  module.def("first_non_finite", [](const py::array& data, bool allow_nan, int threads) {
    return without_gil(threads, [&, table = view(data)](Execution& execution) {
      return first_non_finite(table, allow_nan, execution);
    });
  });
  module.def("centre", [](const py::array& data, bool unbiased, int threads) {
    const DataView matrix = view(data);
    Doubles result({matrix.rows(), matrix.cols()});
    auto out = RowMatrix::Map(result.mutable_data(), matrix.rows(), matrix.cols());
    without_gil(threads, [&](Execution& execution) {
      centre_matrix(matrix, unbiased ? Form::unbiased : Form::biased, out, execution);
    });
    return result;
  });
  module.def("check_symmetric", [](const py::array& data, const std::string& name, int threads) {
    return without_gil(threads, [&, matrix = view(data)](Execution& execution) {
      return check_symmetric(matrix, name, execution);
    });
  });
  module.def("is_negative_type", [](const py::array& data, double tolerance, int threads) {
    return without_gil(threads, [&, matrix = view(data)](Execution& execution) {
      return is_negative_type(matrix, tolerance, execution);
    });
  });
}

}  // namespace depstat::bindings
