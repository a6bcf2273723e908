"""From a block of variants to its rows, which depend only on it, the trait and the settings."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from .._geometry.metrics import Genotype
from .._results.p_values import from_logs
from .._runtime.native import core
from .._runtime.options import Array, Doubles, check_choice, check_count, check_number
from .formats.source import Block
from .samples.traits import MALE, Trait

#: The columns of the output by name.
Rows: TypeAlias = dict[str, Any]

#: The core's outcomes in its order, and then those that are decided here.
METHODS = tuple(core.scan_methods)
REASONS = (*core.scan_reasons, "sex unknown", "multi-allelic")
OUTCOMES = METHODS + REASONS
_METHOD_OF = np.array(METHODS + ("",) * len(REASONS), object)
_REASON_OF = np.array(("",) * len(METHODS) + REASONS, object)

TESTS = ("omnibus", "mean")

#: A trait with no more values than this is a scale, whose steps mean the same in every stratum.
FEW_VALUES = 10


@dataclass(frozen=True)
class Settings:
    min_maf: float
    min_mac: int
    max_missing: float
    autosomes: int
    seed: int
    threads: int
    test: str
    b: float

    def __post_init__(self) -> None:
        for name, most in (("min_maf", 0.5), ("max_missing", 1)):
            if not 0 <= check_number(name, value := getattr(self, name)) <= most:
                raise ValueError(f"{name} must lie between 0 and {most}, not {value}")
        check_count("min_mac", self.min_mac, least=0)
        check_count("autosomes", self.autosomes)
        check_choice("test", self.test, TESTS)
        Genotype(self.b)
        if self.test != "mean" and self.b != Genotype.b:
            raise ValueError("b applies only to the mean test")


def _aligned(values: Doubles, strata: Array) -> Doubles:
    """Less each stratum's median, so that a shift of a whole stratum changes nothing."""
    if not strata.any() or len(np.unique(values)) <= FEW_VALUES:
        return values
    medians = np.array([np.median(values[strata == s]) for s in range(strata.max() + 1)])
    return np.asarray(values - medians[strata])


def _without_heterozygotes(packed: Array, low_bits: Array) -> Array:
    """Turns the code 10 into 01, which is a missing call, for the samples whose low bit is set."""
    return np.asarray(packed ^ ((packed >> 1) & ~packed & low_bits) * np.uint8(3))


class Scanner:
    def __init__(self, trait: Trait, settings: Settings) -> None:
        self._trait = trait
        self._settings = settings
        self._scans: dict[str, core.GenomeScan | None] = {}
        males = trait.sexes == MALE
        self._males = np.packbits(np.column_stack([males, np.zeros_like(males)]), bitorder="little")

    def _kind(self, chromosome: str) -> str:
        """X, Y, or empty for a chromosome of which everyone has the same number."""
        name = chromosome.upper().removeprefix("CHR")
        last = self._settings.autosomes
        return {"X": "X", str(last + 1): "X", "Y": "Y", str(last + 2): "Y"}.get(name, "")

    def _prepare(self, kind: str) -> "core.GenomeScan | None":
        trait, settings = self._trait, self._settings
        kept = ~np.isnan(trait.values)
        labels = 2 * trait.strata
        if kind:
            kept &= trait.sexes == MALE if kind == "Y" else trait.sexes != 0
            labels = labels + (trait.sexes == MALE)
        if not kept.any():
            return None
        values, strata = np.full(len(kept), np.nan), np.zeros(len(kept), np.int32)
        present, strata[kept] = np.unique(labels[kept], return_inverse=True)
        values[kept] = _aligned(trait.values[kept], strata[kept])
        haploid = (present % 2 == 1).tolist()
        filters = settings.min_maf, settings.min_mac, settings.max_missing
        b = settings.b if settings.test == "mean" else None
        return core.GenomeScan(
            values, strata, haploid, trait.covariates, b, filters, settings.seed, settings.threads
        )

    def _scan(self, kind: str, packed: Array) -> Doubles:
        if kind not in self._scans:
            self._scans[kind] = self._prepare(kind)
        if (scan := self._scans[kind]) is None:
            return _untested("sex unknown")
        if kind:
            packed = _without_heterozygotes(packed, self._males)
        table = scan.run(packed, self._settings.threads)
        if kind == "Y":
            # As in PLINK, the slope and its error are then for the one allele that a male has.
            table[4:6] *= 2
        return table

    def rows(self, block: Block) -> Rows:
        chromosomes = block.variants["CHROM"]
        kind_of = {name: self._kind(name) for name in set(chromosomes)}
        table = np.empty((8, len(chromosomes)))
        kinds = set(kind_of.values())
        for kind in kinds:
            some = slice(None) if len(kinds) == 1 else [kind_of[c] == kind for c in chromosomes]
            table[:, some] = self._scan(kind, block.packed[some])
        if block.multi_allelic is not None:
            table[:, block.multi_allelic] = _untested("multi-allelic")
        n, frequency, dcor, log_p, beta, error, additive_p, outcome = table
        pvalue, neg_log10 = from_logs(log_p)
        codes = outcome.astype(np.intp)
        return block.variants | {
            "A1_FREQ": frequency,
            "N": n.astype(np.int64),
            "DCOR": dcor,
            "P": pvalue,
            "NEG_LOG10_P": neg_log10,
            "P_METHOD": _METHOD_OF[codes],
            "BETA": beta,
            "SE": error,
            "P_ADD": additive_p,
            "REASON": _REASON_OF[codes],
        }


def _untested(reason: str) -> Doubles:
    return np.array([0, *[np.nan] * 6, OUTCOMES.index(reason)])[:, None]
