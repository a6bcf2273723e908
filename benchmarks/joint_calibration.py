"""How often a joint scan rejects null variants, and its power beside MANOVA."""

import argparse
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

import depstat as ds
from gwas_calibration import SITE, N, draw, rng, write_bed
from scan_levels import print_levels, rejections, report
from timing import print_header, print_row, print_setting

Array = NDArray[Any]


def mixed(z: Array) -> Array:
    """By turns skewed, 2% cases, normal, and counts."""
    kinds = np.exp, lambda z: z > np.quantile(z, 0.98), np.positive, lambda z: np.floor(z.clip(0))
    return np.array([kinds[k % 4](row) for k, row in enumerate(z)], float)


TRAITS: dict[str, Callable[[Array], Array]] = {
    "normal": lambda z: z,
    "log-normal": np.exp,
    "1% cases": lambda z: z > np.quantile(z, 0.99, axis=1, keepdims=True),
    "mixed": mixed,
}
NULLS = (
    *((name, count, False) for name in TRAITS for count in (2, 5)),
    ("normal", 20, False),
    ("mixed", 20, False),
    *((name, 3, True) for name in TRAITS),
)


def noise(count: int, correlation: Any = 0.4) -> Array:
    shared, *own = rng.normal(size=(count + 1, N))
    return np.asarray(np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * np.array(own))


def scan(genotypes: Any, traits: Array, **options: Any) -> Any:
    return ds.gwas(genotypes, traits.T.astype(float), joint=True, **options)


def null_table(folder: Path, variants: int) -> bool:
    """Confounded sites differ in allele frequency, and in mean, spread and correlation."""
    print_levels("traits", "number", "inflation")
    block, held = min(variants // 4, 50_000), []
    plain = write_bed(folder / "null.bed", block)
    sites = write_bed(folder / "sites.bed", block, scale=0.2 + 0.8 * SITE)
    for name, count, is_confounded in NULLS:
        scans = []
        for _ in range(variants // block if count < 20 else 2):
            if is_confounded:
                age = rng.normal(size=N) + SITE
                z = 0.5 * age + (1 + 0.5 * SITE) * noise(count, 0.2 + 0.4 * SITE)
                found = scan(sites, TRAITS[name](z), strata=SITE, covariates=age)
            else:
                found = scan(plain, TRAITS[name](noise(count)))
            scans.append((rejections(found), found.inflation))
        rounds, factors = zip(*scans, strict=True)
        title, factor = name + ", confounded" * is_confounded, np.mean(factors)
        held.append(report(rounds, title, str(count), f"{factor:.2f}") and factor <= 1.1)
    return all(held)


def manova(x: Array, traits: Array) -> float:
    """With one predictor, all its tests are the F test of the reverse regression."""
    x, traits = x - x.mean(), traits - traits.mean(axis=1, keepdims=True)
    scores, count = traits @ x, len(traits)
    r2 = scores @ np.linalg.solve(traits @ traits.T, scores) / (x @ x)
    return float(
        stats.f.sf(r2 / (1 - r2) * (len(x) - count - 1) / count, count, len(x) - count - 1)
    )


def power_row(
    title: str, frequency: float, repeats: int, traits_of: Callable[[Array], Array]
) -> None:
    p = []
    for _ in range(repeats):
        traits = traits_of(x := draw(frequency))
        found = scan(x[:, None], traits)
        p.append(
            [found.pvalue[0], found.additive_pvalue[0], found.spread_pvalue[0], manova(x, traits)]
        )
    shares = (f"{share:.0%}" for share in np.mean(np.array(p) <= 5e-8, axis=0))
    print_row(title, len(traits), frequency, *shares)


def power_table(repeats: int) -> None:
    print_header("effect", "traits", "allele frequency", "P", "P_ADD", "P_SPREAD", "MANOVA")
    for count, frequency in ((2, 0.3), (5, 0.3), (20, 0.3), (5, 0.005)):
        for title, signs in (
            ("the same", np.ones(count)),
            ("opposite", (-1.0) ** np.arange(count)),
        ):
            # As large as gives MANOVA about 60%.
            length = signs @ np.linalg.solve(0.4 + 0.6 * np.eye(count), signs)
            wanted = 1.06 * stats.chi2.isf(5e-8, count) - count + 1
            shifts = signs * np.sqrt(wanted / (2 * N * frequency * (1 - frequency) * length))
            power_row(
                f"shifts with {title} signs",
                frequency,
                repeats,
                lambda x, shifts=shifts: noise(len(shifts)) + np.outer(shifts, x),  # type: ignore[misc]
            )
    power_row("correlation only, 0.1 a copy", 0.3, repeats, lambda x: noise(2, 0.2 + 0.1 * x))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--variants", type=int, default=60_000, help="null ones for each row")
    parser.add_argument("--repeats", type=int, default=60, help="for each kind of effect")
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
