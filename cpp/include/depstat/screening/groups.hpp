// Groups of a variable's rows, and the energy distance between every two of them.
#pragma once

#include <span>
#include <vector>

#include "depstat/geometry/selection.hpp"
#include "depstat/statistics/energy.hpp"

namespace depstat {

/// Group g has the rows at the positions from bounds[g] up to bounds[g + 1].
struct Groups {
  std::span<const Row> rows;
  std::span<const Index> bounds;

  [[nodiscard]] Index size() const { return std::ssize(bounds) - 1; }

  std::span<const Row> operator[](Index g) const {
    return rows.subspan(bounds[g], bounds[g + 1] - bounds[g]);
  }
};

inline std::vector<Row> joined(std::span<const Row> first, std::span<const Row> second) {
  std::vector<Row> rows(first.size() + second.size());
  std::ranges::copy(second, std::ranges::copy(first, rows.begin()).out);
  return rows;
}

/// Between the first `size_a` of the rows and the rest.
inline double energy_of_rows(const RowPicker& picker, std::span<const Row> rows, Index size_a,
                             Form form, Execution& execution) {
  return energy_distance(picker.pick(rows, execution).variable(), size_a,
                         {.terms = {.form = form, .weights = {}}}, execution)
      .to_double();
}

namespace detail {

/// Counts the entries that are asked of a source as steps of progress.
class MeteredPairs final : public PairSource {
 public:
  MeteredPairs(const PairSource& base, Progress& progress)
      : PairSource(base.size(), base.log2_unit(), base.filling()),
        base_(&base),
        progress_(&progress) {
    progress.stage(size() * size() / 2);
  }

  void fill(const Block& block, double* out) const override {
    base_->fill(block, out);
    if (block.top % tile_size == 0) progress_->step(tile_size * block.cols);
  }

 private:
  const PairSource* base_;
  Progress* progress_;
};

}  // namespace detail

inline void group_matrix(const Variable& variable, const Groups& groups, Form form,
                         Eigen::Ref<Eigen::MatrixXd> out, Execution& execution) {
  const RowPicker picker(variable, execution);
  // Sorting two groups beats their pairs from a few hundred rows, and by 10x at 2,000.
  constexpr Index sorting_rows = 256;
  if (picker.has_summary() && std::ssize(groups.rows) > sorting_rows * groups.size()) {
    execution.progress().stage(groups.size() * (groups.size() - 1) / 2);
    execution.for_each(groups.size(), groups.size() > 4, [&](Index g) {
      for (Index h = 0; h < g; ++h) {
        execution.checkpoint();
        out(g, h) = out(h, g) = energy_of_rows(picker, joined(groups[g], groups[h]),
                                               std::ssize(groups[g]), form, execution);
        execution.progress().step();
      }
      out(g, g) = 0;
    });
    return;
  }
  const auto source = picker.lookup().of(groups.rows).pairs(form, execution);
  out = group_energies(detail::MeteredPairs(*source, execution.progress()), groups.bounds,
                       {.form = form, .weights = {}}, execution);
  for (double& entry : out.reshaped()) entry = Scaled{entry, source->log2_unit()}.to_double();
}

}  // namespace depstat
