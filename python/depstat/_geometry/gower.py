"""Gower's distance, by which a row of labels and numbers is one point, and the kernel on it."""

from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from .._inputs.sample import Sample, as_floats
from .._inputs.sparse import with_stored, within_float64
from .._runtime.native import core
from .._runtime.options import Array, Data, Doubles, check_number
from .base import Geometry, Metric
from .kernels import _Exponential
from .metrics import Euclidean

_G = TypeVar("_G", bound="ByRanges")


@dataclass(frozen=True, kw_only=True)
class ByRanges(Geometry):
    #: The range of each column of numbers or ranks, and None for labels. By default the data's.
    ranges: tuple[float | None, ...] | None = None

    _takes_labels = True
    _rescales_jointly = True

    def __post_init__(self) -> None:
        if self.ranges is not None:
            object.__setattr__(self, "ranges", tuple(self.ranges))
            given = np.array([r for r in self.ranges if r is not None], np.float64)
            if not (np.isfinite(given) & (given >= 0)).all():
                raise ValueError(f"ranges must be finite and not negative, but are {self.ranges}")

    @property
    def _spans(self) -> Doubles:
        """The ranges of the numbers. A constant column, divided by infinity, adds nothing."""
        assert self.ranges is not None
        return np.array([r or np.inf for r in self.ranges if r is not None], np.float64)

    def _with_ranges(self: _G, name: str, is_label: Array, low: Array, high: Array) -> _G:
        if self.ranges is None:
            with np.errstate(over="ignore"):
                found = np.full(len(is_label), None)
                found[~is_label] = spans = (high - low).astype(np.float64)
            if np.isinf(spans).any():
                raise ValueError(f"the range of a column of {name} overflows; scale it down")
            return replace(self, ranges=tuple(found))
        if [r is None for r in self.ranges] != is_label.tolist():
            raise ValueError(
                f"ranges must have a number for each column of numbers in {name}, and None for "
                f"each of labels, but is {self.ranges}"
            )
        return self

    def _values(self, sample: Sample) -> Array:
        """The labels, followed by the numbers in units of their ranges."""
        is_label, numbers = sample.is_unordered, _numbers(sample)
        low, high = numbers.min(axis=0), numbers.max(axis=0)
        spans = self._with_ranges(sample.name, is_label, low, high)._spans
        values = np.empty(sample.values.shape, np.float64, "F" if numbers.flags.fnc else "C")
        labels, scaled = np.hsplit(values, [is_label.sum()])
        labels[:] = sample.values[:, is_label]
        # From the point of the range that is nearest 0, neither offsets nor outliers cost digits.
        np.subtract(numbers, np.clip(0, low, high), out=scaled)
        scaled /= spans
        return values

    def _fitted(self: _G, sample: Sample, weights: Doubles | None, threads: int) -> _G:
        numbers = _numbers(sample)
        low, high = numbers.min(axis=0), numbers.max(axis=0)
        return self._with_ranges(sample.name, sample.is_unordered, low, high)


def _numbers(sample: Sample) -> Array:
    values, is_label = sample.with_ranks(), sample.is_unordered
    return as_floats(values[:, ~is_label] if is_label.any() else values)


@dataclass(frozen=True)
class Gower(ByRanges, Metric):
    """The mean over the columns of `|x - x'|` / range for numbers, and of x ≠ x' for labels.

    It is of negative type, but sees each column on its own. With an `exponent` below 1 it is of
    strong negative type, and ``Gower(0.5)`` is the default for labels beside numbers. Ordered
    categories count by their ranks. The ranges are those of the data; `fit` shows and keeps them.

    >>> Gower()([[0, "a"], [2, "a"], [8, "b"]])[0].tolist()
    [0.0, 0.125, 1.0]
    """

    exponent: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < check_number("exponent", self.exponent) <= 1:
            raise ValueError(f"exponent must lie in (0, 1], not {self.exponent}")

    @property
    def strong_negative_type(self) -> bool:
        return bool(self.exponent < 1)

    @property
    def _factor(self) -> float:
        assert self.ranges is not None
        return float(len(self.ranges) ** -self.exponent)

    @property
    def _on_one_column(self) -> Geometry:
        return Euclidean(self.exponent)

    def _native(self) -> core.Geometry:
        assert self.ranges is not None
        numbers = len(self._spans)
        if len(self.ranges) == 1:
            return core.euclidean(self.exponent) if numbers else core.discrete()
        if numbers == len(self.ranges) and self.exponent == 1:
            return core.manhattan()
        return core.gower(numbers, self.exponent)

    def _for_sparse(self, rows: Data) -> tuple[Data, Geometry]:
        if self.exponent != 1:
            raise TypeError("Gower takes a sparse X only with the exponent 1; pass X.toarray()")
        rows = within_float64(rows, as_labels=False).astype(np.float64)
        low, high = (bound(axis=0).toarray().ravel() for bound in (rows.min, rows.max))
        fitted = self._with_ranges("X", np.zeros(len(low), bool), low, high)
        origins, spans = np.clip(0, low, high)[rows.indices], fitted._spans[rows.indices]
        return with_stored(rows, (rows.data - origins) / spans), fitted


@dataclass(frozen=True)
class GowerKernel(ByRanges, _Exponential):
    """The Gaussian kernel on the root of Gower's distance, with the median as bandwidth."""

    def _median(self, sample: Sample, weights: Doubles | None, threads: int) -> float:
        return core.median_gower(self._values(sample), len(self._spans), weights, threads)

    def _fitted(self, sample: Sample, weights: Doubles | None, threads: int) -> "GowerKernel":
        ranged = ByRanges._fitted(self, sample, weights, threads)
        return _Exponential._fitted(ranged, sample, weights, threads)

    def _native(self) -> core.Geometry:
        assert self.bandwidth is not None
        return core.gower_kernel(self.bandwidth, len(self._spans))
