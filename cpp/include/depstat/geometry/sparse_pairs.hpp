// The dissimilarities of norm_pairs.hpp between sparse rows.
#pragma once

#include <bit>
#include <memory>
#include <vector>

#include "depstat/geometry/norm_pairs.hpp"
#include "depstat/geometry/sparse_table.hpp"

namespace depstat {

/// A pack of rows is spread out by column, and every other row walks its own entries against it.
/// The columns that it skips add the rest of the first row's own norm. Where that subtraction
/// would cancel 10 bits or more, the pair is computed directly.
template <class Norm, class Profile>
class SparsePairs final : public PairSource {
 public:
  SparsePairs(SparseTable table, Profile profile, double log2_unit, Execution& execution)
      : PairSource(table.rows(), log2_unit),
        table_(std::move(table)),
        profile_(profile),
        own_(round_up(size(), block_unit), 0) {
    execution.for_chunks(
        size(),
        [&](Index begin, Index end) {
          for (Index i = begin; i < end; ++i) {
            simd::Pack sum{};
            for (Index p = table_.start(i), last = table_.start(i + 1); p < last; p += simd::lanes)
              sum = Norm{}(sum, simd::load_first(&table_.value(p), last - p, 0), simd::Pack{});
            own_[i] = simd::sum(sum);
          }
        },
        1024);
  }

  void fill(const Block& block, double* out) const override {
    using simd::lanes;
    using simd::Pack;
    // It is all zeros between calls, so that a call costs nothing for each unused column.
    static thread_local std::vector<Row> slots;
    if (std::ssize(slots) < table_.cols()) slots.resize(table_.cols());
    Row* slot_of = slots.data();
    for (Index top = block.top; top < block.top + block.rows; top += lanes) {
      const Index first = table_.start(top);
      const Index last = table_.start(top + lanes);
      Buffer<Pack> spread(1 + std::min(last - first, table_.cols()), Pack{});
      Row used = 0;
      for (Index lane = 0; lane < lanes; ++lane) {
        for (Index p = table_.start(top + lane); p < table_.start(top + lane + 1); ++p) {
          Row& slot = slot_of[table_.column(p)];
          used += slot == 0 ? 1 : 0;
          slot = slot == 0 ? used : slot;
          spread[slot][lane] = table_.value(p);
        }
      }
      const Pack own = simd::load(&own_[top]);
      for (Index c = 0; c < block.cols; ++c) {
        const Pack values =
            profile_(norms(top, block.left + c, own, spread.data(), slot_of), false);
        for (Index lane = 0; lane < lanes; ++lane)
          out[((top - block.top + lane) * tile_size) + c] = values[lane];
      }
      for (Index p = first; p < last; ++p) slot_of[table_.column(p)] = 0;
    }
  }

 private:
  simd::Pack norms(Index top, Index row, simd::Pack own, const simd::Pack* spread,
                   const Row* slot_of) const {
    using simd::Pack;
    if (row >= size()) return own;
    // Four sums of each kind, so that no step waits for the one before.
    std::array<Pack, 4> met{};
    std::array<Pack, 4> covered{};
    const auto step = [&](Index p, auto k) __attribute__((always_inline)) {
      const Pack mine = spread[slot_of[table_.column(p)]];
      met[k] = Norm{}(met[k], mine, simd::broadcast(table_.value(p)));
      covered[k] = Norm{}(covered[k], mine, Pack{});
    };
    Index p = table_.start(row);
    const Index end = table_.start(row + 1);
    for (; p + 4 <= end; p += 4) simd::unroll<4>([&](auto k) { step(p + k, k); });
    for (; p < end; ++p) step(p, std::integral_constant<Index, 0>{});
    const auto total = [](const auto& sums) { return (sums[0] + sums[1]) + (sums[2] + sums[3]); };
    Pack result = total(met) + (own - total(covered));
    for (unsigned close = simd::less_bits(result, own * cancelled_share); close != 0;
         close &= close - 1) {
      const int lane = std::countr_zero(close);
      result[lane] = top + lane == row ? 0 : norm_between(table_, top + lane, row, Norm{});
    }
    return result;
  }

  SparseTable table_;
  Profile profile_;
  Buffer<double> own_;  ///< The norm of each row.
};

/// The source takes over the table.
template <class Norm, class Profile>
std::unique_ptr<PairSource> norm_pairs(SparseTable& table, Profile profile, double log2_unit,
                                       bool /*exact_differences*/, Execution& execution) {
  return std::make_unique<SparsePairs<Norm, Profile>>(std::move(table), profile, log2_unit,
                                                      execution);
}

/// A geometry that is a function of norms or products, and so applies to sparse rows too.
class NormGeometry : public Geometry {
 public:
  [[nodiscard]] virtual std::unique_ptr<PairSource> sparse_pairs(SparseTable table, Form form,
                                                                 Execution& execution) const = 0;
};

/// A sparse matrix whose rows are known by their codes, so that one column can stand for it.
class SparseRows {
 public:
  SparseRows(const SparseView& matrix, Execution& execution)
      : matrix_(matrix),
        rows_(code_rows(matrix, execution)),
        examples_(rows_.examples(execution)) {}

  [[nodiscard]] const Buffer<Row>& codes() const { return rows_.codes; }
  [[nodiscard]] Index entries() const { return matrix_.starts.back(); }

  /// The rows with the given codes.
  [[nodiscard]] SparseTable table(const DataView& codes, Execution& execution) const {
    const Buffer<double> chosen = to_doubles(codes, execution);
    const auto rows = generate<Row>(
        codes.rows(), execution, [&](Index i) { return examples_[static_cast<Index>(chosen[i])]; });
    return {matrix_, rows.span(), execution};
  }

 private:
  SparseView matrix_;
  RowCodes rows_;
  Buffer<Row> examples_;
};

/// Its data is a column of the codes of sparse rows. It borrows both arguments.
class SparseGeometry final : public Geometry {
 public:
  SparseGeometry(const SparseRows& rows, const NormGeometry& base) : rows_(&rows), base_(&base) {}

  [[nodiscard]] std::unique_ptr<PairSource> pairs(const DataView& data, Form form,
                                                  Execution& execution) const override {
    return base_->sparse_pairs(rows_->table(data, execution), form, execution);
  }

  [[nodiscard]] double length_power() const override { return base_->length_power(); }

  /// An entry costs about as much as eight dense columns.
  [[nodiscard]] Index stored_cols(const DataView& /*data*/) const override {
    return 64 + (8 * rows_->entries() / rows_->codes().size());
  }

 private:
  const SparseRows* rows_;
  const NormGeometry* base_;
};

}  // namespace depstat
