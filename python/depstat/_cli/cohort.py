"""The options that name genotypes, samples and traits, which gwas and fit share."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from .._gwas.formats.source import Genotypes
from .._gwas.options import CohortOptions, picked
from .._gwas.samples.coding import CODINGS
from . import options

FILE: dict[str, Any] = {"type": Path, "metavar": "FILE"}
WORDS: dict[str, Any] = {"nargs": "+", "action": "extend"}
FILES = FILE | WORDS

_Options = TypeVar("_Options", bound=CohortOptions)


def add_genotypes(parser: ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add(
        "input",
        nargs="*",
        default=[],
        **FILE,
        help=".bed, .pgen, .bgen, .vcf(.gz) or .bcf, or its prefix; several make one genome",
    )
    add("--bfile", type="{}.bed".format, metavar="PREFIX", help="the same as PREFIX.bed")
    add("--pfile", type="{}.pgen".format, metavar="PREFIX", help="the same as PREFIX.pgen")


def add_samples(parser: ArgumentParser, traits_help: str) -> None:
    add = parser.add_argument_group("samples, joined by ID").add_argument
    add("--sample", **FILE, help="the Oxford .sample file of a BGEN file")
    add("--keep", **FILES, help="use only these samples: rows of IID, or of FID and IID")
    add("--remove", **FILES, help="leave these out")
    add("--pheno", **FILE, required=True, help="a table of traits")
    add("--pheno-name", **options.NAMES, help=traits_help)
    add("--joint", action="store_true", help="take the traits as one variable")
    add("--strata", **FILE, help="a table of groups within which to compare")
    add("--strata-name", **options.NAMES, help="its columns, or without --strata those of --pheno")
    add("--covar", **FILE, help="a table of covariates, which are numbers or words")
    add(
        "--covar-name",
        **options.NAMES,
        help="its columns (default: all), or without --covar those of --pheno",
    )
    add("--categorical", **options.NAMES, help="covariates and traits whose numbers are codes")
    add("--condition", **WORDS, metavar="ID", help="variants to adjust for, by ID or CHROM:POS")
    add("--condition-list", **FILES, dest="condition", help="the same, from a file")
    add("--sex", **FILE, help="a table with the column SEX (default: the fam or psam)")
    add("--coding", choices=CODINGS, default="auto", help="whether -9 and 0 can be missing values")
    add("--rank-normal", action="store_true", help="use the normal quantiles of the ranks")
    options.add_reading(add)


def add_variants(add: Callable[..., object]) -> None:
    add("--extract", **FILES, help="use only the variants with these IDs")
    add("--exclude", **FILES, help="leave these out")
    add("--region", "--chr", **WORDS, help="use only these, such as X, 1-22 or 7:1000-2000")
    add("--hard-calls", action="store_true", help="use the calls of a file that has dosages")
    add("--autosomes", type=options.at_least(1), metavar="N", help="N + 1 is X (default: 22)")


def options_of(kind: type[_Options], args: Namespace) -> _Options:
    renamed = {
        "genotypes": args.input if args.input[1:] else (*args.input, args.bfile or args.pfile)[0],
        "phenotype": args.pheno,
        "covariates": args.covar,
        "n_threads": args.threads,
        "chromosomes": None,
        "reading": options.reading(args),
        "progress": options.progress(args),
    }
    return picked(kind, vars(args) | renamed)


def inputs(given: CohortOptions, source: Genotypes) -> list[Path]:
    """Every file that is read."""
    lists = (own if isinstance(own, list) else [own] for own in vars(given).values())
    named = [path for own in lists for path in own if isinstance(path, Path)]
    indexes = (Path(f"{path}.{kind}") for path in source.paths for kind in ("bgi", "csi", "tbi"))
    if loco := getattr(given, "loco", None):
        from .._gwas.mixed.regenie import listed_files

        named += listed_files(loco).values()
    return [*source.paths, *filter(Path.exists, [*indexes, *named])]
