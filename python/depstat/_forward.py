"""Forward selection of features by partial distance correlation.

Partial dCor projects out one matrix, that of all the chosen features together. Much of each one's
own matrix is left, and a copy of it would be chosen for that. So a feature also loses weight as
it comes to resemble any single chosen one.
"""

import numpy as np

from ._dependence import dcor2, partial_dcor
from ._extras import require
from ._options import Array, Data, Doubles
from ._progress import progress_bar
from ._screen import screen

#: Likeness is bias-corrected dCor². Up to this, which normal columns have at r = 0.68, a feature
#: keeps its whole weight.
RELATED = 0.4
#: From this, at r = 0.96, it waits until no other feature remains.
NEAR_COPY = 0.9


def _standardised(X: Array) -> Doubles:
    # Dividing by the range first keeps the squares from overflowing. Constant columns become 0.
    X = np.asarray(X, np.result_type(X, np.longdouble if X.dtype.kind in "iu" else np.float64))
    X = X - X.min(axis=0)
    varies = X.any(axis=0)
    X = (X / np.where(varies, X.max(axis=0), 1)).astype(np.float64, copy=False)
    return np.asfortranarray(X / np.where(varies, X.std(axis=0), 1))


def _are_proportional(X: Doubles) -> Array:
    """For each two standardised columns, whether they differ only in origin and sign."""
    centred = X - X.mean(axis=0)
    return np.asarray(np.abs(centred.T @ centred) > (1 - 1e-6) * len(X))


def _repeats(X: Doubles) -> Array:
    """Marks the standardised columns that copy an earlier one."""
    alike = np.tril(_are_proportional(X), -1)
    if len(suspects := np.flatnonzero(alike.any(axis=0) | alike.any(axis=1))):
        # One wild row makes any columns proportional, but not their ranks.
        ranks = require("scipy.stats", "sklearn").rankdata(X[:, suspects], axis=0)
        alike[np.ix_(suspects, suspects)] &= _are_proportional(_standardised(ranks))
    return np.asarray(alike.any(axis=1))


def _candidates(X: Data, ranking: Array, count: int, least: int) -> tuple[Array, Doubles, Array]:
    """The first `count` features of the ranking that are no copies, and their standardised values.

    Up to `least` copies follow, in case those run out. The last array marks them.
    """

    def read(columns: Array) -> Doubles:
        part = X[:, columns]
        return _standardised(part.toarray() if hasattr(part, "toarray") else part)

    kept, copies = ranking[:0], ranking[:0]
    while len(kept) < count and len(ranking):
        step = max(count - len(kept), 256)
        kept, ranking = np.concatenate([kept, ranking[:step]]), ranking[step:]
        repeats = _repeats(read(kept))
        kept, copies = kept[~repeats], np.concatenate([copies, kept[repeats]])
    columns = np.concatenate([kept[:count], copies[:least]])
    return columns, read(columns), np.isin(columns, copies)


def select_forward(
    X: Data, y: Array, ranking: Array, count: int, k: int, n_threads: int | None
) -> tuple[Array, Doubles]:
    """`k` of the best `count` columns in `ranking`, and their partial dCors given those before."""
    columns, X, is_copy = _candidates(X, ranking, count, k)

    def correlations(other: Array) -> Doubles:
        return screen(
            X, other, measure="dcor2_unbiased", progress=False, n_threads=n_threads
        ).statistic

    with_y = correlations(y)
    constant = ~X.any(axis=0)
    gain, likeness = with_y, np.zeros(len(columns))
    chosen: list[int] = []
    scores = []
    with progress_bar(None, "selecting") as report:
        while len(chosen) < k:
            z = X[:, chosen]
            if chosen:
                likeness = np.maximum(likeness, correlations(z[:, -1]))
                # Partial dCor is the partial correlation of three bias-corrected dCors, so one
                # screen against the chosen columns ranks all the others. y's own factor is common
                # to them.
                with_z = correlations(z)
                left = 1 - with_z**2
                gain = with_y - with_z * dcor2(y, z, unbiased=True, n_threads=n_threads)
                gain /= np.sqrt(np.where(left > 1e-11, left, np.inf))
            weight = np.minimum((1 - likeness) / (1 - RELATED), 1) ** 4
            waits = (likeness > NEAR_COPY) + 2 * is_copy + 4 * constant
            waits[chosen] = 8
            best = int(np.lexsort([-np.minimum(gain, weight * gain), waits])[0])
            scores.append(
                partial_dcor(X[:, best], y, z, n_threads=n_threads) if chosen else with_y[best]
            )
            chosen.append(best)
            if report:
                report(len(chosen) / k)
    return columns[chosen], np.array(scores)
