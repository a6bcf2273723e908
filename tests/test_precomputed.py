"""The warning for a matrix of distances or kernel values that is passed as plain data."""

import numpy as np
import pandas as pd
import pytest

import depstat as ds

Y = np.arange(20) % 2
CALLS = {
    "dcor": lambda D: ds.dcor(D, Y),
    "second": lambda D: ds.dcov2(Y, D, unbiased=True),
    "hsic": lambda D: ds.hsic(D, Y),
    "partial": lambda D: ds.partial_dcor(Y, np.arange(20), D),
    "test": lambda D: ds.dcov_test(D, Y),
    "energy_distance": lambda D: ds.energy_distance(D[:8], D[8:]),
    "energy_test": lambda D: ds.energy_test(D[:8], D[8:]),
    "screen": lambda D: ds.screen(Y, D),
    "compare_groups": lambda D: ds.compare_groups(D, Y),
}


@pytest.fixture
def points(rng):
    return rng.normal(size=(20, 3))


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
@pytest.mark.parametrize(
    "container", [np.asarray, pd.DataFrame, np.float32, lambda D: (9 * D).astype(np.uint8)]
)
def test_distances_get_one_warning_at_the_callers_line(points, call, container):
    with pytest.warns(UserWarning, match='="precomputed"') as caught:
        call(container(ds.Euclidean()(points)))
    assert [warning.filename for warning in caught] == [__file__]


def test_rounding_does_not_hide_a_matrix(rng, points):
    with pytest.warns(UserWarning, match='metric="precomputed"'):
        ds.dcor(ds.Euclidean()(points) + 1e-9 * rng.random((20, 20)), Y)


def test_kernel_values(points):
    with pytest.warns(UserWarning, match='kernel="precomputed"'):
        ds.cka(ds.Gaussian(1)(points), Y)


def test_other_square_data_and_a_named_metric_get_none(rng, points):
    D = ds.Euclidean()(points)
    ds.dcor(D, Y, metric="euclidean")
    ds.dcor(D, Y, metric=("precomputed", None))
    ds.pairwise(D)
    for X in rng.normal(size=(20, 20)), np.triu(D), np.eye(20), np.eye(20) > 0, np.zeros((20, 20)):
        ds.dcor(X, Y)
        ds.cka(X, Y)
