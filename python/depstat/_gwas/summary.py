"""What a scan found, gathered block by block in constant memory."""

import math
from collections import Counter
from typing import Any, TypedDict

import numpy as np

from .._runtime.options import Array, Doubles
from .samples.traits import Trait
from .scanner import Rows

GENOME_WIDE = 5e-8
HIGH_INFLATION = 1.1
_EDGES = 100_000


class Tally(TypedDict):
    """What a summary needs of one block."""

    reasons: dict[str, int]
    calls: dict[str, int]
    significant: int
    bins: Array
    best: list[dict[str, Any]]


def tally(rows: Rows, top: int) -> Tally:
    untested = np.isnan(rows["P"])
    tested = np.flatnonzero(~untested)
    p: Doubles = rows["P"][tested]
    ranks = -rows["NEG_LOG10_P"]
    # On this scale, the bins give the χ² of any p-value to three digits or more.
    bins = _EDGES / (1 + np.sqrt(np.abs(ranks[tested])))
    if len(tested) > top:
        tested = tested[ranks[tested] <= np.partition(ranks[tested], top)[top]]
    best = tested[np.argsort(ranks[tested], kind="stable")[:top]]
    return Tally(
        reasons={**Counter(rows["REASON"][untested].tolist()), "": len(p)},
        calls=dict(rows.calls),
        significant=int(np.sum(p <= GENOME_WIDE)),
        bins=bins.astype(np.int32),
        best=[{key: column[k] for key, column in rows.items()} for k in best],
    )


def _chi_square(neg_log10_p: float) -> float:
    """With one degree of freedom."""
    from statistics import NormalDist

    if neg_log10_p < 300:
        return NormalDist().inv_cdf(10**-neg_log10_p / 2) ** 2
    # The tail's first term.
    log_p = -neg_log10_p * math.log(10)
    return -2 * log_p - math.log(-math.pi * log_p)


class Summary:
    def __init__(self, trait: Trait, top: int, title: str | None = None) -> None:
        self.trait = trait
        self._title = title
        #: How many variants have each reason; the tested ones have the empty one.
        self.reasons: Counter[str] = Counter()
        self._calls: Counter[str] = Counter()
        self.significant = 0
        #: The best rows, best first.
        self.best: list[dict[str, Any]] = []
        self._top = top
        self._histogram = np.zeros(_EDGES + 1, np.int64)

    def add(self, block: Tally) -> None:
        self.reasons.update(block["reasons"])
        self._calls.update(block["calls"])
        self.significant += block["significant"]
        np.add.at(self._histogram, block["bins"], 1)
        best = self.best + block["best"]
        self.best = sorted(best, key=lambda row: -row["NEG_LOG10_P"])[: self._top]

    @property
    def inflation(self) -> float:
        """The median χ² of the p-values, over that of ½."""
        if not (tested := self.reasons[""]):
            return float("nan")
        middle = np.searchsorted(np.cumsum(self._histogram), [(tested + 1) // 2, tested // 2 + 1])
        logs = (_EDGES / (middle + 0.5) - 1) ** 2
        return sum(map(_chi_square, logs.tolist())) / 2 / _chi_square(math.log10(2))

    def warning(self) -> str | None:
        if not (tested := self.reasons[""]):
            return f"no variant could be tested against {self.trait.name!r}"
        # The factor's standard error is 2.33 / √tested, and a few chosen variants are no genome.
        if tested < 100 or self.inflation <= max(HIGH_INFLATION, 1 + 7 / tested**0.5):
            return None
        return (
            f"the genomic inflation factor of {self.trait.name!r} is {self.inflation:.2f}, which "
            "is high. This is not a mixed model: relatives, and ancestry that the strata and "
            "covariates miss, make p-values too small. A polygenic trait raises the factor too"
        )

    def lines(self) -> list[str]:
        def counts(kind: str, verb: str, left: int, dropped: dict[str, int]) -> str:
            steps = "".join(f"; {step}: {n:,}" for step, n in dropped.items() if step and n)
            total = left + sum(count for step, count in dropped.items() if step)
            return f"{kind}: {left:,} of {total:,} {verb}{steps}"

        trait = self.trait
        kept = ~np.isnan(trait.values)
        lines = [counts("Samples", "used", int(kept.sum()), trait.dropped)]
        lines += [f"  {note}" for note in trait.notes]
        return [
            *filter(None, [self._title]),
            *lines,
            counts("Variants", "tested", self.reasons[""], self.reasons),
            counts("Calls", "used", self._calls[""], dict(sorted(self._calls.items()))),
            f"Genomic inflation factor: {self.inflation:.3f}",
            f"Variants with P <= {GENOME_WIDE:.0e}: {self.significant:,}",
        ]
