"""SciPy's compressed matrices, by rows or by columns."""

import numpy as np

from .._runtime.native import core
from .._runtime.options import Array, Data
from .sample import Sample, central_value, is_wide


def canonical(matrix: Data, layout: str) -> Data:
    """As "csr" or "csc", sorted and without duplicates. The caller's matrix is never changed."""
    result = matrix.asformat(layout)
    if not result.has_canonical_format:
        result = result.copy() if result is matrix else result
        result.sum_duplicates()
    return result


def within_float64(matrix: Data, *, as_labels: bool) -> Data:
    """A canonical matrix that the core can round to float64 and lose no more than from an array.

    Labels are numbered anew. Numbers lose a central value in each column that is mostly stored,
    which at most doubles its size.
    """
    if not is_wide(matrix.data):
        return matrix
    if as_labels:
        codes = np.unique(matrix.data, return_inverse=True)[1] + 1.0
        codes[matrix.data == 0], codes[np.isnan(matrix.data)] = 0, np.nan
        return with_stored(matrix, codes)
    columns, size = matrix.tocsc().astype(np.longdouble), matrix.shape[0]
    origins = np.zeros(matrix.shape[1], np.longdouble)
    for k in np.flatnonzero(2 * np.diff(columns.indptr) >= size):
        stored = columns.data[columns.indptr[k] : columns.indptr[k + 1]]
        origins[k] = central_value(np.pad(stored, (0, size - len(stored))))
    moved = origins != 0
    rows, starts = np.tile(np.arange(size), moved.sum()), size * np.cumsum([0, *moved])
    shifts = type(columns)((np.repeat(origins[moved], size), rows, starts), matrix.shape)
    return canonical((columns - shifts).astype(np.float64), matrix.format)


def with_stored(matrix: Data, values: Array) -> Data:
    """The same cells with other values."""
    return type(matrix)((values, matrix.indices, matrix.indptr), matrix.shape)


def stored_values(matrix: Data) -> Array:
    """As the core reads them."""
    values: Array = matrix.data.view(np.uint8) if matrix.dtype == bool else matrix.data
    return np.require(values, requirements=["C", "A"])


def check_stored(matrix: Data, sample: Sample, threads: int, allow_nan: bool, advice: str) -> None:
    """`Sample.check_finite` for a compressed matrix, whose cells `sample` names."""
    if matrix.nnz == 0 or matrix.dtype.kind != "f":
        return
    if (where := core.first_non_finite(matrix.data, allow_nan, threads)) is not None:
        place = where[0]
        cell = int(np.searchsorted(matrix.indptr, place, "right")) - 1, int(matrix.indices[place])
        row, column = cell if matrix.format == "csr" else cell[::-1]
        raise sample.non_finite(matrix.data[place], row, column, advice) from None
