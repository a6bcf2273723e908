"""Timing and memory measurement that the benchmarks share."""

import os
import platform
import re
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import depstat as ds

THREADS = int(os.environ.get("OMP_NUM_THREADS", "2"))


def best_time(work: Callable[[], object], budget: float = 1.0) -> float:
    """The shortest run in seconds, after a warm-up: of two at least, and of as many as fit."""
    work()
    times: list[float] = []
    deadline = time.perf_counter() + budget
    while len(times) < 2 or time.perf_counter() < deadline:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def dgemm_rate() -> float:
    """Floating-point operations a second in a large matrix product by NumPy."""
    a, b = np.random.default_rng(0).normal(size=(2, 4000, 4000))
    seconds = best_time(lambda: a @ b, 3)
    time.sleep(0.5)  # OpenBLAS's idle threads spin for a while.
    return 2 * 4000**3 / seconds


def _status_bytes(field: str) -> int:
    match = re.search(rf"{field}:\s+(\d+) kB", Path("/proc/self/status").read_text())
    assert match
    return 1024 * int(match[1])


def peak_memory(work: Callable[[], object]) -> float:
    """How far one run raises the resident set, in bytes. Linux only; NaN elsewhere."""
    if platform.system() != "Linux":
        return float("nan")
    Path("/proc/self/clear_refs").write_text("5")
    before = _status_bytes("VmRSS")
    work()
    return _status_bytes("VmHWM") - before


def in_fresh_processes(
    function: Callable[..., float], calls: Sequence[Sequence[object]]
) -> list[float]:
    """A process for each call, since allocators keep memory from earlier ones."""
    with ExitStack() as stack:
        pools = [stack.enter_context(ProcessPoolExecutor(1, get_context("spawn"))) for _ in calls]
        futures = [pool.submit(function, *call) for pool, call in zip(pools, calls, strict=True)]
        return [future.result() for future in futures]


def duration(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*titles: str) -> None:
    print()
    print_row(*titles)
    print("|" + "---|" * len(titles))


def print_setting() -> None:
    config = ds.show_config("dicts")
    assert config
    print(f"depstat {config['version']}, {config['instruction_set']}, {THREADS} threads")
