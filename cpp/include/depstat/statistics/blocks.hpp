// Sums over the pairs within blocks of rows, for estimates and for their standard errors.
#pragma once

#include "depstat/geometry/semimetric.hpp"
#include "depstat/statistics/dependence.hpp"
#include "depstat/statistics/linear_covariance.hpp"

namespace depstat {

/// An order of the rows of two variables, cut into runs whose sizes differ by at most 1. It borrows
/// them all.
class Blocks {
 public:
  Blocks(const Variable& x, const Variable& y, std::span<const Row> order, Index count)
      : x_(x), y_(y), order_(order), count_(count) {
    if (count < 1 || 4 * count > std::ssize(order))
      throw std::invalid_argument("a block needs 4 rows");
  }

  [[nodiscard]] Index size() const { return std::ssize(order_); }
  [[nodiscard]] Index count() const { return count_; }

  /// Calls body(block, its rows, its x, its y).
  void for_each(
      Execution& execution,
      FunctionRef<void(Index, std::span<const Row>, const Variable&, const Variable&)> body) const {
    // Few blocks are large, and share the threads more evenly among their tiles.
    const bool threaded = count_ >= 32 && !x_.geometry->is_foreign() && !y_.geometry->is_foreign();
    execution.for_each(count_, threaded, [&](Index block) {
      const Index begin = block * size() / count_;
      const auto rows = order_.subspan(begin, ((block + 1) * size() / count_) - begin);
      body(block, rows, Selection(x_, rows, execution).variable(),
           Selection(y_, rows, execution).variable());
    });
  }

 private:
  Variable x_;
  Variable y_;
  std::span<const Row> order_;
  Index count_;
};

/// Means over distinct rows i, j, k and l of one block, and then over the blocks by their sizes.
/// Every row counts alike, so only the choice of pairs leaves an error.
struct BlockMeans {
  /// The rows are a_ij b_ij, a_ij b_ik and a_ij b_kl, for the semimetrics a and b. The columns are
  /// for x with y, x with x, and y with y.
  Eigen::Matrix3d products = Eigen::Matrix3d::Zero();
  double linear = 0;          ///< Of `linear_covariance`, if it was asked for.
  Eigen::MatrixXd diagonals;  ///< Of each variable's centred matrix, within the row's block.
};

inline BlockMeans block_means(const Blocks& blocks, bool with_linear, Execution& execution) {
  BlockMeans result{.diagonals = Eigen::MatrixXd(blocks.size(), 2)};
  std::vector<BlockMeans> parts(blocks.count());
  const auto one_block = [&](Index block, std::span<const Row> rows, const Variable& x,
                             const Variable& y) {
    const Semimetric a(x.every_pair(Form::biased, execution), execution);
    const Semimetric b(y.every_pair(Form::biased, execution), execution);
    const auto sums = sum_pairs(std::array<const PairSource*, 2>{&a, &b}, {}, execution);
    const std::array units{std::exp2(a.log2_unit()), std::exp2(b.log2_unit())};
    const auto m = static_cast<double>(rows.size());
    const double share = m / static_cast<double>(blocks.size());
    const auto set = [&](Index column, Index s, Index t) {
      const auto [entries, by_row] = sums.cross(s, t);
      const double factor = share * units[s] * units[t] / (m * (m - 1));
      const double apart = (sums.total(s) * sums.total(t)) - (4 * by_row) + (2 * entries);
      parts[block].products(0, column) = factor * entries;
      parts[block].products(1, column) = factor * (by_row - entries) / (m - 2);
      parts[block].products(2, column) = factor * apart / ((m - 2) * (m - 3));
    };
    set(0, 0, 1);
    set(1, 0, 0);
    set(2, 1, 1);
    if (with_linear)
      parts[block].linear = share * linear_covariance(x.data, y.data, execution).value;
    for (Index s = 0; s < 2; ++s) {
      const Eigen::VectorXd shifts =
          centring_shifts(sums.row_sums().col(s), sums.total(s), a.size(), Form::unbiased);
      for (Index i = 0; i < a.size(); ++i) result.diagonals(rows[i], s) = 2 * units[s] * shifts[i];
    }
  };
  blocks.for_each(execution, one_block);
  for (const BlockMeans& part : parts) {
    result.products += part.products;
    result.linear += part.linear;
  }
  return result;
}

/// How a default bandwidth passes on a pair's place among the distances.
struct MedianStep {
  double height = 0;  ///< What the statistic gains by a pair within the median, over one beyond it.
  double edge = 0;    ///< The semimetric at the median.
};

/// The derivatives of a statistic by the covariances of x with y, of x, and of y, when the two
/// matrices are in the given units.
struct Gradient {
  std::array<double, 3> slopes;
  std::array<double, 2> log2_units;
  std::array<MedianStep, 2> steps;
};

namespace detail {

/// What each pair adds to the statistic, to first order. It borrows the sources.
class InfluencePairs final : public PairSource {
 public:
  InfluencePairs(const std::array<const PairSource*, 2>& sources, const Gradient& gradient,
                 Execution& execution)
      : PairSource(sources[0]->size(), 0, std::max(sources[0]->filling(), sources[1]->filling())),
        slopes_(gradient.slopes) {
    const auto sums = sum_pairs(sources, {.form = Form::unbiased, .weights = {}}, execution);
    for (Index s = 0; s < 2; ++s) {
      const PairSource& source = *sources[s];
      Side& side = sides_[s];
      side.source = &source;
      side.shifts = Buffer<double>(round_up(size(), block_unit), 0);
      std::ranges::copy(
          centring_shifts(sums.row_sums().col(s), sums.total(s), size(), Form::unbiased),
          side.shifts.data());
      side.unit = std::exp2(source.log2_unit() - gradient.log2_units[s]);
      const OwnSums own{.squares = sums.cross(s, s), .total = sums.total(s)};
      variances_[s] = variance(own, size(), Form::unbiased) * side.unit * side.unit;
      if (gradient.steps[s].height == 0) continue;
      side.half_step = gradient.steps[s].height / 2;
      side.tie = Semimetric::diagonal(source, execution)[0];
      side.edge = side.tie + (gradient.steps[s].edge * std::exp2(-source.log2_unit()));
    }
  }

