import dataclasses
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from anndata import AnnData
from pytest import approx
from scipy.stats import false_discovery_control

import depstat as ds
from examples import MEASURES, awkward_table


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["f8", "f4", "i1", "u2", "i8", ">f4", "?"])
@pytest.mark.parametrize("shape", [(5, 700), (300, 131), (20_000, 3)])
def test_every_layout_gives_the_bits_of_dcor(rng, shape, dtype, order):
    X = rng.poisson(rng.uniform(0, 30, shape[1]), shape).astype(dtype, order=order)
    y = rng.normal(size=len(X))
    expected = [ds.dcor(column, y, metric="euclidean") for column in X.T]
    assert ds.screen(X, y, metric="euclidean").statistic.tolist() == expected
    assert ds.screen(X[:, ::-2], y).statistic == approx(expected[::-2], abs=1e-12)


@pytest.mark.parametrize("metric", [None, ds.Euclidean(0.5), (ds.Genotype(), None)], ids=repr)
def test_other_targets_and_metrics(rng, metric):
    X = rng.integers(3, size=(80, 30))
    for y in (
        rng.choice(list("abc"), 80),
        rng.choice(list("aaaabc"), 80),
        rng.normal(size=(80, 3)),
    ):
        expected = [ds.dcor(column, y, metric=metric) for column in X.T]
        assert ds.screen(X, y, metric=metric).statistic == approx(expected, abs=1e-13)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_top_keeps_names_and_order(rng, frame):
    y = rng.normal(size=200)
    table = frame(
        {"noise": rng.normal(size=200), "square": y**2, "same": y, "again": y, "flat": 0 * y}
    )
    result = ds.screen(table, y)
    top = result.top(3)
    assert (list(top.names), list(top.columns)) == (["same", "again", "square"], [2, 3, 1])
    assert top.statistic.tolist() == result.statistic[[2, 3, 1]].tolist()
    assert (len(result.top(99)), len(result.top(0))) == (5, 0)
    assert result.to_frame().loc["flat"].to_dict() == {
        "statistic": 0,
        "n": 200,
        "reason": "constant",
    }
    assert "square" in repr(pickle.loads(pickle.dumps(top)))
    with pytest.raises(dataclasses.FrozenInstanceError):
        top.measure = "other"


def test_errors(rng):
    X, y = rng.normal(size=(50, 400)), rng.normal(size=50)
    with pytest.raises(ValueError, match="X has 400 rows but y has 50"):
        ds.screen(X.T, y)
    with pytest.raises(ValueError, match="measure must be one of"):
        ds.screen(X, y, measure="pearson")
    with pytest.raises(ValueError, match="k must be at least 0"):
        ds.screen(X, y).top(-1)
    X[7, 333] = np.nan
    with pytest.raises(ValueError, match=r"X has a missing value .* row 7, column 333"):
        ds.screen(X, y)


def targets(rng, n):
    return (
        rng.normal(size=n),
        rng.choice(list("aab"), n),
        rng.normal(size=(n, 2)),
        rng.normal(size=(n, 12)),
    )


@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, sp.csr_array, sp.csc_matrix])
@pytest.mark.parametrize("measure", MEASURES)
def test_every_measure_with_missing_values(rng, measure, layout):
    X = awkward_table(rng, 90)
    X[rng.random(X.shape) < np.where(np.arange(X.shape[1]) % 2, 0.1, 0)] = np.nan
    holed = np.where(rng.random(90) < 0.1, np.nan, rng.normal(size=90))
    for y in (*targets(rng, 90), holed):
        result = ds.screen(layout(X), y, measure=measure, nan_policy="omit")
        expected = [MEASURES[measure](column, y, nan_policy="omit") for column in X.T]
        assert result.statistic == approx(expected, abs=1e-10)
    assert result.n.tolist() == (~np.isnan(X + holed[:, None])).sum(axis=0).tolist()


@pytest.mark.parametrize(
    "metric", ["precomputed", lambda a, b: np.abs(a - b.T)], ids=["matrix", "function"]
)
def test_a_given_metric_for_y_follows_missing_values(rng, metric):
    X, y = awkward_table(rng, 40), rng.poisson(3, 40).astype(float)
    X[:5, ::2] = np.nan
    given = ds.Euclidean()(y) if metric == "precomputed" else y
    options = {"pvalues": True, "nan_policy": "omit", "rng": 0}
    result, plain = (
        ds.screen(X, given, metric=(None, metric), **options),
        ds.screen(X, y, **options),
    )
    assert result.statistic == approx(plain.statistic)
    assert result.pvalue == approx(plain.pvalue, rel=0.4)


