"""`permanova`."""

from functools import partial
from typing import Literal

import numpy as np

from .._features.linear import Groups
from .._geometry.base import Geometry, as_labels
from .._geometry.variables import PRECOMPUTED, Choice
from .._inference.plan import Method, Plan
from .._inputs.alignment import Paired
from .._inputs.sample import Sample
from .._results.permanova import PermanovaResult
from .._runtime.native import core
from .._runtime.options import Array, Data, NanPolicy, Rng, check_choice, check_flag, omits_nan
from .._runtime.threads import quiet_blas
from .analysis import Analysis
from .design import Design
from .gram import gram_of
from .ordination import principal_coordinates
from .p_values import Tester
from .response import Response, read_response
from .terms import Formula, main_effects

MOST_ROWS = 500_000


def _shown(sample: Sample) -> Array:
    """Numbers, or labels as objects."""
    values = sample.decoded()[:, 0]
    is_boolean = sample.categorical and sample.levels is None
    return values.astype(bool).astype(object) if is_boolean else values


def permanova(
    X: Data,
    design: Data,
    *,
    formula: str | None = None,
    metric: Choice = None,
    by: Literal["terms", "margin"] = "terms",
    exponent: float = 2.0,
    strata: Data = None,
    clusters: Data = None,
    equal_var: bool = False,
    method: Method = "auto",
    n_resamples: int | None = None,
    nan_policy: NanPolicy = "raise",
    rng: Rng = None,
    n_threads: int | None = None,
) -> PermanovaResult:
    """Split the variation among samples between the terms of a model, and test each.

    Parameters
    ----------
    X : array, frame, AnnData, scikit-bio DistanceMatrix or path
        Data, with a row for each sample. Or distances: a square or condensed matrix with
        ``metric="precomputed"``, or a labelled one, which a path names as QIIME 2 writes it.
    design : frame, dict of columns, or one column
        Labels are factors, and numbers are slopes. If both it and `X` have IDs, they are joined.
    formula : str, optional
        Such as ``"site + treatment * age"``, read by formulaic. By default, each column in turn.
    metric : str, Metric or callable, optional
        As in `dcor`.
    by : {"terms", "margin"}
        Each term after those before it, or after all the others. "margin" leaves out the terms
        that an interaction contains.
    exponent : float
        The power of the distances, in (0, 2]. 2 compares centroids. 1 is the energy analysis of
        variance, which sees any difference between distributions.
    strata : str or array, optional
        Blocks, within which rows are compared: a column's name, or labels for the design's rows.
    clusters : str or array, optional
        Likewise, units such as donors whose rows are not independent.
    equal_var : bool
        Where it permutes, use F itself, as vegan and scikit-bio do. That assumes one spread.
    method : {"auto", "permutation", "spectral"}
        "auto" permutes until the p-value is settled, and takes it from a weighted sum of
        chi-squares in large samples and below the floor of the permutations.
    n_resamples : int, optional
        The number of permutations, or under "auto" their limit.
    nan_policy, rng, n_threads
        As in `dcov_test`.

    Returns
    -------
    PermanovaResult

    Examples
    --------
    >>> result = permanova([0, 1, 3, 6, 10, 15], list("aaabbb"), rng=0)
    >>> result.df.tolist(), result.r2.round(3).tolist()
    ([1, 4, 5], [0.728, 0.272, 1.0])
    """
    plan = Plan(method, n_resamples, rng, n_threads)
    tester = Tester(plan.method, plan.resamples, plan.seed, check_flag("equal_var", equal_var))
    marginal = check_choice("by", by, ("terms", "margin")) == "margin"
    table = Design(design)
    parsed = None if formula is None else Formula(formula, table.unused())
    sample, choice, ids = read_response(X, metric, table.length)
    if len(sample) > MOST_ROWS:
        raise ValueError(
            f"X has {len(sample):,} rows, and the limit is {MOST_ROWS:,}, since every pair is "
            "visited; pass a random part of them"
        )
    table.join(sample, ids)
    if not (names := table.unused(strata, clusters) if parsed is None else parsed.names):
        raise ValueError("the model has no terms")
    roles = {k: v for k, v in {"strata": strata, "clusters": clusters}.items() if v is not None}
    rows = Paired(
        [sample, *map(table.variable, names), *(table.labels(v, k) for k, v in roles.items())],
        least=3,
        omit=omits_nan(nan_policy),
        threads=plan.threads,
        square=[choice is PRECOMPUTED],
    )
    samples = dict(zip(names, rows.samples[1:], strict=False))
    labels = zip(roles, rows.samples[1 + len(names) :], strict=True)
    groups = {role: Groups(rows.n, as_labels(own).T) for role, own in labels}
    terms = main_effects(samples) if parsed is None else parsed.terms(samples)
    analysis = Analysis(
        terms, groups.get("strata", Groups(rows.n)), groups.get("clusters"), marginal
    )

    is_foreign = callable(choice) and not isinstance(choice, Geometry)
    threads = 1 if is_foreign else plan.threads or core.default_threads()
    response = Response(rows.samples[0], choice, exponent, threads)
    with quiet_blas():
        gram, scale = gram_of(response.distances(), exponent, analysis.layout, threads)
        found = analysis.rows(gram, tester)
    return PermanovaResult(
        terms=np.array([row.name for row in found], object),
        df=np.array([row.df for row in found]),
        sum_of_squares=scale * np.array([row.sum_of_squares for row in found]),
        pvalue=np.array([row.location.value for row in found]),
        spread_pvalue=np.array([row.spread.value for row in found]),
        method=np.array([row.location.method for row in found], object),
        n=rows.n,
        by=by,
        _variables={name: _shown(own) for name, own in samples.items()},
        _ordination=partial(principal_coordinates, response),
    )
