// The products of two matrices over the blocks between strata, each block centred on its own.
#pragma once

#include <array>
#include <vector>

#include "depstat/geometry/geometry.hpp"
#include "depstat/strata/row_features.hpp"

namespace depstat {

/// Sums over centred blocks A and B of the two matrices.
struct BlockSums {
  double xy = 0;
  double xx = 0;
  double yy = 0;
  double variance = 0;  ///< Of `xy`, under permutations within the strata.

  BlockSums& operator+=(const BlockSums& other) {
    xy += other.xy;
    xx += other.xx;
    yy += other.yy;
    variance += other.variance;
    return *this;
  }

  /// With the entries of A and of B multiplied by these factors.
  [[nodiscard]] BlockSums times(double a, double b) const {
    return {
        .xy = xy * a * b, .xx = xx * a * a, .yy = yy * b * b, .variance = variance * a * b * a * b};
  }
};

/// Over the strata s < t, from features: O(n) time. `partners` gives each position its row of y.
/// Unless `whole` is set, it finds only `xy`.
inline BlockSums between_sums(const Eigen::MatrixXd& x, const Eigen::MatrixXd& y,
                              std::span<const Row> partners, const Stratification& strata,
                              bool whole, Execution& execution) {
  using Eigen::MatrixXd;
  const Index p = whole ? x.cols() : 0;
  const Index q = whole ? y.cols() : 0;
  // Each product of a stratum meets the sum of those before it, so no term has to cancel.
  MatrixXd earlier = MatrixXd::Zero(x.cols(), y.cols());
  MatrixXd earlier_xx = MatrixXd::Zero(p, p);
  MatrixXd earlier_yy = MatrixXd::Zero(q, q);
  MatrixXd earlier_both = MatrixXd::Zero(p * p, q * q);
  const MatrixXd moved = y(partners, Eigen::all);
  BlockSums sums;
  execution.for_each(strata.count(), false, [&](Index s) {
    const auto a = strata.part(x, s);
    const auto b = strata.part(moved, s);
    const MatrixXd xy = cross_product(a, b);
    sums.xy += xy.cwiseProduct(earlier).sum();
    earlier += xy;
    if (!whole) return;
    MatrixXd xx = cross_product(a, a);
    const MatrixXd yy = cross_product(b, b);
    sums.xx += xx.cwiseProduct(earlier_xx).sum();
    sums.yy += yy.cwiseProduct(earlier_yy).sum();
    earlier_xx += xx;
    earlier_yy += yy;
    xx /= static_cast<double>(strata.size(s) - 1);
    const auto flat_xx = Eigen::VectorXd::Map(xx.data(), p * p);
    for (Index k = 0; k < q * q; ++k) {
      sums.variance += flat_xx.dot(earlier_both.col(k)) * yy(k);
      earlier_both.col(k) += flat_xx * yy(k);
    }
  });
  return sums;
}

namespace detail {

/// Consecutive strata: one that fills a tile, or small ones that do so together.
struct StrataRun {
  Index first;
  Index count;
  Index begin;
  Index end;
};

inline std::vector<StrataRun> strata_runs(const Stratification& strata) {
  std::vector<StrataRun> runs;
  for (Index s = 0; s < strata.count(); ++s) {
    if (s == 0 || strata.size(s) >= tile_size || runs.back().end - runs.back().begin >= tile_size)
      runs.push_back({.first = s, .count = 0, .begin = strata.begin(s), .end = 0});
    ++runs.back().count;
    runs.back().end = strata.begin(s + 1);
  }
  return runs;
}

/// The blocks between the rows of one run and the columns of another.
class RunCrossing {
 public:
  RunCrossing(std::array<const PairSource*, 2> sources, const Stratification& strata,
              StrataRun down, StrataRun across)
      : sources_(sources), strata_(&strata), down_(down), across_(across) {}

  BlockSums sums(Execution& execution) {
    const Index height = down_.end - down_.begin;
    row_sums_.setZero(height, 2 * across_.count);
    const bool is_foreign = sources_[0]->is_foreign() || sources_[1]->is_foreign();
    const Index step = is_foreign ? height : round_up(ceil_div(height, 16), 2 * tile_size);
    const auto some_rows = [&](Index begin, Index end) {
      return sum_columns(down_.begin + begin, down_.begin + end, execution);
    };
    const Eigen::ArrayXXd column_sums = execution.sum_chunks(height, some_rows, step);
    BlockSums total;
    for (Index s = down_.first; s < down_.first + down_.count; ++s) {
      for (Index t = std::max(s + 1, across_.first); t < across_.first + across_.count; ++t)
        total += centred_block(s, t, column_sums);
    }
    return total;
  }

