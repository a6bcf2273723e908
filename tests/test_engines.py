"""Every engine against the reference. test_process.py runs this file on each instruction set."""

import itertools
from functools import partial

import numpy as np
import pytest
from pytest import approx

import depstat as ds
from depstat import reference as ref
from examples import DISTRIBUTIONS, EDGE_SIZES, on_threads, related

both_forms = pytest.mark.parametrize("unbiased", [False, True], ids=["V", "U"])

#: name: (our metric, the reference's, a sample that suits it)
GEOMETRIES = {
    "line": (ds.Euclidean(), ref.euclidean, lambda rng, n: rng.lognormal(size=n)),
    "levels": (ds.Euclidean(), ref.euclidean, lambda rng, n: rng.integers(11, size=n) ** 2),
    "labels": (ds.Discrete(), ref.discrete, lambda rng, n: rng.integers(25, size=n)),
    "rare labels": (ds.Discrete(), ref.discrete, lambda rng, n: rng.poisson(0.2, size=(n, 2))),
    "genotype": (ds.Genotype(1), partial(ref.genotype, b=1), lambda r, n: r.integers(3, size=n)),
    "manhattan": (ds.Manhattan(), ref.manhattan, lambda rng, n: rng.normal(size=(n, 3))),
    "squared": (
        ds.Euclidean(2),
        partial(ref.euclidean, exponent=2),
        lambda rng, n: rng.lognormal(size=(n, 3)),
    ),
    "gaussian": (
        ds.Gaussian(0.7).to_metric(),
        lambda x: 2 - 2 * ref.gaussian(x, 0.7),
        lambda rng, n: rng.normal(size=(n, 2)),
    ),
    "narrow laplace": (
        ds.Laplace(0.3).to_metric(),
        lambda x: 2 - 2 * ref.laplace(x, 0.3),
        lambda rng, n: rng.normal(size=n).round(1),
    ),
    "wide laplace": (
        ds.Laplace(40).to_metric(),
        lambda x: 2 - 2 * ref.laplace(x, 40),
        lambda rng, n: rng.normal(size=n),
    ),
}


@both_forms
@pytest.mark.parametrize("kind", DISTRIBUTIONS)
def test_one_column(rng, kind, unbiased):
    for n, other in zip(EDGE_SIZES, itertools.cycle(DISTRIBUTIONS)):
        x, y = DISTRIBUTIONS[kind](rng, n), DISTRIBUTIONS[other](rng, n)
        expected = ref.dcor2(x, y, unbiased=unbiased)
        for algorithm in ("auto", "sorted", "pairs"):
            for pair in ((x, y), (y, x)):
                value = on_threads(ds.dcor2, *pair, unbiased=unbiased, algorithm=algorithm)
                assert value == approx(expected, abs=1e-12), (n, other, algorithm)


@both_forms
@pytest.mark.parametrize("kind", DISTRIBUTIONS)
def test_several_columns(rng, kind, unbiased):
    for n, d in zip(EDGE_SIZES, itertools.cycle([2, 17, 5, 16, 3, 15, 24])):
        x = DISTRIBUTIONS[kind](rng, (n, d))
        y = rng.normal(size=(n, 2)) + np.sin(x[:, :1])
        value = on_threads(ds.dcor2, x, y, unbiased=unbiased)
        assert value == approx(ref.dcor2(x, y, unbiased=unbiased), abs=1e-12), (n, d)


@both_forms
@pytest.mark.parametrize("exponent", [0.01, 0.5, 1, 1.5, 2])
@pytest.mark.parametrize("d", [1, 3, 20])
def test_exponents(rng, d, exponent, unbiased):
    x, y = related(rng, 203, d, 2)
    x[5] = x[100]
    value = on_threads(ds.dcov2, 1e5 * x, y, metric=ds.Euclidean(exponent), unbiased=unbiased)
    metric = partial(ref.euclidean, exponent=exponent)
    assert value == approx(ref.dcov2(1e5 * x, y, metric=metric, unbiased=unbiased), rel=1e-10)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("kind", DISTRIBUTIONS)
def test_long_columns_against_the_pairs(rng, kind, weighted):
    x = DISTRIBUTIONS[kind](rng, 17_000)
    y = rng.lognormal(size=len(x)) + np.sin(x)
    options = {"weights": rng.exponential(size=len(x))} if weighted else {"unbiased": True}
    expected = ds.dcor2(x, y, algorithm="pairs", **options)
    for algorithm in ("auto", "sorted"):
        assert on_threads(ds.dcor2, x, y, algorithm=algorithm, **options) == approx(
            expected, abs=1e-12
        )


