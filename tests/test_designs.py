"""given=, clusters= and serial=: their levels, their inputs, and what they refuse."""

import warnings
from itertools import combinations

import anndata
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import sparse
from scipy.interpolate import BSpline
from scipy.spatial.distance import cdist

import depstat as ds
from depstat._cli import main
from depstat._features import smoother
from depstat._features.linear import products
from depstat._runtime.native import core
from design_cases import CONFOUNDED, DATED, SERIES, autoregressive, cells, confounded, dated_pair


def given(x, y, z, **options):
    return ds.dcov_test(x, y, given=z, **options).pvalue


def dated(values, **options):
    index = pd.date_range("2020-01-01", periods=len(values), **options)
    return pd.Series(values, index) if values.ndim == 1 else pd.DataFrame(values, index)


@pytest.fixture
def confounding(rng):
    """x and y share only z, and `tied` shares x's noise too."""
    z, a, b = rng.normal(size=(3, 300))
    return np.sin(2 * z) + a, z**2 + b, z, z**2 + b + 0.6 * a


@pytest.mark.parametrize("name", CONFOUNDED)
def test_confounders_keep_the_level_and_leave_power(name):
    pvalues = np.array([given(*confounded(name, 300, seed)) for seed in range(20)])
    assert (np.sum(pvalues < 0.05) <= 4, pvalues.min() > 1e-4) == (True, True)
    assert given(*confounded(name, 1000, 0, "slope", strength=25)) < 1e-3


@pytest.mark.parametrize("name", list(CONFOUNDED)[-3:])
def test_links_and_many_sites_in_a_large_sample(name):
    assert given(*confounded(name, 20_000, 0)) > 0.01


def test_nearly_deterministic_confounding_of_many_rows():
    assert given(*confounded("sin 2z + noise/100", 100_000, 0)) > 0.01


def test_an_effect_whose_sign_follows_the_confounder():
    assert given(*confounded("z + noise", 500, 0, "slope that follows z", strength=6)) < 1e-4


def test_a_wave_counts_though_its_weight_is_small():
    pvalues = [given(*confounded("z + noise", 500, seed, "wave", strength=5)) for seed in range(9)]
    assert np.median(pvalues) < 1e-4


def test_units_order_and_idle_confounders_change_nothing(confounding, rng):
    x, _, z, y = confounding
    expected, order = approx(np.log(given(x, y, z)), rel=0.02), rng.permutation(300)
    assert np.log(given(1e200 * x, 5 - 1e-9 * y, 1e6 + 3 * z)) == expected
    assert np.log(given(y[order], x[order], z[order])) == expected
    assert np.log(given(x, y, np.column_stack([np.ones(300), z, -2 * z]))) == expected
    assert given(x, y, np.ones(300)) < 1e-3


def test_a_variable_that_the_confounders_determine_is_independent(confounding):
    _, y, z, _ = confounding
    assert [given(x, y, z) for x in (z, z**3 - z, np.zeros(300))] == [1, 1, 1]
    assert {ds.dcov_test(z[:n], y[:n], given=z[:n]).statistic for n in range(235, 245)} == {0}


def test_a_basis_too_large_to_keep_gives_the_same(monkeypatch):
    data = confounded("binary, five z", 9000, 0)
    expected = given(*data)
    monkeypatch.setattr(smoother, "STORED_CELLS", 0)
    assert given(*data) == approx(expected, rel=1e-3)


def test_threads_change_no_bit_of_a_large_fit():
    data = confounded("z₁z₂ + z₃ + noise", 20_000, 0)
    assert given(*data, n_threads=1) == given(*data, n_threads=3)


