"""The rows of the sweep that call the library: our work beside each peer's, at three sizes."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import dcor
import numpy as np
import pandas as pd
import polars as pl
import scipy.sparse as sp
import scipy.stats
from scipy.spatial.distance import cdist
from sklearn.feature_selection import mutual_info_classif, mutual_info_regression
from sklearn.metrics import mutual_info_score
from sklearn.metrics.pairwise import euclidean_distances

import depstat as ds
import numpy_peers as plain

Work = Callable[[], object]
#: A name, the three values of n, from n to our work and each peer's, and, where a matrix product
#: bounds them all, from n to its floating-point operations.
Row = tuple[Any, ...]

LONG, SQUARE, SHORT = (100, 10_000, 100_000), (50, 400, 4000), (30, 100, 1000)

rng = np.random.default_rng(1)

KINDS: dict[str, Callable[..., Any]] = {
    "normal": lambda *shape: rng.normal(size=shape),
    "heavy ties": lambda *shape: rng.poisson(2, shape).astype(float),
    "0/1": lambda *shape: rng.integers(2, size=shape).astype(float),
    "heavy tails": lambda *shape: rng.standard_cauchy(shape),
    "float32": lambda *shape: rng.random(shape, np.float32),
    "strided": lambda n, *shape: rng.normal(size=(3 * n, *shape))[::3],
}
normal = KINDS["normal"]


def calls(
    arguments: Callable[[int], tuple[Any, ...]], *functions: Callable[..., object]
) -> Callable[[int], list[Work]]:
    def prepare(n: int) -> list[Work]:
        given = arguments(n)
        return [partial(function, *given) for function in functions]

    return prepare


def two(kind: str, *shape: int) -> Callable[[int], tuple[Any, ...]]:
    return lambda n: (KINDS[kind](n, *shape), KINDS[kind](n, *shape))


def triangles(count: int, d: int) -> Callable[[int], int]:
    """Two samples of n rows have the pairs of four triangles."""
    return lambda n: count * n * n * d


def holed(n: int) -> tuple[Any, ...]:
    return tuple(np.where(rng.random(n) < 0.1, np.nan, normal(n)) for _ in range(2))


def complete_dcor(x: Any, y: Any) -> Any:
    rows = ~np.isnan(x + y)
    return dcor.distance_correlation(x[rows], y[rows], method="avl")


def sorted_dcor(method: str, x: Any, y: Any) -> Any:
    """dcor's compiled routes take only float64."""
    return dcor.distance_correlation(np.asarray(x, float), np.asarray(y, float), method=method)


SORTED_DCOR = [partial(sorted_dcor, method) for method in ("avl", "mergesort")]


