"""The Gram matrix of the clusters' mean embeddings, but for a term in each row and column."""

import numpy as np

from ..._features.linear import Groups
from ..._geometry.base import Geometry
from ..._geometry.metrics import Euclidean
from ..._inputs.sample import Sample
from ..._runtime.native import core
from ..._runtime.options import Array, Doubles
from .shuffle import Native
from .study import as_columns


def _distance_sums(values: Doubles, codes: Array, count: int) -> Doubles:
    """Of |a - b| over the numbers a of one cluster and b of another, from a single sort.

    The sorted numbers are cut into runs. Pairs from two runs need only each run's counts and sums.
    """
    order, side = np.argsort(values), count + 1
    length = 2 + min(count // 4, len(values) // count)
    # A cluster of its own fills the last run.
    lack = 0, -len(values) % length
    values = (
        np.pad(values[order] - values[order[len(order) // 2]], lack).reshape(-1, length).T.copy()
    )
    codes = np.pad(codes[order], lack, constant_values=count).reshape(-1, length).T.copy()
    cells, size = (codes + side * np.arange(codes.shape[1])).ravel(), side * codes.shape[1]
    counts = np.bincount(cells, minlength=size).reshape(-1, side).astype(np.float64)
    totals = np.bincount(cells, values.ravel(), size).reshape(-1, side)
    # Once the transpose is added, each number counts for those below it and against those above.
    below = counts.cumsum(axis=0)
    sums = (2 * below - counts - below[-1]).T @ totals
    for gap in range(1, length):
        pairs, steps = codes[:-gap] * side + codes[gap:], values[gap:] - values[:-gap]
        sums += np.bincount(pairs.ravel(), steps.ravel(), side**2).reshape(side, side)
    return np.asarray(sums + sums.T)[:count, :count]


def cluster_gram(
    x: Native,
    geometry: Geometry | None,
    clusters: Groups,
    threads: int,
    chosen: Array | None = None,
) -> Doubles:
    chosen = np.ones(len(clusters), bool) if chosen is None else chosen
    rows, sizes = clusters.order[np.repeat(chosen, clusters.sizes)], clusters.sizes[chosen]
    if geometry != Euclidean() or x[0].shape[1] > 1:
        layout = rows.astype(np.uint32), np.cumsum([0, *sizes])
        return -0.5 * core.group_matrix(x, *layout, False, None, threads)
    values, codes = as_columns(Sample("x", x[0][rows]))[0], np.repeat(np.arange(len(sizes)), sizes)
    # In this unit no sum overflows.
    unit = np.ldexp(1.0, np.frexp(np.abs(values).max())[1] - 1)
    means = _distance_sums(values / unit, codes, len(sizes)) / np.outer(sizes, sizes)
    return np.asarray(((means.diagonal() + means.diagonal()[:, None]) / 2 - means) * unit)
