"""Confidence intervals for the population value of a statistic."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._geometry.variables import KERNELS, METRICS, paired_variables, pooled_variable
from .._inputs.convert import as_variable
from .._runtime.native import core
from .._runtime.options import (
    Data,
    check_algorithm,
    check_flag,
    check_number,
    option_name,
    thread_count,
)
from .dependence import cka, dcor, dcor2, dcov, dcov2, hsic
from .estimates import Estimate, estimate, sampling_of
from .functional import Functional
from .margins import lone_row_end, widened
from .spread import spread_of
from .two_sample import energy_distance, mmd2

#: Whether each is normalised, and rooted.
_DEPENDENCE: dict[Callable[..., float], tuple[bool, bool]] = {
    dcor: (True, True),
    dcor2: (True, False),
    dcov: (False, True),
    dcov2: (False, False),
    hsic: (False, False),
    cka: (True, False),
}
_MEASURES: list[Callable[..., float]] = [*_DEPENDENCE, energy_distance, mmd2]

#: Fewer say nothing of a variance.
LEAST_ROWS = 8


class ConfidenceInterval(NamedTuple):
    """What `confidence_interval` returns."""

    low: float
    high: float


def check_level(confidence_level: object) -> float:
    name = option_name("confidence_level")
    if not 0 < (level := check_number(name, confidence_level)) < 1:
        raise ValueError(f"{name} must lie between 0 and 1, not {confidence_level}")
    return level


def interval_of(
    functional: Functional,
    level: float,
    threads: int,
    algorithm: str = "auto",
    known: Estimate | None = None,
    centre: float | None = None,
) -> ConfidenceInterval:
    """`known` is an estimate of the U form, to use in place of the exact one.

    `centre` is the U form of an energy on more rows than these, and so with no greater error.
    """
    if known is None:
        exact, units = core.covariances(functional.x, functional.y, algorithm, threads)
        covariances = np.array(exact)
    else:
        covariances, units = known.covariances, [0.0, 0.0]
    if not (covariances[1:] > 0).all():
        return ConfidenceInterval(0.0, lone_row_end(functional, covariances, level, threads))
    value, gradient = functional.linearised(covariances)
    value = value if known is None else known.value
    spread = spread_of(functional, covariances, gradient, units, threads)
    both = spread, spread._replace(fourth=0.0)
    if functional.kind == "correlation":
        # The spread shrinks towards 1, and that of -log(1 - value) does not.
        rest, unit = max(1 - value, 1e-16), 1.0
        logs = [each.invert(-math.log(rest), level, rest) for each in both]
        own, plain = -np.expm1(-np.maximum(logs, 0))
    else:
        log2_unit = units[0] + (units[1] if functional.kind == "covariance" else -units[1])
        unit = 2.0 ** (log2_unit / 2 if functional.rooted else log2_unit)
        value = value if centre is None else centre / unit
        own, plain = (each.invert(value, level) for each in both)
    most = float(gradient[0]) * math.sqrt(covariances[1]) * math.sqrt(covariances[2])
    shares = np.array([value, *own, plain[1]]) / most
    ends = widened(shares, functional.kind, spread.margins, spread.n, level)
    return ConfidenceInterval(*(functional.presented(most * end) * unit for end in ends))


def confidence_interval(
    measure: Callable[..., float],
    x: Data,
    y: Data,
    *,
    confidence_level: float = 0.95,
    **keywords: Any,
) -> ConfidenceInterval:
    """An interval for the population value of a statistic, from independent rows.

    It surrounds the U-statistic. The V-statistic is biased upwards, and may lie above it.

    Parameters
    ----------
    measure : function
        `dcor`, `dcor2`, `dcov`, `dcov2`, `hsic`, `cka`, `energy_distance` or `mmd2`.
    x, y : array_like, Series or DataFrame
        Its two variables or samples.
    confidence_level : float
        Between 0 and 1.
    **keywords
        Those of the measure, except `weights`. With `atol`, each end moves out by as much.

    Returns
    -------
    low, high : float

    Examples
    --------
    >>> import depstat as ds
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 500))
    >>> low, high = confidence_interval(ds.dcor, x, x + noise)
    >>> 0.5 < low < high < 0.8
    True
    """
    if measure not in _MEASURES:
        names = ", ".join(each.__name__ for each in _MEASURES)
        given = getattr(measure, "__name__", repr(measure))
        raise ValueError(f"measure must be one of depstat's functions {names}, not {given}")
    level = check_level(confidence_level)
    defaults = measure.__kwdefaults__ or {}
    if unknown := [name for name in keywords if name not in defaults]:
        raise TypeError(f"{measure.__name__} has no keyword {unknown[0]!r}")
    options = defaults | keywords
    if options["weights"] is not None:
        raise ValueError("an interval takes no weights: its width depends on what they stand for")
    check_flag("unbiased", options.get("unbiased", False))
    algorithm = check_algorithm(options["algorithm"])
    sampling = sampling_of(options["atol"], options["rng"])
    threads = thread_count(options["n_threads"])
    family = KERNELS if "kernel" in options else METRICS
    choice = options[family.option]
    shared = {"least": LEAST_ROWS, "nan_policy": options["nan_policy"], "threads": threads}
    if measure in _DEPENDENCE:
        (a, b), _ = paired_variables(family, {"x": x, "y": y}, choice, **shared)
        functional = Functional.of_dependence(a, b, *_DEPENDENCE[measure])
    else:
        samples = [as_variable(x, "a"), as_variable(y, "b")]
        pooled, rows = pooled_variable(family, samples, choice, **shared)
        functional = Functional.of_samples(pooled, rows.sizes)
    if (
        sampling
        and algorithm == "auto"
        and (found := estimate(functional, True, sampling, threads))
    ):
        low, high = interval_of(functional, level, threads, known=found)
        most = 1.0 if functional.kind == "correlation" else math.inf
        return ConfidenceInterval(max(low - sampling.atol, 0.0), min(high + sampling.atol, most))
    return interval_of(functional, level, threads, algorithm)
