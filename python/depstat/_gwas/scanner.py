"""From a block of variants to its rows, which depend only on it, the trait and the settings."""

import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._files.output_formats import Coded
from .._geometry.metrics import Genotype
from .._results.p_values import from_logs
from .._runtime.native import core
from .._runtime.options import Array, Doubles, check_choice, check_count, check_number
from .._runtime.threads import thread_map
from .chromosomes import ChromosomeSet, Kind
from .formats.source import SKIP_REASONS, Block
from .haploids import without_heterozygotes
from .samples.sexes import FEMALE, MALE
from .samples.traits import Trait

TESTS = tuple(core.scan_tests)
EFFECTS = (*core.scan_effects, "")

#: The core's outcomes in its order, and then those that are decided here.
METHODS = tuple(core.scan_methods)
REASONS = (*core.scan_reasons, "sex unknown", *SKIP_REASONS)
OUTCOMES = METHODS + REASONS
_METHOD_OF = METHODS + ("",) * len(REASONS)
_REASON_OF = ("",) * len(METHODS) + REASONS

COUNTS = ("N_0", "N_1", "N_2")
COMPONENTS = ("P_ADD", "P_DOM", "P_SPREAD", "P_DCOV")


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
    threads: int
    test: str
    b: float
    min_info: float = 0
    hwe: float = 0
    has_dosages: bool = False

    def __post_init__(self) -> None:
        for name, most in (("min_maf", 0.5), ("max_missing", 1), ("min_info", 1), ("hwe", 1)):
            if not 0 <= check_number(name, value := getattr(self, name)) <= most:
                raise ValueError(f"{name} must lie between 0 and {most}, not {value}")
        check_count("min_mac", self.min_mac, least=0)
        check_choice("test", self.test, TESTS)
        Genotype(self.b)
        if self.test != "mean" and self.b != Genotype.b:
            raise ValueError("b applies only to the mean test")


def _untested(reason: str) -> Doubles:
    known = dict.fromkeys((*COUNTS, "N_CASES"), 0) | {
        "EFFECT": EFFECTS.index(""),
        "OUTCOME": OUTCOMES.index(reason),
    }
    return np.array([known.get(name, np.nan) for name in core.scan_fields])[:, None]


class _Chromosomes:
    """The scan of one kind of chromosome."""

    def __init__(self, traits: Sequence[Trait], settings: Settings, kind: Kind) -> None:
        # Here, to keep `import depstat` quick.
        from .model.engine import add_traits

        sexes, self._has_sexes = traits[0].sexes, kind in ("X", "Y")
        filters = (
            settings.min_maf,
            settings.min_mac,
            settings.max_missing,
            settings.min_info,
            settings.hwe,
        )
        self._scan = core.GenomeScan(len(sexes), TESTS.index(settings.test), settings.b, *filters)
        with thread_map(min(settings.threads, len(traits))) as each:
            self._places = add_traits(self._scan, traits, kind, settings.test != "additive", each)
        self._used = [np.count_nonzero(trait.used_on(kind)) for trait in traits]
        absent = {"X": {"unknown sex": 0}, "Y": {"unknown sex": 0, "female on Y": FEMALE}}
        valued = [~np.isnan(trait.values) for trait in traits]
        self._left_out = [
            {
                why: np.count_nonzero(own & (sexes == sex))
                for why, sex in absent.get(kind, {}).items()
            }
            for own in valued
        ]
        self._males = sexes == MALE
        self._valued = valued if self._has_sexes else []

    def run(self, genotypes: Array, threads: int, calls: Sequence[Counter[str]]) -> list[Doubles]:
        """A table for each trait, whose `calls` it counts."""
        lost = [0] * len(calls)
        if self._has_sexes:
            genotypes, owners = without_heterozygotes(genotypes, self._males)
            lost = [int(np.count_nonzero(own[owners])) for own in self._valued]
        tables = self._scan.run(genotypes, threads)
        for k, place in enumerate(self._places):
            calls[k].update({why: n * len(genotypes) for why, n in self._left_out[k].items()})
            if isinstance(place, int):
                used = int(tables[place, 1:4].sum())
                missing = self._used[k] * len(genotypes) - used - lost[k]
                calls[k].update({"": used, "missing": missing, "male heterozygous": lost[k]})
        return [
            tables[at] if isinstance(at, int) else _untested(at).repeat(len(genotypes), 1)
            for at in self._places
        ]


def _rows(
    variants: dict[str, Any], has_dosages: bool, table: Doubles, trait: Trait, calls: Counter[str]
) -> Rows:
    found = dict(zip(core.scan_fields, table, strict=True))
    counts = {name: found[name].astype(np.int64) for name in COUNTS}
    outcomes = found["OUTCOME"].astype(np.intp)
    pvalue, neg_log10 = from_logs(found["P"])
    rows = Rows(
        **variants,
        A1_FREQ=found["A1_FREQ"],
        N=sum(counts.values()),
        DCOR=found["DCOR"],
        P=pvalue,
        NEG_LOG10_P=neg_log10,
        P_METHOD=Coded(outcomes, _METHOD_OF),
        BETA=found["BETA"],
        SE=found["SE"],
        P_ADD=from_logs(found["P_ADD"])[0],
        REASON=Coded(outcomes, _REASON_OF),
        **{name: from_logs(found[name])[0] for name in COMPONENTS[1:]},
        EFFECT=Coded(found["EFFECT"].astype(np.intp), EFFECTS),
        **counts,
    )
    if trait.is_binary:
        rows["N_CASES"] = found["N_CASES"].astype(np.int64)
    if has_dosages:
        rows["INFO"] = np.where(rows["N"] > 0, found["INFO"], np.nan)
    rows.calls = calls
    return rows


class Scanner:
    """Any number of threads may use one."""

    def __init__(self, traits: Sequence[Trait], settings: Settings) -> None:
        self._traits, self._settings = traits, settings
        self._scans: dict[Kind, _Chromosomes] = {}
        self._preparing = threading.Lock()

    def _scan(self, kind: Kind) -> _Chromosomes:
        with self._preparing:
            if kind not in self._scans:
                self._scans[kind] = _Chromosomes(self._traits, self._settings, kind)
            return self._scans[kind]

    def rows(self, block: Block, threads: int) -> list[Rows]:
        """For each trait."""
        chromosomes = block.variants["CHROM"]
        kind_of = {name: self._settings.chromosomes.kind(name) for name in set(chromosomes)}
        kinds, calls = sorted(set(kind_of.values())), [Counter[str]() for _ in self._traits]
        skipped = {why: mask for why, mask in block.skipped.items() if mask.any()}
        if len(kinds) == 1 and not skipped:
            tables = self._scan(kinds[0]).run(block.calls, threads, calls)
        else:
            whole = np.empty((len(calls), len(core.scan_fields), len(block)))
            readable = np.ones(len(block), bool)
            for reason, mask in skipped.items():
                whole[..., mask], readable[mask] = _untested(reason), False
            for kind in kinds:
                if (own := readable & [kind_of[name] == kind for name in chromosomes]).any():
                    whole[..., own] = self._scan(kind).run(block.calls[own], threads, calls)
            tables = list(whole)
        return [
            _rows(block.variants, self._settings.has_dosages, *each)
            for each in zip(tables, self._traits, calls, strict=True)
        ]
