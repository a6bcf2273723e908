"""Whether relatives or structure would inflate a scan, from a few variants of the whole genome."""

import numpy as np

from ..._runtime.options import Doubles
from ..._runtime.threads import thread_map
from ..formats.source import Genotypes, Piece
from ..scanner import COMPONENTS, Scanner

#: Fewer variants say nothing of a genome, and rarer ones have p-values that are too discrete.
MIN_VARIANTS, MIN_FREQUENCY = 1000, 0.01
#: A p-value counts as at least this, so that true effects are no inflation.
FLOOR = 0.01
#: Then -ln p has this mean and deviation under the null, and this slope in the inflation factor.
MEAN, DEVIATION, SLOPE = 1 - FLOOR, 0.953, 0.64
#: Less inflation is left alone.
TOLERATED = 1.05
#: Standard errors above 1: to look at more variants, and to be sure.
DOUBTFUL, SURE = 2, 3


def _look(source: Genotypes, scanner: Scanner, count: int) -> tuple[Doubles, Doubles]:
    """For each trait and component, the inflation at common variants, and its standard error."""

    def sums(piece: Piece) -> Doubles:
        found = []
        for rows in scanner.rows(piece.read(), 1):
            common = np.abs(rows["A1_FREQ"] - 0.5) <= 0.5 - MIN_FREQUENCY
            logs = -np.log(np.array([rows[name][common] for name in COMPONENTS]).clip(FLOOR))
            found.append([np.nansum(logs - MEAN, axis=1), np.count_nonzero(logs == logs, axis=1)])
        return np.array(found)

    none = np.zeros((len(scanner.traits), 2, len(COMPONENTS)))
    with thread_map(scanner.settings.threads) as each:
        excess, counts = sum(each(sums, source.thinned_pieces(count)), none).swapaxes(0, 1)
    counts = counts.clip(1)
    return 1 + excess / (SLOPE * counts), DEVIATION / (SLOPE * np.sqrt(counts))


def inflations(source: Genotypes, scanner: Scanner) -> dict[int, float]:
    """The greatest factor of each trait that has a clear one, by the trait's number."""
    if (total := source.total) < MIN_VARIANTS:
        return {}
    # A twenty-fourth of the variants, or more while that takes no time.
    count = int(
        min(10_000, max(total / 24, min(2000, max(total / 12, 1e8 / source.samples.count))))
    )
    factors, errors = _look(source, scanner, count)

    def above(deviations: float) -> Doubles:
        least = np.maximum(TOLERATED, 1 + deviations * errors)
        return np.asarray(np.where(factors > least, factors, 0).max(axis=1))

    found = {k: factor for k, factor in enumerate(above(SURE + 1).tolist()) if factor}
    # Few may have been common.
    doubts = above(DOUBTFUL).astype(bool) | (errors[:, 0] > 2 * DEVIATION / (SLOPE * count**0.5))
    if numbers := [k for k in np.flatnonzero(doubts).tolist() if k not in found]:
        if len(numbers) < len(doubts):
            scanner = Scanner([scanner.traits[k] for k in numbers], scanner.settings)
        factors, errors = _look(source, scanner, 4 * count)
        found |= {k: own for k, own in zip(numbers, above(SURE).tolist(), strict=True) if own}
    return found
