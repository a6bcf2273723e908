"""How a default bandwidth, which the same rows set, adds to a statistic's error or cancels it."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._geometry.kernels import Gaussian
from .._runtime.native import core
from .._runtime.options import Array, Doubles
from .functional import Functional

#: Past so many rows, the median is taken over as many.
BANDWIDTH_ROWS = 1024
#: The step in the bandwidth's logarithm, for a derivative.
STEP = 0.02


class MedianInfluence(NamedTuple):
    #: What the statistic gains by a pair within the median, over one beyond it.
    height: float = 0.0
    #: The semimetric at the median.
    edge: float = 0.0
    #: The standard error that comes of leaving rows out of the median.
    error: float = 0.0


def _slope(
    functional: Functional,
    side: int,
    rows: Array,
    gradient: Doubles,
    units: list[float],
    threads: int,
) -> float:
    """Of the statistic, by the logarithm of that side's bandwidth."""
    kernel = functional.fitted[side]
    assert kernel is not None
    assert kernel.bandwidth is not None
    natives = [(values[rows], native) for values, native in (functional.x, functional.y)]
    ends = []
    for step in (-STEP, STEP):
        moved = replace(kernel, bandwidth=kernel.bandwidth * math.exp(step))
        natives[side] = natives[side][0], moved._native()
        covariances, own = core.covariances(natives[0], natives[1], "auto", threads)
        x, y = (2.0 ** (a - b) for a, b in zip(own, units, strict=True))
        ends.append(gradient @ np.multiply(covariances, (x * y, x * x, y * y)))
    return float(ends[1] - ends[0]) / (2 * STEP)


def median_influence(
    functional: Functional,
    side: int,
    order: Array,
    gradient: Doubles,
    units: list[float],
    threads: int,
) -> MedianInfluence:
    """From the first rows of a random order: few enough to cost less than the statistic."""
    kernel = functional.fitted[side]
    if kernel is None:
        return MedianInfluence()
    n, variable = functional.size, (functional.x, functional.y)[side]
    rows = order[: min(max(n // 6, 128), 2048)]
    is_column = variable[0].shape[1] == 1
    few = rows[: min(max(n // (512 if is_column else 32), 128), 512)]
    pairs = core.semimetric(variable, few, threads)
    apart = np.sort(pairs[pairs > 0])
    ranks = (np.array([0.4, 0.48, 0.52, 0.6]) * apart.size).astype(int)
    # A median among many equal distances stays where it is.
    if not apart.size or apart[ranks[1]] == apart[ranks[2]] or apart[ranks[3]] >= 1:
        return MedianInfluence()
    power = 2 if isinstance(kernel, Gaussian) else 1
    low, _, _, high = np.log(-np.log1p(-apart[ranks])) / power
    share = apart.size / (len(few) * (len(few) - 1))
    slope = _slope(functional, side, rows, gradient, units, threads)
    height, edge = -slope * (high - low) / 0.2 / share, -math.expm1(-1 / power)
    # Evenly spaced values of one column stand for all its rows.
    if n <= BANDWIDTH_ROWS or is_column:
        return MedianInfluence(height, edge)
    within = np.where(pairs > edge, -0.5, 0.5 * (pairs > 0)).mean(axis=1)
    error = 2 * abs(height) * within.std() * math.sqrt(1 / BANDWIDTH_ROWS - 1 / n)
    return MedianInfluence(height, edge, error)
