// Reading the features of a dense or sparse table a few at a time, without a copy of the whole.
#pragma once

#include <mutex>
#include <stdexcept>
#include <vector>

#include "depstat/screening/feature.hpp"

namespace depstat {

/// Compressed sparse columns, in which no row stands twice.
struct SparseColumns {
  Index size = 0;  ///< The number of rows.
  DataView values;
  const Row* rows = nullptr;
  std::span<const std::int64_t> starts;
};

/// It borrows everything.
struct Table {
  DataView dense{};
  std::optional<SparseColumns> sparse{};
  std::span<const Row> kept{};    ///< The rows of `dense` to use, unless empty.
  std::span<const Row> chosen{};  ///< The columns to use, unless empty.
  const Geometry* for_numbers = nullptr;
  const Geometry* for_labels = nullptr;
  std::span<const std::uint8_t> categorical{};  ///< A flag for each column, unless empty.
  /// Unless empty, feature k is the columns in `members` from bounds[k] up to bounds[k + 1].
  std::span<const std::int64_t> members{};
  std::span<const std::int64_t> bounds{};
  /// Unless empty, the geometry of each such feature, in place of that for its first column.
  std::vector<const Geometry*> for_groups{};
  bool may_lack = false;  ///< Whether NaN marks a missing value.
  /// If set, each feature's values are shuffled on their own, which makes all of them independent.
  std::optional<std::uint64_t> shuffle{};

  [[nodiscard]] Index rows() const {
    if (sparse) return sparse->size;
    return kept.empty() ? dense.rows() : std::ssize(kept);
  }

  [[nodiscard]] Index features() const {
    if (!bounds.empty()) return std::ssize(bounds) - 1;
    if (!chosen.empty()) return std::ssize(chosen);
    return sparse ? std::ssize(sparse->starts) - 1 : dense.cols();
  }
};

/// Any number of threads may read at once. It must outlive the features that it gives.
class TableReader {
 public:
  /// So many values, once sorted, take about 130 MB.
  static constexpr Index held_values = Index{4} << 20;

  TableReader(const Table& table, Algorithm algorithm) : table_(table), algorithm_(algorithm) {}

  [[nodiscard]] const Table& table() const { return table_; }

  /// With `as_second`, the features can also be the second of a pair.
  FeatureList read(Index first, Index count, bool as_second, Execution& execution) {
    const auto column_at = [&](Index position) {
      return table_.chosen.empty() ? position : Index{table_.chosen[position]};
    };
    std::optional<ColumnCopy> copy;
    if (!table_.sparse && table_.bounds.empty() &&
        (table_.dense.row_stride() != 1 || !table_.kept.empty())) {
      copy.emplace(table_.dense, table_.rows(), count);
      const Index step = table_.chosen.empty() ? count : 1;
      for (Index c = 0; c < count; c += step)
        copy->fill(c, table_.dense.columns(column_at(first + c), step), table_.kept.data(),
                   execution);
    }
    FeatureList features;
    for (Index c = 0; c < count; ++c) {
      const Index k = column_at(first + c);
      Column column = copy                    ? copy->columns(c, 1, kind_of(k))
                      : table_.bounds.empty() ? single(k)
                                              : group(k, execution);
      if (table_.shuffle)
        column =
            shuffled(column, Random(*table_.shuffle, static_cast<std::uint64_t>(k)), execution);
      if (as_second) column.nonzero.reset();
      features.push_back(std::make_unique<Feature>(std::move(column), table_.may_lack, algorithm_));
    }
    return features;
  }

  /// Calls body(first, features) in threads, on runs of the features from `begin` up to `end`.
  template <class Body>
  void for_blocks(Index begin, Index end, bool as_second, bool thread_safe, Execution& execution,
                  const Body& body) {
    const Index rows = table_.rows();
    const Index count = end - begin;
    const Index item_size = table_.dense.visit([](auto* first) { return Index{sizeof *first}; });
    // A row-major table is transposed a few cache lines' width at a time.
    const Index bytes = std::clamp<Index>((Index{256} << 10) / rows, table_.sparse ? 8 : 64, 512);
    const Index most = table_.bounds.empty() ? bytes / item_size : 1;
    const Index width = std::clamp<Index>(ceil_div(count, 8 * Index{execution.threads()}), 1, most);
    // With fewer columns than threads, the threads are better spent within a long column.
    const bool threaded = thread_safe && rows * count >= 256 &&
                          (count >= execution.threads() || rows < 32 * chunk_rows);
    execution.for_each(ceil_div(count, width), threaded, [&](Index task) {
      const Index first = begin + (task * width);
      FeatureList features = read(first, std::min(width, end - first), as_second, execution);
      body(first, features);
    });
  }

