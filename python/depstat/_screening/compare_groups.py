"""Many groups of rows against a reference, or against each other."""

from typing import Literal

import numpy as np

from .._geometry.variables import KERNELS, METRICS, Choice
from .._inference.designs.study import Design
from .._inference.plan import Rng, seed_of
from .._inputs.alignment import check_enough
from .._inputs.annotated_data import annotation, table_of
from .._inputs.name_lookup import known_names
from .._results.groups import ComparisonResult, GroupMatrix
from .._results.p_values import by_evidence, p_value_fields
from .._results.ranked import with_blank_rows
from .._runtime.native import core
from .._runtime.options import (
    Array,
    Data,
    Doubles,
    NanPolicy,
    check_choice,
    check_flag,
    omits_nan,
    option_name,
    thread_count,
)
from .._runtime.progress import Report, progress_bar
from .._runtime.resources import check_fits
from .._statistics.intervals import check_level
from .designed_groups import designed_comparisons
from .group_intervals import group_intervals
from .row_groups import RowGroups


def _find_reference(names: Array, reference: object) -> int:
    if np.ndim(reference) != 0:  # type: ignore[arg-type]
        raise TypeError(f"reference must be one label, not {reference!r}")
    for position, name in enumerate(names):
        if name == reference:
            return position
    hint = known_names(reference, names.tolist())
    raise ValueError(f"the reference {reference!r} is not among the labels; {hint}")


def _against_reference(
    groups: RowGroups,
    reference: object,
    measure: str,
    unbiased: bool,
    seed: int | None,
    level: float | None,
    report: Report | None,
    threads: int,
) -> ComparisonResult:
    place = _find_reference(groups.names, reference)
    base = np.flatnonzero(groups.codes == place).astype(np.uint32)
    check_enough(f"the reference {reference!r}", len(base), 1 + unbiased)
    reasons = groups.reasons(1 + unbiased)
    if groups.strata is not None:
        shared = groups.codes[np.isin(groups.strata, groups.strata[base])]
        apart = np.bincount(shared, minlength=len(reasons)) == 0
        reasons[apart & (reasons == "")] = "no stratum in common with the reference"
    others = np.arange(len(reasons)) != place
    chosen = others & (reasons == "")
    study = groups.study
    if level and (groups.strata is not None or not study.is_plain):
        raise ValueError(
            f"{option_name('confidence_level')} needs independent rows, and so cannot be combined "
            "with strata, confounders, clusters or time order"
        )

    def run(seed: int | None) -> tuple[Doubles, "core._PValues"]:
        layout = groups.layout(chosen)
        values, outcomes = core.compare_groups(
            groups.native, *layout, base, unbiased, seed, groups.strata, report, threads
        )
        return values * groups.factor, outcomes

    if study.is_plain or not chosen.any():
        statistic, outcomes = run(seed)
    else:
        each, has_own = designed_comparisons(
            groups, place, np.flatnonzero(chosen), seed or 0, threads
        )
        statistic, logs, routes, bounds, why = map(np.array, zip(*each, strict=True))
        reasons[chosen], tested = why, why == ""
        chosen &= reasons == ""
        statistic = statistic[tested] if has_own else run(None)[0]
        outcomes = logs[tested], routes[tested], bounds[tested], statistic
    fields = {"statistic": statistic}
    if level:
        fields |= group_intervals(groups, base, chosen, statistic, level, threads)
    if seed is not None:
        fields |= p_value_fields(outcomes, np.ones(len(statistic), bool))
        # A design leaves groups unequal evidence, and the V form has a bias of order 1 / n.
        if groups.strata is not None or not unbiased or not study.is_plain:
            fields["_sort_keys"] = by_evidence(fields, outcomes[-1], statistic)
    return ComparisonResult(
        n=groups.sizes[others],
        measure=measure,
        names=groups.names[others],
        reason=reasons[others],
        reference=groups.names[place],
        n_reference=len(base),
        unbiased=unbiased or groups.strata is not None,
        stratified=groups.strata is not None,
        **with_blank_rows(fields, chosen[others]),
    )


