"""Groups against a reference, with confounders, clusters or time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._features.linear import Groups
from .._inference.designed_tests import shuffled_labels, whole_clusters
from .._inference.designs.cluster_gram import cluster_gram
from .._inference.designs.shuffle import LEVEL, MOST_SHUFFLED, Shuffle, warn_if_hopeless
from .._inference.designs.sources import label_source
from .._inference.designs.study import TooFewError
from .._inference.designs.targets import SHUFFLE_BUDGET, target_of
from .._results.test_result import METHODS
from .._runtime.options import Array
from .row_groups import RowGroups


class Comparison(NamedTuple):
    statistic: float = np.nan
    log_p: float = np.nan
    route: int = 0
    is_upper_bound: bool = False
    reason: str = ""


def _refused(error: TooFewError) -> Comparison:
    return Comparison(reason=str(error).partition(":")[0])


def _shuffled(
    groups: RowGroups, clusters: Groups, reference: int, chosen: Array, seed: int, threads: int
) -> Iterator[Comparison]:
    labels, whole = groups.codes[clusters.firsts], groups.study.at(clusters.firsts)
    x, factor, geometry = groups.fitted()
    # Batches of the reference's size visit the fewest pairs that no comparison needs.
    batches = (np.cumsum(groups.sizes[chosen]) - 1) // groups.sizes[reference]
    hopeless = {}
    for batch in np.split(chosen, np.flatnonzero(np.diff(batches)) + 1):
        included = np.isin(labels, [reference, *batch])
        gram = cluster_gram(x, geometry, clusters, threads, included)
        members = np.flatnonzero(included)
        for group in batch:
            own = members[places := np.isin(labels[members], [reference, group])]
            try:
                shuffle = Shuffle(clusters.sizes[own], whole.at(own).stratum_codes, seed, threads)
                outcome, unit, least = shuffled_labels(
                    gram[np.ix_(places, places)], labels[own], shuffle, "auto", SHUFFLE_BUDGET
                )
            except TooFewError as error:
                yield _refused(error)
                continue
            if unit and least > LEVEL:
                hopeless[groups.names[group]] = least
            statistic, _, log_p, route, _, is_bound, *_ = outcome
            found = Comparison(statistic * unit * factor, log_p, route, is_bound)
            yield found if unit else Comparison(reason="too few clusters")
    if hopeless:
        names = ", ".join(map(str, list(hopeless)[:5])) + ", …" * (len(hopeless) > 5)
        warn_if_hopeless(min(hopeless.values()), f" for {names}")


def _by_features(
    groups: RowGroups, reference: int, chosen: Array, seed: int, threads: int
) -> Iterator[Comparison]:
    source = groups.source()
    for group in chosen:
        rows = np.flatnonzero((groups.codes == group) | (groups.codes == reference))
        labels = groups.codes[rows]
        try:
            target = target_of(groups.study.at(rows), label_source(labels), seed, threads, labels)
        except TooFewError as error:
            yield _refused(error)
            continue
        found = target.evidence(target.features(source.at(rows)))
        target.warn()
        yield Comparison(found.score[0], found.log_p[0], METHODS.index(target.method))


def designed_comparisons(
    groups: RowGroups, reference: int, chosen: Array, seed: int, threads: int
) -> tuple[Iterator[Comparison], bool]:
    """One for each of the `chosen` groups, and whether they bring statistics of their own."""
    if clusters := whole_clusters(groups.study, groups.codes[None]):
        counts = np.bincount(groups.codes[clusters.firsts], minlength=len(groups.names))
        if counts[reference] + counts[chosen].max(initial=0) <= MOST_SHUFFLED:
            return _shuffled(groups, clusters, reference, chosen, seed, threads), True
    return _by_features(groups, reference, chosen, seed, threads), groups.study.is_conditional
