"""Several traits as one variable."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..._runtime.options import Doubles, option_name
from .traits import Trait

#: The scan takes time and memory for each pair of them.
MAX_TRAITS = 32
#: With fewer samples for each square and product, their scores are far from normal.
LEAST_SAMPLES = 3


def _rows(trait: Trait) -> Doubles:
    """A category has an indicator for each level but the first."""
    if not trait.levels:
        return trait.values[None]
    indicators = trait.values == np.arange(1, len(trait.levels))[:, None]
    return np.where(np.isnan(trait.values), np.nan, indicators)


def as_one(traits: Sequence[Trait]) -> Trait:
    """They must have the same samples."""
    names, rows = [trait.name for trait in traits], np.vstack(list(map(_rows, traits)))
    if len(traits) < 2:
        raise ValueError(f"{option_name('joint')} needs several traits, and has only {names[0]!r}")
    if len(rows) > MAX_TRAITS:
        raise ValueError(
            f"{option_name('joint')} takes at most {MAX_TRAITS} traits, and these are {len(rows)}; "
            f"a category counts as one less than its levels, and {option_name('pheno_name')} "
            "picks traits"
        )
    count, least = (
        np.count_nonzero(~np.isnan(rows[0])),
        LEAST_SAMPLES * len(rows) * (len(rows) + 3) // 2,
    )
    if count < least:
        raise ValueError(
            f"{option_name('joint')} needs {least:,} samples for {len(rows)} traits, and only "
            f"{count:,} have them all"
        )
    shared = [note for note in traits[0].notes if all(note in trait.notes for trait in traits)]
    own = [f"{t.name}: {note}" for t in traits for note in t.notes if note not in shared]
    return replace(
        traits[0],
        name=" + ".join(names),
        notes=[*shared, *own],
        is_binary=False,
        levels=None,
        joint=rows,
    )
