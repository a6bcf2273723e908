"""PLINK 2's pgen, as in its "File Format Specification Draft". The core decodes the records."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..._runtime.native import core
from ..._runtime.options import Array
from .plink import MAGIC, Plink, Read, Span, read_into, recycled
from .source import HARD_CALLS, Block

#: The header lists the records in groups of this many. None refers to a record in another group.
GROUP = 2**16
#: The bytes before those lists.
PREAMBLE = 12
#: For the modes without a list: the type of every record, and its bytes of dosage for each sample.
FIXED_MODES = {0x02: (0x00, 0), 0x03: (0x40, 2), 0x04: (0xC0, 4)}
#: The last two are those of a pgi file, which holds the header of a pgen of mode 0x20 or 0x21.
LISTED_MODES = (0x10, 0x11, 0x30, 0x31)
#: Bits of a record's type.
MULTI_ALLELIC, DOSAGES = 0x08, 0x60


class Records(NamedTuple):
    types: Array
    lengths: Array
    #: Places in the file.
    starts: Array


class Pgen(Plink):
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
        if (count, sample_count) != (self.variant_count, self.samples.count):
            raise ValueError(
                f"{path} has {count:,} variants and {sample_count:,} samples, but {variants} has "
                f"{self.variant_count:,} and {samples} has {self.samples.count:,}; "
                "the three files do not belong together"
            )
        self._check_records(hard_calls)

    def _check_records(self, hard_calls: bool) -> None:
        """Before any row is written, and whichever chunk is scanned."""
        end, size = None, self.file.stat().st_size
        for first in range(0, self.variant_count, GROUP):
            types, lengths, starts = self._group(first // GROUP)
            if end not in (None, starts[0]) or not 0 < starts[0] <= size:
                raise ValueError(f"{self._header} has a damaged header, at variant {first + 1:,}")
            if (end := starts[-1] + lengths[-1]) > size:
                raise self._damage(first + np.argmax(starts + lengths > size), "truncated or ")
            if not hard_calls and (types & DOSAGES).any():
                number = first + np.flatnonzero(types & DOSAGES)[0] + 1
                raise ValueError(f"{self.paths[0]} has dosages at variant {number:,}; {HARD_CALLS}")
            # A block's records may take twice the bytes of its rows. Dosages would take more.
            longest = int(lengths.max()) / self.samples.count
            self._bytes_per_call = max(self._bytes_per_call, longest / 2)

    def _damage(self, variant: int | np.integer, or_else: str = "") -> ValueError:
        return ValueError(f"{self.paths[0]} is {or_else}damaged at variant {variant + 1:,}")

    def _header_bytes(self, place: int, count: int) -> Array:
        return read_into(np.empty(count, np.uint8), self._header, place)

    def _group(self, group: int) -> Records:
        count = min(GROUP, self.variant_count - group * GROUP)
        has_flags = self._layout >> 6 == 3
        if self._mode in FIXED_MODES:
            kind, dosage_bytes = FIXED_MODES[self._mode]
            length = self._width + dosage_bytes * self.samples.count
            types, lengths = np.full(count, kind, np.uint8), np.full(count, length, np.uint32)
            start = PREAMBLE + has_flags * -(-self.variant_count // 8) + group * GROUP * length
        else:
            type_bits, length_bytes = 8 if self._layout & 4 else 4, (self._layout & 3) + 1
            # A group's types and lengths are followed by its allele counts and its flags.
            bits = type_bits + 8 * (length_bytes + (self._layout >> 4 & 3)) + has_flags
            place = PREAMBLE + 8 * -(-self.variant_count // GROUP) + group * GROUP * bits // 8
            types = self._header_bytes(place, -(-count * type_bits // 8))
            digits = self._header_bytes(place + len(types), count * length_bytes)
            lengths = np.zeros(count, np.uint32)
            for k in range(length_bytes):
                lengths.view(np.uint8)[k::4] = digits[k::length_bytes]
            if type_bits == 4:
                types = np.column_stack([types & 15, types >> 4]).ravel()[:count]
            start = self._header_bytes(PREAMBLE + 8 * group, 8).view("<i8")[0]
        return Records(types, lengths, start + (np.cumsum(lengths, dtype=np.int64) - lengths))

    def _groups(self, first: int, last: int) -> tuple[Records, Array]:
        """With the last record up to each that is not LD-compressed, which is its base."""
        groups = map(self._group, range(first, last + 1))
        records = Records(*map(np.concatenate, zip(*groups, strict=True)))
        is_base = records.types & 6 != 2
        return records, np.maximum.accumulate(is_base * np.arange(len(is_base)))

    def reader(self) -> AbstractContextManager[Read]:
        return nullcontext(partial(self._read, lru_cache(4)(self._groups)))

    def _read(self, groups: Callable[[int, int], tuple[Records, Array]], span: Span) -> Block:
        group, first = divmod(span.start, GROUP)
        records, bases = groups(group, (span.start + len(span) - 1) // GROUP)
        # The first variant's base goes before it, in a row that is then dropped.
        wanted = np.r_[bases[first], first : first + len(span)]
        types, lengths, starts = (column[wanted] for column in records)
        data = recycled(int(lengths.sum()))
        read_into(data[: lengths[0]], self.file, starts[0])
        read_into(data[lengths[0] :], self.file, starts[1])
        packed = recycled(len(wanted) * self._width).reshape(-1, self._width)
        sound = core.decode_pgen(data, types, lengths, self.samples.count, packed)
        if sound < len(wanted):
            raise self._damage(group * GROUP + wanted[sound])
        variants = self._variants(span)
        skipped = types[1:] & MULTI_ALLELIC != 0
        if "," in "".join(variants["A1"]):
            skipped |= ["," in alt for alt in variants["A1"]]
        return Block(variants, packed[1:], {"multi-allelic": skipped})
