"""One variable, prepared so that many can be tested against it under a study's design."""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ..._features.conditional import Evidence, conditional_evidence, modifiers_of, trimmed
from ..._features.linear import Groups, blocks
from ..._features.maps import Features, Source, cleared, column_features
from ..._features.serial import samples_evidence, serial_evidence
from ..._features.series import as_series, calendars
from ..._features.smoother import Smoother
from ..._features.sums import signs_log_p, terms
from ..._runtime.native import core
from ..._runtime.options import Array, Doubles, option_name
from .shuffle import LEVEL, MOST_SHUFFLED, Shuffle, check_clusters, warn_if_hopeless
from .study import Study, TooFewError
from .time_order import chronological, clock_of

#: Each shuffle of clusters may take the work of so many permutations.
SHUFFLE_BUDGET = 10**5


def warn_of_wandering(subject: str) -> None:
    warnings.warn(
        f"{subject} wander like random walks or trends, whose levels agree or differ by chance, so "
        "the p-value does not rest on those; test their differences, or pass "
        f"{option_name('serial=False', 'no --serial')} if the rows are independent",
        stacklevel=2,
    )


class Target(ABC):
    method: str
    #: What clears a variable's features.
    by: Smoother | Groups

    def features(self, x: Source) -> Features:
        return x.features(self.by)

    def column_features(self, columns: Doubles) -> Features:
        return column_features(columns, self.by)

    @abstractmethod
    def evidence(self, x: Features) -> Evidence: ...

    def warn(self) -> None:  # noqa: B027
        """Of what the tests so far have shown about the design."""


class Conditional(Target):
    method = "conditional"

    def __init__(self, by: Smoother | Groups, y: Source | Features, *, pvalues: bool = True):
        self.by, self._pvalues = by, pvalues
        self._y = y.features(by) if isinstance(y, Source) else y
        self._modifiers = modifiers_of(by)

    def evidence(self, x: Features) -> Evidence:
        return conditional_evidence(x, self._y, self._modifiers, pvalues=self._pvalues)


def in_order(features: Features, order: Array) -> Features:
    return features._replace(values=features.values.take(order, axis=2))


class Serial(Target):
    method = "serial"

    def __init__(self, study: Study, y: Source) -> None:
        assert study.times is not None
        self.by, self._order = study.adjustment(), chronological(study.times)
        self._clock = clock_of(study.times, study.dates, self._order)
        self._y = as_series(in_order(self.features(y), self._order), self._clock)
        self._scores = None
        if study.is_conditional:
            self._scores = Conditional(self.by, y, pvalues=False)
        self._wandered = False

    def _marked(self, features_by: Callable[[Smoother | Groups], Features]) -> Features:
        features = features_by(self.by)
        if isinstance(self.by, Groups) and len(self.by) == 1:
            return features
        plain = in_order(features_by(Groups(len(self._order))), self._order)
        return features._replace(is_calendar=calendars(plain.values, self._clock))

    def features(self, x: Source) -> Features:
        return self._marked(x.features)

    def column_features(self, columns: Doubles) -> Features:
        return self._marked(partial(column_features, columns))

    def evidence(self, x: Features) -> Evidence:
        series = as_series(in_order(x, self._order), self._clock)
        self._wandered |= bool((series.wanders & self._y.wanders).any())
        found = serial_evidence(series, self._y, self._clock, is_fitted=bool(self._scores))
        return found._replace(score=self._scores.evidence(x).score) if self._scores else found

    def warn(self) -> None:
        if self._wandered:
            warn_of_wandering("the series")


class SerialSamples(Target):
    method = "serial"

    def __init__(self, study: Study, y: Source, samples: Array) -> None:
        assert study.times is not None
        self.by, self._order = study.adjustment(), np.lexsort((study.times, samples))
        self._y, self._samples = in_order(self.features(y), self._order), samples[self._order]
        self._wandered = False

    def evidence(self, x: Features) -> Evidence:
        x = in_order(x, self._order)
        found, self._wandered = samples_evidence(x, self._y, self._samples)
        return found

    def warn(self) -> None:
        if self._wandered:
            warn_of_wandering("the samples")


