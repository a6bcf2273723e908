// Functions of the confounders at some rows, and their products with features. Only four of a
// column's cubic B-splines are not 0 at a row, so splines are kept apart from the dense functions.
#pragma once

#include <numbers>
#include <vector>

#include "depstat/engines/features/float_products.hpp"
#include "depstat/support/buffer.hpp"

namespace depstat {

struct BasisTerms {
  /// The columns that have splines.
  std::vector<Index> curved;
  /// Ascending, with each end four times.
  std::vector<std::vector<double>> knots;
  /// The columns that are multiplied.
  std::vector<std::array<Index, 2>> pairs;
  /// For each bump, the weights of a row's coordinates in its exponent.
  std::vector<std::vector<float>> bumps;
};

/// Its functions are the bumps, the columns, their products and then the splines.
class Basis {
 public:
  /// Both tables hold a row of `count` values for each of their columns.
  Basis(const BasisTerms& terms, floats::Rows<const double> columns, Index width,
        floats::Rows<const float> coordinates, Index count)
      : count_(count),
        dense_count_(std::ssize(terms.bumps) + width + std::ssize(terms.pairs)),
        step_(round_up(dense_count_, floats::lanes)),
        curves_(std::ssize(terms.knots)),
        size_(dense_count_),
        dense_(round_up(count, 4) * step_),
        splines_(count * curves_) {
    write_dense(terms, columns, width, coordinates);
    for (const std::vector<double>& knots : terms.knots) {
      starts_.push_back(size_);
      size_ += std::ssize(knots) - 4;
    }
    starts_.push_back(size_);
    for (Index c = 0; c < curves_; ++c) {
      write_splines(terms.knots[c], columns[terms.curved[c]], splines_.data() + (c * count));
    }
  }

  /// Adds each function's values to the row of `sums` that each row's code names.
  void add_sums(const Index* codes, floats::Rows<double> sums) const {
    for (Index i = 0; i < count_; ++i) {
      double* own = sums[codes[i]];
      for (Index k = 0; k < dense_count_; ++k) own[k] += dense(i)[k];
      for (Index c = 0; c < curves_; ++c) {
        const Splines each = splines(c)[i];
        for (Index k = 0; k < 4; ++k) own[starts_[c] + each.span + k] += each.values[k];
      }
    }
  }

  /// Adds the functions' products to a square matrix. Only its lower triangle is complete.
  void add_gram(floats::Rows<double> gram) const {
    Buffer<float> sums((size_ + floats::lanes) * step_);
    const floats::Rows<float> part{sums.data(), step_};
    for (Index begin = 0; begin < count_; begin += 2 * tile) {
      const Index length = std::min(2 * tile, count_ - begin);
      for (Index j = 0; j < step_; j += strip) {
        floats::multiply({dense(begin) + j, 1}, step_, {dense(begin) + j, step_}, step_ - j, length,
                         std::min(strip, step_ - j), {part[j] + j, step_});
      }
      spline_products(begin, length, {dense(begin), step_}, step_, part);
      for (Index k = 0; k < size_; ++k) {
        const Index known = std::min(k + 1, dense_count_);
        for (Index j = 0; j < known; ++j) gram[k][j] += part[k][j];
      }
    }
    for (Index c = 0; c < curves_; ++c) {
      for (Index d = 0; d <= c; ++d) add_spline_gram(c, d, gram);
    }
  }

  /// Adds the products of `width` features with each function to its row of `sums`.
  void add_products(floats::Rows<const float> features, Index width,
                    floats::Rows<double> sums) const {
    Buffer<float> across(tile * strip, 0);
    Buffer<float> part((size_ + floats::lanes) * strip);
    for_tiles(width, [&](Index begin, Index length, Index first, Index taken) {
      const Index padded = round_up(taken, floats::lanes);
      for (Index f = 0; f < taken; ++f) {
        const float* from = features[first + f] + begin;
        for (Index i = 0; i < length; ++i) across[(i * strip) + f] = from[i];
      }
      floats::multiply({dense(begin), 1}, step_, {across.data(), strip}, round_up(dense_count_, 4),
                       length, padded, {part.data(), strip});
      spline_products(begin, length, {across.data(), strip}, padded, {part.data(), strip});
      for (Index k = 0; k < size_; ++k) {
        for (Index f = 0; f < taken; ++f) sums[k][first + f] += part[(k * strip) + f];
      }
    });
  }

