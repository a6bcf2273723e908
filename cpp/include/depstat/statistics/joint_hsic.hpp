// The d-variable HSIC (Pfister, Bühlmann, Schölkopf and Peters 2018): the squared MMD between
// the joint distribution and the product of all the marginals, under the product kernel.
#pragma once

#include "depstat/engines/pairs/interactions.hpp"
#include "depstat/engines/pairs/product_sums.hpp"
#include "depstat/geometry/semimetric.hpp"
#include "depstat/statistics/dependence.hpp"

namespace depstat {

/// Past two variables, centring no longer hides the u in -k_ij = a_ij - u_i - u_j.
struct ShiftedVariable {
  Variable variable;
  std::span<const double> shifts;  ///< Empty for none.
  /// The shifts less a constant, where that would round their differences; otherwise empty.
  std::span<const double> fine_shifts{};
};

/// Kernels on their distinct rows if those are few, and otherwise as they are. It borrows them.
class MergedKernels {
 public:
  MergedKernels(std::span<const ShiftedVariable> given, Weights weights, Execution& execution)
      : variables_(given.begin(), given.end()), weights_(weights) {
    std::vector<Variable> plain(given.size());
    std::ranges::transform(given, plain.begin(), &ShiftedVariable::variable);
    check_rows(plain, {.weights = weights});
    merged_ = MergedRows::of(plain, weights, execution);
    if (!merged_) return;
    const auto own = [&](Buffer<double> values) {
      return owned_.emplace_back(std::move(values)).span();
    };
    const auto chosen = [&](std::span<const double> shifts) {
      return shifts.empty() ? shifts : own(gather(shifts.data(), merged_->examples(), execution));
    };
    for (std::size_t v = 0; v < given.size(); ++v)
      variables_[v] = {merged_->variable(v), chosen(given[v].shifts), chosen(given[v].fine_shifts)};
    repeats_ = static_cast<double>(plain[0].data.rows()) / static_cast<double>(merged_->size());
    weights_ = own(generate<double>(merged_->size(), execution,
                                    [&](Index i) { return merged_->masses()[i] / repeats_; }));
  }

  [[nodiscard]] std::span<const ShiftedVariable> variables() const { return variables_; }
  [[nodiscard]] Weights weights() const { return weights_; }

  /// How many rows a weight of 1 stands for.
  [[nodiscard]] double repeats() const { return repeats_; }

 private:
  std::optional<MergedRows> merged_;
  std::vector<Buffer<double>> owned_;
  std::vector<ShiftedVariable> variables_;
  Weights weights_;
  double repeats_ = 1;
};

/// Owns the negated kernels of some variables.
class KernelSources {
 public:
  KernelSources(std::span<const ShiftedVariable> variables, Execution& execution) {
    for (const auto& [variable, shifts, fine_shifts] : variables) {
      check_rows(std::array{variables[0].variable, variable}, {});
      owners_.push_back(variable.every_pair(Form::literal, execution));
      if (!shifts.empty()) {
        const PairSource& base = *owners_.back();
        const Eigen::VectorXd scaled =
            Eigen::VectorXd::Map(shifts.data(), base.size()) * std::exp2(-base.log2_unit());
        owners_.push_back(std::make_unique<ShiftedPairs>(base, scaled));
      }
      sources_.push_back(owners_.back().get());
    }
  }

  [[nodiscard]] Sources sources() const { return sources_; }

