"""Distances as a response: the table, its p-values, its inputs and the subcommand."""

import io
import itertools
import pickle
import sys
import tracemalloc
import types
import zipfile

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx
from scipy import stats
from scipy.sparse import csr_matrix
from scipy.spatial.distance import cdist, pdist, squareform

import depstat as ds
from depstat import reference
from depstat._cli import main
from depstat._features.linear import Groups
from depstat._permanova import gram
from depstat._permanova.layout import Layout, indicators
from depstat._permanova.model import Model, unit_columns
from depstat._permanova.residuals import PairResiduals
from depstat._permanova.shuffles import PseudoF, Studentised, permutations

X = np.transpose([[0, 1, 3, 6, 10, 15, 2, 0, 5, 1, 9, 7], [1, 4, 2, 8, 5, 7, 2, 5, 9, 14, 20, 4]])
IDS = [f"s{k}" for k in range(12)]
DESIGN = pd.DataFrame(
    {"a": list("pppqqqqrrrrr"), "b": list("uv" * 6), "z": [3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8]}, IDS
)
QUICK = {"n_resamples": 99, "rng": 0}


def dummies(labels):
    return pd.get_dummies(labels).to_numpy(float)


def table(result):
    return np.column_stack([result.df, result.sum_of_squares, result.statistic])


def read_dune(folder):
    return [
        pd.read_csv(folder / "dune" / name, index_col=0) for name in ("dune.csv", "dune_env.csv")
    ]


def test_dune_is_as_in_vegans_manual(data_folder):
    species, sites = read_dune(data_folder)
    result = ds.permanova(species, sites, formula="Management * A1", metric="braycurtis", **QUICK)
    t = result.to_frame()
    assert list(t.index) == ["Management", "A1", "Management:A1", "Residual", "Total"]
    assert list(t.df) == [3, 1, 3, 12, 19]
    assert_allclose(t.sum_of_squares[:4], [1.4686, 0.4409, 0.5892, 1.8004], atol=5e-5)
    assert_allclose(t.r2[:3], [0.34161, 0.10256, 0.13705], atol=5e-6)
    assert_allclose(t.statistic[:3], [3.2629, 2.9387, 1.3090], atol=5e-5)


def test_two_meadows_that_carry_a_slope_do_not_hide_it(data_folder):
    # adonis2(dune ~ A1, dune.env) gives about 0.005.
    species, sites = read_dune(data_folder)
    assert ds.permanova(species, sites.A1, metric="braycurtis", rng=0).pvalue[0] < 0.01


def test_terms_and_margins_are_vegans():
    # vegan 2.6-4: adonis2(X ~ a * b + z, DESIGN, method = "bray", by = ...)
    options = {"formula": "a * b + z", "metric": "braycurtis", **QUICK}
    terms, margin = (ds.permanova(X, DESIGN, by=by, **options) for by in ("terms", "margin"))
    assert list(terms.terms[:4]) == ["a", "b", "z", "a:b"]
    assert_allclose(terms.statistic[:4], [2.124785127, 0.833814182, 1.105311357, 0.894817867])
    assert list(margin.terms) == ["z", "a:b", "Residual", "Total"]
    assert_allclose(margin.sum_of_squares, [0.14429650691, 0.228299928, 0.637839098, 1.655617454])


@pytest.mark.parametrize(
    ("exponent", "between", "within", "ratio"),
    [(1, 13.8915166316, 35.5923735007, 1.75632638944), (0.5, 3.60559407, 12.2219496, 1.32754379)],
)
def test_energy_analysis_is_discos(exponent, between, within, ratio):
    # energy 1.7-11: disco(X, factor(DESIGN$a), index = exponent, R = 0)
    result = ds.permanova(X, DESIGN.a, exponent=exponent, **QUICK)
    assert_allclose([*result.sum_of_squares[:2], result.statistic[0]], [between, within, ratio])


