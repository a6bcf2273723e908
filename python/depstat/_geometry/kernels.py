"""The built-in kernels."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from .._inputs.sample import Sample
from .._runtime.native import core
from .._runtime.options import Array, Data, Doubles, check_count, check_number
from .base import Geometry, Kernel, as_coordinates, excess_distances

_E = TypeVar("_E", bound="_Exponential")

#: Each degree is a step for every pair, and high ones leave nothing but the longest row.
MOST_DEGREE = 64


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

    def _between(self, pooled: Sample, size_a: int | None) -> Doubles:
        # By way of squared distances, a product of a long and a short row would lose its digits.
        rows = self._values(pooled).astype(np.float64, copy=False)
        return rows[:size_a] @ rows[size_a:].T

    def _diagonal(self, sample: Sample) -> Doubles:
        squares: Doubles = np.square(self._values(sample).astype(np.float64)).sum(axis=1)
        return squares

    def _fine_shifts(self, sample: Sample) -> Doubles | None:
        return excess_distances(self._values(sample), 0, self._exponent)


@dataclass(frozen=True)
class Polynomial(Kernel):
    """(`gamma` x·x' + `coef0`) to the power `degree`. By default `gamma` is 1 / columns.

    It sees only the moments up to that degree. The defaults are scikit-learn's, and those of the
    kernel inception distance.

    >>> Polynomial(2)([[1, 3]], [[2, 2]]).tolist()
    [[25.0]]
    """

    degree: int = 3
    gamma: float | None = None
    coef0: float = 1.0

    characteristic = False

    def __post_init__(self) -> None:
        if check_count("degree", self.degree) > MOST_DEGREE:
            raise ValueError(f"degree must be at most {MOST_DEGREE}, not {self.degree}")
        if self.gamma is not None and check_number("gamma", self.gamma) <= 0:
            raise ValueError(f"gamma must be positive, not {self.gamma}")
        if check_number("coef0", self.coef0) < 0:
            raise ValueError(f"coef0 must be at least 0 for a kernel, not {self.coef0}")

    def _native(self) -> core.Geometry:
        return core.polynomial(self.degree, self.gamma or 0.0, self.coef0)

    def _cells(self, values: Array, name: str) -> Array:
        return as_coordinates(values)

    def _for_sparse(self, rows: Data) -> tuple[Data, Geometry]:
        # The core may not get the empty columns.
        return super()._for_sparse(rows)[0], replace(self, gamma=self.gamma or 1 / rows.shape[1])

    def _diagonal(self, sample: Sample) -> Doubles:
        squares = Linear()._diagonal(sample)
        return ((self.gamma or 1 / sample.width) * squares + self.coef0) ** self.degree

    def _self_values(self, sample: Sample) -> Doubles:
        return -self._diagonal(sample)


@dataclass(frozen=True)
class Delta(Kernel):
    """1 between equal rows, and 0 between others. The default for one column of labels."""

    characteristic = True
    _compares_labels = True

    def _native(self) -> core.Geometry:
        return core.discrete()
