import dataclasses
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx

import depstat as ds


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
    assert result.to_frame().loc["flat"].to_dict() == {"statistic": 0, "n": 200}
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