@pytest.mark.parametrize("n", [32_768, 32_769, 70_001, 300_000])
@pytest.mark.parametrize("kind", ["normal", "cauchy", "rounded", "sparse", "clusters"])
def test_very_long_columns_as_weighted_short_ones(rng, kind, n):
    x = DISTRIBUTIONS[kind](rng, 5000)
    y = rng.normal(size=len(x)) + np.sin(x)
    rows = rng.integers(len(x), size=n)
    expected = ds.dcor2(x, y, weights=np.bincount(rows, minlength=len(x)), algorithm="pairs")
    assert on_threads(ds.dcor2, x[rows], y[rows]) == approx(expected, abs=1e-12)
    assert on_threads(ds.dcor2, x[rows], y[rows], weights=np.ones(n)) == approx(expected, abs=1e-12)


@pytest.mark.parametrize("name", ["line", "levels", "labels", "narrow laplace", "wide laplace"])
def test_very_long_samples_as_weighted_short_ones(rng, name):
    metric, _, draw = GEOMETRIES[name]
    a, b = draw(rng, 1000), draw(rng, 1000) + 1
    counts = rng.integers(1, 200, size=(2, 1000))
    expected = ds.energy_distance(a, b, metric=metric, weights=tuple(counts), algorithm="pairs")
    # In ascending order, new values keep turning up.
    long = [np.sort(np.repeat(*sample)) for sample in zip((a, b), counts, strict=True)]
    assert on_threads(ds.energy_distance, *long, metric=metric) == approx(expected, rel=1e-10)
    on_threads(ds.mmd2, *long, kernel="laplace", unbiased=True)


def forms(rng, n):
    return [{}, {"unbiased": True}, {"weights": rng.exponential(size=n)}]


@pytest.mark.parametrize(("a", "b"), list(itertools.combinations_with_replacement(GEOMETRIES, 2)))
def test_every_pair_of_geometries(rng, a, b):
    ours, theirs, draws = zip(GEOMETRIES[a], GEOMETRIES[b], strict=True)
    for n in (9, 203):
        x, y = (draw(rng, n) for draw in draws)
        for form in forms(rng, n):
            covariance = ref.dcov2(x, y, metric=theirs, **form)
            correlation = ref.dcor2(x, y, metric=theirs, **form)
            for algorithm in ("auto", "pairs"):
                options = {"algorithm": algorithm, **form}
                assert ds.dcov2(y, x, metric=ours[::-1], **options) == approx(covariance, rel=1e-9)
                assert on_threads(ds.dcor2, x, y, metric=ours, **options) == approx(
                    correlation, abs=1e-12
                )


@pytest.mark.parametrize("other", ["labels", "rare labels", "many labels"])
@pytest.mark.parametrize(
    "name", [name for name in GEOMETRIES if name not in ("manhattan", "gaussian")]
)
def test_labels_against_long_columns(rng, name, other):
    metric, _, draw = GEOMETRIES[name]
    x = draw(rng, 9000)
    many = other == "many labels"
    labels = rng.integers(9000, size=9000) if many else GEOMETRIES[other][2](rng, 9000)
    rows = rng.integers(len(x), size=140_000)
    weights = rng.exponential(size=len(rows))
    dcor2 = partial(ds.dcor2, metric=(metric, "discrete"))
    expected = dcor2(x, labels, weights=np.bincount(rows, weights, len(x)), algorithm="pairs")
    found = on_threads(dcor2, x[rows], labels[rows], weights=weights, algorithm="sorted")
    assert found == approx(expected, abs=1e-12)
    some = x[rows[:12_000]], labels[rows[:12_000]]
    assert on_threads(dcor2, *some, unbiased=True) == approx(
        dcor2(*some, unbiased=True, algorithm="pairs"), abs=1e-12
    )


@pytest.mark.parametrize("name", GEOMETRIES)
def test_two_samples(rng, name):
    ours, theirs, draw = GEOMETRIES[name]
    for n, m in [(2, 2), (3, 200), (8, 9), (192, 17), (197, 205)]:
        a, b = draw(rng, n), draw(rng, m)
        weights = rng.exponential(size=n), rng.exponential(size=m)
        for form in ({}, {"unbiased": True}, {"weights": weights}, {"weights": (None, weights[1])}):
            expected = ref.energy_distance(a, b, metric=theirs, **form)
            for algorithm in ("auto", "pairs"):
                value = on_threads(
                    ds.energy_distance, a, b, metric=ours, algorithm=algorithm, **form
                )
                assert value == approx(expected, rel=1e-10, abs=1e-12), (n, m, form, algorithm)


@both_forms
@pytest.mark.parametrize("name", ["gaussian", "laplace", "linear", "delta"])
@pytest.mark.parametrize("d", [1, 3, 20])
def test_kernels_with_default_bandwidths(rng, d, name, unbiased):
    x, y = (v.round(1) for v in related(rng, 210, d, d))
    for function in ("hsic", "cka", "mmd2"):
        value = on_threads(getattr(ds, function), x, y, kernel=name, unbiased=unbiased)
        expected = getattr(ref, function)(x, y, kernel=getattr(ref, name), unbiased=unbiased)
        assert value == approx(expected, rel=1e-10, abs=1e-14), function


