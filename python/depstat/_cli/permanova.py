"""Split the distances between samples among the terms of a model, and test each."""

from argparse import ArgumentParser, Namespace

import depstat

from .._geometry.variables import METRICS, PRECOMPUTED
from .._permanova.terms import Formula
from . import options
from .console import counted, summarise
from .dense import dense
from .outputs import open_outputs


def register(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--formula", required=True, help="the terms, such as 'site + treatment * age'")
    add("--by", choices=("terms", "margin"), default="terms", help="in order, or given all others")
    add("--metric", choices=[*METRICS.by_name, PRECOMPUTED], help="default: euclidean, or as given")
    add("--exponent", type=float, default=2.0, help="of the distances: 2, or 1 for energy")
    add("--equal-var", action="store_true", help="assume one spread, and permute F as vegan does")
    options.add_method(parser)
    options.add_design(parser, blocks_only=True)
    options.add_input(parser)
    options.add_output(parser)
    parser.set_defaults(top=1000)


def run(args: Namespace) -> None:
    from .dataset import Dataset

    with open_outputs(args, args.input, args.metadata) as outputs:
        data = Dataset(args, may_be_distances=True)
        if data.holds_distances and args.metadata is None:
            raise ValueError(f"{args.input} holds distances, so the terms need --metadata")
        design = data.variable(Formula(args.formula, data.known_names()).names)
        strata, clusters = data.labels(args.strata), data.labels(args.clusters)
        if data.holds_distances:
            if args.metric not in (None, PRECOMPUTED):
                raise ValueError(f"{args.input} holds distances already, so it takes no --metric")
            X, metric, subject = data.distances(), PRECOMPUTED, "the distances"
        elif args.metric == PRECOMPUTED:
            raise ValueError("--metric precomputed needs a table of distances, not an h5ad file")
        else:
            X, features = data.features(jointly=True)
            X, metric = dense(X), args.metric
            subject = f"{metric or 'the'} distances on {counted(len(features), 'feature')}"
        data.missing_rows.report(args)
        result = depstat.permanova(
            X,
            design,
            formula=args.formula,
            metric=metric,
            by=args.by,
            exponent=args.exponent,
            strata=strata,
            clusters=clusters,
            equal_var=args.equal_var,
            method=args.method,
            n_resamples=args.resamples,
            **options.run_options(args),
        )
        outputs.columns, outputs.plotted = result.to_dict(), result
    order = "in order" if args.by == "terms" else "each given the others"
    title = f"PERMANOVA of {subject}, for {counted(result.n, 'sample')}; terms {order}"
    summarise(args, title, result.to_dict())
