"""The outcome of a hypothesis test."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._runtime.native import core
from .._runtime.options import Doubles

#: The core's routes, that of a network's pooled null, and those of the study designs.
METHODS = (*core.route_names, "pooled", "conditional", "clustered", "serial")


@dataclass(frozen=True, eq=False, repr=False)
class TestResult:
    """The outcome of a hypothesis test.

    Attributes
    ----------
    statistic : float
    pvalue : float
        Never 0: below 2.2e-308 it stays there, and `neg_log10_pvalue` goes on.
    neg_log10_pvalue : float
    method : str
        What gave the p-value: "exact", "permutation", "spectral", "splitting" or "bound", on many
        rows "low-rank" or "subsample", or for a study design "conditional", "clustered" or
        "serial".
    n : int
        The number of rows used, over all samples.
    standard_error : float
        The Monte Carlo standard error of `pvalue`; 0 if nothing was drawn at random.
    is_upper_bound : bool
        Whether the default method stopped short, so that the true p-value may be far smaller.
    n_resamples : int
        The number of whole permutations drawn or listed.
    null_distribution : ndarray or None
        The statistic under each of them, where they gave the p-value.
    is_estimate : bool
        Whether `statistic` comes from only a part of the pairs of rows.
    bandwidth : float, tuple or None
        With ``multiscale=True``, the one that gave the result; for `hsic_test`, those of x and y.
    """

    # Keeps pytest from collecting the class in users' test modules.
    __test__ = False

    statistic: float
    pvalue: float
    neg_log10_pvalue: float
    method: str
    n: int
    standard_error: float
    is_upper_bound: bool
    n_resamples: int
    null_distribution: Doubles | None
    is_estimate: bool = False
    bandwidth: float | tuple[float | None, ...] | None = None
    _spectral: tuple[float, Doubles, Doubles] | None = None

    @property
    def null_curve(self) -> Doubles | None:
        """Values of the statistic and their density, as two rows, if the spectral shape holds."""
        if self._spectral is None:
            return None
        mean, weights, degrees = self._spectral
        unit = weights.max()
        weights = weights / unit
        deviation = math.sqrt(2 * (degrees * weights**2).sum())
        edges = np.linspace(max(-weights @ degrees, -4 * deviation), 7 * deviation, 301)
        tails = np.exp([core.chi_square_log_tail(weights, degrees, edge) for edge in edges])
        centres = mean + unit * (edges[1:] + edges[:-1]) / 2
        return np.array([centres, np.maximum(-np.diff(tails), 0) / (unit * np.diff(edges))])

    def plot(self, ax: Any = None) -> Any:
        """Draw the statistic against its null distribution. Returns the axes."""
        from .._plots.null import plot_null

        hint = 'This p-value came without a null distribution.\nmethod="permutation" gives one.'
        if self.method in ("clustered", "serial"):
            hint = "This p-value comes from features, whose null is on another scale."
        # So it is with a constant variable, for which no method draws any.
        hint = "No permutation gives less." if self.pvalue == 1 else hint
        ax = plot_null(self.statistic, self.null_distribution, self.null_curve, hint, ax)
        ax.set_title(f"p {self._pvalue_text(' ')} ({self.method}, n = {self.n:,})")
        return ax

    def _pvalue_text(self, gap: str = "") -> str:
        shown = f"{self.pvalue:.3g}"
        if self.neg_log10_pvalue > 300:
            power = math.ceil(self.neg_log10_pvalue)
            shown = f"{10 ** (power - self.neg_log10_pvalue):.2g}e-{power}"
        if self.standard_error and not self.is_upper_bound:
            shown += f" ± {self.standard_error:.2g}"
        return ("<=" if self.is_upper_bound else "=") + gap + shown

    def __repr__(self) -> str:
        notes = ", is_estimate=True" if self.is_estimate else ""
        if self.bandwidth is not None:
            both = self.bandwidth if isinstance(self.bandwidth, tuple) else (self.bandwidth,)
            shown = ", ".join("None" if each is None else f"{each:.3g}" for each in both)
            notes += f", bandwidth=({shown})" if len(both) > 1 else f", bandwidth={shown}"
        return (
            f"TestResult(statistic={self.statistic:.6g}, pvalue{self._pvalue_text()}, "
            f"method={self.method!r}, n={self.n}{notes})"
        )
