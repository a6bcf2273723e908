"""Names beside points."""

from collections.abc import Sequence
from typing import Any

from .._runtime.options import Doubles
from .canvas import AS_TEXT

#: Where a name may stand, in points from its own, with the best place first.
_PLACES = [
    (across, up, side)
    for up in (4, 16, 28, 40)
    for across, side in ((0, "center"), (4, "left"), (-4, "right"))
]
_LEADER = {"arrowstyle": "-", "color": "0.5", "linewidth": 0.5, "shrinkA": 0, "shrinkB": 2}


def label_points(ax: Any, names: Sequence[str], points: Doubles, avoided: Doubles) -> None:
    """In turn, each takes the first place within the axes that is free, or else is left out."""
    # This settles the layout, and so the distances on the page.
    ax.figure.draw_without_rendering()
    # The boxes of the names, and of the way down to their points.
    taken: list[Any] = []
    marks = ax.transData.transform(avoided)
    for name, point in zip(names, points, strict=True):
        for across, up, side in _PLACES:
            style = {"ha": side, "va": "bottom", "fontsize": 8, "in_layout": False} | AS_TEXT
            text = ax.annotate(name, point, (across, up), textcoords="offset points", **style)
            box = text.get_window_extent().padded(2 * ax.figure.dpi / 72)
            inside = ax.bbox.count_contains(box.corners()) == 4
            x, y = ax.transData.transform(point)
            boxes = [box, box.from_extents(x - 1, y, x + 1, box.y0)]
            crosses = any(own.count_overlaps(taken) for own in boxes)
            if inside and not crosses and not box.count_contains(marks):
                taken += boxes
                if up > _PLACES[0][1]:
                    ax.annotate("", point, (across, up), "data", "offset points", _LEADER)
                break
            text.remove()
