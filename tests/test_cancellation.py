"""Joint, partial and U statistics against exact arithmetic, and their tests on awkward data."""

import subprocess
import sys
from fractions import Fraction
from itertools import combinations

import numpy as np
import pytest
from pytest import approx

import depstat as ds
from depstat import reference as ref
from test_accuracy import exact_dcor2_u


def exact_joint_linear(variables, weights):
    rational = np.frompyfunc(Fraction, 1, 1)
    grams = [rows @ rows.T for rows in (rational(x.astype(object)) for x in variables)]
    p = rational(weights.astype(object)) / int(weights.sum())
    mixed = p @ np.prod([k @ p for k in grams], axis=0)
    return float(p @ np.prod(grams, axis=0) @ p - 2 * mixed + np.prod([p @ k @ p for k in grams]))


def with_outliers(x, *rows):
    x = x.copy()
    x[list(rows)] = 1e15
    return x


def rejects(test, *data, **options):
    return test(*data, rng=0, n_resamples=199, **options).pvalue <= 0.01


@pytest.mark.parametrize("d", [1, 3])
@pytest.mark.parametrize(
    "offsets", [(1e9, 1e9, 1e9), (1e9, -1e9, 0), (1e15, 1e3, 1e9, 5), (30, 30, 30), (2**62,) * 3]
)
def test_joint_hsic_far_from_the_origin(rng, offsets, d):
    variables = [rng.integers(9, size=(13, d)) + offset for offset in offsets]
    for weights in (np.ones(13, int), rng.integers(1, 5, size=13)):
        expected = exact_joint_linear(variables, weights)
        value = ds.joint_hsic(*variables, kernel="linear", weights=weights)
        assert value == approx(expected, rel=1e-10)
        value = ds.joint_hsic(*variables, kernel=ds.Euclidean(2).to_kernel(), weights=weights)
        assert value == approx(2 ** len(offsets) * expected, rel=1e-10)


def test_joint_hsic_under_a_wide_kernel_is_the_sum_over_pairs(rng):
    variables, kernel = rng.normal(size=(3, 200, 2)), ds.Gaussian(1e9)
    expected = sum(ds.hsic(*pair, kernel=kernel) for pair in combinations(variables, 2))
    assert ds.joint_hsic(*variables, kernel=kernel) == approx(expected, rel=1e-10, abs=0)


@pytest.mark.parametrize("d", [10, 20, 50, 1000])
def test_narrow_kernels_keep_the_evidence(rng, d):
    x, (y, z), kernel = rng.normal(size=(60, d)), rng.normal(size=(2, 60)), ds.Gaussian(1)
    assert rejects(ds.joint_hsic_test, x, x, x, kernel=kernel)
    assert rejects(ds.joint_hsic_test, x, y, y + 0.3 * z, kernel=kernel)
    assert rejects(ds.partial_dcov_test, x, x, z, metric=kernel.to_metric())


def test_offsets_outliers_and_unique_labels_keep_the_evidence(rng):
    x, noise, z = rng.normal(size=(3, 100))
    y, kernel = x + 0.3 * noise, ds.Euclidean().to_kernel()
    assert rejects(ds.joint_hsic_test, x + 1e9, y + 1e9, z + 1e9, kernel="linear")
    assert rejects(ds.joint_hsic_test, x + 1e9, y, z, kernel=kernel)
    assert rejects(
        ds.joint_hsic_test,
        with_outliers(x, 0),
        with_outliers(y, 1),
        with_outliers(z, 2),
        kernel=kernel,
    )
    assert rejects(ds.joint_hsic_test, np.arange(100).astype(str), x, y)
    assert rejects(
        ds.partial_dcov_test, with_outliers(x, 0, 1), with_outliers(y, 0, 1), with_outliers(z, 0, 1)
    )
    assert rejects(ds.partial_dcov_test, z + 1e-7 * x, z + 1e-7 * y, z)


def test_the_joint_test_keeps_its_level_with_stand_in_kernels(rng):
    kernels = [ds.Gaussian(1), ds.Linear(), ds.Linear()]
    options = {"kernel": kernels, "method": "permutation", "n_resamples": 19, "rng": rng}
    p = [
        ds.joint_hsic_test(x, y[:, 0] + 1e9, with_outliers(z[:, 0], 3), **options).pvalue
        for x, y, z in rng.normal(size=(200, 3, 12, 30))
    ]
    assert np.mean(p) == approx(0.525, abs=0.07)


@pytest.mark.parametrize(("bandwidth", "d"), [(1, 50), (0.25, 50), (1, 700)])
def test_u_forms_keep_their_digits_when_every_pair_is_faint(rng, bandwidth, d):
    x, y = rng.normal(size=(30, d)), rng.normal(size=30)
    exponents = -ref.euclidean(x, 2) / 2 / bandwidth**2 - 1e9 * np.eye(30)
    gram = np.exp(exponents - exponents.max())
    expected = ref.cka(gram, y, kernel=(np.asarray, ref.linear), unbiased=True)
    value = ds.cka(x, y, kernel=(ds.Gaussian(bandwidth), ds.Linear()), unbiased=True)
    assert value == approx(expected, rel=1e-9)


@pytest.mark.parametrize("exponent", [1, 2])
@pytest.mark.parametrize("d", [1, 2, 20])
def test_a_wild_row_among_four(rng, d, exponent):
    for row in range(4):
        x, y = rng.normal(size=(4, d)), rng.normal(size=4)
        x[row] *= 1e13
        value = ds.dcor2(x, y, metric=ds.Euclidean(exponent), unbiased=True, algorithm="pairs")
        assert value == approx(exact_dcor2_u(x, y, exponent), abs=1e-10)


@pytest.mark.parametrize("ends", [(1.1, 0), (1.1, -0.7)])
@pytest.mark.parametrize("d", [1, 3, 20])
@pytest.mark.parametrize("n", [4, 5, 9])
def test_partial_correlation_with_a_matrix_that_u_centres_to_zero(rng, n, d, ends):
    x, y = rng.normal(size=(2, n, 2))
    flat = np.zeros((n, d))
    flat[0], flat[1] = ends
    for module in (ds, ref):
        assert module.partial_dcor(flat, x, y) == 0
        assert module.partial_dcor(x, y, flat) == approx(exact_dcor2_u(x, y), abs=1e-12)


def test_the_statistic_of_many_unequal_samples(rng):
    samples = [rng.normal(size=size) for size in rng.integers(1, 3, size=120)]
    expected = sum(
        len(a) * len(b) / (len(a) + len(b)) * ds.energy_distance(a, b)
        for a, b in combinations(samples, 2)
    )
    assert ds.energy_test(*samples, n_resamples=9).statistic == approx(expected, rel=1e-11)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_many_samples_take_memory_in_proportion():
    script = """
import numpy as np, depstat as ds
rows = np.random.default_rng(0).normal(size=(15_000, 3))
ds.energy_test(*rows)
ds.mmd_test(*rows[:5_000, :2], rows[-1], method="spectral")
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
    assert int(subprocess.check_output([sys.executable, "-c", script])) < 250_000
