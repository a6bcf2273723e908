"""Test whether variables are independent, or whether groups share one distribution."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from .._inference import hypothesis_tests
from .._inputs.sample import Sample
from .._results.test_result import TestResult
from . import options
from .console import counted, listed, summarise
from .outputs import open_outputs

if TYPE_CHECKING:
    from .dataset import Dataset

#: Each measure's test, and the options that can name its other variables, the needed one first.
TESTS: dict[str, tuple[Callable[..., TestResult], tuple[str, ...]]] = {
    "dcov": (hypothesis_tests.dcov_test, ("y", "given")),
    "hsic": (hypothesis_tests.hsic_test, ("y",)),
    "mutual_information": (hypothesis_tests.mutual_information_test, ("y", "given")),
    "joint_hsic": (hypothesis_tests.joint_hsic_test, ("x",)),
    "energy": (hypothesis_tests.energy_test, ("labels",)),
    "mmd2": (hypothesis_tests.mmd_test, ("labels",)),
}
MAX_DENSE_CELLS = 200_000_000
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
    add("--given", **options.NAMES, help="a third variable, for a partial or conditional test")
    add("--strata", **options.NAMES, help="test only within these labels")
    add("--method", choices=("auto", "permutation", "spectral"), default="auto")
    add("--resamples", type=options.at_least(1), metavar="N", help="permutations, or their limit")
    options.add_measure(parser, list(TESTS), "dcov, or energy with --labels")
    options.add_input(parser)
    options.add_output(parser)


def _check_roles(args: Namespace) -> None:
    roles = TESTS[args.measure][1]
    for option in ("y", "labels", "given"):
        if getattr(args, option) and option not in roles:
            raise ValueError(f"--{option} does not apply to --measure {args.measure}")
    if not getattr(args, roles[0]):
        raise ValueError(f"--measure {args.measure} needs --{roles[0]}")


def _dense(x: Any) -> Any:
    if not hasattr(x, "tocsr"):
        return x
    if x.shape[0] * x.shape[1] > MAX_DENSE_CELLS:
        raise ValueError(
            f"a test needs a dense matrix, and {x.shape[0]:,} by {x.shape[1]:,} is past the limit "
            f"of {MAX_DENSE_CELLS:,} cells; choose features with --x or --obsm"
        )
    return x.toarray()


def _arguments(args: Namespace, data: "Dataset") -> tuple[list[Any], Any, str]:
    """The test's variables or samples, its strata, and what they are in words."""
    strata = data.labels(args.strata)
    if args.measure == "joint_hsic":
        return data.variable(args.x).get_columns(), strata, f"among {listed(args.x)}"
    labels = data.labels([args.labels] if args.labels else [])
    y = data.variable(args.y)
    given = data.variable(args.given, as_labels=args.measure == "mutual_information")
    if args.x:
        x, subject = data.variable(args.x), listed(args.x)
    else:
        x, names = data.features(jointly=True)
        x, subject = _dense(x), counted(len(names), "feature")
    if labels is None:
        words = f"of {subject} against {listed(args.y)}"
        if given is None:
            return [x, y], strata, words
        return [x, y, given], strata, f"{words} given {listed(args.given)}"
    rows: dict[str, list[int]] = {group: [] for group in sorted(set(labels) - {None})}
    for row, label in enumerate(labels):
        if label is not None:
            rows[label].append(row)
    if len(rows) < 2:
        raise ValueError(f"{args.labels!r} has only one group")
    strata = None if strata is None else strata[np.concatenate(list(rows.values()))]
    words = f"of {subject} between the {len(rows):,} groups of {args.labels!r}"
    if isinstance(x, Sample):
        return [x.with_values(x.values[members]) for members in rows.values()], strata, words
    return [x[members] for members in rows.values()], strata, words


def run(args: Namespace) -> None:
    from .dataset import Dataset

    args.measure = args.measure or ("energy" if args.labels else "dcov")
    _check_roles(args)
    measure = options.measure_options(args)
    name, test = args.measure, TESTS[args.measure][0]
    if args.given and name == "dcov":
        name, test = "partial_dcov", hypothesis_tests.partial_dcov_test
    with open_outputs(args, args.input, args.metadata) as outputs:
        data = Dataset(args)
        variables, strata, words = _arguments(args, data)
        data.missing_rows.report(args)
        result = test(
            *variables,
            method=args.method,
            n_resamples=args.resamples,
            strata=strata,
            **measure,
            **options.run_options(args),
        )
        columns = {"measure": [name]} | {key: [getattr(result, key)] for key in FIELDS}
        outputs.columns, outputs.plotted = columns, result
    summarise(args, f"Test {words}", columns)
