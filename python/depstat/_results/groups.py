"""What `compare_groups` returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._plots.heat_map import heatmap
from .._runtime.extras import require
from .._runtime.options import Array, Doubles
from .ranked import NamedResult


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ComparisonResult(NamedResult):
    """Each group against the reference, in the order of their labels.

    Attributes
    ----------
    names, statistic, pvalue, qvalue, neg_log10_pvalue, method, is_upper_bound : ndarray
    n : ndarray
        The number of the group's own rows.
    reason : ndarray
        Why a group has NaN, or "".
    low, high : ndarray or None
        With `confidence_level`, an interval for the population value. NaN with under 8 rows.
    reference, n_reference
        The reference's label and its number of rows.
    stratified : bool
        Whether the statistics and p-values are within strata. `top` then ranks by the p-values.
    """

    reference: Any
    n_reference: int
    unbiased: bool
    stratified: bool
    low: Doubles | None = None
    high: Doubles | None = None

    _noun = "groups"

    def _ends(self) -> dict[str, Array]:
        return {} if self.low is None or self.high is None else {"low": self.low, "high": self.high}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GroupMatrix:
    """The statistic between every two groups, in the order of their labels.

    Attributes
    ----------
    statistic : ndarray
        Symmetric, with zeros on the diagonal. A group that is too small has NaN throughout.
    names, n, reason : ndarray
        Each group's label, its number of rows, and why it has NaN or else "".
    """

    statistic: Doubles
    names: Array
    n: Array
    reason: Array
    measure: str

    def __len__(self) -> int:
        return len(self.names)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.statistic, dtype) if copy else np.asarray(self.statistic, dtype)

    def to_dict(self) -> dict[Any, Array]:
        """The names, and then each group's column under its label."""
        # A group may itself be called "name".
        heading = "name"
        while heading in self.names.tolist():
            heading += "_"
        return {heading: self.names} | dict(zip(self.names.tolist(), self.statistic, strict=True))

    def to_frame(self) -> Any:
        """A pandas DataFrame with the names as its index and columns."""
        pandas = require("pandas", "pandas")
        return pandas.DataFrame(self.statistic, pandas.Index(self.names, name="name"), self.names)

    def plot(self, *, ax: Any = None) -> Any:
        """Draw a clustered heat map. Returns the axes."""
        return heatmap(self.statistic, names=self.names, distances=True, label=self.measure, ax=ax)

    def __repr__(self) -> str:
        names = np.array2string(self.names, threshold=12)
        values = np.array2string(self.statistic, precision=4, suppress_small=True, threshold=144)
        return f"GroupMatrix: {self.measure} between {len(self):,} groups\n{names}\n{values}"
