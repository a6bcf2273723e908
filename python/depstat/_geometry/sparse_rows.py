"""The rows of a SciPy sparse matrix as one variable, without densifying them."""

from dataclasses import replace

import numpy as np

from .._inputs.alignment import OMIT_ADVICE
from .._inputs.convert import as_sample
from .._inputs.sample import Sample
from .._inputs.sparse import check_stored, stored_values, within_float64
from .._runtime.native import core
from .._runtime.options import Array, Data, in_command
from .base import Geometry
from .kernels import Gaussian, _Exponential
from .metrics import Genotype
from .variables import Choice, Family


def missing_row_marks(rows: Data, omit: bool, threads: int) -> Sample:
    """A column that is NaN where a row has a missing value."""
    marks = as_sample(np.zeros(rows.shape[0], np.float32), "X")
    if rows.dtype.kind not in "fiub":
        raise TypeError(f"X has dtype {rows.dtype}, but needs real numbers")
    shaped = Sample("X", np.broadcast_to(0, rows.shape))
    check_stored(rows, shaped, threads, omit, OMIT_ADVICE)
    if omit:
        places = np.flatnonzero(np.isnan(rows.data))
        marks.values[np.searchsorted(rows.indptr, places, "right") - 1] = np.nan
    return marks


def bind_rows(
    family: Family, choice: Choice, rows: Data, threads: int
) -> tuple[tuple[Array, core.Geometry], float]:
    """The variable for the core, and the factor that its statistics lack."""
    if not isinstance(choice, Geometry) or isinstance(choice._base, Genotype):
        subject = "matrix" if in_command.get() else "X; pass X.toarray()"
        raise TypeError(f"this {family.option} does not apply to a sparse {subject}")
    rows, choice = choice._for_sparse(rows)
    base = choice._base
    rows = within_float64(rows, as_labels=base._compares_labels)
    columns, width = rows.indices, rows.shape[1]
    if width > rows.nnz:
        # Each thread keeps a number for every column.
        used, columns = np.unique(columns, return_inverse=True)
        width = max(len(used), 2)
    native = core.SparseRows(
        rows.indptr.astype(np.int64),
        np.ascontiguousarray(columns, np.int32),
        stored_values(rows),
        width,
        threads,
    )
    if base._compares_labels:
        return (native.codes(), base._native()), choice._factor
    if isinstance(base, _Exponential) and base.bandwidth is None:
        median = native.median_euclidean if isinstance(base, Gaussian) else native.median_manhattan
        base = replace(base, bandwidth=median(threads))
    return (native.codes(), native.under(base._native())), choice._factor
