"""Plots of many results at once: by rank, or as a QQ plot."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._runtime.extras import require
from .._runtime.options import Array, Data
from .canvas import (
    FAINT,
    MARKED,
    MOST_NAMES,
    PLAIN,
    add_legend,
    axes_for,
    name_ticks,
    shortened,
    size_in_inches,
)

_FDR = 0.05


def _thinned(count: int, kept: int = 2000) -> Array:
    """The first ranks from 1, and enough of the rest to look unbroken on a log scale."""
    head = np.arange(1, min(count, kept) + 1)
    return np.union1d(head, np.geomspace(len(head), count, kept).round().astype(np.intp))


def _row_names(keys: Mapping[str, Array], count: int) -> list[str]:
    rows = zip(*(column[:count] for column in keys.values()), strict=True)
    return [" ~ ".join(shortened(key, 40 // len(keys)) for key in row) for row in rows]


def plot_ranks(
    scores: Array,
    qvalues: Array | None,
    keys: Mapping[str, Array],
    measure: str,
    noun: str,
    ax: Any,
) -> Any:
    """The rows come best first. `keys` are the columns that name them."""
    count = len(scores)
    ranks = _thinned(count)
    classes = [(np.ones(count, bool), PLAIN, "")]
    if qvalues is not None:
        found = qvalues <= _FDR
        classes = [
            (found, MARKED, f"q ≤ {_FDR} ({found.sum():,})"),
            (~found, PLAIN, f"q > {_FDR} ({count - found.sum():,})"),
        ]
    if count <= MOST_NAMES:
        ax = axes_for(ax, (6.4, 1.6 + 0.17 * count))
        ax.hlines(ranks - 1, 0, scores, color=FAINT, zorder=1)
        for rows, color, label in classes:
            ax.plot(scores[rows], ranks[rows] - 1, "o", color=color, markersize=5, label=label)
        name_ticks(ax.yaxis, _row_names(keys, count), size_in_inches(ax)[1])
        ax.set(xlabel=measure, ylim=(count - 0.3, -0.7))
        if qvalues is not None:
            add_legend(ax, loc="lower right", bbox_to_anchor=(1, 1), ncols=2, borderaxespad=0)
    else:
        ax = axes_for(ax)
        for rows, color, label in classes:
            shown = ranks[rows[ranks - 1]]
            ax.plot(shown, scores[shown - 1], "o", color=color, markersize=3.5, label=label)
        # The best scores lie too close for labels beside them, so the legend names them by rank.
        for rank, name in enumerate(_row_names(keys, 8), 1):
            ax.plot([], [], " ", label=f"{rank}. {shortened(name)}")
        ax.set(xscale="log", xlabel=f"rank among {count:,} {noun}", ylabel=measure)
        ax.xaxis.set_major_formatter("{x:,.0f}")
        add_legend(ax, loc="best")
    return ax


def plot_qq(neg_log10_p: Data, ax: Any = None, *, is_upper_bound: Data = None) -> Any:
    """Draw -log10 p against its quantiles under the null, leaving NaN out. Returns the axes."""
    special = require("scipy.special", "plot")
    logs = np.asarray(neg_log10_p)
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
    ordered, ranks = -logs, _thinned(count)
    ordered.sort()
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