@pytest.mark.parametrize("by", ["terms", "margin"])
@pytest.mark.parametrize(
    ("metric", "definition"),
    [
        ("manhattan", reference.manhattan),
        ("braycurtis", reference.braycurtis),
        (ds.Gaussian(2).to_metric(), lambda x: 2 - 2 * reference.gaussian(x, 2)),
        (cdist, reference.euclidean),
    ],
)
def test_table_follows_the_definition(rng, monkeypatch, metric, definition, by):
    monkeypatch.setattr(gram, "STORED_ROWS", 0)
    data, z = rng.gamma(2, size=(230, 3)), rng.normal(size=230)
    design = {"a": np.where(z > 1, "x", rng.choice(["y", "w"], 230)), "z": z}
    result = ds.permanova(data, design, metric=metric, by=by, exponent=1.5, method="spectral")
    terms = [dummies(design["a"]), z]
    expected = reference.permanova(data, terms, metric=definition, by=by, exponent=1.5)
    assert_allclose(table(result), expected, rtol=1e-9)


def test_offsets_and_units_change_nothing():
    plain = ds.permanova(X, DESIGN, **QUICK)
    moved = ds.permanova((X + 1e9) * 2.0**-400, DESIGN.assign(z=DESIGN.z + 2**60), **QUICK)
    assert_allclose(moved.statistic, plain.statistic)
    assert_array_equal(moved.pvalue, plain.pvalue)