 private:
  /// Those of a, b, ab, a² and b².
  static constexpr Index kinds = 5;

  /// Returns each column's sums by the stratum of the rows, and sets these rows' `row_sums_`.
  Eigen::ArrayXXd sum_columns(Index begin, Index end, Execution& execution) {
    const Row* codes = strata_->codes().codes.data();
    Eigen::ArrayXXd sums = Eigen::ArrayXXd::Zero(across_.end - across_.begin, kinds * down_.count);
    Buffer<double> tiles(2 * tile_size * tile_size);
    const auto start = [](Index first) { return first / block_unit * block_unit; };
    for (Index top = start(begin); top < end; top += tile_size) {
      for (Index left = start(across_.begin); left < across_.end; left += tile_size) {
        execution.checkpoint();
        const Index bottom = std::min(end, top + tile_size);
        const Index from = std::max(left, across_.begin);
        const Index to = std::min(across_.end, left + tile_size);
        const Block block{top, left, round_up(bottom - top, block_unit),
                          round_up(to - left, block_unit)};
        sources_[0]->fill(block, tiles.data());
        sources_[1]->fill(block, &tiles[tile_size * tile_size]);
        for (Index i = std::max(top, begin); i < bottom; ++i) {
          const double* row = &tiles[((i - top) * tile_size) + from - left];
          const auto a = Eigen::ArrayXd::Map(row, to - from);
          const auto b = Eigen::ArrayXd::Map(row + (tile_size * tile_size), to - from);
          auto own =
              sums.block(from - across_.begin, kinds * (codes[i] - down_.first), to - from, kinds);
          own.col(0) += a;
          own.col(1) += b;
          own.col(2) += a * b;
          own.col(3) += a * a;
          own.col(4) += b * b;
          for (Index j = from, t = codes[from]; j < to; j = strata_->begin(++t)) {
            const Index count = std::min(to, strata_->begin(t + 1)) - j;
            row_sums_(i - down_.begin, 2 * (t - across_.first)) += a.segment(j - from, count).sum();
            row_sums_(i - down_.begin, (2 * (t - across_.first)) + 1) +=
                b.segment(j - from, count).sum();
          }
        }
      }
    }
    return sums;
  }

  [[nodiscard]] BlockSums centred_block(Index s, Index t,
                                        const Eigen::ArrayXXd& column_sums) const {
    const auto columns = column_sums.block(strata_->begin(t) - across_.begin,
                                           kinds * (s - down_.first), strata_->size(t), kinds);
    const auto rows = row_sums_.block(strata_->begin(s) - down_.begin, 2 * (t - across_.first),
                                      strata_->size(s), 2);
    const auto height = static_cast<double>(rows.rows());
    const auto width = static_cast<double>(columns.rows());
    const Eigen::Array<double, 1, kinds> totals = columns.colwise().sum();
    const auto centred = [&](Index u, Index v, double raw) {
      return raw - ((rows.col(u) * rows.col(v)).sum() / width) -
             ((columns.col(u) * columns.col(v)).sum() / height) +
             (totals[u] * totals[v] / (height * width));
    };
    const auto squares = [&](Index u) {
      const double value = centred(u, u, totals[3 + u]);
      // What centring leaves of a block of row and column effects is rounding.
      return value > 0x1p-44 * totals[3 + u] ? value : 0;
    };
    const double xx = squares(0);
    const double yy = squares(1);
    return {.xy = xx > 0 && yy > 0 ? centred(0, 1, totals[2]) : 0,
            .xx = xx,
            .yy = yy,
            .variance = xx * yy / ((height - 1) * (width - 1))};
  }

  std::array<const PairSource*, 2> sources_;
  const Stratification* strata_;
  StrataRun down_;
  StrataRun across_;
  Eigen::ArrayXXd row_sums_;  ///< Of a and of b, for each stratum of the columns.
};

}  // namespace detail

/// Over the strata s < t, from the pairs: O(n²) time and O(n) memory.
inline BlockSums between_sums(const PairSource& x, const PairSource& y,
                              const Stratification& strata, Execution& execution) {
  const std::vector<detail::StrataRun> runs = detail::strata_runs(strata);
  std::vector<BlockSums> parts(runs.size());
  // A few large strata are threaded within.
  const bool threaded = runs.size() > 8 && !x.is_foreign() && !y.is_foreign();
  execution.for_each(std::ssize(runs), threaded, [&](Index g) {
    for (Index h = g + (runs[g].count == 1 ? 1 : 0); h < std::ssize(runs); ++h)
      parts[g] += detail::RunCrossing({&x, &y}, strata, runs[g], runs[h]).sums(execution);
  });
  BlockSums total;
  for (const BlockSums& part : parts) total += part;
  return total;
}

}  // namespace depstat
