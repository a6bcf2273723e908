"""A genome in several files, as one source with the samples of the first."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..._runtime.native import core
from ..._runtime.options import Array
from .source import NO_DOSAGE, Block, Genotypes, Piece, Samples, Selection, Span

#: The copies of A1 for each code of a bed file.
_COUNTS = np.array([2, -1, 1, 0], np.int8)


def _places(first: Samples, other: Samples) -> Array | None:
    """That of each of the first file's samples in the other, or -1. None if they are the same."""
    # A file without FIDs or SIDs has none, or 0 throughout.
    parts = [
        pair
        for pair in ((first.families, other.families), (first.sids, other.sids))
        if all(part and set(part) != {"0"} for part in pair)
    ]
    if all(ours == theirs for ours, theirs in [(first.ids, other.ids), *parts]):
        return None
    ours = list(zip(first.ids or (), *(pair[0] or () for pair in parts), strict=True))
    theirs = list(zip(other.ids or (), *(pair[1] or () for pair in parts), strict=True))
    known, places = set(ours), {key: k for k, key in enumerate(theirs)}
    if stranger := next((key for key in theirs if key not in known), None):
        raise ValueError(
            f"{other.owner} has the sample {' '.join(stranger)!r}, which {first.owner} lacks; the "
            "first file of a genome must have all the samples"
        )
    if len(known) < len(ours) or len(places) < len(theirs):
        raise ValueError(
            f"{first.owner} and {other.owner} list different samples or another order, and cannot "
            "be matched since an ID is repeated"
        )
    return np.array([places.get(key, -1) for key in ours], np.int32)


def _rearranged(read: Callable[[], Block], places: Array) -> Block:
    block, absent = read(), np.flatnonzero(places < 0)
    if block.calls.ndim == 3:
        # An absent sample borrows the second side of the last, which says if there is one.
        calls = block.calls.take(places, axis=2)
        calls[:, 0, absent] = NO_DOSAGE
        return replace(block, calls=calls)
    counts = _COUNTS[block.calls.take(places >> 2, axis=1) >> (places % 4 * 2).astype(np.uint8) & 3]
    counts[:, absent] = -1
    return replace(block, calls=core.pack_genotypes(counts.T, 1))


class Several(Genotypes):
    def __init__(self, files: Iterable[Genotypes]) -> None:
        self._files: list[Genotypes] = []
        self._places: list[Array | None] = []
        for file in files:
            if not self._files:
                self.samples = file.samples
            self._places.append(_places(self.samples, file.samples))
            # One list of IDs is enough, and a block is as wide as the first file.
            file.samples = self.samples
            self._files.append(file)
        self.paths = [path for file in self._files for path in file.paths]
        self.header = "".join(dict.fromkeys(file.header for file in self._files))
        self.chromosomes = [*dict.fromkeys(c for file in self._files for c in file.chromosomes)]
        self.has_dosages = any(file.has_dosages for file in self._files)
        self.bytes_per_call = max(file.bytes_per_call for file in self._files)
        if all(file.variant_count is not None for file in self._files):
            self.variant_count = self.count()

    def select(self, selection: Selection) -> None:
        for file in self._files:
            file.select(selection)
        self.variant_count = self.count()

    def count(self) -> int:
        return sum(file.count() for file in self._files)

    @property
    def total(self) -> int:
        return sum(file.total for file in self._files)

    def _from(self, k: int, pieces: Iterator[Piece]) -> Iterator[Piece]:
        self._files[k].trait_count = self.trait_count
        for piece in pieces:
            if (places := self._places[k]) is None:
                yield piece
            elif isinstance(piece, Span):
                yield replace(piece, read=partial(_rearranged, piece.read, places))
            else:
                yield _rearranged(piece.read, places)

    def pieces(self, start: int, stop: int | None) -> Iterator[Piece]:
        for k, file in enumerate(self._files):
            if stop is not None and stop <= start:
                return
            # Counting a VCF means reading it, so only those that the start may lie beyond are.
            if start and start >= (count := file.count()):
                start, stop = start - count, None if stop is None else stop - count
                continue
            for piece in self._from(k, file.pieces(start, stop)):
                start += len(piece)
                yield piece
            start, stop = 0, None if stop is None else stop - start

    def _shares(self, numbers: Array, sizes: Iterable[int]) -> Iterator[tuple[int, Array]]:
        """Each file that has any of the numbers, and those as it counts them."""
        for k, size in enumerate(sizes):
            own, rest = np.split(numbers, [np.searchsorted(numbers, size)])
            if len(own):
                yield k, own
            if not len(numbers := rest - size):
                return

    def listings(self) -> Iterator[dict[str, Any]]:
        return (listing for file in self._files for listing in file.listings())

    def pieces_at(self, numbers: Array) -> Iterator[Piece]:
        for k, own in self._shares(numbers, (file.count() for file in self._files)):
            yield from self._from(k, self._files[k].pieces_at(own))

    def pieces_near(self, numbers: Array) -> Iterator[Piece]:
        for k, own in self._shares(numbers, (file.total for file in self._files)):
            yield from self._from(k, self._files[k].pieces_near(own))
