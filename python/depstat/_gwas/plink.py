"""PLINK's two formats: bed with bim and fam, and pgen with pvar and psam."""

import os
import warnings
from collections.abc import Iterator
from itertools import dropwhile, islice
from pathlib import Path
from typing import Any

import numpy as np

from .._extras import require
from .._native import core
from .._options import Array
from .genotypes import HARD_CALLS, Block, Genotypes, Samples, variant_columns

MAGIC = b"\x6c\x1b\x01"


def _lines(path: Path) -> Iterator[str]:
    """Those that are not blank."""
    with path.open(encoding="utf-8-sig", errors="backslashreplace") as text:
        yield from filter(str.strip, text)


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


def _read_variants(path: Path, size: int) -> Iterator[dict[str, Any]]:
    """A bim's first allele is the one counted, which a pvar calls ALT."""
    names, lines = _headed(path, ("#CHROM",)) if path.suffix == ".pvar" else (None, _lines(path))
    wanted = ("CHROM", "POS", "ID", "ALT", "REF")
    if names and not set(names).issuperset(wanted):
        raise ValueError(f"{path} needs the columns {', '.join(wanted)}")
    places = [names.index(name) for name in wanted] if names else [0, 3, 1, 4, 5]
    while some := list(islice(lines, size)):
        columns = _columns(path, some, max(places) + 1, exact=not names)
        try:
            variants = variant_columns(*(columns[place] for place in places))
        except (ValueError, OverflowError) as error:
            raise ValueError(f"{path} has a position that is no whole number: {error}") from None
        yield variants


class Bed(Genotypes):
    def __init__(self, path: Path) -> None:
        self.paths = bed, bim, fam = path, path.with_suffix(".bim"), path.with_suffix(".fam")
        with bed.open("rb") as file:
            if (magic := file.read(3)) != MAGIC:
                old = magic == MAGIC[:2] + b"\0"
                cause = (
                    "is sample-major; plink2 --make-bed converts it" if old else "is no bed file"
                )
                raise ValueError(f"{bed} {cause}")
        self.samples = _read_samples(fam)
        self.variant_count = count = sum(1 for _ in _lines(bim))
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
        packed = np.empty((count, self._width), np.uint8)
        with self.paths[0].open("rb") as file:
            file.seek(len(MAGIC) + start * self._width)
            if file.readinto(packed.data) != packed.size:
                raise ValueError(f"{self.paths[0]} was truncated while it was being read")
        return packed

    def blocks(self) -> Iterator[Block]:
        size = self.block_size(1 / 4)
        for k, variants in enumerate(_read_variants(self.paths[1], size)):
            yield Block(variants, self._read(k * size, len(variants["ID"])))


class Pgen(Genotypes):
    def __init__(self, path: Path, hard_calls: bool) -> None:
        self.paths = _, pvar, psam = path, path.with_suffix(".pvar"), path.with_suffix(".psam")
        path.stat()
        if not pvar.exists() and path.with_suffix(".pvar.zst").exists():
            raise ValueError(f"{pvar} is compressed; plink2 --zst-decompress unpacks it")
        self.samples = _read_samples(psam)
        self._hard_calls = hard_calls
        self._more_alleles: Array = np.fromiter(
            (alt.count(",") for some in _read_variants(pvar, 2**14) for alt in some["A1"]), np.uint8
        )
        self.variant_count = len(self._more_alleles)

    def blocks(self) -> Iterator[Block]:
        pgen, pvar, psam = self.paths
        offsets = None
        if self._more_alleles.any():
            offsets = np.zeros(len(self._more_alleles) + 1, np.uintp)
            np.cumsum(self._more_alleles + np.uint16(2), out=offsets[1:])
        try:
            with require("pgenlib", "genotypes").PgenReader(
                os.fsencode(pgen), self.samples.count, self.variant_count, None, offsets
            ) as reader:
                size = self.block_size(4)
                for k, variants in enumerate(_read_variants(pvar, size)):
                    start, stop = k * size, k * size + len(variants["ID"])
                    multi_allelic = self._more_alleles[start:stop] > 0
                    yield Block(variants, self._read(reader, start, stop), multi_allelic)
        except RuntimeError as error:
            cause = str(error).strip()
            raise ValueError(
                f"{pgen} is damaged, or does not belong with {pvar} and {psam}: {cause}"
            ) from None

    def _read(self, reader: Any, start: int, stop: int) -> Array:
        shape = stop - start, self.samples.count
        counts = np.empty(shape, np.int8 if self._hard_calls else np.float32)
        (reader.read_range if self._hard_calls else reader.read_dosages_range)(start, stop, counts)
        try:
            return core.pack_genotypes(counts.T, 1)
        except ValueError as error:
            raise ValueError(f"in {self.paths[0]}, {error}; {HARD_CALLS}") from None
