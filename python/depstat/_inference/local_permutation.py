"""The test of conditional mutual information, which shuffles among rows that are alike."""

import math

import numpy as np

from .._features.linear import Groups
from .._features.maps import Source, cleared, is_tied, noise_of, standardised
from .._features.smoother import Smoother
from .._geometry.base import as_labels
from .._inputs.alignment import Paired
from .._results.test_result import TestResult
from .._runtime.native import core
from .._runtime.options import Array
from .designs.sources import label_source
from .designs.study import Study, as_columns
from .plan import Plan

#: A cell of so many rows is cut in two.
CUT = 8
#: The default method stops once so many shuffles have reached the observed value.
ENOUGH = 30
#: Unless that leaves fewer than 199, it shuffles at most so many rows in all.
BUDGET = 2 * 10**6

Measurement = tuple[Array, bool]


def _cells(keys: Array, strata: Groups) -> Groups:
    """The leaves of a k-d tree on the keys, in each stratum."""
    cells, count, depth = strata, keys.shape[1], 0
    while cells.sizes.max() >= CUT:
        places = np.empty(count, np.intp)
        places[np.lexsort((keys[depth % len(keys)], cells.codes))] = np.arange(count)
        sizes = cells.sizes[cells.codes]
        is_upper = (sizes >= CUT) & (places - cells.starts[cells.codes] >= sizes // 2)
        cells, depth = Groups(count, (2 * cells.codes + is_upper)[None]), depth + 1
    return cells


def _parts(moved: Measurement, study: Study) -> tuple[Array, Array, Groups]:
    """The part of each column that stays, the part that is shuffled, and the cells.

    Where a column has noise of its own, only that moves. Few rows are near each other in three or
    more confounders, so rows are then alike if they predict the same of the variable.
    """
    values, is_labels = moved
    smoother = study.adjustment()
    assert isinstance(smoother, Smoother)
    if is_labels:
        noise = Groups(len(values), values.T).codes[None].astype(np.float64)
        fixed, source = np.zeros_like(noise), label_source(noise[0])
        features = source.rows
    else:
        columns = standardised(values.T.astype(np.float64))
        noise, is_free = columns.copy(), ~is_tied(np.sort(columns))
        if is_free.any():
            noise[is_free] = noise_of(columns[is_free], smoother)[0]
        fixed = columns - noise
        features = Source(noise, is_ranked=True).features(Groups(len(values))).values[0]
        features = features[1:2] if is_free.all() and len(columns) == 1 else features
    keys = study.numbers
    if len(keys) > 2:
        keys = features[:2] - cleared(features[:2, None], smoother).values[:, 0]
        keys = keys[:1] if len(noise) == 1 and not is_labels else keys
    return fixed, noise, _cells(keys, Groups(study.count, study.strata))


def local_permutation_test(
    measured: list[Measurement], rows: Paired, k: int, plan: Plan
) -> tuple[TestResult, int]:
    """Also the number of rows that were left out as copies."""
    x, y, z = measured
    observed, merged = core.mutual_information(x, y, z, k, plan.threads)
    strata = np.empty((0, rows.n)) if rows.strata is None else as_labels(rows.strata).T
    study = Study(strata, as_columns(rows.samples[2]), strata[:0], strata[:0], None)
    if merged:
        kept = Groups(rows.n, np.hstack([values for values, _ in measured]).T).firsts
        measured, study = [(values[kept], flag) for values, flag in measured], study.at(kept)
    # The variable with more distinct values is the likelier to have additive noise.
    other, moved = sorted(measured[:2], key=lambda m: (not m[1], len(np.unique(m[0][:, 0]))))
    fixed, noise, cells = _parts(moved, study)

    def information(order: Array) -> float:
        shuffled = (fixed + noise[:, order]).T, moved[1]
        return core.mutual_information(shuffled, other, measured[2], k, plan.threads)[0]

    rng, order = np.random.default_rng(plan.seed), np.arange(study.count)
    own, reached = information(order), 0
    null: list[float] = []
    is_auto = plan.method == "auto"
    most = plan.resamples or (min(999, max(199, BUDGET // study.count)) if is_auto else 999)
    while len(null) < most and not (is_auto and reached == ENOUGH):
        order[cells.order] = np.lexsort((rng.random(study.count), cells.codes))
        null.append(information(order))
        reached += null[-1] >= own - 1e-12
    pvalue = reached / len(null) if len(null) < most else (reached + 1) / (most + 1)
    result = TestResult(
        statistic=observed,
        pvalue=pvalue,
        neg_log10_pvalue=abs(math.log10(pvalue)),
        method="permutation",
        n=study.count,
        standard_error=math.sqrt(pvalue * (1 - pvalue) / len(null)),
        is_upper_bound=is_auto and not reached,
        n_resamples=len(null),
        null_distribution=np.array(null),
    )
    return result, rows.n - study.count
