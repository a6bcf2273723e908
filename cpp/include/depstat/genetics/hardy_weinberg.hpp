// The exact test of Hardy-Weinberg proportions (Wigginton, Cutler and Abecasis 2005).
#pragma once

#include <array>

namespace depstat::genetics {

/// The chance, given the allele counts, of a table no likelier than these whole counts of the
/// genotypes; 0 below about 1e-300. Each table's chance follows from its neighbour's, so it takes a
/// step for each that matters.
inline double hardy_weinberg(const std::array<double, 3>& counts) {
  double tail = 1;
  double total = 1;
  for (const bool is_rising : {true, false}) {
    auto [first, both, second] = counts;
    for (double chance = 1; chance > 1e-12;) {
      chance *= is_rising ? 4 * first * second / ((both + 1) * (both + 2))
                          : both * (both - 1) / (4 * (first + 1) * (second + 1));
      if (chance > 1e300) return 0;
      total += chance;
      tail += chance <= 1 + 1e-9 ? chance : 0;
      const double step = is_rising ? 1 : -1;
      first -= step;
      both += 2 * step;
      second -= step;
    }
  }
  return tail / total;
}

}  // namespace depstat::genetics
