"""How often null sets of variants are rejected, and the power beside burden tests and SKAT."""

import argparse
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from bed_reader import create_bed
from numpy.typing import NDArray
from scipy import optimize, stats

import depstat as ds
from scan_levels import print_levels, rejections, report
from timing import print_header, print_row, print_setting

Array = NDArray[Any]

N = 5000
COLUMNS = ("P", "P_DCOV", "P_SKAT", "P_BURDEN")
EXOME_WIDE = 2.5e-6
SITE = np.arange(N) % 2

rng = np.random.default_rng(0)

TRAITS: dict[str, Callable[[Array], Array]] = {
    "log-normal": np.exp,
    "90% zeros": lambda z: np.exp(z) * (z > np.quantile(z, 0.9)),
    "1% cases": lambda z: z > np.quantile(z, 0.99),
}
#: The most variants in a set and copies of one, and the chance that it is linked to the last.
KINDS = {"ultra-rare": (60, 4, 0), "rare": (40, 200, 0), "rare, with LD": (40, 200, 0.7)}


def variants(count: int, most: int, linked: float, n: int = N, share: Any = 1) -> Iterator[Array]:
    """`share` is the part of its alleles that each sample keeps."""
    own = np.empty(0, np.intp)
    for _ in range(count):
        if len(own) and rng.random() < linked:
            own = np.append(
                own[rng.random(len(own)) < 0.8], rng.integers(2 * n, size=len(own) // 5)
            )
        else:
            own = rng.integers(2 * n, size=int((most + 1) ** rng.random()))
            own = own[rng.random(len(own)) < np.broadcast_to(share, n)[own // 2]]
        yield np.bincount(np.unique(own) // 2, minlength=n).astype(np.int8)


def write_sets(path: Path, sizes: Array, *kind: Any, n: int = N, share: Any = 1) -> dict[str, Any]:
    ids = np.arange(sizes.sum()).astype(str)
    with create_bed(path, n, len(ids), properties={"sid": ids}, num_threads=1) as bed:
        for size in sizes:
            for counts in variants(size, *kind, n=n, share=share):  # type: ignore[misc]
                bed.write(counts)
    return {f"set{k}": own for k, own in enumerate(np.split(ids, np.cumsum(sizes)[:-1]))}


def report_scans(scans: Iterator[Any], *titles: str) -> bool:
    rounds, factors = zip(
        *((rejections(s, columns=COLUMNS), s.inflation) for s in scans), strict=True
    )
    return report(rounds, *titles, f"{np.mean(factors):.2f}") and bool(np.mean(factors) <= 1.1)


def null_table(path: Path, count: int) -> bool:
    """The genotypes are drawn once, and each round has a new trait."""
    print_levels("sets", "trait", "inflation", columns=COLUMNS)
    size, held = min(count // 4, 1000), []
    cases = [(name, kind, False) for name, kind in KINDS.items()]
    for title, (most, *kind), is_confounded in [*cases, ("rare, confounded", KINDS["rare"], True)]:
        share = 0.2 + 0.8 * SITE if is_confounded else 1
        sets = write_sets(path, rng.integers(1, most, size), *kind, share=share)
        age = rng.normal(size=N) + SITE
        given = {"strata": SITE, "covariates": age} if is_confounded else {}
        mean, spread = (0.5 * age, 1 + 0.5 * SITE) if is_confounded else (0, 1)
        for name, trait in TRAITS.items():
            noises = (rng.normal(mean, spread, N) for _ in range(count // size))
            scans = (ds.gwas(path, trait(z), sets=sets, **given) for z in noises)  # type: ignore[arg-type]
            held.append(report_scans(scans, title, name))
    return all(held)


def chi_squares_tail(weights: Array, x: float) -> float:
    """By the saddlepoint (Kuonen 1999)."""
    weights, x = weights / weights.max(), x / weights.max()
    if x < 1.1 * weights.sum():
        return 1.0
    s = optimize.brentq(lambda s: np.sum(weights / (1 - 2 * s * weights)) - x, 0, 0.5 - 1e-12)
    w = np.sqrt(2 * s * x + np.log1p(-2 * s * weights).sum())
    v = s * np.sqrt(2 * np.sum((weights / (1 - 2 * s * weights)) ** 2))
    return float(stats.norm.sf(w + np.log(v / w) / w))


def specialists(counts: Array, y: Array) -> list[float]:
    """The burden test and SKAT, with weights from Beta(1, 25)."""
    rows = counts * stats.beta.pdf(counts.mean(axis=1, keepdims=True) / 2, 1, 25)
    rows -= rows.mean(axis=1, keepdims=True)
    scores, covariance = rows @ y, rows @ rows.T * y.var(ddof=1)
    skat = chi_squares_tail(np.linalg.eigvalsh(covariance), scores @ scores)
    return [stats.chi2.sf(scores.sum() ** 2 / covariance.sum(), 1), skat]


def among_few_cases(counts: Array, y: Array, draws: int = 3000) -> list[float]:
    """The same tests with exact tails, by importance sampling from raised risks of carriers."""
    rows = counts * stats.beta.pdf(counts.mean(axis=1, keepdims=True) / 2, 1, 25)
    own, risk = rows[:, rows.any(axis=0)], y.mean()
    of_one = [tilt * (row > 0) for row in own for tilt in (1.5, 2.5, 4)]
    of_all = [tilt * own.sum(axis=0) / 25 for tilt in (0, 0.8, 1.2, 1.6)]
    tilts = np.array(of_one + 20 * of_all)
    totals = 1 + risk * np.expm1(tilts)
    risks = (risk * np.exp(tilts) / totals)[rng.integers(len(tilts), size=draws)]
    cases = 1.0 * (rng.random(risks.shape) < risks)
    ratios = np.exp(cases @ tilts.T - np.log(totals).sum(axis=1)).mean(axis=1)
    every = cases.sum(axis=1) + rng.binomial(len(y) - own.shape[1], risk, draws)
    scores = np.vstack([rows @ (y - risk), cases @ own.T - np.outer(every, rows.mean(axis=1))])
    each = scores.sum(axis=1) ** 2, np.sum(scores**2, axis=1)
    return [np.mean((squares[1:] >= squares[0]) / ratios) for squares in each]


def power_table(repeats: int) -> None:
    print_header("trait", "causal", "signs", *COLUMNS, "burden", "SKAT")
    for name, trait, scale, peers in (
        ("normal", np.positive, 1, specialists),
        ("50% cases", lambda z: z > 0, 1.35, specialists),
        ("1% cases", TRAITS["1% cases"], 2.6, among_few_cases),
    ):
        for share, is_mixed, size in ((1, False, 0.08), (0.3, False, 0.22), (1, True, 0.13)):
            p = []
            for _ in range(repeats):
                counts = np.array([x for x in variants(30, 100, 0) if x.any()])
                effects = scale * size * -np.log10(counts.mean(axis=1) / 2)
                effects *= rng.permutation(len(counts)) < share * len(counts)
                effects *= rng.choice([-1, 1], len(counts)) if is_mixed else 1
                y = trait(effects @ counts + rng.normal(size=N)).astype(float)
                row = ds.gwas(counts.T, y, sets={"gene": range(len(counts))}).to_dict()
                p.append([*(row[column][0] for column in COLUMNS), *peers(counts, y)])
            shares = (f"{share:.0%}" for share in np.mean(np.array(p) <= EXOME_WIDE, axis=0))
            print_row(name, f"{share:.0%}", "either" if is_mixed else "the same", *shares)


def time_table(path: Path) -> None:
    n = 100_000
    print_header("sets", "variants in each", "trait", "CPU seconds")
    for count, size in ((1, 100), (500, 100), (1, 2000), (1, 8000)):
        sets = write_sets(path, np.full(count, size), 1000, 0.1, n=n)
        for name in ("log-normal", "1% cases"):
            y, covariates = TRAITS[name](rng.normal(size=n)), rng.normal(size=(n, 10))
            start = time.process_time()
            ds.gwas(path, y, sets=sets, covariates=covariates, n_threads=1)
            print_row(count, size, name, f"{time.process_time() - start:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=12_000, help="null ones for each row")
    parser.add_argument("--repeats", type=int, default=200, help="for each kind of effect")
    parser.add_argument("--time", action="store_true", help="time 100,000 samples too")
    args = parser.parse_args()
    warnings.filterwarnings("ignore", "the sets' inflation")
    print_setting()
    with TemporaryDirectory() as folder:
        held = not args.sets or null_table(Path(folder) / "null.bed", args.sets)
        if args.time:
            time_table(Path(folder) / "exome.bed")
    if args.repeats:
        power_table(args.repeats)
    sys.exit(0 if held else "a rejection rate is above its limit")


if __name__ == "__main__":
    main()
