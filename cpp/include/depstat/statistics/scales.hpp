// The dependence under exponential kernels of ever half the bandwidth, from one pass over the
// pairs.
//
// Halving the bandwidth squares a Laplace kernel, and a Gaussian one twice. That costs less than a
// distance and its exponential. The entries are not centred, so the result only serves to rank.
#pragma once

#include <vector>

#include "depstat/engines/pairs/pair_sums.hpp"
#include "depstat/statistics/covariance.hpp"

namespace depstat {

/// For each of two variables: 2 or 1 as above, or 0 if it has no bandwidth.
using Squarings = std::array<Index, 2>;

namespace detail {

class ScaleSums {
 public:
  ScaleSums(Index count, Index size, Squarings squarings) : squarings_(squarings) {
    for (Index k = 0; k < count; ++k) scales_.emplace_back(size, Weights());
  }

  class Worker {
   public:
    explicit Worker(ScaleSums& totals) : squarings_(totals.squarings_) {
      for (auto& scale : totals.scales_) workers_.push_back(scale.worker());
    }

    void start(const Block& tile) {
      for (auto& worker : workers_) worker.start(tile);
    }

    void add(const Strips& strips) {
      for (auto& worker : workers_) {
        for (Index s = 0; s < 2 && &worker != workers_.data(); ++s) {
          if (squarings_[s] == 1) narrow<1>(strips.block, strips.of(s));
          if (squarings_[s] == 2) narrow<2>(strips.block, strips.of(s));
        }
        worker.add(strips);
      }
    }

    void commit(const Block& tile) {
      for (auto& worker : workers_) worker.commit(tile);
    }

   private:
    /// Entries are minus the kernel. The faintest become 0, since subnormal products are slow.
    template <Index Times>
    static void narrow(Block block, double* values) {
      for (Index r = 0; r < block.rows; ++r, values += tile_size) {
        for (Index c = 0; c < block.cols; c += simd::lanes) {
          simd::Pack entry = simd::load(values + c);
          entry = entry < -0x1p-120 ? entry : simd::Pack{};
          if (Times == 2) entry *= entry;
          simd::store(values + c, -entry * entry);
        }
      }
    }

    Squarings squarings_;
    std::vector<PairSums<2>::Worker> workers_;
  };

  Worker worker() { return Worker(*this); }
  std::vector<PairSums<2>>& scales() { return scales_; }

 private:
  Squarings squarings_;
  std::vector<PairSums<2>> scales_;
};

}  // namespace detail

/// The U forms of the squared correlation, first under the variables' own kernels.
inline std::vector<double> scale_correlations(const Variable& x, const Variable& y,
                                              Squarings squarings, Index count,
                                              Execution& execution) {
  const Terms terms{.form = Form::unbiased, .weights = {}};
  const auto a = x.every_pair(squarings[0] > 0 ? Form::literal : terms.form, execution);
  const auto b = y.every_pair(squarings[1] > 0 ? Form::literal : terms.form, execution);
  const std::array<const PairSource*, 2> sources{a.get(), b.get()};
  detail::ScaleSums sums(count, a->size(), squarings);
  const Eigen::MatrixXd diagonals = reduce_pairs(sources, sums, execution);
  std::vector<double> found;
  for (PairSums<2>& scale : sums.scales()) {
    scale.finish(diagonals, terms);
    const auto own = [&](Index s) { return OwnSums{scale.cross(s, s), scale.total(s)}; };
    found.push_back(dependence_from_sums(scale.cross(0, 1), own(0), own(1), a->size(), terms.form)
                        .correlation());
  }
  return found;
}

}  // namespace depstat
