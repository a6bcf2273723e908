"""How often a scan with covariates rejects null variants, and its power beside the additive test.

In each case the genotypes and the trait both follow the covariates, and are independent given them.
The genotypes are drawn once, and each round has a new trait.
"""

import argparse
import sys
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import depstat as ds
from scan_levels import COLUMNS, print_levels, rejections, report
from timing import print_header, print_row, print_setting

Array = NDArray[Any]
Generator = np.random.Generator

N = 3000


class Cohort(NamedTuple):
    covariates: Array
    #: The allele frequencies of some variants, with a row for each sample.
    frequencies: Callable[[int], Array]
    trait: Callable[[], Array]
    inbreeding: Any = 0


def populations(
    rng: Generator, frequencies: list[float], spreads: list[float], blur: float = 0
) -> Cohort:
    label = np.arange(N) % len(spreads)
    return Cohort(
        (label + blur * rng.normal(size=N))[:, None],
        lambda _: np.array(frequencies)[label, None],
        lambda: rng.normal(0.5 * label, np.array(spreads)[label]),
    )


def few_cases(rng: Generator, count: int, contrast: float) -> Cohort:
    """One population has `contrast` times the other's risk and allele frequency."""
    label = np.arange(N) % 2
    scale = 2 * contrast**label / (1 + contrast)
    return Cohort(
        np.column_stack([label, rng.normal(size=N)]),
        lambda _: scale[:, None] * count / (2 * N),
        lambda: rng.random(N) < 0.01 * scale,
    )


def admixed(
    rng: Generator, least: float = 0.05, link: Callable[[Array], Array] = np.positive
) -> Cohort:
    """Five ancestries at an Fst of 0.1, and ten principal components of 5,000 other variants."""
    ancestry = rng.dirichlet(np.full(5, 0.3), N)

    def frequencies(count: int, least: float = least) -> Array:
        base = np.exp(rng.uniform(np.log(least), np.log(10 * least), count))
        return np.asarray(ancestry @ rng.beta(9 * base, 9 * (1 - base), (5, count)))

    markers = rng.binomial(2, frequencies(5000, 0.05)).astype(np.float32)
    markers -= markers.mean(axis=0)
    components = np.linalg.eigh(markers @ markers.T)[1][:, -10:]
    mean, spread = ancestry @ [0, 0.5, 1, 0, -0.5], ancestry @ [1, 1.5, 1, 0.8, 1.2]
    return Cohort(
        components,
        frequencies,
        lambda: link(rng.normal(mean, spread)),
    )


def gradient(rng: Generator) -> Cohort:
    z = rng.normal(size=N)
    return Cohort(
        z[:, None],
        lambda _: 1 / (1 + np.exp(1 - z[:, None])),
        lambda: rng.normal(np.sin(z), np.exp(0.4 * z)),
    )


def shapes(rng: Generator) -> Cohort:
    """The means and spreads agree, so no standardising makes the populations alike."""
    cohort = populations(rng, [0.1, 0.5], [1, 1])
    skewed = cohort.covariates[:, 0] == 1
    return cohort._replace(
        trait=lambda: np.where(skewed, rng.exponential(size=N) - 1, rng.normal(size=N))
    )


def steep_risk(rng: Generator) -> Cohort:
    z = rng.normal(size=N)
    risk = 1 / (1 + np.exp(5 - 2 * z))
    return Cohort(
        z[:, None],
        lambda _: 0.01 * np.exp(0.6 * z[:, None]),
        lambda: rng.random(N) < risk,
    )


def minority(rng: Generator, trait: Callable[[Array, Array], Array]) -> Cohort:
    """3% of the samples have all the copies, and stand apart on a principal component."""
    apart, z = np.arange(N) < 0.03 * N, rng.normal(size=N)
    covariates = np.column_stack([apart + 0.02 * rng.normal(size=N), z])
    return Cohort(covariates, lambda _: 0.05 * apart[:, None], lambda: trait(apart, z))


