"""From a table of covariates to a matrix of full rank."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._inputs.sample import central_value
from ..._runtime.options import Array, Data, Doubles
from ..formats.source import Samples
from .joining import join
from .missing_codes import without_coded_labels, without_nines

MAX_COLUMNS = 256


@dataclass(frozen=True)
class Covariates:
    """Each column has an entry for each genotyped sample: a number or NaN, or a label or None."""

    columns: dict[str, Array]
    count: int

    def _lacks(self, name: str) -> Array:
        values = self.columns[name]
        return np.asarray(np.equal(values, None) if values.dtype == object else np.isnan(values))  # type: ignore[call-overload]

    @property
    def complete(self) -> Array:
        lacking = [np.zeros(self.count, bool), *map(self._lacks, self.columns)]
        return ~np.array(np.any(lacking, axis=0))

    def notes(self, wanted: Array) -> list[str]:
        """What each costs of the `wanted` samples."""
        if not self.columns:
            return []
        kinds = (name + " (categories)" * (v.dtype == object) for name, v in self.columns.items())
        counts = {name: np.sum(self._lacks(name) & wanted) for name in self.columns}
        lacking = [f"{count:,} lack {name}" for name, count in counts.items() if count]
        return [f"adjusted for {', '.join(kinds)}", *lacking]

    def matrix(self, kept: Array) -> Doubles:
        """Categories become indicators of all levels but the first. Rows not `kept` are 0."""
        levels = {name: np.unique(values[kept]) for name, values in self.columns.items()}
        parts: dict[str, Array] = {}
        for name, values in self.columns.items():
            if len(levels[name]) < 2:
                raise ValueError(
                    f"the covariate {name!r} is the same for all {kept.sum():,} samples "
                    "that are used; leave it out"
                )
            if values.dtype != object:
                parts[name] = values[kept] - central_value(values[kept])
            elif len(levels[name]) <= MAX_COLUMNS:
                parts |= {f"{name}={level}": values[kept] == level for level in levels[name][1:]}
            else:
                raise ValueError(
                    f"the covariate {name!r} has {len(levels[name]):,} categories, and the limit "
                    f"is {MAX_COLUMNS}"
                )
        if parts and len(parts) > min(MAX_COLUMNS, kept.sum() - 5):
            raise ValueError(
                f"the covariates make {len(parts):,} columns for {kept.sum():,} samples; "
                f"the limit is {MAX_COLUMNS}, and five fewer than the samples"
            )
        matrix = np.zeros((self.count, len(parts)), order="F")
        for column, values in zip(matrix.T, parts.values(), strict=True):
            column[kept] = values
        if parts:
            _check_rank(matrix[kept], list(parts))
        return matrix


def _check_rank(matrix: Doubles, names: Sequence[str]) -> None:
    matrix /= np.abs(matrix).max(axis=0)
    matrix -= matrix.mean(axis=0)
    matrix /= np.linalg.norm(matrix, axis=0)
    correlations = matrix.T @ matrix
    for k in range(1, len(names)):
        weights = np.linalg.solve(correlations[:k, :k], correlations[:k, k])
        # Sums that were rounded to a few digits are collinear too.
        if 1 - weights @ correlations[:k, k] < 1e-8:
            others = ", ".join(repr(names[j]) for j in range(k) if abs(weights[j]) > 1e-3)
            raise ValueError(
                f"the covariates are collinear: {names[k]!r} follows from {others}; leave one out"
            )


def read_covariates(
    samples: Samples,
    data: Data,
    names: Sequence[str],
    categorical: Sequence[str],
    coding: str,
    reading: Mapping[str, Any],
) -> Covariates:
    """Columns of words are categories, as are those that `categorical` names."""
    if data is None:
        if categorical:
            raise ValueError("categorical names covariates, but there are none")
        return Covariates({}, samples.count)
    table = join(data, "covariates", samples, names, labels=categorical, reading=reading)
    columns = {
        name: without_coded_labels(values, coding)
        if values.dtype == object
        else without_nines(name, values, coding)[0]
        for name, values in table.columns.items()
    }
    return Covariates(columns, samples.count)
