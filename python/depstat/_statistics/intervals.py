"""Confidence intervals for the population value of a statistic."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._geometry.variables import KERNELS, METRICS, paired_variables, pooled_variable
from .._inputs.convert import as_sample
from .._runtime.native import core
from .._runtime.options import (
    Data,
    Doubles,
    check_algorithm,
    check_flag,
    check_number,
    thread_count,
)
from .dependence import cka, dcor, dcor2, dcov, dcov2, hsic
from .estimates import Estimate, estimate, sampling_of
from .functional import Functional
from .median_influence import median_influence
from .two_sample import energy_distance, mmd2

#: Whether each is normalised, and rooted.
_DEPENDENCE = {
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
#: The rows of a block, whose pairs cost about as much as a sort does.
BLOCK = 128
#: How many rows of the smaller of two samples a block should expect.
RARE_ROWS = 8
#: The weight of the largest possible slope of the variance, against the observed one. This and the
#: factor on the quantile were set by benchmarks/interval_calibration.py.
PRIOR = 0.25
MARGIN = 1.05


class ConfidenceInterval(NamedTuple):
    low: float
    high: float


class _Spread(NamedTuple):
    """What `core.block_influence` found in blocks of `block` rows, of `n` in all."""

    of_rows: list[float]
    of_pairs: float
    n: int
    block: float
    #: A standard error from elsewhere.
    error: float

    def quantile(self, level: float, fewest: int) -> float:
        """Student's, to first order. Where few rows carry the variance, it has few degrees."""
        from statistics import NormalDist

        second, _, fourth = self.of_rows
        kurtosis = fourth / second / second if second > 0 else 0
        z = -NormalDist().inv_cdf((1 - level) / 2)
        return MARGIN * z * (1 + (z * z + 1) / 4 * max(kurtosis / self.n, 4 / fewest))

    def invert(self, value: float, z: float, unit: float = 1.0) -> tuple[float, float]:
        """The values θ that lie within z of their own standard errors from `value`.

        The variance of a U-statistic is 2 ζ₂ / n² + 4 ζ₁ / n. Here ζ₁ vanishes with θ and is at
        most θ √ζ₂, so it is taken to be proportional to θ. The statistic counts in `unit`s.
        """
        n, positive = self.n, max(value, 0)
        of_rows, of_pairs = self.of_rows[0] / unit**2, max(self.of_pairs, 0) / unit**2
        noise = of_pairs / self.block
        reached = positive + PRIOR * math.sqrt(of_pairs) / self.block
        slope = (max(of_rows - noise, 0) + PRIOR * noise) / reached if reached else 0
        shift = 2 * z * z * slope / n
        steady = 2 * of_pairs / (n * (n - 3)) + (self.error / unit) ** 2
        half = math.sqrt(shift * (shift + 2 * positive) + z * z * steady)
        return positive + shift - half, positive + shift + half


def _exact_covariances(
    functional: Functional, algorithm: str, threads: int
) -> tuple[Doubles, list[float]]:
    """The U forms, and the binary logarithms of the two matrices' units."""
    if functional.kind != "energy":
        covariances, units = core.covariances(functional.x, functional.y, algorithm, threads)
        return np.array(covariances), units
    n, in_b = functional.size, int(np.count_nonzero(functional.y[0]))
    energy = core.energy_distance(functional.x, n - in_b, True, None, algorithm, threads)
    labels = 4 * math.perm(n - in_b, 2) * math.perm(in_b, 2) / math.perm(n, 4)
    mantissa, exponent = math.frexp(energy)
    return np.array([mantissa * labels / 2, math.nan, labels]), [exponent, 0]


def interval_of(
    functional: Functional,
    level: float,
    threads: int,
    algorithm: str = "auto",
    known: Estimate | None = None,
) -> ConfidenceInterval:
    """`known` is an estimate of the U form, to use in place of the exact one."""
    covariances, units = (
        _exact_covariances(functional, algorithm, threads)
        if known is None
        else (known.covariances, [0.0, 0.0])
    )
    if not (functional.denominators(covariances) > 0).all():
        return ConfidenceInterval(0.0, 0.0)
    value, gradient = functional.linearised(covariances)
    value = value if known is None else known.value
    n = fewest = functional.size
    if functional.kind == "energy":
        in_b = int(np.count_nonzero(functional.y[0]))
        fewest = 2 * min(in_b, n - in_b)
    count = max(min(n // BLOCK, fewest // (2 * RARE_ROWS)), 1)
    # A fixed shuffle, since rows may come sorted.
    order = (
        functional.shuffled_rows(np.random.default_rng(0))
        if n > BLOCK
        else np.arange(n, dtype=np.uint32)
    )
    medians = [median_influence(functional, s, order, gradient, units, threads) for s in (0, 1)]
    steps = [(median.height, median.edge) for median in medians]
    moments = core.block_influence(
        functional.x, functional.y, order, count, gradient.tolist(), units, steps, threads
    )
    spread = _Spread(*moments, n, n / count, math.hypot(*(median.error for median in medians)))
    z = spread.quantile(level, fewest)
    if functional.kind == "correlation":
        # The spread shrinks towards 1, and that of -log(1 - value) does not.
        rest = max(1 - value, 1e-16)
        ends = spread.invert(-math.log(rest), z, rest)
        return ConfidenceInterval(*(functional.presented(-math.expm1(-max(e, 0))) for e in ends))
    ends = spread.invert(value, z)
    log2_unit = sum(units) / (2 if functional.rooted else 1)
    return ConfidenceInterval(*(functional.presented(end) * 2.0**log2_unit for end in ends))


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
    if not 0 < (level := check_number("confidence_level", confidence_level)) < 1:
        raise ValueError(f"confidence_level must lie between 0 and 1, not {confidence_level}")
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
        samples = [as_sample(x, "a"), as_sample(y, "b")]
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
