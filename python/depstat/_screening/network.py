"""The strongest pairs among the columns of a table."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._geometry.variables import Choices
from .._inference.designs.study import Design
from .._inference.plan import Rng, seed_of
from .._inputs.alignment import check_enough, rows_only
from .._inputs.table import Table
from .._results.columns import NetworkResult
from .._runtime.native import core
from .._runtime.options import Algorithm, Data, NanPolicy, check_count, check_number, option_name
from .._runtime.progress import progress_bar
from .._runtime.resources import check_fits, result_room
from .designed_columns import Columns
from .edge_tests import EdgeSearch
from .measure import REASONS, Measure, MeasureName
from .serial_edges import SerialEdges

#: The float64 values' worth of memory that an edge takes on its way to the result.
EDGE_CELLS = 12


def network(
    X: Data,
    *,
    top_k: int | None = None,
    threshold: float | None = None,
    fdr: float | None = None,
    serial: bool | None = None,
    min_rows: int = 10,
    measure: MeasureName = "dcor",
    signed: bool = False,
    adjusted: bool = True,
    metric: Choices = None,
    kernel: Choices = None,
    k: int = 3,
    discrete: bool | Sequence[bool] = False,
    layer: str | None = None,
    obsm: str | None = None,
    nan_policy: NanPolicy = "raise",
    algorithm: Algorithm = "auto",
    rng: Rng = None,
    progress: bool | None = None,
    n_threads: int | None = None,
) -> NetworkResult:
    """Score all pairs of columns of `X` in blocks, and keep the strongest as a list of edges.

    Parameters
    ----------
    X : array_like, sparse matrix, DataFrame or AnnData
        The parameters not listed here are those of `pairwise`. Give one of the next three.
    top_k : int
        Keep each column's `top_k` strongest edges.
    threshold : float
        Keep the edges whose score, without its sign, is at least this.
    fdr : float
        Keep the edges that are significant at this false discovery rate, over all pairs tested.
    serial : bool, optional
        For `fdr`: whether the columns are time series, as in `dcov_test`.
    min_rows : int
        A pair that missing values leave with fewer rows is not scored.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 50))
    >>> X[:, 30] = X[:, 7] ** 2
    >>> edges = network(X, threshold=0.4)
    >>> edges.source, edges.target
    (array([7]), array([30]))
    """
    if [top_k, threshold, fdr].count(None) != 2:
        raise TypeError("network needs exactly one of top_k, threshold and fdr")
    table = Table(X, "X", layer, obsm)
    plan = Measure(
        [table.sample],
        measure,
        metric,
        kernel,
        k,
        discrete,
        nan_policy,
        algorithm,
        n_threads,
        adjusted=adjusted,
        signed=signed,
    )
    width = table.sample.width
    if width < 2:
        raise ValueError("X has one column, and a network needs at least two")
    if top_k is not None:
        top_k = min(check_count("top_k", top_k), width - 1)
        check_fits(EDGE_CELLS * width * top_k, f"lower {option_name('top_k')}")
    if fdr is not None and not 0 < check_number(option_name("fdr"), fdr) < 1:
        raise ValueError(f"{option_name('fdr')} must lie between 0 and 1, not {fdr}")
    design = Design(serial=serial)
    if fdr is None:
        design.refuse_without(option_name("fdr"), ["serial"])
    study = design.paired([rows_only(table.sample)], least=1, omit=False, threads=0, square=())[1]
    columns = plan.bind(table, 0)
    least = min(check_count("min_rows", min_rows), columns.size)
    plan.native = plan.native._replace(least_rows=least)
    ranking = plan.native._replace(signed=False)
    if fdr is not None:
        ranking = plan.native.comparable()._replace(standardised=True)
        check_enough("X", columns.size, 4)
    most = result_room() // (8 * EDGE_CELLS)
    fields: dict[str, Any] = {}
    with plan.naming_bad_cells(table):
        effective_rows, _, statuses, _ = core.describe_features(columns, ranking, plan.threads)
        if fdr is not None and not study.is_plain:
            series = SerialEdges(Columns(table, columns, plan, None), statuses == 0, study, least)
            with progress_bar(progress, "network") as report:
                sources, targets, n_pairs, fields = series.run(fdr, plan.threads, report)
            ranked_by = fields["neg_log10_pvalue"]
        elif fdr is not None:
            search = EdgeSearch(columns, ranking, fdr, seed_of(rng), plan.threads, progress)
            (ranked_by, sources, targets, n_pairs), fields = search.run(
                statuses, effective_rows, most
            )
        else:
            with progress_bar(progress, "network") as report:
                ranked_by, sources, targets, n_pairs = (
                    core.nearest_features(columns, ranking, top_k, plan.threads, report)
                    if top_k is not None
                    else core.strongest_pairs(
                        columns,
                        None,
                        ranking,
                        most,
                        check_number(option_name("threshold"), threshold),
                        plan.threads,
                        report,
                    )
                )
        scores, n = ranked_by, np.full(len(ranked_by), columns.size)
        if ranking != plan.native or columns.may_lack:
            with progress_bar(progress, "edges") as report:
                scores, n, *_ = core.assess_pairs(
                    columns, sources, targets, plan.native, None, plan.threads, report
                )
    names = table.names
    return NetworkResult(
        source=names[sources],
        target=names[targets],
        source_columns=sources.astype(np.intp),
        target_columns=targets.astype(np.intp),
        statistic=scores,
        n=n,
        measure=measure,
        n_pairs=n_pairs,
        skipped=dict(
            zip(names[statuses > 0].tolist(), REASONS[statuses[statuses > 0]], strict=True)
        ),
        _sort_keys=ranked_by[:, None],
        **fields,
    )
