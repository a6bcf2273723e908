"""Mutual information, KL divergence and entropy against closed forms, with and without ties."""

import math

import numpy as np
import pytest
import scipy.stats
from pytest import approx

import depstat as ds

N = 20_000
NORMAL_ENTROPY = math.log(2 * math.pi * math.e) / 2

#: Ways in which real data gets ties, none of which should move an estimate much.
TIES = {
    "none": lambda rng, rows: rows,
    "tenths": lambda rng, rows: rows.round(1),
    "hundredths": lambda rng, rows: rows.round(2),
    "thousandths": lambda rng, rows: rows.round(3),
    "tenths with noise in the last bit": lambda rng, rows: (
        rows.round(1) + (s := rng.integers(3, size=rows.shape)) - s
    ),
    "float32": lambda rng, rows: rows.astype(np.float32),
    "each row five times": lambda rng, rows: np.repeat(rows, 5, axis=0),
    "half the rows twice": lambda rng, rows: np.concatenate([rows, rows[::2]]),
    "bootstrap": lambda rng, rows: rng.choice(rows, 2 * len(rows)),
    "tenths, three times": lambda rng, rows: np.repeat(rows.round(1), 3, axis=0),
    "five decimals, twice": lambda rng, rows: np.repeat(rows.round(5), 2, axis=0),
}


def correlated(rng, n, rho):
    return rng.multivariate_normal([0, 0], [[1, rho], [rho, 1]], size=n)


@pytest.mark.parametrize("ties", TIES)
@pytest.mark.parametrize("rho", [0, 0.6, 0.9])
def test_gaussian_information_and_entropy(rng, rho, ties):
    rows = TIES[ties](rng, correlated(rng, N, rho))
    information = -math.log(1 - rho**2) / 2
    assert ds.mutual_information(*rows.T) == approx(information, abs=0.03)
    assert ds.entropy(rows) == approx(2 * NORMAL_ENTROPY - information, abs=0.03)
    assert ds.entropy(3 * rows[:, 0]) == approx(NORMAL_ENTROPY + math.log(3), abs=0.03)


@pytest.mark.parametrize("ties", TIES)
@pytest.mark.parametrize("d", [1, 2])
def test_gaussian_divergence(rng, d, ties):
    a, b = (TIES[ties](rng, rng.normal(mean, sd, (N, d))) for mean, sd in [(0, 1), (0.5, 1.5)])
    assert ds.kl_divergence(a, b) == approx(d * (math.log(1.5) + 1.25 / 4.5 - 0.5), abs=0.03)


def test_estimates_converge(rng):
    for n, tolerance in [(2_000, 0.08), (200_000, 0.008)]:
        assert ds.mutual_information(*correlated(rng, n, 0.8).T) == approx(
            -math.log(0.6), abs=tolerance
        )
        assert ds.kl_divergence(rng.normal(size=n), rng.normal(0.5, 1, n)) == approx(
            0.125, abs=tolerance
        )


def test_several_dimensions_and_a_condition(rng):
    z, u, v = rng.normal(size=(3, N, 2))
    assert ds.mutual_information(z + u, z + v) == approx(-math.log(0.75), abs=0.03)
    x, y, z = z[:, 0] + u[:, 0], z[:, 0] + v[:, 0], z[:, 0]
    assert ds.mutual_information(x, y, given=z) == approx(0, abs=0.02)
    assert ds.mutual_information(x, y + u[:, 0], given=z) == approx(math.log(2) / 2, abs=0.03)
    assert ds.mutual_information(x.round(1), y.round(1), given=z.round(1)) == approx(0, abs=0.03)


def zero_inflated(rng, mean):
    return rng.poisson(mean, size=N) * (rng.random(N) < 0.4)


def test_counts_agree_with_their_plug_in_values(rng):
    x = zero_inflated(rng, 4)
    for y in (zero_inflated(rng, 1 + x), zero_inflated(rng, 5), x, x > 2):
        assert ds.mutual_information(x, y) == approx(
            ds.mutual_information(x, y, discrete=True), abs=0.03
        )
    assert ds.entropy(x) == approx(ds.entropy(x, discrete=True), abs=0.03)
    y = rng.poisson(3, size=N)
    assert ds.kl_divergence(x, y) == approx(
        ds.kl_divergence(np.minimum(x, 9), np.minimum(y, 9), discrete=True), abs=0.03
    )


@pytest.mark.parametrize("copies", [1, 3])
def test_an_atom_beside_a_density(rng, copies):
    present = rng.random(N) < 0.3
    x, y = np.repeat(rng.exponential(size=(2, N)) * present, copies, axis=1)
    assert ds.mutual_information(x, y) == approx(scipy.stats.entropy([0.3, 0.7]), abs=0.03)
    assert math.isfinite(ds.entropy(x))
    assert ds.kl_divergence(x, y) == approx(0, abs=0.03)