class Clustered(Target):
    """Two tests share the level: one of the clusters' means, and one within the clusters.

    Each gets a share that follows how much of the variables' variance lies there.
    """

    method = "clustered"

    def __init__(self, study: Study, y: Source, seed: int, threads: int) -> None:
        self._clusters = clusters = Groups(study.count, study.clusters)
        check_clusters(len(clusters))
        self._seed = seed
        tables = {key: getattr(study, key) for key in ("strata", "numbers", "labels")}
        is_whole = {key: clusters.determine(table) for key, table in tables.items()}
        self.by = replace(study, **{k: v[~is_whole[k]] for k, v in tables.items()}).adjustment()
        whole = replace(study, **{k: v[is_whole[k]] for k, v in tables.items()}).at(clusters.firsts)
        varying = clusters.means(study.numbers[~is_whole["numbers"]])
        whole = replace(whole, numbers=np.vstack([whole.numbers, varying]))
        self._y = None
        if clusters.determine(y.rows).all():
            y = y.at(clusters.firsts)
        else:
            self._y = self.features(y)
            self._y_between = self._between_share(self._y.values)[0]
            y = Source(clusters.means(self._y.values[0]).astype(np.float32), is_ranked=False)
        self._scores = None
        if study.is_conditional and self._y is not None:
            self._scores = Conditional(self.by, self._y, pvalues=False)
        self._prepare_between(whole, y, threads)

    def _prepare_between(self, whole: Study, y: Source, threads: int) -> None:
        self._between: Conditional | Shuffle | None = None
        self._least = 1.0
        try:
            if whole.is_conditional or whole.count > MOST_SHUFFLED:
                self._between, self._least = Conditional(whole.adjustment("clusters"), y), 0
                return
            shuffle = Shuffle(self._clusters.sizes, whole.stratum_codes, self._seed, threads)
            values = y.features(Groups(whole.count)).values[0].astype(np.float64)
            if self._y is None:
                # Equal labels must be equal to the last bit, for their arrangements to be listed.
                values = values[:, (same := Groups(whole.count, y.rows)).firsts[same.codes]]
                self._native = values.T, core.euclidean(2.0)
            else:
                self._native = shuffle.matrix(values.T @ values)
            self._between, self._least = shuffle, shuffle.least_p(values.T @ values, self._native)
        except TooFewError:
            if self._y is None:
                raise

    def _between_share(self, values: Array) -> Doubles:
        """The intraclass correlation of each variable."""
        clusters, count = self._clusters, values.shape[2]
        total = np.einsum("vij,vij->v", values, values, dtype=np.float64)
        within = total - (np.square(clusters.sums(values)) / clusters.sizes).sum(axis=(1, 2))
        if count == len(clusters):
            return np.ones(len(values))
        share = 1 - within / (count - len(clusters)) / (total / (count - 1) + 1e-300)
        return np.asarray(share.clip(0, 1).round(5))

    def _of_means(self, x: Features) -> Evidence:
        means = self._clusters.means(x.values)
        if isinstance(self._between, Conditional):
            return self._between.evidence(cleared(means.astype(np.float32), self._between.by))
        logs = np.zeros(len(means))
        for k, own in enumerate(means if self._between else ()):
            assert self._between is not None
            matrix = self._between.matrix(own.T @ own)
            logs[k] = self._between.outcome(matrix, self._native, "auto", SHUFFLE_BUDGET)[2]
        return Evidence(logs, np.full(len(logs), np.nan))

    def _within(self, x: Features, y: Features) -> Doubles:
        clusters = self._clusters
        a, b = (clusters.centred(values) for values in trimmed(x, y))
        sums = np.zeros((len(a), a.shape[1] * b.shape[1], len(clusters)))
        for part in blocks(a.shape[2]):
            rows = clusters.order[part]
            codes = clusters.codes[rows]
            starts = np.flatnonzero(np.diff(codes, prepend=-1))
            each = terms(
                a.take(rows, axis=2), b.take(rows, axis=2), np.full(a.shape[1], b.shape[1])
            )
            sums[..., codes[starts]] += np.add.reduceat(each, starts, -1, np.float64)
        sums = (sums / np.sqrt(clusters.sizes))[..., self._varying(b)]
        return np.array([signs_log_p(own, self._seed) if own.size else 0.0 for own in sums])

    def _varying(self, centred: Array) -> Array:
        squares = self._clusters.means(np.square(centred[0]).sum(axis=0))
        return np.asarray(squares > 1e-9 * squares.max())

    def evidence(self, x: Features) -> Evidence:
        found = self._of_means(x)
        if self._y is None:
            return found._replace(weights=None)
        own = self._between_share(x.values)
        between = np.sqrt(own * self._y_between) * (self._least <= LEVEL)
        within = np.sqrt((1 - own) * (1 - self._y_between))
        share = np.where(within > 0, between / (between + within + 1e-300), 1)
        # Chance alone would give either test a sliver, which few clusters cannot spare.
        share = np.where(np.abs(share - 0.5) > 0.4, share.round(), share)
        with np.errstate(divide="ignore"):
            logs = found.log_p - np.log(share), self._within(x, self._y) - np.log(1 - share)
        scores = self._scores.evidence(x).score if self._scores else found.score
        return Evidence(np.minimum(*logs).clip(max=0), scores)

    def least_p(self) -> float:
        if self._y is None:
            return self._least
        varying = int(self._varying(self._clusters.centred(self._y.values)).sum())
        within = math.ldexp(1, 1 - varying)
        return min(within, self._least) if self._y_between > 0 else within

    def warn(self) -> None:
        warn_if_hopeless(self.least_p())


def target_of(
    study: Study,
    y: Source,
    seed: int,
    threads: int,
    samples: Array | None = None,
    *,
    pvalues: bool = True,
) -> Target:
    """`samples` numbers the samples of a test of equal distributions, which `y` tells apart."""
    if len(study.clusters):
        return Clustered(study, y, seed, threads)
    if study.times is None:
        return Conditional(study.adjustment(), y, pvalues=pvalues)
    return Serial(study, y) if samples is None else SerialSamples(study, y, samples)
