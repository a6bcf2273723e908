"""Fitting each trait's mixed model, with one group of chromosomes left out at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..._runtime.options import Array, Doubles
from ..._runtime.progress import progress_bar
from ..chromosomes import ChromosomeSet
from ..model.design import Design, deviations
from ..model.engine import design_of, model_of
from ..model.polygenic import variables
from ..options import CohortOptions
from ..samples.predictions import Predictions
from ..samples.traits import Trait
from .ancestry import principal_components
from .covariance import Components, Estimator, dots, solve
from .kinship import Kinship, Thinned

#: A function needs no fit of its own if the earlier ones explain this much of it; or, for the
#: leading eigenfunctions of the distances, which only add to one test, that much.
EXPLAINED, ROUGHLY, EIGENFUNCTIONS = 0.99, 0.85, 3
#: Or this much of any, if so little of the trait is noise that their rests would rule the scores.
WHOLLY, MOST_EIGENFUNCTIONS = 0.9999, 8
#: About so many values of random genotypes calibrate a score, to 2% among the most related samples.
CALIBRATION_VALUES = 2**17


def _functions(design: Design, trait: Trait, *, has_noise: bool = True) -> Doubles:
    """Those of the tests and of BETA, with a variance of 1."""
    kept = basis = np.empty((0, len(design.samples)))
    if not (model := model_of(design, "autosome", "", True, trait)):
        return kept
    rows = variables(design, model)
    needs = dict.fromkeys(
        (*model.location, *model.spread, *range(len(model.features), len(rows))), EXPLAINED
    )
    for k in model.distance[:EIGENFUNCTIONS]:
        needs.setdefault(k, ROUGHLY)
    if not has_noise:
        needs = dict.fromkeys((*needs, *model.distance[:MOST_EIGENFUNCTIONS]), WHOLLY)
    for k, share in needs.items():
        rest = rows[k] - np.einsum("i,ij", dots(basis, rows[k]), basis)
        if dots(rest, rest) > (1 - share) * dots(rows[k], rows[k]):
            kept = np.vstack([kept, rows[k] / deviations(rows[k])])
            basis = np.vstack([basis, rest / np.sqrt(dots(rest, rest))])
    return kept


def _left_out(kinship: Kinship, row: Doubles, of: Components) -> tuple[Doubles, Doubles, Doubles]:
    """A function's predictions, ratios and gains.

    A score g'V⁻¹y has the variance σ² g'V⁻¹g, which is nearly the same multiple of g'g for every
    variant that is not in V (Svishcheva et al. 2012).
    """
    count, groups = int(np.clip(CALIBRATION_VALUES // len(row), 8, 96)), kinship.whole + 1
    tested = kinship.group[np.arange(count) * len(kinship.group) // count]
    typical = kinship.typical(tested, np.random.default_rng(0))
    rows = np.vstack([np.tile(row, (groups, 1)), *typical])
    solved = of.noise * solve(kinship, of, rows, np.r_[:groups, tested, tested])
    sides, residuals = typical.reshape(2, -1), solved[:groups]
    gains = (dots(sides, solved[groups:].reshape(2, -1)) + 1e-9) / (dots(sides, sides) + 1e-9)
    ratios = np.outer(dots(residuals, row) / dots(residuals, residuals), gains)
    return row - residuals, ratios, np.full(groups, gains[0])


def _spread_out(rows: Doubles, samples: Array, genotyped: int) -> Array:
    whole = np.zeros((*rows.shape[:-1], genotyped), np.float32)
    whole[..., samples] = rows
    return whole


def _fitted(kinship: Kinship, trait: Trait) -> Trait:
    """`trait` has its principal components."""
    assert trait.predictions
    rows = _functions(kinship.design, trait)
    estimator = Estimator(kinship, np.random.default_rng(0))
    found = estimator.components(rows) if len(rows) else []
    if any(own.is_at_limit for own in found):
        found = estimator.components(rows := _functions(kinship.design, trait, has_noise=False))
    heritable = [k for k, own in enumerate(found) if any(own)]
    known, place = trait.predictions, (kinship.design.samples, len(trait.values))
    if heritable:
        each = zip(*(_left_out(kinship, rows[k], found[k]) for k in heritable), strict=True)
        predicted, ratios, gains = (np.stack(own, axis=1) for own in each)
        ratios *= [estimator.misfit(rows[k], found[k]) for k in heritable]
        fitted, predicted = _spread_out(rows[heritable], *place), _spread_out(predicted, *place)
        known = replace(known, fitted=fitted, predicted=predicted, ratios=ratios, gains=gains)
    first = found[0] if found else Components()
    note = (
        f"mixed model of {len(kinship.group):,} variants; heritability {first.additive:.2f}, "
        f"dominance {first.dominance:.2f}; principal components: {known.covariates.shape[1]}"
    )
    return replace(trait, predictions=known, notes=[*trait.notes, note])


def _each(
    thinned: Thinned, traits: Sequence[Trait], chromosomes: ChromosomeSet, threads: int
) -> Iterator[tuple[int, Trait]]:
    """With their numbers. Traits of the same samples share the genotypes."""
    sharing: dict[bytes, list[int]] = {}
    for k, trait in enumerate(traits):
        sharing.setdefault(np.isnan(trait.values).tobytes(), []).append(k)
    for numbers in sharing.values():
        first = traits[numbers[0]]
        genotyped, design = len(first.values), design_of("autosome", "", first)
        kinship = Kinship(thinned, design, genotyped, chromosomes, threads)
        components = principal_components(kinship, np.random.default_rng(1))
        covariates = _spread_out(components, design.samples, genotyped)[None]
        known = Predictions.as_covariates(kinship.groups, covariates, kinship.whole + 1)
        kinship.design = design_of("autosome", "", replace(first, predictions=known))
        for k in numbers:
            yield k, _fitted(kinship, replace(traits[k], predictions=known))
        # Before the next samples' genotypes are read.
        del kinship


def fit_traits(
    thinned: Thinned, traits: Sequence[Trait], chromosomes: ChromosomeSet, options: CohortOptions
) -> list[Trait]:
    """The same traits with their predictions."""
    found: dict[int, Trait] = {}
    with progress_bar(options.progress, "Fitting mixed models") as report:
        for k, trait in _each(thinned, traits, chromosomes, options.threads):
            found[k] = trait
            if report:
                report(len(found) / len(traits))
    return [found[k] for k in range(len(traits))]
