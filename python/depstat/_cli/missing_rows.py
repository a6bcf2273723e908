"""Which columns cost rows, where a row with any missing value is left out."""

from argparse import Namespace
from collections import Counter
from collections.abc import Sequence

import numpy as np

from .._runtime.options import Array, Data
from .console import note, warn

#: Losing a larger share of the rows is a warning, which --quiet does not hide.
TOLERATED = 0.1


class MissingRows:
    def __init__(self) -> None:
        self._lost: Array = np.zeros(1, bool)
        self._counts: Counter[str] = Counter()

    def add(self, values: Data, names: Sequence[str]) -> None:
        """`values` is a dense or sparse matrix, or a polars frame."""
        if hasattr(values, "tocsr"):
            if not np.isnan(values.data).any():
                return
            missing = values.copy()
            missing.data = np.isnan(missing.data)
        elif hasattr(values, "get_columns"):
            columns = values.fill_nan(None).get_columns()
            missing = np.column_stack([series.is_null().to_numpy() for series in columns])
        else:
            missing = values != values
        self._lost = self._lost | (np.ravel(missing.sum(axis=1)) > 0)
        counts = np.ravel(missing.sum(axis=0))
        self._counts |= Counter({names[k]: int(counts[k]) for k in np.flatnonzero(counts).tolist()})

    def report(self, args: Namespace) -> None:
        if not self._counts:
            return
        worst = ", ".join(f"{name[:60]!r} ({n:,})" for name, n in self._counts.most_common(5))
        rest = f" and {len(self._counts) - 5:,} more" if len(self._counts) > 5 else ""
        text = (
            f"{self._lost.sum():,} of {len(self._lost):,} rows for missing values in {worst}{rest}"
        )
        if self._lost.mean() > TOLERATED:
            warn(f"left out {text}; --exclude leaves out a feature instead")
        else:
            note(args, f"Left out {text}")
