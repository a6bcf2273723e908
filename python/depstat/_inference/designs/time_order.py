"""Reads the time index of pandas objects."""

import sys
from collections.abc import Sequence

import numpy as np

from ..._features.series import Clock
from ..._inputs.sample import Sample
from ..._runtime.options import Array

#: With gaps that make a series so many times as long as its rows, the rows count as its steps.
SPARSEST = 8


def time_index(samples: Sequence[Sample]) -> Array | None:
    """As counts of its unit, with NaN for a missing time."""
    # Whoever passes such an object has already imported its library.
    if pandas := sys.modules.get("pandas"):
        kinds = pandas.DatetimeIndex | pandas.PeriodIndex | pandas.TimedeltaIndex
        for sample in samples:
            if isinstance(index := sample.index, kinds):
                return np.where(index.isna(), np.nan, index.asi8 - index.asi8.max())
    return None


def runs_one_way(times: Array | None) -> bool:
    if times is None or times[0] == times[-1]:
        return False
    steps = np.diff(times)
    return bool((steps >= 0).all() or (steps <= 0).all())


def chronological(times: Array) -> Array:
    """The order of the rows. That of a series and of its reverse agree, even where times repeat."""
    if times[0] > times[-1] and runs_one_way(times):
        return np.arange(len(times))[::-1]
    return np.argsort(times, kind="stable")


def clock_of(times: Array) -> Clock:
    """Of ascending times. Months, which differ in length, are each one step."""
    steps = np.diff(times)
    if len(moves := np.flatnonzero(steps)) < 2:
        return Clock(np.arange(len(times)))
    usual = np.quantile(steps[moves], 0.5, method="lower")
    ticks = np.cumsum(np.append(0, np.rint(steps / usual).clip(steps > 0)))
    if ticks[-1] > SPARSEST * len(times):
        ticks = np.cumsum(np.append(0, steps > 0))
    return Clock(ticks.astype(np.intp), int(np.median(np.diff(moves))))
