"""The cosine, Bray-Curtis, Jaccard and Gower metrics and the polynomial kernel, everywhere."""

import io
import pickle
from fractions import Fraction
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from pytest import approx
from scipy import sparse
from scipy.spatial.distance import pdist, squareform
from sklearn.metrics.pairwise import cosine_distances, polynomial_kernel, rbf_kernel

import depstat as ds
from depstat import reference as ref
from depstat._cli import main

METRICS = {
    "cosine": ds.Cosine(),
    "braycurtis": ds.BrayCurtis(),
    "jaccard": ds.Jaccard(),
    "gower": ds.Gower(),
}
ALL = METRICS | {"polynomial": ds.Polynomial().to_metric()}
each_metric = pytest.mark.parametrize("name", METRICS)
each_geometry = pytest.mark.parametrize("name", ALL)


def definition(name, x):
    matrix = getattr(ref, name)(x)
    if name == "polynomial":
        matrix = matrix.diagonal() + matrix.diagonal()[:, None] - 2 * matrix
    return matrix.astype(float)


def counts(rng, n, d=6):
    """With two rows of zeros, an empty column and a repeated row."""
    x = rng.poisson(rng.gamma(0.7, 3, (n, d)))
    x[[3, 7]], x[:, 2], x[5] = 0, 0, x[0]
    return x


def mixed_frame(rng, n):
    columns = {"age": rng.normal(50, 9, n), "site": rng.choice(list("abc"), n)}
    return pd.DataFrame(columns | {"dose": rng.integers(5, size=n), "ill": rng.random(n) < 0.4})


def test_matrices_match_scipy_and_scikit_learn(rng):
    x = rng.poisson(2, (40, 20)) * rng.random((40, 20))
    for name, rows in ("cosine", x - 1), ("braycurtis", x), ("jaccard", x > 0):
        assert_allclose(METRICS[name](rows), squareform(pdist(rows, name)), atol=1e-14)
    assert_allclose(ds.Polynomial()(x[:9], x), polynomial_kernel(x[:9], x), rtol=1e-13)
    theirs = polynomial_kernel(x - 1, degree=4, gamma=0.3, coef0=0)
    assert_allclose(ds.Polynomial(4, 0.3, 0)(x - 1), theirs, atol=1e-9)
    x[0] = 0
    assert_allclose(ds.Cosine()(x), cosine_distances(x), atol=1e-14)


def test_the_recipes_for_kid_and_cmmd(rng):
    real, fake = rng.normal([[[0.0]], [[0.3]]], size=(2, 50, 128))
    rr, ff, rf = ((a @ b.T / 128 + 1) ** 3 for a, b in [(real, real), (fake, fake), (real, fake)])
    kid = (rr.sum() - rr.trace() + ff.sum() - ff.trace()) / (50 * 49) - 2 * rf.mean()
    assert ds.mmd2(real, fake, kernel="polynomial", unbiased=True) == approx(kid, rel=1e-11)
    u, v = (e / np.linalg.norm(e, axis=1, keepdims=True) for e in (real, fake))
    uu, vv, uv = (rbf_kernel(a, b, gamma=1 / 200).mean() for a, b in [(u, u), (v, v), (u, v)])
    assert ds.mmd2(u, v, kernel=ds.Gaussian(10)) == approx(uu + vv - 2 * uv, rel=1e-9)


def test_matrices_match_r():
    x = [[6, 2, 0, 1, 3], [2, 2, 4, 0, 3], [0, 9, 1, 0, 3], [1, 0, 0, 7, 3]]
    # vegan 2.6-4: vegdist(x, "bray"), vegdist(x, "jaccard", binary=TRUE), vegdist(x, "gower")
    theirs = {
        "braycurtis": [0.391304348, 0.6, 0.565217391, 0.5, 0.636363636, 0.75],
        "jaccard": [0.4, 0.6, 0.25, 0.25, 0.6, 0.8],
        "gower": [0.361904762, 0.434126984, 0.38253968, 0.372222222, 0.477777778, 0.483333333],
    }
    for name, expected in theirs.items():
        assert_allclose(squareform(METRICS[name](x)), expected, atol=5e-9)
    grade = pd.Categorical(["lo", "top", "mid", "lo"], ["lo", "mid", "hi", "top"], ordered=True)
    frame = pd.DataFrame({"v": [1.5, 3, 9, 4], "w": list("abac"), "o": grade, "k": 2})
    # cluster 2.1.4: daisy(frame, "gower")
    assert_allclose(squareform(ds.Gower()(frame)), [0.55, 1 / 3, 1 / 3, 37 / 60, 8 / 15, 0.5])


