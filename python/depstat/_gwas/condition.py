"""Variants as covariates."""

import numpy as np

from .._runtime.options import Data, option_name
from .formats.source import DOSAGE_UNIT, NO_DOSAGE, Block
from .samples.covariates import Condition
from .selection import Opener, variant_ids
from .variant import find_variants


def _condition(name: str, block: Block, sample_count: int) -> Condition:
    for reason, mask in block.skipped.items():
        if mask.any():
            raise ValueError(f"{option_name('condition')} cannot use {name!r}: {reason}")
    copies = block.copies(sample_count)[0].astype(np.float64)
    heterozygotes = 1 - abs(copies - 1)
    if block.calls.ndim == 3 and block.calls.shape[1] == 2:
        chances = block.calls[0, 1]
        heterozygotes = np.where(chances == NO_DOSAGE, heterozygotes, chances / DOSAGE_UNIT)
    return Condition(copies, heterozygotes)


def read_conditions(opener: Opener, given: Data) -> dict[str, Condition]:
    """Under their names as covariates. They may lie outside the variants that are scanned."""
    if given is None:
        return {}
    names = variant_ids([given] if isinstance(given, str) else given, "condition")
    if not names:
        raise ValueError(f"{option_name('condition')} names no variant")
    return {
        f"variant {name}": _condition(name, found.block, found.source.samples.count)
        for name, found in find_variants(opener, names).items()
    }