def test_untestable_columns_get_a_reason(rng):
    y = np.r_[np.zeros(10), rng.normal(size=30)]
    X = rng.normal(size=(40, 5))
    X[:, 1], X[:, 2], X[1:, 3], X[10:, 4] = 7, np.nan, np.nan, np.nan
    result = ds.screen(X, y, pvalues=True, nan_policy="omit", rng=0)
    assert list(result.reason) == ["", "constant", "no values", "too few rows", "y is constant"]
    assert result.n.tolist() == [40, 40, 0, 1, 10]
    assert result.statistic[1:] == approx([0, np.nan, np.nan, 0], nan_ok=True)
    assert result.qvalue == approx([result.pvalue[0], 1, np.nan, np.nan, 1], nan_ok=True)
    assert result.top(1).names == 0
    assert "no values" in repr(result)
    unique = pd.DataFrame({"id": [f"s{i}" for i in range(40)], "x": X[:, 0]})
    for measure in MEASURES:
        assert list(ds.screen(unique, y, measure=measure).reason) == ["every label differs", ""]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("measure", MEASURES)
def test_labels_and_numbers_side_by_side(rng, frame, measure):
    y = rng.normal(size=80)
    columns = {"site": rng.choice(list("abc"), 80).tolist(), "age": y + rng.normal(size=80)}
    columns["site"][3] = None
    result = ds.screen(frame(columns), y, measure=measure, nan_policy="omit")
    expected = [MEASURES[measure](values, y, nan_policy="omit") for values in columns.values()]
    assert result.statistic == approx(expected)


def test_codes_can_be_declared_categories(rng):
    X, y = rng.integers(4, size=(60, 3)), rng.integers(3, size=60)
    for measure, function in MEASURES.items():
        expected = [function(column.astype(str), y.astype(str)) for column in X.T]
        assert ds.screen(X, y, measure=measure, discrete=True).statistic == approx(expected)


@pytest.mark.parametrize(
    "layout", [pd.DataFrame, lambda X: AnnData(sp.csr_matrix(X))], ids=["frame", "sparse"]
)
def test_groups_of_columns(rng, layout):
    X = rng.normal(size=(100, 400))
    y = X[:, 0] * X[:, 1] + rng.normal(size=100) / 2
    table = layout(X)
    name = str if isinstance(table, AnnData) else int
    sets = {"pair": [0, 1, 1, 999], "unmeasured": [998], "wide": range(2, 400)}
    sets = {key: [name(k) for k in members] for key, members in sets.items()}
    result = ds.screen(table, y, groups=sets)
    assert result.statistic == approx(
        [ds.dcor(X[:, :2], y), np.nan, ds.dcor(X[:, 2:], y)], nan_ok=True
    )
    assert (result.size.tolist(), result.reason[1]) == ([2, 0, 398], "no columns")
    # Width alone raises the V form.
    assert result.statistic[2] > result.statistic[0]
    for ranked in (result, ds.screen(table, y, groups=sets, pvalues=True, rng=0)):
        assert list(ranked.top().names) == ["pair", "wide", "unmeasured"]
    by_label = ds.screen(table, y, groups=["pair"] * 2 + ["wide"] * 398)
    assert by_label.statistic == approx(result.statistic[[0, 2]])


def test_a_short_column_does_not_rank_high_by_its_length(rng):
    X = rng.normal(size=(1000, 2))
    y = 0.25 * X[:, 0] + rng.normal(size=1000)
    X[25:, 1] = np.nan
    result = ds.screen(X, y, nan_policy="omit")
    assert result.statistic[1] > result.statistic[0]
    assert result.top(1).names == 0


def test_sparse_input_in_any_state(rng):
    rows, cols = rng.integers(50, size=200), rng.integers(8, size=200)
    y = rng.normal(size=50)
    for dtype in (np.int8, np.float32, bool):
        data = rng.integers(-2, 3, size=200).astype(dtype)
        order = np.argsort(cols)
        starts = np.searchsorted(cols[order], np.arange(10))
        raw = sp.csc_array((data[order], rows[order], starts), shape=(50, 9))
        expected = ds.screen(raw.toarray(), y).statistic
        for matrix in (raw, raw.tocoo(), raw.copy().tolil(), sp.csr_matrix(raw.copy())):
            assert ds.screen(matrix, y).statistic == approx(expected, abs=1e-12)
        assert raw.nnz == 200


@pytest.mark.parametrize("layout", [sp.csr_array, sp.csc_array, sp.coo_array])
def test_a_bad_sparse_cell_is_named(rng, layout):
    X = rng.poisson(0.2, (30, 9)).astype(float)
    X[4, 7] = np.nan
    with pytest.raises(ValueError, match=r"missing value .* row 4, column 7"):
        ds.screen(layout(X), np.arange(30))
    X[4, 7] = np.inf
    with pytest.raises(ValueError, match="infinite value at row 4, column 7"):
        ds.screen(layout(X), np.arange(30), nan_policy="omit")


def test_a_sparse_table_is_never_densified(rng):
    n, p = 200_000, 200_000
    X = sp.csc_array((rng.random(p), rng.integers(n, size=p), np.arange(p + 1)), shape=(n, p))
    y = rng.normal(size=n)
    assert ds.screen(X, y).statistic[-1] == approx(ds.dcor(X[:, [-1]].toarray(), y))


def test_memory_maps(rng, tmp_path):
    X, y = rng.normal(size=(50, 20)).astype(np.float32), rng.normal(size=50)
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert ds.screen(mapped, y).statistic.tolist() == ds.screen(X, y).statistic.tolist()


