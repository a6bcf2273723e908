"""A table whose columns are compared one by one: dense, sparse, a data frame or AnnData."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._runtime.native import core
from .._runtime.options import Array, Data
from .annotated_data import table_of
from .convert import as_sample
from .sample import Sample, sample_of
from .sparse import canonical, check_stored, stored_values, within_float64

OMIT_ADVICE = "; nan_policy='omit' uses the rows that each column has"


class NativeTable(NamedTuple):
    """The core's Table."""

    values: Array
    for_numbers: core.Geometry
    for_labels: core.Geometry
    categorical: Array
    may_lack: bool
    size: int
    rows: Array | None
    starts: Array | None
    kept: Array | None = None
    chosen: Array | None = None
    members: Array | None = None
    bounds: Array | None = None
    for_groups: Sequence[core.Geometry] = ()
    shuffle: int | None = None


class Table:
    """For a sparse matrix, `sample` has only its shape and type."""

    def __init__(self, data: Data, name: str, layer: str | None, obsm: str | None) -> None:
        matrix, names, index = table_of(data, layer, obsm)
        #: As CSR if it came so, and otherwise as CSC.
        self.sparse: Any = None
        if hasattr(matrix, "tocsc"):
            matrix = matrix if matrix.ndim == 2 else matrix.reshape(-1, 1)
            self.sparse = matrix if matrix.format == "csr" else matrix.asformat("csc")
            matrix = np.broadcast_to(np.zeros((), matrix.dtype), self.sparse.shape)
        self.sample = as_sample(matrix, name, mixed=True)
        self.sample.is_table = True
        if names is not None:
            self.sample.column_names, self.sample.index = names, index

    @property
    def names(self) -> Array:
        """The columns' names, or their positions if they have none."""
        names = self.sample.column_names
        return np.arange(self.sample.width) if names is None else np.fromiter(names, object)

    def compressed(
        self, kept: Array | None, as_labels: bool, prepare: Callable[[Data], Data]
    ) -> tuple[Array, Array, Array]:
        """The values, rows and starts of a sparse matrix by columns, once it is prepared."""
        matrix = canonical(self.sparse if kept is None else self.sparse[kept], "csc")
        matrix = within_float64(prepare(matrix), as_labels=as_labels)
        rows = np.ascontiguousarray(matrix.indices, np.int32).view(np.uint32)
        return stored_values(matrix), rows, matrix.indptr.astype(np.int64)

    @cached_property
    def _by_columns(self) -> Data:
        return self.sparse.tocsc()

    def variable(self, columns: Array, kept: Array | None) -> Sample:
        """Some columns as one variable, on the rows that a mask keeps."""
        whole = self.sample
        is_dense = self.sparse is None
        values = whole.values[:, columns] if is_dense else self._by_columns[:, columns].toarray()
        levels = [whole.column_levels[k] for k in columns] if whole.holds_labels else []
        sample = sample_of(whole.name, values, levels)
        sample.orders = {p: whole.orders[k] for p, k in enumerate(columns) if k in whole.orders}
        return sample if kept is None else sample.where(kept)

    def mixes(self, columns: Array) -> bool:
        """Whether they hold both labels and numbers other than booleans."""
        if (is_label := self.sample.label_columns) is None or not is_label[columns].any():
            return False
        return not {*columns[~is_label[columns]]} <= {*self.sample.boolean_columns}

    def check_finite(self, threads: int, *, allow_nan: bool) -> None:
        if self.sparse is None:
            self.sample.check_finite(threads, allow_nan=allow_nan, advice=OMIT_ADVICE)
        else:
            check_stored(self.sparse, self.sample, threads, allow_nan, OMIT_ADVICE)

    def has_missing(self, threads: int) -> bool:
        """An infinite value counts too."""
        values = self.sample.values if self.sparse is None else self.sparse.data
        return values.size > 0 and core.first_non_finite(values, False, threads) is not None
