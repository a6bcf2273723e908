"""Optional dependencies, imported on first use."""

import ctypes
import mmap
import os
import sys
from importlib import import_module
from typing import Any

from .resources import address_limit

#: The address space that each needs to start on one thread. Where they are denied it, polars
#: aborts, and SciPy's OpenBLAS, which anndata loads too, asks again for ever.
START_MEGABYTES = {"polars": 260, "scipy": 160, "anndata": 400}
M_ARENA_MAX = -8


def _make_room(package: str, limit: int) -> None:
    """Under `ulimit`, such a package gets a thread for each GB, or does not start."""
    try:
        mmap.mmap(-1, START_MEGABYTES[package] * 10**6, mmap.MAP_PRIVATE).close()
    except OSError:
        raise MemoryError(
            f"ulimit allows {limit / 1e6:,.0f} MB, which leaves less than the "
            f"{START_MEGABYTES[package]} MB that {package} needs to start"
        ) from None
    for name in ("POLARS_MAX_THREADS", "OPENBLAS_NUM_THREADS"):
        wanted = int(os.environ.get(name) or os.cpu_count() or 1)
        os.environ[name] = str(max(1, min(wanted, limit // 10**9)))
    os.environ.setdefault("_RJEM_MALLOC_CONF", "background_thread:false,narenas:1")
    if sys.platform == "linux":
        # glibc would reserve 64 MiB for each thread.
        ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)


def require(module: str, extra: str) -> Any:
    """Import `module`, or say which extra installs it."""
    package = module.partition(".")[0]
    if package in START_MEGABYTES and package not in sys.modules and (limit := address_limit()):
        _make_room(package, limit)
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this needs {error.name}, which depstat's {extra!r} extra installs: in depstat's "
            f'folder, run pip install ".[{extra}]"',
            name=error.name,
        ) from error
