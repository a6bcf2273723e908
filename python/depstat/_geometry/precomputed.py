"""Noticing a matrix of distances or kernel values that was passed as plain data."""

import sys
import warnings

import numpy as np

from .._runtime.native import core
from .._runtime.options import Array

#: Of the largest entry, as for a matrix that is declared precomputed.
ROUNDING = 1e-6


def _is_symmetric(matrix: Array) -> bool:
    # One pair of entries rules out almost all data, in less time than a call to the core.
    above, below = matrix.item(0, -1), matrix.item(-1, 0)
    if abs(above - below) > 1e-3 * (abs(above) + abs(matrix.item(0, 1))):
        return False
    try:
        core.check_symmetric(matrix, "", 1)
    except ValueError:
        return False
    return True


def _caller_level() -> int:
    """The `stacklevel` of the nearest frame outside the package, for this function's caller."""
    level, frame = 1, sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("depstat."):
        level, frame = level + 1, frame.f_back
    return level


def warn_if_precomputed(values: Array, name: str, option: str) -> None:
    """For data whose `option`, "metric" or "kernel", was left at its default."""
    shape = values.shape
    if len(shape) < 2 or shape[0] != shape[1] or shape[0] < 3 or not _is_symmetric(values):
        return
    diagonal = values.diagonal().astype(np.float64)
    low, high = float(values.min()), float(values.max())
    # Constants, and the indicators of labels that all differ, are symmetric by nature.
    if low == high or np.count_nonzero(values) == np.count_nonzero(diagonal):
        return
    if np.abs(diagonal).max() <= ROUNDING * max(high, -low):
        kind = "distances"
        advice = " with distances_to_gram of it" if option == "kernel" else ""
    elif option == "kernel" and diagonal.max() >= high * (1 - ROUNDING):
        kind, advice = "kernel values", ""
    else:
        return
    warnings.warn(
        f"the matrix of {name} is square and symmetric, like one of {kind}, but its rows are "
        f'taken as points; pass {option}="precomputed"{advice}, or name a {option} if they are',
        stacklevel=_caller_level(),
    )
