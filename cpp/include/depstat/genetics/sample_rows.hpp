// Sums of a table's rows over the samples of each genotype. They take additions alone, and the
// commonest genotype none, so a rare variant is almost free.
#pragma once

#include <array>
#include <vector>

#include "depstat/genetics/walk.hpp"

namespace depstat::genetics {

/// A row of numbers for each sample, which is 0 if the sample is left out.
class SampleRows {
 public:
  SampleRows(Index samples, std::vector<Row> used, Index width, Execution& execution)
      : used_(std::move(used)),
        width_(round_up(width, simd::lanes)),
        values_(zeros<double>(round_up(samples, 64) * width_, execution)),
        totals_(Eigen::VectorXd::Zero(width_)) {}

  [[nodiscard]] const std::vector<Row>& used() const { return used_; }

  /// There is a value for each sample that is used.
  void set(Index column, const Eigen::VectorXd& values) {
    for (Index i = 0; i < values.size(); ++i) values_[place(used_[i]) + column] = values[i];
    totals_[column] = values.sum();
  }

  [[nodiscard]] const double* row(Index sample) const { return &values_[place(sample)]; }

  /// Of each variant of a tile.
  class Sums {
   public:
    /// A column for each of 0, 1 and 2 copies, and for missing calls.
    [[nodiscard]] Eigen::Map<const Eigen::MatrixXd> of(Index k) const {
      return {&values_[4 * k * width_], width_, 4};
    }

   private:
    friend SampleRows;
    Index width_ = 0;
    Buffer<double> values_;
  };

  void sum(const PackedGenotypes& genotypes, Index first, const Walk& walk, Sums& sums) const {
    const Index count = std::min(Tile::width, genotypes.variants - first);
    if (sums.width_ == 0) sums.values_ = Buffer<double>(4 * Tile::width * width_);
    sums.width_ = width_;
    auto all = Eigen::MatrixXd::Map(sums.values_.data(), width_, 4 * Tile::width);
    all.setZero();
    std::array<Index, Tile::width> commonest{};
    std::vector<Task> tasks;
    for (Index k = 0; k < count; ++k) {
      const Calls calls = pooled(walk.calls(k));
      commonest[k] = std::ranges::max_element(calls.of) - calls.of.begin();
      for (Index copies = 0; copies < 3; ++copies) {
        if (copies != commonest[k] && calls.of[copies] > 0)
          tasks.push_back({first + k, call_codes[copies], &all(0, (4 * k) + copies)});
      }
      if (calls.total() < static_cast<double>(walk.samples()))
        tasks.push_back({first + k, missing_code, &all(0, (4 * k) + 3)});
    }
    // The rows of 64 samples stay in the first-level cache for all the variants.
    for (Index sample = 0; sample < genotypes.samples; sample += 64) {
      for (Index column = 0; column < width_; column += most_packs * simd::lanes) {
        const Index packs = std::min(most_packs, (width_ - column) / simd::lanes);
        simd::unroll<most_packs>([&](auto less) {
          if (packs == most_packs - less) add<most_packs - less>(genotypes, tasks, sample, column);
        });
      }
    }
    for (Index k = 0; k < count; ++k) {
      auto own = all.middleCols<4>(4 * k);
      own.col(commonest[k]) = totals_ - own.col(0) - own.col(1) - own.col(2) - own.col(3);
    }
  }

 private:
  static constexpr Index most_packs = 8;

  struct Task {
    Index variant;
    unsigned code;
    double* sums;
  };

  /// The rows lie in the order of the bits of PackedGenotypes::marks.
  [[nodiscard]] Index place(Index sample) const {
    return ((sample / 64 * 64) + (2 * (sample % 32)) + (sample / 32 % 2)) * width_;
  }

  template <Index Packs>
  void add(const PackedGenotypes& genotypes, std::span<const Task> tasks, Index sample,
           Index column) const {
    const Index width = width_;
    const double* rows = &values_[(sample * width) + column];
    // Finding all the marks first lets the processor see each loop's end early.
    std::array<std::uint64_t, 3 * Tile::width> marks;  // NOLINT(*-member-init)
    for (std::size_t t = 0; t < tasks.size(); ++t)
      marks[t] = genotypes.marks(tasks[t].variant, sample, tasks[t].code);
    for (std::size_t t = 0; t < tasks.size(); ++t) {
      if (marks[t] == 0) continue;
      double* sums = tasks[t].sums + column;
      std::array<simd::Pack, Packs> total;
      simd::unroll<Packs>([&](auto p) { total[p] = simd::load(sums + (p * simd::lanes)); });
      std::uint64_t bits = marks[t];
      for (int left = std::popcount(bits); left > 0; --left, bits &= bits - 1) {
        const double* values = rows + (std::countr_zero(bits) * width);
        simd::unroll<Packs>([&](auto p) { total[p] += simd::load(values + (p * simd::lanes)); });
      }
      simd::unroll<Packs>([&](auto p) { simd::store(sums + (p * simd::lanes), total[p]); });
    }
  }

  std::vector<Row> used_;
  Index width_;
  Buffer<double> values_;
  Eigen::VectorXd totals_;
};

}  // namespace depstat::genetics
