"""The fast path for plain arrays gives the values and errors of the general one."""

from functools import partial
from itertools import product

import numpy as np
import pytest

import depstat as ds


def spoilt(array, value):
    array = array.copy()
    array.flat[2] = value
    return array


def outcome(function, a, b):
    try:
        return function(a, b)
    except (TypeError, ValueError) as error:
        return repr(error)


@pytest.mark.parametrize(
    "function",
    [
        ds.dcor,
        ds.hsic,
        ds.energy_distance,
        ds.mmd2,
        partial(ds.dcov2, unbiased=True, metric=ds.Manhattan()),
        partial(ds.dcov, metric="precomputed"),
        partial(ds.energy_distance, metric="precomputed"),
        partial(ds.cka, kernel="linear"),
    ],
)
def test_both_paths_agree(rng, monkeypatch, function):
    x, X = rng.normal(size=8), rng.normal(size=(8, 3))
    unaligned = np.zeros(65, np.uint8)[1:].view(float)
    unaligned[:] = x
    arrays = [
        x,
        X,
        x.astype("f4"),
        x.astype(">f8"),
        unaligned,
        x[:7],
        x[:1],
        X[:, :0],
        X[..., None],
    ]
    arrays += [spoilt(x, np.nan), spoilt(X, np.inf), np.array(1.0), np.arange(8), X[..., None]]
    if "precomputed" in repr(function):
        D = ds.Euclidean()(X)
        arrays += [D, D[:4], D[4:], spoilt(D, np.nan)]
    pairs = list(product(arrays, repeat=2))
    fast = [outcome(function, *pair) for pair in pairs]
    monkeypatch.setattr("depstat._statistics.plain_arrays._DTYPES", ())
    for found, pair in zip(fast, pairs, strict=True):
        general = outcome(function, *pair)
        assert found == (general if isinstance(general, str) else pytest.approx(general, rel=1e-12))
