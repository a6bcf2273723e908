// Counter-based random numbers: each (seed, stream) is its own sequence, whichever thread asks.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

namespace depstat {

inline constexpr std::uint64_t golden_ratio = 0x9E3779B97F4A7C15;

/// The mixing function of SplitMix64 (Steele, Lea and Flood 2014): a bijection that spreads
/// every input bit over the output.
constexpr std::uint64_t scramble(std::uint64_t bits) {
  bits += golden_ratio;
  bits = (bits ^ (bits >> 30U)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27U)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31U);
}

class Random {
 public:
  Random(std::uint64_t seed, std::uint64_t stream) : state_(scramble(scramble(seed) + stream)) {}

  std::uint64_t bits() { return scramble(state_ += golden_ratio); }

  /// In [0, 1).
  double uniform() {
    return static_cast<double>(static_cast<std::int64_t>(bits() >> 11U)) * 0x1p-53;
  }

  /// In [0, count).
  std::ptrdiff_t below(std::ptrdiff_t count) {
    return static_cast<std::ptrdiff_t>(uniform() * static_cast<double>(count));
  }

  void skip(std::ptrdiff_t draws) { state_ += golden_ratio * static_cast<std::uint64_t>(draws); }

 private:
  std::uint64_t state_;
};

/// Swaps the last item with a random one. If the others were in random order, now all are.
template <class T>
void fisher_yates_step(std::span<T> items, Random& random) {
  std::swap(items.back(), items[random.below(std::ssize(items))]);
}

template <class T>
void fisher_yates(std::span<T> items, Random& random) {
  for (std::size_t left = items.size(); left > 1; --left)
    fisher_yates_step(items.first(left), random);
}

}  // namespace depstat
