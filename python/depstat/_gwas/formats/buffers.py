"""Memory for blocks, and reading a file's records into it."""

import math
import weakref
from collections import deque
from pathlib import Path

import numpy as np

from ..._runtime.options import Array

#: Enough for 16 threads, each with a pgen's records and their rows.
_spare: deque[Array] = deque(maxlen=32)


def recycled(shape: tuple[int, ...], dtype: type[np.integer] = np.uint8) -> Array:
    """An array that is used again once dropped. Clearing new pages costs more than reading them."""
    try:
        store = _spare.pop()
    except IndexError:
        store = np.empty(0, np.uint8)
    size = math.prod(shape) * np.dtype(dtype).itemsize
    store = store if len(store) >= size else np.empty(size, np.uint8)
    # Every view of this array keeps it alive.
    lent = np.frombuffer(store.data, dtype, math.prod(shape))
    weakref.finalize(lent, _spare.append, store)
    return lent.reshape(shape)


def read_records(data: Array, path: Path, starts: Array, lengths: Array) -> Array:
    """End to end, and neighbours at once. Each call opens the file, so threads share nothing."""
    firsts = np.flatnonzero(np.r_[True, starts[1:] != (starts + lengths)[:-1]])
    sizes = np.add.reduceat(lengths, firsts, dtype=np.int64)
    rest = data.data
    with path.open("rb") as file:
        for start, size in zip(starts[firsts].tolist(), sizes.tolist(), strict=True):
            file.seek(start)
            if file.readinto(rest[:size]) != size:
                raise ValueError(f"{path} is truncated")
            rest = rest[size:]
    return data
