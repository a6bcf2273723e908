"""VCF and BCF files, which htslib parses."""

import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from ..._runtime.extras import require
from ..._runtime.options import Array
from .selecting import Sieve
from .source import Block, Genotypes, Samples, Selection
from .vcf_index import indexed_starts
from .vcf_lines import Estimate, Lines
from .vcf_records import DOSAGE_FIELDS, block_of

#: A record, and the number of one of its alternative alleles, from 1.
Row: TypeAlias = tuple[Any, int]

#: Thinning jumps between lines if they are so many rows and bytes of text apart.
JUMP_ROWS, JUMP_BYTES = 8, 2**17
#: The lines that were picked go to htslib in files of about this size.
PICKED_BYTES = 2**26


def _picked(rows: Iterator[Row], numbers: Array) -> Iterator[Row]:
    for gap in np.diff(numbers, prepend=-1).tolist():
        yield from islice(rows, gap - 1, gap)


def _check(record: Any) -> None:
    # On an undeclared contig cyvcf2 hands out a line that failed to parse, and REF would crash.
    if record.end == record.start:
        raise ValueError
    # These raise an error unless they are UTF-8.
    _ = record.CHROM, record.ID, record.REF, record.ALT


class Vcf(Genotypes):
    bytes_per_call = 4

    def __init__(self, path: Path, hard_calls: bool) -> None:
        self.paths = [path]
        self._hard_calls, self._lines = hard_calls, Lines(path)
        self._sieve: Sieve | None = None
        with closing(self._open(path)) as reader:
            try:
                ids = list(reader.samples)
            except UnicodeDecodeError:
                raise ValueError(f"{path} has a sample ID that is not UTF-8") from None
            if not ids:
                raise ValueError(f"{path} has no samples")
        # htslib drops the ##chrSet line that plink2 writes.
        self.header = self._lines.header().decode("latin-1").rpartition("#CHROM")[0]
        self.chromosomes = re.findall(r"^##contig=<ID=([^,>]+)", self.header, re.MULTILINE)
        fields = re.findall(r"^##FORMAT=<.*?\bID=(\w+)", self.header, re.MULTILINE)
        self.has_dosages = not hard_calls and any(name in fields for name in DOSAGE_FIELDS)
        self.samples, self._sample_count = Samples(str(path), len(ids), ids), len(ids)

    def _open(self, path: Path, has_calls: bool = True) -> Any:
        cyvcf2 = require("cyvcf2", "genotypes")
        try:
            # htslib would take some relative names for addresses.
            return cyvcf2.VCF(
                str(path.absolute()), gts012=True, strict_gt=True, samples=None if has_calls else []
            )
        except Exception as error:
            raise ValueError(
                f"cannot read the header of {self.paths[0]}, which may be damaged or name a sample "
                f"twice: {error}"
            ) from None

    @cached_property
    def _indexed(self) -> Array | None:
        return indexed_starts(self.paths[0]) if self._lines.is_bgzf else None

    @staticmethod
    def _in_regions(reader: Any, sieve: Sieve) -> Iterator[Any]:
        for code in reader.seqnames:
            for first, last in sieve.regions_on(code).tolist():
                records = reader(f"{code}:{max(first, 1)}-{max(last, 1)}")
                with warnings.catch_warnings():
                    warnings.filterwarnings("ignore", "no intervals")
                    record = next(records, None)
                while record is not None:
                    # The index also gives a deletion that reaches into the region.
                    if first <= record.start + 1 <= last:
                        yield record
                    record = next(records, None)
                # cyvcf2 takes a damaged block for the end of a region, but fails to read on.
                next(reader, None)

    def _records(self, records: Iterator[Any], place: str = "the first variant") -> Iterator[Any]:
        while True:
            try:
                if (record := next(records, None)) is None:
                    return
                _check(record)
            except Exception:
                raise ValueError(f"{self.paths[0]}: cannot read {place}") from None
            place = f"the variant after {record.CHROM}:{record.start + 1}"
            yield record

    def _rows(self, sieve: Sieve | None, has_calls: bool = True) -> Iterator[Row]:
        with closing(self._open(self.paths[0], has_calls)) as reader:
            records = reader
            if sieve and sieve.has_regions and self._indexed is not None:
                records = self._in_regions(reader, sieve)
            for record in self._records(records):
                if not sieve or sieve.keeps(record.CHROM, record.start + 1, record.ID or "."):
                    for allele in range(max(len(record.ALT), 1)):
                        yield record, allele + 1

    def _blocks(self, rows: Iterator[Row]) -> Iterator[Block]:
        size, path = self.block_size(), self.paths[0]
        while block := block_of(path, islice(rows, size), self._sample_count, self._hard_calls):
            yield block

    def select(self, selection: Selection) -> None:
        self._sieve = Sieve(selection, self.header)
        self.variant_count = sum(1 for _ in self._rows(self._sieve, has_calls=False))

    @cached_property
    def _exact_total(self) -> int:
        return sum(1 for _ in self._rows(None, has_calls=False))

    def count(self) -> int:
        return self._exact_total if self.variant_count is None else self.variant_count

    def pieces(self, start: int, stop: int | None) -> Iterator[Block]:
        return self._blocks(islice(self._rows(self._sieve), start, stop))

    def listings(self) -> Iterator[dict[str, Any]]:
        records = (record for record, _ in self._rows(self._sieve, has_calls=False))
        while some := [(r.CHROM, r.start + 1, r.ID or ".") for r in islice(records, 2**14)]:
            codes, positions, ids = zip(*some, strict=True)
            yield {"CHROM": list(codes), "POS": np.array(positions), "ID": list(ids)}

    def pieces_at(self, numbers: Array) -> Iterator[Block]:
        if self._sieve or self._lines.is_bcf:
            return self._blocks(_picked(self._rows(self._sieve), numbers))
        return self._blocks(self._parsed(self._lines.at(numbers.tolist())))

    @cached_property
    def _estimate(self) -> Estimate:
        return self._lines.estimate()

    @property
    def total(self) -> int:
        return self._estimate.rows

    def _parsed(self, picked: Iterable[tuple[bytes, int]]) -> Iterator[Row]:
        from tempfile import NamedTemporaryFile

        header, lines = self._lines.header(), iter(picked)
        while True:
            with NamedTemporaryFile(suffix=".vcf") as file:
                file.write(header)
                alleles, places = [], []
                for line, allele in lines:
                    file.write(line if self._lines.is_bcf else line.rstrip(b"\r\n") + b"\n")
                    alleles.append(allele)
                    places.append(self._lines.place(line))
                    if file.tell() > len(header) + PICKED_BYTES:
                        break
                if not alleles:
                    return
                file.flush()
                with closing(self._open(Path(file.name))) as reader:
                    for place, allele in zip(places, alleles, strict=True):
                        yield next(self._records(reader, f"the variant at {place}")), allele

    def pieces_near(self, numbers: Array) -> Iterator[Block]:
        total, is_exact, row_bytes = self._estimate
        gap = total / max(len(numbers), 1)
        if not is_exact and gap < JUMP_ROWS:
            # Beside reading so many, counting is cheap.
            numbers = np.unique(numbers * self._exact_total // total)
        is_sparse = not is_exact and gap >= JUMP_ROWS and gap * row_bytes >= JUMP_BYTES
        if self._lines.is_bcf:
            # Only an index tells where a record starts.
            if is_sparse and (starts := self._indexed) is not None and len(starts) >= len(numbers):
                offsets = starts[numbers * len(starts) // total].tolist()
                return self._blocks(self._parsed(self._lines.records_at(sorted(set(offsets)))))
            return self._blocks(_picked(self._rows(None), numbers))
        if is_sparse and self._lines.can_seek:
            return self._blocks(self._parsed(self._lines.near((numbers / total).tolist())))
        return self._blocks(self._parsed(self._lines.at(numbers.tolist())))
