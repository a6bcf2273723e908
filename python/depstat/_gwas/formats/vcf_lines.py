"""Picking lines of a VCF. Finding one costs far less than parsing its calls, as htslib would."""

import gzip
import re
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path
from typing import BinaryIO, NamedTuple

#: The last, empty block of a BGZF file (SAM specification, 4.1.2), and how every block starts.
BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
_BGZF_BLOCK = re.compile(rb"\x1f\x8b\x08\x04.{6}\x06\x00BC\x02\x00", re.DOTALL)
_BLOCK_BYTES = 2**16
#: An estimate reads at least so many bytes of the file, and this share of it.
ESTIMATE_BYTES, ESTIMATE_SHARE = 2**20, 1 / 256
_ALT = re.compile(rb"(?:[^\t]*\t){4}([^\t]*)")
#: The lengths of the two parts of a record, and its number of alleles.
_BCF_HEAD = struct.Struct("<II18xH")


def _rows(line: bytes) -> int:
    return 1 + found[1].count(b",") if (found := _ALT.match(line)) else 0


def _bcf_records(data: BinaryIO) -> Iterator[tuple[int, int]]:
    """The rows and the bytes of each (VCF specification, 6.3.1)."""
    while len(head := data.read(_BCF_HEAD.size)) == _BCF_HEAD.size:
        shared, own, alleles = _BCF_HEAD.unpack(head)
        data.seek(max(0, 8 + shared + own - len(head)), 1)
        yield max(alleles - 1, 1), shared + own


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
            if self.is_bgzf and file.read() != BGZF_END:
                raise ValueError(f"{path} is truncated")
        self.can_seek = self.is_bgzf or not self._is_gzip
        with self._open() as (_, text):
            self.is_bcf = text.read(3) == b"BCF"

    @contextmanager
    def _open(self, place: int = 0) -> Iterator[tuple[BinaryIO, BinaryIO]]:
        """The file, and its text from the first place at or after this one where that can start."""
        with self._path.open("rb", buffering=_BLOCK_BYTES) as file:
            file.seek(place)
            if place and self._is_gzip:
                block = _BGZF_BLOCK.search(file.read(_BLOCK_BYTES + 16))
                file.seek(place + block.start() if block else self._size)
            try:
                yield (
                    file,
                    (
                        BufferedReader(gzip.GzipFile(fileobj=file), _BLOCK_BYTES)
                        if self._is_gzip
                        else file
                    ),
                )
            except (EOFError, gzip.BadGzipFile, zlib.error) as error:
                raise ValueError(f"{self._path} is truncated or damaged: {error}") from None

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
            lines = ((_rows(line), len(line)) for line in text)
            for own, size in _bcf_records(text) if self.is_bcf else lines:
                rows, length = rows + own, length + size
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
                lengths = data.read(8)
                size = int.from_bytes(lengths[:4], "little") + int.from_bytes(lengths[4:], "little")
                yield lengths + data.read(size), 1

    def place(self, line: bytes) -> str:
        """Of a line or a BCF record, for a message."""
        if self.is_bcf:
            return f"position {1 + int.from_bytes(line[12:16], 'little')}"
        return b":".join(line[:256].split(b"\t")[:2]).decode("latin-1")
