"""Metrics and kernels: their values, conversions and the identities between the measures."""

import pickle
from functools import partial

import numpy as np
import pytest
from pytest import approx
from scipy.spatial.distance import cdist

import depstat as ds
from depstat import reference as ref
from examples import related

both_forms = pytest.mark.parametrize("unbiased", [False, True], ids=["V", "U"])
METRICS = [ds.Euclidean(), ds.Euclidean(0.5), ds.Euclidean(2), ds.Manhattan(), ds.Discrete()]
KERNELS = [ds.Gaussian(1.5), ds.Laplace(2.0), ds.Linear(), ds.Delta()]


@pytest.fixture
def tied(rng):
    return [v.round() for v in related(rng, 60, 2, 2)]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (ds.Euclidean(1.5), partial(ref.euclidean, exponent=1.5)),
        (ds.Manhattan(), ref.manhattan),
        (ds.Discrete(), ref.discrete),
        (ds.Gaussian(), ref.gaussian),
        (ds.Laplace(), ref.laplace),
        (ds.Linear(), ref.linear),
        (ds.Delta(), ref.delta),
    ],
    ids=lambda value: type(value).__name__,
)
def test_objects_give_their_matrices(rng, ours, theirs):
    x = rng.normal(size=(450, 2)).round(1)
    expected = theirs(x).astype(float)
    np.testing.assert_allclose(ours(x[:203], x[203:]), expected[:203, 203:], atol=1e-13)
    np.testing.assert_allclose(ours(x), expected, atol=1e-13)
    assert pickle.loads(pickle.dumps(ours)) == ours


@both_forms
@pytest.mark.parametrize("metric", [*METRICS, ds.Gaussian(1.0).to_metric()], ids=repr)
def test_metric_to_kernel(rng, tied, metric, unbiased):
    x, y = tied
    center = rng.integers(-2, 3, size=2)
    kernel = metric.to_kernel(center=center)
    to_center = metric(x, [center])
    np.testing.assert_allclose(kernel(x), to_center + to_center.T - metric(x), atol=1e-12)
    energy = ds.energy_distance(x, y, metric=metric, unbiased=unbiased)
    dcov2 = ds.dcov2(x, y, metric=metric, unbiased=unbiased)
    for lib in (ds, ref):
        assert lib.mmd2(x, y, kernel=kernel, unbiased=unbiased) == approx(energy, rel=1e-11)
        assert lib.hsic(x, y, kernel=kernel, unbiased=unbiased) == approx(dcov2, rel=1e-11)


@both_forms
@pytest.mark.parametrize("kernel", [*KERNELS, ds.Gaussian(), ds.Euclidean().to_kernel(1)], ids=repr)
def test_kernel_to_metric(tied, kernel, unbiased):
    x, y = tied
    metric, k = kernel.to_metric(), kernel(x)
    np.testing.assert_allclose(metric(x), k.diagonal()[:, None] - 2 * k + k.diagonal(), atol=1e-12)
    mmd2 = ds.mmd2(x, y, kernel=kernel, unbiased=unbiased)
    hsic = ds.hsic(x, y, kernel=kernel, unbiased=unbiased)
    for lib in (ds, ref):
        assert lib.energy_distance(x, y, metric=metric, unbiased=unbiased) == approx(
            2 * mmd2, rel=1e-11
        )
        assert lib.dcov2(x, y, metric=metric, unbiased=unbiased) == approx(4 * hsic, rel=1e-11)
    assert ds.dcov(x, y, metric=metric) == approx(2 * ds.hsic(x, y, kernel=kernel) ** 0.5)


def test_a_kernel_about_a_label():
    kernel = ds.Discrete().to_kernel(center="a")
    assert kernel(["a", "b", "c"]).tolist() == [[0, 0, 0], [0, 2, 1], [0, 1, 2]]


@both_forms
@pytest.mark.parametrize("metric", METRICS, ids=repr)
def test_the_bijection(tied, metric, unbiased):
    x, y = tied
    k, m = ds.distances_to_gram(metric(x)), ds.distances_to_gram(metric(y))
    np.testing.assert_allclose(ds.gram_to_distances(k), metric(x), atol=1e-13)
    np.testing.assert_allclose(ds.distances_to_gram(metric(x + 1000)), k, atol=1e-13)
    expected = ds.dcov2(x, y, metric=metric, unbiased=unbiased)
    assert ds.hsic(k, m, kernel="precomputed", unbiased=unbiased) == approx(expected, rel=1e-11)
    pooled = ds.distances_to_gram(metric(np.vstack([x, y[:40]])))
    expected = ds.energy_distance(x, y[:40], metric=metric, unbiased=unbiased)
    assert ds.mmd2(pooled[:60], pooled[60:], kernel="precomputed", unbiased=unbiased) == approx(
        expected, rel=1e-11
    )


