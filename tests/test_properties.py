"""Seeded random input gives a right answer or a clear error, in every public function.

DEPSTAT_FUZZ multiplies the number of cases.
"""

import inspect
import warnings
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

import depstat as ds
from depstat import reference
from examples import DISTRIBUTIONS, MEASURES
from fuzzing import ALL_CALLS, cases, pick

REFUSALS = (ValueError, TypeError, MemoryError, OverflowError)
SIZES = [0, 1, 2, 3, 4, 4, 5, 5, 6, 7, 8, 9, 12, 15, 16, 17, 23, 31, 33, 40, 65]
METRICS = [
    (None, reference.euclidean),
    (ds.Euclidean(0.5), partial(reference.euclidean, exponent=0.5)),
    (ds.Euclidean(2), partial(reference.euclidean, exponent=2)),
    ("manhattan", reference.manhattan),
    ("discrete", reference.discrete),
]
KERNELS = [
    (None, reference.gaussian),
    ("laplace", reference.laplace),
    (ds.Gaussian(0.05), partial(reference.gaussian, bandwidth=0.05)),
    ("linear", reference.linear),
    ("delta", reference.delta),
]


def column(rng, n):
    values = pick(rng, list(DISTRIBUTIONS.values()))(rng, n)
    if n and rng.random() < 0.1:
        values[rng.integers(n)] = pick(rng, [1e3, -1e6])
    return values


def table(rng, n, width=None):
    width = width or pick(rng, [1, 1, 1, 2, 3, 17])
    scale = pick(rng, [1] * 12 + [1e-300, 1e-160, 1e-30, 1e30, 1e160, 1e290])
    return scale * np.column_stack([column(rng, n) for _ in range(width)])


def spoil(rng, *arrays):
    """Sometimes puts gaps or an infinity into the arrays."""
    for array in arrays:
        if array.size and rng.random() < 0.15:
            array[rng.random(array.shape) < pick(rng, [0.02, 0.1, 0.5])] = np.nan
        if array.size and rng.random() < 0.02:
            array.flat[rng.integers(array.size)] = pick(rng, [np.inf, -np.inf])
    return pick(rng, ["omit", "omit", "omit", "raise"])


def disguise(rng, x, may_be_sparse=False):
    """The same numbers in another type, layout or container."""
    dtype = pick(rng, ["f2", "f4", "f8", "g", "i1", "u1", "i2", "u4", "i8", "u8"])
    with np.errstate(all="ignore"):
        if np.array_equal(x.astype(dtype), x, equal_nan=True):
            x = x.astype(dtype)
    forms = [
        np.asarray,
        np.asfortranarray,
        lambda a: a[::-1].copy()[::-1],
        lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
        lambda a: a.astype(a.dtype.newbyteorder()),
        lambda a: np.frombuffer(b"." + a.tobytes(), a.dtype, offset=1).reshape(a.shape),
        lambda a: np.ma.masked_where(np.isnan(a), a),
        lambda a: a.astype(float).tolist(),
        lambda a: pd.DataFrame(a).rename(columns=str),
        lambda a: pl.DataFrame({str(k): values for k, values in enumerate(a.astype(float).T)}),
    ]
    if may_be_sparse:
        kinds = [sparse.csr_array, sparse.csc_matrix, sparse.coo_array]
        forms += [lambda a, kind=kind: kind(a.astype(float)) for kind in kinds]
    return pick(rng, forms)(x)


def complete(*arrays):
    return ~np.isnan(np.column_stack(arrays)).any(axis=1)


def is_plain(policy, *arrays, rows=12):
    """Whether the data gives no cause to refuse it."""
    return all(
        not (np.abs(a) > 1e25).any()
        and (policy == "omit" or not np.isnan(a).any())
        and complete(a).sum() >= rows
        for a in arrays
    )


def answer(call, is_due):
    """The result; or None for a refusal, which must have a cause and words of its own."""
    try:
        return call()
    except REFUSALS as error:
        if is_due or not str(error) or "incompatible" in str(error):
            raise


