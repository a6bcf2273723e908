"""Sources in which any variant can be read without those before it.

Their variants are listed in pages of some thousands. Only a page's place and size stay in memory.
"""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._runtime.options import Array
from .selecting import Sieve
from .source import Genotypes, Piece, Selection, take


class Page(NamedTuple):
    #: In the source's own terms.
    place: Any
    rows: int
    chromosomes: Sequence[str]


def rows_of_alleles(sites: dict[str, Any], counts: Array) -> dict[str, Any]:
    """A row for each of a site's `counts` alternative alleles: number ALLELE, from 1, of ALTS."""
    if (counts == 1).all():
        return sites | {"ALLELE": counts, "ALTS": counts}
    site = np.arange(len(counts)).repeat(counts)
    allele = 1 + np.arange(len(site)) - (counts.cumsum() - counts)[site]
    return take(sites, site) | {"ALLELE": allele, "ALTS": counts[site]}


def _joined(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
    return {
        name: column + second[name] if isinstance(column, list) else np.r_[column, second[name]]
        for name, column in first.items()
    }


class Paged(Genotypes):
    variant_count: int

    def __init__(self, pages: Sequence[Page]) -> None:
        self._pages = pages
        #: The rows of each page, and those that are selected.
        self._sizes = self._counts = [page.rows for page in pages]
        self._sieve: Sieve | None = None
        self.variant_count = self.total
        self.chromosomes = list(dict.fromkeys(code for page in pages for code in page.chromosomes))

    @abstractmethod
    def _listings(self, pages: Sequence[Page]) -> Iterator[dict[str, Any]]:
        """For each page, the columns CHROM, POS and ID, and those that `_piece` needs."""

    @abstractmethod
    def _piece(self, rows: dict[str, Any]) -> Piece: ...

    @property
    def total(self) -> int:
        return sum(self._sizes)

    def select(self, selection: Selection) -> None:
        self._sieve = sieve = Sieve(selection, self.header)
        codes = {code for code in self.chromosomes if len(sieve.regions_on(code))}
        some = [k for k, page in enumerate(self._pages) if codes.intersection(page.chromosomes)]
        self._counts = [0] * len(self._pages)
        for k, listing in zip(some, self._listings([self._pages[k] for k in some]), strict=True):
            self._counts[k] = len(sieve.rows(listing))
        self.variant_count = sum(self._counts)

    def _rows(self, numbers: Array | range, sieve: Sieve | None) -> Iterator[dict[str, Any]]:
        """A page's at a time."""
        bounds = np.cumsum([0, *(self._counts if sieve else self._sizes)])
        if isinstance(numbers, range):
            cuts = np.clip(bounds - numbers.start, 0, len(numbers))
        else:
            cuts = np.searchsorted(numbers, bounds)
        some = np.flatnonzero(np.diff(cuts)).tolist()
        for k, listing in zip(some, self._listings([self._pages[k] for k in some]), strict=True):
            if len(listing["POS"]) != self._sizes[k]:
                raise ValueError(f"the variants of {self.paths[0]} changed while they were read")
            if sieve and self._counts[k] < self._sizes[k]:
                listing = take(listing, sieve.rows(listing))
            own, first = numbers[cuts[k] : cuts[k + 1]], bounds[k]
            if isinstance(own, range):
                yield take(listing, slice(own.start - first, own.stop - first))
            else:
                yield take(listing, own - first)

    def _pieces(self, numbers: Array | range, sieve: Sieve | None) -> Iterator[Piece]:
        size, held = self.block_size(), None
        for rows in self._rows(numbers, sieve):
            rows = _joined(held, rows) if held else rows
            full, rest = divmod(len(rows["POS"]), size)
            for k in range(full):
                yield self._piece(take(rows, slice(k * size, (k + 1) * size)))
            held = take(rows, slice(-rest, None)) if rest else None
        if held:
            yield self._piece(held)

    def pieces(self, start: int, stop: int | None) -> Iterator[Piece]:
        return self._pieces(range(self.variant_count)[start:stop], self._sieve)

    def listings(self) -> Iterator[dict[str, Any]]:
        return self._rows(range(self.variant_count), self._sieve)

    def pieces_at(self, numbers: Array) -> Iterator[Piece]:
        return self._pieces(numbers, self._sieve)

    def pieces_near(self, numbers: Array) -> Iterator[Piece]:
        return self._pieces(numbers, None)