def test_the_bijection_refuses_what_it_cannot_invert(tied):
    with pytest.raises(ValueError, match=r"diagonal is not constant.*to_metric"):
        ds.gram_to_distances(ds.Linear()(tied[0]))
    with pytest.raises(ValueError, match="0 on the diagonal"):
        ds.distances_to_gram(ds.Gaussian()(tied[0]))
    with pytest.raises(ValueError, match="not a kernel matrix"):
        ds.gram_to_distances(ds.Euclidean()(tied[0]))


def joint_and_product(x, y):
    n = len(x)
    return np.hstack([x, y]), np.hstack([np.repeat(x, n, axis=0), np.tile(y, (n, 1))])


def test_hsic_is_mmd_between_joint_and_product(rng):
    x, y = related(rng, 25, 2, 1)
    kx, ky = ds.Gaussian(1.0), ds.Laplace(2.0)

    def product(a, b):
        return kx(a[:, :2], b[:, :2]) * ky(a[:, 2:], b[:, 2:])

    assert ds.mmd2(*joint_and_product(x, y), kernel=product) == approx(
        ds.hsic(x, y, kernel=(kx, ky)), rel=1e-11
    )


def test_dcov_is_energy_between_joint_and_product(rng):
    x, y = related(rng, 25, 2, 1)

    def product(a, b):
        return -cdist(a[:, :2], b[:, :2]) * cdist(a[:, 2:], b[:, 2:])

    assert ds.energy_distance(*joint_and_product(x, y), metric=product) == approx(
        ds.dcov2(x, y), rel=1e-11
    )


def test_information_is_kl_between_joint_and_product(rng):
    x = rng.integers(4, size=(50, 1))
    y = x + rng.integers(3, size=(50, 1))
    divergence = ds.kl_divergence(*joint_and_product(x, y), discrete=True)
    assert divergence == approx(ds.mutual_information(x, y, discrete=True), rel=1e-12)


@both_forms
@pytest.mark.parametrize("name", ["cosine", "braycurtis"])
def test_functions_are_called_block_by_block(rng, name, unbiased):
    x, y = rng.random((450, 4)), rng.random((450, 4)) ** 2
    sizes = []

    def metric(a, b):
        sizes.append(len(a) * len(b))
        return cdist(a, b, name)

    def whole(v):
        return cdist(v, v, name)

    expected = ref.dcor2(x, y, metric=(whole, ref.euclidean), unbiased=unbiased)
    assert ds.dcor2(x, y, metric=(metric, None), unbiased=unbiased) == approx(expected, abs=1e-13)
    expected = ref.energy_distance(x, y, metric=whole, unbiased=unbiased)
    assert ds.energy_distance(x, y, metric=metric, unbiased=unbiased) == approx(expected, abs=1e-13)
    assert max(sizes) <= 192**2


def test_given_kernels_mix_with_built_in_ones(rng):
    x, y = related(rng, 200, 2, 2)
    z = x[:, 0] * y[:, 0]
    given = [lambda a, b: a @ b.T, "precomputed", None]
    gram = ds.Gaussian()(y)
    assert ds.joint_hsic(x, gram, z, kernel=given) == approx(
        ds.joint_hsic(x, y, z, kernel=["linear", None, None])
    )
    assert ds.cka(gram.astype(np.float32), z, kernel=given[1:]) == approx(ds.cka(y, z), rel=1e-6)


def test_a_function_can_compare_words():
    words, y = ["a", "bb", "cccc", "dd", "e"], [1, 2, 5, 3, 0]

    def length_gap(a, b):
        return np.array([[abs(len(u) - len(v)) for (v,) in b] for (u,) in a])

    assert ds.dcor(words, y, metric=(length_gap, None)) == approx(ds.dcor([1, 2, 4, 2, 1], y))


def test_bad_functions_and_matrices(rng):
    x, y = related(rng, 250, 2, 2)
    lopsided = ds.Euclidean()(x)
    lopsided[240, 3] += 1
    cases = [
        (x, lambda a, b: np.zeros(len(a)), r"function for x must take two blocks"),
        (x, lambda a, b: a[:, :1] - b[:, 0], r"function for x is not symmetric"),
        (x, lambda a, b: np.where(a[:, :1] == x[200, 0], np.nan, cdist(a, b)), "nan for rows 200"),
        (x, "precomputed", r"x must be a square matrix, but has shape \(250, 2\)"),
        (lopsided, "precomputed", r"x is not symmetric: entries \(3, 240\)"),
        (x, lambda a, b: -cdist(a, b), "not of negative type"),
    ]
    for data, metric, message in cases:
        with pytest.raises(ValueError, match=message):
            ds.dcor(data, y, metric=(metric, None))
    with pytest.raises(ValueError, match="own rows of the pooled square matrix"):
        ds.energy_distance(lopsided, lopsided, metric="precomputed")
    with pytest.raises(ZeroDivisionError):
        ds.dcor(x, y, metric=lambda a, b: 1 / 0)


