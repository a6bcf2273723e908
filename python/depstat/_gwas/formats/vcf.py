"""VCF and BCF files."""

import gzip
import re
from collections.abc import Iterator
from contextlib import closing
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from ..._runtime.extras import require
from ..._runtime.native import core
from .source import HARD_CALLS, SKIP_REASONS, Block, Genotypes, Samples, variant_columns

#: How the last, empty block of a BGZF file starts, and its length (SAM specification, 4.1.2).
BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")


def _skip_reason(record: Any) -> str:
    if "GT" not in record.FORMAT:
        return "no GT field"
    return "polyploid" if record.ploidy > 2 else "multi-allelic" if record.ALT[1:] else ""


class Vcf(Genotypes):
    def __init__(self, path: Path, hard_calls: bool) -> None:
        self.paths = [path]
        self._hard_calls = hard_calls
        with path.open("rb") as file:
            # htslib only warns if a file is cut between two blocks.
            if (start := file.read(16))[12:] == BGZF_END[12:16]:
                file.seek(max(0, path.stat().st_size - len(BGZF_END)))
                if file.read() != BGZF_END:
                    raise ValueError(f"{path} is truncated")
        with closing(self._open()) as reader:
            if not (ids := list(reader.samples)):
                raise ValueError(f"{path} has no samples")
        # htslib drops the ##chrSet line that plink2 writes.
        with gzip.open(path) if start[:2] == BGZF_END[:2] else path.open("rb") as text:
            lines = takewhile(lambda line: not line.startswith(b"#CHROM"), text)
            self.header = b"".join(lines).decode("latin-1")
        self.chromosomes = re.findall(r"^##contig=<ID=([^,>]+)", self.header, re.MULTILINE)
        self.samples = Samples(str(path), len(ids), ids)

    def _open(self) -> Any:
        cyvcf2 = require("cyvcf2", "genotypes")
        try:
            # htslib would take some relative names for addresses.
            return cyvcf2.VCF(str(self.paths[0].absolute()), gts012=True, strict_gt=True)
        except Exception as error:
            raise ValueError(
                f"cannot read the header of {self.paths[0]}, which may be damaged or name a sample "
                f"twice: {error}"
            ) from None

    def _records(self) -> Iterator[Any]:
        place = "the first variant"
        with closing(self._open()) as reader:
            while True:
                try:
                    record = next(reader, None)
                except Exception:
                    raise ValueError(f"{self.paths[0]}: cannot read {place}") from None
                if record is None:
                    return
                name = f"{record.CHROM}:{record.start + 1}"
                place = f"the variant after {name}"
                if "DS" in record.FORMAT and not self._hard_calls:
                    raise ValueError(f"{self.paths[0]} has dosages (DS) at {name}; {HARD_CALLS}")
                yield record

    def count(self) -> int:
        return sum(1 for _ in self._records())

    def blocks(self, start: int, stop: int | None) -> Iterator[Block]:
        records = islice(self._records(), start, stop)
        counts = np.empty((self.block_size(4), self.samples.count), np.int8)
        while True:
            rows, reasons = [], []
            for calls, record in zip(counts, records, strict=False):
                reasons.append(_skip_reason(record))
                calls[:] = -1 if reasons[-1] else record.gt_types
                calls[calls == 3] = -1
                alt = ",".join(record.ALT) or "."
                # cyvcf2's POS has only 32 bits.
                rows.append((record.CHROM, record.start + 1, record.ID or ".", alt, record.REF))
            if not rows:
                return
            variants = variant_columns(*map(list, zip(*rows, strict=True)))
            skipped = {reason: np.array(reasons) == reason for reason in SKIP_REASONS}
            yield Block(variants, core.pack_genotypes(counts[: len(rows)].T, 1), skipped)
