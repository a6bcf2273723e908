"""Dependence between two series, lag by lag."""

from typing import Any

import numpy as np

from .._runtime.options import Array, Doubles
from .canvas import FAINT, MARKED, PLAIN, add_legend, axes_for


def plot_lags(lags: Array, statistic: Doubles, band: Doubles, ax: Any) -> Any:
    ax = axes_for(ax)
    edges = np.append(lags - 0.5, lags[-1] + 0.5)
    ax.stairs(band, edges, fill=True, color=FAINT, label="95% of the null, at one lag")
    colours = np.where(statistic > band, MARKED, PLAIN).tolist()
    ax.vlines(lags, 0, statistic, colors=colours)
    ax.scatter(lags, statistic, s=16, c=colours, zorder=3)
    ax.set(xlabel="lag of y behind x", ylabel="distance correlation")
    ax.set_ylim(0, 1.2 * ax.get_ylim()[1])
    ax.xaxis.get_major_locator().set_params(integer=True)
    add_legend(ax, loc="upper right")
    return ax