def geometry_for(rng, name):
    """The option for a function, and that for its reference."""
    key = "kernel" if any(word in name for word in ("hsic", "cka", "mmd")) else "metric"
    ours, theirs = pick(rng, KERNELS if key == "kernel" else METRICS)
    return {key: ours}, {key: theirs}, theirs


def spread(matrix):
    """The size against which rounding is measured, and the share of it that centring leaves."""
    size = np.sqrt((matrix**2).mean())
    center = reference.u_center if len(matrix) > 3 else reference.double_center
    left = np.sqrt((center(matrix) ** 2).mean())
    return size, left / size if size else 1


@pytest.mark.parametrize("name", ["dcov", "dcov2", "dcor", "dcor2", "hsic", "cka", "joint_hsic"])
def test_dependence(name):
    function = getattr(ds, name)
    for rng in cases(name, 60):
        n = pick(rng, SIZES)
        x, y = table(rng, n), table(rng, n)
        policy = spoil(rng, x, y)
        rows = complete(x, y)
        ours, theirs, geometry = geometry_for(rng, name)
        if "unbiased" in inspect.signature(function).parameters and rng.random() < 0.5:
            ours["unbiased"] = theirs["unbiased"] = True
        elif rng.random() < 0.3 and geometry not in (reference.gaussian, reference.laplace):
            ours["weights"] = rng.exponential(size=n) * (rng.random(n) < 0.9)
            theirs["weights"] = ours["weights"][rows]
        call = partial(function, disguise(rng, x), disguise(rng, y), nan_policy=policy, **ours)
        if (found := answer(call, is_plain(policy, np.c_[x, y]))) is None:
            continue
        assert np.isfinite(found)
        x, y = x[rows], y[rows]
        sizes, shares = zip(spread(geometry(x)), spread(geometry(y)), strict=True)
        if name in ("dcor", "dcor2", "cka"):
            # A correlation of what centring has all but cancelled is not known to any digit.
            slack = 1e-14 / max(min(shares), 1e-20)
        else:
            slack = 1e-13 * sizes[0] * sizes[1]
        power = 2 if name in ("dcov", "dcor") else 1
        found, expected = np.longdouble([found, getattr(reference, name)(x, y, **theirs)]) ** power
        assert abs(found - expected) <= 1e-8 * abs(expected) + slack + 1e-320


@pytest.mark.parametrize("gap", [1, 10, 25, 30])
def test_a_u_form_of_a_kernel_that_is_nearly_diagonal(gap):
    """Only one pair of each variable is near, at exp(-gap² / 2), whose square may underflow."""
    x, y = [0, gap, 100, 200], [0, 100, gap, 200]
    kernel = partial(reference.gaussian, bandwidth=1)
    assert reference.cka(x, y, unbiased=True, kernel=kernel) == pytest.approx(-0.5)
    assert ds.cka(x, y, unbiased=True, kernel=ds.Gaussian(1)) == pytest.approx(-0.5)


@pytest.mark.parametrize("name", ["partial_dcov", "partial_dcor"])
def test_partial_dependence(name):
    for rng in cases(name, 60):
        n = pick(rng, SIZES)
        data = [table(rng, n) for _ in "xyz"]
        policy = spoil(rng, *data)
        call = partial(getattr(ds, name), *(disguise(rng, x) for x in data), nan_policy=policy)
        if (found := answer(call, is_plain(policy, np.hstack(data)))) is None:
            continue
        assert np.isfinite(found)
        data = [x[complete(*data)] for x in data]
        sizes, shares = zip(*(spread(reference.euclidean(x)) for x in data), strict=True)
        overlap = max(abs(reference.dcor2(x, data[2], unbiased=True)) for x in data[:2])
        if min(shares) > 1e-6 and overlap < 1 - 1e-6:
            unit = sizes[0] * sizes[1] if name == "partial_dcov" else 1
            assert abs(found - getattr(reference, name)(*data)) <= 1e-8 * unit + 1e-320


