"""Tests and screens within strata: their statistics, level and power."""

import itertools

import anndata
import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import sparse, stats
from scipy.spatial.distance import cdist

import depstat as ds
from depstat import reference as ref


def with_bystander(test):
    """The test of x, y and a third variable that is independent of both."""

    def run(x, y, **options):
        return test(x, y, np.random.default_rng(0).normal(size=len(x)), **options)

    return run


TESTS = {
    "dcov": ds.dcov_test,
    "hsic": ds.hsic_test,
    "information": ds.mutual_information_test,
    "partial": with_bystander(ds.partial_dcov_test),
    "joint": with_bystander(ds.joint_hsic_test),
}
every_test = pytest.mark.parametrize("test", TESTS.values(), ids=TESTS)


def batches(rng, n, count, rho):
    """Means 3 apart in x and in y, and the correlation `rho` within each stratum."""
    strata = np.arange(n) % count
    rho = np.resize(rho, count)[strata]
    x, noise = rng.normal(size=(2, n))
    return x + 3 * strata, rho * x + np.sqrt(1 - rho**2) * noise + 3 * strata, strata


@pytest.mark.parametrize(
    ("n", "count", "width"), [(40, 2, 1), (60, 5, 3), (60, 25, 1), (420, 4, 2)]
)
def test_the_statistic_is_its_definition(rng, n, count, width):
    x, y, strata = batches(rng, n, count, -0.5)
    x = np.column_stack([x, rng.normal(size=(n, width - 1))]) * 3.0 ** (strata % 3)[:, None]
    aligned = [ref.align_strata(v, strata) for v in (x, y)]
    expected = ref.stratified_dcov2(*aligned, strata)
    options = {"strata": strata, "method": "spectral"}
    assert ds.dcov_test(x, y, **options).statistic == approx(expected, rel=1e-9)
    given = cdist(x, x), abs(y[:, None] - y)
    assert ds.dcov_test(*given, metric="precomputed", **options).statistic == approx(expected)
    assert ds.dcov_test(x, y, metric=cdist, **options).statistic == approx(expected)
    assert ds.hsic_test(x, y, **options).statistic == approx(
        ref.stratified_dcov2(*aligned, strata, metric=ref.gaussian), rel=1e-9
    )


def test_long_columns_come_near_the_definition(rng):
    x, y, strata = batches(rng, 600, 3, 0.5)
    expected = ref.stratified_dcov2(*(ref.align_strata(v, strata) for v in (x, y)), strata)
    result = ds.dcov_test(x, y, strata=strata, method="spectral")
    assert result.statistic == approx(expected, rel=0.04)


@pytest.mark.parametrize("method", ["auto", "permutation"])
@pytest.mark.parametrize("test", [ds.dcov_test, ds.hsic_test])
def test_small_samples_against_brute_force(rng, test, method):
    strata = np.repeat([0, 1, 2], [4, 2, 3])
    x, y = rng.normal(size=(2, 9)) + 4 * strata
    a, b = (ref.align_strata(v, strata) for v in (x, y))
    metric = ref.euclidean if test is ds.dcov_test else ref.gaussian
    each = [itertools.permutations(np.flatnonzero(strata == s)) for s in range(3)]
    values = np.array(
        [
            ref.stratified_dcov2(a, b[np.concatenate(parts)], strata, metric=metric)
            for parts in itertools.product(*each)
        ]
    )
    result = test(x, y, strata=strata, method=method)
    assert (result.method, result.statistic) == ("exact", approx(values[0]))
    assert result.pvalue == approx(np.mean(values >= values[0] - 1e-12))
    assert values.mean() == approx(0, abs=1e-15)


@pytest.mark.parametrize("test", [ds.dcov_test, ds.hsic_test])
def test_iris_within_species(data_folder, test):
    iris = pd.read_csv(data_folder / "iris/iris.csv")
    assert test(iris["Sepal.Length"], iris["Sepal.Width"], strata=iris.Species, rng=0).pvalue < 1e-6


@every_test
@pytest.mark.parametrize(
    ("n", "count", "rho"),
    [(500, 2, -0.8), (200, 2, [0.7, -0.7]), (400, 200, 0.7), (400, 200, -0.7)],
    ids=["Simpson", "opposite signs", "pairs", "pairs against the offsets"],
)
def test_power(rng, test, n, count, rho):
    x, y, strata = batches(rng, n, count, rho)
    result = test(x, y, strata=strata, n_resamples=199, rng=0)
    assert result.pvalue < 0.011
    assert result.statistic > 0


@every_test
@pytest.mark.parametrize("wide_rows", [50, 350])
def test_a_wide_stratum_drowns_no_other(rng, test, wide_rows):
    x, y, _ = batches(rng, 500, 1, 0.95)
    strata = np.arange(500) < wide_rows
    x[strata], y[strata] = 100 * rng.normal(size=(2, wide_rows))
    assert test(x, y, strata=strata, n_resamples=199, rng=0).pvalue < 0.011


