// Rows of several categorical columns, compared column by column.
//
// The mismatch of two rows is the number of columns of labels in which they differ. The last
// `ranked` columns hold the ranks of ordered categories instead, and add their squared differences.
// It is the squared distance of an embedding, so its root and its Gaussian kernel see every kind of
// dependence, while the mismatch itself would see each column only on its own.
#pragma once

#include <memory>
#include <stdexcept>

#include "depstat/geometry/exponential.hpp"

namespace depstat {

/// The number of coordinates that differ.
struct CountingNorm {
  simd::Pack operator()(simd::Pack sum, simd::Pack a, simd::Pack b) const {
    return a != b ? sum + 1.0 : sum;
  }
};

/// What the ranked columns add to the mismatch: their squared differences, or as in Gower's
/// distance their absolute ones.
enum class Steps : std::uint8_t { squared, absolute };

/// profile(mismatch). O(d) time for a pair and O(n d) memory, whatever the numbers of levels.
template <class Profile>
class MismatchPairs final : public PairSource {
 public:
  MismatchPairs(const DataView& data, Index ranked, Steps steps, Profile profile,
                Execution& execution)
      : PairSource(data.rows(), 0), profile_(profile) {
    const Index labels = data.cols() - ranked;
    if (ranked < 0 || labels < 0) throw std::invalid_argument("too many ranked columns");
    if (labels > 0) first_ = norms<CountingNorm>(data.columns(0, labels), execution);
    if (ranked == 0) return;
    const DataView ranks = data.columns(labels, ranked);
    (first_ ? second_ : first_) = steps == Steps::squared ? norms<SquaredNorm>(ranks, execution)
                                                          : norms<AbsoluteNorm>(ranks, execution);
  }

  void fill(const Block& block, double* out) const override {
    Block whole = block;
    whole.upper = false;
    first_->fill(whole, out);
    Buffer<double> steps(second_ ? block.rows * tile_size : 0);
    if (second_) second_->fill(whole, steps.data());
    for (Index r = 0; r < block.rows; ++r) {
      for (Index at = r * tile_size; at < (r * tile_size) + block.cols; at += simd::lanes) {
        const simd::Pack mismatch =
            simd::load(out + at) + (second_ ? simd::load(&steps[at]) : simd::Pack{});
        simd::store(out + at, profile_(mismatch, r % 2 == 1));
      }
    }
  }

 private:
  template <class Norm>
  static std::unique_ptr<PairSource> norms(const DataView& data, Execution& execution) {
    return norm_pairs<Norm>(Columns(data, execution), IdentityProfile{}, 0, true, execution);
  }

  std::unique_ptr<PairSource> first_;
  std::unique_ptr<PairSource> second_;
  Profile profile_;
};

/// The root of the mismatch.
class Mismatch final : public Geometry {
 public:
  explicit Mismatch(Index ranked = 0) : ranked_(ranked) {}

  [[nodiscard]] std::unique_ptr<PairSource> pairs(const DataView& data, Form /*form*/,
                                                  Execution& execution) const override {
    return std::make_unique<MismatchPairs<RootProfile>>(data, ranked_, Steps::squared,
                                                        RootProfile{}, execution);
  }

 private:
  Index ranked_;
};

/// exp(-mismatch / (2 bandwidth²)).
class MismatchKernel final : public Geometry {
 public:
  explicit MismatchKernel(double bandwidth, Index ranked = 0, Steps steps = Steps::squared)
      : profile_{.rate = std::numbers::log2e / 2 / bandwidth / bandwidth},
        ranked_(ranked),
        steps_(steps) {
    if (!std::isnormal(profile_.rate) || bandwidth < 0) {
      throw std::invalid_argument("the bandwidth must be positive and finite");
    }
  }

  [[nodiscard]] std::unique_ptr<PairSource> pairs(const DataView& data, Form /*form*/,
                                                  Execution& execution) const override {
    return std::make_unique<MismatchPairs<ExponentialProfile>>(data, ranked_, steps_, profile_,
                                                               execution);
  }

 private:
  ExponentialProfile profile_;
  Index ranked_;
  Steps steps_;
};

}  // namespace depstat
