"""Dependence between variables that are observed on the same rows."""

import math
from collections.abc import Sequence

from .._geometry.variables import (
    KERNELS,
    METRICS,
    Choices,
    Family,
    paired_variables,
)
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


def _dependence(
    family: Family,
    x: Data,
    y: Data,
    geometry: Choices,
    normalised: bool,
    rooted: bool,
    unbiased: bool,
    weights: Data,
    atol: float | None,
    rng: Rng,
    nan_policy: str,
    algorithm: str,
    n_threads: int | None,
) -> float:
    threads = thread_count(n_threads)
    sampling = None if atol is None else sampling_of(atol, rng)
    is_usual = type(unbiased) is bool and nan_policy == "raise" and algorithm == "auto"
    if weights is None and sampling is None and is_usual:
        arguments = normalised, rooted, unbiased, None, algorithm, threads
        if plain := plain_statistic(family, geometry, x, y, True, arguments):
            value, factor = plain
            return value if normalised else value * (factor if rooted else factor * factor)

    unbiased = check_unbiased(unbiased, weights)
    check_algorithm(algorithm)
    (a, b), rows = paired_variables(
        family,
        {"x": x, "y": y},
        geometry,
        least=4 if unbiased else 2,
        nan_policy=nan_policy,
        threads=threads,
        weights=weights,
    )
    if sampling and algorithm == "auto":
        functional = Functional.of_dependence(a, b, normalised, rooted)._replace(
            weights=rows.weights
        )
        if found := estimate(functional, unbiased, sampling, threads):
            return functional.presented(found.value, signed=unbiased)
    value = core.dependence(
        a.native, b.native, normalised, rooted, unbiased, rows.weights, algorithm, threads
    )
    factor = 1.0 if normalised else a.factor * b.factor
    return value * (math.sqrt(factor) if rooted else factor)


def dcov(
    x: Data,
    y: Data,
    *,
    metric: Choices = None,
    weights: Data = None,
    atol: float | None = None,
    rng: Rng = None,
    nan_policy: NanPolicy = "raise",
    algorithm: Algorithm = "auto",
    n_threads: int | None = None,
) -> float:
    """Distance covariance: the root of the V-statistic `dcov2`. The parameters are those of `dcor`.

    >>> round(dcov([0, 1, 3, 6, 10, 15], [2, 0, 5, 1, 9, 7]), 6)
    2.628195
    """
    return _dependence(
        METRICS,
        x,
        y,
        metric,
        False,
        True,
        False,
        weights,
        atol,
        rng,
        nan_policy,
        algorithm,
        n_threads,
    )


def dcor(
    x: Data,
    y: Data,
    *,
    metric: Choices = None,
    weights: Data = None,
    atol: float | None = None,
    rng: Rng = None,
    nan_policy: NanPolicy = "raise",
    algorithm: Algorithm = "auto",
    n_threads: int | None = None,
) -> float:
    """Distance correlation, in [0, 1]: the root of the V-statistic `dcor2`.

    Parameters
    ----------
    x, y : array_like, Series or DataFrame
        One row for each observation, and any number of columns: numbers, times or labels.
    metric : str, Metric or callable, or a pair of them, optional
        A name, an object, ``"precomputed"``, or a function ``f(A, B)`` that returns the matrix of
        distances between two blocks of rows. The default is Euclidean for numbers, booleans and
        the ranks of ordered categories. For labels it is the root of the number of columns that
        differ, and for labels beside numbers the root of Gower's distance.
    weights : array_like, optional
        A weight for each row. Whole numbers act like repeated rows.
    atol : float, optional
        Allows an estimate, which lies this near the exact value in 99 runs of 100. The result is
        exact where that is quicker, and with an `algorithm` of your choice.
    rng : int or numpy.random.Generator, optional
        Seeds that estimate.
    nan_policy : {"raise", "omit"}
        Whether a row with a missing value is an error, or is dropped.
    algorithm : {"auto", "sorted", "pairs"}
        Forces the O(n log n) or the O(n²) route.
    n_threads : int, optional
        The default is OpenMP's current setting. It never changes the result.

    Returns
    -------
    float
        0 if either variable is constant.

    Examples
    --------
    >>> round(dcor([0, 1, 3, 6, 10, 15], [2, 0, 5, 1, 9, 7]), 6)
    0.803272
    """
    return _dependence(
        METRICS,
        x,
        y,
        metric,
        True,
        True,
        False,
        weights,
        atol,
        rng,
        nan_policy,
        algorithm,
        n_threads,
    )


