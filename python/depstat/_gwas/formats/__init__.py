"""Sources of genotypes, with a module for each format."""

from pathlib import Path

from ..._inputs.convert import is_path
from ..._runtime.options import Data, check_flag
from .matrix import Matrix
from .plink import Bed, Pgen
from .source import Genotypes
from .vcf import Vcf


def open_genotypes(genotypes: Data, hard_calls: bool) -> Genotypes:
    check_flag("hard_calls", hard_calls)
    if not is_path(genotypes):
        return Matrix(genotypes)
    path = Path(genotypes)
    name = path.name.lower()
    if name.endswith(".bed"):
        return Bed(path)
    if name.endswith(".pgen"):
        return Pgen(path, hard_calls)
    if name.endswith((".vcf", ".vcf.gz", ".vcf.bgz", ".bcf")):
        return Vcf(path, hard_calls)
    raise ValueError(f"cannot read {path}: name a .bed, .pgen, .vcf, .vcf.gz or .bcf file")
