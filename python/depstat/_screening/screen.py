"""Every column of a table against one variable."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._geometry.variables import PRECOMPUTED, Choices, bind
from .._inference.designs.sources import source_of
from .._inference.designs.study import Design
from .._inference.plan import Rng, seed_of
from .._inputs.alignment import rows_only
from .._inputs.annotated_data import annotation
from .._inputs.column_groups import read_groups
from .._inputs.convert import as_variable
from .._inputs.table import Table
from .._results.columns import ScreenResult
from .._results.p_values import by_evidence, p_value_fields
from .._results.ranked import with_blank_rows
from .._runtime.native import core
from .._runtime.options import Algorithm, Data, NanPolicy, check_flag, option_name
from .._runtime.progress import progress_bar
from .._statistics.information import measurement
from .designed_columns import Columns, against_target
from .measure import REASONS, Measure, MeasureName, NativeMeasure


def screen(
    X: Data,
    y: Data,
    *,
    measure: MeasureName = "dcor",
    pvalues: bool = False,
    strata: Data = None,
    given: Data = None,
    clusters: Data = None,
    serial: bool | None = None,
    groups: Data = None,
    adjusted: bool = False,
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
) -> ScreenResult:
    """Score the dependence of `y` on each column of `X`.

    `y` is prepared once, and the columns are shared among threads. `X` is read in place, in any
    order and numeric type.

    Parameters
    ----------
    X : array_like, sparse matrix, DataFrame or AnnData
        One row for each observation, and one column of numbers or labels for each feature.
    y : array_like, Series, DataFrame or str
        Numbers or labels, in any number of columns. With AnnData, it may name columns of ``obs``.
    measure : {"dcor", "dcor2_unbiased", "cka", "mutual_information"}
    pvalues : bool
        Also test each column, as `dcov_test`, `hsic_test` or `mutual_information_test` would.
    strata : array_like or str, optional
        Labels such as batches or donors. Scores and tests then see only the dependence within
        them. With AnnData, it may name columns of ``obs``.
    given : array_like or str, optional
        Confounders, which are fitted once. Scores and tests then see only what they leave.
    clusters, serial
        As in `dcov_test`, for the p-values. With AnnData, `given` and `clusters` may name columns
        of ``obs``.
    groups : dict or array_like, optional
        Sets of columns to score as one variable each: their names or positions by the set's name,
        or a label for each column.
    adjusted : bool
        As in `pairwise`. The ranking of `top` is adjusted either way.
    metric, kernel, k
        As in `dcor`, `cka` and `mutual_information`. A pair is for the columns and for `y`.
    discrete : bool or pair of bools
        Declares the numbers in the columns, or in `y`, to be codes for categories.
    layer, obsm : str, optional
        The part of an AnnData object to use in place of its ``X``.
    nan_policy : {"raise", "omit"}
        With ``"omit"``, each column uses the rows where both it and `y` have values.
    progress : bool, optional
        Whether to show a bar. By default long work gets one, in a terminal or a notebook.
    algorithm, rng, n_threads
        As in `dcor` and `dcov_test`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 50))
    >>> screen(X, X[:, 7] ** 2).top(1).names
    array([7])
    """
    table, target = Table(X, "X", layer, obsm), as_variable(annotation(X, y), "y")
    plan = Measure(
        [table.sample, target],
        measure,
        metric,
        kernel,
        k,
        discrete,
        nan_policy,
        algorithm,
        n_threads,
        adjusted=adjusted,
        grouped=groups is not None,
    )
    testing = (seed_of(rng), 0.0) if check_flag("pvalues", pvalues) else None
    design = Design(annotation(X, strata), annotation(X, given), annotation(X, clusters), serial)
    if testing is None:
        design.refuse_without(option_name("pvalues=True", "--pvalues"), ["clusters", "serial"])
    square = [plan.choices[1] is PRECOMPUTED]
    sides = [target, rows_only(table.sample)]
    rows, study = design.paired(sides, least=2, omit=plan.omit, threads=plan.threads, square=square)
    target, labels = rows.samples[0], study.stratum_codes
    if study.is_conditional and plan.native.neighbours:
        raise ValueError(f"{option_name('given')} cannot be combined with mutual information here")
    values, geometry = bind(
        plan.family, plan.choices[1], target, None, plan.threads, fit=False
    ).native
    categorical = target.categorical or plan.discrete[1]
    if plan.native.neighbours:
        values, categorical = measurement(target, plan.discrete[1])
    columns = scored = plan.bind(table, 0, rows.kept)
    names, sizes = table.names, None
    if groups is not None:
        names, sizes, members = read_groups(groups, table, mixed=not plan.native.neighbours)
        columns = plan.group(table, columns, sizes, members)
        scored = plan.rescaled(table, columns, rows.kept)

    def run(native: NativeMeasure, testing: tuple[int, float] | None) -> "core._Assessments":
        with plan.naming_bad_cells(table), progress_bar(progress, "screen") as report:
            return core.screen(
                scored,
                (values, geometry),
                categorical,
                native,
                labels,
                testing,
                plan.threads,
                report,
            )

    if study.is_conditional:
        with plan.naming_bad_cells(table):
            scores, n, statuses, outcomes = core.describe_features(
                scored, plan.native, plan.threads
            )
    else:
        scores, n, statuses, outcomes = run(plan.native, testing if study.is_plain else None)
    tested = statuses == 0
    fields: dict[str, Any] = {"statistic": scores, "n": n, "reason": REASONS[statuses]}
    has_labels = plan.discrete[0] or table.sample.holds_labels
    if not study.is_plain:
        source = source_of(plan.family, plan.choices[1], target, plan.threads, seed=1)
        with progress_bar(progress, "tests") as report:
            each = Columns(table, columns, plan, rows.kept)
            fields |= against_target(each, fields, study, source, testing, report)
    else:
        if testing is not None:
            fields |= p_value_fields(outcomes, tested)
        if has_labels or sizes is not None or len(np.unique(n[tested])) > 1:
            comparable = plan.native.comparable()
            is_other = comparable != plan.native and columns.size >= 4
            fair = run(comparable, None)[0] if is_other else scores
            fields["_sort_keys"] = (
                np.column_stack([fair, scores])
                if testing is None
                else by_evidence(fields, fair, scores)
            )
    if sizes is not None:
        fields = with_blank_rows(fields, sizes > 0)
        fields["reason"][sizes == 0] = "no columns"
    return ScreenResult(
        names=names, columns=np.arange(len(names)), size=sizes, measure=measure, **fields
    )
