"""The null law of a set's statistic: the sum of its variants' squared scores with some features.

That is taken as a sum of independent terms, each the squared sum of the features over so many
carriers drawn at random. With many carriers it is the usual weighted sum of chi-squares.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from ..._runtime.native import core
from ..._runtime.options import Array, Doubles

#: Above this p-value the limit stands, since its error decides nothing.
IN_TAIL = 0.1
#: More carriers count as so many, and their number is rounded down to so many steps a doubling.
MOST_CARRIERS, STEPS = 2**14, 24
#: A feature's lattice has this step, in deviations; a sum's has at most so many points.
FINE, POINTS = 0.1, 768
#: As in term_sum.hpp.
TINY = 1e-150
#: The chi-squares that keep a weight of their own.
LEADING = 24

_DEVIATES = np.arange(-4, 26, 0.2)
_DENSITIES = np.exp(-(_DEVIATES**2) / 2) / np.sum(np.exp(-(_DEVIATES**2) / 2))


class Terms(NamedTuple):
    """Of the genotypes: each term's variance, and its effective number of carriers."""

    sizes: Doubles
    carriers: Doubles


def _on_lattice(places: Doubles, chances: Doubles) -> Doubles:
    """Shares each chance between the two nearest whole numbers, which keeps the mean."""
    below = places.astype(np.intp)
    above, size = chances * (places - below), below.max() + 2
    sums = np.bincount(below, chances - above, size) + np.bincount(below + 1, above, size)
    return np.asarray(sums, np.float64)


def _squared(chances: Doubles) -> tuple[Doubles, Doubles]:
    """The square of a variable on a lattice, scaled to a mean of 1."""
    places = np.flatnonzero(chances > TINY)
    chances = chances[places] / chances.sum()
    squares = (places - np.sum(places * chances)) ** 2
    return squares / np.sum(squares * chances), chances


