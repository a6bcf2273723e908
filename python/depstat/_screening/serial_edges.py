"""The edges between time series that are significant at a false discovery rate.

A pair's null depends on the persistence of both its series, so every pair gets its own test.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._features.linear import Groups
from .._features.maps import column_features
from .._features.serial import serial_evidence
from .._features.series import Series, as_series
from .._inference.designs.study import Study
from .._inference.designs.targets import Serial, in_order, warn_of_wandering
from .._inference.designs.time_order import chronological, clock_of
from .._results.p_values import design_fields
from .._runtime.options import Array, Doubles
from .._runtime.progress import Report
from .._runtime.threads import quiet_blas, thread_map
from .designed_columns import Columns, in_threads


class SerialEdges:
    def __init__(self, columns: Columns, usable: Array, study: Study, least_rows: int) -> None:
        assert study.times is not None
        self._columns, self._usable, self._study, self._least = columns, usable, study, least_rows
        order = chronological(study.times)
        self._clock, whole = clock_of(study.times, study.dates, order), Groups(study.count)
        #: The complete columns, in batches.
        self._prepared: list[tuple[Array, Series]] = []
        self._gappy: list[int] = []
        for part in columns.batches(np.flatnonzero(usable & columns.is_usual)):
            features = column_features(columns.numbers(part), whole)
            self._prepared.append((part, as_series(in_order(features, order), self._clock)))
        for k in np.flatnonzero(usable & ~columns.is_usual).tolist():
            if (present := columns.present(k)).all():
                features = columns.source(k, present, k).features(whole)
                self._prepared.append(
                    (np.array([k]), as_series(in_order(features, order), self._clock))
                )
            else:
                self._gappy.append(k)

    def _among_complete(self, batch: int) -> Iterator[tuple[int, Array, Doubles]]:
        part, series = self._prepared[batch]
        for place, k in enumerate(part):
            y = series.take(slice(place, place + 1))
            earlier = [(part[:place], series.take(slice(place)))] if place else []
            for others, x in [*self._prepared[:batch], *earlier]:
                yield k, others, serial_evidence(x, y, self._clock).log_p

    def _with_gaps(self, k: int) -> Iterator[tuple[int, Array, Doubles]]:
        columns = self._columns
        for other in np.flatnonzero(self._usable).tolist():
            if other >= k and other in self._gappy:
                continue
            if (both := columns.present(k) & columns.present(other)).sum() >= self._least:
                target = Serial(self._study.at(both), columns.source(k, both, 1))
                yield (
                    k,
                    np.array([other]),
                    target.evidence(target.features(columns.source(other, both))).log_p,
                )

    def run(
        self, fdr: float, threads: int, report: Report | None
    ) -> tuple[Array, Array, int, dict[str, Any]]:
        """The edges' sources and targets, the number of pairs tested, and the p-values' fields."""
        jobs = [
            *map(self._among_complete, range(len(self._prepared))),
            *map(self._with_gaps, self._gappy),
        ]
        ends, logs, tested = [np.empty((2, 0), np.intp)], [np.empty(0)], 0
        usable = int(self._usable.sum())
        with quiet_blas(), thread_map(in_threads(threads)) as each:
            for found in each(list, jobs):
                for k, others, own in found:
                    # No larger p-value can pass.
                    kept = own <= np.log(fdr)
                    ends.append(np.sort(np.broadcast_arrays(k, others[kept]), axis=0))
                    logs.append(own[kept])
                    tested += len(others)
                if report:
                    report(2 * tested / max(usable * (usable - 1), 1))
        if sum(series.wanders.sum() for _, series in self._prepared) > 1:
            warn_of_wandering("some of the series")
        fields = design_fields(np.concatenate(logs), "serial", tested)
        kept = np.flatnonzero(fields["qvalue"] <= fdr)
        kept = kept[np.argsort(-fields["neg_log10_pvalue"][kept], kind="stable")]
        sources, targets = np.hstack(ends)[:, kept].astype(np.uint32, order="C")
        return sources, targets, tested, {key: values[kept] for key, values in fields.items()}
