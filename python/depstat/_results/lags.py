"""What `cross_dcor` returns."""

from dataclasses import dataclass
from typing import Any

from .._runtime.extras import require
from .._runtime.options import Array, Doubles


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LagResult:
    """The dependence of x[t] and y[t + lag], at each lag.

    Attributes
    ----------
    lags, statistic : ndarray
        From ``-max_lag`` to `max_lag`, and the distance correlation at each.
    pvalue, neg_log10_pvalue : float
        For the null hypothesis that the two series are independent, over all the lags.
    lag_pvalues : ndarray
        That of each lag alone.
    null_band : ndarray
        What the statistic of one lag stays under 95% of the time, for independent series.
    n : ndarray
        The number of pairs at each lag.
    """

    lags: Array
    statistic: Doubles
    pvalue: float
    neg_log10_pvalue: float
    lag_pvalues: Doubles
    null_band: Doubles
    n: Array

    def to_dict(self) -> dict[str, Array]:
        """The columns of the result by name."""
        columns = {"lag": self.lags, "statistic": self.statistic, "n": self.n}
        return columns | {"pvalue": self.lag_pvalues, "null_band": self.null_band}

    def to_frame(self) -> Any:
        """The same as a pandas DataFrame, with the lags as its index."""
        return require("pandas", "pandas").DataFrame(self.to_dict()).set_index("lag")

    def plot(self, ax: Any = None) -> Any:
        """Draw the statistic at each lag, over the null band. Returns the axes."""
        from .._plots.lags import plot_lags

        ax = plot_lags(self.lags, self.statistic, self.null_band, ax)
        ax.set_title(f"p = {self.pvalue:.3g} over all lags")
        return ax

    def __repr__(self) -> str:
        best = self.statistic.argmax()
        return (
            f"LagResult(strongest lag={self.lags[best]}, statistic={self.statistic[best]:.6g}, "
            f"pvalue={self.pvalue:.3g})"
        )
