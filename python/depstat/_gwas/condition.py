"""Variants as covariates."""

from dataclasses import replace

import numpy as np

from .._runtime.options import Array, Data, option_name
from .chromosomes import chromosome_set
from .formats.source import DOSAGE_UNIT, NO_DOSAGE
from .haploids import without_heterozygotes
from .samples.covariates import Condition, Conditions
from .samples.sexes import FEMALE, MALE
from .selection import Opener, variant_ids
from .variant import Found, find_variants


def _condition(name: str, found: Found, autosomes: int | None, sexes: Array) -> Condition:
    block = found.block
    for reason, mask in block.skipped.items():
        if mask.any():
            raise ValueError(f"{option_name('condition')} cannot use {name!r}: {reason}")
    kind = chromosome_set(found.source, autosomes).kind(block.variants["CHROM"][0])
    if kind in ("X", "Y"):
        block = replace(block, calls=without_heterozygotes(block.calls, sexes == MALE)[0])
    copies = block.copies(len(sexes))[0].astype(np.float64)
    if kind == "Y":
        copies[sexes == FEMALE] = np.nan
    heterozygotes = 1 - abs(copies - 1)
    if block.calls.ndim == 3 and block.calls.shape[1] == 2:
        chances = block.calls[0, 1]
        heterozygotes = np.where(chances == NO_DOSAGE, heterozygotes, chances / DOSAGE_UNIT)
    return Condition(copies, heterozygotes)


def read_conditions(opener: Opener, given: Data) -> Conditions | None:
    """Under their names as covariates. They may lie outside the variants that are scanned."""
    if given is None:
        return None
    names = variant_ids([given] if isinstance(given, str) else given, "condition")
    if not names:
        raise ValueError(f"{option_name('condition')} names no variant")
    variants = find_variants(opener, names)
    return lambda sexes: {
        f"variant {name}": _condition(name, found, opener.autosomes, sexes)
        for name, found in variants.items()
    }
