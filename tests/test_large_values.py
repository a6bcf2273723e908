"""The routes that spare a statistic its pairs: Gaussian columns, and few distinct rows."""

import numpy as np
import pytest

import depstat as ds

N = 1500
COLUMNS = {
    "normal": lambda z, rng: z,
    "cauchy": lambda z, rng: z / rng.normal(size=N),
    "log-normal": lambda z, rng: np.exp(12 * z),
    "mostly 0": lambda z, rng: z * (rng.random(N) < 0.01),
    "far clusters": lambda z, rng: z + 1e9 * (rng.random(N) < 0.1),
    "offset": lambda z, rng: z + 1e12,
    "rounded": lambda z, rng: z.round(),
    "outliers": lambda z, rng: np.r_[1e100, -1e100, z[2:]],
}


def columns(name):
    rng = np.random.default_rng(1)
    z, noise = rng.normal(size=(2, N))
    return COLUMNS[name](z, rng), COLUMNS[name](z + noise, rng), z


def assert_as_by_pairs(measure, *data, **options):
    expected = measure(*data, algorithm="pairs", **options)
    assert measure(*data, **options) == pytest.approx(expected, rel=1e-9, abs=1e-12)


@pytest.mark.parametrize("unbiased", [False, True])
@pytest.mark.parametrize("bandwidth", [None, 0.003, 1e4])
@pytest.mark.parametrize("name", COLUMNS)
def test_gaussian_columns_agree_with_their_pairs(name, bandwidth, unbiased):
    x, y, z = columns(name)
    options = {"kernel": ds.Gaussian(bandwidth), "unbiased": unbiased}
    for other in (y, z, np.where(z > 1, "a", "b"), (5 * z).astype(int).astype(str)):
        assert_as_by_pairs(ds.cka, x, other, **options)
    assert_as_by_pairs(ds.hsic, x, y, **options)
    assert_as_by_pairs(ds.mmd2, x[:400], y, **options)


@pytest.mark.parametrize("name", COLUMNS)
def test_gaussian_columns_take_weights_and_any_threads(name):
    x, y, z = columns(name)
    assert_as_by_pairs(ds.cka, x, y, weights=np.exp(z))
    x, y = np.tile(x, 30), np.repeat(y, 30)
    assert ds.hsic(x, y, n_threads=1) == ds.hsic(x, y, n_threads=3)


def test_a_screen_by_cka_is_cka():
    table = np.column_stack([columns(name)[1] for name in COLUMNS])
    target = columns("normal")[0]
    expected = [ds.cka(column, target, algorithm="pairs") for column in table.T]
    assert ds.screen(table, target, measure="cka").statistic == pytest.approx(expected, abs=1e-11)


def few_rows(n=N):
    rng = np.random.default_rng(2)
    x = rng.integers(3, size=(n, 2)).astype(float)
    return x, (x + rng.integers(2, size=(n, 2))) ** 2, rng.random(n) + 0.1


@pytest.mark.parametrize("outlier", [0, 1e4, 1e13])
@pytest.mark.parametrize(
    ("measure", "options"),
    [
        (ds.dcor2, {}),
        (ds.dcov2, {"metric": "manhattan"}),
        (ds.dcor2, {"metric": lambda a, b: np.abs(a[:, None] - b).max(axis=2)}),
        (ds.cka, {}),
        (ds.hsic, {"kernel": "laplace"}),
        (ds.energy_distance, {}),
        (ds.mmd2, {}),
    ],
)
def test_few_distinct_rows_agree_with_their_pairs(measure, options, outlier):
    x, y, weights = few_rows()
    x[0] += outlier
    two_samples = measure in (ds.energy_distance, ds.mmd2)
    assert_as_by_pairs(measure, x, y, **options)
    assert_as_by_pairs(
        measure, x, y, weights=(weights, None) if two_samples else weights, **options
    )
    assert_as_by_pairs(measure, x, y, unbiased=True, **options)


def test_three_variables_with_few_distinct_rows():
    x, y, weights = few_rows()
    z = x[:, ::-1] > 0.5 + (weights > 0.5)[:, None]
    assert_as_by_pairs(ds.partial_dcor, x, y, z)
    kernels = [ds.Gaussian(1), ds.Linear(), ds.Laplace(2)]
    matrices = [kernel(values) for kernel, values in zip(kernels, (x, y, z), strict=True)]
    for given in (None, weights):
        expected = ds.joint_hsic(*matrices, kernel="precomputed", weights=given)
        assert ds.joint_hsic(x, y, z, kernel=kernels, weights=given) == pytest.approx(expected)


def test_several_samples_with_few_distinct_rows():
    x, y, _ = few_rows()
    samples = x[:700], y[:500], x[700:]
    expected = sum(
        len(a) * len(b) / (len(a) + len(b)) * ds.energy_distance(a, b, algorithm="pairs")
        for k, a in enumerate(samples)
        for b in samples[:k]
    )
    assert ds.energy_test(
        *samples, method="permutation", n_resamples=9, rng=0
    ).statistic == pytest.approx(expected)


def test_repeating_the_rows_changes_no_v_statistic():
    """All the pairs of these rows would take minutes."""
    x, y, _ = few_rows(500)
    many = [np.tile(values, (1000, 1)) for values in (x, y)]
    assert ds.dcor(*many) == pytest.approx(ds.dcor(x, y))
    assert ds.energy_distance(*many) == pytest.approx(ds.energy_distance(x, y))
    assert ds.joint_hsic(*many, many[0], kernel="linear") == pytest.approx(
        ds.joint_hsic(x, y, x, kernel="linear")
    )
