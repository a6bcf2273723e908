// The hard calls of PLINK 2's pgen records, as the rows of a bed file. The format is described in
// "PLINK 2 File Format Specification Draft", section 2.3.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <exception>
#include <span>

#include "depstat/genetics/packed.hpp"

namespace depstat::genetics {

namespace pgen {

struct Damaged : std::exception {};

/// A pgen counts the copies of ALT, which is A1, and has 3 for a missing call.
inline constexpr std::array<unsigned, 4> codes{call_codes[0], call_codes[1], call_codes[2],
                                               missing_code};

/// The bytes of a record that are still to be read.
class Record {
 public:
  explicit Record(std::span<const std::uint8_t> bytes) : rest_(bytes) {}

  [[nodiscard]] bool empty() const { return rest_.empty(); }

  const std::uint8_t* take(Index count) {
    if (count > std::ssize(rest_)) throw Damaged();
    const std::uint8_t* first = rest_.data();
    rest_ = rest_.subspan(count);
    return first;
  }

  /// Seven bits a byte, low bits first.
  Index varint() {
    Index value = 0;
    for (int shift = 0; shift < 35; shift += 7) {
      const Index byte = *take(1);
      value |= (byte & 127) << shift;
      if (byte < 128) return value;
    }
    throw Damaged();
  }

 private:
  std::span<const std::uint8_t> rest_;
};

/// Looks up `codes` for four calls at once, by arithmetic that vectorizes.
inline std::uint8_t recoded(std::uint8_t calls) {
  static_assert(codes == std::array{3U, 2U, 0U, 1U});
  return static_cast<std::uint8_t>(~(calls ^ ((calls >> 1U) & 0x55U)));
}

/// Swaps the codes of the homozygotes, 00 and 11, among four calls.
inline std::uint8_t inverted(std::uint8_t calls) {
  return static_cast<std::uint8_t>(calls ^ (3 * (recoded(calls) & 0x55U)));
}

/// The two most common calls, and then a bit for each sample that chooses between them.
inline void read_one_bit(Record& record, Index width, std::uint8_t* row) {
  const unsigned pair = *record.take(1);
  const unsigned low = pair / 4;
  const unsigned high = low + (pair % 4);
  if (high == low || high > 3) throw Damaged();
  const auto eight_calls = [unset = codes[low], set = codes[high]](std::uint16_t bits) {
    bits = (bits | (bits << 4U)) & 0x0F0FU;
    bits = (bits | (bits << 2U)) & 0x3333U;
    bits = (bits | (bits << 1U)) & 0x5555U;
    return static_cast<std::uint16_t>((0x5555U * unset) ^ (bits * (unset ^ set)));
  };
  const std::uint8_t* bits = record.take(ceil_div(width, 2));
  for (Index k = 0; k < width / 2; ++k) {
    const std::uint16_t calls = eight_calls(bits[k]);
    std::memcpy(row + (2 * k), &calls, 2);
  }
  if (width % 2 == 1) row[width - 1] = static_cast<std::uint8_t>(eight_calls(bits[width / 2]));
}

/// Overwrites the calls that a difflist names. It has them in groups of 64: the first sample of
/// each group, the groups' sizes in bytes, all the calls, and the steps to the other samples.
/// Returns what follows; a record that is passed by value can stay in registers.
inline Record apply_difflist(Record record, Index samples, std::uint8_t* row) {
  const Index count = record.varint();
  if (count == 0) return record;
  const Index groups = ceil_div(count, 64);
  // plink2 takes two bytes for 256 samples and three for 65,536, one more than the specification.
  const auto id_bytes = ceil_div(std::bit_width(static_cast<Row>(samples)), 8);
  const std::uint8_t* firsts = record.take(groups * id_bytes);
  record.take(groups - 1);
  const std::uint8_t* calls = record.take(ceil_div(count, 4));
  for (Index group = 0; group < groups; ++group) {
    Index sample = 0;
    std::memcpy(&sample, firsts + (group * id_bytes), id_bytes);
    const Index last = std::min(count, 64 * (group + 1)) - 1;
    for (Index k = 64 * group;; ++k) {
      if (sample >= samples) throw Damaged();
      const unsigned code = codes[(calls[k >> 2] >> (2 * (k & 3))) & 3U];
      const Index shift = 2 * (sample & 3);
      std::uint8_t& byte = row[sample >> 2];
      byte = static_cast<std::uint8_t>((byte & ~(3U << shift)) | (code << shift));
      if (k == last) break;
      sample += record.varint();
    }
  }
  return record;
}

/// The low three bits of a record's type.
enum Compression : std::uint8_t { none, one_bit, ld, inverted_ld, all_reference = 5 };

inline bool needs_base(unsigned type) { return type % 8 == ld || type % 8 == inverted_ld; }

/// `base` is the last row that needed none.
inline void decode(Record record, unsigned type, Index samples, const std::uint8_t* base,
                   std::uint8_t* row) {
  const Index width = ceil_div(samples, 4);
  const unsigned compression = type % 8;
  if (compression == none) {
    const std::uint8_t* calls = record.take(width);
    std::transform(calls, calls + width, row, recoded);
  } else if (compression == one_bit) {
    read_one_bit(record, width, row);
  } else if (needs_base(type)) {
    if (base == nullptr) throw Damaged();
    std::copy_n(base, width, row);
  } else {
    const unsigned common = codes[compression == all_reference ? 0 : compression % 4];
    std::fill_n(row, width, static_cast<std::uint8_t>(0x55U * common));
  }
  if (compression != none && compression != all_reference)
    record = apply_difflist(record, samples, row);
  if (compression == inverted_ld) std::transform(row, row + width, row, inverted);
  row[width - 1] &= 0xFFU >> (2 * ((4 * width) - samples));
  // The other bits announce tracks that are not needed: more alleles, phase and dosages.
  if (type == compression && !record.empty()) throw Damaged();
}

}  // namespace pgen

/// Writes a row for each of the records that follow one another in `bytes`. Returns how many came
/// before the first that is damaged. Whatever they hold, nothing outside the arrays is touched.
inline Index decode_pgen(std::span<const std::uint8_t> bytes, std::span<const std::uint8_t> types,
                         const std::uint32_t* lengths, Index samples, std::uint8_t* rows) {
  pgen::Record records(bytes);
  const std::uint8_t* base = nullptr;
  for (Index v = 0; v < std::ssize(types); ++v) {
    std::uint8_t* row = rows + (v * ceil_div(samples, 4));
    try {
      const pgen::Record record({records.take(lengths[v]), lengths[v]});
      pgen::decode(record, types[v], samples, base, row);
    } catch (const pgen::Damaged&) {
      return v;
    }
    if (!pgen::needs_base(types[v])) base = row;
  }
  return std::ssize(types);
}

}  // namespace depstat::genetics
