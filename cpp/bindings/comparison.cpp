#include "bindings.hpp"
#include "depstat/screening/compare.hpp"
#include "depstat/statistics/sparse_bandwidth.hpp"

namespace depstat::bindings {
namespace {

template <class T>
using Contiguous = py::array_t<T, py::array::c_style>;

template <class T>
std::span<const T> span_of(const Contiguous<T>& array) {
  return {array.data(), static_cast<std::size_t>(array.size())};
}

py::tuple compare_with(const BoundVariable& data, const Contiguous<Row>& rows,
                       const Contiguous<Index>& bounds, const Contiguous<Row>& reference,
                       bool unbiased, std::optional<std::uint64_t> seed,
                       const std::optional<py::array>& strata, const Report& report, int threads) {
  const Variable whole = variable(data);
  const Groups groups{.rows = span_of(rows), .bounds = span_of(bounds)};
  const auto labels = strata ? std::optional(view(*strata)) : std::nullopt;
  Doubles statistic(groups.size());
  const PValues p = without_gil(
      threads, report,
      [&, base = span_of(reference), out = statistic.mutable_data()](Execution& execution) {
        const RowCodes codes = labels ? find_classes(*labels, execution).rows : RowCodes{};
        const TestOptions chosen{.seed = seed.value_or(0)};
        return compare_groups(whole, groups, base, unbiased ? Form::unbiased : Form::biased,
                              codes.distinct > 1 ? &codes : nullptr, seed ? &chosen : nullptr, out,
                              execution);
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

void register_comparison(py::module_& module) {
  module.def("compare_groups", compare_with);
  module.def("group_matrix", compare_all);
  py::class_<BoundSparseRows>(module, "SparseRows", py::module_local())
      .def(py::init<const Contiguous<std::int64_t>&, const Contiguous<std::int32_t>&,
                    const py::array&, Index, int>())
      .def("codes", &BoundSparseRows::codes)
      .def("under", &BoundSparseRows::under, py::keep_alive<0, 1>(), py::keep_alive<0, 2>())
      .def("median_euclidean", &BoundSparseRows::median<SquaredNorm>)
      .def("median_manhattan", &BoundSparseRows::median<AbsoluteNorm>);
}

}  // namespace depstat::bindings
