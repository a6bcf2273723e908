"""Fit the mixed models of related samples once, for any number of scans."""

from argparse import ArgumentParser, Namespace

from .._files.atomic import atomic_file, check_writable
from .._gwas.mixed.api import fit, opened
from .._gwas.options import CohortOptions
from .._gwas.samples.traits import not_scanned
from . import cohort, options
from .console import note


def register(parser: ArgumentParser) -> None:
    cohort.add_genotypes(parser)
    cohort.add_samples(parser, "the traits (default: all)")
    cohort.add_variants(parser.add_argument_group("variants").add_argument)
    add = parser.add_argument_group("output and running").add_argument
    add("-o", "--output", "--out", **cohort.FILE, required=True, help="for depstat gwas --model")
    add("--force", action="store_true", help="replace a file that exists")
    add("-q", "--quiet", action="store_true", help="print only warnings and errors")
    add("--threads", type=options.at_least(1), metavar="N", help="default: all")


def run(args: Namespace) -> None:
    if str(args.output) == "-":
        raise ValueError("a model needs a file, so --output cannot be -")
    source = opened(own := cohort.options_of(CohortOptions, args))
    check_writable(args.output, args.force, inputs := cohort.inputs(own, source))
    model, faults = fit(own, source)
    with atomic_file(args.output, force=args.force, inputs=inputs) as file:
        model._write(file)
    for line in (*repr(model).splitlines(), f"Wrote {args.output}"):
        note(args, line)
    if faults:
        raise ValueError(not_scanned(faults))
