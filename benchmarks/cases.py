"""The work that depstat and its peers are timed on.

A peer is listed once for each of its settings that could be the fastest.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import dcor
import numpy as np
import scipy.stats
from hyppo.independence import Dcorr, Hsic
from sklearn.feature_selection import mutual_info_regression
from sklearn.metrics.pairwise import rbf_kernel

import depstat as ds
import numpy_peers
from timing import THREADS

Work = Callable[[], Any]


class Contest(NamedTuple):
    ours: Work
    peers: dict[str, Work]
    #: The largest relative difference from a peer's result; None if it computes another quantity.
    tolerance: float | None = 1e-8
    #: The share of the work that the peers do; their time is divided by it.
    share: float = 1


class Case(NamedTuple):
    name: str
    target: float
    prepare: Callable[[], Contest]


def related(n: int, d: int) -> tuple[Any, Any]:
    x, noise = np.random.default_rng(0).normal(size=(2, n, d) if d > 1 else (2, n))
    return x, noise + 0.5 * x**2


def scored(n: int, d: int) -> tuple[Any, Any]:
    """On normal scores, the peers' mutual information is ours."""
    x, y = map(numpy_peers.normal_scores, related(n, d))
    return x, y


def dcor_1d(n: int) -> Contest:
    x, y = related(n, 1)
    methods = ["avl", "mergesort"] + (["naive"] if n <= 1000 else [])
    peers = {f"dcor ({m})": partial(dcor.distance_correlation, x, y, method=m) for m in methods}
    return Contest(partial(ds.dcor, x, y), peers)


def dcor_narrow() -> Contest:
    x, y = related(5000, 5)
    return Contest(partial(ds.dcor, x, y), {"dcor": partial(dcor.distance_correlation, x, y)})


def dcor_wide() -> Contest:
    x, y = related(5000, 100)
    peer = Dcorr(bias=True)
    return Contest(partial(ds.dcor, x, y), {"hyppo": partial(peer.statistic, x, y)})


def rowwise(first: Any, second: Any) -> dict[str, Work]:
    return {
        f"dcor.rowwise ({mode.name.lower()})": partial(
            dcor.rowwise, dcor.distance_correlation, first, second, compile_mode=mode
        )
        for mode in (dcor.CompileMode.COMPILE_CPU, dcor.CompileMode.COMPILE_PARALLEL)
    }


def screen() -> Contest:
    X, Y = related(1000, 2000)
    y = Y[:, 0].copy()
    peers = rowwise(X.T.copy(), np.tile(y, (X.shape[1], 1)))
    return Contest(lambda: ds.screen(X, y).statistic, peers)


def screen_information() -> Contest:
    X, Y = scored(1000, 2000)
    y = Y[:, 0].copy()
    # Estimates near 0 have no relative error to speak of.
    peers = {
        f"scikit-learn (n_jobs={jobs})": lambda jobs=jobs: (
            1 + mutual_info_regression(X, y, random_state=0, n_jobs=jobs)
        )
        for jobs in (1, THREADS)
    }
    return Contest(lambda: 1 + ds.screen(X, y, measure="mutual_information").statistic, peers, 1e-3)


def pairwise(n: int, columns: int, step: int) -> Contest:
    """The peer does every `step`-th pair of one triangle."""
    X = related(n, columns)[1]
    i, j = (positions[::step] for positions in np.triu_indices(columns, 1))
    share = len(i) / (columns * (columns - 1) / 2)
    return Contest(lambda: ds.pairwise(X)[i, j], rowwise(X.T[i], X.T[j]), share=share)


def hsic() -> Contest:
    x, y = related(5000, 5)
    peer = Hsic(bias=True)
    return Contest(partial(ds.hsic, x, y), {"hyppo": partial(peer.statistic, x, y)}, None)


def energy() -> Contest:
    a, b = related(5000, 5)
    return Contest(partial(ds.energy_distance, a, b), {"dcor": partial(dcor.energy_distance, a, b)})


def energy_1d() -> Contest:
    a, b = related(10**6, 1)
    peer = scipy.stats.energy_distance
    return Contest(partial(ds.energy_distance, a, b), {"SciPy": lambda: peer(a, b) ** 2})


def mmd(d: int) -> Contest:
    """Our time includes finding the bandwidth, which the peer is given."""
    a, b = related(5000, d)
    gamma = 0.5 / (ds.Gaussian().fit(a, b).bandwidth or 0) ** 2
    rbf = partial(rbf_kernel, gamma=gamma)
    peers = {"scikit-learn": lambda: rbf(a).mean() - 2 * rbf(a, b).mean() + rbf(b).mean()}
    return Contest(partial(ds.mmd2, a, b), peers)


