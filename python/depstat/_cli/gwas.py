"""Scan a genome for variants with any kind of effect on a trait."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from .._gwas.display import printed
from .._gwas.job import Scan, fingerprints, prepare_scan
from .._gwas.loci import Clumping
from .._gwas.options import ScanOptions
from .._gwas.samples.traits import not_scanned
from .._gwas.scanner import TESTS
from .._gwas.stream import stream
from .._gwas.summary import Summary, find_loci
from . import cohort, options
from .console import note, summarise, warn

_OUTPUTS = "output", "ssf", "plot"
_TESTS_HELP = (
    "omnibus (default): additive, dominance, spread and dCov evidence combined; dcov: distance "
    "covariance alone; mean: any effect on the mean; additive: regression alone, the quickest"
)


def _chunk(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"(\d+)/(\d+)", text)):
        raise ArgumentTypeError(f"needs two numbers such as 3/10, not {text!r}")
    return int(match[1]), int(match[2])


def _mixed(text: str) -> bool | str:
    meanings: dict[str, bool | str] = {"auto": "auto", "yes": True, "no": False}
    if (word := {"true": "yes", "false": "no"}.get(text.lower(), text.lower())) not in meanings:
        raise ArgumentTypeError(f"needs auto, yes or no, not {text!r}")
    return meanings[word]


def register(parser: ArgumentParser) -> None:
    cohort.add_genotypes(parser)
    cohort.add_samples(
        parser, "the traits; without it all are scanned, in one pass and into a file each"
    )
    add = parser.add_argument_group("test").add_argument
    add("--test", choices=TESTS, default="omnibus", help=_TESTS_HELP)
    add("--b", type=float, default=3.0, help="the mean test's distance between homozygotes")
    add("--sets", **cohort.FILE, help="test sets: REGENIE's set list, or a BED file of regions")
    add = parser.add_argument_group("relatives").add_argument
    add(
        "--mixed",
        type=_mixed,
        nargs="?",
        const=True,
        default="auto",
        metavar="{auto,yes,no}",
        help="whether to fit a mixed model (default: auto, where a test would be inflated)",
    )
    add("--model", **cohort.FILE, help="use the one that depstat fit wrote")
    add("--loco", **cohort.FILE, help="use REGENIE's predictions, from its _pred.list")
    add = parser.add_argument_group("variants").add_argument
    cohort.add_variants(add)
    share: dict[str, Any] = {"type": float, "nargs": "?", "metavar": "F"}
    add("--min-maf", "--maf", **share, default=0, const=0.01, help="least minor allele frequency")
    add("--min-mac", "--mac", type=options.at_least(0), default=1, metavar="N", help="and count")
    add("--max-missing", "--geno", **share, default=1, const=0.1, help="greatest share missing")
    add("--min-info", type=float, default=0, metavar="F", help="least quality of imputation")
    add("--hwe", type=float, default=0, metavar="P", help="least p-value of Hardy-Weinberg's test")
    add = parser.add_argument_group("loci in the summary").add_argument
    for name, meaning in (("r2", "least r-squared with"), ("kb", "greatest distance from")):
        default = getattr(Clumping, name)
        text = f"{meaning} the lead (default: {default})"
        add(f"--clump-{name}", type=float, default=default, metavar="X", help=text)
    add = parser.add_argument_group("on several machines").add_argument
    add("--chunk", type=_chunk, metavar="I/N", help="scan only the I-th of N runs of variants")
    add("--scheduler", metavar="ADDRESS", help="scan on the workers of this Dask scheduler")
    options.add_output(parser, ("both", "manhattan", "qq"))
    add = parser.add_argument
    add("--out", **cohort.FILE, dest="output", help="the same as --output")
    add("--ssf", **cohort.FILE, help="write the additive test as GWAS-SSF: .tsv or .tsv.gz")
    add("--plot-variant", metavar="ID", help="in place of a scan, --plot the trait by its genotype")
    parser.epilog = "--seed does not affect a scan."


def _for_trait(args: Namespace, name: str) -> Namespace:
    """The same options, with the trait's name before the extension of each output."""

    def tagged(path: object) -> object:
        if not isinstance(path, Path):
            return path
        if str(path) == "-":
            raise ValueError(
                "several traits need a file each, so --output cannot be -; --pheno-name picks one"
            )
        ending = "".join(path.suffixes[-2 if path.suffix.lower() == ".gz" else -1 :])
        tag = re.sub(r"[^\w.+-]", "_", name)
        return path.with_name(f"{path.name.removesuffix(ending)}.{tag}{ending or '.tsv'}")

    return Namespace(**vars(args) | {key: tagged(getattr(args, key)) for key in _OUTPUTS})


