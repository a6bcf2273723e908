// A variable as a few numbers for each row, whose products are its kernel once it is centred.
#pragma once

#include <cmath>
#include <optional>

#include "depstat/inference/margins/margin.hpp"
#include "depstat/strata/stratification.hpp"

namespace depstat {

struct RowFeatures {
  Eigen::MatrixXd values;  ///< A row for each position, centred within the strata.
  double log2_unit = 0;    ///< Of their products.
  bool is_exact = true;
};

namespace detail {

/// The columns of F with F F' = `gram`, from the largest down.
inline Eigen::MatrixXd principal_factor(const Eigen::MatrixXd& gram) {
  const Eigensystem solver(gram);
  const Eigen::ArrayXd values = solver.values;
  const Index rank = (values > 1e-13 * values.maxCoeff()).count();
  Eigen::MatrixXd factor(gram.rows(), rank);
  for (Index k = 0, from = gram.cols() - 1; k < rank; ++k, --from)
    factor.col(k) = solver.vectors.col(from) * std::sqrt(values[from]);
  return factor;
}

/// The kernel of one column, interpolated linearly between its octiles. On normal data that keeps
/// 99% of a line's first eigenvalue.
inline RowFeatures interpolated_features(const Variable& variable, Execution& execution) {
  constexpr Index ramps = block_width;
  Columns table(variable.data, execution);
  table.normalise(execution);
  const Sorted sorted = sort(table.column(0), execution);
  const Index last = table.rows() - 1;
  Eigen::ArrayXd knots(ramps + 1);
  for (Index k = 0; k <= ramps; ++k) {
    knots[k] = std::lerp(sorted.values[k * last / ramps], sorted.values[ceil_div(k * last, ramps)],
                         static_cast<double>(k * last % ramps) / ramps);
  }
  // Over ramps from 0 to 1, a line's kernel is diagonal: twice each ramp's width.
  const Eigen::ArrayXd widths = knots.tail(ramps) - knots.head(ramps);
  const bool is_line = variable.structure().kind == Structure::Kind::line;
  RowFeatures features{
      .values = Eigen::MatrixXd(table.rows(), ramps), .log2_unit = 0, .is_exact = false};
  for (Index k = 0; k < ramps; ++k) {
    execution.checkpoint();
    const double slope =
        widths[k] < 0x1p-1000 ? 0 : 1 / (is_line ? std::sqrt(widths[k]) : widths[k]);
    for (Index i = 0; i <= last; ++i)
      features.values(i, k) =
          (std::min(std::max(table(i, 0), knots[k]), knots[k + 1]) - knots[k]) * slope;
  }
  if (is_line) {
    features.log2_unit = 1 + table.log2_unit();
    return features;
  }
  const double bandwidth = std::ldexp(variable.structure().parameter, -table.log2_unit());
  const auto kernel = [&](Index k, Index l) {
    return std::expm1(-std::abs(knots[k] - knots[l]) / bandwidth);
  };
  Eigen::MatrixXd steps(ramps, ramps);
  for (Index k = 0; k < ramps; ++k) {
    for (Index l = 0; l < ramps; ++l)
      steps(k, l) = (kernel(k + 1, l + 1) - kernel(k, l + 1)) - (kernel(k + 1, l) - kernel(k, l));
  }
  features.values = product(features.values, principal_factor(steps));
  return features;
}

inline RowFeatures class_features(Margin& margin, Execution& execution) {
  const Classes& classes = margin.classes(execution);
  const Entries& entries = margin.entries(execution);
  const Eigen::MatrixXd by_class = principal_factor(entries.between(classes));
  return {.values = by_class(classes.rows.codes.span(), Eigen::all),
          .log2_unit = entries.log2_unit()};
}

inline RowFeatures linear_features(const DataView& data, Execution& execution) {
  Columns table(data, execution);
  table.centre(execution);
  return {.values = table.matrix(), .log2_unit = 1 + (2.0 * table.log2_unit())};
}

inline void centre_within(Eigen::MatrixXd& values, const Stratification& strata,
                          Execution& execution) {
  for (Index k = 0; k < values.cols(); ++k) {
    execution.checkpoint();
    for (Index s = 0; s < strata.count(); ++s) {
      // The first step leaves a constant at exactly 0.
      auto own = Eigen::ArrayXd::Map(&values(strata.begin(s), k), strata.size(s));
      own -= double{own[0]};
      own -= own.mean();
    }
  }
}

}  // namespace detail

/// More would cost as much as the pairs do, at the sizes where either is slow.
inline constexpr Index most_row_features = 128;

/// Empty for a variable without a structure, or with too many labels or columns.
inline std::optional<RowFeatures> row_features(Margin& margin, const Stratification& strata,
                                               Execution& execution) {
  using enum Structure::Kind;
  const Variable& variable = margin.variable();
  RowFeatures features;
  if (margin.is(line) || margin.is(decay)) {
    features = detail::interpolated_features(variable, execution);
  } else if (margin.is(squared) && variable.data.cols() <= most_row_features) {
    features = detail::linear_features(variable.data, execution);
  } else if (!margin.is(none) && !margin.is(squared) &&
             margin.classes(execution).size() <= most_row_features) {
    features = detail::class_features(margin, execution);
  } else {
    return std::nullopt;
  }
  detail::centre_within(features.values, strata, execution);
  return features;
}

/// The leading eigenvectors of any variable but a single column, each scaled by its eigenvalue.
inline RowFeatures leading_features(Margin& margin, const Stratification& strata,
                                    Execution& execution) {
  const Spectrum& spectrum = margin.spectrum(execution);
  const Index count = spectrum.vectors.cols();
  RowFeatures features{.values = Eigen::MatrixXd(margin.size(), 0),
                       .log2_unit = spectrum.log2_unit,
                       .is_exact = false};
  if (count == 0) return features;
  const std::span<const Row> atoms = margin.is(Structure::Kind::squared)
                                         ? strata.positions()
                                         : margin.classes(execution).rows.codes.span();
  features.values = spectrum.vectors(atoms, Eigen::all);
  for (Index k = 0; k < count; ++k)
    features.values.col(k) *= std::sqrt(spectrum.values[k] / static_cast<double>(margin.size()));
  detail::centre_within(features.values, strata, execution);
  return features;
}

}  // namespace depstat
