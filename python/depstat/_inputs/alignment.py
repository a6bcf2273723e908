"""Lining samples up: side by side for dependence, and one after another for comparison."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from .._runtime.options import Array, Data, Doubles
from .convert import MAX_ROWS, as_sample, as_strata
from .ordered_categories import common_order
from .sample import Sample, common_type, sample_of

OMIT_ADVICE = "; nan_policy='omit' drops such rows"


def check_paired(samples: Sequence[Sample]) -> None:
    """Refuse samples whose rows cannot be the same observations."""
    first = samples[0]
    indexed = [sample for sample in samples if sample.index is not None]
    for sample in samples[1:]:
        if len(sample) != len(first):
            raise ValueError(
                f"{first.name} has {len(first)} rows but {sample.name} has {len(sample)}; "
                "each row must be one observation of both"
            )
    for sample in indexed[1:]:
        if not sample.index.equals(indexed[0].index):
            raise ValueError(
                f"{indexed[0].name} and {sample.name} have different indexes; align them, "
                "or pass .to_numpy() to pair the rows by position"
            )


def check_enough(name: str, rows: int, least: int, *, after_dropping: bool = False) -> None:
    if rows < least:
        dropped = (
            " once rows with missing values or zero weight are dropped" if after_dropping else ""
        )
        raise ValueError(f"too few rows: {name} has {rows}{dropped}, and this needs {least}")


def _read_weights(weights: Data, samples: Sequence[Sample], threads: int) -> Doubles:
    given = as_sample(weights, "weights")
    if given.levels is not None or given.width != 1:
        raise ValueError("weights must be one number for each row")
    check_paired([*samples, given])
    given.check_finite(threads)
    values: Doubles = given.values[:, 0].astype(np.float64, copy=False)
    if values[row := int(values.argmin())] < 0:
        raise ValueError(f"weights must not be negative, but row {row} has {values[row]}")
    if not np.count_nonzero(values):
        raise ValueError("weights are all zero")
    return values


def _mean_one(*parts: Doubles) -> Doubles:
    scaled: Doubles = concatenate(parts)
    scaled /= scaled[scaled.argmax()]
    scaled /= scaled.sum() / len(scaled)
    return scaled


def usable_rows(
    samples: Sequence[Sample], weights: Data, omit: bool, threads: int
) -> tuple[Array | None, Doubles | None]:
    """A mask of the rows to keep (None for all), and their weights."""
    masks = []
    for sample in samples:
        sample.check_finite(threads, allow_nan=omit, advice=OMIT_ADVICE)
        if omit and sample.values.dtype.kind == "f":
            present = sample.values == sample.values
            masks.append(present[:, 0] if sample.width == 1 else present.all(axis=1))
    given = None if weights is None else _read_weights(weights, samples, threads)
    if given is not None:
        masks.append(given > 0)
    if not masks or np.count_nonzero(keep := reduce(np.logical_and, masks)) == len(keep):
        return None, given
    return keep, None if given is None else given[keep]


def if_several(strata: Sample) -> Sample | None:
    return strata if (strata.values != strata.values[0]).any() else None


class Paired:
    """Variables observed on the same rows, less the rows that cannot be used.

    `square` marks the samples that are precomputed matrices.
    """

    def __init__(
        self,
        samples: list[Sample],
        *,
        least: int,
        omit: bool,
        threads: int,
        weights: Data = None,
        strata: Data = None,
        square: Sequence[bool] = (),
    ) -> None:
        if strata is not None:
            samples = [*samples, as_strata(strata)]
        matrices = [sample for sample, flag in zip(samples, square, strict=False) if flag]
        for matrix in matrices:
            check_square(matrix)
            _check_columns_follow([matrix])
            matrix.check_finite(threads)
        check_paired(samples)
        self.kept, positive = usable_rows(
            [rows_only(s) if s in matrices else s for s in samples], weights, omit, threads
        )
        self.samples = samples
        if (kept := self.kept) is not None:
            self.samples = [
                s.with_values(s.values[np.ix_(kept, kept)]) if s in matrices else s.where(kept)
                for s in samples
            ]
        self.n = len(self.samples[0])
        check_enough(samples[0].name, self.n, least, after_dropping=kept is not None)
        self.strata = None if strata is None else if_several(self.samples.pop())
        self.weights = None if positive is None else _mean_one(positive)


def rows_only(matrix: Sample) -> Sample:
    """A stand-in that has the matrix's index, and no missing values."""
    return Sample(matrix.name, np.zeros(len(matrix), np.int8), index=matrix.index)


