// Genotypes as PLINK's bed packs them: two bits a sample, low bits first, a row for each variant.
#pragma once

#include <array>
#include <bit>
#include <stdexcept>
#include <string>
#include <vector>

#include "depstat/support/arrays.hpp"
#include "depstat/support/data_view.hpp"

namespace depstat::genetics {

static_assert(std::endian::native == std::endian::little);

/// The codes of no, one and two copies of A1.
inline constexpr std::array<unsigned, 3> call_codes{3, 2, 0};
inline constexpr unsigned missing_code = 1;

inline constexpr std::uint64_t low_bits = 0x5555555555555555U;

/// Sets the low bit of each call that has the code.
template <class Words>
Words marks(Words words, unsigned code) {
  words ^= ~(low_bits * code);
  return words & (words >> 1U) & low_bits;
}

struct PackedGenotypes {
  const std::uint8_t* data = nullptr;
  Index variants = 0;
  Index samples = 0;

  [[nodiscard]] Index row_bytes() const { return (samples + 3) >> 2; }
  [[nodiscard]] const std::uint8_t* row(Index variant) const {
    return data + (variant * row_bytes());
  }

  [[nodiscard]] unsigned code(Index variant, Row sample) const {
    return (unsigned{row(variant)[sample / 4]} >> (2 * (sample % 4))) & 3U;
  }

  /// The calls of a variant from a byte on, padded with zeros.
  template <class Words>
  [[gnu::always_inline]] [[nodiscard]] Words load(Index variant, Index byte) const {
    if (byte + Index{sizeof(Words)} > row_bytes()) [[unlikely]]
      return load_last<Words>(variant, byte);
    Words words;
    std::memcpy(&words, row(variant) + byte, sizeof words);
    return words;
  }

  template <class Words>
  [[gnu::noinline]] [[nodiscard]] Words load_last(Index variant, Index byte) const {
    Words words{};
    std::memcpy(&words, row(variant) + byte, row_bytes() - byte);
    return words;
  }

  /// Whether A1 looks like the major allele, in the first 512 samples.
  [[nodiscard]] bool is_mostly_first(Index variant) const {
    int balance = 0;
    for (Index byte = 0; byte < std::min<Index>(row_bytes(), 128); byte += 8) {
      const auto word = load<std::uint64_t>(variant, byte);
      balance +=
          std::popcount(marks(word, call_codes[2])) - std::popcount(marks(word, call_codes[0]));
    }
    return balance > std::max<Index>(0, std::min<Index>(round_up(samples, 32), 512) - samples);
  }
};

/// Lists the samples that have a code. Words without one cost no branch.
class SampleFinder {
 public:
  /// The list lasts until the next call.
  std::span<const Row> find(const PackedGenotypes genotypes, Index variant, unsigned code) {
    const Index words = round_up(ceil_div(genotypes.row_bytes(), 8), simd::lanes);
    if (found_.size() == 0) {
      found_ = Buffer<Row>((32 * words) + 2);
      marked_ = Buffer<double>(words + simd::lanes);
      marks_ = Buffer<double>(words);
    }
    double* marked = marked_.data();
    double* all_marks = marks_.data();
    simd::Pack numbers = simd::lane_numbers();
    for (Index word = 0; word < words; word += simd::lanes, numbers += simd::lanes) {
      const simd::Bits some = marks(genotypes.load<simd::Bits>(variant, 8 * word), code);
      simd::store(all_marks + word, simd::from_bits(some));
      const simd::Pack is_marked = some != 0 ? simd::broadcast(1) : simd::Pack{};
      marked += simd::store_chosen(marked, simd::less_bits(simd::Pack{}, is_marked), numbers);
    }
    Row* end = found_.data();
    for (const double number : std::span(marked_.data(), marked)) {
      const auto word = static_cast<Row>(number);
      auto bits = std::bit_cast<std::uint64_t>(all_marks[word]);
      // Two at a time, since a second mark is too common to predict.
      while (bits != 0) {
        const std::uint64_t later = bits & (bits - 1);
        end[0] = (32 * word) + (std::countr_zero(bits) / 2);
        end[1] = (32 * word) + (std::countr_zero(later) / 2);
        end += later != 0 ? 2 : 1;
        bits = later & (later - 1);
      }
    }
    while (end != found_.data() && end[-1] >= genotypes.samples) --end;
    return {found_.data(), end};
  }

 private:
  Buffer<Row> found_;
  /// The numbers of the words with a mark, and all words' marks, in the type that packs store.
  Buffer<double> marked_;
  Buffer<double> marks_;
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
