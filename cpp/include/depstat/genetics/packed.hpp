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

/// The codes of `size` allele counts. No branch depends on one, so that the loop vectorizes.
template <class T>
void find_codes(const T* counts, Index stride, Index size, std::uint8_t* codes) {
  constexpr std::uint8_t no_code = 4;
  std::uint8_t seen = 0;
  for (Index k = 0; k < size; ++k) {
    const T count = counts[k * stride];
    std::uint8_t code = no_code;
    const auto set_if = [&](bool holds, unsigned to) { code ^= -int{holds} & (to ^ no_code); };
    set_if(count == 0, call_codes[0]);
    set_if(count == 1, call_codes[1]);
    set_if(count == 2, call_codes[2]);
    if constexpr (std::is_signed_v<T>) {
      set_if(std::isnan(count), missing_code);
      set_if(count == -1, missing_code);
      set_if(count == -9, missing_code);
    }
    seen |= codes[k] = code;
  }
  if (seen < no_code) return;
  const T count = counts[(std::find(codes, codes + size, no_code) - codes) * stride];
  throw std::invalid_argument(std::to_string(count) + " is no allele count of 0, 1 or 2");
}

/// Packs allele counts that have a column for each variant. NaN, -1 and -9 are missing calls.
inline void pack(const DataView& counts, std::uint8_t* out, Execution& execution) {
  // A square at a time is read in the order of memory.
  constexpr Index side = 128;
  const Index row_bytes = ceil_div(counts.rows(), 4);
  const Index down = counts.row_stride();
  const Index across = counts.col_stride();
  const bool by_variant = std::abs(down) <= std::abs(across);
  const auto pack_some = [&](Index begin, Index end) {
    for (Index first = 0; first < counts.rows(); first += side) {
      const Index samples = std::min(side, counts.rows() - first);
      std::array<std::uint8_t, side * side> square{};
      counts.visit([&](const auto* data) {
        data += (first * down) + (begin * across);
        for (Index k = 0; k < (by_variant ? end - begin : samples); ++k) {
          if (by_variant)
            find_codes(data + (k * across), down, samples, &square[k * side]);
          else
            find_codes(data + (k * down), across, end - begin, &square[k * side]);
        }
      });
      const Index next = by_variant ? 1 : side;
      for (Index v = begin; v < end; ++v) {
        const std::uint8_t* codes = &square[(v - begin) * (side / next)];
        std::uint8_t* bytes = out + (v * row_bytes) + (first / 4);
        for (Index k = 0; k < ceil_div(samples, 4); ++k) {
          const std::uint8_t* four = codes + (4 * k * next);
          bytes[k] = four[0] | (four[next] << 2U) | (four[2 * next] << 4U) | (four[3 * next] << 6U);
        }
      }
    }
  };
  execution.for_chunks(counts.cols(), pack_some, side);
}

}  // namespace depstat::genetics
