"""Handing traits to the core, so that those with the same samples share their fits."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..._runtime.native import core
from ..._runtime.options import Array
from ..chromosomes import Kind
from ..samples.sexes import MALE
from ..samples.traits import Trait
from .categories import of_cases, of_labels
from .cells import combined
from .design import Design
from .model import Model
from .numbers import of_numbers

#: Traits are modelled in batches of about so many values, to bound the memory.
BATCH_VALUES = 2_000_000


def _design(kind: Kind, trait: Trait, samples: Array) -> Design:
    """On X, the sexes are separate strata."""
    is_male = (trait.sexes[samples] == MALE) & (kind in ("X", "Y"))
    strata = combined(trait.strata[samples], is_male.astype(np.intp))
    haploid = (np.bincount(strata, is_male) > 0) | (kind == "haploid")
    return Design(samples, strata, haploid, trait.covariates.T.take(samples, axis=1))


def _model(design: Design, kind: Kind, has_features: bool, trait: Trait) -> Model | None:
    values = trait.values[design.samples]
    if values.min() == values.max():
        return None
    if trait.is_binary:
        model: Model | None = of_cases(design, values)
    elif trait.levels:
        model = of_labels(design, values)
    else:
        model = of_numbers(design, values, has_features=has_features)
    # As in PLINK, the slope is per allele where a sample has only one.
    alleles = 2 if kind in ("Y", "haploid") else 1
    return model and replace(model, unit=model.unit * alleles)


def _add(scan: core.GenomeScan, design: Design, batch: Sequence[Model]) -> None:
    none = np.empty((0, len(design.samples)))
    responses = [model.response for model in batch if model.response is not None]
    plain = -1
    if responses or any(model.weights is None for model in batch):
        plain = scan.add_design(design, none, np.vstack([none, *responses]))
    rows = iter(range(len(responses)))
    for model in batch:
        own, variances = (
            None if weights is None else scan.add_design(design, weights, none)
            for weights in (model.weights, model.variances)
        )
        response = None if model.response is None else (plain, next(rows), variances)
        scan.add_trait(model, plain if own is None else own, response)


def add_traits(
    scan: core.GenomeScan,
    traits: Sequence[Trait],
    kind: Kind,
    has_features: bool,
    each: Callable[..., Iterable[Any]],
) -> list[int | str]:
    """Each trait's number in the scan, or why it has none. `each` works as `map` does."""
    places: list[int | str] = ["sex unknown"] * len(traits)
    sharing: dict[bytes, list[int]] = {}
    for k, trait in enumerate(traits):
        if (used := trait.used_on(kind)).any():
            sharing.setdefault(np.isnan(trait.values).tobytes(), []).append(k)
    count = 0
    for numbers in sharing.values():
        first = traits[numbers[0]]
        design = _design(kind, first, np.flatnonzero(first.used_on(kind)))
        size = min(64, max(4, BATCH_VALUES // len(used)))
        for some in (numbers[start : start + size] for start in range(0, len(numbers), size)):
            batch = list(
                each(partial(_model, design, kind, has_features), [traits[k] for k in some])
            )
            _add(scan, design, list(filter(None, batch)))
            for k, model in zip(some, batch, strict=True):
                places[k] = count if model else "constant trait"
                count += bool(model)
    scan.finish()
    return places
