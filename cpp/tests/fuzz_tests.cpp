// Seeded random input for the genome scan and the functions of many columns. Every buffer has its
// exact size, so that the sanitizers see a read past its end.
#include "checks.hpp"
#include "depstat/depstat.hpp"

namespace {

using namespace depstat;
using Eigen::MatrixXd;
using Eigen::VectorXd;
using genetics::PackedGenotypes;
using genetics::Scan;

constexpr double missing = std::numeric_limits<double>::quiet_NaN();

/// Any byte is valid, also in the padding. Most variants are thinned to rare calls.
std::vector<std::uint8_t> random_calls(Index variants, Index samples, Random& random) {
  const Index row_bytes = ceil_div(samples, 4);
  std::vector<std::uint8_t> bytes(variants * row_bytes);
  for (Index v = 0; v < variants; ++v) {
    const double share = std::array{1.0, 0.5, 0.1, 0.0}[random.below(4)];
    const auto usual = static_cast<std::uint64_t>(0x55 * random.below(4));
    for (std::uint8_t& byte : std::span(bytes).subspan(v * row_bytes, row_bytes))
      byte = static_cast<std::uint8_t>(random.uniform() < share ? random.bits() : usual);
  }
  return bytes;
}

/// A trait of a few levels, whose one feature is its centred value.
void add_trait(Scan& scan, const std::vector<Row>& used, const VectorXd& levels, Index strata,
               Index covariates, Random& random) {
  const Index size = std::ssize(used);
  const genetics::Table centred = (levels.array() - levels.mean()).transpose();
  std::vector<Row> labels(size);
  const Index count = static_cast<Index>(levels.maxCoeff()) + 1;
  genetics::Cells::Inputs table{.of_position = {},
                                .groups = {},
                                .sizes = Eigen::ArrayXd::Zero(strata * count),
                                .means = genetics::Table(2, strata * count),
                                .steps = Eigen::ArrayXd::Ones(2)};
  for (Index p = 0; p < size; ++p) {
    labels[p] = p % strata;
    table.sizes[table.of_position.emplace_back((labels[p] * count) +
                                               static_cast<Index>(levels[p]))] += 1;
  }
  for (Index cell = 0; cell < strata * count; ++cell) {
    table.groups.push_back(cell / count);
    table.means.col(cell) = static_cast<double>(cell % count) - levels.mean();
  }
  const genetics::Design& design = scan.designs.emplace_back(
      genetics::Design::Inputs{
          used, labels, std::vector<bool>(strata), {}, draw(covariates, size, random), centred},
      scan.samples, 2, scan.columns);
  std::vector<Row> order(size);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](Row p) { return levels[p]; });
  std::vector<double> sorted(levels.begin(), levels.end());
  std::ranges::sort(sorted);
  genetics::Cells own(table, design, scan.columns);
  const genetics::FeatureSet feature = own.set(0, 1, true);
  const genetics::FeatureSet response = own.set(1, 2, false);
  scan.traits.push_back({.response = genetics::Response{},
                         .features = {genetics::Features::Values(centred.cast<float>()),
                                      std::array{1e-6}, 2, design, scan.columns},
                         .cells = std::move(own),
                         .values = {sorted, order, 0, sorted.back(), design},
                         .location = feature,
                         .spread = feature,
                         .distance = feature,
                         .mean = response,
                         .has_exact_dcor = true,
                         .needs_exact_dcor = true});
  scan.columns.finish();
}

