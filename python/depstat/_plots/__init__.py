"""Drawing results with matplotlib."""

from .findings import plot_findings, plot_qq
from .heat_map import heatmap
from .null import plot_null

__all__ = ["heatmap", "plot_findings", "plot_null", "plot_qq"]
