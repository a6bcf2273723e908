"""Clearing a trait's features of what the strata and covariates say of their mean and variance."""

import numpy as np

from ..._runtime.native import core
from ..._runtime.options import Doubles
from .design import Design, deviate

#: Deviates above which a block of terms enters a fit: of a feature's mean, where it costs little;
#: of a variance; and of the trait itself, whose BETA then leaves that of the linear model.
LIKELY, UNEQUAL, CLEAR = 2.3, 2.8, 3.3
#: With this many samples for each, terms cost no power and always enter a feature's fit.
AMPLE = 200


def _squares(residuals: Doubles) -> Doubles:
    """On which a test of unequal variances is not ruled by a few outliers."""
    squares = residuals**2
    np.minimum(squares, 16 * squares.mean(axis=-1, keepdims=True), out=squares)
    return squares


def decorrelation(rows: Doubles) -> Doubles:
    """The rotation that leaves centred rows uncorrelated, with the largest variance first."""
    return core.eigensystem(core.row_products(rows, rows))[1]


class Adjustment:
    def __init__(self, design: Design, trait: Doubles, *, is_tied: bool) -> None:
        self.design, self._is_tied = design, is_tied
        self.basis = design.basis(trait)
        self.is_idle = not (self.basis or design.has_strata)

    def residuals(self, rows: Doubles) -> Doubles:
        """Of the linear terms, and of the others that may matter."""
        rows = self.design.centred(rows)
        if not (basis := self.basis):
            return rows
        coordinates = basis.coordinates(rows)
        enters = basis.within(rows.shape[1] / AMPLE) | (basis.deviates(rows, coordinates) > LIKELY)
        enters[:, 0] = True
        rows -= basis.part(coordinates * enters[:, basis.owners])
        return rows

    def terms(self, row: Doubles, least: float, room: float = 0) -> Doubles | None:
        """The blocks on which it stands out or that fit in `room` columns, and the linear one.

        None if there is no such block.
        """
        if not (basis := self.basis):
            return None
        rows = self.design.centred(row[None])
        chosen = basis.within(room) | (basis.deviates(rows, basis.coordinates(rows))[0] > least)
        if not chosen.any():
            return None
        return np.vstack([block for k, block in enumerate(basis.blocks) if chosen[k] or not k])

    def _differs_by_stratum(self, squares: Doubles) -> bool:
        strata = len(self.design.sizes)
        within = np.sum(self.design.centred(squares) ** 2)
        between = max(0, np.sum((squares - squares.mean()) ** 2) - within)
        return bool(
            deviate(between * (len(squares) - strata) / max(within, 1e-30), strata - 1) > UNEQUAL
        )

    def variances(
        self, residuals: Doubles, *, is_trait: bool = False, is_likely: bool = False
    ) -> Doubles | None:
        """With a mean of 1, or None if all look the same.

        A feature has its own in each stratum, as under permutations. An untied trait needs evidence
        of that, and is taken to differ only in scale, which its sizes show better than its squares.
        """
        if self.is_idle or not residuals.any():
            return None
        design, squares = self.design, _squares(residuals)
        is_scale = is_trait and not self._is_tied
        terms = self.terms(squares, UNEQUAL)
        if terms is None and (self._is_tied or is_likely) and self.basis:
            # Few events, or long tails, hide even a large effect.
            terms = design.covariates
        if terms is None and not (
            design.has_strata and (not is_scale or self._differs_by_stratum(squares))
        ):
            return None
        power = 1 if is_scale else 2
        shape = design.regression(np.abs(residuals) ** power, terms, is_logistic=False) ** (
            2 / power
        )
        sums = design.sums(residuals**2) * design.sizes / np.maximum(design.sizes - 1, 1)
        variances = shape * design.by_sample(sums / design.sums(shape))
        variances = variances.clip(1e-4 * variances.mean())
        return np.asarray(variances / variances.mean())

    def features(self, rows: Doubles, leading: int) -> tuple[Doubles, Doubles | None]:
        """Residuals whose variances all follow those of the first few together; and those."""
        rows = self.residuals(rows)
        if self.is_idle:
            return rows, None
        weights = self.variances(np.sqrt(np.einsum("ij,ij->j", rows[:leading], rows[:leading])))
        differs = np.full(len(rows), weights is not None)
        if self.basis and weights is None:
            # One pass tells which few need a fit of their own.
            squares = self.design.centred(_squares(rows))
            differs = (
                self.basis.deviates(squares, self.basis.coordinates(squares)).max(axis=1) > CLEAR
            )
        differs[0] &= leading > 1
        for k in np.flatnonzero(differs):
            own = self.variances(rows[k], is_likely=True)
            rows[k] *= np.sqrt((1 if weights is None else weights) / (1 if own is None else own))
        return rows, weights