  /// Features that can be the first or the second of a pair.
  FeatureList read_all(Index begin, Index end, Execution& execution) {
    FeatureList all(end - begin);
    for_blocks(begin, end, true, true, execution, [&](Index k, FeatureList& some) {
      std::ranges::move(some, all.begin() + (k - begin));
    });
    return all;
  }

 private:
  /// A sparse column at full length. It goes back to the pool as all zeros, at the cost of its
  /// non-zeros alone.
  struct Scattered {
    std::vector<double> values;
    std::vector<Row> nonzero;
  };

  [[nodiscard]] Column kind_of(Index k) const {
    const bool categorical = !table_.categorical.empty() && table_.categorical[k] != 0;
    return {.data = {},
            .geometry = categorical ? table_.for_labels : table_.for_numbers,
            .categorical = categorical};
  }

  Column single(Index k) {
    Column column = kind_of(k);
    if (!table_.sparse) {
      column.data = table_.dense.columns(k, 1);
      return column;
    }
    const SparseColumns& sparse = *table_.sparse;
    const std::shared_ptr<Scattered> scattered = borrow();
    sparse.values.visit([&](auto* values) {
      for (Index p = sparse.starts[k]; p < sparse.starts[k + 1]; ++p) {
        if (sparse.rows[p] >= sparse.size)
          throw std::invalid_argument("the sparse matrix has an index beyond its shape");
        if (values[p] == 0) continue;
        scattered->nonzero.push_back(sparse.rows[p]);
        scattered->values[sparse.rows[p]] = static_cast<double>(values[p]);
      }
    });
    return lend(scattered, column);
  }

  static Column lend(const std::shared_ptr<Scattered>& scattered, Column column) {
    column.data = {std::as_const(scattered->values).data(), std::ssize(scattered->values), 1, 1, 0};
    column.nonzero = scattered->nonzero;
    column.owner = scattered;
    return column;
  }

  std::shared_ptr<Scattered> borrow() {
    const auto give_back = [this](Scattered* used) {
      for (const Row row : used->nonzero) used->values[row] = 0;
      used->nonzero.clear();
      const std::scoped_lock held(mutex_);
      spare_.push_back(used);
    };
    std::unique_lock held(mutex_);
    if (spare_.empty()) {
      made_.push_back(std::make_unique<Scattered>(
          Scattered{.values = std::vector<double>(table_.rows()), .nonzero = {}}));
      spare_.reserve(made_.capacity());
      spare_.push_back(made_.back().get());
    }
    Scattered* taken = spare_.back();
    spare_.pop_back();
    held.unlock();
    return {taken, give_back};
  }

  Column group(Index k, Execution& execution) {
    const auto members =
        table_.members.subspan(table_.bounds[k], table_.bounds[k + 1] - table_.bounds[k]);
    ColumnCopy copy(table_.dense, table_.rows(), std::ssize(members));
    for (Index m = 0; m < std::ssize(members); ++m)
      copy.fill(m, single(members[m]).data, table_.kept.data(), execution);
    Column kind = kind_of(members[0]);
    if (!table_.for_groups.empty()) kind.geometry = table_.for_groups[k];
    return copy.columns(0, std::ssize(members), kind);
  }

  /// Missing values stay where they are.
  Column shuffled(const Column& column, Random random, Execution& execution) {
    Buffer<Row> order = row_range(0, column.data.rows(), execution);
    if (const auto present = table_.may_lack ? present_rows(column) : std::nullopt) {
      std::vector<Row> moved = *present;
      fisher_yates(std::span(moved), random);
      for (std::size_t p = 0; p < moved.size(); ++p) order[(*present)[p]] = moved[p];
    } else {
      fisher_yates(std::span(order.data(), order.size()), random);
    }
    if (!column.nonzero) return rows_of(column, order.span(), execution);
    const std::shared_ptr<Scattered> scattered = borrow();
    for (const Row row : *column.nonzero) {
      scattered->nonzero.push_back(order[row]);
      scattered->values[order[row]] = column.data.plain_column()[row];
    }
    return lend(scattered, column);
  }

  Table table_;
  Algorithm algorithm_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Scattered>> made_;
  std::vector<Scattered*> spare_;
};

}  // namespace depstat
