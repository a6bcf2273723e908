"""A test's statistic against its null distribution."""

from typing import Any

import numpy as np

from .._runtime.options import Array
from .canvas import MARKED, PLAIN, add_legend, axes_for, notice


def plot_null(
    observed: float, sample: Array | None, curve: Array | None, hint: str, ax: Any
) -> Any:
    """From permutations, or else from a curve of values and densities. Without either, `hint`."""
    ax = axes_for(ax)
    null = sample if sample is not None or curve is None else curve[0]
    if null is None:
        return notice(ax, f"The statistic is {observed:.4g}.\n\n{hint}")
    ax.set_xlabel("statistic")
    low, high = min(null.min(), observed), null.max()
    # Drawn to scale, a far statistic would leave the null no width.
    is_far = 1e-9 * abs(high) < high - low < (observed - high) / 4
    high = high if is_far else max(high, observed)
    margin = 0.05 * (high - low if high - low > 1e-9 * abs(high) else abs(high) or 1)
    ax.set_xlim(low - margin, high + 3 * margin)
    if sample is not None:
        counts, edges = np.histogram(sample, 60, (low - margin, high + margin))
        ax.stairs(counts, edges, fill=True, color=PLAIN, label=f"{len(sample):,} permutations")
        ax.set_ylabel("permutations")
    elif curve is not None:
        ax.fill_between(*curve, color=PLAIN, linewidth=0, label="null, spectral approximation")
        ax.set_ylabel("density")
    # Room for the legend.
    ax.set_ylim(0, 1.2 * ax.get_ylim()[1])
    label = f"observed, {observed:.4g}"
    if is_far:
        label += " (off the scale)"
        ax.plot(0.98, 0.04, ">", color=MARKED, markersize=9, transform=ax.transAxes, label=label)
    else:
        ax.axvline(observed, ymax=0.85, color=MARKED, linewidth=2, label=label)
    add_legend(ax, loc="upper right")
    return ax
