"""What each column of a table is: an ID, labels or numbers."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from .._files.cells import ID_NAME
from .._files.tables import FileTable
from .._inputs.joining import repeated_id
from .._inputs.name_lookup import folded
from .._runtime.options import Array, Doubles
from .console import warn

BOOLEANS = {"false": False, "true": True}


def _warn_of_near_duplicates(name: str, labels: Array) -> None:
    # Not an error, since AA, Aa and aa are three genotypes.
    seen: dict[str, str] = {}
    for label in filter(None, dict.fromkeys(labels)):
        plain = folded(label).rstrip(".\0").removesuffix(".0")
        if (twin := seen.setdefault(plain, label)) != label:
            warn(f"{name!r} holds both {twin!r} and {label!r}, which count as different labels")
            return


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

    def __init__(self, table: FileTable, id_column: int | None, categorical: Sequence[str]) -> None:
        self.table = table
        self.rows: Array | slice = slice(None)
        self._named_id = id_column
        self._declared = {k for name in categorical for k in table.lookup.matches(name)}

    @cached_property
    def labelled(self) -> set[int]:
        worded = np.flatnonzero(self.table.is_word.any(axis=0)).tolist()
        return self._declared | set(filter(self.table.holds_labels, worded))

    def all_differ(self, column: int) -> bool:
        present = [label for label in self.table.labels(column) if label is not None]
        return len(set(present)) == len(present) > 1

    def _numbered_ids(self) -> list[int]:
        """Columns of whole numbers whose name, or zeros as in 001, give them away."""
        table = self.table
        first = table.values[:20]
        whole = np.flatnonzero((first == np.floor(first)).all(axis=0))
        whole = whole[(np.diff(np.sort(first[:, whole], axis=0), axis=0) != 0).all(axis=0)]
        named = [k for k in whole.tolist() if ID_NAME.fullmatch(table.names[k])]
        if not len(written := whole[~np.isin(whole, list(table.typed))]):
            return named
        least = table.cells(np.nanargmin(table.values[:, written], axis=0), written)
        return [*named, *written[least.str.contains(r"^0\d+$").to_numpy()].tolist()]

    @cached_property
    def ids(self) -> list[int]:
        """The columns that name rows, the likeliest first."""
        given = [] if self._named_id is None else [self._named_id]
        unnamed = [0] if not self.table.names[0] and any(self.table.text(0)) else []
        suspects = sorted({*self.labelled, *self._numbered_ids()} - self._declared)
        return list(dict.fromkeys([*given, *unnamed, *filter(self.all_differ, suspects)]))

    def key(self, option: str) -> int:
        """The column to join by, or to name features by. Its values may still repeat."""
        if self._named_id is not None:
            return self._named_id
        names = self.table.names
        evident = [k for k in self.ids if k == 0 or ID_NAME.fullmatch(names[k])]
        first = [0] if 0 in self.labelled or ID_NAME.fullmatch(names[0]) else []
        if not (candidates := [*evident, *first, *self.ids]):
            raise ValueError(f"{self.table.path} has no evident column of IDs; pass {option} NAME")
        return candidates[0]

    def row_ids(self, option: str) -> list[str]:
        """Empty for a row that has none."""
        table, column = self.table, self.key(option)
        ids = table.text(column)
        if name := repeated_id(list(filter(None, ids))):
            row = ids.index(name, ids.index(name) + 1)
            raise ValueError(
                f"{table.path}, {table.place(row, column)}: the ID {name!r} repeats; if the IDs "
                f"are in another column, pass {option} NAME"
            )
        return ids

    def labels(self, column: int) -> Array:
        table, name = self.table, self.table.names[column]
        labels = np.array(table.labels(column), object)[self.rows]
        if column not in self._declared and not table.is_word[self.rows, column].any():
            labels = _by_value(name, labels, table.values[self.rows, column])
        _warn_of_near_duplicates(name, labels)
        return labels

    def order(self, column: int) -> list[str] | None:
        return None if column in self._declared else self.table.orders.get(column)

    def holds_booleans(self, column: int) -> bool:
        if column in self._declared or column in self.table.orders:
            return False
        words = {label.lower() for label in set(self.table.labels(column)) if label is not None}
        return bool(words) and words <= BOOLEANS.keys()

    def numbers(self, columns: Sequence[int]) -> Array:
        advice = (
            "correct it, list it after --na, or name its column after --categorical or --exclude"
        )
        return self.table.numbers(columns, advice, self.rows)