class _Sums:
    """The laws of sums of draws from a sample, each as a lattice's step and chances."""

    def __init__(self, values: Doubles) -> None:
        step = max(FINE * values.std(), np.ptp(values) / POINTS)
        chances = np.full(len(values), 1 / len(values))
        self._known = {1: (1, _on_lattice((values - values.min()) / step, chances))}

    def of(self, count: int) -> tuple[int, Doubles]:
        if count not in self._known:
            halves = self.of(count // 2), self.of(count - count // 2)
            step = max(own for own, _ in halves)
            step *= 2 if sum(own * len(chances) for own, chances in halves) > POINTS * step else 1
            first, second = (_on_lattice(np.arange(len(c)) * own / step, c) for own, c in halves)
            chances = np.convolve(first * (first > TINY), second * (second > TINY))
            kept = np.flatnonzero(chances > TINY)
            self._known[count] = step, chances[kept[0] : kept[-1] + 1]
        return self._known[count]


def _cases(carriers: float, variance: float) -> Doubles:
    """The binomial law with the variance of so many carriers, who need not be a whole number."""
    count = int(np.ceil(carriers))
    risk = (1 - np.sqrt(max(0, 1 - 4 * variance * carriers / count))) / 2
    steps = np.log(np.arange(count, 0, -1) / np.arange(1, count + 1) * risk / (1 - risk))
    return np.asarray(np.exp(count * np.log1p(-risk) + np.append(0, np.cumsum(steps))))


def _chi_square(weights: Doubles) -> tuple[float, float]:
    """The weight and degrees of the one that has the variance and skewness of a sum of several."""
    second, third = np.sum(weights**2), np.sum(weights**3)
    return third / second, second**3 / third**2


def _leading(rows: Doubles) -> tuple[Doubles, float]:
    """One variable that is far out wherever any feature is, and its share of their variance.

    Its square is a sample's squared length, less a floor that most samples reach. If it can, the
    floor leaves it the variance of the first feature.
    """
    squares = np.einsum("ij,ij->j", rows, rows)
    ordered = np.sort(squares)[::-1]
    floors = (np.cumsum(ordered) - np.sum(rows[0] ** 2)) / np.arange(1, len(ordered) + 1)
    above = (squares - min(floors.max(), ordered[len(ordered) // 2])).clip(0)
    return np.copysign(np.sqrt(above), rows[0]), float(above.sum() / squares.sum())


def cases_log_tail(
    burdens: Doubles, risks: Doubles, z: float, step: float, lattice: float
) -> float:
    """Of a sum of centred burdens over the cases, beyond ±z deviations, by the saddlepoint.

    One case more moves the sum by about `step`, of which half corrects for continuity where
    `lattice` is 1.
    """
    variance = np.sum(burdens**2 * risks * (1 - risks))
    x, links, logs = (
        abs(z) * np.sqrt(variance) - lattice * step / 2,
        np.log(risks / (1 - risks)),
        [],
    )
    if x < np.sqrt(variance):
        return 0.0
    for own in (burdens, -burdens):
        centre = np.sum(own * risks)
        if x + centre >= own.clip(0).sum():
            continue
        low, high, tilt = 0.0, np.inf, min(x / variance, 1 / step)
        for _ in range(100):
            tilted = 1 / (1 + np.exp(-(links + tilt * own).clip(-300, 300)))
            gap = x + centre - np.sum(own * tilted)
            curvature = np.sum(own**2 * tilted * (1 - tilted))
            if gap**2 < 1e-8 * curvature:
                break
            low, high = (tilt, high) if gap > 0 else (low, tilt)
            # Newton's step, at most a doubling, or else a bisection.
            tilt += min(gap / curvature, tilt)
            tilt = tilt if low < tilt < high else (low + high) / 2
        cumulant = np.sum(np.logaddexp(0, links + tilt * own) + np.log1p(-risks))
        w = np.sqrt(2 * (tilt * (x + centre) - cumulant))
        deviate = w + np.log(tilt * np.sqrt(curvature) / w) / w
        logs.append(core.chi_square_log_tail(np.ones(1), np.ones(1), deviate**2 - 1) - np.log(2))
    return float(np.logaddexp.reduce(logs)) if logs else 0.0


class Law:
    """Of some uncorrelated features, with the largest variance first."""

    def __init__(self, rows: Doubles, variances: Doubles, *, is_normal: bool, has_cases: bool):
        self.variances = variances
        self._is_normal = is_normal
        #: The variances of the leading variable, and of what it leaves of the other features.
        self._sums, self._first, self._others = None, variances[0], variances[1:]
        if not (is_normal or has_cases):
            values, share = _leading(rows)
            self._sums = _Sums(values)
            if len(variances) > 1:
                self._first = min(share, 0.999) * variances.sum()
                self._others = variances[1:] * (variances.sum() - self._first) / variances[1:].sum()
        self._term = cache(self._new_term)

    def _new_term(self, carriers: float) -> tuple[Doubles, Doubles]:
        if self._sums:
            return _squared(self._sums.of(int(carriers))[1])
        return _squared(_cases(carriers, float(self.variances[0])))

    def _rounded(self, carriers: Doubles) -> Array:
        least, steps = (1, STEPS // 6) if self._sums else (1e-3, STEPS)
        carriers = 2 ** (
            np.floor(steps * np.log2(carriers.clip(least, MOST_CARRIERS)) + 0.2) / steps
        )
        return np.asarray(np.rint(carriers) if self._sums else carriers)

    def _limit(self, sizes: Doubles, statistic: float) -> float:
        weights = np.sort(np.outer(sizes, self.variances), axis=None)[::-1]
        terms = [(weight, 1.0) for weight in weights[:LEADING].tolist()]
        if len(weights) > LEADING:
            terms.append(_chi_square(weights[LEADING:]))
        own, degrees = np.array(terms).T.copy()
        return core.chi_square_log_tail(own, degrees, statistic - weights.sum())

    def log_tail(self, terms: Terms, statistic: float) -> float:
        """It is never below the limit's, as in a scan of single variants."""
        limit = self._limit(terms.sizes, statistic)
        if self._is_normal or limit > np.log(IN_TAIL):
            return limit
        carriers, scales = self._rounded(terms.carriers), terms.sizes * self._first
        laws = list(map(self._term, carriers.tolist()))
        mean, variance = scales.sum(), 2 * np.sum(scales**2)
        if len(self._others):
            # What the leading variable leaves of one carrier's squared length hardly varies.
            shares = np.sqrt(1 - 0.9 / carriers)
            weight, degrees = _chi_square(np.outer(terms.sizes * shares, self._others))
            statistic -= terms.sizes.sum() * self._others.sum() - weight * degrees
            # Wilson and Hilferty's cube.
            roots = 1 - 2 / (9 * degrees) + _DEVIATES * np.sqrt(2 / (9 * degrees))
            laws.append((roots.clip(0) ** 3, _DENSITIES))
            scales = np.append(scales, weight * degrees)
            mean += weight * degrees
        # The grid adds up to a step times the mean to the variance. It ends past the next atom.
        end = max(statistic, mean + 2.25 * (statistic - mean))
        step = np.clip(variance / (16 * mean), end / 8192, statistic / 128)
        least = 1e-3 * np.exp(limit) / (len(laws) * end / step)
        found = core.term_sum_log_tail(scales, laws, statistic, step, int(end / step) + 2, least)
        return max(limit, found)
