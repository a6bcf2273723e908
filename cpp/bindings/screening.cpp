#include "bindings.hpp"
#include "depstat/screening/network.hpp"
#include "depstat/screening/screen.hpp"

namespace depstat::bindings {
namespace {

/// The array must outlive the span, so it is never converted.
template <class T>
std::span<const T> borrowed(const py::handle& array) {
  if (array.is_none()) return {};
  if (!Contiguous<T>::check_(array)) throw py::type_error("an array has the wrong type or layout");
  return span_of(py::reinterpret_borrow<Contiguous<T>>(array));
}

template <class T>
Contiguous<T> to_array(const std::vector<T>& values) {
  return Contiguous<T>(std::ssize(values), values.data());
}

Table table_of(const py::object& bound) {
  Table table{.kept = borrowed<Row>(bound.attr("kept")),
              .chosen = borrowed<Row>(bound.attr("chosen")),
              .for_numbers = bound.attr("for_numbers").cast<const Geometry*>(),
              .for_labels = bound.attr("for_labels").cast<const Geometry*>(),
              .categorical = borrowed<std::uint8_t>(bound.attr("categorical")),
              .members = borrowed<std::int64_t>(bound.attr("members")),
              .bounds = borrowed<std::int64_t>(bound.attr("bounds")),
              .for_groups = bound.attr("for_groups").cast<std::vector<const Geometry*>>(),
              .may_lack = bound.attr("may_lack").cast<bool>(),
              .shuffle = bound.attr("shuffle").cast<std::optional<std::uint64_t>>()};
  const DataView values = view(bound.attr("values"));
  if (bound.attr("starts").is_none()) {
    table.dense = values;
  } else {
    table.sparse = {.size = bound.attr("size").cast<Index>(),
                    .values = values,
                    .rows = borrowed<Row>(bound.attr("rows")).data(),
                    .starts = borrowed<std::int64_t>(bound.attr("starts"))};
  }
  return table;
}

Measure measure_of(const py::object& bound) {
  const Options chosen =
      options(bound.attr("unbiased").cast<bool>(), {}, bound.attr("algorithm").cast<std::string>());
  return {.neighbours = bound.attr("neighbours").cast<Index>(),
          .form = chosen.terms.form,
          .rooted = bound.attr("rooted").cast<bool>(),
          .signed_by_pearson = bound.attr("signed").cast<bool>(),
          .standardised = bound.attr("standardised").cast<bool>(),
          .adjusted = bound.attr("adjusted").cast<bool>(),
          .algorithm = chosen.algorithm,
          .least_rows = bound.attr("least_rows").cast<Index>()};
}

/// The seed, and the budget of a round (0 for the default); or nothing, for no p-values.
using Testing = std::optional<std::pair<std::uint64_t, double>>;

/// Runs work(test options or null, execution).
template <class Work>
py::tuple assessed(const Testing& testing, int threads, const Report& report, const Work& work) {
  const TestOptions test =
      testing ? TestOptions{.seed = testing->first, .budget = testing->second} : TestOptions{};
  const Assessments found = without_gil(threads, report, [&](Execution& execution) {
    return work(testing ? &test : nullptr, execution);
  });
  return py::make_tuple(to_array(found.scores), to_array(found.rows), to_array(found.statuses),
                        to_arrays(found.p));
}

py::tuple screen_of(const py::object& table, const BoundVariable& y, bool categorical,
                    const py::object& measure, const std::optional<py::array>& strata,
                    const Testing& testing, int threads, const Report& report) {
  const Column target{.data = view(y.first), .geometry = y.second, .categorical = categorical};
  BoundStrata labels(strata);
  return assessed(testing, threads, report,
                  [&, columns = table_of(table), chosen = measure_of(measure)](
                      const TestOptions* test, Execution& execution) {
                    return screen(columns, target, chosen, labels.find(execution), test, execution);
                  });
}

py::tuple pairs_of(const py::object& table, const py::array& sources, const py::array& targets,
                   const py::object& measure, const Testing& testing, int threads,
                   const Report& report) {
  return assessed(testing, threads, report,
                  std::bind_front(assess_pairs, table_of(table), borrowed<Row>(sources),
                                  borrowed<Row>(targets), measure_of(measure)));
}

Doubles pairwise_of(const py::object& first, const py::object& second, const py::object& measure,
                    int threads, const Report& report) {
  const Table x = table_of(first);
  const Table y = second.is_none() ? x : table_of(second);
  Doubles result({x.features(), y.features()});
  auto out = RowMatrix::Map(result.mutable_data(), x.features(), y.features());
  without_gil(threads, report,
              [&, chosen = measure_of(measure), other = second.is_none() ? nullptr : &y](
                  Execution& execution) { pairwise(x, other, chosen, out, execution); });
  return result;
}

py::tuple edge_arrays(const Network& network) {
  const auto field = [&]<class T>(T Edge::* member) {
    Contiguous<T> values(std::ssize(network.edges));
    std::ranges::transform(network.edges, values.mutable_data(), member);
    return values;
  };
  return py::make_tuple(field(&Edge::score), field(&Edge::source), field(&Edge::target),
                        network.tested);
}

}  // namespace

void register_screening(py::module_& module) {
  module.attr("status_reasons") = status_reasons;
  module.def("screen", screen_of);
  module.def("assess_pairs", pairs_of);
  module.def("describe_features",
             [](const py::object& table, const py::object& measure, int threads) {
               return assessed({}, threads, {},
                               [columns = table_of(table), chosen = measure_of(measure)](
                                   const TestOptions* /*test*/, Execution& execution) {
                                 return describe_features(columns, chosen, execution);
                               });
             });
  module.def("pairwise", pairwise_of);
  module.def("nearest_features", [](const py::object& table, const py::object& measure, Index k,
                                    int threads, const Report& report) {
    return edge_arrays(
        without_gil(threads, report,
                    std::bind_front(nearest_features, table_of(table), measure_of(measure), k)));
  });
  module.def("strongest_pairs",
             [](const py::object& first, const py::object& second, const py::object& measure,
                Index most, std::optional<double> threshold, int threads, const Report& report) {
               const auto other = second.is_none() ? std::nullopt : std::optional(table_of(second));
               return edge_arrays(without_gil(
                   threads, report,
                   std::bind_front(strongest_pairs, table_of(first), other ? &*other : nullptr,
                                   measure_of(measure), most, threshold)));
             });
}

}  // namespace depstat::bindings
