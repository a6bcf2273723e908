"""What the results of many comparisons share: a row for each, ranking and display."""

import math
import sys
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, TypeVar

import numpy as np

from .._runtime.extras import require
from .._runtime.options import Array, Doubles, check_count
from .test_result import METHODS

_F = TypeVar("_F", bound="Findings")

POOLED = METHODS.index("pooled")
TEST_FIELDS = ("pvalue", "qvalue", "neg_log10_pvalue", "method", "is_upper_bound")


def q_values(pvalues: Doubles, tests: int) -> Doubles:
    """Benjamini and Hochberg's, if the other `tests` have larger p-values."""
    order = np.argsort(pvalues)
    rates = pvalues[order] * tests / np.arange(1, len(order) + 1)
    result = np.empty_like(rates)
    result[order] = np.minimum.accumulate(np.minimum(rates, 1)[::-1])[::-1]
    return result


def from_logs(logs: Doubles) -> tuple[Doubles, Doubles]:
    """The p-values, which are never 0, and their negative logs to base 10."""
    return np.maximum(np.exp(logs), sys.float_info.min), np.abs(logs) / math.log(10)


def p_value_fields(
    outcomes: tuple[Doubles, Array, Array, Doubles], counted: Array, tests: int | None = None
) -> dict[str, Any]:
    """From the core's logs of p-values, routes and bound flags. Only `counted` rows are tests."""
    logs, routes, bounds, _ = outcomes
    pvalue, neg_log10 = from_logs(logs)
    qvalue = pvalue.copy()
    qvalue[counted] = q_values(pvalue[counted], int(counted.sum()) if tests is None else tests)
    method = np.array([*METHODS, ""], object)[np.where(np.isnan(logs), -1, routes.astype(np.intp))]
    values = pvalue, qvalue, neg_log10, method, bounds.astype(bool)
    return dict(zip(TEST_FIELDS, values, strict=True))


def by_evidence(fields: dict[str, Any], *tie_breaks: Doubles) -> Doubles:
    """Merits that rank by p-value, as far down as the p-values can be told apart.

    Any upper bound may hide the smallest of all, so those that are no larger than it tie.
    """
    logs, bounds = fields["neg_log10_pvalue"], fields["is_upper_bound"]
    return np.column_stack([np.minimum(logs, logs[bounds].min(initial=np.inf)), *tie_breaks])


def with_gaps(fields: dict[str, Array], present: Array) -> dict[str, Any]:
    """The same fields with a blank row wherever `present` is False."""
    blanks = {"f": np.nan, "O": ""}
    result = {}
    for key, values in fields.items():
        result[key] = np.full(
            (len(present), *values.shape[1:]), blanks.get(values.dtype.kind, 0), values.dtype
        )
        result[key][present] = values
    return result


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Findings(ABC):
    """Arrays with an entry for each comparison. The last five are None without p-values."""

    statistic: Doubles
    n: Array
    measure: str
    pvalue: Doubles | None = None
    qvalue: Doubles | None = None
    neg_log10_pvalue: Doubles | None = None
    method: Array | None = None
    is_upper_bound: Array | None = None
    #: Columns that rank the rows in place of `statistic`. Each later one breaks the ties.
    _merits: Doubles | None = None

    #: What the rows are, in the plural.
    _rows: ClassVar[str]

    @abstractmethod
    def _keys(self) -> dict[str, Array]:
        """The columns that name a row."""

    def _notes(self) -> dict[str, Array]:
        return {}

    def __len__(self) -> int:
        return len(self.statistic)

    def _take(self: _F, rows: Array) -> _F:
        arrays = {key: v[rows] for key, v in vars(self).items() if isinstance(v, np.ndarray)}
        return replace(self, **arrays)  # type: ignore[arg-type]

    def top(self: _F, k: int = 10) -> _F:
        """The `k` strongest, best first. Equals keep their order, and untested rows come last."""
        merits = [self.statistic] if self._merits is None else self._merits.T
        untested = np.broadcast_to(self._notes().get("reason", "") != "", len(self))
        order = np.lexsort([*(-scores for scores in merits[::-1]), untested])
        return self._take(order[: check_count("k", k, least=0)])

    def to_dict(self) -> dict[str, Array]:
        """The columns of the result by name. This needs no other library."""
        tests = {} if self.pvalue is None else {key: getattr(self, key) for key in TEST_FIELDS}
        return self._keys() | {"statistic": self.statistic, "n": self.n} | tests | self._notes()

    def to_frame(self) -> Any:
        """The same as a pandas DataFrame, with the names as its index if each row has one."""
        frame = require("pandas", "pandas").DataFrame(self.to_dict())
        return frame.set_index("name") if "name" in frame else frame

    def plot(self, kind: Literal["ranks", "qq"] = "ranks", *, ax: Any = None) -> Any:
        """Draw the ranked scores, or the p-values against their null quantiles."""
        from .._plots import plot_findings

        return plot_findings(self, kind, ax)

    def __repr__(self) -> str:
        shown = self if len(self) <= 25 else self.top(10)
        columns = {key: [str(name) for name in names] for key, names in shown._keys().items()}
        columns[self.measure] = [f"{value:.6f}" for value in shown.statistic]
        if shown.pvalue is not None and shown.qvalue is not None:
            marks = np.where(np.asarray(shown.is_upper_bound), "<=", "")
            for key, values in (("p", shown.pvalue), ("q", shown.qvalue)):
                columns[key] = [f"{m}{v:.2g}" for m, v in zip(marks, values, strict=True)]
        if any(reasons := shown._notes().get("reason", ())):
            columns["reason"] = list(reasons)
        cells = [[key, *texts] for key, texts in columns.items()]
        padded = [[text.ljust(max(map(len, column))) for text in column] for column in cells]
        count = f"{len(self):,} {self._rows}" + ("" if shown is self else ", of which the top 10")
        lines = ["  ".join(row).rstrip() for row in zip(*padded, strict=True)]
        return "\n".join([f"{type(self).__name__}: {count}", *lines])
