// One of the two variables of a test. It keeps whatever is found out about it, so that many
// tests, in any threads, can share it.
#pragma once

#include <utility>
#include <vector>

#include "depstat/engines/summaries/row_sums.hpp"
#include "depstat/inference/margins/dominant_terms.hpp"
#include "depstat/inference/margins/entries.hpp"
#include "depstat/inference/routes.hpp"
#include "depstat/inference/spectral/atom_spectrum.hpp"
#include "depstat/inference/spectral/lanczos.hpp"
#include "depstat/statistics/prepared.hpp"

namespace depstat {

class Margin : public Prepared {
 public:
  using Prepared::Prepared;

  /// For a variable whose pairs may have been stored. It borrows `original` too.
  Margin(const StoredVariable& stored, const Variable& original)
      : Prepared(stored.variable()), original_(original) {}

  [[nodiscard]] const Variable& original() const { return original_; }

  /// This margin, or if it has outliers, one in which they are pulled in.
  Margin& without_outliers(Execution& execution) {
    if (!original_.geometry->reads_coordinates() || original_.geometry->length_power() == 0)
      return *this;
    const auto& pulled = pulled_.get([&]() -> std::unique_ptr<Margin> {
      if (!is_suspect(execution)) return nullptr;
      pulled_values_ = with_outliers_pulled_in(original_.data, execution);
      if (pulled_values_.size() == 0) return nullptr;
      return std::make_unique<Margin>(Variable{pulled_values_, original_.geometry});
    });
    return pulled ? *pulled : *this;
  }

  /// Whether the diagonal of its centred matrix dominates the other entries.
  bool has_dominant_diagonal(Execution& execution) {
    return !is(Structure::Kind::line) && is_suspect(execution) &&
           dominant_diagonal_.get([&] { return diagonal_dominates(original_, execution); });
  }

  const Classes& classes(Execution& execution) {
    return classes_.get([&] { return find_classes(variable().data, execution); });
  }

  bool has_entries(Execution& execution) {
    return has_formula_ || is(Structure::Kind::line) || classes(execution).size() <= stored_rows;
  }

  /// Nanoseconds for one entry of `Entries::difference`.
  [[nodiscard]] double entry_cost() const {
    return has_formula_ ? 12 : is(Structure::Kind::line) ? 0.15 : 0.6;
  }

  /// For a centred matrix with too many distinct rows for a table. Call it before `entries`.
  void set_formula(EntryFormula formula, double log2_unit, Execution& execution) {
    entries_.get([&] { return Entries(std::move(formula), size(), log2_unit, execution); });
    has_formula_ = true;
  }

  const Entries& entries(Execution& execution) {
    return entries_.get([&] {
      return is(Structure::Kind::line) ? Entries(variable().data, execution)
                                       : Entries(variable(), classes(execution), execution);
    });
  }

  const Spectrum& spectrum(Execution& execution) {
    return spectrum_.get([&] {
      if (!has_atoms()) {
        const auto grouped = [&]() -> const Classes& { return classes(execution); };
        return find_spectrum(variable(), weighted_kernel(variable(), grouped, execution),
                             execution);
      }
      const Summary& kind = summary(Form::biased, execution);
      const auto* line = std::get_if<Line>(&kind);
      return find_spectrum(
          line != nullptr ? atoms_of(*line, size(), execution) : atoms_of(std::get<Levels>(kind)),
          execution);
    });
  }

  /// For a spectrum that is known otherwise. Call it before `spectrum`.
  void set_spectrum(Spectrum known) {
    spectrum_.get([&] { return std::move(known); });
  }

  const RowSums& row_sums(Execution& execution) {
    return row_sums_.get([&] { return sum_rows(variable(), execution); });
  }

  /// As `set_spectrum`.
  void set_row_sums(RowSums known) {
    row_sums_.get([&] { return std::move(known); });
  }

  const ClassCounts& class_counts(Execution& execution) {
    return class_counts_.get([&] {
      ClassCounts result;
      if (!has_atoms()) {
        const Classes& all = classes(execution);
        if (all.size() <= max_levels) result.counts = all.counts;
        result.least_active = all.active();
      } else if (const auto* line = std::get_if<Line>(&summary(Form::biased, execution))) {
        result.counts = few_counts(*line);
        // Only the median can be the value of most rows.
        result.least_active = std::min(line->sides[1].end, size() / 2);
      } else {
        const auto& levels = std::get<Levels>(summary(Form::biased, execution));
        result.counts.assign(levels.mass.data(), levels.mass.data() + levels.count);
        result.least_active = size() - std::ranges::max(result.counts);
      }
      return result;
    });
  }

 private:
  bool is_suspect(Execution& execution) {
    return suspect_.get([&] {
      if (is(Structure::Kind::line))
        return may_have_outliers(summary(Form::biased, execution), size());
      return !has_atoms() && !is(Structure::Kind::labels) &&
             may_be_dominated(variable(), execution);
    });
  }

  [[nodiscard]] bool has_atoms() const {
    using enum Structure::Kind;
    return is(line) || is(genotype) || is(table);
  }

  [[nodiscard]] std::vector<Index> few_counts(const Line& line) const {
    std::vector<Index> counts{size() - line.sides[1].end};
    for (const Segment side : line.sides) {
      const double* end = line.depth.data() + side.end;
      for (const double* run = line.depth.data() + side.begin; run != end; run += counts.back()) {
        if (std::ssize(counts) == max_levels) return {};
        counts.push_back(run + 1 == end || run[1] != run[0]
                             ? 1
                             : std::upper_bound(run, end, *run, std::greater{}) - run);
      }
    }
    return counts;
  }

  Variable original_ = variable();
  Eigen::MatrixXd pulled_values_;
  Lazy<std::unique_ptr<Margin>> pulled_;
  Lazy<bool> suspect_;
  Lazy<bool> dominant_diagonal_;
  bool has_formula_ = false;
  Lazy<Classes> classes_;
  Lazy<Entries> entries_;
  Lazy<RowSums> row_sums_;
  Lazy<Spectrum> spectrum_;
  Lazy<ClassCounts> class_counts_;
};

}  // namespace depstat