  [[nodiscard]] double variance_of(std::size_t side) const { return variances_[side]; }

  void fill(const Block& block, double* out) const override {
    Buffer<double> other(block.rows * tile_size);
    const auto& [x, y] = sides_;
    x.source->fill(block, out);
    y.source->fill(block, other.data());
    const auto [xy, xx, yy] = slopes_;
    for (Index r = 0; r < block.rows; ++r) {
      for (Index c = 0; c < block.cols; c += simd::lanes) {
        const Index at = (r * tile_size) + c;
        const simd::Pack raw_a = simd::load(out + at);
        const simd::Pack raw_b = simd::load(&other[at]);
        const simd::Pack a = x.centred(raw_a, block.top + r, block.left + c);
        const simd::Pack b = y.centred(raw_b, block.top + r, block.left + c);
        simd::store(out + at,
                    (a * ((xy * b) + (xx * a))) + (yy * b * b) + x.step(raw_a) + y.step(raw_b));
      }
    }
  }

 private:
  struct Side {
    const PairSource* source = nullptr;
    Buffer<double> shifts;
    double unit = 1;
    double half_step = 0;
    double tie = 0;
    double edge = 0;

    [[nodiscard]] simd::Pack centred(simd::Pack raw, Index row, Index left) const {
      return (raw - (shifts[row] + simd::load(&shifts[left]))) * unit;
    }

    /// The median passes over equal rows.
    [[nodiscard]] simd::Pack step(simd::Pack raw) const {
      const simd::Pack half = simd::broadcast(half_step);
      return raw > edge ? -half : raw > tie ? half : simd::Pack{};
    }
  };

  std::array<double, 3> slopes_;
  std::array<Side, 2> sides_;
  std::array<double, 2> variances_{};
};

}  // namespace detail

/// Hoeffding's decomposition of what the pairs add to a statistic, from U-centred blocks.
struct Influence {
  double of_rows = 0;                 ///< The variance of a row's mean within its block.
  double fourth = 0;                  ///< Its fourth central moment.
  double of_pairs = 0;                ///< The variance of what the two rows' means leave of a pair.
  std::array<double, 2> variances{};  ///< Of x and of y, as far as the blocks show them.
};

inline Influence block_influence(const Blocks& blocks, const Gradient& gradient,
                                 Execution& execution) {
  std::vector<Influence> parts(blocks.count());
  const auto one_block = [&](Index block, std::span<const Row> rows, const Variable& x,
                             const Variable& y) {
    const Terms terms{.form = Form::unbiased, .weights = {}};
    const Index size = std::ssize(rows);
    const auto a = x.every_pair(terms.form, execution);
    const auto b = y.every_pair(terms.form, execution);
    const detail::InfluencePairs added({a.get(), b.get()}, gradient, execution);
    const auto sums = sum_pairs(std::array<const PairSource*, 1>{&added}, terms, execution);
    const auto m = static_cast<double>(size);
    Influence& part = parts[block];
    part.of_pairs =
        centred_product(sums.cross(0, 0), sums.total(0), sums.total(0), size, terms.form);
    for (Index i = 0; i < size; ++i) {
      const double deviation = (sums.row_sums()(i) - (sums.total(0) / m)) / (m - 3);
      const double square = deviation * deviation;
      part.of_rows += square / (m - 1);
      part.fourth += square * square / (m - 1);
    }
    part.variances = {added.variance_of(0), added.variance_of(1)};
  };
  blocks.for_each(execution, one_block);
  Influence mean;
  const auto count = static_cast<double>(parts.size());
  for (const Influence& part : parts) {
    for (std::size_t s = 0; s < 2; ++s) mean.variances[s] += part.variances[s] / count;
    mean.of_rows += part.of_rows / count;
    mean.fourth += part.fourth / count;
    mean.of_pairs += part.of_pairs / count;
  }
  return mean;
}

}  // namespace depstat
