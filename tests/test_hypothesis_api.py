"""What the hypothesis tests take, and what they return."""

import dataclasses
import pickle

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import depstat as ds
from examples import X, Y, Z, related

#: test: (its statistic, how many arguments it takes here)
TESTS = {
    ds.dcov_test: (ds.dcov2, 2),
    ds.hsic_test: (ds.hsic, 2),
    ds.energy_test: (ds.energy_distance, 2),
    ds.mmd_test: (ds.mmd2, 2),
    ds.partial_dcov_test: (ds.partial_dcov, 3),
    ds.joint_hsic_test: (ds.joint_hsic, 3),
    ds.mutual_information_test: (ds.mutual_information, 2),
}
every_test = pytest.mark.parametrize("test", TESTS, ids=lambda test: test.__name__)


@every_test
@pytest.mark.parametrize("method", ["auto", "permutation"])
@pytest.mark.parametrize("d", [1, 2])
def test_finds_an_effect_with_the_same_bits_on_any_threads(rng, test, d, method):
    statistic, count = TESTS[test]
    data = [*related(rng, 250, d, d), rng.normal(size=250)][:count]
    options = {"method": method, "n_resamples": 3000}
    results = [test(*data, rng=5, n_threads=threads, **options) for threads in (1, 2, 3)]
    results.append(test(*data, rng=np.random.default_rng(5), **options))
    assert len({(r.pvalue, r.method, r.standard_error) for r in results}) == 1
    result = results[0]
    assert result.statistic == statistic(*data)
    assert type(result.pvalue) is type(result.statistic) is float
    assert 0 < result.pvalue < 0.01
    assert result.neg_log10_pvalue == approx(-np.log10(result.pvalue))


def test_splitting_does_not_depend_on_threads(rng):
    x, y = related(rng, 150)
    results = {
        (r.pvalue, r.method) for r in (ds.dcov_test(x, y, rng=0, n_threads=t) for t in (1, 2, 3))
    }
    assert [method for _, method in results] == ["splitting"]


@every_test
@pytest.mark.parametrize("method", ["auto", "permutation"])
def test_constants_give_one(rng, test, method):
    constant, y = np.full(40, 0.1), rng.normal(size=40)
    data = [constant, constant if test in (ds.energy_test, ds.mmd_test) else y, constant]
    result = test(*data[: TESTS[test][1]], method=method)
    assert (result.statistic, result.pvalue) == (approx(0, abs=1e-15), 1)


@pytest.mark.parametrize("method", ["auto", "permutation", "spectral"])
def test_a_statistic_that_no_permutation_moves(rng, method):
    y = rng.normal(size=50)
    assert ds.dcov_test(np.arange(50).astype(str), y, method=method).pvalue == 1
    assert ds.dcov_test(np.eye(50), y, method=method).pvalue == 1
    assert ds.dcov_test(2 * (y > 0), y, metric=(ds.Genotype(0), None), method=method).pvalue == 1
    assert ds.hsic_test(np.zeros(50), y, method=method).pvalue == 1


def test_the_result(rng):
    result = ds.energy_test(*rng.normal(size=(3, 30)), method="permutation", rng=0)
    assert (result.method, result.n, result.n_resamples, len(result.null_distribution)) == (
        "permutation",
        90,
        999,
        999,
    )
    assert result.standard_error == approx(np.sqrt(result.pvalue * (1 - result.pvalue) / 1000))
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.pvalue = 0


def test_seeds(rng):
    x, y = rng.normal(size=(2, 30))
    generator = np.random.default_rng(0)
    for seed in (None, generator):
        first, second = (ds.dcov_test(x, y, method="permutation", rng=seed) for _ in range(2))
        assert not np.array_equal(first.null_distribution, second.null_distribution)


def test_converted_geometries_scale_the_statistic_alone(rng):
    x, y = rng.normal(size=(2, 30))
    options = {"method": "permutation", "rng": 0}
    kernel = ds.hsic_test(x, y, **options)
    metric = ds.dcov_test(x, y, metric=ds.Gaussian().to_metric(), **options)
    assert (metric.pvalue, metric.statistic) == (kernel.pvalue, 4 * kernel.statistic)
    assert metric.null_distribution == approx(4 * kernel.null_distribution)