/// dCor and the slope are compared only without strata and covariates.
void check_scan(Checks& checks, const Scan& scan, const std::vector<Row>& used,
                const VectorXd& trait, bool is_plain, Execution& execution, Random& random) {
  const Index variants = 1 + random.below(random.below(8) == 0 ? 40 : 6);
  const auto bytes = random_calls(variants, scan.samples, random);
  const PackedGenotypes packed{bytes.data(), variants, scan.samples};
  MatrixXd table(variants, genetics::field_names.size());
  scan.run(packed, table.data(), execution);
  const Euclidean metric;
  for (Index v = 0; v < variants; ++v) {
    const auto found = [&](std::string_view name) {
      return table(v,
                   std::ranges::find(genetics::field_names, name) - genetics::field_names.begin());
    };
    std::vector<double> counts;
    std::vector<double> values;
    for (Index p = 0; p < trait.size(); ++p) {
      const double count = std::array{2.0, missing, 1.0, 0.0}[packed.code(v, used[p])];
      if (std::isnan(count)) continue;
      counts.push_back(count);
      values.push_back(trait[p]);
    }
    const auto x = VectorXd::Map(counts.data(), std::ssize(counts));
    const auto y = VectorXd::Map(values.data(), std::ssize(values));
    checks.near(found("N_0") + found("N_1") + found("N_2"), static_cast<double>(x.size()),
                "called samples");
    if (x.size() > 0) checks.near(found("A1_FREQ"), x.mean() / 2, "allele frequency");
    if (found("OUTCOME") >= static_cast<double>(genetics::Outcome::no_calls)) continue;
    checks.that(found("P") <= 0 && found("P_ADD") <= 0 && found("DCOR") >= 0 && found("DCOR") <= 1,
                "a tested variant");
    if (!is_plain) continue;
    checks.near(std::pow(found("DCOR"), 2),
                dependence({x, &metric}, {y, &metric}, {}, execution).correlation(), "scan");
    const VectorXd centred = x.array() - x.mean();
    checks.that(std::abs(found("BETA") - (centred.dot(y) / centred.squaredNorm())) < 1e-8, "slope");
  }
}

/// Half of the variants have only whole dosages.
void check_dosages(Checks& checks, const Scan& scan, const std::vector<Row>& used,
                   const VectorXd& trait, Execution& execution, Random& random) {
  using genetics::dosage_unit;
  const Index variants = 1 + random.below(6);
  const Index sides = 1 + random.below(2);
  std::vector<std::uint16_t> stored(variants * sides * scan.samples);
  for (Index k = 0; k < std::ssize(stored); ++k) {
    const Index step = k / (sides * scan.samples) % 2 == 0 ? 1 : dosage_unit;
    const Index dosage = step * random.below((Index{2} * dosage_unit / step) + 1);
    stored[k] = random.below(20) == 0 ? genetics::no_dosage : static_cast<std::uint16_t>(dosage);
  }
  const genetics::Dosages dosages{stored.data(), variants, sides, scan.samples};
  MatrixXd table(variants, genetics::field_names.size());
  scan.run(dosages, table.data(), execution);
  const Index slope = std::ranges::find(genetics::field_names, std::string_view("BETA")) -
                      genetics::field_names.begin();
  for (Index v = 0; v < variants; ++v) {
    std::array<double, 5> sums{};
    for (Index p = 0; p < trait.size(); ++p) {
      if (dosages.row(v)[used[p]] == genetics::no_dosage) continue;
      const double x = static_cast<double>(dosages.row(v)[used[p]]) / dosage_unit;
      const std::array terms{1.0, x, trait[p], x * x, x * trait[p]};
      std::ranges::transform(sums, terms, sums.begin(), std::plus());
    }
    const auto [n, x, y, xx, xy] = sums;
    checks.that(std::abs(table(v, slope) - (((n * xy) - (x * y)) / ((n * xx) - (x * x)))) < 1e-8,
                "slope of a dosage");
  }
}

