"""Drawing results with matplotlib."""

from .heat_map import heatmap
from .null import plot_null
from .ranks import plot_findings, plot_qq

__all__ = ["heatmap", "plot_findings", "plot_null", "plot_qq"]
