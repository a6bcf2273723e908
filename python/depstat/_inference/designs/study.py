"""Reads `strata=`, `given=`, `clusters=` and `serial=`, and lines them up with the data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..._features.linear import Groups
from ..._features.maps import standardised
from ..._features.smoother import Smoother
from ..._geometry.base import as_labels
from ..._inputs.alignment import Paired, Pooled
from ..._inputs.convert import as_sample, as_strata
from ..._inputs.sample import Sample, central_value, is_wide
from ..._inputs.text_columns import check_text_columns
from ..._runtime.options import Array, Data, Doubles, check_flag, option_name
from .strata import split
from .time_order import local_dates, runs_one_way, time_index

MOST_CONFOUNDERS = 20
#: The basis has no room for labels with more levels in all, or more slopes of levels on numbers.
MOST_LEVELS, MOST_SLOPES = 40, 150
#: Labels alone are strata if their combinations have so many rows on average.
ROWS_PER_STRATUM = 4
#: A fit must leave so many degrees of freedom.
LEAST_LEFT = 5


class TooFewError(ValueError):
    """Of rows or clusters. Among many tests, it is the reason for one of them."""


def as_columns(sample: Sample) -> Doubles:
    """A row for each column. Whole numbers beyond a float's digits keep their differences."""
    values = sample.with_ranks()
    if is_wide(values):
        return np.array([column - central_value(column) for column in values.T], np.float64)
    return np.ascontiguousarray(values.T, np.float64)


def _read(data: Data, name: str) -> list[Sample]:
    """Labels; or for `given`, its numbers and its labels apart."""
    if isinstance(data, str):
        raise TypeError(f"{name} can name a column only if X is an AnnData object")
    if not name.startswith("given"):
        return [as_strata(data, name)]
    sample = as_sample(data, name, mixed=True)
    check_text_columns(sample, "give it a categorical dtype")
    if sample.width > MOST_CONFOUNDERS:
        advice = "pass their leading principal components"
        if len(sample) <= MOST_CONFOUNDERS:
            advice = f"if its {len(sample)} rows are the confounders, pass np.column_stack(given)"
        raise ValueError(
            f"{option_name('given')} has {sample.width:,} columns, and the limit is "
            f"{MOST_CONFOUNDERS}; {advice}"
        )
    if sample.label_columns is None:
        return [sample]
    is_label = sample.label_columns
    names = np.array(sample.column_names or range(sample.width), object)
    numbers, labels = (
        Sample(name, sample.values[:, kind], column_names=list(names[kind]), index=sample.index)
        for kind in (~is_label, is_label)
    )
    labels.levels = [levels for levels in sample.mixed_levels if levels is not None]
    labels.categorical = True
    return [numbers, labels]


