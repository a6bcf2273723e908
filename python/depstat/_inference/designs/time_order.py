"""Reads the time index of pandas objects."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._features.seasons import seasons_of
from ..._features.series import Clock
from ..._inputs.sample import Sample
from ..._runtime.options import Array

#: With gaps that make a series so many times as long as its rows, the rows count as its steps.
SPARSEST = 8


def _index(samples: Sequence[Sample]) -> Any:
    # Whoever passes such an object has already imported its library.
    if pandas := sys.modules.get("pandas"):
        kinds = pandas.DatetimeIndex | pandas.PeriodIndex | pandas.TimedeltaIndex
        for sample in samples:
            if isinstance(sample.index, kinds):
                return sample.index
    return None


def time_index(samples: Sequence[Sample]) -> Array | None:
    """As counts of its unit, with NaN for a missing time."""
    if (index := _index(samples)) is None:
        return None
    return np.where(index.isna(), np.nan, index.asi8 - index.asi8.max())


def local_dates(samples: Sequence[Sample]) -> Array | None:
    """What the calendar and the clock on the wall showed, if the time index says."""
    index = _index(samples)
    if hasattr(index, "tz"):
        return np.asarray(index.tz_localize(None), "M8[s]")
    # Before pandas 3, a period far from the present has no timestamp.
    if hasattr(index, "to_timestamp") and 1678 < index.min().year <= index.max().year < 2262:
        return np.asarray(index.to_timestamp(), "M8[s]")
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


def clock_of(times: Array, dates: Array | None, order: Array) -> Clock:
    """Of the rows in chronological `order`. Months, which differ in length, are each one step."""
    steps = np.diff(times[order])
    if len(moves := np.flatnonzero(steps)) < 2:
        return Clock(np.arange(len(times)))
    usual = np.quantile(steps[moves], 0.5, method="lower")
    ticks = np.cumsum(np.append(0, np.rint(steps / usual).clip(steps > 0)))
    if ticks[-1] > SPARSEST * len(times):
        ticks = np.cumsum(np.append(0, steps > 0))
    seasons = () if dates is None else seasons_of(dates[order])
    return Clock(ticks.astype(np.intp), int(np.median(np.diff(moves))), seasons)
