"""A statistic to a given tolerance, from the pairs within random blocks that cover all the rows.

Every row counts once, so the error is that of a degenerate U-statistic: its variance falls as one
over the number of pairs. A first pass over small blocks and a `Pilot` tell how many are needed.
"""

import math
from typing import NamedTuple

import numpy as np

from .._runtime.native import core
from .._runtime.options import Array, Doubles, Rng, check_number, generator_of
from .functional import Functional
from .pilot import Pilot, leverage_of

#: With fewer rows in a block, gathering them costs more than their pairs.
FIRST_BLOCK = 256
#: Up to here, all the pairs of a few columns cost no more than the first pass and the pilot.
MOST_EXACT_ROWS = 12_000
#: Blocks must leave out all but this share of the pairs to be quicker than the exact route.
LARGEST_SHARE = 1 / 3
#: A block with weights visits both triangles, and keeps twice the sums.
WEIGHTED_COST = 3
#: Below this, the control variate costs more than it saves.
LEAST_CONTROLLED_BLOCK = 2048


class Estimate(NamedTuple):
    value: float
    covariances: Doubles


class Sampling(NamedTuple):
    atol: float
    generator: "np.random.Generator"


def sampling_of(atol: object, rng: Rng) -> Sampling | None:
    """None for the exact value."""
    if atol is None:
        return None
    if (tolerance := check_number("atol", atol)) < 0:
        raise ValueError(f"atol must not be negative, but is {atol}")
    return Sampling(tolerance, generator_of(rng)) if tolerance else None


def covariances_from(means: Doubles, n: int, unbiased: bool) -> Doubles:
    """From the mean products of entries that share two rows, one row and none."""
    if unbiased:
        return np.asarray(means[0] - 2 * means[1] + means[2])
    two, three, four = (math.perm(n, k) for k in (2, 3, 4))
    counts = [two * (n * n - 2 * n + 2), three * (4 - 2 * n), four]
    return np.asarray(np.array([count / n**4 for count in counts]) @ means)


def _holds_coordinates(values: Array) -> bool:
    """Whether the control variate can read them, and at less cost than the pairs."""
    if values.size >= len(values) ** 2 // 8 or values.dtype.char == "g":
        return False
    is_narrow = values.dtype.kind == "f" or values.itemsize < 8
    return is_narrow or -(2**32) < values.min() <= values.max() < 2**32


def _is_constant(functional: Functional) -> bool:
    return any((v.min(axis=0) == v.max(axis=0)).all() for v, _ in (functional.x, functional.y))


class _Passes:
    """Passes over ever larger blocks, each planned from the one before."""

    def __init__(
        self, functional: Functional, unbiased: bool, generator: "np.random.Generator", threads: int
    ) -> None:
        self.functional, self.unbiased = functional, unbiased
        self.generator, self.threads = generator, threads
        self.control: Doubles | None = None
        self.slope = self.linear = self.correction = 0.0
        self.leverage = leverage_of(self.run(FIRST_BLOCK))
        if functional.weights is not None:
            self.leverage *= functional.weights

    def run(self, block: float) -> Doubles:
        x, y, size = self.functional.x, self.functional.y, self.functional.size
        count = max(int(size / block), 1)
        self.pairs = size * (size / count - 3) / 2
        order = self.functional.shuffled_rows(self.generator)
        if (weights := self.functional.weights) is not None:
            self.covariances, self.products, diagonals = core.weighted_block_means(
                x, y, order, count, weights, self.threads
            )
            return diagonals
        means, linear, diagonals = core.block_means(
            x, y, order, count, self.slope != 0, self.threads
        )
        self.correction = self.slope * (self.linear - linear)
        self.covariances, self.products = covariances_from(means, size, self.unbiased), means[0]
        return diagonals

    def controlled_pilot(self) -> Pilot:
        """Linear kernels explain most of a smooth one, and their exact sum is cheap."""
        x, y = self.functional.x[0], self.functional.y[0]
        self.linear, squares = core.linear_covariance(x, y, self.threads)
        self.leverage += leverage_of(squares)
        pilot = Pilot(self.functional, self.leverage, self.generator, self.threads)
        self.control = pilot.linear_terms()
        return pilot

    def tolerance(self, atol: float, value: float, error_bound: float) -> float:
        """Before the root, which magnifies an error the more, the nearer it is to 0."""
        if not self.functional.rooted:
            return atol
        return atol * max(math.sqrt(max(value, 0)) + math.sqrt(max(value - error_bound, 0)), atol)

    def refine(self, atol: float, most_pairs: float) -> Estimate | None:
        functional = self.functional
        pilot = Pilot(functional, self.leverage, self.generator, self.threads)
        can_control = functional.weights is None and all(
            _holds_coordinates(v[0]) for v in (functional.x, functional.y)
        )
        while (functional.denominators(self.covariances) > 0).all():
            value, gradient = functional.linearised(self.covariances)
            value += self.correction
            needed = pilot.pairs_needed(gradient, atol, self.control if self.slope else None)[0]
            error_bound = atol * math.sqrt(needed / self.pairs)
            tolerance = self.tolerance(atol, value, error_bound)
            # The sums are not centred, so an outlier can round them.
            if not 1e-13 * np.abs(gradient) @ self.products < tolerance:
                return None
            if error_bound <= tolerance:
                return Estimate(value, self.covariances)
            plain = pilot.pairs_needed(gradient, tolerance)
            if can_control and 2 * plain[0] > LEAST_CONTROLLED_BLOCK * functional.size:
                pilot, can_control = self.controlled_pilot(), False
            pairs, self.slope = min(plain, pilot.pairs_needed(gradient, tolerance, self.control))
            if not pairs < most_pairs:
                return None
            # The margin spares most calls a third pass.
            self.run(3 + 2 * 1.05 * max(pairs, self.pairs) / functional.size)
        return None


def estimate(
    functional: Functional, unbiased: bool, sampling: Sampling, threads: int
) -> Estimate | None:
    """Its value is that before any root. None where the exact statistic is the quicker."""
    size = functional.size
    if size <= MOST_EXACT_ROWS:
        return None
    most_pairs = LARGEST_SHARE * core.paired_rows(functional.x, functional.y, threads) ** 2 / 2
    most_pairs /= 1 if functional.weights is None else WEIGHTED_COST
    if most_pairs < size * FIRST_BLOCK:
        return None
    # Whatever overflows fails a check, and is left to the exact route.
    with np.errstate(all="ignore"):
        passes = _Passes(functional, unbiased, sampling.generator, threads)
        squares = passes.products[1:]
        if not squares.all() and _is_constant(functional):
            return Estimate(0.0, np.zeros(3))
        # The pilot takes the fourth powers of entries.
        if not ((squares > 1e-60) & (squares < 1e60)).all():
            return None
        return passes.refine(sampling.atol, most_pairs)
