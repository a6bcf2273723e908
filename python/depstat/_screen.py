"""Every column of a table against one variable."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from ._convert import as_sample
from ._geometry import Geometry
from ._native import core
from ._options import (
    Algorithm,
    Array,
    Data,
    Doubles,
    check_algorithm,
    check_choice,
    check_count,
    thread_count,
)
from ._rows import check_enough, check_paired, check_square
from ._variables import METRICS, PRECOMPUTED, Choices, bind, choose


@dataclass(frozen=True, eq=False, repr=False)
class ScreenResult:
    """The score of each column.

    Attributes
    ----------
    statistic : ndarray
    names : ndarray
        The columns' names, or their positions if the table had none.
    columns : ndarray
        Their positions in the table.
    n : ndarray
        The number of rows behind each score.
    measure : str
    """

    statistic: Doubles
    names: Array
    columns: Array
    n: Array
    measure: str

    def __len__(self) -> int:
        return len(self.statistic)

    def top(self, k: int = 10) -> "ScreenResult":
        """The `k` highest scores, best first. Equal scores keep the order of their columns."""
        best = np.argsort(-self.statistic, kind="stable")[: check_count("k", k, least=0)]
        arrays = {key: v[best] for key, v in vars(self).items() if isinstance(v, np.ndarray)}
        return replace(self, **arrays)  # type: ignore[arg-type]

    def to_frame(self) -> Any:
        """A pandas DataFrame with a row for each column."""
        import pandas  # type: ignore[import-untyped]

        index = pandas.Index(self.names, name="name")
        return pandas.DataFrame({"statistic": self.statistic, "n": self.n}, index)

    def __repr__(self) -> str:
        shown = self if len(self) <= 25 else self.top(10)
        names = [str(name) for name in shown.names]
        width = max(map(len, ["name", *names]))
        count = f"{len(self):,} columns" + ("" if shown is self else ", of which the top 10")
        lines = [f"ScreenResult: {count}", f"{'name':{width}}  {self.measure:>9}"]
        lines += [f"{n:{width}}  {s:9.6f}" for n, s in zip(names, shown.statistic, strict=True)]
        return "\n".join(lines)


def screen(
    X: Data,
    y: Data,
    *,
    measure: Literal["dcor", "dcor2_unbiased"] = "dcor",
    metric: Choices = None,
    algorithm: Algorithm = "auto",
    n_threads: int | None = None,
) -> ScreenResult:
    """Score the dependence of `y` on each column of `X`.

    `y` is prepared once, and the columns are shared among threads. `X` is read in place, in any
    order and numeric type.

    Parameters
    ----------
    X : array_like or DataFrame
        One row for each observation, and one column for each feature.
    y : array_like, Series or DataFrame
        Numbers or labels.
    measure : {"dcor", "dcor2_unbiased"}
    metric, algorithm, n_threads
        As in `dcor`. A pair of metrics is for the columns and for `y`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 50))
    >>> screen(X, X[:, 7] ** 2).top(1).names
    array([7])
    """
    threads = thread_count(n_threads)
    unbiased = check_choice("measure", measure, ("dcor", "dcor2_unbiased")) != "dcor"
    check_algorithm(algorithm)
    table, target = as_sample(X, "X"), as_sample(y, "y")
    check_paired([table, target])
    check_enough("X", len(table), 4 if unbiased else 2)
    for_columns, for_target = choose(METRICS, metric, [table, target])
    if not isinstance(for_columns, Geometry):
        raise TypeError("the metric for the columns of X must be a built-in one")
    if for_target is PRECOMPUTED:
        check_square(target, threads)
    target.check_finite(threads)
    columns = bind(METRICS, for_columns, table, None, threads).native
    try:
        scores = core.screen(
            columns,
            bind(METRICS, for_target, target, None, threads).native,
            unbiased,
            algorithm,
            threads,
        )
    except core.NonFiniteError:
        # Checking first would read a large table twice.
        table.check_finite(threads)
        raise
    positions = np.arange(table.width)
    return ScreenResult(
        statistic=scores if unbiased else np.sqrt(scores),
        names=positions if table.column_names is None else np.fromiter(table.column_names, object),
        columns=positions,
        n=np.full(table.width, len(table)),
        measure=measure,
    )
