#include <charconv>

#include "bindings.hpp"

namespace depstat::bindings {
namespace {

/// The next field, or an empty one. As in PLINK, any byte up to a space ends it. `*end` is zero.
std::string_view take_field(const char*& at, const char* end) {
  const auto is_blank = [&] { return static_cast<unsigned char>(*at) <= ' '; };
  while (at != end && is_blank()) ++at;
  const char* begin = at;
  while (!is_blank()) ++at;
  return {begin, at};
}

/// A column for each letter of `kinds`: a list for s, an array of integers for i, and None for any
/// other. Returns nothing if a line does not fit. numpy.loadtxt holds the GIL twice as long.
std::optional<std::vector<py::object>> split_fields(const py::list& lines, std::string_view kinds,
                                                    bool allow_more) {
  const auto count = static_cast<Index>(lines.size());
  std::vector<py::object> columns(kinds.size(), py::none());
  for (std::size_t k = 0; k < kinds.size(); ++k) {
    if (kinds[k] == 's') columns[k] = py::list(count);
    if (kinds[k] == 'i') columns[k] = py::array_t<std::int64_t>(count);
  }
  // A field shares the str of an equal one above it (CHROM) or before it (FID and IID).
  std::vector<std::pair<std::string_view, py::object>> last(kinds.size());
  for (Index row = 0; row < count; ++row) {
    Py_ssize_t size = 0;
    const char* at = PyUnicode_AsUTF8AndSize(PyList_GET_ITEM(lines.ptr(), row), &size);
    if (at == nullptr) throw py::error_already_set();
    const char* end = at + size;
    for (std::size_t k = 0; k < kinds.size(); ++k) {
      std::string_view field = take_field(at, end);
      if (field.empty()) return std::nullopt;
      if (kinds[k] == 's') {
        if (k > 0 && field == last[k - 1].first) last[k] = last[k - 1];
        if (field != last[k].first) last[k] = {field, py::str(field)};
        PyList_SET_ITEM(columns[k].ptr(), row, last[k].second.inc_ref().ptr());
      } else if (kinds[k] == 'i') {
        if (field[0] == '+' && !field.starts_with("+-")) field.remove_prefix(1);
        void* numbers = py::reinterpret_borrow<py::array>(columns[k]).mutable_data();
        const auto read =
            std::from_chars(at - field.size(), at, static_cast<std::int64_t*>(numbers)[row]);
        if (read.ec != std::errc{} || read.ptr != at) return std::nullopt;
      }
    }
    if (!allow_more && !take_field(at, end).empty()) return std::nullopt;
  }
  return columns;
}

}  // namespace

void register_fields(py::module_& module) { module.def("split_fields", split_fields); }

}  // namespace depstat::bindings
