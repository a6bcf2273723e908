"""Two arguments that carry an index are matched by it or refused."""

from functools import partial
from itertools import combinations

import anndata
import numpy as np
import pandas as pd
import pytest
from pytest import approx

import depstat as ds
from depstat.sklearn import SureIndependenceScreening, dcor_regression

N = 24


def weighted(function):
    return lambda x, y, z: function(x, y, weights=z)


def stratified(function):
    return lambda x, y, z: function(x, y, strata=z, n_resamples=9)


OF_TWO = {
    "mutual_information": ds.mutual_information,
    "screen": ds.screen,
    "pairwise": ds.pairwise,
    "weights of a": lambda x, y: ds.energy_distance(x, np.arange(5), weights=(y, None)),
    "weights of b": lambda x, y: ds.mmd2(np.arange(5), x, weights=(None, y)),
    "strata of a": lambda x, y: ds.energy_test(x, np.arange(3), strata=(y, [1, 2, 3])),
    "dcor_regression": lambda x, y: dcor_regression(x.to_frame(), y),
    "selector": lambda x, y: SureIndependenceScreening("regression").fit(x.to_frame(), y),
}
OF_THREE = {
    **{f.__name__: weighted(f) for f in (ds.dcov, ds.dcor, ds.dcov2, ds.dcor2, ds.hsic, ds.cka)},
    **{f.__name__: stratified(f) for f in (ds.dcov_test, ds.hsic_test)},
    "mutual_information_test": stratified(ds.mutual_information_test),
    "joint_hsic_test": stratified(ds.joint_hsic_test),
    "joint_hsic": ds.joint_hsic,
    "partial_dcov": ds.partial_dcov,
    "partial_dcor": ds.partial_dcor,
    "partial_dcov_test": partial(ds.partial_dcov_test, n_resamples=9),
    "compare_groups": lambda x, y, z: ds.compare_groups(x, y, reference=1, strata=z),
}


@pytest.fixture
def table(rng):
    columns = {"x": rng.normal(size=N), "y": [1, 2] * (N // 2), "z": np.repeat([1, 2, 3], N // 3)}
    return pd.DataFrame(columns, index=[f"s{k}" for k in range(N)])


@pytest.mark.parametrize("call", OF_TWO.values(), ids=OF_TWO)
def test_two_arguments(table, call):
    call(table.x, table.z)
    with pytest.raises(ValueError, match="different indexes"):
        call(table.x, table.z[::-1])


@pytest.mark.parametrize("call", OF_THREE.values(), ids=OF_THREE)
def test_any_two_of_three_arguments(table, call):
    call(table.x, table.y, table.z)
    for first, second in combinations(range(3), 2):
        arguments = list(table.to_numpy().T)
        arguments[first], arguments[second] = table.iloc[:, first], table.iloc[::-1, second]
        with pytest.raises(ValueError, match="different indexes"):
            call(*arguments)


def test_a_precomputed_frame(table):
    D = pd.DataFrame(ds.Euclidean()(table.x), table.index, table.index)
    metric = "precomputed", None
    assert ds.dcor(D, table.y, metric=metric) == approx(ds.dcor(table.x, table.y))
    with pytest.raises(ValueError, match="different indexes"):
        ds.dcor(D, table.y.to_numpy(), metric=metric, weights=table.z[::-1])
    with pytest.raises(ValueError, match="another order"):
        ds.dcor(D[::-1], table.y[::-1], metric=metric)
    with pytest.raises(ValueError, match="another order"):
        ds.energy_distance(D[10:], D[:10], metric="precomputed")


def test_annotated_data(table):
    cells = anndata.AnnData(table[["x"]].to_numpy(), obs=table)
    with pytest.raises(ValueError, match="different indexes"):
        ds.screen(cells, table.y[::-1])
    with pytest.raises(ValueError, match="different indexes"):
        ds.compare_groups(cells, "y", reference=1, strata=table.z[::-1])


def test_arguments_about_columns(table):
    with pytest.raises(ValueError, match="index of groups"):
        ds.screen(table, table.x, groups=pd.Series([0, 0, 1], ["z", "y", "x"]))
    with pytest.raises(ValueError, match="index of center"):
        ds.Euclidean().to_kernel(table.mean()[::-1])(table)


@pytest.mark.parametrize("test", [ds.energy_test, ds.mmd_test])
def test_pooled_strata_are_joined_by_index(rng, test):
    t = pd.DataFrame({"block": [0, 1] * 8, "g": list("ab" * 7 + "ba")})
    a, b = t.g == "a", t.g == "b"
    assert test(t.block[a], t.block[b], strata=t.block, rng=0).pvalue == 1
    t["block"], t["y"], t["other"] = np.repeat([0, 1], 8), *rng.normal(size=(2, 16))
    for samples, each in (
        ((t.y[a], t.y[b]), (t.block[a], t.block[b])),
        ((t.y, t.other), (t.block, t.block)),
    ):
        expected = test(*samples, strata=each, rng=0)
        for strata in t.block, t.block[::-1], pd.concat(each), np.concatenate(each):
            found = test(*samples, strata=strata, rng=0)
            assert (found.statistic, found.pvalue) == (expected.statistic, expected.pvalue)


def test_pooled_strata_that_cannot_be_joined(table):
    a, b = table.x[::2], table.x[1::2]
    renumbered = [part.reset_index(drop=True) for part in (a, b, table.z)]
    for (first, second, strata), reason in (
        (renumbered, "overlap"),
        ((a, b, table.z[1:]), "lacks the row s0"),
        ((a, b.to_numpy(), table.z), "has none"),
        ((a, b, table.z.set_axis(["s"] * N)), "repeats"),
    ):
        with pytest.raises(ValueError, match=reason):
            ds.energy_test(first, second, strata=strata)


@pytest.mark.parametrize("option", ["strata", "covariates"])
def test_the_tables_of_a_genome_scan(rng, table, option):
    G = rng.binomial(2, 0.5, (N, 3))
    expected = ds.gwas(G, table.x, **{option: table.y}).pvalue
    named = pd.DataFrame(G, table.index)
    assert ds.gwas(named, table.x, **{option: table.y[::-1]}).pvalue == approx(expected)
    with pytest.raises(ValueError, match="different indexes"):
        ds.gwas(G, table.x, **{option: table.y[::-1]})
