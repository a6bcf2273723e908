"""Dependence between two time series at a range of lags."""

import math

import numpy as np

from .._features.linear import Groups
from .._features.maps import Features
from .._features.serial import serial_evidence
from .._features.series import Clock, Series, as_series
from .._geometry.variables import METRICS, PRECOMPUTED, Choices, bind, choose
from .._inputs.convert import as_variable
from .._results.lags import LagResult
from .._results.p_values import from_logs
from .._runtime.native import core
from .._runtime.options import (
    Array,
    Data,
    NanPolicy,
    check_count,
    omits_nan,
    option_name,
    thread_count,
)
from .designs.sources import sample_at, source_of
from .designs.study import Design
from .designs.targets import in_order, warn_of_wandering
from .designs.time_order import chronological, clock_of

#: The null band is the fifth largest of so many shifts.
SHIFTS = 99
LEAST_PAIRS = 4


def _part(series: Series, rows: Array) -> Series:
    parts = series.features.values[..., rows], series.whole[..., rows]
    values, whole = (part - part.mean(axis=2, keepdims=True) for part in parts)
    return series._replace(features=Features(values, series.features.left), whole=whole)


def cross_dcor(
    x: Data,
    y: Data,
    *,
    max_lag: int = 10,
    metric: Choices = None,
    nan_policy: NanPolicy = "raise",
    n_threads: int | None = None,
) -> LagResult:
    """The distance correlation of x[t] and y[t + lag] at each lag, and one test over all lags.

    A peak at a positive lag means that `x` leads. The test is that of ``dcov_test(serial=True)`` at
    each lag, with Bonferroni's correction.

    Parameters
    ----------
    x, y : array_like, Series or DataFrame
        Stationary series, with a row for each step. A time index puts the rows in order.
    max_lag : int
        In rows, on either side.
    nan_policy : {"raise", "omit"}
        A row that is omitted keeps its place in time.
    metric, n_threads
        As in `dcor`.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=300)
    >>> result = cross_dcor(x, np.roll(x, 3) ** 2, max_lag=5)
    >>> int(result.lags[result.statistic.argmax()]), result.pvalue < 1e-6
    (3, True)
    """
    threads, reach = thread_count(n_threads), check_count("max_lag", max_lag, least=0)
    samples = [as_variable(x, "x"), as_variable(y, "y")]
    chosen, design = choose(METRICS, metric, samples), Design(serial=True)
    square = [choice is PRECOMPUTED for choice in chosen]
    rows, study = design.paired(
        samples, least=LEAST_PAIRS, omit=omits_nan(nan_policy), threads=threads, square=square
    )
    times = design.times(samples)
    assert times is not None
    assert study.times is not None
    if len(np.unique(times)) < len(times):
        raise ValueError("the time index repeats a time, so a lag has no meaning; aggregate first")
    order = chronological(study.times)
    steps = np.searchsorted(np.sort(times), study.times[order])
    sides = list(zip(chosen, rows.samples, strict=True))

    def correlation(*each: Array) -> float:
        a, b = (
            bind(METRICS, choice, sample_at(sample, choice, order[own]), None, threads).native
            for (choice, sample), own in zip(sides, each, strict=True)
        )
        return core.dependence(a, b, True, True, False, None, "auto", threads)

    clock, whole = clock_of(study.times, study.dates, order), Groups(rows.n)
    a, b = (
        as_series(in_order(source_of(METRICS, *side, threads, k).features(whole), order), clock)
        for k, side in enumerate(sides)
    )
    statistic, logs, counts = [], [], []
    for lag in range(-reach, reach + 1):
        _, first, second = np.intersect1d(steps + lag, steps, True, True)
        if len(first) < LEAST_PAIRS:
            raise ValueError(
                f"too few rows: a lag of {abs(lag)} leaves {len(first)} pairs, and this needs "
                f"{LEAST_PAIRS}; lower {option_name('max_lag')}"
            )
        statistic.append(correlation(first, second))
        pairs = _part(a, first), _part(b, second)
        logs.append(serial_evidence(*pairs, Clock(clock.ticks[first])).log_p[0])
        counts.append(len(first))
    if a.wanders[0] and b.wanders[0]:
        warn_of_wandering("the series")
    # Followed by its mirror image, a series can be shifted all the way round without a break.
    places = np.arange(rows.n)
    mirrored = np.append(places, places[::-1])
    shifts = np.linspace(0.25, 1.75, SHIFTS) * rows.n
    null = sorted(correlation(places, np.roll(mirrored, int(k))[: rows.n]) for k in shifts)
    pvalue, neg_log10 = from_logs(np.array(min(0, min(logs) + math.log(len(logs)))))
    return LagResult(
        lags=np.arange(-reach, reach + 1),
        statistic=np.array(statistic),
        pvalue=float(pvalue),
        neg_log10_pvalue=float(neg_log10),
        lag_pvalues=from_logs(np.array(logs))[0],
        null_band=np.minimum(null[-5] * np.sqrt(rows.n / np.array(counts)), 1),
        n=np.array(counts),
    )
