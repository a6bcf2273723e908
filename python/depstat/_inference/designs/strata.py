"""Splitting one argument such as `strata=` among the samples of a test."""

from collections.abc import Callable, Sequence

import numpy as np

from ..._inputs.convert import as_strata
from ..._inputs.sample import Sample
from ..._runtime.options import Array, Data


def split_strata(strata: Data, samples: Sequence[Sample]) -> list[Sample] | None:
    if strata is None:
        return None
    return [part for (part,) in split(strata, "strata", samples, lambda *a: [as_strata(*a)])]


def split(
    data: Data, name: str, samples: Sequence[Sample], read: Callable[[Data, str], list[Sample]]
) -> list[list[Sample]]:
    """What `read` makes of it for each sample, from an entry each or from one pooled array."""
    if isinstance(data, tuple | list) and len(data) == len(samples) and np.ndim(data[0]) > 0:
        return [read(part, f"{name}[{k}]") for k, part in enumerate(data)]
    pooled = (wholes := read(data, name))[0]
    sizes = [len(sample) for sample in samples]
    parts = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
    indexed = [
        (sample.index, rows)
        for sample, rows in zip(samples, parts, strict=True)
        if sample.index is not None and pooled.index is not None
    ]
    fits = len(pooled) == sum(sizes)
    if indexed and not (fits and all(pooled.index[rows].equals(own) for own, rows in indexed)):
        parts = _join(pooled, samples)
    elif not fits:
        raise ValueError(
            f"{name} has {len(pooled)} rows, but needs one for each of the {sum(sizes)} pooled "
            "rows, or one array for each sample"
        )
    return [[whole.with_values(whole.values[rows]) for whole in wholes] for rows in parts]


def _join(strata: Sample, samples: Sequence[Sample]) -> list[Array]:
    """Each sample's rows of `strata`, by index."""

    def refusal(reason: str) -> ValueError:
        return ValueError(
            f"{strata.name} cannot be joined to the samples by index, since {reason}; pass a tuple "
            f"with each sample's {strata.name}, or .to_numpy() for all their rows in order"
        )

    if not strata.index.is_unique:
        raise refusal("its own index repeats")
    parts = []
    for sample in samples:
        if sample.index is None:
            raise refusal(f"{sample.name} has none")
        rows = strata.index.get_indexer(sample.index)
        if rows.min() < 0:
            raise refusal(f"it lacks the row {sample.index[rows.argmin()]} of {sample.name}")
        parts.append(rows)
    # Samples that each count their rows from 0 would join too, and wrongly. So they must be
    # slices of the strata's frame, or whole columns of it.
    are_slices = np.bincount(np.concatenate(parts)).max() == 1
    if not are_slices and any(len(np.unique(rows)) < len(strata) for rows in parts):
        raise refusal("the samples' indexes overlap or repeat")
    return parts
