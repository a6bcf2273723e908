// A variant as the list of samples that carry its minor allele, which is short for a rare one.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <span>
#include <vector>

#include "depstat/support/simd.hpp"

namespace depstat::genetics {

inline constexpr float no_call = std::numeric_limits<float>::quiet_NaN();

/// A row of a bed file.
struct PackedCalls {
  std::span<const std::uint8_t> bytes;
  Index samples = 0;

  /// Calls visit(sample, copies) for each that has other than 0 copies of A1, or of A2.
  template <class Visit>
  void carriers(bool of_a2, const Visit& visit) const {
    const std::array copies{of_a2 ? 0.F : 2.F, no_call, 1.F, of_a2 ? 2.F : 0.F};
    const std::uint64_t usual = of_a2 ? 0 : ~std::uint64_t{0};
    const auto in_byte = [&](Index byte) {
      if (bytes[byte] == static_cast<std::uint8_t>(usual)) return;
      for (Index i = 4 * byte; i < std::min(4 * (byte + 1), samples); ++i) {
        if (const float own = copies[(bytes[byte] >> (2 * (i % 4))) & 3]; own != 0) visit(i, own);
      }
    };
    Index byte = 0;
    for (std::uint64_t word = 0; byte + 8 <= std::ssize(bytes); byte += 8) {
      std::memcpy(&word, &bytes[byte], sizeof word);
      for (Index k = 0; word != usual && k < 8; ++k) in_byte(byte + k);
    }
    for (; byte < std::ssize(bytes); ++byte) in_byte(byte);
  }
};

/// The expected copies of A1, as in a pgen file.
struct DosageCalls {
  std::span<const std::uint16_t> dosages;

  template <class Visit>
  void carriers(bool of_a2, const Visit& visit) const {
    const int usual = of_a2 ? 2 * unit : 0;
    for (Index i = 0; i < std::ssize(dosages); ++i) {
      if (const int own = dosages[i]; own != usual)
        visit(i, own > 2 * unit ? no_call : static_cast<float>(std::abs(own - usual)) / unit);
    }
  }

  static constexpr int unit = 1 << 14;
};

/// The lists of many variants among the samples of one trait, end to end.
struct Carriers {
  /// Of each genotyped sample among those, or -1.
  std::span<const std::int32_t> place_of;
  /// By place. A haploid call counts as 0 or 2 copies, but as one allele.
  std::span<const std::uint8_t> ploidy;
  std::vector<std::int64_t> starts{0};
  std::vector<std::int32_t> places{};
  std::vector<float> copies{};
  /// The minor alleles that are called.
  std::vector<double> counts{};

  /// A missing call is listed as `no_call`. `frequency` is that of A1.
  template <class Calls>
  void add(const Calls& calls, double frequency) {
    double count = 0;
    calls.carriers(frequency > 0.5, [&](Index sample, float own) {
      const std::int32_t place = place_of[sample];
      if (place < 0) return;
      places.push_back(place);
      copies.push_back(own);
      if (!std::isnan(own)) count += static_cast<double>(own) * ploidy[place] / 2;
    });
    starts.push_back(std::ssize(places));
    counts.push_back(count);
  }
};

}  // namespace depstat::genetics
