// One variant of a tile, as every trait sees it.
#pragma once

#include "depstat/genetics/products.hpp"

namespace depstat::genetics {

/// For the genotypes with no, one and two copies of the counted allele.
using ByGenotype = std::array<double, 3>;

class Variant {
 public:
  void move_to(const PackedGenotypes& genotypes, const Columns::Tile& tile, Index number) {
    genotypes_ = &genotypes;
    tile_ = &tile;
    number_ = number;
    is_listed_ = {};
    copies_.clear();
  }

  /// Whether the counted allele is A2.
  [[nodiscard]] bool counts_second() const { return tile_->counts_second[number_ % tile_width]; }
  [[nodiscard]] Pair sums(Index column) const { return tile_->pair(column, number_ % tile_width); }

  /// Each sample's copies of the counted allele, or `no_call`.
  const std::uint8_t* copies() {
    if (!copies_.empty()) return copies_.data();
    copies_.resize(4 * genotypes_->row_bytes());
    const unsigned code = call_codes[counts_second() ? 0 : 2];
    const std::uint8_t* __restrict from = genotypes_->row(number_);
    std::uint8_t* __restrict to = copies_.data();
    for (Index byte = 0, bytes = genotypes_->row_bytes(); byte < bytes; ++byte) {
      const std::uint64_t calls = from[byte];
      const auto own =
          static_cast<std::uint32_t>(255 & (marks(calls, call_codes[1]) | (2 * marks(calls, code)) |
                                            (3 * marks(calls, missing_code))));
      const std::uint32_t four = (own | (own << 6U) | (own << 12U) | (own << 18U)) & 0x03030303U;
      std::memcpy(to + (4 * byte), &four, 4);
    }
    return to;
  }

  /// The samples that have so many copies, or `no_call`.
  std::span<const Row> samples(Index copies) {
    if (!std::exchange(is_listed_[copies], true)) {
      const unsigned code =
          copies == no_call ? missing_code : call_codes[counts_second() ? 2 - copies : copies];
      samples_[copies] = finders_[copies].find(*genotypes_, number_, code);
    }
    return samples_[copies];
  }

  static constexpr Index no_call = 3;

 private:
  const PackedGenotypes* genotypes_ = nullptr;
  const Columns::Tile* tile_ = nullptr;
  Index number_ = 0;
  std::array<SampleFinder, 4> finders_;
  std::array<bool, 4> is_listed_{};
  std::vector<std::uint8_t> copies_;
  std::array<std::span<const Row>, 4> samples_;
};

}  // namespace depstat::genetics