/// Both kinds of product of a mixed model's genotypes add up to the same.
void panels(Checks& checks, Execution& execution, Random& random) {
  for (Index samples = 60; samples < 400; samples += 37) {
    std::vector<Row> used(samples);
    std::iota(used.begin(), used.end(), 0);
    used.erase(used.begin() + random.below(samples));
    const auto bytes = random_calls(90, samples, random);
    genetics::Panel panel(used, samples);
    std::vector<genetics::ByGenotype> counts;
    for (Index v = 0; v < 90; ++v) {
      const auto own = panel.add({bytes.data(), 90, samples}, v, 1, 1e9);
      if (genetics::total(own) > 0) counts.push_back(own);
    }
    const VectorXd ones = VectorXd::Ones(panel.samples());
    const VectorXd factors = draw(panel.variants(), 1, random);
    VectorXd copies(panel.variants());
    VectorXd sums(panel.samples());
    panel.sum_over_samples(ones.data(), 1, 1, copies.data(), execution);
    panel.sum_over_variants(factors.data(), 1, 1, sums.data(), execution);
    for (Index v = 0; v < panel.variants(); ++v)
      checks.near(copies[v], genetics::sides_of(counts[v])[0], "a panel's copies");
    checks.that(std::abs(sums.sum() / copies.dot(factors) - 1) < 1e-3, "a panel's sums");
  }
}

void scans(Checks& checks, Execution& execution, Random& random) {
  for (Index size = 30; size < 30 + 64; ++size) {
    for (const auto test : {genetics::Test::omnibus, genetics::Test::dcov, genetics::Test::mean}) {
      Scan scan(size + (random.below(16) == 0 ? 4096 : 0), {.test = test});
      std::vector<Row> used(scan.samples);
      std::iota(used.begin(), used.end(), 0);
      if (size % 3 > 0) used.erase(used.begin() + random.below(size));
      const Index strata = size % 5 == 0 ? 3 : 1;
      const Index covariates = test == genetics::Test::dcov ? 0 : size % 4;
      VectorXd levels(used.size());
      for (double& level : levels) level = static_cast<double>(random.below(1 + random.below(5)));
      add_trait(scan, used, levels, strata, covariates, random);
      check_scan(checks, scan, used, levels, strata == 1 && covariates == 0, execution, random);
      if (strata == 1 && covariates == 0)
        check_dosages(checks, scan, used, levels, execution, random);
    }
  }
}

/// Columns that are dense, mostly zero, of few values, or all zero.
MatrixXd random_table(Index rows, Index cols, Random& random) {
  MatrixXd table(rows, cols);
  for (auto column : table.colwise()) {
    const double share = std::array{1.0, 1.0, 0.3, 0.1, 0.0}[random.below(5)];
    const int levels = std::array{0, 0, 3}[random.below(3)];
    column = (draw(rows, 1, random).array() < share).select(draw(rows, 1, random, levels), 0);
  }
  return table;
}

template <class Position>
struct CompressedColumns {
  std::vector<std::int64_t> starts{0};
  std::vector<Position> rows;
  VectorXd values;

  explicit CompressedColumns(const MatrixXd& table)
      : rows((table.array() != 0).count()), values(std::ssize(rows)) {
    Index next = 0;
    for (const auto column : table.colwise()) {
      for (Index i = 0; i < table.rows(); ++i) {
        if (column[i] == 0) continue;
        rows[next] = static_cast<Position>(i);
        values[next++] = column[i];
      }
      starts.push_back(next);
    }
    starts.shrink_to_fit();
  }
};

/// The screen, the matrix and the networks of a table must tell of the same scores.
void check_table(Checks& checks, const Table& table, const MatrixXd& x, const Measure& measure,
                 Execution& execution) {
  const Index count = x.cols();
  const TestOptions test{.budget = 1e5};
  const Column first{.data = x.col(0), .geometry = table.for_numbers};
  const Assessments found = screen(table, first, measure, nullptr, &test, execution);
  RowMatrix matrix(count, count);
  pairwise(table, nullptr, measure, matrix, execution);
  for (Index k = 1; k < count; ++k) {
    if (found.statuses[k] != static_cast<std::uint8_t>(Status::tested)) continue;
    checks.near(matrix(0, k), found.scores[k], "pairwise");
    checks.that(found.p.logs[k] <= 0, "a screen's p-value");
  }
  for (const Network& network : {nearest_features(table, measure, 2, execution),
                                 strongest_pairs(table, nullptr, measure, 5, {}, execution)}) {
    for (const Edge& edge : network.edges)
      checks.near(edge.score, matrix(edge.source, edge.target), "an edge");
  }
}

