// Estimates of weighted V forms from the pairs within blocks of rows.
//
// A V form is a sum of w_i w_j w_k w_l h(i, j, k, l) over all rows. Its terms of four distinct rows
// are estimated as a whole, so that centring cancels within each block. The others are of order
// 1 / n. Each sum within a block is scaled up by the share of such pairs or triples that it holds.
#pragma once

#include <numeric>

#include "depstat/statistics/blocks.hpp"

namespace depstat {

/// Of x with y, x with x, and y with y.
struct WeightedMeans {
  Eigen::Vector3d covariances = Eigen::Vector3d::Zero();
  Eigen::Vector3d products = Eigen::Vector3d::Zero();  ///< The means of w_i w_j a_ij b_ij.
  Eigen::MatrixXd diagonals;                           ///< As in `BlockMeans`.
};

namespace detail {

/// Row sums of a, b, ab, aa and bb, weighted by w and then by w².
using PowerSums = std::array<std::array<double, 2>, 5>;

/// `weights` are padded with zeros. It visits both triangles.
inline std::vector<PowerSums> power_sums(const PairSource& a, const PairSource& b,
                                         const Buffer<double>& weights, Execution& execution) {
  std::vector<PowerSums> sums(weights.size());
  const Index step = std::max(a.strip_rows(), b.strip_rows());
  const auto add_row = [&](const double* x, const double* y, const Block& block, PowerSums& to) {
    std::array<simd::Pack, 10> totals{};
    for (Index c = 0; c < block.cols; c += simd::lanes) {
      const simd::Pack w = simd::load(&weights[block.left + c]);
      const simd::Pack u = w > 0 ? simd::load(x + c) : simd::Pack{};
      const simd::Pack v = w > 0 ? simd::load(y + c) : simd::Pack{};
      const std::array entries{u, v, u * v, u * u, v * v};
      simd::unroll<5>([&](auto k) {
        totals[2 * k] += entries[k] * w;
        totals[(2 * k) + 1] += entries[k] * (w * w);
      });
    }
    simd::unroll<10>([&](auto k) { to[k / 2][k % 2] += simd::sum(totals[k]); });
  };
  const auto one_band = [&](Index band) {
    Buffer<double> x(step * tile_size);
    Buffer<double> y(step * tile_size);
    const Index end = std::min((band + 1) * tile_size, weights.size());
    for (Index left = 0; left < weights.size(); left += tile_size) {
      execution.checkpoint();
      for (Index top = band * tile_size; top < end; top += step) {
        const Block block{.top = top,
                          .left = left,
                          .rows = std::min(step, end - top),
                          .cols = std::min(tile_size, weights.size() - left)};
        a.fill(block, x.data());
        b.fill(block, y.data());
        for (Index r = 0; r < block.rows; ++r)
          add_row(&x[r * tile_size], &y[r * tile_size], block, sums[top + r]);
      }
    }
  };
  execution.for_each(ceil_div(a.size(), tile_size), !a.is_foreign() && !b.is_foreign(), one_band);
  sums.resize(a.size());
  return sums;
}

/// One block's estimate for sides s and t, whose product has the sums `both`, and its mean product.
/// All the `n` rows have the mean weight 1, and the mean square `square`.
inline std::pair<double, double> weighted_covariance(std::span<const PowerSums> sums,
                                                     const Buffer<double>& weights, Index s,
                                                     Index t, Index both, double n, double square) {
  // Named by the powers of the weights: of a pair, and of the middle and the ends of a path.
  double w1 = 0;
  double w2 = 0;
  double total_s = 0;
  double total_t = 0;
  double pairs11 = 0;
  double pairs21 = 0;
  double pairs22 = 0;
  double pairs31 = 0;
  double paths111 = 0;
  double paths211 = 0;
  double paths121 = 0;
  for (Index i = 0; i < std::ssize(sums); ++i) {
    const double w = weights[i];
    const PowerSums& row = sums[i];
    w1 += w;
    w2 += w * w;
    total_s += w * row[s][0];
    total_t += w * row[t][0];
    pairs11 += w * row[both][0];
    pairs21 += w * w * row[both][0];
    pairs22 += w * w * row[both][1];
    pairs31 += w * w * w * row[both][0];
    paths111 += w * row[s][0] * row[t][0];
    paths211 += w * w * row[s][0] * row[t][0];
    paths121 += w * ((row[s][1] * row[t][0]) + (row[s][0] * row[t][1]));
  }
  const double distinct = (((w1 * w1) - w2) * pairs11) + (total_s * total_t) +
                          (2 * (pairs22 + paths121 - paths211 - (w1 * (pairs21 + paths111))));
  const double of_two = (n * ((square * pairs11) + (2 * pairs21))) - (4 * pairs31);
  const double of_three = 2 * (paths211 - pairs22 - paths121 + (2 * pairs31));
  const auto m = static_cast<double>(sums.size());
  const double scaled = of_two + ((n - 2) / (m - 2) * (of_three + ((n - 3) / (m - 3) * distinct)));
  return {(n - 1) / (n * n * n) * scaled / (m * (m - 1)), pairs11 / (m * (m - 1))};
}

}  // namespace detail

/// The blocks must hold all the rows.
inline WeightedMeans weighted_block_means(const Blocks& blocks, Weights weights,
                                          Execution& execution) {
  if (std::ssize(weights) != blocks.size()) throw std::invalid_argument("each row needs a weight");
  const auto n = static_cast<double>(blocks.size());
  const double square =
      std::inner_product(weights.begin(), weights.end(), weights.begin(), 0.0) / n;
  WeightedMeans result{.diagonals = Eigen::MatrixXd(blocks.size(), 2)};
  std::vector<WeightedMeans> parts(blocks.count());
  const auto one_block = [&](Index block, std::span<const Row> rows, const Variable& x,
                             const Variable& y) {
    const Semimetric a(x.every_pair(Form::biased, execution), execution);
    const Semimetric b(y.every_pair(Form::biased, execution), execution);
    Buffer<double> own(round_up(a.size(), block_unit), 0);
    for (Index i = 0; i < a.size(); ++i) own[i] = weights[rows[i]];
    const auto sums = detail::power_sums(a, b, own, execution);
    const std::array units{std::exp2(a.log2_unit()), std::exp2(b.log2_unit())};
    const auto set = [&](Index column, Index s, Index t) {
      const double factor = static_cast<double>(a.size()) / n * units[s] * units[t];
      const auto [covariance, product] =
          detail::weighted_covariance(sums, own, s, t, 2 + column, n, square);
      parts[block].covariances[column] = factor * covariance;
      parts[block].products[column] = factor * product;
    };
    set(0, 0, 1);
    set(1, 0, 0);
    set(2, 1, 1);
    const double mass = std::reduce(own.data(), own.data() + a.size());
    for (Index s = 0; s < 2; ++s) {
      double mean = 0;
      for (Index i = 0; i < a.size(); ++i) mean += own[i] / mass * sums[i][s][0];
      for (Index i = 0; i < a.size(); ++i)
        result.diagonals(rows[i], s) = units[s] * ((2 * sums[i][s][0]) - mean) / mass;
    }
  };
  blocks.for_each(execution, one_block);
  for (const WeightedMeans& part : parts) {
    result.covariances += part.covariances;
    result.products += part.products;
  }
  return result;
}

}  // namespace depstat
