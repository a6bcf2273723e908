"""Rows on their first two principal coordinates."""

from typing import Any

import numpy as np

from .._runtime.options import Array, Doubles
from .canvas import AS_TEXT, FAINT, add_legend, axes_for, shortened

#: Smaller groups than the largest so many are grey.
MOST_COLOURS = 10
MARKERS = "os^Dv"


def plot_ordination(points: Doubles, shares: Doubles, name: str, values: Array, ax: Any) -> Any:
    """Labels get a colour each and a cross at their centroid, and numbers a colour bar."""
    ax = axes_for(ax)
    n = len(points)
    style = {"s": float(np.clip(8000 / n, 2, 30)), "linewidths": 0, "rasterized": n > 5000}
    if values.dtype != object:
        bar = ax.figure.colorbar(ax.scatter(*points.T, c=values, **style), ax=ax)
        bar.set_label(shortened(name), **AS_TEXT)
    else:
        labels, codes, sizes = np.unique(values.astype(str), False, True, True)
        shown = np.sort(np.argsort(-sizes, kind="stable")[:MOST_COLOURS])
        entries = []
        if (rest := ~np.isin(codes, shown)).any():
            others = f"{len(labels) - len(shown):,} others"
            entries.append((ax.scatter(*points[rest].T, color=FAINT, **style), others))
        for k, code in enumerate(shown):
            own, colour = points[codes == code], f"C{k}"
            marks = ax.scatter(*own.T, color=colour, marker=MARKERS[k % len(MARKERS)], **style)
            entries.insert(k, (marks, shortened(labels[code])))
            ax.plot(*own.mean(axis=0), "P", color=colour, markeredgecolor="black", markersize=9)
        handles, texts = zip(*entries, strict=True)
        place = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
        add_legend(ax, handles=handles, labels=texts, markerscale=(30 / style["s"]) ** 0.5, **place)
        ax.get_legend().set_title(shortened(name))
        ax.get_legend().get_title().set(**AS_TEXT)
    ax.set(xlabel=f"PCo 1 ({shares[0]:.1%})", ylabel=f"PCo 2 ({shares[1]:.1%})")
    ax.set_aspect("equal", adjustable="datalim")
    return ax