def dependence_rows() -> Iterator[Row]:
    for kind in KINDS:
        if kind not in ("normal", "0/1"):
            yield f"dcor, 1-D, {kind}", LONG, calls(two(kind), ds.dcor, *SORTED_DCOR)
            yield f"dcor, d = 5, {kind}", SQUARE, calls(two(kind, 5), ds.dcor, plain.dependence)
    yield (
        "dcor, 1-D, missing values",
        LONG,
        calls(holed, partial(ds.dcor, nan_policy="omit"), complete_dcor),
    )
    for library in (pd, pl):
        yield (
            f"dcor, 1-D, {library.__name__}",
            LONG,
            calls(
                lambda n, kind=library.Series: (kind(normal(n)), kind(normal(n))),
                ds.dcor,
                lambda x, y: sorted_dcor("avl", x.to_numpy().copy(), y.to_numpy().copy()),
            ),
        )
    for d in (2, 50):
        yield f"dcor, d = {d}", SQUARE, calls(two("normal", d), ds.dcor, plain.dependence)
    for d, sizes in ((500, SQUARE), (5000, SHORT)):
        work = calls(two("normal", d), ds.dcor, plain.dependence)
        yield f"dcor, d = {d:,}", sizes, work, triangles(2, d)
    yield (
        "dcor, d = 300, pandas",
        SQUARE,
        calls(
            lambda n: (pd.DataFrame(normal(n, 300)), pd.DataFrame(normal(n, 300))),
            ds.dcor,
            lambda x, y: plain.dependence(x.to_numpy(), y.to_numpy()),
        ),
        triangles(2, 300),
    )
    yield (
        "dcor, d = 1 + 200",
        SQUARE,
        calls(lambda n: (normal(n), normal(n, 200)), ds.dcor, plain.dependence),
    )
    yield (
        "dcov2, unbiased, d = 5",
        SQUARE,
        calls(two("normal", 5), partial(ds.dcov2, unbiased=True), plain.dependence),
    )
    yield (
        "dcor, d = 5, weights",
        SQUARE,
        calls(
            lambda n: (normal(n, 5), normal(n, 5), rng.random(n)),
            lambda x, y, w: ds.dcor(x, y, weights=w),
            lambda x, y, w: plain.dependence(x, y, weights=w),
        ),
    )
    for name, metric, pair in [
        ("Manhattan", "manhattan", plain.manhattan),
        ("exponent 0.5", ds.Euclidean(0.5), plain.power),
        ("a function", cdist, cdist),
    ]:
        yield (
            f"dcor, d = 20, {name}",
            SQUARE,
            calls(
                two("normal", 20),
                partial(ds.dcor, metric=metric),
                partial(plain.dependence, first=pair),
            ),
        )
    yield (
        "dcor, labels + d = 5",
        SQUARE,
        calls(
            lambda n: (rng.integers(30, size=n), normal(n, 5)),
            partial(ds.dcor, metric=("discrete", None)),
            partial(plain.dependence, first=plain.discrete, second=plain.euclidean),
        ),
    )
    yield (
        "dcor, genotype metric",
        SQUARE,
        calls(
            lambda n: (rng.integers(3, size=n), normal(n)),
            partial(ds.dcor, metric=("genotype", None)),
            partial(
                plain.dependence,
                first=lambda a, b: np.array([0, 1.0, 3])[np.abs(a[:, None] - b)],
                second=plain.euclidean,
            ),
        ),
    )
    yield (
        "dcor, precomputed",
        SQUARE,
        calls(
            lambda n: tuple(plain.euclidean(v, v) for v in normal(2, n, 3)),
            partial(ds.dcor, metric="precomputed"),
            plain.correlation,
        ),
    )
    yield (
        "partial_dcor, d = 3",
        SQUARE,
        calls(lambda n: tuple(normal(3, n, 3)), ds.partial_dcor, dcor.partial_distance_correlation),
    )
    gaussian = partial(plain.dependence, first=plain.gaussian)
    for kind, shape in [("normal", ()), ("0/1", ()), ("heavy tails", (5,))]:
        yield (
            f"cka, Gaussian, d = {max(shape, default=1)}, {kind}",
            SQUARE,
            calls(two(kind, *shape), ds.cka, gaussian),
        )
    yield (
        "cka, Gaussian, d = 500",
        SQUARE,
        calls(two("normal", 500), ds.cka, gaussian),
        triangles(2, 500),
    )
    yield (
        "cka, Laplace, d = 5",
        SQUARE,
        calls(
            two("normal", 5),
            partial(ds.cka, kernel="laplace"),
            partial(plain.dependence, first=plain.laplace),
        ),
    )
    yield (
        "cka, linear, d = 20",
        LONG,
        calls(two("normal", 20), partial(ds.cka, kernel="linear"), plain.linear_cka),
    )
    yield (
        "cka, linear, d = 768",
        SQUARE,
        calls(two("normal", 768), partial(ds.cka, kernel="linear"), plain.linear_cka),
        lambda n: min(2 * n * n * 768, 4 * n * 768**2),
    )
    yield (
        "joint_hsic, three 1-D",
        SQUARE,
        calls(lambda n: tuple(normal(3, n)), ds.joint_hsic, plain.joint_hsic),
    )


