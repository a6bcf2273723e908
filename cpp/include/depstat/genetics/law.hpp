// A variant's distribution in a group of samples, on three points. For hard calls those are the
// genotypes. For dosages they are the nodes of Gauss's quadrature, which have the same first five
// moments, so that one theory of the tails serves both.
#pragma once

#include <numbers>

#include "depstat/genetics/partition.hpp"

namespace depstat::genetics {

struct Law {
  ByGenotype counts{};
  /// Both sides at each point.
  std::array<Pair, 3> points{Pair(0, 0), Pair(1, 1), Pair(2, 0)};

  /// What coefficients of the two sides give each point.
  [[nodiscard]] Eigen::Array3d values(const Pair& side) const {
    return {side.dot(points[0]), side.dot(points[1]), side.dot(points[2])};
  }

  [[nodiscard]] Pair mean() const {
    return (counts[0] * points[0] + counts[1] * points[1] + counts[2] * points[2]) / total(counts);
  }
};

namespace detail {

/// Sums over a group of the centred sides x, times powers of one combination v of them.
struct DosageMoments {
  Pair mean = Pair::Zero();
  double zeros = 0;
  /// Of x v and x v².
  Pair first = Pair::Zero();
  Pair second = Pair::Zero();
  /// Of v⁴ and v⁵.
  Pair higher = Pair::Zero();

  void add(const Pair& sides, const Pair& side, double count) {
    const Pair x = sides - mean;
    const double v = side.dot(x);
    first += count * v * x;
    second += count * v * v * x;
    higher += count * v * v * v * v * Pair(1, v);
  }

  /// The nodes are the roots of the third orthogonal polynomial, or with only two values of the
  /// second. Each has the sides that a quadratic in v predicts.
  [[nodiscard]] Law law(const Pair& side, double count) const {
    Law law{.counts = {count, 0, 0}, .points = {mean, mean, mean}};
    const double variance = side.dot(first) / count;
    if (!(variance > 1e-18 * side.squaredNorm())) return law;
    const double unit = std::sqrt(variance);
    const double skew = side.dot(second) / (count * variance * unit);
    const double fourth = higher[0] / (count * variance * variance);
    const double fifth = higher[1] / (count * variance * variance * unit);
    // The second polynomial is x² - skew x - 1, and this its variance.
    const double rest = fourth - (skew * skew) - 1;
    const bool has_three = rest > 1e-7 * fourth;
    std::array<double, 3> nodes{};
    if (has_three) {
      const double centre = (fifth - (2 * skew * fourth) + (skew * skew * skew)) / rest;
      nodes = roots(-skew - centre, (centre * skew) - 1 - rest, centre);
    } else {
      nodes = {(skew - std::hypot(skew, 2)) / 2, (skew + std::hypot(skew, 2)) / 2, 0};
    }
    const Pair linear = first / (count * unit);
    const Pair quadratic = second / (count * variance) - skew * linear;
    for (Index k = 0; k < (has_three ? 3 : 2); ++k) {
      const double x = nodes[k];
      const double bend = has_three ? ((x * x) - (skew * x) - 1) / rest : 0;
      law.counts[k] = count / (1 + (x * x) + (bend * bend * rest));
      law.points[k] += x * linear + bend * quadratic;
    }
    return law;
  }

  /// Of x³ + a x² + b x + c, which are real.
  static std::array<double, 3> roots(double a, double b, double c) {
    const double radius = std::sqrt((a * a) - (3 * b)) / 3;
    const double height = ((9 * a * b) - (2 * a * a * a) - (27 * c)) / 54;
    const double angle = std::acos(std::clamp(height / (radius * radius * radius), -1.0, 1.0));
    std::array<double, 3> found{};
    for (int k = 0; k < 3; ++k)
      found[k] = (2 * radius * std::cos((angle + (2 * std::numbers::pi * k)) / 3)) - (a / 3);
    return found;
  }
};

}  // namespace detail

/// Sets the laws of one combination of the dosages' sides, in each of the `groups`, from those of
/// the `expected` genotypes. It takes a pass over the carriers.
inline void match_dosages(Variant& variant, const Pair& side, const Samples& samples,
                          const Partition& groups, std::span<const Law> expected,
                          std::vector<Law>& laws) {
  std::vector<detail::DosageMoments> moments;
  for (const Law& law : expected) moments.emplace_back(law.mean(), total(law.counts));
  variant.for_carriers([&](Row sample, const Pair& sides) {
    if (const Row p = samples.positions[sample]; p != Samples::unused) {
      detail::DosageMoments& own = moments[groups.part(p)];
      own.add(sides, side, 1);
      own.zeros -= 1;
    }
  });
  laws.assign(expected.begin(), expected.end());
  for (std::size_t g = 0; g < laws.size(); ++g) {
    if (total(laws[g].counts) == 0) continue;
    moments[g].add(Pair::Zero(), side, moments[g].zeros);
    laws[g] = moments[g].law(side, total(laws[g].counts));
  }
}

}  // namespace depstat::genetics
