// The squared distances between few, wide rows, from one matrix product and one read of the data.
// It gains 1.4x in dCor of 200 rows of 5,000 columns, and 1.8x in MMD of 500 + 500 rows of 512.
#pragma once

#include <atomic>
#include <memory>
#include <optional>

#include "depstat/geometry/norm_pairs.hpp"
#include "depstat/geometry/outlier_patches.hpp"
#include "depstat/geometry/row_products.hpp"

namespace depstat {

/// Whether the rows' products pay for their storage. Past `rows_anyway`, they may take no more
/// memory than twice the data, nor over 512 MiB.
inline bool stores_products(const DataView& data, Index rows_anyway = 0) {
  const Index most_rows = std::clamp<Index>(2 * data.cols(), rows_anyway, 8192);
  return data.cols() >= product_cols && data.rows() >= 3 && data.rows() <= most_rows;
}

/// A stand-in for the table whose pairs it holds. Only its upper triangle is set.
class NormMatrix {
 public:
  /// Empty where packed rows serve better, and on data that needs their care: values that are not
  /// finite or far from 1, outliers in the U form, or many pairs whose products cancel.
  static std::optional<NormMatrix> of(const DataView& data, Form form, Execution& execution,
                                      Index rows_anyway = 0) {
    if (!stores_products(data, rows_anyway)) return {};
    // A trial on 64 rows finds most clustered data before the whole product is spent on it.
    const Index step = (data.rows() / 64) | 1;
    constexpr Index least_step = 9;  // So that the trial adds about 1% to the work.
    if (step >= least_step && !multiply(data.every(step), Form::biased, execution)) return {};
    return multiply(data, form, execution);
  }

  [[nodiscard]] Index rows() const { return norms_.rows; }
  [[nodiscard]] Index cols() const { return cols_; }
  [[nodiscard]] int log2_unit() const { return log2_unit_; }
  [[nodiscard]] double spread() const { return spread_ * factor_; }

  /// In the data's own units.
  [[nodiscard]] const PaddedMatrix& stored() const { return norms_; }

  /// As Columns::normalise.
  void normalise(Execution& /*execution*/, double detail = 0) {
    log2_unit_ += unit_exponent(spread(), detail);
    factor_ = std::ldexp(1.0, -log2_unit_);
  }

  /// The square of packs at (top, left), in the unit that `normalise` chose.
  [[nodiscard]] std::array<simd::Pack, simd::lanes> square(Index top, Index left) const {
    std::array<simd::Pack, simd::lanes> packs;
    const double* first = norms_.row(std::min(top, left)) + std::max(top, left);
    simd::unroll<simd::lanes>(
        [&](auto r) { packs[r] = simd::load(first + (r * norms_.stride)) * factor_ * factor_; });
    if (left < top) simd::transpose(packs);
    return packs;
  }

  template <class Norm>
  friend double norm_between(const NormMatrix& table, Index i, Index j, Norm /*norm*/) {
    return table.norms_.row(std::min(i, j))[std::max(i, j)] * table.factor_ * table.factor_;
  }

 private:
  NormMatrix(PaddedMatrix products, Index cols) : norms_(std::move(products)), cols_(cols) {}

  static std::optional<NormMatrix> multiply(const DataView& data, Form form, Execution& execution) {
    Operand rows(data, execution);
    rows.centre(execution);
    NormMatrix result(row_products(rows, rows, true, execution), data.cols());
    Eigen::VectorXd squares = Eigen::VectorXd::Zero(round_up(data.rows(), block_unit));
    squares.head(data.rows()) = result.norms_.matrix().diagonal();
    if (!std::isfinite(squares.sum())) return {};
    const auto [first, second, third] = outermost_rows(squares.head(data.rows()));
    result.spread_ = std::sqrt(squares[first]);
    const bool is_safe =
        result.spread_ > 0x1p-100 && result.spread_ < 0x1p100 &&
        (form != Form::unbiased || squares[first] <= outlier_ratio * squares[third]);
    if (!is_safe || !result.to_norms(rows, squares, execution)) return {};
    return result;
  }

  /// Turns products into |x|² + |y|² - 2 x·y. Where that would cancel, or may have underflowed,
  /// the pair is computed directly. False if that is too slow or fails too.
  bool to_norms(const Operand& data, const Eigen::VectorXd& squares, Execution& execution) {
    using simd::lanes;
    constexpr double tiny = 0x1p-600;
    const Index size = rows();
    // A direct pair costs about ten products.
    std::atomic<Index> budget = (2 * size) + (size * size / 32);
    const auto some_rows = [&](Index begin, Index end) {
      for (Index i = begin; i < end && budget >= 0; ++i) {
        double* row = norms_.row(i);
        for (Index left = i / lanes * lanes; left < size; left += lanes) {
          const simd::Pack both = simd::load(&squares[left]) + squares[i];
          const simd::Pack norm = simd::mul_add(simd::load(row + left), simd::broadcast(-2), both);
          simd::store(row + left, norm);
          for (unsigned close = simd::less_bits(norm, (both * cancelled_share) + tiny); close != 0;
               close &= close - 1) {
            const Index j = left + std::countr_zero(close);
            if (j == i || j >= size || --budget < 0) continue;
            execution.checkpoint();
            row[j] = data.norm_between(i, j, SquaredNorm{});
            if (row[j] < tiny && data.norm_between(i, j, AbsoluteNorm{}) > 0) budget = -1;
          }
        }
        row[i] = 0;
      }
    };
    execution.for_chunks(size, some_rows, 64);
    return budget >= 0;
  }

  PaddedMatrix norms_;
  Index cols_;
  double spread_ = 0;
  double factor_ = 1;
  int log2_unit_ = 0;
};

/// The profile of stored norms.
template <class Profile>
class MatrixPairs final : public PairSource {
 public:
  MatrixPairs(NormMatrix norms, Profile profile, double log2_unit)
      : PairSource(norms.rows(), log2_unit), norms_(std::move(norms)), profile_(profile) {}

  void fill(const Block& block, double* out) const override {
    const Profile profile = profile_;
    for (Index r = 0; r < block.rows; r += simd::lanes) {
      for (Index c = 0; c < block.cols; c += simd::lanes) {
        const auto norms = norms_.square(block.top + r, block.left + c);
        simd::unroll<simd::lanes>([&](auto k) __attribute__((always_inline)) {
          simd::store(out + ((r + k) * tile_size) + c, profile(norms[k], k % 2 == 1));
        });
      }
    }
  }

 private:
  NormMatrix norms_;
  Profile profile_;
};

/// The source takes over the matrix, whose close pairs already come from exact differences.
template <class Norm, class Profile>
std::unique_ptr<PairSource> norm_pairs(NormMatrix& table, Profile profile, double log2_unit,
                                       bool /*exact_differences*/, Execution& /*execution*/) {
  return std::make_unique<MatrixPairs<Profile>>(std::move(table), profile, log2_unit);
}

/// `NormMatrix::of` has turned away the data that has any.
inline Patches outlier_patches(const NormMatrix& /*table*/, double /*exponent*/, double /*offset*/,
                               Execution& /*execution*/) {
  return {};
}

}  // namespace depstat