@pytest.mark.parametrize("name", ["energy_distance", "mmd2"])
def test_two_samples(name):
    for rng in cases(name, 80):
        n = pick(rng, SIZES)
        a, b = np.split(table(rng, n + pick(rng, SIZES)), [n])
        policy = spoil(rng, a, b)
        ours, theirs, geometry = geometry_for(rng, name)
        ours["unbiased"] = theirs["unbiased"] = rng.random() < 0.5
        data = disguise(rng, a), disguise(rng, b)
        call = partial(getattr(ds, name), *data, nan_policy=policy, **ours)
        if (found := answer(call, is_plain(policy, a, b, rows=2))) is not None:
            a, b = a[complete(a)], b[complete(b)]
            slack = 1e-12 * abs(geometry(np.r_[a, b])).mean() + 1e-320
            # Past float64, the reference's own rounding overflows.
            assert slack > 1e308 or abs(found - getattr(reference, name)(a, b, **theirs)) <= slack


@pytest.mark.parametrize("name", ["mutual_information", "entropy", "kl_divergence"])
def test_information(name):
    for rng in cases(name, 60):
        n, width, k = pick(rng, SIZES), pick(rng, [1, 1, 2, 5]), pick(rng, [1, 3, 7])
        discrete, smooth = rng.random(2) < 0.4
        scale = pick(rng, [1, 1, 1e-300, 1e300])
        data = [
            scale * rng.normal(size=(n, width)) if smooth else table(rng, n, width)
            for _ in range(1 if name == "entropy" else 2)
        ]
        given = [disguise(rng, x) for x in data]
        call = partial(getattr(ds, name), *given, k=k, discrete=discrete)
        if (found := answer(call, n > 11 and smooth and not discrete)) is None:
            continue
        assert not np.isnan(found)
        if discrete or (smooth and n > k + 1):
            flags = [discrete] * 3 if name == "mutual_information" else discrete
            expected = getattr(reference, name)(*data, k=k, discrete=flags)
            assert found == pytest.approx(expected, rel=1e-9, abs=1e-9)


def test_allele_counts_of_any_type():
    for rng in cases("allele counts", 100):
        x, y = rng.integers(3, size=(2, 15, 1)).astype(float)
        expected = reference.dcov2(x, y, metric=reference.genotype)
        assert ds.dcov2(disguise(rng, x), y, metric="genotype") == pytest.approx(expected)


def test_matrices():
    for rng in cases("matrices", 60):
        x = table(rng, pick(rng, SIZES[1:]))
        distances = reference.euclidean(x).astype(float)
        spoil(rng, distances)
        given, due = disguise(rng, distances), is_plain("raise", distances, rows=4)
        near = partial(assert_allclose, rtol=0, atol=1e-12 * np.nan_to_num(distances).max())
        for name in ("double_center", "u_center"):
            if (found := answer(partial(getattr(ds, name), given), due)) is not None:
                near(found, getattr(reference, name)(distances).astype(float), equal_nan=False)
        if (gram := answer(partial(ds.distances_to_gram, given), due)) is not None:
            near(ds.gram_to_distances(gram), distances, equal_nan=False)
        assert answer(partial(ds.is_negative_type, given), due) in (True, None)


@pytest.mark.parametrize("name", [name for name in ds.__all__ if name.endswith("_test")])
def test_hypothesis_tests(name):
    for rng in cases(name, 30):
        n = pick(rng, SIZES)
        two_samples = name in ("energy_test", "mmd_test")
        data = [table(rng, n) for _ in range(3 if "partial" in name else 2)]
        if two_samples:
            data = np.split(table(rng, n + pick(rng, SIZES)), [n])
        policy = spoil(rng, *data)
        options = {"method": pick(rng, ["auto", "auto", "permutation", "spectral"]), "rng": 0}
        if options["method"] != "spectral":
            options["n_resamples"] = pick(rng, [1, 19, 99])
        if "information" not in name:
            options |= geometry_for(rng, name)[0]
        if rng.random() < 0.3:
            strata = [rng.integers(pick(rng, [1, 3, 50]), size=len(x)) for x in data]
            options["strata"] = strata if two_samples else strata[0]
        due = is_plain(policy, *(data if two_samples else [np.hstack(data)]))
        due &= options["method"] != "spectral" and "strata" not in options
        test = partial(getattr(ds, name), nan_policy=policy, **options)
        call = partial(test, *(disguise(rng, x) for x in data))
        if (found := answer(call, due and "information" not in name)) is not None:
            assert np.isfinite(found.statistic)
            assert 0 < found.pvalue <= 1
            assert found.neg_log10_pvalue >= 0
            assert found.statistic == pytest.approx(test(*data, n_threads=1).statistic, 1e-9, 1e-12)


