"""Measure how far each group of samples is from a reference, or from every other."""

from argparse import ArgumentParser, Namespace
from decimal import Decimal

import numpy as np

import depstat

from .._inputs.name_lookup import Names
from .._inputs.text_columns import PLAIN_NUMBER
from .._runtime.options import Array
from . import options
from .console import counted, discoveries, note_reasons, summarise
from .outputs import open_outputs


def register(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--labels", required=True, metavar="NAME", help="the column that names the groups")
    add("--reference", metavar="LABEL", help="the control group (default: compare all pairs)")
    add("--no-pvalues", action="store_true", help="give only the distances")
    add("--biased", action="store_true", help="use the V form, which is never negative")
    options.add_interval(add)
    options.add_design(parser)
    options.add_measure(parser, ("energy", "mmd2"))
    options.add_input(parser)
    options.add_output(parser, ("ranks", "qq"))


def _farthest_pairs(matrix: "depstat.GroupMatrix") -> dict[str, Array]:
    first, second = np.triu_indices(len(matrix), 1)
    distances = matrix.statistic[first, second]
    order = np.argsort(-distances, kind="stable")
    return {
        "group": matrix.names[first[order]],
        "other": matrix.names[second[order]],
        "statistic": distances[order],
    }


def _reference(args: Namespace, labels: Array) -> str:
    """The group that --reference names, as text or else as a number."""
    groups: list[str] = sorted(set(labels) - {None})
    names, wanted = Names(groups), args.reference
    if not names.matches(wanted) and PLAIN_NUMBER.fullmatch(wanted):
        equal = [g for g in filter(PLAIN_NUMBER.fullmatch, groups) if Decimal(g) == Decimal(wanted)]
        wanted = equal[0] if len(equal) == 1 else wanted
    return groups[names.find(wanted, repr(args.labels), "group")]


def run(args: Namespace) -> None:
    from .dataset import Dataset

    measure = options.measure_options(args)
    if args.reference is None and args.plot_kind:
        raise ValueError("--plot-kind needs --reference; without one --plot draws a heat map")
    if args.plot_kind == "qq" and args.no_pvalues:
        raise ValueError("--plot-kind qq draws p-values, which --no-pvalues leaves out")
    with open_outputs(args, args.input, args.metadata) as outputs:
        data = Dataset(args)
        labels, design = data.labels([args.labels]), data.design()
        assert labels is not None
        reference = None if args.reference is None else _reference(args, labels)
        X, names = data.features(jointly=True)
        data.missing_rows.report(args)
        result = depstat.compare_groups(
            X,
            labels,
            reference=reference,
            measure=args.measure,
            unbiased=not args.biased,
            pvalues=not args.no_pvalues,
            confidence_level=args.confidence_level,
            progress=options.progress(args),
            **design,
            **measure,
            **options.run_options(args),
        )
        title = f"by {args.measure} on {counted(len(names), 'feature')}"
        if isinstance(result, depstat.GroupMatrix):
            columns = _farthest_pairs(result)
            title = f"against each other {title}"
        else:
            result = result.top(len(result))
            columns = result.to_dict()
            title = f"against {reference!r} {title}{discoveries(result.qvalue)}"
        outputs.columns, outputs.plotted = result.to_dict(), result
    note_reasons(args, zip(result.names, result.reason, strict=True))
    summarise(args, f"{counted(len(result), 'group')} {title}", columns)
