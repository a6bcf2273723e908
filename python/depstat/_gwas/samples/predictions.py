"""What the other chromosomes say about a trait."""

from dataclasses import dataclass, replace

import numpy as np

from ..._runtime.options import Array, Doubles


@dataclass(frozen=True)
class Predictions:
    """Most arrays have an entry for each group of chromosomes, from a fit that left it out. The
    last is for any other chromosome. Rows have an entry for each genotyped sample.
    """

    #: By `ChromosomeSet.name`.
    groups: dict[str, int]
    #: Rows to adjust for: for each group, or once for all.
    covariates: Array
    #: The functions of the trait that were fitted, and for each group their predictions.
    fitted: Array
    predicted: Array
    #: The variances of the residuals' additive and dominance scores, over those that independent
    #: residuals would give.
    ratios: Doubles
    #: The share of a variant's effect that stays in the residuals.
    gains: Doubles

    def group(self, chromosome: str) -> int:
        return self.groups.get(chromosome, len(self.predicted) - 1)

    def covariates_of(self, chromosome: str) -> Array:
        return np.asarray(self.covariates[self.group(chromosome) % len(self.covariates)])

    def of_samples(self, places: Array) -> "Predictions":
        rows = {name: getattr(self, name) for name in ("covariates", "fitted", "predicted")}
        return replace(self, **{name: own.take(places, axis=-1) for name, own in rows.items()})

    @classmethod
    def as_covariates(cls, groups: dict[str, int], covariates: Array, count: int) -> "Predictions":
        """Of so many groups, with nothing to subtract."""
        none = np.empty((count, 0, covariates.shape[-1]), np.float32)
        return cls(groups, covariates, none[0], none, np.empty((count, 0, 2)), np.empty((count, 0)))
