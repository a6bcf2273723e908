"""Plots of many results at once: by rank, as a QQ plot, or as the edges of a network."""

from typing import Any

import numpy as np

from .._results.ranked import Findings
from .._runtime.extras import require
from .._runtime.options import Array, Data, check_choice
from .canvas import (
    FAINT,
    MARKED,
    MOST_NAMES,
    PLAIN,
    add_legend,
    axes_for,
    name_ticks,
    notice,
    shortened,
    size_in_inches,
)
from .heat_map import draw_clustered

_FDR = 0.05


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
        return notice(axes_for(ax), f"no {result._rows} to show")
    return draw(result, ax)


def _row_names(result: Findings) -> list[str]:
    rows = zip(*result._keys().values(), strict=True)
    return [" ~ ".join(shortened(key, 40 // len(keys)) for key in keys) for keys in rows]


def _plot_ranks(result: Findings, ax: Any) -> Any:
    ranked = result.top(len(result))
    ranked = ranked._take(~np.isnan(ranked.statistic))
    count, scores = len(ranked), ranked.statistic
    ranks = _thinned(count)
    classes = [(np.ones(count, bool), PLAIN, "")]
    if ranked.qvalue is not None:
        found = ranked.qvalue <= _FDR
        classes = [
            (found, MARKED, f"q ≤ {_FDR} ({found.sum():,})"),
            (~found, PLAIN, f"q > {_FDR} ({count - found.sum():,})"),
        ]
    if count <= MOST_NAMES:
        ax = axes_for(ax, (6.4, 1.6 + 0.17 * count))
        ax.hlines(ranks - 1, 0, scores, color=FAINT, zorder=1)
        for rows, color, label in classes:
            ax.plot(scores[rows], ranks[rows] - 1, "o", color=color, markersize=5, label=label)
        name_ticks(ax.yaxis, _row_names(ranked), size_in_inches(ax)[1])
        ax.set(xlabel=result.measure, ylim=(count - 0.3, -0.7))
        if ranked.qvalue is not None:
            add_legend(ax, loc="lower right", bbox_to_anchor=(1, 1), ncols=2, borderaxespad=0)
    else:
        ax = axes_for(ax)
        for rows, color, label in classes:
            shown = ranks[rows[ranks - 1]]
            ax.plot(shown, scores[shown - 1], "o", color=color, markersize=3.5, label=label)
        # The best scores lie too close for labels beside them, so the legend names them by rank.
        for rank, name in enumerate(_row_names(ranked._take(np.arange(8))), 1):
            ax.plot([], [], " ", label=f"{rank}. {shortened(name)}")
        ax.set(xscale="log", xlabel=f"rank among {count:,} {result._rows}", ylabel=result.measure)
        ax.xaxis.set_major_formatter("{x:,.0f}")
        add_legend(ax, loc="best")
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
    ax = axes_for(ax, (5.2, 4.8))
    ax.set(xlabel=f"expected -log₁₀ p, of {count:,} tests", ylabel="observed -log₁₀ p")
    if count == 0:
        return ax

    # The k-th smallest of m independent uniform p-values is Beta(k, m + 1 - k).
    k = _thinned(count, 100)
    band = -np.log10(special.betaincinv(k, count + 1 - k, [[0.025], [0.975]]))
    line = np.log10((count + 1) / k)
    ax.fill_between(line, *band, color=FAINT, linewidth=0, label="95% band under the null")
    ax.plot(line, line, color="0.4", linewidth=0.8)

    # Sorting the values is far quicker than sorting their positions, so the bounds are found again
    # by value. They come first among equals.
    ordered, ranks = np.sort(-logs), _thinned(count)
    values = ordered[ranks - 1]
    bounds = np.sort(-logs[[] if is_upper_bound is None else np.asarray(is_upper_bound, bool)])
    equal = bounds.searchsorted(values, "right") - bounds.searchsorted(values)
    bound = ranks - ordered.searchsorted(values) <= equal
    expected = np.log10((count + 1) / ranks)
    ax.plot(expected[~bound], -values[~bound], "o", color=PLAIN, markersize=3.5)
    if bound.any():
        label = "p is an upper bound"
        ax.plot(expected[bound], -values[bound], "^", color=MARKED, markersize=4.5, label=label)
    add_legend(ax, loc="best")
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
    cut = np.sort(entry)[MOST_NAMES] if len(entry) > MOST_NAMES else len(ends)
    nodes = np.flatnonzero(entry < cut)
    places = np.full(len(first), -1)
    places[nodes] = np.arange(len(nodes))
    rows, columns = places[ends].reshape(2, -1)
    inside = (rows >= 0) & (columns >= 0)
    matrix = np.full((len(nodes), len(nodes)), np.nan)
    rows, columns = rows[inside], columns[inside]
    matrix[rows, columns] = matrix[columns, rows] = result.statistic[inside]
    names = list(np.concatenate([result.source, result.target])[first[nodes]])
    ax = draw_clustered(matrix, (names, names), True, False, result.measure, "white", ax)
    title = f"Edges among {len(nodes)} well-connected nodes, of {len(first):,}"
    ax.set_title(title, fontsize="medium")
    return ax
