"""Drawing results with matplotlib."""

from .canvas import _AS_TEXT, _MARKED, _PLAIN, _axes, _notice, _shortened
from .findings import plot_findings, plot_qq
from .heat_map import heatmap
from .null import plot_null

__all__ = [
    "_AS_TEXT",
    "_MARKED",
    "_PLAIN",
    "_axes",
    "_notice",
    "_shortened",
    "heatmap",
    "plot_findings",
    "plot_null",
    "plot_qq",
]
