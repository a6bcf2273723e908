"""compare_groups: its statistics against the two-sample functions, and its p-values."""

import itertools
import tracemalloc
from functools import partial

import anndata
import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import sparse, stats
from scipy.spatial.distance import cdist

import depstat as ds

GEOMETRIES = [
    ds.Euclidean(),
    ds.Euclidean(0.5),
    ds.Euclidean(2),
    ds.Manhattan(),
    ds.Discrete(),
    ds.Gaussian(),
    ds.Laplace(),
    ds.Linear(),
    ds.Gaussian().to_metric(),
]


def options(geometry):
    if isinstance(geometry, ds.Kernel):
        return {"measure": "mmd2", "kernel": geometry}
    return {"metric": geometry}


def by_definition(geometry, a, b, unbiased=True):
    if isinstance(geometry, ds.Kernel):
        return ds.mmd2(a, b, kernel=geometry, unbiased=unbiased)
    return ds.energy_distance(a, b, metric=geometry, unbiased=unbiased)


def shuffled_labels(rng, *sizes):
    return rng.permutation(np.repeat(np.arange(len(sizes)), sizes))


def counts(rng, rows, cols):
    return rng.poisson(rng.gamma(0.3, 1, cols), (rows, cols)).astype(np.float32)


@pytest.mark.parametrize("unbiased", [True, False])
@pytest.mark.parametrize("width", [1, 3, 20])
@pytest.mark.parametrize("geometry", GEOMETRIES, ids=repr)
def test_statistics(rng, geometry, width, unbiased):
    labels = shuffled_labels(rng, 401, 2, 37, 590)
    X = np.round(rng.normal(size=(len(labels), width)) + labels[:, None] / 4, 1)
    fitted, parts = geometry.fit(X), [X[labels == g] for g in range(4)]
    expected = np.zeros((4, 4))
    for g, h in itertools.combinations(range(4), 2):
        expected[g, h] = expected[h, g] = by_definition(fitted, parts[g], parts[h], unbiased)
    given = options(geometry) | {"unbiased": unbiased}
    result = ds.compare_groups(X, labels, reference=0, pvalues=False, **given)
    assert result.statistic == approx(expected[0, 1:], rel=1e-9)
    assert (list(result.names), list(result.n), result.n_reference) == (
        [1, 2, 3],
        [2, 37, 590],
        401,
    )
    assert np.asarray(ds.compare_groups(X, labels, **given)) == approx(expected, rel=1e-9)


@pytest.mark.parametrize("size", [300, 1100])
@pytest.mark.parametrize("geometry", GEOMETRIES, ids=repr)
def test_sparse_rows_give_the_dense_results(rng, geometry, size):
    labels = shuffled_labels(rng, size - 100, 61, 39)
    X = counts(rng, size, 30) * rng.choice([-1, 1], 30)
    X[::7], X[1::7] = 0, X[1]
    for given in ({"reference": 0, "pvalues": False}, {}):
        both = [
            ds.compare_groups(x, labels, **given, **options(geometry))
            for x in (X, sparse.csc_array(X))
        ]
        assert both[1].statistic == approx(both[0].statistic, rel=1e-9)


def test_sparse_rows_that_are_close_keep_their_digits(rng):
    labels = shuffled_labels(rng, 40, 30)
    X = counts(rng, 70, 12).astype(float)
    X[:, 3] += 1e9
    for metric in ("euclidean", "manhattan"):
        result = ds.compare_groups(sparse.csr_matrix(X), labels, reference=0, metric=metric)
        assert result.statistic == approx(
            [by_definition(metric, X[labels == 0], X[labels == 1])], rel=1e-9
        )


