// Chooses and runs the engines that need no pass over the pairs.
//
// A summary is one variable prepared on its own, so it can be crossed with many others. All
// summaries hold kernels, and pair sources hold dissimilarities; the two never meet in one sum.
#pragma once

#include <variant>

#include "depstat/engines/summaries/bell.hpp"
#include "depstat/engines/summaries/decay.hpp"
#include "depstat/engines/summaries/features.hpp"
#include "depstat/engines/summaries/line_cross.hpp"
#include "depstat/geometry/genotype.hpp"

namespace depstat {

enum class Algorithm : std::uint8_t {
  automatic,
  sorted,  ///< Never the pairs, and a sort even for a column with few values.
  pairs,
};

using Summary = std::variant<Line, Levels, Labels, Decay, Bell, Features>;

/// Whether the summaries of two variables can be crossed.
inline bool can_cross(Structure first, Structure second) {
  using enum Structure::Kind;
  const auto both = [&](auto test) { return test(first.kind) && test(second.kind); };
  if (!both([](auto kind) { return kind != none; })) return false;
  return first.kind == labels || second.kind == labels ||
         both([](auto kind) { return kind == line || kind == genotype || kind == table; }) ||
         both([](auto kind) { return kind == bell; }) ||
         both([](auto kind) { return kind == squared; });
}

namespace detail {

inline Summary summarise_column(std::span<const double> values, Structure structure,
                                const Terms& terms, Algorithm algorithm, Execution& execution) {
  using enum Structure::Kind;
  if (structure.kind == genotype || structure.kind == table ||
      (structure.kind == line && algorithm == Algorithm::automatic)) {
    if (auto levels = find_levels(values, terms.weights, execution)) {
      if (structure.kind == genotype) {
        check_genotypes(std::span(levels->values.data(), levels->count));
        set_genotype_kernel(*levels, structure.parameter, terms);
      } else if (structure.kind == table) {
        const auto code = [&](Index level) { return static_cast<Index>(levels->values[level]); };
        set_kernel(
            *levels, [&](Index l, Index m) { return (*structure.table)(code(l), code(m)); }, terms);
      } else {
        set_line_kernel(*levels, terms, execution);
      }
      return std::move(*levels);
    }
  }
  if (structure.kind == genotype) check_genotypes(values);
  finite_range(values, execution);
  if (structure.kind == decay) return make_decay(values, structure.parameter, terms, execution);
  return make_line(values, terms, execution);
}

}  // namespace detail

/// The variable must have a structure.
inline Summary summarise(const Variable& variable, const Terms& terms, Algorithm algorithm,
                         Execution& execution) {
  if (const auto fitted = variable.geometry->fitted(variable.data, execution))
    return summarise({variable.data, fitted.get()}, terms, algorithm, execution);
  const Structure structure = variable.structure();
  if (structure.kind == Structure::Kind::labels) {
    return make_labels(code_rows(variable.data, execution), terms, execution);
  }
  if (structure.kind == Structure::Kind::squared) {
    return make_features(variable.data, terms, execution);
  }
  if (structure.kind == Structure::Kind::bell) {
    return make_bell(variable.data, structure.parameter, terms, execution);
  }
  const double* plain = variable.data.plain_column();
  const Buffer<double> copy =
      plain == nullptr ? to_doubles(variable.data, execution) : Buffer<double>();
  const std::span values(plain == nullptr ? copy.data() : plain, variable.data.rows());
  return detail::summarise_column(values, structure, terms, algorithm, execution);
}

/// Needed once before a summary is the second of a `cross_sums`.
inline void index_rows(Summary& summary, Execution& execution) {
  if (auto* line = std::get_if<Line>(&summary)) line->index_rows(execution);
}

/// Makes `moved`, a second summary of the same variable, that of the rows under their new names.
/// It does not apply to features.
inline void rename_rows(const Summary& original, const Row* names, Summary& moved,
                        Execution& execution) {
  const auto by_position = [&](const Buffer<Row>& from, Buffer<Row>& to) {
    execution.scan(from.size(), [&](Index p) { to[p] = names[from[p]]; });
  };
  const auto by_row = [&](const auto& from, auto& to, Index size) {
    execution.scan(size, [&](Index i) { to[names[i]] = from[i]; });
  };
  if (const auto* line = std::get_if<Line>(&original)) {
    by_position(line->order, std::get<Line>(moved).order);
  } else if (const auto* decay = std::get_if<Decay>(&original)) {
    by_position(decay->points.order, std::get<Decay>(moved).points.order);
  } else if (const auto* bell = std::get_if<Bell>(&original)) {
    Bell& to = std::get<Bell>(moved);
    by_row(bell->rows.codes, to.rows.codes, to.offsets.size());
    by_row(bell->offsets, to.offsets, to.offsets.size());
    by_row(bell->row_sums, to.row_sums, to.offsets.size());
  } else if (const auto* levels = std::get_if<Levels>(&original)) {
    by_row(levels->codes, std::get<Levels>(moved).codes, levels->rows);
  } else {
    const Buffer<Row>& codes = std::get<Labels>(original).rows.codes;
    by_row(codes, std::get<Labels>(moved).rows.codes, codes.size());
  }
}

inline const OwnSums& own_sums(const Summary& summary) {
  return std::visit([](const auto& kind) -> const OwnSums& { return kind.own; }, summary);
}

inline CrossSums cross_summaries(const Summary& x, const Summary& y, const Terms& terms,
                                 Execution& execution) {
  const auto cross = [&](const auto& a, const auto& b) -> CrossSums {
    if constexpr (requires { cross_sums(a, b, terms, execution); }) {
      return cross_sums(a, b, terms, execution);
    } else if constexpr (requires { cross_sums(b, a, terms, execution); }) {
      return cross_sums(b, a, terms, execution);
    } else {
      throw std::logic_error("these summaries cannot be crossed");
    }
  };
  return std::visit(cross, x, y);
}

}  // namespace depstat
