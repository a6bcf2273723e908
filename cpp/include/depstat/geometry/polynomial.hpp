// The polynomial kernel k(x, y) = (gamma x·y + coef0)^degree.
//
// Far from the origin, centring would cancel nearly all of k. So statistics get the kernel about a
// typical row z, K = k(x, y) - k(x, z) - k(z, y) + k(z, z), which centres to the same. With
//
//     w = gamma z·z + coef0,  a = gamma z·(x - z),  b = gamma z·(y - z),  t = gamma (x - z)·(y -
//     z),
//
// A = k(x, z) - k(z, z), B its like for y, and W = k(z, z), one more degree turns K into
// (w + a + b + t) K + t W + (b + t) A + (a + t) B. No large terms are subtracted.
#pragma once

#include <memory>
#include <stdexcept>

#include "depstat/geometry/norm_matrix.hpp"
#include "depstat/geometry/sparse_pairs.hpp"

namespace depstat {
namespace detail {

/// The products of the rows, each less `origin`.
class DotPairs final : public PairSource {
 public:
  DotPairs(const Columns& table, const Eigen::RowVectorXd& origin, Execution& execution)
      : PairSource(table.rows(), 0), panels_(table, origin, execution) {}

  void fill(const Block& block, double* out) const override {
    constexpr Index width = 3 * simd::lanes;
    for (Index r = 0; r < block.rows; r += block_unit, out += block_unit * tile_size) {
      Index c = 0;
      for (; c + width <= block.cols; c += width) part<3>(block.top + r, block.left + c, out + c);
      for (; c < block.cols; c += simd::lanes) part<1>(block.top + r, block.left + c, out + c);
    }
  }

 private:
  template <Index Packs>
  void part(Index top, Index left, double* out) const {
    const auto products = panels_.compare<Packs>(top, left, DotProduct{});
    simd::unroll<block_unit * Packs>([&](auto i) __attribute__((always_inline)) {
      simd::store(out + (i / Packs * tile_size) + (i % Packs * simd::lanes),
                  products[i / Packs][i % Packs]);
    });
  }

  Panels panels_;
};

/// The same, from the upper triangle of their matrix.
class StoredDotPairs final : public PairSource {
 public:
  explicit StoredDotPairs(PaddedMatrix products)
      : PairSource(products.rows, 0), products_(std::move(products)) {}

  void fill(const Block& block, double* out) const override {
    for (Index i = block.top; i < block.top + block.rows; ++i, out += tile_size) {
      for (Index c = 0, j = block.left; c < block.cols; ++c, ++j)
        out[c] = products_.row(std::min(i, j))[std::max(i, j)];
    }
  }

 private:
  PaddedMatrix products_;
};

struct PolynomialTerms {
  Index degree;
  double gamma;
  double w;

  /// K, for packs or for numbers.
  template <class Value>
  [[nodiscard, gnu::always_inline]] Value centred(double a, Value b, Value product) const {
    const Value t = gamma * product;
    const Value base = (w + a) + (b + t);
    Value kernel = t;
    double of_x = a;
    Value of_y = b;
    double of_z = w;
    for (Index power = 1; power < degree; ++power) {
      kernel = (base * kernel) + (t * of_z) + ((b + t) * of_x) + ((a + t) * of_y);
      of_x = ((w + a) * of_x) + (a * of_z);
      of_y = ((w + b) * of_y) + (b * of_z);
      of_z *= w;
    }
    return kernel;
  }
};

/// -(K + floor), from the products about z and each row's a.
class PolynomialPairs final : public PairSource {
 public:
  PolynomialPairs(std::unique_ptr<PairSource> products, Buffer<double> along, PolynomialTerms terms,
                  double floor, int log2_unit)
      : PairSource(products->size(), log2_unit),
        products_(std::move(products)),
        along_(std::move(along)),
        terms_(terms),
        floor_(floor),
        factor_(-std::ldexp(1.0, -log2_unit)) {}

  void fill(const Block& block, double* out) const override {
    products_->fill(block, out);
    const PolynomialTerms terms = terms_;
    for (Index r = 0; r < block.rows; ++r, out += tile_size) {
      const double a = along_[block.top + r];
      for (Index c = 0; c < block.cols; c += simd::lanes) {
        const simd::Pack b = simd::load(&along_[block.left + c]);
        simd::store(out + c, (terms.centred(a, b, simd::load(out + c)) + floor_) * factor_);
      }
    }
  }