@both_forms
def test_wide_linear_kernel(rng, unbiased):
    x, y = related(rng, 5000, 200, 100)
    expected = ds.cka(x, y, kernel="linear", unbiased=unbiased, algorithm="pairs")
    assert on_threads(ds.cka, x, y, kernel="linear", unbiased=unbiased) == approx(
        expected, abs=1e-12
    )


@pytest.mark.parametrize(
    "names", list(itertools.combinations(list(GEOMETRIES)[:7], 3))[::2], ids=str
)
def test_partial(rng, names):
    ours, theirs, draws = zip(*(GEOMETRIES[name] for name in names), strict=True)
    data = [draw(rng, 197) for draw in draws]
    for function in ("partial_dcov", "partial_dcor"):
        expected = getattr(ref, function)(*data, metric=theirs)
        for algorithm in ("auto", "pairs"):
            value = on_threads(getattr(ds, function), *data, metric=ours, algorithm=algorithm)
            assert value == approx(expected, rel=1e-9, abs=1e-13)


@pytest.mark.parametrize("count", [2, 3, 4, 5])
@pytest.mark.parametrize("n", [7, 400])
def test_joint_hsic(rng, n, count):
    data = [rng.normal(size=(n, 2)), rng.integers(3, size=n), rng.normal(size=n) + 1]
    data += [data[2] * data[1] + rng.normal(size=n), rng.normal(size=(n, 3))]

    def about_two(x):
        return abs(x - 2)[:, None] + abs(x - 2) - ref.euclidean(x)

    ours = [ds.Gaussian(1), ds.Delta(), ds.Linear(), ds.Euclidean().to_kernel(2), ds.Laplace(2)]
    theirs = [partial(ref.gaussian, bandwidth=1), ref.delta, ref.linear, about_two]
    theirs.append(partial(ref.laplace, bandwidth=2))
    for weights in (None, rng.exponential(size=n)):
        value = on_threads(ds.joint_hsic, *data[:count], kernel=ours[:count], weights=weights)
        expected = ref.joint_hsic(*data[:count], kernel=theirs[:count], weights=weights)
        assert value == approx(expected, rel=1e-10)


@pytest.mark.parametrize("k", [1, 3, 20])
@pytest.mark.parametrize(
    ("dx", "dy", "dz"), [(1, 1, 0), (1, 1, 1), (2, 3, 0), (3, 1, 2), (8, 1, 0)]
)
def test_neighbour_estimators(rng, dx, dy, dz, k):
    for n in (21, 33, 600):
        x, y = related(rng, n, dx, dy)
        z = rng.standard_cauchy(size=(n, dz)) if dz else None
        other = rng.lognormal(size=(n + 7, dx))
        for function, data in [
            ("mutual_information", (x, y, z)),
            ("entropy", (y,)),
            ("kl_divergence", (x, other)),
        ]:
            value = on_threads(getattr(ds, function), *data, k=k)
            assert value == approx(getattr(ref, function)(*data, k=k), abs=1e-12), (function, n)


@pytest.mark.parametrize("flags", list(itertools.product([False, True], repeat=3)), ids=str)
def test_information_with_labels(rng, flags):
    shared = rng.normal(size=(500, 1))
    data = [shared + rng.normal(size=(500, d)) for d in (1, 2, 1)]
    data[0] += data[1][:, :1]
    data = [v > 0 if flag else v for v, flag in zip(data, flags, strict=True)]
    for given in (None, data[2]):
        expected = ref.mutual_information(data[0], data[1], given, discrete=flags)
        assert expected > 0
        assert on_threads(
            ds.mutual_information, *data[:2], given, discrete=(False, flags[1])
        ) == approx(expected, abs=1e-12)


@pytest.mark.parametrize("kind", DISTRIBUTIONS)
def test_screen(rng, kind):
    X = np.column_stack([draw(rng, (150, 3)) for draw in DISTRIBUTIONS.values()])
    y = DISTRIBUTIONS[kind](rng, 150)
    expected = [ref.dcor2(column, y, unbiased=True) for column in X.T]
    one, two = (ds.screen(X, y, measure="dcor2_unbiased", n_threads=t).statistic for t in (1, 2))
    assert np.array_equal(one, two)
    assert one == approx(expected, abs=1e-12)


@both_forms
@pytest.mark.parametrize("name", ["cosine", "braycurtis", "jaccard", "gower", "polynomial"])
def test_profiles_at_the_edges_of_tiles(rng, name, unbiased):
    statistic, key = (ds.hsic, "kernel") if name == "polynomial" else (ds.dcov2, "metric")
    for n, d in (9, 1), (31, 3), (27, 50), (97, 17), (203, 5):
        x, y = rng.poisson(0.7, (2, n, d))
        expected = ref.dcov2(x, x + y, metric=getattr(ref, name), unbiased=unbiased)
        value = on_threads(statistic, x, x + y, unbiased=unbiased, **{key: name})
        assert value == approx(expected, rel=1e-11), (n, d)
