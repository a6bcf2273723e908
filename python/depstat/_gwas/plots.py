"""Manhattan and QQ plots."""

from typing import Any

import numpy as np

from .._extras import require
from .._options import Array, Doubles, check_choice
from .._plots import _AS_TEXT, _MARKED, _PLAIN, _axes, _notice, _shortened, plot_qq
from .scanner import Rows
from .summary import GENOME_WIDE

#: Of the points in one cell of this grid, only one is drawn.
_COLUMNS, _ROWS = 1200, 300
_SHADES = _PLAIN, "#9dbbdc"


class Points:
    """The little of each row that the plots need."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self._parts: list[tuple[Array, ...]] = []

    def add(self, rows: Rows) -> None:
        names = rows["CHROM"]
        for name in dict.fromkeys(names):
            self._numbers.setdefault(name, len(self._numbers))
        numbers = np.fromiter(map(self._numbers.__getitem__, names), np.int32, len(names))
        bounds = np.asarray(rows["P_METHOD"]) == "bound"
        columns = numbers, rows["POS"], rows["NEG_LOG10_P"].astype(np.float32), bounds
        self._parts.append(tuple(column[~np.isnan(rows["P"])] for column in columns))

    def _column(self, k: int) -> Array:
        return np.concatenate([part[k] for part in self._parts])

    def plot(self, kind: str = "both", ax: Any = None) -> Any:
        check_choice("kind", kind, ("both", "manhattan", "qq"))
        if kind == "manhattan":
            return self._manhattan(_axes(ax, (9, 4)))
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
            name = f"position on chromosome {_shortened(next(iter(self._numbers)))}"
            ax.set_xlabel(name if named and not unplaced else "variant", **_AS_TEXT)
            return places
        spans = np.maximum(high - low, 0)
        starts = np.cumsum(spans + spans.sum() / (10 * len(spans)) + 1) - spans
        shown = np.flatnonzero(spans >= spans.sum() / 100)
        names = np.array([_shortened(name).removeprefix("chr") for name in self._numbers])
        ax.set_xticks((starts + spans / 2)[shown], names[shown], fontsize="small", **_AS_TEXT)
        ax.set_xlabel("chromosome" + (", with variants in file order" if unplaced else ""))
        places += (starts - low)[numbers]
        return places

    def _manhattan(self, ax: Any) -> Any:
        numbers, logs = self._column(0), self._column(2)
        if not len(logs):
            return _notice(ax, "no variant was tested")
        places = self._places(ax, numbers)
        line = -np.log10(GENOME_WIDE)
        top = max(logs.max(), line)
        cells = ((places - places.min()) * (_COLUMNS / (np.ptp(places) + 1))).astype(np.int32)
        cells += _COLUMNS * (logs * (_ROWS / top)).astype(np.int32)
        holder = np.full(_COLUMNS * (_ROWS + 1), -1)
        holder[cells] = np.arange(len(cells))
        drawn = holder[holder >= 0]
        colors = np.where(logs[drawn] >= line, 2, numbers[drawn] % 2)
        for k, color in enumerate([*_SHADES, _MARKED]):
            some = drawn[colors == k]
            ax.plot(places[some], logs[some], "o", color=color, markersize=2.5, rasterized=True)
        ax.axhline(line, color="0.4", linewidth=0.8, linestyle="--")
        ax.set(ylabel="-log₁₀ p", ylim=(0, 1.05 * top), xmargin=0.01)
        return ax
