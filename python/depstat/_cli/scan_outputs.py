"""The table, summary and plot of one trait of a genome scan, fed block by block."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeAlias

from .._files.atomic import atomic_file, check_writable
from .._files.output_formats import Format
from .._files.resumable import ResumableTable
from .._gwas.formats.source import Genotypes
from .._gwas.job import Job
from .._gwas.plots import Points, marks
from .._gwas.scanner import Rows, Scanner
from .._gwas.summary import Summary, tally
from .._gwas.variant import Origin, matches, only_match, plot_variant
from .console import note, write_out
from .outputs import draw, open_outputs, plot_path, table_path

#: A block as it is written, and the notes on it that the summary and the plot need.
Finished: TypeAlias = tuple[bytes, dict[str, Any]]


def _finish(
    kind: Format | None, top: int, plots: bool, first: int, rows: Rows, start: int
) -> Finished:
    notes = {"stop": start + len(rows["P"]), "tally": tally(rows, top)}
    if plots:
        notes["points"] = marks(rows)
    return kind.encode(rows, is_first=start == first) if kind else b"", notes


class ScanOutput:
    def __init__(
        self, args: Namespace, inputs: Sequence[Path], summary: Summary, first: int
    ) -> None:
        self._args, self._inputs = args, inputs
        self.summary = summary
        #: The number of the first variant that is not yet here.
        self.stop = first
        path = table_path(args)
        self._table = ResumableTable(path, args.force, inputs) if path else None
        self._picture = plot_path(args)
        self._points = Points()
        kind = Format.of(args.output, rounds=True) if args.output else None
        self.finish = partial(_finish, kind, args.top, bool(self._picture), first)

    @contextmanager
    def opened(self, made_from: dict[str, Any]) -> Iterator[None]:
        """Takes up the blocks of an earlier run."""
        table, picture = self._table, self._picture
        made_from = made_from | {"top": self._args.top, "plot": picture and str(picture.resolve())}
        with table.opened(made_from, self._note) if table else nullcontext():
            # If the table is there, the picture may be an earlier run's too.
            self._redraws = self._args.force or bool(table and table.owns_target)
            if picture:
                check_writable(picture, self._redraws, self._inputs)
            yield

    def _note(self, notes: dict[str, Any]) -> None:
        self.stop = notes["stop"]
        self.summary.add(notes["tally"])
        if self._picture:
            self._points.add(notes["points"])

    def add(self, block: Finished) -> None:
        batch, notes = block
        # An earlier run may have got further with this trait than with another.
        if notes["stop"] <= self.stop:
            return
        # First, since the summary shortens the notes.
        self._note(notes)
        if self._table:
            self._table.append(batch, notes)
        elif batch:
            write_out([batch])

    def save(self) -> None:
        if self._table:
            self._table.save()
            note(self._args, f"Wrote {self._args.output}")

    def plot(self, kind: str = "both") -> Any:
        return self._points.plot(self.summary.trait.name, self.summary.inflation, kind)

    def draw(self) -> None:
        if self._picture:
            with atomic_file(self._picture, force=self._redraws, inputs=self._inputs) as file:
                draw(self._args, self, self._picture, file)
            note(self._args, f"Wrote {self._picture}")


def draw_variant(
    each: Sequence[Namespace], inputs: Sequence[Path], source: Genotypes, job: Job
) -> None:
    """Scans only the variant of --plot-variant. `each` has the options for each trait."""
    name, start, found = each[0].plot_variant, 0, []
    for block in source.blocks(0, None):
        found += (start + matches(block.variants, name)).tolist()
        start += len(block)
    number = only_match(found, name, str(path := source.paths[0]))
    origin = Origin.of(path, source, each[0].hard_calls, job.settings.chromosomes, number)
    (block,) = source.blocks(number, number + 1)
    scanned = Scanner(job.traits, job.settings).rows(block, 1)
    for args, trait, rows in zip(each, job.traits, scanned, strict=True):
        plot = partial(plot_variant, origin, number, {k: v[0] for k, v in rows.items()}, trait)
        with open_outputs(args, *inputs) as outputs:
            outputs.plotted = SimpleNamespace(plot=plot)
