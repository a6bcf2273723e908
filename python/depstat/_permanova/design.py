"""The columns of a design, lined up with the rows of the response."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._inputs.convert import as_sample, as_strata, is_path
from .._inputs.frames import column_of, frame_library, index_of, names_of, texts_of
from .._inputs.identity import as_ids, find_ids, repeated_id
from .._inputs.name_lookup import Names
from .._inputs.sample import Sample
from .._inputs.text_columns import check_text_columns
from .._runtime.options import Array, Data


def _columns(design: Data) -> dict[str, Data]:
    if is_path(design):
        raise TypeError("design must be a table, not a path; read it with pandas or polars")
    if isinstance(design, Mapping):
        pairs = list(design.items())
    elif frame_library(design, tables_only=True):
        pairs = [(name, column_of(design, k, name)) for k, name in enumerate(names_of(design))]
    elif np.ndim(design) == 2:
        table = design if isinstance(design, np.ndarray) else np.array(design, object)
        pairs = [(f"x{k}", column) for k, column in enumerate(table.T)]
    else:
        pairs = [(getattr(design, "name", None) or "group", design)]
    if not pairs:
        raise ValueError("design has no columns")
    if name := repeated_id([str(name) for name, _ in pairs]):
        raise ValueError(f"design has two columns named {name!r}")
    return {str(name): column for name, column in pairs}


def _is_counter(index: Any) -> bool:
    return index.dtype.kind in "iu" and np.array_equal(index, np.arange(len(index)))


class Design:
    def __init__(self, design: Data) -> None:
        self._columns = _columns(design)
        first = as_sample(next(iter(self._columns.values())), "design")
        self.length, self._index = len(first), first.index
        self._is_bare = not isinstance(design, Mapping) and np.ndim(design) == 1
        self._levels = index_of(design) if hasattr(design, "iloc") else []
        self._rows: Array | None = None
        self._key: str | None = None

    def join(self, response: Sample, ids: list[str] | None) -> None:
        """By ID, if the response has them and the design too. It may have more rows."""
        index = response.index
        if ids is None:
            # Row numbers are no IDs. If they differ, lining the samples up says so.
            if index is None or index.nlevels > 1 or _is_counter(index):
                return
            if self._index is not None and self._index.equals(index):
                return
        wanted = as_ids(ids or list(map(str, index)))
        keys: list[tuple[str | None, Data]] = [] if self._is_bare else [*self._columns.items()]
        # Row numbers in the design would match IDs that are numbers, and give each a neighbour's.
        if self._index is not None and not _is_counter(self._index):
            keys[:0] = [(None, level) for _, level in self._levels or [("", self._index)]]
        nearest = np.full(len(wanted), -1)
        for key, column in keys:
            known = as_ids(texts_of(column, slice(None)))
            rows = find_ids(wanted, known)
            if rows.min() >= 0:
                for owner, own in ("X", wanted), ("design", known):
                    if name := repeated_id(own):
                        raise ValueError(f"the ID {name!r} repeats in {owner}")
                self._rows, self._key, response.index = rows, key, None
                return
            nearest = max(nearest, rows, key=lambda found: int(np.sum(found >= 0)))
        is_numbered = wanted == list(map(str, range(len(wanted))))
        if not is_numbered and (self._index is not None or 2 * np.sum(nearest >= 0) > len(wanted)):
            raise ValueError(
                f"design has no row with the ID {wanted[int(nearest.argmin())]!r} of X, in its "
                "index or in a column; add it, or pass plain arrays to pair the rows by position"
            )

    def _lined_up(self, sample: Sample) -> Sample:
        if self._rows is None:
            return sample
        is_indexed = sample.index is not None and self._index is not None
        if len(sample) != self.length or (is_indexed and not sample.index.equals(self._index)):
            raise ValueError(f"{sample.name} must have the rows of design, in the same order")
        return sample.with_values(sample.values[self._rows])

    def _column(self, name: str) -> Data:
        names = list(self._columns)
        if name not in names:
            near = names[Names(names).find(name, "design")]
            raise ValueError(f"design has no column {name!r}; did you mean {near!r}?")
        return self._columns[name]

    def unused(self, *roles: Data) -> list[str]:
        """The names of the columns that are neither the ID nor named by one of the `roles`."""
        taken = [self._key, *(role for role in roles if isinstance(role, str))]
        return [name for name in self._columns if name not in taken]

    def variable(self, name: str) -> Sample:
        sample = as_sample(self._column(name), "design" if self._is_bare else f"design[{name!r}]")
        if sample.width > 1:
            raise ValueError(f"{sample.name} must be one column")
        check_text_columns(sample, "give it a categorical dtype")
        is_coded = self._is_bare and sample.levels is None and sample.values.dtype.kind in "iu"
        if is_coded and len(np.unique(sample.values)) > 2:
            warnings.warn(
                "design holds whole numbers, which are fitted as one slope; if they name groups, "
                'pass them as text, or with formula="C(...)"',
                stacklevel=4,
            )
        return self._lined_up(sample)

    def labels(self, role: Data, name: str) -> Sample:
        """Strata or clusters: a column's name, or labels for the design's rows."""
        return self._lined_up(
            as_strata(self._column(role) if isinstance(role, str) else role, name)
        )
