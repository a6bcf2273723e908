"""Confidence intervals for the distances of groups from a reference."""

import numpy as np

from .._runtime.options import Array, Doubles
from .._statistics.functional import Functional, sample_labels
from .._statistics.intervals import LEAST_ROWS, interval_of
from .row_groups import RowGroups

#: An interval takes its width from so many rows of the reference for each of the group's, or from
#: at least so many. More would make it at most 6% narrower, and cost their pairs for each group.
REFERENCE_RATIO = 8
REFERENCE_ROWS = 1024


def group_intervals(
    groups: RowGroups, base: Array, chosen: Array, statistic: Doubles, level: float, threads: int
) -> dict[str, Array]:
    """`base` are the reference's rows, and `statistic` the U forms of the `chosen` groups."""
    # The seed is fixed, so that the data alone decide the intervals.
    base = np.random.default_rng(0).permutation(base)
    rows, bounds = groups.layout(chosen)
    ends = np.full((len(statistic), 2), np.nan)
    for k, own in enumerate(np.split(rows, bounds[1:])[:-1]):
        some = base[: max(REFERENCE_RATIO * len(own), REFERENCE_ROWS)]
        if min(sizes := [len(some), len(own)]) >= LEAST_ROWS:
            pooled = groups.part(np.r_[some, own])
            functional = Functional("energy", pooled, sample_labels(sizes), groups.factor)
            ends[k] = interval_of(functional, level, threads, centre=statistic[k])
    return {"low": ends[:, 0], "high": ends[:, 1]}