def test_labels_owe_no_information_to_their_strata(rng):
    strata = np.arange(400) // 20
    a, b = rng.integers(4, size=(2, 400)).astype(str)
    result = ds.mutual_information_test(a, b, strata=strata, n_resamples=99)
    assert result.statistic == approx(0, abs=0.06)


def test_strata_of_text_beside_numbers(rng):
    table = pd.DataFrame({"sex": list("mf") * 50, "site": np.arange(100) % 5 * 10})
    x, y = rng.normal(size=(2, 100))
    calls = [
        lambda strata: ds.dcov_test(x, y, strata=strata),
        lambda strata: ds.energy_test(x[:43], x[43:], strata=(strata[:43], strata[43:])),
        lambda strata: ds.screen(x[:, None], y, strata=strata),
        lambda strata: ds.compare_groups(x, y > 0, reference=False, strata=strata),
    ]
    for call in calls:
        assert call(table).statistic == approx(call(np.arange(100) % 10).statistic)


@every_test
@pytest.mark.parametrize("count", [2, 200])
def test_a_pure_batch_effect_leaves_nothing(rng, test, count):
    x, y, strata = batches(rng, 400, count, 0)
    options = {"method": "permutation", "n_resamples": 99, "rng": 0}
    result = test(x, y, strata=strata, **options)
    assert result.pvalue > 0.01
    assert abs(result.statistic) < 0.1 * test(x, y, **options).statistic
    assert np.mean(result.null_distribution >= result.statistic) == approx(result.pvalue, abs=0.02)


@pytest.mark.parametrize("test", [ds.energy_test, ds.mmd_test])
def test_matched_pairs_come_near_the_paired_t_test(rng, test):
    rejected = []
    for _ in range(60):
        a, b = 5 * rng.normal(size=200) + rng.normal(size=(2, 200)) + [[0], [0.3]]
        ours = test(a, b, strata=(np.arange(200),) * 2, n_resamples=199, rng=rng)
        rejected.append([ours.pvalue < 0.05, stats.ttest_rel(a, b).pvalue < 0.05])
    ours, specialist = np.mean(rejected, axis=0)
    assert ours > (0.9 if test is ds.energy_test else 0.75) * specialist


@pytest.mark.parametrize(("column", "shift"), [(0, 0), (0, 0.6), (0, -0.6), (1, 0.6)])
def test_unequal_mixes_of_batches(rng, column, shift):
    labels, results = np.repeat([1, 0], [100, 300]), []
    for _ in range(30):
        strata = rng.random(400) < np.where(labels, 0.8, 0.3)
        X = rng.normal(size=(400, 10))
        X[:, 0] += 3 * strata
        X[:100, column] += shift
        results.append(ds.energy_test(X[:100], X[100:], strata=strata, n_resamples=199, rng=rng))
    assert np.mean([r.pvalue < 0.05 for r in results]) == approx(0.9 if shift else 0.05, abs=0.15)
    assert np.mean([r.statistic for r in results]) == approx(0.08 if shift else 0, abs=0.02)


def test_the_effect_size_is_the_energy_distance_within_a_batch(rng):
    a, b = rng.normal(size=(2, 3000)) + np.array([[0], [1]])
    first, second = rng.random(3000) < 0.8, rng.random(3000) < 0.3
    result = ds.energy_test(a + 9 * first, b + 9 * second, strata=(first, second))
    assert result.statistic == approx(ds.energy_distance(a, b), rel=0.1)


def test_large_samples_get_real_p_values(rng):
    strata, (x, noise) = rng.integers(2, size=200_000), rng.normal(size=(2, 200_000))
    assert ds.dcov_test(x, x / 2 + noise, strata=strata).pvalue < 1e-100
    weak = ds.dcov_test(x, x / 60 + noise, strata=strata)
    assert (weak.method, weak.is_upper_bound) == ("spectral", False)
    assert weak.pvalue < 1e-7


@pytest.mark.parametrize("width", [1, 2, 300])
def test_the_spectral_tail_matches_permutations(rng, width):
    strata = np.repeat([0, 1, 2, 3], [150, 100, 40, 10])
    labels = rng.random(300) < np.array([0.15, 0.7, 0.4, 0.5])[strata]
    X = rng.normal(size=(300, width)) * (1 + strata[:, None] / 5) + strata[:, None]
    X[:, 0] += labels / 3
    drawn = ds.dcov_test(X, labels, strata=strata, method="permutation", n_resamples=30_000, rng=0)
    spectral = ds.dcov_test(X, labels, strata=strata, method="spectral")
    assert spectral.pvalue == approx(
        drawn.pvalue, abs=0.03 * drawn.pvalue + 3 * drawn.standard_error
    )


