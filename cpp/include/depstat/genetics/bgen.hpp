// The probabilities of a variant in layout 2 of BGEN, once they are decompressed.
#pragma once

#include <limits>

#include "depstat/genetics/records.hpp"

namespace depstat::genetics::bgen {

using records::Damaged;

/// Beside the ploidy, in a sample's byte.
inline constexpr unsigned missing_flag = 0x80;

enum class Outcome : std::uint8_t { decoded, polyploid, damaged };

/// For each sample, the expected copies of an allele and the chance of exactly one.
struct Sides {
  Index samples;
  std::uint16_t* dosages;
  std::uint16_t* heterozygous;
};

/// The usual case, in a loop that vectorizes: two alleles, unphased, diploid, and whole bytes.
/// `Wide` has twice the bits of `Stored`.
template <class Stored, class Wide>
void read_pairs(const std::uint8_t* __restrict flags, const std::uint8_t* __restrict pairs,
                Index samples, std::uint16_t* __restrict dosages,
                std::uint16_t* __restrict heterozygous) {
  constexpr Wide one = std::numeric_limits<Stored>::max();
  const auto rounded = [](Wide chance) {
    const auto rest = static_cast<Wide>((chance * (dosage_unit % one)) + (one / 2));
    return static_cast<std::uint16_t>((chance * (dosage_unit / one)) + (rest / one));
  };
  Wide most = 0;
  for (Index k = 0; k < samples; ++k) {
    Wide pair = 0;
    std::memcpy(&pair, pairs + (k * sizeof pair), sizeof pair);
    // All ones or none, since a choice keeps GCC from vectorizing.
    const auto missing = static_cast<Wide>(-(flags[k] / Wide{missing_flag}));
    pair &= ~missing;
    const Wide single = pair >> (8 * sizeof(Stored));
    const auto not_two = static_cast<Wide>((pair & one) + single);
    most = std::max(most, not_two);
    const std::uint16_t dosage = rounded(static_cast<Wide>((2 * (one - not_two)) + single));
    dosages[k] = dosage | static_cast<std::uint16_t>(missing);
    heterozygous[k] = rounded(single);
  }
  if (most > one) throw Damaged();
}

/// Any haploid and diploid samples. Each set of chances is stored without its last.
inline void read_any(records::Record& record, const std::uint8_t* flags, Index bits, bool is_phased,
                     Index alleles, Index allele, const Sides& out) {
  const Index one = (Index{1} << bits) - 1;
  const std::array<Index, 3> stored{
      0, alleles - 1, is_phased ? 2 * (alleles - 1) : (alleles * (alleles + 1) / 2) - 1};
  Index count = 0;
  for (Index k = 0; k < out.samples; ++k) {
    count += stored[flags[k] % missing_flag];
    // More than a block can hold, and far from an overflow.
    if (count > Index{1} << 40) throw Damaged();
  }
  const records::PackedNumbers chances(record, count, bits);
  Index at = 0;
  Index left = 0;
  const auto next = [&](bool is_last) {
    const Index chance = is_last ? left : chances[at++];
    left -= chance;
    if (left < 0) throw Damaged();
    return chance;
  };
  const auto haplotype = [&] {
    Index own = 0;
    left = one;
    for (Index a = 0; a < alleles; ++a) own += next(a == alleles - 1) * Index{a == allele};
    return own;
  };
  const double unit = 1 / static_cast<double>(one);
  const auto rounded = [unit](double chance) {
    // NOLINTNEXTLINE(bugprone-incorrect-roundings): it is never negative
    return static_cast<std::uint16_t>((chance * unit * dosage_unit) + 0.5);
  };
  for (Index k = 0; k < out.samples; ++k) {
    const unsigned ploidy = flags[k] % missing_flag;
    Index copies = 0;
    double single = 0;
    if (flags[k] >= missing_flag || ploidy == 0) {
      at += stored[ploidy];
      out.dosages[k] = no_dosage;
      out.heterozygous[k] = 0;
      continue;
    }
    if (ploidy == 1) {
      copies = 2 * haplotype();
    } else if (is_phased) {
      const Index first = haplotype();
      const Index second = haplotype();
      copies = first + second;
      single = static_cast<double>(copies) -
               (2 * unit * static_cast<double>(first) * static_cast<double>(second));
    } else {
      std::array<Index, 3> with{};
      left = one;
      for (Index b = 0; b < alleles; ++b)
        for (Index a = 0; a <= b; ++a)
          with[Index{a == allele} + Index{b == allele}] += next(a == alleles - 1);
      copies = with[1] + (2 * with[2]);
      single = static_cast<double>(with[1]);
    }
    out.dosages[k] = rounded(static_cast<double>(copies));
    out.heterozygous[k] = rounded(single);
  }
}

/// `allele` counts from 0. Whatever the bytes hold, nothing outside the arrays is touched.
inline Outcome decode(std::span<const std::uint8_t> bytes, Index alleles, Index allele,
                      const Sides& out) try {
  records::Record record(bytes);
  if (record.integer(4) != out.samples || record.integer(2) != alleles) throw Damaged();
  const Index least_declared = record.integer(1);
  const Index most_declared = record.integer(1);
  const std::uint8_t* flags = record.take(out.samples);
  const Index is_phased = record.integer(1);
  const Index bits = record.integer(1);
  std::uint8_t least = missing_flag;
  std::uint8_t most = 0;
  for (Index k = 0; k < out.samples; ++k) {
    const auto ploidy = static_cast<std::uint8_t>(flags[k] % missing_flag);
    least = std::min(least, ploidy);
    most = std::max(most, ploidy);
  }
  if (least < least_declared || most > most_declared || is_phased > 1 || bits < 1 || bits > 32)
    throw Damaged();
  if (most > 2) {
    std::fill_n(out.dosages, out.samples, no_dosage);
    std::fill_n(out.heterozygous, out.samples, 0);
    return Outcome::polyploid;
  }
  if (alleles == 2 && allele == 1 && least == 2 && is_phased == 0 && (bits == 8 || bits == 16)) {
    const auto read = bits == 8 ? read_pairs<std::uint8_t, std::uint16_t>
                                : read_pairs<std::uint16_t, std::uint32_t>;
    read(flags, record.take(out.samples * bits / 4), out.samples, out.dosages, out.heterozygous);
  } else {
    read_any(record, flags, bits, is_phased == 1, alleles, allele, out);
  }
  return record.empty() ? Outcome::decoded : Outcome::damaged;
} catch (const Damaged&) {
  return Outcome::damaged;
}

}  // namespace depstat::genetics::bgen
