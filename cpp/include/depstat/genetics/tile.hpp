// A few variants, transposed so that one load gives a sample's calls of them all.
#pragma once

#include <array>
#include <cstring>
#include <vector>

#include "depstat/genetics/packed.hpp"

namespace depstat::genetics {

/// Variant `lanes * part + lane` lies in 16-bit field `part` of its lane, with eight samples to a
/// field.
class Tile {
 public:
  static constexpr Index parts = 4;
  static constexpr Index width = parts * simd::lanes;
  static constexpr std::uint64_t field_ones = 0x0001000100010001;

  explicit Tile(Index samples) : words_(round_up(ceil_div(samples, 8), parts * simd::lanes)) {}

  /// Past the last variant, it repeats that one.
  void load(const PackedGenotypes& genotypes, Index first) {
    constexpr Index span = sizeof(simd::Pack);
    const Index row_bytes = genotypes.row_bytes();
    for (Index at = 0; at < row_bytes; at += span) {
      std::array<std::array<simd::Pack, simd::lanes>, parts> squares;  // NOLINT(*-member-init)
      for (Index part = 0; part < parts; ++part) {
        simd::unroll<simd::lanes>([&](auto lane) {
          const Index v = std::min(first + (simd::lanes * part) + lane, genotypes.variants - 1);
          simd::Pack bytes{};
          if (at + span <= row_bytes) {
            std::memcpy(&bytes, genotypes.row(v) + at, span);
          } else {
            std::memcpy(&bytes, genotypes.row(v) + at, row_bytes - at);
          }
          squares[part][lane] = bytes;
        });
        simd::transpose(squares[part]);
      }
      for (Index word = 0; word < simd::lanes; ++word) {
        std::array<simd::Bits, parts> fields{};
        simd::unroll<parts>([&](auto part) { fields[part] = simd::to_bits(squares[part][word]); });
        swap_fields<16, 0x0000FFFF0000FFFF>(fields[0], fields[1]);
        swap_fields<16, 0x0000FFFF0000FFFF>(fields[2], fields[3]);
        swap_fields<32, 0x00000000FFFFFFFF>(fields[0], fields[2]);
        swap_fields<32, 0x00000000FFFFFFFF>(fields[1], fields[3]);
        simd::unroll<parts>([&](auto k) { words_[(at / 2) + (parts * word) + k] = fields[k]; });
      }
    }
  }

  /// The sample's codes, in the lowest two bits of each field.
  [[nodiscard]] simd::Bits calls(Row sample) const {
    return words_[sample / 8] >> std::uint64_t{2} * (sample % 8);
  }

  void prefetch(Row sample) const { __builtin_prefetch(&words_[sample / 8]); }

 private:
  template <unsigned Shift, std::uint64_t Low>
  static void swap_fields(simd::Bits& a, simd::Bits& b) {
    const simd::Bits change = ((a >> Shift) ^ b) & Low;
    a ^= change << Shift;
    b ^= change;
  }

  std::vector<simd::Bits> words_;
};

}  // namespace depstat::genetics
