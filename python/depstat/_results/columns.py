"""What `screen` and `network` return."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from .._plots.heat_map import plot_edges
from .._runtime.options import Array
from .ranked import NamedResult, RankedResult


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ScreenResult(NamedResult):
    """The score of each column, or of each group of columns.

    Attributes
    ----------
    statistic : ndarray
        0 for a constant column, and NaN for one with too few values.
    names : ndarray
        The columns' names, or their positions if the table had none.
    columns : ndarray
        Their positions in the table, or the groups' positions in `groups`.
    n : ndarray
        The number of rows behind each score.
    reason : ndarray
        Why a column was not tested, or "".
    size : ndarray or None
        The number of columns in each group.
    pvalue, qvalue, neg_log10_pvalue, method, is_upper_bound : ndarray or None
        As in `TestResult`. The q-values are Benjamini and Hochberg's, over the tested columns.
    measure : str
    """

    columns: Array
    size: Array | None = None

    _noun = "columns"

    def _notes(self) -> dict[str, Array]:
        return ({} if self.size is None else {"size": self.size}) | {"reason": self.reason}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class NetworkResult(RankedResult):
    """A list of edges, the strongest first. Each pair of columns stands once.

    Attributes
    ----------
    source, target : ndarray
        The columns' names, or their positions if the table had none.
    source_columns, target_columns : ndarray
        Their positions. The source comes first in the table.
    statistic, n, pvalue, qvalue, neg_log10_pvalue, method, is_upper_bound, measure
        As in `ScreenResult`. The p-values come only with `fdr`.
    n_pairs : int
        The number of pairs that were scored.
    skipped : dict
        The reason for each column that could have no edge.
    """

    source: Array
    target: Array
    source_columns: Array
    target_columns: Array
    n_pairs: int
    skipped: dict[Any, str]

    _noun = "edges"

    def _keys(self) -> dict[str, Array]:
        return {"source": self.source, "target": self.target}

    def plot(self, kind: Literal["heatmap", "ranks", "qq"] = "heatmap", *, ax: Any = None) -> Any:
        """Draw a clustered heat map of the best-connected columns, or the ranked scores."""
        return super().plot(kind, ax=ax)  # type: ignore[arg-type]

    def _plot_kinds(self) -> dict[str, Callable[[Any], Any]]:
        return super()._plot_kinds() | {"heatmap": self._plot_edges}

    def _plot_edges(self, ax: Any) -> Any:
        ends = np.concatenate([self.source_columns, self.target_columns])
        names = np.concatenate([self.source, self.target])
        return plot_edges(ends, names, self.statistic, self.measure, ax)
