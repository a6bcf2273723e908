// The default bandwidth for rows of several categorical columns.
#pragma once

#include "depstat/geometry/mismatch.hpp"
#include "depstat/statistics/bandwidth.hpp"

namespace depstat {

/// As `median_distance`, under the root of the mismatch.
inline double median_mismatch(const DataView& data, Index ranked, Steps steps, Weights weights,
                              Execution& execution) {
  if (data.rows() > bandwidth_rows) {
    const Buffer<double> chosen =
        gather_rows(data, detail::spaced_rows(data, weights, execution), execution);
    return median_mismatch({chosen.data(), bandwidth_rows, data.cols(), 1, bandwidth_rows}, ranked,
                           steps, {}, execution);
  }
  Buffer<double> mismatches(data.rows() * data.rows());
  auto matrix = RowMatrix::Map(mismatches.data(), data.rows(), data.rows());
  store_pairs(MismatchPairs(data, ranked, steps, IdentityProfile{}, execution), 0, matrix,
              execution, {.upper = true});
  return detail::median_of_norms<SquaredNorm>(matrix, 0, weights, execution);
}

/// As MedianKernel.
class MedianMismatchKernel final : public Geometry {
 public:
  explicit MedianMismatchKernel(Index ranked = 0) : ranked_(ranked) {}

  [[nodiscard]] std::unique_ptr<Geometry> fitted(const DataView& data,
                                                 Execution& execution) const override {
    return std::make_unique<MismatchKernel>(
        median_mismatch(data, ranked_, Steps::squared, {}, execution), ranked_);
  }

  [[nodiscard]] std::unique_ptr<PairSource> pairs(const DataView& /*data*/, Form /*form*/,
                                                  Execution& /*execution*/) const override {
    throw std::logic_error("the kernel has not been fitted");
  }

  [[nodiscard]] std::unique_ptr<PairSource> every_pair(const DataView& data, Form form,
                                                       Execution& execution) const override {
    return fitted(data, execution)->pairs(data, form, execution);
  }

 private:
  Index ranked_;
};

}  // namespace depstat
