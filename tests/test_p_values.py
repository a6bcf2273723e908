"""The p-values themselves: against known answers, brute force and exact distributions."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
import scipy.stats
from pytest import approx

import calibration
import depstat as ds
from depstat import reference as ref
from depstat._geometry.variables import METRICS, paired_variables
from depstat._inference.plan import seed_of
from depstat._runtime.native import core
from examples import A, B, C, X, Y, related

counting_methods = pytest.mark.parametrize("method", ["auto", "permutation"])


@counting_methods
def test_known_answers(method):
    one, two = np.eye(10)[0], np.repeat([1, 0], [2, 28])
    results = [
        (ds.dcov_test(X, Y, method=method), 98 / 720),
        (ds.dcov_test([0.1] * 6, Y, method=method), 1),
        (ds.energy_test(one, np.zeros(10), method=method), 1),
        (ds.dcov_test(one[:8], one[:8], method=method), 1 / 8),
        (ds.dcov_test(two, two, method=method), 1 / 435),
        (ds.energy_test(A, A + 100, method=method), 2 / 70),
    ]
    for result, expected in results:
        assert (result.pvalue, result.method, result.standard_error) == (
            approx(expected, rel=1e-12),
            "exact",
            0,
        )


def test_large_counts_are_not_rejected():
    i = np.arange(100_000)
    assert ds.dcov_test(i % 10, i // 10 % 10).pvalue == 1


@pytest.mark.parametrize("method", ["auto", "permutation", "spectral"])
def test_units_and_the_bijection_change_no_p_value(rng, method):
    x, y = rng.normal(size=(2, 60, 2))
    options = {"method": method, "rng": 1}
    expected = ds.hsic_test(x, y, **options).pvalue
    for factor in (1e3, 1e6, 1e-200):
        assert ds.hsic_test(x, factor * y, **options).pvalue == approx(expected, rel=1e-7)
    grams = [ds.distances_to_gram(ds.Euclidean()(v)) for v in (x, y)]
    expected = ds.dcov_test(x, y, **options).pvalue
    assert ds.hsic_test(*grams, kernel="precomputed", **options).pvalue == approx(
        expected, rel=1e-7
    )


def all_orders(n):
    return list(map(np.array, itertools.permutations(range(n))))


def share_at_least(values, observed):
    return np.mean(np.array(values) >= observed - 1e-11)


@counting_methods
def test_small_samples_against_brute_force(rng, method):
    x, y = related(rng, 6, 2, 1)
    z, tied = rng.normal(size=6), np.array([0, 2, 0, 1, 0, 2])
    a, b = ref._residuals(x, y, z, ref.euclidean)
    labels = np.array([0, 1, 1, 2, 2, 2])

    def three_samples(order):
        groups = [x[order][labels == g] for g in range(3)]
        return sum(
            len(u) * len(v) / (len(u) + len(v)) * ref.energy_distance(u, v)
            for u, v in itertools.combinations(groups, 2)
        )

    cases = [
        (ds.dcov_test, (x, y), lambda order: ref.dcov2(x, y[order])),
        (ds.dcov_test, (tied, y), lambda order: ref.dcov2(tied, y[order])),
        (ds.hsic_test, (x, tied), lambda order: ref.hsic(x, tied[order])),
        (ds.partial_dcov_test, (x, y, z), lambda order: float((a * b[order][:, order]).sum() / 18)),
        (
            ds.mutual_information_test,
            (y, y**3),
            lambda order: ref.mutual_information(y, y[order] ** 3),
        ),
        (ds.mmd_test, (x[:2], x[2:]), lambda order: ref.mmd2(x[order[:2]], x[order[2:]])),
        (ds.energy_test, np.split(x, [1, 3]), three_samples),
    ]
    for test, data, statistic in cases:
        values = [statistic(order) for order in all_orders(6)]
        result = test(*data, method=method)
        assert result.method == "exact"
        assert result.statistic == approx(values[0], abs=1e-12)
        assert result.pvalue == approx(share_at_least(values, values[0])), test.__name__
        if result.null_distribution is not None:
            assert result.null_distribution.mean() == approx(np.mean(values), abs=1e-12)


def test_joint_test_permutes_each_variable(rng):
    x, y, z = rng.normal(size=(3, 4))
    orders = all_orders(4)
    values = [
        ref.joint_hsic(x, y[p], z[q], kernel=[ref.gaussian, ref.linear, ref.laplace])
        for p in orders
        for q in orders
    ]
    result = ds.joint_hsic_test(
        x, y, z, kernel=["gaussian", "linear", "laplace"], method="permutation"
    )
    assert result.pvalue == approx(share_at_least(values, values[0]))
    assert np.sort(result.null_distribution) == approx(np.sort(values), abs=1e-13)


#: Data for each way of computing a permuted statistic.
EVALUATORS = {
    "lines": (3000, lambda rng, n: (rng.normal(size=n), rng.lognormal(size=n)), None),
    "levels": (3000, lambda rng, n: (rng.integers(3, size=n), rng.normal(size=n)), None),
    "labels": (
        3000,
        lambda rng, n: (rng.integers(99, size=n), rng.normal(size=n)),
        ("discrete", ds.Laplace(1).to_metric()),
    ),
    "few active rows": (500, lambda rng, n: (rng.normal(size=(n, 3)), rng.poisson(0.03, n)), None),
    "few classes": (700, lambda rng, n: (rng.normal(size=(n, 3)), rng.integers(3, size=n)), None),
    "few classes second": (
        700,
        lambda rng, n: (rng.poisson(0.2, (n, 3)) * rng.random((n, 3)), np.arange(n) % 2),
        None,
    ),
    "pairs": (203, lambda rng, n: related(rng, n, 3, 20), None),
    "more pairs than are stored": (3000, lambda rng, n: related(rng, n, 2, 2), None),
    "features": (3000, lambda rng, n: related(rng, n, 3, 2), ds.Euclidean(2)),
    "function": (203, lambda rng, n: related(rng, n, 1, 1), lambda a, b: abs(a - b.T) ** 0.5),
    "few rows": (30, lambda rng, n: related(rng, n, 2, 2), None),
    "a rare class": (3000, lambda rng, n: (rng.normal(size=(n, 3)), np.arange(n) % 101 == 0), None),
}

#: The evaluator that each of those reaches, without strata and with them.
EVALUATORS_USED = {
    "lines": ("summaries", "stratified blocks"),
    "levels": ("summaries", "stratified blocks"),
    "labels": ("summaries", "stratified blocks"),
    "few active rows": ("active pairs", "active pairs"),
    "few classes": ("quadratic forms", "quadratic forms"),
    "few classes second": ("quadratic forms", "active pairs"),
    "pairs": ("grid", "grid"),
    "more pairs than are stored": ("grid", "stratified blocks"),
    "features": ("recomputing", "stratified blocks"),
    "function": ("grid", "grid"),
    "few rows": ("stored", "stored"),
    "a rare class": ("small class", "grid"),
}


@pytest.mark.parametrize("stratified", [False, True])
@pytest.mark.parametrize("name", EVALUATORS)
def test_null_samples_hold_the_statistics_of_permutations(rng, name, stratified):
    n, draw, metric = EVALUATORS[name]
    x, y = draw(rng, n)
    strata, count = rng.integers(1 + stratified, size=n), 1500 if n < 300 else 60
    options = {
        "metric": metric,
        "method": "permutation",
        "n_resamples": count,
        "strata": strata,
        "rng": 3,
    }
    result = ds.dcov_test(x, y, n_threads=1, **options)
    assert np.array_equal(
        result.null_distribution, ds.dcov_test(x, y, n_threads=3, **options).null_distribution
    )
    hits = np.sum(result.null_distribution >= result.statistic - 1e-10 * abs(result.statistic))
    assert result.pvalue == (1 + hits) / (count + 1)
    bound, _ = paired_variables(
        METRICS, {"x": x, "y": y}, metric, least=2, nan_policy="raise", threads=1
    )
    numbers = [0, 17, count - 1]
    plan = ("permutation", count, seed_of(3), strata if stratified else None, 1)
    used = core.evaluator_used(bound[0].native, bound[1].native, plan)
    assert used == EVALUATORS_USED[name][stratified]
    shuffles = core.shuffles(bound[0].native, bound[1].native, numbers, plan)
    for k, partners in zip(numbers, shuffles, strict=True):
        assert np.array_equal(np.sort(partners), np.arange(n))
        assert np.array_equal(strata[partners], strata)
        again = ds.dcov_test(x, y[partners], **options | {"n_resamples": 1})
        assert result.null_distribution[k] == approx(again.statistic, rel=1e-7)


@pytest.mark.parametrize("strata", [1, 3])
@pytest.mark.parametrize("name", EVALUATORS)
def test_early_stopping_draws_from_the_same_distribution(rng, name, strata):
    n, draw, metric = EVALUATORS[name]
    x, y = draw(rng, n)
    # A few rows that carry the statistic rule out the spectral route.
    for values in (x, y):
        if values.dtype.kind == "f":
            values[: 2 * strata] = 900
    if name == "labels":
        x[30:], y[30:] = 0, 0
    options = {"metric": metric, "strata": np.arange(n) % strata, "rng": rng}
    y = rng.permutation(y)
    stopped, fixed = (
        ds.dcov_test(x, y, **options),
        ds.dcov_test(x, y, method="permutation", n_resamples=300, **options),
    )
    assert scipy.stats.ks_2samp(stopped.null_distribution, fixed.null_distribution).pvalue > 1e-4
    assert (
        abs(stopped.pvalue - fixed.pvalue)
        < 4 * math.hypot(stopped.standard_error, fixed.standard_error) + 0.01
    )


def test_few_permutations_give_uniform_ranks(rng):
    """With a grid of 3 by 3 that lacks two cells, every rank must still be equally likely."""
    ranks = [
        7
        * ds.dcov_test(
            *rng.normal(size=(2, 12)), method="permutation", n_resamples=6, rng=rng
        ).pvalue
        for _ in range(7000)
    ]
    assert scipy.stats.chisquare(np.bincount(np.round(ranks).astype(int))[1:]).pvalue > 1e-3


def two_by_two(n, carriers, cases, both):
    """The data and its exact p-value. The statistic grows as `both` leaves its mean."""
    x = np.arange(n) < carriers
    y = (np.arange(n) >= carriers - both) & (np.arange(n) < carriers - both + cases)
    far = [
        k
        for k in range(min(carriers, cases) + 1)
        if abs(k * n - carriers * cases) >= abs(both * n - carriers * cases)
    ]
    ways = sum(math.comb(cases, k) * math.comb(n - cases, carriers - k) for k in far)
    return x, y, Fraction(ways, math.comb(n, carriers))


@pytest.mark.parametrize(
    ("n", "carriers", "cases"),
    [(40, 20, 20), (10_000, 100, 100), (100_000, 30, 50_000), (3000, 1500, 900)],
)
def test_binary_tables_are_exact(n, carriers, cases):
    for both in np.unique(np.linspace(0, min(carriers, cases), 12).astype(int)).tolist():
        x, y, p = two_by_two(n, carriers, cases, both)
        expected = math.log10(p.denominator) - math.log10(p.numerator)
        for result in (ds.dcov_test(x, 1.5 * y), ds.hsic_test(x, y), ds.energy_test(y[x], y[~x])):
            assert (result.neg_log10_pvalue, result.method) == (approx(expected, abs=1e-7), "exact")
            assert result.pvalue > 0


def test_larger_tables_are_exact():
    x, y = np.repeat([0, 1, 2], [7, 3, 2]), np.array([0, 0, 0, 1, 0, 5, 0, 1, 5, 0, 5, 5])
    listed = ds.dcov_test(x, y, method="permutation", n_resamples=10**5)
    by_tables = ds.dcov_test(x, y)
    assert (listed.method, by_tables.method, by_tables.n_resamples) == ("exact", "exact", 0)
    assert by_tables.pvalue == approx(listed.pvalue, rel=1e-12)


@pytest.mark.parametrize("both", [7, 10, 14])
def test_splitting_on_a_discrete_statistic(both):
    """A second stratum, in which nothing varies, hides the table from the exact route."""
    x, y, p = two_by_two(10_000, 100, 100, both)
    options = {"strata": np.arange(10_002) >= 10_000}
    results = [
        ds.dcov_test(np.append(x, [False] * 2), np.append(y, [False] * 2), rng=seed, **options)
        for seed in range(4)
    ]
    assert {r.method for r in results} == {"splitting"}
    for r in results:
        assert abs(math.log(r.pvalue / p)) < (4 * r.standard_error / r.pvalue)
        assert r.pvalue > p or not r.is_upper_bound
    errors = [math.log(r.pvalue / p) for r in results if not r.is_upper_bound]
    assert np.mean(errors) == approx(0, abs=math.log(2))


@pytest.mark.parametrize("kind", ["normal", "Cauchy"])
def test_splitting_on_a_continuous_statistic(rng, kind):
    x = calibration.draw(kind, rng, 10, 1)
    y = x + 0.01 * calibration.draw(kind, rng, 10, 1)
    exact = ds.dcov_test(x, y, method="permutation", n_resamples=math.factorial(10)).pvalue
    results = [ds.dcov_test(x, y, rng=seed) for seed in range(20)]
    assert {r.method for r in results} == {"splitting"}
    errors = np.log([r.pvalue / exact for r in results])
    assert errors.mean() == approx(0, abs=0.2)
    assert errors.std() < 2 * results[0].standard_error / results[0].pvalue


@pytest.mark.parametrize("n", [11, 14, 20])
def test_no_p_value_lies_far_below_the_smallest_possible(rng, n):
    x = rng.lognormal(size=n)
    result = ds.dcov_test(x, x, rng=0)
    assert 0.5 / math.factorial(n) < result.pvalue < 1e-6


@pytest.mark.parametrize("kind", ["normal", "log-normal"])
def test_a_bound_is_marked_and_lies_above_the_p_value(rng, kind):
    x, noise = calibration.draw(kind, rng, 600, 2).T
    y = noise + 0.3 * x
    limited = ds.dcov_test(x, y, n_resamples=100, rng=0)
    assert (limited.method, limited.is_upper_bound) == ("bound", True)
    assert "pvalue<=" in repr(limited)
    full = ds.dcov_test(x, y, n_resamples=10**7, rng=0)
    assert (full.method, full.is_upper_bound) == ("splitting", False)
    assert full.pvalue < limited.pvalue


def test_there_is_no_floor(rng):
    x, noise = rng.normal(size=(2, 50_000))
    results = [ds.dcov_test(x, noise + slope * x) for slope in (0.03, 0.1, 1)]
    assert results[0].method == "spectral"
    assert (
        5
        < results[0].neg_log10_pvalue
        < 40
        < results[1].neg_log10_pvalue
        < 400
        < results[2].neg_log10_pvalue
    )
    spectral = ds.dcov_test(x, x, method="spectral")
    assert spectral.pvalue > 0
    assert 1000 < spectral.neg_log10_pvalue < math.inf


def test_chi_square_tails():
    for degrees, p in itertools.product([1, 2.5, 400], [0.999, 0.5, 0.05, 1e-8, 1e-300]):
        x = 0.3 * (scipy.stats.chi2.isf(p, degrees) - degrees)
        assert core.chi_square_log_tail(np.array([0.3]), np.array([degrees], float), x) == approx(
            math.log(p), abs=1e-7
        )
    # Two degrees of freedom each make a sum of exponentials, with means 2 and 0.5.
    for total in (0.1, 2, 30, 1e5):
        expected = -total / 2 + math.log((2 - 0.5 * math.exp(-1.5 * total)) / 1.5)
        assert core.chi_square_log_tail(
            np.array([1, 0.25]), np.array([2.0, 2]), total - 2.5
        ) == approx(expected, abs=1e-7)


@pytest.mark.parametrize(
    ("test", "dims", "options"),
    [
        (ds.dcov_test, (1, 1), {}),
        (ds.dcov_test, (50, 50), {}),
        (ds.dcov_test, (4, 3), {"metric": ds.Euclidean(2)}),
        (ds.dcov_test, (2, 1), {"metric": lambda a, b: ds.Manhattan()(a, b)}),
        (ds.hsic_test, (1, 12), {"kernel": "laplace"}),
        (ds.energy_test, (3, 3), {}),
        (ds.mmd_test, (1, 1), {"kernel": "laplace"}),
    ],
)
def test_the_spectral_tail_matches_permutations(rng, test, dims, options):
    x, y = (rng.normal(size=(200, d)) for d in dims)
    groups = [x, y, rng.normal(size=(50, dims[0]))] if test is ds.energy_test else [x, y]
    drawn = test(*groups, method="permutation", n_resamples=20_000, rng=0, **options)
    spectral = test(*groups, method="spectral", **options)
    assert spectral.statistic == drawn.statistic
    assert spectral.pvalue == approx(drawn.pvalue, abs=0.01 + 3 * drawn.standard_error)


def test_the_default_leaves_the_spectral_tail_when_few_rows_carry_it(rng):
    y = np.append(2e3, rng.normal(size=1999))
    x = np.arange(2000) < 20
    drawn = ds.dcov_test(x, y, method="permutation", n_resamples=50_000, rng=0)
    assert ds.dcov_test(x, y, method="spectral").pvalue < drawn.pvalue / 100
    assert ds.dcov_test(x, y, rng=0).pvalue == approx(drawn.pvalue, rel=0.5)


@pytest.mark.parametrize(
    ("samples", "expected"), [((A, B[:4], C), 14), ((A, B, C[:2]), 25.253968254)]
)
def test_k_sample_statistic(samples, expected):
    assert ds.energy_test(*samples).statistic == approx(expected, abs=1e-9)
    padded = [np.column_stack([s, 0 * s]) for s in samples]
    assert ds.energy_test(*padded).statistic == approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    "cell",
    [
        calibration.Cell("dcov", "normal", "normal", 300, 10**5, data_sets=1),
        calibration.Cell("dcov", "Cauchy", "Cauchy", 40, 10**6, data_sets=1),
        calibration.Cell("dcov", "allele 0.005", "log-normal", 2000, 10**6, data_sets=1),
        calibration.Cell("hsic", "normal", "normal", 100, 10**5, (50, 50), data_sets=1),
        calibration.Cell("energy", "log-normal", "groups 1:3:6", 60, 10**5, (3, 1), data_sets=1),
    ],
    ids=lambda cell: cell.name,
)
def test_a_slice_of_the_calibration_study(rng, cell):
    assert (
        calibration.by_ranks(cell._replace(density=12), rng).failures(two_sided=cell.is_continuous)
        == 0
    )


@pytest.mark.parametrize("name", calibration.SIMULATIONS)
def test_each_test_holds_its_level(rng, name):
    assert (
        calibration.by_simulation(calibration.SIMULATIONS[name], 400, rng).failures(two_sided=True)
        == 0
    )


@pytest.mark.parametrize("kernel", [ds.Laplace(), ds.Euclidean().to_kernel()], ids=repr)
def test_a_column_against_a_matrix_near_the_identity(rng, kernel):
    """The statistic's mean is then thousands of its standard deviations."""
    x, y = rng.normal(size=(600, 30)), rng.exponential(size=600)
    for bandwidth in (0.5, 0.75, 1):
        options = {"kernel": (ds.Gaussian(bandwidth), kernel), "rng": 0}
        drawn = ds.hsic_test(x, y, method="permutation", **options)
        assert ds.hsic_test(x, y, **options).pvalue == approx(drawn.pvalue, rel=0.4)
    labels, y = rng.integers(10**6, size=20_000), rng.normal(size=20_000)
    options = {"kernel": ("delta", kernel), "rng": 0}
    drawn = ds.hsic_test(labels, y, method="permutation", n_resamples=4000, **options)
    assert ds.hsic_test(labels, y, method="spectral", **options).pvalue == approx(
        drawn.pvalue, abs=0.03
    )


