// What an engine reports about two symmetric matrices a and b.
#pragma once

#include "depstat/geometry/geometry.hpp"
#include "depstat/support/weights.hpp"

namespace depstat {

/// Which terms the sums hold: the diagonal only for Form::biased, and each row with its weight.
/// Over the pairs, the U form may have weights too. They count equal rows, whose entry with each
/// other is on the diagonal.
struct Terms {
  Form form = Form::biased;
  Weights weights;

  [[nodiscard]] bool has_diagonal() const { return form != Form::unbiased; }
  [[nodiscard]] double weight(Index row) const { return weights.empty() ? 1 : weights[row]; }
};

struct CrossSums {
  double entries = 0;  ///< Σ_ij w_i w_j a_ij b_ij
  double rows = 0;     ///< Σ_i w_i a_i b_i, with row sums a_i = Σ_j w_j a_ij

  CrossSums& operator+=(const CrossSums& other) {
    entries += other.entries;
    rows += other.rows;
    return *this;
  }
};

/// The sums of one matrix.
struct OwnSums {
  CrossSums squares;     ///< Of the matrix with itself.
  double total = 0;      ///< Σ_ij w_i w_j a_ij
  double log2_unit = 0;  ///< An entry of 1 stands for 2^log2_unit.

  OwnSums& operator+=(const OwnSums& other) {
    squares += other.squares;
    total += other.total;
    return *this;
  }
};

}  // namespace depstat
