"""Data that several test files share."""

from functools import partial

import numpy as np

import depstat as ds

X = np.array([0, 1, 3, 6, 10, 15])
Y = np.array([2, 0, 5, 1, 9, 7])
Z = np.array([1, 4, 2, 8, 5, 7])
A = np.array([0, 1, 3, 6])
B = np.array([2, 5, 9, 14, 20])
C = np.array([1, 4, 4, 12])

DCOR2_V = 0.645246640850292
DCOR2_U = 0.469361704498271

#: On both sides of a vector, a network block, the brute-force limit and one or two tiles.
EDGE_SIZES = [4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 63, 64, 65, 127, 129, 191, 192, 193, 257, 385]

DISTRIBUTIONS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "cauchy": lambda rng, shape: rng.standard_cauchy(size=shape),
    "rounded": lambda rng, shape: rng.normal(size=shape).round(1),
    "genotype": lambda rng, shape: rng.binomial(2, 0.3, size=shape).astype(float),
    "score": lambda rng, shape: rng.integers(14, size=shape) * 0.1,
    "sparse": lambda rng, shape: rng.exponential(size=shape) * (rng.random(shape) < 0.3),
    "sorted": lambda rng, shape: np.sort(rng.lognormal(size=shape), axis=0),
    "clusters": lambda rng, shape: rng.normal(size=shape) + 1e12 * rng.integers(2, size=shape),
    "constant": lambda rng, shape: np.full(shape, 0.1),
}


def related(rng, n, dx=1, dy=1):
    """Two normal samples with a non-linear relation."""
    x = rng.normal(size=(n, dx))
    return x, rng.normal(size=(n, dy)) + x[:, :1] ** 2


MEASURES = {
    "dcor": ds.dcor,
    "dcor2_unbiased": partial(ds.dcor2, unbiased=True),
    "cka": ds.cka,
    "mutual_information": ds.mutual_information,
}


def awkward_table(rng, n):
    """Columns of every shape that has an engine, or a pitfall, of its own."""
    normal = rng.normal(size=n)
    return np.column_stack(
        [
            normal,
            rng.standard_cauchy(n),
            rng.poisson(0.3, n),
            np.where(rng.random(n) < 0.3, rng.normal(size=n), 0),
            rng.random(n) < 0.5,
            1e9 + normal**2,
            1e-9 * rng.lognormal(size=n),
            np.r_[1e12, rng.normal(size=n - 1)],
            np.arange(n) == n - 3,
            -normal,
        ]
    )


def on_threads(statistic, *data, **options):
    """The value, which must have the same bits on 1, 2, 3 and 16 threads."""
    values = {statistic(*data, n_threads=threads, **options) for threads in (1, 2, 3, 16)}
    assert len(values) == 1
    return values.pop()