def assert_scores(found, function, pairs):
    """Each score is that of the single function, and NaN only where that refuses."""
    for score, (x, y) in zip(found, pairs, strict=True):
        rows = complete(x, y)
        expected = answer(partial(function, x[rows], y[rows]), is_due=False)
        if np.isnan(score):
            assert expected is None
        elif expected is not None:
            assert score**2 == pytest.approx(expected**2, rel=1e-6, abs=1e-9)
            assert score * expected > -1e-9


def assert_explained(result):
    for values in (result.statistic, result.pvalue):
        assert values is None or not (np.isnan(values) & (result.reason == "")).any()
    if result.pvalue is not None:
        assert not ((result.pvalue <= 0) | (result.pvalue > 1) | (result.qvalue > 1)).any()


@pytest.mark.parametrize("measure", MEASURES)
def test_screen(measure):
    for rng in cases(f"screen {measure}", 30):
        n = pick(rng, SIZES)
        X, y = table(rng, n, rng.integers(1, 7)), table(rng, n, pick(rng, [1, 1, 2]))
        policy = spoil(rng, X, y)
        options = {"measure": measure, "nan_policy": policy, "pvalues": rng.random() < 0.3}
        # Its permutations take a second or so.
        options["pvalues"] &= measure != "mutual_information" or n < 10
        call = partial(ds.screen, disguise(rng, X, True), disguise(rng, y), rng=0, **options)
        due = is_plain(policy, np.c_[X, y]) and np.nanstd(y, axis=0).max() > 1e-9
        if (found := answer(call, due)) is not None:
            assert_explained(found)
            assert_array_equal(found.n, [complete(x, y).sum() for x in X.T])
            assert_scores(found.statistic, MEASURES[measure], [(x, y) for x in X.T])


@pytest.mark.parametrize("measure", MEASURES)
def test_pairwise_and_network(measure):
    for rng in cases(f"pairwise {measure}", 25):
        width = rng.integers(2, 6)
        X = table(rng, pick(rng, SIZES), width)
        policy = spoil(rng, X)
        options, due = {"measure": measure, "nan_policy": policy}, is_plain(policy, X)
        given = disguise(rng, X, True)
        if (matrix := answer(partial(ds.pairwise, given, **options), due)) is None:
            continue
        matrix, upper = np.asarray(matrix), np.triu_indices(width, 1)
        assert_array_equal(matrix, matrix.T)
        pairs = zip(X.T[upper[0]], X.T[upper[1]], strict=True)
        unadjusted = np.asarray(ds.pairwise(given, adjusted=False, **options))
        assert_scores(unadjusted[upper], MEASURES[measure], pairs)
        options |= pick(rng, [{"top_k": 1}, {"top_k": 99}, {"threshold": 0.2}, {"fdr": 0.5}])
        if (edges := answer(partial(ds.network, given, rng=0, **options), due)) is not None:
            expected = matrix[edges.source_columns, edges.target_columns]
            assert_allclose(edges.statistic**2, expected**2, atol=1e-9, equal_nan=False)


@pytest.mark.parametrize("measure", ["energy", "mmd2"])
def test_compare_groups(measure):
    single = ds.energy_distance if measure == "energy" else ds.mmd2
    for rng in cases(f"compare {measure}", 50):
        n = pick(rng, SIZES)
        X, labels = table(rng, n), rng.integers(pick(rng, [1, 2, 3, 6]), size=n)
        policy = spoil(rng, X)
        options = {"unbiased": rng.random() < 0.5}
        if measure == "mmd2":
            options["kernel"] = pick(rng, [ds.Gaussian(1), ds.Laplace(1e-3), "linear"])
        groups = {g: X[(labels == g) & complete(X)] for g in np.unique(labels)}
        due = is_plain(policy, X, *groups.values(), rows=2) and {0, 1} <= groups.keys()
        compare = partial(ds.compare_groups, disguise(rng, X, True), labels, measure=measure)
        compare = partial(compare, nan_policy=policy, rng=0, **options)
        if (found := answer(partial(compare, reference=0), due)) is None:
            continue
        assert_explained(found)
        matrix = compare()
        order = [int(name) for name in matrix.names]
        for name, value in zip(map(int, found.names), found.statistic, strict=True):
            expected = answer(partial(single, groups[name], groups[0], **options), False)
            if expected is not None:
                size = np.longdouble(np.nanmax(abs(X)))
                unit = {None: size, "linear": size**2}.get(options.get("kernel"), 1)
                for each in (value, matrix.statistic[order.index(name), order.index(0)]):
                    assert abs(each - expected) <= 1e-11 * unit + 1e-320
        strata = rng.integers(pick(rng, [2, 20]), size=n)
        if (found := answer(partial(compare, reference=0, strata=strata), False)) is not None:
            assert_explained(found)


