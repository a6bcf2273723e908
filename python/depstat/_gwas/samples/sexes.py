"""The sex of each genotyped sample."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._runtime.options import Array
from .coding import Column, numbered

MALE, FEMALE = 1, 2
_SEXES = dict.fromkeys(("1", "1.0", "m", "male"), MALE) | dict.fromkeys(
    ("2", "2.0", "f", "female"), FEMALE
)


def sexes_of(column: Column) -> Array:
    """MALE, FEMALE or 0."""
    if column.levels is None:
        return np.where(np.isin(column.values, (MALE, FEMALE)), column.values, 0).astype(np.int8)
    codes = [*(_SEXES.get(level.casefold(), 0) for level in column.levels), 0]
    return column.recoded(codes).astype(np.int8)


def is_ambiguous(column: Column) -> bool:
    """Whether it is coded 0 and 1, which may mean either."""
    has_zero = {"0", "0.0"} & {*column.levels} if column.levels else (column.values == 0).any()
    return bool(has_zero) and FEMALE not in sexes_of(column)


def completed_sexes(
    listed: list[Any] | None, covariates: Mapping[str, Column], count: int
) -> tuple[Array, list[str]]:
    """Those of the fam or psam, with its gaps filled from a covariate SEX; and notes."""
    sexes = sexes_of(numbered(listed)) if listed else np.zeros(count, np.int8)
    name = next((name for name in covariates if name.casefold() == "sex"), None)
    if name is None or sexes.all():
        return sexes, []
    more = sexes_of(covariates[name])
    if is_ambiguous(covariates[name]):
        return sexes, [f"{name} is coded 0 and 1, which may mean either, so X and Y do not use it"]
    if (sexes * more == MALE * FEMALE).any():
        return sexes, [f"{name} contradicts the genotypes' file, so X and Y do not use it"]
    filled = np.count_nonzero(more[sexes == 0])
    return sexes | more, [f"{filled:,} sexes are taken from the covariate {name}"] * bool(filled)
