"""Neither a far row nor a kernel near the identity may turn strong evidence into p = 1."""

import numpy as np
import pytest
from pytest import approx
from scipy.spatial.distance import cdist

import depstat as ds

with_strata = pytest.mark.parametrize("strata", [1, 2])


@with_strata
@pytest.mark.parametrize("kernel", [ds.Gaussian(1), ds.Gaussian(0.1), ds.Laplace(0.5)], ids=repr)
def test_narrow_kernels(rng, kernel, strata):
    X, other = rng.normal(size=(2, 100, 50))
    options = {"kernel": kernel, "strata": np.arange(100) % strata, "n_resamples": 1999, "rng": 0}
    assert ds.hsic_test(X, X, **options).pvalue <= 0.003
    assert ds.hsic_test(X, other, **options).pvalue > 0.01


def test_a_narrow_kernel_by_default_settings(rng):
    X = rng.normal(size=(100, 50))
    result = ds.hsic_test(X, X, kernel=ds.Gaussian(1), n_resamples=10**4)
    assert result.pvalue <= 0.001
    assert result.statistic == approx(ds.hsic(X, X, kernel=ds.Gaussian(1)))


@with_strata
@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize("far", [1e8, 1e15, -1e100])
def test_one_far_row(rng, far, width, strata):
    a, b = rng.normal(size=(2, 500, width))
    a[0, 0] = far
    pooled, labels = np.vstack([a, b + 3]), np.repeat([0, 1], 500)
    options = {"strata": np.arange(1000) % strata, "rng": 0}
    assert ds.energy_test(a, b + 3, **options).pvalue < 1e-10
    assert ds.energy_test(a, b, **options).pvalue > 1e-3
    assert ds.dcov_test(pooled, labels, **options).pvalue < 1e-10
    assert ds.compare_groups(pooled, labels, reference=0, **options).pvalue < 1e-10
    assert ds.screen(pooled, labels, pvalues=True, **options).pvalue[0] < 1e-10


@pytest.mark.parametrize("count", [26, 160])
def test_many_codes_for_a_missing_value(rng, count):
    x, noise = rng.normal(size=(2, 500))
    y, x[:count] = x + noise / 4, 99999
    assert ds.dcov_test(x, y, rng=0).pvalue < 1e-10


def test_the_statistic_keeps_the_far_row(rng):
    a, b = rng.normal(size=(2, 500))
    a[0] = 1e15
    assert ds.energy_test(a, b + 3).statistic == approx(ds.energy_distance(a, b + 3))


def test_a_far_row_among_given_distances(rng):
    pooled = rng.normal(size=(200, 2)) + 3 * (np.arange(200) >= 100)[:, None]
    pooled[0] = 1e12
    halves = np.split(cdist(pooled, pooled), 2)
    assert ds.energy_test(*halves, metric="precomputed", n_resamples=1999).pvalue < 0.001
