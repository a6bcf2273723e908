"""How often a genome scan rejects null variants, and its power beside the specialists' tests."""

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
from scipy import stats

import depstat as ds
from scan_levels import print_levels, rejections, report
from timing import print_header, print_row, print_setting

Array = NDArray[Any]

N = 10_000
#: Classes of minor allele counts, which get about a third of the variants each.
COUNTS = ((5, 50), (50, 700), (700, N + 1))
SITE = np.arange(N) % 2

rng = np.random.default_rng(0)

TRAITS: dict[str, Callable[[Array], Array]] = {
    "normal": lambda z: z,
    "log-normal": np.exp,
    "1% cases": lambda z: z > np.quantile(z, 0.99),
}
#: The trait from the allele count and normal noise, the allele's frequency, and the kind of effect.
EFFECTS: dict[str, tuple[Callable[[Array, Array], Array], float, str]] = {
    "additive, 0.09 SD a copy": (lambda x, z: z + 0.09 * x, 0.3, "additive"),
    "additive, rare, 0.9 SD a copy": (lambda x, z: z + 0.9 * x, 0.002, "additive"),
    "additive liability, 10% cases": (lambda x, z: z + 0.15 * x > 1.38, 0.3, "additive"),
    "dominant, 0.12 SD": (lambda x, z: z + 0.12 * (x > 0), 0.3, "dominance"),
    "recessive, 0.2 SD": (lambda x, z: z + 0.2 * (x == 2), 0.3, "dominance"),
    "recessive, 1.2 SD": (lambda x, z: z + 1.2 * (x == 2), 0.05, "dominance"),
    "overdominant, 0.12 SD": (lambda x, z: z + 0.12 * (x == 1), 0.5, "dominance"),
    "overdominant, 0.2 SD": (lambda x, z: z + 0.2 * (x == 1), 0.05, "dominance"),
    "spread only, 7.5% a copy": (lambda x, z: z * 1.075**x, 0.3, "spread"),
    "spread only, 15% a copy": (lambda x, z: z * 1.15**x, 0.05, "spread"),
    "spread of the heterozygotes, 10%": (lambda x, z: z * 1.1 ** (x == 1), 0.3, "spread"),
    "spread of the rare homozygotes, 17%": (lambda x, z: z * 1.17 ** (x == 2), 0.3, "spread"),
    "additive on the log of a log-normal": (lambda x, z: np.exp(z + 0.09 * x), 0.3, "additive"),
    "shift of a log-normal, 0.06 a copy": (lambda x, z: np.exp(z) + 0.06 * x, 0.3, "additive"),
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


def report_scans(title: str, scans: Iterator[Any], *, by_count: bool) -> bool:
    classes = [*COUNTS * by_count, (5, N + 1)]
    rounds = []
    for scan in scans:
        copies = scan.n_1 + 2 * np.minimum(scan.n_0, scan.n_2)
        rounds.append(
            [rejections(scan, (least <= copies) & (copies < end)) for least, end in classes]
        )
    spans = (f"{least} to {end - 1}" if end <= N else f"{least} or more" for least, end in classes)
    held = [report([each[k] for each in rounds], title, span) for k, span in enumerate(spans)]
    return all(held)


def null_table(folder: Path, variants: int) -> bool:
    """The genotypes are drawn once, and each round has a new trait."""
    print_levels("trait", "minor allele count")
    block = min(variants // 10, 100_000)
    path = write_bed(folder / "null.bed", block)
    held = []
    for name, trait in TRAITS.items():
        scans = (ds.gwas(path, trait(rng.normal(size=N))) for _ in range(variants // block))
        held.append(report_scans(name, scans, by_count=True))

    block, rounds = block // 3, range(variants // block)
    path = write_bed(folder / "sites.bed", block, scale=0.2 + 0.8 * SITE)
    for name, trait in TRAITS.items():
        noises = (rng.normal(0.5 * SITE, 1 + 0.5 * SITE) for _ in rounds)
        scans = (ds.gwas(path, trait(z), strata=SITE) for z in noises)
        held.append(report_scans(f"{name}, confounded strata", scans, by_count=False))
    z = np.sort(rng.normal(size=N))
    path = write_bed(folder / "lost.bed", block, missing=0.5 * (z > z[-N // 20]))
    for name, trait in TRAITS.items():
        # Shuffling within the top 5% and within the rest keeps what is lost.
        parts = np.split(z, [1 - N // 20])
        noises = (np.concatenate([rng.permutation(part) for part in parts]) for _ in rounds)
        scans = (ds.gwas(path, trait(noise)) for noise in noises)
        held.append(report_scans(f"{name}, half the top 5% uncalled", scans, by_count=False))
    return all(held)


def specialists(x: Array, y: Array) -> list[float]:
    """Least squares, also on normal scores; the genotypic test; and Levene's about the median."""
    groups = [y[x == copies] for copies in np.unique(x)]
    scores = stats.norm.ppf((stats.rankdata(y) - 0.5) / len(y))
    lines = [stats.linregress(x, each).pvalue for each in (y, scores)]
    return [*lines, stats.f_oneway(*groups).pvalue, stats.levene(*groups).pvalue]


def power_table(repeats: int) -> None:
    others = "least squares", "rank-normal", "genotypic", "Levene"
    print_header("effect", "allele frequency", "P", "P_DCOV", *others, "EFFECT as expected")
    for name, (effect, frequency, kind) in EFFECTS.items():
        p, kinds = [], []
        for _ in range(repeats):
            x = draw(frequency)
            scan = ds.gwas(x[:, None], y := effect(x, rng.normal(size=N)).astype(float))
            p.append([scan.pvalue[0], scan.dcov_pvalue[0], *specialists(x, y)])
            kinds += [scan.effect[0] == kind] * int(scan.pvalue[0] <= 5e-8)
        shares = *np.mean(np.array(p) <= 5e-8, axis=0), np.mean(kinds)
        print_row(name, frequency, *(f"{share:.0%}" for share in shares))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--variants", type=int, default=11_000_000, help="null ones for each trait")
    parser.add_argument("--repeats", type=int, default=1000, help="for each kind of effect")
    args = parser.parse_args()
    warnings.filterwarnings("ignore", "the genomic inflation")
    print_setting()
    with TemporaryDirectory() as folder:
        held = not args.variants or null_table(Path(folder), args.variants)
    if args.repeats:
        power_table(args.repeats)
    sys.exit(0 if held else "a rejection rate is above its limit")


if __name__ == "__main__":
    main()