def test_negative_type(rng):
    x = rng.normal(size=(300, 3))
    for metric in METRICS:
        assert ds.is_negative_type(metric(x))
        assert ds.is_negative_type(1e-200 * metric(x))
        assert ds.is_negative_type(metric(x).astype(np.float32))
    assert not ds.is_negative_type(cdist(x, x) ** 2.01)
    assert not ds.is_negative_type(cdist(x, x, "chebyshev"))
    one_bad_pair = cdist(x, x)
    one_bad_pair[298, 299] = one_bad_pair[299, 298] = 20
    assert not ds.is_negative_type(one_bad_pair)


def test_which_zeros_prove_equality():
    """Each geometry that disclaims the property has two different samples at distance 0."""
    diagonal, antidiagonal = [[0, 0], [1, 1]], [[0, 1], [1, 0]]
    blind = [
        (ds.Euclidean(2), [0, 2], [1, 1]),
        (ds.Linear().to_metric(), [0, 2], [1, 1]),
        (ds.Manhattan(), diagonal, antidiagonal),
        (ds.Genotype(4), [0, 2], [1, 1]),
        (ds.Genotype(0), [0, 0], [2, 2]),
    ]
    for metric, a, b in blind:
        assert not metric.strong_negative_type
        assert not metric.to_kernel().characteristic
        assert ds.energy_distance(a, b, metric=metric) == approx(0, abs=1e-15)
    sighted = [ds.Euclidean(1.9), ds.Discrete(), ds.Genotype(3)]
    for metric in sighted + [k.to_metric() for k in (ds.Gaussian(), ds.Laplace(), ds.Delta())]:
        assert metric.strong_negative_type
        assert ds.energy_distance([0, 2], [1, 1], metric=metric) > 0.01


@pytest.mark.parametrize("n", [2, 3, 64, 300, 1024, 1025, 3000])
@pytest.mark.parametrize("d", [1, 3])
def test_default_bandwidth(rng, n, d):
    for x in (rng.normal(size=(n, d)), rng.poisson(0.5, size=(n, d))):
        for kernel, metric in [(ds.Gaussian(), ref.euclidean), (ds.Laplace(), ref.manhattan)]:
            bandwidth = kernel.fit(x).bandwidth
            assert bandwidth == approx(ref.median_distance(x, metric), rel=1e-14)
            assert kernel.fit(rng.permutation(x)).bandwidth == bandwidth
            assert kernel.fit(x[:1], x[1:]).bandwidth == bandwidth


@pytest.mark.parametrize("n", [30, 2000])
def test_whole_weights_act_like_repeated_rows(rng, n):
    x, y = related(rng, n, 2, 2)
    counts, others = rng.integers(4, size=(2, n))
    xs, ys = np.repeat(x, counts, axis=0), np.repeat(y, counts, axis=0)
    for statistic in (ds.dcov, ds.dcor, ds.hsic, ds.cka, ds.joint_hsic):
        assert statistic(x, y, weights=1e-9 * counts) == approx(statistic(xs, ys), rel=1e-11)
    for statistic in (ds.energy_distance, ds.mmd2):
        expected = statistic(xs, np.repeat(y, others, axis=0))
        assert statistic(x, y, weights=(counts, others)) == approx(expected, rel=1e-11)


@pytest.mark.parametrize("n", [3, 4, 130, 700])
def test_centring(rng, n):
    matrix = rng.integers(1000, size=(n, n))
    for ours, theirs in [(ds.double_center, ref.double_center), (ds.u_center, ref.u_center)]:
        expected = theirs(matrix).astype(float)
        for same in (matrix + 1e15, matrix + 2**62, np.asfortranarray(matrix, np.float32)):
            np.testing.assert_allclose(ours(same), expected, atol=1e-11)
    with pytest.raises(ValueError, match="square"):
        ds.double_center(matrix[1:])


def test_partial_correlation_when_nothing_is_left(rng):
    x, y = related(rng, 500)
    assert ds.partial_dcor(x, y, 3 * x + 1) == ds.partial_dcov(x, y, y) == 0
    assert ds.partial_dcor(x, y, np.ones(500)) == approx(ds.dcor2(x, y, unbiased=True))
