// The arrays come from _gwas/sets, which makes them fit together.
#include "bindings.hpp"
#include "depstat/genetics/carriers.hpp"
#include "depstat/genetics/set_sums.hpp"
#include "depstat/genetics/tails.hpp"
#include "depstat/genetics/term_sum.hpp"
#include "depstat/genetics/trait.hpp"

namespace depstat::bindings {
namespace {

template <class T>
Contiguous<T> copied(const std::vector<T>& values) {
  return Contiguous<T>(std::ssize(values), values.data());
}

/// Of some rows of a block's calls, each of which is contiguous.
py::tuple list_carriers(const py::array& calls, const Contiguous<std::int64_t>& rows,
                        const Doubles& frequencies, const Contiguous<std::int32_t>& places,
                        const Contiguous<std::uint8_t>& ploidy) {
  const auto* data = static_cast<const std::uint8_t*>(calls.data());
  const Index stride = calls.strides(0);
  const bool are_dosages = calls.ndim() == 3;
  const std::size_t width = calls.shape(calls.ndim() - 1);
  genetics::Carriers found{.place_of = span_of(places), .ploidy = span_of(ploidy)};
  without_gil(1, [&, chosen = span_of(rows), frequency = frequencies.data()](Execution&) {
    for (const Index j : chosen) {
      const void* row = data + (j * stride);
      if (are_dosages)
        found.add(genetics::DosageCalls{{static_cast<const std::uint16_t*>(row), width}},
                  frequency[j]);
      else
        found.add(genetics::PackedCalls{.bytes = {static_cast<const std::uint8_t*>(row), width},
                                        .samples = std::ssize(found.place_of)},
                  frequency[j]);
    }
  });
  return py::make_tuple(copied(found.starts), copied(found.places), copied(found.copies),
                        copied(found.counts));
}

using BoundSet = std::tuple<Contiguous<std::int64_t>, Contiguous<std::int32_t>, Doubles>;

genetics::SetGenotypes set_of(const BoundSet& bound) {
  const auto& [starts, places, values] = bound;
  return {.starts = span_of(starts), .places = span_of(places), .values = span_of(values)};
}

using BoundLaw = std::pair<Doubles, Doubles>;

double term_sum_log_tail(const Doubles& scales, const std::vector<BoundLaw>& laws, double x,
                         double step, Index steps, double least) {
  std::vector<genetics::Term> terms;
  terms.reserve(laws.size());
  for (const auto& [values, chances] : laws)
    terms.push_back({scales.at(std::ssize(terms)), span_of(values), span_of(chances)});
  return without_gil(1, [&](Execution& execution) {
    genetics::TermSum sum(step, steps, least);
    // On one thread the chunks keep their order, and Ctrl-C is heard between them.
    const auto add = [&](Index begin, Index end) {
      for (Index k = begin; k < end; ++k) sum.add(terms[k]);
    };
    execution.for_chunks(std::ssize(terms), add, 16);
    return sum.log_tail(x);
  });
}

}  // namespace

void register_sets(py::module_& module) {
  module.def("list_carriers", list_carriers);
  module.def("add_set_products",
             [](const BoundSet& set, const Doubles& table, bool squared, Doubles& out) {
               without_gil(1, [&, own = set_of(set), sums = out.mutable_data()](Execution&) {
                 genetics::add_products(own, table.data(), table.shape(1), squared, sums);
               });
             });
  module.def("add_set_gram", [](const BoundSet& set, const Doubles& weights, Doubles& out) {
    without_gil(1, [&, own = set_of(set), sums = out.mutable_data()](Execution& execution) {
      genetics::add_gram(own, span_of(weights), sums, execution);
    });
  });
  module.def("term_sum_log_tail", term_sum_log_tail);
  module.def("log_combined", [](const Doubles& logs, const Doubles& weights) {
    return genetics::log_combined(span_of(logs), span_of(weights), 0);
  });
  module.def("ratio_among_called", py::vectorize(genetics::ratio_among_called));
  module.def("normal_deviate", genetics::normal_deviate);
}

}  // namespace depstat::bindings
