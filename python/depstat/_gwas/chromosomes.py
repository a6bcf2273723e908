"""What the code of a chromosome says about its ploidy, by the rules of PLINK 2."""

import re
from dataclasses import dataclass
from typing import Literal, TypeAlias

from .._runtime.options import check_count, option_name
from .formats.source import Genotypes

Kind: TypeAlias = Literal["autosome", "X", "Y", "haploid"]

_NAMED: dict[str, Kind] = {"X": "X", "Y": "Y", "M": "haploid", "MT": "haploid"}
#: The numbers after the autosomes' stand for these.
_NUMBERED = ("X", "Y", "XY", "MT")
_BEYOND = dict.fromkeys(("X", "XY", "PAR1", "PAR2"), 1) | {"Y": 2, "M": 3, "MT": 3}
_CHR_SET = re.compile(r"^##chrSet=<.*?(autosomePair|haploidAutosome)Ct=(\d+)", re.MULTILINE)


@dataclass(frozen=True)
class ChromosomeSet:
    autosomes: int
    is_haploid: bool = False

    def name(self, code: str) -> str:
        """In capitals, without chr, and in letters if it is no autosome."""
        name = code.upper().removeprefix("CHR")
        if name.isdecimal() and (beyond := int(name) - self.autosomes) > 0:
            if beyond > len(_NUMBERED):
                raise ValueError(
                    f"there is no chromosome {code} in a species with {self.autosomes} autosomes; "
                    f"give their number with {option_name('autosomes')}, so that none of them is "
                    "taken for X or Y"
                )
            name = _NUMBERED[beyond - 1]
        # Oxford's programs write 0X, 0Y and 0M.
        return name.removeprefix("0")

    def kind(self, code: str) -> Kind:
        """A name that PLINK does not know, such as a scaffold's, is an autosome's."""
        kind = _NAMED.get(self.name(code), "autosome")
        return "haploid" if self.is_haploid else kind

    def numbered(self, code: str) -> str:
        """As in GWAS-SSF, where MT follows Y. An unknown name stays as it is."""
        name = self.name(code)
        if name in _BEYOND:
            return str(self.autosomes + _BEYOND[name])
        return name if name.isdecimal() else code


def chromosome_set(source: Genotypes, autosomes: int | None) -> ChromosomeSet:
    """That of the file's ##chrSet line, or else one with `autosomes`, or else the human one."""
    found = ChromosomeSet(22 if autosomes is None else check_count("autosomes", autosomes))
    if line := _CHR_SET.search(source.header):
        found = ChromosomeSet(int(line[2]), line[1] == "haploidAutosome")
        if autosomes not in (None, found.autosomes):
            raise ValueError(
                f"{option_name('autosomes')} is {autosomes}, but the ##chrSet line of the "
                f"genotypes says {found.autosomes}"
            )
    # Before any row is written, and whichever chunk is scanned.
    for code in source.chromosomes:
        found.kind(code)
    return found