 private:
  std::unique_ptr<PairSource> products_;
  Buffer<double> along_;
  PolynomialTerms terms_;
  double floor_;
  double factor_;
};

}  // namespace detail

/// A `gamma` of 0 stands for one over the number of columns. As for `Abundance`, the data must be
/// of a type that `to_doubles` does not shift.
class Polynomial final : public NormGeometry {
 public:
  explicit Polynomial(Index degree = 3, double gamma = 0, double coef0 = 1)
      : degree_(degree), gamma_(gamma), coef0_(coef0) {
    if (degree < 1 || gamma < 0 || coef0 < 0 || !std::isfinite(gamma + coef0))
      throw std::invalid_argument("the degree must be positive, and gamma and coef0 not negative");
  }

  [[nodiscard]] std::unique_ptr<PairSource> pairs(const DataView& data, Form form,
                                                  Execution& execution) const override {
    const Columns table(data, execution);
    Eigen::RowVectorXd z = Eigen::RowVectorXd::Zero(table.cols());
    if (form != Form::literal) z = table.rough_centre(execution);
    const detail::PolynomialTerms terms = terms_about(z.squaredNorm(), table.cols());
    Buffer<double> along(round_up(table.rows(), block_unit), 0);
    for (Index k = 0; k < table.cols(); ++k) {
      const double* column = table.column(k).data();
      const double origin = z[k];
      execution.scan(table.rows(),
                     [&](Index i) { along[i] += terms.gamma * origin * (column[i] - origin); });
    }
    return raised(std::make_unique<detail::DotPairs>(table, z, execution),
                  table.squared_distances(z, execution), std::move(along), terms, form);
  }

  [[nodiscard]] std::unique_ptr<PairSource> every_pair(const DataView& data, Form form,
                                                       Execution& execution) const override {
    if (!stores_products(data)) return pairs(data, form, execution);
    Operand rows(data, execution);
    if (form != Form::literal) rows.centre(execution);
    PaddedMatrix products = row_products(rows, rows, true, execution);
    const Eigen::VectorXd squares = products.matrix().diagonal();
    // The other way tells data that is not finite from an overflow.
    if (!squares.allFinite()) return pairs(data, form, execution);
    const detail::PolynomialTerms terms = terms_about(rows.origin().squaredNorm(), data.cols());
    Buffer<double> along(round_up(data.rows(), block_unit), 0);
    if (form != Form::literal) {
      const PaddedMatrix with_z =
          row_products(rows, Operand(rows.origin(), execution), false, execution);
      for (Index i = 0; i < data.rows(); ++i) along[i] = terms.gamma * with_z.row(i)[0];
    }
    return raised(std::make_unique<detail::StoredDotPairs>(std::move(products)), squares,
                  std::move(along), terms, form);
  }

  [[nodiscard]] std::unique_ptr<PairSource> sparse_pairs(SparseTable table, Form form,
                                                         Execution& execution) const override {
    const Eigen::VectorXd squares = table.squared_distances({}, execution);
    const detail::PolynomialTerms terms = terms_about(0, table.cols());
    Buffer<double> along(round_up(table.rows(), block_unit), 0);
    return raised(norm_pairs<DotProduct>(table, IdentityProfile{}, 0, false, execution), squares,
                  std::move(along), terms, form);
  }

 private:
  [[nodiscard]] detail::PolynomialTerms terms_about(double square, Index cols) const {
    const double gamma = gamma_ > 0 ? gamma_ : 1 / static_cast<double>(cols);
    return {.degree = degree_, .gamma = gamma, .w = (gamma * square) + coef0_};
  }

  static std::unique_ptr<PairSource> raised(std::unique_ptr<PairSource> products,
                                            const Eigen::VectorXd& squares, Buffer<double> along,
                                            detail::PolynomialTerms terms, Form form) {
    const double floor = form == Form::literal ? std::pow(terms.w, terms.degree) : 0;
    // No entry of a positive definite matrix exceeds the largest on its diagonal.
    double largest = 0;
    for (Index i = 0; i < squares.size(); ++i) {
      const double own = terms.centred(along[i], along[i], squares[i]) + floor;
      if (!std::isfinite(0x1p20 * own))
        throw std::invalid_argument("the polynomial kernel overflows; scale the data down");
      largest = std::max(largest, own);
    }
    return std::make_unique<detail::PolynomialPairs>(std::move(products), std::move(along), terms,
                                                     floor, binary_scale(largest));
  }

  Index degree_;
  double gamma_;
  double coef0_;
};

}  // namespace depstat
