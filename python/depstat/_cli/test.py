"""Test whether variables are independent, or whether groups share one distribution."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from .._inference import hypothesis_tests
from .._inference.lags import cross_dcor
from .._inputs.sample import Sample
from .._results.test_result import TestResult
from .._runtime.options import option_name
from . import options
from .console import counted, listed, summarise
from .dense import dense
from .outputs import open_outputs

if TYPE_CHECKING:
    from .dataset import Dataset

DESIGN = "given", "clusters", "serial"
#: Each measure's test, the options that it needs, and the others that it takes.
TESTS: dict[str, tuple[Callable[..., TestResult], tuple[str, ...], tuple[str, ...]]] = {
    "dcov": (hypothesis_tests.dcov_test, ("y",), (*DESIGN, "max_lag")),
    "hsic": (hypothesis_tests.hsic_test, ("y",), DESIGN),
    "partial_dcov": (hypothesis_tests.partial_dcov_test, ("y", "given"), ()),
    "mutual_information": (hypothesis_tests.mutual_information_test, ("y",), ("given",)),
    "joint_hsic": (hypothesis_tests.joint_hsic_test, ("x",), ()),
    "energy": (hypothesis_tests.energy_test, ("labels",), DESIGN),
    "mmd2": (hypothesis_tests.mmd_test, ("labels",), DESIGN),
}
FIELDS = [
    "statistic",
    "n",
    "pvalue",
    "neg_log10_pvalue",
    "method",
    "is_upper_bound",
    "standard_error",
    "n_resamples",
]


def register(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("-y", "--y", **options.NAMES, help="test whether --x is independent of these columns")
    add("--labels", metavar="NAME", help="test whether --x differs between this column's groups")
    add("--max-lag", type=options.at_least(0), metavar="N", help="test two series at all such lags")
    options.add_method(parser)
    options.add_design(parser)
    options.add_measure(parser, list(TESTS), "dcov, or energy with --labels")
    options.add_input(parser)
    options.add_output(parser)


def _check_roles(args: Namespace) -> None:
    _, needed, others = TESTS[args.measure]
    for option in ("y", "labels", *DESIGN, "max_lag"):
        if _is_given(args, option) and option not in (*needed, *others):
            raise ValueError(f"{option_name(option)} does not apply to --measure {args.measure}")
    for option in needed:
        if not getattr(args, option):
            raise ValueError(f"--measure {args.measure} needs --{option}")
    for option in ("strata", "given", "clusters", "method", "resamples"):
        if args.max_lag is not None and _is_given(args, option):
            raise ValueError(f"--max-lag cannot be combined with --{option}")


def _is_given(args: Namespace, option: str) -> bool:
    value = getattr(args, option)
    return value is not False and value not in (None, [], "auto")


def _arguments(args: Namespace, data: "Dataset") -> tuple[list[Any], dict[str, Any], str]:
    """The test's variables or samples, the keywords of its design, and what they are in words."""
    design = data.design()
    if args.measure == "joint_hsic":
        return data.variable(args.x).get_columns(), design, f"among {listed(args.x)}"
    labels = data.labels([args.labels] if args.labels else [])
    y = data.variable(args.y)
    if args.x:
        x, subject = data.variable(args.x), listed(args.x)
    else:
        x, names = data.features(jointly=True)
        x, subject = dense(x), counted(len(names), "feature")
    given = f" given {listed(args.given)}" if args.given else ""
    if labels is None:
        third = [design.pop("given")] if args.measure == "partial_dcov" else []
        return [x, y, *third], design, f"of {subject} against {listed(args.y)}{given}"
    rows: dict[str, list[int]] = {group: [] for group in sorted(set(labels) - {None})}
    for row, label in enumerate(labels):
        if label is not None:
            rows[label].append(row)
    if len(rows) < 2:
        raise ValueError(f"{args.labels!r} has only one group")
    order = np.concatenate(list(rows.values()))
    design = {key: value if key == "serial" else value[order] for key, value in design.items()}
    words = f"of {subject} between the {len(rows):,} groups of {args.labels!r}{given}"
    if isinstance(x, Sample):
        return [x.with_values(x.values[members]) for members in rows.values()], design, words
    return [x[members] for members in rows.values()], design, words


def run(args: Namespace) -> None:
    from .dataset import Dataset

    args.measure = args.measure or ("energy" if args.labels else "dcov")
    _check_roles(args)
    measure = options.measure_options(args)
    with open_outputs(args, args.input, args.metadata) as outputs:
        data = Dataset(args)
        variables, design, words = _arguments(args, data)
        data.missing_rows.report(args)
        if args.max_lag is not None:
            lags = cross_dcor(
                *variables,
                max_lag=args.max_lag,
                nan_policy="omit",
                n_threads=args.threads,
                **measure,
            )
            outputs.columns, outputs.plotted = lags.to_dict(), lags
            order = np.argsort(lags.lag_pvalues, kind="stable")
            columns: dict[str, Any] = {key: v[order] for key, v in lags.to_dict().items()}
            words += f" at {counted(len(order), 'lag')}: p = {lags.pvalue:.3g}"
        else:
            result = TESTS[args.measure][0](
                *variables,
                method=args.method,
                n_resamples=args.resamples,
                **design,
                **measure,
                **options.run_options(args),
            )
            columns = {"measure": [args.measure]} | {key: [getattr(result, key)] for key in FIELDS}
            outputs.columns, outputs.plotted = columns, result
    summarise(args, f"Test {words}", columns)
