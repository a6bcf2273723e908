"""What `permanova` returns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._runtime.extras import require
from .._runtime.options import Array, Doubles, check_choice, check_count
from .text_table import aligned_lines

MOST_AXES = 100
FORMATS = {"sum_of_squares": ".6g", "r2": ".5f", "statistic": ".5g"}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PermanovaResult:
    """A table with a row for each term, then "Residual" and "Total". NaN is an empty cell.

    Attributes
    ----------
    terms, df, sum_of_squares : ndarray
    r2 : ndarray
        The share of the total sum of squares.
    statistic : ndarray
        The pseudo-F: the mean square over that of the residual.
    pvalue : ndarray
        For the null hypothesis that the term does not move the centroid.
    spread_pvalue : ndarray
        For the null hypothesis that it does not change the distances from the centroid.
    method : ndarray
        Of `pvalue`: "permutation", "signs" or "spectral".
    n : int
        The number of rows used.
    by : str
    """

    terms: Array
    df: Array
    sum_of_squares: Doubles
    pvalue: Doubles
    spread_pvalue: Doubles
    method: Array
    n: int
    by: str
    _variables: dict[str, Array]
    #: What computes the principal coordinates, or the first two of them.
    _ordination: Callable[[int], tuple[Doubles, Doubles]] | tuple[Doubles, Doubles]

    def __getstate__(self) -> dict[str, Any]:
        """With what a plot needs, and without the data."""
        return vars(self) | {"_ordination": self.principal_coordinates()}

    @property
    def r2(self) -> Doubles:
        return np.asarray(self.sum_of_squares / self.sum_of_squares[-1])

    @property
    def statistic(self) -> Doubles:
        with np.errstate(divide="ignore", invalid="ignore"):
            squares = self.sum_of_squares / self.df
            return np.append(squares[:-2] / squares[-2], [np.nan, np.nan])

    def to_dict(self) -> dict[str, Array]:
        """The columns of the table by name."""
        names = "df", "sum_of_squares", "r2", "statistic", "pvalue", "spread_pvalue"
        return {"term": self.terms} | {name: getattr(self, name) for name in names}

    def to_frame(self) -> Any:
        """The same as a pandas DataFrame, with the terms as its index."""
        return require("pandas", "pandas").DataFrame(self.to_dict()).set_index("term")

    def principal_coordinates(self, n_components: int = 2) -> tuple[Doubles, Doubles]:
        """The rows' places on the leading axes, and each axis's share of the total sum of squares.

        They are computed now, from the `X` that the result refers to. A pickle keeps two.
        """
        if check_count("n_components", n_components) > MOST_AXES:
            raise ValueError(f"n_components is limited to {MOST_AXES}")
        if callable(self._ordination):
            return self._ordination(n_components)
        if n_components > 2:
            raise ValueError("a result that was pickled or copied keeps only two coordinates")
        points, shares = self._ordination
        return points[:, :n_components], shares[:n_components]

    def plot(self, color: str | None = None, *, ax: Any = None) -> Any:
        """Draw the first two principal coordinates. Returns the axes.

        `color` names a variable of the model, by default its first factor.
        """
        from .._plots.ordination import plot_ordination

        if color is None:
            color = min(self._variables, key=lambda name: self._variables[name].dtype != object)
        values = self._variables[check_choice("color", color, self._variables)]
        return plot_ordination(*self.principal_coordinates(), color, values, ax)

    def __repr__(self) -> str:
        columns = self.to_dict()
        cells = {"": [str(name) for name in columns.pop("term")]}
        cells["df"] = [str(df) for df in columns.pop("df")]
        for key, values in columns.items():
            cells[key] = ["" if np.isnan(v) else format(v, FORMATS.get(key, ".3g")) for v in values]
        return "\n".join(aligned_lines(cells))
