"""Score every feature against a variable."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

import depstat

from .._inputs.name_lookup import Names
from .._runtime.options import Array
from .._screening.measure import MEASURES
from . import options
from .console import counted, discoveries, listed, note, note_reasons, summarise
from .outputs import open_outputs


def register(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("-y", "--y", **options.NAMES, required=True, help="the variable: one column or several")
    add("--pvalues", action="store_true", help="add p-values and Benjamini-Hochberg q-values")
    add("--groups", type=Path, metavar="GMT", help="score these sets of features instead")
    options.add_design(parser)
    options.add_measure(parser, MEASURES)
    options.add_input(parser)
    options.add_output(parser, ("ranks", "qq"))


def _groups(args: Namespace, names: Array) -> dict[str, list[int]]:
    from .._files.gene_sets import read_gene_sets

    sets, lookup = read_gene_sets(args.groups), Names(names.tolist())
    found = {member: lookup.matches(member) for members in sets.values() for member in members}
    groups = {
        name: sorted({k for m in members for k in found[m]}) for name, members in sets.items()
    }
    if not any(groups.values()):
        raise ValueError(
            f"no member of a set in {args.groups} ({listed(list(found), 3) or 'none'}) is a "
            f"feature of {args.input} ({listed(names.tolist(), 3)})"
        )
    note(args, f"Found {sum(map(bool, found.values())):,} of the sets' {len(found):,} members")
    return groups


def run(args: Namespace) -> None:
    from .dataset import Dataset

    measure = options.measure_options(args)
    if args.plot_kind == "qq" and not args.pvalues:
        raise ValueError("--plot-kind qq needs --pvalues")
    with open_outputs(args, args.input, args.metadata, args.groups) as outputs:
        data = Dataset(args)
        y, design = data.variable(args.y), data.design()
        X, names = data.features()
        groups = _groups(args, names) if args.groups else None
        result = depstat.screen(
            X,
            y,
            measure=args.measure,
            groups=groups,
            pvalues=args.pvalues,
            progress=options.progress(args),
            **design,
            **measure,
            **options.run_options(args),
        )
        result = (result if groups else replace(result, names=names)).top(len(result))
        columns = result.to_dict()
        outputs.columns, outputs.plotted = columns, result
    note_reasons(args, zip(result.names, result.reason, strict=True))
    rows = counted(len(result), "set" if groups else "feature")
    title = f"{rows} against {listed(args.y)} by {args.measure}{discoveries(result.qvalue)}"
    summarise(args, title, columns)
