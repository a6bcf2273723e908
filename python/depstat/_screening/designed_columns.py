"""The columns of a table as features, for screens and networks that follow a study's design."""

from typing import Any

import numpy as np

from .._features.conditional import Evidence
from .._features.linear import blocks
from .._features.maps import Source
from .._inference.designs.sources import label_source, source_of
from .._inference.designs.study import Study, TooFewError, as_columns
from .._inference.designs.targets import target_of
from .._inputs.sample import Sample
from .._inputs.table import NativeTable, Table
from .._results.p_values import by_evidence, design_fields
from .._runtime.native import core
from .._runtime.options import Array, Doubles
from .._runtime.progress import Report
from .._runtime.threads import quiet_blas, thread_map
from .measure import Measure

#: Columns are taken together until they hold so many values, which stay in cache.
BATCH_CELLS = 2**16
LEAST_BATCH = 8


class Columns:
    """A table's columns, or its groups of them, on the rows that are `kept`."""

    def __init__(self, table: Table, native: NativeTable, plan: Measure, kept: Array | None):
        self._table, self._native, self.plan, self._kept = table, native, plan, kept
        self._values = table.sample.with_ranks() if table.sparse is None else table.sparse.tocsc()
        self._is_label = native.categorical.view(bool)
        #: Marks the complete columns of numbers, whose features are those of their ranks.
        self.is_usual = ~self._is_label & (plan.choices[0] == plan.family.for_numbers)
        if native.bounds is not None:
            self.is_usual = np.zeros(len(native.bounds) - 1, bool)
        elif native.may_lack:
            for part in self.batches(np.flatnonzero(self.is_usual)):
                self.is_usual[part] = ~np.isnan(self._dense(part)).any(axis=0)

    def batches(self, columns: Array) -> list[Array]:
        step = max(
            BATCH_CELLS // self._native.size, min(LEAST_BATCH, 2**22 // self._native.size), 1
        )
        return [columns[part] for part in blocks(len(columns), step)]

    def _dense(self, columns: Array) -> Array:
        part = self._values[:, columns]
        part = part.toarray() if hasattr(part, "toarray") else part
        part = part.view(np.uint8) if part.dtype == bool else part
        return np.asarray(part if self._kept is None else part[self._kept])

    def numbers(self, columns: Array) -> Doubles:
        return as_columns(Sample("X", self._dense(columns)))

    def _members(self, k: int) -> Array:
        members, bounds = self._native.members, self._native.bounds
        if members is None or bounds is None:
            return np.array([k])
        return members[bounds[k] : bounds[k + 1]]

    def present(self, k: int) -> Array:
        return np.asarray(~np.isnan(self._dense(self._members(k))).any(axis=1))

    def source(self, k: int, present: Array, seed: int = 0) -> Source:
        members, plan = self._members(k), self.plan
        if joint := plan.joint_choice(self._table, members):
            whole = self._table.variable(members, self._kept)
            return source_of(plan.family, joint, whole.where(present), 1, seed)
        sample, choice = Sample("X", self._dense(members)[present]), plan.choices[0]
        if self._is_label[members].any():
            if len(members) == 1:
                return label_source(sample.values[:, 0])
            # Booleans alone keep the metric that was chosen for them.
            if self._table.sample.holds_labels or plan.discrete[0]:
                choice = plan.family.for_columns(len(members), 0)
        return source_of(plan.family, choice, sample, 1, seed)


def in_threads(threads: int) -> int:
    return threads or core.default_threads()


def against_target(
    columns: Columns,
    plain: dict[str, Any],
    study: Study,
    y: Source,
    testing: tuple[int, float] | None,
    report: Report | None,
) -> dict[str, Any]:
    """The fields of a screen, from those that ignore the design."""
    plan, seed = columns.plan, testing[0] if testing else 0
    statistic, reason = plain["statistic"], plain["reason"]
    if (y.rows == y.rows[:, :1]).all():
        reason[reason == ""] = "y is constant"
    chosen, is_constant = reason == "", np.array(["constant" in each for each in reason])
    target = target_of(study, y, seed, plan.threads, pvalues=testing is not None)
    logs, scores = np.full((2, len(chosen)), np.nan)

    def test(part: Array) -> Evidence | None:
        if columns.is_usual[k := part[0]]:
            return target.evidence(target.column_features(columns.numbers(part)))
        own = target
        if not (present := columns.present(k)).all():
            try:
                own = target_of(study.at(present), y.at(present), seed, 1)
            except TooFewError:
                return None
        return own.evidence(own.features(columns.source(k, present)))

    parts = [*columns.batches(np.flatnonzero(chosen & columns.is_usual))]
    parts.extend(np.flatnonzero(chosen & ~columns.is_usual)[:, None])
    with quiet_blas(), thread_map(min(in_threads(plan.threads), max(len(parts), 1))) as each:
        for done, (part, found) in enumerate(zip(parts, each(test, parts), strict=True), 1):
            if found is not None:
                logs[part], scores[part] = found.log_p, found.score
            if report:
                report(done / len(parts))
    if chosen.any():
        target.warn()
    if study.is_conditional:
        reason[chosen & np.isnan(scores)] = "too few rows for the design"
        scores[is_constant] = 0
        statistic = np.sqrt(scores.clip(0)) if plan.native.rooted else scores
    else:
        reason[chosen & np.isnan(logs)] = "too few rows for the design"
        scores = statistic
    fields = {"statistic": statistic, "reason": reason, "_sort_keys": scores[:, None]}
    if testing is not None:
        fields |= design_fields(logs, target.method)
        for key, value in ("pvalue", 1), ("qvalue", 1), ("neg_log10_pvalue", 0):
            fields[key][is_constant] = value
        fields["_sort_keys"] = by_evidence(fields, scores)
    return fields
