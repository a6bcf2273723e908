"""Each headline call at 1 to 16 threads, and its serial share. It needs only NumPy and depstat."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

import depstat as ds
from timing import best_time, duration, print_header, print_row


def related(*shape: int) -> tuple[np.ndarray, np.ndarray]:
    x, noise = np.random.default_rng(0).normal(size=(2, *shape))
    return x, noise + 0.5 * x**2


def calls() -> Iterator[tuple[str, Callable[..., object]]]:
    x, y = related(10**6)
    labels = np.random.default_rng(1).integers(100, size=len(x))
    narrow, table = related(5000, 5), related(1000, 2000)[0]
    yield "dcor, 1-D, n = 10⁴", partial(ds.dcor, *related(10**4))
    yield "dcor, 1-D, n = 10⁶", partial(ds.dcor, x, y)
    yield "dcor, 1-D, n = 10⁷", partial(ds.dcor, *related(10**7))
    yield "dcor, 100 labels, n = 10⁶", partial(ds.dcor, x, labels, metric=("euclidean", "discrete"))
    yield "energy, 1-D, 10⁶ + 10⁶", partial(ds.energy_distance, x, y)
    yield "mmd2, Laplace, 1-D, 10⁶ + 10⁶", partial(ds.mmd2, x, y, kernel="laplace")
    yield "dcor, n = 5,000, d = 5 + 5", partial(ds.dcor, *narrow)
    yield "dcor, n = 5,000, d = 100 + 100", partial(ds.dcor, *related(5000, 100))
    yield "hsic, n = 5,000, d = 5 + 5", partial(ds.hsic, *narrow)
    yield "energy, 5,000 + 5,000, d = 5", partial(ds.energy_distance, *narrow)
    yield "mmd2, 5,000 + 5,000, d = 5", partial(ds.mmd2, *narrow)
    yield "mmd2, 5,000 + 5,000, d = 512", partial(ds.mmd2, *related(5000, 512))
    screen = partial(ds.screen, table, y[:1000])
    yield "screen, n = 1,000, 2,000 columns", screen
    yield "the same by mutual information", partial(screen, measure="mutual_information")
    yield "pairwise, n = 200, 300 columns", partial(ds.pairwise, related(200, 300)[1])
    yield "pairwise, n = 5,000, 200 columns", partial(ds.pairwise, related(5000, 200)[1])
    information = ds.mutual_information
    yield "mutual information, 1-D, n = 10⁵", partial(information, *related(10**5))
    yield "mutual information, n = 20,000, d = 3 + 3", partial(information, *related(20_000, 3))
    yield "KL, 20,000 + 20,000, d = 5", partial(ds.kl_divergence, *related(20_000, 5))
    for test in (ds.dcov_test, ds.energy_test):
        work = partial(test, *related(1000, 5), method="permutation", rng=0)
        yield f"{test.__name__}, n = 1,000, d = 5, 999 permutations", work


def serial_share(threads: Sequence[int], times: Sequence[float]) -> float:
    """The s that best fits Amdahl's law, time = time₁ (s + (1 - s) / threads).

    It includes whatever else threads lose, such as waits for memory.
    """
    ideal = 1 / np.array(threads)
    return float((np.array(times) / times[0] - ideal) @ (1 - ideal) / np.sum((1 - ideal) ** 2))


def main() -> None:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    threads = [count for count in (1, 2, 4, 8, 16) if count <= max(cores or 0, 2)]
    print_header("work, by threads", *map(str, threads), "serial share")
    for name, work in calls():
        times = [best_time(partial(work, n_threads=count), 0.4) for count in threads]
        print_row(name, *map(duration, times), f"{serial_share(threads, times):.0%}")


if __name__ == "__main__":
    main()
