"""Handing traits to the core, so that those with the same samples share their fits."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..._runtime.native import core
from ..chromosomes import Kind
from ..samples.sexes import MALE
from ..samples.traits import Trait
from .categories import of_cases, of_labels
from .cells import combined
from .design import Design
from .joint import of_several
from .model import Model
from .numbers import of_numbers
from .polygenic import Inherited, calibrated, of_categories

#: Traits are modelled in batches of about so many values, to bound the memory.
BATCH_VALUES = 2_000_000


def design_of(kind: Kind, chromosome: str, trait: Trait) -> Design:
    """On X, the sexes are separate strata."""
    samples = np.flatnonzero(trait.used_on(kind))
    is_male = (trait.sexes[samples] == MALE) & (kind in ("X", "Y"))
    strata = combined(trait.strata[samples], is_male.astype(np.intp))
    haploid = (np.bincount(strata, is_male) > 0) | (kind == "haploid")
    covariates = trait.covariates.T.take(samples, axis=1)
    if trait.predictions:
        covariates = np.vstack(
            [covariates, trait.predictions.covariates_of(chromosome)[:, samples]]
        )
    return Design(samples, strata, haploid, covariates, trait.heterozygotes)


def model_of(
    design: Design, kind: Kind, chromosome: str, has_features: bool, trait: Trait
) -> Model | None:
    values, means, spreads = trait.values[design.samples], None, None
    if known := trait.predictions:
        group = known.group(chromosome)
        means, spreads = (Inherited.of(design, own, group) for own in (known.means, known.spreads))
    if len(trait.joint):
        parts = (model_of(design, kind, chromosome, True, part) for part in trait.parts())
        locations = [part.features[part.location] for part in parts if part]
        model = of_several(design, trait.joint[:, design.samples], locations, has_features, means)
    elif values.min() == values.max():
        return None
    elif trait.is_binary or trait.levels:
        model = (of_cases if trait.is_binary else of_labels)(design, values)
        model = of_categories(model, means) if means else model
    else:
        model = of_numbers(design, values, means, has_features=has_features)
    if model and (means or spreads):
        model = calibrated(design, model, means, spreads)
    # As in PLINK, the slope is per allele where a sample has only one.
    alleles = 2 if kind in ("Y", "haploid") else 1
    return model and replace(model, unit=model.unit * alleles)


def _add(scan: core.GenomeScan, design: Design, batch: Sequence[Model]) -> None:
    none = np.empty((0, len(design.samples)))
    # BETA stays that of the linear model wherever the response does.
    full = design.with_levels
    fits = [full if model.is_bent else design for model in batch]
    plain, rows = {}, {}
    for own in dict.fromkeys([design, full]):
        responses = [
            model.response
            for model, fit in zip(batch, fits, strict=True)
            if fit is own and model.response is not None
        ]
        if responses or (own is full and any(model.weights is None for model in batch)):
            plain[own] = scan.add_design(own, none, np.vstack([none, *responses]))
            rows[own] = iter(range(len(responses)))
    for model, fit in zip(batch, fits, strict=True):
        weighted, variances = (
            None if weights is None else scan.add_design(own, weights, none)
            for own, weights in ((full, model.weights), (fit, model.variances))
        )
        response = None if model.response is None else (plain[fit], next(rows[fit]), variances)
        scan.add_trait(model, plain[full] if weighted is None else weighted, response)


def add_traits(
    scan: core.GenomeScan,
    traits: Sequence[Trait],
    kind: Kind,
    chromosome: str,
    has_features: bool,
    each: Callable[..., Iterable[Any]],
) -> list[int | str]:
    """Each trait's number in the scan, or why it has none. `each` works as `map` does."""
    places: list[int | str] = ["sex unknown"] * len(traits)
    sharing: dict[tuple[bytes, bytes], list[int]] = {}
    for k, trait in enumerate(traits):
        if (used := trait.used_on(kind)).any():
            added = (
                trait.predictions.covariates_of(chromosome).tobytes() if trait.predictions else b""
            )
            sharing.setdefault((np.isnan(trait.values).tobytes(), added), []).append(k)
    count = 0
    for numbers in sharing.values():
        design = design_of(kind, chromosome, traits[numbers[0]])
        size = min(64, max(4, BATCH_VALUES // len(used)))
        for some in (numbers[start : start + size] for start in range(0, len(numbers), size)):
            batch = list(
                each(
                    partial(model_of, design, kind, chromosome, has_features),
                    [traits[k] for k in some],
                )
            )
            _add(scan, design, list(filter(None, batch)))
            for k, model in zip(some, batch, strict=True):
                places[k] = count if model else "constant trait"
                count += bool(model)
    scan.finish()
    return places
