"""How often a genome scan rejects null variants, and its power beside the additive test."""

import argparse
import sys
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from bed_reader import create_bed
from numpy.typing import NDArray

import depstat as ds
from timing import print_header, print_row, print_setting

Array = NDArray[Any]

N = 10_000
LEVELS = np.array([0.05, 1e-3, 1e-4, 1e-5])
#: Classes of minor allele counts, which get about a third of the variants each.
COUNTS = ((5, 50), (50, 700), (700, N + 1))
SITE = np.arange(N) % 2

rng = np.random.default_rng(0)

TRAITS: dict[str, Callable[[Array], Array]] = {
    "normal": lambda z: z,
    "log-normal": np.exp,
    "1% cases": lambda z: z > np.quantile(z, 0.99),
}
#: The trait from the allele count and normal noise, and the allele's frequency.
EFFECTS: dict[str, tuple[Callable[[Array, Array], Array], float]] = {
    "additive, 0.09 SD a copy": (lambda x, z: z + 0.09 * x, 0.3),
    "dominant, 0.12 SD": (lambda x, z: z + 0.12 * (x > 0), 0.3),
    "recessive, 0.25 SD": (lambda x, z: z + 0.25 * (x == 2), 0.3),
    "overdominant, 0.18 SD": (lambda x, z: z + 0.18 * (x == 1), 0.5),
    "spread only, 12% a copy": (lambda x, z: z * 1.12**x, 0.3),
    "additive on the log of a log-normal": (lambda x, z: np.exp(z + 0.1 * x), 0.3),
    "additive, rare, 0.9 SD a copy": (lambda x, z: z + 0.9 * x, 0.002),
    "additive liability, 10% cases": (lambda x, z: z + 0.15 * x > 1.38, 0.3),
}


def draw(frequency: Any, missing: Any = None) -> Array:
    u = rng.random(N, np.float32)
    x = (u < frequency**2).astype(np.int8) + (u < frequency * (2 - frequency))
    return x if missing is None else np.where(rng.random(N) < missing, np.int8(-127), x)


def write_bed(path: Path, count: int, scale: Any = 1, missing: Any = None) -> Path:
    with create_bed(path, N, count, num_threads=1) as bed:
        for frequency in np.geomspace(2.5 / N, 0.5, count):
            bed.write(draw(frequency * scale, missing))
    return path


def report(title: str, scans: Iterator[Any], *, by_count: bool) -> bool:
    """Prints rows, and tells whether each rate keeps its limit to three standard errors."""
    classes = [*COUNTS * by_count, (5, N + 1)]
    totals, hits = np.zeros(len(classes)), np.zeros((len(classes), 2, len(LEVELS)))
    for scan in scans:
        copies = np.round(2 * scan.n * np.minimum(scan.a1_frequency, 1 - scan.a1_frequency))
        for k, (least, beyond) in enumerate(classes):
            p = np.array([scan.pvalue, scan.additive_pvalue])[
                :, (least <= copies) & (copies < beyond)
            ]
            totals[k] += p.shape[1]
            hits[k] += (p[..., None] <= LEVELS).sum(axis=1)
    expected = totals[:, None] * LEVELS
    for (least, beyond), total, (ours, additive), due in zip(
        classes, totals, hits, expected, strict=True
    ):
        last = np.flatnonzero(due >= 10)[-1]
        cells = [
            f"{h / e:.2f} ± {e**-0.5:.2f}" * int(e >= 10) for h, e in zip(ours, due, strict=True)
        ]
        span = f"{least} to {beyond - 1}" if beyond <= N else f"{least} or more"
        print_row(title, span, f"{total:,.0f}", *cells, f"{additive[last] / due[last]:.3g}")
    limits = np.where(LEVELS == 0.05, 1.1, 1.5) * expected
    return bool(np.all((hits[:, 0] <= limits + 3 * np.sqrt(limits))[expected >= 10]))


def null_table(folder: Path, variants: int) -> bool:
    """The genotypes are drawn once, and each round has a new trait and seed."""
    levels = (f"{level:g}" for level in LEVELS)
    print_header("trait", "minor allele count", "variants", *levels, "additive test, last level")
    block = min(variants, 100_000)
    path = write_bed(folder / "null.bed", block)
    held = []
    for name, trait in TRAITS.items():
        scans = (ds.gwas(path, trait(rng.normal(size=N)), rng=k) for k in range(variants // block))
        held.append(report(name, scans, by_count=True))

    # These resample most rare variants one by one, so they get fewer.
    block = max(variants // 500, 1000)
    path = write_bed(folder / "sites.bed", block, scale=0.2 + 0.8 * SITE)
    for name, trait in TRAITS.items():
        noises = (rng.normal(0.5 * SITE, 1 + 0.5 * SITE) for _ in range(3))
        scans = (ds.gwas(path, trait(z), strata=SITE, rng=rng) for z in noises)
        held.append(report(f"{name}, confounded strata", scans, by_count=False))
    z = np.sort(rng.normal(size=N))
    path = write_bed(folder / "lost.bed", block, missing=0.5 * (z > z[-N // 20]))
    for name, trait in TRAITS.items():
        # Shuffling within the top 5% and within the rest keeps what is lost.
        parts = np.split(z, [1 - N // 20])
        noises = (np.concatenate([rng.permutation(part) for part in parts]) for _ in range(3))
        scans = (ds.gwas(path, trait(noise), rng=rng) for noise in noises)
        held.append(report(f"{name}, half the top 5% uncalled", scans, by_count=False))
    return all(held)


def power_table(repeats: int) -> None:
    print_header("effect", "allele frequency", "P", "P_ADD")
    for name, (effect, frequency) in EFFECTS.items():
        variants = (draw(frequency) for _ in range(repeats))
        scans = [ds.gwas(x[:, None], effect(x, rng.normal(size=N)), rng=rng) for x in variants]
        p = np.array([(scan.pvalue[0], scan.additive_pvalue[0]) for scan in scans])
        print_row(name, frequency, *(f"{share:.0%}" for share in np.mean(p <= 5e-8, axis=0)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--variants", type=int, default=11_000_000, help="null ones for each trait")
    parser.add_argument("--repeats", type=int, default=400, help="for each kind of effect")
    args = parser.parse_args()
    warnings.filterwarnings("ignore", "the genomic inflation")
    print_setting()
    with TemporaryDirectory() as folder:
        held = null_table(Path(folder), args.variants)
    power_table(args.repeats)
    sys.exit(0 if held else "a rejection rate is above its limit")


if __name__ == "__main__":
    main()