def information_1d() -> Contest:
    x, y = scored(10**5, 1)
    peer = mutual_info_regression
    peers = {"scikit-learn": lambda: peer(x[:, None], y, random_state=0)[0]}
    return Contest(partial(ds.mutual_information, x, y), peers, 1e-4)


def information_3d() -> Contest:
    x, y = scored(20_000, 3)

    peer = partial(numpy_peers.information, x, y)
    return Contest(partial(ds.mutual_information, x, y), {"cKDTree": peer}, 1e-5)


def divergence() -> Contest:
    a, b = related(20_000, 5)

    peer = partial(numpy_peers.divergence, a, b)
    return Contest(partial(ds.kl_divergence, a, b), {"cKDTree": peer})


def permutation_test(ours: Any, peer: Any, factor: float) -> Contest:
    """dcor's statistic is `factor` times ours."""
    x, y = related(1000, 5)

    def theirs(jobs: int) -> Any:
        return peer(x, y, num_resamples=999, n_jobs=jobs).statistic / factor

    peers = {f"dcor (n_jobs={jobs})": partial(theirs, jobs) for jobs in (1, THREADS)}
    return Contest(lambda: ours(x, y, method="permutation").statistic, peers)


def all_cases() -> Iterator[Case]:
    yield Case("dcor, 1-D, n = 100", 8, partial(dcor_1d, 100))
    yield Case("dcor, 1-D, n = 10⁴", 30, partial(dcor_1d, 10**4))
    yield Case("dcor, 1-D, n = 10⁶", 55, partial(dcor_1d, 10**6))
    yield Case("dcor, n = 5,000, d = 5 + 5", 250, dcor_narrow)
    yield Case("dcor, n = 5,000, d = 100 + 100", 40, dcor_wide)
    yield Case("screen, n = 1,000, 2,000 columns", 100, screen)
    yield Case("screen by mutual information, n = 1,000, 2,000 columns", 25, screen_information)
    yield Case("pairwise, n = 200, 300 columns", 300, partial(pairwise, 200, 300, 1))
    yield Case("pairwise, n = 5,000, 500 columns", 120, partial(pairwise, 5000, 500, 100))
    yield Case("hsic, n = 5,000, d = 5 + 5", 150, hsic)
    yield Case("energy, 5,000 + 5,000, d = 5", 200, energy)
    yield Case("energy, 1-D, 10⁶ + 10⁶", 15, energy_1d)
    yield Case("mmd2, 5,000 + 5,000, d = 5", 20, partial(mmd, 5))
    yield Case("mmd2, 5,000 + 5,000, d = 512", 1.4, partial(mmd, 512))
    yield Case("mutual information, 1-D, n = 10⁵", 15, information_1d)
    yield Case("mutual information, n = 20,000, d = 3 + 3", 5, information_3d)
    yield Case("KL, 20,000 + 20,000, d = 5", 2, divergence)
    yield Case(
        "dcov_test, n = 1,000, d = 5 + 5, 999 permutations",
        50,
        partial(permutation_test, ds.dcov_test, dcor.independence.distance_covariance_test, 1000),
    )
    yield Case(
        "energy_test, 1,000 + 1,000, d = 5, 999 permutations",
        300,
        partial(permutation_test, ds.energy_test, dcor.homogeneity.energy_test, 500),
    )


def own_ratios() -> Iterator[tuple[str, float, Work, Work]]:
    """A name, the most that one of our calls may cost in terms of another, and the two calls."""
    X, Y = related(1000, 20_000)
    scores = partial(ds.screen, X, Y[:, 0].copy())
    name = "screen with p-values over the scores alone, n = 1,000, 20,000 columns"
    yield name, 3, partial(scores, pvalues=True), scores
    data = related(1000, 5)
    for test, base in [(ds.hsic_test, ds.dcov_test), (ds.mmd_test, ds.energy_test)]:
        name = f"{test.__name__} over {base.__name__}, 999 permutations as above"
        yield name, 1.5, *(partial(f, *data, method="permutation") for f in (test, base))
    data = tuple(np.random.default_rng(0).normal(size=(2, 10**6)))
    yield (
        "default dcov_test over dcor, 1-D, n = 10⁶",
        5,
        partial(ds.dcov_test, *data),
        partial(ds.dcor, *data),
    )
    data = tuple(np.random.default_rng(0).normal(size=(2, 20_000, 5)))
    pairs = [
        (ds.dcov_test, ds.dcov2),
        (ds.hsic_test, ds.hsic),
        (ds.energy_test, ds.energy_distance),
        (ds.mmd_test, ds.mmd2),
    ]
    for test, statistic in pairs:
        name = f"default {test.__name__} over {statistic.__name__}, n = 20,000 each, d = 5"
        yield name, 10, partial(test, *data), partial(statistic, *data)
