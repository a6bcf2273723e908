// One variant of a tile, as every trait sees it.
#pragma once

#include "depstat/genetics/products.hpp"

namespace depstat::genetics {

/// For the genotypes with no, one and two copies of the counted allele.
using ByGenotype = std::array<double, 3>;

inline double total(const ByGenotype& parts) { return parts[0] + parts[1] + parts[2]; }

/// Whole numbers with the same total.
inline ByGenotype rounded(const ByGenotype& counts) {
  const double two = std::rint(counts[2]);
  const double some = std::rint(counts[1] + counts[2]);
  return {std::rint(total(counts)) - some, some - two, two};
}

/// The sum of both sides over so many of each genotype.
inline Pair sides_of(const ByGenotype& counts) { return {counts[1] + (2 * counts[2]), counts[1]}; }

/// A sample's genotype.
struct Call {
  /// 0 without a call.
  Pair sides;
  /// 1 or 0.
  double is_called;
};

class Variant {
 public:
  void move_to(const PackedGenotypes& genotypes, const Columns::Tile& tile, Index number) {
    genotypes_ = &genotypes;
    start(tile, number);
  }

  void move_to(const Dosages& dosages, const Columns::Tile& tile, Index number) {
    dosages_ = &dosages;
    start(tile, number);
    has_chances_ = dosages.has_chances(number);
    is_read_ = false;
  }

  [[nodiscard]] bool is_imputed() const { return dosages_ != nullptr; }
  /// Whether the heterozygotes are known, or their chances.
  [[nodiscard]] bool has_chances() const { return has_chances_; }
  /// Whether the counted allele is A2.
  [[nodiscard]] bool counts_second() const { return tile_->counts_second[number_ % tile_width]; }
  [[nodiscard]] Pair sums(Index column) const { return tile_->pair(column, number_ % tile_width); }

  /// Calls `body` with a function from a sample to its Call.
  template <class Body>
  auto with_calls(const Body& body) {
    if (is_imputed()) {
      read_dosages();
      return body([this, row = dosages_->row(number_)](Row sample) -> Call {
        return {.sides = imputed(sample), .is_called = row[sample] == no_dosage ? 0.0 : 1.0};
      });
    }
    const std::array<Call, 4> calls{{{.sides = {0, 0}, .is_called = 1},
                                     {.sides = {1, 1}, .is_called = 1},
                                     {.sides = {2, 0}, .is_called = 1},
                                     {.sides = {0, 0}, .is_called = 0}}};
    return body([&calls, own = copies()](Row sample) -> Call { return calls[own[sample]]; });
  }

  bool is_called(Row sample) {
    return is_imputed() ? dosages_->row(number_)[sample] != no_dosage : copies()[sample] != no_call;
  }

  std::span<const Row> missing() { return is_imputed() ? missing_dosages() : samples(no_call); }

  /// Calls body(sample, sides) wherever the counted allele may be.
  template <class Body>
  void for_carriers(const Body& body) {
    if (is_imputed()) {
      for (const Row sample : imputed_carriers()) body(sample, imputed(sample));
      return;
    }
    for (const Row sample : samples(1)) body(sample, Pair(1, 1));
    for (const Row sample : samples(2)) body(sample, Pair(2, 0));
  }

  /// The dosages' sums of squares and products, over the samples whose mask has all bits set.
  [[nodiscard]] Eigen::Matrix2d moments(const std::vector<std::uint16_t>& masks) const {
    const Dosages dosages = *dosages_;
    std::array<simd::Bits, 3> sums{};
    for (Index i = 0; i < dosages.samples; i += dosage_lanes) {
      Dosage mask;
      std::memcpy(&mask, &masks[i], sizeof mask);
      const auto both = dosages.counted(number_, i, counts_second());
      // The one count that is negative as a signed number has no heterozygotes to spoil.
      const std::array sides{detail::Shorts(both[0] & mask), detail::Shorts(both[1] & mask)};
      simd::unroll<3>([&](auto k) __attribute__((always_inline)) {
        const auto pairs =
            simd::Bits(detail::WideSums::pair_products(sides[k / 2], sides[(k + 1) / 2]));
        sums[k] += (pairs & 0xFFFFFFFFU) + (pairs >> 32U);
      });
    }
    return symmetric([&](Index k) {
      return simd::sum(__builtin_convertvector(sums[k], simd::Pack)) / dosage_unit / dosage_unit;
    });
  }

