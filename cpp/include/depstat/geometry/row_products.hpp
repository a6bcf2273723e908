// The products of the rows of one table with those of another, at the speed of BLAS. Slabs of
// columns are packed straight from the caller's memory, so no table is copied whole.
#pragma once

#include <bit>

#include "depstat/geometry/panels.hpp"
#include "depstat/support/padded_matrix.hpp"

namespace depstat {

/// A table as an operand of `row_products`. It borrows the data, unless vector loads cannot read
/// it.
class Operand {
 public:
  Operand(const DataView& data, Execution& execution) : data_(data) {
    const bool is_float = data.as<double>() != nullptr || data.as<float>() != nullptr;
    if (is_float && (data.row_stride() == 1 || data.col_stride() == 1)) return;
    copy_ = to_doubles(data, execution);
    data_ = {copy_.span().data(), data.rows(), data.cols(), 1, data.rows()};
  }

  [[nodiscard]] Index rows() const { return data_.rows(); }
  [[nodiscard]] Index cols() const { return data_.cols(); }

  /// From now on, products are of the rows less a point amid their bulk.
  void centre(Execution& execution) {
    origin_ = read([&](const auto* first) {
      const auto part = [&](Index i, Index k) { return along_row(first, i, k); };
      return rough_centre(rows(), cols(), part, execution);
    });
  }

  /// That point, or nothing.
  [[nodiscard]] const Eigen::RowVectorXd& origin() const { return origin_; }

  /// From now on, each column counts times its weight. It borrows them.
  void weigh(const double* weights) { weights_ = weights; }

  /// From the differences of the coordinates.
  template <class Norm>
  [[nodiscard]] double norm_between(Index i, Index j, Norm norm) const {
    return read([&](const auto* first) {
      simd::Pack sum{};
      for (Index k = 0; k < cols(); k += simd::lanes)
        sum = norm(sum, along_row(first, i, k), along_row(first, j, k));
      return simd::sum(sum);
    });
  }

  /// Writes `count` columns from `left` of `height` rows from `top`, as panels with `room`
  /// coordinates. Padding is finite.
  void pack(Index top, Index height, Index left, Index count, Index room, double* out) const {
    using simd::lanes;
    const double* origin = origin_.size() > 0 ? &origin_[left] : nullptr;
    const double* weights = weights_ != nullptr ? weights_ + left : nullptr;
    const auto write = [=](Index r, Index k, simd::Pack pack) __attribute__((always_inline)) {
      if (origin != nullptr) pack -= origin[k];
      if (weights != nullptr) pack *= weights[k];
      simd::store(out + (r * room) + (k * lanes), pack);
    };
    read([=, data = data_](const auto* first) {
      const auto at = [&](Index r, Index k) {
        return first + (std::min(top + r, data.rows() - 1) * data.row_stride()) +
               ((left + k) * data.col_stride());
      };
      const Index whole = data.col_stride() == 1 ? count / lanes * lanes : 0;
      for (Index r = 0; whole > 0 && r < height; r += lanes) {
        std::array<decltype(first), lanes> row;
        simd::unroll<lanes>([&](auto lane) { row[lane] = at(r + lane, 0); });
        for (Index k = 0; k < whole; k += lanes) {
          std::array<simd::Pack, lanes> square;
          simd::unroll<lanes>([&](auto lane) { square[lane] = simd::load(row[lane] + k); });
          simd::transpose(square);
          simd::unroll<lanes>(
              [&](auto step) __attribute__((always_inline)) { write(r, k + step, square[step]); });
        }
      }
      for (Index k = whole; k < count; ++k) {
        for (Index r = 0; r < height; r += lanes) {
          __builtin_prefetch(at(r, std::min(k + 8, count - 1)));
          write(r, k, simd::load_every(at(r, k), data.row_stride(), data.rows() - top - r));
        }
      }
    });
  }

 private:
  template <class Reader>
  auto read(const Reader& reader) const -> decltype(reader(static_cast<const double*>(nullptr))) {
    if (const auto* floats = data_.as<float>()) return reader(floats);
    return reader(data_.as<double>());
  }

  template <class T>
  simd::Pack along_row(const T* first, Index i, Index k) const {
    return simd::load_every(first + (i * data_.row_stride()) + (k * data_.col_stride()),
                            data_.col_stride(), cols() - k);
  }

