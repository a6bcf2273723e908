"""Level and power of the low-rank route and of `multiscale=True`.

The arguments are the parts to run: tails, short, long and scales.
"""

import math
import sys
import time
from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any
from unittest.mock import patch

import numpy as np
from scipy import fft
from scipy.special import ndtri_exp

import depstat as ds
from depstat._features.landmarks import Covariances, concentration, covariances_of
from depstat._inference import low_rank, multiscale
from depstat._runtime.native import core
from timing import print_header, print_row

rng = np.random.default_rng(0)
COLUMNS = (2, 5, 20, 384)
LEVELS = (0.05, 1e-2, 1e-3, 1e-4)
#: The normal deviate of 5%.
Z = 1.645
EFFECTS = {
    "shift": ds.energy_test,
    "scale": ds.mmd_test,
    "quadratic": ds.dcov_test,
    "fine-grained": ds.hsic_test,
}
STATISTICS = {
    ds.energy_test: ds.dcor2,
    ds.mmd_test: ds.cka,
    ds.dcov_test: ds.dcor2,
    ds.hsic_test: ds.cka,
}


def draw(effect: str, n: int, cols: int, share: float) -> tuple[Any, Any]:
    """`share` of the rows bear the effect, so the statistic grows as its square."""
    paired = effect in ("quadratic", "fine-grained")
    x, y = rng.standard_normal((2, n if paired else n // 2, cols), np.float32)
    k = rng.binomial(len(x), min(share, 1))
    if effect == "shift":
        y[:k] += 1 / math.sqrt(cols)
    elif effect == "scale":
        y[:k] *= 1 + 1 / math.sqrt(cols)
    elif effect == "quadratic":
        y[:k] = (x[:k] ** 2 - 1) / math.sqrt(2)
    else:
        y[:k] = np.sin({2: 4, 5: 3}.get(cols, 2) * x[:k]) * math.sqrt(2)
    return x, y


@cache
def correlation_of(effect: str, cols: int, n: int = 8000) -> float:
    x, y = draw(effect, n, cols, 1)
    if len(x) < n:
        x, y = np.vstack([x, y]), np.arange(n) < len(x)
    return STATISTICS[EFFECTS[effect]](x, y, unbiased=True)


def share_for(effect: str, n: int, cols: int, score: float) -> float:
    """That at which the exact statistic of `n` rows has this standard score on average."""
    return math.sqrt(score * math.sqrt(2) / n / max(correlation_of(effect, cols), 1e-9))


def seconds(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.process_time()
    found = work()
    return time.process_time() - start, found


def margins(n: int) -> Iterator[tuple[str, Any, Any]]:
    x, y = rng.normal(size=(2, n, 3))
    yield "normal", x, y
    yield "log-normal", np.exp(x), np.exp(y)
    yield "Cauchy", x / rng.normal(size=(n, 1)), y / rng.normal(size=(n, 1))
    yield "five outliers in each", *(v + 1e6 * (np.arange(n) < 5)[:, None] for v in (x, y))
    yield "90% zeros in each", *(v * (rng.random((n, 1)) < 0.1) for v in (x, y))
    yield "log-normal, and 5% of one label", np.exp(x), (rng.random((n, 1)) < 0.05) * 1.0


def rotated_products(a: Any, b: Any) -> Any:
    """The sum of a[i, j] b[i + k, j + k] for each k. A rotated shuffle is another shuffle."""
    n = len(a)
    rows, lags = np.arange(n), np.arange(1, (n + 1) // 2)[:, None]
    first, second = (fft.rfft(m[rows, (rows + lags) % n]) for m in (a, b))
    return 2 * fft.irfft(np.einsum("ij,ij->j", first.conj(), second), n)


def print_rates(name: str, rows: int, null: Any, log_p_of: Callable[[float], float]) -> None:
    """The p-value falls as the statistic rises, so a bisection counts the rejections."""
    null, carriers = np.sort(null), low_rank.LEAST_CARRIERS

    def minus_pvalue(value: float) -> float:
        return -low_rank._result(0, log_p_of(float(value)), carriers, rows, True).pvalue

    counts = (len(null) - bisect_left(null, -level, key=minus_pvalue) for level in LEVELS)
    rates = (f"{k / len(null) / level:.2f}" for k, level in zip(counts, LEVELS, strict=True))
    print_row(name, f"{rows:,}", f"{len(null):,}", *rates)


def features_tail(name: str, tables: Any, shuffles: int = 1_000_000) -> None:
    sides = [low_rank._Margin((table, core.euclidean(1.0)), rng) for table in tables]
    capped = math.prod(side.concentration for side in sides) > 100
    found = [side.features(capped)(side.values) for side in sides]
    n = math.ceil(low_rank.LEAST_CARRIERS * math.prod(concentration(f[1]) for f in found))
    n = min(fft.next_fast_len(n, True), len(tables[0]))
    # Twelve components hold the tail, and make so many shuffles affordable.
    x, y = (f[0][:, :n] - f[0][:, :n].mean(axis=1, keepdims=True) for f in found)
    x, y = ((np.linalg.eigh(f @ f.T)[1][:, -12:].T @ f).astype(np.float32) for f in (x, y))
    weights = np.outer(x.var(axis=1), y.var(axis=1)).ravel().astype(float)
    waves, null = fft.rfft(x).conj()[:, None], []
    for _ in range(math.ceil(shuffles / n)):
        sums = fft.irfft(waves * fft.rfft(y[:, rng.permutation(n)]), n) / n
        null.append(np.einsum("ijk,ijk->k", sums, sums))
    print_rates(
        f"features: {name}",
        n,
        np.concatenate(null),
        lambda cross: low_rank._features_log_p(Covariances(cross, weights, []), n),
    )


def pairs_tail(name: str, tables: Any, geometry: Any, shuffles: int = 200_000) -> None:
    n = len(tables[0])
    sides = [low_rank._Margin((table, geometry), rng) for table in tables]
    maps = [side.features(False) for side in sides]
    weights = covariances_of(maps, list(tables), lambda _: None, 1).weights
    a, b = (core.centre(s.between(s.values, s.values), True, 1) for s in sides)
    own = [np.vdot(m, m) / n / (n - 3) for m in (a, b)]
    u, v = (s.between(s.values, s.values).mean(axis=1) * 2 for s in sides)
    u, v, spread = u - u.mean(), v - v.mean(), u.var() * v.var() / n**3
    a, b, null, diagonal = a.astype(np.float32), b.astype(np.float32), [], []
    for _ in range(shuffles // n):
        order = rng.permutation(n)
        null.append(rotated_products(a, b[order][:, order]) / n / (n - 3))
        diagonal.append(fft.irfft(fft.rfft(u).conj() * fft.rfft(v[order]), n) / n**2)
    null, diagonal = np.concatenate(null), np.concatenate(diagonal)
    for parts in (1, 4):
        # Independent shuffles stand for blocks.
        means = null + diagonal if parts == 1 else rng.choice(null, (parts, 1_000_000)).mean(axis=0)

        def log_p_of(value: float, parts: int = parts) -> Any:
            found = low_rank._Pairs(0, np.array([value, *own]), parts, parts * n * (n - 3) / 2)
            found = found._replace(diagonal=(0, spread if parts == 1 else 0))
            return low_rank._pairs_log_p(found, sides, weights)

        title = "all pairs" if parts == 1 else "four blocks"
        print_rates(f"{title}: {name}", parts * n, means, log_p_of)


def tails() -> None:
    print("\nRejections over the level, on about the fewest rows that each part accepts.")
    print_header("part and data", "rows", "shuffles", *(f"{level:g}" for level in LEVELS))
    for name, *tables in margins(100_000):
        features_tail(name, tables)
    x, y = rng.normal(size=(2, 1215, 384))
    pairs_tail("2 columns", (x[:, :2], y[:, :2]), core.euclidean(1.0))
    pairs_tail("5 log-normal columns", np.exp([x[:, :5] / 2, y[:, :5] / 2]), core.euclidean(1.0))
    pairs_tail("a narrow kernel", (x[:, :2], y[:, :2]), core.gaussian(0.7))
    pairs_tail("384 columns", (x, y), core.euclidean(1.0))


def scores(results: list[Any]) -> Any:
    """The normal deviates of the p-values."""
    return -ndtri_exp([-math.log(10) * max(r.neg_log10_pvalue, 1e-3) for r in results])


def short(runs: int = 10, n: int = 4500) -> None:
    print(f"\nAgainst the exact test on the same {n:,} rows, with the route's threshold lowered.")
    print_header("effect", "columns", "runs", "rejected", "by the exact test", "mean loss of z")
    for effect, test in EFFECTS.items():
        for cols in COLUMNS:
            share, found = share_for(effect, n, cols, 3), []
            for _ in range(runs if cols < 100 else runs // 3):
                data = draw(effect, n, cols, share)
                with patch.object(low_rank, "FEW_ROWS", 1000):
                    found.append([test(*data, low_rank=k, rng=0) for k in (True, False)])
            assert all(ours.method == "low-rank" for ours, _ in found)
            ours, exact = np.transpose([scores(both) for both in found])
            loss = np.mean(exact.clip(max=4) - ours.clip(max=4))
            print_row(effect, cols, len(found), sum(ours > Z), sum(exact > Z), f"{loss:.2f}")


def long(runs: int = 6) -> None:
    print("\nAgainst the exact test on a subsample that takes the same time.")
    titles = "rejected", "on the subsample", "median z", "on the subsample"
    print_header("effect", "columns", "rows", "subsample", *titles)
    for effect, test in EFFECTS.items():
        for cols in COLUMNS:
            n, count = (30_000, runs) if cols < 100 else (15_000, runs // 2)
            exact = partial(test, low_rank=False, rng=0)
            m = n // 4
            base = seconds(partial(exact, *draw(effect, m, cols, 0)))[0]
            # The effect suits a subsample of about that size.
            share = share_for(effect, n // 3, cols, 3)
            with patch.multiple(low_rank, MINUTE=0, FEW_ROWS=10_000):
                data = (draw(effect, n, cols, share) for _ in range(count))
                spent, found = zip(
                    *(seconds(partial(test, *d, rng=rng)) for d in data), strict=True
                )
            m = int(m * math.sqrt(np.mean(spent) / base))
            others = [exact(*draw(effect, m, cols, share)) for _ in range(count)]
            z = np.array([scores(list(found)), scores(others)])
            rejected = (f"{k} of {count}" for k in np.sum(z > Z, axis=1))
            print_row(effect, cols, f"{n:,}", f"{m:,}", *rejected, *np.median(z, axis=1).round(1))


def scales(runs: int = 100) -> None:
    def grid(n: int, correlation: float) -> Any:
        a, b = rng.normal(size=(2, n))
        tilted = np.c_[a, correlation * a + math.sqrt(1 - correlation**2) * b]
        return tilted + 10 * rng.integers(3, size=(n, 2))

    def wave(n: int, size: float) -> tuple[Any, Any]:
        x = rng.normal(size=n)
        return x, size * np.sin(8 * x) + rng.normal(size=n)

    normal = partial(rng.normal, size=(200, 5))
    cases: dict[str, tuple[Any, Callable[[], Any]]] = {
        "3 × 3 clusters, no difference": (ds.mmd_test, lambda: (grid(300, 0), grid(300, 0))),
        "correlation 0.6 in each": (ds.mmd_test, lambda: (grid(500, 0), grid(500, 0.6))),
        "correlation 0.8 in each": (ds.mmd_test, lambda: (grid(500, 0), grid(500, 0.8))),
        "shift of 5 columns": (ds.mmd_test, lambda: (normal(), normal() + 0.17)),
        "scale of 5 columns": (ds.mmd_test, lambda: (normal(), normal() * 1.17)),
        "a fine wave": (ds.hsic_test, lambda: wave(300, 0.7)),
    }
    print(f"\nRejections at 5% in {runs} runs. A single bandwidth has Bonferroni's level.")
    titles = "time over the default's", "over the chosen bandwidth's"
    print_header("data", "default", "multiscale", "best single bandwidth", *titles)
    for name, (test, data) in cases.items():
        found, spent = [], np.zeros(3)
        for _ in range(runs):
            x, y = data()
            own, result = seconds(partial(test, x, y, multiscale=True, rng=0))
            fits = [(x, y)] if test is ds.mmd_test else [(x,), (y,)]
            widths = [ds.Gaussian().fit(*samples).bandwidth for samples in fits]
            singles = {}
            for scale in multiscale.SCALES:
                kernels = [ds.Gaussian(scale * width) for width in widths]
                kernel = None if scale == 1 else kernels if len(fits) > 1 else kernels[0]
                singles[scale] = seconds(partial(test, x, y, kernel=kernel, rng=0))
            chosen = np.ravel(result.bandwidth)[0] / widths[0]
            spent += own, singles[1][0], singles[chosen][0]
            bounds = [single.pvalue * len(singles) for _, single in singles.values()]
            found.append([singles[1][1].pvalue, result.pvalue, *bounds])
        counts = np.sum(np.array(found) <= 0.05, axis=0)
        print_row(name, *counts[:2], counts[2:].max(), *(spent[0] / spent[1:]).round(1))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (tails, short, long, scales)}
    for part in sys.argv[1:] or parts:
        parts[part]()
