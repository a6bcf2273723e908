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

}  // namespace depstat::genetics
