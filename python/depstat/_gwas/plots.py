"""Manhattan and QQ plots."""

from itertools import groupby
from typing import Any, TypeAlias

import numpy as np

from .._plots.canvas import AS_TEXT, MARKED, PLAIN, axes_for, notice, shortened
from .._plots.ranks import plot_qq
from .._runtime.extras import require
from .._runtime.options import Array, Doubles, check_choice
from .summary import GENOME_WIDE

#: Of the points in one cell of this grid, only one is drawn.
_COLUMNS, _ROWS = 1200, 300
_SHADES = PLAIN, "#9dbbdc"

#: The runs of one chromosome with their lengths; and each row's position, -log10 p, and whether
#: that is a bound.
Marks: TypeAlias = tuple[list[tuple[str, int]], Array, Array, Array]


def marks(rows: dict[str, Any]) -> Marks:
    """The little of a block that the plots need, in a form that a journal can hold."""
    return (
        [(name, len(list(run))) for name, run in groupby(rows["CHROM"])],
        rows["POS"],
        rows["NEG_LOG10_P"].astype(np.float32),
        np.zeros(len(rows["POS"]), bool),
    )


class Points:
    """The tested variants of a scan, gathered block by block."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self._parts: list[tuple[Array, ...]] = []

    def add(self, block: Marks) -> None:
        runs, positions, logs, bounds = block
        known = self._numbers
        numbers = np.array([known.setdefault(name, len(known)) for name, _ in runs], np.int32)
        columns = numbers.repeat([length for _, length in runs]), positions, logs, bounds
        self._parts.append(tuple(column[~np.isnan(logs)] for column in columns))

    def _column(self, k: int) -> Array:
        return np.concatenate([part[k] for part in self._parts])

    def plot(self, kind: str = "both", ax: Any = None) -> Any:
        check_choice("kind", kind, ("both", "manhattan", "qq"))
        if kind == "manhattan":
            return self._manhattan(axes_for(ax, (9, 4)))
        if kind == "qq":
            return plot_qq(self._column(2), ax, is_upper_bound=self._column(3))
        if ax is not None:
            raise ValueError("one ax holds one plot; pass kind='manhattan' or kind='qq'")
        _, (left, right) = require("matplotlib.pyplot", "plot").subplots(
            1, 2, figsize=(12.5, 4), width_ratios=(2.3, 1), layout="constrained"
        )
        self.plot("qq", right)
        return self._manhattan(left)

    def _places(self, ax: Any, numbers: Array) -> Doubles:
        """Lays the chromosomes end to end, and labels the axis."""
        places = self._column(1).astype(np.float64)
        named = any(self._numbers)
        if unplaced := places.min() < 0 or places.max() == 0:
            places[np.argsort(numbers, kind="stable")] = np.arange(len(places))
        low, high = np.full(len(self._numbers), np.inf), np.zeros(len(self._numbers))
        np.minimum.at(low, numbers, places)
        np.maximum.at(high, numbers, places)
        if len(self._numbers) == 1:
            name = f"position on chromosome {shortened(next(iter(self._numbers)))}"
            ax.set_xlabel(name if named and not unplaced else "variant", **AS_TEXT)
            return places
        spans = np.maximum(high - low, 0)
        starts = np.cumsum(spans + spans.sum() / (10 * len(spans)) + 1) - spans
        shown = np.flatnonzero(spans >= spans.sum() / 100)
        names = np.array([shortened(name).removeprefix("chr") for name in self._numbers])
        ax.set_xticks((starts + spans / 2)[shown], names[shown], fontsize="small", **AS_TEXT)
        ax.set_xlabel("chromosome" + (", with variants in file order" if unplaced else ""))
        places += (starts - low)[numbers]
        return places

    def _manhattan(self, ax: Any) -> Any:
        numbers, logs = self._column(0), self._column(2)
        if not len(logs):
            return notice(ax, "no variant was tested")
        places = self._places(ax, numbers)
        line = -np.log10(GENOME_WIDE)
        top = max(logs.max(), line)
        cells = ((places - places.min()) * (_COLUMNS / (np.ptp(places) + 1))).astype(np.int32)
        cells += _COLUMNS * (logs * (_ROWS / top)).astype(np.int32)
        holder = np.full(_COLUMNS * (_ROWS + 1), -1)
        holder[cells] = np.arange(len(cells))
        drawn = holder[holder >= 0]
        colors = np.where(logs[drawn] >= line, 2, numbers[drawn] % 2)
        for k, color in enumerate([*_SHADES, MARKED]):
            some = drawn[colors == k]
            ax.plot(places[some], logs[some], "o", color=color, markersize=2.5, rasterized=True)
        ax.axhline(line, color="0.4", linewidth=0.8, linestyle="--")
        ax.set(ylabel="-log₁₀ p", ylim=(0, 1.05 * top), xmargin=0.01)
        return ax
