"""The calls of males on X and Y, who have one allele there, coded as two."""

import numpy as np

from .._runtime.options import Array
from .formats.source import DOSAGE_UNIT, NO_DOSAGE


def without_heterozygotes(calls: Array, males: Array) -> tuple[Array, Array]:
    """A block's calls with males' heterozygous ones set missing, and the samples of those."""
    if calls.ndim == 2:
        low_bits = np.packbits(np.column_stack([males, np.zeros_like(males)]), bitorder="little")
        # The code 10 becomes 01.
        found = (calls >> 1) & ~calls & low_bits
        rows, places = np.nonzero(found)
        own, bits = np.nonzero(np.unpackbits(found[rows, places, None], 1, bitorder="little"))
        return calls ^ found * np.uint8(3), 4 * places[own] + bits // 2
    # Among fractional dosages, 1 is an even chance of either allele and no call.
    dosages = calls[:, 0]
    are_calls = ((dosages % DOSAGE_UNIT == 0) | (dosages == NO_DOSAGE)).all(axis=1)
    found = (dosages == DOSAGE_UNIT) & (calls[:, -1] >= DOSAGE_UNIT) & males & are_calls[:, None]
    calls = calls.copy()
    calls[:, 0][found] = NO_DOSAGE
    return calls, np.nonzero(found)[1]
