"""Measures depstat alone: memory, import time, awkward inputs and the delay of Ctrl-C."""

import contextlib
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import depstat as ds
from timing import best_time, duration, in_fresh_processes, peak_memory, print_header, print_row

rng = np.random.default_rng(0)

SHAPES: dict[str, Callable[[Any], Any]] = {
    "log-normal": lambda v: np.exp(2 * v),
    "Cauchy": lambda v: v / rng.normal(size=v.shape),
    "tied": lambda v: v.round(1),
    "mostly zero": lambda v: np.maximum(v - 1, 0),
    "sorted": lambda v: np.sort(v, axis=0),
    "offset 10⁹": lambda v: v + 1e9,
}


def memory(function: Callable[..., object], n: int, d: int) -> float:
    x, y = rng.normal(size=(2, n, d))
    return peak_memory(partial(function, x, y))


def import_time() -> float:
    script = "import numpy, time; t = time.time(); import depstat; print(time.time() - t)"
    return min(float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(10))


def interrupt_delay(work: Callable[[], object]) -> float:
    """The longest that a signal waits for its handler, over the call's first ten seconds."""
    handled = [time.perf_counter()]

    def handle(*_: object) -> None:
        handled.append(time.perf_counter())
        if handled[-1] - handled[0] > 10:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt

    signal.signal(signal.SIGALRM, handle)
    signal.setitimer(signal.ITIMER_REAL, 0.005, 0.005)
    with contextlib.suppress(KeyboardInterrupt):
        work()
    signal.setitimer(signal.ITIMER_REAL, 0)
    return float(np.diff([*handled, time.perf_counter()]).max())


def print_costs() -> None:
    print_header("cost", "measured")
    wide, long, test = in_fresh_processes(
        memory, [(ds.dcor, 200_000, 5), (ds.dcor, 10**7, 1), (ds.dcov_test, 20_000, 5)]
    )
    print_row("dcor's memory, n = 200,000, d = 5 + 5", f"{wide / 1e6:.0f} MB")
    print_row("dcor's memory, 1-D, n = 10⁷", f"{long / 1e7:.0f} bytes a point")
    print_row("default dcov_test's memory, n = 20,000, d = 5 + 5", f"{test / 1e6:.0f} MB")
    print_row("import, after NumPy's", duration(import_time()))


def print_shapes() -> None:
    print_header("time over that on normal data", *SHAPES)
    for n, d in [(100, 1), (10**4, 1), (10**6, 1), (5000, 5), (5000, 100), (1000, 2000)]:
        x, y = rng.normal(size=(2, n, d))
        statistic: Callable[..., object] = ds.dcor
        name = f"dcor, n = {n:,}, d = {d}"
        if d > n:
            statistic, y, name = ds.screen, y[:, 0], f"screen, {n:,} × {d:,}"
        normal = best_time(partial(statistic, x, y), 0.3)
        times = [best_time(partial(statistic, f(x), f(y)), 0.3) for f in SHAPES.values()]
        print_row(name, *(f"{seconds / normal:.2f}" for seconds in times))


def print_interrupts() -> None:
    print_header("Ctrl-C during", "longest delay")
    x, y = rng.normal(size=(2, 30_000_000))
    calls: dict[str, Callable[[], object]] = {
        "dcor, 1-D, n = 3·10⁷": partial(ds.dcor, x, y),
        "dcor, n = 6·10⁶, d = 5": partial(ds.dcor, x.reshape(-1, 5), y.reshape(-1, 5)),
        "hsic, n = 1,500, d = 20,000": partial(ds.hsic, x.reshape(1500, -1), y.reshape(1500, -1)),
        "screen, 10⁶ × 30": partial(ds.screen, x.reshape(-1, 30), y[: 10**6]),
        "screen with p-values, Cauchy, 300 × 10⁵": partial(
            ds.screen, (x / y).reshape(300, -1), x[:300] ** 3, pvalues=True
        ),
        "pairwise, 10⁵ × 300": partial(ds.pairwise, x.reshape(-1, 300)),
        "network, 500 × 60,000": partial(ds.network, x.reshape(500, -1), top_k=10),
        "energy, 1-D, 3·10⁷ + 3·10⁷": partial(ds.energy_distance, x, y),
        "mutual information, tied, n = 3·10⁷": partial(ds.mutual_information, x.round(3), y),
        "weighted mmd2, Laplace, 3·10⁷ + 3·10⁷": partial(
            ds.mmd2, x, y, kernel="laplace", weights=(x**2, None)
        ),
        "linear cka, n = 10⁷, d = 3": partial(
            ds.cka, x.reshape(-1, 3), y.reshape(-1, 3), kernel="linear"
        ),
        "default dcov_test, Cauchy, n = 10⁷": partial(
            ds.dcov_test, *(x / y)[: 2 * 10**7].reshape(2, -1)
        ),
        "default hsic_test, splitting, n = 2,000": partial(
            ds.hsic_test, x[:2000] ** 3, (0.2 * x + y)[:2000] ** 3, strata=np.arange(2000) % 2
        ),
        "energy_test, 10⁷ permutations, n = 2,000, d = 5": partial(
            ds.energy_test, *x[:10_000].reshape(2, -1, 5), method="permutation", n_resamples=10**7
        ),
        "KL, n = 10⁶, d = 30": partial(ds.kl_divergence, x.reshape(-1, 30), y.reshape(-1, 30)),
    }
    for name, work in calls.items():
        print_row(name, duration(interrupt_delay(work)))


if __name__ == "__main__":
    print_costs()
    print_shapes()
    print_interrupts()
