// PLINK 2's pgen records, as the rows of a bed file or as dosages. The format is described in
// "PLINK 2 File Format Specification Draft", section 2.3.
#pragma once

#ifdef __SSE4_1__
#include <smmintrin.h>
#endif

#include <bit>
#include <type_traits>
#include <vector>

#include "depstat/genetics/records.hpp"

namespace depstat::genetics {

namespace pgen {

using records::Damaged;
using records::PackedNumbers;
using records::Record;

/// A pgen counts the copies of ALT, which is A1, and has 3 for a missing call.
inline constexpr std::array<unsigned, 4> codes{call_codes[0], call_codes[1], call_codes[2],
                                               missing_code};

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

inline void set_call(std::uint8_t* row, Index sample, unsigned code) {
  const Index shift = 2 * (sample & 3);
  std::uint8_t& byte = row[sample >> 2];
  byte = static_cast<std::uint8_t>((byte & ~(3U << shift)) | (code << shift));
}

/// Calls visit(sample, code) for each entry of a difflist. It has them in groups of 64: the first
/// sample of each group, the groups' sizes in bytes, any calls, and the steps to the other samples.
/// Returns what follows; a record that is passed by value can stay in registers.
template <bool has_calls, class Visit>
Record read_difflist(Record record, Index samples, const Visit& visit) {
  const Index count = record.varint();
  if (count == 0) return record;
  const Index groups = ceil_div(count, 64);
  // plink2 takes two bytes for 256 samples and three for 65,536, one more than the specification.
  const auto id_bytes = ceil_div(std::bit_width(static_cast<Row>(samples)), 8);
  const std::uint8_t* firsts = record.take(groups * id_bytes);
  record.take(groups - 1);
  const std::uint8_t* calls = record.take(has_calls ? ceil_div(count, 4) : 0);
  for (Index group = 0; group < groups; ++group) {
    Index sample = 0;
    std::memcpy(&sample, firsts + (group * id_bytes), id_bytes);
    const Index last = std::min(count, 64 * (group + 1)) - 1;
    for (Index k = 64 * group;; ++k) {
      if (sample >= samples) throw Damaged();
      visit(sample, has_calls ? codes[(calls[k >> 2] >> (2 * (k & 3))) & 3U] : 0);
      if (k == last) break;
      sample += record.varint();
    }
  }
  return record;
}

inline std::vector<Row> read_samples(Record& record, Index samples) {
  std::vector<Row> listed;
  record = read_difflist<false>(
      record, samples, [&](Index sample, unsigned) { listed.push_back(static_cast<Row>(sample)); });
  return listed;
}

/// The low three bits of a record's type.
enum Compression : std::uint8_t { none, one_bit, ld, inverted_ld, all_reference = 5 };

/// The other bits, which announce tracks. Of the two for dosages, either or both may be set.
enum Track : std::uint8_t {
  more_alleles = 0x08,
  phase = 0x10,
  listed_dosages = 0x20,
  all_dosages = 0x40,
  marked_dosages = 0x60,
  phased_dosages = 0x80
};

inline bool needs_base(unsigned type) { return type % 8 == ld || type % 8 == inverted_ld; }

/// `base` is the last row that needed none. Returns the other tracks.
inline Record read_calls(Record record, unsigned type, Index samples, const std::uint8_t* base,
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
    record = read_difflist<true>(
        record, samples, [row](Index sample, unsigned code) { set_call(row, sample, code); });
  if (compression == inverted_ld) std::transform(row, row + width, row, inverted);
  row[width - 1] &= 0xFFU >> (2 * ((4 * width) - samples));
  if (type == compression && !record.empty()) throw Damaged();
  return record;
}

/// Those samples with so many alternative alleles who have any but the first.
inline std::vector<Row> read_patched(Record& record, Index form, const PackedGenotypes& calls,
                                     Index copies) {
  if (form == 15) return {};
  if (form == 1) return read_samples(record, calls.samples);
  if (form != 0) throw Damaged();
  std::vector<Row> found;
  for (Row sample = 0; sample < calls.samples; ++sample)
    if (calls.code(0, sample) == call_codes[copies]) found.push_back(sample);
  const PackedNumbers is_patched(record, std::ssize(found), 1);
  std::vector<Row> patched;
  for (Index k = 0; k < std::ssize(found); ++k)
    if (is_patched[k] != 0) patched.push_back(found[k]);
  return patched;
}

/// The bits that the format spends on one of so many values.
inline Index bits_for(Index values) {
  const unsigned least = std::bit_width(static_cast<unsigned>(values - 1));
  return least == 0 ? 0 : least > 16 ? 24 : std::bit_ceil(least);
}

/// From the copies of any of the `alts` alternative alleles to those of one, numbered from 1.
inline void read_allele(Record record, unsigned type, const PackedGenotypes& calls, Index allele,
                        Index alts, std::uint8_t* row) {
  const Index width = calls.row_bytes();
  std::transform(calls.data, calls.data + width, row, [allele](std::uint8_t four) {
    const unsigned is_missing = four & ~(four >> 1U) & 0x55U;
    return allele == 1 ? four : static_cast<std::uint8_t>(~(is_missing << 1U));
  });
  row[width - 1] &= 0xFFU >> (2 * ((4 * width) - calls.samples));
  if ((type & more_alleles) == 0) return;
  const auto is_wanted = [&](Index found) {
    if (found > alts) throw Damaged();
    return found == allele ? 1 : 0;
  };
  const Index forms = record.integer(1);
  const std::vector<Row> with_one = read_patched(record, forms % 16, calls, 1);
  const PackedNumbers singles(record, std::ssize(with_one), bits_for(alts - 1));
  for (Index k = 0; k < std::ssize(with_one); ++k)
    set_call(row, with_one[k], call_codes[is_wanted(singles[k] + 2)]);
  const std::vector<Row> with_two = read_patched(record, forms / 16, calls, 2);
  // Of two alternative alleles, one in a patched pair must be the second, and is not stored.
  const Index stored = alts == 2 ? 1 : 2;
  const PackedNumbers pairs(record, stored * std::ssize(with_two), bits_for(alts));
  for (Index k = 0; k < std::ssize(with_two); ++k) {
    const Index second = alts == 2 ? 2 : pairs[(2 * k) + 1] + 1;
    set_call(row, with_two[k], call_codes[is_wanted(pairs[stored * k] + 1) + is_wanted(second)]);
  }
}

/// The set ones among the first `count` bits.
inline Index count_bits(const std::uint8_t* bits, Index count) {
  Index set = 0;
  Index k = 0;
  for (std::uint64_t word = 0; k + 64 <= count; k += 64) {
    std::memcpy(&word, bits + (k / 8), 8);
    set += std::popcount(word);
  }
  for (; k < count; ++k) set += (bits[k / 8] >> (k % 8)) & 1;
  return set;
}

inline void skip_phase(Record& record, const PackedGenotypes& calls) {
  Index heterozygotes = 0;
  for (Index byte = 0; byte < calls.row_bytes(); byte += 8)
    heterozygotes += std::popcount(marks(calls.load<std::uint64_t>(0, byte), call_codes[1]));
  // After a first bit that is set, these bits say who is phased, and the phases follow.
  const std::uint8_t* bits = record.take(ceil_div(1 + heterozygotes, 8));
  if (bits[0] % 2 == 1) record.take(ceil_div(count_bits(bits, 1 + heterozygotes) - 1, 8));
}

inline void as_dosages(const std::uint8_t* row, Index samples, std::uint16_t* dosages) {
  static constexpr auto of_byte = [] {
    std::array<std::uint16_t, 4> of_code{};
    of_code.fill(no_dosage);
    for (unsigned k = 0; k < 3; ++k)
      of_code[call_codes[k]] = static_cast<std::uint16_t>(k * dosage_unit);
    std::array<std::array<std::uint16_t, 4>, 256> table{};
    for (unsigned k = 0; k < 1024; ++k)
      table[k / 4][k % 4] = of_code[(k / 4) >> (2 * (k % 4)) & 3U];
    return table;
  }();
  for (Index k = 0; k < samples / 4; ++k) std::memcpy(dosages + (4 * k), &of_byte[row[k]], 8);
  for (Index k = samples - (samples % 4); k < samples; ++k) dosages[k] = of_byte[row[k / 4]][k % 4];
}

/// A bit for each sample, and then a dosage for each that is set.
inline void read_marked(Record& record, Index samples, std::uint16_t* dosages) {
  const std::uint8_t* bits = record.take(ceil_div(samples, 8));
  const Index size = 2 * count_bits(bits, samples);
  const std::uint8_t* values = record.take(size);
  Index sample = 0;
  Index used = 0;
#ifdef __SSE4_1__
  // For eight samples, the place of each byte among the values, or -1.
  static constexpr auto places = [] {
    std::array<std::array<std::int8_t, 16>, 256> table{};
    for (unsigned set = 0; set < 256; ++set)
      for (int k = 0, next = 0; k < 16; ++k)
        table[set][k] = static_cast<std::int8_t>((set >> (k / 2) & 1U) != 0 ? next++ : -1);
    return table;
  }();
  const auto load = [](const void* at) { return _mm_loadu_si128(static_cast<const __m128i*>(at)); };
  for (; used + 16 <= size; sample += 8) {
    const unsigned set = bits[sample >> 3];
    const __m128i from = load(&places[set]);
    const __m128i spread = _mm_shuffle_epi8(load(values + used), from);
    const __m128i eight = _mm_blendv_epi8(spread, load(dosages + sample), from);
    std::memcpy(dosages + sample, &eight, 16);
    used += Index{2} * std::popcount(set);
  }
#endif
  for (; used < size; ++sample) {
    if (((bits[sample >> 3] >> (sample & 7)) & 1) == 0) continue;
    std::memcpy(dosages + sample, values + used, 2);
    used += 2;
  }
}

/// A sample for whom no dosage is stored has that of its call.
inline void read_dosages(Record record, unsigned type, const PackedGenotypes& calls,
                         std::uint16_t* dosages) {
  const Index samples = calls.samples;
  const unsigned kind = type & marked_dosages;
  if (kind != all_dosages) as_dosages(calls.data, samples, dosages);
  if (kind == 0) return;
  if ((type & phase) != 0) skip_phase(record, calls);
  if (kind == all_dosages) {
    std::memcpy(dosages, record.take(2 * samples), 2 * samples);
  } else if (kind == marked_dosages) {
    read_marked(record, samples, dosages);
  } else {
    for (const Row sample : read_samples(record, samples))
      dosages[sample] = static_cast<std::uint16_t>(record.integer(2));
  }
  // A missing call wraps around to 0.
  std::uint16_t most = 0;
  for (Index k = 0; k < samples; ++k)
    most = std::max(most, static_cast<std::uint16_t>(dosages[k] + 1));
  if (most > (2 * dosage_unit) + 1) throw Damaged();
  if ((type & phased_dosages) == 0 && !record.empty()) throw Damaged();
}

/// One row to decode.
struct Wanted {
  /// A place among the records.
  std::int64_t record;
  /// Which of how many alternative alleles, from 1.
  std::int64_t allele, alts;
};

}  // namespace pgen

/// Writes the `wanted` rows, of bytes or of dosages, in the order of the records that follow one
/// another in `bytes`. Returns how many records came before the first that is damaged. Whatever
/// they hold, nothing outside the arrays is touched.
template <class Out>
Index decode_pgen(std::span<const std::uint8_t> bytes, std::span<const std::uint8_t> types,
                  const std::uint32_t* lengths, std::span<const pgen::Wanted> wanted, Index samples,
                  Out* out) {
  constexpr bool is_packed = std::is_same_v<Out, std::uint8_t>;
  const Index width = ceil_div(samples, 4);
  // For a base, for a record that needs one, and for one allele.
  std::vector<std::uint8_t> spare(3 * width);
  pgen::Record rest(bytes);
  const std::uint8_t* base = nullptr;
  auto next = wanted.begin();
  for (Index v = 0; v < std::ssize(types); ++v) try {
      const unsigned type = types[v];
      const auto is_next = [&] { return next != wanted.end() && next->record == v; };
      std::uint8_t* row = spare.data() + (pgen::needs_base(type) ? width : 0);
      if constexpr (is_packed)
        if (is_next() && next->alts == 1) row = out;
      const pgen::Record record({rest.take(lengths[v]), lengths[v]});
      const pgen::Record tracks = pgen::read_calls(record, type, samples, base, row);
      if (!pgen::needs_base(type)) base = row;
      for (; is_next(); ++next, out += is_packed ? width : samples) {
        PackedGenotypes calls{.data = row, .variants = 1, .samples = samples};
        if (next->alts > 1) {
          // The format has not settled how the alleles share a dosage, and plink2 writes none.
          if (!is_packed && (type & pgen::marked_dosages) != 0) throw pgen::Damaged();
          std::uint8_t* own = spare.data() + (2 * width);
          pgen::read_allele(tracks, type, calls, next->allele, next->alts, own);
          calls.data = own;
        } else if ((type & pgen::more_alleles) != 0) {
          throw pgen::Damaged();
        }
        if constexpr (!is_packed)
          pgen::read_dosages(tracks, type, calls, out);
        else if (calls.data != out)
          std::copy_n(calls.data, width, out);
      }
    } catch (const pgen::Damaged&) {
      return v;
    }
  return std::ssize(types);
}

}  // namespace depstat::genetics
