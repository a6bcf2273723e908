"""Four bounded features of a column's ranks: its level, its spread and two waves."""

from functools import lru_cache

import numpy as np

from .._runtime.native import core
from .._runtime.options import Array, Doubles

#: They trade power against a slope for power against curves (benchmarks/design_calibration.py).
WEIGHTS = np.array([1, 0.7, 0.4, 0.3])
#: The features are tabulated at so many ranks.
STEPS = 2**12


def normal_scores(count: int) -> Doubles:
    return core.normal_scores(np.arange(1.0 - count, count, 2), count)


@lru_cache(maxsize=1)
def _table() -> Array:
    angles, scores = np.pi * (np.arange(STEPS) + 0.5) / STEPS, normal_scores(STEPS)
    # Unbounded scores would let a few rows carry a sum of products.
    level, spread = scores.clip(-2.5, 2.5), np.minimum(scores**2, 4)
    columns = [np.ones(STEPS), level, spread, np.cos(3 * angles), np.cos(4 * angles)]
    orthonormal, signs = np.linalg.qr(np.column_stack(columns))
    table = (orthonormal * np.sign(signs.diagonal()))[:, 1:] * WEIGHTS * STEPS**0.5
    return np.ascontiguousarray(table.T, np.float32)


def ranked(columns: Array) -> tuple[Array, Doubles]:
    """The features, of shape (columns, 4, n), and the sorted columns. Ties share a middle rank."""
    return core.rank_features(np.ascontiguousarray(columns, np.float64), _table())
