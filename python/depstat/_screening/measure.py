"""Reads the options that say how the columns of tables are compared."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from .._geometry.base import Geometry, as_labels
from .._geometry.mismatch import ByMismatch
from .._geometry.variables import KERNELS, METRICS, Choice, Choices, bind, choose, reads_ranks
from .._inputs.alignment import check_enough, check_paired
from .._inputs.convert import as_sample
from .._inputs.sample import Sample, common_type, with_missing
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
from .._runtime.resources import check_fits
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
        grouped: bool = False,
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
        for sample, flag in pairs:
            if sample.is_mixed and (flag or self.native.neighbours):
                as_sample(sample, sample.name)
        if self.native.neighbours and not all(s.categorical or flag for s, flag in pairs):
            check_neighbours(k, samples[0].name, len(samples[0]))
        chosen = choose(self.family, options[self.family.option], samples, grouped=grouped)
        self.choices = [
            self.family.for_columns(sample.width, 0) if flag and not _is_whole(choice) else choice
            for choice, (sample, flag) in zip(chosen, pairs, strict=True)
        ]

    def joint_choice(self, table: Table, members: Array) -> Geometry | None:
        """The geometry of a group of the first table's columns, if it must rescale them itself."""
        choice = self.choices[0]
        if self.discrete[0] or _is_whole(choice) or not isinstance(choice, Geometry):
            return None
        base, sample = choice._base, table.sample
        if base._takes_labels:
            return choice
        if table.mixes(members):
            return self.family.for_mixed
        has_labels = sample.holds_labels and sample.is_unordered[members].any()
        return choice if base._rescales_jointly and not has_labels else None

    def bind(self, table: Table, side: int, kept: Array | None = None) -> NativeTable:
        """`kept` is a mask of the rows to use."""
        choice, sample = self.choices[side], table.sample
        if not isinstance(choice, Geometry):
            raise TypeError(
                f"the {self.family.option} for the columns of {sample.name} must be a built-in one"
            )
        only_labels = choice._base._takes_labels and not sample.takes_numbers
        geometry = self.family.for_labels if only_labels else choice._on_one_column
        categorical = sample.is_label | self.discrete[side]
        by_ranks = reads_ranks(geometry) or (sample.categorical and not geometry._compares_labels)
        if by_ranks and not self.native.neighbours:
            categorical &= ~sample.is_ordered
        if self.native.signed and sample.holds_labels and categorical.any():
            raise ValueError(f"{_signed()} needs numbers, but {sample.name} holds labels")
        # Signs and presences would hide an infinity from the core.
        if self.omit or choice._base._compares_profiles:
            table.check_finite(self.threads, allow_nan=self.omit)
        may_lack = self.omit and table.has_missing(self.threads)
        rows = starts = None
        if table.sparse is not None:
            values, rows, starts = table.compressed(
                kept, geometry._compares_labels, lambda matrix: geometry._for_sparse(matrix)[0]
            )
        else:
            if self.native.neighbours:
                values = as_labels(sample) if categorical.all() else sample.values
            else:
                values = geometry._values(sample)
            if choice._base._compares_profiles and sample.holds_labels:
                values = np.where(categorical, sample.values, values)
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

    def rescaled(self, table: Table, groups: NativeTable, kept: Array | None) -> NativeTable:
        """With a copy of the columns of each group that has a `joint_choice`, rescaled by it."""
        assert groups.members is not None
        assert groups.bounds is not None
        first = self.choices[0]
        assert isinstance(first, Geometry)
        if table.sample.label_columns is None and not first._base._rescales_jointly:
            return groups
        sets = np.split(groups.members, groups.bounds[1:-1])
        choices = [self.joint_choice(table, members) for members in sets]
        if not any(choices):
            return groups
        table.check_finite(self.threads, allow_nan=self.omit)
        check_fits(
            2 * groups.size * (len(groups.members) + len(sets)), "screen fewer groups at once"
        )
        natives = list(groups.for_groups) or [groups.for_numbers] * len(sets)
        parts, flags = [], []
        for k, (members, choice) in enumerate(zip(sets, choices, strict=True)):
            sample = table.variable(members, kept)
            present = np.asarray(~np.isnan(sample.values).any(axis=1))
            if choice is None:
                part = (
                    groups.values[:, members] if kept is None else groups.values[kept][:, members]
                )
            elif present.any():
                variable = bind(self.family, choice, sample.where(present), None, self.threads)
                values, natives[k] = variable.native
                part = np.full((groups.size, values.shape[1]), np.nan)
                part[present] = values
            else:
                part = np.full((groups.size, 1), np.nan)
            parts.append(part.T)
            flags.append(np.full(part.shape[1], groups.categorical[members].all(), np.uint8))
        bounds = np.cumsum([0, *map(len, parts)], dtype=np.int64)
        return groups._replace(
            values=np.concatenate(parts, dtype=common_type(parts)).T,
            categorical=np.concatenate(flags),
            rows=None,
            starts=None,
            kept=None,
            members=np.arange(bounds[-1], dtype=np.int64),
            bounds=bounds,
            for_groups=natives,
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