@pytest.mark.parametrize("decimals", [1, 2, 15])
def test_a_label_that_a_rounded_number_determines(rng, decimals):
    x = rng.normal(size=N).round(decimals)
    assert ds.mutual_information(x, x > 1) == approx(ds.entropy(x > 1), abs=0.01)


def test_samples_that_share_rows(rng):
    a = rng.normal(size=(N, 2))
    for b in (a, a[: N // 2], np.vstack([a, rng.normal(size=(N, 2))])):
        assert ds.kl_divergence(a, b) == approx(0, abs=0.03)
    assert ds.kl_divergence(a.round(1), a.round(1)) == approx(0, abs=0.03)


@pytest.mark.parametrize(
    "change",
    [lambda v: v, lambda v: v.round(1), scipy.stats.rankdata],
    ids=["plain", "rounded", "ranks"],
)
def test_information_ignores_units_offsets_and_order(rng, change):
    x, y = map(change, correlated(rng, 3000, 0.9).T)
    expected = ds.mutual_information(x, y)
    order = rng.permutation(len(x))
    for same in [(x * 1e-200, y * 1e200), (3.7 * x + 100, y - 0.3), (y, x), (x[order], y[order])]:
        assert ds.mutual_information(*same) == approx(expected, abs=1e-9)
    # At 1e12 a float64 keeps four decimals.
    assert ds.mutual_information(x + 1e12, y) == approx(expected, abs=0.005)


def test_large_samples_do_not_depend_on_threads(rng):
    x, y = correlated(rng, 60_000, 0.5).round(2).T
    for statistic in (ds.mutual_information, ds.kl_divergence):
        assert statistic(x, y, n_threads=1) == statistic(x, y, n_threads=2)


def test_constants(rng):
    x, constant = rng.normal(size=50), np.full(50, 0.1)
    assert ds.mutual_information(x, constant) == ds.mutual_information(["a"] * 50, x) == 0
    assert ds.entropy(constant) == ds.kl_divergence(constant, constant) == 0
    assert ds.mutual_information(x, x**2, given=constant) == ds.mutual_information(x, x**2)
    assert math.isfinite(ds.kl_divergence(constant, x))


def test_plug_in_values(rng):
    a, b = rng.integers(3, size=(200, 2)), rng.integers(4, size=(300, 2))
    assert ds.entropy(a, discrete=True) == approx(ds.reference.entropy(a, discrete=True))
    assert ds.kl_divergence(a, b, discrete=True) == approx(
        ds.reference.kl_divergence(a, b, discrete=True)
    )
    assert (
        ds.kl_divergence(b, a, discrete=True)
        == ds.reference.kl_divergence(b, a, discrete=True)
        == math.inf
    )


@pytest.mark.parametrize("decimals", [2, 3, 15])
def test_copies_are_no_dependence(rng, decimals):
    rows = rng.normal(size=(1000, 2)).round(decimals)
    for copied in (
        rng.choice(rows, 1000),
        np.vstack([rows, rows[:300]]),
        np.repeat(rows[:100], 11, axis=0),
        rng.choice(rows[:100], 1200),
        np.repeat(rows[:15], 2, axis=0),
    ):
        distinct = np.unique(copied, axis=0)
        assert ds.mutual_information(*copied.T) == approx(
            ds.mutual_information(*distinct.T), abs=0.03
        )


def test_a_bootstrap_of_coarse_values(rng):
    estimates = [
        ds.mutual_information(*rng.choice(rng.normal(size=(1000, 2)).round(1), 1000).T)
        for _ in range(10)
    ]
    assert np.mean(estimates) < 0.08


def test_a_grid_in_two_precisions(rng):
    a, b = rng.normal(size=(2, N)).round(1)
    assert ds.kl_divergence(np.float32(a), b) == approx(0, abs=0.03)
    assert ds.entropy(np.float32(a) - np.float32(b)) == approx(
        NORMAL_ENTROPY + math.log(2) / 2, abs=0.03
    )
    a, b = np.log1p(rng.poisson([[3], [4]], size=(2, N)))
    assert ds.kl_divergence(np.float32(a), b) == approx(1 + 3 * math.log(3 / 4), abs=0.03)


@pytest.mark.parametrize("strays", [20, 200])
def test_some_values_off_the_grid(rng, strays):
    rows = correlated(rng, N, 0.8)
    rows[strays:] = rows[strays:].round(1)
    assert ds.mutual_information(*rows.T) == approx(-math.log(0.6), abs=0.03)
    assert ds.entropy(rows[:, 0]) == approx(NORMAL_ENTROPY, abs=0.03)
    counts = rng.poisson(2, N)
    imputed = np.append(counts, [counts.mean()] * strays)
    assert ds.entropy(imputed) == approx(ds.entropy(counts, discrete=True), abs=0.03)
