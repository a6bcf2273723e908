"""What every source of genotypes offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..._runtime.options import Array, check_count

#: A block costs a millisecond beside its calls, which should stay in cache (benchmarks/gwas.py).
BLOCK_BYTES = 2**24
MAX_BLOCK_VARIANTS, MAX_BLOCK_ROWS = 2**14, 2**17

#: As in a pgen file.
DOSAGE_UNIT, NO_DOSAGE = 2**14, 2**16 - 1
#: The four calls of each byte of a bed file.
_COPIES = np.array([2, np.nan, 1, 0], np.float32)[np.arange(256)[:, None] >> [0, 2, 4, 6] & 3]

#: Ends the message that refuses dosages.
HARD_CALLS = (
    "dosages are never rounded, but --hard-calls (hard_calls=True) uses the file's own calls"
)

#: Why a source may have no calls to give for a variant.
SKIP_REASONS = ("multi-allelic", "no GT field", "polyploid")


@dataclass(frozen=True)
class Samples:
    owner: str
    count: int
    #: None for a matrix whose rows have no names.
    ids: list[str] | None = None
    families: list[str] | None = None
    sexes: list[str] | None = None
    sids: list[str] | None = None


@dataclass(frozen=True)
class Selection:
    """A source has only the variants that meet all of these, and numbers them from 0."""

    extract: frozenset[str] | None = None
    exclude: frozenset[str] = frozenset()
    #: A chromosome, a first and a last position for each. None stands for the whole genome.
    regions: tuple[tuple[str, int, int], ...] | None = None


@dataclass(frozen=True)
class Block:
    """Consecutive variants."""

    #: CHROM, POS, ID, A1 and A2.
    variants: dict[str, Any]
    #: Either bytes, with a row for each variant, coded as in a bed file; or 16-bit dosages, by
    #: variant, side and sample. The sides are the expected copies of A1 and, if it is known, the
    #: chance of a heterozygote. One is DOSAGE_UNIT, and a missing call's first side is NO_DOSAGE.
    calls: Array
    #: For some of SKIP_REASONS, the variants whose rows mean nothing.
    skipped: dict[str, Array] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.calls)

    def take(self, rows: Array) -> "Block":
        variants = {
            name: column[rows] if name == "POS" else [column[row] for row in rows.tolist()]
            for name, column in self.variants.items()
        }
        skipped = {reason: mask[rows] for reason, mask in self.skipped.items()}
        return Block(variants, self.calls[rows], skipped)

    def copies(self, sample_count: int) -> Array:
        """Of A1, with a row for each variant, and NaN for a missing call."""
        if self.calls.ndim == 3:
            dosages = self.calls[:, 0]
            return np.where(dosages == NO_DOSAGE, np.nan, dosages / np.float32(DOSAGE_UNIT))
        return _COPIES.take(self.calls, axis=0).reshape(len(self), -1)[:, :sample_count]


class Genotypes(ABC):
    samples: Samples
    #: None if only reading them all would tell.
    variant_count: int | None = None
    paths: Sequence[Path] = ()
    #: The lines above the variants.
    header = ""
    #: Those that are known before the scan.
    chromosomes: Sequence[str] = ()
    #: Each has a row for each variant of a block.
    trait_count = 1

    @abstractmethod
    def blocks(self, start: int, stop: int | None) -> Iterator[Block]: ...

    def at(self, numbers: Array) -> Iterator[Block]:
        """The variants with these ascending numbers."""
        start = 0
        for block in self.blocks(0, None):
            own = numbers[(numbers >= start) & (numbers < start + len(block))] - start
            start += len(block)
            if len(own):
                yield block.take(own)

    def thinned(self, count: int) -> Iterator[Block]:
        """At most so many variants, spread evenly, and the same in every run."""
        total = self.count()
        return self.at(np.arange(count := min(count, total)) * total // max(count, 1))

    def count(self) -> int:
        return self.variant_count or 0

    def block_size(self, bytes_per_call: float) -> int:
        """A whole number of the core's tiles."""
        tiles = int(BLOCK_BYTES / (32 * bytes_per_call * self.samples.count))
        tiles = min(tiles, MAX_BLOCK_ROWS // (32 * self.trait_count))
        return min(32 * max(tiles, 1), MAX_BLOCK_VARIANTS)


@dataclass(frozen=True)
class Chunk:
    """The variants that one run scans."""

    start: int = 0
    stop: int | None = None
    #: For the summary, unless these are all of them.
    title: str | None = None


def chunk_of(source: Genotypes, chunk: tuple[int, int] | None) -> Chunk:
    if chunk is None:
        return Chunk(0, source.variant_count)
    if not isinstance(chunk, tuple | list) or len(chunk) != 2:
        raise TypeError(f"chunk must be a pair such as (3, 10), not {chunk!r}")
    i, n = (check_count("a chunk's number", number, least=0) for number in chunk)
    if not 1 <= i <= n:
        raise ValueError(f"there is no chunk {i} of {n}; they count from 1")
    if n > (total := source.count()):
        raise ValueError(f"{total:,} variants cannot make {n:,} chunks")
    start, stop = total * (i - 1) // n, total * i // n
    title = f"Chunk {i} of {n}: only the variants {start + 1:,} to {stop:,} of {total:,}"
    return Chunk(start, stop, title)


def variant_columns(*columns: Sequence[Any]) -> dict[str, Any]:
    named: dict[str, Any] = dict(zip(("CHROM", "POS", "ID", "A1", "A2"), columns, strict=True))
    return named | {"POS": np.array(named["POS"], np.int64)}
