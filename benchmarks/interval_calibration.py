"""Coverage and width of `confidence_interval`. The argument is the number of runs for each cell."""

import sys
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

import depstat as ds
from timing import print_header, print_row

Table = NDArray[np.float64]
Draw = Callable[[np.random.Generator, int], tuple[Table, Table]]
MEASURES: list[Callable[..., float]] = [ds.dcor2, ds.dcov2, ds.cka, ds.hsic]
SAMPLE_MEASURES: list[Callable[..., float]] = [ds.energy_distance, ds.mmd2]
EFFECTS = {"none": 0.0, "near zero": 0.15, "moderate": 0.6, "strong": 0.95}
TRUTH_ROWS = 20_000


def draw(
    paired: bool, shape: str, cols: int, effect: float, rng: np.random.Generator, n: int
) -> tuple[Table, Table]:
    x, noise = rng.normal(size=(2, n, cols))
    if not paired:
        x, y = x, noise + 1.5 * effect / cols**0.25
    elif shape == "quadratic":
        y = effect * x**2 + np.sqrt(1 - effect**2) * noise
    else:
        y = effect * x + np.sqrt(1 - effect**2) * noise
    if shape == "quadratic" and not paired:
        return x, noise[: n // 2] * (1 + 2 * effect)
    return (np.exp(x), np.exp(y)) if shape == "log-normal" else (x, y)


def booleans(shares: list[float], rng: np.random.Generator, n: int) -> tuple[Table, Table]:
    """`shares` are those of neither, y alone, x alone, and both."""
    cells = rng.choice(4, (n, 1), p=shares)
    return cells // 2 * 1.0, cells % 2 * 1.0


def rare_shift(rng: np.random.Generator, n: int) -> tuple[Table, Table]:
    x = (rng.random((n, 1)) < 0.05) * 1.0
    return x, 1.5 * x + rng.normal(size=(n, 1))


def long_tails(effect: float, rng: np.random.Generator, n: int) -> tuple[Table, Table]:
    x, y = draw(True, "log-normal", 1, effect, rng, n)
    return x**1.5, y**1.5


#: A few rows carry the variance, and a sample may lack them.
FEW_ROWS: dict[str, Draw] = {
    "5% exposed": partial(booleans, [0.9215, 0.0285, 0.03, 0.02]),
    "10% exposed": partial(booleans, [0.855, 0.045, 0.05, 0.05]),
    "98% agree": partial(booleans, [0.49, 0.01, 0.01, 0.49]),
    "98% agree on a rare label": partial(booleans, [0.93, 0.01, 0.01, 0.05]),
    "5% exposed, and a number": rare_shift,
    "log-normal, sigma 1.5, moderate": partial(long_tails, 0.6),
    "log-normal, sigma 1.5, strong": partial(long_tails, 0.95),
}


def truth(measure: Callable[..., float], sample: Draw, rows: int) -> float:
    """The U-statistic of many rows, under the median distance of many more."""
    rng = np.random.default_rng(0)
    options = {}
    if measure in (ds.hsic, ds.cka, ds.mmd2):
        tables = sample(rng, 200_000)
        pooled = [rng.permutation(np.concatenate(tables))] if measure is ds.mmd2 else tables
        kernels = [ds.Gaussian(np.median(np.linalg.norm(t[1:] - t[:-1], axis=1))) for t in pooled]
        options["kernel"] = kernels[0] if measure is ds.mmd2 else kernels
    return measure(*sample(rng, rows), unbiased=True, **options)


def cell(measure: Callable[..., float], sample: Draw, target: float, n: int, runs: int) -> str:
    """Coverage, and the mean width over the central 95% of the U-statistic if that is above 0."""
    rng = np.random.default_rng(1)
    ends, values = [], []
    for _ in range(runs):
        data = sample(rng, n)
        ends.append(ds.confidence_interval(measure, *data, n_threads=1))
        values.append(measure(*data, unbiased=True, n_threads=1))
    low, high = np.transpose(ends)
    least, most = np.quantile(values, [0.025, 0.975])
    width = f", {np.mean(high - low) / (most - least):.2f}" if least > 0 else ""
    return f"{np.mean((low <= target) & (target <= high)):.1%}{width}"


def main(runs: int) -> None:
    measures = MEASURES + SAMPLE_MEASURES
    print(f"Coverage at 95% in {runs} runs, and away from zero the relative width.")
    print_header("data", "n", "`dcor2`", "`dcov2`")
    for name, sample in FEW_ROWS.items():
        targets = {measure: truth(measure, sample, 2_000_000) for measure in MEASURES[:2]}
        for n in 100, 300:
            print_row(name, n, *(cell(m, sample, value, n, runs) for m, value in targets.items()))
    print_header("data", "columns", "effect", "n", *(f"`{m.__name__}`" for m in measures))
    settings = [("normal", 1), ("normal", 10), ("normal", 50), ("log-normal", 1)]
    for shape, cols in [*settings, ("log-normal", 5), ("quadratic", 3)]:
        for name, effect in EFFECTS.items():
            samples = [partial(draw, m in MEASURES, shape, cols, effect) for m in measures]
            rows = TRUTH_ROWS * (25 if cols == 1 else 1)
            truths = [
                truth(measure, sample, rows) if effect else 0
                for measure, sample in zip(measures, samples, strict=True)
            ]
            for n in (100, 600) if cols < 10 else (100,):
                cells = zip(measures, samples, truths, strict=True)
                print_row(shape, cols, name, n, *(cell(*each, n, runs) for each in cells))


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 500)
