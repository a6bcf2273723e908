"""Few rows and many levels do not lift noise above a real pair."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import depstat as ds

MEASURES = ["dcor", "dcor2_unbiased", "cka", "mutual_information"]
N = 400


@pytest.fixture
def table(rng):
    x, noise, sparse, half = rng.normal(size=(4, N))
    sparse[12:], half[::2] = np.nan, np.nan
    columns = {"x": x, "y": 0.5 * x + 0.87 * noise, "sparse": sparse, "half": half}
    labels = {f"{k} levels": pd.Categorical(rng.integers(k, size=N)) for k in (8, 100, 150)}
    return pd.DataFrame(columns | labels)


@pytest.mark.parametrize("measure", MEASURES)
def test_the_real_pair_ranks_first(table, measure):
    options = {"measure": measure, "nan_policy": "omit"}
    scores = ds.pairwise(table, **options)
    real = scores.x.y
    assert real == approx(ds.pairwise(table[["x", "y"]], measure=measure, adjusted=False).x.y)
    assert np.count_nonzero(np.triu(scores, 1) > real / 2) == 1
    for rule in {"top_k": 1}, {"threshold": real / 2}:
        edges = ds.network(table, **rule, **options)
        assert (edges.source[0], edges.target[0]) == ("x", "y")
        pairs = zip(edges.source, edges.target, strict=True)
        assert edges.statistic == approx([scores.loc[pair] for pair in pairs])
    assert ds.screen(table.drop(columns="y"), table.y, **options).top(1).names == ["x"]


@pytest.mark.parametrize("measure", MEASURES)
def test_real_pairs_of_such_columns_still_stand_out(table, measure):
    table["coarse"] = pd.Categorical(table["100 levels"].astype(int) // 5)
    table["square"] = table.half**2
    edges = ds.network(table, top_k=1, measure=measure, nan_policy="omit").top(3)
    expected = {("x", "y"), ("100 levels", "coarse"), ("half", "square")}
    assert set(zip(edges.source, edges.target, strict=True)) == expected


def test_unadjusted_scores_are_those_of_the_single_function(table):
    scores = ds.pairwise(table, adjusted=False, nan_policy="omit")
    for pair in ("sparse", "8 levels"), ("100 levels", "150 levels"):
        expected = ds.dcor(*(table[name] for name in pair), nan_policy="omit")
        assert scores.loc[pair] == approx(expected)
        assert expected > scores.x.y


def test_one_missing_value_changes_little(rng):
    X = rng.exponential(size=(N, 6)) ** 3
    X[0, :3] = np.nan
    expected = ds.pairwise(X, adjusted=False, nan_policy="omit")
    assert ds.pairwise(X, nan_policy="omit") == approx(expected, rel=1 / N)


@pytest.mark.parametrize("algorithm", ["pairs", "sorted"])
def test_the_route_and_the_layout_change_nothing(table, algorithm):
    expected = ds.pairwise(table, nan_policy="omit").to_numpy()
    assert np.diag(expected) == approx(1)
    found = ds.pairwise(table.iloc[::-1, ::-1], nan_policy="omit", algorithm=algorithm)
    assert found.to_numpy()[::-1, ::-1] == approx(expected, nan_ok=True)
