"""Optional dependencies, imported on first use."""

import ctypes
import mmap
import os
import sys
from importlib import import_module
from typing import Any

from .resources import address_limit

#: The address space that polars needs to start on one thread, and the limit that earns another.
POLARS_BYTES, THREAD_BYTES = 260 * 10**6, 10**9
M_ARENA_MAX = -8


def _fit_polars(limit: int) -> None:
    """polars aborts where it is denied memory or a thread, so it gets fewer, or does not start."""
    try:
        mmap.mmap(-1, POLARS_BYTES, mmap.MAP_PRIVATE).close()
    except OSError:
        raise MemoryError(
            f"ulimit allows {limit / 1e6:,.0f} MB, which leaves less than the "
            f"{POLARS_BYTES / 1e6:.0f} MB that polars needs to start"
        ) from None
    wanted = int(os.environ.get("POLARS_MAX_THREADS") or os.cpu_count() or 1)
    os.environ["POLARS_MAX_THREADS"] = str(max(1, min(wanted, limit // THREAD_BYTES)))
    os.environ.setdefault("_RJEM_MALLOC_CONF", "background_thread:false,narenas:1")
    if sys.platform == "linux":
        # glibc would reserve 64 MiB for each thread.
        ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)


def require(module: str, extra: str) -> Any:
    """Import `module`, or say which extra installs it."""
    if module == "polars" and module not in sys.modules and (limit := address_limit()):
        _fit_polars(limit)
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this needs {error.name}, which depstat's {extra!r} extra installs: in depstat's "
            f'folder, run pip install ".[{extra}]"',
            name=error.name,
        ) from error
