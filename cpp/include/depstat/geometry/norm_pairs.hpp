// Dissimilarities that are a function, the profile, of the norm of the difference of two rows.
#pragma once

#include <concepts>
#include <memory>

#include "depstat/geometry/panels.hpp"
#include "depstat/support/vector_math.hpp"

namespace depstat {

// A profile maps a pack of norms to dissimilarities less `offset`. `alternate` changes from pack
// to pack, for a profile that has two ways to the same result.

struct IdentityProfile {
  double offset = 0;
  simd::Pack operator()(simd::Pack norm, bool /*alternate*/) const { return norm - offset; }
};

struct RootProfile {
  double offset = 0;
  simd::Pack operator()(simd::Pack norm, bool alternate) const {
    return (alternate ? simd::sqrt_by_newton(norm) : simd::sqrt(norm)) - offset;
  }
};

struct PowerProfile {
  double exponent = 1;
  double offset = 0;
  [[gnu::always_inline]] simd::Pack operator()(simd::Pack norm, bool /*alternate*/) const {
    return simd::pow_minus(norm, exponent, offset);
  }
};

/// A norm by subtraction that is below this share of its terms has lost 10 bits, and is not used.
inline constexpr double cancelled_share = 0x1p-10;

/// profile(norm of x_i - x_j), coordinate by coordinate.
template <class Norm, class Profile>
class NormPairs : public PairSource {
 public:
  NormPairs(const Columns& table, const Eigen::RowVectorXd& origin, Profile profile,
            double log2_unit, Execution& execution)
      : PairSource(table.rows(), log2_unit), panels_(table, origin, execution), profile_(profile) {}

  void fill(const Block& block, double* out) const override {
    for_each_strip(block, out, [&](Index top, Index left, Index cols, double* at) {
      fill_directly(top, left, cols, at);
    });
  }

 protected:
  /// Calls body(top, left, cols, out) on each strip of the block.
  template <class Body>
  static void for_each_strip(const Block& block, double* out, const Body& body) {
    for (Index r = 0; r < block.rows; r += block_unit) {
      const Index c =
          block.upper ? std::clamp<Index>(block.top + r - block.left, 0, block.cols) : 0;
      body(block.top + r, block.left + c, block.cols - c, out + (r * tile_size) + c);
    }
  }

  void fill_directly(Index top, Index left, Index cols, double* out) const {
    const Profile profile = profile_;
    for (Index c = 0; c < cols; c += simd::lanes) {
      const auto norms = panels_.compare<1>(top, left + c, Norm{});
      simd::unroll<block_unit>([&](auto r) __attribute__((always_inline)) {
        simd::store(out + (r * tile_size) + c, profile(norms[r][0], r % 2 == 1));
      });
    }
  }

  [[nodiscard]] const Panels& panels() const { return panels_; }
  [[nodiscard]] Profile profile() const { return profile_; }

 private:
  Panels panels_;
  Profile profile_;
};

/// The squared norm as |x|² + |y|² - 2 x·y, which halves the arithmetic for wide rows. Where
/// that would cancel, a part is computed directly; and most parts are, if it happens often.
template <class Profile>
class ProductPairs final : public NormPairs<SquaredNorm, Profile> {
 public:
  ProductPairs(const Columns& table, const Eigen::RowVectorXd& centre, Profile profile,
               double log2_unit, Execution& execution)
      : NormPairs<SquaredNorm, Profile>(table, centre, profile, log2_unit, execution),
        squares_(round_up(table.rows(), block_unit), 0) {
    std::ranges::copy(table.squared_distances(centre, execution), squares_.data());
  }

  void fill(const Block& block, double* out) const override {
    constexpr Index width = packs * simd::lanes;
    // Each part earns 1 and each failure costs 12, so that few products are wasted.
    constexpr Index failure = 12;
    Index credit = failure + 4;
    this->for_each_strip(block, out, [&](Index top, Index left, Index cols, double* at) {
      Index c = 0;
      for (; c + width <= cols; c += width, ++credit) {
        const bool has_diagonal = left + c < top + block_unit && top < left + c + width;
        if (credit > 0 && !has_diagonal) {
          if (fill_by_product(top, left + c, at + c)) continue;
          credit -= failure;
        }
        this->fill_directly(top, left + c, width, at + c);
      }
      this->fill_directly(top, left + c, cols - c, at + c);
    });
  }

 private:
  static constexpr Index packs = 3;

  bool fill_by_product(Index top, Index left, double* out) const {
    using simd::Pack;
    const auto products = this->panels().template compare<packs>(top, left, DotProduct{});
    const Profile profile = this->profile();
    Pack least_margin{};
    simd::unroll<block_unit * packs>([&](auto i) __attribute__((always_inline)) {
      constexpr Index r = i / packs;
      constexpr Index c = i % packs * simd::lanes;
      const Pack both = simd::load(&squares_[left + c]) + squares_[top + r];
      const Pack norm = simd::mul_add(products[r][i % packs], simd::broadcast(-2), both);
      least_margin =
          simd::min(least_margin, simd::mul_add(both, simd::broadcast(-cancelled_share), norm));
      simd::store(out + (r * tile_size) + c, profile(norm, i % 2 == 1));
    });
    return simd::less_bits(least_margin, Pack{}) == 0;
  }

  Buffer<double> squares_;
};

/// Products win from this many columns (benchmarks/peers.py), and by 1.2x from 100 on an AMD EPYC.
inline constexpr Index product_cols = 16;

template <class Norm>
double norm_between(const Columns& table, Index i, Index j, Norm norm) {
  simd::Pack sum{};
  for (Index k = 0; k < table.cols(); ++k)
    sum = norm(sum, simd::broadcast(table(i, k)), simd::broadcast(table(j, k)));
  return sum[0];
}

/// The dissimilarity of a typical pair. Subtracting it matters where all pairs are much alike, as
/// in thousands of dimensions.
template <class Norm, class Table, class Profile>
double typical_value(const Table& table, const Profile& profile, Form form) {
  if (form == Form::literal) return 0;
  double norm = rough_median(table.rows(), [&](Index i) {
    const Index j = (i + (table.rows() / 2)) % table.rows();
    return norm_between(table, i, j, Norm{});
  });
  // Among so few rows half the pairs can hold an outlier, whose distance would round the others.
  constexpr Index few_rows = 8;
  for (Index i = 0; form == Form::unbiased && table.rows() <= few_rows && i < table.rows(); ++i) {
    for (Index j = 0; j < i; ++j) norm = std::min(norm, norm_between(table, i, j, Norm{}));
  }
  return profile(simd::broadcast(norm), false)[0];
}

/// `exact_differences` is for a profile that would magnify the rounding of centred rows.
template <class Norm, class Profile>
std::unique_ptr<PairSource> norm_pairs(const Columns& table, Profile profile, double log2_unit,
                                       bool exact_differences, Execution& execution) {
  if constexpr (std::same_as<Norm, SquaredNorm>) {
    if (table.cols() >= product_cols && !exact_differences) {
      return std::make_unique<ProductPairs<Profile>>(table, table.rough_centre(execution), profile,
                                                     log2_unit, execution);
    }
  }
  return std::make_unique<NormPairs<Norm, Profile>>(table, Eigen::RowVectorXd::Zero(table.cols()),
                                                    profile, log2_unit, execution);
}

}  // namespace depstat
