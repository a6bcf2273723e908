"""Tests of independence and of equal distributions with confounders, clusters or time."""

import math
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from .._features.conditional import Evidence
from .._features.linear import Groups
from .._features.maps import Source, both_features
from .._geometry.variables import PRECOMPUTED, Choice, Choices, Family, Variable, bind, choose
from .._inputs.sample import Sample
from .._results.test_result import TestResult
from .._runtime.native import core
from .._runtime.options import Array, Doubles, option_name
from .designs.cluster_gram import cluster_gram
from .designs.shuffle import MOST_SHUFFLED, Shuffle, warn_if_hopeless
from .designs.sources import label_source, sample_at, source_of
from .designs.study import Design, Study
from .designs.targets import Conditional, Target, target_of
from .low_rank import quick_statistic
from .plan import Plan, as_result


def whole_clusters(study: Study, labels: Array) -> Groups | None:
    """The clusters, if shuffling the `labels` between them is all that the study asks."""
    if not len(study.clusters) or study.is_conditional:
        return None
    clusters = Groups(study.count, study.clusters)
    is_whole = clusters.determine(labels).all() and clusters.determine(study.strata).all()
    return clusters if is_whole else None


def shuffled_labels(
    gram: Doubles, labels: Array, shuffle: Shuffle, method: str, resamples: int
) -> tuple["core._Outcome", float, float]:
    """The outcome, the factor that its statistic lacks, and the least possible p-value."""
    y, own = (labels[:, None], core.discrete()), (labels[:, None] == labels) / 2
    weighting = shuffle.weighting(gram)
    outcome = shuffle.outcome(shuffle.matrix(gram, weighting), y, method, resamples)
    # What samples at a distance of 1 would give.
    unit = shuffle.outcome(shuffle.matrix(own, weighting), y, "permutation", 1)[0]
    return outcome, 1 / unit if unit > 1e-12 else 0.0, shuffle.least_p(own, y)


def _from_features(
    study: Study,
    sources: tuple[Source, Source],
    design: Design,
    plan: Plan,
    plain: Callable[[str, int], TestResult],
    quick: Callable[[], tuple[float, bool] | None],
    samples: Array | None = None,
) -> TestResult:
    """`plain` runs the test of exchangeable rows, by a method and a number of resamples.

    `quick` is its `quick_statistic`.
    """
    design.refuse_method(option_name("given" if study.is_conditional else "clusters"))
    target: Target
    if len(study.clusters) or study.times is not None:
        target = target_of(study, sources[1], plan.seed, plan.threads, samples)
        x = target.features(sources[0])
    else:
        x, y = both_features(*sources, by := study.adjustment(threads=plan.threads))
        target = Conditional(by, y)
    found = target.evidence(x)
    target.warn()
    if study.is_conditional:
        return as_test_result(found, float(found.score[0]), target.method, study.count)
    known = quick() if study.stratum_codes is None else None
    statistic, is_estimate = known or (plain("permutation", 1).statistic, False)
    result = as_test_result(found, statistic, target.method, study.count)
    return replace(result, is_estimate=is_estimate)


def as_test_result(found: Evidence, statistic: float, method: str, n: int) -> TestResult:
    log, curve = float(found.log_p[0]), None
    if found.weights is not None and found.weights.max() > 0:
        curve = 0.0, found.weights[0].clip(0), np.ones(found.weights.shape[1])
    return TestResult(
        statistic=statistic,
        pvalue=max(math.exp(log), sys.float_info.min),
        neg_log10_pvalue=abs(log) / math.log(10),
        method=method,
        n=n,
        standard_error=0.0,
        is_upper_bound=False,
        n_resamples=0,
        null_distribution=None,
        _spectral=curve,
    )


def independence(
    family: Family, samples: list[Sample], option: Choices, design: Design, omit: bool, plan: Plan
) -> TestResult:
    chosen, threads = choose(family, option, samples), plan.threads
    square = [choice is PRECOMPUTED for choice in chosen]
    rows, study = design.paired(samples, least=2, omit=omit, threads=threads, square=square)
    sides = list(zip(chosen, rows.samples, strict=True))

    @cache
    def bound() -> tuple[Variable, Variable]:
        x, y = (bind(family, *s, None, threads, fit=study.stratum_codes is None) for s in sides)
        return x, y

    def plain(method: str, resamples: int) -> TestResult:
        (x, y), native = bound(), (method, resamples, plan.seed, study.stratum_codes, threads)
        return as_result(
            core.independence_test(x.native, y.native, native), rows.n, x.factor * y.factor
        )

    if study.is_plain:
        return plain(plan.method, plan.resamples)
    if len(study.clusters) and Groups(rows.n, study.clusters).determine(sides[0][1].values.T).all():
        sides.reverse()
    (choice, sample), clusters = sides[1], whole_clusters(study, sides[1][1].values.T)
    if clusters is None or (count := len(clusters)) > MOST_SHUFFLED:
        a, b = (source_of(family, *side, threads, seed) for seed, side in enumerate(sides))
        return _from_features(
            study, (a, b), design, plan, plain, lambda: quick_statistic(*bound(), plan)
        )
    shuffle = Shuffle(clusters.sizes, study.at(clusters.firsts).stratum_codes, plan.seed, threads)
    x = bind(family, *sides[0], None, threads)
    y = bind(family, choice, sample_at(sample, choice, clusters.firsts), None, threads)
    matrix = shuffle.matrix(cluster_gram(x.native, x.geometry, clusters, threads))
    outcome = shuffle.outcome(matrix, y.native, plan.method, plan.resamples)
    own = cluster_gram(y.native, None, Groups(count, np.arange(count)[None]), threads)
    if own.any():
        warn_if_hopeless(shuffle.least_p(own, y.native))
    return as_result(outcome, rows.n, x.factor * y.factor * count / (count - 3))


def homogeneity(
    family: Family, samples: list[Sample], option: Choice, design: Design, omit: bool, plan: Plan
) -> TestResult:
    threads, square = plan.threads, isinstance(option, str) and option.lower() == PRECOMPUTED
    rows, study = design.pooled(samples, omit=omit, threads=threads, square=square)
    (choice,) = choose(family, option, [rows.sample])
    labels = np.repeat(np.arange(len(samples)), rows.sizes)

    @cache
    def bound() -> Variable:
        return bind(family, choice, rows.sample, None, threads, fit=study.stratum_codes is None)

    def plain(method: str, resamples: int) -> TestResult:
        x, native = bound(), (method, resamples, plan.seed, study.stratum_codes, threads)
        return as_result(core.homogeneity_test(x.native, rows.sizes, native), rows.n, x.factor)

    if study.is_plain:
        return plain(plan.method, plan.resamples)
    clusters = whole_clusters(study, labels[None])
    if clusters is None or len(clusters) > MOST_SHUFFLED:
        sources = source_of(family, choice, rows.sample, threads), label_source(labels)
        return _from_features(
            study,
            sources,
            design,
            plan,
            plain,
            lambda: quick_statistic(bound(), rows.sizes, plan),
            labels,
        )
    shuffle = Shuffle(clusters.sizes, study.at(clusters.firsts).stratum_codes, plan.seed, threads)
    x = bind(family, choice, rows.sample, None, threads)
    gram = cluster_gram(x.native, x.geometry, clusters, threads)
    outcome, factor, least = shuffled_labels(
        gram, labels[clusters.firsts], shuffle, plan.method, plan.resamples
    )
    warn_if_hopeless(least)
    return as_result(outcome, rows.n, x.factor * factor)
