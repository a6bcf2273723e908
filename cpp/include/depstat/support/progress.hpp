#pragma once

#include <atomic>

#include "depstat/support/simd.hpp"

namespace depstat {

/// How much of a call is done.
class Progress {
 public:
  /// The next `steps` steps take `part` of the work that is left. Call it outside of threads.
  void stage(Index steps, double part = 1) {
    start_ = share();
    step_size_ = steps > 0 ? (1 - start_) * part / static_cast<double>(steps) : 0;
    done_ = 0;
  }

  void step(Index count = 1) { done_.fetch_add(count, std::memory_order_relaxed); }

  [[nodiscard]] double share() const {
    return start_ + (step_size_ * static_cast<double>(done_.load(std::memory_order_relaxed)));
  }

 private:
  double start_ = 0;
  double step_size_ = 0;
  std::atomic<Index> done_ = 0;
};

}  // namespace depstat
