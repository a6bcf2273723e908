"""List the pairs of features that depend on each other most."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace

import depstat

from .._inputs.sample import Sample
from .._screening.measure import MEASURES
from . import options
from .console import counted, note_reasons, summarise
from .outputs import open_outputs

DEFAULT_TOP_K = 10


def register(parser: ArgumentParser) -> None:
    edges = parser.add_argument_group(f"which edges (default: --top-k {DEFAULT_TOP_K})")
    add = edges.add_mutually_exclusive_group().add_argument
    add("--top-k", type=options.at_least(1), metavar="K", help="each feature's K strongest")
    add("--threshold", type=float, metavar="SCORE", help="all with at least this score")
    add("--fdr", type=float, metavar="RATE", help="all found at this false discovery rate")
    parser.add_argument("--signed", action="store_true", help="give the sign of Pearson's r")
    parser.add_argument(
        "--unadjusted", action="store_true", help="do not lower scores for few rows or many labels"
    )
    parser.add_argument("--serial", action="store_true", help="for --fdr: the rows are a series")
    options.add_measure(parser, MEASURES)
    options.add_input(parser)
    options.add_output(parser, ("heatmap", "ranks"))


def run(args: Namespace) -> None:
    from .dataset import Dataset

    measure = options.measure_options(args)
    unlimited = args.threshold is None and args.fdr is None
    with open_outputs(args, args.input, args.metadata) as outputs:
        X, names = Dataset(args).features()
        if args.signed and isinstance(X, Sample):
            raise ValueError("--signed needs numbers; name the columns of labels after --exclude")
        result = depstat.network(
            X,
            top_k=args.top_k or (DEFAULT_TOP_K if unlimited else None),
            threshold=args.threshold,
            fdr=args.fdr,
            serial=args.serial,
            measure=args.measure,
            signed=args.signed,
            adjusted=not args.unadjusted,
            progress=options.progress(args),
            **measure,
            **options.run_options(args),
        )
        result = replace(
            result, source=names[result.source_columns], target=names[result.target_columns]
        )
        outputs.columns, outputs.plotted = result.to_dict(), result
    note_reasons(args, ((names[column], why) for column, why in result.skipped.items()))
    title = f"{counted(len(result), 'edge')} among {counted(len(names), 'feature')}"
    summarise(args, f"{title} by {args.measure}", result.to_dict())
