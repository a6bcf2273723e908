"""Sources of genotypes, with a module for each format."""

from pathlib import Path

from ..._inputs.convert import is_path
from ..._runtime.options import Data, check_flag
from .matrix import Matrix
from .pgen import Pgen
from .plink import MAGIC, Bed, companions
from .source import Genotypes, Selection
from .vcf import Vcf

SUFFIXES = (".bed", ".pgen", ".vcf", ".vcf.gz", ".vcf.bgz", ".bcf")


def _completed(prefix: Path) -> Path:
    found = [path for suffix in SUFFIXES if (path := Path(f"{prefix}{suffix}")).exists()]
    if found[1:]:
        raise ValueError(f"{prefix} may mean {' or '.join(map(str, found))}; name one of them")
    if not found:
        raise ValueError(
            f"cannot read {prefix}: name a .bed, .pgen, .vcf, .vcf.gz or .bcf file, or its prefix"
        )
    return found[0]


def open_genotypes(
    genotypes: Data, hard_calls: bool, selection: Selection | None = None
) -> Genotypes:
    check_flag("hard_calls", hard_calls)
    if not is_path(genotypes):
        return Matrix(genotypes)
    path = Path(genotypes)
    if not path.name.lower().endswith(SUFFIXES):
        path = _completed(path)
    if path.suffix.lower() not in (".bed", ".pgen"):
        return Vcf(path, hard_calls)
    with path.open("rb") as file:
        # A bed file is also a pgen file.
        if path.suffix.lower() == ".bed" or file.read(3) == MAGIC:
            return Bed(path, *companions(path))
    return Pgen(path, *companions(path), hard_calls)
