"""`atol=`, `confidence_interval` and `witness`."""

from itertools import combinations

import numpy as np
import pytest
from scipy.sparse import csr_array

import depstat as ds
from depstat._runtime.native import core

N = 13_000
PAIRED = [ds.dcor, ds.dcor2, ds.dcov, ds.dcov2, ds.hsic, ds.cka]
MEASURES = [*PAIRED, ds.energy_distance, ds.mmd2]


def related(n, cols=2, seed=0):
    x, noise = np.random.default_rng(seed).normal(size=(2, n, cols))
    return x, 0.7 * x + noise + 0.3


def arguments(measure, n):
    x, y = related(n)
    return (x, y) if measure in PAIRED else (x[: n // 3], y[n // 3 :])


@pytest.mark.parametrize("measure", MEASURES)
def test_an_estimate_is_within_atol_and_follows_its_seed(measure):
    data = arguments(measure, N)
    found = measure(*data, atol=3e-3, rng=0, n_threads=1)
    assert 0 < abs(found - measure(*data)) < 3e-3
    assert measure(*data, atol=3e-3, rng=0, n_threads=3) == found


@pytest.mark.parametrize("unbiased", [False, True])
def test_an_estimate_keeps_the_bias_of_its_form(unbiased):
    x, y = np.random.default_rng(0).standard_normal((2, N // 2 + 1, 64), np.float32)
    exact = ds.mmd2(x, y, unbiased=unbiased)
    assert 0 < abs(ds.mmd2(x, y, unbiased=unbiased, atol=2e-5, rng=0) - exact) < 2e-5


@pytest.mark.parametrize("far_rows", [2, 10])
def test_an_estimate_sees_a_few_far_rows(far_rows):
    x, y = related(N)
    x[:far_rows] += 1e3
    y[:far_rows] -= 1e3
    exact = ds.dcor2(x, y, unbiased=True)
    for seed in range(3):
        assert ds.dcor2(x, y, unbiased=True, atol=0.02, rng=seed) == pytest.approx(exact, abs=0.02)


@pytest.mark.parametrize("measure", [ds.dcor2, ds.hsic, ds.energy_distance])
def test_an_estimate_takes_weights(measure):
    x, y = data = arguments(measure, N)
    first, second = (np.exp(0.5 * v[:, 0]) for v in data)
    weights = first * (y[:, 1] > -1) if measure in PAIRED else (first, second)
    if measure in PAIRED:
        x, y, weights = (np.concatenate([v, v[: N // 4] + 0.1]) for v in (x, y, weights))
    exact = measure(x, y, weights=weights)
    atol = exact / 30
    found = measure(x, y, weights=weights, atol=atol, rng=0, n_threads=1)
    assert 0 < abs(found - exact) < atol < abs(measure(x, y, atol=atol / 2, rng=0) - exact)
    assert measure(x, y, weights=weights, atol=atol, rng=0, n_threads=3) == found


def test_weighted_blocks_are_unbiased():
    """Over all the ways to cut eight rows in two, their mean is the V form."""
    x, y = related(8)
    weights = np.arange(1, 9) / 4.5
    sides, found = [(v, core.euclidean(1.0)) for v in (x, y)], []
    for first in combinations(range(8), 4):
        order = np.array([*first, *set(range(8)) - set(first)], np.uint32)
        found.append(core.weighted_block_means(*sides, order, 2, weights, 1)[0])
    exact = [ds.dcov2(*two, weights=weights) for two in ((x, y), (x, x), (y, y))]
    assert np.mean(found, axis=0) == pytest.approx(exact, rel=1e-12)


def test_the_value_is_exact_where_that_is_quicker():
    x, y = related(N)
    for data in [(x[:500], y[:500]), (x[:, 0], y[:, 0]), (x.round(), y.round()), (x, 0 * y)]:
        assert ds.dcor(*data, atol=0.01, rng=0) == ds.dcor(*data)
    assert ds.dcor(x, y, atol=1e-9, rng=0) == ds.dcor(x, y, atol=0) == ds.dcor(x, y)
    assert ds.dcor(x * 1e200, y, atol=0.01, rng=0) == pytest.approx(ds.dcor(x, y))


def test_an_estimate_reads_a_memory_map(tmp_path):
    x, y = (values.astype(np.float32) for values in related(N))
    np.save(tmp_path / "x.npy", x)
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    assert ds.dcor2(mapped, y, atol=0.01, rng=1) == ds.dcor2(x, y, atol=0.01, rng=1)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"atol": -1}, ValueError, "atol must not be negative"),
        ({"atol": np.nan}, ValueError, "atol must be finite"),
        ({"atol": "1"}, TypeError, "atol must be a number"),
        ({"atol": 1, "rng": "a"}, TypeError, "rng must be a seed"),
    ],
)
def test_bad_sampling_options(options, error, message):
    for measure in (ds.dcor, ds.mmd2):
        with pytest.raises(error, match=message):
            measure(*related(10), **options)


@pytest.mark.parametrize("measure", [ds.dcor, ds.dcov2, ds.hsic, ds.cka, ds.mmd2])
def test_intervals_cover_at_and_away_from_zero(measure):
    def data(n, seed, effect):
        x, noise = np.random.default_rng(seed).normal(size=(2, n, 10))
        return x, noise + effect * (x if measure in PAIRED else 0.3)

    square = ds.dcor2 if measure is ds.dcor else measure
    away = square(*data(4000, 0, 1), unbiased=True) ** (0.5 if measure is ds.dcor else 1)
    for effect, truth in ((0, 0), (1, away)):
        ends = [ds.confidence_interval(measure, *data(100, s, effect)) for s in range(1, 101)]
        low, high = np.transpose(ends)
        assert np.mean((low <= truth) & (truth <= high)) >= 0.9
        assert np.mean(low > 0) > 0.9 or not effect


@pytest.mark.parametrize("measure", [ds.dcov2, ds.energy_distance])
def test_a_long_interval_is_the_jackknifes(measure):
    x, y = related(600, seed=1)
    y = y + 0.5
    rows = np.arange(600)
    if measure is ds.dcov2:
        parts = [[measure(x[rows != i], y[rows != i], unbiased=True) for i in rows]]
    else:
        y = y[::-1] + 0.5
        parts = [
            [measure(a[rows != i], b, unbiased=True) for i in rows] for a, b in ((x, y), (y, x))
        ]
    error = np.sqrt(599 * np.var(parts, axis=1).sum())
    low, high = ds.confidence_interval(measure, x, y)
    assert high - low == pytest.approx(2 * 1.96 * error, rel=0.15)


@pytest.mark.parametrize("measure", [ds.dcov2, ds.energy_distance])
def test_an_interval_sees_rare_rows(measure):
    """The value is a multiple of their share squared, and 25 rows tell that to about 40%."""
    x = np.zeros(40_000)
    x[:25] = 1
    low, high = ds.confidence_interval(measure, x, x if measure is ds.dcov2 else 0 * x)
    value = measure(x, x if measure is ds.dcov2 else 0 * x, unbiased=True)
    assert low < 0.6 * value < 1.6 * value < high < 5 * value


@pytest.mark.parametrize("measure", [ds.dcor2, ds.dcov2])
@pytest.mark.parametrize("shares", [[0.9215, 0.0285, 0.03, 0.02], [0.49, 0.01, 0.01, 0.49]])
def test_intervals_cover_where_a_cell_of_booleans_may_be_empty(rng, measure, shares):
    cells = np.arange(4).repeat(np.round(2000 * np.array(shares)).astype(int))
    truth = measure(cells > 1, cells % 2 == 1)
    draws = rng.choice(cells, (200, 100))
    low, high = np.transpose([ds.confidence_interval(measure, k > 1, k % 2 == 1) for k in draws])
    assert np.mean((low <= truth) & (truth <= high)) >= 0.94


def test_an_interval_allows_for_a_tail_that_was_not_drawn(rng):
    def data(n):
        x, noise = rng.normal(size=(2, n))
        return np.exp(1.5 * x), np.exp(0.9 * x + 1.2 * noise)

    truth = ds.dcov2(*data(500_000), unbiased=True)
    low, high = np.transpose([ds.confidence_interval(ds.dcov2, *data(100)) for _ in range(400)])
    assert np.mean((low <= truth) & (truth <= high)) >= 0.92


@pytest.mark.parametrize("measure", MEASURES)
def test_one_row_that_differs_leaves_room_for_five(measure):
    one, five = (1.0 * (np.arange(100) < count) for count in (1, 5))
    others = (one, five) if measure in PAIRED else (0 * one, 0 * one)
    low, high = ds.confidence_interval(measure, one, others[0])
    assert low == 0 < measure(five, others[1]) <= high + 1e-12


def test_intervals_follow_the_data_and_the_keywords():
    x, y = related(400)
    low, high = ds.confidence_interval(ds.dcov, x, y)
    assert ds.confidence_interval(ds.dcov, x * 1e150, y * 1e150) == pytest.approx(
        (low * 1e150, high * 1e150)
    )
    assert ds.confidence_interval(ds.dcov2, x, y) == pytest.approx((low**2, high**2))
    narrow = ds.confidence_interval(ds.dcov, x, y, confidence_level=0.5)
    assert low < narrow.low < narrow.high < high
    matrices = ds.Euclidean()(x), ds.Euclidean()(y)
    assert ds.confidence_interval(ds.dcov, *matrices, metric="precomputed") == pytest.approx(
        (low, high)
    )
    assert ds.confidence_interval(ds.dcor, x, 0 * y) == (0, 0)
    assert ds.confidence_interval(ds.dcor, x, x) == pytest.approx((1, 1))
    low, high = ds.confidence_interval(ds.dcor2, *related(N))
    wider = ds.confidence_interval(ds.dcor2, *related(N), atol=3e-3, rng=0)
    assert wider.low < low < high < wider.high


@pytest.mark.parametrize(
    ("measure", "options", "error", "message"),
    [
        (ds.mutual_information, {}, ValueError, "not mutual_information"),
        (ds.dcor, {"confidence_level": 95}, ValueError, "between 0 and 1"),
        (ds.dcor, {"kernel": "linear"}, TypeError, "dcor has no keyword 'kernel'"),
        (ds.dcor, {"weights": np.ones(20)}, ValueError, "no weights"),
    ],
)
def test_bad_intervals(measure, options, error, message):
    with pytest.raises(error, match=message):
        ds.confidence_interval(measure, *related(20), **options)


@pytest.mark.parametrize("form", ["dense", "sparse", "precomputed", "function", "kernel"])
def test_groups_get_intervals(form):
    X = related(300)[0]
    labels = np.repeat(["control", "a", "b", "few"], [150, 80, 65, 5])
    X[labels == "b"] += 1
    kernel, metric = ds.Gaussian().fit(X), ds.Euclidean()
    table, options = {
        "dense": (X, {}),
        "sparse": (csr_array(X), {}),
        "precomputed": (metric(X), {"metric": "precomputed"}),
        "function": (X, {"metric": lambda u, v: metric(u, v)}),
        "kernel": (X, {"measure": "mmd2"}),
    }[form]
    found = ds.compare_groups(
        table, labels, reference="control", confidence_level=0.9, pvalues=False, **options
    ).to_frame()
    measure, own = (ds.mmd2, {"kernel": kernel}) if form == "kernel" else (ds.energy_distance, {})
    ends = ds.confidence_interval(measure, X[:150], X[230:295], confidence_level=0.9, **own)
    assert tuple(found.loc["b", ["low", "high"]]) == pytest.approx(ends, rel=0.05)
    assert found.low["a"] == 0 < found.high["a"] < found.low["b"]
    assert np.isnan(found.low["few"])


def test_intervals_against_a_large_reference_cover():
    X = np.random.default_rng(0).normal(size=13_000)
    X[:5000] += 1
    labels = np.minimum(np.arange(13_000) // 50, 100)
    found = ds.compare_groups(X, labels, reference=100, confidence_level=0.95, pvalues=False)
    # 2 E|N(1, 2)| - 2 E|N(0, 2)|
    truth = 0.5418
    assert np.mean((found.low < truth) & (truth < found.high)) >= 0.9
    assert np.mean(found.high - found.low) < 1.5 * 3.92 * found.statistic.std()
    assert "high" in repr(found)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs reference="),
        ({"reference": 0, "unbiased": False}, "needs the unbiased"),
        ({"reference": 0, "strata": np.arange(40) // 20}, "needs independent rows"),
        ({"reference": 0, "clusters": np.arange(40) % 10}, "needs independent rows"),
    ],
)
def test_bad_intervals_of_groups(options, message):
    with pytest.raises(ValueError, match=message):
        ds.compare_groups(related(40)[0], np.arange(40) % 2, confidence_level=0.9, **options)


@pytest.mark.parametrize(("n", "cols", "digits"), [(30, 3, 9), (600, 1, 9), (600, 2, 0)])
@pytest.mark.parametrize(
    "geometry",
    [
        ds.Gaussian(0.7),
        ds.Laplace(2),
        ds.Linear(),
        ds.Delta(),
        ds.Euclidean().to_kernel(center=3),
        ds.Euclidean(),
        ds.Manhattan(),
        ds.Gaussian(1).to_metric(),
    ],
    ids=repr,
)
def test_the_witness_is_its_definition(geometry, n, cols, digits):
    a, b = (values.round(digits) for values in related(n, cols))
    b = b[7:]
    is_kernel = isinstance(geometry, ds.Kernel)
    option = {"kernel" if is_kernel else "metric": geometry}
    scores = ds.witness(a, b, **option)
    for found, own, other in zip(scores, (a, b), (b, a), strict=True):
        expected = geometry(own, own).mean(axis=1) - geometry(own, other).mean(axis=1)
        assert found == pytest.approx(expected if is_kernel else -expected, abs=1e-11)
    statistic = (ds.mmd2 if is_kernel else ds.energy_distance)(a, b, **option)
    assert scores.in_a.mean() + scores.in_b.mean() == pytest.approx(statistic)


def test_the_witness_keeps_the_places_of_omitted_rows():
    a, b = related(20)
    holed = np.insert(a, 3, np.nan, axis=0)
    in_a, in_b = ds.witness(holed, b, nan_policy="omit")
    expected = ds.witness(a, b)
    np.testing.assert_allclose(expected, ds.reference.witness(a, b))
    np.testing.assert_array_equal(in_a, np.insert(expected.in_a, 3, np.nan))
    np.testing.assert_array_equal(in_b, expected.in_b)
    with pytest.raises(ValueError, match="not both"):
        ds.witness(a, b, metric="euclidean", kernel="gaussian")
