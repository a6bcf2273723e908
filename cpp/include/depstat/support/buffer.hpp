// Uninitialised, aligned working memory.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <new>
#include <span>
#include <type_traits>

#include "depstat/support/block_cache.hpp"
#include "depstat/support/simd.hpp"

namespace depstat {

/// An array that starts on a cache line. Unlike std::vector it does not touch its pages, so the
/// threads that fill it share the page faults.
template <class T>
  requires std::is_trivially_copyable_v<T>
class Buffer {
 public:
  Buffer() = default;

  [[gnu::noinline]] explicit Buffer(Index size) : size_(size) {
    const std::size_t bytes = static_cast<std::size_t>(size) * sizeof(T);
    if (bytes == 0) return;
    if (bytes >= detail::BlockCache::smallest) {
      block_ = {detail::BlockCache::instance().take(bytes), Release{bytes}};
      data_ = static_cast<T*>(block_.get());
      return;
    }
    // Aligning by hand keeps small blocks on malloc's per-thread fast path.
    std::size_t space = bytes + cache_line;
    block_.reset(std::malloc(space));
    void* start = block_.get();
    if (start == nullptr) throw std::bad_alloc();
    data_ = static_cast<T*>(std::align(cache_line, bytes, start, space));
  }

  Buffer(Index size, T value) : Buffer(size) { std::fill_n(data_, size, value); }

  [[nodiscard]] Index size() const { return size_; }
  [[nodiscard]] T* data() { return data_; }
  [[nodiscard]] const T* data() const { return data_; }
  [[nodiscard]] std::span<const T> span() const { return {data_, static_cast<std::size_t>(size_)}; }

  T& operator[](Index i) { return data_[i]; }
  const T& operator[](Index i) const { return data_[i]; }

 private:
  static constexpr std::size_t cache_line = 64;

  struct Release {
    std::size_t cached_bytes;

    [[gnu::noinline]] void operator()(void* block) const {
      if (cached_bytes == 0) {
        std::free(block);
      } else {
        detail::BlockCache::instance().give_back(block, cached_bytes);
      }
    }
  };

  std::unique_ptr<void, Release> block_{nullptr, Release{0}};
  T* data_ = nullptr;
  Index size_ = 0;
};

}  // namespace depstat
