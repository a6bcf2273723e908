"""Differences between the distributions of two samples."""

from .._geometry.variables import KERNELS, METRICS, Choice, Family, pooled_variable
from .._inputs.convert import as_variable
from .._runtime.native import core
from .._runtime.options import (
    Algorithm,
    Data,
    NanPolicy,
    Rng,
    check_algorithm,
    check_unbiased,
    thread_count,
)
from .estimates import estimate, sampling_of
from .functional import Functional
from .plain_arrays import plain_statistic


def _discrepancy(
    family: Family,
    a: Data,
    b: Data,
    geometry: Choice,
    unbiased: bool,
    weights: tuple[Data, Data] | None,
    atol: float | None,
    rng: Rng,
    nan_policy: str,
    algorithm: str,
    n_threads: int | None,
) -> float:
    threads = thread_count(n_threads)
    unbiased = check_unbiased(unbiased, weights)
    check_algorithm(algorithm)
    sampling = None if atol is None else sampling_of(atol, rng)
    if weights is None and sampling is None and nan_policy == "raise":
        arguments = unbiased, None, algorithm, threads
        if plain := plain_statistic(family, geometry, a, b, False, arguments):
            return plain[0] * plain[1]
    if weights is not None and not (isinstance(weights, tuple | list) and len(weights) == 2):
        raise ValueError("weights must be a pair: those of a and those of b, either may be None")
    pooled, rows = pooled_variable(
        family,
        [as_variable(a, "a"), as_variable(b, "b")],
        geometry,
        least=2 if unbiased else 1,
        nan_policy=nan_policy,
        threads=threads,
        weights=weights,
    )
    if sampling and algorithm == "auto":
        functional = Functional.of_samples(pooled, rows.sizes)._replace(weights=rows.weights)
        if found := estimate(functional, unbiased, sampling, threads):
            return functional.presented(found.value, signed=unbiased)
    value = core.energy_distance(
        pooled.native, rows.sizes[0], unbiased, rows.weights, algorithm, threads
    )
    return value * pooled.factor


def energy_distance(
    a: Data,
    b: Data,
    *,
    unbiased: bool = False,
    metric: Choice = None,
    weights: tuple[Data, Data] | None = None,
    atol: float | None = None,
    rng: Rng = None,
    nan_policy: NanPolicy = "raise",
    algorithm: Algorithm = "auto",
    n_threads: int | None = None,
) -> float:
    """The energy distance 2 E d(A, B) - E d(A, A') - E d(B, B'), with no root.

    Parameters
    ----------
    a, b : array_like, Series or DataFrame
        Two samples with the same columns. With ``metric="precomputed"``, their rows of the pooled
        distance matrix: ``D[:n]`` and ``D[n:]``.
    unbiased : bool
        Whether to give the U-statistic, which needs 2 rows in each sample and can be negative.
    weights : pair of array_like, optional
        The weights of the rows of `a` and of `b`; either may be None.
    metric, atol, rng, nan_policy, algorithm, n_threads
        As in `dcor`.

    Examples
    --------
    >>> round(energy_distance([0, 1, 3, 6], [2, 5, 9, 14, 20]), 9)
    6.5
    """
    return _discrepancy(
        METRICS, a, b, metric, unbiased, weights, atol, rng, nan_policy, algorithm, n_threads
    )


def mmd2(
    a: Data,
    b: Data,
    *,
    unbiased: bool = False,
    kernel: Choice = None,
    weights: tuple[Data, Data] | None = None,
    atol: float | None = None,
    rng: Rng = None,
    nan_policy: NanPolicy = "raise",
    algorithm: Algorithm = "auto",
    n_threads: int | None = None,
) -> float:
    """The squared maximum mean discrepancy E k(A, A') - 2 E k(A, B) + E k(B, B').

    The default kernel is Gaussian with the pooled median distance as bandwidth, and the delta
    kernel for one column of labels. The other parameters are those of `energy_distance`.

    >>> import depstat as ds
    >>> round(mmd2([0, 1, 3, 6], [2, 5, 9, 14, 20], kernel=ds.Gaussian(5)), 6)
    0.395395
    """
    return _discrepancy(
        KERNELS, a, b, kernel, unbiased, weights, atol, rng, nan_policy, algorithm, n_threads
    )
