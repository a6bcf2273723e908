"""The built-in kernels."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from .._inputs.sample import Sample
from .._runtime.native import core
from .._runtime.options import Doubles, check_number
from .base import Kernel, excess_distances

_E = TypeVar("_E", bound="_Exponential")


@dataclass(frozen=True)
class _Exponential(Kernel):
    bandwidth: float | None = None

    characteristic = True
    _floor = -1.0

    def __post_init__(self) -> None:
        if self.bandwidth is not None and check_number("bandwidth", self.bandwidth) <= 0:
            raise ValueError(f"bandwidth must be positive, not {self.bandwidth}")

    @abstractmethod
    def _median(self, sample: Sample, weights: Doubles | None, threads: int) -> float: ...

    def _fitted(self: _E, sample: Sample, weights: Doubles | None, threads: int) -> _E:
        if self.bandwidth is not None:
            return self
        return replace(self, bandwidth=self._median(sample, weights, threads))


class Gaussian(_Exponential):
    """exp(-d² / 2σ²) on the Euclidean distance d, with σ = `bandwidth`.

    The default is the median non-zero distance; `fit` shows its value.
    """

    def _median(self, sample: Sample, weights: Doubles | None, threads: int) -> float:
        return core.median_euclidean(self._values(sample), weights, threads)

    def _native(self) -> core.Geometry:
        assert self.bandwidth is not None
        return core.gaussian(self.bandwidth)

    def _native_for_each(self) -> core.Geometry:
        return core.median_gaussian() if self.bandwidth is None else self._native()


class Laplace(_Exponential):
    """exp(-d / σ) on the Manhattan distance d, with σ = `bandwidth`.

    The default is the median non-zero distance; `fit` shows its value.
    """

    def _median(self, sample: Sample, weights: Doubles | None, threads: int) -> float:
        return core.median_manhattan(self._values(sample), weights, threads)

    def _native(self) -> core.Geometry:
        assert self.bandwidth is not None
        return core.laplace(self.bandwidth)

    def _native_for_each(self) -> core.Geometry:
        return core.median_laplace() if self.bandwidth is None else self._native()


@dataclass(frozen=True)
class Linear(Kernel):
    """The dot product. It sees only linear dependence, and only differences of means."""

    characteristic = False
    _factor = 0.5
    _exponent = 2.0

    def _native(self) -> core.Geometry:
        return core.euclidean(2.0)

    def _between(self, pooled: Sample, size_a: int) -> Doubles:
        # By way of squared distances, a product of a long and a short row would lose its digits.
        rows = self._values(pooled).astype(np.float64, copy=False)
        return rows[:size_a] @ rows[size_a:].T

    def _diagonal(self, sample: Sample) -> Doubles:
        squares: Doubles = np.square(self._values(sample).astype(np.float64)).sum(axis=1)
        return squares

    def _fine_shifts(self, sample: Sample) -> Doubles | None:
        return excess_distances(self._values(sample), 0, self._exponent)


@dataclass(frozen=True)
class Delta(Kernel):
    """1 between equal rows, and 0 between others. The default for one column of labels."""

    characteristic = True
    _compares_labels = True

    def _native(self) -> core.Geometry:
        return core.discrete()
