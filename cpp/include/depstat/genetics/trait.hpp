// All that a scan keeps of one trait.
#pragma once

#include "depstat/genetics/cells.hpp"
#include "depstat/genetics/values.hpp"

namespace depstat::genetics {

/// A trait as ordinary least squares fits it.
struct Response {
  Index design = 0;
  Index row = 0;
  /// The design whose weights are its variances, if those differ.
  std::optional<Index> variances;
};

struct Trait {
  Index design = 0;
  /// Cases and controls, and categories, have none.
  std::optional<Response> response;
  double unit = 1;
  Features features;
  /// The response follows the features here.
  Cells cells;
  Values values;
  FeatureSet location;
  FeatureSet spread;
  FeatureSet distance;
  FeatureSet mean;
  /// Of the distances' eigenvalues that have no feature: the sum, and the sum of squares.
  double rest = 0;
  double rest_squares = 0;
  /// The squared correlation of the features of location and of spread.
  double overlap = 0;
  /// Whether `values` give the distance correlation, and whether only they do.
  bool has_exact_dcor = false;
  bool needs_exact_dcor = false;
  /// Under a mixed model, the variances of each feature's additive and dominance score, and then of
  /// the response's, over those among unrelated samples.
  std::vector<Pair> ratios{};
};

/// Such a ratio for a variant that lacks a share of its calls. It differs from 1 through pairs of
/// relatives, and each missing call may take a pair with it, or whole families may be missing.
inline double ratio_among_called(double ratio, double missing) {
  const double fewest_pairs = std::max(0.0, 1 - (2 * missing)) / std::max(0.5, 1 - missing);
  return std::max(ratio, 1 + (fewest_pairs * (ratio - 1)));
}

}  // namespace depstat::genetics