  /// The same with weights. Both kinds are padded to whole vectors.
  Eigen::Matrix2d moments(const std::vector<float>& weights) {
    read_dosages();
    std::array<simd::Pack, 3> sums{};
    for (Index i = 0; i < std::ssize(weights); i += simd::lanes) {
      const simd::Pack weight = simd::load(&weights[i]);
      const std::array sides{simd::load(&sides_[0][i]), simd::load(&sides_[1][i])};
      simd::unroll<3>([&](auto k) { sums[k] += weight * sides[k / 2] * sides[(k + 1) / 2]; });
    }
    return symmetric([&](Index k) { return simd::sum(sums[k]); });
  }

 private:
  static constexpr Index no_call = 3;

  void start(const Columns::Tile& tile, Index number) {
    tile_ = &tile;
    number_ = number;
    is_listed_ = {};
    copies_.clear();
  }

  [[nodiscard]] Pair imputed(Row sample) const { return {sides_[0][sample], sides_[1][sample]}; }

  static Eigen::Matrix2d symmetric(FunctionRef<double(Index)> entry) {
    return Eigen::Matrix2d{{entry(0), entry(1)}, {entry(1), entry(2)}};
  }

  void read_dosages() {
    if (std::exchange(is_read_, true)) return;
    const Dosages dosages = *dosages_;
    for (auto& side : sides_) side.resize(round_up(dosages.samples, dosage_lanes));
    for (Index i = 0; i < dosages.samples; i += dosage_lanes) {
      const auto both = dosages.counted(number_, i, counts_second());
      for (Index side = 0; side < 2; ++side) {
        float* __restrict to = &sides_[side][i];
        for (Index k = 0; k < dosage_lanes; ++k)
          to[k] = static_cast<float>(both[side][k]) / dosage_unit;
      }
    }
  }

  std::span<const Row> missing_dosages() {
    if (std::exchange(is_listed_[no_call], true)) return missing_;
    missing_.clear();
    const std::uint16_t* row = dosages_->row(number_);
    constexpr Index step = 512;
    for (Index first = 0; first < dosages_->samples; first += step) {
      const Index end = std::min(first + step, dosages_->samples);
      std::uint16_t greatest = 0;
      for (Index i = first; i < end; ++i) greatest = std::max(greatest, row[i]);
      for (Index i = first; greatest == no_dosage && i < end; ++i) {
        if (row[i] == no_dosage) missing_.push_back(static_cast<Row>(i));
      }
    }
    return missing_;
  }

  std::span<const Row> imputed_carriers() {
    if (!std::exchange(is_listed_[1], true)) {
      read_dosages();
      carriers_.resize(dosages_->samples);
      Row* end = carriers_.data();
      for (Row sample = 0; sample < carriers_.size(); ++sample) {
        *end = sample;
        end += sides_[0][sample] > 0 ? 1 : 0;
      }
      samples_[1] = {carriers_.data(), end};
    }
    return samples_[1];
  }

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

  const Columns::Tile* tile_ = nullptr;
  Index number_ = 0;
  std::array<bool, 4> is_listed_{};
  std::array<std::span<const Row>, 4> samples_;

  const PackedGenotypes* genotypes_ = nullptr;
  std::array<SampleFinder, 4> finders_;
  std::vector<std::uint8_t> copies_;

  const Dosages* dosages_ = nullptr;
  bool has_chances_ = true;
  bool is_read_ = false;
  std::array<std::vector<float>, 2> sides_;
  std::vector<Row> missing_;
  std::vector<Row> carriers_;
};

}  // namespace depstat::genetics
