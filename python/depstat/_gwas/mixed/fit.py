"""Fitting each trait's mixed model, with one group of chromosomes left out at a time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import repeat

import numpy as np

from ..._runtime.native import core
from ..._runtime.options import Array, Doubles
from ..._runtime.progress import progress_bar
from ..chromosomes import ChromosomeSet
from ..model.design import Design, deviations, slopes_on
from ..model.engine import design_of, model_of
from ..model.model import Model
from ..model.polygenic import responses
from ..options import CohortOptions, ScanOptions
from ..samples.predictions import Fits, Predictions
from ..samples.traits import Trait
from .ancestry import principal_components
from .covariance import FORM_TOLERANCE, TOLERANCE, Components, Estimator, dots, solve
from .kinship import Kinship, Thinned

#: A function needs no fit of its own if the earlier ones explain this much of it; or, for the
#: leading eigenfunctions of the distances, which only add to one test, that much.
EXPLAINED, ROUGHLY, EIGENFUNCTIONS = 0.99, 0.85, 3
#: Or this much of any, if so little of the trait is noise that their rests would rule the scores.
WHOLLY, MOST_EIGENFUNCTIONS = 0.9999, 8
#: About so many values of random genotypes calibrate a score, to 2% among the most related samples.
CALIBRATION_VALUES = 2**17


def _needed(rows: Doubles, shares: Iterable[float]) -> list[int]:
    """Those of which the earlier ones explain less than their shares."""
    kept, basis = [], rows[:0]
    for k, (row, share) in enumerate(zip(rows, shares, strict=False)):
        rest = row - np.einsum("i,ij", dots(basis, row), basis)
        if dots(rest, rest) > (1 - share) * dots(row, row):
            kept.append(k)
            basis = np.vstack([basis, rest / np.sqrt(dots(rest, rest))])
    return kept


def _beside_location(design: Design, model: Model) -> tuple[Doubles, Doubles]:
    """The leading features, and what their fits on the location leave of them."""
    rows = model.features[: model.distance.start + MOST_EIGENFUNCTIONS]
    rows = design.cleared(rows.astype(np.float64))
    location = rows[model.location]
    return rows, rows - core.row_sums(slopes_on(rows, location), location)


def _left_out(kinship: Kinship, rows: Doubles, of: Components) -> tuple[Doubles, Doubles, Doubles]:
    """The predictions, ratios and gains of a function, which has a row for each group.

    A score g'V⁻¹y has the variance σ² g'V⁻¹g, which is nearly the same multiple of g'g for every
    variant that is not in V (Svishcheva et al. 2012).
    """
    count, groups = int(np.clip(CALIBRATION_VALUES // kinship.size, 8, 96)), len(rows)
    tested = kinship.group[np.arange(count) * len(kinship.group) // count]
    typical = kinship.typical(tested, np.random.default_rng(0))
    left_out = np.r_[:groups, tested, tested]
    tolerances = np.repeat([TOLERANCE, FORM_TOLERANCE], [groups, 2 * count])
    solved = of.noise * solve(kinship, of, np.vstack([rows, *typical]), left_out, tolerances)
    sides, residuals = typical.reshape(2, -1), solved[:groups]
    gains = (dots(sides, solved[groups:].reshape(2, -1)) + 1e-9) / (dots(sides, sides) + 1e-9)
    ratios = np.outer(dots(residuals, rows) / dots(residuals, residuals), gains)
    return rows - residuals, ratios, np.full(groups, gains[0])


def _spread_out(rows: Doubles, samples: Array, genotyped: int) -> Array:
    whole = np.zeros((*rows.shape[:-1], genotyped), np.float32)
    whole[..., samples] = rows
    return whole


class _Fitter:
    """Of one trait, which has its principal components."""

    def __init__(self, kinship: Kinship, trait: Trait) -> None:
        self._kinship, self._design, self._trait = kinship, kinship.design, trait
        self._estimator = Estimator(kinship, np.random.default_rng(0))

    def _model(self, known: Predictions, chromosome: str = "") -> Model | None:
        trait = replace(self._trait, predictions=known)
        return model_of(self._design, "autosome", chromosome, True, trait)

    def _heritable(self, rows: Doubles) -> tuple[Doubles, list[Components]]:
        rows = rows / deviations(rows)[:, None]
        found = self._estimator.components(rows) if len(rows) else []
        return rows[[any(own) for own in found]], [own for own in found if any(own)]

    def _fits(self, rows: Doubles, found: list[Components]) -> Fits:
        """`rows` has the functions for each group, or once for all."""
        kinship, place = self._kinship, (self._design.samples, len(self._trait.values))
        every = np.broadcast_to(rows, (kinship.whole + 1, *rows.shape[1:]))
        each = (_left_out(kinship, every[:, k], own) for k, own in enumerate(found))
        predicted, ratios, gains = (np.stack(own, axis=1) for own in zip(*each, strict=True))
        ratios *= list(map(self._estimator.misfit, rows[-1], found))
        return Fits(_spread_out(rows, *place), _spread_out(predicted, *place), ratios, gains)

    def _with_means(self, known: Predictions, model: Model) -> tuple[Predictions, list[Components]]:
        both = self._design.cleared(np.vstack([responses(model), model.features[model.location]]))
        rows, found = self._heritable(both[_needed(both, repeat(EXPLAINED))])
        if any(own.is_at_limit for own in found):
            rows, found = self._heritable(both[_needed(both, repeat(WHOLLY))])
        return replace(known, means=self._fits(rows[None], found)) if found else known, found

    def _with_spreads(self, known: Predictions, *, is_at_limit: bool) -> Predictions:
        """Each group leaves other residuals, and so has its own version of each function."""
        if not (model := self._model(known)) or not model.spread:
            return known
        (features, rests), first = _beside_location(self._design, model), len(model.location)
        shares = [EXPLAINED] * model.distance.start + [ROUGHLY] * EIGENFUNCTIONS
        rows, found = self._heritable(rests[_needed(features, shares)[first:]])
        if is_at_limit or any(own.is_at_limit for own in found):
            rows, found = self._heritable(rests[_needed(features, repeat(WHOLLY))[first:]])
        if not found:
            return known
        versions = np.tile(rows, (self._kinship.whole + 1, 1, 1))
        for group, name in {group: name for name, group in known.groups.items()}.items():
            if model := self._model(known, name):
                rests = _beside_location(self._design, model)[1][len(model.location) :]
                versions[group] = core.row_sums(slopes_on(rows, rests), rests)
        return replace(known, spreads=self._fits(versions, found))

    def fitted(self, *, spreads: bool) -> Trait:
        known, found = self._trait.predictions, list[Components]()
        assert known
        if model := self._model(known):
            known, found = self._with_means(known, model)
        if model and spreads:
            known = self._with_spreads(known, is_at_limit=any(own.is_at_limit for own in found))
        first = found[0] if found else Components()
        note = (
            f"mixed model of {len(self._kinship.group):,} variants; "
            f"heritability {first.additive:.2f}, dominance {first.dominance:.2f}; "
            f"principal components: {known.covariates.shape[1]}"
        )
        return replace(self._trait, predictions=known, notes=[*self._trait.notes, note])


def _each(
    thinned: Thinned, traits: Sequence[Trait], chromosomes: ChromosomeSet, options: CohortOptions
) -> Iterator[tuple[int, Trait]]:
    """With their numbers. Traits of the same samples share the genotypes."""
    spreads = not (isinstance(options, ScanOptions) and options.test == "additive")
    sharing: dict[bytes, list[int]] = {}
    for k, trait in enumerate(traits):
        sharing.setdefault(np.isnan(trait.values).tobytes(), []).append(k)
    for numbers in sharing.values():
        first = traits[numbers[0]]
        genotyped, design = len(first.values), design_of("autosome", "", first)
        kinship = Kinship(thinned, design, genotyped, chromosomes, options.threads)
        components = principal_components(kinship, np.random.default_rng(1))
        covariates = _spread_out(components, design.samples, genotyped)[None]
        known = Predictions.as_covariates(kinship.groups, covariates, kinship.whole + 1)
        kinship.design = design_of("autosome", "", replace(first, predictions=known))
        for k in numbers:
            yield k, _Fitter(kinship, replace(traits[k], predictions=known)).fitted(spreads=spreads)
        # Before the next samples' genotypes are read.
        del kinship


def fit_traits(
    thinned: Thinned, traits: Sequence[Trait], chromosomes: ChromosomeSet, options: CohortOptions
) -> list[Trait]:
    """The same traits with their predictions."""
    found: dict[int, Trait] = {}
    with progress_bar(options.progress, "Fitting mixed models") as report:
        for k, trait in _each(thinned, traits, chromosomes, options):
            found[k] = trait
            if report:
                report(len(found) / len(traits))
    return [found[k] for k in range(len(traits))]