def dcov2(
    x: Data,
    y: Data,
    *,
    unbiased: bool = False,
    metric: Choices = None,
    weights: Data = None,
    atol: float | None = None,
    rng: Rng = None,
    nan_policy: NanPolicy = "raise",
    algorithm: Algorithm = "auto",
    n_threads: int | None = None,
) -> float:
    """Squared distance covariance.

    ``unbiased=True`` gives the U-statistic, which needs 4 rows and can be negative. The other
    parameters are those of `dcor`.

    >>> round(9 * dcov2([0, 1, 3, 6, 10, 15], [2, 0, 5, 1, 9, 7], unbiased=True), 9)
    44.0
    """
    return _dependence(
        METRICS,
        x,
        y,
        metric,
        False,
        False,
        unbiased,
        weights,
        atol,
        rng,
        nan_policy,
        algorithm,
        n_threads,
    )


def dcor2(
    x: Data,
    y: Data,
    *,
    unbiased: bool = False,
    metric: Choices = None,
    weights: Data = None,
    atol: float | None = None,
    rng: Rng = None,
    nan_policy: NanPolicy = "raise",
    algorithm: Algorithm = "auto",
    n_threads: int | None = None,
) -> float:
    """Squared distance correlation: dcov2(x, y) / sqrt(dcov2(x, x) * dcov2(y, y)).

    ``unbiased=True`` gives the bias-corrected form, in [-1, 1]. The other parameters are those of
    `dcor`.

    >>> round(dcor2([0, 1, 3, 6, 10, 15], [2, 0, 5, 1, 9, 7], unbiased=True), 6)
    0.469362
    """
    return _dependence(
        METRICS,
        x,
        y,
        metric,
        True,
        False,
        unbiased,
        weights,
        atol,
        rng,
        nan_policy,
        algorithm,
        n_threads,
    )


def hsic(
    x: Data,
    y: Data,
    *,
    unbiased: bool = False,
    kernel: Choices = None,
    weights: Data = None,
    atol: float | None = None,
    rng: Rng = None,
    nan_policy: NanPolicy = "raise",
    algorithm: Algorithm = "auto",
    n_threads: int | None = None,
) -> float:
    """The Hilbert-Schmidt independence criterion, tr(KHLH) / n².

    `kernel` takes the same forms as the `metric` of `dcor`. The default is Gaussian with each
    variable's median distance as bandwidth, and the delta kernel for one column of labels. The
    other parameters are those of `dcov2`.

    >>> round(hsic([0, 1, 3, 6, 10, 15], [2, 0, 5, 1, 9, 7]), 6)
    0.05338
    """
    return _dependence(
        KERNELS,
        x,
        y,
        kernel,
        False,
        False,
        unbiased,
        weights,
        atol,
        rng,
        nan_policy,
        algorithm,
        n_threads,
    )