def _check_columns_follow(parts: Sequence[Sample]) -> None:
    """Refuse a precomputed frame, in parts, whose columns name its rows in another order."""
    columns = parts[0].column_names
    if columns is None or any(part.index is None for part in parts):
        return
    rows = [name for part in parts for name in part.index]
    # A file gives the columns' names as text, whatever the index holds.
    ours, theirs = list(map(str, rows)), list(map(str, columns))
    if ours != theirs and sorted(ours) == sorted(theirs):
        raise ValueError(
            f"the columns of {parts[0].name} name the rows of the precomputed matrix, but in "
            "another order; reorder them to match"
        )


def check_square(matrix: Sample) -> None:
    if matrix.holds_labels:
        raise TypeError(f"{matrix.name} must be a matrix of numbers")
    if matrix.width != len(matrix):
        raise ValueError(
            f"{matrix.name} must be a square matrix, but has shape {matrix.values.shape}"
        )


class Pooled:
    """Samples of the same variable, stacked in order.

    With `square`, each holds its own rows of one precomputed matrix. Like `strata`, each of the
    `extras` has a part for each sample.
    """

    def __init__(
        self,
        samples: list[Sample],
        *,
        least: int,
        omit: bool,
        threads: int,
        weights: Sequence[Data] | None = None,
        strata: Sequence[Sample] | None = None,
        square: bool = False,
        extras: Sequence[Sequence[Sample]] = (),
    ) -> None:
        _check_alike(samples)
        if (rows := sum(map(len, samples))) > MAX_ROWS:
            raise ValueError(f"the samples have {rows:,} rows, and the limit is {MAX_ROWS:,}")
        extras = extras if strata is None else [*extras, strata]
        for extra in extras:
            _check_alike(extra)
        if square and rows != samples[0].width:
            raise ValueError(
                "with 'precomputed', each sample must be its own rows of the pooled square matrix, "
                f"but the shapes are {', '.join(str(s.values.shape) for s in samples)}"
            )
        if square:
            _check_columns_follow(samples)
        masks, weight_parts, parts, extra_parts = [], [], [], []
        for k, sample in enumerate(samples):
            if square:
                sample.check_finite(threads)
            columns = [sample, *(extra[k] for extra in extras)]
            check_paired(columns)
            kept, positive = usable_rows(columns, weights and weights[k], omit, threads)
            part, *labels = (s if kept is None else s.where(kept) for s in columns)
            extra_parts.append(labels)
            check_enough(sample.name, len(part), least, after_dropping=kept is not None)
            parts.append(part)
            masks.append(kept)
            if weights is not None:
                weight_parts.append(np.ones(len(part)) if positive is None else positive)
        self.sizes = [len(part) for part in parts]
        self.n = sum(self.sizes)
        self.kept: Array | None = None
        if self.n < rows:
            pairs = zip(masks, samples, strict=True)
            self.kept = np.concatenate(
                [np.ones(len(s), bool) if m is None else m for m, s in pairs]
            )
        # The statistic weighs each sample on its own; a pooled bandwidth sees rows as repeated.
        self.weights: Doubles | None = None
        self.repeats: Doubles | None = None
        if weights is not None:
            self.weights = _mean_one(*map(_mean_one, weight_parts))
            self.repeats = _mean_one(*weight_parts)
        self.sample = _stack(parts)
        self.extras = [_stack(extra) for extra in zip(*extra_parts, strict=True)]
        self.strata = None if strata is None else if_several(self.extras.pop())
        if square and self.kept is not None:
            self.sample = self.sample.with_values(self.sample.values[:, self.kept])


