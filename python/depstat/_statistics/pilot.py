"""How much the choice of pairs can move an estimate, from all the pairs of a few hundred rows."""

import numpy as np

from .._runtime.native import core
from .._runtime.options import Array, Doubles
from .functional import Functional

#: The error's standard deviations within the tolerance. 2.58 would do for a normal error whose
#: variance were known; benchmarks/estimate_calibration.py has the rate of misses.
DEVIATIONS = 3.0
#: Pairs of equal rows that are taken to exist, although the pilot met none: the rule of three.
UNSEEN_PAIRS = 3


def _stratified_rows(leverage: Array, generator: "np.random.Generator") -> tuple[Array, Doubles]:
    """Rows and their weights. The outermost are all there, since their pairs can carry a sum."""
    size, outer = len(leverage), len(leverage) // 8
    order = np.argpartition(-leverage, outer)
    order[:outer] = order[np.argsort(-leverage[order[:outer]])]
    edges = np.unique(np.r_[0, np.geomspace(1, outer, 384).round().astype(int)])
    inner = 256
    ranks = np.r_[
        generator.integers(edges[:-1], edges[1:]),
        outer + generator.choice(size - outer, inner, replace=False),
    ]
    counts = np.r_[np.diff(edges), np.full(inner, (size - outer) / inner)]
    return order[ranks].astype(np.uint32), counts / size


def leverage_of(diagonals: Doubles) -> Array:
    """How far out each row lies, from the diagonals of two centred matrices. It spoils them."""
    for diagonal in np.abs(diagonals, out=diagonals):
        diagonal /= diagonal.mean() or 1
    return np.asarray(diagonals.sum(axis=0, dtype=np.float32))


def _centred(matrix: Doubles, weights: Doubles) -> Doubles:
    means = np.einsum("ij,j", matrix, weights)
    return np.asarray(matrix - means - (means - means @ weights)[:, None])


class Pilot:
    """The rows are drawn by their leverage, and weighted to stand for all."""

    def __init__(
        self,
        functional: Functional,
        leverage: Array,
        generator: "np.random.Generator",
        threads: int,
    ) -> None:
        self._functional, self._threads = functional, threads
        self._rows, self._weights = _stratified_rows(leverage, generator)
        #: The rows' own weights, and their shares of the distribution that the statistic is of.
        self._given = None if functional.weights is None else functional.weights[self._rows]
        self._masses = self._weights
        if self._given is not None:
            self._masses = self._weights * self._given / (self._weights @ self._given)
        self._a, self._b = (
            _centred(core.semimetric(variable, self._rows, threads), self._masses)
            for variable in (functional.x, functional.y)
        )
        a, b = self._a, self._b
        self._terms = np.array([self._pair_terms(*two) for two in ((a, b), (a, a), (b, b))])

    def _mean(self, matrix: Doubles) -> float:
        return float(np.einsum("ij,j", matrix, self._weights) @ self._weights)

    def _pair_terms(self, a: Doubles, b: Doubles) -> Doubles:
        """The second term of Hoeffding's decomposition of a covariance.

        Its diagonal is what a pair of equal rows would add, times the root of how likely the pilot
        is to have missed them.
        """
        through = core.weighted_product(a, self._masses, b, self._threads)
        terms = a * b - through - through.T
        copies = terms.diagonal() * np.sqrt(2 * UNSEEN_PAIRS * self._weights)
        np.fill_diagonal(terms, 0)
        if self._given is not None:
            # The first terms cancel only if the four rows of each product weigh the same.
            means = np.einsum("ij,j", terms, self._masses)
            terms += 2 * np.add.outer(means, means) + means @ self._masses
            terms *= np.outer(self._given, self._given)
            copies *= self._given**2
        terms = _centred(terms, self._weights)
        np.fill_diagonal(terms, copies)
        return terms

    def linear_terms(self) -> Doubles:
        """Those of the covariance under linear kernels."""
        grams = []
        for values, _ in (self._functional.x, self._functional.y):
            rows = values[self._rows].reshape(len(self._rows), -1).astype(np.float64)
            rows -= np.einsum("i,ij", self._weights, rows)
            columns = np.ascontiguousarray(rows.T)
            grams.append(
                core.weighted_product(columns, np.ones(len(columns)), columns, self._threads)
            )
        return self._pair_terms(*grams)

    def pairs_needed(
        self, gradient: Doubles, tolerance: float, control: Doubles | None = None
    ) -> tuple[float, float]:
        """Their number, and the multiple of a control's error to subtract."""
        terms = np.einsum("k,kij", gradient / tolerance, self._terms)
        slope = 0.0
        if control is not None and (spread := self._mean(control * control)) > 0:
            slope = self._mean(terms * control) / spread
            terms -= slope * control
        # A V form holds the diagonal, where an outlier of one variable magnifies the other's error.
        powers = self._weights * (1 if self._given is None else self._given**4)
        diagonal = sum(
            powers @ own.diagonal() ** 2 * self._mean(other * other)
            for own, other in ((self._a, self._b), (self._b, self._a))
        )
        size = self._functional.size
        variance = self._mean(terms * terms) + diagonal * (2 * gradient[0] / tolerance / size) ** 2
        # The error is far from normal where one pair, drawn or not, moves it by much.
        np.fill_diagonal(terms, 0)
        pairs = max(DEVIATIONS**2 * variance, DEVIATIONS * float(np.abs(terms).max()))
        return (pairs, slope * tolerance) if np.isfinite(pairs) else (np.inf, 0.0)