@pytest.mark.parametrize("test", ["omnibus", "dcov", "mean"])
@pytest.mark.parametrize("adjusted", ["", "strata", "covariates", "strata covariates"])
def test_gwas(test, adjusted):
    for rng in cases(f"gwas {test} {adjusted}", 20):
        n = pick(rng, [*SIZES, 127, 129, 200])
        G = rng.binomial(2, rng.choice([0, 0.02, 0.3, 0.5, 0.98], 4), (n, 4)).astype(float)
        y, C = table(rng, n, 1)[:, 0], table(rng, n, rng.integers(1, 4))
        spoil(rng, G, G, y, C)
        options = {"strata": rng.integers(pick(rng, [1, 2, 9]), size=n), "covariates": C}
        options = {key: options[key] for key in adjusted.split()}
        call = partial(ds.gwas, disguise(rng, G), y, test=test, coding="literal", **options)
        due = not adjusted and is_plain("omit", y) and np.nanstd(y) > 1e-9 and not np.isinf(G).any()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            if (found := answer(call, due)) is None:
                continue
        assert_explained(found)
        tested = np.flatnonzero(found.reason == "")
        assert ((found.statistic[tested] >= 0) & (found.statistic[tested] <= 1 + 1e-12)).all()
        for k in [] if adjusted else tested:
            rows = complete(G[:, k], y)
            x, trait = G[rows, k], y[rows] - np.median(y[rows])
            assert found.n[k] == rows.sum()
            share = 0 if test == "dcov" else 0.1
            assert found.statistic[k] ** 2 == pytest.approx(ds.dcor2(x, trait), share, 1e-8)
            if len(np.unique(y[y == y])) == 2:
                assert found.beta[k] * np.cov(x, trait > trait.min())[0, 1] > -1e-8
                continue
            line = stats.linregress(x, trait / abs(trait).max())
            assert found.beta[k] / abs(trait).max() == pytest.approx(line.slope, abs=1e-8)


WRONG = [None, -1, 0, 0.5, 10**30, np.nan, np.inf, True, "", "x", b"x", 1j, [], [1, 2], {}]
WRONG += [{"a": None}, (None,), object(), len, np.ones((2, 2, 2)), np.array([]), ds.Gaussian]


@pytest.mark.parametrize("name", ALL_CALLS)
def test_wrong_arguments(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    valid = ALL_CALLS[name]
    function, data, options = valid.func, valid.args, valid.keywords
    parameters = inspect.signature(function).parameters.values()
    keys = [p.name for p in parameters if p.kind == p.KEYWORD_ONLY]
    for rng in cases(f"wrong {name}", 40):
        given = dict(enumerate(data)) | options
        given[pick(rng, [*range(len(data)), *keys])] = pick(rng, WRONG)
        call = partial(function, *[given.pop(k) for k in range(len(data))], **given)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", UserWarning)
                found = answer(call, is_due=False)
        except (FileNotFoundError, IsADirectoryError):
            assert name in ("gwas", "fit_model", "permanova")
        else:
            assert not isinstance(found, float) or not np.isnan(found)


def test_every_function_has_a_call():
    functions = {name for name in ds.__all__ if inspect.isfunction(getattr(ds, name))}
    assert functions - ALL_CALLS.keys() == {"heatmap", "show_config"}
