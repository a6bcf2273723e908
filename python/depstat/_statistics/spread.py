"""The sampling error of a U-statistic, from the pairs within random blocks of its rows."""

import math
from typing import NamedTuple

import numpy as np

from .._runtime.native import core
from .._runtime.options import Array, Doubles
from .functional import Functional
from .margins import Margin, margin_of
from .median_influence import median_influence

#: The rows of a block, whose pairs cost about as much as a few sorts.
BLOCK = 128
#: So many rows tell a variance to a few percent. Of more, an eighth are used.
ENOUGH_ROWS = 16_384
#: So many, or a 64th, are tried first. They do if they tell ζ₁ with this relative error.
FIRST_ROWS = 1024
MOST_ERROR = 0.15
#: Blocks that miss the variance of x or y by a larger share lack the pairs that carry it.
MOST_MISSED = 0.25
#: The weight of the largest possible slope of the variance, against the observed one. This and the
#: factor on the quantile were set by benchmarks/interval_calibration.py.
PRIOR = 0.2
MARGIN = 1.05


class Spread(NamedTuple):
    """What `core.block_influence` found in `used` of the `n` rows."""

    of_rows: float
    fourth: float
    of_pairs: float
    n: int
    used: int
    block: float
    #: Twice the smaller of two samples, or else n.
    fewest: int
    #: A standard error from elsewhere.
    error: float
    margins: list[Margin]

    def _quantile(self, level: float) -> float:
        """Student's, to first order. Where few rows carry the variance, it has few degrees."""
        from statistics import NormalDist

        kurtosis = self.fourth / self.of_rows / self.of_rows if self.of_rows > 0 else 0
        z = -NormalDist().inv_cdf((1 - level) / 2)
        return MARGIN * z * (1 + (z * z + 1) / 4 * max(kurtosis / self.used, 4 / self.fewest))

    def invert(self, value: float, level: float, unit: float = 1.0) -> tuple[float, float]:
        """The values θ that lie within a quantile of their own standard errors from `value`.

        The variance of a U-statistic is 2 ζ₂ / n² + 4 ζ₁ / n. Here ζ₁ vanishes with θ and is at
        most θ √ζ₂, so it is taken to be proportional to θ. The statistic counts in `unit`s.
        """
        n, z, positive = self.n, self._quantile(level), max(value, 0)
        of_rows, of_pairs = self.of_rows / unit**2, max(self.of_pairs, 0) / unit**2
        # A row's mean over one block also holds the noise of its pairs, less surely if few count.
        noise = of_pairs / self.block
        doubt = math.sqrt(self.fourth / self.used) / unit**2 if self.block < n else 0
        prior = min(max(PRIOR * noise, doubt), noise)
        reached = positive + (prior / math.sqrt(of_pairs) if of_pairs else 0)
        slope = (max(of_rows - noise, 0) + prior) / reached if reached else 0
        shift = 2 * z * z * slope / n
        steady = 2 * of_pairs / (n * (n - 3)) + (self.error / unit) ** 2
        half = math.sqrt(shift * (shift + 2 * positive) + z * z * steady)
        return positive + shift - half, positive + shift + half


def spread_of(
    functional: Functional,
    covariances: Doubles,
    gradient: Doubles,
    units: list[float],
    threads: int,
) -> Spread:
    """`units` are the binary logarithms of those of the two matrices behind `covariances`."""
    n, fewest = functional.size, functional.fewest
    block, enough = max(BLOCK, 16 * n // fewest), min(max(n // 8, ENOUGH_ROWS * n // fewest), n)

    def drawn(count: int) -> Array:
        if n <= BLOCK:
            return np.arange(n, dtype=np.uint32)
        # Rows may come sorted. The seed is fixed, so that the data alone decide the interval.
        return np.random.default_rng(0).choice(n, min(count, n), replace=False).astype(np.uint32)

    first = max(n // 64, FIRST_ROWS * n // fewest)
    rows = drawn(first if 7 * first <= enough else enough)
    medians = [median_influence(functional, s, rows, gradient, units, threads) for s in (0, 1)]
    steps = [(median.height, median.edge) for median in medians]
    error = math.hypot(*(median.error for median in medians))
    while True:
        count = max(len(rows) // block, 1)
        of_rows, fourth, of_pairs, variances = core.block_influence(
            functional.x, functional.y, rows, count, gradient.tolist(), units, steps, threads
        )
        missed = max(abs(a / b - 1) for a, b in zip(variances, covariances[1:], strict=True))
        signal = of_rows - of_pairs * count / len(rows)
        is_sure = math.sqrt(fourth / len(rows)) <= MOST_ERROR * signal
        if len(rows) < enough and not (is_sure and missed <= MOST_MISSED):
            rows = drawn(enough)
            continue
        if missed <= MOST_MISSED or (count == 1 and len(rows) == n):
            break
        block, rows = 4 * block, rows if len(rows) == n else drawn(n)
    margins = [
        margin_of(functional, side, rows, len(rows) // count, variance, units, threads)
        for side, variance in enumerate(covariances[1:].tolist())
    ]
    return Spread(
        of_rows, fourth, of_pairs, n, len(rows), len(rows) / count, fewest, error, margins
    )
