#include "depstat/genetics/pgen.hpp"

#include "bindings.hpp"

namespace depstat::bindings {
namespace {

using Bytes = py::array_t<std::uint8_t, py::array::c_style>;
using Lengths = py::array_t<std::uint32_t, py::array::c_style>;

Index decode_pgen(const Bytes& bytes, const Bytes& types, const Lengths& lengths, Index samples,
                  Bytes rows) {
  if (samples < 1 || lengths.size() != types.size() ||
      rows.size() != types.size() * ceil_div(samples, 4))
    throw std::invalid_argument("each record needs a type, a length and a row");
  const std::span records(bytes.data(), bytes.size());
  const std::span kinds(types.data(), types.size());
  std::uint8_t* out = rows.mutable_data();
  const py::gil_scoped_release released;
  return genetics::decode_pgen(records, kinds, lengths.data(), samples, out);
}

}  // namespace

void register_pgen(py::module_& module) { module.def("decode_pgen", decode_pgen); }

}  // namespace depstat::bindings
