"""The leading eigenfunctions of a sample's centred distances."""

from dataclasses import dataclass

import numpy as np

from ..._runtime.native import core
from ..._runtime.options import Array, Doubles

KNOTS = 64


@dataclass(frozen=True)
class Eigenfunctions:
    #: A row for each, whose variance is its eigenvalue.
    rows: Array
    #: The sum of the other eigenvalues, and of their squares.
    rest: float = 0
    rest_squares: float = 0


def _knots(ordered: Doubles) -> Doubles:
    """An interval's error is its width times its share of the sample; these make them equal."""
    last = len(ordered) - 1
    if np.count_nonzero(is_new := ordered[1:] != ordered[:-1]) < KNOTS:
        return np.append(ordered[0], ordered[1:][is_new])
    ranks = np.rint(last * np.sin(np.linspace(0, np.pi / 2, 1024)) ** 2).astype(np.intp)
    costs = np.cumsum(np.sqrt(np.diff(ordered[ranks]) * np.diff(ranks)))
    chosen = np.searchsorted(costs, costs[-1] * np.arange(1, KNOTS) / KNOTS)
    # Where the cost jumps, the interval keeps both its ends.
    jumps = chosen[1:][chosen[1:] == chosen[:-1]] + 1
    return np.array(sorted(set(ordered[[0, last, *ranks[chosen], *ranks[jumps]]].tolist())))


def of_numbers(values: Doubles, order: Array, most: int, spare: int) -> Eigenfunctions:
    """The kernel of |y - y'| is ∫ φ(y) φ(y') dt, with φ(y) the step function 1{y > t} of t.

    Its means between some knots are ramps in y, whose covariance is a small matrix. The
    first `spare` rows are left for the caller.
    """
    ordered, count = values[order], len(values)
    knots = _knots(ordered)
    widths = np.diff(knots)
    sizes = np.diff(np.searchsorted(ordered, knots[:-1]), append=count)
    pieces = np.empty(count, np.intp)
    pieces[order] = np.arange(len(widths)).repeat(sizes)
    shares = (values - knots[pieces]) / widths[pieces]
    above = count - np.cumsum(sizes)
    means = (above + np.bincount(pieces, shares)) / count
    moments = np.minimum.outer(means, means)
    np.fill_diagonal(moments, (above + np.bincount(pieces, shares**2)) / count)
    roots = np.sqrt(widths)
    eigenvalues, vectors = core.eigensystem(
        (moments - np.outer(means, means)) * np.outer(roots, roots)
    )
    kept = min(most, len(widths))
    rises = vectors[:kept] * roots
    starts = np.cumsum(rises, axis=1) - rises - (rises @ means)[:, None]
    # The core keeps 16 bits, and new pages cost more than the arithmetic.
    rows, shares = np.empty((spare + kept, count), np.float32), shares.astype(np.float32)
    for row, start, rise in zip(
        rows[spare:], starts.astype(np.float32), rises.astype(np.float32), strict=True
    ):
        rise.take(pieces, out=row, mode="clip")
        row *= shares
        row += start.take(pieces, mode="clip")
    below = np.arange(1, count) / count
    # Between two knots the process is a Brownian bridge.
    within = max(0, np.sum(np.diff(ordered) * below * (1 - below)) - eigenvalues.sum())
    rest = eigenvalues[kept:]
    return Eigenfunctions(rows, rest.sum() + within, np.sum(rest**2) + 0.4 * within**2 / KNOTS)


def of_labels(codes: Array) -> Eigenfunctions:
    """Any two levels lie 1 apart."""
    shares = np.bincount(codes) / len(codes)
    vectors = core.eigensystem(np.diag(shares) - np.outer(shares, shares))[1][:-1]
    return Eigenfunctions((vectors - (vectors @ shares)[:, None]).take(codes, axis=1))
