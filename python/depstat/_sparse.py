"""SciPy's compressed matrices, by rows or by columns."""

import numpy as np

from ._native import core
from ._options import Array, Data
from ._sample import Sample


def canonical(matrix: Data, layout: str) -> Data:
    """As "csr" or "csc", sorted and without duplicates. The caller's matrix is never changed."""
    result = matrix.asformat(layout)
    if not result.has_canonical_format:
        result = result.copy() if result is matrix else result
        result.sum_duplicates()
    return result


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
