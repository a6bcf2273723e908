"""Measures the work on large tables that no peer can do: a network, and sparse screens."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.sparse as sp

import depstat as ds
from timing import dgemm_rate, duration, in_fresh_processes, peak_memory, print_header, print_row

rng = np.random.default_rng(0)


def once(work: Callable[[], object]) -> tuple[float, float]:
    """Seconds, and the rise of the resident set."""
    start = time.perf_counter()
    size = peak_memory(work)
    return time.perf_counter() - start, size


def print_network(n: int = 200, columns: int = 20_000) -> None:
    dgemm = dgemm_rate()
    seconds, size = once(partial(ds.network, rng.normal(size=(n, columns)), top_k=10))
    # A multiplication and an addition for each pair of rows in each pair of columns.
    rate = 2 * (n * (n - 1) / 2) * (columns * (columns - 1) / 2) / seconds
    print_header("work", "time", "GFLOP/s", "dgemm", "share (target 60%)", "peak MB")
    rates = f"{rate / 1e9:.0f}", f"{dgemm / 1e9:.0f}", f"{rate / dgemm:.0%}"
    print_row(
        f"network, top 10, n = {n}, {columns:,} columns",
        duration(seconds),
        *rates,
        f"{size / 1e6:.0f}",
    )


def print_sparse(density: float, layout: str, pvalues: bool) -> float:
    n, columns = 100_000, 20_000
    count = round(n * density)
    # One row from each of `count` equal stretches: random, sorted and distinct.
    rows = rng.integers(n // count, size=(columns, count), dtype=np.int32)
    rows += np.arange(count, dtype=np.int32) * (n // count)
    starts = np.arange(columns + 1, dtype=np.int32) * count
    values = rng.standard_exponential(rows.size, np.float32)
    X = sp.csc_array((values, rows.ravel(), starts), shape=(n, columns)).asformat(layout)
    seconds, size = once(partial(ds.screen, X, rng.normal(size=n), pvalues=pvalues))
    copy = 0 if layout == "csc" else X.data.nbytes + X.indices.nbytes
    name = f"{density:.1%}, {layout.upper()}" + ", with p-values" * pvalues
    print_row(name, duration(seconds), f"{seconds / X.nnz * 1e9:.1f}", f"{(size - copy) / 1e6:.0f}")
    return seconds


if __name__ == "__main__":
    print_network()
    print_header(
        "screen, 100,000 × 20,000", "time", "ns a non-zero", "peak MB beyond a copy by columns"
    )
    for call in [
        (0.005, "csc", False),
        (0.05, "csc", False),
        (0.05, "csc", True),
        (0.05, "csr", False),
    ]:
        in_fresh_processes(print_sparse, [call])
