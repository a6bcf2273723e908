// Volumes around rows, against counting measure on atoms plus Lebesgue measure elsewhere.
//
// Each atom of a column is given an interval of its own, beside the continuous values, and its rows
// are scattered over it. That leaves a density, whose entropy differs by a known term.
#pragma once

#include <array>
#include <cmath>
#include <numeric>
#include <vector>

#include "depstat/engines/neighbours/kd_tree.hpp"
#include "depstat/engines/neighbours/ties.hpp"

namespace depstat {

/// How often a value must occur to be an atom. In a column whose values mostly repeat, all are.
/// Elsewhere, if the column is finely rounded, ties also come by chance: in twos, threes and so on
/// without a break.
inline Index least_atom(const Axis& axis, const Runs& runs, Execution& execution) {
  std::array<Index, 64> with_count{};
  execution.scan(runs.size(), [&](Index run) {
    if (runs.count(run) < std::ssize(with_count)) ++with_count[runs.count(run)];
  });
  if (with_count[1] < runs.size() && 3 * (with_count[1] - 2) <= runs.size()) return 1;
  if (runs.size() < 3 || with_count[2] == 0) return 3;
  // Even in single precision, which is no even grid, a large sample has many pairs.
  const bool many_pairs = with_count[2] * with_count[2] > with_count[1];
  if (!many_pairs && !looks_rounded(distinct_values(axis, runs, execution).span(), execution))
    return 3;
  Index by_chance = 2;
  while (by_chance + 1 < std::ssize(with_count) && with_count[by_chance + 1] > 0) ++by_chance;
  return (2 * by_chance) + 1;
}

/// The width of the densest half of some distinct, ascending values, in sixteenths of them. That is
/// the quartile range of normal data, and blind to outliers and to the gaps between a few clusters.
inline double local_scale(std::span<const double> values) {
  const Index last = std::ssize(values) - 1;
  const Index step = std::max<Index>(last / 16, 1);
  const Index count = std::min<Index>(last, 8);
  std::array<double, 16> widths{};
  for (Index j = 0; j < count; ++j) {
    widths[2 * j] = values[(j + 1) * step] - values[j * step];
    widths[(2 * j) + 1] = values[last - (j * step)] - values[last - ((j + 1) * step)];
  }
  std::sort(widths.begin(), widths.begin() + (2 * count));
  // An axis spans about 1, so this floor keeps an outlier finite.
  return std::max(std::accumulate(widths.begin(), widths.begin() + count, 0.0), 0x1p-1000);
}

/// The rows of a space as points with a density. It overwrites the axes' values.
class Cloud {
 public:
  /// `ties` is null if there are none.
  Cloud(const Space& space, const Ties* ties, Execution& execution)
      : centres_(space.coordinates()), places_(centres_), scattered_(space.axes.size()) {
    const auto dims = std::ssize(space.axes);
    std::vector<Index> least(dims);
    if (ties != nullptr) {
      log_cells_ = zeros<double>(space.size, execution);
      for (Index k = 0; k < dims; ++k)
        least[k] = least_atom(*space.axes[k], ties->runs(k), execution);
    }
    // Among atoms alone the cells are cubes, so a ball lies within a cell or contains it.
    const bool cubes = std::ranges::count(least, 1) == dims;
    for (Index k = 0; k < dims; ++k) {
      Axis& axis = *space.axes[k];
      if (ties != nullptr && axis.has_ties()) {
        lay_out(axis, k, *ties, least[k], cubes, execution);
        continue;
      }
      const double scale = local_scale(axis.sorted.values.span());
      log_unit_ += axis.log_unit + std::log(scale);
      execution.for_chunks(space.size, [&, factor = 1 / scale](Index begin, Index end) {
        Eigen::ArrayXd::Map(&axis.values[begin], end - begin) *= factor;
      });
    }
  }

  /// The middle of each row's cell, about which volumes are taken.
  [[nodiscard]] const Coordinates& centres() const { return centres_; }

