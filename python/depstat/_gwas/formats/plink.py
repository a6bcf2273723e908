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
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from ..._runtime.extras import require
from ..._runtime.native import core
from ..._runtime.options import Array
from .fields import Fields
from .source import HARD_CALLS, Block, Genotypes, Samples

MAGIC = b"\x6c\x1b\x01"
#: In the order of the fields of `Samples`.
SAMPLE_COLUMNS: tuple[str, ...] = ("IID", "FID", "SEX", "SID")
#: The pvar's name for each column of the output. A bim's first allele is ALT.
PVAR_COLUMNS = {"CHROM": "CHROM", "POS": "POS", "ID": "ID", "A1": "ALT", "A2": "REF"}


def _beside(path: Path, *suffixes: str) -> Path:
    """The first that exists."""
    paths = [path.with_suffix(suffix) for suffix in suffixes]
    return next(filter(Path.exists, paths), paths[0])


def _read_samples(path: Path) -> Samples:
    file = Fields(path, ("#FID", "#IID"))
    names = file.names or ["FID", "IID", "PAT", "MAT", "SEX"]
    places = {name: names.index(name) for name in SAMPLE_COLUMNS if name in names}
    with file.lines() as lines:
        if "IID" not in places or not (rows := list(lines)):
            raise ValueError(f"{path} lists no samples")
    columns = {name: column.tolist() for name, column in file.columns(rows, places).items()}
    return Samples(str(path), len(rows), *map(columns.get, SAMPLE_COLUMNS))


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
    variant_count: int

    def __init__(self, path: Path, variants: Path, samples: Path) -> None:
        self.paths = path, variants, samples
        #: The calls, for a process in any folder.
        self.file = path.absolute()
        self.samples = _read_samples(samples)
        self._fields = fields = Fields(variants, ("#CHROM",))
        names = fields.names or ["CHROM", "ID", *["CM"] * (fields.width > 5), "POS", "ALT", "REF"]
        if not set(names).issuperset(PVAR_COLUMNS.values()):
            raise ValueError(f"{variants} needs the columns {', '.join(PVAR_COLUMNS.values())}")
        self._places = {key: names.index(name) for key, name in PVAR_COLUMNS.items()}
        self.header = "".join(fields.comments)
        counts = fields.first_fields()
        self.chromosomes, self.variant_count = list(counts), counts.total()

    @abstractmethod
    def reader(self) -> AbstractContextManager[Read]: ...

    def spans(self, start: int, stop: int | None) -> Iterator[Span]:
        with self._fields.lines() as lines:
            wanted = islice(lines, start, stop)
            while some := list(islice(wanted, self.block_size(self._bytes_per_call))):
                yield Span(start, some)
                start += len(some)

    def blocks(self, start: int, stop: int | None) -> Iterator[Block]:
        with self.reader() as read:
            yield from map(read, self.spans(start, stop))

    def _variants(self, span: Span) -> dict[str, Any]:
        columns = self._fields.columns(span.lines, self._places)
        return {key: v.copy() if key == "POS" else v.tolist() for key, v in columns.items()}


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
        bed, bim, fam = path, _beside(path, ".bim", ".bim.zst"), path.with_suffix(".fam")
        with bed.open("rb") as file:
            if (magic := file.read(3)) != MAGIC:
                old = magic == MAGIC[:2] + b"\0"
                cause = (
                    "is sample-major; plink2 --make-bed converts it" if old else "is no bed file"
                )
                raise ValueError(f"{bed} {cause}")
        super().__init__(bed, bim, fam)
        count, self._width = self.variant_count, (self.samples.count + 3) // 4
        size, expected = bed.stat().st_size, len(MAGIC) + count * self._width
        if size != expected:
            raise ValueError(
                f"{bed} has {size:,} bytes, but the {count:,} variants of {bim} and the "
                f"{self.samples.count:,} samples of {fam} take {expected:,}; "
                + ("it is truncated, or " if size < expected else "")
                + "the three files do not belong together"
            )
        if count:
            self._check_last_byte(min(count, 512))

    def _check_last_byte(self, count: int) -> None:
        """The size cannot tell if the fam has up to three lines too few or too many."""
        bed, _, fam = self.paths
        used = 2 * (self.samples.count % 4) or 8
        starts = len(MAGIC) + self._width * np.arange(count)
        with bed.open("rb") as file:
            first, last = (
                np.array([os.pread(file.fileno(), 1, at)[0] for at in places.tolist()])
                for places in (starts, starts + self._width - 1)
            )
        if np.ptp(last >> used):
            raise ValueError(f"{bed} has calls for more samples than {fam} lists")
        is_padding = used > 2 and not (last >> (used - 2)).any()
        if is_padding and np.count_nonzero(first & 3) >= max(50, count / 2):
            warnings.warn(
                f"the last sample has two copies of A1 at each of the first {count:,} "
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
        path.stat()
        # plink2 --make-bpgen writes a bim and a fam.
        variants = _beside(path, ".pvar", ".pvar.zst", ".bim", ".bim.zst")
        is_bim = variants.name.endswith((".bim", ".bim.zst"))
        super().__init__(path, variants, path.with_suffix(".fam" if is_bim else ".psam"))
        self._hard_calls = hard_calls
        alts = (alt for span in self.spans(0, None) for alt in self._variants(span)["A1"])
        self._more_alleles: Array = np.fromiter((alt.count(",") for alt in alts), np.uint8)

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
        skipped = {"multi-allelic": self._more_alleles[start:stop] > 0}
        return Block(self._variants(span), packed, skipped)
