"""What every source of genotypes offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from ..._runtime.options import Array, check_count

#: A block costs a millisecond beside its calls, which should stay in cache (benchmarks/gwas.py).
BLOCK_BYTES = 2**24
MAX_BLOCK_VARIANTS, MAX_BLOCK_ROWS = 2**14, 2**17

#: As in a pgen file.
DOSAGE_UNIT, NO_DOSAGE = 2**14, 2**16 - 1
#: The four calls of each byte of a bed file.
_COPIES = np.array([2, np.nan, 1, 0], np.float32)[np.arange(256)[:, None] >> [0, 2, 4, 6] & 3]

#: Why a source may have no calls to give for a variant.
SKIP_REASONS = ("no GT field", "polyploid")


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
    #: 23 to 26 stand for X, Y, XY and MT only if there are 22, or if this is not known.
    autosomes: int | None = None


def take(columns: dict[str, Any], rows: Array | slice) -> dict[str, Any]:
    """Of lists and arrays."""
    if isinstance(rows, slice):
        return {name: column[rows] for name, column in columns.items()}
    places = rows.tolist()
    return {
        name: [column[row] for row in places] if isinstance(column, list) else column[rows]
        for name, column in columns.items()
    }


@dataclass(frozen=True)
class Block:
    """Some variants, in their order. Each alternative allele of a site is one."""

    #: CHROM, POS, ID, A1 and A2.
    variants: dict[str, Any]
    #: Either bytes, with a row for each variant, coded as in a bed file; or 16-bit dosages, by
    #: variant, side and sample. The sides are the expected copies of A1 and, if it is known, the
    #: chance of a heterozygote. One is DOSAGE_UNIT, and a missing call's first side is NO_DOSAGE.
    #: So is all of the second side of a variant that has a dosage alone.
    calls: Array
    #: For some of SKIP_REASONS, the variants whose rows mean nothing.
    skipped: dict[str, Array] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.calls)

    def take(self, rows: Array) -> "Block":
        skipped = {reason: mask[rows] for reason, mask in self.skipped.items()}
        return Block(take(self.variants, rows), self.calls[rows], skipped)

    def read(self) -> "Block":
        return self

    def copies(self, sample_count: int) -> Array:
        """Of A1, with a row for each variant, and NaN for a missing call."""
        if self.calls.ndim == 3:
            dosages = self.calls[:, 0]
            return np.where(dosages == NO_DOSAGE, np.nan, dosages / np.float32(DOSAGE_UNIT))
        copies: Array = _COPIES.take(self.calls, axis=0).reshape(len(self), -1)
        return copies[:, :sample_count]


@dataclass(frozen=True)
class Span:
    """A block that is still in its file. It is cheap to send, and any thread may read it."""

    count: int
    read: Callable[[], Block]
    file: Path

    def __len__(self) -> int:
        return self.count


Piece: TypeAlias = Block | Span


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
    #: Whether any block may hold some, whatever is selected.
    has_dosages = False
    #: Sets the size of the blocks.
    bytes_per_call = 1 / 4

    @abstractmethod
    def select(self, selection: Selection) -> None:
        """Once, before anything is read."""

    @abstractmethod
    def pieces(self, start: int, stop: int | None) -> Iterator[Piece]: ...

    @abstractmethod
    def pieces_at(self, numbers: Array) -> Iterator[Piece]: ...

    @abstractmethod
    def pieces_near(self, numbers: Array) -> Iterator[Piece]:
        """At most one variant for each of these ascending numbers among the `total`."""

    @property
    @abstractmethod
    def total(self) -> int:
        """The variants without the selection, or an estimate if only reading would tell."""

    @abstractmethod
    def listings(self) -> Iterator[dict[str, Any]]:
        """The columns CHROM, POS and ID of all its variants, some at a time. No call is read."""

    def blocks(self, start: int, stop: int | None) -> Iterator[Block]:
        return (piece.read() for piece in self.pieces(start, stop))

    def at(self, numbers: Array) -> Iterator[Block]:
        """The variants with these ascending numbers."""
        return (piece.read() for piece in self.pieces_at(np.asarray(numbers, np.int64)))

    def thinned_pieces(self, count: int) -> Iterator[Piece]:
        """At most so many variants, spread evenly whatever is selected, the same in every run."""
        count = min(count, self.total)
        return self.pieces_near(np.arange(count) * self.total // max(count, 1))

    def thinned(self, count: int) -> Iterator[Block]:
        return (piece.read() for piece in self.thinned_pieces(count))

    def count(self) -> int:
        return self.variant_count or 0

    def block_size(self, bytes_per_call: float | None = None) -> int:
        """A whole number of the core's tiles."""
        bytes_per_call = bytes_per_call or self.bytes_per_call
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
    return nth_part(source.count(), chunk, "variants")


def nth_part(total: int, chunk: tuple[int, int], noun: str) -> Chunk:
    if not isinstance(chunk, tuple | list) or len(chunk) != 2:
        raise TypeError(f"chunk must be a pair such as (3, 10), not {chunk!r}")
    i, n = (check_count("a chunk's number", number, least=0) for number in chunk)
    if not 1 <= i <= n:
        raise ValueError(f"there is no chunk {i} of {n}; they count from 1")
    if n > total:
        raise ValueError(f"{total:,} {noun} cannot make {n:,} chunks")
    start, stop = total * (i - 1) // n, total * i // n
    title = f"Chunk {i} of {n}: only the {noun} {start + 1:,} to {stop:,} of {total:,}"
    return Chunk(start, stop, title)


def variant_columns(*columns: Sequence[Any]) -> dict[str, Any]:
    named: dict[str, Any] = dict(zip(("CHROM", "POS", "ID", "A1", "A2"), columns, strict=True))
    return named | {"POS": np.array(named["POS"], np.int64)}
