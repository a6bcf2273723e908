"""Finding an interaction, a step and a line among 2,000 correlated columns."""

import numpy as np
from scipy.signal import lfilter

import depstat as ds

N, P = 200, 2000
ACTIVE = [0, 1, 11, 21]


def model_size(scores):
    """How many of the best columns it takes to hold all the active ones."""
    return np.count_nonzero(scores >= scores[ACTIVE].min())


def test_dcor_needs_a_small_model_and_pearson_half_the_table(rng):
    sizes = []
    for _ in range(500):
        # An autoregression gives columns i and j the correlation 0.5^|i - j|.
        X = lfilter(
            [0.75**0.5], [1, -0.5], rng.standard_normal((N, P)), zi=rng.normal(0, 0.5, (N, 1))
        )[0]
        b = rng.choice([-1, 1], 3) * (4 * np.log(N) / np.sqrt(N) + np.abs(rng.normal(size=3)))
        y = 2 * b[0] * X[:, 0] * X[:, 1] + 3 * b[1] * (X[:, 11] < 0) + 2 * b[2] * X[:, 21]
        y += rng.normal(size=N)
        pearson = np.abs((y - y.mean()) @ X) / X.std(axis=0)
        sizes.append([model_size(ds.screen(X, y, n_threads=1).statistic), model_size(pearson)])
    by_dcor, by_pearson = np.median(sizes, axis=0)
    assert 15 <= by_dcor <= 30
    assert by_pearson > 1000