@each_geometry
def test_negative_type(rng, name):
    for d in 3, 4, 30:
        x = counts(rng, 120, d) * rng.lognormal(size=(120, 1))
        matrix = ALL[name](x)
        assert_allclose(matrix, definition(name, x), 0, 1e-14 * matrix.max())
        assert matrix.min() == 0
        assert ALL[name].negative_type == ds.is_negative_type(matrix)


@pytest.mark.parametrize(
    ("name", "a", "b"),
    [
        ("cosine", [[1, 0], [-1, 0]], [[0, 1], [0, -1]]),
        ("braycurtis", [[1, 0, 1, 0], [0, 1, 0, 1]], [[1, 0, 0, 1], [0, 1, 1, 0]]),
        ("jaccard", [[1, 2]], [[3, 1]]),
        ("gower", [[0, "u"], [1, "v"]], [[0, "v"], [1, "u"]]),
        ("polynomial", [0] + [2] * 6 + [4], [1, 3] * 4),
    ],
)
def test_none_is_of_strong_negative_type(name, a, b):
    assert not ALL[name].strong_negative_type
    assert ds.energy_distance(a, b, metric=ALL[name]) == approx(0, abs=1e-10)


@each_geometry
def test_every_function_agrees_with_the_matrix(rng, name):
    x, z = counts(rng, 60), rng.normal(size=60)
    y, group, site = x[:, 0] + 9 * z, np.arange(60) % 3, np.arange(60) // 30
    matrix, metric = definition(name, x), ALL[name]
    shuffles = {"method": "permutation", "n_resamples": 99, "rng": 0}
    calls = [
        lambda x, m: ds.dcov(x, y, metric=(m, None), weights=abs(z)),
        lambda x, m: ds.partial_dcov(x, y, z, metric=(m, None, None)),
        lambda x, m: ds.dcov_test(x, y, metric=(m, None), **shuffles).pvalue,
        lambda x, m: ds.dcov_test(x, y, metric=(m, None), given=z).pvalue,
        lambda x, m: ds.dcov_test(x, y, metric=(m, None), serial=True).pvalue,
        lambda x, m: (
            ds.dcov_test(x, y, metric=(m, None), clusters=np.arange(60) // 3, rng=0).pvalue
        ),
        lambda x, m: ds.cross_dcor(x, y, metric=(m, None), max_lag=0).statistic,
        lambda x, m: ds.confidence_interval(ds.dcov2, x, y, metric=(m, None)),
        lambda x, m: ds.energy_test(x[:25], x[25:], metric=m, **shuffles).statistic,
        lambda x, m: (
            ds.energy_test(x[:30], x[30:], metric=m, clusters=np.arange(60) // 5).statistic
        ),
        lambda x, m: np.concatenate(ds.witness(x[:25], x[25:], metric=m)),
        lambda x, m: ds.compare_groups(x, group, metric=m).statistic,
        lambda x, m: ds.screen(np.c_[y, z], x, metric=(None, m)).statistic,
    ]
    for k, call in enumerate(calls):
        assert_allclose(call(x, metric), call(matrix, "precomputed"), 1e-4, 1e-12, err_msg=str(k))
    # The spectrum is approximate, and groups equal rows only where it sees them.
    spectral = partial(ds.dcov_test, y=y, method="spectral")
    theirs = spectral(matrix, metric=("precomputed", None)).pvalue
    assert spectral(x, metric=(metric, None)).pvalue == approx(theirs, rel=0.02)
    assert ds.dcov_test(x, x, metric=metric, strata=site, **shuffles).pvalue == 0.01


@each_metric
def test_conversions(rng, name):
    x, y, z = counts(rng, 30), counts(rng, 30), counts(rng, 30)
    kernel = pickle.loads(pickle.dumps(METRICS[name].to_kernel(center=x[1])))
    matrix = definition(name, x)
    assert_allclose(kernel(x), matrix[1] + matrix[1, :, None] - matrix, atol=1e-12)
    assert_allclose(kernel.to_metric()(x), 2 * matrix, atol=1e-12)
    assert ds.mmd2(x, y, kernel=kernel) == approx(ds.energy_distance(x, y, metric=name))
    expected = ref.joint_hsic(x, y, z, kernel=[kernel, ref.polynomial, ref.linear])
    assert ds.joint_hsic(x, y, z, kernel=(kernel, "polynomial", "linear")) == approx(expected)


@each_geometry
def test_sparse_rows_and_columns(rng, name):
    x, group, y = counts(rng, 45, 70) * (rng.random(70) < 0.2), np.arange(45) % 3, rng.random(45)
    x[:, 1] = rng.integers(3, 9, 45) * (name == "gower")
    x = x * (rng.choice([-1, 1], x.shape) if name in ("cosine", "polynomial") else 1)
    x = np.hstack([x, np.zeros((45, 900), int)])
    calls = [
        lambda x: ds.compare_groups(x, group, metric=ALL[name]),
        lambda x: ds.compare_groups(x, group, reference=0, metric=ALL[name], pvalues=False),
        lambda x: ds.screen(x[:, :70], y, metric=(ALL[name], None)),
        lambda x: ds.screen(x, y, metric=(ALL[name], None), groups={"g": range(30)}),
    ]
    for call in calls:
        assert_allclose(call(sparse.csr_array(x)).statistic, call(x).statistic, 1e-9, 1e-12)


@each_geometry
def test_screens_score_columns_and_groups_as_dcor_does(rng, name):
    frame = pd.DataFrame(counts(rng, 50).astype(float)).assign(site=rng.choice(list("abc"), 50))
    y, z = frame[0] + rng.normal(size=50), rng.normal(size=50)
    frame.iloc[10, 1] = y[20] = np.nan
    options = {"metric": (ALL[name], None), "nan_policy": "omit"}
    expected = [ds.dcor(frame[k], y, **options) for k in range(6)]
    expected.append(ds.dcor(frame.site, y, nan_policy="omit"))
    assert_allclose(ds.screen(frame, y, **options).statistic, expected, atol=1e-9)
    groups = {"a": [0, 1, 2], "b": [1, 3, 4, 5], "c": [4], "d": [0, 3, "site"]}
    expected = [ds.dcor(frame[each], y, **options) for each in list(groups.values())[:3]]
    own = (ALL[name] if name == "gower" else None, None)
    expected.append(ds.dcor(frame[groups["d"]], y, metric=own, nan_policy="omit"))
    assert_allclose(ds.screen(frame, y, groups=groups, **options).statistic, expected, atol=1e-9)
    found = ds.screen(frame, y, groups=groups, given=z, pvalues=True, **options)
    single = ds.dcov_test(frame[groups["d"]], y, metric=own, given=z, nan_policy="omit")
    assert found.pvalue[3] == approx(single.pvalue, rel=1e-3)


@each_metric
def test_booleans_are_presences(rng, name):
    x, (y, z) = counts(rng, 50) > 0, rng.normal(size=(2, 50))
    options = {"metric": (name, None), "given": z}
    expected = ds.dcov_test(x.astype(float), y, **options).pvalue
    for table in x, sparse.csr_array(x):
        found = ds.screen(table, y, groups=[0] * 6, pvalues=True, **options)
        assert found.pvalue[0] == approx(expected, rel=1e-3)


def test_a_shared_metric_for_profiles_passes_over_one_column(rng):
    x, y = counts(rng, 40), rng.normal(size=40)
    for name in "cosine", "braycurtis", "jaccard":
        assert ds.dcor(x, y, metric=name) == ds.dcor(x, y, metric=(name, None))
        assert ds.screen(y, x, metric=name).statistic[0] == approx(ds.dcor(x, y, metric=name))


@pytest.mark.parametrize("name", ["braycurtis", "polynomial"])
def test_estimates(rng, name):
    x = rng.gamma(2, 0.5, (13_000, 2))
    y = x + rng.random(x.shape)
    exact = ds.dcor2(x, y, metric=ALL[name])
    assert 0 < abs(ds.dcor2(x, y, metric=ALL[name], atol=0.02, rng=0) - exact) < 0.02


@each_metric
def test_units_and_types_change_nothing(rng, name):
    x, y = counts(rng, 30), rng.normal(size=30)
    dcor = partial(ds.dcor, y=y, metric=(name, None))
    for rows in x.astype(np.uint8), x * 1e-300, x * 1e250, x * 2**50, x.astype(np.longdouble) / 3:
        assert dcor(rows) == approx(dcor(x), rel=1e-12)
    assert dcor(np.zeros((30, 3))) == dcor(np.ones((30, 3))) == 0


def test_polynomial_keeps_its_digits(rng):
    x, y = rng.integers(-9, 9, (2, 12, 2))
    for rows in x + 10**9, np.vstack([x[1:], [10**6, 1]]), np.tile(x + 10**9, 16):
        exact = (
            np.array(rows, object) @ np.array(rows, object).T * Fraction(1, rows.shape[1]) + 1
        ) ** 3
        exact[np.diag_indices(12)] = 0
        sums = exact.sum(axis=0)
        centred = exact - (sums + sums[:, None]) / 10 + sums.sum() / 110
        centred[np.diag_indices(12)] = 0
        value = ds.hsic(rows, rows, kernel="polynomial", unbiased=True)
        assert value == approx(float((centred**2).sum() / 108), rel=1e-9)
    assert ds.cka(x * 1e-120, y, kernel=("polynomial", "linear")) == approx(
        ds.cka(x, y, kernel="linear")
    )


def test_labels_beside_numbers_default_to_the_root_of_gower(rng):
    frame, y = mixed_frame(rng, 50), rng.normal(size=50)
    root = ref.gower(frame.to_numpy(), 0.5).astype(float)
    expected = ds.dcov(root, y, metric=("precomputed", None))
    for x in frame, pl.DataFrame(frame.to_dict("list")), frame.to_numpy().tolist():
        assert ds.dcov(x, y) == approx(expected)
    assert ds.dcov(frame, y, metric="manhattan") == approx(expected)
    gram = np.exp(-((root / np.median(root[root > 0])) ** 2) / 2)
    assert ds.hsic(frame, y) == approx(ds.hsic(gram, y, kernel=("precomputed", None)))
    assert ds.screen(y, frame, measure="cka").statistic[0] == approx(ds.cka(frame, y))
    assert ds.dcor(frame[["age", "ill"]], y) == ds.dcor(frame[["age", "ill"]].astype(float), y)
    by_function = ds.dcor(frame, y, metric=(lambda a, b: a[:, 1, None] != b[:, 1], None))
    assert by_function == approx(ds.dcor(frame.site, y))
    assert_allclose(
        ds.Gower(0.5).to_kernel(frame.iloc[2])(frame), root[2] + root[:, [2]] - root, atol=1e-12
    )


def test_the_root_sees_an_interaction(rng):
    frame = pd.DataFrame({"v": rng.uniform(-1, 1, 200), "w": rng.choice(["a", "b"], 200)})
    y = frame.v * np.where(frame.w == "a", 1, -1) + rng.normal(0, 0.3, 200)
    assert ds.Gower(0.5).strong_negative_type
    assert ds.is_negative_type(ds.Gower(0.5)(frame))
    assert ds.dcov_test(frame, y > 0, rng=0).pvalue < 1e-6
    assert ds.dcov_test(frame, y > 0, metric="gower", rng=0).pvalue > 0.01
    for test in ds.dcov_test, ds.hsic_test:
        assert test(frame, y, strata=np.arange(200) % 2, rng=0).pvalue < 1e-3
        assert test(frame, y, given=rng.normal(size=200)).pvalue < 1e-3


def test_mixed_samples_share_their_labels_and_units(rng):
    frame = mixed_frame(rng, 40).sort_values("site", ignore_index=True)
    days = rng.integers(900, size=40)
    matrix = ref.gower(frame.assign(day=days).to_numpy(), 0.5).astype(float)
    frame["day"] = days.astype("M8[D]").astype("M8[s]")
    a, b = frame[:8], frame[8:].astype({"day": "M8[ns]"}).iloc[::-1]
    expected = ds.energy_distance(matrix[:8], matrix[8:], metric="precomputed")
    assert ds.energy_distance(a, b) == approx(expected)
    found = ds.compare_groups(frame, np.arange(40) < 8, unbiased=False)
    assert found.statistic[0, 1] == approx(expected)
    holed = pd.concat([a, a[:1].assign(site=None), a[:1].assign(age=np.nan, dose=99)])
    assert ds.energy_distance(holed, b, nan_policy="omit") == approx(expected)
    assert_allclose(ds.Gower(0.5).fit(frame)(a), matrix[:8, :8])


@pytest.mark.parametrize("design", [{}, {"given": np.linspace(0, 1, 60)}], ids=["plain", "given"])
def test_p_values_hold_without_negative_type(rng, design):
    def rejects(effect):
        x = counts(rng, 60)
        matrix = ds.BrayCurtis()(x) ** 4
        assert not ds.is_negative_type(matrix)
        y = rng.normal(size=60) + effect * (x[:, 0] > 1)
        options = {"metric": ("precomputed", None), "rng": 0, "n_threads": 1}
        return ds.dcov_test(matrix, y, **options, **design).pvalue <= 0.05

    assert sum(rejects(0) for _ in range(100)) <= 11
    assert sum(rejects(3) for _ in range(10)) >= 8


FRAME = pd.DataFrame({"v": [1.0, 2, 4, 3], "w": list("abab")})
ROWS = np.array([[1.0, 2], [0, -3], [4, 1], [2, 2]])
ERRORS = {
    "'braycurtis', 'jaccard'.*not 'bray'; any function": lambda: ds.dcor(ROWS, ROWS, metric="bray"),
    "x has the negative value -3": lambda: ds.dcor(ROWS, ROWS, metric="braycurtis"),
    "X has the negative value -3": lambda: ds.compare_groups(
        sparse.csr_array(ROWS), FRAME.w, metric="jaccard"
    ),
    "X has a missing value": lambda: ds.screen([1, np.nan, 0, 2], FRAME.v, metric="jaccard"),
    "X has an infinite": lambda: ds.screen([1, np.inf, 0, 2], FRAME.v, metric="cosine"),
    "row 1, column 'w'": lambda: ds.dcor(FRAME.assign(w=["a", None, "a", "b"]), ROWS),
    "'oops' among numbers": lambda: ds.dcor(FRAME.assign(w=["1", "2", "oops", "4"]), ROWS),
    "holds labels, which Euclidean": lambda: ds.energy_distance(FRAME, FRAME, metric="euclidean"),
    "numbers, labels but b holds labels, numbers": lambda: ds.mmd2(FRAME, FRAME[["w", "v"]]),
    "y mixes labels": lambda: ds.screen(ROWS, FRAME, measure="mutual_information", k=1),
    "None for each of labels": lambda: ds.Gower(ranges=[1, 1])(FRAME),
    "range of a column of a overflows": lambda: ds.Gower()([-1e308, 1e308]),
    r"exponent must lie in \(0, 1\]": lambda: ds.Gower(2),
    "polynomial kernel overflows": lambda: ds.hsic(ROWS * 1e60, ROWS, kernel="polynomial"),
    "degree must be an integer": lambda: ds.Polynomial(2.5),
    "coef0 must be at least 0": lambda: ds.Polynomial(coef0=-1),
}


@pytest.mark.parametrize("message", ERRORS)
def test_errors(message):
    with pytest.raises((ValueError, TypeError), match=message):
        ERRORS[message]()


def test_the_command(rng, tmp_path, capsys):
    frame = mixed_frame(rng, 40).assign(group=["p", "q"] * 20)
    frame.to_csv(path := tmp_path / "data.csv", index=False)

    def statistic(command, options):
        assert main([command, str(path), *options.split(), "-o", "-"]) == 0
        return pd.read_csv(io.StringIO(capsys.readouterr().out), sep="\t").statistic[0]

    a, b = (part.drop(columns="group") for _, part in frame.groupby("group"))
    some, numbers, compare = ["age", "site"], ["age", "dose", "ill"], "--labels group --reference p"
    energy = partial(ds.energy_distance, unbiased=True)
    assert statistic("compare", f"{compare} -x age site") == approx(energy(a[some], b[some]))
    assert statistic("compare", f"{compare} --metric gower") == approx(energy(a, b, metric="gower"))
    assert statistic("test", "--labels group --metric gower") == approx(
        ds.energy_distance(a, b, metric="gower")
    )
    assert statistic("test", "--labels group --metric braycurtis") == approx(
        ds.energy_distance(a[numbers], b[numbers], metric="braycurtis")
    )
    assert statistic("test", "-x age site -y dose") == approx(ds.dcov2(frame[some], frame.dose))
    assert statistic("screen", "-x dose -y age site") == approx(ds.dcor(frame[some], frame.dose))
    assert statistic("test", "--labels group --measure mmd2 --kernel polynomial") == approx(
        ds.mmd2(a[numbers], b[numbers], kernel="polynomial")
    )
