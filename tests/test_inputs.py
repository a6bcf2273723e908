"""What callers may pass, and what they are told when it is wrong."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from pytest import approx

import depstat as ds
from examples import DCOR2_V, X, Y, Z, related

DAYS = [datetime.datetime(2020, 1, 1) + datetime.timedelta(int(v)) for v in X]
WORDS = list("abcabc")


@pytest.mark.parametrize(
    "x",
    [
        X.tolist(),
        tuple(X.tolist()),
        X[:, None].tolist(),
        X.astype(object),
        [Decimal(int(v)) for v in X],
        DAYS,
        [datetime.time(3, int(v)) for v in X],
        [2**63 - 5 + int(v) for v in X],
        pd.Series(DAYS).dt.to_period("D"),
        pl.Series(X).cast(pl.Int128),
        np.ma.masked_array(X),
        pd.Series(X),
        pd.Index(X),
        pd.array(X, dtype="Int8"),
        pd.Series(X, dtype="Float32"),
        pd.Series(DAYS).dt.tz_localize("Europe/Paris"),
        pd.DataFrame({"x": X}),
        pd.DataFrame({"x": X + 2**62, "constant": 0.5, "flag": True}),
        pl.Series(X),
        pl.Series(DAYS).dt.date(),
        pl.DataFrame({"x": X}),
        pl.DataFrame({"x": X + 2**62, "constant": 0.5}),
    ],
    ids=lambda x: type(x).__name__,
)
def test_containers_of_numbers(x):
    value = ds.dcor2(x, Y)
    assert type(value) is float
    assert value == approx(DCOR2_V, abs=1e-14)


@pytest.mark.parametrize(
    "labels",
    [
        np.array(WORDS),
        np.array(WORDS, dtype="S"),
        pd.Series(WORDS),
        pd.Series(WORDS, dtype=object),
        pd.Categorical([5, 50, 500] * 2, categories=[5, 7, 50, 500]),
        pl.Series(WORDS),
        pl.Series(WORDS, dtype=pl.Categorical),
    ],
    ids=lambda x: type(x).__name__,
)
def test_containers_of_labels(labels):
    assert ds.dcor(labels, Y) == approx(0.669187, abs=5e-7)


@pytest.mark.parametrize(
    "labels",
    [
        pd.DataFrame({"first": list("aabaab"), "second": [True, False, False] * 2}),
        np.array([[True, False], [False, False], [True, True]] * 2),
    ],
    ids=lambda x: type(x).__name__,
)
def test_the_discrete_metric_compares_whole_rows(labels):
    assert ds.dcor(labels, Y, metric=("discrete", None)) == approx(0.669187, abs=5e-7)


def test_a_shared_metric_passes_over_labels():
    metric = ds.Euclidean(0.5)
    assert ds.dcor(WORDS, Y, metric=metric) == ds.dcor(WORDS, Y, metric=("discrete", metric))


def test_large_identifiers_stay_distinct():
    codes = np.array([0, 2**62, 2**62 + 1] * 2) * [1, 1, 1, 1, 1, 1]
    codes[[0, 3]] = -(2**62)
    assert ds.dcor(codes, Y, metric=("discrete", None)) == approx(0.669187, abs=5e-7)
    assert ds.entropy(np.append(codes, [-(2**62)] * 6), discrete=True) == approx(
        ds.entropy([*WORDS, *"aaaaaa"])
    )


def test_samples_share_their_labels_and_time_units():
    assert (
        ds.energy_distance(["b", "c"], pd.Categorical(["c", "b"], categories=["z", "c", "b"])) == 0
    )
    assert ds.energy_distance(["a", "b"], ["b", "c"]) == approx(0.5)
    assert ds.energy_distance(np.array([1, 2], "m8[s]"), np.array([1000, 2000], "m8[ms]")) == 0
    frames = [
        pd.DataFrame({"t": pd.to_datetime(DAYS).as_unit(unit), "v": Y}) for unit in ("s", "ns")
    ]
    assert ds.energy_distance(*frames) == approx(0, abs=1)
    years = (
        ds.energy_distance(np.array(["9999"], "M8[Y]"), np.array(["2020"], "M8[ns]"))
        / 2
        / 3.15569520e16
    )
    assert years == approx(7979, abs=0.01)
    assert ds.Euclidean().to_kernel(np.datetime64("2020-01-02"))(np.array(DAYS[2:3], "M8[D]")) == 4


@pytest.mark.parametrize(
    "x",
    [
        [0, 1, None, 6, 10, 15],
        [2**62 + v for v in (0, 1, np.nan, 6, 10, 15)],
        np.ma.masked_equal(X, 3),
        pd.array([0, 1, pd.NA, 6, 10, 15], dtype="Int64") + 2**62,
        pd.Series([0, 1, pd.NA, 6, 10, 15], dtype="Float64"),
        pd.Series([*DAYS[:2], None, *DAYS[3:]]),
        pl.Series([0, 1, None, 6, 10, 15]) + 2**62,
        pl.DataFrame({"x": [0, 1, None, 6, 10, 15]}) + 2**62,
    ],
    ids=lambda x: type(x).__name__,
)
def test_missing_numbers(x):
    with pytest.raises(ValueError, match=r"x has a missing value .* row 2"):
        ds.dcor(x, Y)
    assert ds.dcor(x, Y, nan_policy="omit") == approx(0.875738, abs=5e-7)


@pytest.mark.parametrize("container", [list, pd.Series, pd.Categorical, pl.Series])
def test_missing_labels(container):
    labels = container(["a", "b", None, "a", "b", "c"])
    with pytest.raises(ValueError, match=r"y has a missing value .* row 2"):
        ds.dcor(X, labels)
    assert ds.dcor(X, labels, nan_policy="omit") == approx(ds.dcor(np.delete(X, 2), list("ababc")))


def test_omitting_rows_everywhere(rng):
    x, y = related(rng, 40, 2, 2)
    z, weights = rng.normal(size=40), rng.random(40)
    x[3, 1] = y[7, 0] = np.nan
    keep = np.delete(np.arange(40), [3, 7])
    for statistic in (ds.partial_dcor, ds.joint_hsic, ds.mutual_information):
        assert statistic(x, y, z, nan_policy="omit") == statistic(x[keep], y[keep], z[keep])
    for statistic in (ds.energy_distance, ds.mmd2, ds.kl_divergence):
        assert statistic(x, y, nan_policy="omit") == statistic(
            np.delete(x, 3, 0), np.delete(y, 7, 0)
        )
    assert ds.hsic(x, y, weights=weights, nan_policy="omit") == approx(
        ds.hsic(x[keep], y[keep], weights=weights[keep])
    )
    matrix = ds.Euclidean()(z)
    assert ds.dcor(x, matrix, metric=(None, "precomputed"), nan_policy="omit") == approx(
        ds.dcor(x, z, nan_policy="omit")
    )


WITH_INFINITY = np.column_stack([Y, np.where(X == 6, np.inf, Z)])
BAD_CALLS = {
    "y has an infinite value at row 3, column 1": lambda: ds.dcor(X, WITH_INFINITY),
    "y has an infinite value at row 3$": lambda: ds.dcor(X, WITH_INFINITY[:, 1], nan_policy="omit"),
    "row 3, column 'b'": lambda: ds.hsic(X, pd.DataFrame(WITH_INFINITY, columns=["a", "b"])),
    "x has 6 rows but y has 5": lambda: ds.dcor(X, Y[:5]),
    "x has 6 rows but z has 5": lambda: ds.partial_dcor(X, Y, Z[:5]),
    "x has 1, and this needs 2": lambda: ds.dcor(X[:1], Y[:1]),
    "x has 3, and this needs 4": lambda: ds.dcov2(X[:3], Y[:3], unbiased=True),
    "b has 1, and this needs 2": lambda: ds.mmd2(X, Y[:1], unbiased=True),
    "x has 0 once rows with missing": lambda: ds.dcor([np.nan] * 6, Y, nan_policy="omit"),
    "x is empty": lambda: ds.dcor(X[:0], Y[:0]),
    "y is empty": lambda: ds.dcor(X, np.empty((6, 0))),
    r"y has shape \(6, 1, 1\)": lambda: ds.dcor(X, Y[:, None, None]),
    "x must be an array": lambda: ds.dcor(3.0, Y),
    "x is not a table": lambda: ds.dcor([[1, 2], [3]], [1, 2]),
    "x has dtype complex": lambda: ds.dcor(X * 1j, Y),
    "x is a sparse matrix": lambda: ds.dcor(scipy.sparse.eye(6).tocsr(), Y),
    "x mixes numbers with 'n/a' at row 1": lambda: ds.dcor([1.5, "n/a", 2], [1, 2, 3]),
    r"x mixes labels \(x\['w'\]\)": lambda: ds.mutual_information(
        pd.DataFrame({"v": X, "w": WORDS}), Y
    ),
    "given mixes labels .* the labels go in strata": lambda: ds.mutual_information_test(
        X, Y, given=pd.DataFrame({"v": X, "w": WORDS})
    ),
    "the limit is 2,147,483,647": lambda: ds.dcor(*[np.broadcast_to(0.0, 2**31)] * 2),
    "different indexes": lambda: ds.dcor(pd.Series(X), pd.Series(Y)[::-1]),
    "different column names": lambda: ds.mmd2(
        *(pd.DataFrame([[1, 2]], columns=list(c)) for c in ("uv", "vu"))
    ),
    "a has 1 columns but b has 2": lambda: ds.energy_distance(X, np.ones((3, 2))),
    "a has 2 columns but b has 1": lambda: ds.kl_divergence(np.ones((9, 2)), X),
    "a holds numbers but b holds labels": lambda: ds.energy_distance(X, WORDS),
    "x holds labels, which Euclidean": lambda: ds.dcor(WORDS, Y, metric=("euclidean", None)),
    "metric must be one of": lambda: ds.dcor(X, Y, metric="canberra"),
    "metric has 3 entries for 2": lambda: ds.dcor(X, Y, metric=[None] * 3),
    r"use its .to_metric\(\)": lambda: ds.dcor(X, Y, metric=ds.Gaussian()),
    r"write Gaussian\(\)": lambda: ds.hsic(X, Y, kernel=ds.Gaussian),
    "nan_policy must be one of": lambda: ds.dcor(X, Y, nan_policy="propagate"),
    "algorithm must be one of": lambda: ds.dcor(X, Y, algorithm="fast"),
    '"sorted" does not apply': lambda: ds.dcor(X, np.eye(6), algorithm="sorted"),
    "n_threads must be at least 1": lambda: ds.dcor(X, Y, n_threads=0),
    "unbiased must be True or False": lambda: ds.dcor2(X, Y, unbiased="no"),
    r"exponent must lie in \(0, 2\], not 0": lambda: ds.Euclidean(0),
    r"exponent must lie in \(0, 2\], not 2.5": lambda: ds.Euclidean(2.5),
    "exponent must be finite": lambda: ds.Euclidean(np.nan),
    "bandwidth must be positive": lambda: ds.Gaussian(0),
    "bandwidth must be a number": lambda: ds.Laplace("median"),
    r"b must lie in \[0, 4\]": lambda: ds.Genotype(5),
    "allele counts 0, 1 or 2, but met 3": lambda: ds.dcor(X, Y, metric=("genotype", None)),
    "a holds dates but b holds durations": lambda: ds.mmd2(X.astype("M8[D]"), X.astype("m8[D]")),
    "k is limited to 1,000": lambda: ds.entropy(np.arange(3000), k=2000),
    "k must be at least 1": lambda: ds.mutual_information(X, Y, k=0),
    "k must be an integer": lambda: ds.entropy(X, k=2.5),
    "for k=6 neighbours": lambda: ds.mutual_information(X, Y, k=6),
    "no label occurs twice": lambda: ds.mutual_information(list("abcdef"), Y),
    "weights must not be negative, but row 1": lambda: ds.dcor(X, Y, weights=[1, -1, 1, 1, 1, 1]),
    "weights are all zero": lambda: ds.dcor(X, Y, weights=0 * X),
    "weights has a missing value": lambda: ds.dcor(X, Y, weights=X * np.nan),
    "but weights has 2": lambda: ds.dcor(X, Y, weights=[1, 2]),
    "only to the V form": lambda: ds.hsic(X, Y, weights=X, unbiased=True),
    "weights must be a pair": lambda: ds.mmd2(X, Y, weights=X),
    "at least two variables": lambda: ds.joint_hsic(np.eye(6)),
}


@pytest.mark.parametrize("message", BAD_CALLS)
def test_errors_name_the_cause(message):
    with pytest.raises((TypeError, ValueError), match=message):
        BAD_CALLS[message]()


@pytest.mark.parametrize("d", [1, 3])
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("n", [5, 100, 40_000])
def test_no_engine_overlooks_a_bad_value(rng, n, bad, d):
    for x in (rng.normal(size=(n, d)), rng.integers(3, size=(n, d)).astype(np.float32)):
        x[n - 2, -1] = bad
        with pytest.raises(ValueError, match=f"y has .* at row {n - 2}"):
            ds.dcor(np.arange(n), x)


@pytest.mark.parametrize("d", [1, 2])
def test_inputs_are_never_changed(rng, d):
    data = [*related(rng, 50, d, d), rng.random(50)]
    data[0][1] = data[0][0]
    copies = [array.copy() for array in data]
    x, y, weights = data
    for statistic in (ds.dcor, ds.hsic, ds.joint_hsic):
        statistic(x, y, weights=weights)
    for statistic in (
        ds.energy_distance,
        ds.mmd2,
        ds.mutual_information,
        ds.kl_divergence,
        ds.screen,
    ):
        statistic(x, y)
    ds.dcor2(x, y, unbiased=True, metric="manhattan")
    ds.dcor(x, y, metric=lambda a, b: np.multiply(a, 0, out=a) @ b.T)
    assert all(map(np.array_equal, data, copies))