def test_sparse_rows_are_neither_densified_nor_changed(rng):
    columns = rng.choice(10**9, 50)
    small = sparse.csr_array((rng.random(400), rng.integers(50, size=400), np.arange(0, 401, 4)))
    X = sparse.csr_array((small.data, columns[small.indices], small.indptr), (100, 10**9))
    before, labels = X.indices.copy(), shuffled_labels(rng, 50, 50)
    tracemalloc.start()
    result = ds.compare_groups(X, labels, reference=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    dense = ds.compare_groups(small.toarray(), labels, reference=0)
    assert (result.statistic, result.pvalue) == (
        approx(dense.statistic),
        approx(dense.pvalue, rel=0.5),
    )
    assert peak < 1e6
    assert (X.indices == before).all()


@pytest.mark.parametrize("group", [0, 1])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_an_outlier_costs_the_u_form_no_digits(rng, metric, group):
    labels = shuffled_labels(rng, 50, 30)
    X = counts(rng, 80, 8).astype(float)
    X[np.argmax(labels == group), :3] = 1e14
    expected = approx(by_definition(metric, X[labels == 0], X[labels == 1]), rel=1e-9)
    for data in (X, sparse.csr_array(X)):
        assert ds.compare_groups(data, labels, reference=0, metric=metric).statistic[0] == expected
        assert ds.compare_groups(data, labels, metric=metric).statistic[0, 1] == expected


@pytest.mark.parametrize("reference", [60, 1100])
def test_precomputed_distances_and_functions(rng, reference):
    labels = shuffled_labels(rng, reference, 12, 40)
    X = rng.lognormal(size=(len(labels), 2)) + (labels[:, None] == 2)
    for strata in (None, rng.integers(2, size=len(labels))):
        given = {"reference": 0, "strata": strata, "rng": 0}
        expected = ds.compare_groups(X, labels, **given)
        for data, metric in [(cdist(X, X), "precomputed"), (X, cdist)]:
            result = ds.compare_groups(data, labels, metric=metric, **given)
            assert result.statistic == approx(expected.statistic, rel=1e-9)
            assert result.neg_log10_pvalue[0] == approx(expected.neg_log10_pvalue[0], abs=0.3)
            assert result.pvalue[1] < 0.01


@pytest.mark.parametrize(
    ("reference", "width", "error"), [(200, 5, 1e-6), (3000, 1, 1e-6), (2000, 20, 0.05)]
)
def test_p_values_are_those_of_the_pair(rng, reference, width, error):
    labels = shuffled_labels(rng, reference, 200, 200, 200)
    X = rng.normal(size=(len(labels), width)) + (labels[:, None] - 1).clip(0) * 0.2 / width**0.4
    result = ds.compare_groups(X, labels, reference=0)
    tests = [ds.energy_test(X[labels == g], X[labels == 0]) for g in (1, 2, 3)]
    assert result.neg_log10_pvalue == approx(
        [t.neg_log10_pvalue for t in tests], rel=error, abs=error
    )
    assert result.qvalue == approx(stats.false_discovery_control(result.pvalue))


def test_permutations_against_a_large_reference(rng):
    labels = shuffled_labels(rng, 3000, 6, 6, 6)
    X = rng.standard_t(2, (len(labels), 3)) + labels[:, None] / 3
    result = ds.compare_groups(X, labels, reference=0, rng=0)
    distances = cdist(X, X)
    for g, pvalue in zip((1, 2, 3), result.pvalue, strict=True):
        rows = np.flatnonzero(np.isin(labels, [0, g]))
        means = distances[:, rows].mean(axis=1)
        drawn = np.array(
            [np.flatnonzero(labels == g), *(rng.choice(rows, 6, False) for _ in range(5000))]
        )
        values = 2 * means[drawn].mean(1) - distances[drawn[:, None], drawn[..., None]].mean((1, 2))
        assert pvalue == approx(np.mean(values >= values[0]), rel=0.4)
    assert set(result.method) == {"permutation"}


@pytest.mark.parametrize("stratified", [False, True])
@pytest.mark.parametrize("reference", [300, 3000])
@pytest.mark.parametrize("draw", ["normal", "lognormal"])
def test_p_values_go_far_down(rng, draw, reference, stratified):
    labels = shuffled_labels(rng, reference, 100)
    X = getattr(rng, draw)(size=(len(labels), 5)) + 2 * labels[:, None]
    strata = rng.integers(3, size=len(labels)) if stratified else None
    assert ds.compare_groups(X, labels, reference=0, strata=strata, rng=0).pvalue < 1e-8


def null_p_values(rng, kind, reference, stratified):
    labels = shuffled_labels(rng, reference, *[25] * 5)
    shape = len(labels), 6
    X = (
        counts(rng, *shape)
        if kind == "counts"
        else rng.standard_t(1.5 if kind == "heavy" else 1e9, shape)
    )
    strata = (rng.random(len(labels)) < np.where(labels, 0.8, 0.4)) if stratified else None
    if stratified:
        X = X * (1 + strata[:, None]) + 3 * strata[:, None] * (np.arange(6) == 0)
    data = sparse.csr_array(X) if kind == "counts" else X
    return ds.compare_groups(data, labels, reference=0, strata=strata, rng=rng).pvalue


@pytest.mark.parametrize("stratified", [False, True])
@pytest.mark.parametrize(("reference", "runs"), [(150, 60), (1100, 20)])
@pytest.mark.parametrize("kind", ["normal", "heavy", "counts"])
def test_null_level(rng, kind, reference, runs, stratified):
    # Groups that share a reference are not independent, so there are many references.
    pvalue = np.concatenate([null_p_values(rng, kind, reference, stratified) for _ in range(runs)])
    for level in (0.01, 0.05, 0.5):
        assert (pvalue <= level).sum() <= stats.binom.isf(1e-3, len(pvalue), level)
    assert np.median(pvalue) < 0.7


def test_thousands_of_matched_pairs(rng):
    labels, pairs = np.arange(5800) % 2, np.arange(5800) // 2
    X = rng.normal(size=5800) + labels / 100 + pairs
    differences = stats.ttest_rel(X[::2], X[1::2]).pvalue
    result = ds.compare_groups(X, labels, reference=0, strata=pairs, metric=ds.Euclidean(2), rng=0)
    assert result.pvalue == approx([differences], rel=0.3)


@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize("geometry", [ds.Euclidean(), ds.Gaussian()], ids=repr)
def test_strata_give_the_two_sample_test(rng, geometry, width):
    strata = np.repeat([0, 1, 2, 3, 4], [5, 4, 2, 2, 3])
    labels = np.array([1, 0, 0, 0, 0, 1, 1, 1, 0, 1, 0, 1, 0, 0, 1, 0]) > 0
    X = rng.normal(size=(16, width)) + 5 * strata[:, None] + labels[:, None]
    test = ds.mmd_test if isinstance(geometry, ds.Kernel) else ds.energy_test
    expected = test(X[labels], X[~labels], strata=(strata[labels], strata[~labels]))
    compare = partial(ds.compare_groups, X, labels, reference=False, strata=strata)
    result = compare(**options(geometry))
    assert (result.method, result.pvalue) == (["exact"], approx([expected.pvalue]))
    assert result.statistic == approx([expected.statistic])
    assert compare(pvalues=False, **options(geometry)).statistic == result.statistic


def test_many_small_groups_in_one_long_column(rng):
    labels = np.concatenate([np.zeros(100_000, int), 1 + np.arange(100_000) // 20])
    x = rng.normal(size=200_000) + 2 * (labels == 7)
    result = ds.compare_groups(x, labels, reference=0, rng=0)
    expected = [by_definition(None, x[labels == g], x[:100_000]) for g in (1, 7)]
    assert result.statistic[[0, 6]] == approx(expected)
    assert list(result.names[result.qvalue < 0.01]) == [7]


def test_a_batch_offset_hides_no_effect(rng):
    labels = shuffled_labels(rng, 300, 100, 100)
    batch = rng.random(500) < np.where(labels, 0.8, 0.3)
    X = rng.normal(size=(500, 4))
    X[:, 0] += 5 * batch - (labels == 2)
    result = ds.compare_groups(X, labels, reference=0, strata=batch, rng=0)
    assert abs(result.statistic[0]) < 0.05 < 0.3 < result.statistic[1]
    assert result.pvalue[0] > 0.01 > 1e-6 > result.pvalue[1]
    assert list(result.top().names) == [2, 1]


def test_rows_that_differ_only_by_batch(rng):
    labels, batch = shuffled_labels(rng, 200, 100), rng.integers(5, size=300)
    X = rng.normal(size=(5, 20))[batch]
    assert ds.compare_groups(X, labels, reference=0, strata=batch).pvalue == [1]


@pytest.mark.parametrize("reference", [30, 1100])
def test_constant_rows(rng, reference):
    labels = shuffled_labels(rng, reference, 20)
    for X in (np.ones((len(labels), 3)), sparse.csr_array((len(labels), 3))):
        result = ds.compare_groups(X, labels, reference=0, measure="mmd2")
        assert (result.statistic, result.pvalue) == ([0], [1])


@pytest.mark.parametrize("sizes", [(1100, 200), (1100, 20, 20, 200)])
def test_threads_change_nothing(rng, sizes):
    labels = shuffled_labels(rng, *sizes)
    X = rng.lognormal(size=(len(labels), 4))
    for strata in (None, rng.integers(3, size=len(labels))):
        one, three = (
            ds.compare_groups(X, labels, reference=0, strata=strata, rng=1, n_threads=t)
            for t in (1, 3)
        )
        assert one.to_frame().equals(three.to_frame())


def test_groups_that_cannot_be_compared(rng):
    labels = ["ctrl"] * 8 + ["one"] + ["apart"] * 3 + ["lost"] * 2 + ["fine"] * 5 + [None]
    strata = [0, 1] * 4 + [0, 2, 2, 2, 0, 0, 0, 1, 0, 1, 2, 0]
    X = rng.normal(size=(20, 2))
    X[12:14, 1] = np.nan
    for data in (X, sparse.coo_array(X)):
        result = ds.compare_groups(data, labels, reference="ctrl", strata=strata, nan_policy="omit")
        assert dict(zip(result.names, result.reason, strict=True)) == {
            "apart": "no stratum in common with the reference",
            "fine": "",
            "lost": "no complete rows",
            "one": "only one row",
        }
        for values in (result.statistic, result.pvalue, result.qvalue):
            assert list(np.isnan(values)) == [True, False, True, True]
        fine = ds.energy_test(X[14:18], X[:8], strata=(strata[14:18], strata[:8]))
        assert result.statistic[1] == approx(fine.statistic)
        assert (result.qvalue[1], result.top(1).names) == (result.pvalue[1], ["fine"])
        with pytest.raises(ValueError, match=r"missing value \(NaN\) at row 12, column 1"):
            ds.compare_groups(data, labels, reference="ctrl")
    matrix = ds.compare_groups(X, labels, nan_policy="omit").to_frame()
    assert list(matrix.dropna(how="all").index) == ["apart", "ctrl", "fine"]
    assert np.isnan(ds.compare_groups(X[:3], [0, 0, 1], reference=0).pvalue).all()
    assert np.isnan(ds.compare_groups(X[:3], [0, 0, 1])).tolist() == [[False, True], [True, True]]


@pytest.mark.parametrize(
    ("labels", "reference", "name"),
    [
        (pd.Categorical([5, 7, None], [9, 7, 5]), 7, 5),
        (pd.array([5, 7, None]), 5, 7),
        (np.array([0.5, 2, np.nan]), 2, 0.5),
        (np.array([True, False, True]), False, True),
        (
            np.array(["2020-01-01", "2021-01-01", "NaT"], "M8[D]"),
            np.datetime64("2020-01-01"),
            "2021-01-01",
        ),
    ],
)
def test_kinds_of_labels(rng, labels, reference, name):
    result = ds.compare_groups(
        rng.normal(size=12), labels.repeat(4), reference=reference, nan_policy="omit"
    )
    assert list(map(str, result.names)) == [str(name)]


def test_matrix_columns(rng):
    matrix = ds.compare_groups(rng.normal(size=6), ["name", "b"] * 3)
    assert list(matrix.to_dict()) == ["name_", "b", "name"]
    assert repr(matrix).startswith("GroupMatrix: energy between 2 groups")


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"reference": "Contrl"}, ValueError, "'Contrl' is not among the labels"),
        ({"reference": 0}, ValueError, "it has 'a', 'control'"),
        ({"reference": ["a"]}, TypeError, "one label"),
        ({"labels": ["control"] + ["a"] * 5}, ValueError, "the reference 'control' has 1"),
        ({"labels": ["control"] * 6}, ValueError, "only the group 'control'"),
        ({"labels": ["control", None] * 3}, ValueError, "labels has a missing value"),
        ({"labels": ["control", "a"]}, ValueError, "X has 6 rows but labels has 2"),
        ({"labels": "guide"}, TypeError, "AnnData"),
        ({"labels": pd.Series(["a", "control"] * 3)[::-1]}, ValueError, "different indexes"),
        ({"strata": pd.Series([0, 1] * 3)[::-1]}, ValueError, "different indexes"),
        ({"strata": [0, 1] * 3, "reference": None}, ValueError, "strata needs reference="),
        ({"kernel": "gaussian"}, ValueError, "takes metric="),
        ({"X": sparse.eye(6), "metric": "precomputed"}, TypeError, "sparse"),
        ({"X": sparse.eye(6) * np.inf}, ValueError, "infinite value at row 0, column 0"),
        (
            {"X": np.zeros(10**6), "labels": np.arange(10**6), "reference": None},
            MemoryError,
            "reference=",
        ),
    ],
)
def test_refusals(changes, error, message):
    given = {"X": pd.DataFrame(np.eye(6)), "labels": ["a", "control"] * 3, "reference": "control"}
    with pytest.raises(error, match=message):
        ds.compare_groups(**given | changes)


