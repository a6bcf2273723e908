"""Whether a tbi or csi index belongs to its file, which htslib never checks."""

import gzip
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ..._runtime.options import Array
from .vcf_lines import BGZF_END


def _chunks(data: bytes) -> Iterator[bytes]:
    """Those of each bin: pairs of virtual offsets (tabix and CSIv1 specifications)."""
    is_tbi = data.startswith(b"TBI\1")
    if is_tbi:
        depth, (contigs, names) = 5, struct.unpack_from("<I24xI", data, 4)
        place = 36 + names
    else:
        depth, names = struct.unpack_from("<B3xI", data, 8)
        (contigs,), place = struct.unpack_from("<I", data, 16 + names), 20 + names
    head = struct.Struct("<II" if is_tbi else "<I8xI")
    for _ in range(contigs):
        (bins,), place = struct.unpack_from("<I", data, place), place + 4
        for _ in range(bins):
            number, count = head.unpack_from(data, place)
            place += head.size + 16 * count
            # A bin beyond the last holds counts.
            if number <= 8 ** (depth + 1) // 7:
                yield data[place - 16 * count : place]
        if is_tbi:
            place += 4 + 8 * struct.unpack_from("<I", data, place)[0]


def _is_last_block(path: Path, place: int) -> bool:
    """Or the end of the data, as an index may also put it."""
    size = path.stat().st_size
    with path.open("rb") as file:
        file.seek(min(place, size))
        head = file.read(18)
    end = place + 1 + int.from_bytes(head[16:], "little")
    return place == size or (head[:4] == BGZF_END[:4] and size - end in (0, len(BGZF_END)))


def indexed_starts(path: Path) -> Array | None:
    """The virtual offsets of some records of a BGZF file, ascending.

    None unless it has an index that is not older than it and ends where it does.
    """
    found = [index for kind in ("csi", "tbi") if (index := Path(f"{path}.{kind}")).exists()]
    if not found or int(found[0].stat().st_mtime) < int(path.stat().st_mtime):
        return None
    try:
        data = gzip.decompress(found[0].read_bytes())
        starts, ends = np.frombuffer(b"".join(_chunks(data)), "<i8").reshape(-1, 2).T
    except (EOFError, ValueError, gzip.BadGzipFile, struct.error, zlib.error):
        return None
    is_own = len(starts) and min(starts.min(), ends.min()) > 0
    is_own = is_own and _is_last_block(path, int(ends.max()) >> 16)
    return np.unique(starts) if is_own else None
