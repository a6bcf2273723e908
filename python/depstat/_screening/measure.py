"""Reads the options that say how the columns of tables are compared."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from .._geometry.base import Geometry, as_labels
from .._geometry.mismatch import ByMismatch
from .._geometry.variables import KERNELS, METRICS, Choice, Choices, choose, reads_ranks
from .._inputs.alignment import check_enough, check_paired
from .._inputs.sample import Sample, with_missing
from .._inputs.table import NativeTable, Table
from .._inputs.text_columns import check_text_columns
from .._runtime.native import core
from .._runtime.options import (
    Array,
    check_algorithm,
    check_choice,
    check_count,
    check_flag,
    omits_nan,
    one_each,
    option_name,
    thread_count,
)
from .._statistics.information import check_neighbours

MeasureName: TypeAlias = Literal["dcor", "dcor2_unbiased", "cka", "mutual_information"]
MEASURES = get_args(MeasureName)

#: By the core's Status.
REASONS = np.array(core.status_reasons, object)


class NativeMeasure(NamedTuple):
    """The core's Measure."""

    neighbours: int
    unbiased: bool
    rooted: bool
    signed: bool
    algorithm: str
    standardised: bool = False
    least_rows: int = 0
    adjusted: bool = False

    def comparable(self) -> "NativeMeasure":
        """The form to which chance adds no more for a greater width, fewer rows or more levels."""
        return self._replace(
            unbiased=not self.neighbours, rooted=False, signed=False, adjusted=True
        )


def _signed() -> str:
    return option_name("signed=True", "--signed")


def _suits_every_column(choice: Choice, table: Sample) -> bool:
    """If not, the table's columns of labels get the family's default."""
    return _is_whole(choice) or not (isinstance(choice, ByMismatch) or table.holds_labels)


def _is_whole(choice: Choice) -> bool:
    """Whether it takes a whole row for one label."""
    return (
        isinstance(choice, Geometry)
        and choice._compares_labels
        and not isinstance(choice, ByMismatch)
    )


class Measure:
    """A measure between two samples, each of which is a table or one variable."""

    def __init__(
        self,
        samples: Sequence[Sample],
        measure: str,
        metric: Choices,
        kernel: Choices,
        k: int,
        discrete: bool | Sequence[bool],
        nan_policy: str,
        algorithm: str,
        n_threads: int | None,
        *,
        adjusted: bool,
        signed: bool = False,
    ) -> None:
        name = check_choice("measure", measure, MEASURES)
        self.threads = thread_count(n_threads)
        self.omit = omits_nan(nan_policy)
        flags = one_each("discrete", discrete, len(samples))
        self.discrete = [check_flag("discrete", flag) for flag in flags]
        self.family = KERNELS if name == "cka" else METRICS
        self.native = NativeMeasure(
            neighbours=check_count("k", k) if name == "mutual_information" else 0,
            unbiased=name == "dcor2_unbiased",
            rooted=name == "dcor",
            signed=check_flag("signed", signed),
            algorithm=check_algorithm(algorithm),
            adjusted=check_flag("adjusted", adjusted),
        )
        options = {"metric": metric, "kernel": kernel}
        for option, choice in options.items():
            applies = option == self.family.option and not self.native.neighbours
            if choice is not None and not applies:
                raise ValueError(f"measure={name!r} takes no {option}")
        if self.native.signed and self.native.unbiased:
            raise ValueError(f"{_signed()} needs a measure that is never negative, not {name!r}")
        check_paired(samples)
        check_enough(samples[0].name, len(samples[0]), 4 if self.native.unbiased else 2)
        pairs = list(zip(samples, self.discrete, strict=True))
        for sample, flag in pairs:
            if not flag:
                check_text_columns(sample, "give it a categorical dtype or pass discrete=")
        if self.native.neighbours and not all(s.categorical or flag for s, flag in pairs):
            check_neighbours(k, samples[0].name, len(samples[0]))
        chosen = choose(self.family, options[self.family.option], samples)
        self.choices = [
            self.family.for_columns(sample.width, 0) if flag and not _is_whole(choice) else choice
            for choice, (sample, flag) in zip(chosen, pairs, strict=True)
        ]

    def bind(self, table: Table, side: int, kept: Array | None = None) -> NativeTable:
        """`kept` is a mask of the rows to use."""
        geometry, sample = self.choices[side], table.sample
        if not isinstance(geometry, Geometry):
            raise TypeError(
                f"the {self.family.option} for the columns of {sample.name} must be a built-in one"
            )
        categorical = sample.is_label | self.discrete[side]
        by_ranks = reads_ranks(geometry) or (sample.categorical and not geometry._compares_labels)
        if by_ranks and not self.native.neighbours:
            categorical &= ~sample.is_ordered
        if self.native.signed and sample.holds_labels and categorical.any():
            raise ValueError(f"{_signed()} needs numbers, but {sample.name} holds labels")
        if self.omit:
            table.check_finite(self.threads, allow_nan=True)
        may_lack = self.omit and table.has_missing(self.threads)
        rows = starts = None
        if table.sparse is not None:
            values, rows, starts = table.compressed(kept, geometry._compares_labels)
        else:
            if self.native.neighbours:
                values = as_labels(sample) if categorical.all() else sample.values
            else:
                values = geometry._values(sample)
            if values is not sample.values:
                values = with_missing(values, np.isnan(sample.values))
        for_labels = geometry if _suits_every_column(geometry, sample) else self.family.for_labels
        return NativeTable(
            values,
            (for_labels if isinstance(geometry, ByMismatch) else geometry)._native_for_each(),
            for_labels._native_for_each(),
            categorical.view(np.uint8),
            may_lack,
            len(sample) if kept is None else int(kept.sum()),
            rows,
            starts,
            None if kept is None or rows is not None else np.flatnonzero(kept).astype(np.uint32),
        )

    def group(
        self, table: Table, columns: NativeTable, sizes: Array, members: Array
    ) -> NativeTable:
        """The first table's `columns`, with groups of these sizes and members as its features."""
        bounds = np.unique([0, *np.cumsum(sizes)]).astype(np.int64)
        if self.native.neighbours and not (table.sample.holds_labels or self.discrete[0]):
            # Several boolean columns count as 0 and 1.
            categorical = columns.categorical.copy()
            categorical[members[np.repeat(sizes > 1, sizes)]] = 0
            columns = columns._replace(categorical=categorical)
        if _suits_every_column(self.choices[0], table.sample):
            return columns._replace(members=members, bounds=bounds)
        is_label = columns.categorical.view(bool)[members]
        labels = np.add.reduceat(is_label, bounds[:-1], dtype=np.intp)
        widths = np.diff(bounds)
        for_groups = [
            self.family.for_columns(count, width - count)._native_for_each()
            if count
            else columns.for_numbers
            for count, width in zip(labels.tolist(), widths.tolist(), strict=True)
        ]
        labels_first = np.lexsort([~is_label, np.repeat(np.arange(len(widths)), widths)])
        return columns._replace(members=members[labels_first], bounds=bounds, for_groups=for_groups)

    @contextmanager
    def naming_bad_cells(self, *tables: Table) -> Iterator[None]:
        """Checking before the work would read a large table twice."""
        try:
            yield
        except core.NonFiniteError:
            for table in tables:
                table.check_finite(self.threads, allow_nan=False)
            raise
