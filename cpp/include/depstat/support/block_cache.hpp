// Keeps up to 96 MiB of freed working memory for the next call.
//
// malloc hands large blocks back to the system, which clears every page on its next use: a quarter
// of the time of a 1-D statistic. There are no locks, so a fork can happen at any moment.
#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdlib>
#include <new>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace depstat::detail {

class BlockCache {
 public:
  /// Smaller blocks are better left to malloc.
  static constexpr std::size_t smallest = std::size_t{16} << 10U;

  static BlockCache& instance() {
    static constinit BlockCache cache;
    return cache;
  }

  /// A block of at least `bytes` >= `smallest` that starts on a cache line.
  [[gnu::noinline]] void* take(std::size_t bytes) {
    const std::size_t capacity = capacity_for(bytes);
    if (capacity <= largest) {
      for (std::atomic<void*>& slot : shelves_[shelf_for(capacity)]) {
        if (void* block = slot.load() == nullptr ? nullptr : slot.exchange(nullptr)) {
          held_ -= capacity;
          return block;
        }
      }
    }
    void* block = nullptr;
    if (posix_memalign(&block, capacity >= huge_page ? huge_page : 64, capacity) != 0) {
      throw std::bad_alloc();
    }
#ifdef MADV_HUGEPAGE
    if (capacity >= huge_page) madvise(block, capacity, MADV_HUGEPAGE);
#endif
    return block;
  }

  [[gnu::noinline]] void give_back(void* block, std::size_t bytes) {
    const std::size_t capacity = capacity_for(bytes);
    if (capacity <= largest) {
      // Starting afresh lets the cache follow a change in the size of the data.
      if (held_ + capacity > budget) clear();
      held_ += capacity;
      for (std::atomic<void*>& slot : shelves_[shelf_for(capacity)]) {
        void* empty = nullptr;
        if (slot.compare_exchange_strong(empty, block)) return;
      }
      held_ -= capacity;
    }
    std::free(block);
  }

 private:
  static constexpr std::size_t huge_page = std::size_t{2} << 20U;
  static constexpr std::size_t largest = std::size_t{16} << 20U;
  static constexpr std::size_t budget = std::size_t{96} << 20U;

  /// Cached sizes come in four steps a doubling.
  static std::size_t capacity_for(std::size_t bytes) {
    const std::size_t step = bytes > largest ? huge_page : std::bit_floor(bytes) / 4;
    return (bytes + step - 1) / step * step;
  }

  static std::size_t shelf_for(std::size_t capacity) {
    const auto doublings = static_cast<std::size_t>(std::bit_width(capacity / smallest)) - 1;
    return (4 * doublings) + (capacity / (std::bit_floor(capacity) / 4)) - 4;
  }

  void clear() {
    for (std::size_t capacity = smallest; capacity <= largest;
         capacity = capacity_for(capacity + 1)) {
      for (std::atomic<void*>& slot : shelves_[shelf_for(capacity)]) {
        if (void* block = slot.exchange(nullptr)) {
          held_ -= capacity;
          std::free(block);
        }
      }
    }
  }

  std::array<std::array<std::atomic<void*>, 8>, 41> shelves_{};
  std::atomic<std::size_t> held_ = 0;
};

}  // namespace depstat::detail
