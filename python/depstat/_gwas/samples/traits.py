"""From joined columns to the traits that are scanned, with a count of what each step drops."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from ..._inputs.convert import is_path
from ..._inputs.sample import central_value
from ..._runtime.options import Array, Data, Doubles, check_choice, check_flag, option_name
from ..formats.source import Samples
from .coding import CODINGS, Column, decoded, decoded_trait, numbered
from .covariates import MAX_COLUMNS, Conditions, Covariates, heterozygote_terms
from .joining import Joined, Request, check_same_order, join
from .lists import listed_samples
from .predictions import Predictions
from .sexes import MALE, completed_sexes, is_ambiguous, sexes_of

Names: TypeAlias = str | Sequence[str] | None

#: The columns of a psam that are no traits.
PEDIGREE = ("SID", "PAT", "MAT", "SEX")


@dataclass(frozen=True, kw_only=True)
class SampleTables:
    """The arguments of `gwas` that describe the samples."""

    phenotype: Data
    pheno_name: Names
    strata: Data
    strata_name: Names
    covariates: Data
    covar_name: Names
    categorical: Names
    sex: Data
    coding: str
    rank_normal: bool
    #: For `join`.
    reading: Mapping[str, Any]
    keep: Data = None
    remove: Data = None
    joint: bool = False


@dataclass(frozen=True)
class Trait:
    """The arrays have an entry for each genotyped sample."""

    name: str
    #: NaN where a sample is left out.
    values: Doubles
    strata: Array
    #: MALE, FEMALE or 0.
    sexes: Array
    #: How many samples each step dropped.
    dropped: dict[str, int]
    notes: list[str]
    #: A column for each, with categories as indicators. Traits with the same samples share it.
    covariates: Doubles
    #: Whether it has two values. They are then 0 and 1, with 1 for the case or the greater.
    is_binary: bool = False
    #: If it is a category of three levels or more, those that `values` are the numbers of.
    levels: list[str] | None = None
    #: For each dosage among the covariates, a row with the chance of a heterozygote.
    heterozygotes: Doubles | None = None
    predictions: Predictions | None = None
    #: If it is several traits as one, a row for each. `values` is then the first.
    joint: Doubles = field(default_factory=lambda: np.empty((0, 0)))

    def parts(self) -> Iterator["Trait"]:
        """Of a joint trait. Its mixed model is of the whole, and not of these."""
        for row in self.joint:
            is_binary = bool(np.isin(row[~np.isnan(row)], (0, 1)).all())
            yield replace(
                self, values=row, is_binary=is_binary, joint=self.joint[:0], predictions=None
            )

    def used_on(self, kind: str) -> Array:
        """The samples that count on a kind of chromosome."""
        used = ~np.isnan(self.values)
        if kind in ("X", "Y"):
            used &= self.sexes == MALE if kind == "Y" else self.sexes != 0
        return np.asarray(used)


def _listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else [] if names is None else list(names)


def _rank_normal(values: Doubles) -> Doubles:
    """Normal quantiles at (rank - 1/2) / n, where ties share their mean rank."""
    from statistics import NormalDist

    _, level, counts = np.unique(values, return_inverse=True, return_counts=True)
    shares = (np.cumsum(counts) - counts / 2) / len(values)
    return np.array(list(map(NormalDist().inv_cdf, shares.tolist())))[level]


def _chosen(samples: Samples, tables: SampleTables) -> dict[str, Array]:
    """The samples that are left after each of `keep` and `remove`."""
    left, steps = np.ones(samples.count, bool), {}
    if tables.keep is not None:
        left = steps["not kept"] = listed_samples(samples, tables.keep, "keep")
    if tables.remove is not None:
        steps["removed"] = left & ~listed_samples(samples, tables.remove, "remove")
        if not steps["removed"].any():
            raise ValueError(f"{option_name('remove')} leaves no sample")
    return steps


class _Cohort:
    """What all traits have in common."""

    def __init__(
        self, samples: Samples, tables: SampleTables, conditions: Conditions | None
    ) -> None:
        self._samples, self._tables = samples, tables
        self._chosen = _chosen(samples, tables)
        self._last: tuple[Array, Covariates] | None = None
        self._notes: list[str] = []
        strata, self._covariates, categorical = {}, {}, _listed(tables.categorical)
        strata_names, covar_names = _listed(tables.strata_name), _listed(tables.covar_name)
        pheno_names = _listed(tables.pheno_name)
        suffix = Path(tables.phenotype).suffix.lower() if is_path(tables.phenotype) else ""
        self._in_fam = suffix in (".fam", ".psam")
        taken = [*PEDIGREE] * self._in_fam
        if strata_names or tables.strata is not None:
            strata = self._decoded(self._join(tables.strata, "strata", strata_names))
            taken += [*strata] * bool(strata_names)
        if covar_names or tables.covariates is not None:
            table = self._join(tables.covariates, "covariates", covar_names, categorical)
            self._covariates, categorical = self._decoded(table), table.undeclared
            taken += [*self._covariates] * bool(covar_names)
        self._table = table = self._join(None, "phenotype", pheno_names, categorical)
        if table.undeclared:
            raise ValueError(
                f"the scan has no column {table.undeclared[0]!r}: it is declared categorical, but "
                "is not among the covariates or traits"
            )
        self.names = [name for name in table.columns if pheno_names or name not in taken]
        if not self.names:
            raise ValueError(f"{table.owner} has no column left that could be a trait")
        self._strata, self._sexes = self._combined(list(strata.values())), self._read_sexes()
        variants = conditions(self._sexes) if conditions else {}
        self._heterozygotes = heterozygote_terms(variants, samples.count)
        self._covariates |= {name: Column(own.copies) for name, own in variants.items()}
        self._lacking = {name: np.isnan(c.values) for name, c in self._covariates.items()}
        self._complete = ~np.any([np.zeros(samples.count, bool), *self._lacking.values()], axis=0)

    def _join(
        self, data: Data, role: str, names: list[str], categorical: Sequence[str] = ()
    ) -> Joined:
        data = self._tables.phenotype if data is None else data
        request = Request(data, role, names, categorical)
        table = join(request, self._samples, self._tables.reading)
        self._notes += [note for note in table.notes if note not in self._notes]
        if role == "phenotype" and (unused := table.length - np.count_nonzero(table.rows >= 0)):
            self._notes.append(f"{unused:,} samples of {table.owner} have no genotypes")
        # From here on it is as if the others had no genotypes.
        for left in self._chosen.values():
            table = table._replace(rows=np.where(left, table.rows, -1))
        return table

    def _decoded(self, table: Joined) -> dict[str, Column]:
        coding = self._tables.coding
        return {n: decoded(n, table.column(n), coding).at(table.rows) for n in table.columns}

    def _combined(self, columns: list[Column]) -> Array:
        """A number for each combination of labels, and -1 where one is missing."""
        codes = np.zeros(self._samples.count, int)
        for column in columns:
            known = (codes >= 0) & ~np.isnan(column.values)
            pairs = (codes * len(column.levels or ()) + column.values)[known]
            codes[known], codes[~known] = np.unique(pairs, return_inverse=True)[1], -1
        return codes

    def _read_sexes(self) -> Array:
        samples, sex = self._samples, self._tables.sex
        if sex is None:
            sexes, notes = completed_sexes(samples.sexes, self._covariates, samples.count)
            self._notes += notes
            return sexes
        table = self._join(sex, "sex", ["SEX"] * (is_path(sex) or np.shape(sex)[1:] > (1,)))
        if is_ambiguous(column := numbered(table.column(*table.columns).tolist())):
            raise ValueError(
                "sex is coded 0 and 1, which may mean either; write M and F, or 1 and 2"
            )
        return sexes_of(column.at(table.rows))

    def column(self, name: str) -> Column:
        """The whole column is decoded, so that a code means the same whoever is genotyped."""
        table, coding = self._table, self._tables.coding
        kind = {"in_fam": self._in_fam, "is_category": name in table.declared}
        return decoded_trait(name, table.column(name), coding, **kind).at(table.rows)

    def kept(self, column: Column) -> Array:
        return np.asarray(~np.isnan(column.values) & (self._strata >= 0) & self._complete)

    def _account(self, column: Column, kept: Array) -> tuple[dict[str, int], list[str]]:
        """How many samples each step drops, and notes on that."""
        valued = ~np.isnan(column.values)
        grouped = valued & (self._strata >= 0)
        steps = self._chosen | {
            f"not in {self._table.owner}": self._table.rows >= 0,
            "no value": valued,
            "no stratum": grouped,
            "a missing covariate": kept,
        }
        left = list(map(np.count_nonzero, steps.values()))
        costs = (-np.diff(left, prepend=len(kept))).tolist()
        dropped = {step: count for step, count in zip(steps, costs, strict=True) if count}
        lacking = {name: np.count_nonzero(mask & grouped) for name, mask in self._lacking.items()}
        notes = [f"{count:,} lack {name}" for name, count in lacking.items() if count]
        if self._strata.max() > 0:
            count = np.count_nonzero(np.bincount(self._strata[kept]))
            notes += [f"compared within {count:,} strata"] * bool(count > 1)
        return dropped, notes

    def trait(self, name: str, column: Column, kept: Array) -> Trait:
        used, notes = column.values[kept], [*self._notes, *column.notes]
        if not len(used) or (low := used.min()) == (high := used.max()):
            raise ValueError(
                f"{name!r} does not vary among the {len(used):,} samples that are left, so there "
                "is nothing to test" + "".join(f"; {note}" for note in column.notes)
            )
        cases, controls = np.count_nonzero(used == high), np.count_nonzero(used == low)
        levels = None
        if is_binary := bool(cases + controls == len(used)):
            used = (used == high).astype(np.float64)
            one, zero = (column.levels[int(v)] if column.levels else f"{v:g}" for v in (high, low))
            notes.append(f"{cases:,} cases ({one}) and {controls:,} controls ({zero})")
        elif column.levels:
            present = np.unique(used)
            if len(present) == len(used):
                raise ValueError(f"{name!r} holds labels, of which none occurs twice")
            if len(present) > MAX_COLUMNS:
                raise ValueError(
                    f"{name!r} has {len(present):,} categories, and the limit is {MAX_COLUMNS}"
                )
            used = np.searchsorted(present, used).astype(np.float64)
            levels = [column.levels[int(k)] for k in present]
            notes.append(f"a category of {len(levels):,} levels")
        else:
            used = (used - central_value(used)).astype(np.float64, copy=False)
            # The squares of such a value, in the others' unit, would overflow.
            sizes = np.abs(used)
            if (
                usual := np.partition(sizes, k := len(used) * 9 // 10 - 1)[k]
            ) and sizes.max() / 1e100 > usual:
                raise ValueError(
                    f"{name!r} has the value {used[sizes.argmax()]:g}, which dwarfs the others"
                )
        if self._last is None or not np.array_equal(self._last[0], kept):
            self._last = kept, Covariates(self._covariates, kept)
        covariates = self._last[1]
        covariates.check_trait(name, used)
        values = np.full(len(kept), np.nan)
        is_ranked = self._tables.rank_normal and not (is_binary or levels)
        values[kept] = _rank_normal(used) if is_ranked else used
        dropped, costs = self._account(column, kept)
        notes += covariates.notes + costs
        common = name, values, self._strata, self._sexes, dropped, notes, covariates.matrix
        return Trait(*common, is_binary, levels, self._heterozygotes)


def _complete_cases(columns: dict[str, Column]) -> dict[str, Column]:
    """Each keeps only the samples that have them all."""
    lacking = np.isnan([column.values for column in columns.values()])
    costs = np.count_nonzero(lacking & ~lacking.all(axis=0), axis=1)
    return {
        name: replace(
            column,
            values=np.where(lacking.any(axis=0), np.nan, column.values),
            notes=(*column.notes, *[f"lacking in {cost:,} samples that have another"] * bool(cost)),
        )
        for (name, column), cost in zip(columns.items(), costs, strict=True)
    }


def read_traits(
    samples: Samples, tables: SampleTables, conditions: Conditions | None = None
) -> tuple[list[Trait], dict[str, str]]:
    """Those that can be scanned, of which there is at least one, and why each other cannot."""
    check_choice("coding", tables.coding, CODINGS)
    check_flag("rank_normal", tables.rank_normal)
    check_flag("joint", tables.joint)
    if samples.ids is None:
        roles = "phenotype", "strata", "sex", "covariates"
        check_same_order(**{role: getattr(tables, role) for role in roles})
    cohort = _Cohort(samples, tables, conditions)
    columns, traits, faults = {}, {}, {}
    for name in cohort.names:
        try:
            columns[name] = cohort.column(name)
        except ValueError as error:
            faults[name] = str(error)
    if tables.joint and columns:
        columns = _complete_cases(columns)
    kept = {name: cohort.kept(column) for name, column in columns.items()}
    # Traits with the same samples follow each other, and so share their covariates.
    for name in sorted(kept, key=lambda name: kept[name].tobytes()):
        try:
            traits[name] = cohort.trait(name, columns[name], kept[name])
        except ValueError as error:
            faults[name] = str(error)
    if not traits or (faults and tables.joint):
        raise ValueError(not_scanned(faults) if cohort.names[1:] else faults[cohort.names[0]])
    return [traits[name] for name in cohort.names if name in traits], faults


def not_scanned(faults: Mapping[str, str]) -> str:
    """Names every trait, and gives each cause once."""
    causes = ". ".join(dict.fromkeys(faults.values()))
    return f"could not scan {', '.join(map(repr, faults))}: {causes}"