@pytest.mark.parametrize("features", [1, 9, 53])
def test_the_basis_equals_its_definition(rng, features):
    n, knots = 1303, [np.pad(np.linspace(-1, 1, size), 3, "edge") for size in (2, 7)]
    z, coordinates = rng.uniform(-1, 1, (3, n)), -rng.random((4, n), np.float32)
    z[:, :2], bumps = [-1, 1], 3 * rng.random((11, 4))
    basis = core.Basis(z, coordinates, [2, 0], [*map(list, knots)], [[0, 1]], bumps.tolist())
    curves = (
        BSpline.design_matrix(z[k], t, 3).toarray().T for k, t in zip((2, 0), knots, strict=True)
    )
    dense = np.vstack([np.exp(bumps @ coordinates), z, z[0] * z[1], *curves])
    size, codes, x = len(dense), np.arange(n) % 2, rng.standard_normal((features, n), np.float32)
    sums, gram, along = np.zeros((2, size)), np.zeros((size, size)), np.zeros((size, features))
    basis.add_moments(codes, sums, gram)
    basis.add_products(x, along)
    basis.subtract(along / n, rest := x.copy())
    for found, expected in [
        (sums, np.eye(2)[codes].T @ dense.T),
        (np.tril(gram), np.tril(dense @ dense.T)),
        (along, dense @ x.T),
        (rest, x - along.T @ dense / n),
        (products(x[:7], rest[:5]), x[:7].astype(float) @ rest[:5].T),
    ]:
        np.testing.assert_allclose(found, expected, atol=2e-6 * np.abs(expected).max())


def test_labels_alone_are_strata(confounding):
    x, y, z, _ = confounding
    site = np.where(z > 0, "a", "b")
    assert given(x, y, site, rng=0) == ds.dcov_test(x, y, strata=site, rng=0).pvalue


@pytest.mark.parametrize(("n", "levels"), [(200, 30), (2000, 30), (1000, 200)])
def test_batches_that_are_numbered(rng, n, levels):
    batch, (z, a, b) = rng.integers(levels, size=n), rng.normal(size=(3, n))
    shared, both = rng.normal(size=levels)[batch] + z, np.column_stack([z, batch])
    assert given(shared + a, shared + b, both) > 0.01
    assert given(shared + a, shared + b + a, both) < 1e-4


def test_many_strata_beside_a_confounder(confounding, rng):
    x, y, z, tied = confounding
    offset = 3 * rng.normal(size=60)[site := np.arange(300) % 60]
    assert given(x + offset, y + offset, z, strata=site) > 0.01
    assert given(x + offset, tied + offset, z, strata=site) < 1e-4


def test_missing_values_and_indexes(confounding):
    x, _, z, y = confounding
    frame = pd.DataFrame({"z": z, "site": np.where(np.arange(300) % 2, "a", "b")})
    gappy = frame.assign(z=frame.z.where(frame.index >= 10))
    with pytest.raises(ValueError, match="given has a missing value"):
        given(x, y, gappy)
    assert given(x, y, gappy, nan_policy="omit") == given(x[10:], y[10:], frame[10:])
    with pytest.raises(ValueError, match="different indexes"):
        given(pd.Series(x), y, frame[::-1])


