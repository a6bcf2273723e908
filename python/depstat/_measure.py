"""Reads the options that say how the columns of tables are compared."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from ._geometry import Geometry, as_labels
from ._information import check_neighbours
from ._native import core
from ._options import (
    Array,
    check_algorithm,
    check_choice,
    check_count,
    check_flag,
    omits_nan,
    one_each,
    thread_count,
)
from ._rows import check_enough, check_paired
from ._sample import Sample, with_missing
from ._table import NativeTable, Table
from ._variables import KERNELS, METRICS, Choices, choose
from ._words import check_words

MeasureName: TypeAlias = Literal["dcor", "dcor2_unbiased", "cka", "mutual_information"]
MEASURES = get_args(MeasureName)

#: By the core's Status.
REASONS = np.array(
    [
        "",
        "constant",
        "y is constant",
        "no values",
        "too few rows",
        "too few distinct rows",
        "every label differs",
        "rows look copied; drop the copies, or pass discrete=True",
    ],
    object,
)


class NativeMeasure(NamedTuple):
    """The core's Measure."""

    neighbours: int
    unbiased: bool
    rooted: bool
    signed: bool
    algorithm: str
    standardised: bool = False
    least_rows: int = 0

    def comparable(self) -> "NativeMeasure":
        """The form whose value under independence depends on neither width nor length."""
        return self._replace(unbiased=not self.neighbours, rooted=False, signed=False)


class Measure:
    """A measure between two samples, each of which is a table or one variable."""

    def __init__(
        self,
        samples: Sequence[Sample],
        name: str,
        *,
        metric: Choices,
        kernel: Choices,
        k: int,
        discrete: object,
        nan_policy: str,
        algorithm: str,
        n_threads: int | None,
        signed: bool = False,
    ) -> None:
        check_choice("measure", name, MEASURES)
        self.threads = thread_count(n_threads)
        self.omit = omits_nan(nan_policy)
        self.discrete = [
            check_flag("discrete", f) for f in one_each("discrete", discrete, len(samples))
        ]
        self.family = KERNELS if name == "cka" else METRICS
        self.native = NativeMeasure(
            neighbours=check_count("k", k) if name == "mutual_information" else 0,
            unbiased=name == "dcor2_unbiased",
            rooted=name == "dcor",
            signed=check_flag("signed", signed),
            algorithm=check_algorithm(algorithm),
        )
        for option, value in {"metric": metric, "kernel": kernel}.items():
            if value is not None and (self.native.neighbours or option != self.family.option):
                raise ValueError(f"measure={name!r} takes no {option}")
        if signed and self.native.unbiased:
            raise ValueError(f"signed=True needs a measure that is never negative, not {name!r}")
        check_paired(samples)
        check_enough(samples[0].name, len(samples[0]), 4 if self.native.unbiased else 2)
        pairs = list(zip(samples, self.discrete, strict=True))
        for sample, flag in pairs:
            if not flag:
                check_words(sample, "give it a categorical dtype or pass discrete=")
        if self.native.neighbours and not all(s.categorical or flag for s, flag in pairs):
            check_neighbours(k, samples[0].name, len(samples[0]))
        chosen = choose(self.family, kernel if name == "cka" else metric, samples)
        self.choices = [
            self.family.for_labels if flag else choice
            for choice, flag in zip(chosen, self.discrete, strict=True)
        ]

    def bind(self, table: Table, side: int, kept: Array | None = None) -> NativeTable:
        """`kept` is a mask of the rows to use."""
        geometry, sample = self.choices[side], table.sample
        if not isinstance(geometry, Geometry):
            raise TypeError(
                f"the {self.family.option} for the columns of {sample.name} must be a built-in one"
            )
        categorical = table.is_label | self.discrete[side]
        if self.native.signed and (sample.levels is not None or sample.label_columns is not None):
            raise ValueError(f"signed=True needs numbers, but {sample.name} holds labels")
        if self.omit:
            table.check_finite(self.threads, allow_nan=True)
        may_lack = self.omit and table.has_missing(self.threads)
        rows = starts = None
        if table.sparse is not None:
            values, rows, starts = table.compressed(kept)
        else:
            values = (
                as_labels(sample)
                if self.native.neighbours and categorical.all()
                else geometry._values(sample)
            )
            if values is not sample.values:
                values = with_missing(values, np.isnan(sample.values))
        for_labels = geometry if sample.label_columns is None else self.family.for_labels
        return NativeTable(
            values,
            geometry._native_for_each(),
            for_labels._native_for_each(),
            categorical.view(np.uint8),
            may_lack,
            len(sample) if kept is None else int(kept.sum()),
            rows,
            starts,
            None if kept is None or rows is not None else np.flatnonzero(kept).astype(np.uint32),
        )

    @contextmanager
    def naming_bad_cells(self, *tables: Table) -> Iterator[None]:
        """Checking before the work would read a large table twice."""
        try:
            yield
        except core.NonFiniteError:
            for table in tables:
                table.check_finite(self.threads, allow_nan=False)
            raise