def test_sums_under_permutations_follow_the_definition(rng):
    """Over several tiles, with large strata and small ones."""
    n = 420
    data, z, a = rng.normal(size=(n, 4)), rng.normal(size=(n, 1)), rng.integers(3, size=n)
    strata = rng.permutation(np.maximum(np.arange(n) // 3, 50 + np.arange(n) % 2))
    layout = Layout(Groups(n, strata[None]), mixed=True)
    matrix, _ = gram.gram_of(lambda i, j: cdist(data[i], data[j]) / 16, 1, layout, 1)
    blocks = [unit_columns(block[layout.order]) for block in (z, dummies(a))]
    model = Model.within_strata(layout, blocks, False)
    q, basis = model.effects[1], model.basis @ model.without(model.effects[1])
    residuals = PairResiduals(matrix, basis, matrix.times(basis))

    fixed = np.hstack([dummies(strata), z])[layout.order]
    clear = np.eye(n) - fixed @ np.linalg.pinv(fixed)
    g = clear @ matrix.times(np.eye(n)) @ clear
    orders = permutations(layout.strata, 3, rng)
    assert (layout.strata.codes[orders] == layout.strata.codes).all()
    units = indicators(layout.units.codes, np.arange(len(layout.units)))
    assert_allclose(residuals.unit_gram(q), units.T @ (q @ q.T * g) @ units, atol=1e-12)

    hat, whole = q @ q.T, np.eye(n) - clear + q @ q.T
    ratios = [
        (hat[o][:, o] * g).sum() / 2 / (g.trace() - (whole[o][:, o] * g).sum()) * clear.trace()
        for o in orders
    ]
    assert_allclose(PseudoF(residuals, q, model.effects[0]).under(orders), ratios)

    g -= clear @ np.diag(g.diagonal() / clear.diagonal()) @ clear
    scales = np.sqrt((1 - 1 / layout.strata.sizes[layout.strata.codes]) / clear.diagonal())
    for order, found in zip(orders, Studentised(residuals, q, None).under(orders), strict=True):
        terms = hat[order][:, order] * g * np.outer(scales, scales)
        excess = terms.sum() - hat.diagonal()[order] @ (g.diagonal() / clear.diagonal())
        np.fill_diagonal(terms, 0)
        assert found == approx(excess / np.sqrt(2 * np.square(terms).sum()), rel=1e-5)


@pytest.mark.parametrize(("n", "levels"), [(7, 2), (421, 9)])
def test_a_lone_factor_has_the_same_sums_by_its_own_route(rng, n, levels):
    data, codes, layout = (
        rng.normal(size=(n, 4)),
        np.arange(n) ** 2 % 19 % levels,
        Layout(Groups(n)),
    )
    matrix, _ = gram.gram_of(lambda i, j: cdist(data[i], data[j]), 1, layout, 1)
    basis = layout.large_strata
    q = Model(basis, [unit_columns(dummies(codes))], False).effects[0]
    residuals = PairResiduals(matrix, basis, matrix.times(basis))
    orders = permutations(layout.strata, 37, rng)
    for statistic in [
        PseudoF(residuals, q, basis[:, :0]),
        *(Studentised(residuals, q, spreads) for spreads in (None, 1 + codes / 2)),
    ]:
        assert statistic._factor is not None
        assert_allclose(statistic.under(orders, np.float32), statistic.under(orders), atol=2e-5)


@pytest.mark.parametrize("equal_var", [False, True])
def test_p_values_are_those_of_all_the_permutations(equal_var):
    values = np.array([0, 1, 3, 6, 2, 5, 9, 14.0])
    gaps = [abs(values[list(c)].sum() - 20) for c in itertools.combinations(range(8), 4)]
    options = {"method": "permutation", "n_resamples": 20_000, "rng": 0, "equal_var": equal_var}
    found = ds.permanova(values, list("aaaabbbb"), **options).pvalue[0]
    assert found == approx(np.mean(np.array(gaps) >= 10), abs=0.01)
    assert ds.permanova(np.eye(20)[0], list("ab" * 10), equal_var=equal_var).pvalue[0] == 1


def rejections(draw, runs=60, **options):
    results = [ds.permanova(*draw(), n_resamples=39, rng=k, **options) for k in range(runs)]
    return np.mean([[r.pvalue[-3] <= 0.05, r.spread_pvalue[-3] <= 0.05] for r in results], axis=0)


def test_spread_does_not_pass_as_location(rng):
    spreads, labels = np.repeat([3, 1], [6, 24])[:, None], ["a"] * 6 + ["b"] * 24

    def draw(shift=0):
        return rng.normal(size=(30, 10)) * spreads + shift * spreads, labels

    location, spread = rejections(draw, 150)
    assert (location < 0.1, spread) == (True, 1)
    assert rejections(draw, 20, equal_var=True)[0] > 0.4
    assert rejections(lambda: draw(1.5), 20)[0] > 0.8


def test_an_outlier_does_not_pass_as_spread(rng):
    def draw():
        return rng.normal(size=(24, 3)) * np.append(300, np.ones(23))[:, None], list("abc" * 8)

    assert max(rejections(draw, 30)) < 0.2


def test_rare_counts_keep_both_levels(rng):
    def draw():
        return rng.permutation(np.append(1, rng.poisson(0.2, 29))), list("abb" * 10)

    assert max(rejections(draw)) < 0.1


def test_a_confounded_factor_keeps_its_level(rng):
    def draw(shift=0):
        z = rng.normal(size=40)
        g = z + rng.normal(size=40) > 0
        return rng.normal(size=(40, 5)) + (2 * z + shift * g)[:, None], {"z": z, "g": g}

    assert max(rejections(draw)) < 0.15
    assert rejections(lambda: draw(1.5), 20)[0] > 0.8


@pytest.mark.parametrize(("formula", "by"), [("z + g", "terms"), ("g + z", "margin")])
def test_a_curve_in_a_confounder_does_not_pass_as_an_effect(rng, formula, by):
    z = rng.normal(size=200)
    design = {"z": z, "g": z + rng.normal(size=200) / 2 > 0}
    data = rng.normal(size=(200, 5)) + 3 * np.tanh(2 * z)[:, None]

    def fit(data, formula=formula):
        return ds.permanova(data, design, formula=formula, by=by, **QUICK).to_frame()

    null, columns = fit(data), [design[name] * 1.0 for name in formula.split(" + ")]
    assert_allclose(null.statistic, reference.permanova(data, columns, by=by)[:, 2])
    assert null.pvalue["g"] > 0.05 > 1e-3 > fit(data + design["g"][:, None]).pvalue["g"]
    # A curve of the model's own is tested, and not removed.
    assert fit(data, "z + I(z**3)").pvalue.iloc[1] < 1e-3


def test_a_later_term_of_many_columns_does_not_hide_an_earlier_one(rng):
    a, b = np.repeat(list("pqrs"), 5), np.array(list("uuvwwuvvvwuuuvwuvwww"))

    def power(shift):
        draws = (rng.normal(size=(20, 6)) + shift * (a == "p")[:, None] for _ in range(30))
        tables = (ds.permanova(x, {"a": a, "ab": np.char.add(a, b)}, **QUICK) for x in draws)
        return np.mean([t.pvalue[0] <= 0.05 for t in tables])

    assert power(0) < 0.15 < 0.6 < power(1.2)


@pytest.mark.parametrize("term", ["between", "within"])
def test_clusters_keep_the_level(rng, term):
    donor = np.repeat(np.arange(12), 8)
    g = donor < 6 if term == "between" else np.arange(96) % 2 == 0

    def draw(shift=0):
        own = rng.normal(size=(12, 2, 4))[donor, g.astype(int)]
        return own + rng.normal(size=(96, 4)) / 3 + shift * g[:, None], g

    assert rejections(draw, 20)[0] > 0.4
    assert rejections(draw, 40, clusters=donor)[0] < 0.15
    assert rejections(lambda: draw(2), 10, clusters=donor)[0] > 0.8


@pytest.mark.parametrize("size", [2, 100])
def test_strata_are_cleared_from_the_tests_but_not_the_table(rng, size):
    block, g = np.arange(200) // size, np.arange(200) % 2 == 0
    data = rng.normal(size=(200, 3)) + 100 * rng.normal(size=(100, 3))[block] + 0.7 * g[:, None]
    blocked, plain = (ds.permanova(data, g, strata=s, **QUICK) for s in (block, None))
    assert blocked.pvalue[0] < 1e-6 < 0.5 < plain.pvalue[0]
    assert_allclose(table(blocked), table(plain), rtol=1e-6)


def test_small_p_values_are_near_those_of_the_f_distribution(rng):
    g = np.arange(1000) % 2 == 0
    values = rng.normal(size=1000) + 0.4 * g
    result = ds.permanova(values, g)
    exact = stats.f_oneway(values[g], values[~g])
    assert (result.statistic[0], result.method[0]) == (approx(exact.statistic), "spectral")
    assert np.log(result.pvalue[0]) == approx(np.log(exact.pvalue), rel=0.25)
    small = values[:60] + 3 * g[:60], g[:60]
    assert ds.permanova(*small, **QUICK).pvalue[0] < 1e-8
    assert ds.permanova(*small, method="permutation", **QUICK).pvalue[0] == 0.01


def test_many_small_groups_in_order_are_seen(rng):
    subject = np.arange(800) // 4
    data = rng.normal(size=(800, 5)) + 0.5 * rng.normal(size=(200, 5))[subject]
    assert ds.permanova(data, subject.astype(str), **QUICK).pvalue[0] < 1e-6


def test_only_the_energy_analysis_sees_more_than_means(rng):
    half = rng.normal(size=(60, 2))
    data, g = np.vstack([half, -half, 3 * half, -3 * half]), np.arange(240) < 120
    assert ds.permanova(data, g, **QUICK).pvalue[0] > 0.9
    assert ds.permanova(data, g, exponent=1, **QUICK).pvalue[0] < 1e-4


def test_memory_is_linear_and_threads_change_nothing(rng):
    data, g = rng.normal(size=(4000, 2)), np.arange(4000) < 150
    tracemalloc.start()
    one = ds.permanova(data, g, n_threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (peak < 4000**2, one.method[0]) == (True, "spectral")
    assert one.to_frame().equals(ds.permanova(data, g, n_threads=3).to_frame())


def test_every_form_of_distances_gives_one_table(tmp_path, monkeypatch):
    condensed = pdist(X)
    labelled = pd.DataFrame(squareform(condensed), IDS, IDS)
    labelled.to_csv(tmp_path / "d.tsv", sep="\t")
    with zipfile.ZipFile(tmp_path / "d.qza", "w") as archive:
        archive.write(tmp_path / "d.tsv", "some-uuid/data/distance-matrix.tsv")
        archive.writestr("some-uuid/provenance/action/metadata.tsv", "id\ta\n")
    # All that is read of scikit-bio's class.
    kind = type("DistanceMatrix", (), {"data": squareform(condensed), "ids": tuple(IDS)})
    module = types.SimpleNamespace(DistanceMatrix=kind)
    monkeypatch.setitem(sys.modules, "skbio.stats.distance", module)
    shuffled = pd.concat([DESIGN[::-1], DESIGN[:1].rename(index={"s0": "more"})])
    expected = table(ds.permanova(X, DESIGN, **QUICK))
    for data, design, metric in [
        (squareform(condensed), DESIGN, "precomputed"),
        (condensed, DESIGN, "precomputed"),
        (condensed, DESIGN, None),
        (pd.DataFrame(X, IDS), shuffled, None),
        (labelled, shuffled, None),
        (labelled, shuffled.reset_index(), None),
        (tmp_path / "d.tsv", shuffled, None),
        (tmp_path / "d.qza", shuffled, None),
        (kind(), shuffled, None),
    ]:
        assert_allclose(table(ds.permanova(data, design, metric=metric, **QUICK)), expected)


def test_missing_values_and_odd_names():
    design = DESIGN.set_axis(["body-site", "b", "days.since"], axis=1).astype({"days.since": float})
    design.iloc[0, 2] = np.nan
    options = {"formula": "body-site + log(days.since)", **QUICK}
    with pytest.raises(ValueError, match=r"'days.since'.* missing value"):
        ds.permanova(X, design, **options)
    result = ds.permanova(X, design, nan_policy="omit", **options)
    expected = reference.permanova(X[1:], [dummies(DESIGN.a[1:]), np.log(DESIGN.z[1:])])
    assert list(result.terms[:2]) == ["body-site", "log(days.since)"]
    assert_allclose(table(result), expected)
    curved = ds.permanova(X, DESIGN, formula="poly(z, degree=2)", **QUICK)
    assert_allclose(table(curved), reference.permanova(X, [np.vander(DESIGN.z, 3)]))


def test_a_term_that_adds_nothing_has_no_p_value():
    with pytest.warns(UserWarning, match="'twin' adds nothing to the other terms"):
        result = ds.permanova(X, DESIGN.assign(twin=DESIGN.a), **QUICK)
    assert (result.df[3], np.isnan(result.pvalue[:4]).tolist()) == (0, [False] * 3 + [True])


D = squareform(pdist(X))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"formula": "a + c"}, "no column 'c'"),
        ({"formula": "X ~ a"}, "only a right side"),
        ({"formula": "a +* b"}, "cannot use the formula"),
        ({"formula": "a - 1"}, "intercept"),
        ({"formula": "1"}, "names no column"),
        ({"formula": "log(z - 1)"}, "not a finite number at row 1"),
        ({"X": X[:3], "design": DESIGN[["b", "z"]][:3]}, "no residual"),
        ({"formula": "a", "strata": "a"}, "adds nothing to the strata"),
        ({"formula": "b", "clusters": "a"}, "too few clusters"),
        ({"design": IDS}, "an ID, not a factor"),
        ({"design": ["a"] * 12}, "does not vary"),
        ({"design": DESIGN[1:]}, "12 rows but"),
        ({"X": pd.DataFrame(D, IDS, IDS), "design": DESIGN[1:]}, "no row with the ID 's0'"),
        ({"X": np.ones((12, 2))}, "all the distances are 0"),
        ({"X": D + 1, "metric": "precomputed"}, "diagonal is not 0"),
        ({"X": -D, "metric": "precomputed"}, "negative distance"),
        ({"X": np.triu(D), "metric": "precomputed"}, "symmetric"),
        ({"X": pdist(X)[1:], "metric": "precomputed"}, "65 distances"),
        ({"X": np.zeros(500_001, np.int8)}, "limit is 500,000"),
        ({"X": np.arange(3000), "design": (np.arange(3000) // 2).astype(str)}, "limit is 1,000"),
        ({"exponent": 3}, "exponent"),
        ({"by": "both"}, "by must be"),
    ],
)
def test_errors_name_their_cause(change, message):
    with pytest.raises(ValueError, match=message), np.errstate(all="ignore"):
        ds.permanova(**{"X": X, "design": DESIGN, **QUICK} | change)


def test_result_prints_pickles_and_plots(rng):
    data = rng.gamma(1, size=(60, 30))
    design = {"z": rng.normal(size=60), "g": ["$a$", "_b", "c"] * 20}
    result = pickle.loads(pickle.dumps(ds.permanova(data, design, metric="braycurtis", **QUICK)))
    lines = [line.split() for line in repr(result).splitlines()]
    assert lines[0] == list(result.to_frame().columns)
    assert [len(line) for line in lines[1:]] == [7, 7, 4, 4]
    values, vectors = np.linalg.eigh(-ds.double_center(ds.BrayCurtis()(data) ** 2) / 2)
    points, shares = result.principal_coordinates()
    assert_allclose(shares, values[:-3:-1] / values.sum())
    assert_allclose(abs(points), abs(vectors[:, :-3:-1]) * values[:-3:-1] ** 0.5, atol=1e-5)
    plt.switch_backend("agg")
    ax = result.plot()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["$a$", "_b", "c"]
    assert_allclose(ax.collections[2].get_offsets(), points[2::3])
    assert_allclose(result.plot("z").collections[0].get_array(), design["z"])
    plt.close("all")


def test_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    ids = range(1, 13)
    pd.DataFrame(ds.BrayCurtis()(X), ids, ids).to_csv("d.tsv", sep="\t")
    lines = DESIGN.set_axis(ids)[:0:-1].rename_axis("sample-id").to_csv(sep="\t").splitlines(True)
    lines.insert(1, "#q2:types\tcategorical\tcategorical\tcategorical\n")
    lines.insert(4, "# taken again\n")
    (tmp_path / "meta.tsv").write_text("".join(lines))
    DESIGN.assign(x=X[:, 0], y=X[:, 1])[1:].to_csv("all.csv")
    options = {"metric": "braycurtis", "by": "margin", "strata": "b", **QUICK}
    for line, formula in [
        ("d.tsv --metadata meta.tsv", "a+C(z)"),
        ("all.csv --metric braycurtis", "a+z"),
    ]:
        terms = formula.replace("C(z)", "z")
        line += f" --formula {terms} --by margin --strata b --resamples 99 -o -"
        assert main(["permanova", *line.split()]) == 0
        found = pd.read_csv(io.StringIO(capsys.readouterr().out), sep="\t", index_col=0)
        assert_allclose(
            found, ds.permanova(X[1:], DESIGN[1:], formula=formula, **options).to_frame()
        )
    (tmp_path / "gap.tsv").write_text((tmp_path / "d.tsv").read_text().replace("0.0", "NA", 1))
    for line, message in [
        ("gap.tsv --metadata meta.tsv --formula a", "no distance"),
        ("d.tsv --formula a", "--metadata"),
        ("d.tsv --metadata meta.tsv --formula a --metric jaccard", "takes no --metric"),
        ("all.csv --formula a --metric precomputed --metadata all.csv", "no square matrix"),
    ]:
        assert main(["permanova", *line.split()]) == 1
        assert message in capsys.readouterr().err


def r2(data, design, **options):
    return ds.permanova(data, design, formula="a", method="spectral", **options).r2[0]


def test_rows_are_joined_by_their_ids_and_never_by_row_numbers():
    F, mixed, numbers = pd.DataFrame(D, IDS, IDS), DESIGN[::-1], np.arange(1, 13)
    numbered = pd.DataFrame(X, pd.Index(numbers, name="site"))
    sites = DESIGN.reset_index(drop=True).assign(rank=np.roll(numbers, 1), site=numbers)
    # Its index is left over from a longer table, and holds every ID.
    leftover = pd.concat([sites[:1].assign(site=0), sites[::-1]], ignore_index=True)[1:]
    for data, design in [
        (F, {"z": mixed.z.to_numpy(), "a": mixed.a}),
        (F, pl.DataFrame(mixed.reset_index().to_dict("list"))),
        (F, pa.Table.from_pandas(mixed)),
        (pa.Table.from_pandas(pd.DataFrame(X, IDS, ["u", "v"])), mixed),
        (numbered, leftover),
        (numbered.rename_axis(None), sites.set_axis(numbers)[::-1]),
        (pd.DataFrame(X).rename_axis("id"), sites.assign(id=range(12))[::-1].set_axis(range(12))),
    ]:
        assert r2(data, design) == approx(r2(X, DESIGN))
    capitals = {"id": [name.upper() for name in mixed.index], "a": list(mixed.a)}
    for data, design, message in [
        (F, capitals, "no row with the ID 's0'"),
        (F, pl.DataFrame(capitals), "no row with the ID 's0'"),
        (pd.DataFrame(X)[1:], sites, "may be row numbers"),
        (pd.DataFrame(X)[1:], sites.set_index("site"), "may be row numbers"),
        (pd.DataFrame(X).rename_axis("k"), sites.assign(rank=sites["rank"] - 1), "or those in"),
        (numbered.rename_axis("plot"), sites, "'rank' and 'site' could each identify"),
    ]:
        with pytest.raises(ValueError, match=message):
            r2(data, design)


NAMES = [f"L-{k}" for k in range(12)]
LABELLED = pd.DataFrame(D, NAMES, NAMES)
MATRICES = {
    "rows sorted": LABELLED.sort_index(),
    "IDs last": LABELLED.iloc[:, ::-1].assign(sample=NAMES).set_axis(range(12)),
    "R's header": LABELLED.rename(columns=lambda name: name.replace("-", ".")).sort_index(),
    "header in lower case": LABELLED.rename(columns=str.lower),
    "header of other names": LABELLED.set_axis([f"V{k}" for k in range(12)], axis=1),
}


@pytest.mark.parametrize("form", [*MATRICES, "Parquet", "trailing separator"])
def test_labelled_distances_are_never_features(form, tmp_path, capsys):
    frame, design = MATRICES.get(form, LABELLED), DESIGN.set_axis(NAMES).rename_axis("id")
    path = tmp_path / ("d.parquet" if form == "Parquet" else "d.csv")
    if form == "Parquet":
        frame.to_parquet(path)
    else:
        end = ",\n" if form == "trailing separator" else "\n"
        path.write_text(frame.to_csv(index=form != "IDs last").replace("\n", end))
    assert [r2(frame, design), r2(path, design)] == approx([r2(X, DESIGN)] * 2)
    if path.suffix == ".csv" and form != "trailing separator":
        assert r2(pl.read_csv(path), design[::-1]) == approx(r2(X, DESIGN))
    design[1:].to_csv(tmp_path / "m.csv")
    line = f"permanova {path} --metadata {tmp_path}/m.csv --formula a --method spectral -o -"
    assert main(line.split()) == 0
    found = pd.read_csv(io.StringIO(capsys.readouterr().out), sep="\t")
    assert found.r2[0] == approx(r2(X[1:], DESIGN[1:]))


def test_part_of_a_matrix_is_refused_and_numbered_features_are_not(rng):
    for part in LABELLED[:5], LABELLED.iloc[:, :9], pd.DataFrame(D)[:9]:
        with pytest.raises(ValueError, match="no square matrix"):
            r2(part, DESIGN.set_axis(NAMES))
    for width in 3, 12, 20:
        counts, design = rng.poisson(0.3, (12, width)), {"a": list(DESIGN.a)}
        assert r2(pd.DataFrame(counts), design) == r2(counts, design)


@pytest.mark.parametrize(
    ("sizes", "least"), [((2, 2), 1 / 3), ((2, 3), 0.1), ((3, 3), 0.1), ((2, 2, 2), 1 / 15)]
)
def test_few_clusters_have_a_floor_and_a_warning(rng, sizes, least):
    arm = np.repeat(np.arange(len(sizes)), 5 * np.array(sizes))
    data, donor = rng.normal(size=(len(arm), 3)) + 10 * arm[:, None], np.arange(len(arm)) // 5
    for seed in range(4):
        with pytest.warns(UserWarning, match=f"too few clusters.* at least {least:.2g}$"):
            result = ds.permanova(data, arm.astype(str), clusters=donor, rng=seed)
        assert result.pvalue[0] >= least


def test_an_anndata_object_gives_its_matrix():
    data = pytest.importorskip("anndata").AnnData(csr_matrix(X * 1.0), DESIGN)
    assert [r2(data, data.obs), r2(data, DESIGN[::-1])] == approx([r2(X, DESIGN)] * 2)
    with pytest.raises(TypeError, match=r"x is an AnnData object; pass its \.X"):
        ds.dcov_test(data, DESIGN.z)
