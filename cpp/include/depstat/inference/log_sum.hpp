// A sum of numbers given by their logs.
#pragma once

#include <cmath>
#include <limits>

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

}  // namespace depstat
