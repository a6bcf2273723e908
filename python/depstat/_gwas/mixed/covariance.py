"""A variable's covariance between samples, V = a K + d D + e I, and solving with it."""

from itertools import product
from typing import NamedTuple

import numpy as np

from ..._runtime.options import Array, Doubles
from .kinship import Kinship

#: The relative residual at which conjugate gradients stop. A score's error is about as large.
TOLERANCE, MAX_STEPS = 0.01, 200
#: The error of a quadratic form is about the square of that, so it may stop sooner.
FORM_TOLERANCE = 0.05
#: Random vectors for traces. They add an eighth to the variance of an estimate.
PROBES = 8
#: Steps of REML after Haseman-Elston's estimate, and the change at which they stop.
MAX_ROUNDS, SETTLED = 3, 0.03
#: The least share of noise, which bounds the number of steps.
MIN_NOISE = 0.05
#: A component that raises the mean χ² by less is left out.
NEGLIGIBLE = 0.015


class Components(NamedTuple):
    """Shares of the variance."""

    additive: float = 0
    dominance: float = 0

    @property
    def noise(self) -> float:
        return 1 - self.additive - self.dominance

    @property
    def is_at_limit(self) -> bool:
        """Relatives may be more alike than V can say, as the members of a household can be."""
        return self.noise < MIN_NOISE + SETTLED


def dots(a: Doubles, b: Doubles) -> Doubles:
    return np.asarray(np.einsum("...j,...j", a, b))


def solve(
    kinship: Kinship,
    of: Components,
    rows: Doubles,
    left_out: Array | None = None,
    tolerances: Doubles | float = TOLERANCE,
) -> Doubles:
    """V⁻¹ times each row, with its group left out, by conjugate gradients."""
    solutions, residuals, directions = np.zeros_like(rows), rows.copy(), rows.copy()
    squares = dots(rows, rows)
    enough = tolerances**2 * squares
    for _ in range(MAX_STEPS):
        if not len(own := np.flatnonzero(squares > enough)):
            return solutions
        along = directions[own]
        moved = kinship.times(along, *of, None if left_out is None else left_out[own])
        moved += of.noise * along
        lengths = (squares[own] / dots(along, moved))[:, None]
        solutions[own] += lengths * along
        residuals[own] = left = residuals[own] - lengths * moved
        before, squares[own] = squares[own], dots(left, left)
        directions[own] = left + (squares[own] / before)[:, None] * along
    raise ValueError(f"the mixed model did not converge in {MAX_STEPS} steps")


def _best(information: Doubles, target: Doubles) -> Doubles:
    """Solves information × variances = target in least squares, with the first two not negative."""
    candidates = []
    for free in map(np.flatnonzero, product((0, 1), (0, 1), (1,))):
        variances = np.zeros(3)
        variances[free] = np.linalg.lstsq(information[np.ix_(free, free)], target[free], 1e-9)[0]
        candidates += [variances] * bool(variances[:2].min() >= 0)
    best = min(candidates, key=lambda own: own @ information @ own - 2 * own @ target)
    best[2] = max(best[2], best[:2].sum() * MIN_NOISE / (1 - MIN_NOISE))
    return best


class Estimator:
    """Restricted maximum likelihood by Fisher's scoring, with traces from random vectors.

    Its first step, from V = I, is Haseman-Elston regression.
    """

    def __init__(self, kinship: Kinship, rng: np.random.Generator) -> None:
        self._kinship = kinship
        self._probes = kinship.design.cleared(rng.choice([-1.0, 1.0], (PROBES, kinship.size)))

    def _moments(self, rows: Doubles, now: Components) -> tuple[Doubles, Doubles, Doubles]:
        """For K, D and I: each row's quadratic form, its expectation, and the information."""
        kinship, count = self._kinship, len(rows)
        solved = np.vstack([rows, self._probes])
        solved = solve(kinship, now, solved) if any(now) else solved
        products = np.array([kinship.times(solved, 1, 0), kinship.times(solved, 0, 1), solved])
        probed = products[:, count:].reshape(3, -1)
        traces = dots(probed, self._probes.ravel()) / PROBES
        information = dots(probed[:, None], probed) / PROBES
        # Each row is scaled to the total variance that is best for it.
        scales = np.array([*now, now.noise]) @ traces / dots(rows, solved[:count])
        return (dots(products[:, :count], solved[:count]) * scales).T, traces, information

    def _step(self, rows: Doubles, now: Components) -> tuple[list[Components], Doubles]:
        """Where each row would go; and the mean χ² that a unit of either component adds."""
        forms, traces, information = self._moments(rows, now)
        target = information @ np.array([*now, now.noise]) - traces
        found = [_best(information, target + own) for own in forms]
        excess = information.diagonal()[:2] / information[2, 2] - (traces[:2] / traces[2]) ** 2
        return [Components(*(own[:2] / own.sum()).tolist()) for own in found], excess

    def components(self, rows: Doubles) -> list[Components]:
        found, excess = self._step(rows, Components())
        for k, now in enumerate(found):
            for _ in range(MAX_ROUNDS * bool(np.any(now * excess > NEGLIGIBLE))):
                before, (now,) = now, self._step(rows[k : k + 1], now)[0]
                if np.abs(np.subtract(now, before)).max() < SETTLED:
                    break
            found[k] = Components(*np.where(now * excess > NEGLIGIBLE, now, 0).tolist())
        return found

    def misfit(self, row: Doubles, of: Components) -> Doubles:
        """The variances of the additive and the dominance scores, over those that V gives."""
        # REML has made both 1.
        if not of.is_at_limit:
            return np.ones(2)
        (forms,), traces, _ = self._moments(row[None], of)
        return np.asarray((forms[:2] + 1e-9) / (traces[:2] + 1e-9))