def _against_each_other(
    groups: RowGroups, measure: str, unbiased: bool, report: Report | None, threads: int
) -> GroupMatrix:
    count = len(groups.names)
    # The engine keeps three more such matrices, and a row of sums for every 192 rows.
    cells = count * (4 * count + len(groups.codes) // 192)
    option = option_name("reference=", "--reference")
    check_fits(cells, f"pass {option} to compare each of the {count:,} groups with one")
    reasons = groups.reasons(1 + unbiased)
    chosen = reasons == ""
    statistic = np.full((count, count), np.nan)
    statistic[chosen, chosen] = 0
    if chosen.sum() > 1:
        values = core.group_matrix(groups.native, *groups.layout(chosen), unbiased, report, threads)
        values *= groups.factor
        statistic[np.ix_(chosen, chosen)] = values
    return GroupMatrix(
        statistic=statistic, names=groups.names, n=groups.sizes, reason=reasons, measure=measure
    )


def compare_groups(
    X: Data,
    labels: Data,
    *,
    reference: object = None,
    measure: Literal["energy", "mmd2"] = "energy",
    metric: Choice = None,
    kernel: Choice = None,
    unbiased: bool = True,
    pvalues: bool = True,
    confidence_level: float | None = None,
    strata: Data = None,
    given: Data = None,
    clusters: Data = None,
    serial: bool | None = None,
    layer: str | None = None,
    obsm: str | None = None,
    nan_policy: NanPolicy = "raise",
    rng: Rng = None,
    progress: bool | None = None,
    n_threads: int | None = None,
) -> ComparisonResult | GroupMatrix:
    """Compare the distribution of each group of rows with a reference, or with every other group.

    Parameters
    ----------
    X : array_like, sparse matrix, DataFrame or AnnData
        One row for each observation. With ``metric="precomputed"``, their distances.
    labels : array_like or str
        Each row's group. With AnnData, it may name a column of ``obs``.
    reference : optional
        The label of the control group. Without it the result is a matrix, and has no p-values.
    measure : {"energy", "mmd2"}
        `energy_distance` under `metric`, or `mmd2` under `kernel`. A default bandwidth is set once,
        from all the rows.
    unbiased : bool
        Whether to give the U-statistic, which is comparable between groups of different sizes.
        With `strata` there is no other form.
    pvalues : bool
        Whether to test each group, as `energy_test` or `mmd_test` does, and add q-values.
    confidence_level : float, optional
        Adds `low` and `high`, as from `confidence_interval`, for groups of 8 rows or more. It needs
        a reference, the U form and independent rows.
    strata : array_like or str, optional
        Batches. The statistic and the tests then compare rows only within them.
    given, clusters, serial
        Confounders, donors and time order, as in `energy_test`. With AnnData, the first two may
        name columns of ``obs``.
    layer, obsm : str, optional
        Which matrix of an AnnData object to use in place of its X.
    nan_policy : {"raise", "omit"}
        "omit" drops the rows that lack a value, a label or a stratum.
    rng, n_threads
        As in `dcov_test`.
    progress : bool, optional
        By default a bar appears for long work in a terminal or notebook.

    Returns
    -------
    ComparisonResult, or GroupMatrix without a reference

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(300, 5))
    >>> X[200:] += 0.5
    >>> result = compare_groups(X, np.repeat(["control", "a", "b"], 100), reference="control")
    >>> result.names[result.qvalue < 0.01]
    array(['b'], dtype=object)
    """
    threads, seed = thread_count(n_threads), seed_of(rng)
    by_kernel = check_choice("measure", measure, ("energy", "mmd2")) == "mmd2"
    family, option, other = (KERNELS, kernel, metric) if by_kernel else (METRICS, metric, kernel)
    if other is not None:
        wrong = "metric" if by_kernel else "kernel"
        raise ValueError(f"measure={measure!r} takes {family.option}=, not {wrong}=")
    unbiased, pvalues = check_flag("unbiased", unbiased), check_flag("pvalues", pvalues)
    level = None if confidence_level is None else check_level(confidence_level)
    if level and (reference is None or not unbiased):
        needed = option_name("reference=", "--reference") if unbiased else "the unbiased statistic"
        raise ValueError(f"{option_name('confidence_level')} needs {needed}")
    matrix, _, index = table_of(X, layer, obsm)
    design = Design(annotation(X, strata), annotation(X, given), annotation(X, clusters), serial)
    if reference is None:
        needed = option_name("reference=", "--reference")
        design.refuse_without(needed, ["strata", "given", "clusters", "serial"])
    elif not pvalues:
        design.refuse_without("p-values", ["serial"])
    labels, omit = annotation(X, labels), omits_nan(nan_policy)
    groups = RowGroups(family, option, matrix, index, labels, design, omit, threads)
    if len(groups.names) < 2:
        raise ValueError(
            f"labels has only the group {groups.names.tolist()[0]!r}, and this needs two"
        )
    with progress_bar(progress, "compare_groups") as report:
        if reference is None:
            return _against_each_other(groups, measure, unbiased, report, threads)
        return _against_reference(
            groups, reference, measure, unbiased, seed if pvalues else None, level, report, threads
        )
