"""The tables, summary and plot of one trait of a genome scan, fed block by block."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeAlias

from .._files.atomic import atomic_file, check_writable
from .._files.output_formats import Format
from .._files.resumable import ResumableTable
from .._gwas.chromosomes import ChromosomeSet
from .._gwas.job import Scan
from .._gwas.plots import Points, marks
from .._gwas.scanner import Rows
from .._gwas.ssf import Order, metadata_path, ssf_columns, ssf_format, write_metadata
from .._gwas.summary import Summary, tally
from .._gwas.variant import Origin, find_variants, plot_variant
from .console import note, write_out
from .outputs import draw, open_outputs, plot_path, table_path

#: A block as the table and as GWAS-SSF have it, and the notes on it that the rest needs.
Finished: TypeAlias = tuple[dict[str, bytes], dict[str, Any]]


@dataclass(frozen=True)
class _Finish:
    table: Format | None
    ssf: Format | None
    chromosomes: ChromosomeSet
    top: int
    plots: bool
    #: The number of the scan's first variant.
    first: int

    def __call__(self, rows: Rows, start: int) -> Finished:
        batches, is_first = {}, start == self.first
        notes = {"stop": start + len(rows["P"]), "tally": tally(rows, self.top, start)}
        if self.plots:
            notes["points"] = marks(rows)
        if self.table:
            batches["table"] = self.table.encode(rows, is_first=is_first)
        if self.ssf:
            columns = ssf_columns(rows, self.chromosomes)
            batches["ssf"] = self.ssf.encode(columns, is_first=is_first)
            notes["ends"] = Order.ends(columns)
        return batches, notes


class ScanOutput:
    def __init__(
        self, args: Namespace, inputs: Sequence[Path], summary: Summary, scan: Scan
    ) -> None:
        self._args, self._inputs = args, inputs
        self.summary = summary
        first = scan.chunk.start
        paths = {"table": table_path(args), "ssf": args.ssf}
        self._paths = {key: path for key, path in paths.items() if path}
        if len({path.resolve() for path in self._paths.values()}) < len(self._paths):
            raise ValueError(f"--output and --ssf both name {args.ssf}")
        self._picture = plot_path(args)
        self.finish = _Finish(
            Format.of(args.output, rounds=True) if args.output else None,
            ssf_format(args.ssf, summary.trait) if args.ssf else None,
            scan.job.settings.chromosomes,
            args.top,
            bool(self._picture),
            first,
        )
        self._files = {
            key: ResumableTable(path, args.force, inputs) for key, path in self._paths.items()
        }
        #: The number of the first variant that each lacks. An earlier run may have left them apart.
        self._stops = dict.fromkeys(["notes", *self._files], first)
        if args.output:
            self._stops["table"] = first
        self._points, self._order = Points(), Order()

    @property
    def stop(self) -> int:
        return min(self._stops.values())

    @contextmanager
    def opened(self, made_from: dict[str, Any]) -> Iterator[None]:
        """Takes up the blocks of an earlier run."""
        args, picture = self._args, self._picture
        made_from = made_from | {
            "top": args.top,
            "plot": picture and str(picture.resolve()),
            "ssf": args.ssf and str(args.ssf.resolve()),
        }
        with ExitStack() as stack:
            for key, file in self._files.items():
                stack.enter_context(file.opened(made_from, partial(self._replay, key)))
            # If a table is there, the picture and the metadata may be an earlier run's too.
            self._replaces = args.force or any(file.owns_target for file in self._files.values())
            for path in filter(None, [picture, args.ssf and metadata_path(args.ssf)]):
                check_writable(path, self._replaces, self._inputs)
            yield

    def _advances(self, key: str, notes: dict[str, Any]) -> bool:
        """Whether the block is new to `key`, which then counts as having it."""
        before = self._stops[key]
        self._stops[key] = max(before, notes["stop"])
        return self._stops[key] > before

    def _note(self, notes: dict[str, Any]) -> None:
        if self._advances("notes", notes):
            self.summary.add(notes["tally"])
            if self._picture:
                self._points.add(notes["points"])
            if self._args.ssf:
                self._order.add(notes["ends"])

    def _replay(self, key: str, notes: dict[str, Any]) -> None:
        self._advances(key, notes)
        self._note(notes)

    def add(self, block: Finished) -> None:
        batches, notes = block
        # First, since the summary shortens the notes.
        self._note(notes)
        for key, batch in batches.items():
            if not self._advances(key, notes):
                continue
            if key in self._files:
                self._files[key].append(batch, notes)
            else:
                write_out([batch])

    def save(self) -> None:
        for key, file in self._files.items():
            file.save()
            note(self._args, f"Wrote {self._paths[key]}")
        if path := self._args.ssf:
            trait = self.summary.trait
            write_metadata(path, trait, self._order, force=self._replaces, inputs=self._inputs)
            note(self._args, f"Wrote {metadata_path(path)}; fill in its three empty fields")

    def plot(self, kind: str = "both") -> Any:
        return self._points.plot(self.summary.trait.name, self.summary.inflation, kind)

    def draw(self) -> None:
        if self._picture:
            with atomic_file(self._picture, force=self._replaces, inputs=self._inputs) as file:
                draw(self._args, self, self._picture, file)
            note(self._args, f"Wrote {self._picture}")


def draw_variant(each: Sequence[Namespace], inputs: Sequence[Path], scan: Scan) -> None:
    """Scans only the variant of --plot-variant. `each` has the options for each trait."""
    (found,) = find_variants(scan.opener, [each[0].plot_variant]).values()
    job, number = scan.job, found.number
    origin = Origin.of(scan.opener, found.selection, found.source, job.settings.chromosomes, number)
    scanned = job.scanner.rows(found.block, 1)
    for args, trait, rows in zip(each, job.traits, scanned, strict=True):
        plot = partial(plot_variant, origin, number, {k: v[0] for k, v in rows.items()}, trait)
        with open_outputs(args, *inputs) as outputs:
            outputs.plotted = SimpleNamespace(plot=plot)
