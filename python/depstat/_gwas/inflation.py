"""Genomic inflation factors from histograms, whose counts add up alike over any blocks.

A bin is the leading bits of the float32 of 1/16 - log10 p, so each doubling has equally many. P
has 1,024, which gives its factor to about 0.1%. Each part has 64, which gives 1% or better at any
factor above 10, and within a bin the median is interpolated.
"""

import math
from typing import TypeAlias

import numpy as np

from .._runtime.options import Array
from .scanner import COMPONENTS, Rows

#: P by minor allele frequency, and then each of its components.
FREQUENCIES = ("below 1%", "1% to 5%", "5% or more")
PARTS = (*FREQUENCIES, *COMPONENTS)

_LEAST, _DOUBLINGS = np.float32(1 / 16), 20
_FIRST = int(_LEAST.view(np.int32))
#: How many of the 23 bits of the fraction are dropped, for P and for the parts.
_FINE, _COARSE = 13, 17

#: The bin of each P, and the counts of the parts, bin by bin up to the last that has any.
Binned: TypeAlias = tuple[Array, Array]


def binned(rows: Rows) -> Binned:
    logs = np.empty((1 + len(COMPONENTS), len(rows["P"])), np.float32)
    np.negative(rows["NEG_LOG10_P"], out=logs[0])
    for own, name in zip(logs[1:], COMPONENTS, strict=True):
        own[:] = np.log10(rows[name])
    known = logs == logs
    bins = np.subtract(_LEAST, logs, out=logs).view(np.int32)
    bins -= _FIRST
    np.minimum(bins, (_DOUBLINGS << 23) - 1, out=bins)
    fine = (bins[0, known[0]] >> _FINE).astype(np.uint16)
    bins >>= _COARSE
    bins *= len(PARTS)
    for least in (0.01, 0.05):
        bins[0] += (rows["A1_FREQ"] >= least) & (rows["A1_FREQ"] <= 1 - least)
    bins[1:] += np.arange(len(FREQUENCIES), len(PARTS), dtype=np.int32)[:, None]
    # NaN is counted before the first bin.
    bins += 1
    bins *= known
    return fine, np.bincount(bins.ravel())[1:].astype(np.min_scalar_type(len(fine)))


def _chi_square(neg_log10_p: float) -> float:
    """With one degree of freedom."""
    from statistics import NormalDist

    if neg_log10_p < 300:
        return NormalDist().inv_cdf(10**-neg_log10_p / 2) ** 2
    # The tail's first term.
    log_p = -neg_log10_p * math.log(10)
    return -2 * log_p - math.log(-math.pi * log_p)


def _factor(counts: Array, dropped_bits: int) -> float:
    """The median χ² of the p-values, over that of ½."""
    ends = np.cumsum(counts, dtype=np.int64)
    if not (total := ends[-1]):
        return math.nan
    middle = np.array([(total - 1) // 2, total // 2]) + 0.5
    bins = np.searchsorted(ends, middle)
    places = bins + 1 - (ends[bins] - middle) / counts[bins]
    logs = (_FIRST + places * 2**dropped_bits).astype(np.int32).view(np.float32) - _LEAST
    return sum(map(_chi_square, logs.tolist())) / 2 / _chi_square(math.log10(2))


def _grown(counts: Array, size: int, step: int) -> Array:
    """At least `size` long, by whole steps."""
    return counts if size <= len(counts) else np.pad(counts, (0, size + -size % step - len(counts)))


class Inflation:
    """The histograms end near the smallest p-value so far, and never pass 120 kB."""

    def __init__(self) -> None:
        self._fine: Array = np.zeros(1, np.uint32)
        self._coarse: Array = np.zeros(len(PARTS), np.uint32)

    def add(self, block: Binned) -> None:
        bins, counts = block
        self._fine = _grown(self._fine, int(bins.max(initial=0)) + 1, 512)
        self._coarse = _grown(self._coarse, len(counts), 32 * len(PARTS))
        np.add.at(self._fine, bins, np.uint32(1))
        self._coarse[: len(counts)] += counts

    def overall(self) -> float:
        return _factor(self._fine, _FINE)

    def of_parts(self) -> dict[str, tuple[float, int]]:
        """The factor of each that has any p-values, and their number."""
        each = zip(PARTS, self._coarse.reshape(-1, len(PARTS)).T, strict=True)
        return {part: (_factor(own, _COARSE), int(own.sum())) for part, own in each if own.any()}
