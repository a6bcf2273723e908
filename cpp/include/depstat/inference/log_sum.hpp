// Sums and factorials in logs, for probabilities that a double cannot hold.
#pragma once

#include <cmath>
#include <limits>
#include <vector>

#include "depstat/support/execution.hpp"

namespace depstat {

class LogSum {
 public:
  void add(double log_term) {
    if (log_term > peak_) {
      sum_ = (sum_ * std::exp(peak_ - log_term)) + 1;
      peak_ = log_term;
    } else if (log_term > peak_ - 50) {
      sum_ += std::exp(log_term - peak_);
    }
  }

  [[nodiscard]] double log() const { return peak_ + std::log(sum_); }

 private:
  double peak_ = -std::numeric_limits<double>::infinity();
  double sum_ = 0;
};

/// log k! for k from 0 to `most`. An `execution` can interrupt it.
inline std::vector<double> log_factorials(Index most, Execution* execution = nullptr) {
  std::vector<double> logs{0};
  logs.reserve(most + 1);
  long double running = 0;
  for (Index k = 1; k <= most; ++k) {
    if (execution != nullptr && k % chunk_rows == 0) execution->checkpoint();
    logs.push_back(static_cast<double>(running += std::log(static_cast<double>(k))));
  }
  return logs;
}

}  // namespace depstat
