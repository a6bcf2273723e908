#include <numeric>

#include "bindings.hpp"
#include "depstat/engines/features/basis.hpp"
#include "depstat/engines/features/rank_features.hpp"
#include "depstat/inference/permutation/label_sums.hpp"
#include "depstat/inference/spectral/chi_square_sum.hpp"
#include "depstat/support/random.hpp"

namespace depstat::bindings {
namespace {

template <class T>
using Strided = py::array_t<T, 0>;

/// The last two axes of an array, at one `place` of the axis before them if there is one.
template <class T>
floats::Rows<const T> float_rows(const Strided<T>& array, Index place = 0) {
  const Index last = array.ndim() - 1;
  constexpr Index item = sizeof(T);
  if (array.size() > 0 && array.shape(last) > 1 && array.strides(last) != item)
    throw std::invalid_argument("the rows must be contiguous");
  return {array.data() + (place * array.strides(0) / item), array.strides(last - 1) / item};
}

template <class T>
floats::Rows<T> writable_rows(Strided<T>& array) {
  return {array.mutable_data(), float_rows(array).step};
}

void register_basis(py::module_& module) {
  py::class_<Basis>(module, "Basis", py::module_local())
      .def(py::init([](const Strided<double>& columns, const Strided<float>& coordinates,
                       std::vector<Index> curved, std::vector<std::vector<double>> knots,
                       std::vector<std::array<Index, 2>> pairs,
                       std::vector<std::vector<float>> bumps) {
        const BasisTerms terms{.curved = std::move(curved),
                               .knots = std::move(knots),
                               .pairs = std::move(pairs),
                               .bumps = std::move(bumps)};
        const py::gil_scoped_release released;
        return Basis(terms, float_rows(columns), columns.shape(0), float_rows(coordinates),
                     columns.shape(1));
      }))
      .def("add_moments",
           [](const Basis& basis, const Contiguous<Index>& codes, Strided<double> sums,
              Strided<double> gram) {
             const py::gil_scoped_release released;
             basis.add_sums(codes.data(), writable_rows(sums));
             basis.add_gram(writable_rows(gram));
           })
      .def("add_products",
           [](const Basis& basis, const Strided<float>& features, Strided<double> sums) {
             const py::gil_scoped_release released;
             basis.add_products(float_rows(features), features.shape(0), writable_rows(sums));
           })
      .def("subtract",
           [](const Basis& basis, const Strided<double>& slopes, Strided<float> features) {
             const py::gil_scoped_release released;
             basis.subtract(float_rows(slopes), features.shape(0), writable_rows(features));
           });
}

void register_label_sums(py::module_& module) {
  module.def("add_run_products",
             [](const Strided<double>& a, const Strided<double>& b, const Contiguous<Index>& down,
                const Contiguous<Index>& across, Strided<double> out) {
               const py::gil_scoped_release released;
               add_run_products(float_rows(a), float_rows(b), span_of(down), span_of(across),
                                writable_rows(out));
             });
  module.def(
      "add_within_labels",
      [](const Strided<double>& tile, bool on_diagonal, const Strided<std::int16_t>& down,
         const Strided<std::int16_t>& across, const Strided<double>& weights, Strided<double> out) {
        const auto add = out.shape(0) == 1 ? &WithinLabels::add<1> : &WithinLabels::add<2>;
        const py::gil_scoped_release released;
        const WithinLabels pairs(float_rows(tile), tile.shape(0), tile.shape(1), on_diagonal);
        (pairs.*add)(float_rows(down), float_rows(across), out.shape(1), float_rows(weights),
                     writable_rows(out));
      });
  module.def("shuffled_runs", [](const Contiguous<Index>& sizes, Index count, std::uint64_t seed) {
    const auto runs = span_of(sizes);
    const Index size = std::reduce(runs.begin(), runs.end());
    Contiguous<Index> orders({count, size});
    for (Index k = 0; k < count; ++k) {
      Random random(seed, k);
      Index* run = orders.mutable_data() + (k * size);
      std::iota(run, run + size, 0);
      for (const Index length : runs)
        fisher_yates(std::span(std::exchange(run, run + length), length), random);
    }
    return orders;
  });
}

}  // namespace

void register_features(py::module_& module) {
  register_basis(module);
  register_label_sums(module);
  module.def("inner_products", [](const Strided<float>& a, const Strided<float>& b) {
    const Index r = a.shape(1);
    const Index s = b.shape(1);
    Doubles sums({a.shape(0), r, s});
    double* out = sums.mutable_data();
    {
      const py::gil_scoped_release released;
      for (Index k = 0; k < a.shape(0); ++k) {
        floats::inner_products(float_rows(a, k), r, float_rows(b, k), s, a.shape(2),
                               {out + (k * r * s), s});
      }
    }
    return sums;
  });
  module.def("chi_square_log_tails", [](const Doubles& weights, const Doubles& excess) {
    const Index count = weights.shape(1);
    Doubles logs(excess.size());
    without_gil(1, [&, out = logs.mutable_data()](Execution&) {
      for (Index k = 0; k < excess.size(); ++k) {
        out[k] = ChiSquareSum(Eigen::ArrayXd::Map(weights.data() + (k * count), count),
                              Eigen::ArrayXd::Ones(count))
                     .log_tail(excess.data()[k]);
      }
    });
    return logs;
  });
  module.def("rank_features", [](const Doubles& columns, const Strided<float>& table) {
    const Index size = columns.shape(1);
    const Index count = table.shape(0);
    Contiguous<float> features({columns.shape(0), count, size});
    Doubles ordered({columns.shape(0), size});
    without_gil(1, [&](Execution& execution) {
      for (Index k = 0; k < columns.shape(0); ++k) {
        const Buffer<double> sorted =
            rank_features(span_of(columns).subspan(k * size, size), float_rows(table), count,
                          {features.mutable_data() + (k * count * size), size}, execution);
        std::copy_n(sorted.data(), size, ordered.mutable_data() + (k * size));
      }
    });
    return std::pair(features, ordered);
  });
}

}  // namespace depstat::bindings
