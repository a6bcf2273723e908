"""Nyström's features as a map, so that sums over many rows need no memory for them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._runtime.native import core
from .._runtime.options import Array, Doubles
from .._runtime.threads import thread_map
from .linear import blocks

#: So many rows and the landmarks make one tile, for which the core starts no threads.
STEP = 240
#: Capped features shorten so large a share of the rows. With 1%, Cauchy tails need 150,000 rows.
CAPPED = 0.05


class FeatureMap:
    """Its features' inner products are about minus the dissimilarities, but for a scale.

    `between` compares two tables of rows. The features of the row `origin` are 0.
    """

    def __init__(
        self, between: Callable[[Array, Array], Doubles], landmarks: Array, origin: Array, most: int
    ) -> None:
        self._between, self._landmarks = between, landmarks
        inner = between(landmarks, landmarks)
        means = inner.mean(axis=1, keepdims=True)
        centred = means + means.T - means.mean() - inner
        scale = np.abs(centred).max() or 1.0
        values, vectors = core.eigensystem(centred / scale)
        kept = np.flatnonzero(values > max(1e-7 * values[0], 1e-12))[:most]
        self._weights = vectors[kept] / np.sqrt(values[kept, None]) / scale
        if not len(kept):
            self._weights = np.zeros((1, len(landmarks)))
        self._origin = between(landmarks, origin)
        self._longest = np.inf

    def __len__(self) -> int:
        return len(self._weights)

    def cap(self, pilot: Array) -> None:
        """Shortens the longest features, so that no few rows carry a sum."""
        if (squares := self(pilot)[1]).any():
            self._longest = float(np.quantile(squares[squares > 0], 1 - CAPPED))

    def _of_tile(self, rows: Array) -> Doubles:
        gaps = self._between(self._landmarks, rows)
        gaps -= self._origin
        # BLAS's own threads would fight the core's, and their number would change the rounding.
        return core.row_sums(self._weights, gaps)

    def __call__(self, rows: Array) -> tuple[Doubles, Doubles]:
        """The features, with a column for each row, and their squared lengths."""
        features = np.hstack([self._of_tile(rows[part]) for part in blocks(len(rows), STEP)])
        squares = np.einsum("ij,ij->j", features, features)
        if (squares > self._longest).any():
            features *= np.sqrt(self._longest / squares.clip(self._longest))
        return features, np.minimum(squares, self._longest)


def concentration(squares: Array) -> float:
    """One over the share of the rows that carry these squared lengths, or infinity for none."""
    if not 0 < (largest := squares.max()) < np.inf:
        return np.inf
    sums = np.zeros(3)
    for part in blocks(len(squares), 2**16):
        shares = squares[part].astype(np.float64) / largest
        sums += shares.sum(), (seconds := shares * shares).sum(), (seconds * shares).sum()
    return float(sums[2] / sums[1] / sums[0] * len(squares))


class Covariances(NamedTuple):
    """Of two variables' features."""

    #: The squared length of their cross-covariance.
    cross: float
    #: The products of their eigenvalues.
    weights: Doubles
    concentrations: list[float]


def covariances_of(
    maps: list[FeatureMap], tables: list[Array], report: Callable[[float], None], threads: int
) -> Covariances:
    count = len(tables[0])
    squares = np.empty((2, count), np.float32)

    def sums(part: slice) -> tuple[Doubles, Doubles]:
        (x, squares[0, part]), (y, squares[1, part]) = (
            each(table[part]) for each, table in zip(maps, tables, strict=True)
        )
        both = np.vstack([x, y])
        return core.row_products(both, both), both.sum(axis=1)

    gram = total = np.zeros(())
    parts = blocks(count, 4 * STEP)
    with thread_map(threads or core.default_threads()) as each_of:
        for done, (products, totals) in enumerate(each_of(sums, parts)):
            gram, total = gram + products, total + totals
            report(done / len(parts))
    covariance = np.nan_to_num((gram - np.outer(total, total) / count) / count, posinf=0, neginf=0)
    k = len(maps[0])
    x, y = (core.eigensystem(own)[0].clip(0) for own in (covariance[:k, :k], covariance[k:, k:]))
    cross = float(np.square(covariance[:k, k:]).sum())
    return Covariances(cross, np.outer(x, y).ravel(), [concentration(each) for each in squares])
