// From a tile of genotypes to each variant's sums, in O(n).
//
// |x - x'| is the squared distance between the indicators (x < 1, x < 2). Centre them within
// strata, give a missing call 0, and let D_k be their sum over the k lowest values of the trait.
// Then T = Σ_k gap_k |D_k|² is n² dCov² / 4 on the called samples. Nothing in it cancels.
#pragma once

#include "depstat/genetics/calls.hpp"
#include "depstat/genetics/tile.hpp"
#include "depstat/genetics/trait.hpp"

namespace depstat::genetics {

struct WalkSums {
  double statistic = 0;   ///< T
  double products = 0;    ///< Of the centred allele count and the trait.
  double trait_norm = 0;  ///< The Frobenius norm of the trait's kernel on the called samples.
};

class Walk {
 public:
  explicit Walk(const Trait& trait)
      : trait_(&trait),
        tile_(std::ssize(trait.samples)),
        calls_(Tile::width * trait.strata()),
        means_(trait.strata()) {}

  [[nodiscard]] Index samples() const { return trait_->size(); }

  /// With `counts_only` the sums stay 0.
  void run(const PackedGenotypes& genotypes, Index first, bool counts_only) {
    tile_.load(genotypes, first);
    count();
    if (counts_only) return;
    // The norm of the whole trait is found once, like that of any part of it.
    if (whole_norm_ > 0 && complete_) {
      walk<false>();
      return;
    }
    walk<true>();
    if (complete_) whole_norm_ = sums_[0].trait_norm;
  }

  /// Of the k-th variant in the tile, by stratum.
  [[nodiscard]] std::span<const Calls> calls(Index k) const {
    return std::span(calls_).subspan(k * trait_->strata(), trait_->strata());
  }
  [[nodiscard]] const WalkSums& sums(Index k) const { return sums_[k]; }

 private:
  using Pack = simd::Pack;
  using Bits = simd::Bits;
  using Packs = std::array<Pack, Tile::parts>;

  void count() {
    constexpr Index most = 0xFFFF;
    std::ranges::fill(calls_, Calls{});
    called_ = {};
    complete_ = true;
    for (Index s = 0; s < trait_->strata(); ++s) {
      const std::vector<Row>& members = trait_->members[s];
      for (Index begin = 0; begin < std::ssize(members); begin += most) {
        const Index end = std::min(begin + most, std::ssize(members));
        Bits low{};
        Bits high{};
        Bits both{};
        for (Index p = begin; p < end; ++p) {
          const Bits codes = tile_.calls(members[p]);
          const Bits second = (codes >> 1U) & Tile::field_ones;
          low += codes & Tile::field_ones;
          high += second;
          both += codes & second;
        }
        for (Index k = 0; k < Tile::width; ++k) {
          const auto field = [&](const Bits& bits) {
            const auto shift = static_cast<unsigned>(16 * (k / simd::lanes));
            return static_cast<double>(static_cast<std::uint16_t>(bits[k % simd::lanes] >> shift));
          };
          auto& of = calls_[(k * trait_->strata()) + s].of;
          of[0] += field(both);
          of[1] += field(high) - field(both);
          of[2] += static_cast<double>(end - begin) - field(low) - field(high) + field(both);
          complete_ = complete_ && field(low) == field(both);
        }
      }
      for (Index k = 0; k < Tile::width; ++k) {
        const Calls& here = calls(k)[s];
        const double total = std::max(here.total(), 1.0);
        means_[s][0][k / simd::lanes][k % simd::lanes] = here.of[0] / total;
        means_[s][1][k / simd::lanes][k % simd::lanes] = (here.of[0] + here.of[1]) / total;
        called_[k / simd::lanes][k % simd::lanes] += here.total();
      }
    }
  }

  /// With K_k called samples among the k lowest and L_k above them, the squared norm of the trait's
  /// kernel is Σ_k Σ_l gap_k gap_l K²_min(k,l) L²_max(k,l) / n².
  template <bool Missing>
  [[gnu::noinline]] void walk() {
    Packs first{};
    Packs second{};
    Packs statistic{};
    Packs products{};
    Packs below{};
    Packs lower{};
    Packs norm{};
    const Trait::Step* steps = trait_->steps.data();
    const Index size = trait_->size();
    for (Index k = 0; k < size; ++k) {
      tile_.prefetch(steps[std::min(k + 16, size - 1)].sample);
      const Bits codes = tile_.calls(steps[k].sample);
      const Bits absent = codes & ~(codes >> 1U);
      const Bits none = Missing ? codes & ~absent : codes;
      const Pack gap = simd::broadcast(steps[k].gap);
      const auto& means = means_[steps[k].stratum];
      simd::unroll<Tile::parts>([&](auto part) __attribute__((always_inline)) {
        constexpr std::uint64_t bit = std::uint64_t{1} << (16U * part);
        Pack a = first[part];
        Pack b = second[part];
        if constexpr (Missing) {
          const simd::Mask called = (absent & bit) == 0;
          a = called ? a - means[0][part] : a;
          b = called ? b - means[1][part] : b;
          below[part] = called ? below[part] + 1 : below[part];
          const Pack above = called_[part] - below[part];
          const Pack next = simd::mul_add(gap * below[part], below[part], lower[part]);
          norm[part] = simd::mul_add(gap * above * above, lower[part] + next, norm[part]);
          lower[part] = next;
        } else {
          a -= means[0][part];
          b -= means[1][part];
        }
        first[part] = a = (none & bit) != 0 ? a + 1 : a;
        second[part] = b = (codes & (2 * bit)) != 0 ? b + 1 : b;
        statistic[part] = simd::mul_add(gap, simd::mul_add(a, a, b * b), statistic[part]);
        products[part] = simd::mul_add(gap, a + b, products[part]);
      });
    }
    const std::array<Packs, 4> found{statistic, products, norm, called_};
    for (Index k = 0; k < Tile::width; ++k) {
      const auto at = [&](Index which) { return found[which][k / simd::lanes][k % simd::lanes]; };
      sums_[k] = {at(0), at(1), Missing ? std::sqrt(at(2)) / at(3) : whole_norm_};
    }
  }

  const Trait* trait_;
  Tile tile_;
  std::vector<Calls> calls_;
  std::vector<std::array<Packs, 2>> means_;
  Packs called_{};
  std::array<WalkSums, Tile::width> sums_{};
  bool complete_ = true;
  double whole_norm_ = 0;
};

}  // namespace depstat::genetics
