"""Between copies of an allele, the dosages of a block, and calls."""

import numpy as np

from ..._runtime.native import core
from ..._runtime.options import Array
from .source import DOSAGE_UNIT, NO_DOSAGE

#: plink2's default: a dosage that is further from a whole number has no call.
CALL_DISTANCE = DOSAGE_UNIT // 10


def as_dosages(copies: Array) -> Array:
    """NaN is a missing call."""
    units = np.rint(copies * np.float32(DOSAGE_UNIT))
    if (is_outside := (units < 0) | (units > 2 * DOSAGE_UNIT)).any():
        raise ValueError(f"{copies[is_outside][0]:g} is no allele count or dosage from 0 to 2")
    return np.asarray(np.fmin(units, NO_DOSAGE).astype(np.uint16, order="C"))


def hard_called(dosages: Array) -> Array:
    """Packed calls, from a row of dosages for each variant."""
    shifted = dosages + np.uint16(CALL_DISTANCE)
    calls = (shifted // DOSAGE_UNIT).astype(np.int8)
    calls[(shifted % DOSAGE_UNIT > 2 * CALL_DISTANCE) | (dosages == NO_DOSAGE)] = -1
    return core.pack_genotypes(calls.T, 1)
