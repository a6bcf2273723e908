"""The processors and memory that this process may use, which a container can limit."""

import math
import os
import resource
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from .native import core

ROOT = Path("/")


def _read(file: Path) -> str:
    """A control file's text, or none. Which files exist depends on the system and group."""
    try:
        return os.fsdecode(file.read_bytes())
    except OSError:
        return ""


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's control groups and their ancestors, whose limits all apply.

    A container may see its own group as the top one, under a path that names the host's.
    """
    for line in _read(ROOT / "proc/self/cgroup").splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        if path and (not controllers or controller in controllers.split(",")):
            # Version 2 has one tree, and version 1 a tree for each controller.
            top = ROOT / "sys/fs/cgroup" / (controller if controllers else "")
            group = Path(path.lstrip("/"))
            yield from (top / folder for folder in (group, *group.parents))


def _numbers(group: Path, *names: str) -> list[int]:
    """What those files hold, less "max" and -1, which mean no limit."""
    words = [word for name in names for word in _read(group / name).split()]
    return [int(word) for word in words if word.isdecimal()]


@cache
def _processors() -> tuple[int, int]:
    """How many processors this process may run on, and how many its quota can keep busy."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    shares = [
        _numbers(g, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us") for g in _groups("cpu")
    ]
    quotas = [math.ceil(share[0] / share[1]) for share in shares if len(share) == 2]
    return count or 1, min([count or 1, *quotas])


def default_threads() -> int:
    """The CPU quota, which OpenMP ignores; or 0 where OpenMP's setting is the one to follow."""
    count, quota = _processors()
    if quota == count or os.environ.get("OMP_NUM_THREADS"):
        return 0
    # Any other number than OpenMP's own default was chosen, as through threadpoolctl.
    return quota if core.default_threads() == count else 0


@cache
def _memory() -> int:
    files = ("memory.max", "memory.limit_in_bytes")
    limits = [limit for group in _groups("memory") for limit in _numbers(group, *files)]
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *limits])


def address_limit() -> int | None:
    """The lower of `ulimit -v` and `ulimit -d`, in bytes. They count what is only reserved too."""
    limits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    return min((limit for limit in limits if limit != resource.RLIM_INFINITY), default=None)


def usable_memory() -> int:
    """The least of the machine's memory, a container's limit and `ulimit`, in bytes."""
    return min(_memory(), address_limit() or _memory())


def result_room() -> int:
    """The bytes that one result may take: half of what this process may use."""
    return usable_memory() // 2


def check_fits(cells: int, advice: str) -> None:
    """Refuse, before any work, a result of more float64 values than there is room for."""
    if 8 * cells > result_room():
        raise MemoryError(
            f"the result would take {8 * cells / 1e9:,.1f} GB, more than half of the memory that "
            f"this process may use; {advice}"
        )
