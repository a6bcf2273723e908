// The rows of a table as delimited text.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace depstat::text {

/// No number is longer. Each `put` may overwrite this much past its cell's start, and returns the
/// cell's end.
inline constexpr std::size_t cell_room = 32;

/// Whether a spreadsheet would run this. It leaves a number alone, and signs such as - or +/-.
inline bool is_formula(std::string_view cell) {
  const char first = cell.front();
  if (first != '+' && first != '-') {
    return cell.size() > 1 && (first == '=' || first == '@' || first == '\t' || first == '\r');
  }
  const auto only = [](std::string_view part, std::string_view allowed) {
    return part.find_first_not_of(allowed) == std::string_view::npos;
  };
  const std::size_t mark = std::min(cell.find_first_of("eE", 2), cell.size());
  std::string_view exponent = cell.substr(std::min(mark + 1, cell.size()));
  if (exponent.starts_with('+') || exponent.starts_with('-')) exponent.remove_prefix(1);
  const bool is_number =
      only(cell.substr(1, mark - 1), "0123456789.,%") && only(exponent, "0123456789");
  return !is_number && !only(cell, "+-/");
}

/// Cells of text as they are written: NA if empty, quoted as in RFC 4180, and with an apostrophe
/// before a formula.
class Cells {
 public:
  explicit Cells(char separator) : separator_(separator) {}

  void add(std::string_view cell) {
    if (cell.empty()) cell = "NA";
    const bool quoted = std::ranges::any_of(
        cell, [&](char c) { return c == separator_ || c == '"' || c == '\n' || c == '\r'; });
    const std::size_t start = bounds_.back();
    if (bytes_.size() < start + 2 * cell.size() + 3 + cell_room) {
      bytes_.resize(2 * (start + cell.size() + cell_room));
    }
    char* out = &bytes_[start];
    if (quoted) *out++ = '"';
    if (is_formula(cell)) *out++ = '\'';
    for (const char c : cell) {
      if (c == '"') *out++ = c;
      *out++ = c;
    }
    if (quoted) *out++ = '"';
    bounds_.push_back(out - bytes_.data());
  }

  [[nodiscard]] std::size_t size() const { return bounds_.size() - 1; }
  [[nodiscard]] std::size_t bytes() const { return bounds_.back(); }
  [[nodiscard]] std::size_t length(std::size_t k) const { return bounds_[k + 1] - bounds_[k]; }

  char* put(char* out, std::size_t k) const {
    const char* cell = &bytes_[bounds_[k]];
    const std::size_t count = length(k);
    // A copy of fixed length needs no call and no branch.
    std::memcpy(out, cell, cell_room);
    if (count > cell_room) std::memcpy(out, cell, count);
    return out + count;
  }

 private:
  char separator_;
  std::string bytes_;
  std::vector<std::size_t> bounds_{0};
};

namespace detail {

static_assert(std::endian::native == std::endian::little, "a word's low byte is its first digit");

inline constexpr auto triples = [] {
  std::array<std::uint32_t, 1000> table{};
  for (std::uint32_t k = 0; k < 1000; ++k) table[k] = k / 100 | k / 10 % 10 << 8 | k % 10 << 16;
  return table;
}();

inline std::array<double, 617> powers_of_ten() noexcept {
  std::array<double, 617> table{};
  for (int k = 0; k < 617; ++k) table[k] = std::pow(10.0, k - 308);
  return table;
}

inline const auto powers = powers_of_ten();

inline double ten_to(int exponent) { return powers[exponent + 308]; }

/// The six digits of a number below 10^6, a byte each.
inline std::uint64_t digits_of(std::uint32_t number) {
  return triples[number / 1000] | std::uint64_t{triples[number % 1000]} << 24;
}

/// How many there are up to the last that is not 0.
inline int significant(std::uint64_t digits) { return (71 - std::countl_zero(digits)) / 8; }

inline void store(char* out, std::uint64_t digits) {
  digits |= 0x3030303030303030;
  std::memcpy(out, &digits, 8);
}

/// The point and the digits after it, less trailing zeros; or nothing.
inline char* put_fraction(char* out, std::uint64_t digits) {
  *out = '.';
  store(out + 1, digits);
  return out + significant(digits) + (digits != 0);
}

}  // namespace detail

