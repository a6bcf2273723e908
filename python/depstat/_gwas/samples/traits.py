"""From joined columns to the traits that are scanned, with a count of what each step drops."""

import warnings
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._inputs.convert import is_path
from ..._inputs.sample import central_value
from ..._runtime.options import Array, Data, Doubles, check_choice, check_flag
from ..formats.source import Samples
from .covariates import read_covariates
from .joining import Joined, check_same_order, join
from .missing_codes import CODINGS, decoded, without_coded_labels

MAX_STRATA = 256
MALE, FEMALE = 1, 2
SEXES = dict.fromkeys(("1", "1.0", "m", "male"), MALE) | dict.fromkeys(
    ("2", "2.0", "f", "female"), FEMALE
)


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
    #: A column for each, with categories as indicators.
    covariates: Doubles


def _rank_normal(values: Doubles) -> Doubles:
    """Normal quantiles at (rank - 1/2) / n, where ties share their mean rank."""
    from statistics import NormalDist

    _, level, counts = np.unique(values, return_inverse=True, return_counts=True)
    shares = (np.cumsum(counts) - counts / 2) / len(values)
    return np.array(list(map(NormalDist().inv_cdf, shares.tolist())))[level]


def _strata(labels: Joined, coding: str) -> Array:
    """A number for each combination of labels, and -1 where one is missing."""
    numbers: dict[Any, int] = {}
    rows = zip(*(without_coded_labels(v, coding) for v in labels.columns.values()), strict=True)
    codes = [-1 if None in row else numbers.setdefault(row, len(numbers)) for row in rows]
    if len(numbers) > MAX_STRATA:
        raise ValueError(
            f"{labels.owner} makes {len(numbers):,} strata, and the limit is {MAX_STRATA}"
        )
    texts = [" ".join(row) for row in numbers]
    spellings = Counter(text.casefold() for text in texts)
    sizes = Counter(codes)
    for code, text in enumerate(texts):
        if spellings[text.casefold()] > 1 or (sizes[code] == 1 and len(texts) > 1):
            doubt = "has one sample" if sizes[code] == 1 else "differs from another only in case"
            warnings.warn(f"the stratum {text!r} {doubt}; is it misspelt?", stacklevel=2)
            break
    return np.array(codes)


def _sexes(samples: Samples, sex: Data, reading: Mapping[str, Any]) -> Array:
    texts: Any = samples.sexes or [None] * samples.count
    if sex is not None:
        names = ["SEX"] * (is_path(sex) or np.shape(sex)[1:] > (1,))
        (texts,) = join(sex, "sex", samples, names, labels=True, reading=reading).columns.values()
    code_of = {text: SEXES.get(str(text).casefold(), 0) for text in set(texts)}
    if sex is not None and FEMALE not in code_of.values() and {"0", "0.0"} & set(code_of):
        raise ValueError("sex is coded 0 and 1, which may mean either; write M and F, or 1 and 2")
    return np.array([code_of[text] for text in texts], np.int8)


def read_traits(
    samples: Samples, options: Mapping[str, Any], reading: Mapping[str, Any]
) -> list[Trait]:
    """`options` are the arguments of `gwas`. `reading` goes to `read_table`."""

    def names(option: str) -> list[str]:
        value = options[option]
        return [value] if isinstance(value, str) else [] if value is None else list(value)

    phenotype, strata = options["phenotype"], options["strata"]
    sex, covariates = options["sex"], options["covariates"]
    coding = check_choice("coding", options["coding"], CODINGS)
    rank_normal = check_flag("rank_normal", options["rank_normal"])
    if samples.ids is None:
        check_same_order(phenotype=phenotype, strata=strata, sex=sex, covariates=covariates)
    table = join(phenotype, "phenotype", samples, names("pheno_name"), reading=reading)
    notes = list(table.notes)
    if table.unused:
        notes.append(f"{table.unused:,} samples of {table.owner} have no genotypes")
    groups = np.zeros(samples.count, int)
    if (strata_names := names("strata_name")) or strata is not None:
        source = phenotype if strata is None else strata
        labels = join(source, "strata", samples, strata_names, labels=True, reading=reading)
        groups = _strata(labels, coding)
    sexes = _sexes(samples, sex, reading)
    if (covariate_names := names("covar_name")) and covariates is None:
        covariates = phenotype
    categorical = names("categorical")
    given = read_covariates(samples, covariates, covariate_names, categorical, coding, reading)

    traits = []
    for name, column in table.columns.items():
        values, said = decoded(name, column, coding, is_path(phenotype))
        if name in given.columns and is_path(phenotype):
            raise ValueError(
                f"{name!r} is both the trait and a covariate; choose these with --covar-name"
            )
        valued = ~np.isnan(values)
        grouped = valued & (groups >= 0)
        kept = grouped & given.complete
        dropped = {
            f"not in {table.owner}": int(np.sum(~table.listed)),
            "no value": int(np.sum(table.listed & ~valued)),
            "no stratum": int(np.sum(valued & ~grouped)),
            "a missing covariate": int(np.sum(grouped & ~kept)),
        }
        levels, counts = np.unique(values[kept], return_counts=True)
        if len(levels) < 2:
            raise ValueError(
                f"{name!r} does not vary among the {kept.sum():,} samples that are left, so there "
                "is nothing to test"
            )
        values = np.where(kept, values - central_value(values[kept]), np.nan).astype(np.float64)
        if levels.tolist() in ([0, 1], [1, 2]):
            said.append(
                f"{counts[1]:,} cases ({levels[1]:g}) and {counts[0]:,} controls ({levels[0]:g})"
            )
        elif rank_normal:
            values[kept] = _rank_normal(values[kept])
        if count := len(np.unique(groups[kept])) - 1:
            said.append(f"compared within {count + 1} strata")
        dropped = {step: count for step, count in dropped.items() if count}
        matrix = given.matrix(kept)
        said += given.notes(grouped)
        traits.append(Trait(name, values, groups, sexes, dropped, notes + said, matrix))
    return traits
