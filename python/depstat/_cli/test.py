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
from .._statistics.dependence import dcov2, hsic
from .._statistics.estimates import sampling_of
from .._statistics.intervals import check_level, confidence_interval
from .._statistics.two_sample import energy_distance, mmd2
from . import options
from .console import counted, listed, summarise
from .dense import dense
from .outputs import open_outputs

if TYPE_CHECKING:
    from .dataset import Dataset

DESIGN = "given", "clusters", "serial"
PAIRWISE = *DESIGN, "no_low_rank", "confidence_level", "atol"
#: Each measure's test, the options that it needs, and the others that it takes.
TESTS: dict[str, tuple[Callable[..., TestResult], tuple[str, ...], tuple[str, ...]]] = {
    "dcov": (hypothesis_tests.dcov_test, ("y",), (*PAIRWISE, "max_lag")),
    "hsic": (hypothesis_tests.hsic_test, ("y",), (*PAIRWISE, "multiscale")),
    "partial_dcov": (hypothesis_tests.partial_dcov_test, ("y", "given"), ()),
    "mutual_information": (hypothesis_tests.mutual_information_test, ("y",), ("given",)),
    "joint_hsic": (hypothesis_tests.joint_hsic_test, ("x",), ()),
    "energy": (hypothesis_tests.energy_test, ("labels",), PAIRWISE),
    "mmd2": (hypothesis_tests.mmd_test, ("labels",), (*PAIRWISE, "multiscale")),
}
#: The statistics of the tests that have a low-rank route and an interval.
STATISTICS: dict[str, Callable[..., float]] = {
    "dcov": dcov2,
    "hsic": hsic,
    "energy": energy_distance,
    "mmd2": mmd2,
}
#: Options that exclude others.
CONFLICTS = {
    "max_lag": ("strata", "given", "clusters", "method", "resamples", "no_low_rank"),
    "confidence_level": ("strata", *DESIGN, "max_lag", "multiscale"),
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
    "is_estimate",
]


def register(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("-y", "--y", **options.NAMES, help="test whether --x is independent of these columns")
    add("--labels", metavar="NAME", help="test whether --x differs between this column's groups")
    add("--max-lag", type=options.at_least(0), metavar="N", help="test two series at all such lags")
    options.add_method(parser)
    add("--multiscale", action="store_true", help="try six bandwidths, for one p-value")
    add("--no-low-rank", action="store_true", help="take the exact route, however many the rows")
    options.add_interval(add)
    add("--atol", type=float, help="let the interval rest on an estimate with this tolerance")
    options.add_design(parser)
    options.add_measure(parser, list(TESTS), "dcov, or energy with --labels")
    options.add_input(parser)
    options.add_output(parser)


def _check_roles(args: Namespace) -> None:
    _, needed, others = TESTS[args.measure]
    for option in ("y", "labels", *PAIRWISE, "max_lag", "multiscale"):
        if _is_given(args, option) and option not in (*needed, *others):
            raise ValueError(f"{option_name(option)} does not apply to --measure {args.measure}")
    for option in needed:
        if not getattr(args, option):
            raise ValueError(f"--measure {args.measure} needs --{option}")
    for first, others in CONFLICTS.items():
        for option in others:
            if _is_given(args, first) and _is_given(args, option):
                names = option_name(first), option_name(option)
                raise ValueError(f"{names[0]} cannot be combined with {names[1]}")
    if args.confidence_level is not None:
        check_level(args.confidence_level)
        sampling_of(args.atol, args.seed)
    elif args.atol is not None:
        raise ValueError("--atol needs --confidence-level")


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


def _test(
    args: Namespace, variables: list[Any], design: dict[str, Any], measure: dict[str, Any]
) -> tuple[TestResult, dict[str, Any]]:
    """The result, and its row of the table."""
    shared = measure | options.run_options(args)
    ends = {}
    if args.confidence_level is not None:
        if len(variables) != 2:
            raise ValueError(
                f"--confidence-level needs two groups, and {args.labels!r} has {len(variables):,}; "
                "depstat compare gives an interval for each"
            )
        ends = confidence_interval(
            STATISTICS[args.measure],
            *variables,
            confidence_level=args.confidence_level,
            atol=args.atol,
            **shared,
        )._asdict()
    if args.measure in STATISTICS:
        shared |= {"low_rank": not args.no_low_rank, "progress": options.progress(args)}
    if args.multiscale:
        shared["multiscale"] = True
    result = TESTS[args.measure][0](
        *variables, method=args.method, n_resamples=args.resamples, **design, **shared
    )
    row = {"measure": args.measure} | {key: getattr(result, key) for key in FIELDS} | ends
    if isinstance(result.bandwidth, tuple):
        row["bandwidth_x"], row["bandwidth_y"] = (each or np.nan for each in result.bandwidth)
    elif result.bandwidth:
        row["bandwidth"] = result.bandwidth
    return result, row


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
            result, row = _test(args, variables, design, measure)
            columns = {key: [value] for key, value in row.items()}
            outputs.columns, outputs.plotted = columns, result
            words += "; the statistic is an estimate" * result.is_estimate
    summarise(args, f"Test {words}", columns)
