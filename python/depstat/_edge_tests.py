"""The edges of a network that are significant at a false discovery rate.

Testing each of millions of pairs on its own would take days. But the rate needs only the number
of false edges expected above a score, and one pass over a table whose columns are each shuffled
on their own counts that, whatever the data. The count gives "pooled" p-values. Where it is too
small to be precise, the few pairs in question get tests of their own.
"""

from typing import Any

import numpy as np

from ._findings import POOLED, p_value_fields
from ._measure import NativeMeasure
from ._native import core
from ._progress import progress_bar
from ._table import NativeTable

#: Up to this many pairs, every one gets its own test.
FEW_PAIRS = 5000
#: With so many false edges expected, the pooled count is good to 30%.
ENOUGH_FALSE = 10
#: Nanoseconds of work for each round of the candidates' own tests.
CANDIDATE_BUDGET = 1e10


def significant_edges(
    table: NativeTable,
    ranking: NativeMeasure,
    fdr: float,
    most: int,
    seed: int,
    threads: int,
    progress: bool | None,
) -> tuple["core._Edges", dict[str, Any]]:
    """The edges, of which there may be `most`, and their fields of p-values."""

    def strongest(count: int, shuffle: int | None = None) -> "core._Edges":
        with progress_bar(progress, "network" if shuffle is None else "null network") as report:
            return core.strongest_pairs(
                table._replace(shuffle=shuffle), ranking, count, None, threads, report
            )

    def own_tests(count: int, budget: float) -> dict[str, Any]:
        with progress_bar(progress, "tests") as report:
            *_, outcomes = core.assess_pairs(
                table,
                sources[:count],
                targets[:count],
                ranking._replace(unbiased=False),
                (seed, budget),
                threads,
                report,
            )
        return p_value_fields(outcomes, np.ones(count, bool), n_pairs)

    count = min(2**21, most)
    while True:
        scores, sources, targets, n_pairs = strongest(count)
        if n_pairs <= FEW_PAIRS:
            fields = own_tests(n_pairs, 0.0)
            break
        # A count that reaches the end of this list is past the rate, whatever it really is.
        null = strongest(int(fdr * count) + 1, seed)[0]
        # Discrete scores tie, and rounding must not part them.
        false = np.searchsorted(-null, 1e-9 * np.abs(scores) + 1e-9 - scores, "right")
        pooled = np.where(false == len(null), 1, (false + 1) / (n_pairs + 1))
        fields = p_value_fields(
            (np.log(pooled), np.full(len(false), POOLED), false == 0),
            np.ones(len(false), bool),
            n_pairs,
        )
        found = int((fields["qvalue"] <= fdr).sum())
        if found * fdr < ENOUGH_FALSE:
            plausible = np.flatnonzero(false <= 3 + 4 * fdr * np.arange(len(false)))
            fields = own_tests(min(int(plausible.max(initial=9)) + 1, FEW_PAIRS), CANDIDATE_BUDGET)
            break
        # If even the last edge is significant, the list was too short.
        if len(scores) == n_pairs or found < count:
            break
        if count == most:
            raise MemoryError(
                "more edges are significant than fit in memory; lower fdr, or use top_k"
            )
        count = min(16 * count, most)
    kept = np.flatnonzero(fields["qvalue"] <= fdr)
    return (scores[kept], sources[kept], targets[kept], n_pairs), {
        key: values[kept] for key, values in fields.items()
    }
