"""Values worked out from the definitions, and inputs that break other libraries."""

import itertools
import math

import numpy as np
import pytest
from pytest import approx

import depstat as ds
from examples import DCOR2_U, DCOR2_V, A, B, C, X, Y, Z

both_twins = pytest.mark.parametrize("lib", [ds, ds.reference], ids=["core", "reference"])
all_algorithms = pytest.mark.parametrize("algorithm", ["auto", "sorted", "pairs"])


@both_twins
def test_distance_covariance(lib):
    assert lib.dcov2(X, Y) == approx(373 / 54, rel=1e-14)
    assert lib.dcov2(X, Y, unbiased=True) == approx(44 / 9, rel=1e-14)
    assert lib.dcov(X, Y) == approx(math.sqrt(373 / 54), rel=1e-14)
    assert lib.dcor(X, Y) == approx(0.803272457420452, rel=1e-14)
    assert lib.dcor2(X, Y) == approx(DCOR2_V, rel=1e-14)
    assert lib.dcor2(X, Y, unbiased=True) == approx(DCOR2_U, rel=1e-14)
    assert lib.dcor(X, np.column_stack([Y, Z])) == approx(0.896825, abs=5e-7)
    assert lib.dcor(X, Y, weights=[2, 1, 1, 1, 1, 3]) == approx(0.869656, abs=5e-7)


@both_twins
def test_the_rest_of_the_family(lib):
    assert lib.partial_dcov(X, Y, Z) == approx(5.8626716604, abs=1e-10)
    assert lib.partial_dcor(X, Y, Z) == approx(0.6417078045, abs=1e-10)
    assert lib.energy_distance(A, B) == approx(13 / 2, rel=1e-14)
    assert lib.energy_distance(A, B, unbiased=True) == approx(58 / 15, rel=1e-14)
    assert lib.mmd2(A, B, kernel=ds.Gaussian(5)) == approx(0.3953951411, abs=1e-10)
    assert lib.mmd2(A, B, kernel=ds.Gaussian(5), unbiased=True) == approx(0.2075714624, abs=1e-10)
    assert lib.hsic(X, Y) == approx(0.0533802119, abs=1e-10)


def test_default_bandwidths():
    assert (ds.Gaussian().fit(X).bandwidth, ds.Gaussian().fit(Y).bandwidth) == (6, 4)


@pytest.mark.parametrize(
    ("samples", "expected"), [((A, B[:4], C), 14), ((A, B, C[:2]), 25.253968254)]
)
def test_k_sample_energy(samples, expected):
    terms = [
        len(a) * len(b) / (len(a) + len(b)) * ds.energy_distance(a, b)
        for a, b in itertools.combinations(samples, 2)
    ]
    assert sum(terms) == approx(expected, abs=1e-9)


@pytest.mark.parametrize("labels", list(itertools.permutations("abc")))
def test_labels_under_any_relabelling(labels):
    assert ds.dcor(labels * 2, Y) == approx(0.669187, abs=5e-7)


@all_algorithms
def test_small_integers_do_not_wrap(algorithm):
    x, y = (np.tile(np.int8(v), 10) for v in ([0, 1, 2, 0, 1, 2], [0, 1, 1, 0, 2, 2]))
    assert ds.dcor(x, y, algorithm=algorithm) == approx(math.sqrt(5 / 8), rel=1e-14)
    assert ds.energy_distance(np.uint8([0, 0]), np.uint8([16, 16]), algorithm=algorithm) == 32


@all_algorithms
@pytest.mark.parametrize(
    "change", [lambda v: v + 1e9, lambda v: np.float32(v + 1e5), lambda v: v * 1e-9]
)
def test_offsets_and_small_units(change, algorithm):
    assert ds.dcor2(change(X), change(Y), algorithm=algorithm) == approx(DCOR2_V, rel=1e-13)


@pytest.mark.parametrize("algorithm", ["auto", "sorted"])
def test_counts_past_64_bits(algorithm):
    i = np.arange(100_000)
    x, y = i % 10, i // 10 % 10
    assert ds.dcor2(x, y, unbiased=True, algorithm=algorithm) == approx(-2.39e-5, abs=5e-8)
    assert ds.dcor2(x, y, algorithm=algorithm) == approx(0, abs=1e-14)


@all_algorithms
def test_a_constant_gives_zero(algorithm):
    for statistic in (ds.dcov, ds.dcor, ds.dcov2, ds.dcor2):
        assert statistic([0.1] * 6, Y, algorithm=algorithm) == 0
    assert ds.dcor2([0.1] * 6, Y, unbiased=True, algorithm=algorithm) == 0


def test_a_missing_value():
    x = np.where(np.arange(6) == 2, np.nan, X)
    with pytest.raises(ValueError, match=r"x has a missing value \(NaN\) at row 2"):
        ds.dcor(x, Y)
    assert ds.dcor(x, Y, nan_policy="omit") == approx(0.875738, abs=5e-7)


def test_conditional_information_of_labels():
    z, a, b = np.array(list(itertools.product([0, 1], repeat=3)) * 50).T
    x, y = 10 * z + a, 10 * z + b
    assert ds.mutual_information(x, y, discrete=True) == approx(math.log(2), rel=1e-14)
    assert ds.mutual_information(x, y, given=z, discrete=True) == approx(0, abs=1e-14)
