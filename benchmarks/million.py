"""Values and tests at a million rows, beside the fastest Python peer that can run each.

T is the time of the exact `dcor2` of 100,000 rows of 5 + 5 columns. hyppo and dcor store n × n
matrices for all of this work, and so get a part of the rows. dowhy and KeOps run if installed.
The arguments are the parts to run: values, tests, peers, multiples and growth.
"""

import importlib.util
import sys
import tempfile
import time
from collections.abc import Callable
from functools import cache, partial, update_wrapper
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import chi2
from sklearn.kernel_approximation import Nystroem, RBFSampler

import depstat as ds
from numpy_peers import squares
from timing import duration, in_fresh_processes, peak_memory, print_header, print_row, print_setting

N = 1_000_000
#: Quadratic peers run on so many rows, and their times are scaled.
PEER_ROWS = 20_000
rng = np.random.default_rng(0)


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    """The better of two runs, unless one takes over two seconds."""
    best = float("inf")
    for _ in range(2):
        start = time.perf_counter()
        value = work()
        best = min(best, time.perf_counter() - start)
        if best > 2:
            break
    return best, value


def related(cols: int, slope: float = 1, n: int = N) -> tuple[Any, Any]:
    x, noise = rng.normal(size=(2, n, cols))
    return x, (slope * x + noise) / np.hypot(slope, 1)


def standardised(table: Any) -> Any:
    return (table - table.mean(axis=0)) / table.std(axis=0)


