"""What the results of many comparisons share: a row for each, ranking and display."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, TypeVar

import numpy as np

from .._runtime.extras import require
from .._runtime.options import Array, Doubles, check_choice, check_count
from .p_values import TEST_FIELDS
from .text_table import aligned_lines

_Result = TypeVar("_Result", bound="RankedResult")


def with_blank_rows(fields: dict[str, Array], present: Array) -> dict[str, Any]:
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
class RankedResult(ABC):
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
    _sort_keys: Doubles | None = None

    #: What the rows are, in the plural.
    _noun: ClassVar[str]

    @abstractmethod
    def _keys(self) -> dict[str, Array]:
        """The columns that name a row."""

    def _notes(self) -> dict[str, Array]:
        return {}

    def _ends(self) -> dict[str, Array]:
        """Of the statistic's confidence interval."""
        return {}

    def _untested(self) -> Array:
        return np.broadcast_to(self._notes().get("reason", "") != "", len(self))

    def __len__(self) -> int:
        return len(self.statistic)

    def _take(self: _Result, rows: Array) -> _Result:
        arrays = {key: v[rows] for key, v in vars(self).items() if isinstance(v, np.ndarray)}
        return replace(self, **arrays)  # type: ignore[arg-type]

    def top(self: _Result, k: int = 10) -> _Result:
        """The `k` strongest, best first. Equals keep their order, and untested rows come last."""
        keys = [self.statistic] if self._sort_keys is None else self._sort_keys.T
        order = np.lexsort([*(-scores for scores in keys[::-1]), self._untested()])
        return self._take(order[: check_count("k", k, least=0)])

    def to_dict(self) -> dict[str, Array]:
        """The columns of the result by name. This needs no other library."""
        tests = {} if self.pvalue is None else {key: getattr(self, key) for key in TEST_FIELDS}
        values = {"statistic": self.statistic, **self._ends(), "n": self.n}
        return self._keys() | values | tests | self._notes()

    def to_frame(self) -> Any:
        """The same as a pandas DataFrame, with the names as its index if each row has one."""
        frame = require("pandas", "pandas").DataFrame(self.to_dict())
        return frame.set_index("name") if "name" in frame else frame

    def plot(self, kind: Literal["ranks", "qq"] = "ranks", *, ax: Any = None) -> Any:
        """Draw the ranked scores, or the p-values against their null quantiles."""
        from .._plots.canvas import axes_for, notice

        kinds = self._plot_kinds()
        draw = kinds[check_choice("kind", kind, kinds)]
        if np.isnan(self.statistic).all():
            return notice(axes_for(ax), f"no {self._noun} to show")
        return draw(ax)

    def _plot_kinds(self) -> dict[str, Callable[[Any], Any]]:
        return {"ranks": self._plot_ranks, "qq": self._plot_qq}

    def _plot_ranks(self, ax: Any) -> Any:
        from .._plots.ranks import plot_ranks

        best = self.top(len(self))
        best = best._take(~np.isnan(best.statistic))
        return plot_ranks(best.statistic, best.qvalue, best._keys(), self.measure, self._noun, ax)

    def _plot_qq(self, ax: Any) -> Any:
        from .._plots.ranks import plot_qq

        if self.pvalue is None or self.qvalue is None or self.neg_log10_pvalue is None:
            raise ValueError("a QQ plot needs p-values, and this result has none")
        # Over all the tests, the largest q-value is the largest p-value.
        if np.fmax.reduce(self.qvalue) > np.fmax.reduce(self.pvalue) * (1 + 1e-12):
            raise ValueError(
                f"a QQ plot needs every test, and this result holds only the strongest {self._noun}"
            )
        logs = np.where(self._untested(), np.nan, self.neg_log10_pvalue)
        return plot_qq(logs, ax, is_upper_bound=self.is_upper_bound)

    def _cells(self) -> dict[str, list[str]]:
        """The table that is printed."""
        columns = {key: [str(name) for name in names] for key, names in self._keys().items()}
        for key, values in {self.measure: self.statistic, **self._ends()}.items():
            columns[key] = [f"{value:.6f}" for value in values]
        if self.pvalue is not None and self.qvalue is not None:
            marks = np.where(np.asarray(self.is_upper_bound), "<=", "")
            for key, values in (("p", self.pvalue), ("q", self.qvalue)):
                columns[key] = [f"{m}{v:.2g}" for m, v in zip(marks, values, strict=True)]
        if any(reasons := self._notes().get("reason", ())):
            columns["reason"] = list(reasons)
        return columns

    def __repr__(self) -> str:
        shown = self if len(self) <= 25 else self.top(10)
        count = f"{len(self):,} {self._noun}" + ("" if shown is self else ", of which the top 10")
        return "\n".join([f"{type(self).__name__}: {count}", *aligned_lines(shown._cells())])


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class NamedResult(RankedResult):
    """Each row has one name, and a reason if it was not tested."""

    names: Array
    reason: Array

    def _keys(self) -> dict[str, Array]:
        return {"name": self.names}

    def _notes(self) -> dict[str, Array]:
        return {"reason": self.reason}
