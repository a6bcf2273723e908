"""The energy distance or MMD under each metric and kernel for profiles, beside its peers.

All run on one thread, and times are of the processor. The peers only make the matrix of the pooled
rows, and are spared the sums. "matrix" is depstat's own square matrix.
"""

import time
from functools import partial

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist
from sklearn.metrics import pairwise
from threadpoolctl import threadpool_limits

import depstat as ds

SHAPES = [(4000, 3), (4000, 30), (2000, 300), (1000, 2048), (200, 20_000)]


def milliseconds(call) -> float:
    times = []
    while len(times) < 5 and sum(times) < 0.5:
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return 1000 * min(times)


def cases(x):
    """A name, our object, the rows, and SciPy's and scikit-learn's calls."""
    present = x > 0
    yield (
        "cosine",
        ds.Cosine(),
        x,
        partial(pdist, x, "cosine"),
        partial(pairwise.cosine_distances, x),
    )
    for name, metric, rows in (
        ("braycurtis", ds.BrayCurtis(), x),
        ("jaccard", ds.Jaccard(), present),
    ):
        theirs = partial(pairwise.pairwise_distances, rows, metric=name)
        yield name, metric, rows, partial(pdist, rows, name), theirs
    # Neither has Gower's distance, which on numbers is the Manhattan distance of scaled columns.
    yield (
        "gower",
        ds.Gower(),
        x,
        lambda: pdist(x / np.ptp(x, axis=0), "cityblock"),
        lambda: pairwise.manhattan_distances(x / np.ptp(x, axis=0)),
    )
    if x.shape[1] <= 300:
        frame = pd.DataFrame(x).astype(dict.fromkeys(range(0, x.shape[1], 3), "category"))
        labels, numbers = x[:, ::3].copy(), np.delete(x, np.s_[::3], axis=1)

        def by_parts():
            total = pdist(numbers / np.ptp(numbers, axis=0), "cityblock")
            return np.sqrt(total + labels.shape[1] * pdist(labels, "hamming"))

        yield "gower's root, a third labels", ds.Gower(0.5), frame, by_parts, None
    yield "polynomial", ds.Polynomial(), x, None, partial(pairwise.polynomial_kernel, x)


def main() -> None:
    print("| | rows | columns | statistic, ms | matrix | SciPy | scikit-learn | faster by |")
    print("|---|---|---|---|---|---|---|---|")
    for n, d in SHAPES:
        x = np.random.default_rng(0).poisson(1.5, (n, d)) + 0.0
        x[:, 0] += 1
        x *= np.random.default_rng(1).lognormal(size=(n, d)) ** (np.arange(d) % 3 > 0)
        for name, geometry, rows, *peers in cases(x):
            a, b = rows[: n // 2], rows[n // 2 :]
            if isinstance(geometry, ds.Kernel):
                ours = milliseconds(partial(ds.mmd2, a, b, kernel=geometry))
            else:
                ours = milliseconds(partial(ds.energy_distance, a, b, metric=geometry))
            theirs = [milliseconds(peer) if peer else np.nan for peer in peers]
            times = [ours, milliseconds(partial(geometry, rows)), *theirs]
            cells = " | ".join("" if np.isnan(each) else f"{each:.1f}" for each in times)
            print(
                f"| {name} | {n:,} | {d:,} | {cells} | {np.nanmin(theirs) / ours:.1f} |", flush=True
            )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
