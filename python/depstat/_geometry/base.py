"""What metrics and kernels have in common, and the conversions between them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from operator import methodcaller
from typing import TypeVar

import numpy as np

from .._inputs.alignment import Pooled
from .._inputs.convert import as_sample, as_variable, frame_library
from .._inputs.sample import Sample, sample_of, with_missing
from .._inputs.sparse import with_stored
from .._runtime.native import core
from .._runtime.options import Array, Data, Doubles, NanPolicy, omits_nan, thread_count

_Self = TypeVar("_Self", bound="Geometry")


class Geometry(ABC):
    """A way to compare two rows.

    The core computes a dissimilarity a(x, y). A metric is ``_factor * (a(x, y) - _floor)``, and a
    kernel is ``(k(x, x) + k(y, y)) / 2`` less that. Centring removes all but ``_factor * a``, so a
    converted object runs as the one it came from.
    """

    #: Whether it takes labels, and labels beside numbers, without reading numbers as labels.
    _takes_labels = False
    #: Whether it is meant for several columns, so that a shared choice passes over a single one.
    _compares_profiles = False
    #: Whether its `_values` of some columns, and its `_native`, follow from those columns together.
    _rescales_jointly = False

    @abstractmethod
    def _native(self) -> core.Geometry: ...

    def _native_for_each(self) -> core.Geometry:
        """For the columns of a table, each of which gets its own default bandwidth."""
        return self._native()

    @property
    def _factor(self) -> float:
        return 1.0

    @property
    def _floor(self) -> float:
        """a(x, x)."""
        return 0.0

    @property
    def _compares_labels(self) -> bool:
        return False

    @property
    def _base(self) -> "Geometry":
        """The object from which this one was converted, or else itself."""
        return self

    @property
    def _on_one_column(self) -> "Geometry":
        """One that gives the same on each column of a table, but for a factor."""
        return self

    def _self_values(self, sample: Sample) -> Doubles | None:
        """a(x, x) for each row; None for 0."""
        return np.full(len(sample), self._floor) if self._floor else None

    def _fitted(self: _Self, sample: Sample, weights: Doubles | None, threads: int) -> _Self:
        return self

    def _shifts(self, sample: Sample) -> Doubles | None:
        """The u with which _factor * (a(x, y) - u(x) - u(y)) is d(x, y) or -k(x, y); None for 0."""
        own = self._self_values(sample)
        return None if own is None else own / 2

    def _fine_shifts(self, sample: Sample) -> Doubles | None:
        """The shifts less a constant, where that would round their differences."""
        return None

    @property
    def _exponent(self) -> float | None:
        """The power of the Euclidean distance that a(x, y) is, if any."""
        return None

    def _values(self, sample: Sample) -> Array:
        """What the core reads."""
        if not self._compares_labels:
            if not sample.takes_numbers:
                raise TypeError(f"{sample.name} holds labels, which {self!r} cannot compare")
            return self._cells(sample.with_ranks(), sample.name)
        return as_labels(sample)

    def _cells(self, values: Array, name: str) -> Array:
        """What the core reads for each number on its own. 0 stays 0."""
        return values

    def _for_sparse(self, rows: Data) -> tuple[Data, "Geometry"]:
        """`_values` of a canonical sparse matrix, and this object with what it took from it."""
        if (values := self._cells(rows.data, "X")) is rows.data:
            return rows, self
        return with_stored(rows, with_missing(values, np.isnan(rows.data))), self

    def fit(
        self: _Self, *samples: Data, nan_policy: NanPolicy = "raise", n_threads: int | None = None
    ) -> _Self:
        """Return a copy whose default bandwidth, or ranges, are set from the samples, pooled.

        >>> import depstat as ds
        >>> ds.Gaussian().fit([0, 1, 3, 6, 10, 15])
        Gaussian(bandwidth=6.0)
        """
        if not samples:
            raise TypeError("fit needs at least one sample")
        threads = thread_count(n_threads)
        named = [as_variable(data, f"sample {k + 1}") for k, data in enumerate(samples)]
        pooled = Pooled(named, least=1, omit=omits_nan(nan_policy), threads=threads)
        self._values(pooled.sample)
        return self._fitted(pooled.sample, None, threads)

    def __call__(self, a: Data, b: Data = None) -> Doubles:
        """The matrix of values between the rows of `a` and those of `b` (by default `a`)."""
        return self._matrix(as_variable(a, "a"), None if b is None else as_variable(b, "b"))

    def _matrix(self, a: Sample, b: Sample | None) -> Doubles:
        if b is None:
            a.check_finite(thread_count(None))
            return self._between(a, None)
        pooled = Pooled([a, b], least=1, omit=False, threads=thread_count(None)).sample
        return self._between(pooled, len(a))

    def _between(self, pooled: Sample, size_a: int | None) -> Doubles:
        """Without `size_a`, all the rows are on both sides."""
        values = self._values(pooled)
        fitted = self._fitted(pooled, None, thread_count(None))
        factor = -fitted._factor if isinstance(self, Kernel) else fitted._factor
        matrix = core.evaluate((values, fitted._native()), size_a, factor)
        if (shifts := fitted._shifts(pooled)) is not None:
            matrix -= factor * (shifts[:size_a, None] + shifts[size_a:])
        return matrix


def as_labels(sample: Sample) -> Array:
    """Numbers that are equal only where the sample's are, even as float64."""
    values = sample.values
    if (
        values.dtype == np.float64
        or values.itemsize < 8
        or -(2**52) < values.min() <= values.max() < 2**52
    ):
        return values
    return np.unique(values, return_inverse=True)[1].reshape(values.shape)