  /// Where in its cell each row lies.
  [[nodiscard]] const Coordinates& places() const { return places_; }

  /// The log of the volume of a row's cell, if the row has an equal.
  [[nodiscard]] double log_cell(Index row) const { return log_cells_[row]; }

  /// What to add to the mean log of a volume here, to have it in the data's own measure.
  [[nodiscard]] double log_unit() const { return log_unit_; }

  /// From a row's centre to its own place.
  [[nodiscard]] double displacement(Index row) const {
    double distance = 0;
    for (std::size_t k = 0; k < places_.size(); ++k)
      distance = std::max(distance, std::abs(centres_[k][row] - places_[k][row]));
    return distance;
  }

 private:
  void lay_out(Axis& axis, Index k, const Ties& ties, Index least, bool cubes,
               Execution& execution) {
    const Runs& runs = ties.runs(k);
    const auto is_atom = [&](Index run) { return runs.count(run) >= least; };
    std::vector<double> line;
    Index atom_rows = 0;
    execution.scan(runs.size(), [&](Index run) {
      if (is_atom(run)) {
        atom_rows += runs.count(run);
      } else {
        line.push_back(axis.sorted.values[runs.starts[run]]);
      }
    });
    const Index values = std::ssize(line);
    const Index atoms = runs.size() - values;
    // Together the atoms are about as wide as the bulk of a continuous column.
    const double atom_width = cubes ? 1 : 3 / static_cast<double>(std::max<Index>(atoms, 1));
    const double share = static_cast<double>(atom_rows) / static_cast<double>(axis.size());
    log_unit_ -= share * std::log(atom_width);
    double first_atom = 0;
    double step = 0;
    if (values > 0) {
      const double scale = local_scale(line);
      Eigen::ArrayXd::Map(line.data(), values) /= scale;
      // Chance ties stand for the step of the rounding, which is the usual gap where they matter.
      const auto gaps =
          generate<double>(values - 1, execution, [&](Index j) { return line[j + 1] - line[j]; });
      const Sorted by_size = sort(gaps.span(), execution);
      step = by_size.values[(values - 1) / 4];
      // On a grid where a fifth of the rows repeat a value, volumes are counted in steps. That is
      // the discrete entropy, with the cells in which no row fell.
      const bool counted = 5 * values <= 4 * (axis.size() - atom_rows) && values > 8 &&
                           by_size.values[(values - 1) / 8] > 0.99 * step;
      log_unit_ += (1 - share) * (counted ? -std::log(step) : axis.log_unit + std::log(scale));
      // Past the values, but not so far past an outlier that the atoms' places would be rounded.
      first_atom = ties.sign(k) > 0 ? std::min(line.back(), line[values / 2] + 64) + 1
                                    : std::max(line[0], line[(values - 1) / 2] - 64) - 4;
    }

    Buffer<double> centres(runs.size());
    Buffer<double> widths(runs.size());
    Index j = 0;
    execution.scan(runs.size(), [&](Index run) {
      if (is_atom(run)) {
        centres[run] = first_atom + ((static_cast<double>(run - j) + 0.5) * atom_width);
        widths[run] = atom_width;
        return;
      }
      centres[run] = line[j];
      widths[run] = std::min({step, j > 0 ? line[j] - line[j - 1] : step,
                              j + 1 < values ? line[j + 1] - line[j] : step});
      ++j;
    });
    scattered_[k] = generate<double>(axis.size(), execution, [&](Index i) {
      const Row run = runs.of_row[i];
      axis.values[i] = centres[run];
      log_cells_[i] += std::log(std::max(widths[run], std::numeric_limits<double>::min()));
      return centres[run] + (widths[run] * ties.jitter(k, i));
    });
    places_[k] = scattered_[k].data();
  }

  Coordinates centres_;
  Coordinates places_;
  std::vector<Buffer<double>> scattered_;
  Buffer<double> log_cells_;
  double log_unit_ = 0;
};

}  // namespace depstat
