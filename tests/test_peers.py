"""Live agreement with other libraries, where the definitions match."""

import dcor
import numpy as np
import pytest
import scipy.stats
from pytest import approx
from sklearn.feature_selection import mutual_info_classif, mutual_info_regression
from sklearn.metrics import mutual_info_score
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel

import depstat as ds
from examples import related
from numpy_peers import normal_scores


@pytest.mark.parametrize("d", [1, 4])
def test_dcor(rng, d):
    x, y = related(rng, 150, d, d)
    z = x + rng.normal(size=x.shape)
    assert ds.dcov(x, y) == approx(dcor.distance_covariance(x, y), rel=1e-10)
    assert ds.dcor(x, y, metric=ds.Euclidean(0.5)) == approx(
        dcor.distance_correlation(x, y, exponent=0.5), rel=1e-10
    )
    assert ds.dcor2(x, y, unbiased=True) == approx(dcor.u_distance_correlation_sqr(x, y), rel=1e-10)
    assert ds.partial_dcov(x, y, z) == approx(dcor.partial_distance_covariance(x, y, z), rel=1e-10)
    assert ds.partial_dcor(x, y, z) == approx(dcor.partial_distance_correlation(x, y, z), rel=1e-10)
    assert ds.energy_distance(x, y[:90]) == approx(dcor.energy_distance(x, y[:90]), rel=1e-10)
    theirs = dcor.energy_distance(x, y[:90], estimation_stat="u_statistic")
    assert ds.energy_distance(x, y[:90], unbiased=True) == approx(theirs, rel=1e-10)


def test_scipy(rng):
    a, b = rng.normal(size=50_000), rng.exponential(size=30_000).round(2)
    weights = rng.random(len(a)), rng.random(len(b))
    assert ds.energy_distance(a, b) == approx(scipy.stats.energy_distance(a, b) ** 2, rel=1e-10)
    theirs = scipy.stats.energy_distance(a, b, *weights) ** 2
    assert ds.energy_distance(a, b, weights=weights) == approx(theirs, rel=1e-10)
    a, b = rng.integers(5, size=(2, 300))
    assert ds.entropy(a, discrete=True) == approx(scipy.stats.entropy(np.bincount(a)), rel=1e-12)
    theirs = scipy.stats.entropy(np.bincount(a), np.bincount(b))
    assert ds.kl_divergence(a, b, discrete=True) == approx(theirs, rel=1e-10)


@pytest.mark.parametrize(
    ("kernel", "theirs", "gamma"),
    [(ds.Gaussian(2), rbf_kernel, 1 / 8), (ds.Laplace(2), laplacian_kernel, 1 / 2)],
)
def test_scikit_learn_kernels(rng, kernel, theirs, gamma):
    a, b = related(rng, 200, 3, 3)
    aa, ab, bb = (theirs(*pair, gamma=gamma).mean() for pair in [(a, a), (a, b), (b, b)])
    assert ds.mmd2(a, b, kernel=kernel) == approx(aa - 2 * ab + bb, rel=1e-10)


@pytest.mark.parametrize("k", [1, 3, 7])
def test_scikit_learn_information(rng, k):
    # Under tail dependence equal distances recur, which scikit-learn parts at random.
    x, noise = rng.normal(size=(2, 40_000, 1))
    y = np.cos(3 * x) + noise
    labels = np.digitize(y[:, 0], [0, 1, 3])
    labels[:2] = 8, 8
    scores = [normal_scores(v) for v in (x, y)]
    theirs = mutual_info_regression(scores[0], scores[1][:, 0], n_neighbors=k, random_state=0)[0]
    assert ds.mutual_information(x, y, k=k) == approx(theirs, abs=1e-6)
    # Its noise would also reorder the nearly even scores in the middle of so many rows.
    x, labels = x[:1000], labels[:1000]
    theirs = mutual_info_classif(normal_scores(x), labels, n_neighbors=k, random_state=0)[0]
    assert ds.mutual_information(x, labels, k=k, discrete=(False, True)) == approx(theirs, abs=1e-4)
    codes = x[:, 0].round().astype(int)
    assert ds.mutual_information(codes, labels, discrete=True) == approx(
        mutual_info_score(codes, labels), rel=1e-10
    )
