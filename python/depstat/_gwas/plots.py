"""Manhattan and QQ plots."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._plots.canvas import AS_TEXT, add_legend, axes_for, notice, shortened
from .._plots.labels import label_points
from .._plots.ranks import plot_qq
from .._runtime.extras import require
from .._runtime.options import Array, Doubles, check_choice
from .display import variant_name
from .scanner import EFFECTS
from .summary import GENOME_WIDE

#: Of the points in one cell of this grid, only one is drawn.
_COLUMNS, _ROWS = 1200, 300
_SHADES = "0.55", "0.75"
#: For EFFECTS, from Okabe and Ito's colours, which the colour-blind can tell apart.
_COLORS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#0072b2"
#: A lead is the strongest hit within so many Mb, or this share of the axis if that is more.
_PEAK_MB, _PEAK_SHARE = 0.5, 0.02
_MOST_LEADS = 20

#: The runs of one chromosome with their lengths; each row's position, -log10 p, and number in
#: EFFECTS or -1 if it is no hit; and a line with the name of each hit.
Marks: TypeAlias = tuple[list[tuple[str, int]], Array, Array, Array, str]


def marks(rows: dict[str, Any], threshold: float = GENOME_WIDE) -> Marks:
    """The little of a block that the plots need, in a form that a journal can hold."""
    chromosomes, positions, ids = rows["CHROM"], rows["POS"], rows["ID"]
    hits = np.flatnonzero(rows["P"] <= threshold)
    effects = np.full(len(positions), -1, np.int8)
    effects[hits] = list(map(EFFECTS.index, rows["EFFECT"][hits]))
    names = (variant_name(chromosomes[k], positions[k], ids[k]) for k in hits.tolist())
    short = positions.astype(np.int32)
    return (
        [(name, len(list(run))) for name, run in groupby(chromosomes)],
        short if np.array_equal(short, positions) else positions,
        rows["NEG_LOG10_P"].astype(np.float32),
        effects,
        "\n".join(shortened(name, 24) for name in names),
    )


class _Part(NamedTuple):
    """The tested variants of a block."""

    chromosomes: Array
    positions: Array
    logs: Array
    effects: Array
    names: str


def _leads(chromosomes: Array, places: Doubles, reach: float) -> Array:
    """Which of these hits, the strongest first, have no stronger one within `reach`."""
    near = (np.abs(places[:, None] - places) <= reach) & (chromosomes[:, None] == chromosomes)
    return np.flatnonzero(near.argmax(axis=1) == np.arange(len(places)))


class Points:
    """The tested variants of a scan, in ten bytes each. They are drawn block by block too."""

    def __init__(self, threshold: float = GENOME_WIDE) -> None:
        self._threshold = threshold
        self._numbers: dict[str, int] = {}
        self._parts: list[_Part] = []

    def add(self, block: Marks) -> None:
        runs, positions, logs, effects, names = block
        known, tested = self._numbers, ~np.isnan(logs)
        each = [known.setdefault(name, len(known)) for name, _ in runs]
        numbers = np.array(each, np.min_scalar_type(len(known))).repeat([n for _, n in runs])
        if tested.any():
            self._parts.append(
                _Part(numbers[tested], positions[tested], logs[tested], effects[tested], names)
            )

    def plot(self, trait: str, inflation: float, kind: str = "both", ax: Any = None) -> Any:
        check_choice("kind", kind, ("both", "manhattan", "qq"))
        if kind == "both":
            if ax is not None:
                raise ValueError("one ax holds one plot; pass kind='manhattan' or kind='qq'")
            _, (ax, right) = require("matplotlib.pyplot", "plot").subplots(
                1, 2, figsize=(12.5, 4.4), width_ratios=(2.3, 1), layout="constrained"
            )
            self._qq(right)
        ax = self._qq(ax) if kind == "qq" else axes_for(ax, (9, 4.4))
        title = shortened(trait) + (f"   (inflation {inflation:.2f})" if self._parts else "")
        # The legend goes between the title and the axes.
        ax.set_title(title, loc="left", pad=None if kind == "qq" else 22, **AS_TEXT)
        if kind == "qq":
            return ax
        return self._manhattan(ax) if self._parts else notice(ax, "no variant was tested")

    def _qq(self, ax: Any) -> Any:
        return plot_qq(np.concatenate([part.logs for part in self._parts] or [np.empty(0)]), ax)

    def _places(self, in_mb: bool) -> Iterator[tuple[_Part, Array]]:
        """Within the chromosome, or else in the order of the file."""
        start = 0.0
        for part in self._parts:
            yield part, part.positions / 1e6 if in_mb else start + np.arange(len(part.logs))
            start += len(part.logs)

    def _lay_out(self, ax: Any, in_mb: bool) -> tuple[Doubles, float, float]:
        """Labels the axis. Returns the shifts that lay chromosomes end to end, and both ends."""
        low, high = np.full(len(self._numbers), np.inf), np.zeros(len(self._numbers))
        for part, places in self._places(in_mb):
            np.minimum.at(low, part.chromosomes, places)
            np.maximum.at(high, part.chromosomes, places)
        present, names = np.flatnonzero(low <= high), list(map(shortened, self._numbers))
        shifts, low, high = np.zeros(len(low)), low[present], high[present]
        ticks = np.array([names[k].removeprefix("chr") for k in present])
        if len(present) == 1:
            where = f" on chromosome {ticks[0]}" if ticks[0] else ""
            ax.set_xlabel(f"position{where} (Mb)" if in_mb else f"variant{where}", **AS_TEXT)
            ax.ticklabel_format(axis="x", style="plain", useOffset=False)
            return shifts, low[0], high[0]
        spans = high - low
        starts = np.cumsum(spans + (spans.mean() / 10 or 1)) - spans
        shown = spans >= spans.sum() / 100 if len(spans) > 25 else slice(None)
        ax.set_xticks((starts + spans / 2)[shown], ticks[shown], fontsize="small", **AS_TEXT)
        ax.set_xlabel("chromosome" + ("" if in_mb else ", with variants in file order"))
        shifts[present] = starts - low
        return shifts, starts[0], starts[-1] + spans[-1]

    def _manhattan(self, ax: Any) -> Any:
        parts, line = self._parts, -np.log10(self._threshold)
        is_placed = (
            min(p.positions.min() for p in parts) >= 0 < max(p.positions.max() for p in parts)
        )
        in_mb = bool(is_placed) and any(self._numbers)
        shifts, left, right = self._lay_out(ax, in_mb)
        top, width = max(line, *(part.logs.max() for part in parts)), right - left or 1

        def cells(places: Doubles, logs: Array) -> Array:
            columns = ((places - left) * ((_COLUMNS - 1) / width)).astype(np.int32)
            return np.asarray(columns + _COLUMNS * (logs * (_ROWS / top)).astype(np.int32))

        grid, found = np.full((3, _COLUMNS * (_ROWS + 1)), np.nan), []
        for part, places in self._places(in_mb):
            places += shifts[part.chromosomes]
            hit, columns = part.effects >= 0, (places, part.logs, part.chromosomes)
            grid[:, cells(places, part.logs)[~hit]] = [column[~hit] for column in columns]
            found.append([column[hit] for column in (*columns, part.effects)])
        for k, color in enumerate(_SHADES):
            some = grid[:2, grid[2] % 2 == k]
            ax.plot(*some, "o", color=color, markersize=2.5, rasterized=True)
        ax.axhline(line, color="0.4", linewidth=0.8, linestyle="--")
        ax.set(ylabel="-log₁₀ p", ylim=(0, 1.12 * top), xmargin=0.01)

        places, logs, chromosomes, effects = map(np.concatenate, zip(*found, strict=True))
        if not len(logs):
            return ax
        ranked = np.argsort(-logs, kind="stable")
        own_cells = cells(places, logs)[ranked]

        def strongest(groups: Array) -> Array:
            return ranked[np.sort(np.unique(groups, return_index=True)[1])]

        drawn, tips = strongest(own_cells), strongest(own_cells % _COLUMNS)
        counts = np.bincount(effects)
        for k in np.flatnonzero(counts).tolist():
            some = drawn[effects[drawn] == k]
            label = f"{EFFECTS[k] or f'P ≤ {self._threshold:.2g}'} ({counts[k]:,})"
            style = {"color": _COLORS[k], "markersize": 3.5, "rasterized": True}
            # A rare kind must not be buried under a common one.
            ax.plot(places[some], logs[some], "o", label=label, zorder=2 + 1 / counts[k], **style)
        add_legend(ax, loc="lower left", bbox_to_anchor=(0, 1), ncols=4, borderaxespad=0)
        reach = max(_PEAK_MB * in_mb, _PEAK_SHARE * width)
        leads = tips[_leads(chromosomes[tips], places[tips], reach)[:_MOST_LEADS]]
        starts = np.cumsum([0, *(len(own[0]) for own in found)])
        owners = starts.searchsorted(leads, "right") - 1
        names = [
            parts[j].names.split("\n")[k - starts[j]] for j, k in zip(owners, leads, strict=True)
        ]
        points = np.column_stack([places[leads], logs[leads]])
        label_points(ax, names, points, np.column_stack([places[drawn], logs[drawn]]))
        return ax
