"""Products with the additive and the dominance relationships of some samples.

With X the standardised allele counts of m variants, K = X'X / m. D is the same of what the counts
leave of the heterozygotes. Neither is formed: a product takes two passes over the genotypes.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import compress

import numpy as np

from ..._runtime.native import core
from ..._runtime.options import Array, Doubles
from ..._runtime.resources import result_room
from ..chromosomes import ChromosomeSet
from ..formats.source import Block
from ..model.design import Design

#: The genotypes take two bits each, and at most so many bytes.
MAX_VARIANTS, MAX_BYTES = 100_000, 2**32
#: Fewer tell too little of who is related.
MIN_VARIANTS = 1000
#: A variant must be this common, and this well called.
MIN_FREQUENCY, MIN_COUNT, MAX_MISSING = 0.01, 10, 0.1
#: With fewer of a genotype, a few samples would carry all of a variant's dominance.
MIN_HOMOZYGOTES = 10
#: More chromosomes, such as scaffolds, are left out in runs.
MAX_GROUPS = 32

#: Gives at most so many variants, spread evenly.
Thinned = Callable[[int], Iterable[Block]]


class NoKinshipError(ValueError):
    """The genotypes cannot support a model."""


def _hard_calls(block: Block, count: int) -> Array:
    if block.calls.ndim == 2:
        return block.calls
    return core.pack_genotypes(np.rint(block.copies(count)).T, 1)


def _added(
    panel: core.Panel, blocks: Iterable[Block], chromosomes: ChromosomeSet, used: int, count: int
) -> Iterator[tuple[list[str], Doubles]]:
    """The chromosomes of the variants that the panel takes, and their counts of the genotypes."""
    kind = "haploid" if chromosomes.is_haploid else "autosome"
    for block in blocks:
        codes = block.variants["CHROM"]
        names = {code: chromosomes.name(code) for code in set(codes)}
        # Chromosome 0 holds variants of unknown place.
        fit = {code for code, name in names.items() if name and chromosomes.kind(code) == kind}
        usable = np.array([code in fit for code in codes])
        for skipped in block.skipped.values():
            usable &= ~skipped
        calls = _hard_calls(block, count)
        least = max(MIN_COUNT, 2 * MIN_FREQUENCY * used)
        counts = panel.add(calls if usable.all() else calls[usable], least, MAX_MISSING * used)
        taken = counts.sum(axis=1) > 0
        yield [names[code] for code in compress(compress(codes, usable), taken)], counts[taken]


def _groups(names: list[str]) -> dict[str, int]:
    """Consecutive chromosomes, in groups of about equally many variants if they are too many."""
    starts = {name: place for place, name in reversed(list(enumerate(names)))}
    order = sorted(starts, key=starts.__getitem__)
    if len(order) <= MAX_GROUPS:
        return {name: k for k, name in enumerate(order)}
    runs = [starts[name] * MAX_GROUPS // len(names) for name in order]
    return dict(zip(order, np.unique(runs, return_inverse=True)[1].tolist(), strict=True))


class Kinship:
    def __init__(
        self, thinned: Thinned, design: Design, genotyped: int, names: ChromosomeSet, threads: int
    ) -> None:
        self.design, self._threads, self.size = design, threads, len(design.samples)
        most = min(MAX_VARIANTS, 4 * MAX_BYTES // self.size)

        def read(count: int) -> tuple[core.Panel, list[str], Doubles]:
            panel, chromosomes, counts = (
                core.Panel(design.samples.astype(np.uint32), genotyped),
                [],
                [],
            )
            for own, found in _added(panel, thinned(count), names, self.size, genotyped):
                chromosomes += own
                counts.append(found)
                if len(chromosomes) * self.size / 4 > result_room():
                    raise MemoryError("the mixed model's genotypes take over half of the memory")
                if len(chromosomes) > 1.2 * most:
                    break
            return panel, chromosomes, np.vstack([np.empty((0, 3)), *counts])

        # Most variants of an imputed genome are too rare.
        share = len(read(MIN_VARIANTS)[1]) / MIN_VARIANTS
        self._panel, chromosomes, counts = read(int(most / max(share, 0.1)))
        self.groups = _groups(chromosomes)
        if len(self.groups) < 2 or len(chromosomes) < MIN_VARIANTS:
            raise NoKinshipError(
                f"a mixed model needs {MIN_VARIANTS:,} common variants on two autosomes or more, "
                f"and these genotypes have {len(chromosomes):,} on {len(self.groups)}"
            )
        #: Each variant's, and the number that stands for none.
        self.group = np.array([self.groups[name] for name in chromosomes])
        self.whole = int(self.group.max()) + 1
        self._members = [np.flatnonzero(self.group == k) for k in range(self.whole + 1)]

        _, one, two = counts.T / self.size
        mean = one + 2 * two
        variance = one + 4 * two - mean**2
        self._slopes = one * (1 - mean) / variance
        left = one * (1 - one) - self._slopes**2 * variance
        has_dominance = counts.min(axis=1) >= MIN_HOMOZYGOTES
        #: For each side, the inverse of each variant's variance.
        self._precisions = np.array([1 / variance, has_dominance / left.clip(1e-12)])
        sizes = np.array(
            [np.bincount(self.group, own > 0, self.whole + 1) for own in self._precisions]
        )
        #: And for each group that is left out, the number of variants that stay.
        self._kept = (sizes.sum(axis=1, keepdims=True) - sizes).clip(1)

    def _combined(self, additive: Doubles, dominance: Doubles | None) -> Doubles:
        """Sums of the variants' two sides with these factors."""
        count = len(additive)
        if dominance is not None:
            additive = np.vstack([additive - self._slopes * dominance, dominance])
        sums = self._panel.sum_over_variants(additive, count, self._threads)
        return self.design.cleared(sums if dominance is None else sums[:count] + sums[count:])

    def times(
        self, rows: Doubles, additive: float, dominance: float, left_out: Array | None = None
    ) -> Doubles:
        """With that much of K and of D, each row's without its group. The design is cleared."""
        groups = np.full(len(rows), self.whole) if left_out is None else left_out
        sums = self._panel.sum_over_samples(rows, 2 if dominance else 1, self._threads)
        if dominance:
            sums[1] -= self._slopes * sums[0]
        for side, (own, share) in enumerate(zip(sums, (additive, dominance), strict=False)):
            for row, group in zip(own, groups, strict=True):
                row *= self._precisions[side] * (share / self._kept[side, group])
                row[self._members[group]] = 0
        return self._combined(sums[0], sums[1] if dominance else None)

    def shares(self, rows: Doubles) -> Doubles:
        """For each row, each group's part in its product with K and itself."""
        squares = self._panel.sum_over_samples(rows, 1, self._threads)[0] ** 2 * self._precisions[0]
        return np.array([np.bincount(self.group, own) / own.sum() for own in squares])

    def typical(self, groups: Array, rng: np.random.Generator) -> Doubles:
        """For each side and each of `groups`, a sum of its variants with random signs.

        A quadratic form of that estimates the mean one of those variants.
        """
        signs = rng.choice([-1.0, 1.0], (len(groups), len(self.group)))
        factors = signs * (self.group == groups[:, None]) * np.sqrt(self._precisions)[:, None]
        return np.array([self._combined(factors[0], None), self._combined(0 * signs, factors[1])])
