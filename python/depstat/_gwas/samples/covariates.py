"""From columns of covariates to a matrix of full rank."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeAlias

import numpy as np

from ..._inputs.sample import central_value
from ..._runtime.options import Array, Doubles
from .coding import Column

MAX_COLUMNS = 256


class Condition(NamedTuple):
    """A variant that is a covariate."""

    #: NaN for a missing call.
    copies: Doubles
    #: The chance of being one.
    heterozygotes: Doubles


#: Which calls count on X and Y depends on the samples' sexes, which it takes.
Conditions: TypeAlias = Callable[[Array], Mapping[str, Condition]]


def heterozygote_terms(conditions: Mapping[str, Condition], count: int) -> Doubles:
    """A row for each that has dosages. Whole counts need none, since their levels are fitted."""
    rows = [own.heterozygotes for own in conditions.values() if (own.copies % 1 > 0).any()]
    return np.nan_to_num(np.reshape(rows, (-1, count)))


def _standardised(values: Doubles) -> Doubles:
    """With mean 0 and length 1. The first step keeps the squares from overflowing."""
    scaled: Doubles = values / max(values.max(), -values.min())
    scaled -= scaled.mean()
    scaled /= np.sqrt(np.einsum("i,i", scaled, scaled))
    return scaled


def _terms(name: str, column: Column, kept: Array) -> dict[str, Array]:
    """Categories become indicators of all levels but the first. A constant makes no term."""
    values = column.values[kept]
    if column.levels is None:
        return {name: values - central_value(values)} if values.min() < values.max() else {}
    present = np.flatnonzero(np.bincount(values.astype(np.intp)))
    if len(present) > MAX_COLUMNS:
        raise ValueError(
            f"the covariate {name!r} has {len(present):,} categories, and the limit "
            f"is {MAX_COLUMNS}"
        )
    return {f"{name}={column.levels[k]}": values == k for k in present[1:]}


class Covariates:
    """For the traits that use the samples `kept`."""

    def __init__(self, columns: Mapping[str, Column], kept: Array) -> None:
        terms: dict[str, Array] = {}
        used, constant = [], []
        for name, column in columns.items():
            if own := _terms(name, column, kept):
                used.append(name + " (categories)" * (column.levels is not None))
            else:
                constant.append(f"{name} is the same for all samples used, and is passed over")
            terms |= own
        self.notes = [f"adjusted for {', '.join(used)}"] * bool(used) + constant
        if terms and len(terms) > min(MAX_COLUMNS, kept.sum() - 5):
            raise ValueError(
                f"the covariates make {len(terms):,} columns for {kept.sum():,} samples; "
                f"the limit is {MAX_COLUMNS}, and five fewer than the samples"
            )
        self._names = list(terms)
        #: Its other rows are 0.
        self.matrix = np.zeros((len(kept), len(terms)), order="F")
        self._scaled = np.empty((len(terms), np.count_nonzero(kept)))
        self._correlations = np.eye(len(terms))
        for k, (name, values) in enumerate(terms.items()):
            self.matrix[:, k][kept] = values
            self._scaled[k] = _standardised(values.astype(np.float64, copy=False))
            # Sums that were rounded to a few digits are collinear too.
            correlations, others = self._fit(self._scaled[k], k, 1e-8)
            if others:
                raise ValueError(
                    f"the covariates are collinear: {name!r} follows from {others}; leave one out"
                )
            self._correlations[k, :k] = self._correlations[:k, k] = correlations

    def _fit(self, scaled: Doubles, k: int, tolerance: float) -> tuple[Doubles, str]:
        """A variable's correlations with the first `k` terms, and any that determine it."""
        # A matrix product would leave BLAS's threads spinning beside those of the scan.
        correlations = np.einsum("ij,j", self._scaled[:k], scaled)
        weights = np.linalg.solve(self._correlations[:k, :k], correlations)
        if 1 - weights @ correlations >= tolerance:
            return correlations, ""
        others = (repr(self._names[j]) for j in range(k) if abs(weights[j]) > 1e-3)
        return correlations, ", ".join(others)

    def check_trait(self, name: str, values: Doubles) -> None:
        """`values` are those of the kept samples."""
        if others := self._fit(_standardised(values), len(self._names), 1e-12)[1]:
            raise ValueError(
                f"the covariates leave nothing of the trait {name!r}, which follows from {others}; "
                "no column can be both the trait and a covariate, and --covar-name chooses these"
            )