def test_strata_remove_a_confounder(rng):
    site = rng.choice(["north", "south"], 300)
    x, y = 3 * (site == "north") + rng.normal(size=(2, 300))
    assert ds.dcov_test(x, y).pvalue < 1e-8
    assert ds.dcov_test(x, y, strata=pd.Categorical(site), rng=0).pvalue > 0.01
    assert ds.mutual_information_test(x, y, site, rng=0).pvalue > 0.01
    treated = rng.random(300) < np.where(site == "north", 0.8, 0.2)
    samples, sites = (x[treated], x[~treated]), (site[treated], site[~treated])
    assert ds.energy_test(*samples).pvalue < 1e-8
    by_sample = ds.energy_test(*samples, strata=sites, rng=0)
    assert (
        by_sample.pvalue
        == ds.energy_test(*samples, strata=np.concatenate(sites), rng=0).pvalue
        > 0.01
    )


def test_missing_rows_take_their_strata_with_them(rng):
    x, y = rng.normal(size=(2, 40))
    strata = (np.arange(40) % 3).astype(float)
    x[5], strata[9] = np.nan, np.nan
    keep = np.delete(np.arange(40), [5, 9])
    omitted = ds.dcov_test(x, y, strata=strata, nan_policy="omit", rng=0)
    assert (omitted.pvalue, omitted.n) == (
        ds.dcov_test(x[keep], y[keep], strata=strata[keep], rng=0).pvalue,
        38,
    )
    omitted = ds.mmd_test(x[:20], x[20:], strata=strata, nan_policy="omit", rng=0)
    assert omitted.pvalue == ds.mmd_test(x[keep[:18]], x[20:], strata=strata[keep], rng=0).pvalue


def test_many_groups(rng):
    samples = [rng.normal(size=size) for size in rng.integers(5, 30, 40)]
    drawn = ds.energy_test(*samples, method="permutation", n_resamples=5000, rng=0)
    assert ds.energy_test(*samples, rng=0).pvalue == approx(drawn.pvalue, rel=0.4)
    assert drawn.null_distribution.mean() == approx(
        40 * 39 / 2 * ds.Euclidean()(np.concatenate(samples)).mean(), rel=0.02
    )


BAD_CALLS = {
    "method must be one of": lambda: ds.dcov_test(X, Y, method="gamma"),
    "'auto', 'permutation', not 'spectral'": lambda: ds.partial_dcov_test(
        X, Y, Z, method="spectral"
    ),
    "needs at least 4 rows": lambda: ds.dcov_test(X[:3], Y[:3], method="spectral"),
    "n_resamples must be at least 1": lambda: ds.dcov_test(X, Y, n_resamples=0),
    "n_resamples is limited": lambda: ds.dcov_test(X, Y, n_resamples=10**12),
    "rng must be a seed": lambda: ds.dcov_test(X, Y, rng="seed"),
    "x has 6 rows but strata has 2": lambda: ds.dcov_test(X, Y, strata=[0, 1]),
    "strata has a missing value": lambda: ds.dcov_test(X, Y, strata=[*"aabb", None, "b"]),
    "strata has 6 rows, but needs one for each of the 12": lambda: ds.energy_test(X, Y, strata=Z),
    "strata puts every row in a group of its own": lambda: ds.dcov_test(X, Y, strata=Z),
    "at least two samples": lambda: ds.energy_test(X),
    "sample 1 has 1 columns but sample 3 has 6": lambda: ds.mmd_test(X, Y, np.eye(6)),
    "too few rows: a test with these columns": lambda: ds.mutual_information_test(X, Y, Z),
}


@pytest.mark.parametrize("message", BAD_CALLS)
def test_errors_name_the_cause(message):
    with pytest.raises((TypeError, ValueError), match=message):
        BAD_CALLS[message]()
