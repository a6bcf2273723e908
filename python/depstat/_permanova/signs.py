"""The null of an effect's sum of squares when each unit's residuals get a random sign.

With the Gram matrix S of the units' scores, that is Σ s_c s_d S_cd over c ≠ d. It asks only that
units be independent, so they may differ in spread, and the rows of one may be correlated.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from .._runtime.native import core
from .._runtime.options import Array, Doubles
from .residuals import Residuals
from .shuffles import TIE

TERMS_PER_PASS = 8


class UnitScores:
    def __init__(self, residuals: Residuals, effect: Doubles, gram: Doubles) -> None:
        units = residuals.layout.units
        # The null model takes up a part of each score, which the scales give back.
        whole = units.sums((effect**2).sum(axis=1))
        taken = residuals.layout.overlaps(residuals.basis, effect)
        counts = whole - taken > TIE * whole.sum()
        scales = np.sqrt(whole[counts] / (whole - taken)[counts])
        self._gram = gram[np.ix_(counts, counts)] * scales * scales[:, None]
        self._excess = gram.sum() - self._gram.trace()
        self._tie = TIE * whole.sum() * np.abs(residuals.diagonal).mean()
        np.fill_diagonal(self._gram, 0)
        #: The share of all signs that the observed ones and their opposite are.
        self.least = min(1.0, 2.0 ** (1 - int(counts.sum())))

    def reaches(self, count: int, rng: "np.random.Generator") -> Iterator[Array]:
        for start in range(0, count, 1000):
            signs = 2.0 * rng.integers(2, size=(min(1000, count - start), len(self._gram))) - 1
            yield np.einsum("ij,ij->i", signs @ self._gram, signs) >= self._excess - self._tie

    def tail(self) -> float:
        """With normal variables for the signs, which keeps three moments and widens the tail."""
        values = np.linalg.eigvalsh(self._gram)
        if not len(values) or values[-1] <= self._tie:
            return 1.0
        weights = values / values[-1]
        # Negative weights thin the upper tail. They and the smallest count as one normal term.
        small = 1e-3
        kept = weights[weights > small]
        degrees = np.append(np.ones(len(kept)), np.sum(weights[weights <= small] ** 2) / small**2)
        log = core.chi_square_log_tail(np.append(kept, small), degrees, self._excess / values[-1])
        return min(1.0, max(math.exp(log), self.least))


def unit_scores(requests: Sequence[tuple[Residuals, Doubles]]) -> Iterator[UnitScores]:
    """For each effect, from the residuals of its null model."""
    for start in range(0, len(requests), TERMS_PER_PASS):
        some = requests[start : start + TERMS_PER_PASS]
        grams = some[0][0].unit_grams([(own.hollowed(), effect) for own, effect in some])
        for request, gram in zip(some, grams, strict=True):
            yield UnitScores(*request, gram)
