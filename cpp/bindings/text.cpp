// Tables as text, and the command's line for an abort.
#include <unistd.h>

#include <csignal>
#include <memory>

#include "bindings.hpp"
#include "depstat/support/text_rows.hpp"

namespace depstat::bindings {
namespace {

using Integers = py::array_t<std::int64_t, py::array::c_style>;
/// A kind, and those of numbers, integers and cells that it needs.
using BoundColumn =
    std::tuple<std::uint8_t, OptionalDoubles, std::optional<Integers>, text::Cells*>;

text::Cells text_cells(const py::list& values, char separator) {
  text::Cells cells(separator);
  for (const py::handle value : values) {
    const py::str string(value);
    Py_ssize_t size = 0;
    const char* bytes = PyUnicode_AsUTF8AndSize(string.ptr(), &size);
    if (bytes == nullptr) throw py::error_already_set();
    cells.add({bytes, value.is_none() ? 0 : static_cast<std::size_t>(size)});
  }
  return cells;
}

py::bytes text_rows(const std::vector<BoundColumn>& bound, std::size_t rows, char separator) {
  std::vector<text::Column> columns;
  std::size_t room = 0;
  for (const auto& [kind, numbers, integers, cells] : bound) {
    const std::size_t size = numbers    ? numbers->size()
                             : integers ? integers->size()
                                        : cells->size();
    if (size != rows) throw py::value_error("the columns differ in length");
    const text::Column& column = columns.emplace_back(
        text::Column{static_cast<text::Column::Kind>(kind), numbers ? numbers->data() : nullptr,
                     integers ? integers->data() : nullptr, cells});
    for (std::size_t i = 0; integers && cells != nullptr && i < rows; ++i) {
      if (static_cast<std::size_t>(column.integers[i]) >= cells->size()) {
        throw py::value_error("a code has no name");
      }
    }
    room += column.room(rows);
  }
  const auto buffer = std::make_unique_for_overwrite<char[]>(room);  // NOLINT(*-avoid-c-arrays)
  const char* end = without_gil(
      1, [&](Execution&) { return text::put_rows(buffer.get(), columns, rows, separator); });
  return {buffer.get(), static_cast<std::size_t>(end - buffer.get())};
}

/// Rust aborts where it is denied memory, and no handler in Python would get to run.
void exit_on_abort(const std::string& line) {
  static std::string last_words;
  last_words = line;
  std::signal(SIGABRT, [](int) {
    static std::atomic_flag said;
    if (said.test_and_set()) pause();
    std::ignore = write(STDERR_FILENO, last_words.data(), last_words.size());
    _exit(1);
  });
}

}  // namespace

void register_text(py::module_& module) {
  py::class_<text::Cells>(module, "TextCells", py::module_local()).def(py::init(&text_cells));
  module.def("text_rows", &text_rows);
  module.def("exit_on_abort", &exit_on_abort);
}

}  // namespace depstat::bindings
