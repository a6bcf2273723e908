"""PLINK's codes for missing values, which apply where they cannot be data or `coding` says so."""

import warnings
from typing import Literal, TypeAlias

import numpy as np

from ..._runtime.options import Array, Doubles

Coding: TypeAlias = Literal["auto", "plink", "literal"]
CODINGS = ("auto", "plink", "literal")

_NO_LABEL = {"-9", "-9.0", "NONE"}
_CHOICE = "--coding plink reads it as missing, and --coding literal as a value (coding= in Python)"


def without_coded_labels(labels: Array, coding: str) -> Array:
    """With None in place of the labels that mean none."""
    if coding == "literal" or _NO_LABEL.isdisjoint(labels):
        return labels
    return np.array([None if label in _NO_LABEL else label for label in labels], object)


def without_nines(name: str, values: Doubles, coding: str) -> tuple[Doubles, list[str]]:
    """The values, and notes on them."""
    if coding == "literal" or not (nines := np.count_nonzero(values == -9)):
        return values, []
    values = np.where(values == -9, np.nan, values)
    if coding == "auto" and (values <= -8).any():
        raise ValueError(f"{name!r} has the value -9 among others that are as low; {_CHOICE}")
    return values, [f"{nines:,} values of -9 are read as missing"]


def decoded(name: str, values: Doubles, coding: str, from_file: bool) -> tuple[Doubles, list[str]]:
    """The same for a trait, in which 0 beside 1 and 2 is missing too."""
    values, notes = without_nines(name, values, coding)
    if coding != "literal" and np.array_equal(np.unique(values[~np.isnan(values)]), [0, 1, 2]):
        doubt = f"{name!r} has the values 0, 1 and 2, and to PLINK 0 is then missing"
        if coding == "auto" and not from_file:
            raise ValueError(f"{doubt}; {_CHOICE}")
        if coding == "auto":
            warnings.warn(
                f"{doubt}, so it is here; if it is a value, pass --coding literal", stacklevel=2
            )
        values = np.where(values == 0, np.nan, values)
    return values, notes
