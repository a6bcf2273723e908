"""How often a statistic with `atol=` misses the exact value. The argument is the number of runs."""

import sys
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

import depstat as ds
from timing import print_header, print_row

Table = NDArray[np.float64]
ROWS = 30_000
MEASURES: list[tuple[Callable[..., float], float]] = [
    (ds.dcor2, 1e-3),
    (ds.dcor, 1e-3),
    (ds.hsic, 3e-5),
    (ds.energy_distance, 1e-3),
    (ds.mmd2, 3e-4),
]


def shapes() -> Iterator[tuple[str, Table, Table]]:
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, ROWS, 4))
    y = 0.4 * x + noise + 0.1
    yield "normal", x, y
    yield "log-normal", np.exp(x), np.exp(y)
    scale = np.sqrt(rng.chisquare(3, size=(ROWS, 1)) / 3)
    yield "Student, 3 degrees", x / scale, y / scale
    centres = rng.normal(size=(20, 4))[np.sort(rng.integers(20, size=ROWS))]
    yield "20 clusters, sorted", centres + x / 10, centres**2 + y / 10
    far = 30.0 * (np.arange(ROWS) < 30)[:, None]
    yield "30 far rows", x + far, y - far
    present = rng.random((ROWS, 1)) < 0.6
    yield "40% zeros", x * present, y * present
    x, noise = rng.normal(size=(2, ROWS, 40)) / np.sqrt(np.arange(1, 41))
    yield "40 columns", x, np.abs(x) + noise


def main(runs: int) -> None:
    print(f"{ROWS:,} rows. Misses in {runs} runs, and the root mean square error over atol.")
    print_header("data", *(f"`{measure.__name__}`, {atol:g}" for measure, atol in MEASURES))
    for name, x, y in shapes():
        cells = []
        for measure, atol in MEASURES:
            half = ROWS // 2 if measure in (ds.energy_distance, ds.mmd2) else ROWS
            data = (x, y) if half == ROWS else (x[::2], y[1::2])
            exact, errors = measure(*data), []
            for seed in range(runs):
                errors.append(abs(measure(*data, atol=atol, rng=seed) - exact) / atol)
                if len(errors) == 3 and not any(errors):
                    break
            rms = np.sqrt(np.mean(np.square(errors)))
            cells.append(f"{sum(e > 1 for e in errors)}, {rms:.2f}" if rms else "exact")
        print_row(name, *cells)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 50)
