"""Metrics between profiles, such as a site's counts of species or a document's embedding."""

from dataclasses import dataclass

import numpy as np

from .._inputs.sample import Sample
from .._inputs.sparse import with_stored
from .._runtime.native import core
from .._runtime.options import Array, Data, Doubles
from .base import Geometry, Metric, as_coordinates
from .metrics import Euclidean


class _ByProfile(Metric):
    strong_negative_type = False
    _compares_profiles = True


@dataclass(frozen=True)
class Cosine(_ByProfile):
    """One less the cosine of the angle between two rows. It ignores their lengths.

    It is of negative type, but sees only the mean of the rows' directions. A row of zeros lies at 0
    from its like, and at 1 from other rows.

    >>> Cosine()([[2, 0], [0, 5], [-1, 0]])[0].tolist()
    [0.0, 1.0, 2.0]
    """

    # It is half the squared distance between unit vectors.
    _factor = 0.5
    _rescales_jointly = True

    def _native(self) -> core.Geometry:
        return core.euclidean(2.0)

    @property
    def _on_one_column(self) -> Geometry:
        return _Sign()

    def _values(self, sample: Sample) -> Array:
        units = np.array(super()._values(sample), np.float64)
        with np.errstate(over="ignore", under="ignore"):
            squares = np.einsum("ij,ij->i", units, units)
        is_extreme = (squares < 1e-280) | (squares > 1e280)
        units /= np.sqrt(np.where(is_extreme, 1, squares))[:, None]
        if len(extreme := np.flatnonzero(is_extreme)):
            scaled = units[extreme] / _positive(np.abs(units[extreme]).max(axis=1, keepdims=True))
            squares[extreme] = np.square(scaled).sum(axis=1)
            units[extreme] = scaled / np.sqrt(_positive(squares[extreme, None]))
        # Rows of zeros get a direction of their own.
        return units if squares.all() else np.column_stack([units, squares == 0])

    def _for_sparse(self, rows: Data) -> tuple[Data, Geometry]:
        values, counts = rows.data.astype(np.float64), np.diff(rows.indptr)
        size, width = rows.shape
        largest = abs(with_stored(rows, values)).max(axis=1).toarray().ravel()
        values /= np.repeat(_positive(largest), counts)
        lengths = np.sqrt(with_stored(rows, values**2) @ np.ones(width))
        values /= np.repeat(_positive(lengths), counts)
        ends = rows.indptr[1:][largest == 0]
        starts = rows.indptr + np.cumsum([0, *(largest == 0)])
        stored = np.insert(values, ends, 1), np.insert(rows.indices, ends, width), starts
        return type(rows)(stored, (size, width + 1)), self


def _positive(divisors: Doubles) -> Doubles:
    return np.where(divisors > 0, divisors, 1)


class _Sign(Euclidean):
    """The cosine distance on one column."""

    def _cells(self, values: Array, name: str) -> Array:
        return np.asarray(np.sign(values.view(np.uint8) if values.dtype == bool else values))


class _ByAbundance(_ByProfile):
    def _checked(self, values: Array, name: str) -> Array:
        if values.size and (least := np.fmin.reduce(values, None)) < 0:
            raise ValueError(
                f"{name} has the negative value {least:g}, but {self!r} compares abundances; "
                "pass counts or proportions, or give this variable another metric"
            )
        return values


@dataclass(frozen=True)
class BrayCurtis(_ByAbundance):
    """Σ|x - x'| / Σ(x + x'), between rows of abundances, which must not be negative.

    It is of negative type, though it breaks the triangle inequality. Two rows of zeros lie at 0.

    >>> BrayCurtis()([[6, 2, 0], [2, 2, 4]]).tolist()
    [[0.0, 0.5], [0.5, 0.0]]
    """

    def _native(self) -> core.Geometry:
        return core.bray_curtis()

    def _cells(self, values: Array, name: str) -> Array:
        return as_coordinates(self._checked(values, name))


@dataclass(frozen=True)
class Jaccard(_ByAbundance):
    """Of the columns in which either row is above 0, the share in which only one is.

    It is of negative type, and of strong negative type on data that is all 0 and 1. Values must not
    be negative. Two rows of zeros lie at 0.

    >>> Jaccard()([[6, 2, 0, 1], [2, 2, 4, 1]]).tolist()
    [[0.0, 0.25], [0.25, 0.0]]
    """

    def _native(self) -> core.Geometry:
        return core.jaccard()

    def _cells(self, values: Array, name: str) -> Array:
        return (self._checked(values, name) > 0).view(np.uint8)