 private:
  std::vector<std::unique_ptr<PairSource>> owners_;
  std::vector<const PairSource*> sources_;
};

struct JointHsic {
  Scaled statistic;
  double magnitude = 0;  ///< Of the terms that cancel in it.
};

/// The sources hold the kernels negated, in Form::literal. O(n²) time and O(n) memory.
/// inspect(s, sums, diagonal) sees each kernel's own sums on the way.
template <class Inspect>
JointHsic joint_hsic(Sources sources, Weights weights, Execution& execution,
                     const Inspect& inspect) {
  const Index size = sources[0]->size();
  const auto n = static_cast<double>(size);
  ProductSums sums(std::ssize(sources), size, weights);
  const Eigen::MatrixXd diagonals = reduce_pairs(sources, sums, execution);
  sums.finish(diagonals, {.form = Form::literal, .weights = weights});
  double marginal = 1;
  Eigen::VectorXd mixed = weight_vector(weights, size);
  double log2_unit = 0;
  for (Index s = 0; s < std::ssize(sources); ++s) {
    inspect(s, sums.factor(s), diagonals.col(s));
    marginal *= sums.factor(s).total(0) / n / n;
    for (Index i = 0; i < size; ++i) mixed[i] *= sums.factor(s).row_sums()(i) / n;
    log2_unit += sources[s]->log2_unit();
  }
  const double joint = sums.product().total(0) / n / n;
  const double value = (joint + marginal - (2 * mixed.mean())) * (sources.size() % 2 == 0 ? 1 : -1);
  const double magnitude = std::abs(joint) + std::abs(marginal);
  return {.statistic = {.value = snap_to_zero(value, magnitude), .log2_unit = log2_unit},
          .magnitude = magnitude};
}

inline JointHsic joint_hsic(Sources sources, Weights weights, Execution& execution) {
  return joint_hsic(sources, weights, execution, [](const auto&... /*kernel*/) {});
}

inline JointHsic joint_hsic(const MergedKernels& kernels, Execution& execution) {
  return joint_hsic(KernelSources(kernels.variables(), execution).sources(), kernels.weights(),
                    execution);
}

namespace detail {

/// From k_ij = h_i + h_j - d_ij, where the semimetric d keeps its digits under any offset or
/// bandwidth, and h is half the diagonal. Adds the unit that it chooses to `log2_unit`.
inline SplitKernel split_kernel(const ShiftedVariable& given, Weights weights, double& log2_unit,
                                Execution& execution) {
  const Index size = given.variable.data.rows();
  const auto n = static_cast<double>(size);
  const auto literal = given.variable.pairs(Form::literal, execution);
  Eigen::VectorXd halves =
      Semimetric::diagonal(*literal, execution) * (-std::exp2(literal->log2_unit()) / 2);
  double first_half = halves[0];
  halves.array() -= first_half;
  if (!given.shifts.empty()) {
    const auto fine = given.fine_shifts.empty() ? given.shifts : given.fine_shifts;
    first_half += given.shifts[0];
    for (Index i = 0; i < size; ++i) halves[i] += fine[i] - fine[0];
  }
  const double mean_half = halves.dot(weight_vector(weights, size)) / n;

  SplitKernel kernel;
  kernel.semimetric =
      std::make_unique<Semimetric>(given.variable.every_pair(Form::biased, execution), execution);
  const PairSource& distances = *kernel.semimetric;
  const auto sums = sum_pairs(std::array{&distances}, {.weights = weights}, execution);
  kernel.centred = std::make_unique<ShiftedPairs>(
      distances, centring_shifts(sums.row_sums(), sums.total(0), size, Form::biased));
  const double unit = std::exp2(distances.log2_unit());
  const double mean_distance = sums.total(0) / n / n * unit;
  const double constant = (2 * (first_half + mean_half)) - mean_distance;

  // A product of many kernels stays in range if each is near 1.
  const int exponent = binary_scale(std::abs(constant) + std::abs(mean_distance));
  const double scale = std::ldexp(1.0, -exponent);
  log2_unit += exponent;
  kernel.factor = -unit * scale;
  kernel.constant = constant * scale;
  kernel.rows.setZero(round_up(size, block_unit));
  for (Index i = 0; i < size; ++i) {
    kernel.rows[i] =
        scale * ((halves[i] - mean_half) - ((sums.row_sums()(i) * (unit / n)) - mean_distance));
  }
  return kernel;
}

}  // namespace detail

/// The value of `one_pass`; or if that has cancelled over 17 bits, one from two more passes that
/// form only the terms that remain.
inline Scaled refine_joint_hsic(const JointHsic& one_pass,
                                std::span<const ShiftedVariable> variables, Weights weights,
                                Execution& execution) {
  if (std::abs(one_pass.statistic.value) > 0x1p-17 * one_pass.magnitude) return one_pass.statistic;
  double log2_unit = 0;
  std::vector<SplitKernel> kernels;
  kernels.reserve(variables.size());
  for (const ShiftedVariable& each : variables)
    kernels.push_back(detail::split_kernel(each, weights, log2_unit, execution));
  const InteractionPairs terms(kernels, log2_unit);
  const auto sums =
      sum_pairs(std::array<const PairSource*, 1>{&terms}, {.weights = weights}, execution);
  const auto n = static_cast<double>(terms.size());
  return {.value = snap_to_zero(sums.total(0) / n / n, std::sqrt(sums.cross(0, 0).entries) / n),
          .log2_unit = log2_unit};
}

}  // namespace depstat
