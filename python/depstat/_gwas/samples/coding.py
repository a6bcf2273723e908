"""From a joined column to numbers: labels get codes, and PLINK's missing values become NaN."""

import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from ..._inputs.name_lookup import near_duplicates
from ..._runtime.options import Array

Coding: TypeAlias = Literal["auto", "plink", "literal"]
CODINGS = ("auto", "plink", "literal")

_NO_LABEL = {"-9", "-9.0", "NONE"}
_CHOICE = "--coding plink reads it as missing, and --coding literal as a value (coding= in Python)"
_CONTROL, _CASE = {"control", "unaffected", "no", "false"}, {"case", "affected", "yes", "true"}


@dataclass(frozen=True)
class Column:
    #: NaN where one is missing.
    values: Array
    #: If it holds labels, those that the values are the numbers of.
    levels: list[str] | None = None
    notes: Sequence[str] = ()

    def at(self, rows: Array) -> "Column":
        """With NaN where a row is -1."""
        return replace(self, values=np.append(self.values, np.nan)[rows])

    def recoded(self, codes: Sequence[float]) -> Array:
        """The code of each label, given one for each level and a last for the missing."""
        return np.asarray(np.array(codes)[np.nan_to_num(self.values, nan=-1).astype(np.intp)])


def numbered(labels: list[str | None], missing: Collection[str] = ()) -> Column:
    present = set(labels)
    levels = sorted(label for label in present if label is not None and label not in missing)
    number_of = dict.fromkeys(present, np.nan) | {label: k for k, label in enumerate(levels)}
    return Column(np.fromiter(map(number_of.__getitem__, labels), float, len(labels)), levels)


def _labels(cells: Array, coding: str) -> Column:
    return numbered(cells.tolist(), () if coding == "literal" else _NO_LABEL)


def _category(name: str, column: Column) -> Column:
    levels, values = column.levels or [], column.values
    sizes, doubt = np.bincount(values[~np.isnan(values)].astype(int)), near_duplicates(name, levels)
    if not doubt and levels and sizes.min() == 1 < sizes.max():
        doubt = f"in {name!r}, {levels[sizes.argmin()]!r} has one sample; is it misspelt?"
    if doubt:
        warnings.warn(doubt, stacklevel=2)
    return column


def decoded(name: str, cells: Array, coding: str) -> Column:
    if cells.dtype == object:
        return _category(name, _labels(cells, coding))
    if coding == "literal" or not (nines := cells == -9).any():
        return Column(cells)
    values = np.where(nines, np.nan, cells)
    if coding == "auto" and (values <= -8).any():
        raise ValueError(f"{name!r} has the value -9 among others that are as low; {_CHOICE}")
    return Column(values, None, [f"{nines.sum():,} values of -9 are read as missing"])


def _worded(name: str, column: Column, is_category: bool) -> Column:
    """Cases and controls, if its labels are words for them."""
    words = [level.casefold() for level in column.levels or ()]
    others = [level for level in column.levels or () if level.casefold() not in _CONTROL | _CASE]
    if not others:
        return Column(column.recoded([*(word in _CASE for word in words), np.nan]))
    if not is_category and _CASE.intersection(words) and _CONTROL.intersection(words):
        raise ValueError(
            f"{name!r} has the text {others[0][:60]!r} among cases and controls; correct it, pass "
            "it to --na, or name the trait after --categorical (categorical= in Python)"
        )
    return _category(name, column)


def decoded_trait(
    name: str, cells: Array, coding: str, *, in_fam: bool, is_category: bool
) -> Column:
    """It may also hold words for cases and controls, or PLINK's 0, 1 and 2."""
    if cells.dtype == object:
        return _worded(name, _labels(cells, coding), is_category)
    column = decoded(name, cells, coding)
    zeros, ones, twos = (column.values == code for code in range(3))
    is_status = zeros.any() and (zeros | ones | twos | np.isnan(column.values)).all()
    if coding == "literal" or not is_status or (coding == "auto" and not twos.any()):
        return column
    if coding == "auto" and not in_fam:
        raise ValueError(
            f"{name!r} has only values among 0, 1 and 2, where 0 may be a code; {_CHOICE}"
        )
    note = f"{zeros.sum():,} values of 0 are read as missing, as in PLINK"
    return Column(np.where(zeros, np.nan, column.values), None, [*column.notes, note])