def _check_alike(samples: Sequence[Sample]) -> None:
    first = samples[0]
    named = [sample for sample in samples if sample.column_names is not None and sample.width > 1]
    for sample in samples[1:]:
        if sample.width != first.width:
            raise ValueError(
                f"{first.name} has {first.width} columns but {sample.name} has {sample.width}; "
                "the samples must have the same width"
            )
        if _content(sample) != _content(first):
            raise ValueError(
                f"{first.name} holds {_content(first)} but {sample.name} holds {_content(sample)}"
            )
    for sample in named[1:]:
        if sample.column_names != named[0].column_names:
            raise ValueError(
                f"{named[0].name} and {sample.name} have different column names or orders; "
                "align them, or pass .to_numpy() to match the columns by position"
            )


def _content(sample: Sample) -> str:
    if sample.levels is not None:
        return "labels"
    names = {"M": "dates", "m": "durations"}
    kinds = [
        "numbers" if unit is None else names[unit.kind] for unit in sample.time_units or [None]
    ]
    if sample.is_mixed:
        kinds = np.where(sample.is_label, "labels", kinds).tolist()
    return kinds[0] if len(set(kinds)) == 1 else ", ".join(kinds)


def _shared_units(samples: Sequence[Sample]) -> tuple[list[np.dtype[Any] | None], list[Array]]:
    """Each column of times in the finest unit that any sample has for it."""
    each: list[list[Any]] = [sample.time_units or [] for sample in samples]
    finest = [
        None if units[0] is None else np.result_type(*units) for units in zip(*each, strict=True)
    ]

    def ticks(unit: Any, finer: Any) -> int:
        if unit is None:
            return 1
        one, finer_one = (np.ones((), each.str.replace("M8", "m8")) for each in (unit, finer))
        return int(one // finer_one)

    arrays = [
        s.values
        if units == finest
        else s.values * np.array([*map(ticks, units, finest)], np.longdouble)
        for s, units in zip(samples, each, strict=True)
    ]
    return finest, arrays


def _stack(samples: Sequence[Sample]) -> Sample:
    first = samples[0]
    arrays = [sample.values for sample in samples]
    units = None
    if first.time_units is not None:
        units, arrays = _shared_units(samples)
    levels: Sequence[list[Any] | None] = ()
    if first.holds_labels:
        levels, arrays = _shared_codes(samples, arrays)
    name = " and ".join(sample.name for sample in samples[:2])
    stacked = sample_of(name, concatenate(arrays), levels)
    stacked.categorical = all(sample.categorical for sample in samples)
    stacked.column_names, stacked.time_units = first.column_names, units
    for k, labels in enumerate(levels):
        orders = [s.orders[k] for s in samples if k in s.orders]
        if labels and (order := common_order(orders, labels)):
            stacked.orders[k] = order
    return stacked


def concatenate(arrays: Sequence[Array]) -> Array:
    """Large arrays go in pieces, so that Ctrl-C gets through."""
    dtype, shape = common_type(arrays), arrays[0].shape[1:]
    if sum([a.size for a in arrays]) < 2**23:
        return np.concatenate(arrays, dtype=dtype)
    whole = np.empty((sum(map(len, arrays)), *shape), dtype)
    top, step = 0, 2**20 // math.prod(shape) + 1
    for array in arrays:
        for start in range(0, len(array), step):
            piece = array[start : start + step]
            whole[top : top + len(piece)] = piece
            top += len(piece)
    return whole


def _shared_codes(
    samples: Sequence[Sample], arrays: list[Array]
) -> tuple[list[list[Any] | None], list[Array]]:
    """Each sample numbered its labels on its own; number them all alike."""
    arrays = [array.astype(array.dtype if samples[0].is_mixed else np.int32) for array in arrays]
    shared: list[dict[Any, int]] = [{} for _ in range(samples[0].width)]
    for sample, array in zip(samples, arrays, strict=True):
        for k, labels in enumerate(sample.column_levels):
            if labels is not None:
                codes = np.array([shared[k].setdefault(label, len(shared[k])) for label in labels])
                array[:, k] = codes[array[:, k].astype(np.intp)]
    return [list(column) or None for column in shared], arrays
