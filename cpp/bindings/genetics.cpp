#include "bindings.hpp"
#include "depstat/genetics/scan.hpp"

namespace depstat::bindings {
namespace {

using Bytes = py::array_t<std::uint8_t, py::array::c_style>;
using Labels = py::array_t<std::int32_t, py::array::c_style>;

std::unique_ptr<genetics::Scan> prepare_scan(
    const Doubles& trait, const Labels& strata, const std::vector<bool>& haploid,
    const py::array_t<double, py::array::f_style>& covariates, std::optional<double> b,
    const std::array<double, 3>& filters, std::uint64_t seed, int threads) {
  const std::span values(trait.data(), trait.size());
  const std::span labels(strata.data(), strata.size());
  if (covariates.ndim() != 2 || covariates.shape(0) != trait.size())
    throw std::invalid_argument("the covariates need a row for each sample");
  const auto table = Eigen::MatrixXd::Map(covariates.data(), trait.size(), covariates.shape(1));
  const genetics::Filters limits{filters[0], filters[1], filters[2]};
  return without_gil(threads, [&](Execution& execution) {
    if (table.cols() == 0 && !b)
      return std::make_unique<genetics::Scan>(genetics::Trait(values, labels, execution), haploid,
                                              limits, seed);
    return std::make_unique<genetics::Scan>(genetics::TraitModel(values, labels, table, execution),
                                            std::ssize(values), haploid, b, limits, seed,
                                            execution);
  });
}

/// Rows of N, frequency, dCor, log p, slope, its error, its p-value and the outcome.
Doubles run_scan(genetics::Scan& scan, const Bytes& packed, int threads) {
  const genetics::PackedGenotypes genotypes{
      .data = packed.data(), .variants = packed.shape(0), .samples = scan.samples()};
  if (packed.shape(1) != genotypes.row_bytes())
    throw std::invalid_argument("the genotypes are of another number of samples than the trait");
  Doubles table({Index{8}, genotypes.variants});
  without_gil(threads, [&, out = table.mutable_data()](Execution& execution) {
    std::vector<genetics::Association> results(genotypes.variants);
    scan.run(genotypes, results.data(), execution);
    for (Index v = 0; v < genotypes.variants; ++v) {
      const auto& [n, frequency, dcor, log_p, additive, outcome] = results[v];
      const std::array fields{n,
                              frequency,
                              dcor,
                              log_p,
                              additive.slope,
                              additive.error,
                              additive.p,
                              static_cast<double>(outcome)};
      for (Index k = 0; k < std::ssize(fields); ++k) out[(k * genotypes.variants) + v] = fields[k];
    }
  });
  return table;
}

}  // namespace

void register_genetics(py::module_& module) {
  module.attr("scan_methods") = genetics::method_names;
  module.attr("scan_reasons") = genetics::reason_names;
  py::class_<genetics::Scan>(module, "GenomeScan", py::module_local())
      .def(py::init(&prepare_scan))
      .def("run", run_scan);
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
