"""What each column of a table is: an ID, labels or numbers."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from .._files.tables import FileTable, Labels
from .._inputs.identity import is_id_name, repeated_id
from .._inputs.name_lookup import near_duplicates
from .._runtime.options import Array, Doubles
from .console import warn

BOOLEANS = {"false": False, "true": True}


def _by_value(name: str, labels: Array, values: Doubles) -> Array:
    """Equal numbers take their shortest spelling."""
    # Longer numbers can differ in digits that a double does not hold.
    exact = np.abs(values) < 2**53
    value_of = dict(zip(labels[exact], values[exact].tolist(), strict=True))
    value_of.pop(None, None)
    shortest: dict[float, str] = {}
    spelt = {text: shortest.setdefault(value_of[text], text) for text in sorted(value_of, key=len)}
    if twins := [text for text in spelt if spelt[text] != text]:
        warn(
            f"{name!r} holds both {spelt[twins[0]]!r} and {twins[0]!r}, which count as one label; "
            "name it after --categorical to keep them apart"
        )
    return np.array([spelt.get(label, label) for label in labels], object) if twins else labels


class Roles:
    """A table, the rows of it that are in use, and the roles that the user gave to columns."""

    def __init__(self, table: FileTable, id_name: str | None, categorical: Sequence[str]) -> None:
        self.table = table
        self.rows: Array | slice = slice(None)
        self.id_name = id_name
        self._named_id = [] if id_name is None else [table.find(id_name)]
        self._declared = {k for name in categorical for k in table.lookup.matches(name)}

    @cached_property
    def labelled(self) -> set[int]:
        table = self.table
        worded = np.flatnonzero(table.is_word.any(axis=0)).tolist()
        return {*self._declared, *table.categorical, *table.label_columns(worded)}

    @cached_property
    def _kinds(self) -> tuple[set[int], set[int]]:
        """The columns in which all labels differ, and the columns of booleans."""
        columns = sorted({*self.labelled, *self._padded_numbers()} - self._declared)
        codes, levels = self.table.factorised(columns)
        each = zip(columns, levels, (codes >= 0).sum(axis=0).tolist(), strict=True)
        distinct, booleans = set(), set()
        for k, labels, count in each:
            if labels and all(label.lower() in BOOLEANS for label in labels):
                booleans.add(k)
            elif len(labels) == count > 1:
                distinct.add(k)
        return distinct, booleans - self.table.orders.keys()

    def all_differ(self, column: int) -> bool:
        codes, (levels,) = self.table.factorised([column])
        return len(levels) == int(np.sum(codes >= 0)) > 1

    def holds_booleans(self, column: int) -> bool:
        return column in self._kinds[1]

    def _padded_numbers(self) -> list[int]:
        """Columns of whole numbers whose zeros, as in 001, give them away as IDs."""
        table = self.table
        first = table.values[:20]
        whole = np.flatnonzero((first == np.floor(first)).all(axis=0))
        whole = whole[(np.diff(np.sort(first[:, whole], axis=0), axis=0) != 0).all(axis=0)]
        if not len(written := whole[~np.isin(whole, list(table.numeric))]):
            return []
        least = table.cell_of_each(written, np.nanargmin(table.values[:, written], axis=0))
        return list(written[least.str.contains(r"^0\d+$").to_numpy()].tolist())

    @cached_property
    def ids(self) -> list[int]:
        """The columns that are no features."""
        found = {*self.table.identity.columns, *self._kinds[0]} - self._declared
        return sorted({*self._named_id, *found})

    def key(self, option: str, *, any_one: bool = False) -> int:
        """The column to join by, or with `any_one` to name features by. Its values may repeat."""
        identity = self.table.identity
        if any_one and self.id_name is None and (candidates := identity.candidates()):
            return candidates[0]
        column = identity.key(self.id_name, option)
        real = [k for k in self.ids if not identity.counts_rows(k)]
        if column is None:
            if is_id_name(self.table.names[0]) or (0 in self.labelled and not real):
                return 0
        elif self.id_name is not None or not real or not identity.counts_rows(column):
            return column
        if len(real) != 1:
            raise ValueError(f"{self.table.path} has no evident column of IDs; pass {option} NAME")
        return real[0]

    def row_ids(self, column: int, option: str) -> list[str]:
        """Empty for a row that has none."""
        table = self.table
        ids = table.identity.ids(column)
        if name := repeated_id(ids):
            row = ids.index(name, ids.index(name) + 1)
            raise ValueError(
                f"{table.path}, {table.place(row, column)}: the ID {name!r} repeats; if the IDs "
                f"are in another column, pass {option} NAME"
            )
        return ids

    def factorised(self, columns: Sequence[int]) -> Labels:
        labels = self.table.factorised(columns, self.rows)
        # Many columns share their labels, and one warning serves them all.
        for levels, k in dict(zip(map(tuple, labels.levels), columns, strict=True)).items():
            if doubt := near_duplicates(self.table.names[k], levels):
                warn(doubt)
        return labels

    def labels(self, column: int) -> Array:
        table, name = self.table, self.table.names[column]
        labels = table.labels(column)[self.rows]
        if column not in self.labelled and not table.is_word[self.rows, column].any():
            labels = _by_value(name, labels, table.values[self.rows, column])
        if doubt := near_duplicates(name, labels):
            warn(doubt)
        return labels

    def order(self, column: int) -> list[str] | None:
        return None if column in self._declared else self.table.orders.get(column)

    def numbers(self, columns: Sequence[int]) -> Array:
        advice = (
            "correct it, list it after --na, or name its column after --categorical or --exclude"
        )
        return self.table.numbers(columns, advice, self.rows)
