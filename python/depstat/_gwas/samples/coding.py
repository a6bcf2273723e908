"""From a joined column to numbers: labels get codes, and PLINK's missing values become NaN."""

import re
import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from ..._inputs.name_lookup import near_duplicates
from ..._inputs.text_columns import FORMATTED_NUMBER, PLAIN_NUMBER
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


def numbered(labels: list[str | None], missing: Collection[str] = ()) -> tuple[Array, list[str]]:
    """Each label's number or NaN, and the labels in that order."""
    present = set(labels)
    levels = sorted(label for label in present if label is not None and label not in missing)
    number_of = dict.fromkeys(present, np.nan) | {label: k for k, label in enumerate(levels)}
    return np.fromiter(map(number_of.__getitem__, labels), float, len(labels)), levels


def _labels(cells: Array, coding: str) -> tuple[Array, list[str]]:
    return numbered(cells.tolist(), () if coding == "literal" else _NO_LABEL)


def _category(name: str, values: Array, levels: list[str]) -> Column:
    sizes = np.bincount(values[~np.isnan(values)].astype(np.intp))
    doubt = near_duplicates(name, levels)
    if not doubt and levels and sizes.min() == 1 < sizes.max():
        doubt = f"in {name!r}, {levels[sizes.argmin()]!r} has one sample; is it misspelt?"
    if doubt:
        warnings.warn(doubt, stacklevel=2)
    return Column(values, levels)


def decoded(name: str, cells: Array, coding: str) -> Column:
    if cells.dtype == object:
        return _category(name, *_labels(cells, coding))
    if coding == "literal" or not (nines := cells == -9).any():
        return Column(cells)
    values = np.where(nines, np.nan, cells)
    if coding == "auto" and (values <= -8).any():
        raise ValueError(f"{name!r} has the value -9 among others that are as low; {_CHOICE}")
    return Column(values, None, [f"{nines.sum():,} values of -9 are read as missing"])


def _worded_trait(name: str, values: Array, levels: list[str]) -> Column:
    words = [level.casefold() for level in levels]
    others = [level for level in levels if level.casefold() not in _CONTROL | _CASE]
    if not others:
        status = np.array([*(word in _CASE for word in words), np.nan])
        return Column(status[np.nan_to_num(values, nan=-1).astype(np.intp)])
    # Unless they are all codes, numbers among the labels were meant as numbers.
    numbers = list(filter(re.compile(FORMATTED_NUMBER).match, levels))
    has_numbers = numbers and not all(level.removeprefix("-").isdecimal() for level in levels)
    if has_numbers or (_CASE.intersection(words) and _CONTROL.intersection(words)):
        word = min(others, key=lambda level: bool(PLAIN_NUMBER.fullmatch(level)))
        raise ValueError(
            f"{name!r} has the text {word[:60]!r} among "
            f"{'numbers' if has_numbers else 'cases and controls'}; correct it, pass it to --na, "
            "or name the trait after --categorical (categorical= in Python)"
        )
    return _category(name, values, levels)


def decoded_trait(name: str, cells: Array, whole: Array, coding: str, *, in_fam: bool) -> Column:
    """It may also hold words for cases and controls, or PLINK's 0, 1 and 2.

    The `whole` column decides, so that a code means the same whoever is genotyped.
    """
    if cells.dtype == object:
        return _worded_trait(name, *_labels(cells, coding))
    column, whole = decoded(name, cells, coding), decoded(name, whole, coding).values
    if coding == "literal" or not (zeros := column.values == 0).any():
        return column
    is_status = (np.isin(whole, (0, 1, 2)) | np.isnan(whole)).all()
    if not is_status or (coding == "auto" and 2 not in whole):
        return column
    if coding == "auto" and not in_fam:
        raise ValueError(
            f"{name!r} has only values among 0, 1 and 2, where 0 may be a code; {_CHOICE}"
        )
    note = f"{zeros.sum():,} values of 0 are read as missing, as in PLINK"
    return Column(np.where(zeros, np.nan, column.values), None, [*column.notes, note])
