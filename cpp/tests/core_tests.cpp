// The headers on their own, without Python. The sizes cross every vector, tile and chunk edge, so
// that the sanitizers see each loop's last step.
#include <set>

#include "checks.hpp"
#include "depstat/depstat.hpp"

namespace {

using namespace depstat;
using Eigen::MatrixXd;
using Eigen::VectorXd;

constexpr std::array edge_sizes{4, 7, 8, 9, 33, 65, 191, 192, 193, 401};

void known_answers(Checks& checks, Execution& execution) {
  const VectorXd x{{0, 1, 3, 6, 10, 15}};
  const Eigen::VectorXi y{{2, 0, 5, 1, 9, 7}};
  const Euclidean metric;
  const Dependence result = dependence({x, &metric}, {y, &metric}, {}, execution);
  checks.near(result.covariance().to_double(), 373.0 / 54, "dcov2");
  checks.near(result.correlation(), 0.645246640850292, "dcor2");
  checks.near(median_distance<SquaredNorm>(x, {}, execution), 6, "bandwidth");
  const VectorXd pooled{{0, 1, 3, 6, 2, 5, 9, 14, 20}};
  checks.near(energy_distance({pooled, &metric}, 4, {}, execution).to_double(), 6.5, "energy");
}

void sorting(Checks& checks, Execution& execution, Random& random) {
  for (const Index size : {1, 2, 63, 64, 65, 1000, 32769, 100'000}) {
    for (const int levels : {0, 5, 3000}) {
      // Two tight clusters far apart force the second round of keys.
      const VectorXd values = draw(size, 1, random, levels) + (1e13 * draw(size, 1, random, 2));
      const Sorted sorted = sort({values.data(), static_cast<std::size_t>(size)}, execution);
      VectorXd expected = values;
      std::ranges::sort(expected);
      const Buffer<Row> position = invert(sorted.order, execution);
      const auto at_position = [&](Index i) { return sorted.values[position[i]]; };
      checks.that(std::ranges::equal(sorted.values.span(), expected), "sorted values");
      checks.that(VectorXd::NullaryExpr(size, at_position) == values, "sorted order");
    }
  }
}

void schedule(Checks& checks) {
  for (Index bands = 1; bands < 12; ++bands) {
    const detail::RoundRobin robin{bands};
    std::set<std::pair<Index, Index>> tiles;
    std::vector<Index> next_turn(bands);
    bool in_turn = true;
    for (Index task = 0; task < robin.matches(); ++task) {
      const auto [first, second, first_turn, second_turn] = robin[task];
      tiles.emplace(first, second);
      in_turn = in_turn && next_turn[first] == first_turn && next_turn[second] == second_turn;
      next_turn[first] = first_turn + 1;
      next_turn[second] = second_turn + 1;
    }
    checks.that(in_turn && std::ssize(tiles) == robin.matches(),
                "each tile once, each band in turn");
  }
}

/// Past 1,024 rows, where a Gaussian column has a summary and equal rows are merged.
void large_routes_agree(Checks& checks, Execution& execution, Random& random) {
  constexpr Index size = 1031;
  const Gaussian gaussian(1);
  const Discrete labels;
  const MatrixXd tails = draw(size, 1, random).cwiseInverse();
  const MatrixXd tight = tails / 100;
  const MatrixXd spread = draw(size, 1, random) * -300;
  const MatrixXd codes = draw(size, 1, random, 40);
  const MatrixXd few = draw(size, 2, random, 3);
  const std::array<std::array<Variable, 2>, 4> cases{{{{{tails, &gaussian}, {spread, &gaussian}}},
                                                      {{{tight, &gaussian}, {tails, &gaussian}}},
                                                      {{{codes, &labels}, {tight, &gaussian}}},
                                                      {{{few, &gaussian}, {codes, &gaussian}}}}};
  for (const auto& [x, y] : cases) {
    for (const Form form : {Form::biased, Form::unbiased}) {
      const Terms terms{.form = form, .weights = {}};
      checks.near(dependence(x, y, {terms}, execution).correlation(),
                  dependence(x, y, {terms, Algorithm::pairs}, execution).correlation(),
                  "a route for many rows");
    }
  }
}

void one_block_is_exact(Checks& checks, Execution& execution, Random& random) {
  const Euclidean squared(2);
  for (const Index size : {9, 193}) {
    const MatrixXd x = draw(size, 2, random);
    const MatrixXd y = x + draw(size, 2, random);
    const Buffer<Row> order = row_range(0, size, execution);
    const Blocks blocks({x, &squared}, {y, &squared}, order.span(), 1);
    const BlockMeans means = block_means(blocks, true, execution);
    const Options unbiased{.terms = {.form = Form::unbiased, .weights = {}}};
    const double exact =
        dependence({x, &squared}, {y, &squared}, unbiased, execution).covariance().to_double();
    checks.near(means.products(0, 0) - (2 * means.products(1, 0)) + means.products(2, 0), exact,
                "the means of a block");
    checks.near(4 * means.linear, exact, "the control variate");
    const Influence influence = block_influence(blocks, {{1, 0, 0}, {}, {}}, execution);
    checks.near(influence.variances[0], 4 * linear_covariance(x, x, execution).value,
                "the variance of a block");
  }
}

void engines_agree(Checks& checks, Execution& execution, Random& random) {
  const Euclidean line;
  const Euclidean squared(2);
  const Euclidean rough(0.5);
  const Discrete labels;
  const Genotype genotype(3);
  const Laplace laplace(0.5);
  const Gaussian gaussian(2);
  const Manhattan manhattan;
  for (const Index size : edge_sizes) {
    const MatrixXd column = draw(size, 1, random);
    const MatrixXd counts = draw(size, 1, random, 3);
    const MatrixXd codes = draw(size, 1, random, 40);
    MatrixXd wide = draw(size, 17, random);
    wide(1, 0) = 1e4;
    const std::array<Variable, 9> variables{{{column, &line},
                                             {counts, &line},
                                             {codes, &labels},
                                             {counts, &genotype},
                                             {column, &laplace},
                                             {wide, &squared},
                                             {wide, &rough},
                                             {wide, &gaussian},
                                             {wide, &manhattan}}};
    VectorXd weights = draw(size, 1, random).array() + 0.1;
    weights /= weights.mean();
    const Weights weighted(weights.data(), size);
    for (const Terms terms : {Terms{}, Terms{Form::unbiased, {}}, Terms{Form::biased, weighted}}) {
      const Options fast{.terms = terms};
      const Options slow{.terms = terms, .algorithm = Algorithm::pairs};
      for (const Variable& x : variables) {
        for (const Variable& y : std::span(variables).first(6)) {
          // Where the pairs are the only engine, the comparison is of the two orders.
          checks.near(dependence(x, y, fast, execution).correlation(),
                      dependence(y, x, slow, execution).correlation(), "dependence");
        }
        if (!use_summaries(std::array{x, variables[2]}, Algorithm::automatic)) continue;
        checks.near(energy_distance(x, size / 2, fast, execution).to_double(),
                    energy_distance(x, size / 2, slow, execution).to_double(), "energy", 1e-8);
      }
    }
    const std::array<ShiftedVariable, 2> two{{{variables[4], {}}, {variables[7], {}}}};
    checks.near(
        joint_hsic(KernelSources(two, execution).sources(), {}, execution).statistic.to_double(),
        dependence(variables[4], variables[7], {}, execution).covariance().to_double(),
        "joint HSIC");
  }
}

void wide_rows(Checks& checks, Execution& execution, Random& random) {
  const Euclidean metric;
  for (const auto& [size, width] : {std::pair{3, 16}, {9, 777}, {130, 67}, {201, 261}}) {
    MatrixXd by_columns = draw(size, width, random).cast<float>().cast<double>();
    by_columns.row(size - 1) = by_columns.row(0);
    const RowMatrix by_rows = by_columns;
    const Eigen::Matrix<float, -1, -1, Eigen::RowMajor> floats = by_rows.cast<float>();
    const MatrixXd expected = MatrixXd::NullaryExpr(
        size, size, [&](Index i, Index j) { return (by_rows.row(i) - by_rows.row(j)).norm(); });
    for (const DataView data : {DataView(by_columns), DataView(by_rows), DataView(floats)}) {
      checks.that(NormMatrix::of(data, Form::literal, execution).has_value(), "one product");
      for (const auto& source : {metric.pairs(data, Form::literal, execution),
                                 metric.every_pair(data, Form::literal, execution)}) {
        RowMatrix found(size, size);
        store_pairs(*source, 0, found, execution, {.factor = std::exp2(source->log2_unit())});
        checks.near((found - expected).cwiseAbs().maxCoeff(), 0, "wide rows");
      }
    }
    checks.near(
        energy_distance({by_rows, &metric}, size / 2, {}, execution).to_double(),
        energy_distance(StoredVariable({floats, &metric}, Form::biased, execution).variable(),
                        size / 2, {}, execution)
            .to_double(),
        "stored pairs");
  }
}

void information(Checks& checks, Execution& execution, Random& random) {
  for (const Index size : {1001, 9000}) {
    for (const int levels : {0, 8}) {
      const MatrixXd x = draw(size, 2, random, levels);
      const MatrixXd y = draw(size, 1, random, levels);
      const MatrixXd z = draw(size, 1, random, 2);
      checks.near(mutual_information({x}, {y}, Measurement{z, true}, 3, execution), 0, "MI", 0.1);
      checks.near(kl_divergence({x}, size / 2, 3, execution), 0, "KL", 0.1);
      checks.near(entropy({y}, 3, execution), std::log(std::max(levels, 1)), "entropy", 0.1);
    }
  }
}

void matrices(Checks& checks, Execution& execution, Random& random) {
  const MatrixXd x = draw(1100, 2, random);
  // The median distance in the unit square is 0.512.
  checks.near(median_distance<SquaredNorm>(x, {}, execution), 0.512, "bandwidth", 0.02);
  RowMatrix distances(131, 131);
  store_pairs(*Euclidean().pairs(x, Form::literal, execution), 0, distances, execution);
  checks.that(is_negative_type(distances, 1e-10, execution), "negative type");
  distances = distances.array().cube();
  checks.that(!is_negative_type(distances, 1e-10, execution), "not negative type");
  distances(130, 7) = std::nan("");
  checks.that(first_non_finite(distances, false, execution) == std::pair<Index, Index>(130, 7),
              "NaN");
}

void eigensystems(Checks& checks, Random& random) {
  for (const Index size : {1, 2, 3, 8, 65}) {
    const MatrixXd any = draw(size, size, random);
    const MatrixXd ones = MatrixXd::Ones(size, size);
    const MatrixXd identity = MatrixXd::Identity(size, size);
    for (const MatrixXd& matrix :
         {cross_product(any, any), ones, identity, MatrixXd(0 * ones), MatrixXd(identity - ones)}) {
      for (const double unit : {1.0, 0x1p-900, 0x1p900}) {
        const Eigensystem found(unit * matrix);
        MatrixXd residual = product(matrix, found.vectors);
        for (Index k = 0; k < size; ++k)
          residual.col(k) -= found.values[k] / unit * found.vectors.col(k);
        checks.near(residual.norm(), 0, "eigenvectors", 1e-11);
        checks.near((cross_product(found.vectors, found.vectors) - identity).norm(), 0,
                    "orthonormal", 1e-12);
        checks.that(std::is_sorted(found.values.begin(), found.values.end()), "ascending");
      }
    }
  }
}

void choice_of_procedure(Checks& checks) {
  using enum Procedure;
  const TestOptions fixed{.method = Method::permutation};
  const TestOptions thrifty{.budget = 1e5};
  const auto adaptive = [](PermutationCosts costs, double log_bound) {
    return plan_adaptive(costs, log_bound, {}).procedure;
  };
  struct Case {
    std::string_view what;
    Procedure found;
    Procedure expected;
  };
  for (const auto& [what, found, expected] : std::initializer_list<Case>{
           {"few arrangements", exact_procedure(1e5, 0, 2e7), listing},
           {"far fewer tables", exact_procedure(1e7, 1e3, 2e7), tables},
           {"no tables", exact_procedure(1e7, unaffordable, 2e7), listing},
           {"too many of both", exact_procedure(3e7, 3e7, 2e7), none},
           {"as many as were asked for", plain_procedure(1000, 1e9, fixed), listing},
           {"more than were asked for", plain_procedure(1001, 1, fixed), grid},
           {"few and costly", plain_procedure(200, 1e9, {}), listing},
           {"many and cheap", plain_procedure(1e5, 100, {}), listing},
           {"the same on a small budget", plain_procedure(1e5, 100, thrifty), sequential},
           {"many and costly", plain_procedure(201, 1e9, {}), sequential},
           {"cheap swaps", adaptive({1e4, 1e4, 1e4}, 0), splitting},
           {"no swaps", adaptive({1e4, 1e4, unaffordable}, 0), sequential},
           {"too costly to start splitting", adaptive({1e7, 1e7, 1e4}, 0), sequential},
           {"cheap grids", adaptive({1e7, 1e5, unaffordable}, 0), staged_grids},
           {"grids that save little time", adaptive({1e5, 1e3, unaffordable}, 0), sequential},
           {"a bound within reach", adaptive({1e4, 1e4, 1e4}, -20), splitting},
           {"a bound beyond reach", adaptive({1e4, 1e4, unaffordable}, -20), bound},
           {"a negligible bound", adaptive({1e4, 1e4, 1e4}, -30), bound}})
    checks.that(found == expected, what);

  const ClassCounts binary{.counts = {500, 500}, .least_active = 500};
  const ClassCounts distinct{.counts = {}, .least_active = 500};
  checks.that(may_list(binary, binary, 1000, 2e7), "a 2-by-2 table");
  checks.that(may_list({.counts = {999, 1}, .least_active = 1}, distinct, 1000, 2e7), "a rare row");
  checks.that(!may_list(binary, distinct, 1000, 2e7), "nothing to list");
}

void choice_of_evaluator(Checks& checks) {
  using enum Evaluation;
  const VariableTraits line{.structure = {.kind = Structure::Kind::line}};
  const VariableTraits wide{.cols = 20, .stored_cols = 20};
  const VariableTraits many{.cols = 20, .stored_cols = 20, .classes = 2000};
  const VariableTraits binary{.structure = line.structure, .classes = 2};
  const VariableTraits narrow{.cols = 2, .stored_cols = 2};
  struct Case {
    std::string_view what;
    Workload work;
    Evaluation expected;
  };
  for (const auto& [what, work, expected] : std::initializer_list<Case>{
           {"short lines", {.size = 30, .x = line, .y = line}, stored},
           {"long lines", {.size = 1000, .x = line, .y = line}, summaries},
           {"lines that cancel", {.size = 1000, .x = line, .y = line, .cancels = true}, stored},
           {"wide rows", {.size = 1000, .x = wide, .y = wide}, stored},
           {"too many to store", {.size = 3000, .x = wide, .y = wide}, recomputing},
           {"a grid", {.size = 3000, .x = wide, .y = wide, .cells = 1000}, grid},
           {"out of the cache", {.size = 2500, .x = narrow, .y = narrow}, recomputing},
           {"the U form", {.size = 2500, .x = narrow, .y = narrow, .form = Form::unbiased}, stored},
           {"equal groups",
            {.size = 2000, .x = binary, .y = many, .active = 1000},
            quadratic_forms},
           {"a small group", {.size = 9000, .x = binary, .y = many, .active = 20}, small_class},
           {"a small group and a table",
            {.size = 2000, .x = binary, .y = many, .active = 20, .entry_cost = 0.75},
            active_pairs}})
    checks.that(choose_evaluator(work) == expected, what);
}

void hypothesis_tests(Checks& checks, Execution& execution, Random& random) {
  const Euclidean metric;
  const VectorXd few{{0, 1, 3, 6, 10, 15}};
  const VectorXd other{{2, 0, 5, 1, 9, 7}};
  checks.near(independence_test({few, &metric}, {other, &metric}, {}, execution).p.fraction,
              98.0 / 720, "exact p");

  for (const auto& [cols, levels] : {std::pair{1, 0}, {1, 3}, {3, 0}, {17, 0}}) {
    const MatrixXd x = draw(197, cols, random, levels);
    const MatrixXd y = draw(197, std::min(cols, 2), random);
    const std::array<Index, 3> sizes{90, 7, 100};
    const RowCodes thirds = code_rows(draw(197, 1, random, 3), execution);
    const auto agree = [&](const auto& test) {
      for (const RowCodes* strata : {static_cast<const RowCodes*>(nullptr), &thirds}) {
        const auto p = [&](Method method, Index resamples) {
          return std::exp(test({.method = method, .resamples = resamples, .strata = strata}).p.log);
        };
        const double expected = p(Method::permutation, 1400);
        checks.near(p(Method::spectral, 0), expected, "spectral", 0.05);
        checks.near(p(Method::automatic, 0), expected, "the default", 0.15);
      }
    };
    agree([&](const TestOptions& options) {
      return independence_test({x, &metric}, {y, &metric}, options, execution);
    });
    agree([&](const TestOptions& options) {
      return homogeneity_test({x, &metric}, sizes, options, execution);
    });
  }

  const MatrixXd x = draw(13, 1, random);
  const MatrixXd y = x + (0.2 * draw(13, 1, random));
  const MatrixXd z = draw(13, 1, random, 2);
  const Variable a{x, &metric};
  const Variable b{y, &metric};
  const Variable c{z, &metric};
  const Gaussian kernel(0.5);
  const std::array<ShiftedVariable, 3> three{
      {{{x, &kernel}, {}}, {{y, &kernel}, {}}, {{x, &kernel}, {}}}};
  const TestOptions brief{.resamples = 300};
  checks.that(independence_test(a, b, {}, execution).p.route == Route::splitting, "splitting");
  checks.near(std::exp(independence_test(c, c, {}, execution).p.log), 0, "table", 0.02);
  checks.near(partial_test({a, b, c}, brief, execution).p.fraction, 0, "partial", 0.02);
  checks.near(joint_test(three, brief, execution).p.fraction, 0, "joint", 0.05);
  checks.near(information_test({x}, {y}, Measurement{z, true}, 3, brief, execution).p.fraction, 0,
              "MI", 0.05);
}

void cancellation(Checks& checks, Random& random) {
  struct Interrupted : std::exception {};
  Execution execution(2, [] { throw Interrupted(); });
  const MatrixXd x = draw(300'000, 2, random);
  const Euclidean metric;
  bool interrupted = false;
  try {
    dependence({x, &metric}, {x, &metric}, {}, execution);
  } catch (const Interrupted&) {
    interrupted = true;
  }
  checks.that(interrupted, "cancellation");
}

}  // namespace

void run_all(Checks& checks) {
  Execution execution(2);
  Random random(0, 0);
  known_answers(checks, execution);
  sorting(checks, execution, random);
  schedule(checks);
  engines_agree(checks, execution, random);
  wide_rows(checks, execution, random);
  information(checks, execution, random);
  matrices(checks, execution, random);
  choice_of_procedure(checks);
  choice_of_evaluator(checks);
  hypothesis_tests(checks, execution, random);
  cancellation(checks, random);
  eigensystems(checks, random);
  large_routes_agree(checks, execution, random);
  one_block_is_exact(checks, execution, random);
}
