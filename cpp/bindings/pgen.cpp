// The decoders of genotype files.
#include "depstat/genetics/pgen.hpp"

#include "bindings.hpp"
#include "depstat/genetics/bgen.hpp"

namespace depstat::bindings {
namespace {

template <class Out>
Index decode_pgen(const Contiguous<std::uint8_t>& bytes, const Contiguous<std::uint8_t>& types,
                  const Contiguous<std::uint32_t>& lengths, const Contiguous<std::int64_t>& wanted,
                  Index samples, Contiguous<Out> rows) {
  const Index count = wanted.size() / 3;
  if (samples < 1 || lengths.size() != types.size() ||
      rows.size() != count * (sizeof(Out) == 1 ? ceil_div(samples, 4) : samples))
    throw std::invalid_argument("each record needs a type and a length, and each allele a row");
  std::vector<genetics::pgen::Wanted> alleles(count);
  for (Index k = 0; k < count; ++k)
    alleles[k] = {.record = wanted.at(k, 0), .allele = wanted.at(k, 1), .alts = wanted.at(k, 2)};
  const auto records = span_of(bytes);
  const auto kinds = span_of(types);
  Out* out = rows.mutable_data();
  const py::gil_scoped_release released;
  return genetics::decode_pgen(records, kinds, lengths.data(), alleles, samples, out);
}

/// Whether the row could be written, which it cannot for a polyploid. Nothing if it is damaged.
std::optional<bool> decode_bgen(const Contiguous<std::uint8_t>& bytes, Index alleles, Index allele,
                                Contiguous<std::uint16_t> sides) {
  using genetics::bgen::Outcome;
  if (alleles < 1) throw std::invalid_argument("a variant needs an allele");
  const auto record = span_of(bytes);
  const Index samples = sides.size() / 2;
  std::uint16_t* out = sides.mutable_data();
  const py::gil_scoped_release released;
  const Outcome outcome = genetics::bgen::decode(
      record, alleles, allele, {.samples = samples, .dosages = out, .heterozygous = out + samples});
  return outcome == Outcome::damaged ? std::nullopt : std::optional(outcome == Outcome::decoded);
}

}  // namespace

void register_pgen(py::module_& module) {
  module.def("decode_pgen", decode_pgen<std::uint8_t>);
  module.def("decode_pgen_dosages", decode_pgen<std::uint16_t>);
  module.def("decode_bgen", decode_bgen);
}

}  // namespace depstat::bindings