def test_anndata(rng):
    X, counts, reduced = rng.normal(size=(30, 4)), rng.poisson(1, (30, 4)), rng.normal(size=(30, 2))
    obs = pd.DataFrame(
        {"dose": rng.random(30), "age": rng.random(30)}, index=[f"c{i}" for i in range(30)]
    )
    data = AnnData(
        X,
        obs,
        pd.DataFrame(index=list("abcd")),
        layers={"counts": sp.csr_matrix(counts)},
        obsm={"pca": reduced},
    )
    for options, matrix in (({}, X), ({"layer": "counts"}, counts), ({"obsm": "pca"}, reduced)):
        for y in ("dose", ["dose", "age"]):
            assert ds.screen(data, y, **options).statistic == approx(
                ds.screen(matrix, obs[y]).statistic
            )
    assert list(ds.screen(data[:20, 1:], "dose", layer="counts").names) == list("bcd")
    with pytest.raises(ValueError, match="obs has no 'Dose'; it has 'dose', 'age'"):
        ds.screen(data, "Dose")
    with pytest.raises(ValueError, match="different indexes"):
        ds.screen(data, obs["dose"][::-1])
    with pytest.raises(TypeError, match="only to an AnnData"):
        ds.screen(X, obs["dose"], layer="counts")


@pytest.mark.parametrize(
    ("measure", "test"),
    [
        ("dcor", ds.dcov_test),
        ("dcor2_unbiased", ds.dcov_test),
        ("cka", ds.hsic_test),
        ("mutual_information", ds.mutual_information_test),
    ],
)
def test_p_values_are_those_of_the_single_tests(rng, measure, test):
    X = awkward_table(rng, 40)[:, :6]
    y = 0.3 * X[:, 0] + rng.normal(size=40)
    result = ds.screen(X, y, measure=measure, pvalues=True, rng=0)
    assert result.pvalue == approx([test(column, y, rng=1).pvalue for column in X.T], rel=0.45)
    assert result.qvalue == approx(false_discovery_control(result.pvalue))
    again = ds.screen(X, y, measure=measure, pvalues=True, rng=0, n_threads=1)
    assert again.pvalue.tolist() == result.pvalue.tolist()


NULLS = {
    "n = 23": lambda rng: (rng.normal(size=(23, 6000)), rng.normal(size=23)),
    "normal": lambda rng: (rng.normal(size=(300, 20_000)), rng.normal(size=300)),
    "sparse counts": lambda rng: (
        sp.csr_array(rng.poisson(rng.gamma(0.3, 10 ** rng.uniform(-1.5, 0, 6000), (300, 6000)))),
        rng.lognormal(size=300),
    ),
    "sparse counts, rare label": lambda rng: (
        sp.csr_array(rng.poisson(0.05, (400, 6000))),
        np.arange(400) < 12,
    ),
}


@pytest.mark.parametrize("case", NULLS)
def test_null_p_values_hold_their_level(rng, case):
    p = ds.screen(*NULLS[case](rng), pvalues=True, rng=0).pvalue
    for level in (0.2, 0.05, 0.01, 0.001):
        expected = level * len(p)
        assert (p <= level).sum() <= 1.1 * expected + 3 * expected**0.5
    assert (p <= 0.05).mean() > (0.01 if "label" in case else 0.04)


def test_one_real_effect_survives_many_null_columns(rng):
    X, y = rng.lognormal(size=(30, 3000)), rng.lognormal(size=30)
    X[:, 5] = y * rng.lognormal(0, 0.1, 30)
    result = ds.screen(X, y, pvalues=True, rng=0)
    assert result.qvalue[5] < 0.001


def test_progress(rng, capsys):
    X, y = rng.normal(size=(50, 20)), rng.normal(size=50)
    ds.screen(X, y)
    assert capsys.readouterr().err == ""
    ds.screen(X, y, progress=True)
    assert "screen 100%" in capsys.readouterr().err


def test_options_that_do_not_apply_are_refused(rng):
    X, y = rng.normal(size=(20, 3)), rng.normal(size=20)
    for options, message in [
        ({"kernel": "laplace"}, "'dcor' takes no kernel"),
        ({"measure": "cka", "metric": "manhattan"}, "takes no metric"),
        ({"groups": {"a": [3]}}, "position 3, but X has 3"),
        ({"groups": {"a": ["x"]}}, "no group names a column"),
        ({"groups": ["a", "b"]}, "a label for each of the 3"),
    ]:
        with pytest.raises(ValueError, match=message):
            ds.screen(X, y, **options)


def test_upper_bounds_do_not_sink_the_strongest_columns(rng):
    y = rng.lognormal(size=300)
    X = rng.lognormal(size=(300, 30)) ** 2 * np.geomspace(0.01, 3, 30) + y[:, None]
    X[0, -1] = np.nan
    result = ds.screen(X, y, pvalues=True, nan_policy="omit", rng=0)
    assert result.is_upper_bound.any()
    fair = ds.screen(X, y, measure="dcor2_unbiased", nan_policy="omit")
    assert list(result.top(5).names) == list(fair.top(5).names)
