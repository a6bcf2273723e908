"""Picking lines of a VCF. Finding one costs far less than parsing its calls, as htslib would."""

import gzip
import re
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BufferedReader
from pathlib import Path
from typing import BinaryIO, NamedTuple

#: The last, empty block of a BGZF file (SAM specification, 4.1.2), and how every block starts.
BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
_BGZF_BLOCK = re.compile(rb"\x1f\x8b\x08\x04.{6}\x06\x00BC\x02\x00", re.DOTALL)
_BLOCK_BYTES = 2**16
#: An estimate reads at least so many bytes of the file, and this share of it.
ESTIMATE_BYTES, ESTIMATE_SHARE = 2**20, 1 / 256
#: So that a wrong length cannot exhaust the memory.
MAX_RECORD_BYTES = 2**30
_ALT = re.compile(rb"(?:[^\t]*\t){4}([^\t]*)")
#: The variant before a fault is sought in so many bytes of a VCF.
FAULT_BYTES = 2**24
_FAULTS = EOFError, gzip.BadGzipFile, zlib.error


def _rows(line: bytes) -> int:
    return 1 + found[1].count(b",") if (found := _ALT.match(line)) else 0


def _bcf_rows(record: bytes) -> int:
    return max(int.from_bytes(record[26:28], "little") - 1, 1)


def _bcf_records(data: BinaryIO) -> Iterator[bytes]:
    """Each starts with the lengths of its two parts (VCF specification, 6.3.1)."""
    while len(head := data.read(8)) == 8:
        yield head + data.read(min(sum(struct.unpack("<II", head)), MAX_RECORD_BYTES))


class Estimate(NamedTuple):
    rows: int
    is_exact: bool
    #: Of text, for each row.
    row_bytes: float


class Lines:
    def __init__(self, path: Path) -> None:
        self._path, self._size = path, path.stat().st_size
        with path.open("rb") as file:
            start = file.read(16)
            self._is_gzip, self.is_bgzf = start[:2] == BGZF_END[:2], bool(_BGZF_BLOCK.match(start))
            file.seek(max(0, self._size - len(BGZF_END)))
            # htslib only warns if a file is cut between two blocks.
            is_cut = self.is_bgzf and file.read() != BGZF_END
        self.can_seek, self.is_bcf = self.is_bgzf or not self._is_gzip, False
        with self._open() as (_, text):
            self.is_bcf = text.read(3) == b"BCF"
        if is_cut:
            raise self._fault(self._size, "truncated")

    def _text(self, file: BinaryIO, place: int) -> BinaryIO:
        """From the first place at or after this one where it can start."""
        file.seek(place)
        if place and self._is_gzip:
            block = _BGZF_BLOCK.search(file.read(_BLOCK_BYTES + 16))
            file.seek(place + block.start() if block else self._size)
        return BufferedReader(gzip.GzipFile(fileobj=file), _BLOCK_BYTES) if self._is_gzip else file

    @contextmanager
    def _open(self, place: int = 0) -> Iterator[tuple[BinaryIO, BinaryIO]]:
        """The file, and its text."""
        with self._path.open("rb", buffering=_BLOCK_BYTES) as file:
            try:
                yield file, self._text(file, place)
            except _FAULTS:
                raise self._fault(file.tell(), "truncated or damaged") from None

    def _fault(self, place: int, kind: str) -> ValueError:
        """It names the last variant that can be read before this place."""
        start, last = max(0, place - FAULT_BYTES) if self.is_bgzf and not self.is_bcf else 0, b""
        with self._path.open("rb") as file, suppress(*_FAULTS):
            text = self._text(file, start)
            _ = text.readline() if start else self._header(text)
            for line in _bcf_records(text) if self.is_bcf else filter(_rows, text):
                last = line
        where = f"after the variant at {self.place(last)}" if last else "near its start"
        return ValueError(f"{self._path} is {kind} {where}")

    def _header(self, text: BinaryIO) -> bytes:
        if self.is_bcf:
            start = text.read(9)
            return start + text.read(int.from_bytes(start[5:], "little"))
        lines = []
        for line in text:
            lines.append(line)
            if line.startswith(b"#CHROM"):
                break
        return b"".join(lines)

    def header(self) -> bytes:
        """With the line of the samples. That of a BCF is text too, after some other bytes."""
        with self._open() as (_, text):
            return self._header(text)

    def estimate(self) -> Estimate:
        """From the top of the file."""
        with self._open() as (file, text):
            self._header(text)
            first, rows, length = file.tell(), 0, 0
            for line in _bcf_records(text) if self.is_bcf else text:
                rows += _bcf_rows(line) if self.is_bcf else _rows(line)
                length += len(line)
                if (read := file.tell() - first) > max(ESTIMATE_BYTES, ESTIMATE_SHARE * self._size):
                    return Estimate(
                        rows * (self._size - first) // read, False, length / max(rows, 1)
                    )
        return Estimate(rows, True, length / max(rows, 1))

    def at(self, numbers: list[int]) -> Iterator[tuple[bytes, int]]:
        """The line and the allele of the rows with these ascending numbers."""
        with self._open() as (_, text):
            self._header(text)
            line, first, end = b"", 0, 0
            for number in numbers:
                while end <= number:
                    if not (line := text.readline()):
                        return
                    first, end = end, end + _rows(line)
                yield line, 1 + number - first

    def near(self, shares: list[float]) -> Iterator[tuple[bytes, int]]:
        """The first allele of the next line after each of these ascending shares of the file."""
        last = b""
        for share in shares:
            with self._open(int(share * self._size)) as (_, text):
                text.readline()
                line = next((line for line in text if not line.startswith(b"#")), b"")
            if line != last and _rows(line):
                yield (last := line), 1

    def records_at(self, offsets: list[int]) -> Iterator[tuple[bytes, int]]:
        """The first allele of the BCF record at each of these virtual offsets."""
        for offset in offsets:
            with self._open(offset >> 16) as (_, data):
                data.read(offset & 0xFFFF)
                yield next(_bcf_records(data), b""), 1

    def place(self, line: bytes) -> str:
        """Of a line or a BCF record, for a message."""
        if self.is_bcf:
            return f"position {1 + int.from_bytes(line[12:16], 'little')}"
        return b":".join(line[:256].split(b"\t")[:2]).decode("latin-1")
