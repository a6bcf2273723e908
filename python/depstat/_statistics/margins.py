"""What x and y, each on its own, say of the rows that a sample lacks.

A variance from the sample is too small just when the rare rows that carry it were not drawn.
"""

import math
from typing import NamedTuple

import numpy as np

from .._runtime.native import core
from .._runtime.options import Array, Doubles
from .functional import Functional

#: The kurtosis of a normal column's distances.
USUAL = 2.0
#: The share of the greatest growth of the variance that is allowed for, and how far a long tail
#: stretches the upper half. They were set by benchmarks/interval_calibration.py.
GROWTH = 0.45
STRETCH, MOST_STRETCH = 4.0, 0.48


class Margin(NamedTuple):
    #: √E A⁴ / E A² of the centred distances A. For a boolean that is its own kurtosis.
    kurtosis: float
    has_few_values: bool


def margin_of(
    functional: Functional,
    side: int,
    rows: Array,
    block: int,
    variance: float,
    units: list[float],
    threads: int,
) -> Margin:
    """From as few blocks of the shuffled `rows` as show half of that side's `variance`."""
    slopes, count = [0.0, (side == 0) / variance, (side == 1) / variance], 1
    while True:
        some = rows[: count * block]
        blocks = max(len(some) // block, 1)
        of_rows, _, of_pairs, variances = core.block_influence(
            functional.x, functional.y, some, blocks, slopes, units, [(0.0, 0.0)] * 2, threads
        )
        if (shown := variances[side] / variance) >= 0.5 or len(some) == len(rows):
            break
        count *= 8
    values = (functional.x, functional.y)[side][0][rows[:100]]
    return Margin(
        math.sqrt(1 + max(2 * of_rows + of_pairs, 0) / max(shown, 0.5) ** 2),
        4 * len({row.tobytes() for row in values}) <= len(values),
    )


def _unseen(level: float) -> float:
    """How many rows of a kind may be due, if none was drawn."""
    return -math.log((1 - level) / 2)


def widened(
    shares: Doubles, kind: str, margins: list[Margin], n: int, level: float
) -> tuple[float, float]:
    """The two ends, as shares of the bound of Cauchy and Schwarz.

    `shares` are the value, the two ends so far, and the upper end if the variance were sure.
    """
    from statistics import NormalDist

    value, low, high, plain = shares.clip(0).tolist()
    kurtosis = math.sqrt(math.prod(m.kurtosis for m in margins))
    if all(m.has_few_values for m in margins):
        # Rows that all agree show no variance. Each that disagrees would cost a pair of booleans
        # (kurtosis + 3) / n of the value.
        low = min(low, value / (1 + _unseen(level) * (kurtosis + 3) / n))
    # At a larger θ, the rare rows of x and y would meet more often. For booleans ζ₁ / θ then grows
    # as √θ times their kurtosis.
    z, half = NormalDist().inv_cdf((1 - level) / 2), max(plain - value, 0)
    rate, top = 4 * z * z * GROWTH * max(kurtosis - USUAL, 0) / n, max(high, value)
    for _ in range(30):
        top = value + math.sqrt(half * half + rate * top * (math.sqrt(top) - math.sqrt(value)))
    if kind == "correlation":
        top = 1 - (1 - plain) * math.exp(plain - top)
    elif kind == "covariance":
        # It has no denominator that would shrink with it where a sample misses the far tail.
        tail = math.sqrt(math.prod(USUAL if m.has_few_values else m.kurtosis for m in margins))
        stretch = min(STRETCH * (tail - USUAL) / math.sqrt(n), MOST_STRETCH)
        top = max(top, plain + stretch * half)
    return low, max(high, top)


def lone_row_end(functional: Functional, covariances: Doubles, level: float, threads: int) -> float:
    """The upper end where the U form of a variance is 0, as it is if only one row differs."""
    x, y = (
        core.dependence(own, own, False, True, False, None, "auto", threads)
        for own in (functional.x, functional.y)
    )
    if not (x and y):
        return 0.0
    if functional.kind == "correlation":
        return 1.0
    # So many rows may be due where one was drawn, and the root of the V form grows with them.
    due = 1 + 1.25 * _unseen(level)
    if functional.kind == "energy":
        return functional.factor * functional.size * x * (2 * due / functional.fewest) ** 2
    factor = functional.factor * due ** int(np.sum(covariances[1:] <= 0))
    return functional.presented(factor * x) * functional.presented(y)
