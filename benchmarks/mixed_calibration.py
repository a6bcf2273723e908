"""The level of default scans of related samples.

Traits come from the odd chromosomes, and the even ones are tested. In the simulated cohorts those
are other variants than the model's, and rarer ones.
"""

import argparse
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import stats

import depstat as ds
from relatives import TRAITS, Cohort, mice, populations, sibships, unequal_spreads
from scan_levels import COLUMNS, Array
from timing import print_header, print_row

SAMPLES, MODEL_VARIANTS, TESTED_VARIANTS = 4000, 8000, 60_000
LEVEL = 1e-4


def null_pvalues(cohort: Cohort, tested: Cohort, trait: Array) -> Array:
    """A row for each of COLUMNS, and last the minor allele frequencies."""
    model = ds.fit_model(cohort.counts, trait, chromosomes=cohort.chromosomes)
    rows = ds.gwas(tested.counts, trait, chromosomes=tested.chromosomes, model=model).to_dict()
    return np.array([*map(rows.get, COLUMNS), 0.5 - abs(rows["A1_FREQ"] - 0.5)])


def inflation(p: Array) -> float:
    return float(stats.chi2.isf(np.nanmedian(p), 1) / stats.chi2.median(1))


def report(rounds: list[Array], *titles: str) -> bool:
    """Prints each p-value's inflation at common variants, and its rejections over nominal."""
    *columns, frequencies = np.hstack(rounds)
    cells, holds = [], True
    for k, p in enumerate(columns):
        if not (expected := LEVEL * np.count_nonzero(p == p)):
            cells.append("")
            continue
        # A round's variants share a trait, and may be linked.
        found = [np.count_nonzero(own[k] <= LEVEL) for own in rounds]
        error = np.sqrt(max(expected, len(found) * np.var(found)))
        factor = inflation(p[frequencies >= 0.05])
        is_high = factor > 1.1 or sum(found) > 2 * expected + 2 * error
        cells.append(f"{factor:.2f}, {sum(found) / expected:.1f}" + "!" * int(is_high))
        holds &= not is_high
    print_row(*titles, f"{np.count_nonzero(columns[0] == columns[0]):,}", *cells)
    return holds


def studies() -> Iterator[tuple[str, Cohort, Cohort, dict[str, Callable[..., Array]], int]]:
    """Last comes how many times the usual rounds each takes."""

    def drawn(kind: Callable[..., Cohort], **options: Any) -> tuple[Cohort, Cohort]:
        tested = kind(2, SAMPLES, 2 * TESTED_VARIANTS, 0.005, **options)
        return kind(1, SAMPLES, MODEL_VARIANTS, **options), tested.where(
            tested.chromosomes % 2 == 0
        )

    if os.environ.get("DEPSTAT_DATA"):
        cohort = mice()
        yield "mice", cohort, cohort.where(cohort.chromosomes % 2 == 0), TRAITS, 5
    yield "sibships", *drawn(sibships), TRAITS, 1
    yield "three populations", *drawn(populations), TRAITS, 1
    yield "two populations", *drawn(populations, count=2), {"spreads 1, 1.3": unequal_spreads}, 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=8, help="traits of each kind")
    parser.add_argument("--only", default="", help="a part of a cohort's and trait's name")
    args = parser.parse_args()
    warnings.filterwarnings("ignore", "the genomic inflation")
    print_header("cohort", "trait", "tests", *COLUMNS)
    holds = True
    for title, cohort, tested, traits, times in studies():
        for name, draw in traits.items():
            if args.only in f"{title} {name}":
                rngs = map(np.random.default_rng, range(times * args.rounds))
                rounds = [null_pvalues(cohort, tested, draw(rng, cohort)) for rng in rngs]
                holds &= report(rounds, title, name)
    sys.exit(0 if holds else "a rejection rate is above its limit")


if __name__ == "__main__":
    main()