@dataclass(frozen=True)
class Study:
    """What is known of the rows besides the variables. Each table has a row for each column."""

    strata: Array
    #: The confounders.
    numbers: Doubles
    labels: Array
    clusters: Array
    #: If the rows are a series.
    times: Array | None
    #: If those are on the calendar.
    dates: Array | None = None

    @property
    def count(self) -> int:
        return int(self.strata.shape[1])

    @property
    def is_conditional(self) -> bool:
        return len(self.numbers) + len(self.labels) > 0

    @property
    def is_plain(self) -> bool:
        """Whether rows may be shuffled within the strata."""
        return not (self.is_conditional or len(self.clusters)) and self.times is None

    @property
    def stratum_codes(self) -> Array | None:
        groups = Groups(self.count, self.strata)
        return groups.codes if len(groups) > 1 else None

    def at(self, rows: Array) -> "Study":
        return Study(*(v if v is None else v[..., rows] for v in vars(self).values()))  # type: ignore[arg-type]

    def adjustment(self, unit: str = "rows", threads: int = 1) -> Smoother | Groups:
        """What clears features of the strata and the confounders."""
        count = self.count
        if not self.is_conditional:
            return Groups(count, self.strata)
        factors = [Groups(count, column[None]) for column in self.labels]
        factors = sorted([*factors, Groups(count, self.strata)], key=len)
        most = min(MOST_LEVELS, count // 8, MOST_SLOPES // max(1, len(self.numbers)))
        is_many = sum(map(len, factors)) > most
        groups = factors.pop() if is_many else Groups(count)
        if (levels := sum(map(len, factors))) > 10 * MOST_LEVELS:
            raise ValueError(
                f"only one column of labels in {option_name('given')} or {option_name('strata')} "
                f"may have many levels, but the others have {levels:,}"
            )
        # Two levels lie about as far apart as two typical numbers.
        indicators = [
            1.5 * (factor.codes == np.arange(len(factor) == 2, len(factor))[:, None])
            for factor in factors
            if len(factor) > 1
        ]
        ordered = np.sort(self.numbers)
        numbers, ordered = standardised(self.numbers, ordered), standardised(ordered, ordered)
        centred = numbers - numbers.mean(axis=1, keepdims=True)
        gram = centred @ centred.T
        copies = np.tril(gram**2 >= (1 - 1e-13) * np.outer(*[gram.diagonal()] * 2), -1)
        varies = gram.diagonal() > 0
        if not (kept := varies & ~(copies & varies).any(axis=1)).all():
            numbers, ordered = numbers[kept], ordered[kept]
        needed = len(groups) + len(numbers) + sum(map(len, indicators)) + LEAST_LEFT
        if count < needed:
            raise TooFewError(
                f"too few {unit}: a test with these columns of {option_name('given')} needs "
                f"{needed:,}, and there are {count:,}"
            )
        return Smoother(numbers, ordered, indicators, groups, threads)


@dataclass
class Design:
    """The keywords, as the caller gave them."""

    strata: Data = None
    given: Data = None
    clusters: Data = None
    serial: bool | None = None
    #: If the caller chose one.
    method: str | None = None

    def __post_init__(self) -> None:
        serial = option_name("serial=True", "--serial")
        if self.serial is not None and check_flag("serial", self.serial):
            if self.clusters is not None:
                raise ValueError(f"{serial} cannot be combined with {option_name('clusters')}")
            self.refuse_method(serial)
        elif self.clusters is not None or self.method is not None:
            self.serial = False

    def refuse_without(self, needed: str, keywords: Sequence[str]) -> None:
        """Some keywords only shape p-values, or comparisons with a reference."""
        for keyword in keywords:
            if self.serial if keyword == "serial" else getattr(self, keyword) is not None:
                raise ValueError(f"{option_name(keyword)} needs {needed}")
        self.serial = False

    def refuse_method(self, keyword: str) -> None:
        if self.method not in (None, "auto"):
            method = option_name(f"method={self.method!r}", f"--method {self.method}")
            raise ValueError(f"{method} cannot be combined with {keyword} on this data")

    def times(self, samples: Sequence[Sample]) -> Array | None:
        """Of samples that share their rows, if those are a series."""
        if self.serial is not None and not self.serial:
            return None
        times = time_index(samples)
        if self.serial is None:
            return times if runs_one_way(times) else None
        if times is not None and np.isnan(times).any():
            raise ValueError(f"the time index lacks a time at row {np.isnan(times).argmax()}")
        return np.arange(len(samples[0])) if times is None else times

    def is_plain(self, samples: Sequence[Sample]) -> bool:
        is_serial = any(self.times([sample]) is not None for sample in samples)
        return self.given is None and self.clusters is None and not is_serial

    def _arguments(self) -> list[tuple[Data, str]]:
        named = ((getattr(self, name), name) for name in ("strata", "given", "clusters"))
        return [(data, name) for data, name in named if data is not None]

    def paired(
        self, samples: list[Sample], *, least: int, omit: bool, threads: int, square: Sequence[bool]
    ) -> tuple[Paired, Study]:
        extras = [sample for argument in self._arguments() for sample in _read(*argument)]
        rows = Paired([*samples, *extras], least=least, omit=omit, threads=threads, square=square)
        times = self.times([*samples, *extras])
        dates = None if times is None else local_dates([*samples, *extras])
        dates = dates if dates is None or rows.kept is None else dates[rows.kept]
        rows.samples, extras = rows.samples[: len(samples)], rows.samples[len(samples) :]
        return rows, replace(_study(extras, times, rows), dates=dates)

    def pooled(
        self, samples: list[Sample], *, omit: bool, threads: int, square: bool
    ) -> tuple[Pooled, Study]:
        extras: list[Sequence[Sample]] = []
        for data, name in self._arguments():
            parts = split(data, name, samples, _read)
            if len({len(part) for part in parts}) > 1:
                raise ValueError(f"{name} must have the same columns for every sample")
            extras += zip(*parts, strict=True)
        rows = Pooled(samples, least=1, omit=omit, threads=threads, square=square, extras=extras)
        each, times = [self.times([sample]) for sample in samples], None
        if any(own is not None for own in each):
            pairs = zip(each, samples, strict=True)
            times = np.concatenate([np.arange(len(s)) if own is None else own for own, s in pairs])
        return rows, _study(rows.extras, times, rows)


def _study(extras: Sequence[Sample], times: Array | None, rows: Paired | Pooled) -> Study:
    """Each of the `extras` is named after its keyword."""

    def table(keyword: str, *, is_label: bool = True) -> Array:
        own = [s for s in extras if s.name.startswith(keyword)]
        own = [s for s in own if keyword != "given" or s.categorical == is_label]
        columns = (as_labels(s).T if is_label else as_columns(s) for s in own)
        return np.vstack([np.empty((0, rows.n)), *columns])

    study = Study(
        table("strata"),
        table("given", is_label=False),
        table("given"),
        table("clusters"),
        times if times is None or rows.kept is None else times[rows.kept],
    )
    if len(study.labels) and not len(study.numbers):
        merged = np.vstack([study.strata, study.labels])
        if ROWS_PER_STRATUM * len(Groups(rows.n, merged)) <= rows.n:
            return replace(study, strata=merged, labels=study.labels[:0])
    return study
