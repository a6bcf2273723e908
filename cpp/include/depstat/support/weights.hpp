// Row weights, without a cost for data that has none.
#pragma once

#include <Eigen/Core>
#include <span>
#include <type_traits>

#include "depstat/support/simd.hpp"

namespace depstat {

/// Positive weights with mean 1, or empty for equal weights.
using Weights = std::span<const double>;

struct UnitWeights {
  constexpr double operator[](Index /*row*/) const { return 1; }
};

template <class Weight>
inline constexpr bool is_weighted = !std::is_same_v<std::remove_cvref_t<Weight>, UnitWeights>;

/// Calls `body` with something to index by row.
template <class Body>
decltype(auto) with_weights(Weights weights, const Body& body) {
  if (weights.empty()) return body(UnitWeights{});
  return body(weights.data());
}

inline Eigen::VectorXd weight_vector(Weights weights, Index size) {
  if (weights.empty()) return Eigen::VectorXd::Ones(size);
  return Eigen::VectorXd::Map(weights.data(), size);
}

}  // namespace depstat