def _scan(args: Namespace, each: list[Namespace], scan: Scan) -> None:
    from .scan_outputs import ScanOutput

    source, chunk, job, inputs = (
        scan.source,
        scan.chunk,
        scan.job,
        cohort.inputs(scan.options, scan.source),
    )
    rule = Clumping(args.clump_r2, args.clump_kb)
    with ExitStack() as stack:
        outputs = []
        for own, trait, made_from in zip(each, job.traits, fingerprints(scan), strict=True):
            output = ScanOutput(own, inputs, Summary(trait, args.top, scan.titles), scan)
            stack.enter_context(output.opened(made_from))
            outputs.append(output)
        rest = replace(chunk, start=min(output.stop for output in outputs))
        if rest.start > chunk.start:
            note(args, f"Resuming after {rest.start - chunk.start:,} finished variants")
        client = None
        if args.scheduler is not None:
            from .._gwas.cluster import connect

            client = stack.enter_context(connect(args.scheduler))
        job = replace(job, finish=outputs[0].finish)
        stream(source, rest, job, lambda k, x: outputs[k].add(x), options.progress(args), client)
        for output in outputs:
            output.save()
        for output in outputs:
            output.draw()
        summaries = [output.summary for output in outputs]
        # With the journals still there, so that an interruption here loses no summary.
        if not args.quiet:
            find_loci(summaries, source, rule)
    for summary in summaries:
        note(args, f"Trait {summary.trait.name!r}")
        for line in summary.lines():
            note(args, line)
        if message := summary.warning():
            warn(message)
        if args.top and (best := summary.best):
            rows = "lead variants of the loci" if summary.loci else "strongest variants"
            summarise(args, f"The {rows} for {summary.trait.name!r}", printed(best))


def run(args: Namespace) -> None:
    from .scan_outputs import draw_variant

    if args.plot_variant and (
        args.output or args.ssf or args.plot_kind or not isinstance(args.plot, Path)
    ):
        raise ValueError(
            "--plot-variant needs --plot FILE, and takes no --output, --ssf or --plot-kind"
        )
    for name in ("ssf", "plot_variant", "scheduler"):
        if args.sets and getattr(args, name):
            raise ValueError(f"--sets takes no --{name.replace('_', '-')}")
    scan = prepare_scan(cohort.options_of(ScanOptions, args))
    traits, faults = scan.job.traits, scan.faults
    if traits[1:] and not args.pheno_name:
        note(args, f"Scanning all {len(traits):,} traits of {args.pheno}; --pheno-name picks some")
    if faults:
        # At once, since the scan may take hours.
        warn(f"going on without {', '.join(map(repr, faults))}")
    each = [_for_trait(args, trait.name) for trait in traits] if traits[1:] or faults else [args]
    names = {str(own.output or own.ssf or own.plot).casefold() for own in each}
    if len(names) < len(each) and (args.output or args.ssf or args.plot):
        raise ValueError("two of the traits' names make the same file name; rename one")
    if args.plot_variant:
        draw_variant(each, cohort.inputs(scan.options, scan.source), scan)
    elif args.sets:
        from .set_outputs import write_sets

        write_sets(args, each, cohort.inputs(scan.options, scan.source), scan)
    else:
        _scan(args, each, scan)
    if faults:
        raise ValueError(not_scanned(faults))