CASES: dict[str, Callable[[Generator], Cohort]] = {
    "A: two populations": lambda rng: populations(rng, [0.1, 0.5], [1, 1.5]),
    "B: three, linear in one covariate": lambda rng: populations(rng, [0.1, 0.5, 0.9], [1, 1.5, 1]),
    "C: three, not linear": lambda rng: populations(rng, [0.1, 0.5, 0.6], [1, 1.5, 1]),
    "C with a continuous covariate": lambda rng: populations(
        rng, [0.1, 0.5, 0.6], [1, 1.5, 1], 0.05
    ),
    "D: 1% cases, 50 copies": lambda rng: few_cases(rng, 50, 1),
    "D with four times the risk and frequency in half": lambda rng: few_cases(rng, 50, 4),
    "the same with 1,500 copies": lambda rng: few_cases(rng, 1500, 4),
    "admixed, 10 components": admixed,
    "admixed, rare variants": lambda rng: admixed(rng, 0.002),
    "admixed, log-normal trait": lambda rng: admixed(rng, link=np.exp),
    "A with inbreeding of 0.5 in one": lambda rng: populations(rng, [0.1, 0.5], [1, 1.5])._replace(
        inbreeding=0.5 * (np.arange(N) % 2)[:, None]
    ),
    "spread and frequency follow a covariate": gradient,
    "A with a skewed trait in one": shapes,
    "a rare disease whose risk is steep in a covariate": steep_risk,
    "variants private to a minority, ordinal trait": lambda rng: minority(
        rng, lambda apart, z: np.digitize(rng.normal(z, 1 + apart), [-2, -0.7, 0.7, 2])
    ),
    "variants private to a minority, counts": lambda rng: minority(
        rng, lambda apart, z: rng.poisson(np.exp(1.5 + apart + 0.4 * z))
    ),
}


def draw(cohort: Cohort, count: int, rng: Generator) -> Array:
    calls = np.empty((N, count), np.int8, order="F")
    for start in range(0, count, 2000):
        size = min(2000, count - start)
        f, u = cohort.frequencies(size), rng.random((N, size), np.float32)
        excess = cohort.inbreeding * f * (1 - f)
        calls[:, start : start + size] = (u < f * f + excess).astype(np.int8) + (
            u < f * (2 - f) - excess
        )
    return calls


def null_rounds(cohort: Cohort, calls: Array, rounds: int) -> list[Array]:
    """The mean test's P comes last."""
    traits = np.column_stack([cohort.trait() for _ in range(rounds)])
    omnibus, mean = (
        ds.gwas(calls, traits, covariates=cohort.covariates, test=test).values()
        for test in ("omnibus", "mean")
    )
    return [
        np.hstack([rejections(one), rejections(other, columns=["P"])])
        for one, other in zip(omnibus, mean, strict=True)
    ]


def null_table(tests: int, filters: list[str]) -> bool:
    print_levels("null case", columns=[*COLUMNS, "the mean test's P"])
    held, rounds = True, 100
    for seed, (name, make) in enumerate(CASES.items()):
        if not filters or any(word in name for word in filters):
            cohort = make(rng := np.random.default_rng(seed))
            held &= report(null_rounds(cohort, draw(cohort, tests // rounds, rng), rounds), name)
    return held


EFFECTS: dict[str, Callable[[Array, Array], Array]] = {
    "additive, 0.2 a copy": lambda x, y: y + 0.2 * x,
    "recessive, 0.5": lambda x, y: y + 0.5 * (x == 2),
    "overdominant, 0.3": lambda x, y: y + 0.3 * (x == 1),
    "spread only, 25% a copy": lambda x, y: y * 1.25**x,
}


def power_table(repeats: int) -> None:
    print_header("effect, admixed cohort", "omnibus", "mean test", "P_ADD")
    rng = np.random.default_rng(0)
    cohort = admixed(rng)
    cohort = cohort._replace(
        frequencies=lambda count, f=cohort.frequencies: f(count, 0.05) / 2 + 0.25
    )  # type: ignore[call-arg]
    for name, effect in EFFECTS.items():
        p = []
        for x in draw(cohort, repeats, rng).T:
            y = effect(x, cohort.trait())
            scans = [
                ds.gwas(x[:, None], y, covariates=cohort.covariates, test=t)
                for t in ("omnibus", "mean")
            ]
            p.append([scans[0].pvalue[0], scans[1].pvalue[0], scans[0].additive_pvalue[0]])
        print_row(name, *(f"{share:.0%}" for share in np.mean(np.array(p) <= 5e-8, axis=0)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filters", nargs="*", help="words in the names of the cases to run")
    parser.add_argument("--variants", type=int, default=2_000_000, help="null ones for each case")
    parser.add_argument("--repeats", type=int, default=200, help="for each kind of effect")
    args = parser.parse_args()
    warnings.filterwarnings("ignore", "the genomic inflation")
    print_setting()
    held = null_table(args.variants, args.filters)
    if args.repeats:
        power_table(args.repeats)
    sys.exit(0 if held else "a rejection rate is above its limit")


if __name__ == "__main__":
    main()
