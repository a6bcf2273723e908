"""What threads and the instruction set give, and a plot of time against n for the docs."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import depstat as ds
from timing import best_time, duration, print_header, print_row, print_setting

rng = np.random.default_rng(0)


linear_cka = partial(ds.cka, kernel="linear")
#: A function, and a shape on each side of a change in its route.
SWITCHES = [
    ("dcor, n = 2,000, d = 15 to 16", ds.dcor, (2000, 15), (2000, 16)),
    ("dcor, d = 400, n = 800 to 801", ds.dcor, (800, 400), (801, 400)),
    ("cka, d = 5, n = 1,024 to 1,025", ds.cka, (1024, 5), (1025, 5)),
    ("cka, d = 600, n = 1,024 to 1,025", ds.cka, (1024, 600), (1025, 600)),
    ("cka, d = 600, n = 2,048 to 2,049", ds.cka, (2048, 600), (2049, 600)),
    ("linear cka, d = 400, n = 799 to 800", linear_cka, (799, 400), (800, 400)),
    (
        "dcov_test, n = 1,000, d = 79 to 80",
        partial(ds.dcov_test, rng=0),
        (1000, 79),
        (1000, 80),
    ),
]


def large_calls() -> dict[str, Any]:
    x, y = rng.normal(size=(2, 4_000_000))
    return {
        "dcor, 1-D, n = 4·10⁶": partial(ds.dcor, x, y),
        "dcor, n = 20,000, d = 5": partial(
            ds.dcor, x[:100_000].reshape(-1, 5), y[:100_000].reshape(-1, 5)
        ),
        "mmd2, 4,000 + 4,000, d = 200": partial(
            ds.mmd2, x[:800_000].reshape(-1, 200), y[:800_000].reshape(-1, 200)
        ),
        "dcor, n = 1,000, d = 4,000": partial(ds.dcor, x.reshape(1000, -1), y.reshape(1000, -1)),
        "mutual information, n = 10⁶": partial(ds.mutual_information, x[: 10**6], y[: 10**6]),
        "screen with p-values, 1,000 × 4,000": partial(
            ds.screen, x.reshape(1000, -1), y[:1000], pvalues=True
        ),
        "pairwise, 200 × 1,000": partial(ds.pairwise, x[:200_000].reshape(200, -1)),
    }


def times(threads: int) -> list[float]:
    return [best_time(partial(work, n_threads=threads), 0.7) for work in large_calls().values()]


def print_hardware() -> None:
    print_header("work", "two threads", "gain from the second", "AVX2 over that")
    script = "import scaling; print(*scaling.times(2))"
    environment = os.environ | {"DEPSTAT_ISA": "avx2"}
    narrow = subprocess.check_output(
        [sys.executable, "-c", script], cwd=Path(__file__).parent, env=environment
    )
    # In turns, so that a slow spell of the machine does not fall on one side alone.
    ones, twos = np.min([[times(1), times(2)] for _ in range(3)], axis=0)
    for name, one, two, avx2 in zip(
        large_calls(), ones, twos, map(float, narrow.split()), strict=True
    ):
        print_row(name, duration(two), f"{one / two:.2f}x", f"{avx2 / two:.2f}x")


def print_switches() -> None:
    print_header(
        "pairwise, 200 columns: time over the faster route",
        *(sizes := [100, 300, 500, 600, 700, 1000]),
    )
    ratios = []
    for n in sizes:
        work = partial(ds.pairwise, rng.normal(size=(n, 200)))
        auto, *forced = (
            best_time(partial(work, algorithm=a), 0.1) for a in ("auto", "sorted", "pairs")
        )
        ratios.append(f"{auto / min(forced):.2f}")
    print_row('algorithm="auto"', *ratios)

    print_header("switch", "just below", "just above", "ratio")
    for name, function, *shapes in SWITCHES:
        below, above = (
            best_time(partial(function, *rng.normal(size=(2, *s))), 0.3) for s in shapes
        )
        print_row(name, duration(below), duration(above), f"{above / below:.2f}")
    below, above = (
        best_time(partial(ds.dcor, rng.integers(levels, size=10**5), rng.normal(size=10**5)), 0.3)
        for levels in (16, 17)
    )
    print_row(
        "dcor, n = 10⁵, 16 to 17 levels", duration(below), duration(above), f"{above / below:.2f}"
    )


def draw(path: Path) -> None:
    import dcor
    import matplotlib.pyplot as plt
    from hyppo.independence import Dcorr

    panels = {
        "dcor, one column each": (
            (),
            10**6,
            {"dcor": partial(dcor.distance_correlation, method="mergesort")},
        ),
        "dcor, five columns each": (
            (5,),
            50_000,
            {"dcor": dcor.distance_correlation, "hyppo": Dcorr(bias=True).statistic},
        ),
    }
    figure, axes = plt.subplots(1, 2, figsize=(9, 3.8), sharey=True, layout="constrained")
    for ax, (title, (shape, most, peers)) in zip(axes, panels.items(), strict=True):
        for name, function in {"depstat": ds.dcor, **peers}.items():
            points = []
            for n in np.geomspace(20, most, 14).astype(int):
                if not points or points[-1][1] < 0.3:
                    points.append(
                        (n, best_time(partial(function, *rng.normal(size=(2, n, *shape))), 0.05))
                    )
            ax.loglog(*zip(*points, strict=True), "o-", markersize=3.5, label=name)
        ax.set(title=title, xlabel="rows")
        ax.grid(color="0.9")
        ax.legend(frameon=False)
    axes[0].set_ylabel("seconds")
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    print_setting()
    print_hardware()
    print_switches()
    draw(Path(__file__).parent.parent / "docs/scaling.png")
