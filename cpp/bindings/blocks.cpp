#include "depstat/statistics/blocks.hpp"

#include "bindings.hpp"
#include "depstat/engines/pairs/pair_matrix.hpp"
#include "depstat/statistics/scales.hpp"
#include "depstat/statistics/weighted_blocks.hpp"

namespace depstat::bindings {
namespace {

/// The array takes over the matrix, and has its columns as rows.
Doubles columns_as_rows(Eigen::MatrixXd matrix) {
  auto owned = std::make_unique<Eigen::MatrixXd>(std::move(matrix));
  const py::capsule owner(owned.get(), [](void* p) { delete static_cast<Eigen::MatrixXd*>(p); });
  const Eigen::MatrixXd* kept = owned.release();
  return Doubles({kept->cols(), kept->rows()}, kept->data(), owner);
}

py::tuple block_means_of(const BoundVariable& x, const BoundVariable& y,
                         const Contiguous<Row>& order, Index count, bool with_linear, int threads) {
  const Blocks blocks(variable(x), variable(y), span_of(order), count);
  BlockMeans means = without_gil(threads, std::bind_front(block_means, blocks, with_linear));
  return py::make_tuple(columns_as_rows(means.products.transpose()), means.linear,
                        columns_as_rows(std::move(means.diagonals)));
}

py::tuple weighted_block_means_of(const BoundVariable& x, const BoundVariable& y,
                                  const Contiguous<Row>& order, Index count, const Doubles& weights,
                                  int threads) {
  const Blocks blocks(variable(x), variable(y), span_of(order), count);
  WeightedMeans means =
      without_gil(threads, std::bind_front(weighted_block_means, blocks, span_of(weights)));
  return py::make_tuple(Doubles(3, means.covariances.data()), Doubles(3, means.products.data()),
                        columns_as_rows(std::move(means.diagonals)));
}

py::tuple block_influence_of(const BoundVariable& x, const BoundVariable& y,
                             const Contiguous<Row>& order, Index count,
                             const std::array<double, 3>& slopes,
                             const std::array<double, 2>& log2_units,
                             const std::array<std::array<double, 2>, 2>& steps, int threads) {
  const Blocks blocks(variable(x), variable(y), span_of(order), count);
  const Gradient gradient{
      slopes, log2_units, {{{steps[0][0], steps[0][1]}, {steps[1][0], steps[1][1]}}}};
  const Influence found = without_gil(threads, std::bind_front(block_influence, blocks, gradient));
  return py::make_tuple(found.of_rows, found.fourth, found.of_pairs, found.variances);
}

std::vector<double> scale_correlations_of(const BoundVariable& x, const BoundVariable& y,
                                          Squarings squarings, Index count, int threads) {
  return without_gil(
      threads, std::bind_front(scale_correlations, variable(x), variable(y), squarings, count));
}

py::tuple linear_covariance_of(const py::array& x, const py::array& y, int threads) {
  LinearCovariance found =
      without_gil(threads, std::bind_front(linear_covariance, view(x), view(y)));
  return py::make_tuple(found.value, columns_as_rows(std::move(found.squares)));
}

Doubles semimetric_of(const BoundVariable& bound, const Contiguous<Row>& rows, int threads) {
  Doubles result({rows.size(), rows.size()});
  auto out = RowMatrix::Map(result.mutable_data(), rows.size(), rows.size());
  without_gil(threads, [&, whole = variable(bound), chosen = span_of(rows)](Execution& execution) {
    const Semimetric source(Selection(whole, chosen, execution).variable(), execution);
    store_pairs(source, 0, out, execution, {.factor = std::exp2(source.log2_unit())});
  });
  return result;
}

/// A' diag(w) B. NumPy's own product would leave its threads spinning beside the next pass, and
/// its bits would depend on their number.
Doubles weighted_product(const Doubles& a, const Doubles& weights, const Doubles& b, int threads) {
  if (a.ndim() != 2 || b.ndim() != 2 || a.shape(0) != weights.size() ||
      b.shape(0) != weights.size())
    throw py::value_error("the shapes of the product do not match");
  Doubles result({a.shape(1), b.shape(1)});
  auto out = RowMatrix::Map(result.mutable_data(), a.shape(1), b.shape(1));
  without_gil(threads, [&, first = view(a), second = view(b)](Execution& execution) {
    Operand weighted(first.transposed(), execution);
    weighted.weigh(weights.data());
    const PaddedMatrix products =
        row_products(weighted, Operand(second.transposed(), execution), false, execution);
    out = products.matrix();
  });
  return result;
}

}  // namespace

void register_blocks(py::module_& module) {
  module.def("block_means", block_means_of);
  module.def("weighted_block_means", weighted_block_means_of);
  module.def("block_influence", block_influence_of);
  module.def("scale_correlations", scale_correlations_of);
  module.def("linear_covariance", linear_covariance_of);
  module.def("weighted_product", weighted_product);
  module.def("semimetric", semimetric_of);
}

}  // namespace depstat::bindings
