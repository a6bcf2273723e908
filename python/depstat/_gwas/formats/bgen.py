"""BGEN 1.2 and 1.3, in layout 2. Libraries decompress the probabilities, and the core decodes them.

The format names no reference allele. The first is taken for it, as in UK Biobank's files.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from ..._runtime.extras import require
from ..._runtime.native import core
from .bgen_samples import bgen_samples
from .bgi import Bgi
from .buffers import recycled
from .dosages import hard_called
from .fields import require_zstd
from .paged import Page, Paged, rows_of_alleles
from .source import Block, Span, variant_columns

PAGE_VARIANTS = 2**11
PLAIN, ZLIB, ZSTD = range(3)
#: Longer ones are taken for damage, so that a wrong length cannot exhaust the memory.
MAX_ALLELE_BYTES, MAX_DATA_BYTES = 2**24, 2**28


class _Damaged(Exception):
    pass


class _Site(NamedTuple):
    start: int
    chromosome: str
    position: int
    name: str
    allele_count: int
    alleles: list[str]
    #: The place and the length of the probabilities.
    data: int
    length: int

    def __str__(self) -> str:
        return f"{self.name} at {self.chromosome}:{self.position}"


def _bytes(file: BinaryIO, count: int) -> bytes:
    if len(data := file.read(count)) < count:
        raise _Damaged
    return data


def _integer(file: BinaryIO, size: int) -> int:
    return int.from_bytes(_bytes(file, size), "little")


def _text(file: BinaryIO, length_bytes: int = 2) -> str:
    if (length := _integer(file, length_bytes)) > MAX_ALLELE_BYTES:
        raise _Damaged
    return _bytes(file, length).decode(errors="backslashreplace")


def _most_bytes(samples: int, alleles: int) -> int:
    """Of a variant's probabilities. There is room for each genotype, and for polyploids."""
    return min(1024 + 5 * samples * max(alleles * (alleles + 1) // 2, 64), MAX_DATA_BYTES)


def _site(file: BinaryIO, start: int) -> _Site:
    file.seek(start)
    _, name, chromosome, position = _text(file), _text(file), _text(file), _integer(file, 4)
    alleles = [_text(file, 4) for _ in range(_integer(file, 2))]
    length = _integer(file, 4)
    if not alleles or not f"{name}{chromosome}{''.join(alleles)}".isprintable():
        raise _Damaged
    return _Site(
        start, chromosome, position, name or ".", len(alleles), alleles, file.tell(), length
    )


def _decompressor(compression: int) -> Callable[[bytes, int], bytes]:
    """It takes the most bytes to expect, and returns none if the data are damaged."""
    if compression == PLAIN:
        return lambda data, most: data
    library = require("deflate", "genotypes") if compression == ZLIB else require_zstd()

    def decompress(data: bytes, most: int) -> bytes:
        size, packed = int.from_bytes(data[:4], "little"), memoryview(data)[4:]
        whole = b""
        with suppress(library.DeflateError if compression == ZLIB else library.ZstdError):
            if 0 < size <= most and compression == ZLIB:
                whole = library.zlib_decompress(packed, size)
            elif 0 < size <= most:
                frame = library.ZstdDecompressor()
                whole = frame.decompress(packed, size + 1)
                whole = whole if frame.eof else b""
        return whole if len(whole) == size else b""

    return decompress


@dataclass(frozen=True)
class _Reader:
    path: Path
    sample_count: int
    compression: int
    hard_calls: bool
    has_index: bool

    def _damage(self, chromosome: str, position: int, name: str) -> ValueError:
        or_else = f", or {self.path.name}.bgi is the index of another file" * self.has_index
        return ValueError(
            f"{self.path} is damaged at the variant {name} at {chromosome}:{position}{or_else}"
        )

    def read(self, rows: dict[str, Any]) -> Block:
        columns = [rows[name] for name in ("CHROM", "POS", "ID")]
        listed = zip(columns[0], columns[1].tolist(), columns[2], strict=True)
        wanted = np.column_stack([rows["RECORD"], rows["ALLELE"], rows["ALTS"]]).tolist()
        calls = recycled((len(wanted), 2, self.sample_count), np.uint16)
        decompress, site, a1, a2, is_decoded = _decompressor(self.compression), None, [], [], []
        with self.path.open("rb") as file:
            for sides, key, (start, allele, alts) in zip(calls, listed, wanted, strict=True):
                try:
                    if site is None or site.start != start:
                        site = _site(file, start)
                        if site.length > (
                            most := _most_bytes(self.sample_count, site.allele_count)
                        ):
                            raise _Damaged
                        data = np.frombuffer(decompress(_bytes(file, site.length), most), np.uint8)
                except _Damaged:
                    raise self._damage(*key) from None
                is_decoded.append(core.decode_bgen(data, site.allele_count, allele, sides))
                is_listed = site[1:4] == key and max(site.allele_count - 1, 1) == alts
                if is_decoded[-1] is None or not is_listed:
                    raise self._damage(*key)
                a1.append([*site.alleles, "."][allele])
                a2.append(site.alleles[0])
        return Block(
            variant_columns(*columns, a1, a2),
            hard_called(calls[:, 0]) if self.hard_calls else calls,
            {"polyploid": ~np.array(is_decoded)},
        )


class Bgen(Paged):
    bytes_per_call = 4

    def __init__(self, path: Path, sample: Path | None, hard_calls: bool) -> None:
        self.paths = [path, *filter(None, [sample])]
        self.has_dosages = not hard_calls
        with path.open("rb") as file:
            self._size = os.fstat(file.fileno()).st_size
            try:
                first, count, sample_count, compression, ids = self._read_header(file)
            except _Damaged:
                raise ValueError(f"{path} is no BGEN file, or has a damaged header") from None
        self.samples = bgen_samples(path, sample_count, ids, sample)
        # So that a missing library is named at once.
        _decompressor(compression)
        index = Bgi(Path(f"{path}.bgi"), 1 + PAGE_VARIANTS * self._size // max(count, 1))
        pages = index.pages(count, self._size) if index.path.exists() else None
        self._index = index if pages else None
        self._reader = _Reader(path.absolute(), sample_count, compression, hard_calls, bool(pages))
        super().__init__(pages or list(self._find_pages(first, count)))

    def _read_header(self, file: BinaryIO) -> tuple[int, int, int, int, list[str] | None]:
        offset, length, count, samples = (_integer(file, 4) for _ in range(4))
        if file.read(4) not in (b"bgen", bytes(4)) or not 20 <= length <= offset <= self._size:
            raise _Damaged
        file.seek(length)
        flags, ids = _integer(file, 4), None
        if (layout := flags >> 2 & 15) < 2:
            raise ValueError(
                f"{self.paths[0]} has the layout of BGEN 1.{layout}; plink2 --export bgen-1.2 or "
                "qctool converts it"
            )
        if layout > 2 or flags & 3 > ZSTD:
            raise _Damaged
        if not samples:
            raise ValueError(f"{self.paths[0]} has no samples")
        if flags >> 31:
            _, listed = _integer(file, 4), _integer(file, 4)
            if listed != samples or 2 * samples > offset:
                raise _Damaged
            ids = [_text(file) for _ in range(samples)]
        if file.tell() > offset + 4:
            raise _Damaged
        return offset + 4, count, samples, flags & 3, ids

    def _walk(self, start: int, number: int, count: int, before: str = "") -> list[_Site]:
        """So many sites, from the one at this place and with this number."""
        sites: list[_Site] = []
        with self.paths[0].open("rb", buffering=512) as file, suppress(_Damaged):
            for _ in range(count):
                site = _site(file, start)
                if (start := site.data + site.length) > self._size:
                    break
                sites.append(site)
        if len(sites) < count:
            before = str(sites[-1]) if sites else before
            raise ValueError(
                f"{self.paths[0]} is truncated or damaged at variant {number + len(sites) + 1:,}"
                + f", which follows {before}" * bool(before)
            )
        return sites

    def _find_pages(self, start: int, count: int) -> Iterator[Page]:
        before = ""
        for number in range(0, count, PAGE_VARIANTS):
            place = start, number, min(PAGE_VARIANTS, count - number)
            sites = self._walk(*place, before)
            rows = sum(max(site.allele_count - 1, 1) for site in sites)
            yield Page(place, rows, [*dict.fromkeys(site.chromosome for site in sites)])
            start, before = sites[-1].data + sites[-1].length, str(sites[-1])
        if start != self._size:
            raise ValueError(
                f"{self.paths[0]} is damaged: it goes on after variant {count:,}, which its header "
                "says is the last"
            )

    def _listings(self, pages: Sequence[Page]) -> Iterator[dict[str, Any]]:
        walked = (self._walk(*page.place) for page in pages)
        for sites in self._index.sites(pages) if self._index else walked:
            starts, codes, positions, names, counts, *_ = zip(*sites, strict=True)
            columns = {
                "CHROM": list(codes),
                "POS": np.array(positions, np.int64),
                "ID": [name or "." for name in names],
                "RECORD": np.array(starts, np.int64),
            }
            yield rows_of_alleles(columns, np.maximum(np.array(counts) - 1, 1))

    def _piece(self, rows: dict[str, Any]) -> Span:
        return Span(len(rows["POS"]), partial(self._reader.read, rows), self._reader.path)
