"""From the covariance of a set's scores to terms that may pass for independent, in square time."""

import numpy as np

from ..._features.linear import whitening
from ..._runtime.native import core
from ..._runtime.options import Doubles
from ..model.adjustment import decorrelation
from .laws import Terms

#: So many leading eigenvectors, from so many products with the covariance.
RANK, ROUNDS = 8, 3


def _factors(covariance: Doubles, squares: Doubles) -> Doubles:
    """Orthogonal rows F, such that F'F is the leading part of the covariance (Nyström's form)."""
    rows = np.argsort(-squares, kind="stable")[:RANK, None] == np.arange(len(squares))
    factors: Doubles = rows.astype(np.float64)
    for _ in range(ROUNDS):
        images = core.row_products(factors, covariance)
        gram = core.row_products(factors, images)
        factors = core.row_sums(whitening(gram, gram.diagonal()), images)
        factors = core.row_sums(decorrelation(factors), factors)
    return factors


def _stretched(sizes: Doubles, squares: float) -> Doubles:
    """A power of them that keeps their sum, and makes up what merging took from their squares."""
    first, second = sizes / sizes.sum(), sizes**2 / np.sum(sizes**2)
    slope = 2 * np.sum((second - first) * np.log(sizes))
    powers = first ** (1 + np.clip(np.log(squares / np.sum(sizes**2)) / max(slope, 0.1), 0, 0.5))
    return np.asarray(powers * sizes.sum() / powers.sum())


def terms_of(covariance: Doubles, fourths: Doubles) -> Terms:
    """`fourths` has each variant's part of the sum of the samples' squared lengths, squared.

    The leading eigenvectors are a term each. Of what they leave, k variants that are copies of each
    other count as 1/k of a term each, which keeps the statistic's mean and variance.
    """
    squares, diagonal = np.einsum("ij,ij->i", covariance, covariance), covariance.diagonal()
    rarities, total = fourths / squares.clip(1e-300), squares.sum()
    factors = _factors(covariance, squares)
    loadings = factors**2
    leading = loadings.sum(axis=1)
    left = diagonal - loadings.sum(axis=0)
    images = core.row_products(factors, covariance)
    squares -= np.sum(factors * (2 * images - leading[:, None] * factors), axis=0)
    kept = np.flatnonzero(left > 1e-6 * leading[0])
    sizes = np.maximum(squares[kept] / left[kept], left[kept])
    # Neighbours in size make up whole terms.
    order = np.argsort(-sizes, kind="stable")
    kept, counts = kept[order], np.cumsum(np.append(0, left[kept[order]] / sizes[order]))
    ends = np.arange(np.ceil(counts[-1] - 1e-6) + 1)
    rest, rare = (
        np.diff(np.interp(ends, counts, np.cumsum(np.append(0, parts[kept]))))
        for parts in (left, left * rarities)
    )
    sizes = np.append(leading, rest)
    rare = np.append(np.sum(loadings * rarities, axis=1), rare)
    return Terms(_stretched(sizes, total), sizes / rare.clip(1e-12 * sizes))
