"""Rows that go through matrix products. test_process.py runs this file on each instruction set."""

from functools import partial

import numpy as np
import pytest
from pytest import approx

import depstat as ds
from depstat import reference as ref
from examples import on_threads

both_forms = pytest.mark.parametrize("unbiased", [False, True], ids=["V", "U"])

LAYOUTS = {
    "by rows": np.ascontiguousarray,
    "by columns": np.asfortranarray,
    "float32": partial(np.asarray, dtype=np.float32),
    "float32 by columns": partial(np.asfortranarray, dtype=np.float32),
    "int16": partial(np.asarray, dtype=np.int16),
    "reversed": lambda x: x[::-1].copy()[::-1],
    "strided": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
}

#: From normal rows to ones whose products would cancel, overflow or underflow.
HARD = {
    "a close pair": lambda x: np.vstack([x[:1] + 1e-9, x[:-1]]),
    "some copies": lambda x: np.vstack([x[:5], x[:-5]]),
    "mostly copies": lambda x: x[np.arange(len(x)) % 3],
    "clusters": lambda x: x + 1e7 * (np.arange(len(x)) % 2)[:, None],
    "offset": lambda x: x + 1e12,
    "an outlier": lambda x: np.vstack([1e7 * x[:1], x[1:]]),
    "huge": lambda x: 1e200 * x,
    "tiny": lambda x: 1e-200 * x,
    "constant": np.ones_like,
}


def distances(x):
    """As the reference's, in less time."""
    x = np.asarray(x, float)
    return np.array([np.sqrt(np.square(x - row).sum(axis=1)) for row in x])


def gaussian(matrix):
    return np.exp(-((matrix / np.median(matrix[matrix > 0])) ** 2) / 2)


# One tile and several, a split by columns, too many rows to store, and large tiles.
@pytest.mark.parametrize(
    ("n", "d"), [(4, 16), (9, 1601), (128, 17), (205, 790), (530, 259), (705, 360)]
)
def test_shapes_and_layouts(rng, n, d):
    x, y = rng.integers(-999, 999, size=(2, n, d)).astype(float)
    a, b = distances(x), distances(y)
    given = {"metric": (lambda _: a, lambda _: b)}
    expected = [ref.dcor2(x, y, unbiased=unbiased, **given) for unbiased in (False, True)]
    aligned = ref.cka(x, y, kernel=(lambda _: gaussian(a), lambda _: gaussian(b)))
    energy = ref.energy_distance(x[: n // 2], x[n // 2 :], metric=lambda _: a)
    for layout in LAYOUTS.values():
        u, v = layout(x), layout(y)
        found = [on_threads(ds.dcor2, u, v, unbiased=unbiased) for unbiased in (False, True)]
        assert found == approx(expected, abs=1e-11)
        assert ds.cka(u, v) == approx(aligned, abs=1e-11)
        assert ds.energy_distance(u[: n // 2], u[n // 2 :]) == approx(energy, rel=1e-10)
    np.testing.assert_allclose(ds.Euclidean()(x, x[:3]), a[:, :3], rtol=1e-13)


@both_forms
@pytest.mark.parametrize("kind", HARD)
def test_hard_rows(rng, kind, unbiased):
    x, y = rng.normal(size=(2, 40, 33))
    x = HARD[kind](x)
    for exponent in (0.3, 1):
        expected = ref.dcor2(
            x, y, unbiased=unbiased, metric=partial(ref.euclidean, exponent=exponent)
        )
        found = ds.dcor2(x, y, unbiased=unbiased, metric=ds.Euclidean(exponent))
        assert found == approx(expected, abs=1e-10)
    assert ds.cka(x, y, unbiased=unbiased) == approx(ref.cka(x, y, unbiased=unbiased), abs=1e-10)


@pytest.mark.parametrize("kind", ["some copies", "clusters"])
def test_hard_rows_past_the_size_of_a_trial(rng, kind):
    x, y = HARD[kind](rng.normal(size=(601, 301))), rng.normal(size=(601, 2))
    expected = ref.dcor2(x, y, metric=distances)
    assert on_threads(ds.dcor2, x, y) == approx(expected, abs=1e-11)


def test_a_bandwidth_far_below_the_spread(rng):
    x, y = rng.normal(size=(2, 30, 20))
    x[:4] *= 1e-170
    kernels = partial(ref.gaussian, bandwidth=1e-169), ref.gaussian
    found = ds.cka(x, y, kernel=(ds.Gaussian(1e-169), None))
    assert found == approx(ref.cka(x, y, kernel=kernels), abs=1e-10)


@pytest.mark.parametrize(("n", "d"), [(450, 205), (3000, 25)])
def test_linear_kernel_by_columns(rng, n, d):
    x, y = rng.lognormal(size=(2, n, d))
    for options in ({}, {"unbiased": True}, {"weights": rng.random(n)}):
        found = on_threads(ds.cka, x, y[:, 3:], kernel="linear", **options)
        expected = ds.cka(x, y[:, 3:], kernel="linear", algorithm="pairs", **options)
        assert found == approx(expected, abs=1e-11)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("n", [20, 1100])
@pytest.mark.parametrize("function", [ds.dcor, ds.cka, ds.mmd2, ds.Gaussian(), ds.Linear()])
def test_a_bad_value_is_named(rng, function, n, value):
    x, y = rng.normal(size=(2, n, 41))
    y[n - 1, 40] = value
    with pytest.raises(ValueError, match=f"row {n - 1}, column 40"):
        function(x, y)


def test_bandwidth_of_many_rows_with_copies_and_ties(rng):
    x = rng.integers(2, size=(700, 20))[rng.integers(700, size=1100)]
    assert ds.Gaussian().fit(x).bandwidth == approx(ref.median_distance(x), rel=1e-12)


@pytest.mark.parametrize("n", [700, 1100])
def test_the_kernel_shares_its_norms_with_the_default_bandwidth(rng, n):
    a, b = rng.lognormal(size=(n - 300, 130)), rng.normal(size=(300, 130))
    assert ds.mmd2(a, b) == approx(ds.mmd2(a, b, kernel=ds.Gaussian().fit(a, b)), rel=1e-12)


@pytest.mark.parametrize(
    ("test", "count"),
    [
        (ds.dcov_test, 2),
        (ds.hsic_test, 2),
        (ds.energy_test, 3),
        (ds.mmd_test, 2),
        (ds.partial_dcov_test, 3),
        (ds.joint_hsic_test, 3),
    ],
)
@pytest.mark.parametrize("method", ["auto", "permutation"])
def test_columns_of_zeros_change_no_test(rng, test, count, method):
    """Wide rows have their pairs stored, and narrow ones do not."""
    narrow = 1e5 * rng.normal(size=(count, 30, 3))
    wide = np.pad(narrow, [(0, 0), (0, 0), (0, 200)])
    expected, found = (test(*data, method=method, rng=0) for data in (narrow, wide))
    assert found.statistic == approx(expected.statistic, rel=1e-10)
    assert found.pvalue == approx(expected.pvalue, rel=1e-6)


def test_a_function_is_asked_once_for_a_small_matrix(rng):
    calls = []

    def metric(a, b):
        calls.append(len(a))
        return np.abs(a - b.T)

    x, y = rng.normal(size=(2, 50))
    assert ds.dcor(x, y, metric=(metric, None)) == approx(ds.dcor(x, y))
    assert calls == [50]
