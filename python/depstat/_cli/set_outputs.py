"""The tables, summaries and plots of a scan of sets."""

from argparse import Namespace
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from .._gwas.job import Scan
from .._gwas.sets.scan import scan_sets
from .._gwas.sets.summary import results_of, warning_of
from . import options
from .console import note, summarise, warn
from .outputs import open_outputs


def write_sets(args: Namespace, each: Sequence[Namespace], inputs: list[Path], scan: Scan) -> None:
    """`each` has the options for each trait."""
    with ExitStack() as stack:
        outputs = [stack.enter_context(open_outputs(own, *inputs)) for own in each]
        results = list(results_of(scan_sets(scan, options.progress(args)), scan.job.traits))
        for output, result in zip(outputs, results, strict=True):
            output.columns, output.plotted = result.to_dict(), result
    for result, trait in zip(results, scan.job.traits, strict=True):
        for line in (f"Trait {result.trait!r}", *result.summary.splitlines()):
            note(args, line)
        if message := warning_of(result, trait):
            warn(message)
        if args.top:
            summarise(
                args, f"The strongest sets for {result.trait!r}", result.top(args.top)._cells()
            )
