"""What the other chromosomes say about a trait."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..._runtime.options import Array, Doubles


class Fits(NamedTuple):
    """Some functions of a trait, each with its own mixed model.

    The arrays have an entry for each group of chromosomes, from a fit that left it out. The last is
    for any other chromosome. Rows have an entry for each genotyped sample.
    """

    #: For each group, or once for all.
    functions: Array
    predicted: Array
    #: The variances of the residuals' additive and dominance scores, over those that independent
    #: residuals would give.
    ratios: Doubles
    #: The share of a variant's effect that stays in the residuals.
    gains: Doubles

    def of_samples(self, places: Array) -> "Fits":
        return Fits(self.functions.take(places, -1), self.predicted.take(places, -1), *self[2:])


@dataclass(frozen=True)
class Predictions:
    #: By `ChromosomeSet.name`.
    groups: dict[str, int]
    #: Rows to adjust for: for each group, or once for all.
    covariates: Array
    #: Of the trait's location; and of the spread, and the shape, of what that leaves.
    means: Fits
    spreads: Fits

    def group(self, chromosome: str) -> int:
        if chromosome in self.groups:
            return self.groups[chromosome]
        # REGENIE has no group for other chromosomes, and each of its own saw every other autosome.
        if (
            last := len(self.means.predicted) - 1
        ) in self.groups.values() and chromosome.isdecimal():
            raise ValueError(f"the file of predictions has no row for chromosome {chromosome}")
        return last

    def covariates_of(self, chromosome: str) -> Array:
        return np.asarray(self.covariates[self.group(chromosome) % len(self.covariates)])

    def of_samples(self, places: Array) -> "Predictions":
        means, spreads = self.means.of_samples(places), self.spreads.of_samples(places)
        covariates = self.covariates.take(places, axis=-1)
        return replace(self, covariates=covariates, means=means, spreads=spreads)

    @classmethod
    def as_covariates(cls, groups: dict[str, int], covariates: Array, count: int) -> "Predictions":
        """Of so many groups, with nothing to subtract."""
        rows = np.empty((count, 0, covariates.shape[-1]), np.float32)
        none = Fits(rows, rows, np.empty((count, 0, 2)), np.empty((count, 0)))
        return cls(groups, covariates, none, none)