def as_coordinates(values: Array) -> Array:
    """For a geometry to which the origin matters. The core shifts numbers wider than float64."""
    is_narrow = values.itemsize < 8 or values.dtype == np.float64
    return values if is_narrow else values.astype(np.float64)


def excess_distances(rows: Array, center: Data, exponent: float) -> Doubles | None:
    """|x - center|^exponent less the first row's, if all rows lie far from the center."""
    if rows.dtype.kind not in "iuf" or np.asarray(center).dtype.kind not in "iuf":
        return None
    if rows.dtype.kind == "f":
        steps = (rows - rows[0].astype(np.promote_types(rows.dtype, float))).astype(float)
    else:
        gaps = np.maximum(rows, rows[0]).astype(np.uint64)
        gaps -= np.minimum(rows, rows[0]).astype(np.uint64)
        steps = np.where(rows < rows[0], -1.0, 1.0) * gaps
    first = rows[0].astype(float) - center
    square = first @ first
    growth = (steps * (steps + 2 * first)).sum(axis=1)
    if not abs(growth).max() < square / 2:
        return None
    return np.asarray(square ** (exponent / 2) * np.expm1(exponent / 2 * np.log1p(growth / square)))


class Metric(Geometry):
    """A semimetric of negative type, for distance covariance and energy distance."""

    #: Whether no V-statistic under it is negative. That holds for all the built-in metrics.
    negative_type = True

    @property
    @abstractmethod
    def strong_negative_type(self) -> bool:
        """Whether a statistic of 0 proves independence, or equal distributions."""

    def to_kernel(self, center: Data = 0) -> "Kernel":
        """The kernel d(x, z) + d(z, y) - d(x, y) about the point z = `center`.

        Its MMD² is this metric's energy distance, and its HSIC is dCov², for any centre. A single
        value stands for that value in every column.
        """
        point = np.asarray(center)
        if point.dtype.kind in "US":
            # NumPy has turned any numbers among the words into words.
            point = np.asarray(center, object)
        if point.ndim > 1:
            raise ValueError(f"center must be one point, but has shape {point.shape}")
        as_variable(point.reshape(1, -1), "center").check_finite(0)
        values = tuple(point.flat if point.dtype.kind in "mM" else point.reshape(-1).tolist())
        names = getattr(center, "index", None) if frame_library(center) else None
        return MetricKernel(self, values, None if names is None else tuple(names))


class Kernel(Geometry):
    """A positive definite kernel, for HSIC and MMD."""

    @property
    @abstractmethod
    def characteristic(self) -> bool:
        """Whether a statistic of 0 proves independence, or equal distributions."""

    def _diagonal(self, sample: Sample) -> Doubles:
        """k(x, x) for each row."""
        return np.ones(len(sample))

    def _shifts(self, sample: Sample) -> Doubles | None:
        own = self._self_values(sample)
        shifts = ((0 if own is None else own) + self._diagonal(sample) / self._factor) / 2
        return shifts if np.count_nonzero(shifts) else None

    def to_metric(self) -> Metric:
        """The semimetric k(x, x) - 2 k(x, y) + k(y, y).

        Its energy distance is twice this kernel's MMD², and its dCov² four times HSIC.
        """
        return KernelMetric(self)