inline char* put_integer(char* out, std::int64_t value) {
  if (value <= 0 || value >= 1'000'000) return std::to_chars(out, out + cell_room, value).ptr;
  const std::uint64_t digits = detail::digits_of(static_cast<std::uint32_t>(value));
  const int zeros = std::countr_zero(digits) / 8;
  detail::store(out, digits >> 8 * zeros);
  return out + 6 - zeros;
}

/// The shortest text that reads back as `value`, or NA.
inline char* put_exact(char* out, double value) {
  if (std::isnan(value)) return std::copy_n("NA", 2, out);
  return std::to_chars(out, out + cell_room, value).ptr;
}

/// As printf's %.6g. The least normal number, at which p-values stop, is written exactly: rounded
/// down, it would be an underflow to strtod.
inline char* put_six_digits(char* out, double value) {
  using namespace detail;
  const double size = std::abs(value);
  if (!(size > std::numeric_limits<double>::min() && std::isfinite(size))) {
    return put_exact(out, value);
  }
  // 78913 / 2^18 is log10(2).
  int exponent = (static_cast<int>(std::bit_cast<std::uint64_t>(size) >> 52) - 1023) * 78913 >> 18;
  exponent += size >= ten_to(exponent + 1);
  const double scaled = size * ten_to(-exponent) * 1e5;
  const auto rounded = static_cast<std::uint32_t>(scaled + 0.5);  // NOLINT(*-incorrect-roundings)
  // The scaling errs by under 1e-9, so it can misjudge only what is nearly a tie.
  if (std::abs(scaled - rounded) > 0.5 - 1e-8 || rounded == 1'000'000) {
    return std::to_chars(out, out + cell_room, value, std::chars_format::general, 6).ptr;
  }
  *out = '-';
  out += value < 0;
  const std::uint64_t digits = digits_of(rounded);
  if (exponent < 0 && exponent >= -4) {
    std::copy_n("0.000000", 8, out);
    store(out + 1 - exponent, digits);
    return out + 1 - exponent + significant(digits);
  }
  const bool is_fixed = exponent >= 0 && exponent < 6;
  const int whole = is_fixed ? exponent + 1 : 1;
  store(out, digits);
  out = put_fraction(out + whole, digits >> 8 * whole);
  if (is_fixed) return out;
  std::copy_n(exponent < 0 ? "e-0" : "e+0", 3, out);
  return put_integer(out + 2 + (std::abs(exponent) < 10), std::abs(exponent));
}

/// Six decimals from 1 on, so that 10^-value keeps about six digits however small it is.
inline char* put_logarithm(char* out, double value) {
  if (!(value >= 1 && value < 1e9)) return put_six_digits(out, value);
  const auto millionths = static_cast<std::int64_t>(std::nearbyint(value * 1e6));
  const auto fraction = static_cast<std::uint32_t>(millionths % 1'000'000);
  return detail::put_fraction(put_integer(out, millionths / 1'000'000),
                              detail::digits_of(fraction));
}

struct Column {
  /// The first three are the ways to write `numbers`.
  enum class Kind : std::uint8_t { exact, six_digits, logarithm, integer, cell, coded };
  Kind kind = Kind::exact;
  const double* numbers = nullptr;
  /// Or codes, which are places in `cells`.
  const std::int64_t* integers = nullptr;
  const Cells* cells = nullptr;

  /// The most that `rows` rows take, with their separators.
  [[nodiscard]] std::size_t room(std::size_t rows) const {
    std::size_t sum = rows * cell_room + (kind == Kind::cell ? cells->bytes() : 0);
    for (std::size_t i = 0; kind == Kind::coded && i < rows; ++i) sum += cells->length(integers[i]);
    return sum;
  }

  char* put(char* out, std::size_t i) const {
    switch (kind) {
      case Kind::six_digits:
        return put_six_digits(out, numbers[i]);
      case Kind::logarithm:
        return put_logarithm(out, numbers[i]);
      case Kind::integer:
        return put_integer(out, integers[i]);
      case Kind::cell:
        return cells->put(out, i);
      case Kind::coded:
        return cells->put(out, integers[i]);
      default:
        return put_exact(out, numbers[i]);
    }
  }
};

/// `out` has the room of all the columns, of which there is at least one.
inline char* put_rows(char* out, std::span<const Column> columns, std::size_t rows,
                      char separator) {
  for (std::size_t i = 0; i < rows; ++i) {
    for (const Column& column : columns) {
      out = column.put(out, i);
      *out++ = separator;
    }
    out[-1] = '\n';
  }
  return out;
}

}  // namespace depstat::text
