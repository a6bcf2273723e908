"""PLINK 2's pgen, as in its "File Format Specification Draft". The core decodes the records."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..._runtime.native import core
from ..._runtime.options import Array
from .buffers import read_records, recycled
from .plink import MAGIC, Plink, variants_of
from .source import Block, Span

#: The header lists the records in groups of this many. None refers to a record in another group.
GROUP = 2**16
#: The bytes before those lists.
PREAMBLE = 12
#: For the modes without a list: the type of every record, and its bytes of dosage for each sample.
FIXED_MODES = {0x02: (0x00, 0), 0x03: (0x40, 2), 0x04: (0xC0, 4)}
#: The last two are those of a pgi file, which holds the header of a pgen of mode 0x20 or 0x21.
LISTED_MODES = (0x10, 0x11, 0x30, 0x31)
#: Bits of a record's type.
DOSAGES = 0x60
#: More for each sample than all the tracks of a record take.
MAX_RECORD_BYTES = 32


class Records(NamedTuple):
    types: Array
    lengths: Array
    #: Places in the file.
    starts: Array


def _damage(path: Path, record: int | np.integer, or_else: str = "") -> ValueError:
    return ValueError(f"{path} is {or_else}damaged at variant {record + 1:,}")


@dataclass(frozen=True)
class _Request:
    path: Path
    sample_count: int
    variants: dict[str, Any]
    #: The records of the rows and their bases, and the numbers of those in the file.
    records: Records
    numbers: Array
    #: For each row: its place among the records, its allele, and its site's alternative alleles.
    rows: Array
    has_dosages: bool

    def read(self) -> Block:
        types, lengths, starts = self.records
        data = read_records(recycled((int(lengths.sum()),)), self.path, starts, lengths)
        count, samples = len(self.rows), self.sample_count
        if self.has_dosages:
            decode, calls = core.decode_pgen_dosages, recycled((count, 1, samples), np.uint16)
        else:
            decode, calls = core.decode_pgen, recycled((count, (samples + 3) // 4))
        if (sound := decode(data, types, lengths, self.rows, samples, calls)) < len(types):
            raise _damage(self.path, self.numbers[sound])
        return Block(self.variants, calls)


class Pgen(Plink):
    _has_more_alleles = True

    def __init__(self, path: Path, variants: Path, samples: Path, hard_calls: bool) -> None:
        with path.open("rb") as file:
            has_pgi = file.read(3)[2:] in (b"\x20", b"\x21")
        self._header = Path(f"{path.absolute()}{'.pgi' * has_pgi}")
        with self._header.open("rb") as file:
            preamble = file.read(PREAMBLE)
        if len(preamble) < PREAMBLE or preamble[:2] != MAGIC[:2]:
            raise ValueError(f"{path} is no pgen file, or is truncated")
        self._mode, self._layout = preamble[2], preamble[11]
        if self._mode not in (*FIXED_MODES, *LISTED_MODES) or self._layout & 8:
            raise ValueError(f"{path} is damaged, or in an unknown mode of the pgen format")
        super().__init__(path, variants, samples)
        count, sample_count = np.frombuffer(preamble[3:11], "<u4").tolist()
        if (count, sample_count) != (self._record_count, self.samples.count):
            raise ValueError(
                f"{path} has {count:,} variants and {sample_count:,} samples, but {variants} has "
                f"{self._record_count:,} and {samples} has {self.samples.count:,}; "
                "the three files do not belong together"
            )
        self._check_records(hard_calls)
        self._with_bases = lru_cache(2)(self._find_bases)

    def _check_records(self, hard_calls: bool) -> None:
        """Before any row is written, and whichever chunk is scanned."""
        end, size = None, self.file.stat().st_size
        for first in range(0, self._record_count, GROUP):
            types, lengths, starts = self._group(first // GROUP)
            if end not in (None, starts[0]) or not 0 < starts[0] <= size:
                raise ValueError(f"{self._header} has a damaged header, at variant {first + 1:,}")
            if (end := starts[-1] + lengths[-1]) > size:
                raise _damage(
                    self.paths[0], first + np.argmax(starts + lengths > size), "truncated or "
                )
            if (longest := int(lengths.max())) > MAX_RECORD_BYTES * (self.samples.count + 64):
                raise _damage(self.paths[0], first + lengths.argmax())
            self.has_dosages |= not hard_calls and bool((types & DOSAGES).any())
            # A block's records may take twice the bytes of its rows.
            least = 2 * self.has_dosages, longest / self.samples.count / 2
            self.bytes_per_call = max(self.bytes_per_call, *least)

    def _header_bytes(self, place: int, count: int) -> Array:
        return read_records(np.empty(count, np.uint8), self._header, np.r_[place], np.r_[count])

    def _group(self, group: int) -> Records:
        count = min(GROUP, self._record_count - group * GROUP)
        has_flags = self._layout >> 6 == 3
        if self._mode in FIXED_MODES:
            kind, dosage_bytes = FIXED_MODES[self._mode]
            length = self._width + dosage_bytes * self._sample_count
            types, lengths = np.full(count, kind, np.uint8), np.full(count, length, np.uint32)
            start = PREAMBLE + has_flags * -(-self._record_count // 8) + group * GROUP * length
        else:
            type_bits, length_bytes = 8 if self._layout & 4 else 4, (self._layout & 3) + 1
            # A group's types and lengths are followed by its allele counts and its flags.
            bits = type_bits + 8 * (length_bytes + (self._layout >> 4 & 3)) + has_flags
            place = PREAMBLE + 8 * -(-self._record_count // GROUP) + group * GROUP * bits // 8
            types = self._header_bytes(place, -(-count * type_bits // 8))
            digits = self._header_bytes(place + len(types), count * length_bytes)
            lengths = np.zeros(count, np.uint32)
            for k in range(length_bytes):
                lengths.view(np.uint8)[k::4] = digits[k::length_bytes]
            if type_bits == 4:
                types = np.column_stack([types & 15, types >> 4]).ravel()[:count]
            start = self._header_bytes(PREAMBLE + 8 * group, 8).view("<i8")[0]
        return Records(types, lengths, start + (np.cumsum(lengths, dtype=np.int64) - lengths))

    def _find_bases(self, group: int) -> tuple[Records, Array]:
        """With the last record up to each that is not LD-compressed, which is its base."""
        records = self._group(group)
        is_base = records.types & 6 != 2
        return records, np.maximum.accumulate(is_base * np.arange(len(is_base)))

    def _piece(self, rows: dict[str, Any]) -> Span:
        wanted, parts = rows["RECORD"], []
        for own in np.split(wanted, np.flatnonzero(np.diff(wanted // GROUP)) + 1):
            group = int(own[0]) // GROUP
            listed, bases = self._with_bases(group)
            is_needed = np.zeros(len(bases), bool)
            is_needed[own % GROUP] = is_needed[bases[own % GROUP]] = True
            places = np.flatnonzero(is_needed)
            parts.append([group * GROUP + places, *(column[places] for column in listed)])
        numbers, *columns = map(np.concatenate, zip(*parts, strict=True))
        records, places = Records(*columns), np.searchsorted(numbers, wanted)
        request = _Request(
            self.file,
            self._sample_count,
            variants_of(rows),
            records,
            numbers,
            np.column_stack([places, rows["ALLELE"], rows["ALTS"]]),
            self.has_dosages and bool((records.types[places] & DOSAGES).any()),
        )
        return Span(len(wanted), request.read, self.file)
