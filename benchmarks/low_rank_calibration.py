"""Level and power of the low-rank route and of `multiscale=True`.

The arguments are the parts to run: tails, level, short, long and scales.
"""

import math
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np

import depstat as ds
from depstat._features.landmarks import Covariances, concentration
from depstat._inference import low_rank, multiscale
from depstat._runtime.native import core
from timing import print_header, print_row

rng = np.random.default_rng(0)
COLUMNS = (2, 5, 20, 384)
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
        y[:k] = np.sin((4 if cols <= 5 else 2) * x[:k]) * math.sqrt(2)
    return x, y


def share_for(effect: str, n: int, cols: int, score: float) -> float:
    """That at which the exact statistic of `n` rows has this standard score on average."""
    x, y = draw(effect, 8000, cols, 1)
    if len(x) < 8000:
        x, y = np.vstack([x, y]), np.arange(8000) < 4000
    correlation = STATISTICS[EFFECTS[effect]](x, y, unbiased=True)
    return math.sqrt(score * math.sqrt(2) / n / max(correlation, 1e-9))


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


def tails(shuffles: int = 100_000) -> None:
    print("\nRejections over the level, on the fewest rows that the features' test accepts.")
    levels = (0.05, 1e-2, 1e-3, 1e-4)
    print_header("data", "rows", *(f"{level:g}" for level in levels))
    for name, *tables in margins(100_000):
        sides = [low_rank._Margin((table, core.euclidean(1.0)), rng) for table in tables]
        capped = math.prod(side.concentration for side in sides) > 100
        found = [side.features(capped)(side.values) for side in sides]
        n = math.ceil(low_rank.LEAST_CARRIERS * math.prod(concentration(f[1]) for f in found))
        n = min(n, 100_000)
        # Four components hold most of the tail, and make so many shuffles affordable.
        x, y = (f[0][:, :n] - f[0][:, :n].mean(axis=1, keepdims=True) for f in found)
        x, y = ((np.linalg.eigh(f @ f.T)[1][:, -4:].T @ f).astype(np.float32) for f in (x, y))
        weights = np.outer(x.var(axis=1), y.var(axis=1)).ravel().astype(float)
        null = []
        while len(null) < shuffles:
            # Each rotation of a random shuffle is a random shuffle.
            twice = np.tile(y[:, rng.permutation(n)], 2)
            null += [np.square(x @ twice[:, k : k + n].T / n).sum() for k in range(1000)]

        def pvalue(cross: float, weights: Any = weights, n: int = n) -> float:
            log_p = low_rank._features_log_p(Covariances(float(cross), weights, []), n)
            return low_rank._result(0, log_p, low_rank.LEAST_CARRIERS, n, True).pvalue

        pvalues = np.array([pvalue(cross) for cross in np.sort(null)[-shuffles // 12 :]])
        print_row(name, n, *(f"{np.sum(pvalues <= a) / shuffles / a:.2f}" for a in levels))


def level(runs: int = 40) -> None:
    print(f"\nRejections at 5% in {runs} shuffles of 21,000 rows, on the route of long tests.")
    print_header("data", "routes", "rejections", "least p-value")
    for name, x, y in margins(21_000):
        with patch.object(low_rank, "MINUTE", 0), patch.object(low_rank, "FEW_ROWS", 2000):
            found = [ds.dcov_test(x, rng.permutation(y), rng=rng) for _ in range(runs)]
        pvalues, routes = np.array([r.pvalue for r in found]), {r.method for r in found}
        print_row(name, ", ".join(sorted(routes)), np.sum(pvalues <= 0.05), f"{pvalues.min():.2g}")


def short(runs: int = 20, n: int = 4200) -> None:
    print(f"\nAgainst the exact test on the same {n:,} rows, with the route's threshold lowered.")
    print_header("effect", "columns", "runs", "rejected", "by the exact test", "p over exact p")
    for effect, test in EFFECTS.items():
        for cols in COLUMNS:
            share, pairs = share_for(effect, n, cols, 3), []
            for _ in range(runs if cols < 100 else runs // 5):
                data = draw(effect, n, cols, share)
                with patch.object(low_rank, "FEW_ROWS", 4096):
                    pairs.append([test(*data, low_rank=k, rng=0).pvalue for k in (True, False)])
            ours, exact = np.transpose(pairs)
            ratios = (ours / exact)[exact > 1e-5]
            span = f"{ratios.min():.2f} to {ratios.max():.2f}" if len(ratios) else ""
            print_row(effect, cols, len(pairs), sum(ours <= 0.05), sum(exact <= 0.05), span)


def long(runs: int = 5) -> None:
    print("\nAgainst the exact test on a subsample that takes the same time.")
    print_header(
        "effect",
        "columns",
        "rows",
        "subsample",
        "rejected",
        "on the subsample",
        "median -log p",
        "on the subsample",
    )
    for effect, test in EFFECTS.items():
        for cols in COLUMNS:
            n = {2: 300_000, 5: 300_000, 20: 250_000, 384: 80_000}[cols]
            exact = partial(test, low_rank=False, rng=0)
            spent, m = seconds(partial(test, *draw(effect, n, cols, 0)))[0], 8000
            for _ in range(2):
                m = int(
                    m * math.sqrt(spent / seconds(partial(exact, *draw(effect, m, cols, 0)))[0])
                )
            share = share_for(effect, m, cols, 2)
            logs = np.array(
                [
                    [run(*draw(effect, size, cols, share)).neg_log10_pvalue for _ in range(runs)]
                    for run, size in ((partial(test, rng=rng), n), (exact, m))
                ]
            )
            rejected = (f"{count} of {runs}" for count in np.sum(logs >= 1.301, axis=1))
            print_row(effect, cols, n, m, *rejected, *np.median(logs, axis=1).round(1))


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
    print_header(
        "data", "default", "multiscale", "best single bandwidth", "time over the default's"
    )
    for name, (test, data) in cases.items():
        found, spent = [], np.zeros(2)
        for _ in range(runs):
            x, y = data()
            both = [seconds(partial(test, x, y, multiscale=k, rng=0)) for k in (False, True)]
            spent += [each[0] for each in both]
            pvalues = [each[1].pvalue for each in both]
            fits = [(x, y)] if test is ds.mmd_test else [(x,), (y,)]
            widths = [ds.Gaussian().fit(*samples).bandwidth for samples in fits]
            for scale in multiscale.SCALES:
                kernels = [ds.Gaussian(scale * width) for width in widths]
                single = test(
                    x, y, kernel=kernels if len(fits) > 1 else kernels[0], n_resamples=2000, rng=0
                )
                pvalues.append(single.pvalue * len(multiscale.SCALES))
            found.append(pvalues)
        counts = np.sum(np.array(found) <= 0.05, axis=0)
        print_row(name, *counts[:2], counts[2:].max(), f"{spent[1] / spent[0]:.1f}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (tails, level, short, long, scales)}
    for part in sys.argv[1:] or parts:
        parts[part]()