@pytest.mark.parametrize("design", ["given", "clusters", "serial"])
def test_any_metric_gives_the_same_by_name_function_or_matrix(confounding, design):
    x, _, z, _ = confounding
    X, y = np.column_stack([x, z]), x + np.cos(np.arange(300) ** 2)
    options = {design: {"given": z, "clusters": np.arange(300) // 3, "serial": True}[design]}
    first, *others = (
        ds.dcov_test(data, y, metric=(metric, None), rng=0, **options).neg_log10_pvalue
        for data, metric in [
            (X, "manhattan"),
            (X, lambda a, b: cdist(a, b, "cityblock")),
            (cdist(X, X, "cityblock"), "precomputed"),
        ]
    )
    assert (first > 5, others) == (True, approx([first] * 2, rel=0.02))


def test_samples_given_a_confounder(rng):
    z = rng.normal(size=600)
    frame = pd.DataFrame({"z": z, "x": z + rng.normal(size=600), "sex": ["f", "m"] * 300})
    is_case = z + rng.normal(size=600) > 0
    a, b = frame[is_case], frame[~is_case]
    joined = ds.energy_test(a.x, b.x, given=frame[["z", "sex"]]).pvalue
    assert ds.mmd_test(a.x, b.x, given=(a[["z", "sex"]], b[["z", "sex"]])).pvalue == joined > 0.01
    assert ds.energy_test(a.x + 0.6, b.x, given=frame.z).pvalue < 1e-3
    result = ds.compare_groups(frame.x, is_case, reference=False, given=frame[["z", "sex"]])
    assert result.pvalue == approx([joined], rel=0.02)


@pytest.mark.parametrize("design", ["given", "clusters", "serial"])
def test_a_screen_gives_each_columns_own_test(confounding, rng, design):
    x, _, z, y = confounding
    X = pd.DataFrame({"x": x, "count": rng.poisson(np.exp(z)), "label": np.where(x > 1, "a", "b")})
    X["gaps"], X["flat"] = np.where(z > 1, np.nan, x), 1.0
    options = {design: {"given": z, "clusters": np.arange(300) // 20, "serial": True}[design]}
    options |= {"nan_policy": "omit", "rng": 0}
    result = ds.screen(X, y, pvalues=True, **options)
    expected = [ds.dcov_test(X[name], y, **options).pvalue for name in X]
    assert np.log(result.pvalue) == approx(np.log(expected), rel=0.02)
    assert list(result.reason) == ["", "", "", "", "constant"]


def test_a_screen_sees_past_the_confounder(rng):
    z = rng.normal(size=400)
    X = z[:, None] + rng.normal(size=(400, 50))
    y = z + (X[:, 3] - z) ** 2 + rng.normal(size=400)
    for table in X, sparse.csr_array(X):
        assert list(np.flatnonzero(ds.screen(table, y, given=z, pvalues=True).qvalue < 0.01)) == [3]
    assert ds.screen(X, y, given=z, groups=np.arange(50) // 2).top(1).names == [1]


def test_information_given_a_number(confounding):
    x, y, z, _ = confounding
    null = ds.mutual_information_test(x, y, z, rng=0)
    assert (null.pvalue > 0.05, null.statistic) == (True, ds.mutual_information(x, y, z))
    assert ds.mutual_information_test(x > 0, x + y, z, n_resamples=49, rng=0).pvalue == 0.02


def test_whole_clusters_are_shuffled_exactly(rng):
    x, donor = cells(rng, [15] * 8, 0.5, 2)
    means = np.array(
        [[cdist(x[donor == g], x[donor == h]).mean() for g in range(8)] for h in range(8)]
    )

    def between_clusters(first):
        second = sorted({*range(8)} - {*first})
        within = sum(means[g, h] for own in (first, second) for g, h in combinations(own, 2))
        return 2 * means[np.ix_(first, second)].mean() - within / 6

    null = np.array([between_clusters(list(first)) for first in combinations(range(8), 4)])
    result = ds.energy_test(x[:60], x[60:], clusters=(donor[:60], donor[60:]))
    expected = approx(null[0]), approx(np.mean(null >= null[0] - 1e-12)), "exact"
    assert (result.statistic, result.pvalue, result.method) == expected
    assert ds.dcov_test(donor < 4, x, clusters=donor).pvalue == expected[1]


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
@pytest.mark.parametrize("donors", [8, 61])
def test_one_column_of_clusters_equals_the_sum_over_pairs(rng, scale, donors):
    x, donor = cells(rng, rng.integers(1, 30, donors), 0.5)
    x, cut = scale * (1e4 + x.round(1)), np.searchsorted(donor, donors // 2)
    options = {"clusters": donor, "method": "permutation", "rng": 0}
    own, wide = (ds.energy_test(v[:cut], v[cut:], **options) for v in (x, np.hstack([x, 0 * x])))
    assert (own.statistic / scale, own.pvalue) == approx((wide.statistic / scale, wide.pvalue))


def test_small_clusters_in_one_group_keep_the_level(rng):
    def pvalue():
        x, donor = cells(rng, [3] * 3 + [60] * 9, 0.1)
        return ds.energy_test(x[:9], x[9:], clusters=donor).pvalue

    assert sum(pvalue() <= 0.05 for _ in range(100)) <= 9


def test_variables_that_vary_within_clusters(rng):
    def pvalue(slope):
        (x, donor), (y, _) = cells(rng, [20] * 12, 1), cells(rng, [20] * 12, 1)
        return ds.dcov_test(x, y + slope * x, clusters=donor, n_resamples=99, rng=0).pvalue

    assert sum(pvalue(0) <= 0.05 for _ in range(40)) <= 5
    assert pvalue(-0.7) < 0.01


def test_too_few_clusters_are_named(rng):
    x, donor = cells(rng, [10] * 6, 0.1)
    with pytest.warns(UserWarning, match=r"too few clusters.*at least 0\.1"):
        assert ds.energy_test(x[:30], x[30:] + 9, clusters=donor).pvalue == approx(0.1)
    with pytest.warns(UserWarning, match="too few clusters"):
        ds.dcov_test(x[:40], np.arange(40) % 2, clusters=donor[:40])
    with pytest.raises(ValueError, match="too few clusters"):
        ds.energy_test(x[:30], x[30:], clusters=donor // 3)


@pytest.mark.parametrize("table", [np.asarray, sparse.csr_matrix])
def test_groups_of_donors_from_obs(rng, table):
    x, donor = cells(rng, [12] * 19, 0.3, 3)
    group = np.array(["control", "same", "moved", "lone"])[donor // 6]
    x[group == "moved"] += 2
    obs = pd.DataFrame({"group": group, "donor": donor, "site": donor % 2, "depth": x[:, 0] ** 2})
    data = anndata.AnnData(table(x), obs.rename(index=str))
    options = {"reference": "control", "clusters": "donor", "rng": 0}
    result = ds.compare_groups(data, "group", **options).to_frame()
    assert list(result.reason) == ["too few clusters", "", ""]
    rows = np.isin(group, ["control", "same"])
    alone = ds.energy_test(x[group == "control"], x[group == "same"], clusters=donor[rows])
    assert list(result.loc["same", ["statistic", "pvalue"]]) == approx(
        [alone.statistic, alone.pvalue]
    )
    assert ds.compare_groups(data, "group", strata="site", **options).top(1).names == ["moved"]
    assert ds.compare_groups(data, "group", given="depth", **options).method[1] == "clustered"


@pytest.mark.parametrize("name", [name for name in SERIES if name not in ("random walk", "white")])
def test_series_keep_the_level(rng, name):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*wander")
        pairs = ((SERIES[name](rng, 250), SERIES[name](rng, 250)) for _ in range(20))
        pvalues = np.array([ds.dcov_test(*pair, serial=True).pvalue for pair in pairs])
    assert (np.sum(pvalues < 0.05) <= 4, pvalues.min() > 1e-4) == (True, True)


def test_a_time_index_in_order_makes_a_series(rng):
    x = dated(autoregressive(rng, 600, 0.8))
    y = x + autoregressive(rng, 600, 0.8)
    result = ds.dcov_test(x, y)
    assert (result.method, result.statistic) == ("serial", approx(ds.dcov2(x, y)))
    assert ds.dcov_test(x.values, y.values, serial=True).pvalue == result.pvalue < 1e-9
    assert ds.dcov_test(x[::-1], y[::-1]).pvalue == approx(result.pvalue, rel=1e-2)
    mixed = rng.permutation(600)
    assert ds.dcov_test(x.iloc[mixed], y.iloc[mixed], serial=True).pvalue == approx(
        result.pvalue, rel=1e-2
    )
    assert ds.dcov_test(x.iloc[mixed], y.iloc[mixed]).method != "serial"
    for off in {"method": "auto"}, {"serial": False}:
        assert ds.dcov_test(x, y, **off).method != "serial"
    for rows in np.sort(mixed[:400]), np.repeat(np.arange(300), 2):
        assert ds.hsic_test(x.iloc[rows], y.iloc[rows], strata=rows % 3).pvalue < 1e-4
    assert ds.dcov_test(x, y, given=dated(rng.normal(size=600))).pvalue < 1e-9


@pytest.mark.parametrize("n", [2, 3, 5, 30])
def test_the_default_refuses_no_short_or_flat_series(rng, n):
    x, y = (dated(values) for values in rng.normal(size=(2, n)))
    results = (
        ds.dcov_test(x, y),
        ds.hsic_test(x > 0, y),
        ds.energy_test(x, y),
        ds.mmd_test(x[:1], y),
    )
    assert all(0.001 < result.pvalue <= 1 for result in results)
    assert ds.dcov_test(0 * x, y).pvalue == ds.energy_test(0 * x, 0 * y).pvalue == 1


def test_seasons_with_gaps_are_no_evidence(rng):
    kept = rng.random(1000) < 0.7
    x, y = (dated(SERIES["season of 12"](rng, 1000), freq="MS")[kept] for _ in "xy")
    assert ds.dcov_test(x, y).pvalue > 0.01
    assert ds.dcov_test(x, y + x / 2).pvalue < 1e-4


@pytest.mark.parametrize("name", ["random walk", "trend plus noise"])
def test_wandering_series_are_named(rng, name):
    with pytest.warns(UserWarning, match="random walks or trends"):
        assert ds.dcov_test(*(dated(SERIES[name](rng, 500)) for _ in "xy")).pvalue > 0.01


def test_trends_and_wandering_samples_give_no_evidence(rng):
    drifting, totals = (
        (0.5 + rng.normal(size=(2, 1000))).cumsum(1),
        rng.poisson(3, (2, 100)).cumsum(1),
    )
    for x, y in drifting, totals:
        with pytest.warns(UserWarning, match="random walks or trends"):
            assert ds.dcov_test(dated(x), dated(y)).pvalue == 1
        with pytest.warns(UserWarning, match="random walks or trends"):
            assert ds.energy_test(dated(x), dated(y + 1000)).pvalue == 1
    assert ds.energy_test(dated(np.zeros(100)), dated(np.ones(100))).pvalue < 1e-9


def test_short_samples_with_a_hidden_slow_part(rng):
    draw = SERIES["φ = 0.95, under noise"]
    pvalues = [ds.energy_test(draw(rng, 40), draw(rng, 40), serial=True).pvalue for _ in range(300)]
    assert np.mean(np.array(pvalues) <= 0.05) <= 0.07


def test_a_series_against_the_calendar(rng):
    z = dated(autoregressive(rng, 1500, 0.8))
    days, null = z.index, z + autoregressive(rng, 1500, 0.5)
    calendar = pd.DataFrame({"end": days.dayofweek > 4, "day": days.day_name()}, days)
    calendar["month"] = days.month_name()
    x = null + calendar.end + 3 * (days.month == 2)
    for name in calendar:
        assert ds.dcov_test(null, calendar[name]).pvalue > 0.01
        assert ds.dcov_test(x, calendar[name]).pvalue < 1e-4
        assert ds.dcov_test(calendar[name], x, given=z).pvalue < 1e-4
    assert (ds.screen(calendar, x, pvalues=True).pvalue < 1e-4).all()
    assert ds.cross_dcor(calendar.end, x, max_lag=1).pvalue < 1e-4


def test_a_slope_on_one_persistent_series(rng):
    def pvalue():
        x = autoregressive(rng, 100, 0.9)
        return ds.dcov_test(x, 0.27 * x + rng.normal(size=100), serial=True).pvalue

    assert np.mean([pvalue() <= 0.05 for _ in range(300)]) > 0.42


@pytest.mark.parametrize(("phi", "lag"), [(0.5, 1), (0.9, 2)])
def test_a_series_that_follows_a_little_later(rng, phi, lag):
    for _ in range(10):
        u = autoregressive(rng, 400 + lag, phi)
        later = u[:-lag] + 0.05 * rng.normal(size=400)
        assert ds.dcov_test(u[lag:], later, serial=True).pvalue < 0.01


@pytest.mark.filterwarnings("ignore:.*wander")
@pytest.mark.parametrize("name", DATED)
def test_dated_rows_keep_the_level_and_leave_power(rng, name):
    pvalues = np.array([ds.dcov_test(*dated_pair(name, rng)).pvalue for _ in range(50)])
    assert (np.sum(pvalues <= 0.05) <= 7, pvalues.min() > 1e-3) == (True, True)
    assert ds.dcov_test(*dated_pair(name, rng, slope=4)).pvalue < 0.01


def test_a_few_crowded_days_are_little_evidence(rng):
    def pvalue():
        day = np.arange(20).repeat(np.ceil(rng.lognormal(2, 1.5, 20)).astype(int))
        days = dated(rng.normal(size=(20, 2))).iloc[day] + rng.normal(0, 0.5, (len(day), 2))
        return ds.dcov_test(days[0], days[1]).pvalue

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*wander")
        assert sum(pvalue() <= 0.05 for _ in range(80)) <= 8


def test_seasons_follow_the_wall_clock_in_every_kind_of_test(rng):
    X = dated(rng.normal(size=(400, 3)), tz="Asia/Tokyo")
    first = pd.Series(X.index.day == 1, X.index)
    X = X.add(5 * first, axis=0)
    X.iloc[::50, 2] = np.nan
    single = [ds.dcov_test(X[0][::-1], X[k][::-1], nan_policy="omit").pvalue for k in (1, 2)]
    screened = ds.screen(X[[1, 2]], X[0], pvalues=True, nan_policy="omit").pvalue
    assert sorted(screened) == approx(sorted(single), rel=0.02)
    assert min(*single, ds.cross_dcor(X[0], X[1], max_lag=1).pvalue) > 0.01
    assert len(ds.network(X, fdr=0.01, nan_policy="omit")) == 0
    assert ds.dcov_test(first, X[0]).pvalue < 0.01


def test_a_short_persistent_sample_beside_a_long_white_one(rng):
    pairs = ((autoregressive(rng, 30, 0.95), rng.normal(size=300)) for _ in range(100))
    assert sum(ds.energy_test(*pair, serial=True).pvalue <= 0.05 for pair in pairs) <= 7


def test_samples_that_are_series(rng):
    def pvalue(shift):
        a, b = (autoregressive(rng, 600, 0.8) for _ in "ab")
        return ds.energy_test(dated(a), dated(b + shift)).pvalue

    assert sum(pvalue(0) <= 0.05 for _ in range(30)) <= 3
    assert pvalue(-1.5) < 1e-3


def test_a_network_of_series(rng):
    X = dated(np.column_stack([autoregressive(rng, 500, 0.85) for _ in range(12)]))
    X[7] += X[2]
    X[9] = (X[9] + X[4]).where(np.arange(500) % 9 > 0)
    edges = ds.network(X, fdr=0.01, nan_policy="omit")
    assert ({*zip(edges.source, edges.target, strict=True)}, edges.n_pairs) == (
        {(2, 7), (4, 9)},
        66,
    )
    assert edges.pvalue[edges.source == 2] == approx([ds.dcov_test(X[2], X[7]).pvalue], rel=0.02)
    assert len(ds.network(X, fdr=0.01, nan_policy="omit", serial=False)) > 10


def test_lags(rng):
    x = autoregressive(rng, 400, 0.6)
    y = np.roll(x, 3) ** 2 + rng.normal(size=400)
    result = ds.cross_dcor(x, y, max_lag=4)
    assert (list(result.lags), result.pvalue < 1e-6) == (list(range(-4, 5)), True)
    assert result.statistic[[7, 3]] == approx([ds.dcor(x[:-3], y[3:]), ds.dcor(x[1:], y[:-1])])
    assert (result.statistic[7] > result.null_band[7] > result.statistic[0]) is np.True_
    y[100] = np.nan
    gappy = ds.cross_dcor(dated(x)[::-1], dated(y)[::-1], max_lag=4, nan_policy="omit")
    assert gappy.to_frame().statistic.idxmax() == 3
    plt.switch_backend("agg")
    assert "over all lags" in result.plot().get_title()
    plt.close("all")


X, Y, Z = np.random.default_rng(0).normal(size=(3, 40))
DONOR = np.arange(40) // 4
REFUSED = {
    "serial=True cannot be combined with clusters": lambda: ds.dcov_test(
        X, Y, serial=True, clusters=DONOR
    ),
    "'spectral' cannot be combined with serial": lambda: ds.dcov_test(
        X, Y, serial=True, method="spectral"
    ),
    "'permutation' cannot be combined with given": lambda: given(X, Y, Z, method="permutation"),
    "serial must be True or False": lambda: ds.dcov_test(X, Y, serial="yes"),
    "the limit is 20": lambda: given(X, Y, np.ones((40, 21))),
    "column_stack": lambda: given(X, Y, [Z, Z**2]),
    "too few rows": lambda: given(X[:5], Y[:5], Z[:5]),
    "x has 40 rows but given has 39": lambda: given(X, Y, Z[1:]),
    "given has an infinite value": lambda: given(X, Y, Z * np.inf),
    "clusters has 39 rows": lambda: ds.energy_test(X[:20], X[20:], clusters=DONOR[1:]),
    "only if X is an AnnData": lambda: ds.screen(X, Y, given="age"),
    "clusters needs pvalues": lambda: ds.screen(X, Y, clusters=DONOR),
    "with mutual information": lambda: ds.screen(X, Y, given=Z, measure="mutual_information"),
    "given needs reference": lambda: ds.compare_groups(X, DONOR, given=Z),
    "serial needs fdr": lambda: ds.network(np.column_stack([X, Y]), top_k=1, serial=True),
    "lower max_lag": lambda: ds.cross_dcor(X, Y, max_lag=38),
    "repeats a time": lambda: ds.cross_dcor(dated(X).iloc[DONOR], Y),
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals(message):
    with pytest.raises((TypeError, ValueError), match=message):
        REFUSED[message]()


def test_the_command(confounding, tmp_path):
    x, y, z, _ = confounding
    donor = np.arange(300) // 25
    frame = pd.DataFrame(
        {"x": x, "y": y, "z": z, "donor": donor, "arm": np.where(donor % 2, "a", "b")}
    )
    frame.to_csv(path := tmp_path / "study.csv", index=False)
    a, b = frame[frame.arm == "a"], frame[frame.arm == "b"]
    clustered = ds.energy_test(a.x, b.x, clusters=frame.donor).pvalue
    expected = {
        "test -x x -y y --given z": given(x, y, z),
        "test -x x -y y --given z arm --measure hsic": given(x, y, frame[["z", "arm"]]),
        "test -x x -y y --serial": ds.dcov_test(x, y, serial=True).pvalue,
        "test -x x -y y --max-lag 1": ds.cross_dcor(x, y, max_lag=1).lag_pvalues[0],
        "test -x x --labels arm --clusters donor": clustered,
        "test -x x --labels arm --given z": ds.energy_test(a.x, b.x, given=frame.z).pvalue,
        "compare -x x --labels arm --reference a --clusters donor": clustered,
        "screen -x x -y y --given z --pvalues": given(x, y, z),
        "network -x x z --fdr 0.5 --serial": ds.dcov_test(x, z, serial=True).pvalue,
    }
    for line, pvalue in expected.items():
        command, *options = line.split()
        out = tmp_path / "out.csv"
        assert main([command, str(path), *options, "-q", "--force", "-o", str(out)]) == 0
        assert pd.read_csv(out).pvalue[0] == approx(pvalue, rel=0.02), line
