#include "bindings.hpp"
#include "depstat/genetics/scan.hpp"
#include "depstat/support/eigensystem.hpp"

namespace depstat::bindings {
namespace {

using genetics::Scan;
using Bytes = py::array_t<std::uint8_t, py::array::c_style>;

/// A field of one of the classes in _gwas/model, which make their arrays fit together.
template <class T>
std::vector<T> list_of(const py::handle& owner, const char* name) {
  const py::array_t<T, py::array::c_style | py::array::forcecast> array(owner.attr(name));
  return std::vector<T>(array.data(), array.data() + array.size());
}

Eigen::Map<const genetics::Table> table_of(const Doubles& array) {
  return {array.data(), array.shape(0), array.shape(1)};
}

Eigen::ArrayXd column_of(const py::handle& owner, const char* name) {
  const Doubles array(owner.attr(name));
  return Eigen::ArrayXd::Map(array.data(), array.size());
}

Index add_design(Scan& scan, const py::handle& design, const Doubles& weights,
                 const Doubles& responses) {
  genetics::Design::Inputs inputs{.samples = list_of<Row>(design, "samples"),
                                  .strata = list_of<Row>(design, "strata"),
                                  .haploid = list_of<bool>(design, "haploid"),
                                  .weights = Eigen::ArrayXd::Map(weights.data(), weights.size()),
                                  .covariates = table_of(Doubles(design.attr("covariates"))),
                                  .responses = table_of(responses)};
  const Index sides = scan.settings.test == genetics::Test::mean ? 2 : 1;
  const py::gil_scoped_release released;
  scan.designs.emplace_back(std::move(inputs), scan.samples, sides, scan.columns);
  return std::ssize(scan.designs) - 1;
}

void add_trait(Scan& scan, const py::handle& model, Index design,
               const std::optional<std::tuple<Index, Index, std::optional<Index>>>& response) {
  const genetics::Design& own = scan.designs.at(design);
  const auto number = [&](const char* name) { return model.attr(name).cast<double>(); };
  const py::object table = model.attr("cells");
  genetics::Cells cells({.of_position = list_of<Row>(table, "of_sample"),
                         .groups = list_of<Row>(table, "groups"),
                         .sizes = column_of(table, "sizes"),
                         .means = table_of(Doubles(table.attr("means"))),
                         .steps = column_of(table, "steps"),
                         .is_uneven = number("is_uneven") != 0,
                         .has_cases = number("has_cases") != 0},
                        own, scan.columns);
  const auto set = [&](const char* name, bool is_scaled, bool is_normal = false) {
    const py::object range = model.attr(name);
    return cells.set(range.attr("start").cast<Index>(), range.attr("stop").cast<Index>(), is_scaled,
                     is_normal);
  };
  const py::array_t<float, py::array::c_style | py::array::forcecast> features(
      model.attr("features"));
  const auto errors = list_of<double>(model, "errors");
  const Index sides = scan.settings.test == genetics::Test::additive ? 1 : 2;
  scan.traits.push_back({
      .design = design,
      .response = response ? std::optional(std::make_from_tuple<genetics::Response>(*response))
                           : std::nullopt,
      .unit = number("unit"),
      .features = {genetics::Features::Values::Map(features.data(), features.shape(0),
                                                   features.shape(1)),
                   errors, sides, own, scan.columns},
      .cells = cells,
      .values = {list_of<double>(model, "sorted"), list_of<Row>(model, "order"), number("low"),
                 number("high"), own},
      .location = set("location", false, number("is_normal") != 0),
      .spread = set("spread", false),
      .distance = set("distance", true),
      .mean = cells.set(features.shape(0), features.shape(0) + (response ? 1 : 0), false,
                        number("is_gaussian") != 0),
      .rest = number("rest"),
      .rest_squares = number("rest_squares"),
      .overlap = number("overlap"),
      .has_exact_dcor = number("has_exact_dcor") != 0,
      .needs_exact_dcor = number("needs_exact_dcor") != 0,
  });
  const auto ratios = list_of<double>(model, "ratios");
  for (std::size_t k = 0; k < ratios.size(); k += 2)
    scan.traits.back().ratios.emplace_back(ratios[k], ratios[k + 1]);
}

/// NumPy's rows are Eigen's columns.
Eigen::Map<const Eigen::MatrixXd> columns_of(const Doubles& rows) {
  return {rows.data(), rows.shape(1), rows.shape(0)};
}

Doubles rows_of(const Eigen::MatrixXd& columns) {
  return Doubles({columns.cols(), columns.rows()}, columns.data());
}

/// What models of traits need of linear algebra. NumPy's would depend on its BLAS's threads.
void register_algebra(py::module_& module) {
  module.def("row_products", [](const Doubles& a, const Doubles& b) {
    const auto left = columns_of(b);
    const auto right = columns_of(a);
    return rows_of(without_gil(1, [&](Execution& execution) {
      // Slices stay in cache while Eigen packs them.
      const auto slice = [&](Index begin, Index end) {
        return cross_product(left.middleRows(begin, end - begin),
                             right.middleRows(begin, end - begin));
      };
      return execution.sum_chunks(left.rows(), slice, 2048);
    }));
  });
  module.def("row_sums", [](const Doubles& weights, const Doubles& rows) {
    Doubles sums({weights.shape(0), rows.shape(1)});
    auto out = Eigen::MatrixXd::Map(sums.mutable_data(), rows.shape(1), weights.shape(0));
    without_gil(1, [&, left = columns_of(rows), right = columns_of(weights)](Execution& execution) {
      execution.for_chunks(
          out.rows(),
          [&](Index begin, Index end) {
            out.middleRows(begin, end - begin) =
                product(left.middleRows(begin, end - begin), right);
          },
          1024);
    });
    return sums;
  });
  module.def("eigensystem", [](const Doubles& matrix) {
    const Eigensystem found(columns_of(matrix));
    return std::pair(Doubles(found.values.size(), Eigen::VectorXd(found.values.reverse()).data()),
                     rows_of(found.vectors.rowwise().reverse()));
  });
}

template <class Genotypes>
Doubles run_scan(const Scan& scan, const Genotypes& genotypes, bool fits, int threads) {
  if (!fits)
    throw std::invalid_argument("the genotypes are of another number of samples than the trait");
  Doubles table({std::ssize(scan.traits), std::ssize(genetics::field_names), genotypes.variants});
  without_gil(threads, [&, out = table.mutable_data()](Execution& execution) {
    scan.run(genotypes, out, execution);
  });
  return table;
}

Doubles scan_calls(const Scan& scan, const py::array& calls, int threads) {
  if (calls.ndim() == 3) {
    const Contiguous<std::uint16_t> own(calls);
    const genetics::Dosages dosages{.data = own.data(),
                                    .variants = own.shape(0),
                                    .sides = own.shape(1),
                                    .samples = scan.samples};
    return run_scan(scan, dosages, own.shape(2) == scan.samples, threads);
  }
  const Bytes own(calls);
  const genetics::PackedGenotypes packed{
      .data = own.data(), .variants = own.shape(0), .samples = scan.samples};
  return run_scan(scan, packed, own.shape(1) == packed.row_bytes(), threads);
}

}  // namespace

void register_genetics(py::module_& module) {
  module.attr("scan_tests") = genetics::test_names;
  module.attr("scan_fields") = genetics::field_names;
  module.attr("scan_effects") = genetics::effect_names;
  module.attr("scan_methods") = genetics::method_names;
  module.attr("scan_reasons") = genetics::reason_names;
  py::class_<Scan>(module, "GenomeScan", py::module_local())
      .def(py::init([](Index samples, int test, double b, double frequency, double count,
                       double missing, double info, double hwe) {
        return Scan(samples,
                    {static_cast<genetics::Test>(test), b, {frequency, count, missing, info, hwe}});
      }))
      .def("add_design", add_design)
      .def("add_trait", add_trait)
      .def("finish", [](Scan& scan) { scan.columns.finish(); })
      .def("run", scan_calls);
  register_algebra(module);
  module.def("normal_scores", [](const Doubles& centred_ranks, Index size) {
    Execution execution(1);
    const double* ranks = centred_ranks.data();
    const Buffer<double> scores =
        normal_scores(centred_ranks.size(), size, execution, [=](Index j) { return ranks[j]; });
    return Doubles(scores.size(), scores.data());
  });
  module.def("pack_genotypes", [](const py::array& counts, int threads) {
    const DataView table = view(counts);
    Bytes packed({table.cols(), ceil_div(table.rows(), 4)});
    without_gil(threads, [&, out = packed.mutable_data()](Execution& execution) {
      genetics::pack(table, out, execution);
    });
    return packed;
  });
}

}  // namespace depstat::bindings
