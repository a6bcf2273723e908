// The spectrum of one column, in microseconds: its rows are gathered into a few dozen atoms, whose
// matrix is stored. The exact moments come from the column's summary.
#pragma once

#include <vector>

#include "depstat/engines/summaries/levels.hpp"
#include "depstat/inference/spectral/spectrum.hpp"
#include "depstat/statistics/dependence.hpp"

namespace depstat {

struct Atoms {
  Eigen::VectorXd counts;
  Eigen::MatrixXd kernel;       ///< Its mean over the pairs of different rows.
  Eigen::ArrayXd diagonal;      ///< The mean of the double-centred matrix's.
  double diagonal_scatter = 0;  ///< The sum of its squares about those means.
  OwnSums own;
};

inline Atoms atoms_of(const Levels& levels) {
  const auto n = static_cast<double>(levels.rows);
  Atoms atoms{.counts = levels.mass.head(levels.count),
              .kernel = levels.kernel.topLeftCorner(levels.count, levels.count),
              .diagonal = Eigen::ArrayXd(levels.count),
              .own = levels.own};
  for (Index l = 0; l < levels.count; ++l)
    atoms.diagonal[l] =
        levels.kernel(l, l) + (((levels.own.total / n) - (2 * levels.row_sums[l])) / n);
  return atoms;
}

namespace detail {

/// Runs of positions that are single in the tails and grow inwards. None parts equal values, and
/// none in the centre spans a wide gap. The leading eigenvalues move by under 1%.
inline std::vector<Segment> runs_of(const Line& line, Index size) {
  const double* depth = line.depth.data();
  const Index tail = line.sides[1].end / 32;
  double widest = 0;
  for (const Segment side : line.sides)
    widest += side.size() > tail ? depth[side.begin + tail] / 10 : 0;
  std::vector<Segment> runs;
  runs.reserve(64);
  for (const Segment side : line.sides) {
    for (Index begin = side.begin, end = 0; begin < side.end; begin = end) {
      const Index outside = begin - side.begin;
      end = std::min(side.end, begin + std::clamp<Index>(2 * outside / 3, 1, ceil_div(size, 14)));
      const auto first_below = [&](double level, Index stop) {
        return std::upper_bound(depth + begin, depth + stop, level, std::greater{}) - depth;
      };
      if (outside >= tail && depth[begin] - depth[end - 1] > widest)
        end = first_below(depth[begin] - widest, end);
      if (end < side.end && depth[end] == depth[end - 1]) {
        end =
            depth[end] == depth[begin]
                ? first_below(depth[end], side.end)
                : std::lower_bound(depth + begin, depth + end, depth[end], std::greater{}) - depth;
      }
      runs.push_back({.begin = begin, .end = end});
    }
  }
  return runs;
}

}  // namespace detail

/// The line is in the V form. The last atom holds the rows at its median.
inline Atoms atoms_of(const Line& line, Index size, Execution& execution) {
  using simd::Pack;
  const std::vector<Segment> runs = detail::runs_of(line, size);
  const Index last = std::ssize(runs);
  const auto n = static_cast<double>(size);
  Atoms atoms{.counts = Eigen::VectorXd(last + 1),
              .kernel = Eigen::MatrixXd::Zero(last + 1, last + 1),
              .diagonal = Eigen::ArrayXd::Constant(last + 1, line.own.total / (n * n)),
              .own = line.own};
  atoms.counts[last] = static_cast<double>(size - line.sides[1].end);
  for (Index a = 0, side_start = 0; a < last; ++a) {
    const auto [begin, end] = runs[a];
    if (end - begin > chunk_rows) execution.checkpoint();
    if (begin == line.sides[1].begin) side_start = a;
    const double origin = line.depth[begin] - (2 / n * line.row_sums[begin]);
    Pack depths{};
    Pack minima{};
    Pack changes{};
    Pack squares{};
    for (Index p = begin; p < end; p += simd::lanes) {
      const Pack outside = simd::lane_numbers() + static_cast<double>(p - begin);
      const Pack depth = simd::load_first(&line.depth[p], end - p, 0);
      const Pack own = depth - (2 / n * simd::load_first(&line.row_sums[p], end - p, 0));
      const Pack change = outside < static_cast<double>(end - begin) ? own - origin : Pack{};
      depths += depth;
      minima += depth * outside;
      changes += change;
      squares += change * change;
    }
    const double count = atoms.counts[a] = static_cast<double>(end - begin);
    const double mean = simd::sum(depths) / count;
    for (Index b = side_start; b < a; ++b) atoms.kernel(a, b) = atoms.kernel(b, a) = mean;
    atoms.kernel(a, a) = count > 1 ? 2 * simd::sum(minima) / (count * (count - 1)) : 0;
    const double change = simd::sum(changes) / count;
    atoms.diagonal[a] += origin + change;
    atoms.diagonal_scatter += simd::sum(squares) - (count * change * change);
  }
  return atoms;
}

namespace detail {

inline EntryShape entry_shape(const Eigen::MatrixXd& centred, const Eigen::VectorXd& counts,
                              const Spectrum& spectrum) {
  using simd::Pack;
  const double n = counts.sum();
  const double scale = std::sqrt(n * (n - 3) / spectrum.squares);
  Pack third{};
  Pack fourth{};
  Pack largest{};
  for (Index a = 0; a < counts.size(); ++a) {
    for (Index b = 0; b <= a; b += simd::lanes) {
      const Pack entry = simd::load_first(&centred(b, a), a + 1 - b, 0) * scale;
      const Pack others = simd::load_first(&counts[b], a + 1 - b, 0);
      const Pack pairs =
          counts[a] *
          (simd::lane_numbers() == static_cast<double>(a - b) ? others - 1.0 : 2.0 * others);
      const Pack cubes = pairs * entry * entry * entry;
      third += cubes;
      fourth += cubes * entry;
      largest = simd::max(largest, pairs > 0.0 ? simd::abs(entry) : Pack{});
    }
  }
  return {.third = std::abs(simd::sum(third)) / (n * n),
          .fourth = simd::sum(fourth) / (n * n),
          .largest = simd::largest(largest)};
}

}  // namespace detail

inline Spectrum find_spectrum(const Atoms& atoms, Execution& execution) {
  const Eigen::VectorXd& counts = atoms.counts;
  const Index size = counts.size();
  const double n = counts.sum();
  Spectrum spectrum;
  spectrum.log2_unit = atoms.own.log2_unit;
  spectrum.shares = counts / n;
  spectrum.set_moments(counts, atoms.diagonal, atoms.diagonal_scatter, atoms.own);
  if (spectrum.squares == 0) return spectrum;

  const Eigen::VectorXd row_sums = product(atoms.kernel, counts) - atoms.kernel.diagonal();
  const Eigen::VectorXd shifts =
      centring_shifts(row_sums, counts.dot(row_sums), static_cast<Index>(n), Form::unbiased);
  Eigen::MatrixXd matrix = atoms.kernel;
  for (Index a = 0; a < size; ++a) matrix.col(a).array() -= shifts.array() + shifts[a];
  spectrum.entries = detail::entry_shape(matrix, counts, spectrum);
  const Eigen::VectorXd own = matrix.diagonal();
  const Eigen::VectorXd roots = counts.cwiseSqrt();
  for (Index a = 0; a < size; ++a) matrix.col(a).array() *= roots.array() * roots[a];
  matrix.diagonal() -= own;

  if (size <= max_levels) {
    spectrum.set_leading(Eigen::MatrixXd::Identity(size, size), matrix, atoms.diagonal, block_width,
                         execution);
  } else {
    // A line's eigenvalues fall as 1/k², so eight Lanczos steps find four of them.
    Random random(0, 0);
    Eigen::MatrixXd basis(size, 8);
    Eigen::MatrixXd image(size, 8);
    for (double& entry : image.col(0)) entry = random.uniform() - 0.5;
    for (Index k = 0; k < basis.cols(); ++k) {
      if (k == 0) basis.col(k) = product(matrix, image.col(0));
      if (k > 0) basis.col(k) = image.col(k - 1);
      orthonormalise(basis, k, random, execution);
      image.col(k) = product(matrix, basis.col(k));
    }
    spectrum.set_leading(basis, image, atoms.diagonal, 4, execution);
  }
  // Averaging within runs lowers each eigenvalue of a line by about the same amount. The squares
  // that the atoms lack tell how much.
  const double kept = matrix.squaredNorm() + ((counts.array() - 1) * own.array().square()).sum();
  if (atoms.diagonal_scatter > 0)
    spectrum.values.head(spectrum.separate).array() +=
        std::max(0.0, spectrum.squares - kept) / (2 * spectrum.trace);
  if (spectrum.needs_cubes()) {
    const double within = ((counts.array() - 1) * own.array().cube()).sum();
    spectrum.entries.cubes =
        (matrix.cwiseProduct(product(matrix, matrix)).sum() - within) / std::pow(kept, 1.5);
  }
  spectrum.set_rest(counts, own);
  return spectrum;
}

}  // namespace depstat
