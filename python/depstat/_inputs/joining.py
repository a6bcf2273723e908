"""Joining the rows of two tables by their IDs, as text."""

from collections import Counter
from collections.abc import Sequence
from itertools import repeat

import numpy as np

from .._runtime.options import Array


def repeated_id(ids: Sequence[str]) -> str | None:
    """The first that occurs more than once."""
    # Sorting the hashes is quicker than filling a set.
    if np.diff(np.sort(np.fromiter(map(hash, ids), np.int64, len(ids)))).all():
        return None
    return next((name for name, count in Counter(ids).items() if count > 1), None)


def find_ids(wanted: Sequence[str], known: Sequence[str]) -> Array:
    """The position in `known` of each wanted ID, or -1."""
    row_of = dict(zip(known, range(len(known)), strict=True))
    return np.fromiter(map(row_of.get, wanted, repeat(-1)), np.intp, len(wanted))
