"""The edges of a network that are significant at a false discovery rate.

Testing each of millions of pairs on its own would take days. But the rate needs only the number
of false edges expected above a score, and one pass over a table whose columns are each shuffled
on their own counts that, whatever the data. The count gives "pooled" p-values.

Columns that a few rows carry score high by chance, and would bury the edges of the others. So the
columns are put in classes by how many rows carry them, and each pair of classes is pooled on its
own. Where a count is too small to be precise, the pairs in question get tests of their own.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from .._inputs.table import NativeTable
from .._results.p_values import POOLED, p_value_fields, q_values
from .._runtime.native import core
from .._runtime.options import Array, Doubles, option_name
from .._runtime.progress import Report, progress_bar
from .measure import NativeMeasure

#: Up to this many pairs, every one gets its own test.
FEW_PAIRS = 5000
#: With so many false edges expected, a pooled count is good to 30%.
ENOUGH_FALSE = 10
#: Nanoseconds of work for each round of the candidates' own tests.
CANDIDATE_BUDGET = 4e9
#: How many of the strongest pairs are listed at first.
FIRST_LIST = 2**21


@dataclass
class _Pool:
    """The pairs between two classes of columns, or within one."""

    first: Array
    second: Array | None
    #: How many of its strongest pairs to list.
    wanted: int = 0

    @property
    def size(self) -> int:
        count = len(self.first)
        return count * (count - 1) // 2 if self.second is None else count * len(self.second)


@dataclass
class _Listing:
    scores: Doubles
    sources: Array
    targets: Array
    tested: int
    #: For each pair, how many of the shuffled table's pairs reach its score.
    false: Array


@dataclass(frozen=True)
class EdgeSearch:
    table: NativeTable
    ranking: NativeMeasure
    fdr: float
    seed: int
    threads: int
    progress: bool | None

    def run(
        self, statuses: Array, effective_rows: Doubles, most: int
    ) -> tuple["core._Edges", dict[str, Any]]:
        """The edges, of which there may be `most`, and their fields of p-values."""
        pools = list(self._pools(np.flatnonzero(statuses == 0).astype(np.uint32), effective_rows))
        total = sum(pool.size for pool in pools)
        for pool in pools:
            pool.wanted = max(FEW_PAIRS, FIRST_LIST * pool.size // max(total, 1))
        listings: dict[int, _Listing] = {}
        due = list(range(len(pools)))
        while due:
            if sum(min(pool.wanted, pool.size) for pool in pools) > most:
                raise MemoryError(
                    "more edges are significant than fit in memory; "
                    f"lower {option_name('fdr')}, or use {option_name('top_k')}"
                )
            listings |= zip(
                due, self._list([pools[k] for k in due], total > FEW_PAIRS), strict=True
            )
            parts = list(listings.values())
            sizes = [len(part.scores) for part in parts]
            n_pairs = sum(part.tested for part in parts)
            tested = np.repeat([part.tested for part in parts], sizes)
            false = np.concatenate([part.false for part in parts])
            pooled = (false + 1) / (tested + 1)
            # The largest p-value that could pass, if those that are too rough all did.
            optimistic = np.where(false < ENOUGH_FALSE, 0, pooled)
            level = self.fdr * np.sum(q_values(optimistic, n_pairs) <= self.fdr) / max(n_pairs, 1)
            # If even the last pair of a list may pass, the list was too short.
            ends = np.cumsum(sizes) - 1
            due = [
                k
                for k, part in enumerate(parts)
                if sizes[k] < part.tested and optimistic[ends[k]] <= level
            ]
            for k in due:
                pools[k].wanted *= 8

        scores, sources, targets = (
            np.concatenate([getattr(part, key) for part in parts])
            for key in ("scores", "sources", "targets")
        )
        outcomes = np.log(pooled), np.full(len(false), POOLED), false == 0, scores.copy()
        own = np.flatnonzero(
            (false < ENOUGH_FALSE) & ((level * tested < ENOUGH_FALSE) | (total <= FEW_PAIRS))
        )
        testing = self.seed, CANDIDATE_BUDGET
        with progress_bar(self.progress, "tests") as report:
            measure = self.ranking._replace(unbiased=False, adjusted=False)
            *_, found = core.assess_pairs(
                self.table, sources[own], targets[own], measure, testing, self.threads, report
            )
        for values, better in zip(outcomes, found, strict=True):
            values[own] = better
        fields = p_value_fields(outcomes, np.ones(len(false), bool), n_pairs)
        kept = np.flatnonzero(fields["qvalue"] <= self.fdr)
        kept = kept[np.argsort(-scores[kept], kind="stable")]
        edges = scores[kept], sources[kept], targets[kept], n_pairs
        return edges, {key: values[kept] for key, values in fields.items()}

    def _pools(self, usable: Array, effective_rows: Doubles) -> Iterator[_Pool]:
        # Normal, uniform and common binary columns all fall in the first class.
        rarity = np.floor(np.log(self.table.size / effective_rows[usable]) / np.log(3)).clip(0)
        classes = [usable[rarity == level] for level in np.unique(rarity)] or [usable]
        for first, second in combinations_with_replacement(classes, 2):
            yield _Pool(first, None if first is second else second)

    def _list(self, pools: list[_Pool], with_null: bool) -> list[_Listing]:
        done, total = 0, (1 + with_null) * max(sum(pool.size for pool in pools), 1)

        def strongest(
            pool: _Pool, count: int, shuffle: int | None, report: Report | None
        ) -> "core._Edges":
            nonlocal done
            if not pool.size:
                return np.empty(0), pool.first[:0], pool.first[:0], 0
            start, done = done, done + pool.size
            first = self.table._replace(chosen=pool.first, shuffle=shuffle)
            second = None if pool.second is None else first._replace(chosen=pool.second)
            part = report and (lambda share: report((start + share * pool.size) / total))
            return core.strongest_pairs(
                first, second, self.ranking, count, None, self.threads, part
            )

        with progress_bar(self.progress, "network") as report:
            listings = []
            for pool in pools:
                scores, i, j, tested = strongest(pool, pool.wanted, None, report)
                ends = pool.first[i], (pool.first if pool.second is None else pool.second)[j]
                false = np.zeros(len(scores), np.intp)
                if with_null:
                    # No p-value above the rate can pass, so the null's list can end there.
                    count = min(pool.wanted, int(self.fdr * tested) + ENOUGH_FALSE)
                    null = strongest(pool, count, self.seed, report)[0]
                    # Discrete scores tie, and rounding must not part them.
                    false = np.searchsorted(-null, 1e-9 * (np.abs(scores) + 1) - scores, "right")
                    false[false == count] = tested
                listings.append(
                    _Listing(scores, np.minimum(*ends), np.maximum(*ends), tested, false)
                )
        return listings
