"""The options that several subcommands share."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from .._geometry.variables import KERNELS, METRICS

#: For an option that takes names, and may be repeated.
NAMES: dict[str, Any] = {"nargs": "+", "action": "extend", "default": [], "metavar": "NAME"}
SEPARATORS = {"tab": "\t", "semicolon": ";", "comma": ",", "bar": "|", "space": " "}
DECIMALS = {"point": ".", "comma": ","}
KERNEL_MEASURES = ("cka", "hsic", "joint_hsic", "mmd2")


def at_least(least: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise ArgumentTypeError(f"needs a whole number of at least {least}, not {text!r}")
        return int(text)

    return whole_number


def add_reading(add: Callable[..., object]) -> None:
    add("--id", metavar="NAME", help="the column that names the rows")
    add("--separator", choices=SEPARATORS, help="default: found from the file")
    add("--decimal", choices=DECIMALS, help="the decimal mark (default: found from the file)")
    add("--header", type=at_least(0), metavar="LINE", help="the line of names, or 0 for none")
    add("--na", **NAMES, help="more spellings of a missing value")


def reading(args: Namespace) -> dict[str, Any]:
    """Those options as the keywords of `read_table`, and the column of IDs."""
    return {
        "id": args.id,
        "separator": SEPARATORS.get(args.separator),
        "decimal": DECIMALS.get(args.decimal),
        "header": args.header,
        "missing": args.na,
    }


def add_input(parser: ArgumentParser) -> None:
    parser.add_argument(
        "input", type=Path, metavar="FILE", help="CSV or TSV (gzipped too), Parquet or h5ad"
    )
    add = parser.add_argument_group("reading the input").add_argument
    add("-x", "--x", **NAMES, help="the features to use (default: all that have no other role)")
    add("--exclude", **NAMES, help="columns to leave out")
    add("--categorical", **NAMES, help="columns to read as labels, even if they hold numbers")
    add("--features-in-rows", action="store_true", help="each row is a feature, not a sample")
    add("--metadata", type=Path, metavar="FILE", help="a table of more columns, joined by ID")
    add("--metadata-id", metavar="NAME", help="its column of IDs")
    add("--layer", metavar="KEY", help="in h5ad, use this layer in place of X")
    add("--obsm", metavar="KEY", help="in h5ad, use this entry of obsm in place of X")
    add_reading(add)


def add_method(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--method", choices=("auto", "permutation", "spectral"), default="auto")
    add("--resamples", type=at_least(1), metavar="N", help="permutations, or their limit")


def add_design(parser: ArgumentParser, *, blocks_only: bool = False) -> None:
    add = parser.add_argument_group("the study's design").add_argument
    add("--strata", **NAMES, help="batches: compare rows only within these labels")
    add("--clusters", **NAMES, help="donors: rows with the same label are not independent")
    if blocks_only:
        return
    add("--given", **NAMES, help="confounders, numbers or labels: look only at what they leave")
    add("--serial", action="store_true", help="the rows are a series, in time order")


def add_interval(add: Callable[..., object]) -> None:
    add("--confidence-level", type=float, metavar="P", help="add an interval, such as 0.95")


def add_measure(parser: ArgumentParser, measures: Sequence[str], default: str = "") -> None:
    """The first measure is the default, unless `default` describes another rule."""
    add = parser.add_argument_group("the measure").add_argument
    first = None if default else measures[0]
    add("--measure", choices=measures, default=first, help=f"default: {default or first}")
    add("--metric", choices=METRICS.by_name, help="for distances (default for numbers: euclidean)")
    add("--kernel", choices=KERNELS.by_name, help="for kernel measures (default: gaussian)")
    add("--bandwidth", type=float, help="of the kernel (default: the median distance)")
    if "mutual_information" in measures:
        add("--k", type=at_least(1), help="neighbours for mutual information (default: 3)")


def measure_options(args: Namespace) -> dict[str, Any]:
    """The keyword that shapes `args.measure`. An option that would do nothing is an error."""
    if args.measure == "mutual_information":
        key, allowed = "k", ["k"]
    elif args.measure in KERNEL_MEASURES:
        key, allowed = "kernel", ["kernel", "bandwidth"]
    else:
        key, allowed = "metric", ["metric"]
    for option in ("metric", "kernel", "bandwidth", "k"):
        if option not in allowed and getattr(args, option, None) is not None:
            raise ValueError(f"--{option} does not apply to --measure {args.measure}")
    if args.bandwidth is not None:
        kernel: Any = KERNELS.by_name[args.kernel or "gaussian"]
        if not hasattr(kernel, "bandwidth"):
            raise ValueError(f"the {args.kernel} kernel has no bandwidth")
        return {key: replace(kernel, bandwidth=args.bandwidth)}
    return {} if getattr(args, key) is None else {key: getattr(args, key)}


def add_output(parser: ArgumentParser, plots: Sequence[str] = ()) -> None:
    """`plots` are the kinds to choose from, with the default first."""
    add = parser.add_argument_group("output and running").add_argument
    add("-o", "--output", type=Path, metavar="FILE", help=".tsv, .tsv.gz, .csv, .parquet, or -")
    add("--plot", nargs="?", const=True, type=Path, metavar="FILE", help="default: beside --output")
    if plots:
        add("--plot-kind", choices=plots, help=f"default: {plots[0]}")
    add("--force", action="store_true", help="replace files that exist")
    add("--top", type=at_least(0), default=10, metavar="N", help="rows to print (default: 10)")
    add("-q", "--quiet", action="store_true", help="print only warnings and errors")
    add("--seed", type=at_least(0), default=0, metavar="N", help="default: 0")
    add("--threads", type=at_least(1), metavar="N", help="default: all")


def run_options(args: Namespace) -> dict[str, Any]:
    return {"nan_policy": "omit", "rng": args.seed, "n_threads": args.threads}


def progress(args: Namespace) -> bool | None:
    return False if args.quiet else None
