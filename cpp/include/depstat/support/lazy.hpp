#pragma once

#include <atomic>
#include <mutex>
#include <optional>

namespace depstat {

/// A value that the first thread to need it makes. In libstdc++, std::call_once can hang after
/// an exception.
template <class T>
class Lazy {
 public:
  template <class Make>
  const T& get(const Make& make) {
    if (!ready_.load(std::memory_order_acquire)) {
      const std::scoped_lock held(mutex_);
      if (!value_) value_.emplace(make());
      ready_.store(true, std::memory_order_release);
    }
    return *value_;  // NOLINT(bugprone-unchecked-optional-access): set before `ready_`
  }

 private:
  std::optional<T> value_;
  std::atomic<bool> ready_ = false;
  std::mutex mutex_;
};

}  // namespace depstat
