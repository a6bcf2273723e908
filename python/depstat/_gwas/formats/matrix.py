"""Allele counts or dosages in memory."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ..._inputs.convert import as_sample
from ..._inputs.identity import as_ids
from ..._runtime.native import core
from ..._runtime.options import Array, Data
from .dosages import as_dosages, hard_called
from .paged import Page, Paged
from .source import Block, Samples, variant_columns

PAGE_VARIANTS = 2**12


def _packed(counts: Array) -> Array | None:
    """None unless all are calls."""
    with suppress(ValueError):
        return core.pack_genotypes(counts, 1)
    return None


def _labels(chromosomes: Data, count: int) -> list[str]:
    if chromosomes is None:
        return [""] * count
    labels = np.asarray(chromosomes, object)
    if labels.shape != (count,):
        raise ValueError(
            f"chromosomes needs a label for each of the {count:,} columns of genotypes, but has "
            f"the shape {labels.shape}"
        )
    texts = list(map(str, labels.tolist()))
    if {"", "None", "nan", "<NA>"}.intersection(texts):
        raise ValueError("chromosomes has missing labels")
    return as_ids(texts)


class Matrix(Paged):
    def __init__(self, data: Data, hard_calls: bool, chromosomes: Data) -> None:
        sample = as_sample(data, "genotypes")
        if sample.levels is not None:
            raise TypeError("genotypes must be allele counts, or the name of a file")
        self._values = values = sample.values
        self._names = sample.column_names or range(sample.width)
        self._labels = _labels(chromosomes, sample.width)
        ids = None if sample.index is None else [str(name) for name in sample.index]
        self.samples = Samples("genotypes", len(sample), ids)
        if values.dtype.kind == "f" and not hard_calls:
            parts = np.split(values, range(size := self.block_size(1), sample.width, size), axis=1)
            self.has_dosages = any(_packed(part) is None for part in parts)
        # A block may travel in a Dask task, which should stay under 10 MB.
        self.bytes_per_call = 8 if self.has_dosages else 1
        places = [slice(k, k + PAGE_VARIANTS) for k in range(0, sample.width, PAGE_VARIANTS)]
        labels = [self._labels[place] for place in places]
        super().__init__(
            [
                Page(place, len(own), [*dict.fromkeys(own)])
                for place, own in zip(places, labels, strict=True)
            ]
        )

    def _listings(self, pages: Sequence[Page]) -> Iterator[dict[str, Any]]:
        for place, rows, _ in pages:
            ids, blank = list(map(str, self._names[place])), [""] * rows
            positions = range(place.start, place.start + rows)
            yield variant_columns(self._labels[place], positions, ids, blank, blank)

    def _piece(self, rows: dict[str, Any]) -> Block:
        places = rows["POS"]
        is_run = (np.diff(places) == 1).all()
        values = self._values[:, slice(places[0], places[-1] + 1) if is_run else places]
        if (packed := _packed(values)) is not None:
            return Block(rows, packed)
        try:
            dosages = as_dosages(np.where((values == -1) | (values == -9), np.nan, values).T)
        except ValueError as error:
            raise ValueError(f"in genotypes, {error}; a missing call is NaN, -1 or -9") from None
        return Block(rows, dosages[:, None] if self.has_dosages else hard_called(dosages))
