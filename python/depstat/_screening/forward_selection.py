"""Forward selection of features by their dependence on the target, given those already chosen."""

from typing import Any

import numpy as np

from .._inference.designs.study import MOST_CONFOUNDERS
from .._runtime.options import Array, Data, Doubles
from .._runtime.progress import progress_bar
from .._statistics.dependence import dcor2
from .screen import screen

#: A feature whose bias-corrected dCor² with a chosen one is above this, as normal columns' is from
#: r = 0.96, waits until no other feature remains.
NEAR_COPY = 0.9
#: By partial dCor, a feature loses weight from this likeness on, as at r = 0.68.
RELATED = 0.4
#: Each chosen feature that the scores are conditional on needs so many rows.
ROWS_PER_CONDITION = 8


def _standardised(X: Array) -> Doubles:
    # Dividing by the range first keeps the squares from overflowing. Constant columns become 0.
    X = np.asarray(X, np.result_type(X, np.longdouble if X.dtype.kind in "iu" else np.float64))
    X = X - X.min(axis=0)
    varies = X.any(axis=0)
    X = (X / np.where(varies, X.max(axis=0), 1)).astype(np.float64, copy=False)
    # A column and its negative would give a fit different knots, so all are made to skew right.
    X = np.where(((X - X.mean(axis=0)) ** 3).sum(axis=0) < 0, 1 - X, X)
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
    X: Data, y: Array, ranking: Array, count: int, k: int, n_threads: int | None, *, partial: bool
) -> tuple[Array, Doubles]:
    """`k` of the best `count` columns in `ranking`, and their scores given those before."""
    X = X.tocsc() if hasattr(X, "tocsc") else X
    originals, copies = _candidates(X, ranking, count)
    columns = np.array(originals + copies[:k])
    is_copy = np.arange(len(columns)) >= len(originals)
    X = _standardised(_dense(X, columns))

    def correlations(other: Array, given: Array | None = None) -> Doubles:
        options: dict[str, Any] = {"progress": False, "n_threads": n_threads}
        return screen(X, other, measure="dcor2_unbiased", given=given, **options).statistic

    def partial_correlations(z: Array) -> Doubles:
        """Partial dCor is the partial correlation of three bias-corrected dCors."""
        with_z, shared = correlations(z), dcor2(y, z, unbiased=True, n_threads=n_threads)
        left = 1 - with_z**2, 1 - shared**2
        is_left = np.minimum(*left) > 1e-11
        return (with_y - with_z * shared) / np.sqrt(np.where(is_left, left[0] * left[1], np.inf))

    constant, likeness = ~X.any(axis=0), np.zeros(len(columns))
    gain = merit = with_y = correlations(y)
    most = min(MOST_CONFOUNDERS, len(X) // ROWS_PER_CONDITION)
    chosen: list[int] = []
    scores = []
    with progress_bar(None, "selecting") as report:
        while len(chosen) < k:
            if chosen:
                likeness = np.maximum(likeness, correlations(X[:, chosen[-1]]))
            if chosen and partial:
                gain = partial_correlations(X[:, chosen])
                # It projects out the chosen features' joint matrix, and leaves much of each one's
                # own. The fourth power lets a weak new signal pass the repeats of a strong one.
                merit = np.minimum(gain, gain * np.minimum((1 - likeness) / (1 - RELATED), 1) ** 4)
            elif 0 < len(chosen) <= most:
                gain = merit = correlations(y, X[:, chosen])
            # Near-copies come after all others, then copies, then constants.
            waits = (likeness > NEAR_COPY) + 2 * is_copy + 4 * constant
            waits[chosen] = 8
            best = int(np.lexsort([-merit, waits])[0])
            scores.append(gain[best])
            chosen.append(best)
            if report:
                report(len(chosen) / k)
    return columns[chosen], np.array(scores)
