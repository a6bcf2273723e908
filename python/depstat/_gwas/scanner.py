"""From a block of variants to its rows, which depend only on it, the trait and the settings."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._geometry.metrics import Genotype
from .._results.p_values import from_logs
from .._runtime.native import core
from .._runtime.options import Array, Doubles, check_choice, check_count, check_number
from .chromosomes import ChromosomeSet, Kind
from .formats.source import SKIP_REASONS, Block
from .samples.sexes import FEMALE, MALE
from .samples.traits import Trait

#: The core's outcomes in its order, and then those that are decided here.
METHODS = tuple(core.scan_methods)
REASONS = (*core.scan_reasons, "sex unknown", *SKIP_REASONS)
OUTCOMES = METHODS + REASONS
_METHOD_OF = np.array(METHODS + ("",) * len(REASONS), object)
_REASON_OF = np.array(("",) * len(METHODS) + REASONS, object)

TESTS = ("omnibus", "mean")

#: A trait with no more values than this is a scale, whose steps mean the same in every stratum.
FEW_VALUES = 10


class Rows(dict[str, Any]):
    """The columns of the output by name."""

    #: How many calls of the used samples were left out for each reason, and under "" the others.
    calls: Counter[str]


@dataclass(frozen=True)
class Settings:
    min_maf: float
    min_mac: int
    max_missing: float
    chromosomes: ChromosomeSet
    seed: int
    threads: int
    test: str
    b: float

    def __post_init__(self) -> None:
        for name, most in (("min_maf", 0.5), ("max_missing", 1)):
            if not 0 <= check_number(name, value := getattr(self, name)) <= most:
                raise ValueError(f"{name} must lie between 0 and {most}, not {value}")
        check_count("min_mac", self.min_mac, least=0)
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


def _without_heterozygotes(packed: Array, low_bits: Array) -> tuple[Array, int]:
    """With the code 10 as 01, a missing call, where the low bit is set; and how many those are."""
    found = (packed >> 1) & ~packed & low_bits
    return packed ^ found * np.uint8(3), int(np.unpackbits(found[found != 0]).sum())


class Scanner:
    def __init__(self, trait: Trait, settings: Settings) -> None:
        if trait.levels:
            raise NotImplementedError(f"{trait.name!r} is a category, which cannot be scanned yet")
        self._trait = trait
        self._settings = settings
        self._scans: dict[Kind, core.GenomeScan | None] = {}
        used = ~np.isnan(trait.values)
        males = used & (trait.sexes == MALE)
        self._males = np.packbits(np.column_stack([males, np.zeros_like(males)]), bitorder="little")
        self._used = int(used.sum())
        on_x = {"unknown sex": int(np.sum(used & (trait.sexes == 0)))}
        on_y = on_x | {"female on Y": int(np.sum(used & (trait.sexes == FEMALE)))}
        self._left_out = {"X": on_x, "Y": on_y}

    def _prepare(self, kind: Kind) -> "core.GenomeScan | None":
        trait, settings = self._trait, self._settings
        kept = ~np.isnan(trait.values)
        labels = 2 * trait.strata
        if kind in ("X", "Y"):
            kept &= trait.sexes == MALE if kind == "Y" else trait.sexes != 0
            labels = labels + (trait.sexes == MALE)
        if not kept.any():
            return None
        values, strata = np.full(len(kept), np.nan), np.zeros(len(kept), np.int32)
        present, strata[kept] = np.unique(labels[kept], return_inverse=True)
        values[kept] = _aligned(trait.values[kept], strata[kept])
        haploid = ((present % 2 == 1) | (kind == "haploid")).tolist()
        filters = settings.min_maf, settings.min_mac, settings.max_missing
        b = settings.b if settings.test == "mean" else None
        return core.GenomeScan(
            values, strata, haploid, trait.covariates, b, filters, settings.seed, settings.threads
        )

    def _scan(self, kind: Kind, packed: Array, calls: Counter[str]) -> Doubles:
        if kind not in self._scans:
            self._scans[kind] = self._prepare(kind)
        counts = {why: n * len(packed) for why, n in self._left_out.get(kind, {}).items()}
        if (scan := self._scans[kind]) is None:
            calls.update(counts)
            return _untested("sex unknown")
        if kind in ("X", "Y"):
            packed, counts["male heterozygous"] = _without_heterozygotes(packed, self._males)
        table = scan.run(packed, self._settings.threads)
        counts[""] = int(table[0].sum())
        calls.update(counts, missing=self._used * len(packed) - sum(counts.values()))
        # As in PLINK, the slope and its error are per allele where a sample has only one.
        table[4:6] *= self._trait.step * (2 if kind in ("Y", "haploid") else 1)
        return table

    def rows(self, block: Block) -> Rows:
        chromosomes = block.variants["CHROM"]
        kind_of = {name: self._settings.chromosomes.kind(name) for name in set(chromosomes)}
        table, calls = np.empty((8, len(block))), Counter[str]()
        readable = np.ones(len(block), bool)
        for reason, skipped in block.skipped.items():
            table[:, skipped], readable[skipped] = _untested(reason), False
        for kind in (kinds := sorted(set(kind_of.values()))):
            own = readable & ([kind_of[c] == kind for c in chromosomes] if kinds[1:] else True)
            if own.any():
                some = slice(None) if own.all() else own
                table[:, some] = self._scan(kind, block.packed[some], calls)
        n, frequency, dcor, log_p, beta, error, additive_p, outcome = table
        pvalue, neg_log10 = from_logs(log_p)
        codes = outcome.astype(np.intp)
        columns = {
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
        rows = Rows(block.variants | columns)
        rows.calls = calls
        return rows


def _untested(reason: str) -> Doubles:
    return np.array([0, *[np.nan] * 6, OUTCOMES.index(reason)])[:, None]
