#pragma once

#include <Eigen/Core>
#include <cmath>
#include <iostream>
#include <string_view>

#include "depstat/support/random.hpp"

/// Counts checks, and reports those that fail.
struct Checks {
  int passed = 0;
  int failed = 0;

  void that(bool holds, std::string_view what) {
    ++(holds ? passed : failed);
    if (!holds) std::cerr << "FAILED: " << what << '\n';
  }

  void near(double value, double expected, std::string_view what, double tolerance = 1e-10) {
    const bool holds = std::abs(value - expected) <= tolerance * (1 + std::abs(expected));
    that(holds, what);
    if (!holds) std::cerr << "  " << value << " for " << expected << '\n';
  }
};

/// Uniform on (0, 1), or on `levels` whole numbers.
inline Eigen::MatrixXd draw(Eigen::Index rows, Eigen::Index cols, depstat::Random& random,
                            int levels = 0) {
  return Eigen::MatrixXd::NullaryExpr(rows, cols, [&] {
    return levels == 0 ? random.uniform() : std::floor(random.uniform() * levels);
  });
}

void run_all(Checks& checks);
void run_fuzz(Checks& checks);