@every_test
def test_offsets_of_strata_and_threads_change_nothing_within_them(rng, test):
    x, y, strata = batches(rng, 120, 3, 0.3)
    options = {"method": "permutation", "n_resamples": 99, "rng": 0}
    expected = test(x, y, strata=strata, n_threads=1, **options)
    again = test(x, y, strata=np.array(list("cab"))[strata], n_threads=3, **options)
    assert (again.statistic, again.pvalue) == (expected.statistic, expected.pvalue)
    far, farther = (test(x + gap * strata, y, strata=strata, **options) for gap in (1e4, 1e7))
    assert farther.statistic == approx(far.statistic, rel=1e-3)


@every_test
def test_one_stratum_is_none(rng, test):
    x, y = rng.normal(size=(2, 30))
    plain, single = (test(x, y, strata=strata, rng=0) for strata in (None, ["a"] * 30))
    assert (single.statistic, single.pvalue) == (plain.statistic, plain.pvalue)


def test_information_is_conditional_on_large_strata(rng):
    x, y, strata = batches(rng, 300, 3, [0.7, -0.7])
    result = ds.mutual_information_test(x, y, strata=strata, n_resamples=9)
    assert result.statistic == approx(
        ds.mutual_information(x, y, strata, discrete=(False, False, True))
    )


def test_nothing_to_shuffle(rng):
    x, strata = rng.normal(size=12), np.arange(12) % 3
    calls = [
        lambda: ds.dcov_test(x, strata > 0, strata=strata),
        lambda: ds.hsic_test(2.5 * strata, x, strata=strata),
        lambda: ds.mutual_information_test(x, strata > 0, strata=strata),
        lambda: ds.partial_dcov_test(x, strata, x**2, strata=strata),
        lambda: ds.joint_hsic_test(x, strata, -strata, strata=strata),
        lambda: ds.energy_test(x[:4], x[4:], strata=np.sort(strata)),
        lambda: ds.screen(x[:, None], strata > 0, strata=strata),
    ]
    for call in calls:
        with pytest.raises(ValueError, match="nothing to shuffle"):
            call()


@pytest.fixture
def table(rng):
    """Column 0 follows y within the strata, 1 follows the strata, and 2 is made of them alone."""
    x, y, strata = batches(rng, 300, 3, -0.6)
    X = np.column_stack([x, 3 * strata + rng.normal(size=300), strata, rng.normal(size=(300, 4))])
    return X, y, strata


@pytest.mark.parametrize(
    ("measure", "test"),
    [
        ("dcor", ds.dcov_test),
        ("dcor2_unbiased", ds.dcov_test),
        ("cka", ds.hsic_test),
        ("mutual_information", ds.mutual_information_test),
    ],
)
def test_a_screen_sees_only_what_happens_within_strata(table, measure, test):
    X, y, strata = table
    assert ds.screen(X[:, :2], y, measure=measure).statistic[1] > 0.5
    result = ds.screen(X, y, strata=strata, measure=measure, pvalues=True, rng=0)
    assert list(np.flatnonzero(result.qvalue < 0.002)) == list(result.top(1).names) == [0]
    assert abs(result.statistic[1]) < 0.3 * result.statistic[0]
    assert (result.reason[2], result.statistic[2], result.pvalue[2]) == (
        "constant within strata",
        0,
        1,
    )
    alone = test(X[:, 3], y, strata=strata, rng=0)
    assert result.pvalue[3] == approx(alone.pvalue, rel=1e-9, abs=5 * alone.standard_error)
    scores = ds.screen(X, y, strata=strata, measure=measure, n_threads=1).statistic
    assert np.array_equal(scores, result.statistic)


def test_a_screen_takes_every_kind_of_table(table):
    X, y, strata = table
    expected = ds.screen(X, y, strata=strata).statistic
    obs = pd.DataFrame({"y": y, "site": strata.astype(str)}, np.arange(300).astype(str))
    annotated = anndata.AnnData(sparse.csr_matrix(X), obs)
    assert ds.screen(annotated, "y", strata="site").statistic == approx(expected)
    grouped = ds.screen(X, y, strata=strata, groups={"alone": [0], "batch": [1, 2]})
    assert grouped.statistic == approx([expected[0], 0], abs=0.15)
    X[:20, 0], strata = np.nan, np.where(np.arange(300) < 295, strata, np.nan)
    omitted = ds.screen(X, y, strata=strata, nan_policy="omit")
    kept = ds.screen(X[20:295], y[20:295], strata=strata[20:295])
    assert (omitted.n[0], omitted.statistic[0]) == (275, approx(kept.statistic[0]))
    with pytest.raises(ValueError, match="different indexes"):
        ds.screen(pd.DataFrame(X), y, strata=pd.Series(strata)[::-1])
