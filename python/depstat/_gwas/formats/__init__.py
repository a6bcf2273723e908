"""Sources of genotypes, with a module for each format."""

from pathlib import Path

from ..._inputs.convert import is_path
from ..._runtime.options import Data, check_flag, option_name
from .bgen import Bgen
from .matrix import Matrix
from .pgen import Pgen
from .plink import MAGIC, Bed, companions
from .several import Several
from .source import Genotypes
from .vcf import Vcf

SUFFIXES = (".bed", ".pgen", ".bgen", ".vcf", ".vcf.gz", ".vcf.bgz", ".bcf")


def _completed(prefix: Path) -> Path:
    if prefix.name.lower().endswith(SUFFIXES):
        return prefix
    found = [path for suffix in SUFFIXES if (path := Path(f"{prefix}{suffix}")).exists()]
    if found[1:]:
        raise ValueError(f"{prefix} may mean {' or '.join(map(str, found))}; name one of them")
    if not found:
        raise ValueError(
            f"cannot read {prefix}: name a .bed, .pgen, .bgen, .vcf, .vcf.gz or .bcf file, or its "
            "prefix"
        )
    return found[0]


def names_files(genotypes: Data) -> bool:
    is_list = isinstance(genotypes, list | tuple) and len(genotypes) > 0
    return all(map(is_path, genotypes)) if is_list else is_path(genotypes)


def _open_file(path: Path, hard_calls: bool, sample: Path | None, is_alone: bool) -> Genotypes:
    if (suffix := path.suffix.lower()) == ".bgen":
        # Among several files, that of X may have fewer samples and so a list of its own.
        beside = path.with_suffix(".sample")
        is_own = beside.exists() and not (sample and is_alone)
        return Bgen(path, beside if is_own else sample, hard_calls)
    if suffix not in (".bed", ".pgen"):
        return Vcf(path, hard_calls)
    with path.open("rb") as file:
        # A bed file is also a pgen file.
        if suffix == ".bed" or file.read(3) == MAGIC:
            return Bed(path, *companions(path))
    return Pgen(path, *companions(path), hard_calls)


def open_genotypes(
    genotypes: Data,
    hard_calls: bool,
    *,
    sample: Path | None = None,
    chromosomes: Data = None,
) -> Genotypes:
    """`sample` lists the samples of BGEN files, and `chromosomes` labels a matrix's columns."""
    check_flag("hard_calls", hard_calls)
    names = [genotypes] if is_path(genotypes) else genotypes if names_files(genotypes) else []
    paths = [_completed(Path(name)) for name in names]
    if sample is not None and not any(path.suffix.lower() == ".bgen" for path in paths):
        raise ValueError(f"{option_name('sample')} applies only to BGEN files")
    if paths and chromosomes is not None:
        raise ValueError("chromosomes applies only to a matrix; a file names its own")
    if repeated := [path for k, path in enumerate(paths) if any(map(path.samefile, paths[:k]))]:
        raise ValueError(f"{repeated[0]} is named twice among the genotypes")
    listed = None if sample is None else Path(sample)
    files = (_open_file(path, hard_calls, listed, not paths[1:]) for path in paths)
    if paths[1:]:
        return Several(files)
    return next(files, None) or Matrix(genotypes, hard_calls, chromosomes)
