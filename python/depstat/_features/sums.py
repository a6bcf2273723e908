"""P-values for the squared length of a sum of products of features.

Its null is a weighted sum of chi-squares, with the eigenvalues of the sum's covariance as weights.
The terms' own covariance allows for a spread that changes, but is too small when the rare large
terms happen to be absent. One that is built from each variable's own covariance is too small when
they are present. So a test takes the larger of the two p-values.
"""

from typing import NamedTuple

import numpy as np

from .._runtime.native import core
from .._runtime.options import Array, Doubles
from .linear import blocks, products

#: The most products of features in one test.
MOST_TERMS = 256
#: Up to so many terms, all their signs are listed.
LISTED_SIGNS = 16
#: A sum is taken to have at least this share of the largest variance.
FAINT = 0.02


class Moments(NamedTuple):
    """Of the terms, for each variable."""

    squared_sum: Doubles
    covariance: Doubles
    #: The sum of the fourth powers of their lengths.
    fourth: Doubles
    #: The sum itself, where it is kept.
    total: Doubles | None = None

    @property
    def trace(self) -> Doubles:
        return np.asarray(np.einsum("...ii", self.covariance))


def terms(x: Array, y: Array, widths: Array, modifiers: Array | None = None) -> Array:
    """Each feature of `x` times so many of `y`'s. Then the first product times each modifier."""
    ends = np.cumsum(widths)
    size = ends[-1] + (0 if modifiers is None else len(modifiers))
    out = np.empty((len(x), size, x.shape[2]), x.dtype)
    for k, width in enumerate(widths):
        np.multiply(x[:, k, None], y[:, :width], out=out[:, ends[k] - width : ends[k]])
    if modifiers is not None:
        np.multiply(out[:, :1], modifiers, out=out[:, ends[-1] :])
    return out


def moments(x: Array, y: Array, widths: Array, modifiers: Array | None = None) -> Moments:
    def of(rows: slice) -> tuple[Array, Array, Array]:
        own = None if modifiers is None else modifiers[:, rows]
        part = terms(x[..., rows], y[..., rows], widths, own)
        lengths = np.einsum("vij,vij->vj", part, part).astype(np.float64)
        total = part @ np.ones_like(part[0, 0])
        return total.astype(np.float64), products(part, part), np.square(lengths).sum(axis=1)

    total, covariance, fourth = map(sum, zip(*map(of, blocks(x.shape[2])), strict=True))
    return Moments(np.square(total).sum(axis=1), *map(np.asarray, (covariance, fourth, total)))


def log_tails(excess: Doubles, weights: Array) -> Doubles:
    """Of each weighted sum of chi-squares, at so much above its mean. Without weights, 0."""
    largest = weights.max(axis=1)
    logs, has = np.zeros(len(excess)), largest > 1e-20
    scaled = np.ascontiguousarray(weights[has].clip(0) / largest[has, None], np.float64)
    logs[has] = core.chi_square_log_tails(scaled, excess[has] / largest[has])
    return np.minimum(logs, 0)


def largest_log_p(squares: Doubles, variances: Doubles) -> Doubles:
    """Of the sum that stands out most, by Bonferroni's bound and Mills's."""
    # What a fit leaves of a feature that it nearly determines may be mostly its own error.
    floor = FAINT * variances.max(axis=1, keepdims=True) + 1e-300
    most = (squares / np.maximum(variances, floor)).max(axis=1).clip(1e-9)
    return np.asarray(np.log(squares.shape[1] * np.sqrt(2 / np.pi / most)) - most / 2)


def model_log_p(squared_sum: Doubles, covariance: Doubles) -> Doubles:
    weights = np.linalg.eigvalsh(covariance).clip(0)
    return log_tails(squared_sum - weights.sum(axis=1), weights)


def empirical_log_p(found: Moments) -> Doubles:
    """About what random signs for the terms would give."""
    weights = np.linalg.eigvalsh(found.covariance)
    squares = np.square(weights).sum(axis=1) + 1e-300
    # A term's own square does not vary with its sign. Few terms need that slack.
    carriers = found.trace**2 / (found.fourth + 1e-300)
    varying = 1 - found.fourth / squares * (1 - 8 / carriers.clip(8))
    return log_tails((found.squared_sum - found.trace) / np.sqrt(varying.clip(0.05)), weights)


def signs_log_p(sums: Doubles, seed: int) -> float:
    """For a few independent terms, which are the columns: by giving them random signs."""
    count = sums.shape[1]
    squares = np.square(sums).sum(axis=0)
    if count <= LISTED_SIGNS:
        signs = 1 - 2 * (np.arange(2 ** (count - 1))[:, None] >> np.arange(count) & 1)
    else:
        gram = sums @ sums.T if len(sums) < count else sums.T @ sums
        found = np.square(sums.sum(axis=1)).sum(), gram, np.square(squares).sum()
        approximate = float(empirical_log_p(Moments(*(np.array([part]) for part in found)))[0])
        if squares.sum() ** 2 > 40 * found[2] or count > 1000:
            return approximate
        signs = np.random.default_rng(seed).choice([-1, 1], (2000, count))
        signs[0] = 1
    null = np.square(signs @ sums.T).sum(axis=1)
    reached = int(np.sum(null >= null[0] - 1e-9 * squares.sum()))
    if count > LISTED_SIGNS and reached < 5:
        # Pinelis's constant bounds such a tail by the normal one.
        return min(approximate + float(np.log(3.2)), float(np.log(5 / len(null))))
    return float(np.log(reached / len(null)))
