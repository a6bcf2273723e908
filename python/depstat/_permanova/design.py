"""The columns of a design, lined up with the rows of the response."""

import warnings
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np

from .._inputs.convert import as_sample, as_strata, is_path
from .._inputs.frames import column_of, frame_library, index_of, names_of, texts_of
from .._inputs.identity import Identity, find_ids, repeated_id
from .._inputs.name_lookup import Names
from .._inputs.sample import Sample
from .._inputs.text_columns import check_text_columns
from .._runtime.options import Array, Data

#: Their name, which is "" for whole numbers that have none, and their values.
Ids: TypeAlias = tuple[str, Data]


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


def _identity(owner: str, named: Sequence[Ids], stored: int) -> Identity:
    names = [name for name, _ in named]
    return Identity(owner, names, lambda k, rows: texts_of(named[k][1], rows), range(stored))


def _is_counter(ids: Data) -> bool:
    return np.array_equal(ids, np.arange(len(ids)))


class Design:
    def __init__(self, design: Data) -> None:
        self._columns = _columns(design)
        self.length = len(as_sample(next(iter(self._columns.values())), "design"))
        self._is_bare = not isinstance(design, Mapping) and np.ndim(design) == 1
        self._is_frame = frame_library(design, tables_only=True) is not None
        indexed = next((c for c in self._columns.values() if hasattr(c, "iloc")), None)
        self._index = None if indexed is None else indexed.index
        self._levels = index_of(design if self._is_frame else indexed)
        self._rows: Array | None = None
        self._key: str | None = None

    def join(self, response: Sample, ids: Ids | None) -> None:
        """By ID, if the response has them and the design too. It may have more rows."""
        # Rows that are only counted pair by position. If the indexes differ, lining up says so.
        if ids is None or (not ids[0] and _is_counter(ids[1])):
            return
        index, stored = response.index, len(self._levels)
        is_aligned = self._index is not None and ids[1] is index and self._index.equals(index)
        if is_aligned and bool(ids[0]) == bool(self._levels[0][0]):
            return
        keys = [*self._levels, *([] if self._is_bare else self._columns.items())]
        if not keys:
            return
        ours, theirs = _identity("X", [ids], 1), _identity("design", keys, stored)
        wanted, every = ours.ids(0), range(len(keys))
        # Row numbers match IDs that are numbers, and would give each a neighbour's row.
        counters = [k for k in every if theirs.counts_rows(k, len(wanted))]
        if is_numbered := ours.counts_rows(0, self.length):
            tiers = [[k for k in counters if not _is_counter(keys[k][1])]]
        else:
            alike = [k for k in every if keys[k][0] == ids[0]]
            each = range(stored), alike, theirs.columns, every
            tiers = [[k for k in tier if k not in counters] for tier in each]
        # scikit-bio numbers the rows that were given no IDs.
        is_default = wanted == list(map(str, range(len(wanted))))
        nearest = np.full(len(wanted), -1)
        for tier in tiers:
            rows = {k: find_ids(wanted, theirs.ids(k)) for k in tier}
            if whole := [k for k in tier if rows[k].min() >= 0]:
                key = whole[0]
                if rivals := [k for k in whole if (rows[k] != rows[key]).any()]:
                    raise ValueError(
                        f"{keys[key][0]!r} and {keys[rivals[0]][0]!r} could each identify the "
                        "rows of design; drop one, or make the other its index"
                    )
                if is_default and tier is tiers[-1] and key >= stored and theirs.ids(key) != wanted:
                    raise ValueError(
                        f"the IDs of X may be row numbers, or those in {keys[key][0]!r}; make that "
                        "column the index of design if they are, and else drop it"
                    )
                for owner, own in ("X", wanted), ("design", theirs.ids(key)):
                    if name := repeated_id(own):
                        raise ValueError(f"the ID {name!r} repeats in {owner}")
                self._rows, response.index = rows[key], None
                self._key = keys[key][0] if key >= stored else None
                return
            nearest = max([nearest, *rows.values()], key=lambda found: int(np.sum(found >= 0)))
        if any(theirs.ids(k) == wanted for k in (range(stored) if is_numbered else counters)):
            return
        by_position = "or pass plain arrays to pair the rows by position"
        has_ids = self._is_frame or stored or theirs.candidates(wanted)
        if is_numbered and has_ids:
            raise ValueError(
                "the index of X may be row numbers, and design has others; select the same rows "
                f"of both, name the index with rename_axis if it holds IDs, {by_position}"
            )
        if not (is_numbered or is_default) and (has_ids or 2 * np.sum(nearest >= 0) > len(wanted)):
            unnamed = ", name an index of whole numbers with rename_axis" * bool(counters)
            raise ValueError(
                f"design has no row with the ID {wanted[int(nearest.argmin())]!r} of X, in its "
                f"index or in a column; add it{unnamed}, {by_position}"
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
