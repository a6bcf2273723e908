"""Chooses how to test an effect."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._features.linear import Groups
from .._inference.designs.shuffle import check_clusters
from .._runtime.options import Array, Doubles
from .gram import Gram
from .layout import Layout
from .model import Model, beyond, unit_columns
from .residuals import PairResiduals, Residuals
from .shuffles import PseudoF, Studentised, least_p, monte_carlo
from .signs import UnitScores, unit_scores
from .spread import rests_on_quiet_rows

#: By default resampling stops once so many reach the observed statistic, or at MOST_RESAMPLES.
ENOUGH, MOST_RESAMPLES = 100, 9999
#: Where a resample is costly, these take their place.
COSTLY_ROWS, COSTLY_ENOUGH, COSTLY_RESAMPLES = 500, 30, 999
#: The spectral null needs so many units to carry the effect, and so many rows for each column of
#: the null model (benchmarks/permanova_calibration.py).
LEAST_CARRIERS, ROWS_PER_COLUMN = 100, 25


class PValue(NamedTuple):
    value: float = math.nan
    method: str = ""
    #: The least that shuffling so few clusters can give.
    least: float = 0.0


class Hypothesis(NamedTuple):
    #: Of the null model.
    residuals: Residuals
    effect: Doubles
    #: For an effect that lies between clusters.
    level: "ClusterLevel | None" = None
    #: With the effect fitted too, where F may stand in.
    fitted: Residuals | None = None


def _suits_spectrum(residuals: Residuals, effect: Doubles) -> bool:
    has_rows = len(effect) >= ROWS_PER_COLUMN * residuals.basis.shape[1]
    loads = residuals.layout.units.sums(np.square(effect).sum(axis=1))
    return has_rows and bool(loads.sum() ** 2 >= LEAST_CARRIERS * np.square(loads).sum())


@dataclass(frozen=True)
class Tester:
    method: str
    #: 0 for the default.
    resamples: int
    seed: int
    equal_var: bool
    #: The rows' fitted spreads, if they differ.
    spreads: Doubles | None = None

    def test(self, hypotheses: Mapping[int, Hypothesis]) -> dict[int, PValue]:
        """Those that need the units' scores get them together."""
        found: dict[int, PValue] = {}
        scored = {}
        for k, (residuals, effect, level, fitted) in hypotheses.items():
            if level is not None:
                means = Hypothesis(*level.means(residuals))
                value, method, _ = replace(self, spreads=None).test({k: means})[k]
                found[k] = PValue(max(value, level.least), method, level.least)
            elif residuals.layout.is_clustered or self._is_spectral(residuals, effect):
                scored[k] = residuals, effect
            else:
                found[k] = self._permuted(residuals, effect, fitted)
        for k, scores in zip(scored, unit_scores([*scored.values()]), strict=True):
            if self._is_spectral(*scored[k]):
                found[k] = PValue(scores.tail(), "spectral")
                continue
            value, reached = self._resampled(scores, scored[k][0].layout)
            found[k] = PValue(max(value, scores.least), "signs", scores.least)
            if not reached and self.method == "auto":
                found[k] = min(found[k], PValue(scores.tail(), "spectral", scores.least))
        return found

    def _is_spectral(self, residuals: Residuals, effect: Doubles) -> bool:
        if self.method != "auto":
            return self.method == "spectral"
        return _suits_spectrum(residuals, effect)

    def _permuted(self, residuals: Residuals, effect: Doubles, fitted: Residuals | None) -> PValue:
        each = self._statistics(residuals, effect, fitted)
        value, reached = max(self._resampled(statistic, residuals.layout) for statistic in each)
        if reached or self.method != "auto":
            return PValue(value, "permutation")
        tail = next(unit_scores([(residuals, effect)])).tail()
        return min(PValue(value, "permutation"), PValue(tail, "spectral"))

    def _statistics(
        self, residuals: Residuals, effect: Doubles, fitted: Residuals | None
    ) -> Iterator[PseudoF | Studentised]:
        """The larger p-value counts. The first is exact where the spreads only seem to differ."""
        if self.equal_var or (
            fitted and self.spreads is None and rests_on_quiet_rows(effect, fitted)
        ):
            yield PseudoF(residuals, effect, beyond(residuals.layout.large_strata, residuals.basis))
            return
        yield Studentised(residuals, effect, None)
        if self.spreads is not None:
            yield Studentised(residuals, effect, self.spreads)

    def _resampled(
        self, null: UnitScores | PseudoF | Studentised, layout: Layout
    ) -> tuple[float, int]:
        is_costly = layout.n > COSTLY_ROWS and not layout.is_clustered
        enough, most = (COSTLY_ENOUGH, COSTLY_RESAMPLES) if is_costly else (ENOUGH, MOST_RESAMPLES)
        rng = np.random.default_rng(self.seed)
        batches: Iterator[Array] = null.reaches(self.resamples or most, rng)
        return monte_carlo(batches, enough if self.method == "auto" else math.inf)


class ClusterLevel:
    """The model of the clusters' means, in which they are rows that can be permuted."""

    def __init__(self, layout: Layout, model: Model, term: int) -> None:
        self._layout, self._model, self._effect = layout, model, model.effects[term]
        self.least = least_p(self._effect, layout.strata)

    @classmethod
    def of(
        cls, layout: Layout, blocks: list[Doubles], marginal: bool
    ) -> "list[ClusterLevel | None]":
        """For each block that is constant within the clusters, if the strata are too."""
        units = layout.units
        if layout.is_clustered:
            check_clusters(len(units))
        if not layout.units_are_clusters or not units.determine(layout.strata.codes):
            return [None] * len(blocks)
        upper = Layout(Groups(len(units), layout.strata.codes[None, units.firsts]))
        rows = units.firsts[upper.order]
        chosen = [k for k, block in enumerate(blocks) if units.determine(block.T).all()]
        model = Model.within_strata(
            upper, [unit_columns(blocks[k][rows]) for k in chosen], marginal
        )
        return [
            cls(upper, model, chosen.index(k)) if k in chosen else None for k in range(len(blocks))
        ]

    def means(self, residuals: Residuals) -> tuple[Residuals, Doubles]:
        """The residuals of the clusters' mean residuals, and the effect among those."""
        units = residuals.layout.units
        matrix = residuals.unit_gram(1 / units.sizes[units.codes, None])
        gram = Gram(lambda rows, columns: matrix[np.ix_(rows, columns)], self._layout)
        basis = self._model.basis @ self._model.without(self._effect)
        return PairResiduals(gram, basis, gram.times(basis)), self._effect
