"""Clustered heat maps, of a matrix or of a network's edges."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .._geometry.metrics import Euclidean
from .._inputs.convert import as_sample
from .._runtime.extras import require
from .._runtime.options import Array, Data, Doubles, check_flag
from .canvas import AS_TEXT, FAINT, MOST_NAMES, axes_for, name_ticks, shortened, size_in_inches

#: A heat map with more rows or columns has several cells to a pixel, and takes gigabytes.
MAX_SIDE = 5000


def heatmap(
    matrix: Data,
    *,
    names: Iterable[object] | None = None,
    column_names: Iterable[object] | None = None,
    distances: bool = False,
    label: str = "",
    ax: Any = None,
) -> Any:
    """Draw a matrix with like rows, and like columns, side by side. Returns the axes.

    The order is that of average linkage. Negative values bring a diverging scale, and NaN is grey.

    Parameters
    ----------
    matrix : array_like or DataFrame
        Such as `pairwise` returns, with up to 5,000 rows and columns.
    names, column_names : sequence, optional
        For the rows and the columns, in place of a data frame's own. `names` alone serves both
        sides of a symmetric matrix.
    distances : bool
        Whether small values mean alike.
    label : str
        For the colour bar.
    ax : matplotlib.axes.Axes, optional
        The default is a new figure.
    """
    check_flag("distances", distances)
    shape = np.shape(matrix)
    if len(shape) != 2 or 0 in shape:
        raise ValueError(f"matrix must have rows and columns, but has shape {shape}")
    own_rows = None
    if hasattr(matrix, "to_series") and not matrix.dtypes[0].is_numeric():
        # polars has no index, so the rows' names are a column.
        own_rows, matrix = matrix.to_series(), matrix[:, 1:]
        shape = matrix.shape
    if max(shape) > MAX_SIDE:
        raise ValueError(
            f"matrix is {shape[0]:,} by {shape[1]:,}, and a heat map is limited to {MAX_SIDE:,} a "
            "side; select some columns, or use network(...).plot('heatmap')"
        )
    table = as_sample(matrix, "matrix")
    if table.levels is not None:
        raise TypeError("matrix must hold numbers, not labels")
    values = np.where(np.isfinite(table.values), table.values, np.nan).astype(float, copy=False)
    own_rows = table.index if own_rows is None else own_rows
    rows = _listed("names", own_rows if names is None else names, shape[0])
    columns = _listed("column_names", column_names, shape[1])
    symmetric = shape[0] == shape[1] and np.allclose(values, values.T, atol=0, equal_nan=True)
    if columns is None:
        columns = rows if symmetric and names is not None else table.column_names
    if symmetric:
        rows, columns = rows or columns, columns or rows
    sides = rows or range(shape[0]), columns or range(shape[1])
    return _draw_clustered(values, sides, symmetric, distances, label, FAINT, ax)


def _listed(option: str, names: Iterable[object] | None, count: int) -> Sequence[object] | None:
    listed = None if names is None else list(names)
    if listed is not None and len(listed) != count:
        raise ValueError(f"{option} has {len(listed)} entries, and the matrix needs {count}")
    return listed


def _leaf_order(gaps: Doubles) -> Array:
    """The rows as average linkage orders them. A constant added to `gaps` changes nothing."""
    hierarchy = require("scipy.cluster.hierarchy", "plot")
    if len(gaps) < 3:
        return np.arange(len(gaps))
    pairs = require("scipy.spatial.distance", "plot").squareform(gaps, checks=False)
    # The best order of the branches takes cubic time.
    tree = hierarchy.linkage(pairs - pairs.min(), "average", optimal_ordering=len(gaps) <= 300)
    return np.asarray(hierarchy.leaves_list(tree))


def _draw_clustered(
    values: Doubles,
    names: tuple[Sequence[object], Sequence[object]],
    symmetric: bool,
    distances: bool,
    label: str,
    missing_color: str,
    ax: Any,
) -> Any:
    # A variable's likeness to itself would use up the colour scale.
    known = ~np.isnan(values)
    if symmetric:
        np.fill_diagonal(known, False)
    high = values.max(initial=0, where=known)
    low = values.min(initial=0 if distances else high, where=known)
    largest = max(high, -low) or 1.0
    signed = low < 0 and not distances
    limits = (-largest, largest) if signed else (low, high) if low < high else (0, largest)

    filled = np.nan_to_num(values / largest, copy=False, nan=float(distances))
    if symmetric:
        orders = [_leaf_order(filled if distances else -filled)] * 2
    else:
        orders = [_leaf_order(Euclidean()(side)) for side in (filled, filled.T)]
    del filled

    height, width = (min(side, MOST_NAMES) for side in values.shape)
    left, below = (max(len(shortened(name)) for name in side[:MOST_NAMES]) for side in names)
    ax = axes_for(ax, (4 + 0.095 * width + 0.08 * left, 3 + 0.085 * height + 0.08 * below))
    # Dark means alike.
    colors = "RdBu_r" if signed else "viridis" if distances else "viridis_r"
    colormap = require("matplotlib", "plot").colormaps[colors]
    image = ax.imshow(
        values[np.ix_(*orders)],
        cmap=colormap.with_extremes(bad=missing_color),
        vmin=limits[0],
        vmax=limits[1],
        aspect="auto",
        interpolation="nearest",
        interpolation_stage="data",
    )
    extend = "max" if (values.diagonal() > limits[1]).any() else "neither"
    bar = ax.figure.colorbar(image, shrink=0.7, extend=extend)
    bar.set_label(label, **AS_TEXT)
    ax.grid(False)
    sides = (ax.yaxis, "rows", 0), (ax.xaxis, "columns", 90)
    for (axis, noun, rotation), side, order, inches in zip(
        sides, names, orders, size_in_inches(ax)[::-1], strict=True
    ):
        if len(order) <= MOST_NAMES:
            name_ticks(axis, (side[k] for k in order), inches, rotation=rotation)
        else:
            axis.set_ticks([])
            axis.set_label_text(f"{len(order):,} {noun}, clustered")
    return ax


def plot_edges(ends: Array, end_names: Array, scores: Doubles, label: str, ax: Any) -> Any:
    """A network's best-connected nodes. `ends` has all the sources, and then all the targets."""
    _, first, ends = np.unique(ends, return_index=True, return_inverse=True)
    strength = np.bincount(ends, np.tile(np.abs(scores), 2))
    ranks = np.lexsort([-strength, -np.bincount(ends)]).argsort()
    # Hubs need not touch each other, so a node enters with its first edge, by the lesser end.
    entry = np.full(len(first), len(ends))
    turns = ranks[ends].reshape(2, -1).max(axis=0).argsort(kind="stable").argsort()
    np.minimum.at(entry, ends, np.tile(turns, 2))
    cut = np.sort(entry)[MOST_NAMES] if len(entry) > MOST_NAMES else len(ends)
    nodes = np.flatnonzero(entry < cut)
    places = np.full(len(first), -1)
    places[nodes] = np.arange(len(nodes))
    rows, columns = places[ends].reshape(2, -1)
    inside = (rows >= 0) & (columns >= 0)
    matrix = np.full((len(nodes), len(nodes)), np.nan)
    rows, columns = rows[inside], columns[inside]
    matrix[rows, columns] = matrix[columns, rows] = scores[inside]
    names = list(end_names[first[nodes]])
    ax = _draw_clustered(matrix, (names, names), True, False, label, "white", ax)
    title = f"Edges among {len(nodes)} well-connected nodes, of {len(first):,}"
    ax.set_title(title, fontsize="medium")
    return ax
