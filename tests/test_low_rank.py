"""The default tests on many rows, and `multiscale=True`."""

import numpy as np
import pandas as pd
import pytest

import depstat as ds
from depstat._inference import low_rank, multiscale
from depstat._runtime.native import core

N = 5000
PAIRED = [ds.dcov_test, ds.hsic_test]
TESTS = [*PAIRED, ds.energy_test, ds.mmd_test]


@pytest.fixture
def short(monkeypatch):
    """Sizes are scaled down, so that `N` rows are many."""
    monkeypatch.setattr(low_rank, "FEW_ROWS", 1000)
    monkeypatch.setattr(low_rank, "LANDMARKS", 96)


@pytest.fixture
def long(short, monkeypatch):
    monkeypatch.setattr(low_rank, "MINUTE", 0)
    monkeypatch.setattr(low_rank, "BLOCK", 500)


def weak(test, n=N, cols=2, seed=0):
    x, noise = np.random.default_rng(seed).normal(size=(2, n, cols))
    size = 3 / np.sqrt(n)
    return (x, noise + size * x) if test in PAIRED else (x[: n // 2], noise[n // 2 :] + 1.5 * size)


def test_the_route_starts_past_20000_rows():
    a, b = weak(ds.energy_test, 20_002)
    result = ds.energy_test(a, b, rng=0)
    assert (result.method, result.is_estimate, result.n) == ("low-rank", False, 20_002)
    assert result.statistic == pytest.approx(ds.energy_distance(a, b), rel=1e-9)
    assert ds.energy_test(a[:, 0], b[:, 0], rng=0).method == "spectral"


@pytest.mark.parametrize("test", TESTS)
def test_all_the_pairs_give_the_exact_tests_result(short, test):
    data = weak(test)
    found, exact = test(*data, rng=0), test(*data, low_rank=False, rng=0)
    assert (found.method, exact.method, found.is_estimate) == ("low-rank", "spectral", False)
    assert found.statistic == pytest.approx(exact.statistic, rel=1e-9)
    assert exact.pvalue < 0.05
    assert found.neg_log10_pvalue == pytest.approx(exact.neg_log10_pvalue, rel=0.1)


def test_the_lengths_of_wide_rows_count(short, rng):
    x, y = rng.normal(size=(2, 2000, 30))
    y *= np.linalg.norm(x, axis=1, keepdims=True) ** 2
    found, exact = (ds.dcov_test(x, y, low_rank=k, rng=0) for k in (True, False))
    assert (found.method, exact.pvalue < 0.01) == ("low-rank", True)
    assert found.neg_log10_pvalue == pytest.approx(exact.neg_log10_pvalue, rel=0.2)


@pytest.mark.parametrize("sizes", [(1500, 1500, 1500), (1400, 1500, 1900), (100,) * 40])
def test_several_samples(short, sizes, rng):
    samples = [rng.normal(0.1 * (k % 2), size=(n, 2)) for k, n in enumerate(sizes)]
    found, exact = (ds.energy_test(*samples, low_rank=k, rng=0) for k in (True, False))
    assert found.method == "low-rank"
    assert found.statistic == pytest.approx(exact.statistic, rel=1e-9)
    assert found.neg_log10_pvalue == pytest.approx(exact.neg_log10_pvalue, rel=0.15)


def test_other_options_take_the_exact_route(long):
    x, y = weak(ds.dcov_test, 1100)
    for options in ({"n_resamples": 19}, {"method": "spectral"}, {"strata": x[:, 0] > 0}):
        assert ds.dcov_test(x, y, rng=0, **options).method not in ("low-rank", "subsample")
    with pytest.raises(TypeError, match="low_rank"):
        ds.dcov_test(x, y, low_rank="no")


def test_a_long_test_is_marked_and_follows_its_seed(long, capsys):
    x, y = weak(ds.dcov_test)
    found = ds.dcov_test(x, y + x / 4, rng=0, n_threads=1, progress=True)
    assert "100%" in capsys.readouterr().err
    assert (found.method, found.pvalue < 1e-20) == ("low-rank", True)
    assert "is_estimate=True" in repr(found)
    assert found.statistic == pytest.approx(ds.dcov2(x, y + x / 4), rel=0.15)
    again = ds.dcov_test(x, y + x / 4, rng=0, n_threads=3)
    assert (again.statistic, again.pvalue) == (found.statistic, found.pvalue)


def test_blocks_see_what_features_miss(long, rng, monkeypatch):
    """Two landmarks give one monotone feature, which a wave does not follow."""
    monkeypatch.setattr(low_rank, "LANDMARKS", 2)
    x = rng.random(N)
    assert ds.hsic_test(x, np.cos(4 * np.pi * x), kernel="laplace", rng=0).pvalue < 1e-100


@pytest.mark.parametrize("shape", ["normal", "Cauchy", "rare rows"])
def test_long_tests_keep_their_level(long, shape, rng):
    x, y = rng.normal(size=(2, N, 2))
    if shape == "Cauchy":
        x, y = (v / rng.normal(size=(N, 1)) for v in (x, y))
    elif shape == "rare rows":
        x[:3] += 1e9
        y[:3] += 1e9
    pvalues = [ds.dcov_test(x, rng.permutation(y), rng=rng).pvalue for _ in range(8)]
    assert min(pvalues) > 0.002
    assert ds.dcov_test(x, y + x, rng=0).pvalue < 0.01


def test_a_small_sample_meets_a_part_of_the_other(long, rng):
    a, b = rng.normal(size=(60, 2)) + 0.6, rng.normal(size=(N, 2))
    found = ds.energy_test(a, b, rng=0)
    assert (found.method, found.is_estimate, found.n) == ("subsample", True, N + 60)
    assert found.pvalue < 1e-4
    pooled, is_rare = np.vstack([a, b]), np.arange(N + 60) < 60
    found = ds.dcov_test(pooled, is_rare, rng=0)
    assert (found.method, found.pvalue < 1e-4) == ("subsample", True)


@pytest.mark.parametrize(("shifts", "method"), [((1.2, 0), "subsample"), ((0, 0.15), "low-rank")])
def test_a_small_sample_beside_two_large_ones(long, rng, shifts, method):
    a, b, c = (rng.normal(size=(n, 2)) for n in (10, N, N))
    found = ds.energy_test(a + shifts[0], b + shifts[1], c, rng=0)
    assert (found.method, found.pvalue < 0.01) == (method, True)


def test_extreme_scales_and_constants(long):
    x, y = weak(ds.dcov_test)
    assert ds.dcov_test(x * 1e200, (x + y) * 1e-200, rng=0).pvalue < 1e-20
    assert ds.dcov_test(x, 0 * y, rng=0).pvalue == 1
    with pytest.raises(OverflowError):
        ds.dcov_test(x * 1e200, y * 1e200, rng=0)


def test_far_rows_count_under_a_polynomial_kernel(rng):
    """Beside a central row they look ordinary, but together they would carry the sums."""
    x = rng.normal(size=(N, 4))
    x[:2, 0] = 30
    margin = low_rank._Margin((x, ds.Polynomial()._native()), rng)
    assert set(margin.outermost_first()[:2]) == {0, 1}
    assert margin.concentration > N / 4


def test_cosines_of_many_rows_need_no_spectrum(short, monkeypatch):
    monkeypatch.setattr(low_rank, "MOST_STORED", 1000)
    data = weak(ds.energy_test, cols=4)
    found, exact = (
        ds.energy_test(*data, metric="cosine", low_rank=k, rng=0) for k in (True, False)
    )
    assert (found.method, exact.method, found.is_estimate) == ("low-rank", "spectral", False)
    assert found.statistic == pytest.approx(exact.statistic, rel=1e-9)
    assert found.neg_log10_pvalue == pytest.approx(exact.neg_log10_pvalue, rel=0.15)


@pytest.mark.parametrize("test", [ds.dcov_test, ds.mmd_test])
@pytest.mark.parametrize("route", ["short", "long"])
def test_a_time_index_needs_no_more_pairs(test, route, request):
    request.getfixturevalue(route)
    x, y = weak(test)
    x, y = (pd.DataFrame(v, pd.date_range("2020", periods=len(v))) for v in (x, x + y))
    found, exact = (test(x, y, low_rank=k, rng=0) for k in (True, False))
    assert (found.method, found.pvalue) == ("serial", exact.pvalue)
    assert (found.is_estimate, exact.is_estimate) == (route == "long", False)
    assert found.statistic == pytest.approx(exact.statistic, rel=0.1 if route == "long" else 1e-9)


def clusters(rng, correlation, n=400):
    a, b = rng.normal(size=(2, n))
    tilted = np.c_[a, correlation * a + np.sqrt(1 - correlation**2) * b]
    return tilted + 10 * rng.integers(3, size=(n, 2))


def test_multiscale_finds_a_narrow_difference(rng):
    a, b = clusters(rng, 0), clusters(rng, 0.9)
    found = ds.mmd_test(a, b, multiscale=True, rng=0)
    assert found.pvalue < 1e-3 < 0.05 < ds.mmd_test(a, b, rng=0).pvalue
    assert found.bandwidth < 2
    single = ds.mmd_test(a, b, kernel=ds.Gaussian(found.bandwidth), rng=0)
    assert (found.statistic, found.pvalue) == pytest.approx((single.statistic, 6 * single.pvalue))


@pytest.mark.parametrize("strata", [None, np.arange(200) % 2])
def test_multiscale_names_both_bandwidths(rng, strata):
    x = rng.normal(size=200)
    found = ds.hsic_test(x, np.sin(12 * x) > 0, multiscale=True, strata=strata, rng=0)
    assert found.pvalue < 1e-3
    assert (found.bandwidth[0] < 0.3, found.bandwidth[1]) == (True, None)


def test_multiscale_takes_frames_with_labels(rng):
    x = rng.random(400)
    frame = pd.DataFrame({"x": x, "site": rng.choice(list("ab"), 400)})
    is_odd = np.sin(60 * x) > 0
    found = ds.mmd_test(frame[is_odd], frame[~is_odd], multiscale=True, rng=0)
    assert found.pvalue < 1e-4 < 0.01 < ds.mmd_test(frame[is_odd], frame[~is_odd], rng=0).pvalue
    labels = pd.DataFrame(rng.choice(list("abc"), (60, 3)))
    assert ds.mmd_test(labels[:30], labels[30:], multiscale=True, rng=0).bandwidth > 0


@pytest.mark.parametrize("cols", [2, 200])
@pytest.mark.parametrize(
    ("kernel", "squarings"),
    [(core.gaussian, 2), (core.laplace, 1), (lambda width: core.gower_kernel(width, 2), 2)],
)
def test_one_pass_scores_all_the_bandwidths(rng, kernel, squarings, cols):
    x, y = rng.normal(size=(2, 403, cols))
    y += np.sin(3 * x)
    widest = 2 * cols ** (1 / squarings)
    for other, own in ((kernel, squarings), (lambda _: core.euclidean(1.0), 0)):
        sides = [((x, kernel(widest / 2**k)), (y, other(widest / 2**k))) for k in range(4)]
        found = core.scale_correlations(*sides[0], [squarings, own], 4, 2)
        assert found == pytest.approx([multiscale._correlation(*s, 1) for s in sides], abs=1e-8)


def test_multiscale_weighs_a_small_sample_as_the_test_does(rng):
    samples = clusters(rng, 0, 500), clusters(rng, 0, 500), clusters(rng, 0, 25) // 5 * 5
    found = ds.mmd_test(*samples, multiscale=True, method="spectral")
    kernels = [ds.Gaussian(s * ds.Gaussian().fit(*samples).bandwidth) for s in multiscale.SCALES]
    best = min(kernels, key=lambda k: ds.mmd_test(*samples, kernel=k, method="spectral").pvalue)
    assert found.bandwidth == pytest.approx(best.bandwidth)


def test_multiscale_keeps_its_level(rng):
    samples = rng.normal(size=(200, 2, 15))
    options = {"multiscale": True, "method": "permutation", "n_resamples": 199, "rng": 0}
    assert 1 <= sum(ds.mmd_test(a, b, **options).pvalue <= 0.1 for a, b in samples) <= 24


def test_multiscale_refusals(rng):
    x, y = rng.normal(size=(2, 30))
    with pytest.raises(ValueError, match="needs a kernel with a bandwidth"):
        ds.mmd_test(x, y, kernel="linear", multiscale=True)
    with pytest.raises(ValueError, match=r"cannot be combined.*serial=False"):
        ds.hsic_test(pd.Series(x, pd.date_range("2020", periods=30)), y, multiscale=True)