  /// Takes from each of `width` features the functions, times that column of `slopes`.
  void subtract(floats::Rows<const double> slopes, Index width,
                floats::Rows<float> features) const {
    Buffer<float> across(tile * strip);
    Buffer<float> strips(round_up(width, strip) * size_, 0);
    for (Index k = 0; k < size_; ++k) {
      for (Index f = 0; f < width; ++f) {
        strips[(((f / strip * size_) + k) * strip) + (f % strip)] =
            static_cast<float>(slopes[k][f]);
      }
    }
    for_tiles(width, [&](Index begin, Index length, Index first, Index taken) {
      const Index padded = round_up(taken, floats::lanes);
      const floats::Rows<const float> own{&strips[first * size_], strip};
      floats::multiply({dense(begin), step_}, 1, own, round_up(length, 4), dense_count_, padded,
                       {across.data(), strip});
      for (Index c = 0; c < curves_; ++c) {
        const floats::Rows<const float> curve{own[starts_[c]], strip};
        const Splines* values = splines(c) + begin;
        for (Index f = 0; f < padded; f += floats::lanes) {
          for (Index i = 0; i < length; ++i) {
            float* to = &across[(i * strip) + f];
            floats::Pack sum = floats::load(to);
            simd::unroll<4>([&](auto k) {
              sum += values[i].values[k] * floats::load(curve[values[i].span + k] + f);
            });
            floats::store(to, sum);
          }
        }
      }
      for (Index f = 0; f < taken; ++f) {
        float* to = features[first + f] + begin;
        for (Index i = 0; i < length; ++i) to[i] -= across[(i * strip) + f];
      }
    });
  }

 private:
  /// So many rows and features at a time stay in the first-level cache.
  static constexpr Index tile = 128;
  static constexpr Index strip = 3 * floats::lanes;

  struct Splines {
    std::array<float, 4> values;
    std::int32_t span;  ///< The first of the four, among its column's.
  };

  [[nodiscard]] const float* dense(Index row) const { return dense_.data() + (row * step_); }

  [[nodiscard]] const Splines* splines(Index curve) const {
    return splines_.data() + (curve * count_);
  }

  template <class Body>
  void for_tiles(Index width, const Body& body) const {
    // A feature's run of rows is read in order, while that part of the basis stays in cache.
    constexpr Index run = 8 * tile;
    for (Index start = 0; start < count_; start += run) {
      for (Index first = 0; first < width; first += strip) {
        for (Index begin = start; begin < std::min(start + run, count_); begin += tile) {
          body(begin, std::min(tile, count_ - begin), first, std::min(strip, width - first));
        }
      }
    }
  }

  /// Sets each spline's row of `out` to its products with the `width` columns of `across`.
  [[gnu::noinline]] void spline_products(Index begin, Index length,
                                         floats::Rows<const float> across, Index width,
                                         floats::Rows<float> out) const {
    std::fill(out[dense_count_], out[size_], 0.0F);
    for (Index c = 0; c < curves_; ++c) {
      const Splines* own = splines(c) + begin;
      float* const first = out[starts_[c]];
      for (Index i = 0; i < length; ++i) {
        const std::array<float, 4> factors = own[i].values;
        float* const row = first + (own[i].span * out.step);
        for (Index f = 0; f < width; f += floats::lanes) {
          const floats::Pack values = floats::load(across[i] + f);
          simd::unroll<4>([&](auto k) {
            float* to = row + (k * out.step) + f;
            floats::store(to, floats::load(to) + (factors[k] * values));
          });
        }
      }
    }
  }

  /// Each pair of spans has sums of its own, so that no two stores overlap in part.
  void add_spline_gram(Index c, Index d, floats::Rows<double> gram) const {
    const Index height = starts_[c + 1] - starts_[c] - 3;
    const Index width = starts_[d + 1] - starts_[d] - 3;
    const Splines* a = splines(c);
    const Splines* b = splines(d);
    using Four = double __attribute__((vector_size(4 * sizeof(double)), may_alias));
    Buffer<double> cells(16 * height * width, 0);
    for (Index i = 0; i < count_; ++i) {
      Four* cell = reinterpret_cast<Four*>(&cells[16 * ((a[i].span * width) + b[i].span)]);
      const Four other{b[i].values[0], b[i].values[1], b[i].values[2], b[i].values[3]};
      simd::unroll<4>([&](auto k) { cell[k] += double{a[i].values[k]} * other; });
    }
    const double* sum = cells.data();
    for (Index i = starts_[c]; i < starts_[c] + height; ++i) {
      for (Index j = starts_[d]; j < starts_[d] + width; ++j) {
        for (Index t = 0; t < 16; ++t) gram[i + (t / 4)][j + (t % 4)] += *sum++;
      }
    }
  }

