"""What a scan found, gathered block by block in constant memory."""

from bisect import insort
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

import numpy as np

from .._files.output_formats import Coded
from .._runtime.options import Array, option_name
from .display import PRINTED, variant_name
from .formats.source import Genotypes
from .inflation import FREQUENCIES, Binned, Inflation, binned
from .loci import Clumping, Hits, Loci, shared_reader
from .samples.traits import Trait
from .scanner import COMPONENTS, EFFECTS, REASONS, Rows

GENOME_WIDE = 5e-8
HIGH_INFLATION = 1.1
#: Only the strongest are clumped, which bounds the memory and the time.
MAX_HITS = 20_000
_NAMED_LEADS = 10
_STRENGTH = PRINTED.index("NEG_LOG10_P")


class Tally(TypedDict):
    """What a summary needs of one block."""

    reasons: dict[str, int]
    calls: dict[str, int]
    hits: dict[str, int]
    bins: Binned
    #: The PRINTED columns and the number of each hit, and of the other best rows.
    best: list[Sequence[Any]]


def _counted(column: Coded, rows: Array) -> dict[str, int]:
    counts = np.bincount(column.codes[rows]).tolist()
    return {name: count for name, count in zip(column.names, counts, strict=False) if count}


def _best(rows: Rows, top: int, start: int) -> list[Sequence[Any]]:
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
    return list(zip(*cells, (start + best).tolist(), strict=True))


def tally(rows: Rows, top: int, start: int) -> Tally:
    """`start` is the number of the block's first variant."""
    bins, is_hit = binned(rows), rows["P"] <= GENOME_WIDE
    top = max(top, int(is_hit.sum()))
    return Tally(
        reasons=_counted(rows["REASON"], np.isnan(rows["P"])) | {"": len(bins[0])},
        calls=dict(rows.calls),
        hits=_counted(rows["EFFECT"], is_hit),
        bins=bins,
        best=_best(rows, top, start) if top else [],
    )


def counted(kind: str, verb: str, left: int, dropped: Mapping[str, int]) -> str:
    steps = "".join(f"; {step}: {n:,}" for step, n in dropped.items() if step and n)
    total = left + sum(count for step, count in dropped.items() if step)
    return f"{kind}: {left:,} of {total:,} {verb}{steps}"


class Summary:
    def __init__(self, trait: Trait, top: int, titles: Sequence[str] = ()) -> None:
        self.trait = trait
        self._titles = titles
        #: How many variants have each reason; the tested ones have the empty one.
        self.reasons: Counter[str] = Counter()
        self._calls: Counter[str] = Counter()
        self._hits: Counter[str] = Counter()
        self._best: list[Sequence[Any]] = []
        self._top = top
        self._inflation = Inflation()
        #: None until the hits are clumped.
        self.loci: Loci | None = None

    def add(self, block: Tally) -> None:
        """Strikes from `block` the rows that can no longer be among the best."""
        self.reasons.update(block["reasons"])
        self._calls.update(block["calls"])
        self._hits.update(block["hits"])
        self._inflation.add(block["bins"])
        room, entered = max(self._top, self._held_hits), []
        for row in block["best"]:
            if len(self._best) >= room and row[_STRENGTH] <= self._best[room - 1][_STRENGTH]:
                break
            insort(self._best, row, key=lambda row: -row[_STRENGTH])
            entered.append(row)
        del self._best[room:]
        block["best"] = entered

    @property
    def _held_hits(self) -> int:
        return min(self._hits.total(), MAX_HITS)

    def _columns(self, places: Sequence[int]) -> dict[str, list[Any]]:
        return {key: [self._best[k][j] for k in places] for j, key in enumerate(PRINTED)}

    def hits(self, rule: Clumping) -> Hits:
        numbers = np.array([row[-1] for row in self._best[: self._held_hits]], np.int64)
        return Hits(self._columns(range(len(numbers))), numbers, rule)

    @property
    def has_hits(self) -> bool:
        return bool(self._held_hits)

    @property
    def best(self) -> dict[str, list[Any]]:
        """The columns of the loci's leads, or without any those of the best rows."""
        if self.loci:
            leads, sizes = self.loci.leads[: self._top], self.loci.sizes[: self._top]
            return self._columns(leads.tolist()) | {"HITS": sizes.tolist()}
        return self._columns(range(len(self._best))) if self._best else {}

    def _loci_lines(self) -> list[str]:
        if not self.loci:
            return []
        leads = self.loci.leads.tolist()
        names = [variant_name(*self._best[k][:3]) for k in leads[:_NAMED_LEADS]]
        is_complete = self.loci.is_complete and self._hits.total() <= MAX_HITS
        count = f"{len(leads):,}" if is_complete else f"at least {len(leads):,}"
        rest = " and others" * (len(leads) > len(names))
        return [f"Independent loci: {count}, led by {', '.join(names)}{rest}"]

    @property
    def inflation(self) -> float:
        return self._inflation.overall()

    def warning(self) -> str | None:
        if not (tested := self.reasons[""]):
            return f"no variant could be tested against {self.trait.name!r}"
        # What a model of the whole genome leaves is the trait's own polygenic signal.
        if self.trait.predictions and len(self.trait.predictions.groups) >= 5:
            return None
        # The factor's standard error is 2.33 / √tested, and a few chosen variants are no genome.
        if tested < 100 or self.inflation <= max(HIGH_INFLATION, 1 + 7 / tested**0.5):
            return None
        return (
            f"the genomic inflation factor of {self.trait.name!r} is {self.inflation:.2f}, which "
            "is high. Relatives, and ancestry that the strata and covariates miss, make p-values "
            "too small. A mixed model of the whole genome allows for them: give "
            f"{option_name('model')} one from depstat fit. A polygenic trait raises the factor too"
        )

    def lines(self) -> list[str]:
        def factors(title: str, parts: Sequence[str], form: str) -> list[str]:
            found = "; ".join(form.format(part, *known[part]) for part in parts if part in known)
            return [f"  {title} {found}"] * bool(found)

        trait, known = self.trait, self._inflation.of_parts()
        reasons = {why: self.reasons[why] for why in REASONS}
        kinds = "".join(f"; {k}: {self._hits[k]:,}" for k in EFFECTS if k and self._hits[k])
        kept = ~np.isnan(trait.values)
        lines = [counted("Samples", "used", int(kept.sum()), trait.dropped)]
        lines += [f"  {note}" for note in trait.notes]
        return [
            *self._titles,
            *lines,
            counted("Variants", "tested", self.reasons[""], reasons),
            counted("Calls", "used", self._calls[""], dict(sorted(self._calls.items()))),
            f"Genomic inflation factor: {self.inflation:.3f}",
            # The factor of a few variants is mostly noise, so their number stands beside it.
            *factors("by MAF,", FREQUENCIES, "{}: {:.2f} (of {:,})"),
            *factors("by test,", COMPONENTS, "{}: {:.2f}"),
            f"Variants with P <= {GENOME_WIDE:.0e}: {self._hits.total():,}{kinds}",
            *self._loci_lines(),
        ]


def find_loci(summaries: Sequence[Summary], source: Genotypes, rule: Clumping) -> None:
    """Once the scan has ended."""
    if summaries := [summary for summary in summaries if summary.has_hits]:
        hits = [summary.hits(rule) for summary in summaries]
        read = shared_reader(source, hits)
        for summary, own in zip(summaries, hits, strict=True):
            summary.loci = own.clumped(read, ~np.isnan(summary.trait.values), is_bounded=True)
