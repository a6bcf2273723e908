// Elementary functions on packs. Each states its range and error.
#pragma once

#include <array>
#include <bit>
#include <numbers>

#include "depstat/support/simd.hpp"

namespace depstat::simd {

template <std::size_t Terms>
[[gnu::always_inline]] inline Pack horner(Pack x, const std::array<double, Terms>& ascending) {
  Pack value = broadcast(ascending[Terms - 1]);
  unroll<Terms - 1>([&](auto k) __attribute__((always_inline)) {
    value = mul_add(value, x, broadcast(ascending[Terms - 2 - k]));
  });
  return value;
}

/// 2^x - subtrahend for x <= 1023, within 2 ulp of the larger term; 2^x is 0 below x = -1022.5.
/// For |x| < 1/2 the error is relative to 2^x - 1, so a subtrahend near 1 cancels nothing.
[[gnu::always_inline]] inline Pack exp2_minus(Pack x, double subtrahend) {
  // Taylor coefficients of (2^r - 1) / r; the first one left out is below 2^-51 at |r| = 1/2.
  static constexpr auto series = [] {
    std::array<double, 12> terms{};
    long double term = 1;
    for (std::size_t k = 0; k < terms.size(); ++k) {
      term *= std::numbers::ln2_v<long double> / static_cast<long double>(k + 1);
      terms[k] = static_cast<double>(term);
    }
    return terms;
  }();
  // Adding 1.5 * 2^52 rounds to an integer, which lands with its bias in the low bits.
  constexpr double rounder = 0x1.8p52 + 1023;
  x = max(x, broadcast(-1023));
  const Pack rounded = x + rounder;
  const Pack rest = x - (rounded - rounder);
  const Pack power = from_bits(to_bits(rounded) << 52U);
  return mul_add(power * rest, horner(rest, series), power - subtrahend);
}

/// log2(x) for normal x > 0, within 3 ulp.
[[gnu::always_inline]] inline Pack log2(Pack x) {
  // log2(m) = (2 / ln 2) atanh(s) with s = (m - 1) / (m + 1), and |s| < 0.172.
  static constexpr auto series = [] {
    std::array<double, 10> terms{};
    for (std::size_t k = 0; k < terms.size(); ++k) {
      terms[k] = 2 * std::numbers::log2e / static_cast<double>((2 * k) + 1);
    }
    return terms;
  }();
  constexpr auto one = std::bit_cast<std::uint64_t>(1.0);
  constexpr auto root_half = std::bit_cast<std::uint64_t>(std::numbers::sqrt2 / 2);
  const Bits biased = (to_bits(x) + (one - root_half)) >> 52U;
  const Pack mantissa = from_bits(to_bits(x) - (biased << 52U) + one);
  const Pack exponent = from_bits(biased | std::bit_cast<std::uint64_t>(0x1p52)) - (0x1p52 + 1023);
  const Pack s = (mantissa - 1.0) / (mantissa + 1.0);
  return mul_add(s, horner(s * s, series), exponent);
}

/// ln(1 + x) for x > -1, within 5 ulp.
[[gnu::always_inline]] inline Pack log1p(Pack x) {
  const Pack rounded = x + 1.0;
  return mul_add(log2(rounded), broadcast(std::numbers::ln2), (x - (rounded - 1.0)) / rounded);
}

/// The angle of the point (x, y) for y >= 0, within 4 ulp. The point is not the origin.
[[gnu::always_inline]] inline Pack angle(Pack x, Pack y) {
  // Taylor coefficients of atan(t) / t, for |t| <= tan(π/8).
  static constexpr auto series = [] {
    std::array<double, 19> terms{};
    for (std::size_t k = 0; k < terms.size(); ++k)
      terms[k] = (k % 2 == 0 ? 1 : -1) / static_cast<double>((2 * k) + 1);
    return terms;
  }();
  using std::numbers::pi;
  const Pack low = min(abs(x), y);
  const Pack high = max(abs(x), y);
  const Mask turned = low > (std::numbers::sqrt2 - 1) * high;
  const Pack t = (turned ? low - high : low) / (turned ? low + high : high);
  const Pack octant = mul_add(t, horner(t * t, series), turned ? broadcast(pi / 4) : Pack{});
  const Pack quadrant = y > abs(x) ? (pi / 2) - octant : octant;
  return x < 0.0 ? pi - quadrant : quadrant;
}

/// x^exponent - subtrahend for x >= 0, within (2 + |log2 x^exponent|) ulp of the larger term.
/// A subnormal x counts as 0.
[[gnu::always_inline]] inline Pack pow_minus(Pack x, double exponent, double subtrahend) {
  const Pack logarithm = x >= 0x1p-1022 ? log2(x) * exponent : broadcast(-1023);
  return exp2_minus(logarithm, subtrahend);
}

/// sqrt(x) for 0 <= x < 2^1000 on the multipliers, within 2 ulp (or 2^-500 for x < 2^-1000).
/// Alternating it with `sqrt` keeps the divider and the multipliers busy at once.
[[gnu::always_inline]] inline Pack sqrt_by_newton(Pack x) {
#ifdef __AVX512F__
  const Pack inverse = _mm512_rsqrt14_pd(x + 0x1p-1022);
  const Pack root = x * inverse;
  const Pack error = mul_add(-root, inverse, broadcast(1));
  // sqrt(x) = root / sqrt(1 - error), and |error| < 2^-13.
  return mul_add(root * error, horner(error, std::array{0.5, 0.375, 0.3125}), root);
#else
  return sqrt(x);
#endif
}

}  // namespace depstat::simd
