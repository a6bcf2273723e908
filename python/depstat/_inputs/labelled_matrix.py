"""Telling a table of distances from one of features, and finding the column of each of its rows."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from .._runtime.options import Array
from .identity import as_ids, find_ids, repeated_id

#: So many rows, and their columns, decide what a table is.
TRIED = 32
#: What rounding may leave of a row's distance from itself.
ZERO = 1e-12


def _respelt(ids: Sequence[str]) -> list[str]:
    """Alike before and after R makes column names of them: L.1 for L-1, and X7 for 7."""
    return [re.sub(r"^x(?=[\d.])", "", re.sub(r"[\W_]", ".", name.lower())) for name in ids]


def _mirrors(block: Array) -> bool:
    """Whether it is symmetric, in more values than chance would make so. A cell may be bad."""
    above, below = (side[np.triu_indices(len(block), 1)] for side in (block, block.T))
    alike = above[np.isclose(above, below, 1e-4, 0)]
    return 4 * len(alike) > 3 * len(above) and len(np.unique(alike[alike > 0])) > 2


class LabelledMatrix:
    """The rows have `ids`, and `names` is the header, with "" for the columns that hold no data.

    `read` gives some columns' numbers.
    """

    def __init__(
        self, ids: list[str], names: Sequence[str], read: Callable[[Array], Array]
    ) -> None:
        self.ids, self._names, self._read = ids, names, read
        self._data = np.flatnonzero(list(map(bool, names)))
        ours, theirs = as_ids(ids), as_ids(list(names))
        self._columns = find_ids(ours, theirs)
        if self._columns.min() < 0:
            loose = find_ids(_respelt(ours), _respelt(theirs))
            self._columns = np.where(self._columns < 0, loose, self._columns)
        self.holds_distances = self._meets_in_zeros()
        if not self.holds_distances and self._follows_rows():
            self._columns, self.holds_distances = self._data, True

    def _block(self, rows: Array, columns: Array) -> Array:
        return np.asarray(self._read(columns[:TRIED])[rows[:TRIED]], np.float64)

    def _meets_in_zeros(self) -> bool:
        """Whether most of the shorter side is on the other too, and at no distance from itself."""
        rows = np.flatnonzero(self._columns >= 0)
        count = len(np.unique(self._columns[rows]))
        if 2 * count <= max(min(len(self.ids), len(self._data)), 4):
            return False
        block = self._block(rows, self._columns[rows])
        # One bad cell does not turn distances into features.
        if 2 * np.sum(np.abs(block.diagonal()) <= ZERO) <= len(block):
            return False
        # Features may be numbered as the rows are, and be mostly 0.
        is_numbered = all(map(str.isdecimal, _respelt([self.ids[k] for k in rows[:TRIED]])))
        is_whole = count == len(self.ids) == len(self._data) and not block.diagonal().any()
        return not is_numbered or is_whole or _mirrors(block)

    def _follows_rows(self) -> bool:
        """Whether the columns, whatever their names, are those of the rows in order."""
        if len(self.ids) != len(self._data):
            return False
        block = self._block(np.arange(len(self.ids)), self._data)
        return bool((np.abs(block.diagonal()) <= ZERO).all()) and _mirrors(block)

    def columns(self, owner: object) -> Array:
        """That of each row."""
        if len(self.ids) != len(self._data):
            raise ValueError(
                f"{owner} is no square matrix of distances with the same IDs on both axes: it has "
                f"{len(self.ids):,} rows and {len(self._data):,} columns of them"
            )
        if name := repeated_id(self.ids):
            raise ValueError(f"{owner}: the ID {name!r} repeats")
        if self._columns.min() < 0:
            row = self.ids[self._columns.argmin()]
            raise ValueError(f"{owner}: the row {row!r} has no column of its name")
        return self._columns
