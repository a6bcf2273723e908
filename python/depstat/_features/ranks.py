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


def rank_features(columns: Array) -> Array:
    """From (columns, n) to (columns, 4, n). Tied values share their middle rank."""
    width, count = columns.shape
    order = np.argsort(columns)
    order += count * np.arange(width)[:, None]
    ordered = columns.ravel().take(order := order.ravel())
    is_first = np.append(True, ordered[1:] != ordered[:-1])
    is_first[::count] = True
    places = np.tile((2 * np.arange(count) + 1) * STEPS // (2 * count), width)
    if not is_first.all():
        starts = np.flatnonzero(is_first)
        runs = np.diff(starts, append=len(order))
        places = np.repeat((places[starts] + places[starts + runs - 1]) // 2, runs)
    steps = np.empty_like(places)
    steps[order] = places
    return _table().take(steps.reshape(width, count), axis=1).swapaxes(0, 1)