def two_sample_rows() -> Iterator[Row]:
    for kind in ("heavy ties", "heavy tails"):
        yield (
            f"energy, 1-D, {kind}",
            LONG,
            calls(two(kind), ds.energy_distance, scipy.stats.energy_distance),
        )
    yield (
        "energy, d = 50, n and n / 10",
        SQUARE,
        calls(lambda n: (normal(n, 50), normal(n // 10, 50)), ds.energy_distance, plain.two_sample),
    )
    yield (
        "energy, d = 5,000",
        SHORT,
        calls(two("normal", 5000), ds.energy_distance, plain.two_sample),
        triangles(4, 5000),
    )
    yield (
        "mmd2, d = 768, float32",
        SQUARE,
        calls(two("float32", 768), ds.mmd2, partial(plain.two_sample, pair=plain.gaussian)),
        triangles(4, 768),
    )
    yield (
        "mmd2, Laplace, d = 20",
        SQUARE,
        calls(
            two("normal", 20),
            partial(ds.mmd2, kernel="laplace"),
            partial(plain.two_sample, pair=plain.laplace),
        ),
    )


def information_rows() -> Iterator[Row]:
    def regression(x: Any, y: Any) -> Any:
        return mutual_info_regression(x[:, None], y)

    for kind in ("heavy ties", "heavy tails"):
        yield (
            f"mutual information, 1-D, {kind}",
            LONG,
            calls(two(kind), ds.mutual_information, regression),
        )
    yield (
        "mutual information, labels + 1-D",
        LONG,
        calls(
            lambda n: (normal(n), rng.integers(4, size=n)),
            partial(ds.mutual_information, discrete=(False, True)),
            lambda x, y: mutual_info_classif(x[:, None], y),
        ),
    )
    yield (
        "mutual information, labels",
        LONG,
        calls(
            two("heavy ties"),
            partial(ds.mutual_information, discrete=True),
            lambda x, y: mutual_info_score(x.astype(int), y.astype(int)),
        ),
    )
    yield (
        "mutual information, d = 20",
        SQUARE,
        calls(two("normal", 20), ds.mutual_information, plain.information),
    )
    yield (
        "mutual information, given a third",
        (100, 1000, 10_000),
        calls(lambda n: tuple(normal(3, n, 1)), ds.mutual_information, plain.information),
    )
    yield "KL, d = 2", LONG, calls(two("heavy tails", 2), ds.kl_divergence, plain.divergence)
    yield "entropy, d = 10", SQUARE, calls(lambda n: (normal(n, 10),), ds.entropy, plain.entropy)


def test_rows() -> Iterator[Row]:
    def independence(x: Any, y: Any, pair: Any = plain.euclidean) -> float:
        return plain.permutation_test(pair(x, x), pair(y, y), 199)

    def homogeneity(a: Any, b: Any, pair: Any = plain.euclidean) -> float:
        return plain.label_test(pair(pooled := np.concatenate([a, b]), pooled), len(a), 999)

    for kind, shape in [("heavy ties", ()), ("heavy tails", ()), ("normal", (5,))]:
        yield (
            f"dcov_test, d = {max(shape, default=1)}, {kind}",
            SHORT,
            calls(two(kind, *shape), partial(ds.dcov_test, rng=0), independence),
        )
    for name, kind, d, ours, peer in [
        ("hsic_test, d = 5", "normal", 5, ds.hsic_test, partial(independence, pair=plain.gaussian)),
        ("energy_test, d = 50", "normal", 50, ds.energy_test, homogeneity),
        (
            "mmd_test, d = 5, heavy tails",
            "heavy tails",
            5,
            ds.mmd_test,
            partial(homogeneity, pair=plain.gaussian),
        ),
        ("energy_test, d = 2,000", "normal", 2000, ds.energy_test, homogeneity),
    ]:
        yield name, SHORT, calls(two(kind, d), partial(ours, rng=0), peer)
    # These can only permute, and by default do so for longer the smaller the p-value happens to be.
    same_draws = {"method": "permutation", "n_resamples": 199, "rng": 0}
    for name, ours, peer in [
        ("partial_dcov_test, d = 3", ds.partial_dcov_test, plain.partial_test),
        ("joint_hsic_test, d = 3", ds.joint_hsic_test, plain.joint_test),
    ]:
        yield (
            name,
            SHORT,
            calls(lambda n: tuple(normal(3, n, 3)), partial(ours, **same_draws), peer),
        )
    yield (
        "mutual_information_test, 1-D",
        SHORT,
        calls(
            two("normal", 1),
            partial(ds.mutual_information_test, **same_draws),
            plain.information_test,
        ),
    )


def table_rows() -> Iterator[Row]:
    def rowwise(X: Any, y: Any) -> Any:
        X = X.toarray() if sp.issparse(X) else np.asarray(X)
        mode = dcor.CompileMode.COMPILE_PARALLEL
        return dcor.rowwise(
            dcor.distance_correlation, X.T.copy(), np.tile(y, (X.shape[1], 1)), compile_mode=mode
        )

    sizes = 30, 300, 3000
    for name, table in [
        ("heavy ties", KINDS["heavy ties"]),
        ("pandas", lambda *shape: pd.DataFrame(normal(*shape))),
        ("sparse", lambda *shape: sp.csr_array(rng.poisson(0.1, shape).astype(float))),
    ]:
        yield (
            f"screen, 200 columns, {name}",
            sizes,
            calls(lambda n, table=table: (table(n, 200), normal(n)), ds.screen, rowwise),
        )
    yield (
        "screen, 100 columns, y of d = 10",
        SHORT,
        calls(lambda n: (normal(n, 100), normal(n, 10)), ds.screen, plain.against_one),
    )
    yield (
        "screen, 100 columns, cka",
        SHORT,
        calls(
            lambda n: (normal(n, 100), normal(n)),
            partial(ds.screen, measure="cka"),
            partial(plain.against_one, pair=plain.gaussian),
        ),
    )
    small = 10, 40, 400
    yield (
        "pairwise, 200 columns",
        small,
        calls(lambda n: (normal(n, 200),), ds.pairwise, lambda X: plain.column_products(X, X)),
    )
    yield (
        "pairwise, 200 columns, cka",
        small,
        calls(
            lambda n: (normal(n, 200),),
            partial(ds.pairwise, measure="cka"),
            lambda X: plain.column_products(X, X, plain.gaussian),
        ),
    )
    yield (
        "network, top 5 of 2,000 columns",
        (10, 30, 100),
        calls(
            lambda n: (normal(n, 2000),),
            partial(ds.network, top_k=5),
            lambda X: np.argpartition(plain.column_products(X, X), -6),
        ),
    )

    for name, table in [
        ("d = 50", lambda n: normal(n, 50)),
        (
            "sparse, d = 2,000",
            lambda n: sp.random_array((n, 2000), density=0.05, format="csr", rng=rng),
        ),
    ]:
        yield (
            f"compare_groups, 10 groups, {name}",
            (100, 1000, 10_000),
            calls(
                lambda n, table=table: (table(n), np.arange(n) % 10),
                partial(ds.compare_groups, reference=0, pvalues=False),
                partial(plain.against_first, pair=euclidean_distances),
            ),
        )


def matrix_rows() -> Iterator[Row]:
    def distances(n: int) -> tuple[Any, ...]:
        return (plain.euclidean(x := normal(n, 3), x),)

    yield "double_center", SQUARE, calls(distances, ds.double_center, plain.double_center)
    yield "u_center", SQUARE, calls(distances, ds.u_center, dcor.u_centered)
    yield (
        "distances_to_gram",
        SQUARE,
        calls(distances, ds.distances_to_gram, lambda D: np.allclose(D, D.T) and D.max() - D),
    )
    yield (
        "gram_to_distances",
        SQUARE,
        calls(
            lambda n: (np.exp(-distances(n)[0]),),
            ds.gram_to_distances,
            lambda K: np.allclose(K, K.T) and K.max() - K,
        ),
    )
    yield (
        "a kernel's matrix, d = 20",
        SQUARE,
        calls(two("normal", 20), ds.Gaussian(), plain.gaussian),
    )
    yield (
        "is_negative_type",
        SHORT,
        calls(distances, ds.is_negative_type, lambda D: np.linalg.eigvalsh(plain.double_center(D))),
    )
    yield (
        "a metric's matrix, d = 20",
        SQUARE,
        calls(two("normal", 20), ds.Euclidean(), plain.euclidean),
    )


LIBRARY = dependence_rows, two_sample_rows, information_rows, test_rows, table_rows, matrix_rows
