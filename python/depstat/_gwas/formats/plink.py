"""What PLINK's formats share: files of variants and of samples beside the calls. And the bed."""

import os
import warnings
import weakref
from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from ..._runtime.options import Array
from .fields import Fields
from .source import Block, Genotypes, Samples

MAGIC = b"\x6c\x1b\x01"
#: In the order of the fields of `Samples`.
SAMPLE_COLUMNS: tuple[str, ...] = ("IID", "FID", "SEX", "SID")
#: The pvar's name for each column of the output. A bim's first allele is ALT.
PVAR_COLUMNS = {"CHROM": "CHROM", "POS": "POS", "ID": "ID", "A1": "ALT", "A2": "REF"}


def _beside(path: Path, *suffixes: str) -> Path:
    """The first that exists."""
    paths = [path.with_suffix(suffix) for suffix in suffixes]
    return next(filter(Path.exists, paths), paths[0])


def companions(path: Path) -> tuple[Path, Path]:
    """The files of the variants and of the samples. plink2 --make-bpgen writes a bim and a fam."""
    pvar = (".pvar", ".pvar.zst") if path.suffix.lower() == ".pgen" else ()
    variants = _beside(path, *pvar, ".bim", ".bim.zst")
    return variants, path.with_suffix(".psam" if variants.name.endswith(pvar) else ".fam")


def _read_samples(path: Path) -> Samples:
    file = Fields(path, ("#FID", "#IID"))
    names = file.names or ["FID", "IID", "PAT", "MAT", "SEX"]
    places = {name: names.index(name) for name in SAMPLE_COLUMNS if name in names}
    with file.lines() as lines:
        if "IID" not in places or not (rows := list(lines)):
            raise ValueError(f"{path} lists no samples")
    return Samples(str(path), len(rows), *map(file.columns(rows, places).get, SAMPLE_COLUMNS))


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

    _bytes_per_call = 1 / 4
    variant_count: int

    def __init__(self, path: Path, variants: Path, samples: Path) -> None:
        self.paths = path, variants, samples
        #: The calls, for a process in any folder.
        self.file = path.absolute()
        self.samples = _read_samples(samples)
        self._width = (self.samples.count + 3) // 4
        self._fields = fields = Fields(variants, ("#CHROM",))
        names = fields.names or ["CHROM", "ID", *["CM"] * (fields.width > 5), "POS", "ALT", "REF"]
        if not set(names).issuperset(PVAR_COLUMNS.values()):
            raise ValueError(f"{variants} needs the columns {', '.join(PVAR_COLUMNS.values())}")
        self._places = {key: names.index(name) for key, name in PVAR_COLUMNS.items()}
        self.header = "".join(fields.comments)
        counts = fields.first_fields()
        self.chromosomes, self.variant_count = list(counts), counts.total()

    @abstractmethod
    def reader(self) -> AbstractContextManager[Read]:
        """Several threads may call what it yields at once."""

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
        return self._fields.columns(span.lines, self._places)


#: Enough for 16 threads, each with a pgen's records and their rows.
_spare: deque[Array] = deque(maxlen=32)


def recycled(size: int) -> Array:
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


def read_into(data: Array, path: Path, place: int) -> Array:
    """Each call opens the file, so that threads share no position."""
    with path.open("rb") as file:
        file.seek(place)
        if file.readinto(data.data) != data.size:
            raise ValueError(f"{path} is truncated")
    return data


class Bed(Plink):
    def __init__(self, bed: Path, bim: Path, fam: Path) -> None:
        with bed.open("rb") as file:
            if (magic := file.read(3)) != MAGIC:
                old = magic == MAGIC[:2] + b"\0"
                cause = (
                    "is sample-major; plink2 --make-bed converts it" if old else "is no bed file"
                )
                raise ValueError(f"{bed} {cause}")
        super().__init__(bed, bim, fam)
        count = self.variant_count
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

    def _read(self, span: Span) -> Block:
        packed = recycled(len(span) * self._width).reshape(-1, self._width)
        read_into(packed, self.file, len(MAGIC) + span.start * self._width)
        return Block(self._variants(span), packed)

    def reader(self) -> AbstractContextManager[Read]:
        return nullcontext(self._read)
