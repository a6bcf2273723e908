"""The genome scan as a function."""

import warnings
from collections.abc import Sequence
from typing import Any, Literal

from .._inference.plan import Rng
from .._runtime.options import Data
from .job import Scan, prepare_scan
from .loci import Clumping
from .options import ScanOptions, picked
from .result import collect
from .samples.coding import Coding
from .samples.traits import not_scanned
from .scanner import Rows
from .sets.result import SetResult
from .sets.scan import scan_sets
from .sets.summary import results_of, warning_of
from .stream import stream
from .summary import Summary, find_loci, tally
from .variant import Origin


def _by_trait(results: Sequence[Any], scan: Scan) -> Any:
    return {own.trait: own for own in results} if results[1:] or scan.faults else results[0]


def _of_sets(scan: Scan, client: Any, progress: bool | None) -> list[SetResult]:

    if client is not None:
        raise ValueError("sets takes no client; chunk spreads sets over machines")
    results = list(results_of(scan_sets(scan, progress), scan.job.traits))
    for message in filter(None, map(warning_of, results, scan.job.traits)):
        warnings.warn(message, stacklevel=3)
    return results


def gwas(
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
    test: Literal["omnibus", "dcov", "mean", "additive"] = "omnibus",
    b: float = 3.0,
    sets: Data = None,
    joint: bool = False,
    sex: Data = None,
    coding: Coding = "auto",
    rank_normal: bool = False,
    keep: Data = None,
    remove: Data = None,
    extract: Data = None,
    exclude: Data = None,
    region: str | int | Sequence[str | int] | None = None,
    condition: Data = None,
    mixed: bool | Literal["auto"] = "auto",
    model: Data = None,
    loco: Data = None,
    min_maf: float = 0,
    min_mac: int = 1,
    max_missing: float = 1,
    min_info: float = 0,
    hwe: float = 0,
    hard_calls: bool = False,
    sample: Data = None,
    chromosomes: Data = None,
    autosomes: int | None = None,
    chunk: tuple[int, int] | None = None,
    client: Any = None,
    rng: Rng = 0,
    progress: bool | None = None,
    n_threads: int | None = None,
) -> Any:
    """Test every variant for any effect on a trait, and say which kind it has.

    Parameters
    ----------
    genotypes : path, list of paths or matrix
        A .bed, .pgen, .bgen, .vcf, .vcf.gz or .bcf file, or its prefix; several with the same
        samples; or counts or dosages from 0 to 2 with a row for each sample, in which NaN, -1 and
        -9 are missing calls.
    phenotype : path, pandas object, mapping or array
        Joined to the genotypes by ID, or by position if either has no IDs.
    pheno_name : str or list of str, optional
        The columns of `phenotype` to scan, by default all that have no other role.
    id_column : str, optional
        The column of the tables that holds the samples' IDs.
    strata : as `phenotype`, optional
        Labels. Samples are compared only with those that have the same ones.
    strata_name : str or list of str, optional
        The columns of `strata`, or without it those of `phenotype`, that hold the labels.
    covariates : as `phenotype`, optional
        Numbers or labels to adjust for. Samples that lack one are left out.
    covar_name : str or list of str, optional
        The columns of `covariates` to use, by default all; or without it, those of `phenotype`.
    categorical : str or list of str, optional
        The covariates and traits whose numbers are codes for categories.
    test : "omnibus", "dcov", "mean" or "additive"
        What P tests: additive, dominance, spread and dCov evidence together; dCov alone; effects on
        the mean; or additive ones, which is faster and leaves the other tests out.
    b : float
        The mean test's distance between the homozygotes, in [0, 4]. 4 gives the additive test.
    sets : path or mapping, optional
        Test sets of variants in place of single ones: REGENIE's set list, a BED file of regions,
        or lists of IDs by name. The result is then a `SetResult`, and `chunk` counts sets.
    joint : bool
        Test each variant against the traits' joint distribution, in the samples that have all.
    sex : as `phenotype`, optional
        1 or M, and 2 or F, for X and Y. A file or a frame of several columns needs one named
        SEX. The default is the fam's or psam's, or else the covariate SEX.
    coding : "auto", "plink" or "literal"
        Whether -9, the label NONE, and 0 beside 1 and 2, are missing values as in PLINK.
    rank_normal : bool
        Replace the trait by the normal quantiles of its ranks.
    keep, remove : path or list, optional
        The samples to use, and to leave out: a file as for plink2, or IDs or (FID, IID) pairs.
    extract, exclude : path or list of str, optional
        The IDs of the variants to scan, and to leave out.
    region : str or list of str, optional
        Scan only these chromosomes, such as "X" or "1-22", or parts, such as "7:1000-2000".
    condition : str, list of str or pathlib.Path, optional
        Variants to adjust for, by ID or CHROM:POS, or a file of them.
    mixed : "auto" or bool
        Whether to fit a mixed model, which allows for relatives and ancestry. By default one is
        fitted where a test would be inflated without it. A matrix needs `chromosomes` for that.
    model : MixedModel or path, optional
        Use this one, from `fit_model` or `depstat fit`.
    loco : path, optional
        Use REGENIE's predictions, from its _pred.list.
    min_maf, min_mac, max_missing
        Skip variants by minor allele frequency or count, or by their share of missing calls.
    min_info, hwe : float
        Skip variants whose INFO, or whose p-value of Hardy-Weinberg equilibrium, is lower.
    hard_calls : bool
        Use the calls of a file that also has dosages.
    sample : path, optional
        The Oxford .sample file of a BGEN file.
    chromosomes : list of str, optional
        That of each column of a matrix.
    autosomes : int, optional
        The next numbers stand for X, Y, XY and MT. The default is the file's ##chrSet, or 22.
    chunk : (i, N), optional
        Scan only the i-th of N equal runs of variants, counting from 1. The q-values and the
        summary are then those of the chunk.
    client : dask.distributed.Client, optional
        Scan on its workers, each with its own number of threads. They read a bed, pgen or BGEN
        file themselves.
    rng : optional
        Has no effect, since a scan draws nothing at random.

    Returns
    -------
    GwasResult
        For several traits, a dict of them by name. It lacks any trait that cannot be scanned,
        and a warning then gives the name and the cause.

    Examples
    --------
    >>> import numpy as np
    >>> import depstat as ds
    >>> rng = np.random.default_rng(0)
    >>> G = rng.binomial(2, 0.5, size=(1000, 50))
    >>> y = (G[:, 7] == 1) + rng.normal(size=1000)
    >>> ds.gwas(G, y).top(1).names.tolist()
    ['7']
    """
    given = locals() | {"reading": {} if id_column is None else {"id": id_column}}
    scan = prepare_scan(picked(ScanOptions, given))
    source, job, first = scan.source, scan.job, scan.chunk.start
    if scan.faults:
        warnings.warn(not_scanned(scan.faults), stacklevel=2)
    if sets is not None:
        return _by_trait(_of_sets(scan, client, progress), scan)
    summaries = [Summary(trait, 0, scan.titles) for trait in job.traits]
    batches: list[list[Rows]] = [[] for _ in job.traits]
    starts = [first] * len(job.traits)

    def take(k: int, rows: Rows) -> None:
        summaries[k].add(tally(rows, 0, starts[k]))
        batches[k].append(rows)
        starts[k] += len(rows["P"])

    stream(source, scan.chunk, job, take, progress, client)
    find_loci(summaries, source, Clumping())
    for message in filter(None, map(Summary.warning, summaries)):
        warnings.warn(message, stacklevel=2)
    origin = Origin.of(scan.opener, scan.selection, source, job.settings.chromosomes, first)
    results = list(collect(batches, summaries, origin, first))
    return _by_trait(results, scan)
