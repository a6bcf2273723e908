"""PLINK's two formats: bed with bim and fam, and pgen with pvar and psam."""

import os
import warnings
import weakref
from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import chain, dropwhile, islice
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from ..._runtime.extras import require
from ..._runtime.native import core
from ..._runtime.options import Array
from .source import HARD_CALLS, Block, Genotypes, Samples, variant_columns

MAGIC = b"\x6c\x1b\x01"
PVAR_COLUMNS = ("CHROM", "POS", "ID", "ALT", "REF")


def _batches(path: Path) -> Iterator[list[str]]:
    with path.open(encoding="utf-8-sig", errors="backslashreplace") as text:
        yield from iter(lambda: text.readlines(2**16), [])


def _lines(path: Path) -> Iterator[str]:
    """Those that are not blank."""
    return filter(str.strip, chain.from_iterable(_batches(path)))


def _headed(path: Path, starts: tuple[str, ...]) -> tuple[list[str] | None, Iterator[str]]:
    """The names in a pvar's or psam's header, if it has one, and the lines below it."""
    names = None
    for line in _lines(path):
        if not line.startswith("#"):
            break
        if line.startswith(starts):
            names = line[1:].split()
    return names, dropwhile(lambda line: line.startswith("#"), _lines(path))


def _columns(path: Path, lines: list[str], width: int, *, exact: bool) -> list[list[str]]:
    """The first `width` fields of each line."""
    if exact:
        # Splitting all at once is several times as fast as line by line.
        cells = "".join(lines).split()
    else:
        cells = [cell for line in lines for cell in line.split(None, width)[:width]]
    if len(cells) != width * len(lines):
        fields = next(f for f in map(str.split, lines) if len(f) < width or (exact and f[width:]))
        raise ValueError(
            f"{path}: the line {' '.join(fields)[:60]!r} has {len(fields)} fields, not {width}"
        )
    return [cells[k::width] for k in range(width)]


def _read_samples(path: Path) -> Samples:
    names, lines = _headed(path, ("#FID", "#IID"))
    names = names or ["FID", "IID", "PAT", "MAT", "SEX"]
    columns = dict(zip(names, _columns(path, list(lines), len(names), exact=False), strict=True))
    if not (ids := columns.get("IID")):
        raise ValueError(f"{path} lists no samples")
    return Samples(str(path), len(ids), ids, columns.get("FID"), columns.get("SEX"))


@dataclass(frozen=True)
class Span:
    """Where a block is. It is cheap to make and to send, since its lines are not yet parsed."""

    start: int
    #: From the bim or pvar.
    lines: list[str]

    def __len__(self) -> int:
        return len(self.lines)


Read: TypeAlias = Callable[[Span], Block]


class Plink(Genotypes):
    """A source in which any block can be read without those before it."""

    _bytes_per_call: float

    def __init__(self, path: Path, variants: str, samples: str) -> None:
        self.paths = path, path.with_suffix(variants), path.with_suffix(samples)
        #: The calls, for a process in any folder.
        self.file = path.absolute()
        self._names: list[str] | None = None

    @abstractmethod
    def reader(self) -> AbstractContextManager[Read]: ...

    def _variant_lines(self) -> Iterator[str]:
        return _lines(self.paths[1])

    def spans(self, start: int, stop: int | None) -> Iterator[Span]:
        lines = islice(self._variant_lines(), start, stop)
        while some := list(islice(lines, self.block_size(self._bytes_per_call))):
            yield Span(start, some)
            start += len(some)

    def blocks(self, start: int, stop: int | None) -> Iterator[Block]:
        with self.reader() as read:
            yield from map(read, self.spans(start, stop))

    def _variants(self, span: Span) -> dict[str, Any]:
        """A bim's first allele is the one counted, which a pvar calls ALT."""
        path, names = self.paths[1], self._names
        places = [names.index(name) for name in PVAR_COLUMNS] if names else [0, 3, 1, 4, 5]
        columns = _columns(path, span.lines, max(places) + 1, exact=not names)
        try:
            return variant_columns(*(columns[place] for place in places))
        except (ValueError, OverflowError) as error:
            raise ValueError(f"{path} has a position that is no whole number: {error}") from None


_spare: deque[Array] = deque(maxlen=2)


def _recycled(size: int) -> Array:
    """Bytes that are used again once dropped. Clearing new pages costs more than reading them."""
    try:
        store = _spare.pop()
    except IndexError:
        store = np.empty(0, np.uint8)
    store = store if len(store) >= size else np.empty(size, np.uint8)
    # Every view of this array keeps it alive.
    lent = np.frombuffer(store.data, np.uint8, size)
    weakref.finalize(lent, _spare.append, store)
    return lent