def nystroem(measure: Callable[..., float], x: Any, y: Any) -> float:
    """From 64 landmarks. The bandwidths come free."""

    def features(table: Any) -> Any:
        gamma = 0.5 / ds.Gaussian().fit(table[:: len(table) // 1000]).bandwidth ** 2
        return Nystroem(gamma=gamma, n_components=64, random_state=0).fit_transform(table)

    if measure is ds.mmd2:
        both = features(np.concatenate([x, y]))
        return float(np.sum((both[: len(x)].mean(axis=0) - both[len(x) :].mean(axis=0)) ** 2))
    a, b = (f - f.mean(axis=0) for f in (features(x), features(y)))
    norm = np.linalg.norm
    scale = norm(a.T @ a) * norm(b.T @ b) if measure is ds.cka else len(x) ** 2
    return float(norm(a.T @ b) ** 2 / scale)


def numpy_sums(x: Any, y: Any, profile: Callable[[Any], Any], paired: bool) -> None:
    """The upper triangle in tiles, with BLAS for the distances."""
    tables = (x, y) if paired else (np.concatenate([x, y]),)
    side = 1000
    for top in range(0, len(tables[0]), side):
        for left in range(top, len(tables[0]), side):
            tiles = [profile(squares(t[top : top + side], t[left : left + side])) for t in tables]
            for k, tile in enumerate(tiles):
                tile.sum(axis=1)
                for other in tiles[: k + 1] if paired else ():
                    np.vdot(tile, other)


def keops_sums(x: Any, y: Any, paired: bool) -> None:
    from pykeops.numpy import LazyTensor

    tables = (x, y) if paired else (np.concatenate([x, y]),)
    a, *others = (LazyTensor(t[:, None]).sqdist(LazyTensor(t[None])).sqrt() for t in tables)
    for b in others:
        a = LazyTensor.cat((a, b, a * b, a * a, b * b), dim=-1)
    a.sum(axis=1)


def by_pairs(measure: Callable[..., float], x: Any, y: Any) -> tuple[float, str]:
    paired = measure not in (ds.energy_distance, ds.mmd2)
    rows = PEER_ROWS if paired else PEER_ROWS // 2
    is_kernel = measure in (ds.hsic, ds.cka, ds.mmd2)

    def profile(tile: Any) -> Any:
        if not is_kernel:
            return np.sqrt(tile, out=tile)
        return np.exp(np.multiply(tile, -0.25 / x.shape[1], out=tile), out=tile)

    peers = {"NumPy tiles": partial(numpy_sums, x[:rows], y[:rows], profile, paired)}
    if importlib.util.find_spec("pykeops") and not is_kernel:
        peers["KeOps"] = partial(keops_sums, x[:rows], y[:rows], paired)
        peers["KeOps"]()
    seconds, name = min((timed(work)[0], name) for name, work in peers.items())
    return seconds * (len(x) / rows) ** 2, f"{name}, scaled"


def by_table(measure: Callable[..., float], x: Any, y: Any) -> tuple[float, str]:
    """Only the counts, which is most of what a table costs."""
    both = np.concatenate([x, y], axis=0 if measure in (ds.energy_distance, ds.mmd2) else 1)
    keys = partial(np.ravel_multi_index, both.T, both.max(axis=0) + 1)
    return timed(lambda: np.unique(keys(), return_counts=True))[0], "NumPy's counts alone"


@cache
def unit() -> float:
    return timed(partial(ds.dcor2, *related(5, n=100_000)))[0]


def values() -> None:
    print(f"T = {duration(unit())}")
    print_header("work", "value", "time", "in T", "target", "peer", "its time")

    def row(
        name: str, measure: Any, data: Any, target: str, peer: Any = None, **options: Any
    ) -> None:
        seconds, value = timed(partial(measure, *data, **options))
        theirs = "", ""
        if peer is nystroem:
            time_taken, found = timed(partial(nystroem, measure, *data))
            theirs = (
                f"scikit-learn's Nyström, off by {abs(found - value):.0e}",
                duration(time_taken),
            )
        elif peer:
            time_taken, label = peer(measure, *data)
            theirs = label, duration(time_taken)
        cells = f"{value:.4g}", duration(seconds), f"{seconds / unit():.2f}", target, *theirs
        print_row(f"`{measure.__name__}`, {name}", *cells)

    def halves(x: Any, y: Any) -> tuple[Any, Any]:
        return x[: len(x) // 2], y[len(y) // 2 :] + (0.1 if y.dtype.kind == "f" else 0)

    x, y = related(1)
    row("normal columns", ds.hsic, (x, y), "0.5", nystroem)
    cauchy = x / rng.normal(size=x.shape), y / rng.normal(size=x.shape)
    row("Cauchy columns", ds.cka, cauchy, "0.5", nystroem)
    row("Cauchy columns", ds.mmd2, halves(*cauchy), "0.5", nystroem)
    row("log-normal columns, σ = 4", ds.cka, (np.exp(4 * x), np.exp(4 * y)), "0.5")
    row("columns of 99% zeros", ds.cka, (x * (x > 2.33), y * (y > 2.33)), "0.5")

    few = [np.digitize(table, [-0.5, 0.5]) for table in related(3)]
    row("3 + 3 columns of 3 values", ds.dcor, few, "O(n)", by_table)
    row("the same", ds.mmd2, halves(*few), "O(n)", by_table)

    estimated = partial(row, target="1", atol=1e-4, rng=0)
    x, y = related(5)
    estimated("5 + 5 columns, `atol=1e-4`", ds.dcor2, (x, y), peer=by_pairs)
    for measure in (ds.dcov2, ds.hsic):
        estimated("the same", measure, (x, y))
    estimated("the same", ds.cka, (x, y), peer=nystroem)
    estimated("the same", ds.energy_distance, halves(x, y), peer=by_pairs)
    estimated("the same", ds.mmd2, halves(x, y), peer=nystroem)
    estimated("the same near 0.1", ds.dcor, related(5, 0.11))
    estimated("the same near 0.1", ds.dcov, related(5, 0.155))
    estimated("log-normal", ds.dcor2, (standardised(np.exp(x)), standardised(np.exp(y))))
    centres = rng.normal(size=(50, 12))[np.sort(rng.integers(50, size=N))]
    clusters = centres + rng.normal(size=(N, 12)) / 4, np.sin(centres[:, :2]) + y[:, :2]
    estimated("12 + 2 columns in sorted clusters", ds.dcor2, [*map(standardised, clusters)])
    estimated("100,000 against 900,000 rows", ds.mmd2, (x[: N // 10] + 0.1, y[N // 10 :]))
    weights = np.exp(rng.normal(size=N) / 2)
    row(
        "5 + 5 columns, log-normal weights", ds.dcor2, (x, y), "", weights=weights, atol=1e-4, rng=0
    )

    for name, decay in (("isotropic", 0), ("variances 1/k", 0.5)):
        a, b = rng.standard_normal((2, 50_000, 768), np.float32)
        scales = (np.arange(1, 769) ** -decay).astype(np.float32)
        wide = a * scales, (b + 0.05) * scales
        atol = ds.mmd2(*wide, atol=1e-4, rng=0) / 100
        label = f"50,000 + 50,000 float32 rows of 768, {name}, to 1%"
        row(label, ds.mmd2, wide, "peer / 10", None if decay else by_pairs, atol=atol, rng=0)


def faint(test: Any, n: int, cols: int = 5) -> tuple[Any, Any]:
    """An effect that all the rows show clearly, and a tenth of them do not."""
    if test in (ds.dcov_test, ds.hsic_test):
        return related(cols, 4 / n**0.5, n)
    a, b = rng.normal(size=(2, n // 2, cols))
    return a, b + 6 / n**0.5


def tests() -> None:
    print_header("default test", "route", "p", "time", "in T", "target")

    def row(name: str, test: Any, data: Any, target: str) -> None:
        seconds, found = timed(partial(test, *data, rng=0))
        cells = f"{found.pvalue:.0e}", duration(seconds), f"{seconds / unit():.2f}", target
        print_row(f"`{test.__name__}`, {name}", found.method, *cells)

    for n, target in ((N, "3"), (N // 10, "2")):
        for test in (ds.dcov_test, ds.hsic_test, ds.energy_test, ds.mmd_test):
            row(f"{n:,} rows of 5 columns", test, faint(test, n), target)
    x, y = faint(ds.dcov_test, N)
    row("log-normal", ds.dcov_test, (np.exp(x), np.exp(y)), "3")
    row("Cauchy", ds.dcov_test, [v / rng.normal(size=(N, 1)) for v in (x, y)], "3")
    row("1 + 1 columns", ds.hsic_test, (x[:, 0], y[:, 0]), "3")
    row(
        "3 columns against 12 labels",
        ds.dcov_test,
        (x[:, :3], rng.choice(list("abcdefghijkl"), N)),
        "3",
    )
    row("500 against 999,500 rows", ds.mmd_test, (x[:500] + 0.15, x[500:]), "3")
    row("four unequal samples", ds.energy_test, np.split(x, [N // 10, N // 3, N // 2]), "3")
    cosine = partial(ds.energy_test, metric="cosine")
    row("cosines", update_wrapper(cosine, ds.energy_test), faint(ds.energy_test, N), "3")
    times = pd.date_range("2020", periods=N, freq="s")
    row("a time index", ds.dcov_test, [pd.DataFrame(v, times) for v in (x, y)], "3")
    row("300,000 rows of 20 columns", ds.mmd_test, faint(ds.mmd_test, 300_000, 20), "")


def random_features(x: Any, y: Any) -> float:
    """HSIC on 50 features of each, against the chi-square with its null's mean and variance."""
    a, b = (
        RBFSampler(gamma=0.25 / v.shape[1], n_components=50, random_state=k).fit_transform(v)
        for k, v in enumerate((x.astype(np.float32), y.astype(np.float32)))
    )
    a, b = (f - f.mean(axis=0, dtype=float).astype(f.dtype) for f in (a, b))
    own = [f.T @ f / len(x) for f in (a, b)]
    mean, squares = (
        np.prod([moment(c) for c in own]) for moment in (np.trace, lambda c: np.vdot(c, c))
    )
    return float(chi2.sf(np.square(a.T @ b).sum() / len(x) * mean / squares, mean**2 / squares))


def peers() -> None:
    from dcor.independence import distance_correlation_t_test
    from hyppo.independence import Dcorr

    works: dict[str, tuple[Callable[..., float], int]] = {
        "`dcov_test`": (lambda x, y: ds.dcov_test(x, y, rng=0).pvalue, N),
        "random features on scikit-learn": (random_features, N),
        "hyppo's chi-square test": (lambda x, y: Dcorr().test(x, y, auto=True).pvalue, 4000),
        "dcor's t test": (lambda x, y: distance_correlation_t_test(x, y).pvalue, 4000),
    }
    if importlib.util.find_spec("dowhy"):
        from dowhy.gcm.independence_test import approx_kernel_based

        whole = partial(approx_kernel_based, use_bootstrap=False)
        works["dowhy's `approx_kernel_based`, which draws 10 × 1,000"] = approx_kernel_based, N
        works["the same without its bootstrap"] = whole, 20_000
    print_header("test of 5 + 5 columns", "rows", "time", "p, faint slope", "p, fine waves")
    sloped, (x, noise) = faint(ds.dcov_test, N), rng.normal(size=(2, N, 5))
    waves = x, noise + 0.4 * np.sin(4 * x)
    for name, (work, rows) in works.items():
        work(x[:100], noise[:100])
        found = [timed(partial(work, a[:rows], b[:rows])) for a, b in (sloped, waves)]
        print_row(name, f"{rows:,}", duration(min(found)[0]), *(f"{p:.0e}" for _, p in found))


def multiples() -> None:
    print_header("work", "time", "beside", "its time", "ratio", "target")

    def row(name: str, work: Any, other: str, base: Any, target: str) -> None:
        ours, theirs = timed(work)[0], timed(base)[0]
        print_row(name, duration(ours), other, duration(theirs), f"{ours / theirs:.1f}", target)

    for n, count in ((N, 8), (100_000, 80), (10_000, 400)):
        table = rng.standard_t(3, size=(n, count))
        for kind, target in (("numbers", table[:, 0] ** 2), ("labels", table[:, 0] > 0)):
            screen = partial(ds.screen, table, target)
            name = f"`screen` by CKA, {n:,} × {count}, against {kind}"
            row(name, partial(screen, measure="cka"), "by dCor", screen, "5")
    flags = rng.random((3, N)) < 0.4
    test = partial(ds.joint_hsic_test, method="permutation", n_resamples=99, rng=0)
    name = "`joint_hsic_test` of 3 booleans, 99 permutations"
    row(name, partial(test, *flags), "100,000 rows", partial(test, *flags[:, : N // 10]), "10")
    for n in (500, 5000, 25_000):
        for test in (ds.hsic_test, ds.mmd_test):
            single = partial(test, *faint(test, n), rng=0)
            name = f"`{test.__name__}(multiscale=True)`, {n:,} × 5"
            row(name, partial(single, multiscale=True), "one bandwidth", single, "3")
    for n, cols in ((100, 10), (2000, 10), (20_000, 10), (2000, 1), (20_000, 1), (N, 1)):
        data = related(cols, n=n)
        for measure in (ds.dcor, ds.hsic, ds.energy_distance):
            name = f"interval of `{measure.__name__}`, {n:,} × {cols}"
            interval = partial(ds.confidence_interval, measure, *data)
            row(name, interval, "the statistic", partial(measure, *data), "3")
    for n, cols in ((10_000, 10), (N // 2, 1)):
        data = related(cols, n=n)
        name = f"`witness`, twice {n:,} × {cols}"
        row(name, partial(ds.witness, *data), "`mmd2`", partial(ds.mmd2, *data), "1")


def on_maps(name: str, folder: Path, cols: int, n: int, atol: float | None) -> Any:
    data = [np.load(folder / f"{side}{cols}.npy", mmap_mode="r")[:n] for side in "xy"]
    if name in ("mmd2", "energy_test"):
        data = [table[: n // 2] for table in data]
    # The maps' own pages are not working memory.
    for table in data:
        table.max()
    start = time.perf_counter()
    options = {"atol": atol} if atol else {}
    peak = peak_memory(partial(getattr(ds, name), *data, **options, rng=0))
    return time.perf_counter() - start, peak, sum(table.nbytes for table in data)


def growth() -> None:
    print_header("float32 memory maps", "10⁶ rows", "10⁷ rows", "ratio", "memory at 10⁷", "limit")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for cols in (1, 5):
            x = rng.standard_normal((10 * N, cols), np.float32)
            np.save(folder / f"x{cols}.npy", x)
            np.save(folder / f"y{cols}.npy", x + rng.standard_normal(x.shape, np.float32))
        works = ("hsic", 1), ("mmd2", 1), ("dcor2", 5), ("mmd2", 5), ("energy_test", 5)
        for measure, cols in works:
            atol = 1e-4 if cols > 1 and measure != "energy_test" else None
            (small, _, _), (large, peak, size) = (
                in_fresh_processes(on_maps, [(measure, folder, cols, n, atol)])[0]
                for n in (N, 10 * N)
            )
            work = f"`{measure}`, n × {cols}" + (", `atol=1e-4`" if atol else "")
            megabytes = f"{peak / 1e6:.0f} MB", f"{2 * size / 1e6 + 300:.0f} MB"
            print_row(work, duration(small), duration(large), f"{large / small:.1f}", *megabytes)


if __name__ == "__main__":
    print_setting()
    parts = {part.__name__: part for part in (values, tests, peers, multiples, growth)}
    for part in sys.argv[1:] or parts:
        parts[part]()
