// The results for many pairs of features, as arrays.
#pragma once

#include <vector>

#include "depstat/inference/many_tests.hpp"
#include "depstat/screening/measure.hpp"

namespace depstat {

struct Assessments {
  std::vector<double> scores;
  std::vector<Index> rows;
  std::vector<std::uint8_t> statuses;
  PValues p{};

  explicit Assessments(Index count) : scores(count), rows(count), statuses(count) {}

  /// Returns the p-value.
  PValue record(Index k, Assessment found) {
    scores[k] = found.score;
    rows[k] = found.rows;
    statuses[k] = static_cast<std::uint8_t>(found.status);
    return std::move(found.p);
  }
};

}  // namespace depstat
