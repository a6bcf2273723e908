"""Drawing results with matplotlib."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ._convert import as_sample
from ._extras import require
from ._findings import Findings
from ._metrics import Euclidean
from ._options import Array, Data, Doubles, check_choice, check_flag
from ._test_result import TestResult

#: A heat map with more rows or columns has several cells to a pixel, and takes gigabytes.
MAX_SIDE = 5000

_MOST_NAMES = 60
_FDR = 0.05
_PLAIN, _MARKED, _FAINT = "#3b6ea5", "#d55e00", "0.82"

# Keeps matplotlib from reading users' names as formulas.
_AS_TEXT = {"parse_math": False, "usetex": False}


def _axes(ax: Any, size: tuple[float, float] = (6.4, 4.4)) -> Any:
    if ax is not None:
        return ax
    return require("matplotlib.pyplot", "plot").subplots(figsize=size, layout="constrained")[1]


def _legend(ax: Any, **place: Any) -> None:
    for text in ax.legend(fontsize="small", frameon=False, **place).get_texts():
        text.set(**_AS_TEXT)


def _notice(ax: Any, text: str) -> Any:
    ax.text(0.5, 0.5, text, ha="center", va="center", transform=ax.transAxes)
    ax.set(xticks=[], yticks=[])
    return ax


def _shortened(name: object, most: int = 43) -> str:
    # Long names often differ only at one end.
    text = " ".join(str(name).split())
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def _name_ticks(axis: Any, names: Iterable[object], inches: float, **style: Any) -> None:
    labels = [_shortened(name) for name in names]
    points = min(9, 0.75 * 72 * inches / len(labels))
    axis.set_ticks(range(len(labels)), labels, fontsize=points, **_AS_TEXT, **style)


def _inches(ax: Any) -> Doubles:
    return np.asarray(ax.get_position().size * ax.figure.get_size_inches())


def _thinned(count: int, kept: int = 2000) -> Array:
    """The first ranks from 1, and enough of the rest to look unbroken on a log scale."""
    head = np.arange(1, min(count, kept) + 1)
    return np.union1d(head, np.geomspace(len(head), count, kept).round().astype(np.intp))


def plot_findings(result: Findings, kind: str, ax: Any) -> Any:
    kinds = {"ranks": _plot_ranks, "qq": _plot_p_values}
    if hasattr(result, "source_columns"):
        kinds["heatmap"] = _plot_edges
    draw = kinds[check_choice("kind", kind, kinds)]
    if np.isnan(result.statistic).all():
        return _notice(_axes(ax), f"no {result._rows} to show")
    return draw(result, ax)


def _row_names(result: Findings) -> list[str]:
    rows = zip(*result._keys().values(), strict=True)
    return [" ~ ".join(_shortened(key, 40 // len(keys)) for key in keys) for keys in rows]


def _plot_ranks(result: Findings, ax: Any) -> Any:
    ranked = result.top(len(result))
    ranked = ranked._take(~np.isnan(ranked.statistic))
    count, scores = len(ranked), ranked.statistic
    ranks = _thinned(count)
    classes = [(np.ones(count, bool), _PLAIN, "")]
    if ranked.qvalue is not None:
        found = ranked.qvalue <= _FDR
        classes = [
            (found, _MARKED, f"q ≤ {_FDR} ({found.sum():,})"),
            (~found, _PLAIN, f"q > {_FDR} ({count - found.sum():,})"),
        ]
    if count <= _MOST_NAMES:
        ax = _axes(ax, (6.4, 1.6 + 0.17 * count))
        ax.hlines(ranks - 1, 0, scores, color=_FAINT, zorder=1)
        for rows, color, label in classes:
            ax.plot(scores[rows], ranks[rows] - 1, "o", color=color, markersize=5, label=label)
        _name_ticks(ax.yaxis, _row_names(ranked), _inches(ax)[1])
        ax.set(xlabel=result.measure, ylim=(count - 0.3, -0.7))
        if ranked.qvalue is not None:
            _legend(ax, loc="lower right", bbox_to_anchor=(1, 1), ncols=2, borderaxespad=0)
    else:
        ax = _axes(ax)
        for rows, color, label in classes:
            shown = ranks[rows[ranks - 1]]
            ax.plot(shown, scores[shown - 1], "o", color=color, markersize=3.5, label=label)
        # The best scores lie too close for labels beside them, so the legend names them by rank.
        for rank, name in enumerate(_row_names(ranked._take(np.arange(8))), 1):
            ax.plot([], [], " ", label=f"{rank}. {_shortened(name)}")
        ax.set(xscale="log", xlabel=f"rank among {count:,} {result._rows}", ylabel=result.measure)
        ax.xaxis.set_major_formatter("{x:,.0f}")
        _legend(ax, loc="best")
    return ax


def _plot_p_values(result: Findings, ax: Any) -> Any:
    if result.pvalue is None or result.qvalue is None or result.neg_log10_pvalue is None:
        raise ValueError("a QQ plot needs p-values, and this result has none")
    # Over all the tests, the largest q-value is the largest p-value.
    if np.fmax.reduce(result.qvalue) > np.fmax.reduce(result.pvalue) * (1 + 1e-12):
        raise ValueError(
            f"a QQ plot needs every test, and this result holds only the strongest {result._rows}"
        )
    untested = np.asarray(result._notes().get("reason", "")) != ""
    logs = np.where(untested, np.nan, result.neg_log10_pvalue)
    return plot_qq(logs, ax, is_upper_bound=result.is_upper_bound)


def plot_qq(neg_log10_p: Data, ax: Any = None, *, is_upper_bound: Data = None) -> Any:
    """Draw -log10 p against its quantiles under the null, leaving NaN out. Returns the axes."""
    special = require("scipy.special", "plot")
    logs = np.asarray(neg_log10_p, np.float64)
    count = int(np.count_nonzero(~np.isnan(logs)))
    ax = _axes(ax, (5.2, 4.8))
    ax.set(xlabel=f"expected -log₁₀ p, of {count:,} tests", ylabel="observed -log₁₀ p")
    if count == 0:
        return ax

    # The k-th smallest of m independent uniform p-values is Beta(k, m + 1 - k).
    k = _thinned(count, 100)
    band = -np.log10(special.betaincinv(k, count + 1 - k, [[0.025], [0.975]]))
    line = np.log10((count + 1) / k)
    ax.fill_between(line, *band, color=_FAINT, linewidth=0, label="95% band under the null")
    ax.plot(line, line, color="0.4", linewidth=0.8)

    # Sorting the values is far quicker than sorting their positions, so the bounds are found again
    # by value. They come first among equals.
    ordered, ranks = np.sort(-logs), _thinned(count)
    values = ordered[ranks - 1]
    bounds = np.sort(-logs[[] if is_upper_bound is None else np.asarray(is_upper_bound, bool)])
    equal = bounds.searchsorted(values, "right") - bounds.searchsorted(values)
    bound = ranks - ordered.searchsorted(values) <= equal
    expected = np.log10((count + 1) / ranks)
    ax.plot(expected[~bound], -values[~bound], "o", color=_PLAIN, markersize=3.5)
    if bound.any():
        label = "p is an upper bound"
        ax.plot(expected[bound], -values[bound], "^", color=_MARKED, markersize=4.5, label=label)
    _legend(ax, loc="best")
    return ax


def _plot_edges(result: Any, ax: Any) -> Any:
    ends = np.concatenate([result.source_columns, result.target_columns])
    _, first, ends = np.unique(ends, return_index=True, return_inverse=True)
    strength = np.bincount(ends, np.tile(np.abs(result.statistic), 2))
    ranks = np.lexsort([-strength, -np.bincount(ends)]).argsort()
    # Hubs need not touch each other, so a node enters with its first edge, by the lesser end.
    entry = np.full(len(first), len(ends))
    turns = ranks[ends].reshape(2, -1).max(axis=0).argsort(kind="stable").argsort()
    np.minimum.at(entry, ends, np.tile(turns, 2))
    cut = np.sort(entry)[_MOST_NAMES] if len(entry) > _MOST_NAMES else len(ends)
    nodes = np.flatnonzero(entry < cut)
    places = np.full(len(first), -1)
    places[nodes] = np.arange(len(nodes))
    rows, columns = places[ends].reshape(2, -1)
    inside = (rows >= 0) & (columns >= 0)
    matrix = np.full((len(nodes), len(nodes)), np.nan)
    rows, columns = rows[inside], columns[inside]
    matrix[rows, columns] = matrix[columns, rows] = result.statistic[inside]
    names = list(np.concatenate([result.source, result.target])[first[nodes]])
    ax = _draw_clustered(matrix, (names, names), True, False, result.measure, "white", ax)
    title = f"Edges among {len(nodes)} well-connected nodes, of {len(first):,}"
    ax.set_title(title, fontsize="medium")
    return ax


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
    return _draw_clustered(values, sides, symmetric, distances, label, _FAINT, ax)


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

    height, width = (min(side, _MOST_NAMES) for side in values.shape)
    left, below = (max(len(_shortened(name)) for name in side[:_MOST_NAMES]) for side in names)
    ax = _axes(ax, (4 + 0.095 * width + 0.08 * left, 3 + 0.085 * height + 0.08 * below))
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
    bar.set_label(label, **_AS_TEXT)
    ax.grid(False)
    sides = (ax.yaxis, "rows", 0), (ax.xaxis, "columns", 90)
    for (axis, noun, rotation), side, order, inches in zip(
        sides, names, orders, _inches(ax)[::-1], strict=True
    ):
        if len(order) <= _MOST_NAMES:
            _name_ticks(axis, (side[k] for k in order), inches, rotation=rotation)
        else:
            axis.set_ticks([])
            axis.set_label_text(f"{len(order):,} {noun}, clustered")
    return ax


def plot_null(result: TestResult, ax: Any) -> Any:
    ax = _axes(ax)
    observed, sample, curve = result.statistic, result.null_distribution, result.null_curve
    ax.set_title(f"p {result._pvalue_text(' ')} ({result.method}, n = {result.n:,})")
    null = sample if sample is not None or curve is None else curve[0]
    if null is None:
        hint = 'This p-value came without a null distribution.\nmethod="permutation" gives one.'
        # So it is with a constant variable, for which no method draws any.
        hint = "No permutation gives less." if result.pvalue == 1 else hint
        return _notice(ax, f"The statistic is {observed:.4g}.\n\n{hint}")
    ax.set_xlabel("statistic")
    low, high = min(null.min(), observed), null.max()
    # Drawn to scale, a far statistic would leave the null no width.
    is_far = 1e-9 * abs(high) < high - low < (observed - high) / 4
    high = high if is_far else max(high, observed)
    margin = 0.05 * (high - low if high - low > 1e-9 * abs(high) else abs(high) or 1)
    ax.set_xlim(low - margin, high + 3 * margin)
    if sample is not None:
        counts, edges = np.histogram(sample, 60, (low - margin, high + margin))
        ax.stairs(counts, edges, fill=True, color=_PLAIN, label=f"{len(sample):,} permutations")
        ax.set_ylabel("permutations")
    elif curve is not None:
        ax.fill_between(*curve, color=_PLAIN, linewidth=0, label="null, spectral approximation")
        ax.set_ylabel("density")
    # Room for the legend.
    ax.set_ylim(0, 1.2 * ax.get_ylim()[1])
    label = f"observed, {observed:.4g}"
    if is_far:
        label += " (off the scale)"
        ax.plot(0.98, 0.04, ">", color=_MARKED, markersize=9, transform=ax.transAxes, label=label)
    else:
        ax.axvline(observed, ymax=0.85, color=_MARKED, linewidth=2, label=label)
    _legend(ax, loc="upper right")
    return ax