  DataView data_;
  Buffer<double> copy_;
  Eigen::RowVectorXd origin_;
  const double* weights_ = nullptr;
};

namespace detail {

/// Multiplies a tile of the result over a range of columns.
class TileMultiplier {
 public:
  TileMultiplier(const Operand& a, const Operand& b, Index side)
      : a_(&a), b_(&b), left_(batch * room), right_(side * room) {}

  void multiply(const Block& tile, Index begin, Index end, PaddedMatrix& out,
                Execution& execution) {
    const bool packed_once = a_ == b_ && tile.upper;
    const Index step = round_up(ceil_div(end - begin, ceil_div(end - begin, slab)), 8);
    for (Index k = begin; k < end; k += step) {
      execution.checkpoint();
      const Index count = std::min(step, end - k);
      b_->pack(tile.left, tile.cols, k, count, room, right_.data());
      for (Index r = 0; r < tile.rows; r += block_unit) {
        if (!packed_once && r % batch == 0)
          a_->pack(tile.top + r, std::min(batch, tile.rows - r), k, count, room, left_.data());
        const double* rows = packed_once ? &right_[r * room] : &left_[r % batch * room];
        const Index skipped = tile.upper ? r : 0;
        double* sums = out.row(tile.top + r) + tile.left + skipped;
        for (Index i = 0; k == begin && i < block_unit; ++i)
          std::fill_n(sums + (i * out.stride), tile.cols - skipped, 0.0);
        add_products(rows, &right_[skipped * room], tile.cols - skipped, room, count, sums,
                     out.stride);
      }
    }
  }

 private:
  /// A tile's panels of so many columns stay in the second-level cache (benchmarks/sweep.py).
  static constexpr Index slab = 192;
  /// Rows of the first table that are packed at once. Fewer waste the reads of a column-major one.
  static constexpr Index batch = 48;
  /// The odd cache line spreads the panels over the cache's sets.
  static constexpr Index room = slab + (8 / simd::lanes);

  const Operand* a_;
  const Operand* b_;
  Buffer<double> left_;
  Buffer<double> right_;
};

}  // namespace detail

/// Entry (i, j) is the product of row i of `a` and row j of `b`. With `symmetric`, row i is filled
/// only from the block on the diagonal.
inline PaddedMatrix row_products(const Operand& a, const Operand& b, bool symmetric,
                                 Execution& execution) {
  const auto side_for = [](Index size) {
    return round_up(ceil_div(size, ceil_div(size, tile_size)), 3 * block_unit);
  };
  const Index height = round_up(a.rows(), block_unit);
  const Index width = round_up(b.rows(), block_unit);
  const Index down = side_for(height);
  const Index across = side_for(width);
  std::vector<Block> tiles;
  for (Index left = 0; left < width; left += across) {
    for (Index top = 0; top < (symmetric ? left + 1 : height); top += down) {
      tiles.push_back({top, left, std::min(down, height - top), std::min(across, width - left),
                       symmetric && top == left});
    }
  }
  // The half tiles come last, to even out the threads. A few tiles are split by columns too.
  std::ranges::partition(tiles, [](const Block& tile) { return !tile.upper; });
  const Index count = std::ssize(tiles);
  const Index parts = static_cast<Index>(std::bit_floor(
      static_cast<std::size_t>(std::max<Index>(1, std::min(32 / count, a.cols() / 384)))));
  const auto bound = [&](Index part) {
    return std::min(a.cols(), round_up(part * a.cols() / parts, 8));
  };
  std::vector<PaddedMatrix> sums;
  sums.reserve(parts);
  for (Index part = 0; part < parts; ++part) sums.emplace_back(a.rows(), b.rows());
  const bool threaded = height * width >= (Index{1} << 20) / a.cols();
  execution.run_workers(count * parts, threaded, [&] {
    return [&, worker = detail::TileMultiplier(a, b, across)](Index task) mutable {
      const Index part = task % parts;
      worker.multiply(tiles[task / parts], bound(part), bound(part + 1), sums[part], execution);
    };
  });
  const auto add_parts = [&](Index begin, Index end) {
    for (Index part = 1; part < parts; ++part) {
      for (Index i = begin; i < end; ++i) {
        const Index first = symmetric ? i / block_unit * block_unit : 0;
        Eigen::ArrayXd::Map(sums[0].row(i) + first, width - first) +=
            Eigen::ArrayXd::Map(sums[part].row(i) + first, width - first);
      }
    }
  };
  if (parts > 1) execution.for_chunks(a.rows(), add_parts, ceil_div(chunk_rows, parts * width));
  return std::move(sums[0]);
}

}  // namespace depstat
