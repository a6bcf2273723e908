"""Scan a genome for variants with any kind of effect on a trait."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from .._gwas.display import printed
from .._gwas.formats.source import Chunk, Genotypes
from .._gwas.job import Job, fingerprints, prepare_scan
from .._gwas.samples.coding import CODINGS
from .._gwas.samples.traits import SampleTables, not_scanned
from .._gwas.scanner import TESTS
from .._gwas.stream import stream
from .._gwas.summary import Summary
from . import options
from .console import note, summarise, warn

_TESTS_HELP = (
    "omnibus (default): additive, dominance, spread and dCov evidence combined; dcov: distance "
    "covariance alone; mean: any effect on the mean; additive: regression alone, the quickest"
)


def _chunk(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"(\d+)/(\d+)", text)):
        raise ArgumentTypeError(f"needs two numbers such as 3/10, not {text!r}")
    return int(match[1]), int(match[2])


def register(parser: ArgumentParser) -> None:
    file: dict[str, Any] = {"type": Path, "metavar": "FILE"}
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("input", nargs="?", **file, help=".bed, .pgen, .vcf(.gz) or .bcf, or its prefix")
    add("--bfile", type="{}.bed".format, metavar="PREFIX", help="the same as PREFIX.bed")
    add("--pfile", type="{}.pgen".format, metavar="PREFIX", help="the same as PREFIX.pgen")
    add = parser.add_argument_group("samples, joined by ID").add_argument
    add("--pheno", **file, required=True, help="a table of traits")
    add("--pheno-name", **options.NAMES, help="the traits (default: all), with a file for each")
    add("--strata", **file, help="a table of groups within which to compare")
    add("--strata-name", **options.NAMES, help="its columns, or without --strata those of --pheno")
    add("--covar", **file, help="a table of covariates, which are numbers or words")
    add(
        "--covar-name",
        **options.NAMES,
        help="its columns (default: all), or without --covar those of --pheno",
    )
    add("--categorical", **options.NAMES, help="covariates and traits whose numbers are codes")
    add("--sex", **file, help="a table with the column SEX (default: the fam or psam)")
    add("--coding", choices=CODINGS, default="auto", help="whether -9 and 0 can be missing values")
    add("--rank-normal", action="store_true", help="scan the normal quantiles of the ranks")
    options.add_reading(add)
    add = parser.add_argument_group("test").add_argument
    add("--test", choices=TESTS, default="omnibus", help=_TESTS_HELP)
    add("--b", type=float, default=3.0, help="the mean test's distance between homozygotes")
    add = parser.add_argument_group("variants").add_argument
    share: dict[str, Any] = {"type": float, "nargs": "?", "metavar": "F"}
    add("--min-maf", "--maf", **share, default=0, const=0.01, help="least minor allele frequency")
    add("--min-mac", "--mac", type=options.at_least(0), default=1, metavar="N", help="and count")
    add("--max-missing", "--geno", **share, default=1, const=0.1, help="greatest share missing")
    add("--hard-calls", action="store_true", help="use the calls of a file that has dosages")
    add("--autosomes", type=options.at_least(1), metavar="N", help="N + 1 is X (default: 22)")
    add = parser.add_argument_group("on several machines").add_argument
    add("--chunk", type=_chunk, metavar="I/N", help="scan only the I-th of N runs of variants")
    add("--scheduler", metavar="ADDRESS", help="scan on the workers of this Dask scheduler")
    options.add_output(parser, ("both", "manhattan", "qq"))
    add = parser.add_argument
    add("--out", **file, dest="output", help="the same as --output")
    add("--plot-variant", metavar="ID", help="in place of a scan, --plot the trait by its genotype")
    parser.epilog = "--seed does not affect a scan."


def _for_trait(args: Namespace, name: str) -> Namespace:
    """The same options, with the trait's name before the extension of each output."""

    def tagged(path: object) -> object:
        if not isinstance(path, Path):
            return path
        if str(path) == "-":
            raise ValueError("several traits need a file each, so --output cannot be -")
        ending = "".join(path.suffixes[-2 if path.suffix.lower() == ".gz" else -1 :])
        tag = re.sub(r"[^\w.+-]", "_", name)
        return path.with_name(f"{path.name.removesuffix(ending)}.{tag}{ending or '.tsv'}")

    return Namespace(**vars(args) | {"output": tagged(args.output), "plot": tagged(args.plot)})


def _tables(args: Namespace) -> SampleTables:
    return SampleTables(
        phenotype=args.pheno,
        pheno_name=args.pheno_name,
        strata=args.strata,
        strata_name=args.strata_name,
        covariates=args.covar,
        covar_name=args.covar_name,
        categorical=args.categorical,
        sex=args.sex,
        coding=args.coding,
        rank_normal=args.rank_normal,
        reading=options.reading(args),
    )


def _scan(
    args: Namespace,
    each: list[Namespace],
    inputs: list[Path],
    source: Genotypes,
    chunk: Chunk,
    job: Job,
) -> None:
    from .scan_outputs import ScanOutput

    with ExitStack() as stack:
        outputs = []
        digests = fingerprints(source, chunk, job.traits, job.settings)
        for own, trait, made_from in zip(each, job.traits, digests, strict=True):
            output = ScanOutput(own, inputs, Summary(trait, args.top, chunk.title), chunk.start)
            stack.enter_context(output.opened(made_from | {"hard_calls": args.hard_calls}))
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
    for summary in (output.summary for output in outputs):
        note(args, f"Trait {summary.trait.name!r}")
        for line in summary.lines():
            note(args, line)
        if message := summary.warning():
            warn(message)
        if best := summary.best:
            summarise(args, f"The strongest variants for {summary.trait.name!r}", printed(best))


def run(args: Namespace) -> None:
    from .scan_outputs import draw_variant

    if args.plot_variant and (args.output or args.plot_kind or not isinstance(args.plot, Path)):
        raise ValueError("--plot-variant needs --plot FILE, and takes no --output or --plot-kind")
    source, chunk, job, faults = prepare_scan(
        args.input or args.bfile or args.pfile,
        _tables(args),
        test=args.test,
        b=args.b,
        filters=(args.min_maf, args.min_mac, args.max_missing),
        hard_calls=args.hard_calls,
        autosomes=args.autosomes,
        chunk=args.chunk,
        n_threads=args.threads,
    )
    traits = job.traits
    if faults:
        # At once, since the scan may take hours.
        warn(f"going on without {', '.join(map(repr, faults))}")
    each = [_for_trait(args, trait.name) for trait in traits] if traits[1:] or faults else [args]
    if len({str(own.output or own.plot).casefold() for own in each}) < len(each) and (
        args.output or args.plot
    ):
        raise ValueError("two of the traits' names make the same file name; rename one")
    tables = args.pheno, args.strata, args.sex, args.covar
    inputs = [*source.paths, *filter(None, tables)]
    if args.plot_variant:
        draw_variant(each, inputs, source, job)
    else:
        _scan(args, each, inputs, source, chunk, job)
    if faults:
        raise ValueError(not_scanned(faults))