@dataclass(frozen=True, repr=False)
class _Converted(Geometry):
    source: Geometry

    def _native(self) -> core.Geometry:
        return self.source._native()

    def _native_for_each(self) -> core.Geometry:
        return self.source._native_for_each()

    def _self_values(self, sample: Sample) -> Doubles | None:
        return self.source._self_values(sample)

    def _values(self, sample: Sample) -> Array:
        return self.source._values(sample)

    def _for_sparse(self, rows: Data) -> tuple[Data, Geometry]:
        rows, source = self.source._for_sparse(rows)
        return rows, replace(self, source=source)

    @property
    def _on_one_column(self) -> Geometry:
        own = self.source._on_one_column
        return self if own is self.source else own

    @property
    def _exponent(self) -> float | None:
        return self.source._exponent

    @property
    def _compares_labels(self) -> bool:
        return self.source._compares_labels

    @property
    def _base(self) -> Geometry:
        return self.source._base

    def _fitted(self: "_C", sample: Sample, weights: Doubles | None, threads: int) -> "_C":
        return replace(self, source=self.source._fitted(sample, weights, threads))


_C = TypeVar("_C", bound=_Converted)


@dataclass(frozen=True, repr=False)
class MetricKernel(_Converted, Kernel):
    source: Metric
    center: tuple[object, ...]
    #: The center's index, if it came with one.
    names: tuple[object, ...] | None = None

    @property
    def characteristic(self) -> bool:
        return self.source.strong_negative_type

    @property
    def _factor(self) -> float:
        return self.source._factor

    def _values(self, sample: Sample) -> Array:
        if len(self.center) not in (1, sample.width):
            raise ValueError(
                f"center has {len(self.center)} values but {sample.name} has {sample.width} columns"
            )
        columns = sample.column_names
        if len(self.center) > 1 and self.names and columns and self.names != tuple(columns):
            raise ValueError(f"the index of center differs from the columns of {sample.name}")
        return super()._values(sample)

    def _diagonal(self, sample: Sample) -> Doubles:
        if sample.orders and not self._compares_labels:
            levels = [None if k in sample.orders else v for k, v in enumerate(sample.column_levels)]
            sample = sample_of(sample.name, sample.with_ranks(), levels)
        point = self.center * (sample.width // len(self.center))
        if sample.holds_labels:
            pairs = list(zip(point, sample.is_label, strict=True))
            codes = np.array([[0 if is_label else value for value, is_label in pairs]], np.float64)
            center = sample_of(
                "center", codes, [[v] if is_label else None for v, is_label in pairs]
            )
        else:
            center = as_sample([point], "center")
        return 2 * self.source._matrix(sample, center)[:, 0]

    def __reduce__(self) -> tuple[object, ...]:
        # Through the public method, since this class has no public name.
        return methodcaller("to_kernel"), (self.source,), vars(self)

    def _fine_shifts(self, sample: Sample) -> Doubles | None:
        if self._exponent is None:
            return None
        return excess_distances(self._values(sample), self.center, self._exponent)

    def __repr__(self) -> str:
        return f"{self.source!r}.to_kernel(center={list(self.center)})"


@dataclass(frozen=True, repr=False)
class KernelMetric(_Converted, Metric):
    source: Kernel

    @property
    def strong_negative_type(self) -> bool:
        return self.source.characteristic

    @property
    def _factor(self) -> float:
        return 2 * self.source._factor

    def _between(self, pooled: Sample, size_a: int | None) -> Doubles:
        # Large kernel values can round a distance of 0 to less.
        matrix = super()._between(pooled, size_a)
        return np.maximum(matrix, 0, out=matrix)

    def __reduce__(self) -> tuple[object, ...]:
        return methodcaller("to_metric"), (self.source,)

    def __repr__(self) -> str:
        return f"{self.source!r}.to_metric()"
