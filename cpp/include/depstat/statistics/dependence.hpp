// Distance covariance and HSIC between variables, by the fastest engine that applies.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <stdexcept>

#include "depstat/engines/pairs/pair_sums.hpp"
#include "depstat/engines/summaries/summary.hpp"
#include "depstat/geometry/shifted_pairs.hpp"
#include "depstat/statistics/covariance.hpp"
#include "depstat/statistics/merged_rows.hpp"

namespace depstat {

struct Options {
  Terms terms;
  Algorithm algorithm = Algorithm::automatic;
};

/// The sums among Count variables.
template <std::size_t Count>
struct JointSums {
  Index rows = 0;
  Form form = Form::biased;
  std::array<OwnSums, Count> own{};
  std::array<std::array<CrossSums, Count>, Count> cross{};  ///< At [a][b], for a < b.
  double retained =
      1;  ///< The least share of a matrix's mean square that a second pass found left.

  [[nodiscard]] Dependence between(std::size_t a, std::size_t b) const {
    return dependence_from_sums(cross[a][b], own[a], own[b], rows, form);
  }
};

inline void check_rows(std::span<const Variable> variables, const Terms& terms) {
  const Index rows = variables[0].data.rows();
  for (const Variable& variable : variables) {
    if (variable.data.rows() != rows) throw std::invalid_argument("the numbers of rows differ");
    if (variable.data.cols() < 1) throw std::invalid_argument("a variable has no columns");
  }
  if (rows < (terms.has_diagonal() ? 2 : 4)) throw std::invalid_argument("too few rows");
  if (!terms.weights.empty() && (!terms.has_diagonal() || std::ssize(terms.weights) != rows)) {
    throw std::invalid_argument("weights need the V form, and one value a row");
  }
}

/// Whether the pairs can be skipped. Throws if `algorithm` demands that and they cannot.
inline bool use_summaries(std::span<const Variable> variables, Algorithm algorithm) {
  if (algorithm == Algorithm::pairs) return false;
  for (std::size_t b = 0; b < variables.size(); ++b) {
    for (std::size_t a = 0; a < b; ++a) {
      if (can_cross(variables[a].structure(), variables[b].structure())) continue;
      if (algorithm == Algorithm::automatic) return false;
      throw std::invalid_argument(
          "algorithm=\"sorted\" does not apply to this data and metric or kernel: it needs single "
          "columns under the Euclidean metric with exponent 1, or of over 1,024 rows under the "
          "Gaussian kernel, or labels");
    }
  }
  return true;
}

namespace detail {

/// The other summaries are anchored so that they cannot cancel. These can, with outliers in
/// several directions or with one dominant weight; or underflow, under a very narrow kernel.
inline bool cancels(const Summary& summary, const Terms& terms, Index rows) {
  if (const auto* bell = std::get_if<Bell>(&summary)) {
    OwnSums raw = bell->own;
    raw.squares.entries += bell->subtracted;
    const double least = std::max(0x1p-15 * raw_square(raw, rows), 0x1p-800);
    return !bell->is_constant && variance(bell->own, rows, terms.form) < least;
  }
  const auto* decay = std::get_if<Decay>(&summary);
  if (decay != nullptr && decay->offset == 0 && decay->own.squares.entries < 0x1p-800) return true;
  const auto* features = std::get_if<Features>(&summary);
  if (features == nullptr && (terms.weights.empty() || decay == nullptr)) return false;
  OwnSums own = own_sums(summary);
  const double centred = variance(own, rows, terms.form);
  if (features != nullptr) own.squares.entries += features->subtracted;
  return centred < 0x1p-17 * raw_square(own, rows);
}

/// Empty if the sums would cancel.
template <std::size_t Count>
std::optional<JointSums<Count>> sums_by_summaries(const std::array<Variable, Count>& variables,
                                                  const Options& options, Execution& execution) {
  JointSums<Count> sums{.rows = variables[0].data.rows(), .form = options.terms.form};
  std::array<Summary, Count> summaries;
  // Labels keep less memory than it takes to code them, so the peak is lower if they come first.
  const bool reversed = variables.back().structure().kind == Structure::Kind::labels;
  execution.for_jobs(Count, sums.rows, [&](Index job) {
    const Index a = reversed ? Index{Count} - 1 - job : job;
    summaries[a] = summarise(variables[a], options.terms, options.algorithm, execution);
    if (a > 0) index_rows(summaries[a], execution);
  });
  for (std::size_t b = 0; b < Count; ++b) {
    if (cancels(summaries[b], options.terms, sums.rows)) return std::nullopt;
    sums.own[b] = own_sums(summaries[b]);
    for (std::size_t a = 0; a < b; ++a) {
      sums.cross[a][b] = cross_summaries(summaries[a], summaries[b], options.terms, execution);
    }
  }
  return sums;
}

}  // namespace detail

/// The u for which a_ij - u_i - u_j is the centred matrix.
inline Eigen::VectorXd centring_shifts(const Eigen::Ref<const Eigen::VectorXd>& row_sums,
                                       double total, Index size, Form form) {
  const auto rows = static_cast<double>(size);
  const double lost = form == Form::unbiased ? 1 : 0;
  return (row_sums.array() - (total / (2 * (rows - lost)))) / (rows - (2 * lost));
}

/// One pass over the pairs; and a second one over centred entries, if centring would cancel more
/// than 13 bits of the first one's sums. `rows` is their number before any were merged.
template <std::size_t Count>
JointSums<Count> sums_by_pairs(std::array<const PairSource*, Count> sources, const Terms& terms,
                               Execution& execution, Index rows = 0) {
  JointSums<Count> sums{.rows = std::max(rows, sources[0]->size()), .form = terms.form};
  const auto run_pass = [&] {
    auto pass = sum_pairs(sources, terms, execution);
    for (Index b = 0; b < Index{Count}; ++b) {
      sums.own[b] = {.squares = pass.cross(b, b),
                     .total = pass.total(b),
                     .log2_unit = sources[b]->log2_unit()};
      if (!std::isfinite(sums.own[b].squares.rows)) {
        throw std::overflow_error("the distances are too large to square; rescale them");
      }
      for (Index a = 0; a < b; ++a) sums.cross[a][b] = pass.cross(a, b);
    }
    return pass;
  };
  const auto first = run_pass();
  const auto cancels = [&](const OwnSums& own) {
    return own.squares.entries > 0 && variance(own, sums.rows, terms.form, 0x1p-13) == 0;
  };
  if (std::ranges::none_of(sums.own, cancels)) return sums;

  const std::array<OwnSums, Count> raw = sums.own;
  std::array<std::unique_ptr<PairSource>, Count> centred;
  for (Index a = 0; a < Index{Count}; ++a) {
    const Eigen::VectorXd shifts =
        centring_shifts(first.row_sums().col(a), raw[a].total, sums.rows, terms.form);
    centred[a] = std::make_unique<ShiftedPairs>(*sources[a], shifts);
    sources[a] = centred[a].get();
  }
  run_pass();
  for (std::size_t a = 0; a < Count; ++a) {
    if (raw[a].squares.entries == 0) continue;
    const double share =
        variance(sums.own[a], sums.rows, terms.form) / raw_square(raw[a], sums.rows);
    sums.retained = std::min(sums.retained, share);
    // What remains within a few ulp of the raw entries is their rounding.
    if (share < 0x1p-100) sums.own[a] = {};
  }
  return sums;
}

/// From the pairs of distinct rows. Empty unless those are few; and in the U form, if an outlier
/// has rounded the other entries, which only that form's own sources prevent.
template <std::size_t Count>
std::optional<JointSums<Count>> sums_by_merging(const std::array<Variable, Count>& variables,
                                                const Options& options, Execution& execution) {
  if (options.algorithm == Algorithm::pairs) return std::nullopt;
  const auto merged = MergedRows::of(variables, options.terms.weights, execution);
  if (!merged) return std::nullopt;
  std::array<std::unique_ptr<PairSource>, Count> owners;
  std::array<const PairSource*, Count> sources{};
  for (std::size_t a = 0; a < Count; ++a) {
    owners[a] = merged->variable(a).every_pair(Form::biased, execution);
    sources[a] = owners[a].get();
  }
  const auto sums = sums_by_pairs(sources, {options.terms.form, merged->masses()}, execution,
                                  variables[0].data.rows());
  if (!options.terms.has_diagonal() && sums.retained < 0x1p-34) return std::nullopt;
  return sums;
}

template <std::size_t Count>
JointSums<Count> joint_sums(const std::array<Variable, Count>& variables, const Options& options,
                            Execution& execution) {
  check_rows(variables, options.terms);
  if (use_summaries(variables, options.algorithm)) {
    if (auto sums = detail::sums_by_summaries(variables, options, execution)) return *sums;
  }
  if (auto sums = sums_by_merging(variables, options, execution)) return *sums;
  std::array<std::unique_ptr<PairSource>, Count> owners;
  std::array<const PairSource*, Count> sources{};
  for (std::size_t a = 0; a < Count; ++a) {
    owners[a] = variables[a].every_pair(options.terms.form, execution);
    sources[a] = owners[a].get();
  }
  return sums_by_pairs(sources, options.terms, execution);
}

inline Dependence dependence(const Variable& x, const Variable& y, const Options& options,
                             Execution& execution) {
  return joint_sums(std::array{x, y}, options, execution).between(0, 1);
}

}  // namespace depstat
