"""How often a scan rejects null variants that are imputed with an R² of 0.3 to 0.9."""

import sys
from types import SimpleNamespace
from typing import Any

import numpy as np

from depstat._gwas.chromosomes import ChromosomeSet
from depstat._gwas.formats.source import DOSAGE_UNIT, NO_DOSAGE, Block, variant_columns
from depstat._gwas.samples.traits import Trait
from depstat._gwas.scanner import Scanner, Settings
from scan_levels import Array, print_levels, rejections, report

SAMPLES, VARIANTS, ROUNDS = 4000, 5000, 60


def imputed(rng: np.random.Generator, frequencies: Array, r2: Array, count: int) -> Array:
    """The expected copies and the chances of a heterozygote, by variant, side and sample.

    Each haplotype's chance of the allele is drawn from the beta law with this mean and R².
    """
    size = (1 / r2 - 1)[:, None]
    f = frequencies[:, None]
    a, b = rng.beta(f * size, (1 - f) * size, (2, len(f), count))
    return np.stack([a + b, a + b - 2 * a * b], axis=1)


def encoded(sides: Array) -> Array:
    return np.where(np.isnan(sides), NO_DOSAGE, np.rint(sides * DOSAGE_UNIT)).astype(np.uint16)


def scan(
    calls: Array,
    values: Array,
    covariates: Array | None = None,
    strata: Array | None = None,
    **filters: float,
) -> Any:
    """The rows of one block, which no format has to hold."""
    none = np.zeros(len(values), np.intp)
    trait = Trait(
        "y",
        values,
        none if strata is None else strata,
        none,
        {},
        [],
        np.empty((len(values), 0)) if covariates is None else covariates,
        is_binary=set(values[values == values]) == {0, 1},
    )
    settings = Settings(0, 1, 1, ChromosomeSet(22), 2, "omnibus", 3, **filters, has_dosages=True)
    blank = [""] * len(calls)
    block = Block(variant_columns(blank, range(len(calls)), blank, blank, blank), calls)
    return Scanner([trait], settings).rows(block, 2)[0]


TRAITS = {
    "normal": lambda rng, age: rng.normal(size=SAMPLES) + age,
    "log-normal": lambda rng, age: np.exp(rng.normal(size=SAMPLES) + age / 2),
    "1% cases": lambda rng, age: 1.0 * (rng.normal(size=SAMPLES) + age / 2 > 2.6),
}


def main() -> None:
    rng = np.random.default_rng(0)
    print_levels("trait", "MAF", "file has")
    holds = True
    for low, high in ((0.002, 0.02), (0.02, 0.5)):
        frequencies = np.exp(rng.uniform(np.log(low), np.log(high), VARIANTS))
        calls = encoded(imputed(rng, frequencies, rng.uniform(0.3, 0.9, VARIANTS), SAMPLES))
        for name, draw in TRAITS.items():
            for sides, kind in ((2, "probabilities"), (1, "dosages")):
                rounds = []
                for number in range(ROUNDS):
                    age = rng.normal(size=SAMPLES)
                    # Every other round has a covariate, which the trait follows.
                    covariates = age[:, None] if number % 2 else None
                    rows = scan(calls[:, :sides].copy(), draw(rng, age), covariates)
                    rounds.append(rejections(SimpleNamespace(to_dict=rows.copy)))
                holds &= report(rounds, name, f"{low:.1%} to {high:.0%}", kind)
    sys.exit(not holds)


if __name__ == "__main__":
    main()
