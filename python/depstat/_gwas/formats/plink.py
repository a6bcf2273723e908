"""What PLINK's formats share: files of variants and of samples beside the calls. And the bed."""

import os
import warnings
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..._runtime.options import Array
from .buffers import read_records, recycled
from .fields import Fields
from .paged import Page, Paged, rows_of_alleles
from .source import Block, Samples, Span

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


class Plink(Paged):
    #: Whether commas in ALT separate alleles.
    _has_more_alleles = False

    def __init__(self, path: Path, variants: Path, samples: Path) -> None:
        self.paths = path, variants, samples
        #: The calls, for a process in any folder.
        self.file = path.absolute()
        self.samples = _read_samples(samples)
        self._sample_count = self.samples.count
        self._width = (self.samples.count + 3) // 4
        self._fields = fields = Fields(variants, ("#CHROM",))
        names = fields.names or ["CHROM", "ID", *["CM"] * (fields.width > 5), "POS", "ALT", "REF"]
        if not set(names).issuperset(PVAR_COLUMNS.values()):
            raise ValueError(f"{variants} needs the columns {', '.join(PVAR_COLUMNS.values())}")
        self._places = {key: names.index(name) for key, name in PVAR_COLUMNS.items()}
        self.header = "".join(fields.comments)
        self._record_count, pages = 0, []
        for place, lines in fields.pages():
            some = fields.columns(lines, {key: self._places[key] for key in ("CHROM", "A1")})
            rows = len(lines) + self._further_alleles(some["A1"])
            pages.append(Page((place, self._record_count), rows, [*dict.fromkeys(some["CHROM"])]))
            self._record_count += len(lines)
        super().__init__(pages)

    def _further_alleles(self, alts: list[str]) -> int:
        return "".join(alts).count(",") if self._has_more_alleles else 0

    def _listings(self, pages: Sequence[Page]) -> Iterator[dict[str, Any]]:
        texts = self._fields.pages_at(page.place[0] for page in pages)
        for page, lines in zip(pages, texts, strict=True):
            sites = self._fields.columns(lines, self._places)
            sites["RECORD"] = page.place[1] + np.arange(len(lines))
            if self._further_alleles(alts := sites["A1"]):
                counts = np.array([alt.count(",") + 1 for alt in alts])
                yield rows_of_alleles(sites, counts) | {"A1": ",".join(alts).split(",")}
            else:
                yield rows_of_alleles(sites, np.ones(len(lines), np.int64))


def variants_of(rows: dict[str, Any]) -> dict[str, Any]:
    return {name: rows[name] for name in PVAR_COLUMNS}


def _read_bed(path: Path, width: int, variants: dict[str, Any], records: Array) -> Block:
    packed = recycled((len(records), width))
    read_records(packed.ravel(), path, len(MAGIC) + records * width, np.full(len(records), width))
    return Block(variants, packed)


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
        count = self._record_count
        size, expected = bed.stat().st_size, len(MAGIC) + count * self._width
        if size != expected:
            raise ValueError(
                f"{bed} has {size:,} bytes, but the {count:,} variants of {bim} and the "
                f"{self.samples.count:,} samples of {fam} take {expected:,}; "
                + f"it is truncated at variant {1 + (size - len(MAGIC)) // self._width:,}, or "
                * (size < expected)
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

    def _piece(self, rows: dict[str, Any]) -> Span:
        read = partial(_read_bed, self.file, self._width, variants_of(rows), rows["RECORD"])
        return Span(len(rows["POS"]), read, self.file)
