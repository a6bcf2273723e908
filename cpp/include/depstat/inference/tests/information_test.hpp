// The test of independence by mutual information.
#pragma once

#include "depstat/inference/permutation/resampling.hpp"
#include "depstat/inference/permutation/tables.hpp"
#include "depstat/statistics/information.hpp"

namespace depstat {

/// With the rows of both[moved] taken in the given order.
inline double permuted_information(std::array<Measurement, 2> both, std::size_t moved,
                                   const Row* order, const std::optional<Measurement>& given,
                                   Index k, Execution& execution) {
  DataView& data = both[moved].data;
  const Buffer<double> values = gather_rows(data, std::span(order, data.rows()), execution);
  data = {values.span().data(), data.rows(), data.cols(), 1, data.rows()};
  return mutual_information(both[0], both[1], given, k, execution, Copies::accepted);
}

/// What an estimate gives by chance.
struct ChanceLevel {
  double mean = 0;
  double spread = 0;

  /// shuffled(k) is the estimate on the k-th shuffle. The error of their mean adds 3% to its own.
  explicit ChanceLevel(FunctionRef<double(Index)> shuffled) {
    constexpr Index shuffles = 16;
    std::array<double, shuffles> values{};
    for (Index k = 0; k < shuffles; ++k) mean += (values[k] = shuffled(k)) / shuffles;
    for (const double value : values) spread += std::pow(value - mean, 2) / shuffles;
    spread = std::sqrt(spread);
  }
};

/// The levels of a condition, within `strata` unless that is null.
inline RowCodes levels_of(const Measurement& given, const RowCodes* strata, Execution& execution) {
  if (!given.categorical) throw std::invalid_argument("the condition must be categorical");
  RowCodes levels = code_rows(given.data, execution);
  return strata == nullptr ? std::move(levels) : code_pairs(levels, *strata, execution);
}

/// Of independence, or of independence within each level of a categorical condition.
inline TestResult plain_information_test(const Measurement& x, const Measurement& y,
                                         const std::optional<Measurement>& given, Index k,
                                         TestOptions options, Execution& execution,
                                         Copies copies = Copies::merged) {
  const Index size = x.data.rows();
  RowCodes levels;
  if (given) {
    levels = levels_of(*given, options.strata, execution);
    options.strata = &levels;
  }
  if (copies == Copies::merged) {
    const OriginalPairs kept(x, y, options.strata, k, execution);
    if (kept.has_copies()) {
      if (options.strata != nullptr) options.strata = &kept.strata();
      const auto condition = given ? std::optional(kept.of(*given, execution)) : std::nullopt;
      TestResult result =
          plain_information_test(*kept.of(x, execution), *kept.of(y, execution),
                                 condition ? std::optional(**condition) : std::nullopt, k, options,
                                 execution, Copies::accepted);
      result.merged = size - std::ssize(kept.rows());
      return result;
    }
  }
  const double observed = mutual_information(x, y, given, k, execution, Copies::accepted);
  // Moving the variable with fewer classes leaves fewer distinct arrangements.
  const std::array classes{find_classes(x.data, execution), find_classes(y.data, execution)};
  if (options.method == Method::automatic && x.categorical && y.categorical &&
      options.strata == nullptr &&
      table_cost(classes[0].counts, classes[1].counts) <= negligible_cost(options)) {
    // With the margins fixed, only the joint entropy changes.
    const auto joint = [](const Eigen::MatrixXd& cells) {
      double sum = 0;
      for (Index c = 0; c < cells.size(); ++c) sum += cells(c) * std::log(std::max(cells(c), 1.0));
      return sum;
    };
    return {.statistic = {.value = observed},
            .p = table_p_value(classes[0], classes[1], joint, 1e-14 * static_cast<double>(size),
                               execution)};
  }
  const std::size_t moved = classes[0].size() < classes[1].size() ? 0 : 1;
  const auto width = static_cast<double>(x.data.cols() + y.data.cols());
  const double per_row =
      x.categorical && y.categorical
          ? 30
          : 45 * std::min(width * width, 1 + (width * static_cast<double>(size) / 400));
  const Evaluator evaluator =
      one_at_a_time("recomputing", 5000 + (per_row * static_cast<double>(size)), false, true,
                    [&](Execution& inner) {
                      return [&](Draw& draw, Index index) {
                        return permuted_information({x, y}, moved, draw(index, 0), given, k, inner);
                      };
                    });
  return {.statistic = {.value = observed},
          .p = permutation_p_value(evaluator, size, tie_tolerance, &classes[moved], 1, options,
                                   execution)};
}

}  // namespace depstat
