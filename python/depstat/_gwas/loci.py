"""Clumping hits by LD, as plink2 --clump does.

The strongest hit that is in no locus leads a new one, and takes the free hits that are near it and
in LD with it. Memory holds only the candidates for leads, and the others stream past them.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._runtime.options import Array, check_number, option_name
from .formats.source import Block, Genotypes

#: A round holds 128 MB of genotypes, and unpacks 8 MB at a time.
HELD_CELLS, UNPACKED_CELLS = 2**25, 2**21
#: A summary stops after so many readings of the hits, or so many correlations.
MAX_ROUNDS, MAX_PAIRS = 8, 200_000

#: As `Genotypes.at`.
Reader: TypeAlias = Callable[[Array], Iterator[Block]]


@dataclass(frozen=True)
class Clumping:
    r2: float = 0.1
    kb: float = 1000

    def __post_init__(self) -> None:
        if not 0 < check_number("r2", self.r2) <= 1:
            name = option_name("r2", "--clump-r2")
            raise ValueError(f"{name} must be above 0 and at most 1, not {self.r2}")
        if not check_number("kb", self.kb) >= 0:
            raise ValueError(f"{option_name('kb', '--clump-kb')} must be 0 or more, not {self.kb}")


class Loci(NamedTuple):
    #: Places among the hits, the strongest first.
    leads: Array
    #: The hits in each, with its lead.
    sizes: Array
    #: Whether every hit is in one. If not, these are still the strongest loci.
    is_complete: bool


class Hits:
    """The strongest first."""

    def __init__(self, columns: Mapping[str, Any], numbers: Array, rule: Clumping) -> None:
        self._numbers, self._rule = numbers, rule
        self._chromosomes = np.unique(np.array(columns["CHROM"], str), return_inverse=True)[1]
        self._positions = np.array(columns["POS"], np.int64)
        self._order = np.lexsort((self._positions, self._chromosomes))
        # The hits near each are a run of that order.
        self._runs = np.empty((len(numbers), 2), np.intp)
        start = 0
        for own in np.split(self._order, np.cumsum(np.bincount(self._chromosomes))[:-1]):
            at, reach = self._positions[own], 1000 * rule.kb
            self._runs[own, 0] = start + at.searchsorted(at - reach)
            self._runs[own, 1] = start + at.searchsorted(at + reach, "right")
            start += len(own)
        self._is_crowded = self._runs[:, 1] - self._runs[:, 0] > 1

    @property
    def needed(self) -> Array:
        """The numbers of those that have another nearby. No other is ever read."""
        return self._numbers[self._is_crowded]

    def _near(self, k: int) -> Array:
        return self._order[slice(*self._runs[k])]

    def _read(self, read: Reader, hits: Array, used: Array) -> Iterator[tuple[Array, Array]]:
        """Some of `hits`, and their centred genotypes of length 1. A missing call is the mean."""
        hits = hits[self._numbers[hits].argsort()]
        step, samples = max(1, UNPACKED_CELLS // len(used)), np.flatnonzero(used)
        for block in read(self._numbers[hits]) if len(hits) else ():
            for start in range(0, len(block), step):
                some = block.take(np.arange(start, min(start + step, len(block))))
                rows = some.copies(len(used))
                rows = rows if len(samples) == len(used) else rows.take(samples, axis=1)
                rows[gaps := np.isnan(rows)] = 0
                rows -= (rows.sum(axis=1) / np.maximum(len(samples) - gaps.sum(axis=1), 1))[:, None]
                rows[gaps] = 0
                rows /= np.sqrt(np.square(rows).sum(axis=1, keepdims=True)).clip(1e-30)
                yield hits[: len(rows)], rows
                hits = hits[len(rows) :]

    def _is_linked(self, lead: Array, others: Array) -> Array:
        # No BLAS, whose sums depend on its threads. Copies of a variant must pass at r² = 1.
        return np.asarray(np.einsum("ij,j", others, lead) ** 2 >= self._rule.r2 * (1 - 1e-4))

    def _round(self, read: Reader, used: Array, lead_of: Array, pairs: float) -> float:
        """Enters more loci in `lead_of`. Returns what is left of the allowance of `pairs`."""
        room = max(16, HELD_CELLS // np.count_nonzero(used))
        candidates = np.flatnonzero(lead_of < 0)[:room]
        held = np.empty((len(candidates), np.count_nonzero(used)), np.float32)
        for some, rows in self._read(read, candidates, used):
            held[candidates.searchsorted(some)] = rows
        leads, is_waiting = [], np.zeros(len(lead_of), bool)
        for slot, k in enumerate(candidates.tolist()):
            if lead_of[k] >= 0 or pairs <= 0:
                continue
            lead_of[k] = k
            near = (near := self._near(k))[lead_of[near] < 0]
            pairs -= len(near)
            here, later = near[near <= candidates[-1]], near[near > candidates[-1]]
            for some in np.array_split(here, 1 + len(here) * held.shape[1] // UNPACKED_CELLS):
                lead_of[some[self._is_linked(held[slot], held[candidates.searchsorted(some)])]] = k
            is_waiting[later] = True
            leads += [slot] * bool(len(later))
        slots, places = np.array(leads, np.intp), self._order.argsort()
        first, stop = self._runs[candidates[slots]].T
        for some, rows in self._read(read, np.flatnonzero(is_waiting), used):
            are_near = (first[:, None] <= places[some]) & (places[some] < stop[:, None])
            for j in np.flatnonzero(are_near.any(axis=1)):
                free = are_near[j] & (lead_of[some] < 0)
                lead_of[some[free][self._is_linked(held[slots[j]], rows[free])]] = candidates[
                    slots[j]
                ]
        return pairs

    def clumped(self, read: Reader, used: Array, *, is_bounded: bool) -> Loci:
        """LD is that among the samples `used`."""
        lead_of = np.where(self._is_crowded, -1, np.arange(len(self._numbers)))
        rounds, pairs = (MAX_ROUNDS, MAX_PAIRS) if is_bounded else (np.inf, np.inf)
        while (lead_of < 0).any() and rounds > 0 and pairs > 0:
            rounds, pairs = rounds - 1, self._round(read, used, lead_of, pairs)
        leads, sizes = np.unique(lead_of[lead_of >= 0], return_counts=True)
        free = np.flatnonzero(lead_of < 0)
        is_certain = leads < free.min(initial=len(lead_of))
        return Loci(leads[is_certain], sizes[is_certain], not len(free))


def shared_reader(source: Genotypes, hits: Sequence[Hits]) -> Reader:
    """It reads the hits of all traits at once if they fit, since a VCF is read from its top."""
    numbers = np.unique(np.concatenate([own.needed for own in hits]))
    if len(hits) == 1 or not 0 < len(numbers) * source.samples.count <= HELD_CELLS:
        return source.at
    blocks = list(source.at(numbers))
    owners = np.split(numbers, np.cumsum(list(map(len, blocks))))

    def read(wanted: Array) -> Iterator[Block]:
        for block, own in zip(blocks, owners, strict=False):
            yield block.take(np.flatnonzero(np.isin(own, wanted)))

    return read
