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
  /// Under a mixed model, the factors of each feature's additive and dominance score, and then of
  /// the response's.
  std::vector<Pair> calibration{};
};

}  // namespace depstat::genetics
