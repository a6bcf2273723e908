"""A writer of BGEN files in layout 2, and of their indexes."""

import sqlite3
import struct
import zlib
from contextlib import closing
from pathlib import Path

import numpy as np

from depstat._gwas.formats.fields import require_zstd


def _text(text, length="H"):
    return struct.pack(f"<{length}", len(text.encode())) + text.encode()


def probabilities(numbers, ploidy, alleles=2, bits=8, is_phased=False, is_missing=False):
    """A variant's data. `numbers` are all the integers that it stores, and `ploidy` is an array."""
    flags = (ploidy + 128 * np.asarray(is_missing)).astype(np.uint8)
    if bits in (8, 16):
        packed = np.asarray(numbers).astype(f"<u{bits // 8}")
    else:
        digits = np.ravel(numbers).astype(np.int64)[:, None] >> np.arange(bits) & 1
        packed = np.packbits(digits, bitorder="little")
    head = struct.pack("<IHBB", len(ploidy), alleles, ploidy.min(), ploidy.max())
    return head + flags.tobytes() + bytes([is_phased, bits]) + packed.tobytes()


def compressed(data, compression):
    if not compression:
        return data
    return struct.pack("<I", len(data)) + (require_zstd() if compression == 2 else zlib).compress(
        data
    )


def write_bgen(path, sites, stored, samples, compression=1, has_ids=True):
    """`sites` have CHROM, POS, ID and alleles, and `stored` their compressed data.

    Returns the rows of an index.
    """
    ids = b"".join(map(_text, samples))
    ids = (struct.pack("<II", 8 + len(ids), len(samples)) + ids) * has_ids
    flags, rows = compression | 2 << 2 | has_ids << 31, []
    with Path(path).open("wb") as file:
        file.write(
            struct.pack("<4I4sI", 20 + len(ids), 20, len(sites), len(samples), b"bgen", flags)
        )
        file.write(ids)
        for (chromosome, position, name, alleles), data in zip(sites, stored, strict=True):
            start = file.tell()
            file.write(_text("") + _text(name) + _text(chromosome))
            file.write(struct.pack("<IH", position, len(alleles)))
            file.write(b"".join(_text(allele, "I") for allele in alleles))
            file.write(struct.pack("<I", len(data)) + data)
            rows.append((chromosome, position, name, len(alleles), start, file.tell() - start))
    return rows


def write_bgi(path, rows):
    Path(path).unlink(missing_ok=True)
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(
            "CREATE TABLE Variant (chromosome TEXT, position INT, rsid TEXT, number_of_alleles INT,"
            " file_start_position INT, size_in_bytes INT,"
            " PRIMARY KEY (chromosome, position, rsid, file_start_position)) WITHOUT ROWID"
        )
        database.executemany("INSERT INTO Variant VALUES (?, ?, ?, ?, ?, ?)", rows)
