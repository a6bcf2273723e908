"""What a scan found, gathered block by block in constant memory."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, TypedDict

import numpy as np

from .._files.output_formats import Coded
from .._runtime.options import Array
from .display import PRINTED
from .inflation import FREQUENCIES, Binned, Inflation, binned
from .samples.traits import Trait
from .scanner import COMPONENTS, EFFECTS, REASONS, Rows

GENOME_WIDE = 5e-8
HIGH_INFLATION = 1.1
_STRENGTH = PRINTED.index("NEG_LOG10_P")


class Tally(TypedDict):
    """What a summary needs of one block."""

    reasons: dict[str, int]
    calls: dict[str, int]
    hits: dict[str, int]
    bins: Binned
    #: The PRINTED columns of each of the best rows.
    best: list[Sequence[Any]]


def _counted(column: Coded, rows: Array) -> dict[str, int]:
    counts = np.bincount(column.codes[rows]).tolist()
    return {name: count for name, count in zip(column.names, counts, strict=False) if count}


def _best(rows: Rows, top: int) -> list[Sequence[Any]]:
    ranks = -rows["NEG_LOG10_P"]
    # NaN is sorted last, and equals keep the order of the input.
    last = np.partition(ranks, top)[top] if top < len(ranks) else np.nan
    near = np.flatnonzero(ranks <= (last if last == last else np.inf))
    best = near[ranks[near].argsort(kind="stable")[:top]]
    places = best.tolist()
    cells = [
        [column[k] for k in places] if isinstance(column, list) else column[best].tolist()
        for column in map(rows.__getitem__, PRINTED)
    ]
    return list(zip(*cells, strict=True))


def tally(rows: Rows, top: int) -> Tally:
    bins = binned(rows)
    return Tally(
        reasons=_counted(rows["REASON"], np.isnan(rows["P"])) | {"": len(bins[0])},
        calls=dict(rows.calls),
        hits=_counted(rows["EFFECT"], rows["P"] <= GENOME_WIDE),
        bins=bins,
        best=_best(rows, top) if top else [],
    )


class Summary:
    def __init__(self, trait: Trait, top: int, title: str | None = None) -> None:
        self.trait = trait
        self._title = title
        #: How many variants have each reason; the tested ones have the empty one.
        self.reasons: Counter[str] = Counter()
        self._calls: Counter[str] = Counter()
        self._hits: Counter[str] = Counter()
        self._best: list[Sequence[Any]] = []
        self._top = top
        self._inflation = Inflation()

    def add(self, block: Tally) -> None:
        """Strikes from `block` the rows that can no longer be among the best."""
        self.reasons.update(block["reasons"])
        self._calls.update(block["calls"])
        self._hits.update(block["hits"])
        self._inflation.add(block["bins"])
        best = self._best + block["best"]
        self._best = sorted(best, key=lambda row: -row[_STRENGTH])[: self._top]
        block["best"] = [
            row for row in block["best"] if row[_STRENGTH] >= self._best[-1][_STRENGTH]
        ]

    @property
    def best(self) -> dict[str, Sequence[Any]]:
        """The columns of the best rows, best first."""
        return dict(zip(PRINTED, zip(*self._best, strict=True), strict=False))

    @property
    def inflation(self) -> float:
        return self._inflation.overall()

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

        def factors(title: str, parts: Sequence[str], form: str) -> list[str]:
            found = "; ".join(form.format(part, *known[part]) for part in parts if part in known)
            return [f"  {title} {found}"] * bool(found)

        trait, known = self.trait, self._inflation.of_parts()
        reasons = {why: self.reasons[why] for why in REASONS}
        kinds = "".join(f"; {k}: {self._hits[k]:,}" for k in EFFECTS if k and self._hits[k])
        kept = ~np.isnan(trait.values)
        lines = [counts("Samples", "used", int(kept.sum()), trait.dropped)]
        lines += [f"  {note}" for note in trait.notes]
        return [
            *filter(None, [self._title]),
            *lines,
            counts("Variants", "tested", self.reasons[""], reasons),
            counts("Calls", "used", self._calls[""], dict(sorted(self._calls.items()))),
            f"Genomic inflation factor: {self.inflation:.3f}",
            # The factor of a few variants is mostly noise, so their number stands beside it.
            *factors("by MAF,", FREQUENCIES, "{}: {:.2f} (of {:,})"),
            *factors("by test,", COMPONENTS, "{}: {:.2f}"),
            f"Variants with P <= {GENOME_WIDE:.0e}: {self._hits.total():,}{kinds}",
        ]
