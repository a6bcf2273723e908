"""Simulated cohorts of relatives and of populations, and polygenic traits in them."""

import gzip
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from scan_levels import Array

CHROMOSOMES = 20


@dataclass(frozen=True)
class Cohort:
    #: Allele counts, with a column for each variant, and each one's chromosome.
    counts: Array
    chromosomes: Array
    populations: Array | None = None

    def where(self, chosen: Array) -> "Cohort":
        counts = np.asfortranarray(self.counts[:, chosen])
        return Cohort(counts, self.chromosomes[chosen], self.populations)


def _frequencies(rng: np.random.Generator, variants: int, least: float) -> Array:
    return np.exp(rng.uniform(np.log(least), np.log(0.5), (variants, 1))).astype(np.float32)


def _numbers(variants: int) -> Array:
    return 1 + np.arange(variants) * CHROMOSOMES // variants


def sibships(seed: int, samples: int, variants: int, least: float = 0.05, size: int = 4) -> Cohort:
    """Every seed has the same families and crossovers, three on each chromosome."""
    rng, stretches = np.random.default_rng(seed), 4 * CHROMOSOMES
    switches = np.random.default_rng(0).random((CHROMOSOMES, 4, 2, samples))
    switches = switches < np.array([0.5, 0.25, 0.25, 0.25])[:, None, None]
    strands = (np.cumsum(switches, axis=1) % 2).reshape(stretches, 2, samples)
    parents = 4 * (np.arange(samples) // size) + np.array([[0], [2]])
    counts = np.empty((variants, samples), np.int8)
    for own, strand in zip(np.array_split(counts, stretches), strands, strict=True):
        draws = rng.random((len(own), parents.max() + 2), np.float32)
        alleles = (draws < _frequencies(rng, len(own), least)).view(np.int8)
        own[:] = sum(alleles.take(places, axis=1) for places in parents + strand)
    stretch = np.concatenate(
        [np.full(len(own), k) for k, own in enumerate(np.array_split(counts, stretches))]
    )
    return Cohort(counts.T, 1 + stretch // 4)


def populations(
    seed: int, samples: int, variants: int, least: float = 0.05, count: int = 3, fst: float = 0.1
) -> Cohort:
    """Of unequal sizes, by Balding and Nichols's model."""
    rng = np.random.default_rng(seed)
    labels = (count * (np.arange(samples) / samples) ** 1.5).astype(int)
    shared, size = _frequencies(rng, variants, least), 1 / fst - 1
    frequencies = rng.beta(shared * size, (1 - shared) * size, (variants, count)).astype(np.float32)
    counts = np.empty((variants, samples), np.int8)
    for first in range(0, variants, 1000):
        f = frequencies[first : first + 1000].take(labels, axis=1)
        u = rng.random(f.shape, np.float32)
        counts[first : first + 1000] = (u < f * f).view(np.int8) + (u < f * (2 - f))
    return Cohort(counts.T, _numbers(variants), labels)


def mouse_file(suffix: str) -> bytes:
    folder = Path(os.environ["DEPSTAT_DATA"]) / "mouse_hs1940"
    return gzip.decompress((folder / f"mouse_hs1940.{suffix}.gz").read_bytes())


def mice() -> Cohort:
    chromosomes = np.array([int(line.split()[0]) for line in mouse_file("bim").splitlines()])
    packed = np.frombuffer(mouse_file("bed")[3:], np.uint8).reshape(len(chromosomes), -1, 1)
    counts = np.array([2, -1, 1, 0], np.int8)[packed >> np.uint8([0, 2, 4, 6]) & 3]
    return Cohort(counts.reshape(len(chromosomes), -1).T, chromosomes)


def polygenic(rng: np.random.Generator, cohort: Cohort, *, is_dominance: bool = False) -> Array:
    """A standardised sum over 1,000 variants of the odd chromosomes."""
    counts = cohort.counts[:, rng.choice(np.flatnonzero(cohort.chromosomes % 2), 1000)]
    terms = counts - counts.mean(axis=0, dtype=np.float32)
    terms /= terms.std(axis=0) + 1e-9
    if is_dominance:
        both = (counts == 1) - np.mean(counts == 1, axis=0, dtype=np.float32)
        terms = both - terms * np.mean(both * terms, axis=0)
    total = terms @ rng.normal(size=1000).astype(np.float32)
    return np.asarray(total / total.std(), float)


def normal(rng: np.random.Generator, cohort: Cohort) -> Array:
    return (polygenic(rng, cohort) + rng.normal(size=len(cohort.counts))) / np.sqrt(2)


def cases(share: float) -> Callable[[np.random.Generator, Cohort], Array]:
    def draw(rng: np.random.Generator, cohort: Cohort) -> Array:
        liability = normal(rng, cohort)
        return 1.0 * (liability > np.quantile(liability, 1 - share))

    return draw


def unequal_spreads(rng: np.random.Generator, cohort: Cohort) -> Array:
    """It has lost each population's mean, as by principal components."""
    trait, labels = normal(rng, cohort), cohort.populations
    trait -= (np.bincount(labels, trait) / np.bincount(labels))[labels]
    return trait * np.where(labels, 1.3, 1)


TRAITS: dict[str, Callable[[np.random.Generator, Cohort], Array]] = {
    "normal": normal,
    "log-normal": lambda rng, cohort: np.exp(normal(rng, cohort)),
    "30% cases": cases(0.3),
    "3% cases": cases(0.03),
    "dominance": lambda rng, own: normal(rng, own) + 0.6 * polygenic(rng, own, is_dominance=True),
    "spread": lambda rng, cohort: normal(rng, cohort) * np.exp(0.3 * polygenic(rng, cohort)),
}
