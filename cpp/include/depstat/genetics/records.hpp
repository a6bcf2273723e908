// What the decoders of genotype files share.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <exception>
#include <span>

#include "depstat/genetics/dosages.hpp"
#include "depstat/genetics/packed.hpp"

namespace depstat::genetics::records {

struct Damaged : std::exception {};

/// The bytes of a record that are still to be read.
class Record {
 public:
  explicit Record(std::span<const std::uint8_t> bytes) : rest_(bytes) {}

  [[nodiscard]] bool empty() const { return rest_.empty(); }

  const std::uint8_t* take(Index count) {
    if (count > std::ssize(rest_)) throw Damaged();
    const std::uint8_t* first = rest_.data();
    rest_ = rest_.subspan(count);
    return first;
  }

  /// Of up to seven bytes, low bytes first.
  Index integer(Index bytes) {
    Index value = 0;
    std::memcpy(&value, take(bytes), bytes);
    return value;
  }

  /// Seven bits a byte, low bits first.
  Index varint() {
    Index value = 0;
    for (int shift = 0; shift < 35; shift += 7) {
      const Index byte = *take(1);
      value |= (byte & 127) << shift;
      if (byte < 128) return value;
    }
    throw Damaged();
  }

 private:
  std::span<const std::uint8_t> rest_;
};

/// Numbers of up to 32 bits each, packed low bits first.
class PackedNumbers {
 public:
  PackedNumbers(Record& record, Index count, Index bits)
      : size_(ceil_div(count * bits, 8)), bits_(bits), bytes_(record.take(size_)) {}

  Index operator[](Index k) const {
    const Index byte = (k * bits_) >> 3;
    std::uint64_t word = 0;
    if (byte + 8 <= size_)
      std::memcpy(&word, bytes_ + byte, 8);
    else
      std::memcpy(&word, bytes_ + byte, size_ - byte);
    return static_cast<Index>(word >> ((k * bits_) & 7) & ((std::uint64_t{1} << bits_) - 1));
  }

 private:
  Index size_, bits_;
  const std::uint8_t* bytes_;
};

}  // namespace depstat::genetics::records
