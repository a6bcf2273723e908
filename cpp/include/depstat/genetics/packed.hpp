// Genotypes as PLINK's bed packs them: two bits a sample, low bits first, a row for each variant.
#pragma once

#include <array>
#include <bit>
#include <stdexcept>
#include <string>

#include "depstat/support/arrays.hpp"
#include "depstat/support/data_view.hpp"

namespace depstat::genetics {

static_assert(std::endian::native == std::endian::little);

/// The codes of no, one and two copies of A1.
inline constexpr std::array<unsigned, 3> call_codes{3, 2, 0};
inline constexpr unsigned missing_code = 1;

struct PackedGenotypes {
  const std::uint8_t* data = nullptr;
  Index variants = 0;
  Index samples = 0;

  [[nodiscard]] Index row_bytes() const { return ceil_div(samples, 4); }
  [[nodiscard]] const std::uint8_t* row(Index variant) const {
    return data + (variant * row_bytes());
  }

  [[nodiscard]] unsigned code(Index variant, Row sample) const {
    return (unsigned{row(variant)[sample / 4]} >> (2 * (sample % 4))) & 3U;
  }

  /// Marks those of the 64 samples from `first`, a multiple of 64, that have the code. Interleaving
  /// two words halves the loops over the bits, whose ends no processor can predict.
  [[nodiscard]] std::uint64_t marks(Index variant, Index first, unsigned wanted) const {
    constexpr std::uint64_t low_bits = 0x5555555555555555U;
    std::array<std::uint64_t, 2> words{};
    std::array<std::uint64_t, 2> valid{low_bits, low_bits};
    if (first + 64 <= samples) {
      std::memcpy(words.data(), row(variant) + (first / 4), 16);
    } else {
      std::memcpy(words.data(), row(variant) + (first / 4), row_bytes() - (first / 4));
      for (Index w = 0; w < 2; ++w) {
        const Index count = std::clamp<Index>(samples - first - (32 * w), 0, 32);
        valid[w] = count == 0 ? 0 : low_bits >> (64 - (2 * count));
      }
    }
    for (std::size_t w = 0; w < 2; ++w) {
      words[w] ^= ~(low_bits * wanted);
      words[w] &= (words[w] >> 1U) & valid[w];
    }
    return words[0] | (words[1] << 1U);
  }

  /// The sample, among 64, that a bit of `marks` stands for.
  static constexpr Index sample_of(Index bit) { return (bit / 2) + (32 * (bit % 2)); }

  /// Calls body(sample) for each missing call.
  template <class Body>
  void for_missing(Index variant, const Body& body) const {
    for (Index first = 0; first < samples; first += 64) {
      for (std::uint64_t bits = marks(variant, first, missing_code); bits != 0; bits &= bits - 1)
        body(first + sample_of(std::countr_zero(bits)));
    }
  }
};

/// Packs allele counts that have a column for each variant. NaN, -1 and -9 are missing calls.
inline void pack(const DataView& counts, std::uint8_t* out, Execution& execution) {
  const Index row_bytes = ceil_div(counts.rows(), 4);
  const auto code = [](double count) {
    if (count == 0 || count == 1 || count == 2) return call_codes[static_cast<std::size_t>(count)];
    if (std::isnan(count) || count == -1 || count == -9) return missing_code;
    throw std::invalid_argument(std::to_string(count) + " is no allele count of 0, 1 or 2");
  };
  counts.visit([&](const auto* data) {
    // A few variants at a time suit either memory order.
    const auto pack_some = [&](Index begin, Index end) {
      for (Index first = 0; first < counts.rows(); first += 4) {
        for (Index v = begin; v < end; ++v) {
          unsigned byte = 0;
          for (Index i = std::min(first + 4, counts.rows()); i-- > first;) {
            const auto count = data[(i * counts.row_stride()) + (v * counts.col_stride())];
            byte = (byte << 2U) | code(static_cast<double>(count));
          }
          out[(v * row_bytes) + (first / 4)] = static_cast<std::uint8_t>(byte);
        }
      }
    };
    execution.for_chunks(counts.cols(), pack_some, 16);
  });
}

/// A few variants, transposed so that one load gives a sample's calls of them all. Variant
/// `lanes * part + lane` lies in 16-bit field `part` of its lane, with eight samples to a field.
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
