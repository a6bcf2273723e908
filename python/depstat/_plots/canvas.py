"""The axes, colours and lettering that all plots share."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .._runtime.extras import require
from .._runtime.options import Doubles

MOST_NAMES = 60
PLAIN, MARKED, FAINT = "#3b6ea5", "#d55e00", "0.82"

# Keeps matplotlib from reading users' names as formulas.
AS_TEXT = {"parse_math": False, "usetex": False}


def axes_for(ax: Any, size: tuple[float, float] = (6.4, 4.4)) -> Any:
    if ax is not None:
        return ax
    return require("matplotlib.pyplot", "plot").subplots(figsize=size, layout="constrained")[1]


def add_legend(ax: Any, labels: Sequence[str] = (), **place: Any) -> None:
    # Before 3.10, matplotlib drops a label that starts with an underscore.
    place |= {"labels": ["label"] * len(labels)} if labels else {}
    texts = ax.legend(fontsize="small", frameon=False, **place).get_texts()
    for k, text in enumerate(texts):
        text.set(text=labels[k] if labels else text.get_text(), **AS_TEXT)


def notice(ax: Any, text: str) -> Any:
    ax.text(0.5, 0.5, text, ha="center", va="center", transform=ax.transAxes)
    ax.set(xticks=[], yticks=[])
    return ax


def shortened(name: object, most: int = 43) -> str:
    # Long names often differ only at one end.
    text = " ".join(str(name).split())
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def name_ticks(axis: Any, names: Iterable[object], inches: float, **style: Any) -> None:
    labels = [shortened(name) for name in names]
    points = min(9, 0.75 * 72 * inches / len(labels))
    axis.set_ticks(range(len(labels)), labels, fontsize=points, **AS_TEXT, **style)


def size_in_inches(ax: Any) -> Doubles:
    return np.asarray(ax.get_position().size * ax.figure.get_size_inches())