class Bed(Plink):
    _bytes_per_call = 1 / 4

    def __init__(self, path: Path) -> None:
        super().__init__(path, ".bim", ".fam")
        bed, bim, fam = self.paths
        with bed.open("rb") as file:
            if (magic := file.read(3)) != MAGIC:
                old = magic == MAGIC[:2] + b"\0"
                cause = (
                    "is sample-major; plink2 --make-bed converts it" if old else "is no bed file"
                )
                raise ValueError(f"{bed} {cause}")
        self.samples = _read_samples(fam)
        self.variant_count = count = sum(map(bool, _lines(bim)))
        self._width = (self.samples.count + 3) // 4
        size, expected = bed.stat().st_size, len(MAGIC) + count * self._width
        if size != expected:
            raise ValueError(
                f"{bed} has {size:,} bytes, but the {count:,} variants of {bim} and the "
                f"{self.samples.count:,} samples of {fam} take {expected:,}; "
                + ("it is truncated, or " if size < expected else "")
                + "the three files do not belong together"
            )
        if count:
            self._check_last_byte(self._read(0, min(count, self.block_size(1))))

    def _check_last_byte(self, packed: Array) -> None:
        """The size cannot tell if the fam has up to three lines too few or too many."""
        bed, _, fam = self.paths
        used = 2 * (self.samples.count % 4) or 8
        last = packed[:, -1].astype(np.uint16)
        if np.ptp(last >> used):
            raise ValueError(f"{bed} has calls for more samples than {fam} lists")
        is_padding = used > 2 and not (last >> (used - 2)).any()
        if is_padding and np.count_nonzero(packed[:, 0] & 3) >= max(50, len(packed) / 2):
            warnings.warn(
                f"the last sample has two copies of A1 at each of the first {len(packed):,} "
                f"variants, as it would if {fam} listed more samples than {bed} holds",
                stacklevel=2,
            )

    def _read(self, start: int, count: int) -> Array:
        packed = _recycled(count * self._width).reshape(count, self._width)
        with self.file.open("rb") as file:
            file.seek(len(MAGIC) + start * self._width)
            if file.readinto(packed.data) != packed.size:
                raise ValueError(f"{self.paths[0]} was truncated while it was being read")
        return packed

    def reader(self) -> AbstractContextManager[Read]:
        return nullcontext(
            lambda span: Block(self._variants(span), self._read(span.start, len(span)))
        )


class Pgen(Plink):
    _bytes_per_call = 4

    def __init__(self, path: Path, hard_calls: bool) -> None:
        super().__init__(path, ".pvar", ".psam")
        _, pvar, psam = self.paths
        path.stat()
        if not pvar.exists() and path.with_suffix(".pvar.zst").exists():
            raise ValueError(f"{pvar} is compressed; plink2 --zst-decompress unpacks it")
        self.samples = _read_samples(psam)
        self._hard_calls = hard_calls
        self._names, _ = _headed(pvar, ("#CHROM",))
        if self._names and not set(self._names).issuperset(PVAR_COLUMNS):
            raise ValueError(f"{pvar} needs the columns {', '.join(PVAR_COLUMNS)}")
        alts = (alt for span in self.spans(0, None) for alt in self._variants(span)["A1"])
        self._more_alleles: Array = np.fromiter((alt.count(",") for alt in alts), np.uint8)
        self.variant_count = len(self._more_alleles)

    def _variant_lines(self) -> Iterator[str]:
        return _headed(self.paths[1], ("#CHROM",))[1]

    @contextmanager
    def _explained(self) -> Iterator[None]:
        pgen, pvar, psam = self.paths
        try:
            yield
        except RuntimeError as error:
            cause = str(error).strip()
            raise ValueError(
                f"{pgen} is damaged, or does not belong with {pvar} and {psam}: {cause}"
            ) from None

    @contextmanager
    def reader(self) -> Iterator[Read]:
        offsets = None
        if self._more_alleles.any():
            offsets = np.zeros(len(self._more_alleles) + 1, np.uintp)
            np.cumsum(self._more_alleles + np.uint16(2), out=offsets[1:])
        with (
            self._explained(),
            require("pgenlib", "genotypes").PgenReader(
                os.fsencode(self.file), self.samples.count, self.variant_count, None, offsets
            ) as reader,
        ):
            yield partial(self._read, reader)

    def _read(self, reader: Any, span: Span) -> Block:
        start, stop = span.start, span.start + len(span)
        shape = len(span), self.samples.count
        counts = np.empty(shape, np.int8 if self._hard_calls else np.float32)
        read = reader.read_range if self._hard_calls else reader.read_dosages_range
        with self._explained():
            read(start, stop, counts)
        try:
            packed = core.pack_genotypes(counts.T, 1)
        except ValueError as error:
            raise ValueError(f"in {self.paths[0]}, {error}; {HARD_CALLS}") from None
        return Block(self._variants(span), packed, self._more_alleles[start:stop] > 0)
