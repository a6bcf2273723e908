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
  }

  /// Whether the counted allele is A2.
  [[nodiscard]] bool counts_second() const { return tile_->counts_second[number_ % tile_width]; }
  [[nodiscard]] Pair sums(Index column) const { return tile_->pair(column, number_ % tile_width); }

  /// A sample's copies of the counted allele, or `no_call`.
  [[nodiscard]] Index copies(Row sample) const {
    const unsigned by_code = counts_second() ? 0b10'01'11'00U : 0b00'01'11'10U;
    return (by_code >> (2 * genotypes_->code(number_, sample))) & 3U;
  }

  /// The samples that have so many copies, or `no_call`.
  const std::vector<Row>& samples(Index copies) {
    if (!std::exchange(is_listed_[copies], true)) {
      const unsigned code =
          copies == no_call ? missing_code : call_codes[counts_second() ? 2 - copies : copies];
      finder_.find(*genotypes_, number_, code, samples_[copies]);
    }
    return samples_[copies];
  }

  static constexpr Index no_call = 3;

 private:
  const PackedGenotypes* genotypes_ = nullptr;
  const Columns::Tile* tile_ = nullptr;
  Index number_ = 0;
  SampleFinder finder_;
  std::array<bool, 4> is_listed_{};
  std::array<std::vector<Row>, 4> samples_;
};

}  // namespace depstat::genetics
