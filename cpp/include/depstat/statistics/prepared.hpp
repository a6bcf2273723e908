// A variable that meets many others, and so does its own share of the work once.
#pragma once

#include <array>
#include <memory>
#include <optional>

#include "depstat/engines/pairs/stored_variable.hpp"
#include "depstat/statistics/dependence.hpp"
#include "depstat/support/lazy.hpp"

namespace depstat {

/// Any number of threads may use it at once.
class Prepared {
 public:
  /// `nonzero` lists the rows of a single column that are not 0. A line then costs time in
  /// proportion to them, but can only be the first of two variables. A screen gains 5x where
  /// they are 5%.
  explicit Prepared(const Variable& variable, Algorithm algorithm = Algorithm::automatic,
                    std::optional<std::span<const Row>> nonzero = {})
      : variable_(variable), algorithm_(algorithm), nonzero_(nonzero) {}

  [[nodiscard]] const Variable& variable() const { return variable_; }
  [[nodiscard]] Index size() const { return variable_.data.rows(); }
  [[nodiscard]] bool is(Structure::Kind kind) const { return variable_.structure().kind == kind; }

  const Summary& summary(Form form, Execution& execution) {
    return in(form).summary.get([&]() -> Summary {
      const Terms terms{.form = form, .weights = {}};
      const double* values = variable_.data.plain_column();
      if (nonzero_ && values != nullptr && is(Structure::Kind::line) &&
          2 * std::ssize(*nonzero_) < size()) {
        return make_sparse_line(values, *nonzero_, terms, execution);
      }
      return summarise(variable_, terms, algorithm_, execution);
    });
  }

  /// The dependence between `first` and this variable.
  Dependence with(Prepared& first, Form form, Execution& execution) {
    const Terms terms{.form = form, .weights = {}};
    if (use_summaries(std::array{first.variable_, variable_}, algorithm_)) {
      const Summary& x = first.summary(form, execution);
      const Summary& y = as_second(x, terms, execution);
      if (!detail::cancels(x, terms, size()) && !detail::cancels(y, terms, size())) {
        return dependence_from_sums(cross_summaries(x, y, terms, execution), own_sums(x),
                                    own_sums(y), size(), form);
      }
    }
    const std::array variables{first.variable_, variable_};
    if (const auto sums = sums_by_merging(variables, {terms, algorithm_}, execution))
      return sums->between(0, 1);
    const std::array sources{&first.pairs(form, execution), &pairs(form, execution)};
    return sums_by_pairs(sources, terms, execution).between(0, 1);
  }

  const PairSource& pairs(Form form, Execution& execution) {
    return *in(form).pairs.get([&] { return variable_.pairs(form, execution); });
  }

  /// Worth calling before many uses, and before `pairs`.
  void store_costly_pairs(Form form, Execution& execution) {
    // Reading in order, and many times, pays from fewer columns than in a single test.
    constexpr Index least_cols = 9;
    if (!StoredVariable::pays(variable_, least_cols)) return;
    in(form).pairs.get([&] {
      return StoredVariable(variable_, form, execution, least_cols)
          .variable()
          .pairs(form, execution);
    });
  }

 private:
  struct InForm {
    Lazy<Summary> summary;
    Lazy<std::unique_ptr<Summary>> levels;
    Lazy<bool> indexed;
    Lazy<std::unique_ptr<PairSource>> pairs;
  };

  InForm& in(Form form) { return forms_[form == Form::biased ? 0 : 1]; }

  const Summary& as_second(const Summary& first, const Terms& terms, Execution& execution) {
    const Summary& own = summary(terms.form, execution);
    // Few labels cross faster as levels: 3x in a screen of genotypes.
    const auto* labels = std::get_if<Labels>(&own);
    if (labels != nullptr && labels->rows.distinct <= max_levels &&
        (std::holds_alternative<Line>(first) || std::holds_alternative<Levels>(first))) {
      return *in(terms.form).levels.get([&] {
        return std::make_unique<Summary>(to_levels(*labels, terms, execution));
      });
    }
    if (!std::holds_alternative<Line>(first)) return own;
    // Only a crossing of two lines reads the index, and each of those passes here first.
    in(terms.form).indexed.get([&] {
      index_rows(const_cast<Summary&>(own), execution);
      return true;
    });
    return own;
  }

  Variable variable_;
  Algorithm algorithm_;
  std::optional<std::span<const Row>> nonzero_;
  std::array<InForm, 2> forms_;
};

}  // namespace depstat