def test_annotated_data(rng):
    X, labels, batch = (
        counts(rng, 60, 8),
        shuffled_labels(rng, 30, 30),
        rng.integers(2, size=(60, 2)),
    )
    obs = pd.DataFrame(
        {"guide": labels, "day": batch[:, 0], "lane": batch[:, 1]}, map(str, range(60))
    )
    cells = anndata.AnnData(obs=obs, layers={"counts": sparse.csr_matrix(X)}, shape=X.shape)
    result = ds.compare_groups(
        cells, "guide", reference=0, strata=["day", "lane"], layer="counts", rng=0
    )
    expected = ds.compare_groups(X, labels, reference=0, strata=batch @ [1, 2], rng=0)
    assert (result.statistic, result.pvalue) == (
        approx(expected.statistic),
        approx(expected.pvalue, rel=0.3),
    )
    with pytest.raises(ValueError, match="different indexes"):
        ds.compare_groups(cells, obs.guide[::-1], layer="counts")


def test_pbmc_cell_types(data_folder):
    cells = anndata.read_h5ad(data_folder / "pbmc68k_reduced/10x_pbmc68k_reduced.h5ad")
    result = ds.compare_groups(cells, "bulk_labels", reference="Dendritic", obsm="X_pca", rng=0)
    assert result.to_frame().statistic["CD14+ Monocyte"] == approx(6.53108257, abs=5e-9)
    matrix = ds.compare_groups(cells, "bulk_labels", obsm="X_pca", unbiased=False).to_frame()
    assert matrix.loc["CD14+ Monocyte", "Dendritic"] == approx(6.68061192, abs=5e-9)


def test_the_nearest_of_many_groups_is_offered():
    labels = [*"abcdefghijk", "control"] * 2
    with pytest.raises(ValueError, match=r"the nearest are 'control'$"):
        ds.compare_groups(np.arange(24), labels, reference="Contrl")


def test_stratified_groups_rank_by_strength_among_bounds(rng):
    labels = np.repeat(np.arange(9), 150)
    X = rng.standard_t(3, (len(labels), 5))
    X[:, 0] += 0.6 * labels
    result = ds.compare_groups(X, labels, reference=0, strata=np.arange(len(X)) % 2, rng=0)
    assert set(result.top(3).names) == {6, 7, 8}
