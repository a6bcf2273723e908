"""From data and a metric, or from distances in any of their forms, to distances by row number."""

import math
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .._geometry.base import Geometry
from .._geometry.precomputed import ROUNDING
from .._geometry.variables import METRICS, PRECOMPUTED, Choice, _block_function, bind, choose
from .._inputs.annotated_data import is_annotated
from .._inputs.convert import as_strata, as_variable, is_path
from .._inputs.frames import column_of, frame_library, index_of, names_of, texts_of
from .._inputs.labelled_matrix import LabelledMatrix
from .._inputs.sample import Sample
from .._runtime.native import core
from .._runtime.options import Array, Data, check_number
from .._runtime.resources import check_fits
from .design import Ids
from .gram import Distances

#: A frame with more rows for each column holds features, and its IDs need not be read.
MOST_OBLONG = 100


def _from_condensed(values: Array) -> Array:
    """The rows of the upper triangle, end to end, as SciPy's `pdist` gives them."""
    n = (1 + math.isqrt(1 + 8 * len(values))) // 2
    if n * (n - 1) // 2 != len(values):
        raise ValueError(f"X has {len(values):,} distances, but n rows have n (n - 1) / 2 of them")
    check_fits(n * n, "pass the data and a metric in place of the distances")
    matrix, start = np.zeros((n, n), values.dtype), 0
    for i in range(n - 1):
        matrix[i, i + 1 :] = matrix[i + 1 :, i] = values[start : start + n - 1 - i]
        start += n - 1 - i
    return matrix


def _from_labelled(frame: Data) -> tuple[Data, Ids] | None:
    """The distances that a frame holds, if it does. Its IDs are its index, or an outer column."""
    names = names_of(frame)
    if not 0 < len(frame) <= MOST_OBLONG * len(names):
        return None

    def part(at: Array) -> Data:
        if np.array_equal(at, range(len(names))):
            return frame
        return frame.iloc[:, at] if hasattr(frame, "iloc") else frame.select([names[k] for k in at])

    def read(at: Array) -> Array:
        sample = as_strata(part(at), "X")
        return np.full(sample.values.shape, np.nan) if sample.holds_labels else sample.values

    outer = [(k, ("ID", column_of(frame, k, names[k]))) for k in (0, len(names) - 1)]
    for key, (name, column) in [(None, _index(frame) or ("", range(len(frame)))), *outer]:
        header = [(str(title) or "?") * (k != key) for k, title in enumerate(names)]
        if (matrix := LabelledMatrix(texts_of(column, slice(None)), header, read)).holds_distances:
            return part(matrix.columns("X")), (name, column)
    return None


def _index(X: Data) -> Ids | None:
    levels = index_of(X) if frame_library(X) else []
    return levels[0] if len(levels) == 1 else None


def read_response(X: Data, metric: Choice, rows: int) -> tuple[Sample, Choice, Ids | None]:
    """The sample, its metric, and its IDs. The design has `rows`."""
    if is_annotated(X):
        check_fits(X.n_obs * X.n_vars, "pass an embedding from .obsm in place of the matrix")
        X = X.to_df()
    is_declared = isinstance(metric, str) and metric.lower() == PRECOMPUTED
    ids, is_labelled = _index(X), True
    skbio = sys.modules.get("skbio.stats.distance")
    may_be_labelled = (is_declared or metric is None) and frame_library(X, tables_only=True)
    if is_path(X):
        from .._files.distances import read_distances

        X, names = read_distances(Path(X))
        ids = "ID", names
    elif skbio and isinstance(X, skbio.DistanceMatrix):
        X, ids = X.data, ("ID", list(X.ids))
    elif may_be_labelled and (found := _from_labelled(X)):
        X, ids = found
    else:
        is_labelled = False
    sample = as_variable(X, "X")
    if is_labelled and metric is not None and not is_declared:
        raise ValueError("X holds distances already, so it takes no metric")
    is_condensed = sample.width == 1 and rows != len(sample) == rows * (rows - 1) // 2
    if not (is_declared or is_labelled or (metric is None and is_condensed)):
        return sample, choose(METRICS, metric, [sample])[0], ids
    if sample.width == 1 and sample.levels is None:
        return Sample("X", _from_condensed(sample.values[:, 0])), PRECOMPUTED, None
    return sample, PRECOMPUTED, ids


def check_distances(matrix: Array, name: str, threads: int) -> None:
    rounding = ROUNDING * core.check_symmetric(matrix, name, threads)
    if np.abs(matrix.diagonal()).max() > rounding:
        raise ValueError(f"{name} must hold distances, but its diagonal is not 0")
    if matrix.min() < -rounding:
        i, j = np.unravel_index(matrix.argmin(), matrix.shape)
        raise ValueError(f"{name} has the negative distance {matrix[i, j]} for rows {i} and {j}")


def _is_run(rows: Array) -> bool:
    return bool((rows[1:] - rows[:-1] == 1).all())


@dataclass(frozen=True)
class Response:
    sample: Sample
    metric: Choice
    exponent: float
    threads: int

    def __post_init__(self) -> None:
        if not 0 < check_number("exponent", self.exponent) <= 2:
            raise ValueError(f"exponent must lie in (0, 2], not {self.exponent}")

    @property
    def n(self) -> int:
        return len(self.sample)

    def distances(self) -> Distances:
        sample, metric = self.sample, self.metric
        if isinstance(metric, Geometry):
            variable = bind(METRICS, metric, sample, None, self.threads)
            (values, native), factor = variable.native, variable.factor
            shifts = (variable.geometry or metric)._shifts(sample)

            def computed(rows: Array, columns: Array) -> Array:
                block = core.evaluate((values[np.append(rows, columns)], native), len(rows), factor)
                if shifts is not None:
                    block -= factor * (shifts[rows, None] + shifts[columns])
                return block

            return computed
        if callable(metric):
            name = "the metric function for X"
            function = _block_function(metric, sample.decoded(), name)
            first = np.arange(min(self.n, 100))
            check_distances(function(first, first), name, 1)

            def given(rows: Array, columns: Array) -> Array:
                block = function(rows, columns)
                if block.min() < -ROUNDING * block.max():
                    raise ValueError(f"{name} returned the negative distance {block.min()}")
                return block

            return given
        check_distances(sample.values, "X", self.threads)
        matrix = sample.values.T if sample.values.flags.f_contiguous else sample.values
        matrix = np.ascontiguousarray(matrix)

        def stored(rows: Array, columns: Array) -> Array:
            if _is_run(rows) and _is_run(columns):
                return matrix[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
            return np.asarray(matrix.take(rows[:, None] * self.n + columns))

        return stored
