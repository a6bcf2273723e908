"""From a block of variants to its rows, which depend only on it, the trait and the settings."""

import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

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
from .model.design import Design
from .model.engine import add_traits, design_of, model_of
from .model.model import Model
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

#: About so many values of traits stay prepared, for files whose chromosomes are not in runs.
KEPT_VALUES = 1_000_000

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
    """The scan of a chromosome, and of any other that is of its kind and has its predictions."""

    def __init__(self, traits: Sequence[Trait], settings: Settings, code: str) -> None:

        kind, name = settings.chromosomes.kind(code), settings.chromosomes.name(code)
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
            self._places = add_traits(
                self._scan, traits, kind, name, settings.test != "additive", each
            )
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


#: A kind of chromosome, and its group in each trait's predictions.
_Key: TypeAlias = tuple[Kind, tuple[int, ...]]


class Scanner:
    """Any number of threads may use one."""

    def __init__(self, traits: Sequence[Trait], settings: Settings) -> None:
        self.traits, self.settings = traits, settings
        self._scans: dict[_Key, _Chromosomes] = {}
        self._preparing = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Scanner, (self.traits, self.settings)

    def key(self, code: str) -> _Key:
        name = self.settings.chromosomes.name(code)
        groups = (trait.predictions.group(name) for trait in self.traits if trait.predictions)
        return self.settings.chromosomes.kind(code), tuple(groups)

    def _scan(self, code: str) -> _Chromosomes:
        key, room = self.key(code), KEPT_VALUES // (len(self.traits) * len(self.traits[0].values))
        with self._preparing:
            scan = self._scans.pop(key, None)
            # The least recently used come first. Without predictions there is one for each kind.
            while key[1] and len(self._scans) > max(1, room):
                del self._scans[next(iter(self._scans))]
            self._scans[key] = scan or _Chromosomes(self.traits, self.settings, code)
            return self._scans[key]

    def models(self, code: str) -> list[tuple[Design, Model] | None]:
        """Each trait's on the chromosome with this code, unless it has no values there, or one."""
        kind, name = self.settings.chromosomes.kind(code), self.settings.chromosomes.name(code)

        def of(trait: Trait) -> tuple[Design, Model] | None:
            model = model_of(design := design_of(kind, name, trait), kind, name, True, trait)
            return (design, model) if model else None

        return [of(trait) if trait.used_on(kind).any() else None for trait in self.traits]

    def rows(self, block: Block, threads: int) -> list[Rows]:
        """For each trait."""
        chromosomes = block.variants["CHROM"]
        keys = {code: self.key(code) for code in dict.fromkeys(chromosomes)}
        codes = {key: code for code, key in keys.items()}
        calls = [Counter[str]() for _ in self.traits]
        skipped = {why: mask for why, mask in block.skipped.items() if mask.any()}
        if len(codes) == 1 and not skipped:
            tables = self._scan(chromosomes[0]).run(block.calls, threads, calls)
        else:
            whole = np.empty((len(calls), len(core.scan_fields), len(block)))
            readable = np.ones(len(block), bool)
            for reason, mask in skipped.items():
                whole[..., mask], readable[mask] = _untested(reason), False
            for key, code in codes.items():
                if (own := readable & [keys[name] == key for name in chromosomes]).any():
                    whole[..., own] = self._scan(code).run(block.calls[own], threads, calls)
            tables = list(whole)
        return [
            _rows(block.variants, self.settings.has_dosages, *each)
            for each in zip(tables, self.traits, calls, strict=True)
        ]
