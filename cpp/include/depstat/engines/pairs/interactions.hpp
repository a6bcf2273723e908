// The part of a product of kernels that the d-variable HSIC keeps.
//
// With each feature split into its mean and a deviation, a kernel is c + r_i + r_j + A_ij. In the
// expanded product of d such kernels, the terms with fewer than two deviations of row i, or of row
// j, cancel against the statistic's marginal terms. The statistic is the mean of the others.
#pragma once

#include <span>
#include <vector>

#include "depstat/geometry/geometry.hpp"
#include "depstat/support/buffer.hpp"

namespace depstat {

/// The kernel c + r_i + r_j + A_ij, in which r and every row of A have mean 0.
struct SplitKernel {
  std::unique_ptr<PairSource> semimetric;
  std::unique_ptr<PairSource> centred;  ///< Times `factor`, it is A.
  double factor = 1;
  double constant = 0;
  Eigen::VectorXd rows;  ///< Padded to whole blocks.
};

/// O(d) time for a pair. It borrows the kernels.
class InteractionPairs final : public PairSource {
 public:
  InteractionPairs(std::span<const SplitKernel> kernels, double log2_unit)
      : PairSource(kernels[0].centred->size(), log2_unit, neediest(kernels)), kernels_(kernels) {}

  void fill(const Block& block, double* out) const override {
    const Index stride = block.rows * tile_size;
    Buffer<double> centred(std::ssize(kernels_) * stride, 0);
    for (Index v = 0; v < std::ssize(kernels_); ++v)
      kernels_[v].centred->fill(block, &centred[v * stride]);
    for (Index r = 0; r < block.rows; ++r) {
      for (Index c = 0; c < block.cols; c += simd::lanes) {
        const Index at = (r * tile_size) + c;
        Product product;
        for (Index v = 0; v < std::ssize(kernels_); ++v) {
          const SplitKernel& kernel = kernels_[v];
          product.multiply(kernel.constant, kernel.rows[block.top + r],
                           simd::load(&kernel.rows[block.left + c]),
                           simd::load(&centred[(v * stride) + at]) * kernel.factor);
        }
        simd::store(out + at, product.t22);
      }
    }
  }

 private:
  /// t_ab sums the terms with a deviations of row i and b of row j, where 2 means two or more.
  struct Product {
    double t00 = 1, t10 = 0, t20 = 0;
    simd::Pack t01{}, t02{}, t11{}, t12{}, t21{}, t22{};

    void multiply(double c, double r_i, simd::Pack r_j, simd::Pack a) {
      const simd::Pack with_i = a + r_i;
      const simd::Pack with_j = a + r_j;
      t22 = (t22 * (with_i + (r_j + c))) + (t12 * with_i) + (t21 * with_j) + (t11 * a);
      t12 = (t12 * (r_j + c)) + (t11 * r_j) + (t02 * with_i) + (t01 * a);
      t21 = (t21 * (r_i + c)) + (t11 * r_i) + (t20 * with_j) + (t10 * a);
      t11 = (t11 * c) + (t01 * r_i) + (t10 * r_j) + (t00 * a);
      t02 = (t02 * (r_j + c)) + (t01 * r_j);
      t20 = (t20 * (r_i + c)) + (t10 * r_i);
      t01 = (t01 * c) + (t00 * r_j);
      t10 = (t10 * c) + (t00 * r_i);
      t00 *= c;
    }
  };

  static Filling neediest(std::span<const SplitKernel> kernels) {
    Filling most = Filling::strips;
    for (const SplitKernel& kernel : kernels) most = std::max(most, kernel.centred->filling());
    return most;
  }

  std::span<const SplitKernel> kernels_;
};

}  // namespace depstat
