"""Testing sets in one pass, in which a variant is held until its last set is done."""

import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from ..._runtime.native import core
from ..._runtime.options import Array
from ..._runtime.progress import progress_bar
from ..._runtime.threads import thread_map
from ..formats.source import Block, Chunk, Piece, nth_part
from ..haploids import without_heterozygotes
from ..job import Job, Scan
from ..model.design import Design
from ..model.model import Model
from ..samples.sexes import MALE
from ..scanner import Scanner
from .definitions import read_sets
from .members import Members, find_members
from .tester import Tester, Tests, Variant

#: For each trait, a variant's carriers or why it is left out.
_Listed: TypeAlias = tuple[Variant | str, ...]


class Row(NamedTuple):
    variants: int = 0
    minor_count: float = 0
    samples: int = 0
    tests: Tests = Tests()


@dataclass(frozen=True)
class Scanned:
    sets: Sequence[Members]
    #: For each trait, a row for each set, and how many variants were left out for each reason.
    rows: list[list[Row]]
    reasons: list[Counter[str]]
    titles: list[str]


class _Trait(NamedTuple):
    """On one chromosome."""

    tester: Tester
    place_of: Array
    ploidy: Array


class _Worker:
    """Any number of threads may use one."""

    def __init__(self, job: Job) -> None:
        self._job = job
        # The quickest scan applies the filters.
        plain = [replace(trait, predictions=None) for trait in job.traits]
        self._filter = Scanner(plain, replace(job.settings, test="additive"))
        self._preparing = threading.Lock()
        self._known: dict[object, list[_Trait | None]] = {}

    def _prepared(self, chromosome: str) -> list[_Trait | None]:
        def of(design: Design, model: Model) -> _Trait:
            place_of = np.full(len(self._job.traits[0].values), -1, np.int32)
            place_of[design.samples] = np.arange(len(design.samples))
            ploidy = (2 - design.haploid[design.strata]).astype(np.uint8)
            return _Trait(Tester(design, model), place_of, ploidy)

        return [of(*own) if own else None for own in self._job.scanner.models(chromosome)]

    def _traits(self, chromosome: str) -> list[_Trait | None]:
        key = self._job.scanner.key(chromosome)
        with self._preparing:
            self._known[key] = self._known.pop(key, []) or self._prepared(chromosome)
            # Reading runs a little ahead of testing. The least recently used comes first.
            if len(self._known) > 3:
                del self._known[next(iter(self._known))]
            return self._known[key]

    def _listed(self, block: Block, chromosome: str) -> Iterator[list[Variant | str]]:
        calls = block.calls
        if self._job.settings.chromosomes.kind(chromosome) in ("X", "Y"):
            calls = without_heterozygotes(calls, self._job.traits[0].sexes == MALE)[0]
        calls = np.ascontiguousarray(calls)
        for rows, trait in zip(self._filter.rows(block, 1), self._traits(chromosome), strict=True):
            found: list[Variant | str] = rows["REASON"][:].tolist()
            if trait:
                kept, shares = np.flatnonzero(~np.isnan(rows["P"])), rows["A1_FREQ"]
                starts, places, copies, counts = core.list_carriers(
                    calls, kept, np.ascontiguousarray(shares), trait.place_of, trait.ploidy
                )
                minor = np.minimum(shares, 1 - shares)[kept]
                columns = (own.tolist() for own in (kept, starts, starts[1:], counts, minor))
                for k, first, end, count, share in zip(*columns, strict=False):
                    found[k] = Variant(places[first:end], copies[first:end], count, share)
            yield [own or "constant trait" for own in found]

    def read(self, piece: Piece) -> list[_Listed]:
        block = piece.read()
        codes = np.array(block.variants["CHROM"], object)
        runs = np.split(np.arange(len(block)), np.flatnonzero(codes[1:] != codes[:-1]) + 1)
        parts = [block.take(run) for run in runs] if runs[1:] else [block]
        return [
            variant
            for part in parts
            for variant in zip(*self._listed(part, part.variants["CHROM"][0]), strict=True)
        ]

    def test(self, chromosome: str, variants: Sequence[_Listed]) -> list[Row]:
        rows = []
        for trait, own in zip(self._traits(chromosome), zip(*variants, strict=True), strict=True):
            used = [variant for variant in own if isinstance(variant, Variant)]
            if trait and used:
                count = sum(variant.minor_count for variant in used)
                rows.append(Row(len(used), count, len(trait.ploidy), trait.tester.test(used)))
            else:
                reason = own[0] if len(set(own)) == 1 else "no variant passes the filters"
                rows.append(Row(tests=Tests(reason=str(reason))))
        return rows


def _chosen(scan: Scan) -> tuple[list[Members], list[str]]:
    options, source = scan.options, scan.source
    is_human = scan.job.settings.chromosomes.autosomes == 22
    sets = find_members(read_sets(options.sets), source, is_human)
    chunk = Chunk() if options.chunk is None else nth_part(len(sets), options.chunk, "sets")
    return sets[chunk.start : chunk.stop], [*scan.titles, *filter(None, [chunk.title])]


def scan_sets(scan: Scan, progress: bool | None) -> Scanned:
    (sets, titles), worker, traits = _chosen(scan), _Worker(scan.job), scan.job.traits
    rows = [[Row(tests=Tests(reason=own.reason)) for own in sets] for _ in traits]
    reasons = [Counter[str]() for _ in traits]
    # A set is ready once its last variant is read.
    order = sorted(
        (k for k, own in enumerate(sets) if not own.reason), key=lambda k: sets[k].numbers[-1]
    )
    listed = np.concatenate([np.empty(0, np.int64), *(sets[k].numbers for k in order)])
    numbers, uses = np.unique(listed, return_counts=True)

    def ready(variants: Iterator[_Listed]) -> Iterator[tuple[str, list[_Listed]]]:
        held, read = {}, 0
        for k in order:
            own = numbers.searchsorted(sets[k].numbers)
            for j in range(read, read := int(own[-1]) + 1):
                held[j] = next(variants)
                for counts, variant in zip(reasons, held[j], strict=True):
                    counts[variant if isinstance(variant, str) else ""] += 1
            yield sets[k].chromosome, [held[j] for j in own.tolist()]
            uses[own] -= 1
            for j in own[uses[own] == 0].tolist():
                del held[j]

    with (
        thread_map(scan.job.settings.threads) as each,
        progress_bar(progress, "Scanning") as report,
    ):
        blocks = each(worker.read, scan.source.pieces_at(numbers))
        tested = each(lambda one: worker.test(*one), ready(v for block in blocks for v in block))
        for done, (k, found) in enumerate(zip(order, tested, strict=True), 1):
            for own, row in zip(rows, found, strict=True):
                own[k] = row
            if report:
                report(done / len(order))
    return Scanned(sets, rows, reasons, titles)
