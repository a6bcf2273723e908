// Imputed genotypes, in 16 bits: each sample's expected copies of A1, and perhaps its chance of
// being heterozygous. Those are the two sides of a hard call, so all sums over samples carry over.
#pragma once

#include "depstat/genetics/packed.hpp"

namespace depstat::genetics {

/// As in a pgen file.
inline constexpr std::uint16_t dosage_unit = 1 << 14;
inline constexpr std::uint16_t no_dosage = 0xFFFF;

using Dosage = std::uint16_t __attribute__((vector_size(sizeof(simd::Pack))));
inline constexpr Index dosage_lanes = sizeof(Dosage) / 2;

/// For each variant, a row for each side.
struct Dosages {
  const std::uint16_t* data = nullptr;
  Index variants = 0;
  Index sides = 1;
  Index samples = 0;

  [[nodiscard]] const std::uint16_t* row(Index variant, Index side = 0) const {
    return data + (((variant * sides) + side) * samples);
  }

  /// Whether the file gives the chances of heterozygotes.
  [[nodiscard]] bool has_chances(Index variant) const {
    return sides == 2 && std::any_of(row(variant, 1), row(variant, 1) + samples,
                                     [](std::uint16_t chance) { return chance != no_dosage; });
  }

  /// One side from a sample on, as it is stored. Past the last sample there is no call.
  [[gnu::always_inline]] [[nodiscard]] Dosage load(Index variant, Index side, Index sample) const {
    if (sample + dosage_lanes > samples) [[unlikely]]
      return load_last(row(variant, side), sample);
    Dosage some;
    std::memcpy(&some, row(variant, side) + sample, sizeof some);
    return some;
  }

  /// Both sides of the counted allele, from a sample on.
  [[gnu::always_inline]] [[nodiscard]] std::array<Dosage, 2> counted(Index variant, Index sample,
                                                                     bool counts_second) const {
    const Dosage first = load(variant, 0, sample);
    return sides_of(first, load(variant, sides - 1, sample),
                    Dosage{} - static_cast<std::uint16_t>(counts_second));
  }

  /// From the stored ones; 0 without a call. `flips` marks where the second allele is counted. A
  /// dosage alone is taken to mix only the two nearest genotypes, which gives most heterozygotes.
  [[gnu::always_inline]] static std::array<Dosage, 2> sides_of(Dosage first, Dosage given,
                                                               Dosage flips) {
    constexpr std::uint16_t two = 2 * dosage_unit;
    const Dosage second = two - first;
    const Dosage most = first < second ? first : second;
    const auto called = Dosage(first <= two);
    return {((first & ~flips) | (second & flips)) & called, (given < most ? given : most) & called};
  }

  /// Whether A1 looks like the major allele, in the first 512 samples.
  [[nodiscard]] bool is_mostly_first(Index variant) const {
    int balance = 0;
    for (const int dosage : std::span(row(variant), std::min<Index>(samples, 512)))
      balance += dosage == no_dosage ? 0 : dosage - dosage_unit;
    return balance > 0;
  }

  /// Writes a variant as a row of a bed file, unless one of its genotypes is in doubt.
  bool pack(Index variant, std::uint8_t* out) const {
    const std::uint16_t* own = row(variant);
    const std::uint16_t* chances = row(variant, sides - 1);
    constexpr Index step = 256;
    for (Index first = 0; first < samples; first += step) {
      const Index count = std::min(step, samples - first);
      std::array<std::uint8_t, step> codes{};
      int doubts = 0;
      for (Index k = 0; k < count; ++k) {
        const unsigned dosage = own[first + k];
        doubts |= int{dosage != no_dosage} &
                  (int{dosage % dosage_unit != 0} |
                   (int{dosage == dosage_unit} & int{chances[first + k] < dosage_unit}));
        // These two bits count the copies, as in a pgen file.
        codes[k] = static_cast<std::uint8_t>(dosage / dosage_unit);
      }
      if (doubts != 0) return false;
      for (Index k = 0; k < ceil_div(count, 4); ++k) {
        const std::uint8_t* four = &codes[4 * k];
        const unsigned copies = four[0] | (four[1] << 2U) | (four[2] << 4U) | (four[3] << 6U);
        *out++ = static_cast<std::uint8_t>(~(copies ^ ((copies >> 1U) & 0x55U)));
      }
    }
    out[-1] &= 0xFFU >> (2 * (round_up(samples, 4) - samples));
    return true;
  }

 private:
  [[gnu::noinline]] [[nodiscard]] Dosage load_last(const std::uint16_t* own, Index sample) const {
    Dosage some = no_dosage - Dosage{};
    if (sample < samples) std::memcpy(&some, own + sample, 2 * (samples - sample));
    return some;
  }
};

}  // namespace depstat::genetics
