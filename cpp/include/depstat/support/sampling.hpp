// Small deterministic samples, for pivots and typical values. They affect speed and rounding only.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "depstat/support/random.hpp"
#include "depstat/support/simd.hpp"

namespace depstat {

/// The k-th of a sequence of positions in [0, size) that is spread evenly and has no period.
inline Index scattered_position(Index k, Index size) {
  const std::uint64_t fraction = (static_cast<std::uint64_t>(k + 1) * golden_ratio) >> 32U;
  return static_cast<Index>((fraction * static_cast<std::uint64_t>(size)) >> 32U);
}

/// A position in the k-th of `count` equal parts of [0, size).
inline Index stratified_position(Index k, Index count, Index size) {
  const Index begin = k * size / count;
  return begin + scattered_position(k, ((k + 1) * size / count) - begin);
}

/// The median of value(i) over at most 15 distinct positions in [0, size).
template <class Value>
auto rough_median(Index size, const Value& value) {
  constexpr Index most = 15;
  std::array<decltype(value(size)), most> sample{};
  const Index count = std::min(size, most);
  for (Index k = 0; k < count; ++k) sample[k] = value(stratified_position(k, count, size));
  std::nth_element(sample.begin(), sample.begin() + (count / 2), sample.begin() + count);
  return sample[count / 2];
}

}  // namespace depstat
