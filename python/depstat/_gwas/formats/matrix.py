"""Allele counts in memory."""

from collections.abc import Iterator

from ..._inputs.convert import as_sample
from ..._runtime.native import core
from ..._runtime.options import Data
from .source import Block, Genotypes, Samples, variant_columns


class Matrix(Genotypes):
    def __init__(self, data: Data) -> None:
        sample = as_sample(data, "genotypes")
        if sample.levels is not None:
            raise TypeError("genotypes must be allele counts, or the name of a file")
        self._counts = sample.values
        self._names = sample.column_names or range(sample.width)
        ids = None if sample.index is None else [str(name) for name in sample.index]
        self.samples = Samples("genotypes", len(sample), ids)
        self.variant_count = sample.width

    def blocks(self, start: int, stop: int | None) -> Iterator[Block]:
        # These may travel in a Dask task, which should stay under 10 MB.
        size = self.block_size(1)
        wanted = range(len(self._names))[start:stop]
        for first in wanted[::size]:
            places = range(first, min(first + size, wanted.stop))
            ids = [str(name) for name in self._names[first : places.stop]]
            try:
                packed = core.pack_genotypes(self._counts[:, first : places.stop], 1)
            except ValueError as error:
                raise ValueError(
                    f"in genotypes, {error}; a missing call is NaN, -1 or -9, and dosages are "
                    "never rounded, but depstat.screen takes them as they are"
                ) from None
            blank = [""] * len(ids)
            yield Block(variant_columns(blank, places, ids, blank, blank), packed)
