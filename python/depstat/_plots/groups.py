"""The distribution of one variable in each of a few groups."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._runtime.extras import require
from .._runtime.options import Array
from .canvas import AS_TEXT, MARKED, PLAIN, add_legend, shortened

_MOST_POINTS, _MOST_LEVELS = 1500, 10
_BESIDE: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)}


def _name_groups(ax: Any, groups: Mapping[str, Array]) -> None:
    labels = [f"{name}\nn = {len(values):,}" for name, values in groups.items()]
    ax.set_xticks(range(len(groups)), labels, **AS_TEXT)
    ax.set_xlim(-0.6, len(groups) - 0.4)


def plot_numbers(ax: Any, groups: Mapping[str, Array]) -> None:
    """The values, spread sideways by their density, with their quartiles and mean."""
    pooled = np.concatenate(list(groups.values()))
    edges = np.linspace(pooled.min(), pooled.max(), 41)
    for k, values in enumerate(groups.values()):
        if not len(values):
            continue
        # Evenly spaced ranks keep the shape, and the extremes.
        ranks = np.linspace(0, len(values) - 1, min(len(values), _MOST_POINTS)).round()
        shown = np.sort(values)[ranks.astype(np.intp)]
        counts = np.convolve(np.histogram(values, edges)[0], [1, 2, 3, 2, 1], "same")
        widths = np.interp(shown, (edges[1:] + edges[:-1]) / 2, counts / counts.max())
        # Multiples of the golden ratio fill an interval evenly.
        sideways = (0.5 + 0.618034 * np.arange(len(shown))) % 1 - 0.5
        size, alpha = (4, 0.8) if len(shown) < 100 else (2.5, 0.45)
        ax.plot(k + 0.8 * widths * sideways, shown, "o", color=PLAIN, ms=size, alpha=alpha, mew=0)
        reach = np.array([0.15, 0.3, 0.15])
        quartiles = np.quantile(values, [0.25, 0.5, 0.75])
        bars = ax.hlines(quartiles, k - reach, k + reach, color="0.1", linewidth=1.2, zorder=3)
        (mean,) = ax.plot(k, values.mean(), "D", color=MARKED, mec="white", zorder=4)
    bars.set_label("quartiles")
    mean.set_label("mean")
    _name_groups(ax, groups)
    add_legend(ax, **_BESIDE)


def plot_shares(ax: Any, groups: Mapping[str, Array], levels: Mapping[int, str]) -> None:
    """Stacked shares of the values that `levels` names. The rarest of many are shown as one."""
    counts = np.array([np.bincount(v, minlength=max(levels) + 1) for v in groups.values()]).T
    counts, names = counts[list(levels)], list(map(shortened, levels.values()))
    if len(names) > _MOST_LEVELS:
        order = np.argsort(-counts.sum(axis=1), kind="stable")
        kept, rest = np.split(order, [_MOST_LEVELS - 1])
        counts = np.vstack([counts[kept], counts[rest].sum(axis=0)])
        names = [*(names[k] for k in kept), f"{len(rest):,} others"]
    shares = counts / [len(values) or 1 for values in groups.values()]
    colors = require("matplotlib", "plot").colormaps["Set3"].colors
    stacks = []
    for own, bottom, color in zip(shares, shares.cumsum(axis=0) - shares, colors, strict=False):
        stacks.append(ax.bar(range(len(groups)), own, 0.7, bottom, color=color, edgecolor="0.3"))
        if len(names) == 1:
            texts = [
                f"{100 * s:.3g}%" * bool(len(v)) for s, v in zip(own, groups.values(), strict=True)
            ]
            ax.bar_label(stacks[-1], texts, padding=2)
        else:
            ax.bar_label(
                stacks[-1], [f"{s:.0%}" * int(s >= 0.05) for s in own], label_type="center"
            )
    ax.set_ylim(0, (1.1 * shares.max() or 1) if len(names) == 1 else 1)
    ax.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    _name_groups(ax, groups)
    if len(names) > 1:
        # The space keeps matplotlib from hiding a name that starts with an underscore.
        add_legend(ax, handles=stacks[::-1], labels=[*map(str, names[::-1])], **_BESIDE)
