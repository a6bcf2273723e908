"""Which rows make two samples differ."""

from typing import NamedTuple

import numpy as np

from .._geometry.variables import KERNELS, METRICS, Choice, pooled_variable
from .._inputs.convert import as_variable
from .._runtime.native import core
from .._runtime.options import Data, Doubles, NanPolicy, thread_count


class Witness(NamedTuple):
    """What `witness` returns: a score for each row of each sample."""

    in_a: Doubles
    in_b: Doubles


def witness(
    a: Data,
    b: Data,
    *,
    metric: Choice = None,
    kernel: Choice = None,
    nan_policy: NanPolicy = "raise",
    n_threads: int | None = None,
) -> Witness:
    """A score for each row, which is high where its own sample is the denser.

    It is the row's mean kernel value with its own sample, less that with the other one. The two
    mean scores add up to `mmd2`. With a `metric` it is the mean distance to the other sample, less
    that to its own, and they add up to `energy_distance`.

    Parameters
    ----------
    a, b : array_like, Series or DataFrame
        Two samples with the same columns.
    metric, kernel : optional
        One of the two, as in `energy_distance` or `mmd2`. The default is the kernel of `mmd2`.
    nan_policy, n_threads
        As in `dcor`. A row that is omitted scores NaN.

    Returns
    -------
    in_a, in_b : ndarray
        In the order of the rows.

    Examples
    --------
    >>> in_a, in_b = witness([0, 1, 2, 3], [0, 1, 2, 3, 10])
    >>> int(in_b.argmax())
    4
    """
    if metric is not None and kernel is not None:
        raise ValueError("pass a metric or a kernel, not both")
    family, choice = (KERNELS, kernel) if metric is None else (METRICS, metric)
    threads = thread_count(n_threads)
    samples = [as_variable(a, "a"), as_variable(b, "b")]
    pooled, rows = pooled_variable(
        family, samples, choice, least=1, nan_policy=nan_policy, threads=threads
    )
    size_a = rows.sizes[0]
    scores = core.witness(pooled.native, size_a, threads)
    if (shifts := pooled.shifts()[0]) is not None:
        scores -= shifts[size_a:].mean() - shifts[:size_a].mean()
    scores[:size_a] *= pooled.factor
    scores[size_a:] *= -pooled.factor
    if rows.kept is not None:
        present, scores = scores, np.full(len(rows.kept), np.nan)
        scores[rows.kept] = present
    return Witness(scores[: len(samples[0])], scores[len(samples[0]) :])