def cka(
    x: Data,
    y: Data,
    *,
    unbiased: bool = False,
    kernel: Choices = None,
    weights: Data = None,
    atol: float | None = None,
    rng: Rng = None,
    nan_policy: NanPolicy = "raise",
    algorithm: Algorithm = "auto",
    n_threads: int | None = None,
) -> float:
    """Centred kernel alignment: hsic(x, y) / sqrt(hsic(x, x) * hsic(y, y)).

    The parameters are those of `hsic`.

    >>> round(cka([1, 2, 3, 4], [10, 20, 30, 40], kernel="linear"), 9)
    1.0
    """
    return _dependence(
        KERNELS,
        x,
        y,
        kernel,
        True,
        False,
        unbiased,
        weights,
        atol,
        rng,
        nan_policy,
        algorithm,
        n_threads,
    )


def _partial(
    data: dict[str, Data],
    metric: Choices,
    normalised: bool,
    nan_policy: str,
    algorithm: str,
    n_threads: int | None,
) -> float:
    threads = thread_count(n_threads)
    check_algorithm(algorithm)
    (x, y, z), _ = paired_variables(
        METRICS, data, metric, least=4, nan_policy=nan_policy, threads=threads
    )
    value = core.partial_dependence(x.native, y.native, z.native, normalised, algorithm, threads)
    return value if normalised else value * x.factor * y.factor


def partial_dcov(
    x: Data,
    y: Data,
    z: Data,
    *,
    metric: Choices = None,
    nan_policy: NanPolicy = "raise",
    algorithm: Algorithm = "auto",
    n_threads: int | None = None,
) -> float:
    """Partial distance covariance of `x` and `y`, with `z` projected out.

    It is U-centred, has no root and can be negative. Zero does not mean conditional independence.
    `metric` is one for all three variables, or one each; the rest is as in `dcor`.

    >>> round(partial_dcov([0, 1, 3, 6, 10, 15], [2, 0, 5, 1, 9, 7], [1, 4, 2, 8, 5, 7]), 6)
    5.862672
    """
    return _partial({"x": x, "y": y, "z": z}, metric, False, nan_policy, algorithm, n_threads)


def partial_dcor(
    x: Data,
    y: Data,
    z: Data,
    *,
    metric: Choices = None,
    nan_policy: NanPolicy = "raise",
    algorithm: Algorithm = "auto",
    n_threads: int | None = None,
) -> float:
    """The normalised `partial_dcov`, in [-1, 1]. It is 0 if `z` leaves nothing of `x` or `y`.

    >>> round(partial_dcor([0, 1, 3, 6, 10, 15], [2, 0, 5, 1, 9, 7], [1, 4, 2, 8, 5, 7]), 6)
    0.641708
    """
    return _partial({"x": x, "y": y, "z": z}, metric, True, nan_policy, algorithm, n_threads)


def numbered(noun: str, arguments: Sequence[Data]) -> dict[str, Data]:
    if len(arguments) < 2:
        raise TypeError(f"this needs at least two {noun}s, each as its own argument")
    return {f"{noun} {k + 1}": data for k, data in enumerate(arguments)}


def joint_hsic(
    *variables: Data,
    kernel: Choices = None,
    weights: Data = None,
    nan_policy: NanPolicy = "raise",
    n_threads: int | None = None,
) -> float:
    """dHSIC: how far two or more variables are from mutual independence.

    `kernel` is one for all variables, or one each; the rest is as in `hsic`, which it equals for
    two variables.

    >>> x, y = [False, False, True, True], [False, True, False, True]
    >>> joint_hsic(x, y), joint_hsic(x, y, [a != b for a, b in zip(x, y)])
    (0.0, 0.125)
    """
    threads = thread_count(n_threads)
    bound, rows = paired_variables(
        KERNELS,
        numbered("variable", variables),
        kernel,
        least=2,
        nan_policy=nan_policy,
        threads=threads,
        weights=weights,
    )
    natives = [variable.native for variable in bound]
    if len(bound) == 2:
        value = core.dependence(
            natives[0], natives[1], False, False, False, rows.weights, "auto", threads
        )
    else:
        value = core.joint_hsic(natives, [v.shifts() for v in bound], rows.weights, threads)
    return value * math.prod(variable.factor for variable in bound)
