"""Shuffling a variable between whole clusters.

A cluster is the mean embedding of its rows, so the data is the Gram matrix of those means. Its
diagonal holds the pairs within a cluster, and plays no part.
"""

import warnings

import numpy as np

from ..._runtime.native import core
from ..._runtime.options import Array, Doubles, option_name
from .study import TooFewError

#: More clusters than this are enough for a test by the covariance of their sums.
MOST_SHUFFLED = 512
LEAST_CLUSTERS = 4
#: The variance of a cluster's mean is taken as 1 + ratio · median size / size, for one of these.
RATIOS = (0, 0.1, 0.3, 1, 3, 10, 1000)
LEVEL = 0.05

Native = tuple[Array, core.Geometry]


def check_clusters(count: int) -> None:
    if count < LEAST_CLUSTERS:
        raise TooFewError(
            f"too few clusters: {option_name('clusters')} has {count}, with which no result "
            f"could be significant; a test needs {LEAST_CLUSTERS}"
        )


def warn_if_hopeless(least: float, subject: str = "") -> None:
    """`least` is the smallest p-value that the clusters allow."""
    if least > LEVEL:
        warnings.warn(
            f"too few clusters{subject}: whatever the data, the p-value is at least {least:.2g}",
            stacklevel=2,
        )


def as_native(gram: Doubles) -> Native:
    return gram, core.precomputed(True, "the clusters")


class Shuffle:
    def __init__(self, sizes: Array, strata: Array | None, seed: int, threads: int) -> None:
        check_clusters(count := len(sizes))
        codes = np.zeros(count) if strata is None else strata
        self._strata, self._seed, self._threads = strata, seed, threads
        self._is_fixed = len(np.unique(codes)) == count
        #: For each ratio: what centres and scales the means, what refills the diagonal, and the
        #: likelihood's charge for the centring.
        self._weightings = []
        for ratio in RATIOS if np.ptp(sizes) else RATIOS[:1]:
            weights = 1 / (1 + ratio * np.median(sizes) / sizes)
            weights /= np.exp(np.log(weights).mean())
            shares = (codes[:, None] == codes) * weights
            scaling = np.sqrt(weights)[:, None] * (np.eye(count) - shares / shares.sum(1)[:, None])
            squares = scaling**2
            refill = np.linalg.solve(squares.T @ squares + 1e-12 * np.eye(count), squares.T)
            self._weightings.append((scaling, refill, np.log(weights.sum())))

    def _cleaned(self, gram: Doubles, weighting: int) -> Doubles:
        """Centred within the strata, with the diagonal that leaves a diagonal of zeros."""
        scaling, refill, _ = self._weightings[weighting]
        gram = gram - np.diag(gram.diagonal())
        own = np.einsum("ij,ij->i", scaling @ gram, scaling)
        return np.asarray(scaling @ (gram - np.diag(refill @ own)) @ scaling.T)

    def weighting(self, gram: Doubles) -> int:
        """The likeliest. Small clusters have noisier means, and would not be exchangeable."""
        gram = gram / (np.abs(gram).max() or 1)
        deviances = [
            (len(gram) - 1) / 2 * np.log(np.square(self._cleaned(gram, k)).sum() + 1e-20) + charge
            for k, (*_, charge) in enumerate(self._weightings)
        ]
        return int(np.argmin(deviances))

    def matrix(self, gram: Doubles, weighting: int | None = None) -> Native:
        cleaned = self._cleaned(gram, self.weighting(gram) if weighting is None else weighting)
        if np.abs(cleaned).max() <= 1e-10 * np.abs(gram).max():
            cleaned[:] = 0
        return as_native(core.centre((cleaned + cleaned.T) / 2, True, 1))

    def outcome(
        self, x: Native, y: Native, method: str = "auto", resamples: int = 0
    ) -> "core._Outcome":
        if self._is_fixed:
            raise TooFewError("too few clusters: each has a stratum of its own")
        plan = method, resamples, self._seed, self._strata, self._threads
        return core.independence_test(x, y, plan)

    def least_p(self, gram: Doubles, y: Native) -> float:
        """What `y`, whose Gram matrix this is, would get against itself."""
        return self.outcome(self.matrix(gram, 0), y, "permutation", 999)[1]