void tables(Checks& checks, Execution& execution, Random& random) {
  const Euclidean metric;
  const Gaussian kernel(0.5);
  const std::array<Measure, 3> measures{{{}, {.form = Form::unbiased}, {.neighbours = 3}}};
  for (const Index rows : {4, 5, 7, 8, 9, 15, 17, 31, 33, 63, 65, 129}) {
    MatrixXd x = random_table(rows, 2 + random.below(9), random);
    x.col(0) = draw(rows, 1, random);
    Table table{.dense = x, .for_numbers = &metric};
    if (random.below(3) == 0) table.for_numbers = &kernel;
    const Measure& measure = measures[random.below(3)];
    check_table(checks, table, x, measure, execution);

    const CompressedColumns<Row> sparse(x);
    table.dense = {};
    table.sparse = {rows, sparse.values, sparse.rows.data(), sparse.starts};
    check_table(checks, table, x, measure, execution);

    x(random.below(rows), 1) = missing;
    check_table(checks, {.dense = x, .for_numbers = &metric, .may_lack = true}, x, measure,
                execution);
  }
}

/// Row-major tables whose blocks cross the edges of bands and chunks.
void transposed_tables(Checks& checks, Execution& execution, Random& random) {
  using Floats = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  const Euclidean metric;
  for (const auto& [rows, cols] : {std::pair{33, 301}, {70'001, 3}}) {
    const Floats table =
        Floats::NullaryExpr(rows, cols, [&] { return static_cast<float>(random.uniform()); });
    const VectorXd y = table.col(cols - 1).cast<double>();
    const Table columns{.dense = table, .for_numbers = &metric};
    const auto scores =
        screen(columns, {.data = y, .geometry = &metric}, {}, nullptr, nullptr, execution).scores;
    checks.near(scores[cols - 1], 1, "a column against itself");
  }
}

void comparisons(Checks& checks, Execution& execution, Random& random) {
  const Euclidean metric;
  for (const auto& [size, cols] : {std::pair<Index, Index>{9, 1}, {33, 3}, {65, 1}, {67, 17}}) {
    MatrixXd x = random_table(size, cols, random);
    x.col(0) = draw(size, 1, random);
    const CompressedColumns<std::int32_t> stored(x.transpose());
    const SparseRows sparse({stored.starts, stored.rows.data(), stored.values, cols}, execution);
    const SparseGeometry geometry(sparse, metric);
    const auto codes = Eigen::VectorX<Row>::Map(sparse.codes().data(), size);

    std::vector<Row> rows(size);
    std::iota(rows.begin(), rows.end(), 0);
    const std::vector<Index> bounds{0, 2, size / 2, size};
    const Groups groups{rows, bounds};
    const RowCodes strata = code_values(
        generate<double>(size, execution, [](Index i) { return i % 2; }).span(), execution);
    const double expected = energy_distance({x.bottomRows(size - 2), &metric}, (size / 2) - 2,
                                            {.terms = {Form::unbiased, {}}}, execution)
                                .to_double();
    for (const Variable& whole : {Variable{x, &metric}, Variable{codes, &geometry}}) {
      MatrixXd matrix(3, 3);
      group_matrix(whole, groups, Form::unbiased, matrix, execution);
      checks.near(matrix(1, 2), expected, "the matrix of groups");
      const TestOptions test{.budget = 1e5};
      for (const RowCodes* within : {static_cast<const RowCodes*>(nullptr), &strata}) {
        std::vector<double> found(2);
        const PValues p = compare_groups(whole, {rows, std::span(bounds).first(3)}, groups[2],
                                         Form::unbiased, within, &test, found.data(), execution);
        if (within == nullptr) checks.near(found[1], expected, "a group and the reference");
        checks.that(p.logs[1] <= 0, "a group's p-value");
      }
    }
  }
}

}  // namespace

void run_fuzz(Checks& checks) {
  Execution execution(2);
  Random random(0, 1);
  scans(checks, execution, random);
  panels(checks, execution, random);
  tables(checks, execution, random);
  comparisons(checks, execution, random);
  transposed_tables(checks, execution, random);
}
