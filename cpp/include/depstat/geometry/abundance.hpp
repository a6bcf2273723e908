// The dissimilarities of Bray and Curtis and of Jaccard, between rows that are nowhere negative.
//
// Both are of negative type. One less Bray-Curtis is the product of two positive definite kernels,
// Σ min(x_k, y_k) and 2 / (Σ x_k + Σ y_k), and one less Jaccard is a power series in that with
// positive coefficients. A row of zeros lies at 0 from its like and at 1 from others, which keeps
// that property.
#pragma once

#include <memory>
#include <stdexcept>

#include "depstat/geometry/sparse_pairs.hpp"

namespace depstat {
namespace detail {

/// (1 + share) d / (t_i + t_j + share d), from the distances d and the rows' totals t.
class RelativePairs final : public PairSource {
 public:
  RelativePairs(std::unique_ptr<PairSource> distances, Buffer<double> totals, double share)
      : PairSource(distances->size(), 0),
        distances_(std::move(distances)),
        totals_(std::move(totals)),
        share_(share) {}

  void fill(const Block& block, double* out) const override {
    using simd::Pack;
    distances_->fill({block.top, block.left, block.rows, block.cols}, out);
    const double share = share_;
    for (Index r = 0; r < block.rows; ++r, out += tile_size) {
      const double own = totals_[block.top + r];
      for (Index c = 0; c < block.cols; c += simd::lanes) {
        const Pack distance = simd::load(out + c);
        const Pack both = simd::load(&totals_[block.left + c]) + own + (share * distance);
        simd::store(out + c, (1 + share) * distance / (both > 0.0 ? both : Pack{} + 1.0));
      }
    }
  }

 private:
  std::unique_ptr<PairSource> distances_;
  Buffer<double> totals_;
  double share_;
};

}  // namespace detail

/// With `Presence`, the data must be 0 or 1. It reads the values themselves, and not only their
/// differences, so they must be of a type that `to_doubles` does not shift.
template <bool Presence>
class Abundance final : public NormGeometry {
 public:
  [[nodiscard]] Structure structure(const DataView& data) const override {
    return {.kind = Presence && data.cols() == 1 ? Structure::Kind::labels : Structure::Kind::none};
  }

  [[nodiscard]] double length_power() const override { return 1; }

  [[nodiscard]] std::unique_ptr<PairSource> pairs(const DataView& data, Form /*form*/,
                                                  Execution& execution) const override {
    const Columns table(data, execution);
    Buffer<double> totals(round_up(table.rows(), block_unit), 0);
    for (Index k = 0; k < table.cols(); ++k) {
      const double* column = table.column(k).data();
      execution.scan(table.rows(), [&](Index i) { totals[i] += checked(column[i]); });
    }
    return relative(table, std::move(totals), execution);
  }

  [[nodiscard]] std::unique_ptr<PairSource> sparse_pairs(SparseTable table, Form /*form*/,
                                                         Execution& execution) const override {
    Buffer<double> totals(round_up(table.rows(), block_unit), 0);
    execution.scan(table.rows(), [&](Index i) {
      for (Index p = table.start(i); p < table.start(i + 1); ++p)
        totals[i] += checked(table.value(p));
    });
    return relative(table, std::move(totals), execution);
  }

 private:
  static double checked(double value) {
    // No sum of so many such values as a table can hold overflows.
    constexpr double largest = 1e290;
    if (Presence ? value != 0 && value != 1 : value < 0 || value > largest) {
      throw std::invalid_argument(Presence ? "presences must be 0 or 1"
                                           : "abundances must lie between 0 and 1e290");
    }
    return value;
  }

  template <class Table>
  static std::unique_ptr<PairSource> relative(Table& table, Buffer<double> totals,
                                              Execution& execution) {
    // On 0 and 1 the two norms are equal, and wide rows get the squared one from products.
    using Norm = std::conditional_t<Presence, SquaredNorm, AbsoluteNorm>;
    return std::make_unique<detail::RelativePairs>(
        norm_pairs<Norm>(table, IdentityProfile{}, 0, false, execution), std::move(totals),
        Presence ? 1 : 0);
  }
};

/// Σ |x_k - x'_k| / Σ (x_k + x'_k).
using BrayCurtis = Abundance<false>;
/// Of the columns in which either row has a 1, the share in which only one has.
using Jaccard = Abundance<true>;

}  // namespace depstat
