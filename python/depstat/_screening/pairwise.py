"""Every column of a table against every other."""

from collections.abc import Sequence
from typing import Any

from .._geometry.variables import Choices
from .._inputs.convert import frame_library
from .._inputs.table import Table
from .._runtime.extras import require
from .._runtime.native import core
from .._runtime.options import Algorithm, Data, NanPolicy
from .._runtime.progress import progress_bar
from .._runtime.resources import check_fits
from .measure import Measure, MeasureName


def pairwise(
    X: Data,
    Y: Data = None,
    *,
    measure: MeasureName = "dcor",
    signed: bool = False,
    adjusted: bool = True,
    metric: Choices = None,
    kernel: Choices = None,
    k: int = 3,
    discrete: bool | Sequence[bool] = False,
    layer: str | None = None,
    obsm: str | None = None,
    nan_policy: NanPolicy = "raise",
    algorithm: Algorithm = "auto",
    progress: bool | None = None,
    n_threads: int | None = None,
) -> Any:
    """The dependence between each column of `X` and each column of `Y`, or of `X` itself.

    Parameters
    ----------
    X, Y : array_like, sparse matrix, DataFrame or AnnData
        `layer` and `obsm` apply to `X`. The other parameters are those of `screen`.
    signed : bool
        Give each value the sign of Pearson's r.
    adjusted : bool
        Lower the score of a pair that lacks rows or has many labels, so that chance adds no more
        to it than to two complete columns of numbers. False gives the single function's values.
    nan_policy : {"raise", "omit"}
        With ``"omit"``, each pair uses the rows where both of its columns have values.

    Returns
    -------
    ndarray or DataFrame
        A row for each column of `X`. It is a data frame if the columns have names. A constant
        column scores 0, and a pair with too few rows NaN.

    Examples
    --------
    >>> import numpy as np
    >>> x = np.arange(-5, 6)
    >>> pairwise(np.column_stack([x, -x]), np.column_stack([x, x**3]), signed=True).round(2)
    array([[ 1.  ,  0.92],
           [-1.  , -0.92]])
    """
    tables = [Table(X, "X", layer, obsm), *([] if Y is None else [Table(Y, "Y", None, None)])]
    samples = [table.sample for table in tables]
    plan = Measure(
        samples,
        measure,
        metric,
        kernel,
        k,
        discrete,
        nan_policy,
        algorithm,
        n_threads,
        adjusted=adjusted,
        signed=signed,
    )
    check_fits(samples[0].width * samples[-1].width, "network() keeps only the strongest pairs")
    first, *second = (plan.bind(table, side) for side, table in enumerate(tables))
    with plan.naming_bad_cells(*tables), progress_bar(progress, "pairwise") as report:
        matrix = core.pairwise(
            first, second[0] if second else None, plan.native, plan.threads, report
        )
    named = [data for data, sample in zip((X, Y), samples, strict=False) if sample.column_names]
    if not named:
        return matrix
    if all(frame_library(data) == "polars" for data in named):
        return type(named[0])(matrix, schema=[str(name) for name in tables[-1].names], orient="row")
    frame = require("pandas", "pandas").DataFrame
    return frame(matrix, tables[0].names.tolist(), tables[-1].names.tolist(), copy=False)