  /// By de Boor's recurrence, for a pack of rows at a time.
  void write_splines(const std::vector<double>& knots, const double* column, Splines* out) const {
    for (Index i = 0; i < count_; i += simd::lanes) {
      const simd::Pack x = simd::load_first(column + i, count_ - i, knots[0]);
      simd::Mask spans{};
      for (Index k = 4; k < std::ssize(knots) - 4; ++k) spans -= x >= knots[k];
      std::array<simd::Pack, 6> near{};
      simd::unroll<6 * simd::lanes>(
          [&](auto t) { near[t % 6][t / 6] = knots[spans[t / 6] + 1 + (t % 6)]; });
      std::array<simd::Pack, 4> values{simd::broadcast(1)};
      simd::unroll<3>([&](auto degree) {
        simd::Pack carried{};
        simd::unroll<degree + 1>([&](auto j) {
          const simd::Pack share = values[j] / (near[3 + j] - near[2 + j - degree]);
          values[j] = carried + ((near[3 + j] - x) * share);
          carried = (x - near[2 + j - degree]) * share;
        });
        values[degree + 1] = carried;
      });
      for (Index lane = 0; lane < std::min(simd::lanes, count_ - i); ++lane) {
        for (Index k = 0; k < 4; ++k) out[i + lane].values[k] = static_cast<float>(values[k][lane]);
        out[i + lane].span = static_cast<std::int32_t>(spans[lane]);
      }
    }
  }

  /// e^x for x up to about 0, within 3e-7 of itself. It stops at e^-30, since products of smaller
  /// values would be subnormal, and slow.
  static floats::Pack bump(floats::Pack x) {
    using Bits = std::uint32_t __attribute__((vector_size(sizeof(floats::Pack))));
    constexpr float rounder = 0x1.8p23F + 127;
    x = x > -30 ? x : -30;
    const floats::Pack whole = (x * std::numbers::log2e_v<float>)+rounder;
    const floats::Pack rest = x - ((whole - rounder) * std::numbers::ln2_v<float>);
    floats::Pack series = 1 + (rest * (1.0F / 6));
    simd::unroll<5>([&](auto k) { series = 1 + (rest * (1.0F / (5 - k)) * series); });
    return series * reinterpret_cast<floats::Pack>(reinterpret_cast<Bits>(whole) << 23U);
  }

  void write_dense(const BasisTerms& terms, floats::Rows<const double> columns, Index width,
                   floats::Rows<const float> coordinates) {
    const Index bumps = std::ssize(terms.bumps);
    const Index padded = round_up(bumps, floats::lanes);
    const Index depth = bumps == 0 ? 0 : std::ssize(terms.bumps[0]);
    Buffer<float> weights(depth * padded, 0);
    Buffer<float> own(depth * tile, 0);
    for (Index b = 0; b < bumps; ++b) {
      for (Index k = 0; k < depth; ++k) weights[(k * padded) + b] = terms.bumps[b][k];
    }
    for (Index begin = 0; begin < count_; begin += tile) {
      const Index length = std::min(tile, count_ - begin);
      const floats::Rows<float> out{dense_.data() + (begin * step_), step_};
      for (Index k = 0; k < depth; ++k) std::copy_n(coordinates[k] + begin, length, &own[k * tile]);
      floats::multiply({own.data(), 1}, tile, {weights.data(), padded}, round_up(length, 4), depth,
                       padded, out);
      for (Index i = 0; i < length; ++i) {
        for (Index b = 0; b < padded; b += floats::lanes) {
          floats::store(out[i] + b, bump(floats::load(out[i] + b)));
        }
        float* linear = out[i] + bumps;
        for (Index k = 0; k < width; ++k) linear[k] = static_cast<float>(columns[k][begin + i]);
        float* next = linear + width;
        for (const auto& [j, k] : terms.pairs) {
          *next++ = std::clamp(linear[j], -1e6F, 1e6F) * std::clamp(linear[k], -1e6F, 1e6F);
        }
        std::fill(next, out[i + 1], 0.0F);
      }
    }
    std::fill(dense_.data() + (count_ * step_), dense_.data() + dense_.size(), 0.0F);
  }

  Index count_;
  Index dense_count_;
  Index step_;
  Index curves_;
  Index size_;
  /// The place of each column's first spline, and then the number of functions.
  std::vector<Index> starts_;
  Buffer<float> dense_;
  Buffer<Splines> splines_;
};

}  // namespace depstat
