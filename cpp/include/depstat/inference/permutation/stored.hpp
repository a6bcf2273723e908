// The covariance under permutations from two stored matrices. Over the next best way it gains 2.7x
// on 12 rows, and 7x in a partial test of 300 rows of 20 columns.
#pragma once

#include <memory>

#include "depstat/inference/margins/entries.hpp"
#include "depstat/inference/permutation/resampling.hpp"
#include "depstat/statistics/centring.hpp"

namespace depstat {

/// A whole centred matrix, padded with zeros to whole packs.
struct StoredMatrix : PaddedMatrix {
  Index padded;
  double log2_unit;

  StoredMatrix(const Variable& variable, Form form, Execution& execution)
      : PaddedMatrix(variable.data.rows(), variable.data.rows()), padded(round_up(rows, 8)) {
    execution.for_chunks(values.size(), [&](Index begin, Index end) {
      std::fill(&values[begin], values.data() + end, 0.0);
    });
    const auto source = variable.every_pair(form, execution);
    log2_unit = source->log2_unit();
    store_pairs(*source, 0, matrix(), execution);
    centre_matrix({values.span().data(), rows, rows, stride, 1}, form, matrix(), execution);
  }
};

namespace detail {

/// The sum of a[holder(r)][i] * b[partner(i)][r], over all i and one pack of r. Transposing a
/// square of packs from b replaces what would be a gather for every entry.
inline simd::Pack stored_block(const StoredMatrix& a, const StoredMatrix& b, const Row* partners,
                               const Row* holders, Index r) {
  using simd::lanes;
  using simd::Pack;
  std::array<const double*, lanes> rows{};
  std::array<Pack, 2> sums{};
  simd::unroll<lanes>([&](auto k) { rows[k] = a.row(holders[r + k]); });
  for (Index i = 0; i < a.padded; i += lanes) {
    std::array<Pack, lanes> square;
    simd::unroll<lanes>([&](auto k) { square[k] = simd::load(b.row(partners[i + k]) + r); });
    simd::transpose(square);
    simd::unroll<lanes>([&](auto k) {
      sums[k % 2] = simd::mul_add(square[k], simd::load(rows[k] + i), sums[k % 2]);
    });
  }
  return sums[0] + sums[1];
}

}  // namespace detail

inline Evaluator by_stored(const Workload& work, const std::shared_ptr<StoredMatrix>& x,
                           const std::shared_ptr<StoredMatrix>& y, double log2_unit) {
  const Index size = x->rows;
  const double factor = std::exp2(x->log2_unit + y->log2_unit - log2_unit) /
                        static_cast<double>(size * (work.form == Form::unbiased ? size - 3 : size));
  const auto run = [=](const Arrangements& arrangements, Index first, std::span<double> out,
                       Execution& execution) {
    // The permutations of a task share each pack of y's columns while it is in the cache.
    constexpr Index step = 16;
    const Index padded = x->padded;
    execution.run_workers(ceil_div(std::ssize(out), step), size * std::ssize(out) >= 4096, [&] {
      return [&, draw = arrangements(false), partners = Buffer<Row>(step * padded),
              holders = Buffer<Row>(step * padded),
              sums = Buffer<simd::Pack>(step)](Index task) mutable {
        const Index count = std::min(step, std::ssize(out) - (task * step));
        for (Index k = 0; k < count; ++k) {
          const Row* drawn = draw(first + (task * step) + k, 0);
          for (Index i = 0; i < padded; ++i) {
            const Row partner = partners[(k * padded) + i] =
                i < size ? drawn[i] : static_cast<Row>(i);
            holders[(k * padded) + partner] = static_cast<Row>(i);
          }
          sums[k] = simd::Pack{};
        }
        for (Index r = 0; r < size; r += simd::lanes) {
          if (r % 256 == 0) execution.checkpoint();
          for (Index k = 0; k < count; ++k) {
            sums[k] += detail::stored_block(*x, *y, &partners[k * padded], &holders[k * padded], r);
          }
        }
        for (Index k = 0; k < count; ++k) out[(task * step) + k] = factor * simd::sum(sums[k]);
      };
    });
  };
  return {.name = "stored", .cost = work.cost(Evaluation::stored), .run = run};
}

}  // namespace depstat
