#include "bindings.hpp"
#include "depstat/geometry/abundance.hpp"
#include "depstat/geometry/euclidean.hpp"
#include "depstat/geometry/exponential.hpp"
#include "depstat/geometry/genotype.hpp"
#include "depstat/geometry/gower.hpp"
#include "depstat/geometry/group_contrast.hpp"
#include "depstat/geometry/manhattan.hpp"
#include "depstat/geometry/polynomial.hpp"
#include "depstat/geometry/precomputed.hpp"
#include "depstat/statistics/bandwidth.hpp"
#include "depstat/statistics/mismatch_bandwidth.hpp"
#include "depstat/statistics/sparse_bandwidth.hpp"

namespace depstat::bindings {
namespace {

using AnyGeometry = std::unique_ptr<Geometry>;

template <class Kind, class... Parameters>
AnyGeometry make_geometry(const Parameters&... parameters) {
  return std::make_unique<Kind>(parameters...);
}

Sense sense_of(bool is_kernel) { return is_kernel ? Sense::kernel : Sense::distance; }

/// `values(rows, cols)` takes two arrays of row numbers, and returns their block.
AnyGeometry computed(py::function values, bool is_kernel, const std::string& name) {
  // The core copies the function without the GIL, so it must not touch Python's reference count.
  auto fill = [shared = std::make_shared<py::function>(std::move(values))](
                  std::span<const Row> rows, std::span<const Row> cols, double* out) {
    const py::gil_scoped_acquire held;
    const Index height = std::ssize(rows);
    const Index width = std::ssize(cols);
    const auto result =
        (*shared)(py::array_t<Row>(height, rows.data()), py::array_t<Row>(width, cols.data()))
            .cast<Doubles>();
    if (result.size() != height * width) throw py::value_error("a block has the wrong size");
    RowMatrix::Map(out, height, tile_size).leftCols(width) =
        RowMatrix::Map(result.data(), height, width);
  };
  return std::make_unique<Computed>(std::move(fill), sense_of(is_kernel), name);
}

template <class Norm>
double median_of(const py::array& data, const OptionalDoubles& weights, int threads) {
  return without_gil(threads, [table = view(data), w = weights_of(weights)](Execution& execution) {
    return median_distance<Norm>(table, w, execution);
  });
}

template <Steps Kind>
double median_mismatch_of(const py::array& data, Index ranked, const OptionalDoubles& weights,
                          int threads) {
  return without_gil(
      threads, std::bind_front(median_mismatch, view(data), ranked, Kind, weights_of(weights)));
}

/// The values between the first `size_a` rows and the rest, or else all, times `factor`.
Doubles evaluate(const BoundVariable& pooled, std::optional<Index> size_a, double factor) {
  const Variable rows = variable(pooled);
  Doubles result({size_a.value_or(rows.data.rows()), rows.data.rows() - size_a.value_or(0)});
  auto out = RowMatrix::Map(result.mutable_data(), result.shape(0), result.shape(1));
  without_gil(0, [&](Execution& execution) {
    const auto source =
        size_a ? rows.pairs(Form::literal, execution) : rows.every_pair(Form::literal, execution);
    const double unit = Scaled{.value = factor, .log2_unit = source->log2_unit()}.to_double();
    // The pairs of narrow rows are quicker to compute again than to mirror (benchmarks/metrics.py).
    if (size_a || rows.data.cols() < product_cols) {
      store_pairs(*source, size_a.value_or(0), out, execution, {.factor = unit});
    } else {
      store_symmetric(*source, out, unit, execution);
    }
  });
  return result;
}

/// Keeps the arrays that the rows borrow.
struct BoundSparseRows {
  py::tuple arrays;
  SparseRows rows;

  BoundSparseRows(const Contiguous<std::int64_t>& starts, const Contiguous<std::int32_t>& columns,
                  const py::array& values, Index cols, int threads)
      : arrays(py::make_tuple(starts, columns, values)),
        rows(without_gil(threads,
                         [matrix = SparseView{span_of(starts), columns.data(), view(values), cols}](
                             Execution& execution) { return SparseRows(matrix, execution); })) {}

  [[nodiscard]] py::array_t<Row> codes() const {
    return py::array_t<Row>(rows.codes().size(), rows.codes().data());
  }

  [[nodiscard]] std::unique_ptr<Geometry> under(const Geometry& base) const {
    return std::make_unique<SparseGeometry>(rows, dynamic_cast<const NormGeometry&>(base));
  }

  template <class Norm>
  [[nodiscard]] double median(int threads) const {
    return without_gil(
        threads, [&](Execution& execution) { return median_distance<Norm>(rows, execution); });
  }
};

}  // namespace

void register_geometry(py::module_& module) {
  const py::class_<Geometry> geometry(module, "Geometry", py::module_local());
  module.def("euclidean", make_geometry<Euclidean, double>);
  module.def("manhattan", make_geometry<Manhattan>);
  module.def("discrete", make_geometry<Discrete>);
  module.def("mismatch", make_geometry<Mismatch, Index>);
  module.def("mismatch_kernel", make_geometry<MismatchKernel, double, Index>);
  module.def("median_mismatch_kernel", make_geometry<MedianMismatchKernel, Index>);
  module.def("group_contrast", make_geometry<GroupContrast, std::vector<Index>>);
  module.def("gower", make_geometry<Gower, Index, double>);
  module.def("gower_kernel", [](double bandwidth, Index numbers) {
    return make_geometry<MismatchKernel>(bandwidth, numbers, Steps::absolute);
  });
  module.def("bray_curtis", make_geometry<BrayCurtis>);
  module.def("jaccard", make_geometry<Jaccard>);
  module.def("polynomial", make_geometry<Polynomial, Index, double, double>);
  module.def("genotype", make_geometry<Genotype, double>);
  module.def("gaussian", make_geometry<Gaussian, double>);
  module.def("laplace", make_geometry<Laplace, double>);
  module.def("median_gaussian", make_geometry<MedianKernel<SquaredNorm, 2>>);
  module.def("median_laplace", make_geometry<MedianKernel<AbsoluteNorm, 1>>);
  module.def("precomputed", [](bool is_kernel, const std::string& name) {
    return make_geometry<Precomputed>(sense_of(is_kernel), name);
  });
  module.def("computed", computed);
  module.def("median_euclidean", median_of<SquaredNorm>);
  module.def("median_manhattan", median_of<AbsoluteNorm>);
  module.def("median_mismatch", median_mismatch_of<Steps::squared>);
  module.def("median_gower", median_mismatch_of<Steps::absolute>);
  module.def("evaluate", evaluate);
  py::class_<BoundSparseRows>(module, "SparseRows", py::module_local())
      .def(py::init<const Contiguous<std::int64_t>&, const Contiguous<std::int32_t>&,
                    const py::array&, Index, int>())
      .def("codes", &BoundSparseRows::codes)
      .def("under", &BoundSparseRows::under, py::keep_alive<0, 1>(), py::keep_alive<0, 2>())
      .def("median_euclidean", &BoundSparseRows::median<SquaredNorm>)
      .def("median_manhattan", &BoundSparseRows::median<AbsoluteNorm>);
}

}  // namespace depstat::bindings
