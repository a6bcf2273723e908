// Chooses and runs the engines that need no pass over the pairs.
//
// A summary is one variable prepared on its own, so it can be crossed with many others. All
// summaries hold kernels, and pair sources hold dissimilarities; the two never meet in one sum.
#pragma once

#include <variant>

#include "depstat/engines/levels.hpp"
#include "depstat/engines/line_cross.hpp"

namespace depstat {

enum class Algorithm : std::uint8_t {
  automatic,
  sorted,  ///< Never the pairs, and a sort even for a column with few values.
  pairs,
};

using Summary = std::variant<Line, Levels>;

/// Whether the summaries of two variables can be crossed.
inline bool can_cross(Structure a, Structure b) {
  return a.kind == Structure::Kind::line && b.kind == Structure::Kind::line;
}

inline Summary summarise(const Variable& variable, const Terms& terms, Algorithm algorithm,
                         Execution& execution) {
  const auto summarise_line = [&](std::span<const double> values) -> Summary {
    if (algorithm == Algorithm::automatic) {
      if (auto levels = find_levels(values, terms.weights, execution)) {
        set_line_kernel(*levels, terms, execution);
        return std::move(*levels);
      }
    }
    finite_range(values, execution);
    return make_line(values, terms, execution);
  };
  if (const double* plain = variable.data.plain_column()) {
    return summarise_line({plain, static_cast<std::size_t>(variable.data.rows())});
  }
  return summarise_line(to_doubles(variable.data, execution).span());
}

/// Needed once before a summary is the second of a `cross_sums`.
inline void index_rows(Summary& summary, Execution& execution) {
  if (auto* line = std::get_if<Line>(&summary)) line->index_rows(execution);
}

inline const OwnSums& own_sums(const Summary& summary) {
  return std::visit([](const auto& kind) -> const OwnSums& { return kind.own; }, summary);
}

inline CrossSums cross_summaries(const Summary& x, const Summary& y, const Terms& terms,
                                 Execution& execution) {
  const auto cross = [&](const auto& a, const auto& b) -> CrossSums {
    if constexpr (requires { cross_sums(a, b, terms, execution); }) {
      return cross_sums(a, b, terms, execution);
    } else {
      return cross_sums(b, a, terms, execution);
    }
  };
  return std::visit(cross, x, y);
}

}  // namespace depstat
