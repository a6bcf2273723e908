"""Fitting mixed models once, for any number of scans."""

import warnings
from collections.abc import Iterator, Sequence

import numpy as np

from ..._runtime.options import Data
from ..chromosomes import chromosome_set
from ..condition import read_conditions
from ..formats.source import Block, Genotypes, Selection
from ..options import CohortOptions, picked
from ..samples.coding import Coding
from ..samples.joint import as_one
from ..samples.traits import not_scanned, read_traits
from ..selection import Opener, selection_of
from .fit import fit_traits
from .stored import MixedModel


def opened(options: CohortOptions) -> Genotypes:
    return picked(Opener, vars(options)).selected(selection_of(options))[0]


def fit(options: CohortOptions, source: Genotypes) -> tuple[MixedModel, dict[str, str]]:
    """With why each trait that it lacks cannot be scanned."""

    def selected(count: int) -> Iterator[Block]:
        count = min(count, total := source.count())
        return source.at(np.arange(count) * total // count)

    thinned = source.thinned if selection_of(options) == Selection() else selected
    conditions = read_conditions(picked(Opener, vars(options)), options.condition)
    traits, faults = read_traits(source.samples, options, conditions)
    traits = [as_one(traits)] if options.joint else traits
    traits = fit_traits(thinned, traits, chromosome_set(source, options.autosomes), options)
    return MixedModel._of(source.samples, traits), faults


def fit_model(
    genotypes: Data,
    phenotype: Data,
    *,
    pheno_name: str | Sequence[str] | None = None,
    id_column: str | None = None,
    strata: Data = None,
    strata_name: str | Sequence[str] | None = None,
    covariates: Data = None,
    covar_name: str | Sequence[str] | None = None,
    categorical: str | Sequence[str] | None = None,
    sex: Data = None,
    coding: Coding = "auto",
    rank_normal: bool = False,
    joint: bool = False,
    keep: Data = None,
    remove: Data = None,
    extract: Data = None,
    exclude: Data = None,
    region: str | int | Sequence[str | int] | None = None,
    condition: Data = None,
    hard_calls: bool = False,
    sample: Data = None,
    chromosomes: Data = None,
    autosomes: int | None = None,
    progress: bool | None = None,
    n_threads: int | None = None,
) -> MixedModel:
    """Fit each trait's mixed model, for scans of related samples.

    The arguments are those of `gwas`. `genotypes` should cover the genome, as an array's do, and
    `extract`, `exclude` and `region` choose the variants that the model may use.

    Examples
    --------
    >>> import numpy as np
    >>> import depstat as ds
    >>> rng = np.random.default_rng(0)
    >>> G = rng.binomial(2, 0.5, size=(200, 1200)).repeat(2, axis=0)  # pairs of twins
    >>> y, chromosomes = G.sum(axis=1) + 10 * rng.normal(size=400), np.arange(1200) // 100 + 1
    >>> model = ds.fit_model(G, y, chromosomes=chromosomes)
    >>> scan = ds.gwas(G, y, chromosomes=chromosomes, model=model)
    """
    given = locals() | {"reading": {} if id_column is None else {"id": id_column}}
    options = picked(CohortOptions, given)
    model, faults = fit(options, opened(options))
    if faults:
        warnings.warn(not_scanned(faults), stacklevel=2)
    return model
