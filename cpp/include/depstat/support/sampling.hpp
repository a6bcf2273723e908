// Small deterministic samples, for pivots and typical values. They affect speed and rounding only.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>

#include "depstat/support/random.hpp"
#include "depstat/support/simd.hpp"
#include "depstat/support/sorting_network.hpp"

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

/// At most 15 distinct positions in [0, size).
class RoughSample {
 public:
  [[gnu::noinline]] explicit RoughSample(Index size) : count_(std::min(size, most)) {
    for (Index k = 0; k < count_; ++k) positions_[k] = stratified_position(k, count_, size);
  }

  /// The median of value(i) over the positions.
  template <class Value>
  [[nodiscard]] auto median(const Value& value) const {
    std::array<decltype(value(count_)), most> sample{};
    for (Index k = 0; k < count_; ++k) sample[k] = value(positions_[k]);
    return middle(sample.data());
  }

  /// The same in each lane of a pack, by an odd-even transposition sort.
  template <class Value>
  [[nodiscard]] simd::Pack medians(const Value& value) const {
    std::array<simd::Pack, most> sample;
    // Infinities of alternating sign leave the median in the middle.
    const simd::Pack beyond = simd::broadcast(std::numeric_limits<double>::infinity());
    for (Index k = 0; k < most; ++k)
      sample[k] = k < count_ ? value(positions_[k]) : k % 2 == 0 ? beyond : -beyond;
    simd::unroll<most*(most / 2)>([&](auto step) __attribute__((always_inline)) {
      constexpr Index k = (2 * (step % (most / 2))) + (step / (most / 2) % 2);
      detail::network::order(sample[k], sample[k + 1]);
    });
    return sample[most / 2];
  }

 private:
  static constexpr Index most = 15;

  template <class T>
  [[gnu::noinline]] T middle(T* sample) const {
    std::nth_element(sample, sample + (count_ / 2), sample + count_);
    return sample[count_ / 2];
  }

  Index count_;
  std::array<Index, most> positions_{};
};

template <class Value>
auto rough_median(Index size, const Value& value) {
  return RoughSample(size).median(value);
}

}  // namespace depstat
