"""Counting how often each p-value of a scan rejects null variants."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from timing import print_header, print_row

Array = NDArray[Any]

COLUMNS = ("P", "P_ADD", "P_DOM", "P_SPREAD", "P_DCOV")
LEVELS = np.array([0.05, 1e-3, 1e-4, 1e-5])
MOST = np.array([1.1, 1.5, 1.5, 1.5])


def rejections(scan: Any, chosen: Any = slice(None), columns: Sequence[str] = COLUMNS) -> Array:
    """For each column and level, those found and those expected."""
    p = np.array([scan.to_dict()[name][chosen] for name in columns])
    found = np.column_stack([np.count_nonzero(p <= level, axis=1) for level in LEVELS])
    return np.array([found, np.outer(np.count_nonzero(p == p, axis=1), LEVELS)])


def print_levels(*titles: str, columns: Sequence[str] = COLUMNS) -> None:
    print_header(*titles, "variants", *columns)


def report(rounds: Sequence[Array], *titles: str) -> bool:
    """Prints the rates over nominal, and tells whether all keep their limits to three errors.

    A round's variants share a trait, so rounds may differ by more than Poisson counts would.
    """
    found, expected = np.sum(rounds, axis=0)
    excess = [each[0] - each[1] for each in rounds]
    errors = np.sqrt(np.maximum(len(rounds) * np.var(excess, axis=0, ddof=1), expected))
    is_high = (found > MOST * expected + 3 * errors) & (expected >= 5)
    cells = [
        ", ".join(
            f"{f / e:.2f}" + "!" * int(high) for f, e, high in zip(*row, strict=True) if e >= 5
        )
        for row in zip(found, expected, is_high, strict=True)
    ]
    print_row(*titles, f"{expected[0, 0] / LEVELS[0]:,.0f}", *cells)
    return not is_high.any()
