"""The rows of a table, sorted into groups by their labels."""

from typing import Any

import numpy as np

from .._features.maps import Source
from .._geometry.base import Geometry
from .._geometry.sparse_rows import bind_rows, missing_row_marks
from .._geometry.variables import PRECOMPUTED, Choice, Family, bind, choose
from .._inference.designs.shuffle import Native
from .._inference.designs.sources import native_source, source_of
from .._inference.designs.study import Design
from .._inputs.convert import as_sample, as_variable
from .._inputs.sample import Sample
from .._inputs.sparse import canonical
from .._inputs.text_columns import check_text_columns
from .._runtime.options import Array, Data


def _group_names(labels: Sample, values: Array) -> Array:
    """The labels that the sample's distinct values stand for."""
    if labels.levels is not None:
        return np.fromiter(labels.levels[0], object)[values.astype(np.intp)]
    if labels.time_units:
        return values.astype(np.int64).astype(labels.time_units[0])
    if labels.categorical:
        return values.astype(bool)
    # A missing label has turned integer codes into floats.
    whole = values.dtype.kind == "f" and all((values % 1 == 0) & (np.abs(values) < 2**63))
    return values.astype(np.int64) if whole else values


class RowGroups:
    """The usable rows of a table, as a variable for the core, with their groups and strata."""

    def __init__(
        self,
        family: Family,
        option: Choice,
        matrix: Data,
        index: Any,
        labels: Data,
        design: Design,
        omit: bool,
        threads: int,
    ) -> None:
        sparse = hasattr(matrix, "tocsr")
        if sparse and (matrix.ndim == 1 or matrix.shape[1] < 2):
            # One column goes to the sorted engines.
            matrix, sparse = matrix.toarray(), False
        if sparse:
            matrix = canonical(matrix, "csr")
        table = missing_row_marks(matrix, omit, threads) if sparse else as_variable(matrix, "X")
        check_text_columns(table, "give it a categorical dtype")
        if index is not None:
            table.index = index
        if isinstance(labels, str) or isinstance(design.strata, str):
            raise TypeError("labels and strata can name a column only if X is an AnnData object")
        given = as_sample(labels, "labels")
        if given.width != 1:
            raise ValueError(f"labels must be one column, but has {given.width}")
        (choice,) = choose(family, option, [table])
        square = [choice is PRECOMPUTED and not sparse]
        rows, self.study = design.paired(
            [table, given], least=1, omit=omit, threads=threads, square=square
        )
        # A group keeps its place even if all of its rows were dropped.
        distinct = np.unique(given.values)
        distinct = distinct[distinct == distinct]
        self.names = _group_names(given, distinct)
        self.codes = np.searchsorted(distinct, rows.samples[1].values[:, 0])
        self.sizes = np.bincount(self.codes, minlength=len(distinct))
        self.strata = self.study.stratum_codes
        self._choice, self._threads = (family, choice), threads
        self._sample = None if sparse else rows.samples[0]
        self._geometry = None
        if sparse:
            kept = matrix if rows.kept is None else matrix[rows.kept]
            self.native, self.factor = bind_rows(family, choice, kept, threads)
        else:
            variable = bind(family, choice, rows.samples[0], None, threads, fit=self.strata is None)
            self.native, self.factor = variable.native, variable.factor
            self._geometry = variable.geometry

    def fitted(self) -> tuple[Native, float, Geometry | None]:
        """The variable, its factor and its geometry, with a bandwidth set even within strata."""
        if self._sample is None or self.strata is None:
            return self.native, self.factor, self._geometry
        variable = bind(*self._choice, self._sample, None, self._threads)
        return variable.native, variable.factor, variable.geometry

    def part(self, rows: Array) -> Native:
        """The variable on some rows, with the bandwidth of all."""
        values, geometry = self.native
        if self._sample is None or self._geometry:
            return values[rows], geometry
        family, choice = self._choice
        values = values[np.ix_(rows, rows)] if choice is PRECOMPUTED else self._sample.values[rows]
        return bind(family, choice, self._sample.with_values(values), None, self._threads).native

    def source(self) -> Source:
        if self._sample is None:
            return native_source(*self.native)
        return source_of(*self._choice, self._sample, self._threads)

    def reasons(self, least: int) -> Array:
        reasons = np.full(len(self.names), "", object)
        reasons[self.sizes < least] = "only one row"
        reasons[self.sizes == 0] = "no complete rows"
        return reasons

    def layout(self, chosen: Array) -> tuple[Array, Array]:
        """The rows of the chosen groups, one group after another, and where each group starts."""
        order = np.argsort(self.codes, kind="stable").astype(np.uint32)
        return order[np.repeat(chosen, self.sizes)], np.cumsum([0, *self.sizes[chosen]])
