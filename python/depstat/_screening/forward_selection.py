"""Forward selection of features by partial distance correlation.

Partial dCor projects out one matrix, that of all the chosen features together. Much of each one's
own matrix is left, and a copy of it would be chosen for that. So a feature also loses weight as
it comes to resemble any single chosen one.
"""

import numpy as np

from .._runtime.options import Array, Data, Doubles
from .._runtime.progress import progress_bar
from .._statistics.dependence import dcor2, partial_dcor
from .screen import screen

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


def _dense(X: Data, columns: Data) -> Array:
    part = X[:, columns]
    return np.asarray(part.toarray() if hasattr(part, "toarray") else part)


def _candidates(X: Data, ranking: Array, count: int) -> tuple[list[int], list[int]]:
    """The first `count` features of the ranking that are no copies, and the copies passed over.

    A copy puts the rows in the order of an earlier feature, or in its reverse, whatever its units.
    """
    seen: set[bytes] = set()
    originals: list[int] = []
    copies: list[int] = []
    for column in ranking:
        ranks = np.unique(_dense(X, [column]), return_inverse=True)[1]
        order = min(ranks.tobytes(), (ranks.max() - ranks).tobytes())
        (copies if order in seen else originals).append(column)
        seen.add(order)
        if len(originals) == count:
            break
    return originals, copies


def select_forward(
    X: Data, y: Array, ranking: Array, count: int, k: int, n_threads: int | None
) -> tuple[Array, Doubles]:
    """`k` of the best `count` columns in `ranking`, and their partial dCors given those before."""
    X = X.tocsc() if hasattr(X, "tocsc") else X
    originals, copies = _candidates(X, ranking, count)
    columns = np.array(originals + copies[:k])
    is_copy = np.arange(len(columns)) >= len(originals)
    X = _standardised(_dense(X, columns))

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
            # The fourth power lets a weak new signal pass the noisy repeats of a strong one.
            weight = np.minimum((1 - likeness) / (1 - RELATED), 1) ** 4
            # Near-copies come after all others, then copies, then constants.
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