@pytest.mark.parametrize("n", [50, 60, 100])
def test_two_tight_clusters_against_two_groups(rng, n):
    cell = calibration.Cell("energy", "two clusters", "groups 1:1", n, 10**5, density=12)
    assert calibration.by_ranks(cell, rng).failures(two_sided=False) == 0


def test_sparse_counts_in_a_small_group(rng):
    """The leading eigenvector follows the diagonal, which makes the spectral tail too small."""
    cell = calibration.Cell("energy", "sparse counts", "groups 1:12", 1300, 10**5, (50, 1))
    x, labels = (calibration.draw(kind, rng, cell.n, 50) for kind in (cell.x, cell.y))
    x[labels == 0] += rng.random((100, 50)) < 0.025
    result = cell.run(x, labels, rng=0)
    assert result.pvalue < 0.01
    assert result.method != "spectral"


def test_information_in_a_binary_table_is_exact():
    halves = np.arange(60) % 2 > 0
    result = ds.mutual_information_test(halves, halves)
    assert (result.pvalue * math.comb(60, 30), result.method) == (approx(2), "exact")


def test_slow_permutations_stop_when_the_p_value_is_clear(rng):
    x, noise = rng.normal(size=(2, 3000, 2))
    results = [
        ds.dcov_test(x, noise + slope * x, strata=np.arange(3000) % 2, n_resamples=9999, rng=0)
        for slope in (0, 0.05, 0.06)
    ]
    assert any(0.02 < r.pvalue < 0.4 for r in results)
    assert all(r.n_resamples < 2500 for r in results if r.pvalue > 0.02)
